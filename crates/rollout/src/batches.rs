//! Our own batches: look, gate, choose, send, and look again until nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::batch_request::{BatchRequest, Landing};
use crate::fleet::{Mode, UpgradeStatus, Who};
use crate::gate::{Gate, Verdict, shut};
use crate::ledger::{Condition, Reason, Standing, Work};
use crate::pace::{HEALTH_LAG, Rhythm, UPGRADE_POLL};
use crate::program::Selection;
use crate::queue::Queue;
use crate::run::{Run, Sweep};
use crate::step::{Action, Answer, Cause, Fault, Next};
use crate::survey::Survey;
use crate::wording;

const LOOK: Duration = Duration::from_secs(5);

pub(crate) struct Batches {
    selection: Selection,
    batch: Batch,
    gate: Gate,
    upgrades: Rhythm,
    reimages: Rhythm,
    health: Rhythm,
}

enum Batch {
    /// No batch is open. The next look decides whether one may be.
    Choosing,
    /// The members are chosen, but Azure refuses work on a set while a rolling upgrade of its own is running.
    Clearing { members: Vec<String> },
    /// Each member gets its upgrade, its reimage and its start, as far as it needs them.
    Working { members: Vec<String>, request: BatchRequest },
    /// The batch stays open until the gate does.
    Judging { members: Vec<String> },
}

/// What a look calls for.
enum Choice {
    Start(Vec<String>),
    Wait(Verdict),
    Finish,
}

impl Batches {
    pub fn new(selection: Selection) -> Self {
        let (upgrades, reimages, health) = Default::default();
        Self { selection, batch: Batch::Choosing, gate: Gate::default(), upgrades, reimages, health }
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        let (batch, next) = match (std::mem::replace(&mut self.batch, Batch::Choosing), answer) {
            (_, None) => {
                self.health.start(run.now);
                let who = if run.sweep == Sweep::Current { Who::Nobody } else { Who::Everyone };
                (Batch::Choosing, run.look(Duration::ZERO, who))
            }
            (Batch::Working { members, request }, Some(answer)) => self.work(run, members, request, answer),
            (Batch::Choosing, Some(Answer::Fleet(_))) => self.judge(run, Vec::new()),
            (Batch::Judging { members }, Some(Answer::Fleet(_))) => self.judge(run, members),
            (Batch::Clearing { members }, Some(Answer::Upgrade { latest, .. })) => {
                if latest.is_some_and(|upgrade| upgrade.status == UpgradeStatus::Running) {
                    (Batch::Clearing { members: Vec::new() }, Next::Ask(UPGRADE_POLL, Action::ReadUpgrade))
                } else if members.is_empty() {
                    run.note_end_of_order(true);
                    (Batch::Choosing, run.look(Duration::ZERO, Who::Everyone))
                } else {
                    self.open(run, members)
                }
            }
            (batch, Some(other)) => (batch, Next::refused("read the scale set's instances", other)),
        };
        self.batch = batch;
        next
    }

    pub fn may_have_landed(&self, run: &mut Run) {
        if let Batch::Working { request, .. } = &self.batch {
            request.may_have_landed(run);
        }
    }

    pub fn doing(&self) -> String {
        match (&self.batch, &self.gate.waiting_for) {
            (Batch::Working { request, .. }, _) => request.doing(),
            (_, Some(reason)) => format!("waiting for healthy instances. {reason}"),
            (_, None) => "checking the instances".to_owned(),
        }
    }

    fn work(
        &mut self,
        run: &mut Run,
        members: Vec<String>,
        mut request: BatchRequest,
        answer: Answer,
    ) -> (Batch, Next) {
        let rhythm = if request.work == Work::Reimage { &mut self.reimages } else { &mut self.upgrades };
        let delay = match request.decide(run, rhythm, answer) {
            Landing::NotYet(next) => return (Batch::Working { members, request }, next),
            Landing::Unclear(delay) => delay,
            Landing::Done => match next_request(run, &members) {
                Some(request) => return send(members, request),
                None if run.ledger.has_health_source() => self.health.start(run.now).max(HEALTH_LAG),
                None => self.health.start(run.now),
            },
        };
        let next = wait_for(run, delay, members.iter().cloned().collect());
        // A request that never arrived opened no batch. The next one goes through the gate again.
        if !members.iter().any(|id| Work::IN_ORDER.iter().any(|work| run.leg.has_sent(id, *work))) {
            run.leg.batch = run.leg.batch.map(|(number, total)| (number - 1, total)).filter(|(number, _)| *number > 0);
            return (Batch::Choosing, next);
        }
        (Batch::Judging { members }, next)
    }

    fn judge(&mut self, run: &mut Run, members: Vec<String>) -> (Batch, Next) {
        if let Some(cause) = staleness(run) {
            return (Batch::Choosing, Next::Failed(cause));
        }
        let is_busy = |id: &String| run.ledger.get(id).is_some_and(|record| record.is_busy());
        if let Some(request) = next_request(run, &members).filter(|_| !members.iter().any(is_busy)) {
            return send(members, request);
        }
        let choice = self.choose(run, &members);
        let unchanged =
            |members: Vec<String>| if members.is_empty() { Batch::Choosing } else { Batch::Judging { members } };
        let pause = run.leg.goal.limits().pause;
        match choice {
            Choice::Wait(Verdict::Failed(cause)) => (unchanged(members), Next::Failed(cause)),
            Choice::Wait(Verdict::Shut(awaited)) => {
                (unchanged(members), wait_for(run, self.health.again(run.now).max(LOOK), awaited))
            }
            Choice::Start(_) if !members.is_empty() && !pause.is_zero() => {
                run.sweep = Sweep::Outdated;
                (Batch::Choosing, run.look(pause, Who::Everyone))
            }
            // Going on is a decision about every instance, and the last looks have read only some.
            _ if run.sweep == Sweep::Outdated => (unchanged(members), run.look(Duration::ZERO, Who::Everyone)),
            Choice::Start(members) if run.leg.goal.mode == Mode::Manual => self.open(run, members),
            Choice::Start(members) => (Batch::Clearing { members }, Next::now(Action::ReadUpgrade)),
            Choice::Finish | Choice::Wait(Verdict::Open) => (Batch::Choosing, Next::Finished),
        }
    }

    fn choose(&mut self, run: &Run, members: &[String]) -> Choice {
        let (survey, timeout) = (Survey::new(run), run.leg.goal.limits().health_timeout);
        if let Some(fleet) = run.seen.as_ref().filter(|fleet| fleet.is_missing_instances()) {
            let text = format!("Azure lists none of the set's {} instances.", fleet.capacity);
            return Choice::Wait(self.gate.stuck(Cause::new(Fault::Request, text), &[], timeout, run.now));
        }
        let mut blockers = survey.blockers();
        // Even a member whose health is not judged must be through its work.
        let at_work = survey.ailing().into_iter().filter(|(id, _)| members.iter().any(|member| member == id));
        let at_work: Vec<_> = at_work
            .filter(|each| run.ledger.get(each.0).is_some_and(|it| it.is_busy()) && !blockers.contains(each))
            .collect();
        blockers.extend(at_work);
        if let verdict @ (Verdict::Shut(_) | Verdict::Failed(_)) = self.gate.judge(&blockers, timeout, run.now) {
            return Choice::Wait(verdict);
        }
        let mut queue = survey.queue();
        if queue.is_empty() || (self.selection == Selection::Down && !queue.next_is_down()) {
            return self.conclude(run, &survey);
        }
        let mut batch = queue.next_batch();
        if self.selection == Selection::Down {
            batch.retain(|id| run.ledger.get(id).is_some_and(|record| record.ailment().is_some()));
        }
        if batch.is_empty() {
            let ailing = survey.ailing();
            return Choice::Wait(self.gate.stuck(over_budget(&queue, &ailing), &ailing, timeout, run.now));
        }
        Choice::Start(batch.into_iter().map(str::to_owned).collect())
    }

    /// No batch is left. Instances that were sick before get their time to recover, though they need not.
    fn conclude(&mut self, run: &Run, survey: &Survey<'_>) -> Choice {
        let (goal, timeout) = (&run.leg.goal, run.leg.goal.limits().health_timeout);
        let is_early = run.now.saturating_sub(run.work_ended) < timeout;
        let convalescent = survey.convalescent();
        if is_early && !convalescent.is_empty() && (goal.strategy().is_gated() || self.selection == Selection::Down) {
            self.gate.waiting_for = Some(wording::ailments(&convalescent, "still ", ""));
            return Choice::Wait(shut(&convalescent));
        }
        let (set_aside, ailing) = (survey.set_aside(), survey.ailing());
        let has_unread = run.ledger.movable().any(|(_, record)| record.condition == Condition::Unread);
        let (fault, text) = match run.ledger.standing(goal.stance) {
            _ if self.selection == Selection::Down || has_unread => return Choice::Finish,
            _ if !set_aside.is_empty() => {
                let text = format!(
                    "{} {}",
                    wording::ailments(&set_aside, "", ""),
                    run.leg.last_setback.as_deref().unwrap_or("")
                );
                (Fault::Unreachable, text.trim_end().to_owned())
            }
            Standing::Unfinished(Reason::Unproven) if is_early => return Choice::Wait(shut(&ailing)),
            Standing::Unfinished(Reason::Unproven) => {
                let text = format!("No instance is healthy. {}", wording::ailments(&ailing, "still ", ""));
                if ailing.iter().any(|(_, ailment)| ailment.is_passing()) {
                    return Choice::Wait(self.gate.stuck(Cause::new(Fault::Unproven, text), &ailing, timeout, run.now));
                }
                (Fault::Unproven, text)
            }
            _ => return Choice::Finish,
        };
        Choice::Wait(Verdict::Failed(Cause::new(fault, text)))
    }

    fn open(&mut self, run: &mut Run, members: Vec<String>) -> (Batch, Next) {
        let Some(request) = next_request(run, &members) else {
            return (Batch::Choosing, run.look(LOOK, Who::Everyone));
        };
        let done = run.leg.batch.map_or(0, |(number, _)| number);
        run.leg.batch = Some((done + 1, done + Survey::new(run).queue().sizes().len()));
        self.gate = Gate::default();
        send(members, request)
    }
}

fn send(members: Vec<String>, request: BatchRequest) -> (Batch, Next) {
    let next = Next::now(Action::Send(request.order()));
    (Batch::Working { members, request }, next)
}

/// Looks again at only the instances that are awaited.
fn wait_for(run: &mut Run, delay: Duration, awaited: BTreeSet<String>) -> Next {
    run.sweep = Sweep::Outdated;
    run.look(delay, Who::These(awaited))
}

/// The first work that any of `members` still needs, for all of them that need it.
fn next_request(run: &Run, members: &[String]) -> Option<BatchRequest> {
    let survey = Survey::new(run);
    let records = members.iter().filter_map(|id| Some((id.as_str(), run.ledger.get(id).filter(|it| !it.protected)?)));
    let owed: Vec<_> = records.filter_map(|(id, record)| Some((survey.next_work(id, record)?, id, record))).collect();
    let work = owed.iter().map(|(work, ..)| *work).min()?;
    Some(BatchRequest::new(work, owed.into_iter().filter(|each| each.0 == work).map(|(_, id, record)| (id, record))))
}

/// Why the next batch would deliver what no plan has shown.
fn staleness(run: &Run) -> Option<Cause> {
    let text = match Survey::new(run).beyond_promise() {
        _ if run.ledger.has_unnamed_drift() => "Someone else changed the set's model during this apply.".to_owned(),
        Some((id, _)) => format!("Moving instance {id} would now cost it a disk, which the plan did not forecast."),
        None => return None,
    };
    Some(Cause::new(Fault::Stale, text))
}

fn over_budget(queue: &Queue<'_>, ailing: &[(&str, crate::fleet::Ailment)]) -> Cause {
    let enough = (100 * (queue.down() + 1)).div_ceil(queue.in_service.max(1)).min(100);
    let text = format!(
        "{} max_unhealthy_percent allows {} down at once, so no batch can start. It would at {enough}.",
        wording::ailments(ailing, "", ""),
        queue.budget,
    );
    Cause::new(Fault::Budget, text)
}
