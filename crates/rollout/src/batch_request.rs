//! One request for a batch, from sending it to knowing what became of it.

use std::time::Duration;

use crate::fleet::{Ailment, Who};
use crate::goal::UpgradeCost;
use crate::ledger::{Blame, Condition, Event, Record, Work};
use crate::model::{Digest, Stamp};
use crate::pace::{READ_LAG, Rhythm, UPGRADE_POLL};
use crate::run::{Run, Sweep};
use crate::step::{Action, Answer, Cause, Fault, Next, Order};
use crate::strategy::Strategy;
use crate::wording;

pub(crate) struct BatchRequest {
    pub work: Work,
    /// As they were seen just before the request.
    instances: Vec<Before>,
    phase: Phase,
}

struct Before {
    id: String,
    provisioned: Option<Stamp>,
    os_disk: Option<Digest>,
    was_evicted: bool,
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

impl BatchRequest {
    pub fn new<'a>(work: Work, instances: impl Iterator<Item = (&'a str, &'a Record)>) -> Self {
        let before = |(id, record): (&str, &Record)| Before {
            id: id.to_owned(),
            provisioned: record.provisioned,
            os_disk: record.os_disk,
            was_evicted: record.condition == Condition::Evicted,
            keeps_disk: record.cost != UpgradeCost::NewOsDisk,
        };
        Self { work, instances: instances.map(before).collect(), phase: Phase::Send }
    }

    pub fn order(&self) -> Order {
        Order::Instances(self.work, self.ids().map(str::to_owned).collect())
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
            (Phase::Send, Answer::Refused(why)) => self.fail(run, Fault::Request, "refused", &why),
            (Phase::Operation, Answer::Running) => ask(rhythm.again(run.now), Action::PollOperation),
            (Phase::Operation, Answer::Succeeded) => {
                self.note_ended(run, true);
                Landing::Done
            }
            (Phase::Operation, Answer::Failed(why)) => {
                self.note_ended(run, false);
                self.fail(run, Fault::Azure, "failed", &why)
            }
            (Phase::Lost(_), Answer::Fleet(_)) => {
                // Whoever shows no sign of the request is sent again.
                let reached: Vec<_> = self.instances.iter().filter(|before| self.was_reached(run, before)).collect();
                run.health_lag.work_ended(reached.iter().map(|before| before.id.as_str()), run.now);
                reached.into_iter().for_each(|before| self.note_accepted(run, before));
                Landing::Unclear(READ_LAG)
            }
            (Phase::Failed(cause), Answer::Fleet(_)) => self.blame(run, cause.clone()),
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
        run.health_lag.work_ended(self.ids(), run.now);
        (run.work_ended, run.fresh_from) = (run.now, run.now + READ_LAG);
    }

    fn fail(&mut self, run: &Run, fault: Fault, verb: &str, why: &str) -> Landing {
        let text = format!("Azure {verb} to {}: {why}", wording::order(&self.order()));
        self.phase = Phase::Failed(Cause::new(fault, text));
        Landing::NotYet(run.look(READ_LAG, Who::These(self.ids().map(str::to_owned).collect())))
    }

    /// A request fails as a whole if it fails for one instance, and that one may be no fault of the change.
    fn blame(&self, run: &mut Run, cause: Cause) -> Landing {
        let now = |before: &Before| run.ledger.get(&before.id).filter(|record| !record.protected);
        let is_gone =
            |before: &Before| now(before).is_none_or(|it| it.condition == Condition::Evicted && !before.was_evicted);
        let has_failed = |record: &Record| record.ailment() == Some(Ailment::ProvisioningFailed) || record.start_owed;
        let mut culprits: Vec<_> = self.instances.iter().filter(|each| now(each).is_some_and(has_failed)).collect();
        if culprits.is_empty() {
            culprits = self.instances.iter().collect();
        }
        let is_excused = |before: &&Before| {
            let stays_off = self.work == Work::Start && run.down_before.contains(&before.id);
            stays_off || now(before).is_some_and(|record| matches!(record.blame, Blame::Excused | Blame::AwaitingCure))
        };
        let given_up: Vec<String> = match () {
            // Scale-in or eviction took an instance from under the request.
            _ if self.instances.iter().any(is_gone) => Vec::new(),
            _ if cause.fault == Fault::Azure && culprits.iter().all(is_excused) => {
                culprits.iter().map(|each| each.id.clone()).collect()
            }
            _ => return Landing::NotYet(Next::Failed(cause)),
        };
        for id in self.ids() {
            run.leg.sent.remove(&(id.to_owned(), self.work));
        }
        run.leg.last_setback = Some(cause.text);
        run.leg.given_up.extend(given_up);
        Landing::Unclear(Duration::ZERO)
    }

    fn was_reached(&self, run: &Run, before: &Before) -> bool {
        run.ledger.get(&before.id).is_some_and(|now| {
            // No look lies between the requests of a batch, so the end of the last one is news too.
            let follows_work = Work::IN_ORDER.iter().any(|work| run.leg.has_sent(&before.id, *work));
            let is_later =
                !follows_work && now.provisioned.zip(before.provisioned).is_some_and(|(now, then)| now > then);
            let has_new_disk =
                self.work == Work::Reimage && now.os_disk.zip(before.os_disk).is_some_and(|(now, then)| now != then);
            let is_off = now.ailment() == Some(Ailment::Deallocated) || now.condition == Condition::Evicted;
            !is_off && (now.is_busy() || is_later || has_new_disk)
        })
    }
}
