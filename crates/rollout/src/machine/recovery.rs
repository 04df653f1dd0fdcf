//! What follows a failure: evidence, a rollback or a halt, and putting back what the apply took away.

use super::phase::{Phase, Retreat, Setback};
use super::{Doing, Rollout};
use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::fleet::Mode;
use crate::forecast::{Scope, WayBack};
use crate::foresight::rollback;
use crate::goal::OsUpgrades;
use crate::ledger::{Event, Record};
use crate::program::{Task, tasks};
use crate::progress::Activity;
use crate::report::standing;
use crate::run::{Commitment, Custody, Leg, Switch};
use crate::step::{Cause, Direction, Fault};
use crate::strategy::OnFailure;
use crate::survey::Survey;

impl Rollout {
    pub(super) fn fail(&mut self, cause: Cause) {
        if let Some(Doing::Investigating(_)) = self.doing.pop_front() {
            return;
        }
        self.doing.clear();
        let is_forward = matches!(self.phase, Phase::Forward);
        if self.task == Some(Task::StartOwed) && is_forward && !cause.fault.is_stop() && self.has_other_work() {
            return;
        }
        // The way back to the proven model is too urgent to wait for room.
        if self.task == Some(Task::Surge) && !cause.fault.is_stop() && !self.run.ledger.is_on_trial() {
            let unplaced =
                self.run.ledger.leavers().filter(|(_, record)| record.is_sick()).map(|(id, _)| id.to_owned());
            return self.run.leg.given_up.extend(unplaced.collect::<Vec<_>>());
        }
        match &mut self.phase {
            Phase::Forward => self.after_failure(cause),
            Phase::Halting(_) => self.halt(None),
            Phase::Back(setback) => {
                self.run.tell(Activity::Failed { reason: cause.text.clone() });
                setback.note_failed_retreat(cause);
                self.wind_up();
            }
            Phase::WindingUp(_) => self.report.note_wind_up_failure(cause),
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
        let (fault, goes_back) = (cause.fault, self.must_go_back(cause.fault));
        if fault.condemns() {
            self.run.ledger.record(Event::Discredited);
        }
        let leg = &self.run.leg;
        let is_about_health = matches!(fault, Fault::Gate | Fault::Azure | Fault::Unproven | Fault::Outage);
        let suspects: Vec<String> = match is_about_health && leg.commitment > Commitment::None {
            true => Survey::new(&self.run).suspects().into_iter().map(str::to_owned).collect(),
            false => Vec::new(),
        };
        let lacks_look = (fault == Fault::Request || fault.is_stop())
            && leg.commitment >= Commitment::Begun
            && leg.promise.scope > Scope::Write
            && self.run.now >= self.run.fresh_from;
        self.tasks.retain(|task| *task == Task::StartOwed && leg.commitment >= Commitment::Begun);
        // If Azure has just failed to start instances, there is no use in asking again.
        self.tasks.extend(self.task.filter(|task| *task == Task::StartOwed && fault != Fault::Request));
        let is_in_a_batch =
            matches!(self.task, Some(Task::Move(_))) && !matches!(fault, Fault::Unreachable | Fault::Unproven);
        let batch = leg.batch.filter(|_| is_in_a_batch);
        let mut setback =
            Box::new(Setback { cause, task: self.task, batch, standing: Vec::new(), retreat: Retreat::None });
        match goes_back.then(|| rollback(&leg.goal, &self.run.ledger)) {
            Some(Ok(_)) => {
                setback.standing = standing(&self.run, fault);
                self.phase = Phase::Back(setback);
                let cancel = Doing::Waiting(AwaitIdle::new(OnUpgrade::Cancel, Covers::RollingUpgrade));
                self.doing.extend([cancel, Doing::Glancing]);
            }
            None if lacks_look => {
                self.phase = Phase::Halting(setback);
                self.doing.push_back(Doing::Glancing);
            }
            closed => {
                self.phase = Phase::Halting(setback);
                self.halt(closed.and_then(Result::err));
            }
        }
        if !suspects.is_empty() {
            // It waits only for the cancelling of an upgrade that is spreading the change.
            self.doing.insert(usize::from(matches!(self.phase, Phase::Back(_))), Doing::Investigating(suspects));
        }
    }

    /// An autoscaler builds from the set's model, so with `RollBack` a failed apply must leave one that has proof,
    /// whatever stopped it. Only Ctrl-C, and running out of time while all is well, leave the change to be resumed.
    fn must_go_back(&self, fault: Fault) -> bool {
        let (run, leg) = (&self.run, &self.run.leg);
        let is_wanted = leg.goal.strategy().policy().is_some_and(|policy| policy.on_failure == OnFailure::RollBack)
            && leg.promise.way_back != WayBack::NotWanted;
        let is_doubtful = || run.inquest().has_open_question(&Survey::new(run).blockers(), leg.goal.limits().soak);
        let is_needed = match fault {
            // Every instance has passed by then.
            _ if matches!(self.task, Some(Task::HandBack | Task::Restore)) => false,
            Fault::Interrupted => false,
            Fault::TimedOut => run.is_trying() && is_doubtful(),
            Fault::Request if leg.accepted < leg.goal.writes.total() => true,
            // An outage strikes instances with and without the change alike, and taking more of them would not help.
            Fault::Outage => run.lacks_proof(),
            _ => fault.condemns() || run.lacks_proof() || (run.is_trying() && is_doubtful()),
        };
        is_wanted && is_needed && leg.commitment == Commitment::Changed
    }

    /// Starts the rollback's program, built from how the instances stand now that nothing moves them. If someone else
    /// has written the model meanwhile, the program still takes our change out of it, but does no more to an
    /// instance than the plan said.
    pub(super) fn turn_back(&mut self) {
        let promise = &self.run.leg.promise;
        let promised = match promise.way_back {
            WayBack::Open(disruption) => disruption.max(promise.worst),
            _ => promise.worst,
        };
        match rollback(&self.run.leg.goal, &self.run.ledger) {
            Ok((_, forecast)) if forecast.worst > promised && !self.run.ledger.has_unnamed_drift() => {
                self.halt(Some(WayBack::Open(forecast.worst)))
            }
            Ok((goal, mut forecast)) => {
                forecast.limit_to(promised);
                self.tasks = tasks(&goal, forecast.scope).into();
                self.run.ledger.record(Event::Echoing(self.run.alerts.iter().flat_map(|it| it.fired()).collect()));
                let forward = std::mem::replace(&mut self.run.leg, Leg::new(Direction::Back, goal, forecast));
                self.phase
                    .setback_mut()
                    .into_iter()
                    .zip([forward])
                    .for_each(|(it, leg)| it.retreat = Retreat::Begun(leg));
            }
            Err(closed) => self.halt(Some(closed)),
        }
    }

    /// `closed` says why a rollback that was asked for cannot begin.
    pub(super) fn halt(&mut self, closed: Option<WayBack>) {
        if let Some(setback) = self.phase.setback_mut() {
            setback.standing = standing(&self.run, setback.cause.fault);
            setback.retreat = closed.map_or(Retreat::None, Retreat::Closed);
        }
        self.wind_up();
    }

    /// Leaves only the tasks that put back what we took away or added: power, drained instances, extra instances, the
    /// upgrade mode and automatic OS upgrade.
    pub(super) fn wind_up(&mut self) {
        let (run, setback) = (&self.run, self.phase.setback());
        let (goal, is_final) = (&self.phase.forward_leg(&run.leg).goal, setback.is_some_and(Setback::is_final_halt));
        self.tasks.retain(|task| *task == Task::StartOwed && goal.writes.while_stopped > 0);
        let owes_os_upgrade =
            run.os_upgrade_switch == Switch::Off && goal.os_upgrades == OsUpgrades::Suspended { resumed: true };
        // An earlier apply may have left instances that this one was stopped before it could see to.
        let was_found_so = goal.takeover.is_some_and(|takeover| takeover.found == Mode::Manual);
        let hands_back = run.custody == Custody::TakenOver && (!was_found_so || is_final);
        let owed = [
            (Task::GiveBack, is_final),
            // After Ctrl-C or a timeout the resume will need them.
            (Task::Shed, run.leg.commitment >= Commitment::Begun && is_final),
            (Task::HandBack, hands_back),
            (Task::Restore, owes_os_upgrade),
        ];
        let failed = setback.and_then(|it| it.task).map(|task| if task == Task::ScaleIn { Task::Shed } else { task });
        let is_owed = |(task, is_owed): &(Task, bool)| *is_owed && failed != Some(*task) && self.task != Some(*task);
        self.tasks.extend(owed.into_iter().filter(is_owed).map(|(task, _)| task));
        self.phase.wind_up();
    }
}
