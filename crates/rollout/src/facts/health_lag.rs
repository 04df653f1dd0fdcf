//! Keeps the health that an instance had before its move from passing for the health that it has after.
//!
//! A probe needs time to notice that a service has gone, so for a moment a view can call an instance healthy that is
//! only just booting a bad image. In the same way it can call one unhealthy that a repair has just cured.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::facts::{Fleet, Health, Provisioning};
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct HealthLag(BTreeMap<String, Trust>);

#[derive(Clone, Copy)]
struct Trust {
    after: LastWork,
    /// From when the instance's health is believed again.
    from: Duration,
}

#[derive(Clone, Copy)]
enum LastWork {
    /// We saw the operation end, so the next look's news of work on the instance is about that.
    OursUnseen,
    Ours,
    /// Only a look has told of the work. It may be ours all the same, if its operation goes on for other instances.
    Others,
    /// A new instance has no earlier health to show, but it can report ill while its application starts.
    Built,
}

impl HealthLag {
    pub fn work_ended<'a>(&mut self, instances: impl IntoIterator<Item = &'a str>, trusted_from: Duration) {
        let trust = Trust { after: LastWork::OursUnseen, from: trusted_from };
        self.0.extend(instances.into_iter().map(|id| (id.to_owned(), trust)));
    }

    /// When the health of all of these is believed again.
    pub fn trusted_from(&self, instances: &[String]) -> Duration {
        instances.iter().filter_map(|id| self.0.get(id)).map(|trust| trust.from).max().unwrap_or_default()
    }

    /// Shows as initializing each instance that was worked on too recently to tell. A report of illness is doubted only
    /// where it would let an instance get a change on trial as if it served nobody. After our own work it is believed at
    /// once, because the instance may be deleted for it before the lag is over.
    pub fn discount(&mut self, fleet: &mut Fleet, ledger: &Ledger, now: Duration) {
        let (as_of, lag) = (fleet.as_of, fleet.delays.lag);
        for instance in &mut fleet.instances {
            let Some(entry) = ledger.get(&instance.id) else { continue };
            let has_news = entry.provisioned.is_some() && entry.provisioned != instance.provisioned;
            let doubt_left = instance.doubt_left(as_of, lag).unwrap_or(lag);
            let is_long_ago = doubt_left.is_zero();
            let is_updating = instance.provisioning == Provisioning::Updating;
            let (after, from) = match self.0.get(&instance.id).map(|trust| (trust.after, trust.from)) {
                Some((LastWork::OursUnseen | LastWork::Ours, _)) if is_updating => (LastWork::Ours, now + lag),
                Some((LastWork::OursUnseen, from)) => (LastWork::Ours, from),
                Some((LastWork::Ours, _)) if has_news && !is_long_ago => (LastWork::Ours, now + lag),
                _ if is_updating => (LastWork::Others, now + lag),
                _ if has_news && !is_long_ago => (LastWork::Others, now + doubt_left),
                None | Some((LastWork::Built, _)) if entry.is_busy() && entry.provisioned.is_none() => {
                    (LastWork::Built, now + lag)
                }
                Some(known) => known,
                None => continue,
            };
            self.0.insert(instance.id.clone(), Trust { after, from });
            let is_doubted = match (after, instance.health) {
                (LastWork::Ours | LastWork::Others, Health::Healthy) => now < from,
                (LastWork::Others | LastWork::Built, Health::Unhealthy | Health::Unknown) => {
                    now < from && ledger.is_on_trial() && !ledger.has_everything(entry)
                }
                _ => false,
            };
            if is_doubted {
                instance.health = Health::Initializing;
            }
        }
    }
}
