//! What a plan asks of a set's instances.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Disruption, Policy, Scope, Stage, Strategy};
use crate::facts::Mode;
use crate::gate::Check;
use crate::ledger::{Blame, Duty, Entry, Event, Ledger, Ownership, Stance, Work};
use crate::release::Release;

#[derive(Clone, Debug, Default)]
pub struct Goal {
    pub stance: Stance,
    pub block: Block,
    pub stages: Vec<Stage>,
    pub checks: Vec<Check>,
    pub release: Option<Release>,
    /// The reason for skipping the waits. The stance, the stages and the release have lost theirs already.
    pub emergency: Option<String>,
    /// The apply creates the resource. A new set has been written already, and only its instances are left to judge.
    pub creates: bool,
    /// The upgrade mode in which the instances get the change.
    pub mode: Mode,
    /// The set is in Manual mode only for the change, so that we can move its instances.
    pub takeover: Option<Takeover>,
    pub azure: AzurePolicy,
    pub writes: Writes,
    pub change: NewModel,
    /// How to take the unproven changes back, this one included. `None` if no write can.
    pub undo: Option<Undo>,
    /// How many of the instances that exist are still wanted, and how many more are.
    pub staying: usize,
    pub added: usize,
    pub resizing: Resizing,
    /// How many extra instances may stand in for those that are being moved.
    pub surge: usize,
    /// Instances get the change by being replaced with new ones, and this is how far the count may stray meanwhile.
    pub recreation: Option<Bounds>,
    pub pin: Pin,
    /// Names the change for errors and events, as in "image 1.4.0 to 3.0.0".
    pub shipment: String,
    pub zones: usize,
    pub os_upgrades: OsUpgrades,
    /// Azure turns repairs on only once every instance has the health extension, so they stay off until the end.
    pub starts_repairs_last: bool,
    /// How long Azure may wait for a guest's approval before it replaces an OS disk.
    pub image_notice: Duration,
    /// POST `osRollingUpgrade` after the write, as azurerm does for Automatic mode with `latest`.
    pub starts_os_upgrade: bool,
    /// `max_disruption`.
    pub ceiling: Option<Disruption>,
    pub ownership: Ownership,
    /// Those of its extensions that state does not have yet.
    pub added_extensions: BTreeSet<String>,
}

/// The `rollout` block that a change comes under. One that has any leaves a note in the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Block {
    #[default]
    None,
    Own(Policy),
    /// It is an extension resource without one, on a set that has one.
    OfSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// The mode before the apply, and the one to leave the set in.
    pub found: Mode,
    pub last: Mode,
}

/// The lowest and the highest count that Azure and the set's autoscale setting allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub least: usize,
    pub most: usize,
}

/// Where the proven model's image is `latest`, writing that model back does not bring back the image that its instances
/// ran. A rollback then pins the model to this version.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Pin {
    #[default]
    Never,
    /// It does so only if the change has brought some instance another version.
    IfMoved(String),
    /// The plan has seen that `latest` has moved on.
    OnRollback(String),
    /// This goal is such a rollback.
    Now(String),
}

/// Who changes the count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Resizing {
    /// The change's own write does, if it changes at all.
    #[default]
    ByWrite,
    /// It rises to this once the first batch has passed.
    AfterFirstBatch(usize),
    ByDeletion(Deletion),
}

/// We choose instances and delete them by id: `count` of them, or fewer if that reaches `down_to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deletion {
    pub count: usize,
    pub down_to: usize,
    pub leavers: Leavers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Leavers {
    #[default]
    Newest,
    Oldest,
}

/// How many writes make up the change, in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Writes {
    /// Those that Azure takes only while every instance is deallocated.
    pub while_stopped: usize,
    pub ordinary: usize,
}

/// A new model, as it differs from the present one and from the ledger's baseline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NewModel {
    pub from_present: Delta,
    pub from_baseline: Delta,
    /// The writes carry secrets that Azure may or may not have already. If it has not, it marks every instance stale.
    pub sends_unrecorded_secrets: bool,
    /// The part of the change that is in secrets, which Azure does not show.
    pub secrets: Delta,
    /// They put our secrets back, after a write that may have replaced them.
    pub restores_secrets: bool,
    /// It is one of the last few that the set ran healthy before its baseline, so it needs no trial.
    pub returns: bool,
}

/// What an instance needs to get from one model to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub upgrade: Option<UpgradeCost>,
    /// Part of the difference arrives only on a new OS disk.
    pub new_disk: bool,
    /// And nobody knows whether a reimage brings that part, so only a new instance is sure to have it.
    pub new_instance: bool,
}

/// What Azure's upgrade to the latest model does to an instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum UpgradeCost {
    #[default]
    MayRestart,
    MayLoseDisk,
    NewOsDisk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Undo {
    pub writes: usize,
    pub change: NewModel,
    pub recreation: Option<Bounds>,
}

/// The set's `rolling_upgrade_policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AzurePolicy {
    pub batch_percent: usize,
    pub crosses_zones: bool,
    pub pause: Duration,
    /// New instances take the places of the old ones.
    pub surges: bool,
}

/// Azure takes a new image only while automatic OS upgrade is off, and switches that on only once every instance
/// has the same image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OsUpgrades {
    /// The switch is an argument like any other.
    #[default]
    AsWritten,
    /// It is on, and goes off before the first write. Afterwards it goes on again, or stays off.
    Suspended { resumed: bool },
    /// It is off, and goes on after everything else.
    SwitchedOnLast,
}

impl Default for AzurePolicy {
    fn default() -> Self {
        Self { batch_percent: 20, crosses_zones: false, pause: Duration::ZERO, surges: false }
    }
}

impl Writes {
    pub fn total(self) -> usize {
        self.while_stopped + self.ordinary
    }
}

impl Delta {
    pub fn is_empty(self) -> bool {
        self.upgrade.is_none() && !self.new_disk
    }

    pub fn and(self, other: Delta) -> Delta {
        Delta {
            upgrade: self.upgrade.max(other.upgrade),
            new_disk: self.new_disk || other.new_disk,
            new_instance: self.new_instance || other.new_instance,
        }
    }

    pub fn disruption(self) -> Disruption {
        match self.upgrade {
            _ if self.new_disk => Disruption::Reimage,
            Some(UpgradeCost::MayLoseDisk | UpgradeCost::NewOsDisk) => Disruption::Reimage,
            Some(UpgradeCost::MayRestart) => Disruption::Restart,
            None => Disruption::None,
        }
    }
}

impl Goal {
    pub(crate) fn strategy(&self) -> Strategy {
        self.stance.strategy
    }

    /// Whether nobody brings a new model to running instances.
    pub fn leaves_instances_alone(&self) -> bool {
        self.strategy() == Strategy::LeaveAlone && self.mode == Mode::Manual
    }

    /// Whether this apply gives instances a new model, or stops them.
    pub fn concerns_instances(&self) -> bool {
        !self.change.from_present.is_empty() || self.change.restores_secrets || self.writes.while_stopped > 0
    }

    /// Whether its plan must look at the instances first. Whoever moves them also moves those that earlier changes left
    /// behind, and any write can set Azure going.
    pub fn needs_census(&self, ledger: &Ledger) -> bool {
        // Whatever the set's mode, an extension resource mends the instances that its unproven change has broken.
        let may_mend = self.stance.duty == Duty::OwnChange && !ledger.is_at_baseline();
        let writes =
            if self.leaves_instances_alone() && !may_mend { self.writes.while_stopped } else { self.writes.total() };
        // A new image costs every instance its disk, so a look could show nothing worse.
        let is_new_image = self.change.from_present.upgrade == Some(UpgradeCost::NewOsDisk);
        let is_worst = is_new_image && self.staying > 0 && writes == self.writes.ordinary;
        let is_plain = is_worst && ledger.is_at_baseline() && !ledger.backlog().drift_is_open;
        !ledger.has_census() && (self.block != Block::None || ledger.is_due() || (writes > 0 && !is_plain))
    }

    /// Whether protected instances are waited for, and so may be moved after all.
    pub(crate) fn awaits_protected(&self) -> bool {
        !self.limits().wait_for_protected.is_zero()
    }

    /// The limits of the batches that we move ourselves.
    pub(crate) fn limits(&self) -> Policy {
        let unlimited = |batch_percent| Policy {
            batch_percent,
            max_unhealthy_percent: 100,
            soak: Duration::ZERO,
            ..Policy::default()
        };
        match (self.strategy(), self.mode) {
            (Strategy::Gated(policy), _) => policy,
            (_, Mode::Rolling) => unlimited(self.azure.batch_percent),
            _ => unlimited(0),
        }
    }

    /// An extension resource has no say over the set's disks.
    pub(crate) fn may_cost_disks(&self) -> bool {
        self.stance.duty == Duty::WholeSet
    }

    /// How many of the instances that a scale-in deletes may first stand in for others, as a surge.
    pub(crate) fn stand_ins(&self) -> usize {
        if self.recreation.is_some() { 0 } else { self.surge }
    }

    pub fn is_new_set(&self) -> bool {
        self.creates && self.stance.duty == Duty::WholeSet
    }

    /// The event with which an apply takes this goal on. One that only brings instances someone else's change takes
    /// nothing on: if that harms them, the set must not stand in the way of the apply that reverts it.
    pub(crate) fn beginning(&self, ledger: &Ledger, scope: Scope) -> Option<Event<'static>> {
        let disowns_drift = ledger.has_foreign_drift(self.stance);
        let is_own = ledger.is_due() || self.concerns_instances() || self.starts_os_upgrade || self.added > 0;
        (scope > Scope::Write && (is_own || !disowns_drift)).then_some(Event::Begun {
            as_azurerm: matches!(self.strategy(), Strategy::AsAzurerm { .. }),
            starts_os_upgrade: self.starts_os_upgrade,
            disowns_drift,
            recreates: self.recreation.is_some(),
            may_reimage: self.strategy().is_gated() && self.may_cost_disks(),
        })
    }

    pub(crate) fn is_ours_to_move(&self, scope: Scope, entry: &Entry) -> bool {
        // A gated set may have rolled an extension resource's change out for it. That resource must mend what it broke.
        let is_broken_by_us = self.stance.duty == Duty::OwnChange && entry.blame != Blame::Untouched && entry.is_sick();
        // An instance that never found room is started by its own model, which may be the very reason.
        let is_unplaced = entry.blame == Blame::Born && entry.start_owed;
        let is_affordable = self.may_cost_disks() || entry.cost == UpgradeCost::MayRestart;
        let is_free = !entry.protected || self.awaits_protected();
        let is_wanted = !self.leaves_instances_alone() || is_broken_by_us || is_unplaced;
        scope >= Scope::Change && is_free && is_wanted && is_affordable
    }

    /// Whether a new instance is to take this one's place. One that is protected only from scale-in, and that can be
    /// given the change for certain where it is, gets it there.
    pub(crate) fn replaces(&self, ledger: &Ledger, entry: &Entry) -> bool {
        self.recreation.is_some() && !ledger.has_everything(entry) && (entry.protected || !entry.resists_deletion)
    }

    /// What our own batches would do to an instance for the work that it needs now.
    pub(crate) fn disruption_by_us(&self, ledger: &Ledger, entry: &Entry) -> Disruption {
        if self.replaces(ledger, entry) {
            return Disruption::Reimage;
        }
        let reimages = self.strategy().reimages() && self.may_cost_disks();
        let follows_upgrade = self.strategy() == Strategy::AsAzurerm { reimage: true } && entry.needs_upgrade();
        let new_disk = reimages && (follows_upgrade || ledger.needs(entry, Work::Reimage));
        Delta { upgrade: entry.needs_upgrade().then_some(entry.cost), new_disk, new_instance: false }.disruption()
    }

    /// The goal of this one's rollback.
    pub(crate) fn undone(&self, ledger: &Ledger) -> Option<Goal> {
        let (undo, policy) = (self.undo?, self.strategy().policy()?);
        let pin = match &self.pin {
            Pin::OnRollback(version) => Pin::Now(version.clone()),
            Pin::IfMoved(version) if ledger.has_brought_other_image_than(version) => Pin::Now(version.clone()),
            _ if undo.writes == 0 => return None,
            _ => Pin::Never,
        };
        let mut change = undo.change;
        // The pinned model names another image than `latest`, so Azure's upgrade to it may replace any disk.
        if pin != Pin::Never {
            change.from_present.upgrade = change.from_present.upgrade.map(|_| UpgradeCost::NewOsDisk);
        }
        Some(Goal {
            stance: Stance { strategy: Strategy::Gated(policy.for_rollback()), ..self.stance },
            writes: Writes { while_stopped: 0, ordinary: undo.writes },
            change,
            undo: None,
            recreation: undo.recreation,
            pin,
            added: 0,
            resizing: Resizing::ByWrite,
            os_upgrades: OsUpgrades::AsWritten,
            starts_repairs_last: false,
            starts_os_upgrade: false,
            ..self.clone()
        })
    }
}
