//! The gate, which opens only on proof.
//!
//! [`Cohorts`] remembers what has happened to each instance since it got the change. Each [`Check`] judges that, and
//! only when all have passed is there a [`Permit`] to disrupt more instances.

mod alerts;
mod cohorts;
mod harm;
mod hooks;
mod permit;
mod soak;
mod subject;

use std::time::Duration;

pub use alerts::{Alert, AlertState};
pub(crate) use alerts::{AlertWatch, listen};
pub(crate) use cohorts::Cohorts;
pub(crate) use harm::{Harm, Inquest, LONGEST_WORK, Scrutiny, patience};
pub use hooks::describe_hook_failures;
pub(crate) use hooks::{Drain, GiveBack, has_failed, verify};
pub use permit::Permit;
pub(crate) use permit::{Refusal, unearned_room};
pub(crate) use soak::{Progress as SoakProgress, Soak};
pub(crate) use subject::Origin;

use crate::fleet::Ailment;
use crate::forecast::Disruption;
use crate::ledger::{Condition, Event, Work};
use crate::run::Run;
use crate::step::{Action, Cause, Direction};
use crate::survey::Survey;

#[derive(Clone, Copy)]
enum Check {
    /// No rule in `alert_rule_ids` has fired.
    Alerts,
    /// What has happened to the changed instances does not condemn the change.
    Harm,
    /// `after_instance` has passed for each of them that is healthy.
    Verification,
    /// Each of them is healthy now.
    Health,
    /// They have stayed so for as long as the block asks.
    Soak,
}

/// What the rollout wants to do next.
#[derive(Clone, Copy)]
pub(crate) enum Moment<'a> {
    /// Go on with the work of a batch that is open.
    Within(&'a [String]),
    /// Open another batch, or end. These were the members of the last one.
    After(&'a [String]),
    /// The same while only instances that are down are being moved, which no soak holds up.
    AmongTheDown(&'a [String]),
}

pub(crate) enum Verdict {
    Pass,
    /// These instances must become healthy first.
    Unwell(Vec<(String, Ailment)>),
    /// `after_instance` must run for these first.
    Verify(Vec<String>),
    Soaking {
        length: Duration,
        left: Duration,
    },
    Fail(Cause),
}

/// The verdict of the first check that does not pass.
pub(crate) fn judge(run: &mut Run, moment: Moment<'_>) -> Verdict {
    let checks = [Check::Alerts, Check::Harm, Check::Verification, Check::Health, Check::Soak];
    let mut verdicts = checks.into_iter().map(|check| check.judge(run, moment));
    verdicts.find(|verdict| !matches!(verdict, Verdict::Pass)).unwrap_or(Verdict::Pass)
}

/// The read that a check needs besides a look. A decision to go on needs one that is as new as the look.
pub(crate) fn read_needed(run: &Run, is_deciding: bool) -> Option<Action> {
    watched_alerts(run)?.read_needed(is_deciding.then_some(run.seen_at), run.now)
}

/// For a look that is taken while work or a hook is under way: all that it can do is to condemn the change.
pub(crate) fn condemnation(run: &Run) -> Option<Cause> {
    match run.inquest().judge(&Survey::new(run).blockers()) {
        Harm::Condemning(cause) => Some(cause),
        Harm::None | Harm::Lone(_) => None,
    }
}

/// Gives a lone casualty its work once more. A new disk cures most, so it gets one if the forecast allows that.
pub(crate) fn grant_second_try(run: &mut Run, id: &str) {
    let Some(record) = run.ledger.get(id) else { return };
    let ailment = record.ailment().unwrap_or(Ailment::OffModel);
    let work = match run.leg.promise.allows(id) {
        _ if record.start_owed => Some(Work::Start),
        Disruption::None => None,
        _ if !run.ledger.has_everything(record) && !run.is_overtaken() => Some(Work::Upgrade),
        Disruption::Restart if ailment == Ailment::ProvisioningFailed => Some(Work::Upgrade),
        Disruption::Restart => Some(Work::Restart),
        Disruption::Reimage | Disruption::Replace => Some(Work::Reimage),
    };
    run.leg.cohorts.note_second_try(id, ailment);
    if let Some(work) = work.filter(|work| *work != Work::Upgrade || !run.is_overtaken()) {
        run.leg.sent.remove(&(id.to_owned(), work));
        run.leg.second_tries.insert(id.to_owned(), work);
    }
}

impl Check {
    fn judge(self, run: &mut Run, moment: Moment<'_>) -> Verdict {
        match (self, moment) {
            (Self::Alerts, _) => watched_alerts(run).and_then(AlertWatch::verdict).map_or(Verdict::Pass, Verdict::Fail),
            (Self::Harm, _) => judge_harm(run),
            (Self::Verification, _) => judge_verification(run),
            (Self::Health, _) => judge_health(run, moment),
            (Self::Soak, Moment::After(_)) => judge_soak(run),
            (Self::Soak, Moment::Within(_) | Moment::AmongTheDown(_)) => Verdict::Pass,
        }
    }
}

fn watched_alerts(run: &Run) -> Option<&AlertWatch> {
    run.alerts.as_ref().filter(|_| run.leg.direction == Direction::Forward)
}

fn judge_harm(run: &mut Run) -> Verdict {
    match run.inquest().judge(&Survey::new(run).blockers()) {
        Harm::Condemning(cause) => return Verdict::Fail(cause),
        Harm::Lone(casualties) => casualties.iter().for_each(|id| grant_second_try(run, id)),
        Harm::None => {}
    }
    Verdict::Pass
}

/// Those that are well go back into service, whatever the others are waiting for.
fn judge_verification(run: &Run) -> Verdict {
    let verifies = run.leg.goal.strategy().checks().after_instance && run.leg.promise.tends_instances();
    let is_back = |id: &&String| {
        run.leg.has_worked_on(id) && run.ledger.get(id).is_some_and(|record| record.condition == Condition::Healthy)
    };
    let unverified: Vec<String> = match () {
        _ if !verifies => Vec::new(),
        // The ledger now takes every instance for one that is still to be moved.
        _ if run.is_overtaken() => run.drained.iter().filter(is_back).cloned().collect(),
        _ => run.ledger.unverified().map(|(id, _)| id.to_owned()).collect(),
    };
    if unverified.is_empty() { Verdict::Pass } else { Verdict::Verify(unverified) }
}

fn judge_health(run: &Run, moment: Moment<'_>) -> Verdict {
    let (Moment::Within(members) | Moment::After(members) | Moment::AmongTheDown(members)) = moment;
    let mut unwell = Survey::new(run).blockers();
    if let Moment::Within(_) = moment {
        // A member that has had all of its work must not keep the others from theirs, or they would stay half moved.
        unwell.retain(|(id, ailment)| !(ailment.is_passing() && members.iter().any(|member| member == id)));
        if !run.is_trying() {
            unwell.clear();
        }
    }
    // Even a member whose health is not judged must be through its work.
    let is_busy = |id: &&String| run.ledger.get(id).is_some_and(|record| record.is_busy() && !record.protected);
    let is_waited_for = |id: &&String| run.leg.direction == Direction::Forward || run.leg.has_worked_on(id);
    let at_work: Vec<_> =
        members.iter().filter(is_busy).filter(is_waited_for).map(|id| (id.as_str(), Ailment::Provisioning)).collect();
    unwell.retain(|each| !at_work.contains(each));
    match unwell.is_empty() && at_work.is_empty() {
        true => Verdict::Pass,
        false => Verdict::Unwell(unwell.into_iter().chain(at_work).map(|(id, it)| (id.to_owned(), it)).collect()),
    }
}

fn judge_soak(run: &mut Run) -> Verdict {
    let soaks = Survey::new(run).soaks_due(unearned_room(run));
    let mut longest = None;
    for soak in &soaks {
        match soak.progress(&run.leg.cohorts, run.now) {
            SoakProgress::NoWitness => return Verdict::Pass,
            SoakProgress::Left(left) => longest = longest.max(Some((left, soak.length()))),
            SoakProgress::Passed if matches!(soak, Soak::Proof(_)) => run.ledger.record(Event::Soaked),
            SoakProgress::Passed => {}
        }
    }
    longest.map_or(Verdict::Pass, |(left, length)| Verdict::Soaking { length, left })
}
