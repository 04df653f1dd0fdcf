//! One order on the whole set: wait until it is idle, send, and see Azure's work on it through.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::await_idle::{AwaitIdle, Covers, OnUpgrade};
use crate::fleet::{Ailment, Fleet, Mode, PlatformUpgrade, UpgradeStatus, Who};
use crate::ledger::{Blame, Event, Possession, Record};
use crate::model::Model;
use crate::pace::{READ_LAG, Rhythm, UPGRADE_POLL};
use crate::progress::Activity;
use crate::run::{AzureTurn, Commitment, Custody, Run, Switch};
use crate::step::{Action, Answer, Cause, Direction, Fault, Next, Order};
use crate::survey::Survey;
use crate::wording;

/// How long a Rolling set with stale instances is given to begin its upgrade.
const UPGRADE_START: Duration = Duration::from_secs(60);
/// How long an upgrade that Azure does not report may leave every instance alone, besides its pause. Azure waits up
/// to five minutes for a batch's health.
const UPGRADE_LULL: Duration = Duration::from_secs(6 * 60);
const RETRY: Duration = Duration::from_secs(2);

pub(crate) struct SetRequest {
    order: Order,
    phase: Phase,
    /// Why the last attempt failed, for the message if time runs out.
    trouble: Option<String>,
    /// The instances whose provisioning had failed before the order, if we have looked.
    failed_before: Option<BTreeSet<String>>,
}

enum Phase {
    /// `earlier` is what came of an attempt whose reply was lost. If that one landed, it is the order's result.
    Idle {
        wait: AwaitIdle,
        earlier: Option<AzureTurn>,
    },
    Sending {
        earlier: Option<AzureTurn>,
    },
    /// Polling the order's operation, or after a lost reply the set's own state.
    Operation {
        reply: Reply,
        rhythm: Rhythm,
    },
    /// An operation can succeed while its rolling upgrade runs on or fails (azurerm#7002), so that is followed too.
    Following(Following),
    /// Someone has changed the count that a surge was to start from, and a look tells what it is now.
    Recounting,
    /// Azure has failed. A look at the instances tells whether the change is to blame.
    Inquiring {
        failure: String,
        may_be_harmless: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    Received,
    Lost,
}

struct Following {
    reply: Reply,
    operation_failure: Option<String>,
    /// When the operation ended, or when instances last showed an upgrade at work.
    since: Duration,
    sighting: Sighting,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    Nothing,
    /// Azure reports no upgrade, as it may not on a Flexible set, but instances are being moved. So many are left.
    Movement(usize),
    Upgrade,
}

impl SetRequest {
    pub fn new(order: Order, run: &Run) -> Self {
        let failed_before = run.seen.as_ref().map(failed_instances);
        Self { order, phase: idle(run, None), trouble: None, failed_before }
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        match (&mut self.phase, answer) {
            (Phase::Idle { wait, earlier }, answer) => match wait.decide(run, answer) {
                Next::Finished => {
                    self.phase = Phase::Sending { earlier: *earlier };
                    Next::now(Action::Send(self.order.clone()))
                }
                next => next,
            },
            (&mut Phase::Sending { earlier }, Some(answer)) => self.sent(run, earlier, answer),
            (Phase::Operation { reply, rhythm }, Some(Answer::Running)) => {
                Next::Ask(rhythm.again(run.now), reply.poll())
            }
            (&mut Phase::Operation { reply, .. }, Some(Answer::Succeeded)) => self.follow(run, reply, None),
            (&mut Phase::Operation { reply, .. }, Some(Answer::Failed(why))) => self.follow(run, reply, Some(why)),
            (Phase::Following(_), Some(Answer::Upgrade { mode, latest })) => self.judge_upgrade(run, mode, latest),
            (Phase::Following(_), Some(Answer::Fleet(_))) => self.judge_movement(run),
            (Phase::Recounting, Some(Answer::Fleet(_))) => {
                let Some(order) = surge(run) else { return Next::Finished };
                self.order = order;
                self.start_over(run, None, Duration::ZERO)
            }
            (Phase::Inquiring { failure, may_be_harmless }, Some(Answer::Fleet(_))) => {
                let (failure, may_be_harmless) = (std::mem::take(failure), *may_be_harmless);
                self.blame(run, failure, may_be_harmless)
            }
            (_, answer) => Next::refused("read the scale set", answer.unwrap_or(Answer::Running)),
        }
    }

    /// The allowance ended just as the order went out.
    pub fn may_have_landed(&self, run: &mut Run) {
        if matches!(self.phase, Phase::Sending { .. }) {
            self.note_unsure(run);
        }
    }

    pub fn doing(&self) -> String {
        let doing = match &self.phase {
            Phase::Idle { .. } if self.trouble.is_none() => {
                "waiting for the set to be free of rolling upgrades".to_owned()
            }
            Phase::Operation { reply: Reply::Received, .. }
            | Phase::Following(Following { reply: Reply::Received, .. }) => {
                return "waiting for Azure to carry out the change. Azure goes on with it".to_owned();
            }
            Phase::Inquiring { failure, .. } => return format!("looking into a failure. {failure}"),
            _ => format!("trying to {}", wording::order(&self.order)),
        };
        match &self.trouble {
            Some(trouble) => format!("{doing}. The last attempt failed: {trouble}"),
            None => doing,
        }
    }

    fn sent(&mut self, run: &mut Run, earlier: Option<AzureTurn>, answer: Answer) -> Next {
        match answer {
            Answer::Accepted(model) => {
                self.note_accepted(run, model.as_ref());
                // Whatever upgrade this wakes is cancelled, not followed.
                if self.order == Order::AutomaticOsUpgrade(false) {
                    return Next::Finished;
                }
                self.await_operation(run, Reply::Received)
            }
            Answer::Lost(why) => {
                self.trouble = Some(why);
                self.note_unsure(run);
                if !self.order.changes_model() && self.order != Order::StartOsUpgrade {
                    return self.start_over(run, None, READ_LAG);
                }
                self.await_operation(run, Reply::Lost)
            }
            Answer::Unneeded => {
                match self.order {
                    // An extension's stage is often empty, because the set's own write will carry it.
                    Order::Write { stage, .. } if earlier.is_none() && stage + 1 < run.leg.goal.writes.total() => {
                        run.leg.accepted = stage + 1;
                    }
                    _ => self.note_accepted(run, None),
                }
                earlier.map_or(Next::Finished, |turn| self.conclude(run, turn))
            }
            Answer::NotNow(why) if matches!(self.order, Order::Surge { .. }) => {
                (self.trouble, self.phase) = (Some(why), Phase::Recounting);
                run.ledger.record(Event::Surging(0));
                run.leg.cohorts.expect_newcomers(0);
                run.look(READ_LAG, Who::Everyone)
            }
            Answer::NotNow(why) => {
                self.trouble = Some(why);
                let next = self.start_over(run, earlier, RETRY);
                match &mut self.phase {
                    Phase::Idle { wait, .. } if wait.on_upgrade == OnUpgrade::Cancel => wait.cancel(),
                    _ => next,
                }
            }
            refusal => Next::refused(&wording::order(&self.order), refusal),
        }
    }

    fn await_operation(&mut self, run: &Run, reply: Reply) -> Next {
        let mut rhythm = Rhythm::default();
        rhythm.start(run.now);
        self.phase = Phase::Operation { reply, rhythm };
        Next::Ask(if reply == Reply::Lost { READ_LAG } else { Duration::ZERO }, reply.poll())
    }

    fn start_over(&mut self, run: &Run, earlier: Option<AzureTurn>, after: Duration) -> Next {
        self.phase = idle(run, earlier);
        Next::Ask(after, Action::ReadUpgrade)
    }

    fn note_unsure(&self, run: &mut Run) {
        match self.order {
            Order::AutomaticOsUpgrade(false) => run.os_upgrade_switch = Switch::Off,
            Order::ManualMode => run.custody = Custody::TakenOver,
            Order::Write { .. } => run.leg.commitment = run.leg.commitment.max(Commitment::Unsure),
            _ => {}
        }
    }

    fn note_accepted(&self, run: &mut Run, model: Option<&Model>) {
        match self.order {
            Order::Write { stage, .. } => {
                self.note_write(run, stage, model);
                run.leg.accepted = stage + 1;
            }
            Order::AutomaticOsUpgrade(on) => {
                run.os_upgrade_switch = if on { Switch::AsFound } else { Switch::Off };
                run.note_write(false, model);
            }
            Order::ManualMode | Order::RestoreMode => {
                run.custody = if self.order == Order::ManualMode { Custody::TakenOver } else { Custody::Usual };
                run.note_write(false, model);
            }
            Order::Rewrite | Order::Grow(_) | Order::Surge { .. } => run.note_write(false, model),
            Order::StartOsUpgrade => run.ledger.record(Event::OsUpgrade { owed: false }),
            Order::Instances(work, ref ids) => ids.iter().for_each(|id| run.ledger.record(Event::Accepted(work, id))),
            Order::CancelUpgrade | Order::Deallocate(_) | Order::Delete(_) => {}
        }
    }

    fn note_write(&self, run: &mut Run, stage: usize, model: Option<&Model>) {
        let is_ordinary = stage >= run.leg.goal.writes.while_stopped;
        let new_revision = is_ordinary && run.leg.goal.change.from_present.upgrade.is_some();
        match run.leg.commitment {
            _ if !is_ordinary => run.begin(),
            Commitment::Changed if new_revision => run.ledger.record(Event::Continued),
            _ => run.commit(),
        }
        run.note_write(new_revision, model);
    }

    fn follow(&mut self, run: &mut Run, reply: Reply, operation_failure: Option<String>) -> Next {
        run.note_end_of_order(false);
        if let Order::Instances(work, ids) = &self.order {
            let succeeded = operation_failure.is_none();
            ids.iter().for_each(|instance| run.ledger.record(Event::Ended { work: *work, instance, succeeded }));
        }
        if matches!(self.order, Order::Instances(..) | Order::Deallocate(_)) {
            run.note_end_of_order(matches!(self.order, Order::Instances(..)));
            let failed =
                |why| Cause::new(Fault::Request, format!("Azure failed to {}: {why}", wording::order(&self.order)));
            return operation_failure.map(failed).map_or(Next::Finished, Next::Failed);
        }
        self.phase =
            Phase::Following(Following { reply, operation_failure, since: run.now, sighting: Sighting::Nothing });
        Next::now(Action::ReadUpgrade)
    }

    fn judge_upgrade(&mut self, run: &mut Run, mode: Mode, latest: Option<PlatformUpgrade>) -> Next {
        let Phase::Following(following) = &mut self.phase else { return Next::Finished };
        let ours = latest.filter(|upgrade| !run.known_upgrades.contains(&upgrade.start_time));
        let waited = run.now.saturating_sub(following.since);
        let rolls = mode == Mode::Rolling || self.order == Order::StartOsUpgrade;
        if ours.is_some() {
            following.sighting = Sighting::Upgrade;
        }
        match ours {
            Some(PlatformUpgrade { status: UpgradeStatus::Running, succeeded, in_progress, pending, .. }) => {
                run.tell(Activity::AzureUpgrading { done: succeeded, remaining: in_progress + pending });
                Next::Ask(UPGRADE_POLL, Action::ReadUpgrade)
            }
            Some(upgrade) => self.upgrade_ended(run, upgrade),
            // A lagging read has shown the earlier upgrade again.
            None if following.sighting == Sighting::Upgrade => Next::Ask(UPGRADE_POLL, Action::ReadUpgrade),
            None if rolls && waited < READ_LAG => Next::Ask(READ_LAG - waited, Action::ReadUpgrade),
            None if rolls && following.operation_failure.is_none() && following.reply == Reply::Received => {
                run.look(Duration::ZERO, Who::Nobody)
            }
            None => {
                // Automatic mode moves every instance inside the operation of a real change.
                let is_change =
                    matches!(self.order, Order::Write { .. }) && run.leg.goal.change.from_present.upgrade.is_some();
                let has_moved = mode == Mode::Automatic && is_change;
                self.azure_is_done(run, if has_moved { AzureTurn::Finished } else { AzureTurn::Silent })
            }
        }
    }

    fn upgrade_ended(&mut self, run: &mut Run, upgrade: PlatformUpgrade) -> Next {
        run.known_upgrades.insert(upgrade.start_time.clone());
        let is_lost = matches!(self.phase, Phase::Following(Following { reply: Reply::Lost, .. }));
        match (&self.order, upgrade.status) {
            (_, UpgradeStatus::Completed) => return self.azure_is_done(run, AzureTurn::Finished),
            (Order::Write { .. }, _) if is_lost && upgrade.never_began => {
                return self.start_over(run, Some(AzureTurn::Declined), Duration::ZERO);
            }
            // Sending it again would start the upgrade again.
            (&Order::Write { stage, .. }, _) if is_lost => {
                self.note_write(run, stage, None);
                // A read shows whether the rest arrived.
                if !run.leg.goal.change.changes_secrets {
                    run.leg.accepted = stage + 1;
                }
            }
            _ => {}
        }
        let failure = wording::platform_failure(&upgrade);
        match upgrade.status {
            UpgradeStatus::Cancelled if run.leg.direction == Direction::Forward => self.fail(run, failure),
            _ => self.inquire(run, failure, upgrade.never_began),
        }
    }

    /// Azure reports no upgrade, so the instances must tell whether one is to come, at work, or over.
    fn judge_movement(&mut self, run: &mut Run) -> Next {
        let Phase::Following(following) = &mut self.phase else { return Next::Finished };
        let lacking = || run.ledger.movable().filter(|(_, record)| record.possession == Possession::Lacks);
        let is_moving = |record: &Record| record.is_busy() && record.provisioned.is_some();
        let is_at_work = run.ledger.movable().any(|(_, record)| is_moving(record));
        let left = lacking().count();
        let has_fewer_left = matches!(following.sighting, Sighting::Movement(earlier) if left < earlier);
        if is_at_work || has_fewer_left {
            (following.sighting, following.since) = (Sighting::Movement(left), run.now);
            run.tell(Activity::AzureUpgrading { done: run.ledger.share().0, remaining: left });
            return Next::Ask(UPGRADE_POLL, Action::ReadUpgrade);
        }
        let quiet = run.now.saturating_sub(following.since);
        match following.sighting {
            _ if left == 0 => self.azure_is_done(run, AzureTurn::Finished),
            Sighting::Movement(_) if quiet >= UPGRADE_LULL.saturating_add(run.leg.goal.azure.pause) => {
                let failure =
                    format!("Azure's rolling upgrade stopped with {} to go.", wording::count(left, "instance"));
                // It may as well have seen no reason to move those.
                self.inquire(run, failure, true)
            }
            Sighting::Nothing if quiet >= UPGRADE_START => self.azure_is_done(run, AzureTurn::Silent),
            _ => Next::Ask(UPGRADE_POLL, Action::ReadUpgrade),
        }
    }

    fn azure_is_done(&mut self, run: &mut Run, turn: AzureTurn) -> Next {
        let Phase::Following(following) = &mut self.phase else { return Next::Finished };
        // After a lost reply only the writer can tell whether a write landed, so it is asked again.
        let has_landed = following.sighting == Sighting::Upgrade && self.order == Order::StartOsUpgrade;
        match (following.reply, following.operation_failure.take()) {
            (Reply::Lost, _) if !has_landed => self.start_over(run, Some(turn), Duration::ZERO),
            (_, Some(why)) => self.inquire(run, format!("Azure accepted the change, then failed: {why}"), false),
            (_, None) => self.conclude(run, turn),
        }
    }

    fn conclude(&mut self, run: &mut Run, turn: AzureTurn) -> Next {
        let is_last_write =
            matches!(self.order, Order::Write { stage, .. } if stage + 1 == run.leg.goal.writes.total());
        let brings_model = is_last_write || self.order == Order::Rewrite;
        if brings_model && turn == AzureTurn::Finished {
            run.ledger.record(Event::AzureFinished);
        }
        if brings_model || (turn == AzureTurn::Finished && self.order == Order::StartOsUpgrade) {
            run.leg.azure = turn;
        }
        if self.order == Order::StartOsUpgrade {
            run.ledger.record(Event::OsUpgrade { owed: false });
        }
        run.note_end_of_order(turn == AzureTurn::Finished);
        Next::Finished
    }

    fn inquire(&mut self, run: &mut Run, failure: String, may_be_harmless: bool) -> Next {
        run.note_end_of_order(run.leg.goal.mode != Mode::Manual && !may_be_harmless);
        self.phase = Phase::Inquiring { failure, may_be_harmless };
        run.look(Duration::ZERO, Who::Everyone)
    }

    /// Azure's rolling upgrade gives up over any unhealthy instance, also one that the change has nothing to do with
    /// or is meant to cure. Then our own batches take over, and judge for themselves.
    fn blame(&mut self, run: &mut Run, failure: String, may_be_harmless: bool) -> Next {
        if matches!(self.order, Order::Grow(_) | Order::Surge { .. }) && goes_on_without_the_unplaced(run) {
            run.leg.last_setback = Some(failure);
            return Next::Finished;
        }
        if self.is_only_old_error(run) {
            run.old_errors.insert(failure);
            return self.conclude(run, AzureTurn::Silent);
        }
        let (goal, ledger) = (&run.leg.goal, &run.ledger);
        let has_the_model =
            |id: &str| ledger.get(id).is_some_and(|record| ledger.has_everything(record) || record.is_busy());
        let is_new_harm = |&(id, ailment): &(&str, Ailment)| match run.down_before.contains(id) {
            true => has_the_model(id) && ailment != Ailment::Deallocated,
            false => !may_be_harmless || (has_the_model(id) && !ailment.is_passing()),
        };
        let has_harmed = ledger.harmed(goal.strategy()).any(|harm| is_new_harm(&harm));
        let has_excuse = goal.mode != Mode::Manual && (may_be_harmless || !run.down_before.is_empty()) && !has_harmed;
        // Only Azure can make the instances that a scale-out left unmade. Those that are merely off are ours to start.
        let lacks_new =
            run.seen.as_ref().is_some_and(|fleet| ledger.is_short() && fleet.instances.len() < fleet.capacity);
        let may_go_on = match self.order {
            Order::Write { .. } | Order::Rewrite if run.leg.direction == Direction::Back => true,
            Order::Write { .. } => has_excuse && (goal.strategy().is_gated() || goal.mode == Mode::Rolling),
            Order::Rewrite => has_excuse && goal.strategy().is_gated() && goal.mode == Mode::Rolling && !lacks_new,
            _ => false,
        };
        if !may_go_on || !run.leg.promise.tends_instances() {
            return self.fail(run, failure);
        }
        if matches!(self.order, Order::Write { stage, direction: Direction::Forward } if run.leg.accepted <= stage) {
            return self.start_over(run, Some(AzureTurn::Declined), Duration::ZERO);
        }
        run.leg.azure = AzureTurn::Declined;
        Next::Finished
    }

    /// While an instance's provisioning has failed, Azure reportedly fails every later write of the set with that
    /// instance's error, although it stores the model. That is all that has happened if no other instance has failed,
    /// none is missing, and Azure had no instance to move.
    fn is_only_old_error(&self, run: &Run) -> bool {
        let (Some(fleet), goal) = (&run.seen, &run.leg.goal) else { return false };
        let failed = failed_instances(fleet);
        let has_no_new = match (&self.failed_before, &self.order) {
            // The gate judges the extra instances of a surge like any others that have the change.
            (Some(before), Order::Grow(_) | Order::Surge { .. }) if run.is_trying() => !before.is_empty(),
            (Some(before), _) => failed.is_subset(before),
            (None, _) => goal.added == 0,
        };
        let azure_moves = fleet.mode != Mode::Manual && !run.may_hand_over();
        let moves_all = fleet.mode != Mode::Manual && goal.takeover.is_none() && goal.concerns_instances();
        let is_write = self.order.changes_model();
        is_write && !failed.is_empty() && has_no_new && !azure_moves && !moves_all && !run.ledger.is_short()
    }

    fn fail(&self, run: &mut Run, failure: String) -> Next {
        if self.order == Order::StartOsUpgrade {
            run.ledger.record(Event::OsUpgrade { owed: true });
        }
        Next::Failed(Cause::new(Fault::Azure, failure))
    }
}

impl Reply {
    fn poll(self) -> Action {
        if self == Self::Lost { Action::PollSet } else { Action::PollOperation }
    }
}

/// Azure may put new instances in a zone that is down, which says nothing against the change. A surge needs some that
/// did find room.
fn goes_on_without_the_unplaced(run: &mut Run) -> bool {
    let is_unplaced = |(_, record): &(&str, &Record)| record.start_owed && record.blame == Blame::Born;
    let unplaced: Vec<String> = run.ledger.records().filter(is_unplaced).map(|(id, _)| id.to_owned()).collect();
    let has_failed = |(_, record): (&str, &Record)| record.has_failed_to_come_up();
    let has_extras = run.ledger.surplus() == 0 || run.ledger.leavers().any(|(_, record)| !record.start_owed);
    let goes_on = !unplaced.is_empty() && has_extras && !run.ledger.records().any(has_failed);
    run.leg.given_up.extend(unplaced.into_iter().filter(|_| goes_on));
    goes_on
}

/// The order for the extra instances, if any are needed. What an earlier apply left of them serves as it is.
pub(crate) fn surge(run: &mut Run) -> Option<Order> {
    let (survey, extra) = (Survey::new(run), run.leg.goal.surge);
    let is_needed = survey.queue().has_healthy() || !survey.protected().is_empty();
    run.leg.has_surged = is_needed && run.ledger.is_on_trial();
    if !is_needed || run.ledger.leavers().next().is_some() || run.ledger.surplus() > 0 {
        return None;
    }
    run.ledger.record(Event::Surging(extra));
    run.leg.cohorts.expect_newcomers(extra);
    Some(Order::Surge { base: run.ledger.count(), extra })
}

fn failed_instances(fleet: &Fleet) -> BTreeSet<String> {
    fleet.instances.iter().filter(|instance| instance.has_failed()).map(|instance| instance.id.clone()).collect()
}

fn idle(run: &Run, earlier: Option<AzureTurn>) -> Phase {
    let on_upgrade = if run.leg.direction == Direction::Back { OnUpgrade::Cancel } else { OnUpgrade::Wait };
    Phase::Idle { wait: AwaitIdle::new(on_upgrade, Covers::RollingUpgrade), earlier }
}
