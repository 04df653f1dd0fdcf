//! What the ledger holds on one instance.

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::facts::Ailment;
use crate::facts::{Digest, Stamp};
use crate::plan::UpgradeCost;
use crate::record::Label;

/// A large set's private data is mostly these, so what is at its default is not stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    #[serde(skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    /// The rollout must leave it alone.
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    /// It is protected from scale-in alone, which makes it `protected` only while a change would have it deleted.
    #[serde(skip_serializing_if = "is_default")]
    pub resists_deletion: bool,
    /// Its application has asked to be left out, which makes it `protected`.
    #[serde(skip_serializing_if = "is_default")]
    pub asks_to_be_skipped: bool,
    /// The place in the order that its application has asked for.
    #[serde(skip_serializing_if = "is_default")]
    pub phase: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_data_disk: bool,
    pub condition: Condition,
    #[serde(skip_serializing_if = "is_default")]
    pub blame: Blame,
    pub possession: Possession,
    /// What its upgrade would do to it, if it needs one.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: UpgradeCost,
    /// It is off through our doing, or because Azure had no room for it.
    #[serde(skip_serializing_if = "is_default")]
    pub start_owed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub tenure: Tenure,
    /// `after_instance` has passed since the change reached it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_verified: bool,
    pub(super) model: Version,
    pub(super) disk: Version,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) birth: u32,
    /// Work that Azure accepted, and that nobody has seen end.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) awaited: Option<Work>,
    /// An apply that was killed may have drained it, so `after_instance` is due even if the change never reached it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) may_be_drained: bool,
    /// It was off already when the set last had an instance running, so a start of the whole set leaves it out.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) off_by_choice: bool,
    /// Azure may give the id of a deleted Uniform instance to a new one, which this tells apart.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) vm_id: Option<Label>,
    /// These three are as last seen, to tell that someone has worked on it since.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) image: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub os_disk: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub provisioned: Option<Stamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Condition {
    Healthy,
    Ailing(Ailment),
    /// A Spot instance that Azure has taken away.
    Evicted,
    /// It runs, and no look has asked for its health since anything happened to it.
    #[default]
    Unread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tenure {
    #[default]
    Permanent,
    /// We built it for a surge. It is no part of the count, and some apply must delete it.
    Extra,
    /// This apply's scale-in has chosen it. The next apply would choose afresh.
    Leaving,
}

/// What an instance's health says about the change that is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Blame {
    /// Nothing: the change has not reached it.
    #[default]
    Untouched,
    /// It was well until the change reached it.
    Answerable,
    /// It was created with the change.
    Born,
    /// It has been down since an earlier change reached it, which this one should cure. It is excused as soon as
    /// another instance shows that the model works.
    AwaitingCure,
    /// It was sick before the change reached it, so it cannot condemn the change.
    Excused,
}

/// Whether an instance has the current model, from Azure's word and our own entries together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Possession {
    Has,
    Lacks,
    /// Azure may call it stale, but it has all that the model holds: the model went back to its own, for one.
    Spared,
    /// Nobody can tell. That is no reason to move it, or a plan would never be empty.
    #[default]
    Unknown,
}

/// The revision that an instance was last known to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Version {
    #[default]
    Unknown,
    /// It could be any, so the instance must be moved whichever way the model goes.
    Other,
    #[serde(untagged)]
    Revision(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Work {
    Upgrade,
    Reimage,
    /// No instance ever needs one. It is only a second try.
    Restart,
    Start,
    Delete,
    /// No order has this. It takes a delete and a higher count, in either order.
    Recreate,
}

impl Work {
    /// A reimage builds the disk, and a start looks for room, by the model that the instance has.
    pub(crate) const IN_ORDER: [Work; 3] = [Work::Upgrade, Work::Reimage, Work::Start];
}

impl Entry {
    pub fn ailment(&self) -> Option<Ailment> {
        match self.condition {
            Condition::Ailing(ailment) => Some(ailment),
            Condition::Healthy | Condition::Evicted | Condition::Unread => None,
        }
    }

    /// Down, and not merely on its way up.
    pub fn is_sick(&self) -> bool {
        self.ailment().is_some_and(|ailment| !ailment.is_passing())
    }

    /// Whether something that deletes ill instances has a reason to delete it. Our work on it hides an illness,
    /// and nobody watches an extra instance whose change has been taken back.
    pub(super) fn may_be_reaped(&self) -> bool {
        let has_failed_change = self.tenure == Tenure::Extra && self.possession == Possession::Lacks;
        let is_suspect = has_failed_change || matches!(self.blame, Blame::Excused | Blame::AwaitingCure);
        self.is_sick() || (self.ailment().is_some() && is_suspect)
    }

    pub fn stays(&self) -> bool {
        self.tenure == Tenure::Permanent
    }

    /// Deallocated, so that it serves nobody.
    pub fn is_off(&self) -> bool {
        self.condition == Condition::Evicted || self.ailment() == Some(Ailment::Deallocated)
    }

    pub fn has_work_under_way(&self) -> bool {
        self.awaited.is_some()
    }

    /// Azure has accepted our delete of it, and a list that lags still shows it.
    pub fn is_being_deleted(&self) -> bool {
        self.awaited == Some(Work::Delete)
    }

    pub fn is_busy(&self) -> bool {
        self.ailment() == Some(Ailment::Provisioning)
    }

    /// Whether its health is the change's business.
    pub fn is_judged(&self) -> bool {
        matches!(self.blame, Blame::Answerable | Blame::Born | Blame::AwaitingCure)
    }

    /// Azure found room for it, and then its OS or one of its extensions failed.
    pub fn has_failed_to_come_up(&self) -> bool {
        self.ailment() == Some(Ailment::ProvisioningFailed) && !self.start_owed
    }

    /// Upgrading again is also how Azure retries a failed provisioning.
    pub fn needs_upgrade(&self) -> bool {
        self.possession == Possession::Lacks || (self.has_failed_to_come_up() && self.is_judged())
    }

    /// The change reaches it, in the condition in which it was last seen.
    pub(super) fn touch(&mut self) {
        if self.blame == Blame::Untouched {
            self.blame = if self.is_down_by_itself() { Blame::Excused } else { Blame::Answerable };
        }
    }

    /// It is down, and not because we have switched it off.
    pub(super) fn is_down_by_itself(&self) -> bool {
        (self.is_sick() && !self.start_owed) || self.condition == Condition::Evicted
    }

    /// An excuse is for an instance that is down. Once it serves again it has something to lose, like any other.
    pub(super) fn end_excuse_if_healthy(&mut self) {
        if self.blame == Blame::Excused && self.condition == Condition::Healthy {
            self.blame = Blame::Answerable;
        }
    }

    /// Work that was credited to it may not have been done.
    pub(super) fn doubt(&mut self, work: Work) {
        match work {
            Work::Upgrade => (self.model, self.possession) = (Version::Other, Possession::Lacks),
            Work::Reimage => self.disk = Version::Other,
            Work::Restart | Work::Delete | Work::Recreate => {}
            Work::Start => self.start_owed = true,
        }
    }
}
