//! The one question that refresh, plan, create and update all ask: is anything left to do?

use std::collections::BTreeSet;

use super::drift::Doubt;
use super::record::Suspicion;
use super::{Blame, Condition, Event, Ledger, Possession, Record, Urgency, Work};
use crate::fleet::{Ailment, Focus, Mode, Who};
use crate::goal::{Goal, UpgradeCost};
use crate::strategy::{Checks, Policy, Strategy};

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
    SecretsInDoubt,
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
    /// Extra instances are still there, or may be.
    Surplus,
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
    pub secrets: Doubt,
    /// An instance shows signs of having got other secrets.
    pub secrets_have_spread: bool,
    /// Some instance is not on the model's image.
    pub has_mixed_images: bool,
    /// Some instance that may be moved needs an upgrade.
    pub has_stale_instances: bool,
    /// How many extra instances the ledger knows of, the count without them, and how much of that came behind state's
    /// back.
    pub surplus: usize,
    pub count: usize,
    pub growth: usize,
    /// The mode that the set had before it was put in Manual.
    pub former_mode: Option<Mode>,
}

impl Stance {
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
        let mode = self.census.map_or(Mode::Manual, |census| census.mode);
        let tends_set = stance.strategy.is_gated() && stance.duty == Duty::WholeSet;
        let is_ours = self.is_due() || self.owns_drift(stance);
        let answers = is_ours || tends_set || self.urgency() == Some(Urgency::Held);
        // Without a block, nobody moves a Manual set's instances, so nothing can be asked of them.
        let moves = answers && (stance.strategy != Strategy::LeaveAlone || mode != Mode::Manual);
        let is_harmed = self.is_watching() && self.harmed(stance.strategy).next().is_some();
        let is_behind = self.movable().any(|(_, record)| self.is_owed_a_move(record, stance));
        let is_proven = self.works();
        let hold = stance.strategy.policy().and_then(|policy| self.hold(&policy));
        let is_held = moves && is_behind && hold.is_some_and(|hold| self.share().0 >= hold);
        let needs_proof = stance.strategy.is_gated() && self.change.is_some() && !(is_held && hold == Some(0));
        // A Rolling set surges by its own policy, which state lacks while the set is in Manual mode.
        let may_surge = self.former_mode.is_some() || stance.strategy.policy().is_some_and(|it| it.surge_percent > 0);
        let has_grown = stance.strategy.is_gated() && is_ours && self.growth() > 0 && may_surge;
        // Harm that an earlier model did is no reason to keep the present one from the instances.
        let awaits_it = |record: &Record| record.blame == Blame::AwaitingCure && record.needs_upgrade();
        let is_harmful = self.is_watching()
            && self
                .harmed(stance.strategy)
                .any(|(id, ailment)| !ailment.is_passing() && !self.get(id).is_some_and(awaits_it));
        let is_obstructed = !is_ours && is_harmful && self.open_drift().is_some();
        let in_service = self.movable().any(|(_, record)| record.condition != Condition::Evicted);
        Standing::Unfinished(match () {
            _ if self.doubts_secrets(stance) => Reason::SecretsInDoubt,
            _ if is_obstructed && self.surplus() > 0 => Reason::Surplus,
            _ if is_obstructed && tends_set => return Standing::Obstructed,
            _ if is_obstructed => return Standing::Settled { proven: false },
            _ if answers && self.records().any(|(_, record)| record.start_owed) => Reason::StartsOwed,
            _ if answers && self.is_short() => Reason::NotCreated,
            _ if self.is_due() && self.owes_os_upgrade() => Reason::OsUpgradeOwed,
            _ if moves && is_behind && !is_held => Reason::Behind,
            _ if (moves && is_harmed) || (self.is_due() && self.has_failed_newcomer()) => Reason::Unhealthy,
            _ if moves && needs_proof && in_service && !is_proven => Reason::Unproven,
            _ if self.awaits_judgement(stance) => Reason::Unjudged,
            _ if self.surplus() > 0 || has_grown => Reason::Surplus,
            _ if is_ours && stance.strategy.is_gated() && self.former_mode.is_some() => Reason::ModeOwed,
            _ if is_held => return Standing::Held,
            _ => {
                let is_seasoned = self.urgency() != Some(Urgency::Deferred) || self.has_lasted(stance);
                return Standing::Settled { proven: is_proven && !is_harmed && is_seasoned };
            }
        })
    }

    /// The standing, with what follows from a settled one recorded.
    pub fn review(&mut self, stance: Stance) -> Standing {
        // A finished apply left this model untried. Whoever fares badly on it now, another instance shows that it works.
        let is_deferred = self.urgency() == Some(Urgency::Deferred) && self.open_drift().is_none();
        let holds = stance.strategy.policy().is_some_and(|policy| self.hold(&policy).is_some());
        if is_deferred && !holds && self.has_census() && self.has_lasted(stance) {
            self.record(Event::Settled { proven: true });
        }
        let standing = self.standing(stance);
        if let (Standing::Settled { proven }, true) = (standing, self.has_census()) {
            self.record(Event::Settled { proven });
        }
        standing
    }

    /// The review that a plan begins with. If its goal is a new change, drift that has lasted becomes the baseline
    /// without the block's other checks, or the rollback of that change would undo the drift too.
    pub fn review_for(&mut self, goal: &Goal) {
        let strategy = match goal.strategy() {
            Strategy::Gated(policy) if !self.is_due() && !goal.change.from_present.is_empty() => {
                Strategy::Gated(Policy { checks: Checks::default(), ..policy })
            }
            other => other,
        };
        self.review(Stance { strategy, ..goal.stance });
        // The configuration has the drift, and other secrets than state. So a killed apply probably wrote both, and no
        // instance has run the baseline with the secrets that a rollback would send.
        let is_kept = !goal.stance.ignores_drift && !goal.change.restores_secrets && self.is_at_baseline();
        if is_kept && goal.change.changes_secrets && self.backlog().secrets == Doubt::Accompanied {
            self.baseline.proven = false;
        }
    }

    /// The look that the standing needs, if it needs one. A set without a block costs a refresh nothing more unless
    /// something has happened to it.
    pub fn look_needed(&self, stance: Stance, mode: Mode) -> Option<Focus> {
        let is_idle = stance.strategy == Strategy::LeaveAlone && mode == Mode::Manual;
        let concerns_us = self.open_drift().is_some_and(|drift| {
            let may_have_stopped = drift.needed_stopping || drift.secrets == Doubt::None;
            drift.secrets >= Doubt::Possible || (self.owns_drift(stance) && (!is_idle || may_have_stopped))
        });
        let tends_set = stance.strategy.is_gated() && stance.duty == Duty::WholeSet;
        let is_under_way = self.is_due() || self.urgency() == Some(Urgency::Held) || self.surplus() > 0;
        match () {
            // Its plan says who is unhealthy, even if nothing changes.
            _ if tends_set => Some(self.focus(Who::Everyone)),
            _ => (is_under_way || concerns_us).then(|| self.look_for_standing()),
        }
    }

    /// Health is read only where a change is to be judged, or the model has yet to be proven.
    pub fn look_for_standing(&self) -> Focus {
        self.focus(if self.is_watching() || !self.baseline.proven { Who::Everyone } else { Who::Nobody })
    }

    /// The instances that are down, each with its ailment.
    pub fn sick(&self) -> Vec<(&str, Ailment)> {
        self.records().filter(|(_, it)| it.is_sick()).filter_map(|(id, it)| Some((id, it.ailment()?))).collect()
    }

    /// Whether the last apply of this resource, finished or not, may be what has happened to the set since.
    pub fn suspects_itself(&self, stance: Stance) -> bool {
        self.is_due() || self.shows_killed_apply(stance)
    }

    pub fn backlog(&self) -> Backlog {
        let drift = self.drift.clone().unwrap_or_default();
        let has_other_image = |record: &Record| record.needs_upgrade() && record.cost == UpgradeCost::NewOsDisk;
        Backlog {
            as_azurerm: self.change.is_some_and(|change| change.as_azurerm),
            drift_is_open: self.open_drift().is_some(),
            drifted: drift.arguments,
            secrets: drift.secrets,
            secrets_have_spread: self.secrets_have_spread(),
            has_mixed_images: self.records().any(|(_, record)| has_other_image(record)),
            has_stale_instances: self.movable().any(|(_, record)| record.needs_upgrade()),
            surplus: self.surplus(),
            count: self.count().saturating_sub(self.surplus()),
            growth: self.growth(),
            former_mode: self.former_mode,
        }
    }

    /// What a plan says of an obstructed set: who is harmed, and the names of others' extensions that changed.
    pub fn obstruction(&self, stance: Stance) -> (Vec<&str>, Vec<&str>) {
        (self.harmed(stance.strategy).map(|(id, _)| id).collect(), self.drifted_extensions().collect())
    }

    /// Whether an apply stopped short of some instances, and none that it reached is the worse for it.
    pub fn was_cut_short(&self, stance: Stance) -> bool {
        let is_behind = self.standing(stance) == Standing::Unfinished(Reason::Behind);
        self.is_due() && is_behind && self.harmed(stance.strategy).all(|(_, ailment)| ailment.is_passing())
    }

    /// Whether a killed apply of this resource may be what changed the model.
    pub(crate) fn owns_drift(&self, stance: Stance) -> bool {
        self.open_drift().is_some_and(|drift| !drift.arguments.is_empty() && !stance.ignores_drift)
    }

    pub(crate) fn has_foreign_drift(&self, stance: Stance) -> bool {
        self.open_drift().is_some() && !self.owns_drift(stance) && !self.doubts_secrets(stance)
    }

    /// The instances that the change reached and that are not well.
    pub(crate) fn harmed(&self, strategy: Strategy) -> impl Iterator<Item = (&str, Ailment)> {
        let counts = move |record: &Record| match record.blame {
            Blame::Answerable | Blame::AwaitingCure => true,
            // In a set that is left alone, all that was promised of new instances is that Azure would build them.
            Blame::Born => strategy != Strategy::LeaveAlone || (self.is_due() && record.has_failed_to_come_up()),
            Blame::Untouched | Blame::Excused => false,
        };
        let judged = self.movable().filter(move |(_, record)| counts(record));
        judged.filter_map(move |(id, record)| Some((id, self.ailment(record, strategy)?)))
    }

    /// What is wrong with an instance, by this strategy's standards. Without a block, one that its owner has switched
    /// off is no cause for concern, since azurerm does not stop at one.
    pub(crate) fn ailment(&self, record: &Record, strategy: Strategy) -> Option<Ailment> {
        record.ailment().filter(|ailment| match ailment {
            _ if strategy.is_gated() => true,
            Ailment::Deallocated => record.start_owed,
            Ailment::NotRunning => self.has_health_source(),
            _ => true,
        })
    }

    fn has_failed_newcomer(&self) -> bool {
        self.movable().any(|(_, record)| record.blame == Blame::Born && record.has_failed_to_come_up())
    }

    /// Whether the model has been written behind state's back, as it is by an apply of this resource that is killed.
    pub fn shows_killed_apply(&self, stance: Stance) -> bool {
        self.owns_drift(stance) || self.doubts_secrets(stance)
    }

    fn doubts_secrets(&self, stance: Stance) -> bool {
        match self.drift.as_ref().map_or(Doubt::None, |drift| drift.secrets) {
            Doubt::Likely if stance.duty == Duty::WholeSet => true,
            // Any write to the set could be what an extension resource sees, so only harm makes it act.
            Doubt::Likely | Doubt::Possible if stance.duty == Duty::OwnChange => {
                self.is_watching() && self.harmed(stance.strategy).next().is_some()
            }
            Doubt::Possible => self.secrets_have_spread(),
            _ => false,
        }
    }

    fn secrets_have_spread(&self) -> bool {
        self.records().any(|(_, record)| record.suspicion == Suspicion::Disk)
    }

    fn is_owed_a_move(&self, record: &Record, stance: Stance) -> bool {
        match stance.duty {
            Duty::WholeSet => {
                record.needs_upgrade() || (stance.strategy.reimages() && self.needs(record, Work::Reimage))
            }
            Duty::OwnChange => record.needs_upgrade() && record.cost == UpgradeCost::MayRestart,
        }
    }

    /// Whether an instance runs the present model healthy.
    pub(super) fn works(&self) -> bool {
        self.records().any(|(_, record)| self.proves(record))
    }

    /// An instance whose model nobody knows counts only for the model that the set had when we first saw it.
    pub(super) fn proves(&self, record: &Record) -> bool {
        let has_it = self.has_everything(record) && (record.possession != Possession::Unknown || self.issued == 0);
        has_it && record.condition == Condition::Healthy
    }
}
