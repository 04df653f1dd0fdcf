//! One request for a batch, from sending it to knowing what became of it.

use std::time::Duration;

use crate::fleet::{Provisioning, Who};
use crate::gate::{Origin, Permit, grant_second_try};
use crate::goal::UpgradeCost;
use crate::ledger::{Blame, Condition, Event, Record, Work};
use crate::model::{Digest, Stamp};
use crate::pace::{READ_LAG, Rhythm, UPGRADE_POLL};
use crate::run::{Run, Sweep};
use crate::step::{Action, Answer, Cause, Direction, Fault, Next, Order};
use crate::strategy::Strategy;
use crate::survey::Survey;
use crate::wording;

/// How often an operation that fails and harms nobody is sent, and the wait between the attempts.
const ATTEMPTS: usize = 3;
const BEFORE_RETRY: Duration = Duration::from_secs(30);
/// How the codes begin with which Azure says that an instance's OS or one of its extensions did not come up.
const FAILURES_TO_COME_UP: [&str; 2] = ["OSProvisioning", "VMExtensionProvisioning"];

pub(crate) struct BatchRequest {
    pub work: Work,
    permit: Permit,
    /// As they were seen just before the request.
    instances: Vec<Before>,
    phase: Phase,
}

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

enum Phase {
    Send,
    Operation,
    Lost(String),
    Failed(Cause),
}

pub(crate) enum Landing {
    NotYet(Next),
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

impl BatchRequest {
    pub fn new(work: Work, permit: Permit, run: &Run) -> Self {
        let before = |(id, record): (&String, &Record)| Before {
            id: id.clone(),
            provisioned: record.provisioned.filter(|_| !record.is_busy()),
            os_disk: record.os_disk,
            origin: Origin::of(record),
            was_busy: record.is_busy() && !run.leg.has_worked_on(id),
            had_failed: record.has_failed_to_come_up(),
            keeps_disk: record.cost != UpgradeCost::NewOsDisk,
        };
        let instances = permit.iter().filter_map(|id| Some((id, run.ledger.get(id)?))).map(before).collect();
        Self { work, permit, instances, phase: Phase::Send }
    }

    pub fn order(&self) -> Order {
        Order::Instances(self.work, self.permit.clone())
    }

    pub fn decide(&mut self, run: &mut Run, rhythm: &mut Rhythm, answer: Answer) -> Landing {
        let ask = |after, action| Landing::NotYet(Next::Ask(after, action));
        match (&self.phase, answer) {
            (Phase::Send, Answer::Accepted(_)) => {
                self.instances.iter().for_each(|each| self.note_accepted(run, each));
                self.phase = Phase::Operation;
                ask(rhythm.start(run.now), Action::PollOperation)
            }
            (Phase::Send, Answer::NotNow(_)) => Landing::Unclear(UPGRADE_POLL),
            (Phase::Send, Answer::Lost(why)) => {
                self.may_have_landed(run);
                self.phase = Phase::Lost(why);
                Landing::NotYet(run.look(2 * READ_LAG, Who::Nobody))
            }
            // A role that may not restart instances only loses the second try's chance of a cure.
            (Phase::Send, Answer::Refused(_)) if self.work == Work::Restart => {
                self.ids().for_each(|id| _ = run.leg.second_tries.remove(id));
                Landing::Unclear(Duration::ZERO)
            }
            (Phase::Send, Answer::Refused(why)) => self.fail(run, Fault::Request, "refused", &why),
            (Phase::Operation, Answer::Running) => ask(rhythm.again(run.now), Action::PollOperation),
            (Phase::Operation, Answer::Succeeded) => {
                self.note_ended(run, true);
                run.leg.failed_attempts = 0;
                Landing::Done
            }
            (Phase::Operation, Answer::Failed(why)) => {
                self.note_ended(run, false);
                self.fail(run, Fault::Azure, "failed", &why)
            }
            (Phase::Lost(_), Answer::Fleet(_)) => {
                // Whoever shows no sign of the request is sent again.
                let reached: Vec<_> = self.instances.iter().filter(|before| self.was_reached(run, before)).collect();
                run.distrust_health(reached.iter().map(|before| before.id.as_str()));
                reached.into_iter().for_each(|before| self.note_accepted(run, before));
                Landing::Unclear(READ_LAG)
            }
            (Phase::Failed(cause), Answer::Fleet(_)) => self.sort_out(run, cause.clone()),
            (Phase::Failed(cause), _) => Landing::NotYet(Next::Failed(cause.clone())),
            (_, other) => Landing::NotYet(Next::refused(&wording::order(&self.order()), other)),
        }
    }

    pub fn may_have_landed(&self, run: &mut Run) {
        if matches!(self.phase, Phase::Send) {
            for each in &self.instances {
                self.note_reimage_to_follow(run, each);
                run.ledger.record(Event::Sent(self.work, &each.id));
            }
        }
    }

    pub fn doing(&self) -> String {
        let order = wording::order(&self.order());
        match &self.phase {
            Phase::Operation => format!("waiting for Azure to {order}. Azure goes on with that"),
            Phase::Send => format!("trying to {order}"),
            Phase::Lost(why) | Phase::Failed(Cause { text: why, .. }) => {
                format!("trying to {order}. The last attempt failed: {why}")
            }
        }
    }

    fn ids(&self) -> impl Iterator<Item = &str> {
        self.instances.iter().map(|each| each.id.as_str())
    }

    fn note_accepted(&self, run: &mut Run, instance: &Before) {
        run.leg.sent.insert((instance.id.clone(), self.work));
        run.leg.second_tries.remove(&instance.id);
        run.leg.cohorts.note_work(&instance.id, self.work, instance.origin, run.now);
        run.sweep = Sweep::Outdated;
        self.note_reimage_to_follow(run, instance);
        run.ledger.record(Event::Accepted(self.work, &instance.id));
    }

    /// azurerm reimages each instance that it upgrades. One new disk is enough, though.
    fn note_reimage_to_follow(&self, run: &mut Run, instance: &Before) {
        let follows = run.leg.goal.strategy() == Strategy::AsAzurerm { reimage: true };
        if follows && self.work == Work::Upgrade && instance.keeps_disk {
            run.ledger.record(Event::ReimageOwed(&instance.id));
        }
    }

    fn note_ended(&self, run: &mut Run, succeeded: bool) {
        for instance in self.ids() {
            run.ledger.record(Event::Ended { work: self.work, instance, succeeded });
        }
        run.distrust_health(self.ids());
        (run.work_ended, run.fresh_from) = (run.now, run.now + READ_LAG);
    }

    fn fail(&mut self, run: &Run, fault: Fault, verb: &str, why: &str) -> Landing {
        let text = format!("Azure {verb} to {}: {why}", wording::order(&self.order()));
        self.phase = Phase::Failed(Cause::new(fault, text));
        Landing::NotYet(run.look(READ_LAG, Who::These(self.ids().map(str::to_owned).collect())))
    }

    /// Only an instance that the work has broken speaks against the change. Any other failure is tried again.
    fn sort_out(&self, run: &mut Run, cause: Cause) -> Landing {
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
            return Landing::NotYet(Next::Failed(Cause::new(Fault::Request, cause.text + &attempts)));
        }
        for before in those(Aftermath::Done) {
            run.ledger.record(Event::Accepted(self.work, &before.id));
            run.ledger.record(Event::Ended { work: self.work, instance: &before.id, succeeded: true });
        }
        // An instance that failed to come up and then left at once shows nothing, but Azure's error still tells of it.
        let has_failed_unseen = FAILURES_TO_COME_UP.iter().any(|code| cause.text.contains(code))
            && those(Aftermath::Gone).any(|before| before.origin == Origin::Taken)
            && those(Aftermath::Excused).next().is_none();
        let is_condemned = !failed.is_empty() && !run.inquest().allows_second_try(&failed);
        if is_condemned || (has_failed_unseen && run.lacks_proof()) {
            return Landing::NotYet(Next::Failed(cause));
        }
        for (before, _) in aftermaths.iter().filter(|(_, it)| *it != Aftermath::Done) {
            run.leg.sent.remove(&(before.id.clone(), self.work));
        }
        for before in
            those(Aftermath::Untouched).filter(|before| !run.leg.has_worked_on(&before.id)).collect::<Vec<_>>()
        {
            run.leg.cohorts.dismiss(&before.id);
        }
        failed.into_iter().for_each(|id| grant_second_try(run, id));
        run.leg.given_up.extend(those(Aftermath::Excused).map(|before| before.id.clone()));
        run.leg.last_setback = Some(cause.text);
        Landing::Unclear(if is_passing { BEFORE_RETRY } else { Duration::ZERO })
    }

    fn aftermath(&self, run: &Run, before: &Before, was_accepted: bool) -> Aftermath {
        let Some(record) = run.ledger.get(&before.id).filter(|record| !record.protected) else {
            return Aftermath::Gone;
        };
        let mut listed = run.seen.iter().flat_map(|fleet| &fleet.instances).filter(|it| it.id == before.id);
        let is_failed = listed.any(|it| it.provisioning == Provisioning::Failed);
        // An instance that had failed already, and that Azure has not touched since, says nothing of this work.
        let is_old_failure =
            before.had_failed && record.provisioned.is_some() && record.provisioned == before.provisioned;
        let has_failed = (is_failed && !is_old_failure) || record.start_owed;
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
        let is_excused = stays_off || matches!(record.blame, Blame::Excused | Blame::AwaitingCure);
        match () {
            _ if record.condition == Condition::Evicted && before.origin != Origin::Parked => Aftermath::Gone,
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
