//! The POST routes of a scale set: actions on its instances, and starting or cancelling upgrades.

use serde_json::Value;

use super::fleet;
use super::write::{Accepted, check_idle, operate};
use crate::arm::Call;
use crate::error::{Error, Result, require};
use crate::fleet::{Action, Cause, Context, Fleet, Instance, Task};
use crate::id::Id;
use crate::json::Json;
use crate::message::Response;
use crate::operations::Purpose;
use crate::world::World;

pub(super) fn route(world: &mut World, call: &Call, rest: &[&str]) -> Result<Response> {
    let fleet = fleet(world, &call.id)?;
    match rest {
        ["rollingupgrades", "cancel"] => {
            require(fleet.is_rolling(), || Error::not_allowed("There is no ongoing Rolling Upgrade to cancel."))?;
            start(world, call, |fleet, context, operation| {
                fleet.cancel_upgrade(context);
                context.ended.push((operation.to_owned(), None));
            })
        }
        ["osrollingupgrade"] => request_upgrade(world, call, Cause::RequestedOs),
        ["extensionrollingupgrade"] => request_upgrade(world, call, Cause::Extensions),
        ["approverollingupgrade"] => start(world, call, |fleet, context, operation| {
            fleet.upgrade_os_if_due(context);
            context.ended.push((operation.to_owned(), None));
        }),
        ["setorchestrationservicestate"] => {
            require(call.body.is("serviceName", "AutomaticRepairs"), || {
                Error::invalid("serviceName", "serviceName must be AutomaticRepairs.")
            })?;
            let suspend = call.body.is("action", "Suspend");
            require(suspend || call.body.is("action", "Resume"), || {
                Error::invalid("action", "action must be Resume or Suspend.")
            })?;
            start(world, call, |fleet, context, operation| {
                fleet.repairs_suspended = suspend;
                context.ended.push((operation.to_owned(), None));
            })
        }
        [name] => {
            // Recorded: the two routes that need ids name them differently in errors.
            let (action, target) = match *name {
                "manualupgrade" => (Action::Upgrade, "upgradePolicies.instanceIds"),
                "delete" => (Action::Delete, "instanceIds"),
                name => (Action::of_route(name).ok_or_else(|| call.not_modelled())?, "instanceIds"),
            };
            check_idle(fleet)?;
            let chosen = chosen(fleet, &call.body, action, target)?;
            act(world, call, &fleet.id.clone(), &chosen, action)
        }
        _ => Err(call.not_modelled()),
    }
}

/// The instances that a body names. Protection shields an instance only from "all".
fn chosen(fleet: &Fleet, body: &Value, action: Action, target: &str) -> Result<Vec<u32>> {
    let ids = body.texts("instanceIds");
    let well_formed =
        body.at("instanceIds").as_array().map_or(!body.has("instanceIds"), |items| items.len() == ids.len());
    require(well_formed, || Error::invalid(target, "instanceIds must be a list of strings."))?;
    require(!ids.is_empty() || !matches!(action, Action::Upgrade | Action::Delete), || Error::missing("instanceIds"))?;
    if ids.is_empty() || ids == ["*"] {
        return Ok(fleet.movable().map(|instance| instance.id).collect());
    }
    let serials = ids.into_iter().map(|id| {
        let instance = fleet.find(id).filter(|instance| !instance.standby && !instance.is_leaving());
        instance.map(|instance| instance.id).ok_or_else(|| not_an_instance(id, target))
    });
    Ok(serials.collect::<Result<std::collections::BTreeSet<_>>>()?.into_iter().collect())
}

pub(super) fn not_an_instance(id: &str, target: &str) -> Error {
    Error::invalid(
        target,
        format!("The provided instanceId {id} is not an active Virtual Machine Scale Set VM instanceId."),
    )
}

/// Starts one action on some instances. Deleting them lowers the capacity.
pub(super) fn act(world: &mut World, call: &Call, set: &Id, chosen: &[u32], action: Action) -> Result<Response> {
    const MAX_QUEUED: usize = 32;
    let fleet = fleet(world, set)?;
    // Reported of `manualupgrade` calls that were sent together, in azure-powershell#23105.
    require(world.scenario.unknowns.actions_may_overlap || fleet.settings.flexible || !fleet.is_acting(), || {
        Error::new(409, "Conflict", "The request failed due to conflict with a concurrent request.")
    })?;
    let instances = || chosen.iter().filter_map(|serial| fleet.instances.get(serial));
    require(instances().all(|instance| instance.tasks.len() < MAX_QUEUED), || {
        Error::not_allowed(format!(
            "An instance already has {MAX_QUEUED} operations waiting. Retry when they have ended."
        ))
    })?;
    let is_ephemeral = instances().any(|instance| fleet.model_of(instance).is_ephemeral());
    require(action != Action::Deallocate || !is_ephemeral, Error::ephemeral_stays_allocated)?;
    // Reported of a plain VM, in azure-cli#26303.
    let custom_data = call.body.text("osProfile.customData").filter(|_| action == Action::Reimage);
    let is_fixed = fleet.settings.flexible && !world.scenario.unknowns.flex_reimage_brings_custom_data;
    let differs = |instance: &Instance| {
        fleet.revision(instance.build.disk_revision).profile.text("osProfile.customData") != custom_data
    };
    require(!(is_fixed && custom_data.is_some() && instances().any(differs)), || {
        Error::not_allowed(
            "Reimage requires the custom data provided should be same as the custom data provided while creating the \
             Virtual Machine.",
        )
    })?;
    let mut task = Task::new(action, None);
    task.force = match action {
        Action::Delete => call.forces_deletion(),
        Action::Reimage => call.body.is_true("forceUpdateOSDiskForEphemeral"),
        _ => false,
    };
    if action == Action::Reimage {
        for member in ["exactVersion", "osProfile.adminPassword", "osProfile.customData"] {
            if let Some(text) = call.body.text(member) {
                task.parameters.set(member, text);
            }
        }
    }
    if action == Action::Delete && call.doom.is_none() {
        let leaving = instances().filter(|instance| !instance.standby && !instance.is_leaving()).count();
        world.record_capacity(set, fleet.settings.capacity.saturating_sub(leaving));
    }
    let operation = operate(world, call, set, Purpose::Action, |fleet, context, operation| {
        fleet.act(context, operation, chosen, task)
    });
    Ok(announce(world, call, set, operation, chosen.len()))
}

fn request_upgrade(world: &mut World, call: &Call, cause: Cause) -> Result<Response> {
    let fleet = fleet(world, &call.id)?;
    check_idle(fleet)?;
    let reached =
        fleet.movable().filter(|instance| cause == Cause::Extensions || fleet.model_of(instance).follows_latest());
    let pending: Vec<u32> = reached.map(|instance| instance.id).collect();
    // The wording is Azure's, from azurerm#12590.
    require(cause == Cause::Extensions || !pending.is_empty(), || {
        Error::not_allowed(
            "The OS Rolling Upgrade API cannot be used on a Virtual Machine Scale Set unless the Virtual Machine Scale \
             Set has some unprotected instances which have imageReference.version set to latest.",
        )
    })?;
    start(world, call, |fleet, context, operation| fleet.request_upgrade(context, operation, cause, pending))
}

/// Starts work on the set as a whole. Recorded: it is charged for no VM.
fn start(world: &mut World, call: &Call, work: impl FnOnce(&mut Fleet, &mut Context, &str)) -> Result<Response> {
    let set = fleet(world, &call.id)?.id.clone();
    let operation = operate(world, call, &set, Purpose::Action, work);
    Ok(announce(world, call, &set, operation, 0))
}

/// Recorded: actions carry no `Retry-After`.
fn announce(world: &World, call: &Call, set: &Id, operation: String, charge: usize) -> Response {
    let charge = fleet(world, set).is_ok_and(|fleet| !fleet.settings.flexible).then_some(charge);
    Accepted { operation: Some(operation), charge, retry_after: None }.announce(world, call, Response::empty(202))
}
