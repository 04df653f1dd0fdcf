//! Deleting instances by id: the extra ones of a surge, and those of a scale-in that must be drained first.
//!
//! A lower capacity would let Azure choose, and one built from a stale read has cut sets to a fraction of their size.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use super::hooks::{drain, undrained};
use super::one::Service;
use super::request::{Reply, Request};
use crate::facts::{Fleet, Instance, Who};
use crate::gate::Permit;
use crate::ledger::{Condition, Entry, Event, Ledger, Work};
use crate::machine::pace::{LONGEST_REPAIR, PROTECTION_POLL, READ_LAG, Rhythm, UPGRADE_POLL, WATCH};
use crate::machine::{Answer, Cause, Fault, Order, Run};
use crate::plan::{Deletion, Goal, Leavers};
use crate::report::{Activity, wording};

const DOING: &str = "checking the instances that are to be deleted";

/// Deletes the instances that are to go, after choosing those of `scale_in`. Up to `keep` of them may stay for now, if
/// they are healthy, to stand in for others.
pub(crate) async fn delete(run: &mut Run, mut scale_in: Option<Deletion>, keep: usize) -> Result<(), Cause> {
    // An instance whose drain has failed is spared, and the others go before the failure is reported.
    let (mut spared, mut failure) = (Vec::new(), None);
    let (mut next_look, mut waiting_since) = (Some(Duration::ZERO), None);
    loop {
        if let Some(delay) = next_look.replace(Duration::ZERO) {
            run.look(delay, Who::Nobody, DOING).await?;
        }
        let Some(fleet) = &run.seen else { return Ok(()) };
        let mut may_wait = |time: Duration| run.now.saturating_sub(*waiting_since.get_or_insert(run.now)) < time;
        // The list lags behind the count, so it may not show yet why that has fallen.
        if fleet.counted().count() > fleet.capacity && run.ledger.leavers().next().is_some() && may_wait(2 * READ_LAG) {
            next_look = Some(READ_LAG);
            continue;
        }
        run.ledger.enter(Event::SurgeEnding);
        if let Some(deletion) = scale_in.take() {
            failure = choose(&mut run.ledger, fleet, deletion, &run.leg.goal).err();
        }
        let is_shielded = |id: &str| fleet.members().any(|each| each.id == id && is_protected(each));
        let mut leavers: Vec<_> = run.ledger.leavers().filter(|(id, _)| !spared.iter().any(|it| it == id)).collect();
        leavers.sort_by_key(|(id, entry)| {
            Reverse((entry.condition == Condition::Healthy, is_shielded(id), run.ledger.has_everything(entry)))
        });
        let kept = leavers.iter().filter(|(_, entry)| entry.condition == Condition::Healthy).count().min(keep);
        let going = leavers.into_iter().skip(kept).map(|(id, _)| id.to_owned());
        let (shielded, going): (Vec<_>, Vec<_>) = going.partition(|id| is_shielded(id));
        let awaits_successor = failure.is_none() && kept == 0 && going.is_empty() && run.ledger.awaits_extra();

        if awaits_successor && may_wait(LONGEST_REPAIR) {
            next_look = Some(WATCH);
        } else if !undrained(run, &going).is_empty() {
            let ended = drain(run, &going).await?;
            ended.passed.iter().for_each(|id| run.moves.of(id).service = Service::Retired);
            (failure, spared) = (ended.failure.or(failure), [spared, ended.failed].concat());
        } else if let Some(permit) = Permit::for_deletion(run, going) {
            next_look = send(run, permit).await?;
        } else if failure.is_some() || shielded.is_empty() || kept > 0 {
            return failure.map_or(Ok(()), Err);
        } else if run.moves.may_wait_for_protected(&shielded, run.leg.goal.limits().wait_for_protected, run.now) {
            run.tell(Activity::AwaitingProtected { instances: shielded });
            next_look = Some(PROTECTION_POLL);
        } else {
            let named = wording::instances(shielded.iter().map(String::as_str));
            return Err(Cause::new(Fault::Surge, format!("Protection keeps {named} from being deleted.")));
        }
    }
}

/// Gives the time after which a look will show who is still there, if one is needed.
async fn send(run: &mut Run, permit: Permit) -> Result<Option<Duration>, Cause> {
    let order = Order::Instances(Work::Delete, permit.clone());
    let mut request = Request::on_instances(&order);
    let failure = match request.send(run).await? {
        Reply::Accepted(poll) => request.await_end(run, poll, &mut Rhythm::default()).await?,
        // Azure refuses the whole request if someone else has just deleted one of its instances.
        Reply::Refused(_) if run.leg.failed_attempts + 1 < super::work::ATTEMPTS => {
            run.leg.failed_attempts += 1;
            return Ok(Some(2 * READ_LAG));
        }
        Reply::Refused(why) => Some(why),
        Reply::Lost => return Ok(Some(2 * READ_LAG)),
        Reply::NotNow | Reply::Unneeded | Reply::First(_) => return Ok(Some(UPGRADE_POLL)),
    };
    if let Some(why) = failure {
        return Err(Answer::Failed(why).into_cause(&wording::order(&order), DOING));
    }
    run.leg.failed_attempts = 0;
    permit.iter().for_each(|id| *run.moves.of(id) = Default::default());
    Ok(None)
}

/// Azure's own scale-in balances the zones, and then goes by age. The share that a hold has on trial goes last,
/// and within a zone those go first that would otherwise be recreated.
fn choose(ledger: &mut Ledger, fleet: &Fleet, deletion: Deletion, goal: &Goal) -> Result<(), Cause> {
    let count = deletion.count.min(fleet.capacity.saturating_sub(ledger.surplus()).saturating_sub(deletion.down_to));
    let mut zones = BTreeMap::<_, (usize, Vec<&Instance>)>::new();
    for instance in fleet.members().filter(|each| ledger.get(&each.id).is_some_and(|entry| entry.stays())) {
        let (size, candidates) = zones.entry(&instance.zone).or_default();
        *size += 1;
        candidates.extend((!is_protected(instance)).then_some(instance));
    }
    let hold = ledger.hold_among(ledger.share().1.saturating_sub(count), &goal.limits());
    let having = ledger.movable().filter(|(_, entry)| entry.stays() && ledger.has_everything(entry));
    let held: Vec<String> = having.take(hold.unwrap_or(0)).map(|(id, _)| id.to_owned()).collect();
    let may_go = |instance: &Instance| !held.contains(&instance.id);
    for (_, candidates) in zones.values_mut() {
        candidates.sort_by_key(|each| (each.born, each.id.len(), &each.id));
        if deletion.leavers == Leavers::Oldest {
            candidates.reverse();
        }
        // An old instance that goes need not be recreated, but none that serves goes while a sick one stays.
        let urgency = |it: &Entry| (goal.recreation.is_some() && it.is_sick(), goal.replaces(ledger, it));
        candidates.sort_by_key(|each| (may_go(each), ledger.get(&each.id).map(urgency)));
    }
    for chosen in 0..count {
        let fullest =
            zones.values_mut().max_by_key(|(size, candidates)| (candidates.last().map(|it| may_go(it)), *size));
        let Some((size, instance)) = fullest.and_then(|(size, candidates)| Some((size, candidates.pop()?))) else {
            let text = format!("The count cannot fall by {count}: only {chosen} of the instances may be deleted.");
            return Err(Cause::new(Fault::Surge, text));
        };
        *size -= 1;
        ledger.enter(Event::Leaving(&instance.id));
    }
    Ok(())
}

fn is_protected(instance: &Instance) -> bool {
    instance.protected || instance.protected_from_scale_in
}
