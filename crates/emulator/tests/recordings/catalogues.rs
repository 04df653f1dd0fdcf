//! The recordings of what a subscription is offered. The emulator has other entries than Azure had, so a scenario gives
//! it the recorded facts, and the entries that both have must then be the same.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use vmss_emulator::{SUBSCRIPTION_ID, Scenario, World};

/// `None` for any other recording.
pub fn differences(name: &str, exchanges: &[Value]) -> Option<BTreeMap<String, String>> {
    let recorded = items(&exchanges[0]["response_body"]["value"]);
    let (scenario, least_shared, normal): (Value, usize, fn(&Value) -> Value) = match name {
        "usages" => (quotas(recorded), 12, as_unused),
        "resource-skus-excerpt" => (sizes(recorded), recorded.len(), in_order),
        _ => return None,
    };
    let mut world = World::default();
    world.set_scenario(serde_json::from_value::<Scenario>(scenario).unwrap());
    let (mut found, mut shared) = (BTreeMap::new(), 0);
    for exchange in exchanges {
        let path = &exchange["path"].as_str().unwrap().replace("00000000-0000-0000-0000-000000000000", SUBSCRIPTION_ID);
        let answer = world.arm("GET", path, Value::Null);
        let (ours, theirs) = (answer.document()["value"].take(), items(&exchange["response_body"]["value"]));
        if exchange["status"] != answer.status || items(&ours).is_empty() != theirs.is_empty() {
            found.insert(
                path.to_owned(),
                format!("the emulator answers {} with {} entries", answer.status, items(&ours).len()),
            );
        }
        for entry in theirs {
            let Some(own) = items(&ours).iter().find(|own| key(own) == key(entry)) else { continue };
            shared += 1;
            if normal(own) != normal(entry) {
                found.insert(
                    key(entry).to_owned(),
                    format!("Azure has {}, the emulator {}", normal(entry), normal(own)),
                );
            }
        }
    }
    found.extend((shared < least_shared).then(|| ("value".to_owned(), format!("only {shared} entries are in both"))));
    Some(found)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn key(entry: &Value) -> &str {
    entry["name"].as_str().or(entry["name"]["value"].as_str()).unwrap()
}

fn quotas(usages: &[Value]) -> Value {
    json!({"quota": usages.iter().map(|usage| (key(usage), usage["limit"].clone())).collect::<Value>()})
}

/// What ran in the recorded subscription is chance, but not that it is a whole number.
fn as_unused(usage: &Value) -> Value {
    let mut usage = usage.clone();
    usage["currentValue"] = usage["currentValue"].is_u64().into();
    usage
}

fn sizes(skus: &[Value]) -> Value {
    let size = |sku: &Value| {
        let place = &sku["locationInfo"][0];
        let capabilities: Value = items(&sku["capabilities"]).iter().map(|it| (key(it), it["value"].clone())).collect();
        let ultra_zones = items(&place["zoneDetails"][0]["Name"]);
        json!({"name": sku["name"], "family": sku["family"], "zones": place["zones"], "ultra_zones": ultra_zones, "capabilities": capabilities})
    };
    let restrictions = skus.iter().flat_map(|sku| {
        let rule = |it: &Value| json!({"size_contains": sku["name"], "zones": items(&it["restrictionInfo"]["zones"])});
        items(&sku["restrictions"]).iter().map(rule)
    });
    json!({"size": skus.iter().map(size).collect::<Vec<_>>(), "restricted_size": restrictions.collect::<Vec<_>>()})
}

fn in_order(sku: &Value) -> Value {
    let mut sku = sku.clone();
    sku["capabilities"].as_array_mut().unwrap().sort_by_key(Value::to_string);
    sku
}
