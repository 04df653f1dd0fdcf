//! The outcome, for the person on call: what happened, where things stand, what to do next.

use crate::fleet::Role;
use crate::forecast::{Disruption, Scope, WayBack};
use crate::goal::{Goal, NewModel, OsUpgrades};
use crate::ledger::{Blame, Condition, Duty, Event, Possession, Record, Work};
use crate::outcome::{End, Message, Outcome, SetName};
use crate::program::Task;
use crate::run::{Commitment, Leg, Run, Switch};
use crate::step::{Cause, Direction, Fault};
use crate::survey::Survey;
use crate::wording::{ailments, count, instances};

pub(crate) struct Report {
    name: SetName,
    failure: Option<Failure>,
    /// The leg that failed, once a rollback has taken its place.
    forward: Option<Leg>,
    rollback_failure: Option<Cause>,
    wind_up_failure: Option<Cause>,
    /// Why the rollback that was asked for did not begin.
    pub way_back: Option<WayBack>,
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
        Self { name, failure, forward, rollback_failure, wind_up_failure, way_back, warnings }
    }

    pub fn note_failure(&mut self, cause: Cause, task: Option<Task>, run: &Run) {
        let is_in_a_batch =
            matches!(task, Some(Task::Move(_))) && !matches!(cause.fault, Fault::Unreachable | Fault::Unproven);
        self.failure =
            Some(Failure { cause, task, batch: run.leg.batch.filter(|_| is_in_a_batch), standing: Vec::new() });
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
        let having = |wanted: &dyn Fn(&Record) -> bool| ledger.movable().filter(|(_, record)| wanted(record)).count();
        let is_upgraded = |record: &Record| matches!(record.possession, Possession::Has | Possession::Spared);
        let unreimaged = having(&|record| is_upgraded(record) && reimages && ledger.needs(record, Work::Reimage));
        let total = ledger.records().count();
        let mut text = format!("Instances on the new model: {} of {total}.", having(&is_upgraded) - unreimaged);
        for (number, label) in [
            (having(&|record| record.possession == Possession::Lacks), "On an earlier model"),
            (unreimaged, "Waiting for a reimage"),
            (having(&|record| record.possession == Possession::Unknown), "Model not known"),
            (total - ledger.movable().count(), "Protected"),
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
        if run.leg.promise.scope == Scope::Write {
            return;
        }
        if run.leg.promise.tends_instances() {
            self.warn_of_exceptions(run);
        }
        let stance = run.leg.goal.stance;
        if !run.ledger.has_census() || run.seen.is_none() || run.ledger.review(stance).is_unfinished() {
            // What remains is beyond what this apply was to do. The next refresh decides whose it is.
            run.ledger.record(Event::Abandoned);
        }
    }

    fn warn_of_exceptions(&mut self, run: &Run) {
        let (ledger, goal, moved) = (&run.ledger, &run.leg.goal, run.leg.has_moved());
        let name = self.name.with_group();
        let mut warn = |summary: &str, advice: &str, named: Vec<&str>| {
            if !named.is_empty() {
                let detail = format!("This concerns {}. {advice}", instances(named));
                self.warnings.push(Message { summary: format!("{summary} in {name}"), detail });
            }
        };
        let those = |wanted: &dyn Fn(&Record) -> bool| {
            ledger.records().filter(|(_, it)| wanted(it)).map(|(id, _)| id).collect()
        };
        let is_delivered = !goal.leaves_instances_alone();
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
        let is_off = |record: &Record| {
            record.condition == Condition::Evicted || record.ailment() == Some(crate::fleet::Ailment::Deallocated)
        };
        warn(
            "Deallocated instances were not checked",
            "They are switched off, so their health is not known.",
            those(&|record| moved && !record.protected && is_off(record)),
        );
        warn(
            "Instances that were unhealthy before are still so",
            "The change is not blamed for them. Repair or delete them.",
            those(&|record| moved && record.blame == Blame::Excused && record.is_sick() && !is_off(record)),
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
            None => End::Finished,
            Some(_) if has_turned && self.rollback_failure.is_none() => End::RolledBack,
            Some(_) => End::Halted,
        };
        Outcome {
            end,
            accepted: (forward.accepted > 0 || forward.commitment == Commitment::Changed).then_some(forward.accepted),
            went_back: has_turned && run.leg.commitment == Commitment::Changed,
            failure: self.failure.as_ref().map(|failure| self.failure_message(failure, end, run)),
            warnings: std::mem::take(&mut self.warnings),
            ledger: std::mem::take(&mut run.ledger),
        }
    }

    fn failure_message(&self, failure: &Failure, end: End, run: &Run) -> Message {
        let (name, forward) = (&self.name, self.forward.as_ref().unwrap_or(&run.leg));
        let has_begun = forward.commitment > Commitment::None;
        let mut summary = match (failure.cause.fault, has_begun) {
            (Fault::Interrupted, _) => format!("Rollout of {name} was interrupted"),
            (Fault::TimedOut, _) => format!("Rollout of {name} timed out"),
            (Fault::Stale, false) => format!("The plan for {name} is stale"),
            (_, true) => format!("Rollout of {name} stopped"),
            (_, false) => format!("Update of {name} failed"),
        };
        if let Some((number, total)) = failure.batch {
            summary += &format!(" at batch {number} of {total}");
        }
        let mut lines = vec![failure.cause.text.clone()];
        lines.extend(failure.standing.iter().cloned());
        if let (Some(counts), true) = (lines[1..].last_mut(), self.forward.is_some() || self.rollback_failure.is_some())
        {
            counts.insert_str(0, "Before the rollback: ");
        }
        match (&self.rollback_failure, end) {
            (Some(cause), _) => {
                summary += ", and its rollback did not finish";
                let model = match (run.leg.direction, run.leg.commitment) {
                    (Direction::Back, Commitment::Unsure | Commitment::Changed) => {
                        "The previous model was sent, but instances may still run the new one."
                    }
                    _ => "The set still has the new model.",
                };
                lines.extend([format!("The rollback then stopped: {}", cause.text), model.to_owned()]);
                lines.push("Revert the change and apply to finish going back, or fix it and apply.".to_owned());
            }
            (None, End::RolledBack) => {
                summary += " and was rolled back";
                let is_well =
                    run.ledger.movable().all(|(id, record)| !record.is_sick() || run.down_before.contains(id));
                let health = if is_well { " and healthy" } else { ", but not all are healthy" };
                lines.push(format!(
                    "The set has its previous model again, and the instances that had moved are back on it{health}. \
                     Data on a reimaged OS disk does not come back.\n\
                     The change is still pending. Fix it and apply again, or revert it."
                ));
            }
            (None, _) => {
                lines.extend(self.way_back.and_then(no_way_back).map(|why| format!("Nothing was rolled back: {why}.")));
                lines.push(advice(failure, forward, run));
            }
        }
        lines.extend(self.wind_up_failure.as_ref().map(|cause| cause.text.clone()));
        if run.ledger.records().any(|(_, record)| record.start_owed) && forward.goal.writes.while_stopped > 0 {
            lines.push("Instances may still be deallocated. The next apply starts them.".to_owned());
        }
        if run.os_upgrade_switch == Switch::Off && forward.goal.os_upgrades == (OsUpgrades::Suspended { resumed: true })
        {
            lines.push("Automatic OS upgrade is switched off. The apply that finishes this puts it back.".to_owned());
        }
        Message { summary, detail: lines.join("\n") }
    }
}

fn no_way_back(way_back: WayBack) -> Option<String> {
    let verb = |disruption| if disruption == Disruption::Restart { "restart" } else { "reimage" };
    Some(match way_back {
        WayBack::NotWanted => return None,
        WayBack::NothingToUndo => "no part of this change can be taken back".to_owned(),
        WayBack::Unproven => "no earlier model of this set was seen healthy".to_owned(),
        WayBack::Forbidden(needed) => format!("that would {} instances, which max_disruption forbids", verb(needed)),
        WayBack::Open(needed) => format!("that would now {} instances, which the plan did not forecast", verb(needed)),
    })
}

fn advice(failure: &Failure, leg: &Leg, run: &Run) -> String {
    let has_begun = leg.commitment > Commitment::None;
    let is_proven = run.ledger.is_at_baseline() && run.ledger.has_proven_baseline();
    let text = match failure.cause.fault {
        Fault::Interrupted | Fault::TimedOut if !has_begun => "The change was not made. Apply again.",
        Fault::Interrupted => "Apply again to finish what remains.",
        Fault::TimedOut => "Apply again to finish what remains, with longer timeouts if need be.",
        Fault::Stale if !has_begun => "Nothing was changed. Plan again.",
        Fault::Stale => "Plan again to see what remains.",
        Fault::Request if !has_begun => "The change was not made. Fix the cause and apply again.",
        Fault::Request if leg.accepted < leg.goal.writes.total() => {
            let (made, all) = (count(leg.accepted, "write"), leg.goal.writes.total());
            return format!("Azure confirmed {made} of {all}. Fix the cause and apply again.");
        }
        Fault::Request => "Fix the cause and apply again to finish what remains.",
        Fault::Budget => "Repair, delete or protect those instances, or raise max_unhealthy_percent, and apply again.",
        Fault::Unreachable => {
            "They were down before this change, and do not have it. Every other instance does. Apply again once they or \
             their zone are back, or at once if the change is what they need. Deleting or protecting them ends it too."
        }
        Fault::Unproven => {
            "They were down before this change too, and it has not cured them. Fix the cause and apply again."
        }
        Fault::Gate | Fault::Azure if run.ledger.has_foreign_drift(leg.goal.stance) => {
            "This resource did not make that change: an extension resource, a pipeline or a person did. Fix or revert \
             it there, and apply. Until then, plans bring it to no more instances."
        }
        Fault::Gate if is_proven => {
            "The set has the model that was last seen healthy, so there is nothing to revert. Start, repair, delete or \
             protect those instances, and apply again."
        }
        Fault::Gate | Fault::Azure => {
            "Fix the change and apply again, or revert it and apply to move those instances back. \
             If an instance is broken for a reason of its own, start, repair or delete it first."
        }
    };
    text.to_owned()
}
