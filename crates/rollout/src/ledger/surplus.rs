//! The extra instances of a surge, from asking for them until they are deleted.
//!
//! Azure marks them in no way. While an apply lives they are the newcomers after its request. After a kill they show
//! only as a count that rose together with a write of ours.

use serde::{Deserialize, Serialize};

use super::{Blame, Ledger, Record, Tenure};
use crate::fleet::{Fleet, Provisioning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Buffer {
    /// The count without them.
    pub base: usize,
    pub extra: usize,
}

impl Ledger {
    /// How much of the set's count is extra instances of ours.
    pub fn surplus(&self) -> usize {
        match self.buffer {
            // The request may never have arrived.
            Some(Buffer { base, extra }) => self.count().saturating_sub(base).min(extra),
            None => self.records().filter(|(_, record)| record.tenure == Tenure::Extra).count(),
        }
    }

    /// As the set last showed it.
    pub(crate) fn count(&self) -> usize {
        self.model.as_ref().map_or(0, |model| model.count)
    }

    /// The instances that are to be deleted.
    pub(crate) fn leavers(&self) -> impl Iterator<Item = (&str, &Record)> {
        self.records().filter(|(_, record)| !record.stays())
    }

    /// An earlier apply's extra instances are all down, and not for the present change, so none can try that.
    pub(crate) fn has_only_useless_extras(&self) -> bool {
        let is_useless = |(_, record): (&str, &Record)| {
            record.tenure == Tenure::Extra
                && record.is_sick()
                && matches!(record.blame, Blame::Excused | Blame::AwaitingCure)
        };
        self.is_on_trial() && self.leavers().next().is_some() && self.leavers().all(is_useless)
    }

    /// By how much the count has risen behind state's back.
    pub(super) fn growth(&self) -> usize {
        self.earlier_count.map_or(0, |earlier| self.count().saturating_sub(self.surplus()).saturating_sub(earlier))
    }

    /// Called before a refresh's news is taken in. Drift that is still open keeps the count that it began with.
    pub(super) fn remember_count(&mut self) {
        if self.open_drift().is_none() || self.earlier_count.is_none() {
            self.earlier_count = self.model.is_some().then(|| self.count().saturating_sub(self.surplus()));
        }
    }

    pub(super) fn tenure_of_newcomer(&self) -> Tenure {
        if self.buffer.is_some() && self.surplus() > 0 { Tenure::Extra } else { Tenure::Permanent }
    }

    /// Overprovisioning and autoscalers add newcomers too, so only a list that has come to rest tells which are ours.
    pub(super) fn settle_buffer(&mut self, fleet: &Fleet) {
        let is_growing = fleet.counted().any(|instance| instance.provisioning == Provisioning::Creating);
        if self.buffer.is_none() || is_growing || fleet.counted().count() < fleet.capacity {
            return;
        }
        let ours = self.surplus();
        let extras = self.instances.values_mut().filter(|record| record.tenure == Tenure::Extra);
        extras.skip(ours).for_each(|record| record.tenure = Tenure::Permanent);
        self.buffer = None;
    }

    /// For a forecast: `count` instances will go, the newest as far as the records tell.
    pub(crate) fn suppose_leavers(&mut self, count: usize) {
        let mut staying: Vec<_> = self.instances.iter_mut().filter(|(_, record)| record.stays()).collect();
        staying.sort_by_key(|(id, record)| std::cmp::Reverse((record.blame == Blame::Born, id.len(), *id)));
        staying.into_iter().take(count).for_each(|(_, record)| record.tenure = Tenure::Leaving);
    }

    /// For a forecast: a scale-in deletes its instances at once, but for `kept` of them.
    pub(crate) fn suppose_leavers_gone_but(&mut self, kept: usize) {
        let gone: Vec<String> = self.leavers().skip(kept).map(|(id, _)| id.to_owned()).collect();
        self.instances.retain(|id, _| !gone.contains(id));
    }
}
