//! What had happened before each recording began, and the request bodies that some lack.

use serde_json::{Value, json};

use crate::azure::{Azure, scenario};
use crate::models::{self, PASSWORD, at, with};

pub fn prepare(azure: &mut Azure, name: &str, exchanges: &[Value]) {
    let first = &exchanges[0];
    let listed = &first["response_body"]["value"][0];
    let path = listed["id"].as_str().or(first["path"].as_str()).unwrap().split('?').next().unwrap();
    let prefix = |segments: usize| path.split('/').take(segments + 1).collect::<Vec<_>>().join("/");
    let (group, set) = (prefix(4), prefix(8));
    if group != path {
        // Lists by subscription spell the group in upper case, which is for the emulator to do.
        let group = if name == "list-by-subscription" { group.to_lowercase() } else { group.clone() };
        azure.done("PUT", &group, json!({"location": "eastus"}));
    }
    let old = format!("{set}?api-version=2020-06-01");
    let any_set = |location| {
        models::uniform(location, &format!("{group}/providers/Microsoft.Network/virtualNetworks/n/subnets/s"), 2)
    };
    match name {
        "delete-then-not-found" | "errors-unknown-instance-id" => azure.done("PUT", &set, any_set("westeurope")),
        "list-by-group" | "list-by-subscription" => azure.done("PUT", &old, as_request(listed)),
        "rolling-os-upgrade-completed" => azure.done("PUT", &set, any_set("westus")),
        "rolling-upgrade-cancelled" => {
            azure.done("PUT", &set, any_set("southcentralus"));
            azure.start("POST", &format!("{set}/osRollingUpgrade"), Value::Null);
        }
        "flex-with-profile-put-update" => {
            let image = "PROFILE.storageProfile.imageReference";
            let created = with(exchanges[1]["request_body"].clone(), image, at(&first["response_body"], image).clone());
            let mix = "properties.priorityMixPolicy";
            azure.done("PUT", &set, with(created, mix, at(&first["response_body"], mix).clone()));
        }
        "errors-property-change-vm" => {
            let machine = with(first["request_body"].clone(), "location", "eastus");
            azure.done("PUT", &set, with(machine, "properties.billingProfile.maxPrice", 1000));
        }
        "errors-async-failure-on-create" => {
            let storage = at(&first["response_body"], "PROFILE.storageProfile");
            let image = json!({"location": "eastus", "properties": {"storageProfile": {"osDisk": storage["osDisk"], "dataDisks": storage["dataDisks"]}}});
            azure.done("PUT", storage["imageReference"]["id"].as_str().unwrap(), image);
        }
        "uniform-linux-data-disks-patch" => {
            let disk = at(&exchanges[10]["request_body"], "properties.storageProfile.dataDisks.3.managedDisk.id");
            azure.done("PUT", disk.as_str().unwrap(), json!({"location": "eastus", "properties": {"diskSizeGB": 32}}));
        }
        "flex-create-without-profile" | "uniform-windows-rolling-create" => azure.set_scenario(scenario(POLICIES)),
        _ => {}
    }
}

/// The Azure Policy of Microsoft's test subscriptions.
const POLICIES: &str = r#"
allow_dangling_references = true

[[policy]]
tags = { "platformsettings.host_environment.service.platform_optedin_for_rootcerts" = "true" }

[[policy]]
set_contains = "vmss5230"
tags = { azsecpack = "nonprod" }

[[policy.extensions]]
name = "Microsoft.Azure.Security.AntimalwareSignature.AntimalwareConfiguration"
publisher = "Microsoft.Azure.Security.AntimalwareSignature"
type = "AntimalwareConfiguration"
version = "2.0"

[[policy.extensions]]
name = "Microsoft.Azure.Geneva.GenevaMonitoring"
publisher = "Microsoft.Azure.Geneva"
type = "GenevaMonitoring"
version = "2.0"
"#;

/// The body that was recorded, or else one worked out from the answer.
pub fn request_body(exchange: &Value) -> Value {
    match (exchange.get("request_body"), exchange["method"].as_str().unwrap(), exchange["status"].as_u64().unwrap()) {
        (Some(body), ..) => body.clone(),
        (None, "PUT", _) => as_request(&exchange["response_body"]),
        (None, "POST", 400) => json!({"instanceIds": ["999"]}),
        (None, "POST", _) => json!({"instanceIds": ["*"]}),
        _ => Value::Null,
    }
}

/// A set's document less what Azure and its policies add, so that the emulator must add it again.
fn as_request(answer: &Value) -> Value {
    const ADDED: &[&str] = &[
        "id",
        "name",
        "type",
        "tags.azsecpack",
        "sku.tier",
        "properties.provisioningState",
        "properties.uniqueId",
        "properties.timeCreated",
        "properties.orchestrationMode",
        "properties.singlePlacementGroup",
        "properties.doNotRunExtensionsOnOverprovisionedVMs",
        "properties.upgradePolicy.rollingUpgradePolicy.maxSurge",
        "PROFILE.osProfile.secrets",
        "PROFILE.osProfile.allowExtensionOperations",
        "PROFILE.osProfile.requireGuestProvisionSignal",
        "PROFILE.osProfile.windowsConfiguration",
        "PROFILE.storageProfile.osDisk.osType",
        "PROFILE.storageProfile.osDisk.diskSizeGB",
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.dnsSettings",
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.enableIPForwarding",
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.disableTcpStateTracking",
    ];
    let by_policy = answer["tags"].get("azsecpack").map(|_| "PROFILE.extensionProfile");
    let added = ADDED.iter().copied().chain(by_policy).filter(|path| !at(answer, path).is_null());
    let request = added.fold(answer.clone(), |request, path| with(request, path, Value::Null));
    with(request, "PROFILE.osProfile.adminPassword", PASSWORD)
}
