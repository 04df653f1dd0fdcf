//! Sliding: once a change has proof, an instance that has come up healthy gives its place to the next at once.
//!
//! A whole batch waits for its slowest instance. Here that one holds only its own place. Sliding is for when all goes
//! well: at anything else no more instances are started, Azure's work is seen to its end, and `roll` decides what follows.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Survey;
use super::queue::{Lane, Reserve};
use super::roll::{Then, owed_work, pace_of_watch};
use super::window::Window;
use super::work::{self, Company, Dispatch, Landing};
use crate::facts::Mode;
use crate::gate::{self, Moment, Permit, Refusal, Verdict, checks};
use crate::ledger::Work;
use crate::machine::pace::{READ_LAG, WATCH};
use crate::machine::{Cause, Run};

#[derive(Default)]
pub(super) struct Slide {
    course: Course,
    window: Window,
    /// Some instance has been done before the others, so places come free one by one and looks must come oftener.
    is_uneven: bool,
}

#[derive(Default)]
enum Course {
    /// The batch at hand goes whole.
    #[default]
    Batch,
    /// Instances of this lane take the places that come free.
    Along(Lane),
    /// An order has been refused or has failed, perhaps because it overlapped another. So all batches go whole.
    GivenUp,
}

pub(super) enum Outcome {
    /// There is nothing to do but what `roll` does for any batch.
    Batch,
    /// The same, and this is how the last of Azure's work has just ended.
    Ended(Landing),
    Then(Then),
}

impl Slide {
    /// Called as a batch of `members` opens. Says whether others will follow it without waiting for all of it.
    pub fn begin(&mut self, run: &Run, members: &[String]) -> bool {
        if !matches!(self.course, Course::GivenUp) {
            let lane = Survey::new(run).queue().lane().filter(|lane| places_ahead(run, lane, members) > 0);
            self.course = lane.map_or(Course::Batch, Course::Along);
        }
        matches!(self.course, Course::Along(_))
    }

    /// Follows each look. `members` gains the instances that are started, and then loses those that have come up.
    pub async fn advance(
        &mut self,
        run: &mut Run,
        members: &mut Vec<String>,
        doing: &mut String,
    ) -> Result<Outcome, Cause> {
        if self.window.is_empty() && !matches!(self.course, Course::Along(_)) {
            return Ok(Outcome::Batch);
        }
        self.is_uneven |= self.window.note_progress(run);
        let ended = self.window.collect(run).await?;
        if let Some(outcome) = self.after(run, ended, members) {
            return Ok(outcome);
        }
        let rising = self.rising(run, members);
        if rising.is_empty() && self.window.is_empty() {
            return Ok(Outcome::Batch);
        }
        doing.clone_from(&self.window.doing().unwrap_or_else(|| doing.clone()));
        let wanted = self.wanted(run, &rising);
        if checks::read_due(run, !wanted.is_empty() && run.is_swept(), doing).await? {
            return Ok(Outcome::Then(Then::Judge));
        }
        if !wanted.is_empty() {
            match Permit::beside(run, wanted.iter().map(|(id, _)| id.clone()).collect(), &rising) {
                Ok(permit) => {
                    *members = rising;
                    if let Some(landing) = self.send(run, permit, &wanted, members).await? {
                        return Ok(self.give_up(run, landing, members));
                    }
                }
                Err(Refusal::Unread) => return Ok(Outcome::Then(Then::SWEEP_NOW)),
                Err(Refusal::Check(_) | Refusal::Budget) if self.window.is_empty() => return Ok(Outcome::Batch),
                Err(Refusal::Check(_) | Refusal::Budget) => {}
            }
        }
        // Work that is still owed by now is of a kind that only `roll` gives, such as a second try.
        let is_only_waiting = owed_work(run, members).is_empty() && self.expects_free_places(run, members);
        match gate::judge(run, Moment::Beside(members)) {
            Verdict::Fail(cause) => Err(cause),
            Verdict::Pass if self.window.is_empty() && is_only_waiting => {
                Ok(self.look_after(self.interval(run, members), run, members))
            }
            _ if self.window.is_empty() => Ok(Outcome::Batch),
            _ => self.wait(run, members, doing).await,
        }
    }

    /// The members that still take up a place.
    fn rising(&self, run: &Run, members: &[String]) -> Vec<String> {
        let mut unwell: BTreeSet<String> = owed_work(run, members).into_iter().map(|(id, _)| id).collect();
        unwell.extend(Survey::new(run).blockers().into_iter().map(|(id, _)| id.to_owned()));
        members.iter().filter(|id| self.window.holds(id) || unwell.contains(*id)).cloned().collect()
    }

    /// The work to send now: the next step of each member that has finished one, and the first of those that follow.
    fn wanted(&self, run: &Run, rising: &[String]) -> Vec<(String, Work)> {
        let Course::Along(lane) = &self.course else { return Vec::new() };
        let mut next: Vec<String> = rising.iter().filter(|id| !self.window.holds(id)).cloned().collect();
        // The budget counts those that Azure shows as down. One that is about to be would be left out of that sum.
        if rising.iter().all(|id| run.ledger.get(id).is_none_or(|entry| entry.ailment().is_some())) {
            let mut queue = Survey::new(run).queue_without(rising);
            let free = queue.batch_size.saturating_sub(rising.len()).min(places_ahead(run, lane, rising));
            next.extend(queue.next_batch(free).into_iter().map(str::to_owned));
        }
        let wanted = owed_work(run, &next);
        let is_usual = |(id, work): &(String, Work)| {
            matches!(work, Work::Upgrade | Work::Reimage) && run.moves.trouble(id).is_none()
        };
        if wanted.iter().all(is_usual) && may_slide(run) { wanted } else { Vec::new() }
    }

    /// Gives a landing if Azure has not simply accepted every order.
    async fn send(
        &mut self,
        run: &mut Run,
        permit: Permit,
        wanted: &[(String, Work)],
        members: &mut Vec<String>,
    ) -> Result<Option<Landing>, Cause> {
        let followers: Vec<String> = permit.iter().filter(|id| !members.contains(id)).cloned().collect();
        if !followers.is_empty() {
            members.extend(followers);
            count_batches(run, members);
        }
        for work in [Work::Reimage, Work::Upgrade] {
            let permit = permit.clone().narrowed(|id| wanted.iter().any(|(it, owed)| it == id && *owed == work));
            if !permit.is_empty() {
                let company = if self.window.is_empty() { Company::Alone } else { Company::Overlapping };
                match work::send(run, work, permit, company).await? {
                    Dispatch::Accepted(order) => self.window.add(run, *order),
                    Dispatch::Over(landing) => return Ok(Some(landing)),
                }
            }
        }
        Ok(None)
    }

    /// Waits for the next look, unless the last order ends first.
    async fn wait(&mut self, run: &mut Run, members: &mut Vec<String>, doing: &mut String) -> Result<Outcome, Cause> {
        doing.clone_from(&self.window.doing().unwrap_or_default());
        let look_at = run.now + self.interval(run, members);
        let ended = self.window.await_only_order(run, look_at).await?;
        let outcome = self.after(run, ended, members);
        Ok(outcome.unwrap_or_else(|| self.look_after(look_at.saturating_sub(run.now), run, members)))
    }

    /// What follows from the end of an order, unless sliding simply goes on.
    fn after(&mut self, run: &Run, ended: Option<Landing>, members: &mut Vec<String>) -> Option<Outcome> {
        match ended? {
            Landing::Done if !self.window.is_empty() || self.expects_free_places(run, members) => None,
            Landing::Done => Some(Outcome::Ended(Landing::Done)),
            landing @ Landing::Unclear(_) => Some(self.give_up(run, landing, members)),
        }
    }

    /// From now on batches go whole. The members that Azure has not begun on go back to the queue. If that is all of
    /// them they stay, so that `roll` sees a batch that came to nothing, and does not count it.
    fn give_up(&mut self, run: &Run, landing: Landing, members: &mut Vec<String>) -> Outcome {
        self.course = Course::GivenUp;
        if members.iter().any(|id| run.moves.has_begun(id)) {
            members.retain(|id| run.moves.has_begun(id));
        }
        Outcome::Ended(landing)
    }

    fn expects_free_places(&self, run: &Run, members: &[String]) -> bool {
        self.is_uneven && matches!(&self.course, Course::Along(lane) if places_ahead(run, lane, members) > 0)
    }

    /// No look may come sooner than `READ_LAG` after an order, so that is as quick as sliding gets.
    fn interval(&self, run: &Run, members: &[String]) -> Duration {
        let haste = if self.expects_free_places(run, members) { WATCH - READ_LAG } else { Duration::ZERO };
        pace_of_watch(run).saturating_sub(haste)
    }

    /// Only a look at every instance can permit the next order.
    fn look_after(&self, delay: Duration, run: &Run, members: &[String]) -> Outcome {
        let awaited = members.iter().cloned().collect();
        Outcome::Then(match self.expects_free_places(run, members) {
            true => Then::SweepAfter(delay, awaited),
            false => Then::Watch(delay, awaited),
        })
    }
}

/// A hook runs for a whole batch at once. Running it again for every few instances would cost more than sliding saves.
fn may_slide(run: &Run) -> bool {
    let (goal, leg) = (&run.leg.goal, &run.leg);
    let Some(policy) = goal.strategy().policy() else { return false };
    let has_barriers = !policy.pause.is_zero() || policy.checks.before_instance || policy.checks.after_instance;
    let is_in_place = goal.mode == Mode::Manual && goal.recreation.is_none();
    is_in_place && !has_barriers && run.ledger.has_proof() && !leg.is_overtaken
}

/// How many instances may follow the `rising` ones before a stage or the hold. None may once the `lane` has ended.
fn places_ahead(run: &Run, lane: &Lane, rising: &[String]) -> usize {
    if !may_slide(run) {
        return 0;
    }
    let (ledger, goal, queue) = (&run.ledger, &run.leg.goal, Survey::new(run).queue_without(rising));
    let has_lost_surge = run.leg.has_surged && queue.reserve == Reserve::Budget;
    if has_lost_surge || queue.batch_size < 2 || queue.canaries > 0 || !queue.follows_in(lane, run.is_trying()) {
        return 0;
    }
    let is_yet_to_count = |id: &&String| ledger.get(id).is_some_and(|it| it.stays() && !ledger.has_everything(it));
    let reached = ledger.share().0 + rising.iter().filter(is_yet_to_count).count();
    let stages = ledger.stages_ahead(&goal.stages).into_iter().map(|(size, _)| size);
    let barriers = stages.chain(ledger.hold(&goal.limits()));
    barriers.map(|size| size.saturating_sub(reached)).fold(queue.len(), usize::min)
}

/// Events go on counting batches: the number rises each time that a batch's worth of instances has been started.
fn count_batches(run: &mut Run, members: &[String]) {
    let mut queue = Survey::new(run).queue_without(members);
    queue.suppose_recovery();
    let left = queue.sizes().len();
    run.leg.batch = run.leg.batch.map(|(number, total)| (number.max(total.saturating_sub(left)), total));
}
