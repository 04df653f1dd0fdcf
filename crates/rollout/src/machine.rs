//! Runs a program's tasks in order, and decides what follows a failure.

use std::collections::VecDeque;
use std::time::Duration;

use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::batches::Batches;
use crate::check::Check;
use crate::fleet::{Mode, Who};
use crate::forecast::{Forecast, Scope, WayBack};
use crate::goal::{Goal, OsUpgrades};
use crate::ledger::{Event, Ledger, Possession, Record, Work};
use crate::outcome::SetName;
use crate::pace::{Limits, READ_LAG};
use crate::program::{Selection, Task, rollback, tasks};
use crate::report::Report;
use crate::run::{AzureTurn, Commitment, Leg, Run, Switch};
use crate::set_request::SetRequest;
use crate::step::{Action, Allowance, Answer, Cause, Direction, Fault, Next, Order, Step};
use crate::strategy::OnFailure;
use crate::survey::Survey;

/// One apply's rollout. Call [`Rollout::decide`] until it says `Done`.
pub struct Rollout {
    run: Run,
    /// The steps of the task at hand, and the program's tasks after it.
    doing: VecDeque<Doing>,
    task: Option<Task>,
    tasks: VecDeque<Task>,
    allowance: Allowance,
    limits: Limits,
    report: Report,
}

enum Doing {
    Waiting(AwaitIdle),
    Checking(Check),
    Requesting(SetRequest),
    Moving(Box<Batches>),
    /// A last look, for the message of a failure or for the program of its rollback.
    Glancing,
}

impl Rollout {
    /// `promise` is the forecast that the plan showed for this goal.
    pub fn new(name: SetName, goal: Goal, ledger: Ledger, promise: Forecast) -> Self {
        let tasks = tasks(&goal, promise.scope).into();
        let is_judged = promise.tends_instances() || (promise.scope == Scope::Add && goal.strategy().is_gated());
        let may_wake_azure = goal.mode != Mode::Manual && goal.writes.total() > 0;
        let covers = if promise.scope == Scope::Resume { Covers::Operation } else { Covers::RollingUpgrade };
        let opening = [Doing::Waiting(AwaitIdle::new(OnUpgrade::Wait, covers)), Doing::Checking(Check::default())];
        Self {
            run: Run::new(goal, ledger, promise),
            doing: opening.into_iter().filter(|_| is_judged || may_wake_azure).collect(),
            task: None,
            tasks,
            allowance: Allowance::Apply,
            limits: Limits::default(),
            report: Report::new(name),
        }
    }

    /// `answer` is to the last step; `None` at the start. `now` may count from any fixed moment.
    pub fn decide(&mut self, mut answer: Option<Answer>, now: Duration) -> Step {
        self.run.now = now;
        loop {
            let Some(doing) = self.doing.front_mut() else {
                if !self.start_next_task() {
                    return Step::Done(Box::new(self.report.outcome(&mut self.run)));
                }
                continue;
            };
            match doing.decide(&mut self.run, answer.take()) {
                Next::Ask(after, action) => return self.step(after, action),
                Next::Finished => self.finish_step(),
                Next::Failed(cause) => self.fail(cause),
            }
        }
    }

    fn step(&mut self, mut after: Duration, action: Action) -> Step {
        // After Ctrl-C, a prompt return matters more than a few tokens.
        if matches!(self.allowance, Allowance::Apply | Allowance::Rollback) {
            let pages = self.run.seen.as_ref().map_or(1, |fleet| fleet.list_pages);
            after = self.limits.book(&action, pages, self.run.now.saturating_add(after)) - self.run.now;
        }
        Step::Do { after, action, allowance: self.allowance }
    }

    /// Returns false if the program is over.
    fn start_next_task(&mut self) -> bool {
        let is_on_course = matches!(self.allowance, Allowance::Apply | Allowance::Rollback);
        self.task = self.tasks.pop_front();
        let is_before_a_write = |task: &Task| matches!(task, Task::Suspend | Task::Write(_));
        if is_on_course && !self.task.iter().chain(&self.tasks).any(is_before_a_write) {
            // A resume has no write to wait for, and nor has a change of `triggers`.
            self.run.commit();
        }
        match self.task {
            Some(task) => self.doing = self.steps_of(task).into(),
            None if is_on_course => {
                self.report.note_finished(&mut self.run);
                self.wind_up();
            }
            None => return false,
        }
        true
    }

    /// A task with nothing to do, as the ledger now stands, has no steps.
    fn steps_of(&mut self, task: Task) -> Vec<Doing> {
        let run = &mut self.run;
        let order = match task {
            Task::Suspend => {
                // Any write starts a stopped rolling upgrade again, which would spread the model that stopped it.
                let cancel = Doing::Waiting(AwaitIdle::new(OnUpgrade::Cancel, Covers::Operation));
                return vec![Doing::Requesting(SetRequest::new(Order::AutomaticOsUpgrade(false), run)), cancel];
            }
            Task::Deallocate => {
                run.begin();
                run.ledger.record(Event::Stopping);
                Some(Order::Deallocate)
            }
            Task::Write(stage) => Some(Order::Write { direction: run.leg.direction, stage }),
            Task::StartOwed => {
                let survey = Survey::new(run);
                let owed =
                    run.ledger.records().filter(|(id, record)| record.start_owed && !survey.in_dead_zones.contains(id));
                let owed: Vec<String> = owed.map(|(id, _)| id.to_owned()).collect();
                if self.allowance != Allowance::Apply {
                    self.allowance = Allowance::Restart;
                }
                (!owed.is_empty()).then_some(Order::Instances(Work::Start, owed))
            }
            Task::StartOsUpgrade => run.ledger.owes_os_upgrade().then_some(Order::StartOsUpgrade),
            Task::Move(Selection::Down) if !is_azures_turn(run) => None,
            Task::Move(Selection::Everyone) if !has_instances_to_tend(run) => None,
            Task::Move(selection) => return vec![Doing::Moving(Box::new(Batches::new(selection)))],
            Task::HandOver => {
                let has_missing_instances = run.ledger.is_short() && run.leg.goal.writes.total() == 0;
                (is_azures_turn(run) || has_missing_instances).then_some(Order::Rewrite)
            }
            Task::Restore => {
                if self.allowance != Allowance::Apply {
                    self.allowance = Allowance::Restore;
                }
                Some(Order::AutomaticOsUpgrade(true))
            }
        };
        order.map(|order| Doing::Requesting(SetRequest::new(order, run))).into_iter().collect()
    }

    fn finish_step(&mut self) {
        match (self.doing.pop_front(), self.allowance) {
            (Some(Doing::Glancing), Allowance::Rollback) => self.turn_back(),
            (Some(Doing::Glancing), _) => self.halt(None),
            (Some(Doing::Waiting(_)), _) if self.task == Some(Task::Suspend) => {
                self.run.fresh_from = self.run.now + READ_LAG;
            }
            _ => {}
        }
    }

    fn fail(&mut self, cause: Cause) {
        let is_stopped = matches!(cause.fault, Fault::TimedOut | Fault::Interrupted);
        self.doing.clear();
        if self.task == Some(Task::StartOwed)
            && self.allowance == Allowance::Apply
            && !is_stopped
            && self.has_other_work()
        {
            return;
        }
        match self.allowance {
            Allowance::Apply => self.after_failure(cause),
            Allowance::Glance => self.halt(None),
            Allowance::Rollback => {
                self.report.note_rollback_failure(cause);
                self.wind_up();
            }
            Allowance::Restart | Allowance::Restore => self.report.note_wind_up_failure(cause),
        }
    }

    /// Instances that find no room hold nobody else up, and a write may be what they need: another size, say.
    fn has_other_work(&self) -> bool {
        let survey = Survey::new(&self.run);
        let waits = |(id, record): (&str, &Record)| !record.start_owed && survey.next_work(id, record).is_some();
        self.tasks.iter().any(|task| matches!(task, Task::Write(_))) || self.run.ledger.movable().any(waits)
    }

    fn after_failure(&mut self, cause: Cause) {
        let leg = &self.run.leg;
        let is_half_written = cause.fault == Fault::Request && leg.accepted < leg.goal.writes.total();
        let is_its_fault =
            (matches!(cause.fault, Fault::Gate | Fault::Azure) || is_half_written) && self.task != Some(Task::Restore);
        let is_wanted = leg.goal.strategy().policy().is_some_and(|policy| policy.on_failure == OnFailure::RollBack);
        let has_fresh_look = !matches!(cause.fault, Fault::Request | Fault::TimedOut | Fault::Interrupted);
        let may_glance = leg.commitment >= Commitment::Begun
            && leg.promise.scope > Scope::Write
            && self.run.now >= self.run.fresh_from;
        let goes_back = is_wanted && is_its_fault && leg.commitment == Commitment::Changed;
        self.report.note_failure(cause, self.task, &self.run);
        self.tasks.retain(|task| *task == Task::StartOwed && self.run.leg.commitment >= Commitment::Begun);
        self.tasks.extend(self.task.filter(|task| *task == Task::StartOwed && !self.report.is_about_a_start()));
        match rollback(&self.run.leg.goal, &self.run.ledger) {
            Ok(_) if goes_back => {
                self.report.note_standing(&self.run);
                self.allowance = Allowance::Rollback;
                self.doing.extend([
                    Doing::Waiting(AwaitIdle::new(OnUpgrade::Cancel, Covers::RollingUpgrade)),
                    Doing::Glancing,
                ]);
            }
            Err(closed) if goes_back => self.halt(Some(closed)),
            _ if may_glance && !has_fresh_look => {
                self.allowance = Allowance::Glance;
                self.doing.push_back(Doing::Glancing);
            }
            _ => self.halt(None),
        }
    }

    /// Starts the rollback's program, built from how the instances stand now that nothing moves them.
    fn turn_back(&mut self) {
        let promise = &self.run.leg.promise;
        let promised = match promise.way_back {
            WayBack::Open(disruption) => disruption.max(promise.worst),
            _ => promise.worst,
        };
        match rollback(&self.run.leg.goal, &self.run.ledger) {
            _ if self.run.ledger.has_unnamed_drift() => self.halt(Some(WayBack::NothingToUndo)),
            Ok((_, forecast)) if forecast.worst > promised => self.halt(Some(WayBack::Open(forecast.worst))),
            Ok((goal, forecast)) => {
                self.tasks = tasks(&goal, forecast.scope).into();
                let forward = std::mem::replace(&mut self.run.leg, Leg::new(Direction::Back, goal, forecast));
                self.report.note_turning_back(forward);
            }
            Err(closed) => self.halt(Some(closed)),
        }
    }

    fn halt(&mut self, closed: Option<WayBack>) {
        self.report.note_standing(&self.run);
        self.report.way_back = closed;
        self.wind_up();
    }

    /// Leaves only the tasks that put back what we took away: power, and automatic OS upgrade.
    fn wind_up(&mut self) {
        let run = &self.run;
        let goal = self.report.forward_goal(run);
        self.tasks.retain(|task| *task == Task::StartOwed && goal.writes.while_stopped > 0);
        // Switching it on hands every stale instance to Azure, which would finish what has just failed.
        let is_safe = run.leg.commitment != Commitment::Unsure
            && !run.ledger.movable().any(|(_, it)| it.possession == Possession::Lacks);
        let is_owed =
            run.os_upgrade_switch == Switch::Off && goal.os_upgrades == OsUpgrades::Suspended { resumed: true };
        self.tasks.extend((is_owed && is_safe && self.task != Some(Task::Restore)).then_some(Task::Restore));
        self.allowance = Allowance::Restore;
    }
}

/// Whether a Rolling set has instances that Azure should move, and that it has not been given the chance to.
fn is_azures_turn(run: &Run) -> bool {
    let survey = Survey::new(run);
    let needs_upgrade = run.ledger.movable().any(|(id, record)| survey.next_work(id, record) == Some(Work::Upgrade));
    let may_take_it_up = matches!(run.leg.azure, AzureTurn::NotAsked | AzureTurn::Declined);
    // A write that asked nothing of instances is no reason for Azure to go on with an earlier one.
    let was_not_woken = run.leg.azure == AzureTurn::Silent && run.leg.goal.change.from_present.upgrade.is_none();
    run.leg.goal.mode == Mode::Rolling
        && run.leg.direction == Direction::Forward
        && needs_upgrade
        && (may_take_it_up || was_not_woken)
}

/// A Manual set that is left alone is not even looked at, unless we owe its instances something.
fn has_instances_to_tend(run: &Run) -> bool {
    !run.leg.goal.leaves_instances_alone()
        || run.leg.promise.scope == Scope::Resume
        || !Survey::new(run).queue().is_empty()
}

impl Doing {
    fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        let answer = match answer {
            Some(Answer::Stopped { interrupted, sent, trouble }) => {
                return Next::Failed(self.stopped(run, interrupted, sent, trouble));
            }
            // The check decides for itself whether to believe a look.
            Some(Answer::Fleet(fleet)) if !matches!(self, Self::Checking(_)) => {
                run.see(*fleet);
                Some(Answer::Fleet(Box::default()))
            }
            other => other,
        };
        match (self, answer) {
            (Self::Waiting(wait), answer) => wait.decide(run, answer),
            (Self::Checking(check), answer) => check.decide(run, answer),
            (Self::Requesting(request), answer) => request.decide(run, answer),
            (Self::Moving(batches), answer) => batches.decide(run, answer),
            (Self::Glancing, None) => run.look(Duration::ZERO, Who::Nobody),
            (Self::Glancing, Some(Answer::Fleet(_))) => Next::Finished,
            (Self::Glancing, Some(other)) => Next::refused("read the scale set's instances", other),
        }
    }

    fn stopped(&self, run: &mut Run, interrupted: bool, sent: bool, trouble: Option<String>) -> Cause {
        match self {
            Self::Requesting(request) if sent => request.may_have_landed(run),
            Self::Moving(batches) if sent => batches.may_have_landed(run),
            _ => {}
        }
        let doing = match self {
            Self::Requesting(request) => request.doing(),
            Self::Moving(batches) => batches.doing(),
            Self::Waiting(_) => "waiting for earlier work on the set to end".to_owned(),
            Self::Checking(_) | Self::Glancing => "checking the instances".to_owned(),
        };
        let (fault, what) = match interrupted {
            true => (Fault::Interrupted, "The apply was interrupted"),
            false => (Fault::TimedOut, "Time ran out"),
        };
        let trouble = trouble.map(|trouble| format!(" {trouble}")).unwrap_or_default();
        Cause::new(fault, format!("{what} while {}.{trouble}", doing.trim_end_matches('.')))
    }
}
