//! What had happened before each recording began.

use serde_json::{Value, json};
use vmss_emulator::Scenario;

use crate::azure::{Azure, scenario};
use crate::models::{self, at, extension, with};
use crate::requests::{self, as_request};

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
    let latest_image_version = exchanges.iter().find_map(exact_version).map(String::from);
    let settings = Scenario { latest_image_version, ..azure.scenario().clone() };
    azure.set_scenario(settings);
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
            // The image says 29 GB. It was captured from a platform image, of which the smallest has 30.
            let source = format!("{group}/providers/Microsoft.Compute/disks/source");
            azure.done("PUT", &source, json!({"location": "eastus", "properties": {"diskSizeGB": 30}}));
            let image = with(image, "properties.storageProfile.osDisk.managedDisk.id", source);
            azure.done("PUT", storage["imageReference"]["id"].as_str().unwrap(), image);
        }
        "uniform-linux-data-disks-patch" => {
            let disk = at(&exchanges[10]["request_body"], "properties.storageProfile.dataDisks.3.managedDisk.id");
            azure.done("PUT", disk.as_str().unwrap(), json!({"location": "eastus", "properties": {"diskSizeGB": 32}}));
        }
        "flex-create-without-profile" | "uniform-windows-rolling-create" => azure.set_scenario(scenario(POLICIES)),
        "flex-attached-vm-instance-view" => {
            let machine = requests::machine(&first["response_body"]);
            let bare = json!({"location": "westus", "properties": {"orchestrationMode": "Flexible", "platformFaultDomainCount": 2}});
            azure.done("PUT", at(&machine, "properties.virtualMachineScaleSet.id").as_str().unwrap(), bare);
            azure.done("PUT", &set, machine);
        }
        "uniform-reimage-ephemeral" => azure.done("PUT", &set, requests::set_of(listed)),
        "uniform-manual-upgrade-failed" => {
            azure.done("PUT", &set, with(any_set("westus"), "sku.capacity", 1));
            let encryption = with(extension("AzureDiskEncryption", ""), "properties.type", "AzureDiskEncryption");
            azure.done("PUT", &format!("{set}/extensions/AzureDiskEncryption"), encryption);
            azure.set_scenario(scenario("[[failing_extension]]\nextension_contains = 'AzureDiskEncryption'"));
        }
        "uniform-probe-vm-health" => {
            azure.set_scenario(scenario(POLICIES));
            let disks = json!([{"lun": 0, "createOption": "Empty", "diskSizeGB": 10}]);
            let model = with(any_set("eastus"), "PROFILE.storageProfile.dataDisks", disks);
            let probe = format!("{group}/providers/Microsoft.Network/loadBalancers/front/probes/web");
            let model = with(
                with(model, "PROFILE.networkProfile.healthProbe.id", probe),
                "PROFILE.extensionProfile",
                Value::Null,
            );
            azure.done("PUT", &set, with(model, "PROFILE.osProfile.computerNamePrefix", "test"));
        }
        // The rest either create their set, or begin by reading it.
        _ if first["method"] == "GET" && first["response_body"]["id"] == set.as_str() => {
            recreate(azure, &set, &first["response_body"])
        }
        _ => {}
    }
}

/// Makes the set that a read showed, with as many writes behind it as its ETag counts.
fn recreate(azure: &mut Azure, set: &str, answer: &Value) {
    let request = as_request(answer);
    let writes: u32 = answer["etag"].as_str().map_or(1, |etag| etag.trim_matches('"').parse().unwrap());
    for remaining in (1..writes).rev() {
        azure.done("PUT", set, with(request.clone(), "tags.remaining", remaining.to_string()));
    }
    azure.done("PUT", set, request);
}

/// The version that was behind `latest` on the day, if an answer shows it.
fn exact_version(document: &Value) -> Option<&str> {
    match document {
        Value::Array(items) => items.iter().find_map(exact_version),
        Value::Object(members) => {
            document["exactVersion"].as_str().or_else(|| members.values().find_map(exact_version))
        }
        _ => None,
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
