//! Sizes, images, quota and addresses: what is served, and the codes of what is refused.

use serde_json::{Value, json};
use vmss_emulator::SUBSCRIPTION_ID;

use crate::azure::{Azure, ephemeral, flexible, id, interface, machine, uniform, web};
use crate::models::{only, with};

const IMAGE: &str = "PROFILE.storageProfile.imageReference";

fn in_region(rest: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION_ID}/providers/Microsoft.Compute/locations/westeurope/{rest}")
}

fn sized(size: &str) -> Value {
    with(uniform(1), "sku.name", size)
}

fn sold() -> Value {
    let image = json!({"publisher": "resf", "offer": "rockylinux-x86_64", "sku": "9-base", "version": "latest"});
    with(uniform(1), IMAGE, image)
}

#[test]
fn what_a_size_or_an_image_cannot_do_is_refused_with_azures_code() {
    let accelerated = "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.enableAcceleratedNetworking";
    let disks = |count: u32| {
        (0..count).map(|lun| json!({"lun": lun, "createOption": "Empty", "diskSizeGB": 8})).collect::<Vec<_>>()
    };
    let plan = json!({"publisher": "resf", "product": "rockylinux-x86_64", "name": "9-base"});
    let on_cache = with(
        with(ephemeral(), "sku.name", "Standard_D8ds_v6"),
        "PROFILE.storageProfile.osDisk.diffDiskSettings.placement",
        "CacheDisk",
    );
    let cases = [
        (sized("Standard_F2"), 400, "BadRequest"),
        (sized("Standard_D2ps_v5"), 400, "BadRequest"),
        (
            with(sized("Standard_B1s"), accelerated, true),
            400,
            "VMSizeIsNotPermittedToEnableAcceleratedNetworkingForVmss",
        ),
        (on_cache, 400, "NotSupported"),
        (with(uniform(1), "PROFILE.storageProfile.dataDisks", disks(5)), 409, "OperationNotAllowed"),
        (
            with(
                with(uniform(1), "PROFILE.storageProfile.dataDisks", disks(1)),
                "PROFILE.storageProfile.dataDisks.0.name",
                "data",
            ),
            400,
            "InvalidParameter",
        ),
        (with(uniform(1), "PROFILE.storageProfile.osDisk.diskSizeGB", 29), 409, "OperationNotAllowed"),
        (with(uniform(1), &format!("{IMAGE}.version"), "1.0.0"), 404, "ImageVersionDeprecated"),
        (with(uniform(1), &format!("{IMAGE}.version"), "2.0.0"), 404, "PlatformImageNotFound"),
        (sold(), 400, "VMMarketplaceInvalidInput"),
        (with(sold(), "plan", plan.clone()), 400, "ResourcePurchaseValidationFailed"),
    ];
    let tables = "latest_image_version = '3.0.0'\nimage = [{ urn_contains = ':1.0.0', state = 'deprecated' }, { urn_contains = ':2.0.0', state = 'missing' }]";
    for (model, status, code) in cases {
        Azure::new(tables).refuses("PUT", &web(""), model, status, code);
    }
    Azure::with("terms_accepted = true", with(sold(), "plan", plan));
}

#[test]
fn a_disk_below_its_image_is_refused_with_both_sizes() {
    let mut azure = Azure::with("image = [{ urn_contains = ':9.0.0', disk_gb = 64 }]", uniform(1));
    let message =
        azure.arm("PATCH", &web(""), crate::models::image("9.0.0")).document()["error"]["message"].to_string();
    assert!(message.contains("size 30 GB is smaller") && message.contains("64 GB"), "{message}");
}

#[test]
fn sizes_and_images_that_are_not_known_take_anything() {
    let unknown = with(with(ephemeral(), "sku.name", "Standard_Z9_v9"), &format!("{IMAGE}.publisher"), "Nobody");
    let azure = Azure::with("", with(unknown, "PROFILE.storageProfile.osDisk.diskSizeGB", 4));
    assert_eq!(azure.facts().size, "Standard_Z9_v9");
}

#[test]
fn usages_count_sets_and_vms_and_the_quota_binds_both() {
    let mut azure = Azure::with("quota = { standardFSv2Family = 3 }", uniform(3));
    let machine = azure.add_machine(machine());
    let usages = azure.get(&in_region("usages"))["value"].take();
    let of = |name: &str| {
        usages.as_array().unwrap().iter().find(|usage| usage["name"]["value"] == name).unwrap()["currentValue"].clone()
    };
    assert_eq!(["cores", "standardDSv5Family", "standardFSv2Family", "lowPriorityCores"].map(of), [8, 6, 2, 0]);
    azure.refuses(
        "PATCH",
        &machine,
        only("properties.hardwareProfile.vmSize", "Standard_F4s_v2"),
        409,
        "OperationNotAllowed",
    );
}

#[test]
fn a_full_subnet_takes_no_more_instances_or_interfaces() {
    let mut azure = Azure::new("");
    azure.done("PUT", &crate::azure::subnet(), only("properties.addressPrefix", "10.0.0.0/29"));
    azure.refuses("PUT", &web(""), with(uniform(2), "properties.overprovision", true), 400, "SubnetIsFull");
    azure.done("PUT", &web(""), flexible(3));
    let usage = azure.get(&id("Network/virtualNetworks/net/usages"))["value"][0].take();
    assert_eq!([&usage["currentValue"], &usage["limit"]], [3.0, 3.0]);
    azure.refuses("PATCH", &web(""), only("sku.capacity", 4), 400, "SubnetIsFull");
    azure.refuses("PUT", &id("Network/networkInterfaces/more"), interface(), 400, "SubnetIsFull");
}

#[test]
fn a_flexible_set_with_no_profile_cannot_be_automatic() {
    let bare = json!({"location": "westeurope", "properties": {"orchestrationMode": "Flexible", "platformFaultDomainCount": 1}});
    Azure::with("", bare).refuses(
        "PATCH",
        &web(""),
        only("properties.upgradePolicy.mode", "Automatic"),
        400,
        "BadRequest",
    );
}
