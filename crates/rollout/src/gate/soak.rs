//! Soaks: the instances that have a change must be seen healthy for a time, each without a break.

use std::time::Duration;

use super::cohorts::Cohorts;
use super::subject::{Origin, Subject};

/// What a soak is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Soak {
    /// It earns the right to expose more instances, so only time that this apply has watched counts.
    Proof(Duration),
    /// It comes before a green end. An instance that got the change in an earlier apply has had its time already.
    Last(Duration),
}

pub(crate) enum Progress {
    /// No instance runs the change healthy, so there is nothing to soak.
    NoWitness,
    /// A look after this long can end it.
    Left(Duration),
    Passed,
}

impl Soak {
    pub fn length(self) -> Duration {
        let (Self::Proof(length) | Self::Last(length)) = self;
        length
    }

    /// Every instance that we exposed has to last. An autoscaler's newcomers could prolong that for ever, so they
    /// count only if no other witness is left, and then the eldest is enough.
    pub fn progress(self, cohorts: &Cohorts, now: Duration) -> Progress {
        let left = |(subject, since): (&Subject, Duration)| {
            let is_old = matches!(self, Self::Last(_)) && subject.origin == Origin::Found && subject.lapses == 0;
            let seen = subject.read_at.saturating_sub(since).max(if is_old { subject.age } else { Duration::ZERO });
            (seen < self.length()).then(|| (self.length() - seen).saturating_sub(now.saturating_sub(subject.read_at)))
        };
        let must_last = |(subject, _): &(&Subject, Duration)| {
            subject.origin != Origin::Newcomer && (subject.is_judged || subject.lapses == 0)
        };
        let ours = cohorts.witnesses().filter(must_last).map(left).max();
        match ours.or_else(|| cohorts.witnesses().map(left).min()) {
            None => Progress::NoWitness,
            Some(Some(left)) => Progress::Left(left),
            Some(None) => Progress::Passed,
        }
    }
}
