//! A soak: the instances that have a change must be seen healthy for a time, without a break.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::fleet::Ailment;
use crate::pace::time_to_read;
use crate::step::{Cause, Fault};
use crate::wording;

pub(crate) struct Soak {
    pub length: Duration,
    stretch: Stretch,
    /// One break may be chance, and starts the soak again. A second is the change's fault.
    has_been_broken: bool,
}

enum Stretch {
    /// These instances have been healthy at every look since then.
    Healthy {
        since: Duration,
        witnesses: BTreeSet<String>,
    },
    Broken,
}

impl Soak {
    pub fn new(length: Duration) -> Self {
        Self { length, stretch: Stretch::Broken, has_been_broken: false }
    }

    /// A look has shown `ailing` instances among those that answer for the change.
    pub fn note_break(&mut self, ailing: &[(&str, Ailment)]) -> Result<(), Cause> {
        let Stretch::Healthy { witnesses, .. } = &self.stretch else { return Ok(()) };
        // A newcomer that is still starting has broken nothing.
        let lapsed: Vec<_> = ailing.iter().filter(|(id, _)| witnesses.contains(*id)).copied().collect();
        if lapsed.is_empty() {
            return Ok(());
        }
        self.stretch = Stretch::Broken;
        if std::mem::replace(&mut self.has_been_broken, true) {
            let length = wording::duration(self.length);
            let text = format!("The soak of {length} was broken twice. {}", wording::ailments(&lapsed, "", ""));
            return Err(Cause::new(Fault::Gate, text));
        }
        Ok(())
    }

    /// A look has shown these instances `healthy`, and none ailing. Gives the time that is left.
    pub fn note_health(&mut self, healthy: BTreeSet<String>, now: Duration) -> Duration {
        match &mut self.stretch {
            Stretch::Healthy { since, witnesses } if !witnesses.is_disjoint(&healthy) => {
                witnesses.retain(|id| healthy.contains(id));
                self.length.saturating_sub(now.saturating_sub(*since))
            }
            _ => {
                self.stretch = Stretch::Healthy { since: now, witnesses: healthy };
                self.length
            }
        }
    }

    /// The wait before the next look at `watched` instances, each of which may cost a request, in a set of `all`.
    /// The last wait is long enough to read them all.
    pub fn interval(&self, watched: usize, all: usize, left: Duration) -> Duration {
        let for_length = (self.length / 20).clamp(Duration::from_secs(15), Duration::from_secs(60));
        let (sweep, for_watched) = (time_to_read(all), time_to_read(watched) * 5 / 2);
        let interval = for_length.max(for_watched).max(sweep);
        if left < interval + sweep { left } else { interval }
    }
}
