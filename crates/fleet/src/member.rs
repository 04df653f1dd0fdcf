//! One instance's own routes. A Flexible member is a plain VM beside its set, and a Uniform instance lies beneath it.

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId};
use vmss_compute::{MACHINE, is_flexible, json};

use crate::API_VERSION;

pub const NETWORK_API: &str = "2023-09-01";
/// The network resources under a Uniform set are served only at older versions.
pub const SET_NETWORK_API: &str = "2018-10-01";

pub(crate) fn id_of(set_id: &ResourceId, set: &Json, instance: &str) -> Option<ResourceId> {
    match is_flexible(set) {
        true => ResourceId::new(set_id.subscription(), set_id.resource_group(), MACHINE, instance).ok(),
        false => set_id.child("virtualMachines", instance).ok(),
    }
}

/// The network interfaces of the instance with this id. One that is gone has none.
pub async fn interfaces_of(
    client: &Client,
    ctx: &Context,
    (set_id, set): (&ResourceId, &Json),
    instance: &str,
) -> Result<Vec<Json>, Error> {
    let Some(id) = id_of(set_id, set, instance) else { return Ok(Vec::new()) };
    if !is_flexible(set) {
        return match client.list(ctx, &id.at(SET_NETWORK_API).join("networkInterfaces")).await {
            Err(error) if error.status() == Some(404) => Ok(Vec::new()),
            listed => listed,
        };
    }
    let vm = client.get(ctx, &id.at(API_VERSION)).await?.unwrap_or_default();
    let ids = json::items(&vm, "properties.networkProfile.networkInterfaces").iter().map(|each| json::text(each, "id"));
    interfaces(client, ctx, ids.collect()).await
}

/// The interfaces at these ids. One that is gone has no addresses.
pub async fn interfaces(client: &Client, ctx: &Context, ids: Vec<&str>) -> Result<Vec<Json>, Error> {
    let mut found = Vec::new();
    for id in ids.into_iter().filter_map(|id| ResourceId::parse(id).ok()) {
        found.extend(client.get(ctx, &id.at(NETWORK_API)).await?);
    }
    Ok(found)
}

/// That of the primary configuration of the primary interface, or else the first.
pub(crate) fn private_address(interfaces: &[Json]) -> Option<&str> {
    let is_secondary = |item: &&Json| *json::at(item, "properties.primary") != true;
    let configurations = json::items(interfaces.iter().min_by_key(is_secondary)?, "properties.ipConfigurations");
    configurations.iter().min_by_key(is_secondary)?["properties"]["privateIPAddress"].as_str()
}
