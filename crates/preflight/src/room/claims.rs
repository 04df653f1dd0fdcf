//! The room that the other resources of the same plan are going to take.

use std::collections::{BTreeMap, HashMap};

use super::Pool;
use crate::demand::Demand;

pub(super) type Amounts = BTreeMap<Pool, u64>;

/// Whose claims count against a change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rivals {
    /// All that have been checked. Azure's counters were read before any of those was carried out.
    Planned,
    /// Only those that have given up their old resource, and would be left with none.
    Replaced,
    None,
}

#[derive(Default)]
pub(crate) struct Claims {
    planned: HashMap<String, Amounts>,
    planned_in_all: Amounts,
    successors: HashMap<String, Successor>,
}

enum Successor {
    /// The old resource is being deleted. It needs `more` than that has, and `whole` once that is gone.
    Awaiting {
        more: Amounts,
        whole: Amounts,
    },
    Vacated(Amounts),
    Built,
}

impl Claims {
    /// What others than `demand` have claimed of a pool.
    pub(super) fn against(&self, demand: &Demand, pool: &Pool, rivals: Rivals) -> u64 {
        let (key, of) = (demand.key(), |amounts: &Amounts| amounts.get(pool).copied().unwrap_or(0));
        match rivals {
            Rivals::Planned => of(&self.planned_in_all) - key.and_then(|key| self.planned.get(&key)).map_or(0, of),
            Rivals::Replaced => {
                let others = self.successors.iter().filter(|(other, _)| Some(*other) != key.as_ref());
                let held = others.map(|(_, successor)| match successor {
                    Successor::Awaiting { more: amounts, .. } | Successor::Vacated(amounts) => of(amounts),
                    Successor::Built => 0,
                });
                held.sum()
            }
            Rivals::None => 0,
        }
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

    pub(super) fn hold(&mut self, demand: &Demand, more: Amounts, whole: Amounts) {
        self.successors.extend(demand.key().map(|key| (key, Successor::Awaiting { more, whole })));
    }

    pub fn vacate(&mut self, demand: &Demand) {
        let Some(key) = demand.key() else { return };
        let next = match self.successors.remove(&key) {
            Some(Successor::Built) => Successor::Built,
            Some(Successor::Awaiting { whole, .. } | Successor::Vacated(whole)) => Successor::Vacated(whole),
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
