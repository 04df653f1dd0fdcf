//! One piece of work on a batch, from sending it to knowing what became of each instance.

use std::time::Duration;

use super::request::{Reply, Request};
use super::{Survey, Trouble};
use crate::facts::{Ailment, Digest, Provisioning, Stamp, Who};
use crate::gate::{Origin, Permit, grant_second_try};
use crate::ledger::{Blame, Condition, Entry, Event, Work};
use crate::machine::pace::{READ_LAG, Rhythm, UPGRADE_POLL};
use crate::machine::{Action, Cause, Direction, Fault, Order, Run, Sweep};
use crate::plan::{Strategy, UpgradeCost};
use crate::report::wording;

/// How often an operation that fails and harms nobody is sent, and the wait between the attempts.
pub(super) const ATTEMPTS: usize = 3;
const BEFORE_RETRY: Duration = Duration::from_secs(30);
/// How the codes begin with which Azure says that an instance's OS or one of its extensions did not come up. They can
/// be nested at any depth of an operation's error, all of which its text gives.
const FAILURES_TO_COME_UP: [&str; 2] = ["OSProvisioning", "VMExtensionProvisioning"];

struct BatchWork {
    work: Work,
    instances: Vec<Before>,
}

/// An instance as it was seen just before the request.
struct Before {
    id: String,
    /// Unknown if other work of ours has come since the last look, because the end of that is news too.
    provisioned: Option<Stamp>,
    os_disk: Option<Digest>,
    origin: Origin,
    had_failed: bool,
    /// Azure was building or repairing it, so its being busy afterwards is no sign of our request.
    was_busy: bool,
    keeps_disk: bool,
}

pub(super) enum Landing {
    Done,
    /// The request is over, but only a look after this long can tell what is left to do.
    Unclear(Duration),
}

/// Azure fails an operation as a whole if it fails for one instance. This is what a look then shows of each.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Aftermath {
    Done,
    Untouched,
    /// A scale-in or an eviction took it from under the request, or it has been protected.
    Gone,
    /// It has failed, and was down before for a reason of its own.
    Excused,
    Failed,
}

/// An order that Azure has accepted, and whose operation nobody has seen end.
pub(super) struct Underway {
    order: Order,
    pub poll: Action,
    /// Those of its instances that no look has shown to be through it.
    batch: BatchWork,
}

pub(super) enum Dispatch {
    Accepted(Box<Underway>),
    Over(Landing),
}

/// Whether Azure is still at work on an earlier order of ours when this one is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Company {
    Alone,
    Overlapping,
}

/// Sends the order and waits for its end.
pub(super) async fn give(run: &mut Run, work: Work, permit: Permit, rhythm: &mut Rhythm) -> Result<Landing, Cause> {
    match send(run, work, permit, Company::Alone).await? {
        Dispatch::Over(landing) => Ok(landing),
        Dispatch::Accepted(underway) => {
            let failure = underway.request().await_end(run, underway.poll.clone(), rhythm).await?;
            underway.conclude(run, failure).await
        }
    }
}

pub(super) async fn send(run: &mut Run, work: Work, permit: Permit, company: Company) -> Result<Dispatch, Cause> {
    let before = |(id, entry): (&String, &Entry)| Before {
        id: id.clone(),
        provisioned: entry.provisioned.filter(|_| !entry.is_busy()),
        os_disk: entry.os_disk,
        origin: Origin::of(entry),
        was_busy: entry.is_busy() && !run.moves.has_begun(id),
        had_failed: entry.has_failed_to_come_up(),
        keeps_disk: entry.cost != UpgradeCost::NewOsDisk,
    };
    let instances = permit.iter().filter_map(|id| Some((id, run.ledger.get(id)?))).map(before).collect();
    let (batch, order) = (BatchWork { work, instances }, Order::Instances(work, permit));
    let mut request = Request::on_instances(&order);
    let reply = match company {
        Company::Alone => request.send(run).await,
        Company::Overlapping => request.try_to_send(run).await,
    };
    if matches!(reply, Ok(Reply::Accepted(_) | Reply::Lost) | Err(_)) {
        batch.owe_reimages(run);
    }
    Ok(Dispatch::Over(match reply? {
        Reply::Accepted(poll) => {
            batch.instances.iter().for_each(|each| batch.note_begun(run, each));
            return Ok(Dispatch::Accepted(Box::new(Underway { order, poll, batch })));
        }
        Reply::Lost => {
            run.look(2 * READ_LAG, Who::Nobody, &request.trying()).await?;
            // Whoever shows no sign of the request is sent again.
            let reached: Vec<_> = batch.instances.iter().filter(|before| batch.was_reached(run, before)).collect();
            run.distrust_health(reached.iter().map(|before| before.id.as_str()));
            for before in reached {
                batch.note_begun(run, before);
                run.ledger.enter(Event::Accepted(work, &before.id));
            }
            Landing::Unclear(READ_LAG)
        }
        // The overlap may be all that Azure objects to, whatever its words. If not, it will refuse the order again.
        Reply::Refused(_) if company == Company::Overlapping => Landing::Unclear(READ_LAG),
        // A role that may not restart instances only loses the second try's chance of a cure.
        Reply::Refused(_) if work == Work::Restart => {
            batch.ids().for_each(|id| run.moves.of(id).trouble = None);
            Landing::Unclear(Duration::ZERO)
        }
        Reply::Refused(why) => {
            let cause = Cause::new(Fault::Request, format!("Azure refused to {}: {why}", wording::order(&order)));
            batch.look_into(run, &order, cause).await?
        }
        Reply::NotNow | Reply::Unneeded | Reply::First(_) => Landing::Unclear(UPGRADE_POLL),
    }))
}

impl Underway {
    pub fn request(&self) -> Request<'_> {
        Request::on_instances(&self.order)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.batch.ids()
    }

    /// Lets go of the instances that the last look has shown to be through this work. Says whether there were any.
    pub fn release_finished(&mut self, run: &Run) -> bool {
        let is_through = |before: &Before| {
            let has_come_up = |entry: &Entry| {
                !entry.has_work_under_way()
                    && !matches!(entry.ailment(), Some(Ailment::Provisioning | Ailment::ProvisioningFailed))
            };
            self.batch.was_reached(run, before) && run.ledger.get(&before.id).is_some_and(has_come_up)
        };
        let through: Vec<String> =
            self.batch.instances.iter().filter(|it| is_through(it)).map(|it| it.id.clone()).collect();
        self.batch.instances.retain(|before| !through.contains(&before.id));
        !through.is_empty()
    }

    /// The operation has ended, with Azure's error if it has failed, and the ledger has been told.
    pub async fn conclude(self, run: &mut Run, failure: Option<String>) -> Result<Landing, Cause> {
        if self.ids().next().is_some() {
            run.distrust_health(self.ids());
            (run.work_ended, run.fresh_from) = (run.now, run.now + READ_LAG);
        }
        let Some(why) = failure else {
            run.leg.failed_attempts = 0;
            return Ok(Landing::Done);
        };
        let cause = Cause::new(Fault::Azure, format!("Azure failed to {}: {why}", wording::order(&self.order)));
        self.batch.look_into(run, &self.order, cause).await
    }
}

impl BatchWork {
    fn ids(&self) -> impl Iterator<Item = &str> {
        self.instances.iter().map(|each| each.id.as_str())
    }

    fn note_begun(&self, run: &mut Run, instance: &Before) {
        let its_move = run.moves.of(&instance.id);
        its_move.given.insert(self.work);
        its_move.trouble = None;
        run.leg.cohorts.note_work(&instance.id, instance.origin, run.now);
        run.sweep = Sweep::Outdated;
    }

    /// azurerm reimages each instance that it upgrades. One new disk is enough, though.
    fn owe_reimages(&self, run: &mut Run) {
        let follows = self.work == Work::Upgrade && run.leg.goal.strategy() == Strategy::AsAzurerm { reimage: true };
        for instance in self.instances.iter().filter(|instance| follows && instance.keeps_disk) {
            run.ledger.enter(Event::ReimageOwed(&instance.id));
        }
    }

    /// Finds out what an order that was refused, or that failed, has done to each instance.
    async fn look_into(&self, run: &mut Run, order: &Order, cause: Cause) -> Result<Landing, Cause> {
        let request = Request { trouble: Some(cause.text.clone()), ..Request::on_instances(order) };
        match run.look(READ_LAG, Who::These(self.ids().map(str::to_owned).collect()), &request.trying()).await {
            Ok(()) => self.sort_out(run, cause),
            Err(stop) if stop.fault.is_stop() => Err(stop),
            Err(_) => Err(cause),
        }
    }

    /// Only an instance that the work has broken speaks against the change. Any other failure is tried again.
    fn sort_out(&self, run: &mut Run, cause: Cause) -> Result<Landing, Cause> {
        let was_accepted = cause.fault == Fault::Azure;
        let aftermaths: Vec<_> = self.instances.iter().map(|it| (it, self.aftermath(run, it, was_accepted))).collect();
        let those =
            |wanted: Aftermath| aftermaths.iter().filter(move |(_, it)| *it == wanted).map(|(before, _)| *before);
        let failed: Vec<&str> = those(Aftermath::Failed).map(|before| before.id.as_str()).collect();
        let is_explained = aftermaths.iter().any(|(_, it)| !matches!(it, Aftermath::Untouched | Aftermath::Done));
        let is_passing = !is_explained && those(Aftermath::Untouched).next().is_some();
        run.leg.failed_attempts += usize::from(is_passing);
        if is_passing && (!was_accepted || run.leg.failed_attempts >= ATTEMPTS) {
            let attempts =
                if was_accepted { format!("\nThat was the last of {ATTEMPTS} attempts.") } else { String::new() };
            return Err(Cause::new(Fault::Request, cause.text + &attempts));
        }
        for before in those(Aftermath::Done) {
            run.ledger.enter(Event::Accepted(self.work, &before.id));
            run.ledger.enter(Event::Ended { work: self.work, instance: &before.id, succeeded: true });
        }
        // An instance that failed to come up and then left at once shows nothing, but Azure's error still tells of it.
        let has_failed_unseen = FAILURES_TO_COME_UP.iter().any(|code| cause.text.contains(code))
            && those(Aftermath::Gone).any(|before| before.origin == Origin::Taken)
            && those(Aftermath::Excused).next().is_none();
        let is_condemned = !failed.is_empty() && !run.inquest().allows_second_try(&failed);
        if is_condemned || (has_failed_unseen && run.lacks_proof()) {
            return Err(cause);
        }
        for (before, _) in aftermaths.iter().filter(|(_, it)| *it != Aftermath::Done) {
            run.moves.of(&before.id).given.remove(&self.work);
        }
        for before in those(Aftermath::Untouched).filter(|before| !run.moves.has_begun(&before.id)).collect::<Vec<_>>()
        {
            run.leg.cohorts.dismiss(&before.id);
        }
        failed.into_iter().for_each(|id| grant_second_try(run, id));
        those(Aftermath::Excused).for_each(|before| run.moves.of(&before.id).trouble = Some(Trouble::GivenUp));
        run.leg.last_setback = Some(cause.text);
        Ok(Landing::Unclear(if is_passing { BEFORE_RETRY } else { Duration::ZERO }))
    }

    fn aftermath(&self, run: &Run, before: &Before, was_accepted: bool) -> Aftermath {
        let Some(entry) = run.ledger.get(&before.id).filter(|entry| !entry.protected) else {
            return Aftermath::Gone;
        };
        let mut listed = run.seen.iter().flat_map(|fleet| &fleet.instances).filter(|it| it.id == before.id);
        let is_failed = listed.any(|it| it.provisioning == Provisioning::Failed);
        // An instance that had failed already, and that Azure has not touched since, says nothing of this work.
        let is_old_failure =
            before.had_failed && entry.provisioned.is_some() && entry.provisioned == before.provisioned;
        let has_failed = (is_failed && !is_old_failure) || entry.start_owed;
        // A failed OS provisioning is final, so an upgrade that keeps the disk fails again. It has brought the model all
        // the same, and the reimage that follows is the cure. We may not have known of that failure: the way back can
        // reach an instance just before it fails, and one that is deallocated does not show it.
        let may_be_earlier =
            run.leg.direction == Direction::Back || !run.ledger.is_on_trial() || before.origin == Origin::Parked;
        let awaits_cure = self.work == Work::Upgrade
            && (before.had_failed || (is_failed && may_be_earlier))
            && !is_old_failure
            && Survey::new(run).owes_reimage(&before.id);
        let stays_off = self.work == Work::Start && run.down_before.contains(&before.id);
        let is_excused = stays_off || matches!(entry.blame, Blame::Excused | Blame::AwaitingCure);
        match () {
            _ if entry.condition == Condition::Evicted && before.origin != Origin::Parked => Aftermath::Gone,
            _ if !was_accepted => Aftermath::Untouched,
            _ if awaits_cure || (!has_failed && self.was_reached(run, before)) => Aftermath::Done,
            _ if is_excused && (has_failed || run.leg.failed_attempts + 1 >= ATTEMPTS) => Aftermath::Excused,
            _ if has_failed => Aftermath::Failed,
            _ => Aftermath::Untouched,
        }
    }

    fn was_reached(&self, run: &Run, before: &Before) -> bool {
        run.ledger.get(&before.id).is_some_and(|now| {
            let is_later = now.provisioned.zip(before.provisioned).is_some_and(|(now, then)| now > then);
            let has_new_disk =
                self.work == Work::Reimage && now.os_disk.zip(before.os_disk).is_some_and(|(now, then)| now != then);
            !now.is_off() && ((now.is_busy() && !before.was_busy) || is_later || has_new_disk)
        })
    }
}
