//! What follows a failure: evidence, a rollback or a halt, and putting back what the apply took away.

use super::{Doing, Rollout};
use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::fleet::Mode;
use crate::forecast::{Scope, WayBack};
use crate::foresight::rollback;
use crate::goal::OsUpgrades;
use crate::ledger::{Event, Record};
use crate::program::{Task, tasks};
use crate::progress::Activity;
use crate::run::{Commitment, Custody, Leg, Switch};
use crate::step::{Allowance, Cause, Direction, Fault};
use crate::strategy::OnFailure;
use crate::survey::Survey;

impl Rollout {
    pub(super) fn fail(&mut self, cause: Cause) {
        let is_stopped = matches!(cause.fault, Fault::TimedOut | Fault::Interrupted);
        if let Some(Doing::Investigating(_)) = self.doing.pop_front() {
            return;
        }
        self.doing.clear();
        if self.task == Some(Task::StartOwed)
            && self.allowance == Allowance::Apply
            && !is_stopped
            && self.has_other_work()
        {
            return;
        }
        // The way back to the proven model is too urgent to wait for room.
        if self.task == Some(Task::Surge) && !is_stopped && !self.run.ledger.is_on_trial() {
            let unplaced =
                self.run.ledger.leavers().filter(|(_, record)| record.is_sick()).map(|(id, _)| id.to_owned());
            return self.run.leg.given_up.extend(unplaced.collect::<Vec<_>>());
        }
        match self.allowance {
            Allowance::Apply => self.after_failure(cause),
            Allowance::Glance => self.halt(None),
            Allowance::Rollback => {
                self.run.tell(Activity::Failed { reason: cause.text.clone() });
                self.report.note_rollback_failure(cause);
                self.wind_up();
            }
            Allowance::Tidy | Allowance::Inquiry | Allowance::Restart | Allowance::Restore => {
                self.report.note_wind_up_failure(cause)
            }
        }
    }

    /// Instances that find no room hold nobody else up, and a write may be what they need: another size, say.
    fn has_other_work(&self) -> bool {
        let survey = Survey::new(&self.run);
        let waits = |(id, record): (&str, &Record)| !record.start_owed && survey.next_work(id, record).is_some();
        self.tasks.iter().any(|task| matches!(task, Task::Write(_))) || self.run.ledger.movable().any(waits)
    }

    fn after_failure(&mut self, cause: Cause) {
        self.run.tell(Activity::Failed { reason: cause.text.clone() });
        if cause.fault.condemns() {
            self.run.ledger.record(Event::Discredited);
        }
        let is_about_health = matches!(cause.fault, Fault::Gate | Fault::Azure | Fault::Unproven);
        let suspects: Vec<String> = match is_about_health && self.run.leg.commitment > Commitment::None {
            true => Survey::new(&self.run).suspects().into_iter().map(str::to_owned).collect(),
            false => Vec::new(),
        };
        let leg = &self.run.leg;
        let is_half_written = cause.fault == Fault::Request && leg.accepted < leg.goal.writes.total();
        let is_its_fault =
            (cause.fault.condemns() || is_half_written) && !matches!(self.task, Some(Task::HandBack | Task::Restore));
        let is_wanted = leg.goal.strategy().policy().is_some_and(|policy| policy.on_failure == OnFailure::RollBack);
        let has_fresh_look = !matches!(cause.fault, Fault::Request | Fault::TimedOut | Fault::Interrupted);
        let may_glance = leg.commitment >= Commitment::Begun
            && leg.promise.scope > Scope::Write
            && self.run.now >= self.run.fresh_from;
        let is_forecast = leg.promise.way_back != WayBack::NotWanted;
        let goes_back = is_wanted && is_forecast && is_its_fault && leg.commitment == Commitment::Changed;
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
        if !suspects.is_empty() {
            // It waits only for the cancelling of an upgrade that is spreading the change.
            self.doing.insert(usize::from(self.allowance == Allowance::Rollback), Doing::Investigating(suspects));
        }
    }

    /// Starts the rollback's program, built from how the instances stand now that nothing moves them.
    pub(super) fn turn_back(&mut self) {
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
                self.run.ledger.record(Event::Echoing(self.run.alerts.iter().flat_map(|it| it.fired()).collect()));
                let forward = std::mem::replace(&mut self.run.leg, Leg::new(Direction::Back, goal, forecast));
                self.report.note_turning_back(forward);
            }
            Err(closed) => self.halt(Some(closed)),
        }
    }

    pub(super) fn halt(&mut self, closed: Option<WayBack>) {
        self.report.note_standing(&self.run);
        self.report.way_back = closed;
        self.wind_up();
    }

    /// Leaves only the tasks that put back what we took away or added: power, extra instances, the upgrade mode and
    /// automatic OS upgrade.
    pub(super) fn wind_up(&mut self) {
        let run = &self.run;
        let goal = self.report.forward_goal(run);
        self.tasks.retain(|task| *task == Task::StartOwed && goal.writes.while_stopped > 0);
        let owes_os_upgrade =
            run.os_upgrade_switch == Switch::Off && goal.os_upgrades == OsUpgrades::Suspended { resumed: true };
        // An earlier apply may have left instances that this one was stopped before it could see to.
        let was_found_so = goal.takeover.is_some_and(|takeover| takeover.found == Mode::Manual);
        let hands_back = run.custody == Custody::TakenOver && (!was_found_so || self.report.has_halted_for_cause());
        let owed = [
            // After Ctrl-C or a timeout the resume will need them.
            (Task::Shed, run.leg.commitment >= Commitment::Begun && self.report.has_halted_for_cause()),
            (Task::HandBack, hands_back),
            (Task::Restore, owes_os_upgrade),
        ];
        let failed = self.report.failed_task().map(|task| if task == Task::ScaleIn { Task::Shed } else { task });
        let is_owed = |(task, is_owed): &(Task, bool)| *is_owed && failed != Some(*task) && self.task != Some(*task);
        self.tasks.extend(owed.into_iter().filter(is_owed).map(|(task, _)| task));
        self.allowance = Allowance::Restore;
    }
}
