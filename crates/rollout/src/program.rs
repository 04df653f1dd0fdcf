//! From a goal and the ledger to the tasks of an apply, and to the forecast of what they do to each instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::fleet::Mode;
use crate::forecast::{Disruption, Forecast, Movement, Mover, Scope, WayBack};
use crate::goal::{Goal, OsUpgrades, UpgradeCost};
use crate::ledger::{Blame, Duty, Event, Ledger, Possession, Record, Work};
use crate::queue::Queue;
use crate::strategy::{OnFailure, Strategy};

/// A low guess at one batch's work: a recorded Linux create took 100 s.
const QUICKEST_BATCH: Duration = Duration::from_secs(60);
/// And a high one, health aside. Azure gives an OS 20 minutes to provision.
const SLOWEST_BATCH: Duration = Duration::from_secs(20 * 60);
/// Azure's limit. It also keeps the arithmetic quick for an absurd count in state.
const MOST_INSTANCES: usize = 1000;
/// Azure keeps a batch within one of these, which can make more batches than its percentage would.
const UPDATE_DOMAINS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Switch automatic OS upgrade off.
    Suspend,
    Deallocate,
    Write(usize),
    /// Start, all at once, the instances that we left off.
    StartOwed,
    StartOsUpgrade,
    Move(Selection),
    /// Have Azure take up again what it has not finished.
    HandOver,
    /// Switch automatic OS upgrade on.
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    /// Azure's rolling upgrade will not begin while many instances are down, so we move those ourselves.
    Down,
    Everyone,
}

pub(crate) fn tasks(goal: &Goal, scope: Scope) -> Vec<Task> {
    let (stopped, all) = (goal.writes.while_stopped, goal.writes.total());
    let mut tasks = Vec::new();
    let mut add = |wanted: bool, task: Task| tasks.extend(wanted.then_some(task));
    add(matches!(goal.os_upgrades, OsUpgrades::Suspended { .. }), Task::Suspend);
    add(stopped > 0, Task::Deallocate);
    (0..stopped).for_each(|stage| add(true, Task::Write(stage)));
    // Azure's rolling upgrade fails on instances that are off. Otherwise the write goes first, as it may be the cure.
    let azure_will_roll = goal.mode == Mode::Rolling && goal.concerns_instances();
    add(stopped > 0 || (scope == Scope::Resume && (all == 0 || azure_will_roll)), Task::StartOwed);
    (stopped..all).for_each(|stage| add(true, Task::Write(stage)));
    if scope >= Scope::Change {
        add(true, Task::StartOsUpgrade);
        add(goal.mode == Mode::Rolling, Task::Move(Selection::Down));
        add(true, Task::HandOver);
    }
    add(scope >= Scope::Change || (scope == Scope::Add && goal.strategy().is_gated()), Task::Move(Selection::Everyone));
    add(
        matches!(goal.os_upgrades, OsUpgrades::Suspended { resumed: true } | OsUpgrades::SwitchedOnLast),
        Task::Restore,
    );
    tasks
}

/// What applying `goal` will do. Where the ledger has no census, every instance is taken to be healthy and current.
pub fn forecast(goal: &Goal, ledger: &Ledger) -> Forecast {
    let scope = scope(goal, ledger);
    let supposed =
        (!ledger.has_census()).then(|| ledger.supposing(goal.staying.min(MOST_INSTANCES), goal.zones, goal.mode));
    let ledger = supposed.as_ref().unwrap_or(ledger);
    let (mut forecast, mut after) = Foresight::new(goal, ledger, scope, None).into_forecast();
    if goal.strategy().policy().is_some_and(|policy| policy.on_failure == OnFailure::RollBack) && scope > Scope::Write {
        let moved: Vec<String> =
            forecast.each.iter().filter(|(_, most)| **most > Disruption::None).map(|(id, _)| id.clone()).collect();
        for id in &moved {
            after.record(Event::Accepted(Work::Upgrade, id));
            after.record(Event::Accepted(Work::Reimage, id));
        }
        forecast.way_back = match rollback(goal, &after) {
            Ok((_, back)) => WayBack::Open(back.worst),
            Err(closed) => closed,
        };
    }
    if supposed.is_some() {
        forecast.each.clear();
    }
    forecast
}

/// The rollback of what `ledger` shows under way, as a second goal and forecast. It touches only the instances that
/// the change has reached.
pub(crate) fn rollback(goal: &Goal, ledger: &Ledger) -> Result<(Goal, Forecast), WayBack> {
    let back = match goal.undone() {
        _ if !ledger.has_proven_baseline() => return Err(WayBack::Unproven),
        Some(back) if !ledger.is_at_baseline() => back,
        _ => return Err(WayBack::NothingToUndo),
    };
    let reached = ledger.movable().filter(|(_, record)| record.blame != Blame::Untouched).map(|(id, _)| id).collect();
    let (mut forecast, _) = Foresight::new(&back, ledger, Scope::Change, Some(&reached)).into_forecast();
    // Instances may yet be born with the change.
    let for_newcomers = disruption_of(back.change.from_present.upgrade, back.change.from_present.new_disk);
    forecast.worst = forecast.worst.max(for_newcomers);
    match goal.ceiling.is_some_and(|ceiling| forecast.worst > ceiling) {
        true => Err(WayBack::Forbidden(forecast.worst)),
        false => Ok((back, forecast)),
    }
}

/// What the same program would do to each instance as it is now, by Azure and by us.
pub(crate) fn reassess(goal: &Goal, ledger: &Ledger, scope: Scope) -> Vec<(String, Fate)> {
    let foresight = Foresight::new(goal, ledger, scope, None);
    foresight.fates.into_iter().collect()
}

/// The event with which an apply takes its goal on. One that only brings instances someone else's change takes
/// nothing on: if that harms them, the set must not stand in the way of the apply that reverts it.
pub(crate) fn beginning(goal: &Goal, ledger: &Ledger, scope: Scope) -> Option<Event<'static>> {
    let disowns_drift = ledger.has_foreign_drift(goal.stance);
    let is_own = ledger.is_due() || goal.concerns_instances() || goal.starts_os_upgrade || goal.added > 0;
    (scope > Scope::Write && (is_own || !disowns_drift)).then_some(Event::Begun {
        as_azurerm: matches!(goal.strategy(), Strategy::AsAzurerm { .. }),
        starts_os_upgrade: goal.starts_os_upgrade,
        disowns_drift,
    })
}

pub(crate) fn is_ours_to_move(goal: &Goal, scope: Scope, record: &Record) -> bool {
    let is_left_alone = goal.leaves_instances_alone();
    // A gated set may have rolled an extension resource's change out for it. That resource must mend what it broke.
    let mends = goal.stance.duty == Duty::OwnChange && record.blame != Blame::Untouched && record.is_sick();
    // One that never found room is started by its own model, which may be the very reason.
    let mends = mends || (record.blame == Blame::Born && record.start_owed);
    let is_affordable = goal.may_cost_disks() || record.cost == UpgradeCost::MayRestart;
    scope >= Scope::Change && !record.protected && (!is_left_alone || mends) && is_affordable
}

/// What our own batches would do to an instance for the work that it needs now.
pub(crate) fn disruption_by_us(goal: &Goal, ledger: &Ledger, record: &Record) -> Disruption {
    let reimages = goal.strategy().reimages() && goal.may_cost_disks();
    let follows_upgrade = goal.strategy() == Strategy::AsAzurerm { reimage: true } && record.needs_upgrade();
    let needs_disk = reimages && (follows_upgrade || ledger.needs(record, Work::Reimage));
    disruption_of(record.needs_upgrade().then_some(record.cost), needs_disk)
}

fn disruption_of(upgrade: Option<UpgradeCost>, reimage: bool) -> Disruption {
    match upgrade {
        _ if reimage => Disruption::Reimage,
        Some(UpgradeCost::MayLoseDisk | UpgradeCost::NewOsDisk) => Disruption::Reimage,
        Some(UpgradeCost::MayRestart) => Disruption::Restart,
        None => Disruption::None,
    }
}

fn scope(goal: &Goal, ledger: &Ledger) -> Scope {
    match () {
        _ if ledger.is_due() || ledger.standing(goal.stance).is_unfinished() => Scope::Resume,
        _ if goal.concerns_instances() || goal.starts_os_upgrade => Scope::Change,
        _ if goal.added > 0 => Scope::Add,
        _ => Scope::Write,
    }
}

/// What may happen to one instance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fate {
    pub by_azure: Disruption,
    /// This includes an upgrade that is Azure's to make, should Azure not make it.
    pub by_us: Disruption,
}

struct Foresight<'a> {
    goal: &'a Goal,
    before: &'a Ledger,
    /// The ledger once the change is written.
    after: Ledger,
    scope: Scope,
    fates: BTreeMap<String, Fate>,
}

impl<'a> Foresight<'a> {
    fn new(goal: &'a Goal, before: &'a Ledger, scope: Scope, only: Option<&BTreeSet<&str>>) -> Self {
        let mut after = before.clone();
        if let Some(event) = beginning(goal, before, scope) {
            after.record(event);
        }
        after.record(Event::Changed(&goal.change));
        let mut foresight = Self { goal, before, after, scope, fates: BTreeMap::new() };
        let fate = |(id, record): (&str, &Record)| {
            let is_ours = only.is_none_or(|only| only.contains(id)) && is_ours_to_move(goal, scope, record);
            let by_us = if is_ours { disruption_by_us(goal, &foresight.after, record) } else { Disruption::None };
            (id.to_owned(), Fate { by_azure: foresight.disruption_by_azure(record), by_us })
        };
        foresight.fates = foresight.after.records().map(fate).collect();
        foresight
    }

    /// Any write can set Azure going, and so can our handing a Rolling set back to it.
    fn wakes_azure(&self) -> bool {
        let is_handed_over = self.scope >= Scope::Change && (self.goal.mode == Mode::Rolling || self.before.is_short());
        self.goal.mode != Mode::Manual && (self.goal.writes.total() > 0 || is_handed_over)
    }

    fn disruption_by_azure(&self, record: &Record) -> Disruption {
        let may_be_stale = matches!(record.possession, Possession::Lacks | Possession::Spared);
        match self.wakes_azure() && may_be_stale && !record.protected {
            true if self.azure() == Mover::AzureSurge => Disruption::Reimage,
            true => disruption_of(Some(record.cost), false),
            false => Disruption::None,
        }
    }

    fn azure(&self) -> Mover {
        match self.goal.mode {
            Mode::Rolling if self.goal.azure.surges => Mover::AzureSurge,
            Mode::Rolling => Mover::AzureRolling,
            Mode::Automatic | Mode::Manual => Mover::AzureAtOnce,
        }
    }

    fn fate(&self, id: &str) -> Fate {
        self.fates.get(id).copied().unwrap_or_default()
    }

    fn into_forecast(self) -> (Forecast, Ledger) {
        let (goal, before) = (self.goal, self.before);
        let movable = before.movable().count().min(goal.staying);
        let stops = goal.writes.while_stopped > 0;
        let resumes_os_upgrade = before.is_due() && before.owes_os_upgrade();
        let starts_os_upgrade = goal.starts_os_upgrade || resumes_os_upgrade;
        let for_all = |record: &Record| match () {
            _ if starts_os_upgrade && !record.protected => Disruption::Reimage,
            _ if stops => Disruption::Restart,
            _ => Disruption::None,
        };
        let most = |(id, record): (&str, &Record)| (id.to_owned(), for_all(record).max(self.fate(id).most()));
        let each: BTreeMap<String, Disruption> = before.records().map(most).collect();
        let is_behind = |(id, record): &(&str, &Record)| {
            self.fate(id).most() > Disruption::None && disruption_by_us(goal, before, record) > Disruption::None
        };
        let (by_azure, by_us) = (self.azures_movement(movable), self.our_movement(movable));
        let (least_time, ample_time) = self.time(by_azure.as_ref(), by_us.as_ref());
        let forecast = Forecast {
            worst: each.values().copied().max().filter(|_| goal.staying > 0).unwrap_or_default(),
            movable,
            protected: before.records().filter(|(_, record)| record.protected).count(),
            sick: before.movable().filter(|(_, record)| record.is_sick() && !record.start_owed).count(),
            deallocated: if stops { before.records().count().min(goal.staying) } else { 0 },
            started: before.records().filter(|(_, record)| record.start_owed && self.scope == Scope::Resume).count(),
            resumes_os_upgrade,
            by_azure,
            by_us,
            behind: before.movable().filter(is_behind).count().min(movable),
            way_back: WayBack::NotWanted,
            least_time,
            ample_time,
            scope: self.scope,
            each,
        };
        (forecast, self.after)
    }

    fn azures_movement(&self, at_most: usize) -> Option<Movement> {
        let moved = || self.after.movable().filter(|(id, _)| self.fate(id).by_azure > Disruption::None);
        let disruption = moved().map(|(id, _)| self.fate(id).by_azure).max().filter(|_| at_most > 0)?;
        let instances = moved().count().min(at_most);
        let size = match self.azure() {
            Mover::AzureAtOnce => instances,
            _ => (self.after.records().count() * self.goal.azure.batch_percent.min(100) / 100).clamp(1, instances),
        };
        let mut zones = BTreeMap::<_, usize>::new();
        let has_zones = self.azure() != Mover::AzureAtOnce && !self.goal.azure.crosses_zones;
        for (_, record) in moved().take(instances) {
            *zones.entry(record.zone.as_ref().filter(|_| has_zones)).or_default() += 1;
        }
        let is_certain = |record: &Record| record.possession == Possession::Lacks && self.scope >= Scope::Change;
        Some(Movement {
            by: self.azure(),
            instances,
            uncertain: moved().filter(|(_, record)| !is_certain(record)).count().min(instances),
            disruption,
            batches: zones.values().map(|count| count.div_ceil(size)).sum(),
            largest_batch: size,
            canaries: 0,
            canary_batches: 0,
        })
    }

    /// Where Azure makes the upgrades, what is left for us is the disks that they do not replace.
    fn our_movement(&self, at_most: usize) -> Option<Movement> {
        let is_left_to_us = |id: &str, record: &Record| match self.fate(id) {
            Fate { by_us: Disruption::None, .. } => false,
            Fate { by_azure: Disruption::None, .. } => true,
            _ => {
                let gets_new_disk = record.cost == UpgradeCost::NewOsDisk && record.needs_upgrade();
                self.goal.strategy().reimages() && self.after.needs(record, Work::Reimage) && !gets_new_disk
            }
        };
        let moved = self.after.movable().filter(|(id, record)| is_left_to_us(id, record));
        let disruption = moved.map(|(id, _)| self.fate(id).by_us).max().filter(|_| at_most > 0)?;
        let sizes = Queue::new(&self.after, self.goal.strategy(), self.goal.limits(), is_left_to_us).sizes();
        let of = |canary: bool| sizes.iter().filter(move |(_, is)| *is == canary).map(|(size, _)| *size);
        Some(Movement {
            by: if self.goal.strategy().is_gated() { Mover::Gated } else { Mover::OneAtATime },
            instances: sizes.iter().map(|(size, _)| size).sum::<usize>().min(at_most),
            uncertain: 0,
            disruption,
            batches: sizes.len(),
            largest_batch: of(false).max().unwrap_or(0),
            canaries: of(true).sum(),
            canary_batches: of(true).count(),
        })
    }

    fn time(&self, by_azure: Option<&Movement>, by_us: Option<&Movement>) -> (Duration, Duration) {
        let limits = self.goal.limits();
        let times = |each: Duration, count: usize| each.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX));
        let (mut least, mut ample) = (Duration::ZERO, SLOWEST_BATCH.saturating_add(limits.health_timeout));
        for (movement, pause, spread) in [(by_azure, self.goal.azure.pause, UPDATE_DOMAINS), (by_us, limits.pause, 1)] {
            let Some(&Movement { batches, instances, .. }) = movement else { continue };
            least = least.saturating_add(times(QUICKEST_BATCH.saturating_add(pause), batches).saturating_sub(pause));
            let slowest = SLOWEST_BATCH.saturating_add(limits.health_timeout).saturating_add(pause);
            ample = ample.saturating_add(times(slowest, batches.saturating_mul(spread).min(instances)));
        }
        (least, ample)
    }
}

impl Fate {
    pub fn most(self) -> Disruption {
        self.by_azure.max(self.by_us)
    }
}
