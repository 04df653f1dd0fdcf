//! Waits outside a rollout: for a doomed set's drain, and for a rolling upgrade to end.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, Request, ResourceId};
use vmss_rollout::{Direction, Focus, Hook, Instance, UpgradeStatus, describe_hook_failures};

use crate::observe::{is_not_allowed, latest_upgrade, observe};
use crate::{API_VERSION, Surroundings, hooks};

const UPGRADE_POLL: Duration = Duration::from_secs(10);

/// Runs `before_instance` for every instance that is on, before the set is deleted. The error says what failed.
pub async fn drain_all(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    surroundings: &Surroundings,
) -> Result<(), String> {
    let not_run = |error: Error| format!("Could not run before_instance: {error}");
    let fleet = observe(client, ctx, id, set, &Focus::default()).await.map_err(not_run)?;
    // A set whose scale-out has failed, or a Spot set, may really be empty. Any other list would pass for a drained set.
    if fleet.is_missing_instances() && fleet.vacancies() > 0 {
        let count = fleet.capacity;
        return Err(format!("before_instance could not be run, because Azure lists none of the {count} instances."));
    }
    let serving: Vec<Instance> = fleet.members().filter(|instance| !instance.is_deallocated()).cloned().collect();
    let which = (Hook::Before, Direction::Forward);
    let runs = hooks::run(client, ctx, (id, set), surroundings, which, &serving, Default::default());
    let failures = runs.await.map_err(not_run)?;
    let (text, evidence) = describe_hook_failures(Hook::Before, &failures);
    if failures.is_empty() { Ok(()) } else { Err(format!("{text}\n{}", evidence.join("\n"))) }
}

/// Returns once no rolling upgrade is running, however the last one ended.
pub async fn wait_until_idle(client: &Client, ctx: &Context, set: &ResourceId) -> Result<(), Error> {
    while is_upgrading(client, ctx, set).await? {
        ctx.sleep(UPGRADE_POLL).await?;
    }
    Ok(())
}

/// Cancels the running upgrade and waits for it to stop. Returns whether there was one.
pub async fn cancel_upgrade(client: &Client, ctx: &Context, set: &ResourceId) -> Result<bool, Error> {
    if !is_upgrading(client, ctx, set).await? {
        return Ok(false);
    }
    let route = set.at(API_VERSION).join("rollingUpgrades/cancel");
    match client.complete(ctx, Request::post(route, None).repeatable(true)).await {
        Err(error) if !has_nothing_to_cancel(&error) => Err(error),
        _ => wait_until_idle(client, ctx, set).await.map(|()| true),
    }
}

/// Azure refused a write because a rolling upgrade is running. Its code, `OperationNotAllowed`, has
/// many meanings, so the message decides.
pub fn is_upgrade_in_progress(error: &Error) -> bool {
    error.status().is_some() && error.message().to_lowercase().contains("rolling upgrade in progress")
}

/// Azure did nothing, because another operation on the set is under way (azure-powershell#23105).
pub(crate) fn is_overlap(error: &Error) -> bool {
    error.status() == Some(409) && error.message().to_lowercase().contains("conflict with a concurrent request")
}

/// Someone else's write, such as an autoscaler's, has ended the operation of ours. The model keeps our change, and
/// Azure goes on with the work, so the set's own state tells when that is over.
pub fn is_preempted(error: &Error) -> bool {
    error.code() == Some("OperationPreempted")
}

pub(crate) fn has_nothing_to_cancel(error: &Error) -> bool {
    matches!(error.status(), Some(404 | 409)) || is_not_allowed(error)
}

async fn is_upgrading(client: &Client, ctx: &Context, set: &ResourceId) -> Result<bool, Error> {
    let latest = latest_upgrade(client, ctx, set).await?;
    Ok(latest.is_some_and(|upgrade| upgrade.status == UpgradeStatus::Running))
}
