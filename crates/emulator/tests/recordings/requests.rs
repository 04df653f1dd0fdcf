//! Request bodies worked out from Azure's answers, for the recordings that lack them.

use serde_json::{Value, json};

use crate::models::{self, at, with};

/// As the recordings have it, so that a recorded PUT which repeats it changes nothing.
const PASSWORD: &str = "REDACTED";

/// Gives an exchange the body that was not recorded.
pub fn restore(exchange: &mut Value) {
    if exchange.get("request_body").is_none() {
        exchange["request_body"] = match (exchange["method"].as_str().unwrap(), exchange["status"].as_u64().unwrap()) {
            ("PUT", _) => as_request(&exchange["response_body"]),
            ("POST", 400) => json!({"instanceIds": ["999"]}),
            ("POST", _) => json!({"instanceIds": ["*"]}),
            _ => Value::Null,
        };
    }
}

/// A set's document less what Azure and its policies add, so that the emulator must add it again.
pub fn as_request(answer: &Value) -> Value {
    const ADDED: &[&str] = &[
        "id",
        "name",
        "type",
        "etag",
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
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.disableTcpStateTracking",
    ];
    const OFF_BY_DEFAULT: &[&str] = &[
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.enableIPForwarding",
        "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.enableAcceleratedNetworking",
    ];
    let by_default = OFF_BY_DEFAULT.iter().copied().filter(|path| at(answer, path) == false);
    let by_policy = answer["tags"].get("azsecpack").map(|_| "PROFILE.extensionProfile");
    let request = with(
        without(answer, ADDED.iter().copied().chain(by_default).chain(by_policy)),
        "PROFILE.osProfile.adminPassword",
        PASSWORD,
    );
    if at(answer, "properties.orchestrationMode") == "Flexible" {
        return with(request, "properties.orchestrationMode", "Flexible");
    }
    request
}

/// A set of one that would have made this Uniform instance.
pub fn set_of(instance: &Value) -> Value {
    let properties = &instance["properties"];
    let name = at(properties, "osProfile.computerName").as_str().unwrap();
    let own = [
        "osDisk.name",
        "osDisk.managedDisk.id",
        "osDisk.deleteOption",
        "dataDisks.0.name",
        "dataDisks.0.managedDisk.id",
        "dataDisks.0.toBeDetached",
    ];
    let profile = json!({
        "osProfile": with(without(&properties["osProfile"], ["computerName"]), "computerNamePrefix", &name[..name.len() - 6]),
        "storageProfile": without(&properties["storageProfile"], own),
        "networkProfile": properties["networkProfileConfiguration"],
    });
    let set = with(models::uniform(instance["location"].as_str().unwrap(), "", 1), "PROFILE", profile);
    let set = with(with(set, "sku.name", instance["sku"]["name"].clone()), "tags", instance["tags"].clone());
    with(set, "PROFILE.osProfile.adminPassword", PASSWORD)
}

/// The request that would have made this plain VM.
pub fn machine(answer: &Value) -> Value {
    let added = [
        "properties.instanceView",
        "properties.vmId",
        "properties.timeCreated",
        "properties.storageProfile.osDisk.name",
        "properties.storageProfile.osDisk.managedDisk.id",
    ];
    without(answer, added)
}

fn without<'a>(document: &Value, paths: impl IntoIterator<Item = &'a str>) -> Value {
    let mut rest = document.clone();
    for path in paths {
        let pointer = format!("/{}", path.replace("PROFILE", models::PROFILE).replace('.', "/"));
        let (parent, member) = pointer.rsplit_once('/').unwrap();
        rest.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|members| members.remove(member));
    }
    rest
}
