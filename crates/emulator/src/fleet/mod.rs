//! The instances of one scale set as they change over time. It knows nothing of HTTP or the store.

mod capacity;
mod condition;
mod durations;
mod guests;
mod health;
mod instance;
mod models;
mod names;
mod population;
mod probing;
mod provisioning;
mod repairs;
mod revision;
mod rollout;
mod settings;
mod upkeep;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use capacity::Pool;
pub(crate) use capacity::spares;
pub use condition::Condition;
pub(crate) use health::is_health_extension;
pub use health::{Ailment, Forced, Health};
pub use instance::{Action, Power};
pub(crate) use instance::{Build, Instance, Task};
pub use population::{Member, MemberState, Population};
pub(crate) use revision::{Revision, is_spot};
pub use rollout::UpgradeState;
pub(crate) use rollout::{Cause, Upgrade};
pub(crate) use settings::{Mode, Settings};

use crate::clock::Time;
use crate::error::{Error, PREEMPTED};
use crate::events::{EventKind, Events};
use crate::id::Id;
use crate::scenario::Scenario;
use crate::status::ProgressFacts;
use crate::store::Store;
use crate::table::Counters;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fleet {
    pub id: Id,
    pub unique_id: String,
    pub created: Time,
    /// The profile's `timeCreated`.
    #[serde(default)]
    written: Time,
    pub settings: Settings,
    /// The models that instances still run, and the latest. Instances hold only the numbers.
    revisions: BTreeMap<u32, Revision>,
    pub latest: u32,
    next_revision: u32,
    pub instances: BTreeMap<u32, Instance>,
    next_instance: u32,
    jobs: Vec<Job>,
    /// The latest rolling upgrade, running or not.
    pub upgrade: Option<Upgrade>,
    /// Finished OS upgrades, oldest first.
    pub os_history: Vec<Upgrade>,
    /// Azure has yet to bring the instances to a model that it accepted.
    owes_upgrade: bool,
    pub repairs_suspended: bool,
    /// Rounds of repair since every instance was last healthy.
    repair_rounds: u32,
    /// By the serial number of each instance that a repair deleted: when its successor appears, once it has left.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    vacancies: BTreeMap<u32, Option<Time>>,
    /// Since every instance was last healthy, a repair or a reaper that never gives up has taken what an earlier one left.
    #[serde(skip)]
    churns: bool,
    /// When Azure replaces the Spot instances that an eviction deleted.
    spot_returns: Option<Time>,
    pub pool: Option<Pool>,
    /// By serial number, the standby pool that made an instance. It keeps the pool's name for life.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    made_by_pool: BTreeMap<u32, String>,
    pub deleting: bool,
    /// Whether it still had instances when its delete began.
    pub deleted_populated: bool,
    /// When it next changes by itself.
    pub wake: Option<Time>,
    /// Which of the scenario's one-off happenings have befallen it.
    #[serde(skip)]
    pub befallen: BTreeSet<usize>,
    /// Copies of a fleet are many, and they share this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Arc<ProgressFacts>>,
    #[serde(default)]
    models: models::Models,
    /// How many instances serve, and since when. An older release did not store that.
    #[serde(default)]
    pub serving: Option<(usize, Time)>,
    /// Why the set's last write or delete failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Error>,
    /// The capacity before evictions deleted instances, and after. It holds until the capacity is next changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrinkage: Option<(usize, usize)>,
    #[serde(skip)]
    given_names: Arc<names::GivenNames>,
    /// The model and the condition that each instance's last event had.
    #[serde(skip)]
    told: BTreeMap<u32, (usize, Condition)>,
}

/// A long-running operation, which ends when the tasks that carry its name have.
#[derive(Clone, Serialize, Deserialize)]
struct Job {
    operation: String,
    not_before: Time,
    is_write: bool,
    awaits_rollout: bool,
    /// Whether its end moves the set's ETag.
    #[serde(default)]
    moves_etag: bool,
    /// The instances that had failed when this write began. It fails if one still has when it ends.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    failed_before: Vec<u32>,
    error: Option<Error>,
}

impl Job {
    fn new(context: &Context, operation: &str) -> Self {
        let not_before = context.now + context.scenario.timing.of(|timing| timing.write);
        let operation = operation.to_owned();
        Self {
            operation,
            not_before,
            is_write: false,
            awaits_rollout: false,
            moves_etag: false,
            failed_before: Vec::new(),
            error: None,
        }
    }
}

/// The parts of the world that a fleet may touch.
pub(crate) struct Context<'a> {
    pub now: Time,
    pub scenario: &'a Scenario,
    pub scenario_set_at: Time,
    pub store: &'a Store,
    pub events: &'a mut Events,
    pub counters: &'a mut Counters,
    pub stop_clock: bool,
    /// Operations that have ended, for the world to settle.
    pub ended: Vec<(String, Option<Error>)>,
    /// A rolling upgrade has just faulted.
    pub faulted: bool,
    /// By how much the set's ETag has to move.
    pub etag_moves: u64,
    /// A reaper has lowered the capacity, which the stored model has yet to show.
    pub capacity_fell: bool,
}

impl Context<'_> {
    fn emit(&mut self, kind: EventKind) {
        self.events.push(self.now, kind);
    }
}

impl Fleet {
    pub fn new(id: Id, unique_id: String, settings: Settings, now: Time) -> Self {
        Self {
            id,
            unique_id,
            created: now,
            written: now,
            settings,
            revisions: BTreeMap::new(),
            latest: 0,
            next_revision: 1,
            instances: BTreeMap::new(),
            next_instance: 0,
            jobs: Vec::new(),
            upgrade: None,
            os_history: Vec::new(),
            owes_upgrade: false,
            repairs_suspended: false,
            repair_rounds: 0,
            vacancies: BTreeMap::new(),
            churns: false,
            spot_returns: None,
            pool: None,
            progress: None,
            models: models::Models::default(),
            serving: Some((0, now)),
            failure: None,
            shrinkage: None,
            given_names: Arc::default(),
            told: BTreeMap::new(),
            made_by_pool: BTreeMap::new(),
            deleting: false,
            deleted_populated: false,
            wake: None,
            befallen: BTreeSet::new(),
        }
    }

    /// The time of a new profile. As on Azure it is later than the last profile and than every instance's creation,
    /// even while our clock stands still.
    pub fn stamp_profile(&mut self, now: Time) -> Time {
        let last = (self.latest > 0).then_some(self.written);
        let earlier = self.instances.values().map(|instance| instance.created).chain(last);
        self.written = earlier.map(|time| time + Duration::from_millis(1)).fold(now, Time::max);
        self.written
    }

    /// Takes on an accepted model. No instance moves until `converge`.
    pub fn configure(&mut self, context: &mut Context, model: &Value) {
        self.settings = Settings::of(model);
        self.owes_upgrade |= self.revise(context, model);
    }

    /// Starts what a write sets in motion: scaling, and upgrades as the mode demands.
    pub fn converge(&mut self, context: &mut Context, operation: &str, surge_fits: bool) {
        if context.scenario.unknowns.later_write_preempts {
            context.ended.extend(self.preempt(|job| job.is_write));
        }
        // Reported in azure-cli#33307: the model changes, and yet the write ends with an instance's old error.
        let inherits = context.scenario.unknowns.write_fails_with_instance_error;
        let failed = self.live().filter(|instance| inherits && instance.guest_failure().is_some());
        let failed_before = failed.map(|instance| instance.id).collect();
        self.scale(context, Some(operation));
        let stale: Vec<u32> =
            self.movable().filter(|instance| !self.is_current(instance)).map(|instance| instance.id).collect();
        let moves = !stale.is_empty() && (self.owes_upgrade || context.scenario.unknowns.any_write_rolls);
        let rolls = moves && self.settings.mode == Mode::Rolling;
        self.owes_upgrade = rolls;
        let awaits_rollout = rolls && context.scenario.unknowns.operation_waits_for_rollout;
        self.jobs.push(Job { is_write: true, awaits_rollout, failed_before, ..Job::new(context, operation) });
        if rolls {
            self.begin_upgrade(context, Cause::Model, stale, surge_fits);
        } else if moves && self.settings.mode == Mode::Automatic {
            self.assign(&stale, &Task::new(Action::Upgrade, Some(operation)));
        }
    }

    /// Whether an operation that [`Fleet::act`] began has yet to end.
    pub fn is_acting(&self) -> bool {
        self.jobs.iter().any(|job| !job.is_write && !job.awaits_rollout)
    }

    /// Gives the same task to some instances, under an operation of its own.
    pub fn act(&mut self, context: &mut Context, operation: &str, instances: &[u32], task: Task) {
        // Recorded: `manualupgrade` moves a Uniform set's ETag by up to two, and leaves a Flex set's.
        let moves_etag = task.action == Action::Upgrade && !self.settings.flexible;
        context.etag_moves += u64::from(moves_etag);
        self.assign(instances, &Task { operation: Some(operation.to_owned()), ..task });
        self.jobs.push(Job { moves_etag, ..Job::new(context, operation) });
    }

    /// Deletes every instance, ending all other operations.
    pub fn dissolve(&mut self, context: &mut Context, operation: &str, force: bool) {
        context.ended.extend(self.abandon());
        (self.deleting, self.deleted_populated, self.pool) = (true, !self.instances.is_empty(), None);
        self.instances.values_mut().for_each(|instance| instance.tasks.clear());
        let all: Vec<u32> = self.instances.keys().copied().collect();
        self.act(context, operation, &all, Task { force, ..Task::new(Action::Delete, None) });
    }

    /// Does everything that is due, and works out when to wake next.
    pub fn step(&mut self, context: &mut Context) {
        let next_health_change = loop {
            let worked = self.work(context);
            self.tell_models_apart(context.scenario, context.store);
            let next_health_change = self.check_health(context);
            if !(worked | self.roll(context) | self.keep_up(context)) {
                break next_health_change;
            }
        };
        self.count_serving(context);
        self.tell_conditions(context);
        self.shrinkage.take_if(|(_, after)| *after != self.settings.capacity);
        self.close_jobs(context);
        self.forget_unused_revisions();
        self.made_by_pool.retain(|serial, _| self.instances.contains_key(serial));
        let tasks = self.instances.values().filter_map(|instance| instance.tasks.first()?.due());
        let jobs = self.jobs.iter().map(|job| job.not_before);
        let others = [self.upgrade.as_ref().and_then(Upgrade::wake), next_health_change, self.next_upkeep(context)];
        self.wake = tasks.chain(jobs).chain(others.into_iter().flatten()).filter(|time| *time > context.now).min();
    }

    pub fn is_busy(&self) -> bool {
        !self.jobs.is_empty() || self.is_rolling() || self.instances.values().any(|instance| !instance.tasks.is_empty())
    }

    /// Whether it is in a motion that ends by itself. Repairs that do not help may go on for ever.
    pub fn is_settling(&self) -> bool {
        if !self.churns {
            return self.is_busy() || !self.vacancies.is_empty();
        }
        let other_work = self.instances.values().any(|instance| !instance.repaired && !instance.tasks.is_empty());
        !self.jobs.is_empty() || self.is_rolling() || other_work
    }

    /// The instances that count towards capacity.
    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.instances.values().filter(|instance| !instance.standby && !instance.is_leaving())
    }

    /// The instances that an action on the whole set reaches.
    pub fn movable(&self) -> impl Iterator<Item = &Instance> {
        self.live().filter(|instance| !instance.protected_from_actions)
    }

    fn assign(&mut self, serials: &[u32], task: &Task) {
        for serial in serials {
            if let Some(instance) = self.instances.get_mut(serial).filter(|instance| !instance.is_leaving()) {
                instance.tasks.push(task.clone());
            }
        }
    }

    /// Ends some operations early, and returns them with their error.
    fn preempt(&mut self, which: impl Fn(&Job) -> bool) -> Vec<(String, Option<Error>)> {
        let message = "Operation execution has been preempted by a more recent operation.";
        let error = Error::new(409, PREEMPTED, message);
        self.jobs.extract_if(.., |job| which(job)).map(|job| (job.operation, Some(error.clone()))).collect()
    }

    pub fn abandon(&mut self) -> Vec<(String, Option<Error>)> {
        self.preempt(|_| true)
    }

    fn close_jobs(&mut self, context: &mut Context) {
        let tasks = self.instances.values().flat_map(|instance| &instance.tasks);
        let working: BTreeSet<_> = tasks.filter_map(|task| task.operation.as_deref()).collect();
        let now = context.now;
        let done =
            |job: &mut Job| job.not_before <= now && !job.awaits_rollout && !working.contains(job.operation.as_str());
        for job in self.jobs.extract_if(.., done) {
            context.etag_moves += u64::from(job.moves_etag);
            let old_error = || job.failed_before.iter().find_map(|it| self.instances.get(it)?.guest_failure()).cloned();
            context.ended.push((job.operation, job.error.or_else(old_error)));
        }
    }
}
