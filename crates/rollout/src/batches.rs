//! Our own batches: look, ask the gate, choose, send, and look again until nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::admission::{Admission, Choice, Obstacle};
use crate::batch_request::{BatchRequest, Landing};
use crate::fleet::{Ailment, Mode, UpgradeStatus, Who};
use crate::gate::{self, Drain, Moment, Permit, Refusal, Verdict};
use crate::ledger::Work;
use crate::pace::{
    LONGEST_REPAIR, PROTECTION_POLL, READ_LAG, READS_AT_ONCE, Rhythm, UPGRADE_POLL, soak_interval, watch_interval,
};
use crate::program::Selection;
use crate::progress::Activity;
use crate::run::{Run, Sweep};
use crate::step::{Action, Answer, Cause, Fault, Hook, HookFailure, Next};
use crate::survey::Survey;
use crate::wording;

pub(crate) struct Batches {
    admission: Admission,
    /// The instances of the batch that is open. It stays open until the gate does.
    members: Vec<String>,
    stage: Stage,
    /// What the last look left us waiting for, for the message if time runs out.
    waiting_for: Option<String>,
    /// Since when no batch has been able to start, and how many of the set's instances had been deleted by then.
    obstructed_since: Option<(Duration, usize)>,
    upgrades: Rhythm,
    reimages: Rhythm,
    health: Rhythm,
}

enum Stage {
    /// The next look decides what follows.
    Looking,
    /// These instances are chosen, but Azure refuses work on a set while a rolling upgrade of its own is running.
    Clearing(Vec<String>),
    Draining(Drain),
    /// Each member gets its upgrade, its reimage and its start, as far as it needs them.
    Working(BatchRequest),
    /// `after_instance` is running for the instances that have turned healthy.
    Verifying(Vec<String>),
}

impl Batches {
    pub fn new(selection: Selection) -> Self {
        let (members, waiting_for, obstructed_since, upgrades, reimages, health) = Default::default();
        let (admission, stage) = (Admission::new(selection), Stage::Looking);
        Self { admission, members, stage, waiting_for, obstructed_since, upgrades, reimages, health }
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        match (std::mem::replace(&mut self.stage, Stage::Looking), answer) {
            (_, None) => {
                self.health.start(run.now);
                run.look(Duration::ZERO, if run.is_swept() { Who::Nobody } else { Who::Everyone })
            }
            (Stage::Working(request), Some(answer)) => self.work(run, request, answer),
            (Stage::Looking, Some(Answer::Fleet(_) | Answer::Alerts(_))) => self.judge(run),
            (stage @ (Stage::Draining(_) | Stage::Verifying(_)), Some(Answer::Running)) => {
                self.stage = stage;
                Next::now(Action::PollHook)
            }
            (Stage::Draining(drain), Some(Answer::HookFailures(failures))) => self.drained(run, &drain, &failures),
            (Stage::Verifying(instances), Some(Answer::HookFailures(failures))) => {
                gate::verify(run, &instances, &failures).map_or_else(|| sweep(run, Duration::ZERO), Next::Failed)
            }
            (Stage::Clearing(chosen), Some(Answer::Upgrade { latest, .. })) => {
                if latest.is_some_and(|upgrade| upgrade.status == UpgradeStatus::Running) {
                    self.stage = Stage::Clearing(Vec::new());
                    Next::Ask(UPGRADE_POLL, Action::ReadUpgrade)
                } else if chosen.is_empty() {
                    run.note_end_of_order(true);
                    run.look(Duration::ZERO, Who::Everyone)
                } else {
                    self.open(run, chosen)
                }
            }
            (_, Some(other)) => Next::refused("check the instances", other),
        }
    }

    /// The task has been cut short, and whatever it had under way may or may not have taken effect.
    pub fn may_have_landed(&self, run: &mut Run, sent: bool) {
        match &self.stage {
            Stage::Working(request) if sent => request.may_have_landed(run),
            Stage::Draining(drain) => drain.may_have_drained(run),
            _ => {}
        }
    }

    pub fn doing(&self) -> String {
        match &self.stage {
            Stage::Working(request) => request.doing(),
            Stage::Draining(drain) => drain.doing(),
            Stage::Verifying(instances) => {
                format!("running after_instance for {}", wording::instances(instances.iter().map(String::as_str)))
            }
            Stage::Looking | Stage::Clearing(_) => {
                self.waiting_for.clone().unwrap_or_else(|| "checking the instances".to_owned())
            }
        }
    }

    fn work(&mut self, run: &mut Run, mut request: BatchRequest, answer: Answer) -> Next {
        let rhythm = if request.work == Work::Reimage { &mut self.reimages } else { &mut self.upgrades };
        let awaited = self.members.iter().cloned().collect();
        let next = match request.decide(run, rhythm, answer) {
            Landing::NotYet(next) => {
                self.stage = Stage::Working(request);
                return next;
            }
            Landing::Unclear(delay) => look_at(run, delay, Who::These(awaited)),
            Landing::Done if !owed_work(run, &self.members).is_empty() => {
                return if run.is_trying() { sweep(run, Duration::ZERO) } else { self.go_on(run) };
            }
            Landing::Done if run.ledger.has_health_source() => {
                let delay = self.health.start(run.now).max(run.delays().lag);
                match run.is_trying() && delay > 2 * pace_of_watch(run) {
                    true => keep_watch(run, pace_of_watch(run), awaited),
                    false => sweep_after(run, delay, &awaited),
                }
            }
            Landing::Done => look_at(run, self.health.start(run.now), Who::These(awaited)),
        };
        run.tell(Activity::AwaitingHealth { instances: self.members.clone() });
        // A request that never arrived opened no batch. The next one is chosen afresh.
        if !self.members.iter().any(|id| run.leg.has_worked_on(id)) {
            run.leg.uncount_batch();
            self.members.clear();
        }
        next
    }

    fn judge(&mut self, run: &mut Run) -> Next {
        self.waiting_for = None;
        if let Some((id, _)) = Survey::new(run).beyond_promise().filter(|_| !run.is_overtaken()) {
            let text = format!("Moving instance {id} would now cost it a disk, which the plan did not forecast.");
            return Next::Failed(gate::condemnation(run).unwrap_or(Cause::new(Fault::Stale, text)));
        }
        if let Some(fleet) = run.seen.as_ref().filter(|fleet| fleet.is_missing_instances()) {
            let text = format!("Azure lists none of the set's {} instances.", fleet.capacity);
            let obstacle = Obstacle { cause: Cause::new(Fault::Request, text), awaited: BTreeSet::new() };
            return gate::condemnation(run).map_or_else(|| self.obstructed(run, obstacle), Next::Failed);
        }
        if !owed_work(run, &self.members).is_empty() {
            return self.go_on(run);
        }
        let moment = match self.admission.selection {
            Selection::Down => Moment::AmongTheDown(&self.members),
            _ => Moment::After(&self.members),
        };
        match gate::judge(run, moment) {
            Verdict::Pass => self.choose(run),
            verdict => self.wait(run, verdict),
        }
    }

    fn choose(&mut self, run: &mut Run) -> Next {
        let survey = Survey::new(run);
        let waits = |id: &&String| {
            run.ledger.get(id).is_some_and(|record| run.is_overtaken() || survey.next_work(id, record).is_some())
        };
        run.drained = run.drained.iter().filter(waits).cloned().collect();
        let (choice, pause) = (self.admission.choose(run), run.leg.goal.limits().pause);
        let goes_on = matches!(choice, Choice::Start(_) | Choice::Finish);
        match choice {
            Choice::Fail(cause) if run.is_swept() => Next::Failed(cause),
            Choice::Fail(_) => sweep(run, Duration::ZERO),
            _ if let Some(read) = gate::read_needed(run, goes_on && run.is_swept()) => Next::now(read),
            Choice::Obstructed(obstacle) => self.obstructed(run, obstacle),
            Choice::Await(ailing) => self.wait(run, Verdict::Unwell(ailing)),
            Choice::AwaitProtected(instances) => {
                run.tell(Activity::AwaitingProtected { instances });
                self.members.clear();
                let watched = if run.is_trying() { run.watched() } else { BTreeSet::new() };
                look_at(run, PROTECTION_POLL, Who::These(watched))
            }
            Choice::Start(_) if !self.members.is_empty() && !pause.is_zero() => {
                run.leg.paused_until = run.now + pause;
                self.members.clear();
                self.pause(run)
            }
            Choice::Start(_) if run.now < run.leg.paused_until => self.pause(run),
            // Going on is a decision about every instance, and the last looks have read only some.
            _ if !run.is_swept() => sweep(run, Duration::ZERO),
            Choice::Start(chosen) if run.leg.goal.mode == Mode::Manual => self.open(run, chosen),
            Choice::Start(chosen) => {
                self.stage = Stage::Clearing(chosen);
                Next::now(Action::ReadUpgrade)
            }
            Choice::Finish => Next::Finished,
        }
    }

    fn pause(&mut self, run: &mut Run) -> Next {
        run.tell(Activity::Pausing { seconds: run.leg.goal.limits().pause.as_secs() });
        let (left, interval) = (run.leg.paused_until.saturating_sub(run.now), 2 * pace_of_watch(run));
        if run.is_trying() && left > interval { keep_watch(run, interval, BTreeSet::new()) } else { sweep(run, left) }
    }

    /// What follows from a check that has not passed.
    fn wait(&mut self, run: &mut Run, verdict: Verdict) -> Next {
        match verdict {
            Verdict::Fail(cause) => Next::Failed(cause),
            _ if let Some(read) = gate::read_needed(run, false) => Next::now(read),
            Verdict::Pass => sweep(run, Duration::ZERO),
            Verdict::Verify(instances) => {
                self.stage = Stage::Verifying(instances.clone());
                Next::now(Action::RunHook(Hook::After, run.leg.direction, instances))
            }
            Verdict::Unwell(ailing) => {
                let named: Vec<(&str, Ailment)> = ailing.iter().map(|(id, ailment)| (id.as_str(), *ailment)).collect();
                self.waiting_for =
                    Some(format!("waiting for healthy instances. {}", wording::ailments(&named, "still ", "")));
                let awaited: BTreeSet<String> = ailing.into_iter().map(|(id, _)| id).collect();
                if !awaited.iter().all(|id| self.members.contains(id)) {
                    run.tell(Activity::AwaitingHealth { instances: awaited.iter().cloned().collect() });
                }
                self.look_again(run, awaited)
            }
            // It takes the place of the pause.
            Verdict::Soaking { length, left } => {
                self.obstructed_since = None;
                self.members.clear();
                self.waiting_for = Some("soaking the instances that have the change".to_owned());
                run.tell(Activity::Soaking { seconds: length.as_secs() });
                match soak_interval(pace_of_watch(run), run.ledger.records().count(), (length, left)) {
                    interval if interval < left => keep_watch(run, interval, BTreeSet::new()),
                    _ => {
                        let unsoaked = run.leg.cohorts.unsoaked(length, run.now);
                        sweep_after(run, left, &unsoaked)
                    }
                }
            }
        }
    }

    /// Every check has passed, yet the rollout cannot go on until something else changes.
    fn obstructed(&mut self, run: &mut Run, Obstacle { cause, awaited }: Obstacle) -> Next {
        let patience = run.patience().max(if run.is_being_replaced() { LONGEST_REPAIR } else { Duration::ZERO });
        // Azure repairs one instance after another, and each of them gets its time. A successor that is replaced in its
        // turn gets none, or a repair that never succeeds would keep us waiting for ever.
        let deleted = run.deleted().count();
        self.obstructed_since.take_if(|(_, earlier)| deleted > *earlier && run.is_being_replaced());
        let (since, _) = *self.obstructed_since.get_or_insert((run.now, deleted));
        if run.now.saturating_sub(since) >= patience {
            return Next::Failed(cause);
        }
        self.waiting_for = Some(format!("waiting for healthy instances. {}", cause.text));
        if self.members.is_empty() {
            run.tell(Activity::AwaitingHealth { instances: awaited.iter().cloned().collect() });
        }
        self.look_again(run, awaited)
    }

    fn look_again(&mut self, run: &mut Run, awaited: BTreeSet<String>) -> Next {
        let delay = self.health.look_again(run.now);
        keep_watch(run, if run.is_trying() { delay.min(pace_of_watch(run)) } else { delay }, awaited)
    }

    fn open(&mut self, run: &mut Run, chosen: Vec<String>) -> Next {
        let done = run.leg.batch.map_or(0, |(number, _)| number);
        run.leg.batch = Some((done + 1, done + Survey::new(run).queue().sizes().len()));
        (self.members, self.obstructed_since) = (chosen, None);
        self.go_on(run)
    }

    /// Drains the members that are owed work, and sends the first of it once the gate permits.
    fn go_on(&mut self, run: &mut Run) -> Next {
        let owed = owed_work(run, &self.members);
        let Some(work) = owed.iter().map(|(_, work)| *work).min() else {
            return sweep(run, READ_LAG);
        };
        if let Some(drain) = Drain::of(run, owed.iter().map(|(id, _)| id.as_str())) {
            let next = drain.ask(run);
            self.stage = Stage::Draining(drain);
            return next;
        }
        if let Some(read) = gate::read_needed(run, run.is_swept()) {
            return Next::now(read);
        }
        match Permit::for_batch(run, self.members.clone()) {
            Ok(permit) => {
                let permit = permit.narrowed(|id| owed.iter().any(|(other, owed)| other == id && *owed == work));
                let request = BatchRequest::new(work, permit, run);
                let next = Next::now(Action::Send(request.order()));
                self.stage = Stage::Working(request);
                next
            }
            Err(Refusal::Unread) => sweep(run, Duration::ZERO),
            Err(Refusal::Check(verdict)) => self.wait(run, verdict),
            // The batch is chosen afresh, and then the instances that are down go first.
            Err(Refusal::Budget) => {
                run.leg.uncount_batch();
                self.members.retain(|id| run.leg.has_worked_on(id));
                sweep(run, Duration::ZERO)
            }
        }
    }

    fn drained(&mut self, run: &mut Run, drain: &Drain, failures: &[HookFailure]) -> Next {
        // The rest of the batch is seen through first, or it would stay drained.
        self.admission.failed_drain = drain.conclude(run, failures).or(self.admission.failed_drain.take());
        self.members.retain(|id| !gate::has_failed(id, failures));
        // A drain can take long, so the permit needs another look.
        sweep(run, Duration::ZERO)
    }
}

/// The work that each of `members` needs next.
fn owed_work(run: &Run, members: &[String]) -> Vec<(String, Work)> {
    let survey = Survey::new(run);
    let owed = |id: &String| Some((id.clone(), survey.next_work(id, run.ledger.get(id).filter(|it| !it.protected)?)?));
    members.iter().filter_map(owed).collect()
}

fn pace_of_watch(run: &Run) -> Duration {
    watch_interval(run.watched().len(), run.list_pages())
}

/// Looks at every instance.
fn sweep(run: &mut Run, delay: Duration) -> Next {
    look_at(run, delay, Who::Everyone)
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

/// Looks again while we do nothing but wait, which is most of a rollout.
fn keep_watch(run: &mut Run, delay: Duration, mut awaited: BTreeSet<String>) -> Next {
    if run.is_trying() {
        awaited.extend(run.watched());
    }
    look_at(run, delay, Who::Awaited(awaited))
}

fn look_at(run: &mut Run, delay: Duration, who: Who) -> Next {
    run.sweep = Sweep::Outdated;
    run.look(delay, who)
}
