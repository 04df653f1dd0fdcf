//! The forecast of a program: a fold over its tasks, each of which adds what it may do to the instances.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{
    Delta, Disruption, Forecast, Goal, Movement, Mover, Pin, Program, Recreation, Resizing, Scope, Selection, Task,
    UpgradeCost, WayBack, time,
};
use crate::facts::Mode;
use crate::ledger::{Blame, Entry, Event, Ledger, Possession, Work};
use crate::moves::{Queue, Succession, Turn};
use crate::release::Participation;

/// Azure's limit. It also keeps the arithmetic quick for an absurd count in state.
const MOST_INSTANCES: usize = 1000;

/// What applying `goal` will do. Where the ledger has no census, every instance is taken to be healthy and current.
pub fn forecast(goal: &Goal, ledger: &Ledger) -> Forecast {
    let scope = goal.scope(ledger);
    let supposed = match ledger.has_census() {
        true if goal.concerns_instances() => ledger.with_successors(MOST_INSTANCES),
        true => None,
        false => Some(ledger.supposing(goal.staying.min(MOST_INSTANCES), goal.zones, goal.mode)),
    };
    let (known, ledger) = (ledger, supposed.as_ref().unwrap_or(ledger));
    let (mut forecast, mut after) = Foresight::of(goal, ledger, scope, None).into_forecast();
    if goal.strategy().policy().is_some_and(|policy| policy.rolls_back()) && scope > Scope::Write {
        let moved: Vec<String> =
            forecast.each.iter().filter(|(_, most)| **most > Disruption::None).map(|(id, _)| id.clone()).collect();
        for id in &moved {
            after.enter(Event::Accepted(Work::Upgrade, id));
            after.enter(Event::Accepted(Work::Reimage, id));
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
    let back = match goal.undone(ledger) {
        _ if !ledger.has_proven_baseline() => return Err(WayBack::Unproven),
        Some(back) if !ledger.is_at_baseline() => back,
        _ => return Err(WayBack::NothingToUndo),
    };
    let reached = ledger.movable().filter(|(_, entry)| entry.blame != Blame::Untouched).map(|(id, _)| id).collect();
    let (mut forecast, _) = Foresight::of(&back, ledger, Scope::Change, Some(&reached)).into_forecast();
    // Instances may yet be born with the change.
    forecast.worst = forecast.worst.max(back.change.from_present.disruption());
    match goal.ceiling.is_some_and(|ceiling| forecast.worst > ceiling) {
        true => Err(WayBack::Forbidden(forecast.worst)),
        false => Ok((back, forecast)),
    }
}

/// What the same program would do to each instance as it is now, by Azure and by us.
pub(crate) fn fates(goal: &Goal, ledger: &Ledger, scope: Scope) -> BTreeMap<String, Fate> {
    Foresight::of(goal, ledger, scope, None).fates
}

/// What may happen to one instance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fate {
    pub by_azure: Disruption,
    /// This includes an upgrade that is Azure's to make, should Azure not make it.
    pub by_us: Disruption,
    pub is_recreated: bool,
}

struct Foresight<'a> {
    goal: &'a Goal,
    program: Program,
    /// The instances that our own batches are confined to, if they are.
    only: Option<&'a BTreeSet<&'a str>>,
    before: &'a Ledger,
    /// The ledger once the change is written, and the same without the instances that a scale-in deletes at once.
    /// Which those are is settled only at apply, so every instance is given the fate that it has if it stays.
    written: Ledger,
    after: Ledger,
    fates: BTreeMap<String, Fate>,
    /// What happens to every instance at once, or to every one that is not protected.
    for_all: Disruption,
    for_unprotected: Disruption,
    forecast: Forecast,
}

impl<'a> Foresight<'a> {
    fn of(goal: &'a Goal, before: &'a Ledger, scope: Scope, only: Option<&'a BTreeSet<&'a str>>) -> Self {
        let mut written = before.clone();
        goal.beginning(before, scope).into_iter().for_each(|event| written.enter(event));
        written.enter(Event::Changed(&goal.change));
        let (program, after) = (Program::new(goal, before, scope), written.clone());
        let forecast = Forecast { scope, movable: written.movable().count().min(goal.staying), ..Forecast::default() };
        let (tasks, (fates, for_all, for_unprotected)) = (program.tasks.clone(), Default::default());
        let start = Self { goal, program, only, before, written, after, fates, for_all, for_unprotected, forecast };
        tasks.into_iter().fold(start, Self::with)
    }

    fn with(mut self, task: Task) -> Self {
        let (goal, before, scope) = (self.goal, self.before, self.program.scope);
        match task {
            Task::Deallocate => {
                self.for_all = Disruption::Restart;
                self.forecast.deallocated = before.entries().count().min(goal.staying);
            }
            Task::Write(_) if goal.mode != Mode::Manual => self.wake_azure(&[Possession::Lacks, Possession::Spared]),
            Task::HandOver if goal.mode == Mode::Rolling || (goal.mode == Mode::Automatic && before.is_short()) => {
                self.wake_azure(&[Possession::Lacks, Possession::Spared]);
            }
            // An instance that was built from `latest` lacks a pinned model, so the set stays in Manual mode for its sake.
            Task::HandBack if matches!(goal.pin, Pin::Now(_)) => {}
            // We leave those alone that have all of the model, and Azure may call them stale when it gets the set back.
            Task::HandBack if self.last_mode() != Mode::Manual => {
                self.wake_azure(&[Possession::Spared]);
                self.leave_undeletable_to_azure();
            }
            Task::ScaleIn if let Resizing::ByDeletion(deletion) = goal.resizing => {
                self.after.suppose_leavers(deletion.count, |ledger, entry| goal.replaces(ledger, entry));
                self.after.suppose_leavers_gone_but(goal.stand_ins());
            }
            Task::StartOsUpgrade => {
                self.forecast.resumes_os_upgrade = before.is_due() && before.owes_os_upgrade();
                if goal.starts_os_upgrade || self.forecast.resumes_os_upgrade {
                    self.for_unprotected = Disruption::Reimage;
                }
            }
            Task::Roll(Selection::Harmed) => self.take_instances(),
            Task::BuildExtras => (self.forecast.extra, self.forecast.lacks_room) = self.surge(),
            Task::Roll(Selection::Everyone) if scope > Scope::Write => {
                self.take_instances();
                self.roll();
            }
            Task::Refill => self.forecast.shortfall = before.shortfall(),
            Task::DeleteExtras => self.forecast.surplus = before.surplus(),
            // These roll only instances that the roll of everyone has counted, or disrupt none that serves.
            Task::Roll(_) | Task::Write(_) | Task::HandOver | Task::HandBack | Task::ScaleIn | Task::StartOwed => {}
            Task::PrepareChecks | Task::FirstLook | Task::TakeOver | Task::Commit | Task::Record | Task::Grow(_) => {}
            Task::SuspendOsUpgrades | Task::ResumeOsUpgrades | Task::AwaitNewSet | Task::GiveBack | Task::Pin => {}
            Task::StartRepairs => {}
        }
        self
    }

    /// Azure may move every instance that it calls stale.
    fn wake_azure(&mut self, stale: &[Possession]) {
        let rebuilds = self.azure() == Mover::AzureSurge;
        for (id, entry) in self.written.movable().filter(|(_, entry)| stale.contains(&entry.possession)) {
            let by_azure = Delta { upgrade: Some(entry.cost), new_disk: rebuilds, new_instance: false }.disruption();
            self.fates.entry(id.to_owned()).or_default().by_azure = by_azure;
        }
    }

    /// Protection from scale-in keeps us from recreating an instance, but it does not keep Azure from upgrading it.
    fn leave_undeletable_to_azure(&mut self) {
        for (id, entry) in self.written.entries().filter(|(_, it)| it.resists_deletion && it.protected) {
            let upgrade = entry.needs_upgrade().then_some(entry.cost);
            self.fates.entry(id.to_owned()).or_default().by_azure = Delta { upgrade, ..Delta::default() }.disruption();
        }
    }

    /// Our own batches give every instance what it lacks.
    fn take_instances(&mut self) {
        for (id, entry) in self.written.entries().filter(|(id, _)| self.only.is_none_or(|only| only.contains(id))) {
            if self.goal.is_ours_to_move(self.program.scope, entry) {
                let fate = self.fates.entry(id.to_owned()).or_default();
                fate.by_us = self.goal.disruption_by_us(&self.written, entry);
                fate.is_recreated = self.goal.replaces(&self.written, entry);
            }
        }
    }

    /// The batches and the soaks of our own roll.
    fn roll(&mut self) {
        let recreating = self.recreate();
        let (goal, after, extra) = (self.goal, &self.after, self.forecast.extra);
        let (queue, limits, awaited) = (self.queue(extra), goal.limits(), self.awaited());
        let (held_back, stand_ins) = (queue.held_back(), if goal.recreation.is_some() { 0 } else { queue.leavers() });
        let by_us = recreating.or_else(|| self.our_movement(queue, self.forecast.movable));
        let (having, total) = after.share();
        // A soak needs an instance that has the model, or gets it.
        let has_witness = by_us.is_some() || self.azures_movement().is_some() || having + goal.added + awaited > 0;
        let soak = after.first_soak(&limits).filter(|_| has_witness).unwrap_or_default();
        let reached = after.hold(&limits).map_or(total, |hold| hold.max(having));
        let stages = after.stages_ahead(&goal.stages).into_iter().filter(|(size, _)| has_witness && *size <= reached);
        let has_other_newcomers = goal.added > 0 || (extra > 0 && goal.recreation.is_none());
        let has_later_batch = by_us
            .as_ref()
            .is_some_and(|ours| ours.batches > ours.canary_batches.max(1) || soak.is_zero() || has_other_newcomers);
        let last_soak = if has_later_batch && after.is_on_trial() { limits.soak } else { Duration::ZERO };
        let (stages, earlier) = (stages.map(|(_, stage)| stage).collect(), self.forecast.clone());
        self.forecast = Forecast { by_us, held_back, stand_ins, awaited, soak, last_soak, stages, ..earlier };
    }

    /// Plays the turns of the instances that are replaced, if there are any.
    fn recreate(&mut self) -> Option<Movement> {
        let (goal, after) = (self.goal, &self.after);
        let is_replaced = |id: &str, entry: &Entry| goal.replaces(after, entry) && self.is_left_to_us(id, entry);
        let count = goal.staying + goal.added + after.surplus();
        let mut succession = Succession::new(after, goal, Queue::new(after, goal, (0, 0), is_replaced), count)?;
        let (instances, has_surge) = (succession.waiting().min(self.forecast.movable), goal.limits().surge_percent > 0);
        let (mut batches, mut recreation, mut lacks_room) = (Vec::new(), Recreation::default(), false);
        loop {
            let is_canary = succession.wants_canaries() && goal.limits().canary_instances > 0;
            match succession.next_turn() {
                Turn::Build(count) => batches.push((count, is_canary)),
                Turn::Vacate(old) => {
                    recreation.fall = recreation.fall.max(old.len());
                    batches.push((old.len(), is_canary));
                }
                Turn::Swap(_) => {}
                Turn::AwaitProof | Turn::AwaitBudget => succession.suppose_all_is_well(),
                last @ (Turn::NoRoom | Turn::Done) => {
                    // The list lags behind the count, so it may still show instances of a set that is scaled to zero.
                    lacks_room |= matches!(last, Turn::NoRoom) && goal.staying > 0;
                    break;
                }
            }
            recreation.rise = recreation.rise.max(succession.ready());
        }
        let losing = after.entries().filter(|(id, entry)| entry.has_data_disk && is_replaced(id, entry));
        recreation.with_data_disks = losing.filter(|(_, entry)| entry.stays()).count();
        let extra = if has_surge { std::mem::take(&mut recreation.rise) } else { 0 };
        self.forecast = Forecast { recreation, extra, lacks_room, ..self.forecast.clone() };
        (instances > 0).then(|| Movement::in_batches(Mover::Recreating, instances, Disruption::Reimage, &batches))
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
        let most = |(id, entry): (&str, &Entry)| {
            let at_once = if entry.protected { self.for_all } else { self.for_all.max(self.for_unprotected) };
            (id.to_owned(), at_once.max(self.fate(id).most()))
        };
        let mut each: BTreeMap<String, Disruption> = before.entries().map(most).collect();
        // All are to go, so the plan says nothing of moving any, should an autoscaler's newcomer go in one's place.
        if goal.staying == 0 && matches!(goal.resizing, Resizing::ByDeletion(_)) {
            let ours = each.iter_mut().filter(|(id, _)| self.fate(id).by_azure == Disruption::None);
            ours.for_each(|(_, most)| *most = Disruption::None);
        }
        let is_behind = |(id, entry): &(&str, &Entry)| {
            let is_caught_up = self.after.get(id).is_some_and(|after| after.possession == Possession::Spared);
            self.fate(id).most() > Disruption::None
                && goal.disruption_by_us(before, entry) > Disruption::None
                && !(is_caught_up && self.fate(id).by_us == Disruption::None)
        };
        let resumes = self.program.scope == Scope::Resume;
        let mut forecast = Forecast {
            worst: each.values().copied().max().filter(|_| goal.staying > 0).unwrap_or_default(),
            protected: self.written.entries().filter(|(_, entry)| entry.protected).count(),
            sick: before.movable().filter(|(_, entry)| entry.is_sick() && !entry.start_owed).count(),
            started: before.entries().filter(|(_, entry)| entry.start_owed && resumes).count(),
            by_azure: self.azures_movement(),
            behind: before.movable().filter(is_behind).count().min(self.forecast.movable),
            reverts: (before.is_on_trial() || before.is_reverting() || goal.change.returns)
                && !self.after.is_on_trial(),
            is_trial: self.after.is_on_trial(),
            each,
            ..self.forecast
        };
        forecast.release = Participation::of(goal, before, &forecast);
        (forecast.least_time, forecast.ample_time) = time::of(&self.program, goal, &forecast);
        (forecast, self.after)
    }

    fn azures_movement(&self) -> Option<Movement> {
        let at_most = self.forecast.movable;
        let moved = || self.after.entries().filter(|(id, _)| self.fate(id).by_azure > Disruption::None);
        let disruption = moved().map(|(id, _)| self.fate(id).by_azure).max().filter(|_| at_most > 0)?;
        let instances = moved().count().min(at_most);
        let size = match self.azure() {
            Mover::AzureAtOnce => instances,
            _ => (self.after.entries().count() * self.goal.azure.batch_percent.min(100) / 100).clamp(1, instances),
        };
        let mut zones = BTreeMap::<_, usize>::new();
        let has_zones = self.azure() != Mover::AzureAtOnce && !self.goal.azure.crosses_zones;
        for (_, entry) in moved().take(instances) {
            *zones.entry(entry.zone.as_ref().filter(|_| has_zones)).or_default() += 1;
        }
        let is_certain = |entry: &Entry| entry.possession == Possession::Lacks && self.program.scope >= Scope::Change;
        Some(Movement {
            by: self.azure(),
            instances,
            uncertain: moved().filter(|(_, entry)| !is_certain(entry)).count().min(instances),
            disruption,
            batches: zones.values().map(|count| count.div_ceil(size)).sum(),
            largest_batch: size,
            canaries: 0,
            canary_batches: 0,
        })
    }

    /// How many extra instances are built, and whether some are needed that the count has no room for.
    fn surge(&self) -> (usize, bool) {
        let is_wanted = self.after.leavers().next().is_none() || self.after.has_only_useless_extras();
        let needs = |takes: fn(&Queue<'_>) -> bool| is_wanted && (takes(&self.queue(0)) || self.awaited() > 0);
        let extra = if needs(|queue| queue.may_have_healthy()) { self.goal.surge } else { 0 };
        (extra, needs(|queue| queue.has_healthy()) && self.goal.surge == 0 && self.goal.staying > 0)
    }

    fn awaited(&self) -> usize {
        self.after.entries().filter(|(id, entry)| entry.protected && self.fate(id).by_us > Disruption::None).count()
    }

    /// Where Azure makes the upgrades, what is left for us is the disks that they do not replace.
    fn is_left_to_us(&self, id: &str, entry: &Entry) -> bool {
        match self.fate(id) {
            Fate { by_us: Disruption::None, .. } => false,
            Fate { by_azure: Disruption::None, .. } => true,
            _ if self.goal.replaces(&self.after, entry) => true,
            _ => {
                let gets_new_disk = entry.cost == UpgradeCost::NewOsDisk && entry.needs_upgrade();
                self.goal.strategy().reimages() && self.after.needs(entry, Work::Reimage) && !gets_new_disk
            }
        }
    }

    fn queue(&self, unbuilt: usize) -> Queue<'_> {
        Queue::new(&self.after, self.goal, (unbuilt, 0), |id, entry| self.is_left_to_us(id, entry))
    }

    fn our_movement(&self, queue: Queue<'_>, at_most: usize) -> Option<Movement> {
        let moved = self.after.movable().filter(|(id, entry)| self.is_left_to_us(id, entry));
        let disruption = moved.map(|(id, _)| self.fate(id).by_us).max().filter(|_| at_most > 0 && !queue.is_empty())?;
        // An extra instance that is only deleted is not moved.
        let leavers = Some(queue.leavers()).filter(|leavers| *leavers < queue.len())?;
        let sizes = queue.sizes();
        let by = if self.goal.strategy().is_gated() { Mover::Gated } else { Mover::OneAtATime };
        let instances = (sizes.iter().map(|(size, _)| size).sum::<usize>() - leavers).min(at_most);
        // An instance that is down now may be up by its batch's turn, and then it uses none of the budget.
        let mut recovered = self.queue(self.forecast.extra);
        recovered.suppose_recovery();
        let largest_batch = Movement::in_batches(by, instances, disruption, &recovered.sizes()).largest_batch;
        let movement = Movement::in_batches(by, instances, disruption, &sizes);
        Some(Movement { largest_batch: largest_batch.max(movement.largest_batch), ..movement })
    }
}

impl Movement {
    /// `batches` has the size of each, and whether it is a canary's.
    fn in_batches(by: Mover, instances: usize, disruption: Disruption, batches: &[(usize, bool)]) -> Movement {
        let of = |canary: bool| batches.iter().filter(move |(_, is)| *is == canary).map(|(size, _)| *size);
        Movement {
            by,
            instances,
            uncertain: 0,
            disruption,
            batches: batches.len(),
            largest_batch: of(false).max().unwrap_or(0),
            canaries: of(true).sum(),
            canary_batches: of(true).count(),
        }
    }
}

impl Fate {
    pub fn most(self) -> Disruption {
        self.by_azure.max(self.by_us)
    }
}
