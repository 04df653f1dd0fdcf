//! The gate, which opens only on proof.
//!
//! [`Cohorts`] remembers what has happened to each instance since it got the change. Each [`Question`] is put to
//! that, and only when all have passed is there a [`Permit`] to disrupt more instances.

pub mod checks;
mod cohorts;
mod harm;
mod permit;
mod soak;
mod subject;

use std::time::Duration;

pub use checks::Check;
pub(crate) use cohorts::Cohorts;
pub(crate) use harm::{Inquest, LONGEST_WORK, Scrutiny, patience};
pub use permit::Permit;
pub(crate) use permit::{Refusal, unearned_room};
pub(crate) use soak::Soak;
pub(crate) use subject::Origin;

use crate::facts::Ailment;
use crate::ledger::{Event, Work};
use crate::machine::{Cause, Direction, Run};
use crate::moves::{Survey, Trouble};
use crate::plan::Disruption;
use crate::report::Activity;
use harm::Harm;
use soak::Progress as SoakProgress;

#[derive(Clone, Copy)]
enum Question {
    /// No outside check, such as an alert rule, speaks against the change.
    Outside,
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
    /// Start more instances while these are still on their way up.
    Beside(&'a [String]),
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
    /// A soak has run its length, and a check has not seen enough yet.
    Stretching(Activity),
    Fail(Cause),
}

/// The verdict of the first question that does not pass.
pub(crate) fn judge(run: &mut Run, moment: Moment<'_>) -> Verdict {
    let questions = [Question::Outside, Question::Harm, Question::Verification, Question::Health, Question::Soak];
    let mut verdicts = questions.into_iter().map(|question| question.judge(run, moment));
    verdicts.find(|verdict| !matches!(verdict, Verdict::Pass)).unwrap_or(Verdict::Pass)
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
    let Some(entry) = run.ledger.get(id) else { return };
    let ailment = entry.ailment().unwrap_or(Ailment::OffModel);
    let work = match run.leg.promise.allows(id) {
        _ if entry.start_owed => Some(Work::Start),
        Disruption::None => None,
        _ if !run.ledger.has_everything(entry) && !run.leg.is_overtaken => Some(Work::Upgrade),
        Disruption::Restart if ailment == Ailment::ProvisioningFailed => Some(Work::Upgrade),
        Disruption::Restart => Some(Work::Restart),
        Disruption::Reimage | Disruption::Replace => Some(Work::Reimage),
    };
    // Where the forecast allows no work, as in a create, its second try is the rest of its time to become healthy.
    if work.is_none() && run.leg.cohorts.get(id).is_some_and(|it| it.time_ill(run.now) < run.patience()) {
        return;
    }
    run.leg.cohorts.note_second_try(id, ailment);
    if let Some(work) = work.filter(|work| *work != Work::Upgrade || !run.leg.is_overtaken) {
        let its_move = run.moves.of(id);
        its_move.given.remove(&work);
        its_move.trouble.get_or_insert(Trouble::SecondTry(work));
    }
}

impl Question {
    fn judge(self, run: &mut Run, moment: Moment<'_>) -> Verdict {
        match (self, moment) {
            (Self::Outside, _) => run.checks.iter().find_map(Check::verdict).map_or(Verdict::Pass, Verdict::Fail),
            // A second try must be sent at once, so none is granted until Azure's other work is over.
            (Self::Harm, Moment::Beside(_)) => condemnation(run).map_or(Verdict::Pass, Verdict::Fail),
            (Self::Harm, _) => judge_harm(run),
            (Self::Verification, _) => judge_verification(run),
            (Self::Health, Moment::Beside(rising)) => judge_health_beside(run, rising),
            (Self::Health, Moment::Within(members) | Moment::After(members) | Moment::AmongTheDown(members)) => {
                judge_health(run, members, moment)
            }
            (Self::Soak, Moment::After(_)) => judge_soak(run),
            (Self::Soak, Moment::Within(_) | Moment::Beside(_) | Moment::AmongTheDown(_)) => Verdict::Pass,
        }
    }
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
    // A new instance that is recreated once more has been drained for good.
    let is_due = |id: &&str| verifies && !(run.leg.recreation.is_misplaced(id) && run.moves.is_drained(id));
    let unverified: Vec<String> = run.ledger.unverified().map(|(id, _)| id).filter(is_due).map(str::to_owned).collect();
    if unverified.is_empty() { Verdict::Pass } else { Verdict::Verify(unverified) }
}

/// An instance that is only slow holds nobody up. One that has failed does, and so does one that has been unwell for
/// longer than the others took to start, or that has used up its time to become healthy.
fn judge_health_beside(run: &Run, rising: &[String]) -> Verdict {
    let cohorts = &run.leg.cohorts;
    let is_only_slow = |(id, ailment): &(&str, Ailment)| {
        let is_late = cohorts.get(id).is_some_and(|it| cohorts.is_ill(it) || it.time_ill(run.now) >= run.patience());
        let is_ill = *ailment == Ailment::ProvisioningFailed || is_late;
        !is_ill && rising.iter().any(|member| member == id)
    };
    let unwell = Survey::new(run).blockers().into_iter().filter(|it| !is_only_slow(it));
    let unwell: Vec<_> = unwell.map(|(id, ailment)| (id.to_owned(), ailment)).collect();
    if unwell.is_empty() { Verdict::Pass } else { Verdict::Unwell(unwell) }
}

fn judge_health(run: &Run, members: &[String], moment: Moment<'_>) -> Verdict {
    let mut unwell = Survey::new(run).blockers();
    if let Moment::Within(_) = moment {
        // A member that has had all of its work must not keep the others from theirs, or they would stay half moved.
        unwell.retain(|(id, ailment)| !(ailment.is_passing() && members.iter().any(|member| member == id)));
        if !run.is_trying() {
            unwell.clear();
        }
    }
    // Even a member whose health is not judged must be through its work.
    let is_busy = |id: &&String| run.ledger.get(id).is_some_and(|entry| entry.is_busy() && !entry.protected);
    let is_waited_for = |id: &&String| run.leg.direction == Direction::Forward || run.moves.has_begun(id);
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
    let has_run = |soak: &Soak| matches!(soak.progress(&run.leg.cohorts, run.now), SoakProgress::Passed);
    if soaks.iter().any(has_run) {
        match checks::awaited_by_soak(run) {
            Ok(None) => {}
            Ok(Some(waiting)) => return Verdict::Stretching(waiting),
            Err(cause) => return Verdict::Fail(cause),
        }
    }
    let mut longest = None;
    for soak in &soaks {
        match soak.progress(&run.leg.cohorts, run.now) {
            SoakProgress::NoWitness => return Verdict::Pass,
            SoakProgress::Left(left) => longest = longest.max(Some((left, soak.length()))),
            SoakProgress::Passed if matches!(soak, Soak::Proof(_)) => {
                let reach = Survey::new(run).reach();
                run.ledger.enter(Event::Soaked(reach));
            }
            SoakProgress::Passed => {}
        }
    }
    if run.is_trying() && run.ledger.has_proof() && !std::mem::replace(&mut run.leg.has_told_proof, true) {
        run.tell(Activity::Proven);
    }
    longest.map_or(Verdict::Pass, |(left, length)| Verdict::Soaking { length, left })
}
