//! From a goal and the ledger to the forecast of what its program does to each instance.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::fleet::Mode;
use crate::forecast::{Disruption, Forecast, Movement, Mover, Scope, WayBack};
use crate::gate::LONGEST_WORK;
use crate::goal::{Goal, Resizing, UpgradeCost};
use crate::ledger::{Blame, Event, Ledger, Possession, Reason, Record, Standing, Work};
use crate::program::{beginning, disruption_by_us, disruption_of, is_ours_to_move};
use crate::queue::Queue;
use crate::strategy::{OnFailure, Stage};

/// A low guess at one batch's work: a recorded Linux create took 100 s.
const QUICKEST_BATCH: Duration = Duration::from_secs(60);
/// And a high one, health aside. Azure gives an OS 20 minutes to provision.
const SLOWEST_BATCH: Duration = Duration::from_secs(20 * 60);
/// Azure's limit. It also keeps the arithmetic quick for an absurd count in state.
const MOST_INSTANCES: usize = 1000;
/// Azure keeps a batch within one of these, which can make more batches than its percentage would.
const UPDATE_DOMAINS: usize = 5;

/// What applying `goal` will do. Where the ledger has no census, every instance is taken to be healthy and current.
pub fn forecast(goal: &Goal, ledger: &Ledger) -> Forecast {
    let scope = scope(goal, ledger);
    let supposed = match ledger.has_census() {
        true => ledger.with_successors(MOST_INSTANCES).filter(|_| goal.concerns_instances()),
        false => Some(ledger.supposing(goal.staying.min(MOST_INSTANCES), goal.zones, goal.mode)),
    };
    let (known, ledger) = (ledger, supposed.as_ref().unwrap_or(ledger));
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
    forecast.each.retain(|id, _| known.get(id).is_some());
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

fn scope(goal: &Goal, ledger: &Ledger) -> Scope {
    let standing = ledger.standing(goal.stance);
    // Every program deletes the extra instances that the ledger knows.
    let is_only_surplus = standing == Standing::Unfinished(Reason::Surplus) && ledger.surplus() > 0;
    match () {
        _ if ledger.is_due() || (standing.is_unfinished() && !is_only_surplus) => Scope::Resume,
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
        if let Resizing::ByDeletion(deletion) = goal.resizing {
            after.suppose_leavers(deletion.count);
        }
        let mut foresight = Self { goal, before, after, scope, fates: BTreeMap::new() };
        let fate = |(id, record): (&str, &Record)| {
            let is_ours = only.is_none_or(|only| only.contains(id)) && is_ours_to_move(goal, scope, record);
            let by_us = if is_ours { disruption_by_us(goal, &foresight.after, record) } else { Disruption::None };
            (id.to_owned(), Fate { by_azure: foresight.disruption_by_azure(record), by_us })
        };
        foresight.fates = foresight.after.records().map(fate).collect();
        if matches!(goal.resizing, Resizing::ByDeletion(_)) {
            foresight.after.suppose_leavers_gone_but(goal.surge);
        }
        foresight
    }

    /// Any write can set Azure going, and so can our handing a Rolling set back to it.
    fn wakes_azure(&self) -> bool {
        let is_handed_over = self.scope >= Scope::Change && (self.goal.mode == Mode::Rolling || self.before.is_short());
        self.goal.mode != Mode::Manual && (self.goal.writes.total() > 0 || is_handed_over)
    }

    fn disruption_by_azure(&self, record: &Record) -> Disruption {
        let is_azures = match record.possession {
            Possession::Lacks => self.wakes_azure(),
            // We leave it alone, so Azure may find it stale when it gets the set back.
            Possession::Spared => self.wakes_azure() || self.last_mode() != self.goal.mode,
            Possession::Has | Possession::Unknown => false,
        };
        match is_azures && !record.protected {
            true if self.azure() == Mover::AzureSurge => Disruption::Reimage,
            true => disruption_of(Some(record.cost), false),
            false => Disruption::None,
        }
    }

    fn last_mode(&self) -> Mode {
        self.goal.takeover.map_or(self.goal.mode, |takeover| takeover.last)
    }

    fn azure(&self) -> Mover {
        match self.last_mode() {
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
        let mut each: BTreeMap<String, Disruption> = before.records().map(most).collect();
        // All are to go, so the plan says nothing of moving any, should an autoscaler's newcomer go in one's place.
        if goal.staying == 0 && matches!(goal.resizing, Resizing::ByDeletion(_)) {
            let ours = each.iter_mut().filter(|(id, _)| self.fate(id).by_azure == Disruption::None);
            ours.for_each(|(_, most)| *most = Disruption::None);
        }
        let is_behind = |(id, record): &(&str, &Record)| {
            let is_caught_up = self.after.get(id).is_some_and(|after| after.possession == Possession::Spared);
            self.fate(id).most() > Disruption::None
                && disruption_by_us(goal, before, record) > Disruption::None
                && !(is_caught_up && self.fate(id).by_us == Disruption::None)
        };
        let (extra, lacks_room) = self.surge();
        let queue = self.queue(extra);
        let (held_back, stand_ins) = (queue.held_back, queue.leavers());
        let (by_azure, by_us) = (self.azures_movement(movable), self.our_movement(queue, movable));
        let (soak, stages) = self.soaks(by_azure.is_some() || by_us.is_some());
        let has_later_batch = by_us.as_ref().is_some_and(|it| it.batches > it.canary_batches.max(1) || soak.is_zero());
        let has_later_batch = has_later_batch || (by_us.is_some() && (extra > 0 || goal.added > 0));
        let last_soak = if has_later_batch && self.after.is_on_trial() { goal.limits().soak } else { Duration::ZERO };
        let mut forecast = Forecast {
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
            held_back,
            awaited: self.awaited(),
            extra,
            surplus: before.surplus(),
            stand_ins,
            lacks_room,
            soak,
            last_soak,
            stages,
            reverts: before.is_on_trial() && !self.after.is_on_trial(),
            least_time: Duration::ZERO,
            ample_time: Duration::ZERO,
            scope: self.scope,
            each,
        };
        (forecast.least_time, forecast.ample_time) = time(goal, &forecast);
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

    /// How many extra instances are built, and whether some are needed that the count has no room for.
    fn surge(&self) -> (usize, bool) {
        let is_wanted = self.goal.limits().surge_percent > 0
            && (self.after.leavers().next().is_none() || self.after.has_only_useless_extras());
        let needs = |takes: fn(&Queue<'_>) -> bool| is_wanted && (takes(&self.queue(0)) || self.awaited() > 0);
        let extra = if needs(|queue| queue.may_have_healthy()) { self.goal.surge } else { 0 };
        (extra, needs(|queue| queue.has_healthy()) && self.goal.surge == 0)
    }

    fn awaited(&self) -> usize {
        self.after.records().filter(|(id, record)| record.protected && self.fate(id).by_us > Disruption::None).count()
    }

    /// A soak needs an instance that has the model, or gets it.
    fn soaks(&self, moves_any: bool) -> (Duration, Vec<Stage>) {
        let (limits, (having, total)) = (self.goal.limits(), self.after.share());
        if self.scope == Scope::Write || !(moves_any || having > 0 || self.goal.added > 0 || self.awaited() > 0) {
            return Default::default();
        }
        let reached = self.after.hold(&limits).map_or(total, |hold| hold.max(having));
        let stages = self.after.stages_ahead(&self.goal.stages).into_iter().filter(|(size, _)| *size <= reached);
        (self.after.first_soak(&limits).unwrap_or_default(), stages.map(|(_, stage)| stage).collect())
    }

    /// Where Azure makes the upgrades, what is left for us is the disks that they do not replace.
    fn is_left_to_us(&self, id: &str, record: &Record) -> bool {
        match self.fate(id) {
            Fate { by_us: Disruption::None, .. } => false,
            Fate { by_azure: Disruption::None, .. } => true,
            _ => {
                let gets_new_disk = record.cost == UpgradeCost::NewOsDisk && record.needs_upgrade();
                self.goal.strategy().reimages() && self.after.needs(record, Work::Reimage) && !gets_new_disk
            }
        }
    }

    fn queue(&self, unbuilt: usize) -> Queue<'_> {
        Queue::new(&self.after, self.goal, (unbuilt, 0), |id, record| self.is_left_to_us(id, record))
    }

    fn our_movement(&self, queue: Queue<'_>, at_most: usize) -> Option<Movement> {
        let moved = self.after.movable().filter(|(id, record)| self.is_left_to_us(id, record));
        let disruption = moved.map(|(id, _)| self.fate(id).by_us).max().filter(|_| at_most > 0 && !queue.is_empty())?;
        let (leavers, sizes) = (queue.leavers(), queue.sizes());
        let of = |canary: bool| sizes.iter().filter(move |(_, is)| *is == canary).map(|(size, _)| *size);
        Some(Movement {
            by: if self.goal.strategy().is_gated() { Mover::Gated } else { Mover::OneAtATime },
            instances: (sizes.iter().map(|(size, _)| size).sum::<usize>() - leavers).min(at_most),
            uncertain: 0,
            disruption,
            batches: sizes.len(),
            largest_batch: of(false).max().unwrap_or(0),
            canaries: of(true).sum(),
            canary_batches: of(true).count(),
        })
    }
}

/// The time that the program takes at the very least, and a time that is ample for it.
fn time(goal: &Goal, forecast: &Forecast) -> (Duration, Duration) {
    let limits = goal.limits();
    let times = |each: Duration, count: usize| each.saturating_mul(u32::try_from(count).unwrap_or(u32::MAX));
    let hooks = usize::from(limits.checks.before_instance) + usize::from(limits.checks.after_instance);
    let slowest = SLOWEST_BATCH.saturating_add(limits.health_timeout).saturating_add(times(limits.hook_timeout, hooks));
    let stages = || forecast.stages.iter().map(|stage| stage.soak);
    // The first soak can coincide with a stage's, and so can the last.
    let mut least = stages().max().unwrap_or_default().max(forecast.soak.saturating_add(forecast.last_soak));
    // Each can be broken near its end, and start again.
    let soaks = stages().chain([forecast.soak, forecast.last_soak]).filter(|it| !it.is_zero());
    let for_soaks = soaks.map(|soak| times(soak, 2).saturating_add(limits.health_timeout));
    // The write, a surge and its end, and a change of count each take as long as a batch.
    let others = 1 + 2 * usize::from(goal.surge > 0) + usize::from(goal.resizing != Resizing::ByWrite);
    let mut ample = for_soaks.fold(times(slowest, others + forecast.awaited), Duration::saturating_add);
    // An instance may protect itself again during the rollout, and the scale-in and the batches each wait for it.
    ample = ample.saturating_add(times(limits.wait_for_protected, 2 + forecast.awaited));
    if forecast.by_us.is_some() && goal.strategy().is_gated() {
        // One instance may take all the time that Azure gives it, and then need a second try.
        ample = ample.saturating_add(LONGEST_WORK).saturating_add(slowest);
    }
    let movements = [(&forecast.by_azure, goal.azure.pause, UPDATE_DOMAINS), (&forecast.by_us, limits.pause, 1)];
    for (movement, pause, spread) in movements {
        let Some(Movement { batches, instances, .. }) = *movement else { continue };
        least = least.saturating_add(times(QUICKEST_BATCH.saturating_add(pause), batches).saturating_sub(pause));
        ample =
            ample.saturating_add(times(slowest.saturating_add(pause), batches.saturating_mul(spread).min(instances)));
    }
    (least, ample)
}

impl Fate {
    pub fn most(self) -> Disruption {
        self.by_azure.max(self.by_us)
    }
}
