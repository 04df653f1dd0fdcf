//! The order in which instances are moved, and how many go together. Plans, messages and applies all ask here.

use std::collections::VecDeque;

use crate::ledger::{Blame, Condition, Ledger, Record};
use crate::strategy::{Policy, Strategy};

/// Hands out batches on the assumption that each one passes. An apply takes only the first, and then looks again.
pub(crate) struct Queue<'a> {
    waiting: VecDeque<Entry<'a>>,
    batch_size: usize,
    pub budget: usize,
    /// The instances that the budget counts, and those of them that are down.
    pub in_service: usize,
    down: usize,
    /// How many healthy instances have yet to take the change well before whole batches follow.
    pub canaries: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry<'a> {
    rank: Rank,
    zone: &'a Option<String>,
    /// Length first puts "9" before "10".
    id: (usize, &'a str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Down since an unproven change reached it. If the next one does not cure it, no healthy instance should follow.
    Harmed,
    /// Down for a reason of its own, so taking it costs nothing.
    Sick,
    Healthy,
    /// Switched off through no fault of the model, and so moved last.
    Parked,
}

impl<'a> Queue<'a> {
    pub fn new(ledger: &'a Ledger, strategy: Strategy, limits: Policy, waits: impl Fn(&str, &Record) -> bool) -> Self {
        let rank = |record: &Record| match ledger.ailment(record, strategy) {
            Some(_) if record.is_judged() => Rank::Harmed,
            Some(_) => Rank::Sick,
            None if record.condition == Condition::Evicted || record.ailment().is_some() => Rank::Parked,
            None => Rank::Healthy,
        };
        // Protecting a broken instance is how its owner takes it out of the rollout, so it uses none of the budget.
        let counted = || {
            let ranks = ledger.records().map(|(_, record)| (rank(record), record.protected));
            ranks.filter(|(rank, protected)| *rank == Rank::Healthy || (*rank != Rank::Parked && !protected))
        };
        let in_service = counted().count();
        let has_passed = |record: &Record| {
            record.condition == Condition::Healthy && record.blame != Blame::Excused && ledger.has_everything(record)
        };
        let passed = ledger.movable().filter(|(_, record)| record.is_judged() && has_passed(record)).count();
        let entry =
            |(id, record): (&'a str, &'a Record)| Entry { rank: rank(record), zone: &record.zone, id: (id.len(), id) };
        let mut waiting: Vec<_> = ledger.movable().filter(|(id, record)| waits(id, record)).map(entry).collect();
        waiting.sort();
        Self {
            waiting: waiting.into(),
            batch_size: limits.batch_size(in_service),
            budget: limits.budget(in_service),
            in_service,
            down: counted().filter(|(rank, _)| *rank != Rank::Healthy).count(),
            canaries: limits.canary_instances.saturating_sub(passed),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn next_is_down(&self) -> bool {
        self.waiting.front().is_some_and(|entry| entry.rank <= Rank::Sick)
    }

    pub fn down(&self) -> usize {
        self.down
    }

    /// 10 instances at 20% may have 2 down. One is already unhealthy, so the batch is that one (taking it costs
    /// nothing) and one healthy instance. It is empty if the budget has no room.
    pub fn next_batch(&mut self) -> Vec<&'a str> {
        let Some(Entry { rank: first, zone, .. }) = self.waiting.front().map(|entry| Entry { ..*entry }) else {
            return Vec::new();
        };
        // Only a healthy instance can be a canary, and it goes with no other.
        let is_canary = self.canaries > 0 && first == Rank::Healthy;
        let takes_healthy = first == Rank::Healthy || (first == Rank::Sick && self.canaries == 0);
        let size = if is_canary { self.canaries } else { self.batch_size };
        let mut spare = if takes_healthy { self.budget.saturating_sub(self.down) } else { 0 };
        let mut batch = Vec::new();
        while let Some(entry) = self.waiting.front().filter(|entry| batch.len() < size && entry.zone == zone) {
            match entry.rank {
                Rank::Healthy if spare == 0 => break,
                Rank::Healthy => spare -= 1,
                Rank::Harmed | Rank::Sick => self.down -= 1,
                Rank::Parked => {}
            }
            if matches!(entry.rank, Rank::Healthy | Rank::Harmed) {
                self.canaries = self.canaries.saturating_sub(1);
            }
            batch.push(entry.id.1);
            self.waiting.pop_front();
        }
        batch
    }

    /// The size of each batch that remains, and whether it is a canary's.
    pub fn sizes(mut self) -> Vec<(usize, bool)> {
        let mut sizes = Vec::new();
        while !self.is_empty() {
            let is_canary = self.canaries > 0 && !self.next_is_down();
            match self.next_batch().len() {
                // Nothing can move unless some of those that are down recover, so count as if they will.
                0 => self.down = 0,
                size => sizes.push((size, is_canary)),
            }
        }
        sizes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::Mode;

    fn sizes(policy: Policy, instances: usize, zones: usize) -> Vec<usize> {
        let ledger = Ledger::default().supposing(instances, zones, Mode::Manual);
        let queue = Queue::new(&ledger, Strategy::Gated(policy), policy, |_, _| true);
        queue.sizes().into_iter().map(|(size, _)| size).collect()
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
