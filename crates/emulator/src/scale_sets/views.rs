//! Read-only views of a whole scale set: its instance view, upgrade status, history and sizes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{defaults, rules};
use crate::arm::{Call, catalog, resources};
use crate::common_members::status;
use crate::error::{Error, Result, require};
use crate::fleet::{Cause, Fleet, Upgrade, UpgradeState};
use crate::json::{Json, fill};
use crate::message::Response;
use crate::scenario::FlexUpgradeStatus;
use crate::store::{Provisioning, Resource};
use crate::type_names::SCALE_SET;
use crate::world::World;

pub(super) fn route(world: &World, call: &Call, rest: &[&str]) -> Result<Response> {
    let (set, fleet) = (super::model(world, &call.id.top_level())?, super::fleet(world, &call.id)?);
    let seen = super::seen(world, call, fleet);
    let document = match rest {
        ["instanceview"] => instance_view(world, set, seen)?,
        ["rollingupgrades", "latest"] => latest(fleet, latest_upgrade(world, fleet, seen)?),
        ["osupgradehistory"] => {
            json!({"value": fleet.os_history.iter().map(|upgrade| history(fleet, upgrade)).collect::<Vec<_>>()})
        }
        ["skus"] => {
            let capacity = json!({"minimum": 0, "maximum": rules::capacity_limit(&set.body), "defaultCapacity": 1, "scaleType": "Automatic"});
            let skus = crate::offers::sizes::all(&world.scenario).map(|size| json!({"resourceType": SCALE_SET, "sku": {"name": size.name, "tier": "Standard"}, "capacity": capacity}));
            json!({"value": skus.collect::<Vec<_>>()})
        }
        _ => return Err(call.not_modelled()),
    };
    Ok(Response::ok(&document))
}

pub(super) fn in_location(world: &World, call: &Call, place: &str) -> Response {
    let place = catalog::location_name(place);
    let sets = world.store.of_type(SCALE_SET, &call.id.parent().parent());
    let sets = sets.filter(|set| set.body.is("location", &place));
    call.page(world, sets.map(|set| (set.id.key(), set)), |set| resources::render(world, call, set))
}

fn instance_view(world: &World, set: &Resource, fleet: &Fleet) -> Result<Value> {
    require(!fleet.settings.flexible, || Error::uniform_only("instanceView.GET", &set.id))?;
    let machines = fleet.instances.values().map(|instance| instance.provisioning());
    let mut view = json!({"virtualMachine": {"statusesSummary": summary(machines)}, "statuses": [status::provisioning(set.provisioning, None, world.now)]});
    let extensions = fleet.model().extensions().iter().map(|extension| {
        // Recorded: an extension that an instance has yet to receive counts as creating.
        let states = fleet.instances.values().map(|instance| {
            let has = fleet.model_of(instance).extensions().iter().any(|own| own["name"] == extension["name"]);
            if has && instance.tasks.is_empty() {
                fleet.extension_state(&world.scenario, instance, extension)
            } else {
                Provisioning::Creating
            }
        });
        json!({"name": extension["name"], "statusesSummary": summary(states)})
    });
    if !fleet.model().extensions().is_empty() {
        view.set("extensions", extensions.collect::<Vec<_>>());
    }
    if fleet.settings.repair.is_some() {
        let state = if fleet.repairs_suspended { "Suspended" } else { "Running" };
        view.set("orchestrationServices", json!([{"serviceName": "AutomaticRepairs", "serviceState": state}]));
    }
    Ok(view)
}

fn summary(states: impl Iterator<Item = Provisioning>) -> Vec<Value> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    states.for_each(|state| *counts.entry(format!("{state:?}").to_lowercase()).or_default() += 1);
    counts
        .into_iter()
        .map(|(state, count)| json!({"code": format!("ProvisioningState/{state}"), "count": count}))
        .collect()
}

/// Recorded: a rollout's end shows within a second. Its start and its progress may lag.
fn latest_upgrade<'a>(world: &World, fleet: &'a Fleet, seen: &'a Fleet) -> Result<&'a Upgrade> {
    let refused = match world.scenario.unknowns.flex_upgrade_status {
        FlexUpgradeStatus::Answered => false,
        FlexUpgradeStatus::RefusedUntilOneRan => seen.upgrade.is_none(),
        FlexUpgradeStatus::Refused => true,
    };
    require(!(fleet.settings.flexible && refused), || Error::not_on_flex("rollingUpgrades.GET", &fleet.id))?;
    let known = seen.upgrade.as_ref().ok_or_else(Error::no_entity)?;
    Ok(fleet.upgrade.as_ref().filter(|now| now.started == known.started && now.ended.is_some()).unwrap_or(known))
}

fn latest(fleet: &Fleet, upgrade: &Upgrade) -> Value {
    let mut policy = upgrade.policy.document.clone();
    fill(&mut policy, defaults::rolling_policy());
    let (action, acted) = match upgrade.ended.filter(|_| upgrade.state == UpgradeState::Cancelled) {
        Some(cancelled) => ("Cancel", cancelled),
        None => ("Start", upgrade.started),
    };
    let status = json!({"code": upgrade.state, "startTime": upgrade.started.to_string(), "lastAction": action, "lastActionTime": acted.to_string()});
    document(fleet, upgrade, json!({"policy": policy, "runningStatus": status}))
}

fn history(fleet: &Fleet, upgrade: &Upgrade) -> Value {
    let mut image = fleet.model().image().clone();
    image.set("version", upgrade.image_version.clone());
    document(
        fleet,
        upgrade,
        json!({
            "runningStatus": {"code": upgrade.state, "startTime": upgrade.started.to_string(), "endTime": upgrade.ended.map(|time| time.to_string())},
            "startedBy": if upgrade.cause == Cause::AutomaticOs { "Platform" } else { "User" },
            "targetImageReference": image,
            "rollbackInfo": {"successfullyRolledbackInstanceCount": upgrade.rolled_back, "failedRolledbackInstanceCount": 0},
        }),
    )
}

/// Recorded: the status of an upgrade has no id or name.
fn document(fleet: &Fleet, upgrade: &Upgrade, mut properties: Value) -> Value {
    properties.set(
        "progress",
        json!({
            "successfulInstanceCount": upgrade.succeeded.len(), "failedInstanceCount": upgrade.failed.len(),
            "inProgressInstanceCount": upgrade.batch.len(), "pendingInstanceCount": upgrade.pending.len(),
        }),
    );
    if let Some(error) = &upgrade.error {
        properties.set("error", error.document());
    }
    json!({"type": format!("{SCALE_SET}/rollingUpgrades"), "location": fleet.settings.location, "properties": properties})
}
