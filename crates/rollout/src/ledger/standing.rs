//! The one question that refresh, plan, create and update all ask: is anything left to do?

use std::collections::BTreeSet;

use super::{Blame, Condition, Entry, Event, Ledger, Possession, Secrets, Urgency, Version, Work};
use crate::facts::{Ailment, Focus, Mode, Who};
use crate::plan::{Goal, Method, NewModel, Policy, Strategy, UpgradeCost};
use crate::record::Record;

/// How much a resource answers for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stance {
    pub strategy: Strategy,
    pub duty: Duty,
    /// Every argument that drifted is one that the configuration ignores, so no apply of ours can have changed it.
    pub ignores_drift: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    WholeSet,
    /// An extension resource answers for what its own changes do.
    OwnChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// `proven` says that an instance runs the model and is healthy.
    Settled { proven: bool },
    /// Someone else's change has harmed instances, and the plan warns. It is theirs to mend, and we do not spread it.
    Obstructed,
    /// The change has gone as far as `hold_at_percent` allows.
    Held,
    /// The plan shows `rollout_pending = true -> false`.
    Unfinished(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Azure holds other secrets than state does.
    Secrets,
    StartsOwed,
    NotCreated,
    OsUpgradeOwed,
    /// Instances lack the model.
    Behind,
    /// Instances that the change reached are not healthy.
    Unhealthy,
    /// No instance has run the change healthy.
    Unproven,
    /// The change has soaks, alerts or hooks still to pass.
    Unjudged,
    /// Extra instances are still there, or the successors of deleted ones are not.
    Count,
    /// The set is in Manual mode only for the change.
    ModeOwed,
}

/// What the ledger knows that bears on a plan's goal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Backlog {
    /// The unfinished change moves a Manual set's instances as azurerm would.
    pub as_azurerm: bool,
    /// The arguments that changed behind state's back.
    pub drifted: BTreeSet<String>,
    /// Whether what that did to the instances is still to be judged.
    pub drift_is_open: bool,
    /// Whether Azure has state's secrets, and whether an instance may have got others.
    pub secrets: Secrets,
    pub secrets_have_spread: bool,
    /// Whether the baseline's state has the secrets that its instances ran.
    pub baseline_secrets: Secrets,
    /// Some instance is not on the model's image.
    pub has_mixed_images: bool,
    /// Some instance that may be moved needs an upgrade.
    pub has_stale_instances: bool,
    /// How many extra instances the ledger knows of, and how many successors it owes.
    pub surplus: usize,
    pub shortfall: usize,
    /// The mode that the set had before it was put in Manual.
    pub former_mode: Option<Mode>,
    /// The set's `rollout` block, by the record.
    pub block_of_set: Option<Policy>,
}

impl Stance {
    /// Only a set's own block ever recreates instances.
    pub fn method(self) -> Method {
        self.strategy.policy().filter(|_| self.duty == Duty::WholeSet).map_or(Method::InPlace, |policy| policy.method)
    }

    /// The same once an apply has seen every check through.
    pub(crate) fn satisfied(self) -> Stance {
        Stance { strategy: self.strategy.satisfied(), ..self }
    }
}

impl Standing {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Unfinished(_))
    }
}

impl Ledger {
    /// As of the last look.
    pub fn standing(&self, stance: Stance) -> Standing {
        if self.must_restore_secrets(stance) {
            return Standing::Unfinished(Reason::Secrets);
        }
        self.standing_of_instances(stance)
    }

    fn standing_of_instances(&self, stance: Stance) -> Standing {
        let is_ours = self.is_due() || self.owns_drift(stance);
        let tends_set = stance.strategy.is_gated() && stance.duty == Duty::WholeSet;
        if !is_ours && self.is_harmed_by_drift(stance) {
            return match self.surplus() + self.shortfall() {
                0 if tends_set => Standing::Obstructed,
                0 => Standing::Settled { proven: false },
                _ => Standing::Unfinished(Reason::Count),
            };
        }
        let answers = is_ours || tends_set || self.is_held();
        // Without a block, nobody moves a Manual set's instances, so nothing can be asked of them.
        let is_manual = self.census.is_none_or(|census| census.mode == Mode::Manual);
        let moves = answers && (stance.strategy != Strategy::LeaveAlone || !is_manual);
        let is_harmed = self.is_watching() && self.harmed(stance.strategy).next().is_some();
        let is_behind = moves && self.movable().any(|(_, entry)| self.is_owed_a_move(entry, stance));
        let hold = stance.strategy.policy().and_then(|policy| self.hold(&policy));
        let is_held = is_behind && hold.is_some_and(|hold| self.share().0 >= hold);
        // A hold at 0% asks for no proof, and a set whose every instance is evicted can give none.
        let needs_proof = stance.strategy.is_gated()
            && self.change.is_some()
            && !(is_held && hold == Some(0))
            && self.movable().any(|(_, entry)| entry.condition != Condition::Evicted);
        Standing::Unfinished(match () {
            _ if answers && self.entries().any(|(_, entry)| entry.start_owed) => Reason::StartsOwed,
            _ if answers && self.is_short() => Reason::NotCreated,
            _ if self.is_due() && self.owes_os_upgrade() => Reason::OsUpgradeOwed,
            _ if is_behind && !is_held => Reason::Behind,
            _ if (moves && is_harmed) || (self.is_due() && self.has_failed_newcomer()) => Reason::Unhealthy,
            _ if moves && needs_proof && !self.works() => Reason::Unproven,
            _ if self.awaits_judgement(stance) => Reason::Unjudged,
            _ if self.surplus() + self.shortfall() > 0 => Reason::Count,
            _ if is_ours && stance.strategy.is_gated() && self.former_mode.is_some() => Reason::ModeOwed,
            _ if is_held => return Standing::Held,
            _ => {
                let is_seasoned = match self.urgency() {
                    Some(Urgency::Deferred) | None if !self.is_birth_tried() => self.has_lasted(stance),
                    Some(Urgency::Deferred) => self.has_lasted(stance),
                    _ => self.is_birth_tried(),
                };
                return Standing::Settled { proven: self.works() && !is_harmed && is_seasoned };
            }
        })
    }

    /// Whether a write from behind state's back has made an instance ill. Harm that an earlier model did does not
    /// count, because the present one may be its cure.
    fn is_harmed_by_drift(&self, stance: Stance) -> bool {
        let awaits_it = |entry: &Entry| entry.blame == Blame::AwaitingCure && entry.needs_upgrade();
        let is_harm = |(id, ailment): (&str, Ailment)| !ailment.is_passing() && !self.get(id).is_some_and(awaits_it);
        self.open_drift().is_some() && self.harmed(stance.strategy).any(is_harm)
    }

    /// The standing, with what follows from a settled one recorded.
    pub fn review(&mut self, stance: Stance) -> Standing {
        self.go_by(stance);
        self.end_overruled_surge();
        // A finished apply left this model untried. Whoever fares badly on it now, another instance shows that it works.
        let is_deferred = self.urgency() == Some(Urgency::Deferred) && self.open_drift().is_none();
        let holds = stance.strategy.policy().is_some_and(|policy| self.hold(&policy).is_some());
        if is_deferred && !holds && self.has_census() && self.has_lasted(stance) {
            self.enter(Event::Settled { proven: true });
        }
        if self.open_drift().is_some_and(|drift| drift.is_proven) && self.has_census() && self.has_spread_to_all() {
            self.prove();
        }
        if !self.is_on_trial() && self.has_census() {
            self.review_proof();
            // A block's soak may be short because an apply watches it, and nobody has watched these.
            let usual = Stance { strategy: Strategy::Gated(Policy::default()), ..stance };
            self.note_proven_image(|ledger, entry| ledger.is_old(entry, stance) && ledger.is_old(entry, usual));
        }
        let standing = self.standing(stance);
        if let (Standing::Settled { proven }, true) = (standing, self.has_census()) {
            self.enter(Event::Settled { proven });
        }
        standing
    }

    /// The review that a plan begins with. If its goal is a further change, drift that every instance has and that has
    /// lasted becomes the baseline, or the rollback of that change would undo the drift too.
    pub fn review_for(&mut self, goal: &Goal) {
        let is_further = !goal.change.from_present.is_empty() && !goal.change.from_baseline.is_empty();
        // A change that builds no instance is taken back to what the instances have run, whatever a new one would make
        // of it. Otherwise its rollback would also undo every change since secrets were last replaced in place.
        let builds_none = goal.stance.method() == Method::InPlace && goal.added + goal.surge == 0;
        if is_further && builds_none && !self.is_due() && !self.is_held() && self.has_spread_to_all() {
            self.tried_birth = self.current.birth;
        }
        let is_established = self.has_census() && self.has_spread_to_all() && self.have_all_lasted(goal.stance);
        if is_further && is_established && self.open_drift().is_some() && !self.is_due() {
            self.enter(Event::Settled { proven: true });
        }
        self.review(goal.stance);
        if self.may_have_retired_secrets(goal) {
            self.baseline.secrets = Secrets::Replaced { on_disk: goal.change.secrets.new_disk };
        }
    }

    /// The set was written behind state's back with no record, and the configuration has other secrets than state.
    /// Unless an instance still runs state's, an apply of this configuration may have retired them.
    fn may_have_retired_secrets(&self, goal: &Goal) -> bool {
        let NewModel { from_present, from_baseline, secrets, .. } = goal.change;
        let has_moved_on = |it: &Entry| {
            it.possession != Possession::Lacks
                && [Version::Other, Version::Revision(self.current.model)].contains(&it.model)
        };
        let has_third_image = [from_present, from_baseline].iter().all(|it| it.upgrade == Some(UpgradeCost::NewOsDisk))
            && !(self.secrets.are_replaced() && self.instances.values().all(has_moved_on));
        let is_listed = self.census.is_some_and(|census| census.as_of.is_some());
        let is_in_use =
            is_listed && self.instances.values().any(|it| it.model == Version::Revision(self.baseline.revision.model));
        let is_possible = match self.is_at_baseline() {
            true => self.secrets == Secrets::Unconfirmed && !goal.stance.ignores_drift,
            false => self.record().is_none() && self.open_drift().is_some() && !is_in_use,
        };
        is_possible && !secrets.is_empty() && !has_third_image && !self.is_due()
    }

    /// Whether no instance that may be moved has an earlier model, whatever disk it has.
    fn has_spread_to_all(&self) -> bool {
        self.movable().all(|(_, entry)| entry.possession != Possession::Lacks)
    }

    /// The look that the standing needs, if it needs one. A set without a block costs a refresh nothing more unless
    /// something has happened to it.
    pub fn look_needed(&self, stance: Stance, mode: Mode) -> Option<Focus> {
        let is_idle = stance.strategy == Strategy::LeaveAlone && mode == Mode::Manual;
        let concerns_us = self.open_drift().is_some_and(|drift| {
            let may_have_stopped = drift.needed_stopping || self.secrets == Secrets::Known;
            let is_hidden = self.secrets == Secrets::Unconfirmed && drift.arguments.is_empty();
            is_hidden || (self.owns_drift(stance) && (!is_idle || may_have_stopped))
        });
        let tends_set = stance.strategy.is_gated() && stance.duty == Duty::WholeSet;
        let is_under_way = self.is_due() || self.is_held() || self.surplus() > 0 || self.has_gap();
        match () {
            _ if tends_set => Some(self.look_for_standing()),
            _ => (is_under_way || concerns_us || self.secrets.are_replaced()).then(|| self.look_for_standing()),
        }
    }

    /// A Flexible VM's health costs a request. So everyone's is read only where a change is to be judged, or the model
    /// has yet to be proven. Otherwise only those are read that were unwell, asked to be skipped or lacked the model, to
    /// see that end.
    pub fn look_for_standing(&self) -> Focus {
        let is_singled_out = |it: &Entry| {
            (it.ailment().is_some() && !it.is_off()) || it.asks_to_be_skipped || it.possession == Possession::Lacks
        };
        let singled_out = self.entries().filter(|(_, it)| is_singled_out(it));
        self.focus(match self.is_watching() || !self.baseline.proven {
            true => Who::Everyone,
            false => Who::These(singled_out.map(|(id, _)| id.to_owned()).collect()),
        })
    }

    /// Whether some instance has been healthy for long enough to have been measured, whatever a source's delay.
    pub fn has_measurable_instance(&self) -> bool {
        let now = self.census.and_then(|census| census.as_of);
        let is_old = |entry: &Entry| {
            now.zip(entry.provisioned).is_some_and(|(now, then)| now >= then.plus(Policy::default().soak))
        };
        self.entries().any(|(_, entry)| entry.condition == Condition::Healthy && is_old(entry))
    }

    /// The instances that are down, each with its ailment.
    pub fn sick(&self) -> Vec<(&str, Ailment)> {
        self.entries().filter(|(_, it)| it.is_sick()).filter_map(|(id, it)| Some((id, it.ailment()?))).collect()
    }

    pub fn backlog(&self) -> Backlog {
        let drift = self.drift.clone().unwrap_or_default();
        let has_other_image = |entry: &Entry| entry.needs_upgrade() && entry.cost == UpgradeCost::NewOsDisk;
        Backlog {
            as_azurerm: self.change.is_some_and(|change| change.as_azurerm),
            drift_is_open: self.open_drift().is_some(),
            drifted: drift.arguments,
            secrets: self.secrets,
            baseline_secrets: self.baseline.secrets,
            secrets_have_spread: self.secrets_have_spread(),
            has_mixed_images: self.entries().any(|(_, entry)| has_other_image(entry)),
            has_stale_instances: self.movable().any(|(_, entry)| entry.needs_upgrade()),
            surplus: self.surplus(),
            shortfall: self.shortfall(),
            former_mode: self.former_mode,
            block_of_set: self.record().and_then(Record::block_of_set),
        }
    }

    /// What a plan says of an obstructed set: who is harmed, and the names of others' extensions that changed.
    pub fn obstruction(&self, stance: Stance) -> (Vec<&str>, Vec<&str>) {
        (self.harmed(stance.strategy).map(|(id, _)| id).collect(), self.drifted_extensions().collect())
    }

    /// Whether a change stopped short of some instances, and none that it reached is the worse for it.
    pub fn was_cut_short(&self, stance: Stance) -> bool {
        let is_behind = self.standing_of_instances(stance) == Standing::Unfinished(Reason::Behind);
        is_behind && self.harmed(stance.strategy).all(|(_, ailment)| ailment.is_passing())
    }

    /// Whether an argument has changed behind state's back that the configuration does not ignore.
    pub(crate) fn owns_drift(&self, stance: Stance) -> bool {
        self.open_drift().is_some_and(|drift| !drift.arguments.is_empty() && !stance.ignores_drift)
    }

    pub(crate) fn has_foreign_drift(&self, stance: Stance) -> bool {
        self.open_drift().is_some() && !self.owns_drift(stance) && !self.must_restore_secrets(stance)
    }

    /// The instances that the change reached and that are not well.
    pub(crate) fn harmed(&self, strategy: Strategy) -> impl Iterator<Item = (&str, Ailment)> {
        let counts = move |entry: &Entry| match entry.blame {
            Blame::Answerable | Blame::AwaitingCure => true,
            // In a set that is left alone, all that was promised of new instances is that Azure would build them.
            Blame::Born => strategy != Strategy::LeaveAlone || (self.is_due() && entry.has_failed_to_come_up()),
            Blame::Untouched | Blame::Excused => false,
        };
        let judged = self.movable().filter(move |(_, entry)| counts(entry));
        judged.filter_map(move |(id, entry)| Some((id, self.ailment(entry, strategy)?)))
    }

    /// What is wrong with an instance, by this strategy's standards. Without a block, one that its owner has switched
    /// off is no cause for concern, since azurerm does not stop at one.
    pub(crate) fn ailment(&self, entry: &Entry, strategy: Strategy) -> Option<Ailment> {
        entry.ailment().filter(|ailment| match ailment {
            _ if strategy.is_gated() => true,
            Ailment::Deallocated => entry.start_owed,
            Ailment::NotRunning => self.has_health_source(),
            _ => true,
        })
    }

    fn has_failed_newcomer(&self) -> bool {
        self.movable().any(|(_, entry)| entry.blame == Blame::Born && entry.has_failed_to_come_up())
    }

    /// Secrets that are merely unconfirmed wait for the next change, unless an instance has fallen ill since the write.
    fn must_restore_secrets(&self, stance: Stance) -> bool {
        let is_hidden =
            self.open_drift().is_some_and(|drift| drift.arguments.is_empty() && drift.extensions.is_empty());
        match (self.secrets, stance.duty) {
            (Secrets::Known, _) => false,
            (Secrets::Replaced { .. }, _) => true,
            (Secrets::Unconfirmed, Duty::WholeSet) => is_hidden && self.secrets_have_spread(),
            (Secrets::Unconfirmed, Duty::OwnChange) => is_hidden && self.harmed(stance.strategy).next().is_some(),
        }
    }

    fn secrets_have_spread(&self) -> bool {
        self.entries().any(|(_, entry)| match self.secrets {
            Secrets::Replaced { on_disk: true } => entry.disk != Version::Revision(self.baseline.revision.disk),
            Secrets::Unconfirmed => entry.disk == Version::Other && entry.is_sick(),
            _ => false,
        })
    }

    fn is_owed_a_move(&self, entry: &Entry, stance: Stance) -> bool {
        match stance.duty {
            Duty::WholeSet => {
                let is_unborn = stance.method() != Method::InPlace && !self.was_born_with_it(entry);
                entry.needs_upgrade() || (stance.strategy.reimages() && self.needs(entry, Work::Reimage)) || is_unborn
            }
            Duty::OwnChange => entry.needs_upgrade() && entry.cost == UpgradeCost::MayRestart,
        }
    }

    /// Whether an instance runs the present model healthy.
    pub(super) fn works(&self) -> bool {
        self.entries().any(|(_, entry)| self.proves(entry))
    }

    /// An instance whose model nobody knows counts only for the model that the set had when we first saw it.
    pub(super) fn proves(&self, entry: &Entry) -> bool {
        let has_it = self.has_everything(entry) && (entry.possession != Possession::Unknown || self.issued == 0);
        has_it && entry.condition == Condition::Healthy
    }
}
