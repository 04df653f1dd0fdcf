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

/// What was last done to an instance, and from when its health is believed again.
#[derive(Clone, Copy)]
enum Trust {
    /// We saw the operation end, so the next look's news of work on the instance is about that.
    OursUnseen(Duration),
    Ours(Duration),
    /// Only a look has told of the work. It may be ours all the same, if its operation goes on for other instances.
    Others(Duration),
    /// A new instance has no earlier health to show, but it can report ill while its application starts.
    Built(Duration),
}

impl HealthLag {
    pub fn work_ended<'a>(&mut self, instances: impl IntoIterator<Item = &'a str>, trusted_from: Duration) {
        self.0.extend(instances.into_iter().map(|id| (id.to_owned(), Trust::OursUnseen(trusted_from))));
    }

    /// When the health of all of these is believed again.
    pub fn trusted_from(&self, instances: &[String]) -> Duration {
        let time = |trust: &Trust| {
            let (Trust::OursUnseen(time) | Trust::Ours(time) | Trust::Others(time) | Trust::Built(time)) = *trust;
            time
        };
        instances.iter().filter_map(|id| self.0.get(id)).map(time).max().unwrap_or_default()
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
            let trust = match self.0.get(&instance.id) {
                Some(Trust::OursUnseen(_) | Trust::Ours(_)) if is_updating => Trust::Ours(now + lag),
                Some(Trust::OursUnseen(time)) => Trust::Ours(*time),
                Some(Trust::Ours(_)) if has_news && !is_long_ago => Trust::Ours(now + lag),
                _ if is_updating => Trust::Others(now + lag),
                _ if has_news && !is_long_ago => Trust::Others(now + doubt_left),
                None | Some(Trust::Built(_)) if entry.is_busy() && entry.provisioned.is_none() => {
                    Trust::Built(now + lag)
                }
                Some(trust) => *trust,
                None => continue,
            };
            self.0.insert(instance.id.clone(), trust);
            let is_doubted = match (trust, instance.health) {
                (Trust::Ours(time) | Trust::Others(time), Health::Healthy) => now < time,
                (Trust::Others(time) | Trust::Built(time), Health::Unhealthy | Health::Unknown) => {
                    now < time && ledger.is_on_trial() && !ledger.has_everything(entry)
                }
                _ => false,
            };
            if is_doubted {
                instance.health = Health::Initializing;
            }
        }
    }
}
