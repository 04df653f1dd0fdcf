//! The records in a few numbers, from which a rehearsal builds a like fleet.

use super::{Ledger, Record};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The instances that have a model which is not the baseline, and those of them that are down.
    pub moved: usize,
    pub harmed: usize,
    /// The others that are down.
    pub sick: usize,
    pub protected: usize,
    /// Those that lack the latest model.
    pub behind: usize,
    /// Those that had it when it last passed a soak.
    pub soaked: usize,
}

impl Ledger {
    /// As of the last look.
    pub fn tally(&self) -> Tally {
        let is_moved = |record: &Record| !self.is_at_baseline() && self.has_everything(record);
        let staying = || self.movable().map(|(_, record)| record).filter(|record| record.stays());
        Tally {
            moved: staying().filter(|record| is_moved(record)).count(),
            harmed: staying().filter(|record| is_moved(record) && record.is_sick()).count(),
            sick: staying().filter(|record| !is_moved(record) && record.is_sick()).count(),
            protected: self.records().filter(|(_, record)| record.protected).count(),
            behind: staying().filter(|record| !self.has_everything(record)).count(),
            soaked: self.soaked.unwrap_or(0),
        }
    }

    /// The names of others' extensions that have changed since the last finished apply.
    pub fn drifted_extensions(&self) -> impl Iterator<Item = &str> {
        self.drift.iter().flat_map(|drift| &drift.extensions).map(String::as_str)
    }
}
