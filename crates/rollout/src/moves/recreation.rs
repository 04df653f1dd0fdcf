//! Carrying out a succession: building new instances, deleting old ones, and keeping the count and the zones right.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::one::Service;
use super::request::{Reply, Request};
use super::surge::raise_count;
use super::{Survey, Way, write_set};
use crate::facts::Who;
use crate::gate::{Origin, Permit};
use crate::ledger::{Event, Ledger, Tenure, Work};
use crate::machine::pace::{READ_LAG, Rhythm, UPGRADE_POLL};
use crate::machine::{Answer, Cause, Order, Run, write_record};
use crate::record::Gap;
use crate::report::wording;

/// How many looks it may take to learn why the count is not the one that our delete has made.
const LOOKS_AT_THE_COUNT: usize = 4;

/// What a leg has done so far to replace instances.
#[derive(Default)]
pub(crate) struct Progress {
    /// Azure has refused a higher count, for want of quota or addresses.
    pub has_no_room: bool,
    /// How many old instances had no successor at the last build, and how many builds in a row have not lowered that.
    pub(super) unbuilt: Option<usize>,
    pub(super) futile_builds: usize,
    /// The delete that the record has last been told of.
    announced: Option<Gap>,
    /// How far apart the fullest and the emptiest zone were before the first build.
    spread: Option<usize>,
    /// The new instances that are replaced once more, to even out the zones. `None` until they have been chosen.
    misplaced: Option<BTreeSet<String>>,
}

impl Progress {
    pub fn is_misplaced(&self, id: &str) -> bool {
        self.misplaced.as_ref().is_some_and(|misplaced| misplaced.contains(id))
    }
}

/// Builds `count` instances beside the old ones.
pub(super) async fn build(run: &mut Run, count: usize) -> Result<(), Cause> {
    // The list lags behind the count, so it can still show instances that a scale-in to zero has left nothing to replace.
    if run.ledger.count() == 0 && !run.ledger.has_gap() && run.leg.promise.by_us.is_none() {
        run.leg.uncount_batch();
        return run.look(READ_LAG, Who::Everyone, "waiting for a scale-in to show").await.map(drop);
    }
    let (spread, unbuilt) = (spread(&zone_sizes(run)), Survey::new(run).succession().map(|it| it.unbuilt()));
    let progress = &mut run.leg.recreation;
    progress.spread.get_or_insert(spread);
    progress.futile_builds =
        if progress.unbuilt.is_some_and(|earlier| unbuilt >= Some(earlier)) { progress.futile_builds + 1 } else { 0 };
    progress.unbuilt = unbuilt;
    let may_go_without = run.leg.goal.limits().surge_percent == 0 || !run.ledger.is_on_trial();
    match raise_count(run, count, Way::Successor).await {
        Err(_) if run.leg.recreation.has_no_room && may_go_without => {
            run.leg.uncount_batch();
            Ok(())
        }
        result => result.map(drop),
    }
}

/// Deletes the instances of `permit`, and sees to their successors. Gives the time until the next look.
pub(super) async fn retire(run: &mut Run, permit: Permit, rhythm: &mut Rhythm) -> Result<Duration, Cause> {
    let mut unsucceeded = Vec::new();
    let pairs = successors(&run.ledger, &permit, &mut unsucceeded);
    let gap = Some(Gap { count: run.ledger.count(), missing: unsucceeded.len() }).filter(|gap| gap.missing > 0);
    if let Some(gap) = gap {
        if !announce(run, gap).await? {
            return Ok(Duration::ZERO);
        }
        run.ledger.enter(Event::Vacating(gap));
    }
    let is_taken = |id: &String| run.ledger.get(id).is_some_and(|entry| Origin::of(entry) == Origin::Taken);
    let way = if unsucceeded.iter().any(is_taken) { Way::Replacement } else { Way::Successor };
    for (old, new) in &pairs {
        run.ledger.enter(Event::Succeeded { old, new });
        run.moves.of(new).way = Way::Successor;
    }
    // A standby pool hands over its VMs of the old model first, and builds with the new one only once they are gone.
    if pairs.is_empty() && gap.is_none() {
        run.leg.recreation.unbuilt = None;
    }
    run.has_deleted_old |= !pairs.is_empty() || gap.is_some();
    let delay = delete(run, permit, rhythm).await?;
    match gap {
        Some(_) => refill(run, way, delay).await?,
        // Until the record drops the extra instances, a fresh runner would take an autoscaler's newcomers for them.
        None if delay.is_zero() => _ = write_record(run, &run.amendment(&Order::Record)).await?,
        None => return Ok(delay),
    }
    Ok(Duration::ZERO)
}

/// Pairs each of the `old` instances with an extra one that is ready, of its own zone if there is one.
fn successors(ledger: &Ledger, old: &[String], unsucceeded: &mut Vec<String>) -> Vec<(String, String)> {
    let mut ready: Vec<_> = ledger.witnesses().filter(|(_, entry)| entry.tenure == Tenure::Extra).collect();
    let mut pairs = Vec::new();
    for (id, entry) in old.iter().filter_map(|id| Some((id, ledger.get(id).filter(|entry| entry.stays())?))) {
        ready.sort_by_key(|(_, new)| new.zone == entry.zone);
        match ready.pop() {
            Some((new, _)) => pairs.push((id.clone(), new.to_owned())),
            None => unsucceeded.push(id.clone()),
        }
    }
    pairs
}

/// A delete carries no tag, so the record must say beforehand that its fall in the count is ours. Says whether the last
/// look is still good for the delete.
async fn announce(run: &mut Run, gap: Gap) -> Result<bool, Cause> {
    if run.leg.recreation.announced.replace(gap) == Some(gap) {
        return Ok(true);
    }
    let looked_at = run.seen_at;
    run.ledger.enter(Event::Vacating(gap));
    write_record(run, &run.amendment(&Order::Record)).await?;
    // Azure takes no ETag for a delete, so only a read just before it can show that the count is still the same.
    run.look(Duration::ZERO, Who::Nobody, "reading the count before a delete").await?;
    Ok(run.ledger.count() == gap.count && run.now <= looked_at + READ_LAG)
}

/// Gives the time after which a look will show who is still there.
async fn delete(run: &mut Run, permit: Permit, rhythm: &mut Rhythm) -> Result<Duration, Cause> {
    let order = Order::Instances(Work::Delete, permit.clone());
    let mut request = Request::on_instances(&order);
    permit.iter().for_each(|id| run.leg.cohorts.dismiss(id));
    let failure = match request.send(run).await? {
        Reply::Accepted(poll) => {
            for id in permit.iter() {
                let its_move = run.moves.of(id);
                (its_move.way, its_move.service) = (Way::InPlace, Service::Serving);
                its_move.given.insert(Work::Recreate);
            }
            request.await_end(run, poll, rhythm).await?
        }
        Reply::Refused(why) => Some(why),
        Reply::Lost => return Ok(2 * READ_LAG),
        Reply::NotNow | Reply::Unneeded | Reply::First(_) => return Ok(UPGRADE_POLL),
    };
    let Some(why) = failure else {
        run.leg.failed_attempts = 0;
        return Ok(Duration::ZERO);
    };
    // Azure refuses the whole request if someone else has just deleted one of its instances.
    permit.iter().for_each(|id| _ = run.moves.of(id).given.remove(&Work::Recreate));
    run.leg.failed_attempts += 1;
    match run.leg.failed_attempts < super::work::ATTEMPTS {
        true => Ok(2 * READ_LAG),
        false => Err(Answer::Failed(why).into_cause(&wording::order(&order), &request.trying())),
    }
}

/// Raises the count by as much as our delete has lowered it. The first look comes after `delay`.
pub(crate) async fn refill(run: &mut Run, way: Way, mut delay: Duration) -> Result<(), Cause> {
    for _ in 0..LOOKS_AT_THE_COUNT {
        if !run.ledger.has_gap() {
            break;
        }
        run.look(std::mem::replace(&mut delay, READ_LAG), Who::Nobody, "reading the count after a delete").await?;
        let (base, extra) = (run.ledger.count(), run.ledger.shortfall());
        if extra > 0 {
            run.moves.build(extra, way);
            run.leg.recreation.announced = None;
            write_set(run, Order::Refill { base, extra }).await?;
            run.work_ended = run.now;
        }
    }
    Ok(())
}

/// Azure puts a new instance in the emptiest zone, counting the old instances that it is to replace. So building first
/// can leave the zones uneven once those are gone. Chooses the instances to replace for that, and says if there are any.
pub(super) fn choose_misplaced(run: &mut Run) -> bool {
    let Progress { spread: Some(before), misplaced: None, has_no_room: false, .. } = run.leg.recreation else {
        return false;
    };
    let (mut sizes, mut misplaced) = (zone_sizes(run), BTreeSet::new());
    let is_whole = run.ledger.entries().all(|(_, entry)| entry.stays() && entry.ailment().is_none());
    while is_whole && spread(&sizes) > before.max(1) {
        let mut by_size: Vec<_> = sizes.iter_mut().collect();
        by_size.sort_by_key(|(_, size)| **size);
        let [(_, emptiest), .., (zone, fullest)] = &mut by_size[..] else { break };
        let is_ours = |id: &str| run.moves.way(id) == Way::Successor && !misplaced.contains(id);
        let mut candidates =
            run.ledger.movable().filter(|(_, it)| it.zone.as_ref() == Some(zone) && !it.resists_deletion);
        let Some((id, _)) = candidates.find(|(id, _)| is_ours(id)) else { break };
        misplaced.insert(id.to_owned());
        (**emptiest, **fullest) = (**emptiest + 1, **fullest - 1);
    }
    !run.leg.recreation.misplaced.insert(misplaced).is_empty()
}

/// A zone that has no instance is named by its place among those, because the goal has only their number.
fn zone_sizes(run: &Run) -> BTreeMap<String, usize> {
    let mut sizes = BTreeMap::<String, usize>::new();
    let zones = run.ledger.entries().filter(|(_, entry)| entry.stays()).filter_map(|(_, entry)| entry.zone.clone());
    zones.for_each(|zone| *sizes.entry(zone).or_default() += 1);
    sizes.extend((sizes.len()..run.leg.goal.zones).map(|index| (format!("?{index}"), 0)));
    sizes
}

fn spread(sizes: &BTreeMap<String, usize>) -> usize {
    sizes.values().max().unwrap_or(&0) - sizes.values().min().unwrap_or(&0)
}
