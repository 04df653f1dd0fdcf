//! The order in which instances are moved, and how many go together. Plans, messages and applies all ask here.

use std::collections::{BTreeMap, VecDeque};

use crate::ledger::{Blame, Condition, Entry, Ledger};
use crate::plan::Goal;

/// Hands out batches on the assumption that each one passes. An apply takes only the first, and then looks again.
pub(crate) struct Queue<'a> {
    waiting: VecDeque<Place<'a>>,
    /// Those that would be waiting too, but for the hold.
    held: Vec<Place<'a>>,
    pub batch_size: usize,
    /// How many instances may be down at once, and how many are.
    pub budget: usize,
    down: usize,
    /// How many of those are not even listed, because a repair has yet to replace them.
    pub vacancies: usize,
    pub reserve: Reserve,
    pub in_service: usize,
    /// How many healthy instances have yet to take the change well before whole batches follow.
    pub canaries: usize,
    /// How many instances have the change, and the numbers at which a stage ends.
    having: usize,
    stops: Vec<usize>,
}

/// What lets an instance be taken out of service.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reserve {
    /// `max_unhealthy_percent`.
    Budget,
    /// A healthy extra instance, so that healthy capacity stays as it was.
    Surge,
}

/// What the instances of one batch have in common with the first of them.
pub(crate) struct Lane {
    rank: Rank,
    zone: Option<String>,
    phase: Option<u32>,
}

struct Place<'a> {
    rank: Rank,
    id: &'a str,
    entry: &'a Entry,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Down since an unproven change reached it. If the next one does not cure it, no healthy instance should follow.
    Harmed,
    /// Healthy, and to be deleted in the end, so the best canary.
    Expendable,
    /// Down for a reason of its own, so taking it costs nothing.
    Sick,
    Healthy,
    /// Switched off through no fault of the model, and so moved last.
    Parked,
}

impl<'a> Queue<'a> {
    /// `unbuilt` extra instances are counted as if they were there and healthy, and `vacancies` as instances that are down.
    pub fn new(
        ledger: &'a Ledger,
        goal: &Goal,
        (unbuilt, vacancies): (usize, usize),
        waits: impl Fn(&str, &Entry) -> bool,
    ) -> Self {
        let limits = goal.limits();
        let recreates = goal.recreation.is_some();
        // Our change cannot reach an instance that is to be replaced, so only an earlier one can have harmed it.
        let is_beyond_reach = |entry: &Entry| {
            entry.blame != Blame::AwaitingCure && entry.stays() && ledger.is_on_trial() && goal.replaces(ledger, entry)
        };
        let rank = |entry: &Entry| match ledger.ailment(entry, goal.strategy()) {
            Some(_) if is_beyond_reach(entry) => Rank::Sick,
            Some(_) if entry.is_judged() || !entry.stays() => Rank::Harmed,
            Some(_) => Rank::Sick,
            None if entry.condition == Condition::Evicted || entry.ailment().is_some() => Rank::Parked,
            None if !entry.stays() => Rank::Expendable,
            None => Rank::Healthy,
        };
        // Protecting a broken instance is how its owner takes it out of the rollout, so it uses none of the budget.
        let counted = |stays: bool| {
            let ranks =
                ledger.entries().filter(move |(_, it)| it.stays() == stays).map(|(_, it)| (rank(it), it.protected));
            let counts = |(rank, protected): &(Rank, bool)| match rank {
                Rank::Healthy | Rank::Expendable => true,
                Rank::Harmed | Rank::Sick => !protected,
                Rank::Parked => false,
            };
            ranks.filter(counts).map(|(rank, _)| rank)
        };
        let those = |stays: bool, wanted: Rank| counted(stays).filter(|rank| *rank == wanted).count();
        let (in_service, extras) = (counted(true).count() + vacancies, counted(false).count() + unbuilt);
        // The way back does not stop for extra instances that are beyond cure.
        let may_serve = |(id, entry): (&str, &Entry)| rank(entry) == Rank::Expendable || waits(id, entry);
        let surges = limits.surge_percent > 0
            && !recreates
            && extras > 0
            && (ledger.is_on_trial() || unbuilt > 0 || ledger.leavers().any(may_serve));
        let (reserve, budget, down) = match surges {
            true => (Reserve::Surge, extras, those(true, Rank::Harmed) + those(false, Rank::Harmed)),
            false => (Reserve::Budget, limits.budget(in_service), in_service - those(true, Rank::Healthy)),
        };
        let passed = ledger.witnesses().filter(|(_, entry)| entry.is_judged()).count();
        let wanted = ledger.movable().filter(|(id, entry)| waits(id, entry));
        let mut queue = Self {
            waiting: wanted.map(|(id, entry)| Place { rank: rank(entry), id, entry }).collect(),
            held: Vec::new(),
            batch_size: limits.batch_size(in_service, budget),
            budget,
            down,
            vacancies,
            reserve,
            in_service,
            canaries: if surges || recreates { 0 } else { limits.canary_instances.saturating_sub(passed) },
            having: ledger.share().0,
            stops: ledger.stages_ahead(&goal.stages).into_iter().map(|(size, _)| size).collect(),
        };
        queue.put_in_order(ledger, ledger.hold(&limits));
        // An instance that is to be deleted is worth moving only to stand in for another, or to be its canary.
        let is_needed = |it: &Place<'_>| ledger.is_on_trial() || it.rank == Rank::Harmed;
        let has_use = surges && queue.has_healthy();
        queue.waiting.retain(|it| it.entry.stays() || recreates || (has_use && is_needed(it)));
        queue
    }

    fn put_in_order(&mut self, ledger: &Ledger, hold: Option<usize>) {
        let prefers_healthy = hold.is_some() && self.spare() > 0;
        self.waiting.make_contiguous().sort_by_key(|&Place { rank, id, entry }| {
            // A held share is there to be judged, which a sick instance cannot be.
            let goes_last = prefers_healthy && rank > Rank::Expendable && rank != Rank::Healthy;
            // Whoever has an earlier unproven change loses it first. Length puts "9" before "10".
            let phase = (entry.phase.is_none(), entry.phase);
            (goes_last, rank, !ledger.has_unproven_change(entry), phase, &entry.zone, id.len(), id)
        });
        let mut room = hold.map_or(usize::MAX, |hold| hold.saturating_sub(self.having));
        let (waiting, held): (Vec<_>, Vec<_>) = self.waiting.drain(..).partition(|place| {
            let fits = room > 0 || place.rank <= Rank::Expendable;
            room = room.saturating_sub(place.entry.stays().into());
            fits
        });
        (self.waiting, self.held) = (waiting.into(), held);
    }

    pub fn held_back(&self) -> usize {
        self.held.len()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn harmed(&self) -> usize {
        self.waiting.iter().filter(|place| place.rank == Rank::Harmed).count()
    }

    /// How many more may get the change before the next stage ends, if `ahead` have it besides those that stay.
    pub fn until_stage(&self, ahead: usize) -> Option<usize> {
        self.stops.iter().find_map(|stop| stop.checked_sub(self.having + ahead).filter(|left| *left > 0))
    }

    /// Takes out the instances that are no part of the count.
    pub fn take_leavers(&mut self) -> Vec<&'a str> {
        let leavers = self.waiting.iter().filter(|place| !place.entry.stays()).map(|place| place.id).collect();
        self.waiting.retain(|place| place.entry.stays());
        leavers
    }

    /// Takes out one instance that a new one is ready to replace. It is one that is down, or else one of the fullest of
    /// the `zones`. A hold limits how many go and not which, so it may be one that was held back.
    pub fn take_from_fullest(&mut self, zones: &mut BTreeMap<&'a Option<String>, usize>) -> Option<&'a str> {
        let key =
            |place: &Place<'a>| (place.rank == Rank::Harmed, zones.get(&place.entry.zone), place.rank != Rank::Healthy);
        let all = self.waiting.iter().chain(&self.held).enumerate().filter(|_| !self.is_empty());
        let (index, _) = all.min_by_key(|(_, place)| std::cmp::Reverse(key(place)))?;
        let place = match index.checked_sub(self.waiting.len()) {
            Some(index) => std::mem::replace(&mut self.held[index], self.waiting.pop_back()?),
            None => self.waiting.remove(index)?,
        };
        zones.entry(&place.entry.zone).and_modify(|size| *size = size.saturating_sub(1));
        self.down = self.down.saturating_sub(matches!(place.rank, Rank::Harmed | Rank::Sick).into());
        self.having += 1;
        Some(place.id)
    }

    /// For a forecast: nothing can move unless some of those that are down recover, so count as if they will.
    pub fn suppose_recovery(&mut self) {
        self.down = 0;
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// That of the next batch.
    pub fn lane(&self) -> Option<Lane> {
        self.waiting.front().map(|it| Lane { rank: it.rank, zone: it.entry.zone.clone(), phase: it.entry.phase })
    }

    /// Whether the next instance may start while a batch of this `lane` is still under way. A change on trial must
    /// have cured those that are down before it is risked on more, whereas the way back should reach them at once.
    pub fn follows_in(&self, lane: &Lane, is_on_trial: bool) -> bool {
        self.waiting.front().is_some_and(|next| {
            let has_fitting_rank = match next.rank {
                Rank::Healthy => lane.rank == Rank::Healthy,
                Rank::Harmed => !is_on_trial,
                Rank::Expendable | Rank::Sick | Rank::Parked => false,
            };
            has_fitting_rank && next.entry.zone == lane.zone && next.entry.phase == lane.phase
        })
    }

    pub fn next_is_down(&self) -> bool {
        self.waiting.front().is_some_and(|place| matches!(place.rank, Rank::Harmed | Rank::Sick))
    }

    pub fn next_is_harmed(&self) -> bool {
        self.waiting.front().is_some_and(|place| place.rank == Rank::Harmed)
    }

    /// Whether an instance that serves is still to be taken. One that is on its way up may be serving already.
    pub fn has_healthy(&self) -> bool {
        self.waiting.iter().any(|it| it.rank == Rank::Healthy || (it.rank == Rank::Sick && !it.entry.is_sick()))
    }

    /// Whether one is that serves, or that may do so again by the time of the apply.
    pub fn may_have_healthy(&self) -> bool {
        self.waiting.iter().any(|it| it.rank >= Rank::Sick || (it.entry.stays() && !it.entry.is_sick()))
    }

    /// How many of those that wait are to be deleted in the end.
    pub fn leavers(&self) -> usize {
        self.waiting.iter().filter(|place| !place.entry.stays()).count()
    }

    /// How many more healthy instances may be taken out of service.
    pub fn spare(&self) -> usize {
        self.budget.saturating_sub(self.down)
    }

    pub fn down(&self) -> usize {
        self.down
    }

    /// 10 instances at 20% may have 2 down. One is already unhealthy, so the batch is that one (taking it costs
    /// nothing) and one healthy instance. It is empty if the budget has no room.
    pub fn next_batch(&mut self, at_most: usize) -> Vec<&'a str> {
        let Some(&Place { rank: first, entry: leader, .. }) = self.waiting.front() else { return Vec::new() };
        // Only a healthy instance can be a canary, and it goes with no other.
        let is_canary = self.canaries > 0 && first == Rank::Healthy;
        let takes_healthy = first == Rank::Healthy || (first == Rank::Sick && self.canaries == 0);
        let size = at_most.min(match self.until_stage(0) {
            _ if is_canary => self.canaries,
            Some(to_stop) if first > Rank::Expendable => self.batch_size.min(to_stop),
            _ => self.batch_size,
        });
        let mut spare = if takes_healthy { self.spare() } else { 0 };
        let mut batch = Vec::new();
        let goes_with_leader = |entry: &Entry| entry.zone == leader.zone && entry.phase == leader.phase;
        while let Some(place) = self.waiting.front().filter(|it| batch.len() < size && goes_with_leader(it.entry)) {
            match place.rank {
                // Those before it are what a surge tries the change on.
                rank if self.reserve == Reserve::Surge && first <= Rank::Expendable && rank != first => break,
                Rank::Healthy if spare == 0 => break,
                Rank::Healthy => spare -= 1,
                Rank::Sick if self.reserve == Reserve::Surge => {}
                Rank::Harmed | Rank::Sick => self.down = self.down.saturating_sub(1),
                Rank::Expendable | Rank::Parked => {}
            }
            if matches!(place.rank, Rank::Healthy | Rank::Harmed) {
                self.canaries = self.canaries.saturating_sub(1);
            }
            self.having += usize::from(place.entry.stays());
            batch.push(place.id);
            self.waiting.pop_front();
        }
        batch
    }

    /// The size of each batch that remains, and whether it is a canary's.
    pub fn sizes(mut self) -> Vec<(usize, bool)> {
        let mut sizes = Vec::new();
        while !self.is_empty() {
            let is_canary = self.canaries > 0 && !self.next_is_down();
            match self.next_batch(usize::MAX).len() {
                0 => self.suppose_recovery(),
                size => sizes.push((size, is_canary)),
            }
        }
        sizes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    use crate::facts::Mode;
    use crate::ledger::{Event, Stance};
    use crate::plan::{Delta, NewModel};
    use crate::plan::{Policy, Stage, Strategy};

    fn staged(policy: Policy, percents: &[usize], instances: usize, zones: usize) -> Vec<usize> {
        let mut ledger = Ledger::default().supposing(instances, zones, Mode::Manual);
        let delta = Delta { upgrade: Some(Default::default()), ..Delta::default() };
        ledger.enter(Event::Changed(&NewModel { from_present: delta, from_baseline: delta, ..NewModel::default() }));
        let stages = percents.iter().map(|&percent| Stage { percent, soak: Duration::ZERO }).collect();
        let goal = Goal {
            stance: Stance { strategy: Strategy::Gated(policy), ..Stance::default() },
            stages,
            surge: policy.surge(instances),
            ..Goal::default()
        };
        Queue::new(&ledger, &goal, (policy.surge(instances), 0), |_, _| true)
            .sizes()
            .into_iter()
            .map(|it| it.0)
            .collect()
    }

    fn sizes(policy: Policy, instances: usize, zones: usize) -> Vec<usize> {
        staged(policy, &[], instances, zones)
    }

    #[test]
    fn no_batch_crosses_a_stage_or_a_hold() {
        assert_eq!(staged(Policy::default(), &[10, 50], 20, 0), [2, 4, 4, 4, 4, 2]);
        assert_eq!(sizes(Policy { hold_at_percent: Some(25), ..Policy::default() }, 10, 0), [2, 1]);
    }

    #[test]
    fn under_a_surge_the_extra_instances_are_the_canary_and_the_budget() {
        let policy = Policy { surge_percent: 30, batch_percent: 100, canary_instances: 1, ..Policy::default() };
        assert_eq!(sizes(policy, 10, 0), [3, 3, 3, 1]);
    }

    #[test]
    fn the_unhealthy_budget_caps_a_batch_and_splits_a_canary() {
        assert_eq!(sizes(Policy { batch_percent: 50, ..Policy::default() }, 10, 0), [2, 2, 2, 2, 2]);
        assert_eq!(sizes(Policy { canary_instances: 3, ..Policy::default() }, 10, 0), [2, 1, 2, 2, 2, 1]);
    }

    #[test]
    fn the_canary_comes_first_and_no_batch_spans_zones() {
        assert_eq!(sizes(Policy { canary_instances: 1, ..Policy::default() }, 20, 3), [1, 4, 2, 4, 3, 4, 2]);
    }

    #[test]
    fn small_sets_move_one_at_a_time() {
        assert_eq!(sizes(Policy::default(), 3, 0), [1, 1, 1]);
        assert_eq!(sizes(Policy::default(), 0, 3), [0; 0]);
    }
}
