//! Runs a program's tasks in order.

mod doing;
mod phase;
mod recovery;
mod steps;

use std::collections::VecDeque;
use std::time::Duration;

use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::first_look::FirstLook;
use crate::fleet::Mode;
use crate::forecast::{Forecast, Scope};
use crate::goal::Goal;
use crate::ledger::Ledger;
use crate::outcome::SetName;
use crate::pace::{Limits, READ_LAG};
use crate::program::{Selection, Task, tasks};
use crate::progress::{Activity, Progress};
use crate::report::Report;
use crate::run::Run;
use crate::step::{Action, Allowance, Answer, Next, Step};
use crate::watch::Watch;
use doing::Doing;
pub(crate) use phase::{Phase, Retreat, Setback};

/// One apply's rollout. Call [`Rollout::decide`] until it says `Done`.
pub struct Rollout {
    run: Run,
    /// The steps of the task at hand, and the program's tasks after it.
    doing: VecDeque<Doing>,
    task: Option<Task>,
    tasks: VecDeque<Task>,
    phase: Phase,
    watch: Watch,
    limits: Limits,
    report: Report,
}

impl Rollout {
    /// `promise` is the forecast that the plan showed for this goal.
    pub fn new(name: SetName, goal: Goal, ledger: Ledger, promise: Forecast) -> Self {
        let mut tasks: VecDeque<Task> = tasks(&goal, promise.scope).into();
        let is_judged = promise.tends_instances() || (promise.scope == Scope::Add && goal.strategy().is_gated());
        let may_wake_azure = goal.mode != Mode::Manual && goal.writes.total() > 0;
        let listens = goal.strategy().checks().alerts && promise.tends_instances() && !promise.reverts;
        let covers = if promise.scope == Scope::Resume { Covers::Operation } else { Covers::RollingUpgrade };
        let opening = [Doing::Waiting(AwaitIdle::new(OnUpgrade::Wait, covers)), Doing::Checking(FirstLook::default())];
        let opening = opening.into_iter().filter(|_| is_judged || may_wake_azure);
        let mut run = Run::new(goal, ledger, promise);
        if run.may_release_own_change() && !tasks.contains(&Task::Move(Selection::Everyone)) {
            // Nothing is ours to move, so this is only the gate.
            tasks.push_back(Task::Move(Selection::Everyone));
        }
        run.tell(Activity::Started);
        Self {
            run,
            doing: listens.then_some(Doing::Listening { since: None }).into_iter().chain(opening).collect(),
            task: None,
            tasks,
            phase: Phase::Forward,
            watch: Watch::default(),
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
                    return Step::Done(Box::new(self.report.outcome(&mut self.run, &self.phase)));
                }
                continue;
            };
            if let (Some(Answer::Findings(findings)), Some(setback)) = (&mut answer, self.phase.setback_mut()) {
                setback.cause.evidence.append(findings);
            }
            let next = match self.watch.take(&mut self.run, &mut answer) {
                Some(verdict @ Next::Failed(_)) => {
                    doing.cut_short(&mut self.run, false);
                    verdict
                }
                Some(poll) => poll,
                None => doing.decide(&mut self.run, answer.take()),
            };
            match next {
                Next::Ask(after, action) => return self.step(after, action),
                Next::Finished => self.finish_step(),
                Next::Failed(cause) => self.fail(cause),
            }
        }
    }

    /// The events since this was last called. Call it after each [`Rollout::decide`].
    pub fn take_progress(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.run.journal.untold)
    }

    fn step(&mut self, after: Duration, action: Action) -> Step {
        Activity::of(&action).into_iter().for_each(|activity| self.run.tell(activity));
        let is_watched =
            matches!((&self.phase, self.task), (Phase::Forward, Some(Task::Move(_) | Task::Surge | Task::Grow(_))));
        let (mut after, action) =
            if is_watched { self.watch.interpose(&self.run, after, action) } else { (after, action) };
        let allowance = self.phase.allowance(self.task);
        // After Ctrl-C, a prompt return matters more than a few tokens.
        if self.phase.is_on_course() || allowance == Allowance::Tidy {
            after = self.limits.book(&action, self.run.list_pages(), self.run.now.saturating_add(after)) - self.run.now;
        }
        let allowance = if matches!(action, Action::Investigate(_)) { Allowance::Inquiry } else { allowance };
        Step::Do { after, action, allowance }
    }

    /// Returns false if the program is over.
    fn start_next_task(&mut self) -> bool {
        let is_on_course = self.phase.is_on_course();
        self.task = self.tasks.pop_front();
        let is_before_a_write = |task: &Task| matches!(task, Task::TakeOver | Task::Suspend | Task::Write(_));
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

    fn finish_step(&mut self) {
        match (self.doing.pop_front(), &self.phase) {
            (Some(Doing::Glancing), Phase::Back(_)) => self.turn_back(),
            (Some(Doing::Glancing), _) => self.halt(None),
            (Some(Doing::Waiting(_)), _) if self.task == Some(Task::Suspend) => {
                self.run.fresh_from = self.run.now + READ_LAG;
            }
            _ => {}
        }
    }
}
