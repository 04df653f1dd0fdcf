//! Reimage, restart and upgrade on demand: one request, with no batches and no health gate.

use std::time::Duration;

use serde_json::json;
use vmss_arm::{Client, Context, Error, Request, ResourceId};
use vmss_rollout::{Fleet, Focus, Instance, Message, ModelStatus, Role, name_instances};

use crate::API_VERSION;
use crate::observe::{observe, read_set};
use crate::orders::reimage_body;
use crate::waits::wait_until_idle;

const POLL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceAction {
    Reimage,
    Restart,
    Upgrade,
}

impl InstanceAction {
    /// The route, and the verb for messages.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Reimage => ("reimage", "reimage"),
            Self::Restart => ("restart", "restart"),
            Self::Upgrade => ("manualupgrade", "upgrade"),
        }
    }
}

/// Acts on the instances with these ids or names; with `None`, on all but protected, attached and
/// standby ones. Naming one of those is an error. `progress` gets lines to show to the user.
pub async fn act(
    client: &Client,
    ctx: &Context,
    set: &ResourceId,
    action: InstanceAction,
    instances: Option<&[String]>,
    progress: &(dyn Fn(String) + Send + Sync),
) -> Result<(), Message> {
    let (route, verb) = action.names();
    let fail = |detail| Message { summary: format!("Could not {verb} instances of {:?}", set.name()), detail };
    let azure = |error: Error| match error.may_have_been_accepted() {
        true => fail(format!(
            "{error}\nAzure may have begun the {verb}, so it was not sent again. \
             Look at the instances with `vmss watch` before you repeat it."
        )),
        false => fail(error.to_string()),
    };

    let live = read_set(client, ctx, set).await.map_err(azure)?;
    let live = live.ok_or_else(|| fail(format!("{set} does not exist.")))?;
    wait_until_idle(client, ctx, set).await.map_err(azure)?;
    let fleet = observe(client, ctx, set, &live, &Focus::default()).await.map_err(azure)?;
    let ids = match instances {
        Some(named) => named.iter().map(|name| find(&fleet, name)).collect::<Result<_, _>>().map_err(fail)?,
        None => all(&fleet, action, progress),
    };
    // To Azure, no ids would mean every instance.
    if ids.is_empty() {
        progress(format!("There is nothing to {verb}."));
        return Ok(());
    }

    let named = name_instances(ids.iter().copied());
    let body =
        if action == InstanceAction::Reimage { reimage_body(&ids, &live) } else { json!({ "instanceIds": ids }) };
    let request = Request::post(set.at(API_VERSION).join(route), Some(body));
    let accepted = client.send(ctx, request.repeatable(action == InstanceAction::Upgrade)).await;
    let mut operation = accepted.map_err(azure)?.operation;
    progress(format!("Azure has begun to {verb} {named}."));
    let started = ctx.elapsed();
    let waited = || ctx.elapsed().saturating_sub(started).as_secs();
    let unfinished = |why: String| fail(format!("Azure had begun to {verb} {named}. {why}"));
    while !operation.poll(ctx).await.map_err(|error| unfinished(error.to_string()))? {
        ctx.sleep(POLL).await.map_err(|stop| unfinished(stop.to_string()))?;
        progress(format!("Waiting for the {verb} ({} s).", waited()));
    }
    progress(format!("The {verb} of {named} is done."));
    Ok(())
}

fn all<'a>(fleet: &'a Fleet, action: InstanceAction, progress: &dyn Fn(String)) -> Vec<&'a str> {
    let skipped: Vec<_> = fleet.instances.iter().filter(|each| is_off_limits(each)).collect();
    if !skipped.is_empty() {
        let named = name_instances(skipped.iter().map(|each| each.id.as_str()));
        progress(format!("Skipping {named}: protected, attached or on standby."));
    }
    let wanted =
        |each: &&Instance| action != InstanceAction::Upgrade || fleet.model_status(each) != ModelStatus::Current;
    fleet.movable().filter(wanted).map(|each| each.id.as_str()).collect()
}

fn find<'a>(fleet: &'a Fleet, name: &str) -> Result<&'a str, String> {
    let name = name.trim();
    let is_named = |each: &&Instance| each.id.eq_ignore_ascii_case(name) || each.name.eq_ignore_ascii_case(name);
    match fleet.instances.iter().find(is_named) {
        Some(instance) if is_off_limits(instance) => {
            Err(format!("Instance {name} is protected from scale set actions, attached or on standby. Leave it out."))
        }
        Some(instance) => Ok(&instance.id),
        None => Err(format!(
            "There is no instance {name:?}. The set has {}.",
            name_instances(fleet.movable().map(|each| each.id.as_str()))
        )),
    }
}

fn is_off_limits(instance: &Instance) -> bool {
    instance.protected || instance.role != Role::Member
}
