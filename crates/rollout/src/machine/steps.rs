//! The steps that each task comes to, as things stand when its turn comes.

use super::{Doing, Phase, Rollout};
use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::batches::Batches;
use crate::fleet::Mode;
use crate::forecast::Scope;
use crate::gate::{Drain, GiveBack, Permit};
use crate::goal::Resizing;
use crate::ledger::{Event, Work};
use crate::program::{Selection, Task};
use crate::run::{AzureTurn, Custody, Run};
use crate::set_request::{SetRequest, surge};
use crate::shed::Shed;
use crate::step::{Cause, Direction, Fault, Order};
use crate::survey::Survey;

impl Rollout {
    /// A task with nothing to do, as the ledger now stands, has no steps.
    pub(super) fn steps_of(&mut self, task: Task) -> Vec<Doing> {
        let (is_on_course, is_forward) = (self.phase.is_on_course(), matches!(self.phase, Phase::Forward));
        let run = &mut self.run;
        let order = match task {
            Task::TakeOver => (run.custody == Custody::Usual).then_some(Order::ManualMode),
            Task::DrainAll => {
                let Some(drain) = Drain::of(run, run.ledger.records().map(|(id, _)| id)) else { return Vec::new() };
                run.begin();
                return vec![Doing::Draining(drain)];
            }
            Task::ScaleIn => {
                let Resizing::ByDeletion(deletion) = run.leg.goal.resizing else { return Vec::new() };
                let keep = if run.leg.promise.tends_instances() { run.leg.goal.surge } else { 0 };
                return vec![Doing::Shedding(Shed::new(Some(deletion), keep))];
            }
            Task::Surge if run.leg.promise.extra > 0 && run.ledger.has_only_useless_extras() => {
                self.tasks.push_front(Task::Surge);
                return vec![Doing::Shedding(Shed::new(None, 0))];
            }
            Task::Surge => surge(run),
            Task::Grow(count) => {
                let raised = count + run.ledger.surplus();
                run.leg.cohorts.expect_newcomers(raised.saturating_sub(run.ledger.count()));
                run.ledger.record(Event::Growing(count));
                Some(Order::Grow(raised))
            }
            Task::GiveBack => return GiveBack::of(run).map(Doing::GivingBack).into_iter().collect(),
            Task::Shed if run.ledger.leavers().next().is_none() && run.ledger.surplus() == 0 => None,
            Task::Shed => return vec![Doing::Shedding(Shed::new(None, if is_on_course { 0 } else { stand_ins(run) }))],
            Task::HandBack if run.leg.goal.takeover.is_none_or(|takeover| takeover.last == Mode::Manual) => {
                run.custody = Custody::Usual;
                None
            }
            // Whether that work delivers the model is not known yet.
            Task::HandBack if !is_on_course && run.ledger.movable().any(|(_, it)| it.has_work_under_way()) => None,
            Task::HandBack if run.may_hand_over() => Some(Order::RestoreMode),
            Task::HandBack if !is_forward => None,
            Task::HandBack => {
                let text = "Instances that the plan did not mean to move lack the model, and Azure would move them.";
                return vec![Doing::Failing(Cause::new(Fault::Stale, text.to_owned()))];
            }
            Task::Suspend => {
                // Any write starts a stopped rolling upgrade again, which would spread the model that stopped it.
                let cancel = Doing::Waiting(AwaitIdle::new(OnUpgrade::Cancel, Covers::Operation));
                return vec![Doing::Requesting(SetRequest::new(Order::AutomaticOsUpgrade(false), run)), cancel];
            }
            Task::Deallocate => {
                run.begin();
                run.ledger.record(Event::Stopping);
                Permit::for_stop(run).map(Order::Deallocate)
            }
            Task::Write(stage) => Some(Order::Write { direction: run.leg.direction, stage }),
            Task::StartOwed => {
                let survey = Survey::new(run);
                let owed = run
                    .ledger
                    .records()
                    .filter(|(id, it)| it.start_owed && it.stays() && !survey.in_dead_zones.contains(id));
                Permit::for_start(run, owed.map(|(id, _)| id.to_owned())).map(|it| Order::Instances(Work::Start, it))
            }
            Task::StartOsUpgrade => run.ledger.owes_os_upgrade().then_some(Order::StartOsUpgrade),
            Task::Move(Selection::Down) if !is_azures_turn(run) => None,
            Task::Move(Selection::Harmed) if !Survey::new(run).queue().next_is_harmed() => None,
            Task::Move(Selection::Everyone) if !has_instances_to_tend(run) => None,
            Task::Move(Selection::Kept) if Survey::new(run).queue().is_empty() && !run.is_overtaken() => None,
            Task::Move(selection) => return vec![Doing::Moving(Box::new(Batches::new(selection)))],
            Task::HandOver => {
                let has_missing_instances = run.ledger.is_short() && run.leg.goal.writes.total() == 0;
                (is_azures_turn(run) || has_missing_instances).then_some(Order::Rewrite)
            }
            Task::Restore if run.may_hand_over() || is_forward => Some(Order::AutomaticOsUpgrade(true)),
            Task::Restore => None,
        };
        order.map(|order| Doing::Requesting(SetRequest::new(order, run))).into_iter().collect()
    }
}

/// After a halt, healthy extra instances stay for as long as they stand in for instances that the change took down.
fn stand_ins(run: &Run) -> usize {
    let stays = |id: &str| run.ledger.get(id).is_some_and(|record| record.stays());
    let harmed = run.ledger.harmed(run.leg.goal.strategy()).map(|(id, _)| id);
    let verifies = run.leg.goal.strategy().checks().after_instance;
    let unverified = run.ledger.unverified().map(|(id, _)| id).filter(|_| verifies);
    let is_short = harmed.chain(unverified).chain(run.drained.iter().map(String::as_str)).any(stays);
    if is_short { run.ledger.leavers().count() } else { 0 }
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
