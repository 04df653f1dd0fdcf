//! The extra instances of a surge, from asking for them until they are deleted.
//!
//! Azure marks them in no way, so they are the newcomers after our request. What we know for certain is a number: by
//! how much we raised the count. That is what has to come off again, whichever instances a repair has swapped meanwhile.
//! But if an autoscaler has set the count since, its number stands, and the instances are no longer ours to delete.

use serde::{Deserialize, Serialize};

use super::{Blame, Held, Ledger, Record, Tenure, is_default};
use crate::fleet::{Fleet, Provisioning};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Buffer {
    /// The count without them.
    pub base: usize,
    pub extra: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    state: State,
    /// How many instances have gone in a way that lowers the count without anyone's choosing a new one: they were
    /// deleted while they were ill, or evicted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub losses: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum State {
    #[default]
    AskedFor,
    /// A look has shown them all, so a later newcomer is one of them only if it fills a place that has come free.
    Built,
    /// Someone else has chosen a count since. The instances still stand in for others, but they are not deleted.
    Overruled,
}

impl Buffer {
    /// With 10 instances and 2 extra ones, a count of 12 is ours. So is 11 after one loss. Any other is someone's choice.
    fn explains(&self, count: usize) -> bool {
        let raised = self.base.saturating_add(self.extra);
        self.state != State::Overruled && (raised.saturating_sub(self.losses)..=raised).contains(&count)
    }

    fn above_base(&self, count: usize) -> usize {
        count.saturating_sub(self.base).min(self.extra)
    }
}

impl Ledger {
    /// How much of the set's count is extra instances of ours.
    pub fn surplus(&self) -> usize {
        match self.buffer {
            Some(buffer) if buffer.explains(self.count()) || buffer.state == State::AskedFor => {
                buffer.above_base(self.count())
            }
            _ => self.extras().count(),
        }
    }

    /// Whether the count holds an extra instance that a repair has deleted, and has yet to replace.
    pub(crate) fn awaits_extra(&self) -> bool {
        self.surplus() > self.extras().count()
    }

    fn extras(&self) -> impl Iterator<Item = &Record> {
        self.instances.values().filter(|record| record.tenure == Tenure::Extra)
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

    pub(super) fn open_buffer(&mut self, extra: usize) {
        self.buffer = (extra > 0).then(|| Buffer { base: self.count(), extra, state: State::AskedFor, losses: 0 });
    }

    /// Called before the records take `fleet` in.
    pub(super) fn tenure_of_newcomers(&self, fleet: &Fleet) -> Tenure {
        let Some(buffer) = self.buffer else { return Tenure::Permanent };
        let is_extra = |id: &str| self.get(id).is_some_and(|record| record.tenure == Tenure::Extra);
        let listed =
            if buffer.state != State::AskedFor { fleet.members().filter(|it| is_extra(&it.id)).count() } else { 0 };
        if listed < buffer.above_base(self.count()) { Tenure::Extra } else { Tenure::Permanent }
    }

    /// Overprovisioning and autoscalers add newcomers too, so only a list that has come to rest tells which are ours.
    /// `earlier` is the count before this look, and `gone` are the records of the instances that it no longer shows.
    pub(super) fn settle_buffer<'a>(&mut self, fleet: &Fleet, earlier: usize, gone: impl Iterator<Item = &'a Record>) {
        let (lost, others): (Vec<_>, Vec<_>) = gone.partition(|record| fleet.is_spot || record.may_be_reaped());
        let count = self.count();
        if let Some(buffer) = &mut self.buffer {
            // Someone may choose the very count that we asked for, which shows only in how the set got there.
            let has_come_back = buffer.losses > 0 && count > earlier;
            buffer.losses += lost.len();
            let was_scaled_in = count < earlier && !others.is_empty() && !buffer.explains(count);
            if count > buffer.base.saturating_add(buffer.extra) || was_scaled_in || has_come_back {
                buffer.state = State::Overruled;
            }
        }
        let is_growing = fleet.counted().any(|instance| instance.provisioning == Provisioning::Creating);
        if is_growing || fleet.counted().count() != fleet.capacity {
            return;
        }
        let listed = self.extras().count();
        let buffer = match self.buffer {
            None => Buffer { base: count.saturating_sub(listed), extra: listed, state: State::Built, losses: 0 },
            // An instance that has been replaced is no loss, and cannot explain a later fall.
            Some(it) if it.explains(count) => Buffer { state: State::Built, losses: it.base + it.extra - count, ..it },
            Some(buffer) => Buffer { state: State::Overruled, ..buffer },
        };
        // After a loss they go on standing in, and the end of the rollout settles how many of them stay.
        self.keep_all_but(if buffer.explains(count) { buffer.extra } else { buffer.above_base(count) });
        self.buffer = (self.extras().count() > 0).then_some(buffer);
    }

    pub(super) fn yield_to_others_count(&mut self) {
        match self.buffer {
            Some(buffer) if buffer.explains(self.count()) => self.keep_all_but(buffer.above_base(self.count())),
            Some(_) => {
                self.keep_all_but(0);
                self.buffer = None;
            }
            None => {}
        }
    }

    /// Makes the extra instances ordinary ones, except for `extra` of them. Those that are ill are the ones to go.
    /// One that has an earlier model was built before we asked for any, and stays if another can go.
    fn keep_all_but(&mut self, extra: usize) {
        let current = Held::Revision(self.current.model);
        let mut extras: Vec<_> = self.instances.values_mut().filter(|record| record.tenure == Tenure::Extra).collect();
        extras.sort_by_key(|record| (record.model != current, !record.is_sick()));
        extras.into_iter().skip(extra).for_each(|record| record.tenure = Tenure::Permanent);
    }

    pub(super) fn note_deletion(&mut self, instance: &str) {
        let was_extra = self.instances.remove(instance).is_some_and(|record| record.tenure == Tenure::Extra);
        self.model.iter_mut().for_each(|model| model.count = model.count.saturating_sub(1));
        if let Some(Buffer { base, extra, .. }) = &mut self.buffer {
            let part = if was_extra { extra } else { base };
            *part = part.saturating_sub(1);
        }
        self.buffer.take_if(|buffer| buffer.extra == 0);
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
