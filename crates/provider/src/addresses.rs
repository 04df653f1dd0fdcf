//! The IP addresses of a VM or an instance, which live on its network interfaces.

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use vmss_arm::{Client, Context, Error, ResourceId};
use vmss_fleet::NETWORK_API;
use vmss_model::json::{at, items, text};

/// The four address attributes, by name. Public addresses that are not among `listed`, by lower-case id, are fetched.
pub async fn of(
    client: &Client,
    ctx: &Context,
    interfaces: &[Json],
    listed: &HashMap<String, Json>,
) -> Result<Json, Error> {
    let is_primary = |item: &Json| *at(item, "properties.primary") == true;
    let (mut private, mut public) = (Vec::new(), Vec::new());
    for interface in interfaces {
        for address in items(interface, "properties.ipConfigurations") {
            let rank = (!is_primary(interface), !is_primary(address));
            private.push((rank, text(address, "properties.privateIPAddress").to_owned()));
            let id = text(address, "properties.publicIPAddress.id");
            let known = listed.get(&id.to_lowercase()).cloned();
            let found = match (known, ResourceId::parse(id)) {
                (None, Ok(id)) if id.parent().is_none() => client.get(ctx, &id.at(NETWORK_API)).await?,
                (known, _) => known,
            };
            public.extend(found.map(|found| (rank, text(&found, "properties.ipAddress").to_owned())));
        }
    }
    let [(private, privates), (public, publics)] = [private, public].map(|mut ranked| {
        ranked.retain(|(_, address)| !address.is_empty());
        let primary = ranked.iter().min_by_key(|(rank, _)| *rank).map(|(_, address)| address.clone());
        (primary.unwrap_or_default(), ranked.into_iter().map(|(_, address)| address).collect::<Vec<_>>())
    });
    Ok(json!({
        "private_ip_address": private, "private_ip_addresses": privates,
        "public_ip_address": public, "public_ip_addresses": publics,
    }))
}
