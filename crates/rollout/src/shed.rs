//! Deleting instances by id: the extra ones of a surge, and those of a scale-in that must be drained first.
//!
//! A lower capacity would let Azure choose, and one built from a stale read has cut sets to a fraction of their size.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::fleet::{Fleet, Instance, Who};
use crate::gate::{Drain, Permit, has_failed};
use crate::goal::{Deletion, Leavers};
use crate::ledger::{Condition, Event};
use crate::pace::{LONGEST_REPAIR, PROTECTION_POLL, READ_LAG, Rhythm, UPGRADE_POLL, WATCH};
use crate::progress::Activity;
use crate::run::Run;
use crate::step::{Action, Answer, Cause, Fault, Next, Order};
use crate::wording;

pub(crate) struct Shed {
    to_choose: Option<Deletion>,
    /// How many of those that are to go may stay for now, if they are healthy, to stand in for others.
    keep: usize,
    /// The instances that must not be deleted after all, and why. The others go first.
    spared: Vec<String>,
    /// The run forgets the drain of an instance that it has moved, and sees healthy. These are drained for good.
    drained: Vec<String>,
    failure: Option<Cause>,
    /// Since when we have been waiting for the list of instances to agree with the count.
    waiting_since: Option<Duration>,
    phase: Phase,
}

enum Phase {
    Looking,
    Draining(Drain),
    Sending(Permit),
    Operation(Permit, Rhythm),
}

impl Shed {
    pub fn new(to_choose: Option<Deletion>, keep: usize) -> Self {
        Self {
            to_choose,
            keep,
            spared: Vec::new(),
            drained: Vec::new(),
            failure: None,
            waiting_since: None,
            phase: Phase::Looking,
        }
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        match (std::mem::replace(&mut self.phase, Phase::Looking), answer) {
            (_, None) => run.look(Duration::ZERO, Who::Nobody),
            (Phase::Looking, Some(Answer::Fleet(_))) => self.judge(run),
            (Phase::Draining(drain), Some(Answer::Running)) => {
                self.phase = Phase::Draining(drain);
                Next::now(Action::PollHook)
            }
            (Phase::Draining(drain), Some(Answer::HookFailures(failures))) => {
                self.failure = drain.conclude(run, &failures).or(self.failure.take());
                let undrained = run.ledger.leavers().map(|(id, _)| id).filter(|id| has_failed(id, &failures));
                self.spared.extend(undrained.map(str::to_owned));
                run.look(Duration::ZERO, Who::Nobody)
            }
            (Phase::Sending(ids), Some(Answer::Accepted(_))) => {
                let mut rhythm = Rhythm::default();
                let delay = rhythm.start(run.now);
                self.phase = Phase::Operation(ids, rhythm);
                Next::Ask(delay, Action::PollOperation)
            }
            // The next look shows who is still there.
            (Phase::Sending(ids), Some(Answer::Lost(_))) => {
                run.ledger.record(Event::DeletionSent(ids.len()));
                run.look(2 * READ_LAG, Who::Nobody)
            }
            (Phase::Sending(_), Some(Answer::NotNow(_))) => run.look(UPGRADE_POLL, Who::Nobody),
            (Phase::Operation(ids, mut rhythm), Some(Answer::Running)) => {
                let delay = rhythm.again(run.now);
                self.phase = Phase::Operation(ids, rhythm);
                Next::Ask(delay, Action::PollOperation)
            }
            (Phase::Operation(ids, _), Some(Answer::Succeeded)) => {
                for id in ids.iter() {
                    run.ledger.record(Event::Deleted(id));
                    run.drained.remove(id);
                }
                run.note_end_of_order(false);
                self.judge(run)
            }
            (Phase::Sending(ids) | Phase::Operation(ids, _), Some(Answer::Refused(why) | Answer::Failed(why))) => {
                let text = format!("Could not {}: {why}", wording::order(&Order::Delete(ids)));
                Next::Failed(Cause::new(Fault::Request, text))
            }
            (_, Some(other)) => Next::refused("read the scale set's instances", other),
        }
    }

    pub fn doing(&self) -> String {
        match &self.phase {
            Phase::Looking => "checking the instances that are to be deleted".to_owned(),
            Phase::Draining(drain) => drain.doing(),
            Phase::Sending(ids) | Phase::Operation(ids, _) => {
                format!("trying to {}", wording::order(&Order::Delete(ids.clone())))
            }
        }
    }

    fn judge(&mut self, run: &mut Run) -> Next {
        let Some(fleet) = run.seen.take() else { return Next::Finished };
        // The list lags behind the count, so it may not show yet why that has fallen.
        let is_lagging = fleet.counted().count() > fleet.capacity && run.ledger.leavers().next().is_some();
        if is_lagging && run.now.saturating_sub(*self.waiting_since.get_or_insert(run.now)) < 2 * READ_LAG {
            run.seen = Some(fleet);
            return run.look(READ_LAG, Who::Nobody);
        }
        run.ledger.record(Event::Shedding);
        if let Some(Deletion { count, down_to, leavers }) = self.to_choose.take() {
            let excess = fleet.capacity.saturating_sub(run.ledger.surplus()).saturating_sub(down_to);
            self.choose(run, &fleet, count.min(excess), leavers);
        }
        let is_shielded = |id: &str| fleet.members().any(|each| each.id == id && is_protected(each));
        let mut leavers: Vec<_> =
            run.ledger.leavers().filter(|(id, _)| !self.spared.iter().any(|it| it == id)).collect();
        leavers.sort_by_key(|(id, record)| {
            Reverse((record.condition == Condition::Healthy, is_shielded(id), run.ledger.has_everything(record)))
        });
        let kept = leavers.iter().filter(|(_, record)| record.condition == Condition::Healthy).count().min(self.keep);
        let going = leavers.into_iter().skip(kept).map(|(id, _)| id.to_owned());
        let (shielded, going): (Vec<_>, Vec<_>) = going.partition(|id| is_shielded(id));
        run.seen = Some(fleet);
        if let Some(drain) = Drain::of(run, going.iter().filter(|id| !self.drained.contains(id)).map(String::as_str)) {
            self.drained.clone_from(&going);
            let next = drain.ask(run);
            self.phase = Phase::Draining(drain);
            return next;
        }
        if let Some(permit) = Permit::for_deletion(run, going) {
            self.phase = Phase::Sending(permit.clone());
            return Next::now(Action::Send(Order::Delete(permit)));
        }
        let is_vacant = self.failure.is_none() && kept == 0 && run.ledger.awaits_extra();
        if is_vacant && run.now.saturating_sub(*self.waiting_since.get_or_insert(run.now)) < LONGEST_REPAIR {
            return run.look(WATCH, Who::Nobody);
        }
        match self.failure.take() {
            Some(cause) => Next::Failed(cause),
            None if shielded.is_empty() || kept > 0 => Next::Finished,
            None if run.may_wait_for_protected(&shielded) => {
                run.tell(Activity::AwaitingProtected { instances: shielded });
                run.look(PROTECTION_POLL, Who::Nobody)
            }
            None => {
                let named = wording::instances(shielded.iter().map(String::as_str));
                Next::Failed(Cause::new(Fault::Surge, format!("Protection keeps {named} from being deleted.")))
            }
        }
    }

    /// Azure's own scale-in balances the zones, and then goes by age. The share that a hold has on trial goes last.
    fn choose(&mut self, run: &mut Run, fleet: &Fleet, count: usize, rule: Leavers) {
        let staying = fleet.members().filter(|each| run.ledger.get(&each.id).is_some_and(|record| record.stays()));
        let mut zones = BTreeMap::<_, (usize, Vec<&Instance>)>::new();
        for instance in staying {
            let (size, candidates) =
                zones.entry(instance.zone.as_ref().filter(|_| rule != Leavers::Surplus)).or_default();
            *size += 1;
            candidates.extend((rule == Leavers::Surplus || !is_protected(instance)).then_some(instance));
        }
        let hold = run.ledger.hold_among(run.ledger.share().1.saturating_sub(count), &run.leg.goal.limits());
        let having = run.ledger.movable().filter(|(_, record)| record.stays() && run.ledger.has_everything(record));
        let held: Vec<String> =
            having.take(hold.filter(|_| rule != Leavers::Surplus).unwrap_or(0)).map(|(id, _)| id.to_owned()).collect();
        let may_go = |instance: &Instance| !held.contains(&instance.id);
        for (_, candidates) in zones.values_mut() {
            candidates.sort_by_key(|each| (each.born, each.id.len(), &each.id));
            if rule == Leavers::Oldest {
                candidates.reverse();
            }
            candidates.sort_by_key(|each| may_go(each));
        }
        for chosen in 0..count {
            let fullest =
                zones.values_mut().max_by_key(|(size, candidates)| (candidates.last().map(|it| may_go(it)), *size));
            let Some((size, instance)) = fullest.and_then(|(size, candidates)| Some((size, candidates.pop()?))) else {
                let text = format!("The count cannot fall by {count}: only {chosen} of the instances may be deleted.");
                self.failure = Some(Cause::new(Fault::Surge, text));
                return;
            };
            *size -= 1;
            run.ledger.record(Event::Leaving { instance: &instance.id, is_surplus: rule == Leavers::Surplus });
        }
    }
}

fn is_protected(instance: &Instance) -> bool {
    instance.protected || instance.protected_from_scale_in
}
