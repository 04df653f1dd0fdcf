//! Judging the instances of a set that has just been created, by the same gate as those of any change.

use std::time::Duration;

use crate::fleet::{Ailment, Fleet, Focus, Who};
use crate::gate::{Cohorts, Harm, Inquest, Scrutiny, Soak, SoakProgress, patience};
use crate::ledger::{Condition, Event, Ledger, Stance};
use crate::outcome::{Message, SetName};
use crate::pace::{soak_interval, watch_interval};
use crate::progress::{Activity, Journal, Progress};
use crate::step::Direction;
use crate::strategy::Policy;
use crate::wording;

/// Without the block, only instances that are still starting are waited for, and only this long.
const BRIEF_WAIT: Duration = Duration::from_secs(60);

pub struct NewSet {
    name: SetName,
    stance: Stance,
    /// How many instances the create asked for.
    count: usize,
    cohorts: Cohorts,
    /// When it last had an instance to wait for, or first had none.
    waiting_since: Option<Duration>,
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

enum Finding {
    Healthy,
    Wait(Activity, Duration, Who),
    Unhealthy(String),
}

impl NewSet {
    pub fn new(name: SetName, stance: Stance, count: usize) -> NewSet {
        let (cohorts, waiting_since, journal) = Default::default();
        NewSet { name, stance, count, cohorts, waiting_since, journal }
    }

    /// `ledger` has just observed `fleet`. `now` may count from any fixed moment.
    pub fn judge(&mut self, ledger: &mut Ledger, fleet: &Fleet, now: Duration) -> Prospect {
        let unwell = |condition| match condition {
            Condition::Ailing(ailment) => Some(ailment),
            Condition::Unread => Some(Ailment::NoHealthReport),
            Condition::Healthy | Condition::Evicted => None,
        };
        let ailing: Vec<_> = ledger.movable().filter_map(|(id, it)| Some((id, unwell(it.condition)?))).collect();
        let instances: Vec<String> = ailing.iter().map(|(id, _)| (*id).to_owned()).collect();
        let finding = match self.stance.strategy.policy() {
            Some(policy) => self.judge_gated(&policy, (ledger, fleet), &ailing, now),
            None => self.judge_briefly(fleet, &ailing, now),
        };
        match finding {
            Finding::Healthy => {
                self.tell(Activity::Finished, ledger);
                ledger.record(Event::Abandoned);
                ledger.review(self.stance.satisfied());
                Prospect::Healthy
            }
            Finding::Wait(activity, after, who) => {
                self.tell(activity, ledger);
                Prospect::LookAgain { after, focus: ledger.focus(who) }
            }
            Finding::Unhealthy(detail) => {
                self.tell(Activity::Failed { reason: detail.clone() }, ledger);
                self.tell(Activity::Halted, ledger);
                let name = match self.stance.strategy.is_gated() {
                    true => self.name.to_string(),
                    false => {
                        ledger.record(Event::Abandoned);
                        self.name.with_group()
                    }
                };
                let summary = format!("{name} was created, but its instances are not healthy");
                Prospect::Unhealthy { message: Message { summary, detail }, instances }
            }
        }
    }

    /// The events since this was last called.
    pub fn take_progress(&mut self) -> Vec<Progress> {
        std::mem::take(&mut self.journal.untold)
    }

    fn judge_gated(
        &mut self,
        policy: &Policy,
        (ledger, fleet): (&Ledger, &Fleet),
        ailing: &[(&str, Ailment)],
        now: Duration,
    ) -> Finding {
        self.cohorts.take_in_new_set(ledger, fleet, self.stance.strategy, now);
        let (cohorts, patience) = (&self.cohorts, patience(policy, fleet.delays));
        let inquest = Inquest { cohorts, scrutiny: Scrutiny::Trial, patience, now };
        let ids = || ailing.iter().map(|(id, _)| *id);
        // A create sends no further order, so a lone casualty's second try is the time that it has to recover.
        let is_overdue = |id: &str| cohorts.changed().any(|(other, it)| other == id && it.time_ill(now) >= patience);
        match inquest.judge(ailing) {
            Harm::Condemning(cause) => return Finding::Unhealthy(cause.text),
            Harm::Lone(lone) if lone.iter().any(|id| is_overdue(id)) => {
                return Finding::Unhealthy(inquest.cause(ids()).text);
            }
            Harm::Lone(_) | Harm::None => {}
        }
        let mut watched = cohorts.watched(false);
        watched.extend(ids().map(str::to_owned));
        let interval = watch_interval(watched.len(), fleet.list_pages);
        let awaiting = |who| {
            Finding::Wait(Activity::AwaitingHealth { instances: ids().map(str::to_owned).collect() }, interval, who)
        };
        if !ailing.is_empty() {
            self.waiting_since = None;
            return awaiting(Who::These(watched));
        }
        let is_in_doubt = !inquest.unacquitted(policy.soak).is_empty();
        let progress = Soak::Proof(policy.soak).progress(cohorts, now);
        let may_wait = fleet.vacancies() > 0 || fleet.is_missing_instances();
        let has_evicted = ledger.records().any(|(_, record)| record.condition == Condition::Evicted);
        match progress {
            SoakProgress::Left(left) => {
                let after = soak_interval(interval, fleet.instances.len(), (policy.soak, left));
                let who = if after < left { Who::These(watched) } else { Who::Everyone };
                Finding::Wait(Activity::Soaking { seconds: policy.soak.as_secs() }, after.max(for_list(fleet)), who)
            }
            SoakProgress::Passed if !is_in_doubt => Finding::Healthy,
            // An eviction says nothing against the set. Instances that have vanished may have been deleted for being ill.
            SoakProgress::NoWitness if !is_in_doubt && (self.count == 0 || has_evicted) => Finding::Healthy,
            _ if may_wait && now.saturating_sub(*self.waiting_since.get_or_insert(now)) < patience => {
                awaiting(Who::Everyone)
            }
            _ if is_in_doubt => Finding::Unhealthy(inquest.cause(ids()).text),
            _ if fleet.is_missing_instances() => Finding::Unhealthy(unlisted(fleet)),
            _ => Finding::Unhealthy(format!(
                "Nothing has tried it for a whole soak. It was created with {}, and someone else has deleted or protected all of them.",
                wording::count(self.count, "instance")
            )),
        }
    }

    fn judge_briefly(&mut self, fleet: &Fleet, ailing: &[(&str, Ailment)], now: Duration) -> Finding {
        let waited = now.saturating_sub(*self.waiting_since.get_or_insert(now));
        let instances: Vec<String> = ailing.iter().map(|(id, _)| (*id).to_owned()).collect();
        match () {
            _ if ailing.is_empty() && !fleet.is_missing_instances() => Finding::Healthy,
            _ if !ailing.iter().all(|(_, ailment)| ailment.is_passing()) => {
                Finding::Unhealthy(wording::ailments(ailing, "", ""))
            }
            _ if waited < BRIEF_WAIT => {
                let who =
                    if ailing.is_empty() { Who::Everyone } else { Who::These(instances.iter().cloned().collect()) };
                Finding::Wait(Activity::AwaitingHealth { instances }, for_list(fleet).min(BRIEF_WAIT - waited), who)
            }
            _ if ailing.is_empty() => Finding::Unhealthy(unlisted(fleet)),
            _ => Finding::Unhealthy(wording::ailments(
                ailing,
                "still ",
                &format!(" after {}", wording::duration(BRIEF_WAIT)),
            )),
        }
    }

    fn tell(&mut self, activity: Activity, ledger: &Ledger) {
        if self.stance.strategy.is_gated() {
            self.journal.note(activity, || ledger.share(), Direction::Forward, None);
        }
    }
}

fn unlisted(fleet: &Fleet) -> String {
    format!("Azure lists none of its {} instances.", fleet.capacity)
}

/// Azure allows a page of the list every six seconds.
fn for_list(fleet: &Fleet) -> Duration {
    Duration::from_secs(8) * fleet.list_pages.clamp(1, 100) as u32
}
