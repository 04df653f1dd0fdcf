//! The unmodified azurerm manages everything that stands around a scale set on the emulator.

use serde_json::Value;
use vmss_emulator::SUBSCRIPTION_ID;

use crate::harness::{Cli, Lab};

/// azurerm sleeps for minutes after deleting these or their children.
const SLOW_TO_DESTROY: [&str; 8] = [
    "azurerm_dedicated_host.main",
    "azurerm_dedicated_host_group.main",
    "azurerm_gallery_application.agent",
    "azurerm_gallery_application_version.agent",
    "azurerm_resource_group.main",
    "azurerm_shared_image.web",
    "azurerm_shared_image_gallery.main",
    "azurerm_shared_image_version.web",
];

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn azurerm_applies_updates_and_destroys_the_surroundings() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    apply_and_update(&lab);
    let id = |address| lab.attributes(address)["id"].as_str().unwrap().to_owned();
    let (group, terms) = (id("azurerm_resource_group.main"), id("azurerm_marketplace_agreement.appliance"));
    let spared = [id("azurerm_shared_image_gallery.main"), id("azurerm_dedicated_host_group.main")];
    lab.tf(&[&["state", "rm"][..], &SLOW_TO_DESTROY].concat()).ok();
    lab.destroy();
    let left = lab.arm("GET", &format!("{group}/resources"), Value::Null);
    assert_eq!(
        left["value"].as_array().unwrap().iter().map(|left| left["id"].as_str().unwrap()).collect::<Vec<_>>(),
        spared
    );
    assert_eq!(lab.arm("GET", &terms, Value::Null)["properties"]["accepted"], false);
}

#[test]
#[ignore = "azurerm sleeps for minutes after deleting a gallery's parts and a host"]
fn azurerm_destroys_galleries_and_hosts_too() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    apply_and_update(&lab);
    lab.destroy();
    assert!(!lab.emulator.contains(&format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/surroundings")));
}

#[test]
#[ignore = "azurerm sleeps for minutes over each of these"]
fn azurerm_applies_and_destroys_a_lock_a_public_vault_and_a_diagnostic_setting() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", include_str!("slow/main.tf"));
    lab.apply();
    lab.expect_empty_plan();
    let group = format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/locked");
    let refusal = lab.emulator.with_world(|world| world.arm("DELETE", &group, Value::Null));
    assert_eq!(refusal.document()["error"]["code"], "ScopeLocked");
    lab.destroy();
    assert!(!lab.emulator.contains(&group));
}

fn apply_and_update(lab: &Lab) {
    lab.write("main.tf", include_str!("main.tf"));
    lab.write("compute.tf", include_str!("compute.tf"));
    lab.write("networking.tf", include_str!("networking.tf"));
    lab.write("services.tf", include_str!("services.tf"));
    lab.apply();
    lab.expect_empty_plan();

    let id = |address| lab.attributes(address)["id"].as_str().unwrap().to_owned();
    assert_eq!(lab.scale_set("web").image, id("azurerm_shared_image_version.web"));
    for used in [
        "azurerm_application_gateway.main",
        "azurerm_capacity_reservation_group.main",
        "azurerm_dedicated_host_group.main",
        "azurerm_network_security_group.interface",
    ] {
        let refusal = lab.emulator.with_world(|world| world.arm("DELETE", &id(used), Value::Null)).document();
        let message = refusal["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("/virtualMachineScaleSets/"), "{used}: {refusal}");
    }

    lab.edit("main.tf", "\"first\"", "\"second\"");
    lab.apply();
    lab.expect_empty_plan();
    // What was written through the blob endpoint is the container that ARM shows.
    let container = format!("{}/blobServices/default/containers/by-name", id("azurerm_storage_account.main"));
    let container = lab.arm("GET", &container, Value::Null)["properties"].clone();
    assert_eq!((&container["publicAccess"], &container["metadata"]["stage"]), (&"Blob".into(), &"second".into()));
}
