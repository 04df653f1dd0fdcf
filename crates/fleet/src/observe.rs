//! The reads that show a set's instances and its latest rolling upgrade.

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId};
use vmss_compute::is_flexible;
use vmss_rollout::{Fleet, Focus, Ledger, Ownership, PlatformUpgrade, Who};

use crate::flexible::Early;
use crate::{API_VERSION, flexible, parse};

/// The set with its user data, or `None` if it does not exist.
pub async fn read_set(client: &Client, ctx: &Context, id: &ResourceId) -> Result<Option<Json>, Error> {
    client.get(ctx, &id.at(API_VERSION).query("$expand", "userData")).await
}

/// The instances of the set whose JSON is `set`. On Uniform one list has everything, whatever the `focus`.
pub async fn observe(
    client: &Client,
    ctx: &Context,
    id: &ResourceId,
    set: &Json,
    focus: &Focus,
) -> Result<Fleet, Error> {
    observe_after(client, ctx, (id, set), focus, Early::new()).await
}

pub(crate) async fn observe_after(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    focus: &Focus,
    early: Early,
) -> Result<Fleet, Error> {
    let route = id.at(API_VERSION).join("virtualMachines");
    let route = if is_flexible(set) { route } else { route.query("$expand", "instanceView") };
    let (members, list_pages) = client.list_counting_pages(ctx, &route).await?;
    let fleet = match is_flexible(set) {
        true => flexible::observe(client, ctx, (id, set), &members, (focus, early)).await?,
        false => parse::uniform(set, &members),
    };
    Ok(Fleet { list_pages, ..fleet })
}

/// Shows the instances to the ledger, which must know the model of `set` already.
pub async fn take_census(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    (ledger, ours): (&mut Ledger, &Ownership),
    focus: &Focus,
) -> Result<(), Error> {
    let fleet = look_to_believe(client, ctx, (id, set), ledger, focus).await?;
    ledger.observe(&fleet, ours);
    Ok(())
}

/// Shows the ledger every instance's health, where its last look has left some unread.
pub async fn complete_census(
    client: &Client,
    ctx: &Context,
    set: (&ResourceId, &Json),
    ledger: &mut Ledger,
) -> Result<(), Error> {
    let fleet =
        look_to_believe(client, ctx, set, ledger, &Focus { parts: Default::default(), ..ledger.focus(Who::Everyone) })
            .await?;
    ledger.observe_health(&fleet);
    Ok(())
}

/// A look, which is taken again if it may have lagged behind something that the ledger would judge by it.
async fn look_to_believe(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    ledger: &Ledger,
    focus: &Focus,
) -> Result<Fleet, Error> {
    let mut fleet = observe(client, ctx, id, set, focus).await?;
    if ledger.could_be_misled_by(&fleet) {
        ctx.sleep(fleet.delays.lag).await?;
        // The operation that was running may have failed meanwhile. The model stays the one that state was read from.
        let later = read_set(client, ctx, id).await?;
        fleet = observe(client, ctx, id, set, focus).await?;
        fleet.discount_recent_health();
        fleet.has_failed = later.as_ref().is_some_and(parse::has_failed);
    }
    Ok(fleet)
}

/// `None` if no rolling upgrade ever ran, or Azure will not say.
pub async fn latest_upgrade(client: &Client, ctx: &Context, id: &ResourceId) -> Result<Option<PlatformUpgrade>, Error> {
    match client.get(ctx, &id.at(API_VERSION).join("rollingUpgrades/latest")).await {
        Ok(latest) => Ok(latest.as_ref().map(parse::platform_upgrade)),
        // The code that comes with this 404 was never recorded.
        Err(error) if error.status() == Some(404) && error.code().is_some() => Ok(None),
        Err(error) if is_not_allowed(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// How Azure refuses a route that it serves only for Uniform sets. Its status and code vary from report to report.
/// A login without the permission gets a 403, which is no such refusal.
pub(crate) fn is_not_allowed(error: &Error) -> bool {
    let says_so = error.code() == Some("OperationNotAllowed") || error.message().to_lowercase().contains("not allowed");
    matches!(error.status(), Some(400 | 405 | 409)) && says_so
}
