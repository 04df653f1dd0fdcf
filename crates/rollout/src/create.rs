//! Judging the instances of a set that has just been created.

use std::time::Duration;

use crate::fleet::{Ailment, Fleet, Focus, Who};
use crate::ledger::{Condition, Event, Ledger, Stance};
use crate::outcome::{Message, SetName};
use crate::wording;

/// Without the block, only instances that are still starting are waited for, and only this long.
const BRIEF_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq, Eq)]
pub enum NewSet {
    Healthy,
    LookAgain {
        after: Duration,
        focus: Focus,
    },
    /// With a `rollout` block, the ledger keeps the set unfinished until it is healthy.
    Unhealthy(Message),
}

/// `ledger` has just observed `fleet`, and `waited` counts from the end of the create's operation.
pub fn judge_new_set(name: &SetName, ledger: &mut Ledger, fleet: &Fleet, stance: Stance, waited: Duration) -> NewSet {
    let policy = stance.strategy.policy();
    let unwell = |condition| match condition {
        Condition::Ailing(ailment) => Some(ailment),
        Condition::Unread => Some(Ailment::NoHealthReport),
        Condition::Healthy | Condition::Evicted => None,
    };
    let ailing: Vec<_> = ledger.movable().filter_map(|(id, record)| Some((id, unwell(record.condition)?))).collect();
    if ailing.is_empty() && !fleet.is_missing_instances() {
        ledger.record(Event::Abandoned);
        ledger.review(stance);
        return NewSet::Healthy;
    }
    let patience = match policy {
        Some(policy) => policy.health_timeout,
        None if ailing.iter().all(|(_, ailment)| ailment.is_passing()) => BRIEF_WAIT,
        None => Duration::ZERO,
    };
    if waited < patience {
        // Azure allows a page of the list every six seconds.
        let for_list = Duration::from_secs(8) * fleet.list_pages.clamp(1, 100) as u32;
        let after = (waited / 10).min(Duration::from_secs(20)).max(for_list).min(patience - waited);
        let awaited = ailing.iter().map(|(id, _)| (*id).to_owned()).collect();
        let who = if ailing.is_empty() { Who::Everyone } else { Who::These(awaited) };
        return NewSet::LookAgain { after, focus: ledger.focus(who) };
    }
    let facts = match patience {
        _ if ailing.is_empty() => format!("Azure lists none of its {} instances.", fleet.capacity),
        Duration::ZERO => wording::ailments(&ailing, "", ""),
        _ => wording::ailments(&ailing, "still ", &format!(" after {}", wording::duration(patience))),
    };
    let name = match policy {
        Some(_) => name.to_string(),
        None => {
            ledger.record(Event::Abandoned);
            name.with_group()
        }
    };
    NewSet::Unhealthy(Message {
        summary: format!("{name} was created, but its instances are not healthy"),
        detail: facts,
    })
}
