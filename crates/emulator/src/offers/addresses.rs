//! How full a subnet is, in IPv4 addresses.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Order;
use crate::error::{Error, Result, require};
use crate::fleet::spares;
use crate::id::Id;
use crate::json::Json;
use crate::kinds::network::usable_addresses;
use crate::store::Resource;
use crate::type_names::SCALE_SET;
use crate::world::World;

/// A larger subnet is never full, so that a write costs no more among very many sets.
const LARGEST_COUNTED: u64 = 1 << 16;

/// The key of each subnet, with the number of addresses that one instance, or a lone IP configuration, has in it.
fn per_instance(order: &Order) -> BTreeMap<String, u64> {
    let interfaces = order.profile.items("networkProfile.networkInterfaceConfigurations").iter();
    let configurations = interfaces.flat_map(|interface| interface.items("properties.ipConfigurations"));
    let mut counts = BTreeMap::new();
    for configuration in configurations.chain([order.document]) {
        let is_version_4 = !configuration.is("properties.privateIPAddressVersion", "IPv6");
        if let Some(subnet) = configuration.text("properties.subnet.id").filter(|_| is_version_4) {
            *counts.entry(Id::new(subnet).key()).or_default() += 1;
        }
    }
    counts
}

fn held(user: &Resource, subnet: &str) -> u64 {
    let order = Order::new(&user.id, &user.body);
    per_instance(&order).get(subnet).unwrap_or(&0) * if user.id.has_type(SCALE_SET) { order.count } else { 1 }
}

fn used(world: &World, subnet: &Id) -> u64 {
    world.store.users(subnet).map(|user| held(user, &subnet.key())).sum()
}

/// Refuses a set, or an IP configuration, for which a subnet has too few addresses left.
pub(crate) fn check(world: &World, id: &Id, document: &Value) -> Result {
    let (order, prior) = (Order::new(id, document), world.store.get(id));
    let added = order.count.saturating_sub(prior.map_or(0, |prior| Order::new(id, &prior.body).count));
    let spares = if document.is_true("properties.overprovision") { spares(added as usize) as u64 } else { 0 };
    let count = if order.is_set() { order.count + spares } else { 1 };
    for (key, each) in per_instance(&order) {
        let Some(subnet) = world.store.get(&Id::new(&key)) else { continue };
        let more = (each * count).saturating_sub(prior.map_or(0, |prior| held(prior, &key)));
        let limit = usable_addresses(&subnet.body).filter(|limit| more > 0 && *limit < LARGEST_COUNTED);
        require(limit.is_none_or(|limit| used(world, &subnet.id) + more <= limit), || {
            let message = format!("Subnet {} does not have enough capacity for {more} IP addresses.", subnet.id.name());
            Error::new(400, "SubnetIsFull", message)
        })?;
    }
    Ok(())
}

/// `GET {network}/usages`.
pub(crate) fn usages(world: &World, network: &Id) -> Value {
    let describe = |subnet: &Resource| {
        json!({
            "id": subnet.id, "currentValue": used(world, &subnet.id) as f64, "unit": "Count",
            "limit": usable_addresses(&subnet.body).map_or(-1.0, |limit| limit as f64),
            "name": {"value": "SubnetSpace", "localizedValue": "Subnet size and usage"},
        })
    };
    json!({"value": world.store.children(network, "subnets").map(describe).collect::<Vec<_>>()})
}
