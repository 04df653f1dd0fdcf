//! How a scale set stands, in one word and a sentence: from its rollout's events, and from its instances.

use std::time::Duration;

use serde::Serialize;

use crate::clock::{Time, seconds};
use crate::events::ProgressFacts;
use crate::fleet::{Ailment, Fleet, Instance, UpgradeState};
use crate::world::World;

/// Longer than the default waits for health and for a hook, during which a rollout reports nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(20 * 60);
/// Outside a hook, a provider is either asking or sleeping on our clock. At a fast pace it gets a few real seconds.
const LONGEST_THOUGHT: Duration = Duration::from_secs(120);
const REAL_THOUGHT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Failed,
    /// Instances are down, and no rollout accounts for it.
    Degraded,
    RolledBack,
    Rolling,
    Soaking,
    Held,
    Steady,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    pub standing: Standing,
    pub message: String,
    /// The provider's or Azure's words for what went wrong.
    pub reason: Option<String>,
}

impl Status {
    /// `has_failed` is the set's `provisioningState`. `latest` is the number of the model that it has.
    pub(crate) fn of(fleet: &Fleet, has_failed: bool, latest: usize, world: &World) -> Status {
        let members = || fleet.instances.values().filter(|instance| !instance.standby);
        let has_latest = |it: &Instance| fleet.model_run_by(&it.build).is_some_and(|model| model.number == latest);
        let is_well =
            members().all(|it| it.is_serving() && has_latest(it)) && members().count() >= fleet.settings.capacity;
        let last_change = members().map(|it| it.changed).chain(fleet.serving.map(|(_, since)| since)).max();
        let is_mended = |since: Time| is_well && last_change > Some(since);

        let of_rollout = match (fleet.latest_progress(), &fleet.upgrade) {
            (_, Some(upgrade)) if upgrade.ended.is_none() => {
                let message = format!("Azure's rolling upgrade is at batch {}", upgrade.batches.max(1));
                Some(Status::new(Standing::Rolling, message, None))
            }
            (Some(progress), _) => {
                let is_over = progress.model != latest || is_mended(progress.time);
                Status::of_progress(progress, is_over, !fleet.is_busy() && is_silent(progress, world))
            }
            (None, Some(upgrade)) if upgrade.state != UpgradeState::Completed && !is_well => {
                let ending = if upgrade.state == UpgradeState::Faulted { "halted" } else { "was cancelled" };
                let place = if upgrade.batches == 0 {
                    "before batch 1".into()
                } else {
                    format!("at batch {}", upgrade.batches)
                };
                let reason = upgrade.error.as_ref().map(|error| error.message.clone());
                Some(Status::new(Standing::Failed, format!("Azure's rolling upgrade {ending} {place}"), reason))
            }
            _ => None,
        };
        let down = members().filter(|it| !it.is_serving() && it.ailment != Some(Ailment::Interrupted)).count();
        let working = members().filter(|it| it.activity().is_some()).count();
        of_rollout.unwrap_or_else(|| match () {
            _ if has_failed && (!is_well || members().count() == 0) => {
                let reason = fleet.failure.as_ref().map(|error| format!("{}: {}", error.code, error.message));
                Status::new(Standing::Failed, "Its provisioning failed", reason)
            }
            _ if working > 0 => Status::new(Standing::Rolling, format!("Azure is working on {}", count(working)), None),
            _ if down > 0 => Status::new(Standing::Degraded, format!("{} down", count(down)), None),
            _ => Status::new(Standing::Steady, "", None),
        })
    }

    /// `is_over` says that what the rollout left has since been mended or written over.
    fn of_progress(progress: &ProgressFacts, is_over: bool, is_silent: bool) -> Option<Status> {
        let standing = match progress.event.as_str() {
            "finished" => return None,
            "held" | "halted" | "rolled_back" if is_over => return None,
            "held" => Standing::Held,
            "halted" => Standing::Failed,
            "rolled_back" => Standing::RolledBack,
            _ if is_silent && is_over => return None,
            _ if is_silent => {
                let reason = format!("Its last word was: {}. It may have been killed.", progress.message);
                return Some(Status::new(Standing::Failed, "The apply has gone silent", Some(reason)));
            }
            "soaking" => Standing::Soaking,
            _ => Standing::Rolling,
        };
        Some(Status::new(standing, &progress.message, progress.reason.clone()))
    }

    fn new(standing: Standing, message: impl Into<String>, reason: Option<String>) -> Status {
        Status { standing, message: message.into(), reason }
    }
}

impl Fleet {
    /// The provider's last event, unless a rolling upgrade has begun since.
    pub fn latest_progress(&self) -> Option<&ProgressFacts> {
        self.progress.as_ref().filter(|it| self.upgrade.as_ref().is_none_or(|last| last.started <= it.time))
    }
}

fn is_silent(progress: &ProgressFacts, world: &World) -> bool {
    let runs_hook = matches!(progress.event.as_str(), "draining" | "verifying");
    let thought = LONGEST_THOUGHT.max(REAL_THOUGHT.mul_f64(world.scenario.pace.rate()));
    world.now > progress.time + seconds(progress.seconds) + LONGEST_SILENCE
        || (!runs_hook && world.now > world.client_heard + thought)
}

fn count(instances: usize) -> String {
    if instances == 1 { "1 instance".to_owned() } else { format!("{instances} instances") }
}
