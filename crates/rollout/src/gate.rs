//! The health gate: how long each instance has kept it shut, and when that is too long.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::fleet::Ailment;
use crate::step::{Cause, Fault};
use crate::wording;

#[derive(Default)]
pub(crate) struct Gate {
    ailing_since: BTreeMap<String, Duration>,
    stuck_since: Option<Duration>,
    /// What the gate is waiting for, for the message if time runs out.
    pub waiting_for: Option<String>,
}

pub(crate) enum Verdict {
    Open,
    /// Until these instances change.
    Shut(BTreeSet<String>),
    Failed(Cause),
}

impl Gate {
    /// An instance's `timeout` starts when Azure has finished its own work on it.
    pub fn judge(&mut self, blockers: &[(&str, Ailment)], timeout: Duration, now: Duration) -> Verdict {
        let timed = blockers.iter().filter(|(_, ailment)| *ailment != Ailment::Provisioning);
        let since = |id: &str| self.ailing_since.get(id).copied().unwrap_or(now);
        self.ailing_since = timed.map(|(id, _)| ((*id).to_owned(), since(id))).collect();
        if blockers.is_empty() {
            self.waiting_for = None;
            return Verdict::Open;
        }
        self.stuck_since = None;
        self.waiting_for = Some(wording::ailments(blockers, "still ", ""));
        if self.ailing_since.values().any(|since| now.saturating_sub(*since) >= timeout) {
            let after = format!(" after {}", wording::duration(timeout));
            return Verdict::Failed(Cause::new(Fault::Gate, wording::ailments(blockers, "still ", &after)));
        }
        shut(blockers)
    }

    /// No moved instance holds the gate shut, yet the rollout cannot go on until `awaited` change.
    pub fn stuck(&mut self, cause: Cause, awaited: &[(&str, Ailment)], timeout: Duration, now: Duration) -> Verdict {
        self.waiting_for = Some(cause.text.clone());
        if now.saturating_sub(*self.stuck_since.get_or_insert(now)) >= timeout {
            return Verdict::Failed(cause);
        }
        shut(awaited)
    }
}

pub(crate) fn shut(awaited: &[(&str, Ailment)]) -> Verdict {
    Verdict::Shut(awaited.iter().map(|(id, _)| (*id).to_owned()).collect())
}
