//! Fleets as they were a moment ago, for the reads that lag behind a change.
//!
//! Nothing here is saved, and nothing but a read through ARM may look at it.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::clock::Time;
use crate::fleet::Fleet;

/// Changes that come closer together than this fraction of the lag share one copy of the fleet.
const COPIES: u32 = 10;

#[derive(Clone, Default)]
pub(crate) struct Past {
    /// By the set's key, oldest first: until when reads see each copy.
    copies: HashMap<String, VecDeque<(Time, Fleet)>>,
    /// The same times across all sets, so that copies can be dropped without a search.
    expiries: VecDeque<(Time, String)>,
}

impl Past {
    /// Keeps a fleet that is about to change, for reads to see until `lag` has passed.
    pub fn keep(&mut self, fleet: &Fleet, now: Time, lag: Duration) {
        if lag.is_zero() {
            return;
        }
        let (key, until) = (fleet.id.key(), now + lag);
        let copies = self.copies.entry(key.clone()).or_default();
        if copies.back().is_none_or(|(last, _)| *last + lag / COPIES <= until) {
            copies.push_back((until, fleet.clone()));
            self.expiries.push_back((until, key));
        }
    }

    /// What a read sees of `fleet` now.
    pub fn seen<'a>(&'a self, fleet: &'a Fleet, now: Time) -> &'a Fleet {
        let mut copies = self.copies.get(&fleet.id.key()).into_iter().flatten();
        copies.find(|(until, _)| now < *until).map_or(fleet, |(_, copy)| copy)
    }

    /// Lets reads of one set catch up at once.
    pub fn forget(&mut self, key: &str) {
        self.copies.remove(key);
    }

    /// Drops the copies that no read will see again.
    pub fn expire(&mut self, now: Time) {
        while self.expiries.front().is_some_and(|(until, _)| *until <= now) {
            let Some((_, key)) = self.expiries.pop_front() else { break };
            let Some(copies) = self.copies.get_mut(&key) else { continue };
            copies.retain(|(until, _)| now < *until);
            if copies.is_empty() {
                self.copies.remove(&key);
            }
        }
    }
}
