//! Once every check has passed: who is moved next, or how the rollout ends.

use std::collections::BTreeSet;

use super::queue::{Queue, Reserve};
use super::{Succession, Turn};
use crate::facts::Ailment;
use crate::gate::{Origin, unearned_room};
use crate::ledger::{Blame, Condition, Entry, Reason, Standing, Work};
use crate::machine::Run;
use crate::machine::pace::LONGEST_REPAIR;
use crate::machine::{Cause, Direction, Fault};
use crate::moves::Survey;
use crate::plan::Selection;
use crate::report::wording;

/// New instances that keep being scaled in or evicted are built this many times over, and no more.
const MOST_FUTILE_BUILDS: usize = 2;

pub(crate) struct Admission {
    pub selection: Selection,
    /// `before_instance` has failed, so no further batch may start.
    pub failed_drain: Option<Cause>,
}

pub(crate) enum Choice {
    Start(Vec<String>),
    /// Build this many instances beside the old ones that they are to replace.
    Build(usize),
    /// Delete these, which ends the batch that built their successors.
    Swap(Vec<String>),
    /// These instances may yet recover, and are given the time to.
    Await(Vec<(String, Ailment)>),
    AwaitProtected(Vec<String>),
    Obstructed(Obstacle),
    Fail(Cause),
    Finish,
}

/// The rollout fails for this `cause`, unless the `awaited` instances change in time.
pub(crate) struct Obstacle {
    pub cause: Cause,
    pub awaited: BTreeSet<String>,
}

impl Admission {
    pub fn new(selection: Selection) -> Self {
        Self { selection, failed_drain: None }
    }

    pub fn choose(&self, run: &mut Run) -> Choice {
        if let Some(cause) = self.failed_drain.clone() {
            return Choice::Fail(cause);
        }
        let survey = Survey::new(run);
        let mut queue = survey.queue();
        match self.selection {
            _ if run.leg.is_overtaken && queue.is_empty() => return conclude_overtaken(run, &survey),
            // All that can be waiting then is a second try, which decides what becomes of the change.
            _ if run.leg.is_overtaken => {}
            Selection::Down if !queue.next_is_down() => return self.conclude(run),
            Selection::Harmed if !queue.next_is_harmed() => return Choice::Finish,
            // A canary that was built first must take its place now, or it would use up the room for the higher count.
            Selection::First if survey.succession().is_some_and(|it| it.has_lent_room()) => {}
            Selection::First if !queue.next_is_harmed() && !run.lacks_proof() => return Choice::Finish,
            _ => {}
        }
        if queue.is_empty() {
            let protected: Vec<String> = survey.protected().into_iter().map(str::to_owned).collect();
            let waits = !is_held(run)
                && run.moves.may_wait_for_protected(&protected, run.leg.goal.limits().wait_for_protected, run.now);
            return if waits { Choice::AwaitProtected(protected) } else { self.conclude(run) };
        }
        if run.leg.has_surged && queue.reserve == Reserve::Budget && queue.has_healthy() && !queue.next_is_down() {
            let cause = without_extras(run);
            return if run.is_being_replaced() { obstructed(cause, &[]) } else { Choice::Fail(cause) };
        }
        // Work in place on new instances comes first, because it is a second try and decides what becomes of the change.
        if let Some(succession) = survey.succession() {
            queue = survey.queue_for(|work| work != Work::Recreate);
            if queue.is_empty() {
                return choose_turn(run, succession);
            }
        }
        let (mut batch, mut room) = (queue.next_batch(usize::MAX), unearned_room(run).unwrap_or(usize::MAX));
        let is_within_budget = !batch.is_empty();
        batch.retain(|id| match run.ledger.get(id) {
            Some(entry) if self.selection == Selection::Down => entry.ailment().is_some(),
            Some(entry) if Origin::of(entry) == Origin::Taken && !run.moves.has_begun(id) => {
                room.checked_sub(1).map(|left| room = left).is_some()
            }
            _ => true,
        });
        if !batch.is_empty() {
            return Choice::Start(batch.into_iter().map(str::to_owned).collect());
        }
        let ailing = survey.ailing();
        if is_within_budget && self.selection != Selection::Down {
            return if ailing.is_empty() && !run.is_being_replaced() {
                Choice::Fail(untried(run))
            } else {
                obstructed(untried(run), &ailing)
            };
        }
        let evidence = run.leg.last_setback.iter().cloned().collect();
        obstructed(Cause { evidence, ..over_budget(run, &queue, &ailing) }, &ailing)
    }

    /// No batch is left. Instances that were sick before get their time to recover, though they need not.
    fn conclude(&self, run: &Run) -> Choice {
        let (goal, survey) = (&run.leg.goal, Survey::new(run));
        let is_early = is_early(run);
        let convalescent = survey.convalescent();
        if is_early && !convalescent.is_empty() && (goal.strategy().is_gated() || self.selection == Selection::Down) {
            return awaiting(&convalescent);
        }
        if run.is_trying() && run.may_get_stale_successor() && run.now.saturating_sub(run.work_ended) < LONGEST_REPAIR {
            return Choice::Await(Vec::new());
        }
        let has_unread = run.ledger.movable().any(|(_, entry)| entry.condition == Condition::Unread);
        if self.selection == Selection::Down || has_unread {
            return Choice::Finish;
        }
        let (set_aside, ailing) = (survey.set_aside(), survey.ailing());
        if !set_aside.is_empty() && self.selection == Selection::Everyone && !is_held(run) {
            let setback = run.leg.last_setback.as_deref().unwrap_or("");
            let text = format!("{} {setback}", wording::ailments(&set_aside, "", ""));
            return Choice::Fail(Cause::new(Fault::Unreachable, text.trim_end().to_owned()));
        }
        // A rollback has done its job once the instances are back, even if they are as ill as they were before.
        let is_forward = run.leg.direction == Direction::Forward;
        let is_unproven = is_forward && run.ledger.standing(goal.stance) == Standing::Unfinished(Reason::Unproven);
        if is_unproven
            || (run.lacks_proof() && !ailing.is_empty() && !is_held(run) && run.leg.promise.tends_instances())
        {
            let text = format!("No instance is healthy on the change. {}", wording::ailments(&ailing, "still ", ""));
            let cause = Cause::new(Fault::Unproven, text);
            return match ailing.iter().any(|(_, ailment)| ailment.is_passing()) {
                _ if is_early => awaiting(&ailing),
                true => obstructed(cause, &ailing),
                false => Choice::Fail(cause),
            };
        }
        if run.is_trying() { conclude_trial(run, &ailing) } else { Choice::Finish }
    }
}

fn choose_turn(run: &Run, mut succession: Succession<'_>) -> Choice {
    let (survey, progress) = (Survey::new(run), &run.leg.recreation);
    let (ailing, owned) = (survey.ailing(), |ids: Vec<&str>| ids.into_iter().map(str::to_owned).collect());
    let is_futile = progress.futile_builds >= MOST_FUTILE_BUILDS && progress.unbuilt <= Some(succession.unbuilt());
    let serving = |ids: &[&str]| {
        ids.iter().filter_map(|id| run.ledger.get(id)).filter(|it| Origin::of(it) == Origin::Taken).count()
    };
    let cause = match succession.next_turn() {
        Turn::Done => return Choice::Finish,
        Turn::Swap(old) => return Choice::Swap(owned(old)),
        Turn::Build(count) if !is_futile => return Choice::Build(count),
        Turn::Vacate(old) if unearned_room(run).is_none_or(|room| serving(&old) <= room) => {
            return Choice::Start(owned(old));
        }
        Turn::Build(_) if !run.lacks_proof() => without_extras(run),
        Turn::Build(_) | Turn::Vacate(_) | Turn::AwaitProof => untried(run),
        Turn::AwaitBudget => over_budget(run, &survey.queue(), &ailing),
        Turn::NoRoom => {
            let text = format!("The count is now {}, which leaves no room for the surge.", run.ledger.count());
            Cause::new(Fault::Surge, text)
        }
    };
    // The list lags behind the count, so the instances that seem to need successors may be on their way out.
    if run.ledger.count() == 0 {
        return obstructed(cause, &ailing);
    }
    if ailing.is_empty() && !run.is_being_replaced() { Choice::Fail(cause) } else { obstructed(cause, &ailing) }
}

/// Whether the instances that were moved last still have time to become healthy.
fn is_early(run: &Run) -> bool {
    run.now.saturating_sub(run.work_ended) < run.patience()
}

/// Instances that we have moved get their time to come up, so that they can be put back into service.
fn conclude_overtaken(run: &Run, survey: &Survey<'_>) -> Choice {
    let mut rising = survey.ailing();
    rising.retain(|(id, ailment)| ailment.is_passing() && run.moves.has_begun(id));
    if !rising.is_empty() && is_early(run) {
        return awaiting(&rising);
    }
    Choice::Fail(Cause::new(Fault::Stale, "Someone else changed the set's model during this apply.".to_owned()))
}

/// What stands between a model on trial and a green end, besides the checks.
fn conclude_trial(run: &Run, ailing: &[(&str, Ailment)]) -> Choice {
    let (cohorts, inquest) = (&run.leg.cohorts, run.inquest());
    let soak = run.leg.goal.limits().soak;
    let unacquitted = inquest.unacquitted(soak);
    let has_heir = |zone: &Option<String>| cohorts.witnesses().any(|(subject, _)| subject.zone == *zone);
    if let Some(last_seen) = unacquitted.iter().map(|(_, subject)| subject.read_at).max() {
        let may_be_replaced = run.is_being_replaced() && run.now.saturating_sub(last_seen) < LONGEST_REPAIR;
        return match may_be_replaced || unacquitted.iter().all(|(_, subject)| has_heir(&subject.zone)) {
            true => Choice::Await(Vec::new()),
            false => Choice::Fail(inquest.cause(std::iter::empty())),
        };
    }
    let has_lost_all = run.ledger.entries().next().is_none() && run.leg.goal.staying > 0;
    // Failing a create taints the set, which an eviction gives no reason for.
    let is_evicted =
        run.leg.goal.is_new_set() && run.ledger.entries().any(|(_, it)| it.condition == Condition::Evicted);
    // An instance that is healthy on the change now, and has given no proof, keeps lapsing.
    let has_had_it = cohorts.departed().next().is_some() || run.ledger.witnesses().next().is_some();
    if run.lacks_proof() && !is_evicted && (has_lost_all || has_had_it) {
        return if run.is_being_replaced() { obstructed(untried(run), &[]) } else { Choice::Fail(untried(run)) };
    }
    // Only an instance that was ill before the first write is excused. One that fell ill later, but before the change
    // reached it, cannot speak against the change. Yet the apply has not brought it through, so it is not green.
    let fell_ill = |(id, _): &&(&str, Ailment)| {
        let is_excused = |entry: &Entry| entry.blame == Blame::Excused && entry.is_sick() && !entry.is_off();
        run.ledger.get(id).is_some_and(is_excused) && run.well_before.contains(*id)
    };
    let fallen: Vec<_> = ailing.iter().filter(fell_ill).copied().collect();
    if fallen.is_empty() {
        return Choice::Finish;
    }
    let text = wording::ailments(&fallen, "still ", ", having fallen ill during this apply, before the change came");
    Choice::Fail(Cause::new(Fault::Outage, text))
}

/// The failure of a surge whose count someone has lowered. An extra instance may then have taken another's place.
fn without_extras(run: &Run) -> Cause {
    let text = "The extra instances are gone, perhaps scaled in, so taking another would leave the set short.";
    Cause::new(Fault::Surge, format!("{text} {}", deletions(run)).trim_end().to_owned())
}

fn deletions(run: &Run) -> String {
    wording::stories(run.deleted().map(|id| (id, "deleted during this apply".to_owned())))
}

/// The failure of a rollout that is left with no instance to show that the change works.
fn untried(run: &Run) -> Cause {
    let departed: Vec<&str> = run.leg.cohorts.departed().map(|(id, _)| id).collect();
    let why = match departed.is_empty() {
        true if run.well_before.is_empty() && run.down_before.is_empty() && run.ledger.entries().next().is_none() => {
            "The set has no instances left, because someone else has deleted them.".to_owned()
        }
        true if run.ledger.entries().next().is_none() => {
            let all = wording::instances(run.well_before.union(&run.down_before).map(String::as_str));
            format!("The set has no instances left, because someone else has scaled it in or deleted {all}.")
        }
        true => wording::ailments(&Survey::new(run).ailing(), "", ""),
        false => {
            let story = "deleted, evicted or protected by someone else before the soak was over";
            wording::stories(departed.into_iter().map(|id| (id, story.to_owned())))
        }
    };
    Cause::new(Fault::Untried, format!("Nothing has tried the change for a whole soak. {why}").trim_end().to_owned())
}

/// If every instance is protected, 0 of 0 have the change, which would satisfy any hold. Nothing has tried it, so that
/// is not a hold.
fn is_held(run: &Run) -> bool {
    let (having, total) = run.ledger.share();
    total > 0 && run.ledger.hold(&run.leg.goal.limits()).is_some_and(|hold| having >= hold)
}

fn awaiting(ailing: &[(&str, Ailment)]) -> Choice {
    Choice::Await(ailing.iter().map(|(id, ailment)| ((*id).to_owned(), *ailment)).collect())
}

fn obstructed(cause: Cause, awaited: &[(&str, Ailment)]) -> Choice {
    Choice::Obstructed(Obstacle { cause, awaited: awaited.iter().map(|(id, _)| (*id).to_owned()).collect() })
}

fn over_budget(run: &Run, queue: &Queue<'_>, ailing: &[(&str, Ailment)]) -> Cause {
    let mut down = wording::ailments(ailing, "", "");
    if queue.vacancies > 0 {
        let lacking = wording::count(queue.vacancies, "instance");
        down = format!("{down} The set lacks {lacking} of its count. {}", deletions(run));
    }
    let down = down.trim();
    if queue.reserve == Reserve::Surge {
        return Cause::new(Fault::Budget, format!("{down} No healthy extra instance is free to stand in for another."));
    }
    let enough = (100 * (queue.down() + 1)).div_ceil(queue.in_service.max(1)).min(100);
    let text = format!(
        "{down} max_unhealthy_percent allows {} down at once, so no batch can start. It would at {enough}.",
        queue.budget,
    );
    Cause::new(Fault::Budget, text)
}
