//! Runs a program's tasks in order.

mod doing;
mod recovery;
mod steps;

use std::collections::VecDeque;
use std::time::Duration;

use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::check::Check;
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
use doing::Doing;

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

impl Rollout {
    /// `promise` is the forecast that the plan showed for this goal.
    pub fn new(name: SetName, goal: Goal, ledger: Ledger, promise: Forecast) -> Self {
        let mut tasks: VecDeque<Task> = tasks(&goal, promise.scope).into();
        let is_judged = promise.tends_instances() || (promise.scope == Scope::Add && goal.strategy().is_gated());
        let may_wake_azure = goal.mode != Mode::Manual && goal.writes.total() > 0;
        let listens = goal.strategy().checks().alerts && promise.tends_instances() && !promise.reverts;
        let covers = if promise.scope == Scope::Resume { Covers::Operation } else { Covers::RollingUpgrade };
        let opening = [Doing::Waiting(AwaitIdle::new(OnUpgrade::Wait, covers)), Doing::Checking(Check::default())];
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
            if let Some(Answer::Findings(findings)) = &mut answer {
                self.report.note_findings(std::mem::take(findings));
            }
            match doing.decide(&mut self.run, answer.take()) {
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

    fn is_on_course(&self) -> bool {
        matches!(self.allowance, Allowance::Apply | Allowance::Rollback)
    }

    fn step(&mut self, mut after: Duration, action: Action) -> Step {
        Activity::of(&action).into_iter().for_each(|activity| self.run.tell(activity));
        // After Ctrl-C, a prompt return matters more than a few tokens.
        if self.is_on_course() || self.allowance == Allowance::Tidy {
            let pages = self.run.seen.as_ref().map_or(1, |fleet| fleet.list_pages);
            after = self.limits.book(&action, pages, self.run.now.saturating_add(after)) - self.run.now;
        }
        let allowance = if matches!(action, Action::Investigate(_)) { Allowance::Inquiry } else { self.allowance };
        Step::Do { after, action, allowance }
    }

    /// Returns false if the program is over.
    fn start_next_task(&mut self) -> bool {
        let is_on_course = self.is_on_course();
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
        match (self.doing.pop_front(), self.allowance) {
            (Some(Doing::Glancing), Allowance::Rollback) => self.turn_back(),
            (Some(Doing::Glancing), _) => self.halt(None),
            (Some(Doing::Waiting(_)), _) if self.task == Some(Task::Suspend) => {
                self.run.fresh_from = self.run.now + READ_LAG;
            }
            _ => {}
        }
    }
}
