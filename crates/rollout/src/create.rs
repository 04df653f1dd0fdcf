//! Judging the instances of a set that has just been created.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::fleet::{Ailment, Fleet, Focus, Who};
use crate::ledger::{Condition, Event, Ledger, Stance};
use crate::outcome::{Message, SetName};
use crate::progress::{Activity, Journal, Progress};
use crate::soak::Soak;
use crate::step::Direction;
use crate::wording;

/// Without the block, only instances that are still starting are waited for, and only this long.
const BRIEF_WAIT: Duration = Duration::from_secs(60);

pub struct NewSet {
    name: SetName,
    stance: Stance,
    soak: Option<Soak>,
    /// Since when it has not been wholly healthy.
    ailing_since: Option<Duration>,
    journal: Journal,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Prospect {
    Healthy,
    LookAgain {
        after: Duration,
        focus: Focus,
    },
    /// With a `rollout` block, the ledger keeps the set unfinished until it is healthy.
    Unhealthy {
        message: Message,
        instances: Vec<String>,
    },
}

impl NewSet {
    pub fn new(name: SetName, stance: Stance) -> NewSet {
        let soak = stance.strategy.policy().map(|policy| Soak::new(policy.soak));
        NewSet { name, stance, soak, ailing_since: None, journal: Journal::default() }
    }

    /// `ledger` has just observed `fleet`. `now` may count from any fixed moment.
    pub fn judge(&mut self, ledger: &mut Ledger, fleet: &Fleet, now: Duration) -> Prospect {
        let unwell = |condition| match condition {
            Condition::Ailing(ailment) => Some(ailment),
            Condition::Unread => Some(Ailment::NoHealthReport),
            Condition::Healthy | Condition::Evicted => None,
        };
        let ailing: Vec<_> = ledger.movable().filter_map(|(id, it)| Some((id, unwell(it.condition)?))).collect();
        if ailing.is_empty() && !fleet.is_missing_instances() {
            self.ailing_since = None;
            return self.soak(ledger, fleet, now);
        }
        let instances: Vec<String> = ailing.iter().map(|(id, _)| (*id).to_owned()).collect();
        let waited = now.saturating_sub(*self.ailing_since.get_or_insert(now));
        let patience = match self.stance.strategy.policy() {
            Some(policy) => policy.health_timeout,
            None if ailing.iter().all(|(_, ailment)| ailment.is_passing()) => BRIEF_WAIT,
            None => Duration::ZERO,
        };
        let detail = match self.soak.as_mut().map(|soak| soak.note_break(&ailing)) {
            Some(Err(cause)) => cause.text,
            _ if waited < patience => {
                let after = (waited / 10).min(Duration::from_secs(20)).max(for_list(fleet)).min(patience - waited);
                let who =
                    if ailing.is_empty() { Who::Everyone } else { Who::These(instances.iter().cloned().collect()) };
                self.tell(Activity::AwaitingHealth { instances }, ledger);
                return Prospect::LookAgain { after, focus: ledger.focus(who) };
            }
            _ if ailing.is_empty() => format!("Azure lists none of its {} instances.", fleet.capacity),
            _ if patience.is_zero() => wording::ailments(&ailing, "", ""),
            _ => wording::ailments(&ailing, "still ", &format!(" after {}", wording::duration(patience))),
        };
        self.tell(Activity::Failed { reason: detail.clone() }, ledger);
        self.tell(Activity::Halted, ledger);
        let name = match self.stance.strategy.is_gated() {
            true => self.name.to_string(),
            false => {
                ledger.record(Event::Abandoned);
                self.name.with_group()
            }
        };
        let message = Message { summary: format!("{name} was created, but its instances are not healthy"), detail };
        Prospect::Unhealthy { message, instances }
    }

    /// The events since this was last called.
    pub fn take_progress(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.journal.untold)
    }

    fn soak(&mut self, ledger: &mut Ledger, fleet: &Fleet, now: Duration) -> Prospect {
        let witnesses: BTreeSet<String> = ledger.witnesses().map(|(id, _)| id.to_owned()).collect();
        let count = witnesses.len();
        if let Some(soak) = self.soak.as_mut().filter(|_| count > 0) {
            let left = soak.note_health(witnesses, now);
            if !left.is_zero() {
                let (after, seconds) = (soak.interval(count, 0, left).max(for_list(fleet)), soak.length.as_secs());
                self.tell(Activity::Soaking { seconds }, ledger);
                return Prospect::LookAgain { after, focus: ledger.focus(Who::Everyone) };
            }
        }
        self.tell(Activity::Finished, ledger);
        ledger.record(Event::Abandoned);
        ledger.review(self.stance.satisfied());
        Prospect::Healthy
    }

    fn tell(&mut self, activity: Activity, ledger: &Ledger) {
        if self.stance.strategy.is_gated() {
            self.journal.note(activity, || ledger.share(), Direction::Forward, None);
        }
    }
}

/// Azure allows a page of the list every six seconds.
fn for_list(fleet: &Fleet) -> Duration {
    Duration::from_secs(8) * fleet.list_pages.clamp(1, 100) as u32
}
