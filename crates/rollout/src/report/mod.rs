//! Collects what became of a rollout, and turns it into the outcome.

mod message;

use crate::fleet::Role;
use crate::forecast::{Scope, WayBack};
use crate::goal::{Goal, NewModel};
use crate::ledger::{Blame, Duty, Event, Possession, Record, Standing, Work};
use crate::outcome::{End, Message, Outcome, SetName};
use crate::program::Task;
use crate::progress::Activity;
use crate::run::{Commitment, Custody, Leg, Run};
use crate::step::{Cause, Direction, Fault};
use crate::survey::Survey;
use crate::wording::{ailments, instances};

pub(crate) struct Report {
    name: SetName,
    failure: Option<Failure>,
    /// The leg that failed, once a rollback has taken its place.
    forward: Option<Leg>,
    rollback_failure: Option<Cause>,
    wind_up_failure: Option<Cause>,
    /// Why the rollback that was asked for did not begin.
    pub way_back: Option<WayBack>,
    is_held: bool,
    warnings: Vec<Message>,
}

struct Failure {
    cause: Cause,
    task: Option<Task>,
    batch: Option<(usize, usize)>,
    /// How the instances stood, before any rollback.
    standing: Vec<String>,
}

impl Report {
    pub fn new(name: SetName) -> Self {
        let (failure, forward, rollback_failure, wind_up_failure, way_back, warnings) = Default::default();
        Self { name, failure, forward, rollback_failure, wind_up_failure, way_back, is_held: false, warnings }
    }

    pub fn note_failure(&mut self, cause: Cause, task: Option<Task>, run: &Run) {
        let is_in_a_batch =
            matches!(task, Some(Task::Move(_))) && !matches!(cause.fault, Fault::Unreachable | Fault::Unproven);
        self.failure =
            Some(Failure { cause, task, batch: run.leg.batch.filter(|_| is_in_a_batch), standing: Vec::new() });
    }

    pub fn note_findings(&mut self, findings: Vec<String>) {
        if let Some(failure) = &mut self.failure {
            failure.cause.evidence.extend(findings);
        }
    }

    pub fn failed_task(&self) -> Option<Task> {
        self.failure.as_ref()?.task
    }

    /// Whether it has stopped for good, and not for want of time or at the user's wish.
    pub fn has_halted_for_cause(&self) -> bool {
        let forward = self.failure.as_ref().map(|failure| &failure.cause).filter(|_| self.forward.is_none());
        let last = self.rollback_failure.as_ref().or(forward);
        last.is_some_and(|cause| !matches!(cause.fault, Fault::Interrupted | Fault::TimedOut))
    }

    pub fn note_turning_back(&mut self, forward: Leg) {
        self.forward = Some(forward);
    }

    pub fn note_rollback_failure(&mut self, cause: Cause) {
        self.rollback_failure = Some(cause);
    }

    pub fn note_wind_up_failure(&mut self, cause: Cause) {
        self.wind_up_failure = Some(cause);
    }

    /// Azure has just failed to start instances, so there is no use in asking again.
    pub fn is_about_a_start(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.task == Some(Task::StartOwed) && it.cause.fault == Fault::Request)
    }

    pub fn forward_goal<'a>(&'a self, run: &'a Run) -> &'a Goal {
        &self.forward.as_ref().unwrap_or(&run.leg).goal
    }

    pub fn note_standing(&mut self, run: &Run) {
        let (Some(failure), Some(fleet)) = (&mut self.failure, &run.seen) else { return };
        if run.leg.commitment < Commitment::Begun || run.leg.promise.scope == Scope::Write {
            return;
        }
        let (ledger, reimages) = (&run.ledger, run.leg.goal.strategy().reimages());
        let having =
            |wanted: &dyn Fn(&Record) -> bool| ledger.movable().filter(|(_, it)| it.stays() && wanted(it)).count();
        let is_upgraded = |record: &Record| matches!(record.possession, Possession::Has | Possession::Spared);
        let unreimaged = having(&|record| is_upgraded(record) && reimages && ledger.needs(record, Work::Reimage));
        let total = ledger.records().filter(|(_, record)| record.stays()).count();
        let mut text = format!("Instances on the new model: {} of {total}.", having(&is_upgraded) - unreimaged);
        for (number, label) in [
            (having(&|record| record.possession == Possession::Lacks), "On an earlier model"),
            (unreimaged, "Waiting for a reimage"),
            (having(&|record| record.possession == Possession::Unknown), "Model not known"),
            (total - having(&|_| true), "Protected"),
            (fleet.capacity.saturating_sub(fleet.instances.len()), "Not created"),
        ] {
            if number > 0 {
                text += &format!(" {label}: {number}.");
            }
        }
        let ailing = Survey::new(run).ailing();
        let is_unsaid = failure.cause.fault == Fault::Azure && !ailing.is_empty();
        failure.standing = is_unsaid.then(|| ailments(&ailing, "", "")).into_iter().chain([text]).collect();
    }

    /// Every task of the leg is done.
    pub fn note_finished(&mut self, run: &mut Run) {
        if run.custody == Custody::Usual {
            run.ledger.record(Event::ModeSettled);
        }
        if run.leg.promise.scope == Scope::Write {
            return;
        }
        let stance = run.leg.goal.stance.satisfied();
        let is_seen = run.ledger.has_census() && run.seen.is_some();
        self.is_held = is_seen && run.ledger.standing(stance) == Standing::Held;
        if run.leg.promise.tends_instances() {
            self.warn_of_exceptions(run);
        }
        if self.is_held {
            run.ledger.record(Event::Held);
        } else if !is_seen || run.ledger.review(stance).is_unfinished() {
            // What remains is beyond what this apply was to do. The next refresh decides whose it is.
            run.ledger.record(Event::Abandoned);
        }
    }

    fn warn_of_exceptions(&mut self, run: &Run) {
        let (ledger, goal, moved) = (&run.ledger, &run.leg.goal, run.leg.has_moved());
        let (name, is_held) = (self.name.with_group(), self.is_held);
        if let Some(rules) = run.alerts.as_ref().map(|it| &it.firing_before).filter(|rules| !rules.is_empty()) {
            let rules: Vec<String> = rules.iter().map(|rule| format!("{rule:?}")).collect();
            let detail = format!("The change was not blamed for what was firing already: {}.", rules.join(", "));
            self.warnings.push(Message { summary: format!("Alerts were firing before the rollout of {name}"), detail });
        }
        let mut warn = |summary: &str, advice: &str, named: Vec<&str>| {
            if !named.is_empty() {
                let detail = format!("This concerns {}. {advice}", instances(named));
                self.warnings.push(Message { summary: format!("{summary} in {name}"), detail });
            }
        };
        let those = |wanted: &dyn Fn(&Record) -> bool| {
            ledger.records().filter(|(_, it)| wanted(it)).map(|(id, _)| id).collect()
        };
        let is_delivered = !goal.leaves_instances_alone() && !is_held;
        warn(
            "Drained instances were not moved",
            "before_instance passed for them, and then they were protected. Put them back in service yourself.",
            run.drained.iter().map(String::as_str).filter(|id| ledger.get(id).is_some()).collect(),
        );
        let is_behind = |record: &Record| {
            record.possession == Possession::Lacks
                || (goal.strategy().reimages() && ledger.needs(record, Work::Reimage))
        };
        warn(
            "Protected instances were skipped",
            "They are protected from scale set actions, so they did not get the change. Lift the protection, and with \
             a rollout block the next apply moves them.",
            those(&|record| is_delivered && record.protected && is_behind(record)),
        );
        let others =
            run.seen.iter().flat_map(|fleet| &fleet.instances).filter(|each| moved && each.role != Role::Member);
        warn(
            "Attached and standby VMs were skipped",
            "A rollout moves only the instances that the set built and has in service.",
            others.map(|each| each.id.as_str()).collect(),
        );
        warn(
            "Deallocated instances were not checked",
            "They are switched off, so their health is not known.",
            those(&|record| moved && !record.protected && record.is_off()),
        );
        warn(
            "Instances that were unhealthy before are still so",
            "The change is not blamed for them. Repair or delete them.",
            those(&|record| moved && record.blame == Blame::Excused && record.is_sick() && !record.is_off()),
        );
        let advice = match goal.stance.duty {
            Duty::OwnChange if goal.strategy().is_gated() => {
                "Their upgrade would cost them a disk, so it is the set's to make."
            }
            _ if goal.strategy().is_gated() => "The plan did not say that they would be moved. The next one will.",
            _ => "Add a rollout block to have them moved in gated batches.",
        };
        let is_forward = run.leg.direction == Direction::Forward;
        warn(
            "Instances stay on an earlier model",
            advice,
            those(&|record| is_forward && is_delivered && !record.protected && is_behind(record)),
        );
    }

    pub fn outcome(&mut self, run: &mut Run) -> Outcome {
        let forward = self.forward.as_ref().unwrap_or(&run.leg);
        let NewModel { changes_secrets, restores_secrets, .. } = forward.goal.change;
        let is_sent = matches!(run.leg.commitment, Commitment::Unsure | Commitment::Changed);
        let is_half_written = is_sent && run.leg.accepted < run.leg.goal.writes.total();
        if is_half_written && (changes_secrets || restores_secrets) {
            run.ledger.record(Event::Unconfirmed);
        }
        let has_turned = run.leg.direction == Direction::Back;
        let end = match &self.failure {
            None if self.is_held => End::Held,
            None => End::Finished,
            Some(_) if has_turned && self.rollback_failure.is_none() => End::RolledBack,
            Some(_) => End::Halted,
        };
        let accepted = (forward.accepted > 0 || forward.commitment == Commitment::Changed).then_some(forward.accepted);
        run.tell(match end {
            End::Finished => Activity::Finished,
            End::Held => Activity::Held,
            End::Halted => Activity::Halted,
            End::RolledBack => Activity::RolledBack,
        });
        Outcome {
            end,
            accepted,
            went_back: has_turned && run.leg.commitment == Commitment::Changed,
            failure: self.failure.as_ref().map(|failure| self.failure_message(failure, end, run)),
            warnings: std::mem::take(&mut self.warnings),
            ledger: std::mem::take(&mut run.ledger),
        }
    }
}
