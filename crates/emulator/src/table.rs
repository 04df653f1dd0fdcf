//! An ordered map that remembers which entries changed, so that only those are written to disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

#[derive(Clone)]
pub(crate) struct Table<V> {
    entries: BTreeMap<String, V>,
    /// `None` until someone wants to know.
    changed: Option<BTreeSet<String>>,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), changed: None }
    }
}

impl<V> Table<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.entries.get(key)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        if self.entries.contains_key(key) {
            self.mark(key);
        }
        self.entries.get_mut(key)
    }

    pub fn insert(&mut self, key: String, value: V) {
        self.mark(&key);
        self.entries.insert(key, value);
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        let removed = self.entries.remove(key)?;
        self.mark(key);
        Some(removed)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &V)> {
        self.entries.iter()
    }

    pub fn starting_with(&self, prefix: String) -> impl Iterator<Item = (&String, &V)> {
        let from = (Bound::Included(prefix.clone()), Bound::Unbounded);
        self.entries.range(from).take_while(move |(key, _)| key.starts_with(&prefix))
    }

    pub fn has_changed(&self) -> bool {
        self.changed.as_ref().is_some_and(|changed| !changed.is_empty())
    }

    /// The keys changed since the last call. The first call begins the tracking.
    pub fn take_changed(&mut self) -> BTreeSet<String> {
        self.changed.replace(BTreeSet::new()).unwrap_or_default()
    }

    fn mark(&mut self, key: &str) {
        if let Some(changed) = &mut self.changed {
            changed.insert(key.to_owned());
        }
    }
}

/// Named sequences, for serial numbers and addresses.
pub(crate) type Counters = Table<u64>;

impl Counters {
    /// Reserves `count` numbers of a sequence and returns the first.
    pub fn reserve(&mut self, sequence: &str, count: u64) -> u64 {
        let first = self.get(sequence).copied().unwrap_or(0);
        self.insert(sequence.to_owned(), first.saturating_add(count));
        first
    }
}
