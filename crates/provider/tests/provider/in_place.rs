//! What Azure can change in place never replaces a scale set, and one apply gets all of it there.

use serde_json::{Value as Json, json};
use vmss_emulator::digest;
use vmss_model::json::at;

use crate::every_argument::each;
use crate::harness::{Action, Lab, Managed};
use crate::samples::{self, *};

const SETS: [&str; 3] = [FLEX, LINUX, WINDOWS];
const PROFILE: &str = "properties.virtualMachineProfile";

fn profile(set: &Managed, path: &str) -> Json {
    at(&set.model(), &format!("{PROFILE}.{path}")).clone()
}

#[track_caller]
fn change_in_place(set: &mut Managed, change: Json) {
    let identity = |set: &Managed| {
        (
            set.model()["properties"]["uniqueId"].clone(),
            set.fleet().instances.into_iter().map(|each| each.name).collect::<Vec<_>>(),
        )
    };
    let before = identity(set);
    set.change(change).converge().does(Action::Update);
    assert_eq!(identity(set), before);
}

fn sample(type_name: &str, name: &str) -> Json {
    samples::all(type_name).into_iter().find(|(found, _)| *found == name).unwrap().1
}

#[test]
fn the_upgrade_mode_and_the_rolling_policy_come_and_go_in_place() {
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({ "extension": health_extension() }));
        change_in_place(&mut set, json!({ "upgrade_mode": "Automatic" }));
        change_in_place(&mut set, json!({ "rolling_upgrade_policy": rolling_policy() }));
        change_in_place(&mut set, json!({ "rolling_upgrade_policy": null }));
        assert_eq!(*at(&set.model(), "properties.upgradePolicy.rollingUpgradePolicy.maxUnhealthyInstancePercent"), 20);
        change_in_place(&mut set, json!({ "upgrade_mode": "Rolling", "rolling_upgrade_policy": rolling_policy() }));
        assert!(!set.stored.state.get("rolling_upgrade_policy_retained").is_true());
        change_in_place(&mut set, json!({ "upgrade_mode": null, "rolling_upgrade_policy": null }));
        assert_eq!(set.fleet().mode, "Manual");
        assert!(set.stored.state.get("rolling_upgrade_policy_retained").is_true());
    }
}

#[test]
fn a_mode_changed_outside_terraform_is_corrected_in_place() {
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({ "extension": health_extension() }));
        lab.arm(
            "PATCH",
            &set.id(),
            json!({ "properties": { "upgradePolicy": { "mode": "Rolling", "rollingUpgradePolicy": {} } } }),
        );
        change_in_place(&mut set, json!({}));
        assert_eq!(set.fleet().mode, "Manual");
    }
}

#[test]
fn a_new_gallery_application_version_updates_the_model_and_is_rolled_out() {
    let version = |number| id(&format!("Compute/galleries/one/applications/one/versions/{number}"));
    for type_name in SETS {
        let lab = Lab::new();
        let mut set =
            lab.create(type_name, json!({ "gallery_application": { "version_id": version("1.0.0") }, "rollout": { "require_health": false } }));
        change_in_place(&mut set, json!({ "gallery_application": { "version_id": version("2.0.0") } }));
        assert_eq!(profile(&set, "applicationProfile.galleryApplications")[0]["packageReferenceId"], version("2.0.0"));
        assert!(set.fleet().instances.iter().all(|each| each.latest_model && each.reimages == 0));
    }
}

#[test]
fn a_zonal_uniform_set_joins_a_capacity_reservation_in_place_and_a_regional_one_is_replaced() {
    let join = json!({ "capacity_reservation_group_id": id("Compute/capacityReservationGroups/one") });
    for type_name in [LINUX, WINDOWS] {
        change_in_place(
            &mut Lab::new().create(type_name, json!({ "zones": ["1"], "single_placement_group": false })),
            join.clone(),
        );
        Lab::new()
            .create(type_name, json!({ "single_placement_group": false }))
            .change(join.clone())
            .plan()
            .does(Action::Replace);
    }
}

#[test]
fn a_new_password_updates_the_model_and_the_plan_says_that_instances_lack_it() {
    let password = json!({ "admin_password": "Rotated-Passw0rd" });
    let cases = [
        (WINDOWS, minimal(WINDOWS), password.clone()),
        (LEGACY, minimal(LEGACY), json!({ "os_profile": password })),
        (FLEX, sample(FLEX, "windows"), json!({ "os_profile": { "windows_configuration": password } })),
    ];
    for (type_name, start, change) in cases {
        let lab = Lab::new();
        let mut set = lab.manage(type_name, start);
        set.converge();
        set.change(change)
            .plan()
            .says("will not get the change to")
            .says("admin_password")
            .says("A rollout block would deliver it");
        change_in_place(&mut set, json!({}));
        assert_eq!(set.fleet().secrets.admin_password, Some(digest("Rotated-Passw0rd")));
        assert!(set.fleet().instances.iter().all(|each| each.secrets.admin_password == Some(digest(PASSWORD))));
    }
}

#[test]
fn a_network_change_keeps_the_public_address_prefix_tags_and_sku() {
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.manage(type_name, sample(type_name, "full"));
        set.converge();
        let public = |set: &Managed| {
            profile(set, "networkProfile.networkInterfaceConfigurations")[0]["properties"]["ipConfigurations"].clone()
        };
        let before = public(&set);
        assert!(before.to_string().contains("publicIPPrefixes"));
        change_in_place(&mut set, json!({ "network_interface": { "dns_servers": ["10.0.0.9"] } }));
        assert_eq!(public(&set), before);
    }
}

#[test]
fn image_and_disks_changed_together_all_arrive_in_one_apply() {
    let data = json!({ "lun": 1, "caching": "None", "storage_account_type": "Standard_LRS", "disk_size_gb": 10 });
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({ "data_disk": data }));
        change_in_place(
            &mut set,
            json!({ "source_image_reference": { "version": "2.0.0" }, "os_disk": { "disk_size_gb": 256 }, "data_disk": { "disk_size_gb": 20 } }),
        );
        let storage = profile(&set, "storageProfile");
        assert_eq!(
            [
                &storage["imageReference"]["version"],
                &storage["osDisk"]["diskSizeGB"],
                &storage["dataDisks"][0]["diskSizeGB"]
            ],
            [&json!("2.0.0"), &json!(256), &json!(20)]
        );
    }
}

#[test]
fn another_image_offer_is_in_place_with_a_warning_and_a_refusal_is_readable() {
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({}));
        set.change(json!({ "source_image_reference": { "offer": "another" } }))
            .plan()
            .says("Azure refuses some moves to another offer");
        lab.scenario("[[fault]]\nmethod = 'PATCH'\nstatus = 409\ncode = 'PropertyChangeNotAllowed'\ntimes = 1");
        set.apply().fails_with("PropertyChangeNotAllowed");
        change_in_place(&mut set, json!({}));
    }
}

#[test]
fn the_other_changes_that_azure_takes_are_in_place() {
    let moved = |size: &str| json!({ size: "Standard_D4ds_v5", "os_disk": { "diff_disk_settings": { "placement": "ResourceDisk" } } });
    let mix = json!({ "sku_name": "Mix", "sku_profile": { "allocation_strategy": "LowestPrice", "vm_sizes": ["Standard_D2s_v5"] } });
    let near = json!({ "proximity_placement_group_id": id("Compute/proximityPlacementGroups/one") });
    let cases = [
        (LINUX, json!({ "secure_boot_enabled": true }), json!({ "secure_boot_enabled": false })),
        (FLEX, json!({ "secure_boot_enabled": true }), json!({ "vtpm_enabled": true })),
        (LINUX, json!({ "single_placement_group": false }), json!({ "zones": ["1", "2"] })),
        (LEGACY, json!({ "single_placement_group": false, "zones": ["1"] }), json!({ "zones": ["1", "2"] })),
        (LEGACY, json!({}), json!({ "single_placement_group": false })),
        (LINUX, ephemeral("sku"), moved("sku")),
        (FLEX, ephemeral("sku_name"), moved("sku_name")),
        (FLEX, json!({}), mix),
        (WINDOWS, json!({}), near.clone()),
        (LEGACY, json!({}), near),
    ];
    each(cases.map(|case| (format!("{} {}", case.0, case.2), case)), |(type_name, start, change)| {
        let lab = Lab::new();
        let mut set = lab.create(type_name, start);
        change_in_place(&mut set, change);
        assert!(set.fleet().instances.iter().all(|each| each.power == vmss_emulator::Power::Running));
    });
}

#[test]
fn what_azure_cannot_change_replaces() {
    let cases = [
        json!({ "zones": ["2"] }),
        json!({ "os_disk": { "storage_account_type": "Premium_LRS" } }),
        json!({ "secure_boot_enabled": true }),
    ];
    for (type_name, change) in SETS.into_iter().flat_map(|name| cases.clone().map(|change| (name, change))) {
        Lab::new().create(type_name, json!({ "zones": ["1"] })).change(change).plan().does(Action::Replace);
    }
}

#[test]
fn changes_that_azurerm_never_sends_are_sent() {
    let cases = [
        (
            FLEX,
            "spot",
            json!({ "priority_mix": { "base_regular_count": 2 } }),
            "properties.priorityMixPolicy.baseRegularPriorityCount",
            json!(2),
        ),
        (
            FLEX,
            "full",
            json!({ "os_profile": { "linux_configuration": { "secret": null } } }),
            "properties.virtualMachineProfile.osProfile.secrets",
            json!([]),
        ),
        (LINUX, "full", json!({ "scale_in": null }), "properties.scaleInPolicy.rules", json!(["Default"])),
        (LINUX, "minimal", json!({ "overprovision": false }), "properties.overprovision", json!(false)),
    ];
    for (type_name, start, change, path, expected) in cases {
        let lab = Lab::new();
        let mut set = lab.manage(type_name, sample(type_name, start));
        set.converge();
        change_in_place(&mut set, change);
        assert_eq!(*at(&set.model(), path), expected);
    }
}

#[test]
fn a_flexible_set_has_trusted_launch_and_the_policies_of_a_uniform_one() {
    let lab = Lab::new();
    let set = lab.create(
        FLEX,
        json!({
            "secure_boot_enabled": true, "vtpm_enabled": true, "scale_in": { "rule": "OldestVM" }, "zones": ["1", "2"],
            "priority": "Spot", "eviction_policy": "Delete", "spot_restore": { "enabled": true },
            "resilient_vm_creation_enabled": true, "automatic_zone_rebalancing_enabled": true,
        }),
    );
    assert_eq!(
        profile(&set, "securityProfile"),
        json!({ "securityType": "TrustedLaunch", "uefiSettings": { "secureBootEnabled": true, "vTpmEnabled": true } })
    );
    let properties = &set.model()["properties"];
    assert_eq!(properties["scaleInPolicy"]["rules"], json!(["OldestVM"]));
    for on in [
        "spotRestorePolicy",
        "resiliencyPolicy.resilientVMCreationPolicy",
        "resiliencyPolicy.automaticZoneRebalancingPolicy",
    ] {
        assert_eq!(at(properties, on)["enabled"], true, "{on}");
    }
}

#[test]
fn nvme_disks_and_linux_licences_reach_azure() {
    for type_name in [FLEX, LINUX] {
        let lab = Lab::new();
        let disk =
            json!({ "caching": "ReadOnly", "diff_disk_settings": { "option": "Local", "placement": "NvmeDisk" } });
        let set = lab
            .create(type_name, json!({ size_argument(type_name): "Standard_D2ds_v6", "disk_controller_type": "NVMe", "license_type": "RHEL_BYOS", "os_disk": disk }));
        let found =
            ["storageProfile.diskControllerType", "licenseType", "storageProfile.osDisk.diffDiskSettings.placement"]
                .map(|path| profile(&set, path));
        assert_eq!(found, ["NVMe", "RHEL_BYOS", "NvmeDisk"]);
    }
}

#[test]
fn a_change_that_azure_accepts_and_ignores_is_named() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({ "tags": { "a": "old" } }));
    let (id, mut written) = (set.id(), false);
    lab.meddle(move |world, sent| {
        if std::mem::replace(&mut written, sent.method == "PATCH") {
            world.arm("PATCH", &id, json!({ "tags": { "a": "old" } }));
        }
    });
    let plan = set.change(json!({ "tags": { "a": "new" } })).plan();
    let config = crate::harness::value(&set.resource.block, &set.config);
    let answer =
        lab.runtime.block_on(lab.provider.apply(set.resource, set.stored.state.clone(), plan.planned, &config));
    crate::harness::Run { diagnostics: answer.diagnostics, ..Default::default() }
        .ok()
        .says("does not show it")
        .says("tags");
    assert_eq!(answer.stored.state.get("tags").get("a").text(), "old");
}
