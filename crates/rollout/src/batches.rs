//! Our own batches: look, gate, choose, send, and look again until nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::batch_request::{BatchRequest, Landing};
use crate::fleet::{Mode, UpgradeStatus, Who};
use crate::gate::{Gate, Verdict, shut};
use crate::hooks::{self, Drain};
use crate::ledger::{Condition, Event, Reason, Standing, Work};
use crate::pace::{HEALTH_LAG, READS_AT_ONCE, Rhythm, UPGRADE_POLL};
use crate::program::Selection;
use crate::progress::Activity;
use crate::queue::{Queue, Reserve};
use crate::run::{Run, Sweep};
use crate::soak::Soak;
use crate::step::{Action, Answer, Cause, Direction, Fault, Hook, HookFailure, Next};
use crate::survey::Survey;
use crate::wording;

const LOOK: Duration = Duration::from_secs(5);
const PROTECTION_POLL: Duration = Duration::from_secs(30);

pub(crate) struct Batches {
    selection: Selection,
    batch: Batch,
    gate: Gate,
    /// No batch starts while there is one.
    soak: Option<Soak>,
    /// `before_instance` has failed for part of the batch. The rest is seen through first, or it would stay drained.
    failed_drain: Option<Cause>,
    upgrades: Rhythm,
    reimages: Rhythm,
    health: Rhythm,
}

enum Batch {
    /// No batch is open. The next look decides whether one may be.
    Choosing,
    /// The members are chosen, but Azure refuses work on a set while a rolling upgrade of its own is running.
    Clearing {
        members: Vec<String>,
    },
    Draining {
        members: Vec<String>,
        drain: Drain,
    },
    /// A drain can take long, so another look comes before the work.
    Drained {
        members: Vec<String>,
    },
    /// Each member gets its upgrade, its reimage and its start, as far as it needs them.
    Working {
        members: Vec<String>,
        request: BatchRequest,
    },
    /// The batch stays open until the gate does.
    Judging {
        members: Vec<String>,
    },
    /// `after_instance` is running for the instances that have turned healthy.
    Verifying {
        members: Vec<String>,
        instances: Vec<String>,
    },
}

/// What a look calls for.
enum Choice {
    Start(Vec<String>),
    Wait(Verdict),
    Verify(Vec<String>),
    /// Nothing is wrong, and these instances are to be looked at again after this long.
    Watch(Activity, Duration, BTreeSet<String>),
    /// The same, where that look ends a soak and so should show everyone.
    EndSoak(Activity, Duration, BTreeSet<String>),
    Finish,
}

impl Batches {
    pub fn new(selection: Selection) -> Self {
        let (upgrades, reimages, health) = Default::default();
        let (batch, gate) = (Batch::Choosing, Gate::default());
        Self { selection, batch, gate, soak: None, failed_drain: None, upgrades, reimages, health }
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        let (batch, next) = match (std::mem::replace(&mut self.batch, Batch::Choosing), answer) {
            (_, None) => {
                self.health.start(run.now);
                let who = if run.sweep == Sweep::Current { Who::Nobody } else { Who::Everyone };
                (Batch::Choosing, run.look(Duration::ZERO, who))
            }
            (Batch::Working { members, request }, Some(answer)) => self.work(run, members, request, answer),
            (Batch::Choosing, Some(Answer::Fleet(_) | Answer::Alerts(_))) => self.judge(run, Vec::new()),
            (Batch::Judging { members }, Some(Answer::Fleet(_) | Answer::Alerts(_))) => self.judge(run, members),
            (Batch::Draining { members, drain }, Some(Answer::HookFailures(failures))) => {
                self.drained(run, members, &drain, &failures)
            }
            (Batch::Drained { members }, Some(Answer::Fleet(_))) => match (staleness(run), next_request(run, &members))
            {
                (Some(cause), _) => (Batch::Choosing, Next::Failed(cause)),
                (None, Some(request)) => send(members, request),
                (None, None) => self.judge(run, members),
            },
            (Batch::Verifying { members, instances }, Some(Answer::HookFailures(failures))) => {
                let failure = hooks::verify(run, &instances, &failures);
                (unchanged(members), failure.map_or_else(|| sweep(run, Duration::ZERO), Next::Failed))
            }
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
            (batch, Some(other)) => (batch, Next::refused("check the instances", other)),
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
            (Batch::Draining { drain, .. }, _) => drain.doing(),
            (Batch::Verifying { instances, .. }, _) => {
                format!("running after_instance for {}", wording::instances(instances.iter().map(String::as_str)))
            }
            (_, Some(reason)) => format!("waiting for healthy instances. {reason}"),
            (_, None) if self.soak.is_some() => "soaking the instances that have the change".to_owned(),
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
        let awaited = members.iter().cloned().collect();
        let next = match request.decide(run, rhythm, answer) {
            Landing::NotYet(next) => return (Batch::Working { members, request }, next),
            Landing::Unclear(delay) => wait_for(run, delay, awaited),
            Landing::Done => match next_request(run, &members) {
                Some(request) => return send(members, request),
                None if run.ledger.has_health_source() => {
                    sweep_after(run, self.health.start(run.now).max(HEALTH_LAG), &awaited)
                }
                None => wait_for(run, self.health.start(run.now), awaited),
            },
        };
        run.tell(Activity::AwaitingHealth { instances: members.clone() });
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
        let goes_on = matches!(choice, Choice::Start(_) | Choice::Finish | Choice::Wait(Verdict::Open));
        let alerts = run.alerts.as_ref().filter(|_| run.leg.direction == Direction::Forward);
        if let Some(cause) = alerts.and_then(|alerts| alerts.verdict()) {
            return (unchanged(members), Next::Failed(cause));
        }
        let is_deciding = goes_on && run.sweep == Sweep::Current;
        let read = alerts.and_then(|alerts| alerts.read_needed(is_deciding.then_some(run.seen_at), run.now));
        let pause = run.leg.goal.limits().pause;
        match choice {
            Choice::Wait(Verdict::Failed(cause)) => (unchanged(members), Next::Failed(cause)),
            _ if let Some(read) = read => (unchanged(members), Next::now(read)),
            Choice::Wait(Verdict::Shut(awaited)) => {
                if members.is_empty() || self.soak.is_some() {
                    run.tell(Activity::AwaitingHealth { instances: awaited.iter().cloned().collect() });
                }
                (unchanged(members), keep_watch(run, self.health.look_again(run.now), awaited))
            }
            Choice::Verify(instances) => {
                let next = Next::now(Action::RunHook(Hook::After, run.leg.direction, instances.clone()));
                (Batch::Verifying { members, instances }, next)
            }
            // It takes the place of the pause.
            Choice::Watch(activity, delay, watched) => {
                run.tell(activity);
                (Batch::Choosing, keep_watch(run, delay, watched))
            }
            Choice::EndSoak(activity, delay, watched) => {
                run.tell(activity);
                (Batch::Choosing, sweep_after(run, delay, &watched))
            }
            Choice::Start(_) if !members.is_empty() && !pause.is_zero() => {
                run.tell(Activity::Pausing { seconds: pause.as_secs() });
                (Batch::Choosing, sweep(run, pause))
            }
            // Going on is a decision about every instance, and the last looks have read only some.
            _ if run.sweep == Sweep::Outdated => (unchanged(members), sweep(run, Duration::ZERO)),
            Choice::Start(members) if run.leg.goal.mode == Mode::Manual => self.open(run, members),
            Choice::Start(members) => (Batch::Clearing { members }, Next::now(Action::ReadUpgrade)),
            Choice::Finish | Choice::Wait(Verdict::Open) => (Batch::Choosing, Next::Finished),
        }
    }

    fn choose(&mut self, run: &mut Run, members: &[String]) -> Choice {
        if let Some(choice) = self.check_gate(run, members) {
            return choice;
        }
        let survey = Survey::new(run);
        let waits = |id: &&String| run.ledger.get(id).is_some_and(|record| survey.next_work(id, record).is_some());
        run.drained = run.drained.iter().filter(waits).cloned().collect();
        if let Some(cause) = self.failed_drain.clone() {
            return Choice::Wait(Verdict::Failed(cause));
        }
        if let Some(choice) = self.soak_if_due(run) {
            return choice;
        }
        let (survey, timeout) = (Survey::new(run), run.leg.goal.limits().health_timeout);
        let mut queue = survey.queue();
        let is_over = match self.selection {
            Selection::Down => !queue.next_is_down(),
            Selection::Harmed => !queue.next_is_harmed(),
            Selection::First => !queue.next_is_harmed() && run.ledger.first_soak(&run.leg.goal.limits()).is_none(),
            Selection::Everyone => false,
        };
        if is_over && self.selection != Selection::Down {
            return Choice::Finish;
        }
        if queue.is_empty() || is_over {
            let awaited: Vec<String> = survey.protected().into_iter().map(str::to_owned).collect();
            return match !awaited.is_empty() && !is_over && !is_held(run) && run.may_wait_for_protected() {
                true => {
                    Choice::Watch(Activity::AwaitingProtected { instances: awaited }, PROTECTION_POLL, BTreeSet::new())
                }
                false => self.conclude(run, &Survey::new(run)),
            };
        }
        if run.leg.has_surged && queue.reserve == Reserve::Budget && queue.has_healthy() {
            let text = "The extra instances are gone, perhaps scaled in, so taking another would leave the set short.";
            return Choice::Wait(Verdict::Failed(Cause::new(Fault::Surge, text.to_owned())));
        }
        let mut batch = queue.next_batch();
        if self.selection == Selection::Down {
            batch.retain(|id| run.ledger.get(id).is_some_and(|record| record.ailment().is_some()));
        }
        if batch.is_empty() {
            let ailing = survey.ailing();
            let cause =
                Cause { evidence: run.leg.last_setback.iter().cloned().collect(), ..over_budget(&queue, &ailing) };
            return Choice::Wait(self.gate.stuck(cause, &ailing, timeout, run.now));
        }
        Choice::Start(batch.into_iter().map(str::to_owned).collect())
    }

    /// `None` if every instance that answers for the change is healthy and verified.
    fn check_gate(&mut self, run: &Run, members: &[String]) -> Option<Choice> {
        let (survey, timeout) = (Survey::new(run), run.leg.goal.limits().health_timeout);
        if let Some(fleet) = run.seen.as_ref().filter(|fleet| fleet.is_missing_instances()) {
            let text = format!("Azure lists none of the set's {} instances.", fleet.capacity);
            return Some(Choice::Wait(self.gate.stuck(Cause::new(Fault::Request, text), &[], timeout, run.now)));
        }
        let mut blockers = survey.blockers();
        // Even a member whose health is not judged must be through its work.
        let at_work = survey.ailing().into_iter().filter(|(id, _)| members.iter().any(|member| member == id));
        let at_work: Vec<_> = at_work
            .filter(|each| run.ledger.get(each.0).is_some_and(|it| it.is_busy()) && !blockers.contains(each))
            .collect();
        blockers.extend(at_work);
        if let Some(Err(cause)) = self.soak.as_mut().map(|soak| soak.note_break(&blockers)) {
            return Some(Choice::Wait(Verdict::Failed(cause)));
        }
        let verifies = run.leg.goal.strategy().checks().after_instance && run.leg.promise.tends_instances();
        let unverified: Vec<String> =
            run.ledger.unverified().map(|(id, _)| id.to_owned()).filter(|_| verifies).collect();
        match self.gate.judge(&blockers, timeout, run.now) {
            // Those that are well go back into service, whatever becomes of the others.
            _ if !unverified.is_empty() => Some(Choice::Verify(unverified)),
            Verdict::Open => None,
            shut => Some(Choice::Wait(shut)),
        }
    }

    /// Starts, goes on with or ends a soak. `None` if none stands in the way.
    fn soak_if_due(&mut self, run: &mut Run) -> Option<Choice> {
        let Some(length) = Survey::new(run).soak_due().filter(|_| self.selection != Selection::Down) else {
            self.soak = None;
            return None;
        };
        let witnesses: BTreeSet<String> = run.ledger.witnesses().map(|(id, _)| id.to_owned()).collect();
        let soak = self.soak.get_or_insert_with(|| Soak::new(length));
        soak.length = soak.length.max(length);
        let left = soak.note_health(witnesses.clone(), run.now);
        if !left.is_zero() {
            let activity = Activity::Soaking { seconds: soak.length.as_secs() };
            return Some(match soak.interval(witnesses.len(), run.ledger.records().count(), left) {
                interval if interval < left => Choice::Watch(activity, interval, witnesses),
                _ => Choice::EndSoak(activity, left, witnesses),
            });
        }
        self.soak = None;
        run.ledger.record(Event::Soaked);
        None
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
            _ if !set_aside.is_empty() && self.selection == Selection::Everyone && !is_held(run) => {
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
        let Some(drain) = Drain::of(run, members.iter().map(String::as_str)) else { return send(members, request) };
        let next = drain.ask(run);
        (Batch::Draining { members, drain }, next)
    }

    fn drained(
        &mut self,
        run: &mut Run,
        mut members: Vec<String>,
        drain: &Drain,
        failures: &[HookFailure],
    ) -> (Batch, Next) {
        self.failed_drain = drain.conclude(run, failures);
        members.retain(|id| !hooks::has_failed(id, failures));
        match self.failed_drain.take_if(|_| members.is_empty()) {
            Some(cause) => (Batch::Choosing, Next::Failed(cause)),
            None => (Batch::Drained { members }, wait_for(run, Duration::ZERO, BTreeSet::new())),
        }
    }
}

fn unchanged(members: Vec<String>) -> Batch {
    if members.is_empty() { Batch::Choosing } else { Batch::Judging { members } }
}

/// With every instance protected, a hold's share is none of none, and yet nobody has tried the change.
fn is_held(run: &Run) -> bool {
    let (having, total) = run.ledger.share();
    total > 0 && run.ledger.hold(&run.leg.goal.limits()).is_some_and(|hold| having >= hold)
}

/// Looks at every instance.
fn sweep(run: &mut Run, delay: Duration) -> Next {
    run.sweep = Sweep::Outdated;
    run.look(delay, Who::Everyone)
}

/// The same after a wait for `awaited` that should be the last. In a large set the others are read meanwhile, which
/// leaves no reading older than it would be by the end of a sweep that began afterwards.
fn sweep_after(run: &mut Run, delay: Duration, awaited: &BTreeSet<String>) -> Next {
    let mut next = sweep(run, delay);
    if let Next::Ask(_, Action::Look(focus)) = &mut next
        && focus.members.len() > READS_AT_ONCE
    {
        focus.early = &focus.members - awaited;
    }
    next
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

/// The same while we do nothing but wait, which is most of a rollout.
fn keep_watch(run: &mut Run, delay: Duration, awaited: BTreeSet<String>) -> Next {
    run.sweep = Sweep::Outdated;
    run.look(delay, Who::Awaited(awaited))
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
    if queue.reserve == Reserve::Surge {
        let text =
            format!("{} No healthy extra instance is free to stand in for another.", wording::ailments(ailing, "", ""));
        return Cause::new(Fault::Budget, text);
    }
    let enough = (100 * (queue.down() + 1)).div_ceil(queue.in_service.max(1)).min(100);
    let text = format!(
        "{} max_unhealthy_percent allows {} down at once, so no batch can start. It would at {enough}.",
        wording::ailments(ailing, "", ""),
        queue.budget,
    );
    Cause::new(Fault::Budget, text)
}
