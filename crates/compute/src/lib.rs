//! Names in Azure Compute's JSON that the model and the fleet both read. It knows no Terraform or HTTP.

mod alert_rule;
pub mod image;
pub mod json;

pub use alert_rule::AlertRuleKind;
use serde_json::Value as Json;

/// For scale sets, their instances and extensions, and plain VMs.
pub const API_VERSION: &str = "2025-04-01";
pub const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
pub const MACHINE: &str = "Microsoft.Compute/virtualMachines";

/// Where a scale set keeps the model of its instances.
pub const PROFILE: &str = "properties.virtualMachineProfile";
pub const IMAGE: &str = "properties.virtualMachineProfile.storageProfile.imageReference";
pub const OS_DISK: &str = "properties.virtualMachineProfile.storageProfile.osDisk";
pub const REPAIRS: &str = "properties.automaticRepairsPolicy";
pub const AUTOMATIC_OS_UPGRADE: &str = "properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade";

/// The tag that holds a gated set's record. The portal hides tags with this prefix, and their names have no case.
pub const RECORD_TAG: &str = "hidden-vmss";

pub fn is_record_tag(name: &str) -> bool {
    name.trim().eq_ignore_ascii_case(RECORD_TAG)
}

pub fn is_flexible(set: &Json) -> bool {
    json::text(set, "properties.orchestrationMode").eq_ignore_ascii_case("Flexible")
}

/// A Flexible set with no size only holds VMs that join it.
pub fn has_model(set: &Json) -> bool {
    !set["sku"].is_null()
}

pub fn capacity(set: &Json) -> usize {
    set["sku"]["capacity"].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0) as usize
}

pub fn repairs_instances(set: &Json) -> bool {
    json::at(set, REPAIRS)["enabled"] == true
}

pub fn upgrades_os(set: &Json) -> bool {
    *json::at(set, AUTOMATIC_OS_UPGRADE) == true
}

pub fn extensions(set: &Json) -> &[Json] {
    json::items(set, "properties.virtualMachineProfile.extensionProfile.extensions")
}

/// Whether an extension of this type reports its instance's health.
pub fn is_health_type(kind: &str) -> bool {
    ["ApplicationHealthLinux", "ApplicationHealthWindows"].iter().any(|health| health.eq_ignore_ascii_case(kind.trim()))
}

/// Whether an extension's JSON shows any settings. Azure never returns `protectedSettings`, but a request has them.
pub fn has_settings(extension: &Json) -> bool {
    ["settings", "protectedSettings", "protectedSettingsFromKeyVault"]
        .iter()
        .any(|name| extension["properties"][name].as_object().is_some_and(|members| !members.is_empty()))
}

pub fn has_health_probe(set: &Json) -> bool {
    !json::text(set, "properties.virtualMachineProfile.networkProfile.healthProbe.id").is_empty()
}

/// Whether anything would notice a dead application. A health extension without settings always says Healthy.
pub fn checks_health(set: &Json) -> bool {
    let checks = |extension| is_health_type(json::text(extension, "properties.type")) && has_settings(extension);
    has_health_probe(set) || extensions(set).iter().any(checks)
}
