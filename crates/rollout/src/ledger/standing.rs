//! The one question that refresh, plan, create and update all ask: is anything left to do?

use std::collections::BTreeSet;

use super::drift::Doubt;
use super::record::Suspicion;
use super::{Blame, Condition, Event, Ledger, Possession, Record, Work};
use crate::fleet::{Ailment, Focus, Mode, Who};
use crate::goal::UpgradeCost;
use crate::strategy::Strategy;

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
    Settled {
        proven: bool,
    },
    /// Someone else's change has harmed instances. It is theirs to mend, and we do not spread it.
    Obstructed,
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
        let answers = is_ours || tends_set;
        // Without a block, nobody moves a Manual set's instances, so nothing can be asked of them.
        let moves = answers && (stance.strategy != Strategy::LeaveAlone || mode != Mode::Manual);
        let is_harmed = self.is_watching() && self.harmed(stance.strategy).next().is_some();
        let is_behind = self.movable().any(|(_, record)| self.is_owed_a_move(record, stance));
        let is_proven = self.works();
        // Harm that an earlier model did is no reason to keep the present one from the instances.
        let awaits_it = |record: &Record| record.blame == Blame::AwaitingCure && record.needs_upgrade();
        let is_harmful =
            self.is_watching() && self.harmed(stance.strategy).any(|(id, _)| !self.get(id).is_some_and(awaits_it));
        let in_service = self.movable().any(|(_, record)| record.condition != Condition::Evicted);
        Standing::Unfinished(match () {
            _ if self.doubts_secrets(stance) => Reason::SecretsInDoubt,
            _ if !is_ours && is_harmful && self.open_drift().is_some() => {
                return if tends_set { Standing::Obstructed } else { Standing::Settled { proven: false } };
            }
            _ if answers && self.records().any(|(_, record)| record.start_owed) => Reason::StartsOwed,
            _ if answers && self.is_short() => Reason::NotCreated,
            _ if self.is_due() && self.owes_os_upgrade() => Reason::OsUpgradeOwed,
            _ if moves && is_behind => Reason::Behind,
            _ if moves && is_harmed => Reason::Unhealthy,
            _ if moves && stance.strategy.is_gated() && self.change.is_some() && in_service && !is_proven => {
                Reason::Unproven
            }
            _ => return Standing::Settled { proven: is_proven && !is_harmed },
        })
    }

    /// The standing, with what follows from a settled one recorded.
    pub fn review(&mut self, stance: Stance) -> Standing {
        // A finished apply left this model untried. Whoever fares badly on it now, another instance shows that it works.
        let is_deferred = self.change.is_some() && !self.is_due() && self.open_drift().is_none();
        if is_deferred && self.has_census() && self.works() {
            self.record(Event::Settled { proven: true });
        }
        let standing = self.standing(stance);
        if let (Standing::Settled { proven }, true) = (standing, self.has_census()) {
            self.record(Event::Settled { proven });
        }
        standing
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
        (tends_set || self.is_due() || concerns_us).then(|| self.look_for_standing())
    }

    /// Health is read only where a change is to be judged, or the model has yet to be proven.
    pub fn look_for_standing(&self) -> Focus {
        self.focus(if self.is_watching() || !self.baseline.proven { Who::Everyone } else { Who::Nobody })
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
        }
    }

    /// What a plan says of an obstructed set: who is harmed, and the names of others' extensions that changed.
    pub fn obstruction(&self, stance: Stance) -> (Vec<&str>, Vec<&str>) {
        let extensions = self.drift.iter().flat_map(|drift| &drift.extensions).map(String::as_str);
        (self.harmed(stance.strategy).map(|(id, _)| id).collect(), extensions.collect())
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
            // Nobody promised anything of new instances in a set that is left alone.
            Blame::Born => strategy != Strategy::LeaveAlone,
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
    fn proves(&self, record: &Record) -> bool {
        let has_it = self.has_everything(record) && (record.possession != Possession::Unknown || self.issued == 0);
        has_it && record.condition == Condition::Healthy
    }
}
