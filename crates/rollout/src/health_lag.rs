//! Keeps the health that an instance had before its move from passing for the health that it has after.
//!
//! A probe needs time to notice that a service has gone, so for a moment a view can call an instance healthy that is
//! only just booting a bad image.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::fleet::{Fleet, Health, Provisioning};
use crate::ledger::Ledger;

#[derive(Default)]
pub(crate) struct HealthLag(BTreeMap<String, Trust>);

#[derive(Clone, Copy)]
enum Trust {
    /// We saw the operation end, so the next look's news of work on the instance is about that.
    AfterOurWork(Duration),
    From(Duration),
}

impl HealthLag {
    pub fn work_ended<'a>(&mut self, instances: impl IntoIterator<Item = &'a str>, trusted_from: Duration) {
        self.0.extend(instances.into_iter().map(|id| (id.to_owned(), Trust::AfterOurWork(trusted_from))));
    }

    /// Shows as initializing each healthy instance that was worked on too recently to tell.
    pub fn discount(&mut self, fleet: &mut Fleet, ledger: &Ledger, now: Duration) {
        let (as_of, lag) = (fleet.as_of, fleet.delays.lag);
        for instance in &mut fleet.instances {
            let Some(record) = ledger.get(&instance.id) else { continue };
            // A new instance has no earlier health to show.
            let has_news = record.provisioned.is_some() && record.provisioned != instance.provisioned;
            let is_long_ago = as_of.zip(instance.provisioned).is_some_and(|(now, then)| now >= then.plus(lag));
            let trusted_from = match self.0.get(&instance.id) {
                _ if instance.provisioning == Provisioning::Updating => now + lag,
                Some(Trust::AfterOurWork(time)) => *time,
                _ if has_news && !is_long_ago => now + lag,
                Some(Trust::From(time)) => *time,
                None => continue,
            };
            self.0.insert(instance.id.clone(), Trust::From(trusted_from));
            if now < trusted_from && instance.health == Health::Healthy {
                instance.health = Health::Initializing;
            }
        }
    }
}
