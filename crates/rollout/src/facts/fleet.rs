//! What one look at a scale set shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::facts::{Digest, Model, Stamp};
use crate::machine::pace::{HEALTH_LAG, time_to_read};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fleet {
    pub mode: Mode,
    /// The model has a load balancer probe or an application health extension.
    pub has_health_source: bool,
    pub delays: HealthDelays,
    pub eviction: Eviction,
    /// The model names no version of its image.
    pub follows_latest: bool,
    /// The set's own provisioning state is `Failed`.
    pub has_failed: bool,
    pub capacity: usize,
    pub model: Model,
    pub instances: Vec<Instance>,
    /// The latest time that any instance's view mentions, which is about when the look was taken.
    pub as_of: Option<Stamp>,
    /// How many pages the set's list of instances had. Azure rations them.
    pub list_pages: usize,
}

/// What Azure does to an instance when it needs the room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Eviction {
    /// It is no Spot set.
    #[default]
    Never,
    Deallocate,
    Delete,
}

/// How slow the model's health source is, by its own settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HealthDelays {
    /// For how long it can go on showing a state that has ended.
    pub lag: Duration,
    /// For how long after a boot the application may be initializing.
    pub grace: Duration,
}

/// The instances whose own view a look must read where the lists lack it, as they do on a Flexible set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Focus {
    pub who: Who,
    /// The parts of the model to read from them, besides their health.
    pub parts: BTreeSet<String>,
    /// The instances that are known to be members. Only its own view tells whether any other is on standby.
    pub members: BTreeSet<String>,
    /// Those whose views may be read while the look is still waited for, because the wait is for others.
    pub early: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Who {
    #[default]
    Nobody,
    These(BTreeSet<String>),
    /// The same, in a wait for nothing but these to change. While they have not, the others need not be listed again.
    Awaited(BTreeSet<String>),
    Everyone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Manual,
    Automatic,
    Rolling,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    /// What Azure's actions take as an instance id: a number on Uniform, the VM's name on Flex.
    pub id: String,
    pub name: String,
    pub zone: Option<String>,
    pub role: Role,
    /// Protected from scale set actions.
    pub protected: bool,
    pub protected_from_scale_in: bool,
    /// It says nothing where `health` is unread.
    pub wishes: Wishes,
    /// Azure's `latestModelApplied`, which a Flexible member lacks.
    pub reported: ModelStatus,
    pub mismatch: Mismatch,
    /// The parts that it shows, keyed as in [`Model::parts`]. `None` is one that was not read.
    pub parts: BTreeMap<String, Option<Digest>>,
    pub health: Health,
    pub provisioning: Provisioning,
    /// The word after `PowerState/`, in lower case.
    pub power: Option<String>,
    /// Its provisioning failed because Azure had no room for it.
    pub unallocated: bool,
    /// Names the exact image. When it changes, the OS disk has been replaced.
    pub image: Option<String>,
    pub has_data_disk: bool,
    /// Stands for the name of its OS disk, which a reimage changes.
    pub os_disk: Option<Digest>,
    pub born: Option<Stamp>,
    /// It has the profile as that was at this time, or a later one.
    pub profile_time: Option<Stamp>,
    /// When Azure last finished work on it.
    pub provisioned: Option<Stamp>,
    pub computer_name: Option<String>,
    pub vm_id: Option<String>,
}

/// What an instance's application asks of rolling upgrades, through its health extension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wishes {
    pub skip: bool,
    /// Lower phases go first, and instances without one go last.
    pub phase: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Built from the set's model, by the set or by its standby pool.
    #[default]
    Member,
    /// A VM with a definition of its own that joined a Flexible set.
    Attached,
    Standby,
}

/// Whether an instance runs the set's latest model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ModelStatus {
    Current,
    Stale,
    #[default]
    Unknown,
}

/// The costliest way in which an instance is seen to differ from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mismatch {
    #[default]
    None,
    /// It runs the very version that the model names, and was built when the model said `latest`. Azure may replace its
    /// disk in an upgrade all the same.
    Naming,
    /// It has a data disk that the model has dropped, or does not show its image.
    MayLoseDisk,
    Size,
    /// Another image, or another size under an ephemeral OS disk.
    OsDisk,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Unhealthy,
    Initializing,
    /// Azure says so, or says nothing.
    #[default]
    Unknown,
    /// The instance's own model has no health source, whatever the set's has.
    NoSource,
    /// The look's [`Focus`] left it out.
    Unread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provisioning {
    Succeeded,
    Creating,
    Updating,
    Deleting,
    Failed,
    #[default]
    Unknown,
}

/// Why an instance does not count as healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ailment {
    Unhealthy,
    Initializing,
    NoHealthReport,
    ProvisioningFailed,
    Provisioning,
    Deallocated,
    NotRunning,
    /// It was upgraded, yet Azure does not show it on the model.
    OffModel,
}

/// `rollingUpgrades/latest`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlatformUpgrade {
    /// The only thing that tells one upgrade from another.
    pub start_time: String,
    pub status: UpgradeStatus,
    pub succeeded: usize,
    pub failed: usize,
    pub in_progress: usize,
    pub pending: usize,
    pub error: Option<String>,
    /// Azure would not begin, because too many instances were unhealthy already.
    pub never_began: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpgradeStatus {
    Running,
    Completed,
    Cancelled,
    Faulted,
}

/// Counts of the set's own instances. All but `total` and `protected` leave protected ones out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub total: usize,
    pub protected: usize,
    pub current: usize,
    pub stale: usize,
    pub unknown: usize,
    /// Evicted Spot instances are not counted.
    pub unhealthy: usize,
}

impl Summary {
    /// How many instances show no difference from the model, and the words that qualify that. Azure does not say which
    /// model a Flexible VM has, so one that has been upgraded is no more than that.
    pub fn seemingly_current(&self) -> (usize, &'static str) {
        (self.current + self.unknown, if self.unknown > 0 { ", as far as Azure shows" } else { "" })
    }
}

impl Default for HealthDelays {
    fn default() -> Self {
        Self { lag: HEALTH_LAG, grace: Duration::ZERO }
    }
}

impl HealthDelays {
    /// How long the guest agent takes to pass a new state on. Its reports were 31 and 35 s old when read, with probes
    /// every 5 s (recorded).
    const RELAY: Duration = Duration::from_secs(25);

    /// For a source that changes its state after so many equal `probes`.
    pub fn of_probing(interval: Duration, probes: u32, grace: Duration) -> Self {
        Self { lag: interval.saturating_mul(probes).saturating_add(Self::RELAY).max(HEALTH_LAG), grace }
    }

    /// How long after a boot the source has its first answer.
    pub(crate) fn probing(self) -> Duration {
        self.lag.saturating_sub(Self::RELAY)
    }
}

impl Mode {
    /// From Azure's word for it, in any case. A set that names none is Manual.
    pub fn named(name: &str) -> Mode {
        let is = |word: &str| name.eq_ignore_ascii_case(word);
        match () {
            _ if is("Rolling") => Mode::Rolling,
            _ if is("Automatic") => Mode::Automatic,
            _ => Mode::Manual,
        }
    }
}

impl ModelStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Stale => "stale",
            Self::Unknown => "unknown",
        }
    }
}

impl Focus {
    /// How long before the look the early reads must begin.
    pub fn lead(&self) -> Duration {
        time_to_read(self.early.len())
    }

    pub fn on(who: Who) -> Focus {
        Focus { who, ..Focus::default() }
    }

    pub fn includes(&self, id: &str) -> bool {
        match &self.who {
            Who::Nobody => false,
            Who::These(ids) | Who::Awaited(ids) => ids.contains(id),
            Who::Everyone => true,
        }
    }
}

impl Fleet {
    /// The set's own instances, except those on their way out.
    pub fn members(&self) -> impl Iterator<Item = &Instance> {
        let stays = |instance: &&Instance| instance.provisioning != Provisioning::Deleting;
        self.instances.iter().filter(|instance| instance.role == Role::Member).filter(stays)
    }

    /// The members that a rollout may touch.
    pub fn movable(&self) -> impl Iterator<Item = &Instance> {
        self.members().filter(|instance| !instance.protected)
    }

    /// `None` for a healthy instance. Without a health source, provisioned and running is healthy.
    pub fn ailment(&self, instance: &Instance) -> Option<Ailment> {
        match (instance.provisioning, instance.power.as_deref(), instance.health) {
            _ if instance.is_deallocated() => Some(Ailment::Deallocated),
            (Provisioning::Failed, ..) => Some(Ailment::ProvisioningFailed),
            (Provisioning::Succeeded, Some("running"), health) => match health {
                // An instance keeps its own source until it is upgraded, even if the set's model has dropped that.
                Health::Unhealthy => Some(Ailment::Unhealthy),
                Health::Unread => Some(Ailment::NoHealthReport),
                _ if !self.has_health_source => None,
                Health::Healthy | Health::NoSource => None,
                Health::Initializing => Some(Ailment::Initializing),
                Health::Unknown => Some(Ailment::NoHealthReport),
            },
            (Provisioning::Succeeded, ..) => Some(Ailment::NotRunning),
            _ => Some(Ailment::Provisioning),
        }
    }

    /// Azure may take a Spot instance away at any time; that says nothing about the model.
    pub fn is_evicted(&self, instance: &Instance) -> bool {
        self.eviction != Eviction::Never && instance.is_deallocated()
    }

    /// What this look alone can tell. A VM that shows no difference may still differ in what it does not show, so it
    /// is current only if Azure says so or it was built from the present profile.
    pub fn model_status(&self, instance: &Instance) -> ModelStatus {
        let is_recent = instance.profile_time.zip(self.model.written).is_some_and(|(has, model)| has >= model);
        match instance.reported {
            ModelStatus::Unknown if instance.has_other_image_or_size() => ModelStatus::Stale,
            ModelStatus::Unknown if is_recent => ModelStatus::Current,
            ModelStatus::Unknown if self.lacks_a_part(instance) => ModelStatus::Stale,
            reported => reported,
        }
    }

    pub fn summary(&self) -> Summary {
        let running = |status| self.movable().filter(|instance| self.model_status(instance) == status).count();
        let is_ailing = |instance: &&Instance| !self.is_evicted(instance) && self.ailment(instance).is_some();
        Summary {
            total: self.members().count(),
            protected: self.members().filter(|instance| instance.protected).count(),
            current: running(ModelStatus::Current),
            stale: running(ModelStatus::Stale),
            unknown: running(ModelStatus::Unknown),
            unhealthy: self.movable().filter(is_ailing).count(),
        }
    }

    /// By how many the serving instances fall short of the count that the set's owner wants. By the record, that leaves
    /// out the extra instances of a surge, and includes those that a rollout has deleted and has yet to replace.
    pub fn down(&self) -> usize {
        let changes = || self.model.record.0.values().filter_map(|note| note.unfinished.as_ref());
        let count = match changes().find_map(|change| change.surge) {
            Some(surge) => self.capacity - self.capacity.saturating_sub(surge.base).min(surge.extra),
            None => changes().filter_map(|change| change.gap).fold(self.capacity, |count, gap| count.max(gap.count)),
        };
        count.saturating_sub(self.counted().filter(|instance| self.ailment(instance).is_none()).count())
    }

    /// Whether the look came so long after the last write and the last work that no lag can hide their effects.
    pub fn is_at_rest(&self) -> bool {
        let last = self.members().filter_map(|instance| instance.provisioned).chain(self.model.written).max();
        let is_old = self.as_of.zip(last).is_some_and(|(now, last)| now >= last.plus(self.delays.lag));
        (is_old || self.capacity == 0) && !self.members().any(Instance::is_busy)
    }

    /// Shows as initializing each instance whose work ended too recently for its health to be believed.
    pub fn discount_recent_health(&mut self) {
        for index in 0..self.instances.len() {
            if self.instances[index].health == Health::Healthy && self.is_too_soon_for(&self.instances[index]) {
                self.instances[index].health = Health::Initializing;
            }
        }
    }

    /// Whether the instance's view may still show the health that it had before the last work on it.
    pub(crate) fn is_too_soon_for(&self, instance: &Instance) -> bool {
        instance.doubt_left(self.as_of, self.delays.lag).is_some_and(|left| !left.is_zero())
    }

    /// An extension or disk that only the VM has proves nothing: policies and people add those to single VMs.
    pub(crate) fn lacks_a_part(&self, instance: &Instance) -> bool {
        !instance.parts.is_empty() && self.model.parts.keys().any(|part| self.has_part(instance, part) == Some(false))
    }

    /// Whether the instance shows this part as the model has it, or lacks it as the model does. `None` if unread.
    pub(crate) fn has_part(&self, instance: &Instance, part: &str) -> Option<bool> {
        match instance.parts.get(part) {
            Some(shown) => shown.map(|shown| Some(shown) == self.model.shown(part)),
            None => Some(!self.model.parts.contains_key(part)),
        }
    }

    /// A time that is no later than the look, and later than the birth of every instance in it.
    pub(crate) fn latest_time(&self) -> Option<Stamp> {
        let births =
            self.instances.iter().filter_map(|instance| instance.born).map(|born| Stamp(born.0.saturating_add(1)));
        births.chain(self.as_of).max()
    }

    /// The list lags behind the set, and an empty list would pass every check.
    pub fn is_missing_instances(&self) -> bool {
        self.capacity > 0 && self.instances.is_empty()
    }

    /// The instances that `capacity` counts.
    pub(crate) fn counted(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|each| each.role != Role::Standby && each.provisioning != Provisioning::Deleting)
    }

    /// How many instances Azure has yet to build of the count, as between a repair's delete and its replacement. A Spot
    /// set may lack some for good, and so may one whose scale-out has failed.
    pub fn vacancies(&self) -> usize {
        let is_lasting =
            self.eviction != Eviction::Never || (self.has_failed && !self.members().any(Instance::has_failed));
        if is_lasting { 0 } else { self.capacity.saturating_sub(self.counted().count()) }
    }

    pub(crate) fn has_unread_health(&self) -> bool {
        self.members().any(|instance| instance.health == Health::Unread)
    }
}

impl Instance {
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.provisioning, Provisioning::Creating | Provisioning::Updating)
    }

    /// For how much longer than `as_of` its view may show the health from before Azure's last work on it. `None` if
    /// either time is unknown.
    pub(crate) fn doubt_left(&self, as_of: Option<Stamp>, lag: Duration) -> Option<Duration> {
        as_of.zip(self.provisioned).map(|(now, then)| lag.saturating_sub(now.since(then)))
    }

    /// Its OS or one of its extensions did not come up. Azure reports that again at the end of later operations.
    pub(crate) fn has_failed(&self) -> bool {
        self.provisioning == Provisioning::Failed && !self.unallocated
    }

    pub fn is_deallocated(&self) -> bool {
        matches!(self.power.as_deref(), Some("deallocated" | "deallocating"))
    }

    pub(crate) fn is_on(&self) -> bool {
        matches!(self.power.as_deref(), Some("running" | "starting"))
    }

    pub(crate) fn has_other_image_or_size(&self) -> bool {
        matches!(self.mismatch, Mismatch::Size | Mismatch::OsDisk)
    }
}

impl Ailment {
    /// It is on its way up, which is neither health nor sickness.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::Initializing | Self::Provisioning)
    }
}

impl fmt::Display for Ailment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unhealthy => "unhealthy",
            Self::Initializing => "initializing",
            Self::NoHealthReport => "not reporting health",
            Self::ProvisioningFailed => "in a failed provisioning state",
            Self::Provisioning => "being provisioned",
            Self::Deallocated => "deallocated",
            Self::NotRunning => "not running",
            Self::OffModel => "not on the latest model",
        })
    }
}
