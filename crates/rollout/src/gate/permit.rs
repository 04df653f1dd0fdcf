//! The permit that every order which disrupts instances must carry, and how much exposure proof has earned.

use std::ops::Deref;

use super::subject::{LastWord, Origin};
use super::{Moment, Verdict};
use crate::ledger::{Condition, Work};
use crate::machine::Run;
use crate::moves::{Survey, Turn};

/// A first batch that keeps being scaled in or evicted is replaced this many times over, and no more.
const REPLACEMENTS: usize = 2;

/// The instances that one order may act on. Only this module can make one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Permit(Vec<String>);

/// Why a batch has no permit yet.
pub(crate) enum Refusal {
    /// A check has not passed.
    Check(Verdict),
    /// Some instance's health has not been read since the last drain, wait or work.
    Unread,
    /// Other instances have gone down since the batch was chosen, and have used up the budget.
    Budget,
}

impl Deref for Permit {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl Permit {
    /// To upgrade, reimage, restart or replace `members`, which have been drained if they needed it.
    pub(crate) fn for_batch(run: &mut Run, members: Vec<String>) -> Result<Permit, Refusal> {
        Self::grant(run, members.clone(), Moment::Within(&members))
    }

    /// The same while the `rising` instances are still on their way up.
    pub(crate) fn beside(run: &mut Run, members: Vec<String>, rising: &[String]) -> Result<Permit, Refusal> {
        Self::grant(run, members, Moment::Beside(rising))
    }

    fn grant(run: &mut Run, members: Vec<String>, moment: Moment<'_>) -> Result<Permit, Refusal> {
        let is_begun = |id: &String| run.moves.has_begun(id);
        // The rest of an instance's work on a model that is not on trial can show nothing new.
        if !run.is_trying() && members.iter().all(is_begun) {
            return Ok(Permit(members));
        }
        let is_healthy =
            |id: &&String| run.ledger.get(id).is_some_and(|it| it.condition == Condition::Healthy && it.stays());
        let taken = members.iter().filter(|id| !is_begun(id)).filter(is_healthy).count();
        match super::judge(run, moment) {
            Verdict::Pass if !run.is_swept() => Err(Refusal::Unread),
            Verdict::Pass if taken > spare(run, &members) => Err(Refusal::Budget),
            Verdict::Pass => Ok(Permit(members)),
            verdict => Err(Refusal::Check(verdict)),
        }
    }

    /// To start instances that are off, which can make nothing worse.
    pub(crate) fn for_start(run: &Run, instances: impl Iterator<Item = String>) -> Option<Permit> {
        Self::of(instances.filter(|id| run.ledger.get(id).is_some_and(|entry| entry.start_owed)))
    }

    /// To delete those of `instances` that the latest look still shows as extra, or as chosen for a scale-in.
    pub(crate) fn for_deletion(run: &mut Run, instances: Vec<String>) -> Option<Permit> {
        let permit = Self::of(instances.into_iter().filter(|id| run.ledger.get(id).is_some_and(|it| !it.stays())))?;
        permit.iter().for_each(|id| run.leg.cohorts.dismiss(id));
        Some(permit)
    }

    /// To deallocate the whole set, which Azure demands for some changes. No proof can earn that, so the forecast
    /// must have said it.
    pub(crate) fn for_stop(run: &Run) -> Option<Permit> {
        let everyone = run.ledger.entries().map(|(id, _)| id.to_owned());
        (run.leg.goal.writes.while_stopped > 0).then(|| Permit(everyone.collect()))
    }

    /// The same permit for fewer instances.
    pub(crate) fn narrowed(mut self, keep: impl Fn(&str) -> bool) -> Permit {
        self.0.retain(|id| keep(id));
        self
    }

    /// To Azure, an order that names no instance means every instance.
    fn of(instances: impl Iterator<Item = String>) -> Option<Permit> {
        Some(Permit(instances.collect())).filter(|permit| !permit.is_empty())
    }
}

/// How many healthy instances may be taken out of service now, for the work that `members` are owed.
fn spare(run: &Run, members: &[String]) -> usize {
    let survey = Survey::new(run);
    let is_replaced =
        |id: &String| run.ledger.get(id).is_some_and(|it| survey.next_work(id, it) == Some(Work::Recreate));
    match survey.succession().filter(|_| members.iter().any(is_replaced)).map(|mut it| it.next_turn()) {
        None | Some(Turn::Vacate(_)) => survey.queue().spare(),
        Some(Turn::Swap(old)) => old.len(),
        Some(_) => 0,
    }
}

/// How many more serving instances may be given the change. `None` once a witness has passed the first soak.
///
/// With a canary of 1, that is 0 from the moment that the canary is sent the change, whatever becomes of it. Only if it
/// is scaled in or evicted while it is healthy does the answer go back to 1.
pub(crate) fn unearned_room(run: &Run) -> Option<usize> {
    if !run.lacks_proof() {
        return None;
    }
    let (policy, cohorts) = (run.leg.goal.limits(), &run.leg.cohorts);
    let count = run.down_before.len() + run.well_before.len();
    let first_batch = if run.leg.has_surged { 0 } else { policy.first_batch(count) };
    let exposed = cohorts.changed().filter(|(_, subject)| subject.origin == Origin::Taken).count();
    // One that said it was ill may only have been booting, which is too little to blame the change or to risk another.
    let departed =
        cohorts.departed().filter(|(_, it)| it.origin == Origin::Taken && it.last_word != LastWord::Ill).count();
    Some((first_batch + departed.min(REPLACEMENTS * first_batch)).saturating_sub(exposed))
}
