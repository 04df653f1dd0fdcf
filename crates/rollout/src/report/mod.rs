//! Collects what became of a rollout, and turns it into the outcome.

mod message;

use crate::fleet::Role;
use crate::forecast::Scope;
use crate::goal::NewModel;
use crate::ledger::{Blame, Duty, Event, Possession, Record, Standing, Work};
use crate::machine::{Phase, Retreat};
use crate::outcome::{End, Message, Outcome, SetName};
use crate::progress::Activity;
use crate::run::{Commitment, Custody, Run};
use crate::step::{Cause, Direction, Fault};
use crate::survey::Survey;
use crate::wording::{ailments, instances};

pub(crate) struct Report {
    name: SetName,
    wind_up_failure: Option<Cause>,
    is_held: bool,
    warnings: Vec<Message>,
}

/// How the instances stand after this `fault`, in a sentence or two.
pub(crate) fn standing(run: &Run, fault: Fault) -> Vec<String> {
    let Some(fleet) = &run.seen else { return Vec::new() };
    if run.leg.commitment < Commitment::Begun || run.leg.promise.scope == Scope::Write {
        return Vec::new();
    }
    let (ledger, reimages) = (&run.ledger, run.leg.goal.strategy().reimages());
    let having = |wanted: &dyn Fn(&Record) -> bool| ledger.movable().filter(|(_, it)| it.stays() && wanted(it)).count();
    let is_upgraded = |record: &Record| matches!(record.possession, Possession::Has | Possession::Spared);
    let unreimaged = having(&|record| is_upgraded(record) && reimages && ledger.needs(record, Work::Reimage));
    let total = ledger.records().filter(|(_, record)| record.stays()).count();
    if run.is_overtaken() {
        // No instance has the model that the set has now, which says nothing of how far our own change has come.
        let reached = ledger.records().filter(|(id, it)| it.stays() && run.leg.cohorts.has_our_model(id)).count();
        return vec![format!("Instances that this change has reached: {reached} of {total}.")];
    }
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
    let is_unsaid = fault == Fault::Azure && !ailing.is_empty();
    is_unsaid.then(|| ailments(&ailing, "", "")).into_iter().chain([text]).collect()
}

impl Report {
    pub fn new(name: SetName) -> Self {
        Self { name, wind_up_failure: None, is_held: false, warnings: Vec::new() }
    }

    pub fn note_wind_up_failure(&mut self, cause: Cause) {
        self.wind_up_failure = Some(cause);
    }

    /// Every task of the leg is done.
    pub fn note_finished(&mut self, run: &mut Run) {
        if run.custody == Custody::Usual {
            run.ledger.record(Event::ModeSettled);
        }
        if let Some(error) =
            run.old_errors.first().filter(|_| run.ledger.records().any(|(_, it)| it.has_failed_to_come_up()))
        {
            let summary = format!("Azure repeated an instance's earlier error for {}", self.name.with_group());
            let detail = format!("{error}\nThe write took effect. Reimage or delete the instances that have failed.");
            self.warnings.push(Message { summary, detail });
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
        let is_forward = run.leg.direction == Direction::Forward;
        if is_forward && run.lacks_proof() && !is_held && !ledger.is_at_baseline() {
            let detail = "No instance has run it: the set has none, or they are all protected or off. New instances will \
                get it with no gate before them, so add a few first, and check those.";
            self.warnings.push(Message {
                summary: format!("Nothing has tried the change to {name}"),
                detail: detail.to_owned(),
            });
        }
        let cohorts = &run.leg.cohorts;
        let casualties = cohorts.changed().filter(|(_, it)| it.is_judged && it.casualty.is_some() && run.is_trying());
        let account = cohorts.account(casualties.map(|(id, _)| id), run.now);
        if !account.is_empty() {
            let detail =
                format!("{account} Other instances have run the change for longer and are well, so it was not blamed.");
            self.warnings.push(Message { summary: format!("Instances fell ill during the rollout of {name}"), detail });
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
        warn(
            "Instances stay on an earlier model",
            advice,
            those(&|record| is_forward && is_delivered && !record.protected && is_behind(record)),
        );
    }

    pub fn outcome(&mut self, run: &mut Run, phase: &Phase) -> Outcome {
        let forward = phase.forward_leg(&run.leg);
        let NewModel { changes_secrets, restores_secrets, .. } = forward.goal.change;
        let is_sent = matches!(run.leg.commitment, Commitment::Unsure | Commitment::Changed);
        let is_half_written = is_sent && run.leg.accepted < run.leg.goal.writes.total();
        if is_half_written && (changes_secrets || restores_secrets) {
            run.ledger.record(Event::Unconfirmed);
        }
        let has_turned = run.leg.direction == Direction::Back;
        let end = match phase.setback().map(|setback| &setback.retreat) {
            None if self.is_held => End::Held,
            None => End::Finished,
            Some(Retreat::Begun(_)) => End::RolledBack,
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
            failure: phase.setback().map(|setback| self.failure_message(setback, phase.forward_leg(&run.leg), run)),
            warnings: std::mem::take(&mut self.warnings),
            ledger: std::mem::take(&mut run.ledger),
        }
    }
}
