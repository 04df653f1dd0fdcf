//! What a plan asks of a set's instances.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::fleet::Mode;
use crate::forecast::Disruption;
use crate::ledger::{Duty, Ledger, Stance};
use crate::strategy::{Policy, Stage, Strategy};

#[derive(Clone, Debug, Default)]
pub struct Goal {
    pub stance: Stance,
    pub stages: Vec<Stage>,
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
    pub zones: usize,
    pub os_upgrades: OsUpgrades,
    /// POST `osRollingUpgrade` after the write, as azurerm does for Automatic mode with `latest`.
    pub starts_os_upgrade: bool,
    /// `max_disruption`.
    pub ceiling: Option<Disruption>,
    /// The extensions that the resource declares, as keys of [`crate::Model::parts`].
    pub extensions: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Takeover {
    /// The mode before the apply, and the one to leave the set in.
    pub found: Mode,
    pub last: Mode,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leavers {
    /// A scale-in, which keeps the zones balanced as Azure's does.
    Newest,
    Oldest,
    /// The surge of an apply that was killed.
    Surplus,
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
    /// They change secrets, which Azure does not show.
    pub changes_secrets: bool,
    /// They put our secrets back, after a write that may have replaced them.
    pub restores_secrets: bool,
}

/// What an instance needs to get from one model to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delta {
    pub upgrade: Option<UpgradeCost>,
    /// Part of the difference arrives only on a new OS disk.
    pub new_disk: bool,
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
        !ledger.has_census() && (self.strategy().is_gated() || ledger.is_due() || (writes > 0 && !is_plain))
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

    /// The goal of this one's rollback.
    pub(crate) fn undone(&self) -> Option<Goal> {
        let (undo, policy) = (self.undo?, self.strategy().policy()?);
        Some(Goal {
            stance: Stance { strategy: Strategy::Gated(policy.for_rollback()), ..self.stance },
            writes: Writes { while_stopped: 0, ordinary: undo.writes },
            change: undo.change,
            undo: None,
            added: 0,
            resizing: Resizing::ByWrite,
            os_upgrades: OsUpgrades::AsWritten,
            starts_os_upgrade: false,
            ..self.clone()
        })
    }
}
