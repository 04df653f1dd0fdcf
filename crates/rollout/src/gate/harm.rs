//! Whether what has happened to the changed instances condemns the change.
//!
//! Instances also fall ill for reasons of their own, and in a large set one usually does during a rollout. So a lone
//! casualty gets a second try, provided that another instance has run the change for longer and is well. If none has,
//! the casualty is the best evidence that there is, and the other instances are probably next.

use std::time::Duration;

use super::cohorts::Cohorts;
use super::subject::{Course, Subject, is_illness};
use crate::facts::{Ailment, HealthDelays};
use crate::machine::pace::WATCH;
use crate::machine::{Cause, Fault};
use crate::plan::Policy;

/// A lapse that lasts this long is no blip. With the wait for the next look, the verdict takes under two minutes.
pub(super) const CONFIRMATION: Duration = Duration::from_secs(75);
/// Azure gives an OS 20 minutes to provision, so work that takes longer is not going well.
pub(super) const SLOW_WORK: Duration = Duration::from_secs(20 * 60);
/// Azure gives an extension 90 minutes, and should have ended the work by then, one way or the other.
pub(crate) const LONGEST_WORK: Duration = Duration::from_secs(100 * 60);
/// One casualty may be chance in any set, and one more for every so many instances that are healthy on the change.
const WITNESSES_PER_CASUALTY: usize = 25;

pub(crate) enum Harm {
    None,
    /// These instances have failed, and may be tried once more.
    Lone(Vec<String>),
    Condemning(Cause),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scrutiny {
    /// The model has yet to prove itself, so every lapse counts.
    Trial,
    /// Without a `rollout` block, only an instance that stays ill or is taken away ill stops the apply.
    Basic,
    /// The model has run healthy before, so all that is asked is that the instances come up on it.
    Proven,
}

pub(crate) struct Inquest<'a> {
    pub cohorts: &'a Cohorts,
    pub scrutiny: Scrutiny,
    /// How long an instance may be unwell in all.
    pub patience: Duration,
    /// How long Azure may wait for a guest's approval, which is no sign that the work is going badly.
    pub image_notice: Duration,
    pub now: Duration,
}

/// A health source that is slow to report, or has a long grace period, must not use up `health_timeout`.
pub(crate) fn patience(policy: &Policy, delays: HealthDelays) -> Duration {
    policy.health_timeout.max(delays.grace).saturating_add(delays.lag.saturating_sub(HealthDelays::default().lag))
}

impl Inquest<'_> {
    /// `unwell` are the instances that answer for the change and are not healthy now.
    pub fn judge(&self, unwell: &[(&str, Ailment)]) -> Harm {
        let unwell = || unwell.iter().filter_map(|(id, _)| Some((*id, self.cohorts.get(id)?)));
        let failing: Vec<_> = unwell().filter(|(_, subject)| self.is_failing(subject)).collect();
        let is_new = |id: &str| failing.iter().all(|(other, _)| *other != id);
        let earlier: Vec<_> =
            self.casualties().filter(|(id, subject)| is_new(id) && self.is_settled(subject)).collect();
        let is_lost_cause = |subject: &Subject| subject.lapses > 1 || !self.is_outlived(subject);
        let condemns = match self.scrutiny {
            Scrutiny::Trial => {
                failing.len() + earlier.len() > self.tolerance()
                    || failing.iter().any(|(_, subject)| subject.has_had_second_try || is_lost_cause(subject))
                    || earlier
                        .iter()
                        .any(|(_, subject)| subject.lapses > 1 || (is_beyond_doubt(subject) && is_lost_cause(subject)))
            }
            Scrutiny::Basic => !failing.is_empty() || earlier.iter().any(|(_, subject)| is_taken(subject)),
            Scrutiny::Proven => !failing.is_empty(),
        };
        if condemns {
            // Others may have been started a moment ago, and their being on the way up says nothing.
            let is_rising = |subject: &Subject| {
                matches!(subject.course, Course::Starting { ailment, .. } if ailment.is_passing())
                    && !self.is_failing(subject)
            };
            return Harm::Condemning(self.cause(unwell().filter(|(_, it)| !is_rising(it)).map(|(id, _)| id)));
        }
        match failing.is_empty() {
            true => Harm::None,
            false => Harm::Lone(failing.into_iter().map(|(id, _)| id.to_owned()).collect()),
        }
    }

    /// Whether these instances, on which Azure has just failed our work, may be tried once more.
    pub fn allows_second_try(&self, failed: &[&str]) -> bool {
        let others = self.casualties().filter(|(id, _)| !failed.contains(id)).count();
        let is_first = |id: &&str| self.cohorts.get(id).is_some_and(|it| !it.has_had_second_try);
        self.scrutiny == Scrutiny::Trial
            && self.cohorts.witnesses().next().is_some()
            && failed.len() + others <= self.tolerance()
            && failed.iter().all(is_first)
    }

    /// A casualty that was taken away cannot be tried again. Only another instance of its zone can show that the
    /// change works there, by running it healthy for the whole `soak`. Outliving the casualty would not do, because
    /// that one may have failed at once for having been up for long before the change.
    pub fn unacquitted(&self, soak: Duration) -> Vec<(&str, &Subject)> {
        let is_acquitted = |subject: &Subject| {
            self.cohorts.witnesses().any(|(other, _)| other.zone == subject.zone && other.age >= soak)
        };
        // One that recovered, and left before it had lasted, has not finished its second try.
        let has_left_early =
            |subject: &Subject| matches!(subject.course, Course::Away | Course::Deleted) && !subject.has_lasted(soak);
        self.casualties().filter(|(_, it)| (is_taken(it) || has_left_early(it)) && !is_acquitted(it)).collect()
    }

    /// Whether anything is amiss that could yet have condemned the change, had the apply not been stopped.
    pub fn has_open_question(&self, unwell: &[(&str, Ailment)], soak: Duration) -> bool {
        let has_witness = self.cohorts.witnesses().next().is_some();
        let is_on_probation = |(_, subject): (&str, &Subject)| match subject.course {
            Course::Healthy { .. } => !subject.has_lasted(soak),
            Course::AtWork { .. } | Course::Starting { .. } | Course::Lapsed { .. } => true,
            Course::Away | Course::Deleted => false,
        };
        if self.casualties().any(is_on_probation) || !self.unacquitted(soak).is_empty() {
            return true;
        }
        unwell.iter().filter_map(|(id, _)| self.cohorts.get(id)).any(|subject| match subject.course {
            Course::Starting { ailment, .. } if !has_witness => is_illness(ailment),
            Course::Starting { .. } | Course::Lapsed { .. } => self.cohorts.is_ill(subject),
            Course::AtWork { since } => self.now.saturating_sub(since) >= SLOW_WORK + self.image_notice,
            Course::Healthy { .. } | Course::Away | Course::Deleted => false,
        })
    }

    /// The failure of the gate, with what happened to the `unwell` instances and to every earlier casualty.
    pub fn cause<'b>(&'b self, unwell: impl Iterator<Item = &'b str>) -> Cause {
        let casualties = self.casualties().map(|(id, _)| id).filter(|_| self.scrutiny != Scrutiny::Proven);
        let mut named: Vec<&str> = unwell.chain(casualties).collect();
        named.sort_by_key(|id| (id.len(), *id));
        named.dedup();
        let account = self.cohorts.account(named, self.now);
        match self.cohorts.is_control_down() {
            true => Cause::new(Fault::Outage, format!("{account} So were most instances that do not have the change.")),
            false => Cause::new(Fault::Gate, account),
        }
    }

    fn casualties(&self) -> impl Iterator<Item = (&str, &Subject)> {
        self.cohorts.changed().filter(|(_, subject)| subject.is_judged && subject.casualty.is_some())
    }

    fn is_failing(&self, subject: &Subject) -> bool {
        let is_confirmed = self.scrutiny == Scrutiny::Trial && subject.spell(self.now) >= CONFIRMATION;
        match subject.course {
            Course::AtWork { since } => self.now.saturating_sub(since) >= LONGEST_WORK + self.image_notice,
            Course::Lapsed { .. } | Course::Starting { ailment: Ailment::ProvisioningFailed, .. } if is_confirmed => {
                true
            }
            Course::Lapsed { .. } | Course::Starting { .. } => subject.time_ill(self.now) >= self.patience,
            Course::Healthy { .. } | Course::Away | Course::Deleted => false,
        }
    }

    /// A lapse that has only just begun may yet turn out to be an outage of the whole set.
    fn is_settled(&self, subject: &Subject) -> bool {
        !matches!(subject.course, Course::Lapsed { .. }) || subject.has_had_second_try
    }

    fn tolerance(&self) -> usize {
        1 + self.cohorts.witnesses().count() / WITNESSES_PER_CASUALTY
    }

    /// Whether an instance that has never failed is healthy at an age at which this one had failed.
    fn is_outlived(&self, casualty: &Subject) -> bool {
        let failed_at = casualty.casualty.map_or(Duration::ZERO, |it| it.age) + WATCH;
        self.cohorts.witnesses().any(|(other, _)| other.casualty.is_none() && other.age >= failed_at)
    }
}

/// Someone else deleted, repaired or evicted it while it was ill.
fn is_taken(subject: &Subject) -> bool {
    subject.casualty.is_some_and(|it| it.fate.is_some())
}

/// Its failure was no blip, which a lapse that is over may have been.
fn is_beyond_doubt(subject: &Subject) -> bool {
    is_taken(subject) || subject.casualty.is_some_and(|it| it.ailment == Ailment::ProvisioningFailed)
}
