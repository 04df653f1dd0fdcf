//! The room that the other resources of the same plan are going to take.

use std::collections::{BTreeMap, HashMap};

use super::Pool;
use crate::demand::Demand;

pub(super) type Amounts = BTreeMap<Pool, u64>;

/// When a change is checked, which says whose claims count against it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    /// Those of all that were planned before it. Azure's counters were read before any of them was carried out.
    Plan,
    /// The same, and it is about to write.
    Apply,
    /// Azure's counters are fresh, so only those that were let through and have not written yet.
    SecondLook,
}

#[derive(Default)]
pub(crate) struct Claims {
    planned: HashMap<String, Amounts>,
    planned_in_all: Amounts,
    successors: HashMap<String, Successor>,
}

enum Successor {
    /// It was let through. What it replaces may lose its instances at any moment, so it holds all that it needs.
    Awaiting(Amounts),
    Vacated(Amounts),
    Built,
}

impl Claims {
    /// What others than `demand` have claimed of a pool.
    pub(super) fn against(&self, demand: &Demand, pool: &Pool, moment: Moment) -> u64 {
        let (key, of) = (demand.key(), |amounts: &Amounts| amounts.get(pool).copied().unwrap_or(0));
        let planned = |key: &String| self.planned.get(key).filter(|_| moment != Moment::SecondLook).map_or(0, of);
        let others = self.successors.iter().filter(|(other, _)| Some(*other) != key.as_ref());
        let held = others.map(|(other, successor)| match successor {
            Successor::Awaiting(amounts) | Successor::Vacated(amounts) => of(amounts).saturating_sub(planned(other)),
            Successor::Built => 0,
        });
        let all_planned = if moment == Moment::SecondLook { 0 } else { of(&self.planned_in_all) };
        held.sum::<u64>() + all_planned - key.as_ref().map_or(0, planned)
    }

    /// Terraform may plan a resource twice, so a later claim takes the earlier one's place.
    pub(super) fn plan(&mut self, demand: &Demand, amounts: Amounts) {
        for (pool, amount) in &amounts {
            *self.planned_in_all.entry(pool.clone()).or_default() += amount;
        }
        for (pool, amount) in demand.key().and_then(|key| self.planned.insert(key, amounts)).unwrap_or_default() {
            *self.planned_in_all.entry(pool).or_default() -= amount;
        }
    }

    pub(super) fn hold(&mut self, demand: &Demand, amounts: Amounts) {
        self.successors.extend(demand.key().map(|key| (key, Successor::Awaiting(amounts))));
    }

    pub fn vacate(&mut self, demand: &Demand) {
        let Some(key) = demand.key() else { return };
        let next = match self.successors.remove(&key) {
            Some(Successor::Built) => Successor::Built,
            Some(Successor::Awaiting(whole) | Successor::Vacated(whole)) => Successor::Vacated(whole),
            None => Successor::Vacated(Amounts::new()),
        };
        self.successors.insert(key, next);
    }

    pub fn build(&mut self, demand: &Demand) {
        self.successors.extend(demand.key().map(|key| (key, Successor::Built)));
    }

    pub fn is_vacated(&self, demand: &Demand) -> bool {
        matches!(self.successor(demand), Some(Successor::Vacated(_)))
    }

    /// With `create_before_destroy`, it is there before the old one is deleted.
    pub fn is_built(&self, demand: &Demand) -> bool {
        matches!(self.successor(demand), Some(Successor::Built))
    }

    fn successor(&self, demand: &Demand) -> Option<&Successor> {
        self.successors.get(&demand.key()?)
    }
}
