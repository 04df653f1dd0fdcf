//! Waits outside a rollout: for a new set's health, and for a rolling upgrade to end.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, Request, ResourceId};
use vmss_rollout::{Ledger, Message, NewSet, Stance, UpgradeStatus, Who, judge_new_set};

use crate::observe::{is_not_allowed, latest_upgrade, observe};
use crate::{API_VERSION, name_of, parse};

const UPGRADE_POLL: Duration = Duration::from_secs(10);

/// `None` if the instances of the new `set` are healthy. With a `rollout` block, waits up to its `health_timeout` and
/// the message is an error. Without, looks briefly, only where there is a health source, and the message is a warning.
pub async fn check_new_set(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    ledger: &mut Ledger,
    stance: Stance,
) -> Option<Message> {
    if !stance.strategy.is_gated() && !parse::has_health_source(set) {
        return None;
    }
    let (started, name) = (ctx.elapsed(), name_of(id));
    let wait = async {
        let mut focus = ledger.focus(Who::Everyone);
        loop {
            let fleet = observe(client, ctx, id, set, &focus).await?;
            ledger.observe(&fleet, &Default::default());
            match judge_new_set(&name, ledger, &fleet, stance, ctx.elapsed().saturating_sub(started)) {
                NewSet::Healthy => return Ok(None),
                NewSet::Unhealthy(message) => return Ok(Some(message)),
                NewSet::LookAgain { after, focus: awaited } => {
                    focus = awaited;
                    ctx.sleep(after).await?;
                }
            }
        }
    };
    wait.await.unwrap_or_else(|error: Error| {
        Some(Message {
            summary: format!("{} was created, but its instances were not seen healthy", name.with_group()),
            detail: format!("{error}\nThe set exists and is in state. `vmss watch` shows its instances."),
        })
    })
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

pub(crate) fn has_nothing_to_cancel(error: &Error) -> bool {
    matches!(error.status(), Some(404 | 409)) || is_not_allowed(error)
}

async fn is_upgrading(client: &Client, ctx: &Context, set: &ResourceId) -> Result<bool, Error> {
    let latest = latest_upgrade(client, ctx, set).await?;
    Ok(latest.is_some_and(|upgrade| upgrade.status == UpgradeStatus::Running))
}
