//! What Azure, and the scenario's Azure Policy, add to a scale set's model. Most values are recorded.

use serde_json::{Value, json};

use super::merge::{EXTENSIONS, PROFILE};
use crate::common_members::{identity, profile};
use crate::fleet::is_spot;
use crate::id::Id;
use crate::json::{Json, fill};
use crate::scenario::{Scenario, matches};
use crate::world::World;

const POOLS: [&str; 3] =
    ["loadBalancerBackendAddressPools", "applicationGatewayBackendAddressPools", "applicationSecurityGroups"];

pub(super) fn rolling_policy() -> Value {
    json!({
        "maxBatchInstancePercent": 20, "maxUnhealthyInstancePercent": 20, "maxUnhealthyUpgradedInstancePercent": 20,
        "pauseTimeBetweenBatches": "PT0S", "maxSurge": false, "rollbackFailedInstancesOnPolicyBreach": false,
    })
}

pub(super) fn add(world: &World, id: &Id, model: &mut Value, is_new: bool) {
    identity::settle(model);
    profile::drop_empty(model);
    apply_policies(&world.scenario, id, model);
    let flexible = model.is("properties.orchestrationMode", "Flexible");
    if model.items("zones").is_empty() {
        model.unset("zones");
    }
    if is_new {
        add_placement(model, flexible);
    }
    let size = model.text("sku.name").unwrap_or_default().to_owned();
    if model.has("sku") {
        model.set_default("sku.capacity", 0);
        if !size.eq_ignore_ascii_case("Mix") {
            model.set_default("sku.tier", "Standard");
        }
    }
    let place = model.text("location").unwrap_or_default().to_owned();
    if let Some(profile) = model.at_mut(PROFILE) {
        profile::add_defaults(world, profile, (&size, &place), flexible);
        add_to_profile(profile, flexible);
        model.set_default("properties.upgradePolicy.mode", "Manual");
    }
    if model.is("properties.upgradePolicy.mode", "Rolling") {
        model.set_default("properties.upgradePolicy.rollingUpgradePolicy", json!({}));
    }
    let parts = [
        ("properties.upgradePolicy.rollingUpgradePolicy", rolling_policy()),
        (
            "properties.upgradePolicy.automaticOSUpgradePolicy",
            json!({"disableAutomaticRollback": false, "useRollingUpgradePolicy": false}),
        ),
        (
            "properties.automaticRepairsPolicy",
            json!({"enabled": false, "gracePeriod": "PT10M", "repairAction": "Replace"}),
        ),
        ("properties.spotRestorePolicy", json!({"enabled": false, "restoreTimeout": "PT1H"})),
        (
            "properties.virtualMachineProfile.scheduledEventsProfile.terminateNotificationProfile",
            json!({"notBeforeTimeout": "PT5M"}),
        ),
    ];
    for (path, defaults) in parts {
        if let Some(part) = model.at_mut(path) {
            fill(part, defaults);
        }
    }
}

fn add_placement(model: &mut Value, flexible: bool) {
    let zones = model.items("zones").len();
    let is_spot = is_spot(model.at(PROFILE));
    // Microsoft's docs on attaching VMs: a set without a profile leaves it null.
    if model.has(PROFILE) {
        model.set_default("properties.singlePlacementGroup", !flexible && zones < 2);
    }
    if zones > 1 {
        model.set_default("properties.zoneBalance", false);
    }
    if flexible {
        return model.set_default("properties.constrainedMaximumCapacity", false);
    }
    if is_spot || zones > 0 {
        let spreads_widely = is_spot || !model.is_true("properties.singlePlacementGroup");
        model.set_default("properties.platformFaultDomainCount", if spreads_widely { 1 } else { 5 });
    }
    fill(
        model,
        json!({"properties": {"orchestrationMode": "Uniform", "overprovision": true, "doNotRunExtensionsOnOverprovisionedVMs": false}}),
    );
}

fn add_to_profile(profile: &mut Value, flexible: bool) {
    profile.unset("storageProfile.imageReference.exactVersion");
    if flexible {
        profile.set_default("storageProfile.osDisk.deleteOption", "Delete");
        profile
            .items_mut("storageProfile.dataDisks")
            .iter_mut()
            .for_each(|disk| disk.set_default("deleteOption", "Delete"));
        if profile::image_mentions(profile, "sku", "gen2") || profile::image_mentions(profile, "sku", "-g2") {
            profile.set_default("storageProfile.diskControllerType", "SCSI");
        }
    }
    // azurerm crashes on an extension profile with no list.
    if profile.has("extensionProfile") {
        profile.set_default("extensionProfile.extensions", json!([]));
    }
    for extension in profile.items_mut("extensionProfile.extensions") {
        ["id", "type", "properties.provisioningState"].iter().for_each(|computed| drop(extension.unset(computed)));
        extension.set_default("properties.autoUpgradeMinorVersion", false);
        if *extension.at("properties.protectedSettings") == json!({}) {
            extension.unset("properties.protectedSettings");
        }
    }
    for interface in profile.items_mut("networkProfile.networkInterfaceConfigurations") {
        fill(
            interface,
            json!({"properties": {"dnsSettings": {"dnsServers": []}, "enableIPForwarding": false, "disableTcpStateTracking": false}}),
        );
        if flexible {
            fill(
                interface,
                json!({"properties": {"auxiliaryMode": "None", "auxiliarySku": "None", "deleteOption": "Delete"}}),
            );
        }
        for configuration in interface.items_mut("properties.ipConfigurations") {
            add_to_ip_configuration(configuration, flexible);
        }
    }
}

fn add_to_ip_configuration(configuration: &mut Value, flexible: bool) {
    configuration.set_default("properties.privateIPAddressVersion", "IPv4");
    for list in POOLS.into_iter().chain(["loadBalancerInboundNatPools"]) {
        let path = format!("properties.{list}");
        if configuration.items(&path).is_empty() {
            configuration.unset(&path);
        }
        if flexible && POOLS.contains(&list) {
            configuration.set_default(&path, json!([]));
        }
    }
    if let Some(public) = configuration.at_mut("properties.publicIPAddressConfiguration") {
        fill(
            public,
            json!({"properties": {"idleTimeoutInMinutes": 4, "ipTags": [], "publicIPAddressVersion": "IPv4"}}),
        );
    }
}

fn apply_policies(scenario: &Scenario, id: &Id, model: &mut Value) {
    for policy in scenario.policy.iter().filter(|policy| matches(&policy.set_contains, id.as_str())) {
        if !policy.tags.is_empty() {
            fill(model, json!({"tags": policy.tags}));
        }
        if !model.has(PROFILE) {
            continue;
        }
        for extension in &policy.extensions {
            let mut extensions = model.items(EXTENSIONS).to_vec();
            if !extensions.iter().any(|present| present.is("name", &extension.name)) {
                let mut added = json!({"name": extension.name, "properties": {
                    "publisher": extension.publisher, "type": extension.type_name, "settings": {},
                    "typeHandlerVersion": extension.version.as_deref().unwrap_or("1.0"),
                    "autoUpgradeMinorVersion": true, "enableAutomaticUpgrade": true,
                }});
                if let Some(secrets) = &extension.protected_settings {
                    added.set("properties.protectedSettings", json!(secrets));
                }
                extensions.push(added);
                model.set(EXTENSIONS, extensions);
            }
        }
    }
}
