//! What the plan refuses or doubts, each with the path that it blames.

use serde_json::{Value as Json, json};

use crate::every_argument::each;
use crate::harness::{Action, Lab, UNKNOWN};
use crate::samples::*;

const SETS: &[&str] = &[FLEX, LINUX, WINDOWS];
const ALL_SETS: &[&str] = &[FLEX, LINUX, WINDOWS, LEGACY];
const UNIFORM: &[&str] = &[LINUX, WINDOWS];
const VMS: &[&str] = &[LINUX_VM, WINDOWS_VM];

type Case = (&'static [&'static str], Json, &'static str);

fn address(patch: Json) -> Json {
    json!({ "network_interface": { "ip_configuration": patch } })
}

fn interfaces(primary: [bool; 2], second_subnet: &str) -> Json {
    let one = |name, primary, subnet: &str| json!({ "name": name, "primary": primary, "ip_configuration": { "name": "ip", "subnet_id": subnet } });
    json!({ "network_interface": [one("a", primary[0], &subnet()), one("b", primary[1], second_subnet)] })
}

fn disk(lun: u32) -> Json {
    json!({ "lun": lun, "caching": "None", "storage_account_type": "Premium_LRS", "disk_size_gb": 10 })
}

fn policy(patch: Json) -> Json {
    patched(rolling(LINUX), &json!({ "rolling_upgrade_policy": patch }))
}

fn ordered(argument: &str, first_after: &str) -> Json {
    let after = |name, other: &str| patched(script(name), &json!({ argument: [other] }));
    json!({ "extension": [after("a", first_after), after("b", "a")] })
}

fn flex_linux(patch: Json) -> Json {
    json!({ "os_profile": { "linux_configuration": patch } })
}

fn flex_windows(patch: Json) -> Json {
    let login = json!({ "admin_username": "azureuser", "admin_password": PASSWORD });
    json!({ "os_profile": { "linux_configuration": null, "windows_configuration": patched(login, &patch) } })
}

#[rustfmt::skip]
fn malformed() -> Vec<Case> {
    let tags: Json = (0..51).map(|n| (n.to_string(), "")).collect();
    let groups: Vec<_> = (0..21).map(|n| id(&format!("Network/applicationSecurityGroups/g{n}"))).collect();
    let short_rsa = "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAAAAQM=";
    vec![
        (SETS, json!({ "name": "web-" }), "name"),
        (SETS, json!({ "name": "123" }), "name"),
        (ALL_SETS, json!({ "name": "a/../b" }), "name"),
        (ALL_SETS, json!({ "resource_group_name": "group." }), "resource_group_name"),
        (ALL_SETS, json!({ "resource_group_name": "" }), "resource_group_name"),
        (ALL_SETS, json!({ "location": "atlantis" }), "location"),
        (ALL_SETS, json!({ "tags": tags }), "tags"),
        (&[LINUX], json!({ "computer_name_prefix": "under_score" }), "computer_name_prefix"),
        (&[WINDOWS], json!({ "computer_name_prefix": "tenletters" }), "computer_name_prefix"),
        (&[FLEX], flex_linux(json!({ "admin_username": "WWW-data" })), "os_profile.linux_configuration.admin_username"),
        (&[FLEX], flex_windows(json!({ "admin_username": "Administrator" })), "os_profile.windows_configuration.admin_username"),
        (&[FLEX], flex_windows(json!({ "admin_password": "P@ssw0rd" })), "os_profile.windows_configuration.admin_password"),
        (&[LINUX], json!({ "admin_ssh_key": { "public_key": short_rsa } }), "admin_ssh_key[\"azureuser\"].public_key"),
        (&[FLEX], json!({ "instances": 1001 }), "instances"),
        (SETS, json!({ "instances": -1 }), "instances"),
        (SETS, json!({ "instances": 1.5 }), "instances"),
        (&[FLEX], json!({ "sku_name": "Standard__D2" }), "sku_name"),
        (SETS, json!({ "upgrade_mode": "Sideways" }), "upgrade_mode"),
        (SETS, json!({ "priority": "Spot", "eviction_policy": "Delete", "max_bid_price": 0 }), "max_bid_price"),
        (SETS, policy(json!({ "max_batch_instance_percent": 4 })), "rolling_upgrade_policy.max_batch_instance_percent"),
        (SETS, policy(json!({ "max_unhealthy_upgraded_instance_percent": 101 })), "rolling_upgrade_policy.max_unhealthy_upgraded_instance_percent"),
        (SETS, policy(json!({ "pause_time_between_batches": "30s" })), "rolling_upgrade_policy.pause_time_between_batches"),
        (SETS, json!({ "extensions_time_budget": "PT3H" }), "extensions_time_budget"),
        (SETS, json!({ "termination_notification": { "enabled": true, "timeout": "PT4M" } }), "termination_notification.timeout"),
        (SETS, json!({ "os_disk": { "disk_size_gb": 4096 } }), "os_disk.disk_size_gb"),
        (SETS, json!({ "os_disk": { "storage_account_type": "UltraSSD_LRS" } }), "os_disk.storage_account_type"),
        (SETS, json!({ "data_disk": disk(2001) }), "data_disk[\"2001\"].lun"),
        (SETS, address(json!({ "subnet_id": probe() })), "network_interface[\"nic\"].ip_configuration[\"ip\"].subnet_id"),
        (SETS, address(json!({ "application_security_group_ids": groups })), "network_interface[\"nic\"].ip_configuration[\"ip\"].application_security_group_ids"),
        (&[WINDOWS, WINDOWS_VM], json!({ "timezone": "Mars Standard Time" }), "timezone"),
        (&[FLEX], json!({ "identity": { "type": "SystemAssigned", "identity_ids": [] } }), "identity.type"),
        (SETS, json!({ "source_image_reference": null, "source_image_id": subnet() }), "source_image_id"),
        (UNIFORM, json!({ "custom_data": "#!/bin/sh" }), "custom_data"),
        (ALL_SETS, json!({ "extension": patched(script("a"), &json!({ "settings": "{" })) }), "extension[\"a\"].settings"),
        (ALL_SETS, json!({ "timeouts": { "update": "soon" } }), "timeouts.update"),
        (ALL_SETS, json!({ "rollout": { "batch_percent": 0 } }), "rollout.batch_percent"),
        (&[EXTENSION], json!({ "name": "a/b" }), "name"),
        (&[STANDBY_POOL], json!({ "name": "ab" }), "name"),
    ]
}

#[rustfmt::skip]
fn contradictory() -> Vec<Case> {
    let image = id("Compute/images/one");
    let (reservation, keys) = (id("Compute/capacityReservationGroups/one"), id("Compute/diskEncryptionSets/one"));
    let vault = json!({ "secret_url": "https://a.vault.azure.net/secrets/a/1", "source_vault_id": id("KeyVault/vaults/one") });
    let both_secrets = json!({ "protected_settings": "{\"a\":1}", "protected_settings_from_key_vault": vault });
    let os_upgrades = json!({ "enable_automatic_os_upgrade": true, "disable_automatic_rollback": false });
    let sizes = json!({ "allocation_strategy": "LowestPrice", "vm_sizes": ["Standard_D2s_v5"] });
    vec![
        (SETS, json!({ "source_image_id": image }), "source_image_id"),
        (SETS, json!({ "source_image_reference": null }), "source_image_id"),
        (SETS, json!({ "single_placement_group": false, "capacity_reservation_group_id": reservation, "proximity_placement_group_id": id("Compute/proximityPlacementGroups/one") }), "capacity_reservation_group_id"),
        (SETS, json!({ "single_placement_group": true, "capacity_reservation_group_id": reservation }), "capacity_reservation_group_id"),
        (UNIFORM, json!({ "instances": 101 }), "instances"),
        (SETS, json!({ "upgrade_mode": "Rolling", "extension": health_extension() }), "rolling_upgrade_policy"),
        (SETS, json!({ "rolling_upgrade_policy": rolling_policy() }), "rolling_upgrade_policy"),
        (SETS, patched(rolling(LINUX), &json!({ "extension": null })), "upgrade_mode"),
        (&[LEGACY], json!({ "upgrade_policy_mode": "Rolling" }), "upgrade_policy_mode"),
        (&[LEGACY], json!({ "rolling_upgrade_policy": { "max_batch_instance_percent": 10 } }), "rolling_upgrade_policy"),
        (SETS, json!({ "automatic_instance_repair": { "enabled": false } }), "automatic_instance_repair"),
        (UNIFORM, json!({ "automatic_os_upgrade_policy": os_upgrades, "source_image_reference": { "version": "latest" } }), "automatic_os_upgrade_policy"),
        (UNIFORM, patched(rolling(LINUX), &json!({ "automatic_os_upgrade_policy": os_upgrades })), "source_image_reference.version"),
        (&[LEGACY], patched(rolling(LEGACY), &json!({ "automatic_os_upgrade": true })), "storage_profile_image_reference.version"),
        (SETS, policy(json!({ "cross_zone_upgrades_enabled": true })), "rolling_upgrade_policy.cross_zone_upgrades_enabled"),
        (UNIFORM, policy(json!({ "maximum_surge_instances_enabled": true })), "rolling_upgrade_policy.maximum_surge_instances_enabled"),
        (&[FLEX], json!({ "sku_name": "Mix" }), "sku_name"),
        (&[FLEX], json!({ "sku_profile": sizes }), "sku_profile"),
        (&[FLEX], json!({ "sku_name": "Mix", "sku_profile": sizes, "capacity_reservation_group_id": reservation }), "sku_profile"),
        (&[FLEX], json!({ "sku_name": "Mix", "sku_profile": { "allocation_strategy": "LowestPrice", "virtual_machine_size": { "name": "Standard_D2s_v5", "rank": 1 } } }), "sku_profile.allocation_strategy"),
        (UNIFORM, json!({ "network_interface": { "auxiliary_mode": "Floating" } }), "network_interface[\"nic\"].auxiliary_mode"),
        (&[FLEX], json!({ "network_interface": { "auxiliary_mode": "Floating", "auxiliary_sku": "A1" } }), "network_interface[\"nic\"].auxiliary_mode"),
        (SETS, json!({ "priority": "Spot" }), "eviction_policy"),
        (SETS, json!({ "eviction_policy": "Delete" }), "eviction_policy"),
        (SETS, json!({ "max_bid_price": 0.5 }), "max_bid_price"),
        (&[FLEX], json!({ "priority_mix": { "base_regular_count": 1 } }), "priority_mix"),
        (SETS, json!({ "zone_balance": true, "zones": ["1"] }), "zone_balance"),
        (SETS, json!({ "automatic_zone_rebalancing_enabled": true }), "automatic_zone_rebalancing_enabled"),
        (&[WINDOWS], json!({ "name": "longer-than-nine" }), "computer_name_prefix"),
        (&[FLEX], json!({ "name": "under_score" }), "os_profile.linux_configuration.computer_name_prefix"),
        (UNIFORM, json!({ "provision_vm_agent": false }), "provision_vm_agent"),
        (SETS, address(json!({ "version": "IPv6" })), "network_interface[\"nic\"].ip_configuration[\"ip\"].primary"),
        (SETS, json!({ "data_disk": patched(disk(1), &json!({ "disk_iops_read_write": 100 })) }), "data_disk[\"1\"].disk_iops_read_write"),
        (SETS, json!({ "extension": patched(script("a"), &both_secrets) }), "extension[\"a\"].protected_settings"),
        (&[EXTENSION], both_secrets, "protected_settings"),
        (UNIFORM, json!({ "identity": { "type": "SystemAssigned", "identity_ids": [id("ManagedIdentity/userAssignedIdentities/one")] } }), "identity.identity_ids"),
        (&[LINUX, LINUX_VM], json!({ "admin_ssh_key": null }), "admin_ssh_key"),
        (&[WINDOWS, WINDOWS_VM], json!({ "admin_password": null }), "admin_password"),
        (SETS, json!({ "os_disk": { "diff_disk_settings": { "option": "Local" } } }), "os_disk.caching"),
        (UNIFORM, json!({ "os_disk": { "security_encryption_type": "VMGuestStateOnly" } }), "os_disk.security_encryption_type"),
        (UNIFORM, json!({ "vtpm_enabled": true, "os_disk": { "security_encryption_type": "DiskWithVMGuestState" } }), "os_disk.security_encryption_type"),
        (UNIFORM, json!({ "os_disk": { "secure_vm_disk_encryption_set_id": keys } }), "os_disk.secure_vm_disk_encryption_set_id"),
        (&[FLEX], flex_linux(json!({ "patch_mode": "AutomaticByPlatform" })), "os_profile.linux_configuration.patch_mode"),
        (&[FLEX], patched(flex_windows(json!({ "hotpatching_enabled": true, "patch_mode": "AutomaticByPlatform" })), &json!({ "extension": health_extension() })), "os_profile.windows_configuration.hotpatching_enabled"),
        (SETS, json!({ "data_disk": [disk(1), disk(1)] }), "data_disk[\"1\"].lun"),
        (ALL_SETS, json!({ "extension": [script("a"), patched(script("b"), &json!({ "name": "A" }))] }), "extension[\"A\"].name"),
        (&[LINUX, WINDOWS, LEGACY], ordered("provision_after_extensions", "b"), "extension"),
        (&[FLEX], ordered("extensions_to_provision_after_vm_creation", "b"), "extension"),
        (&[LINUX, WINDOWS, LEGACY], ordered("provision_after_extensions", "nobody"), "extension[\"a\"].provision_after_extensions"),
        (SETS, interfaces([false, false], &subnet()), "network_interface"),
        (SETS, interfaces([true, true], &subnet()), "network_interface"),
        (SETS, interfaces([true, false], &id("Network/virtualNetworks/other/subnets/one")), "network_interface[\"b\"].ip_configuration[\"ip\"].subnet_id"),
        (SETS, address(json!({ "subnet_id": subnet().replace(SUBSCRIPTION, "11111111-1111-4111-8111-111111111111") })), "network_interface"),
        (SETS, json!({ "network_interface": { "enable_ip_forwarding": true, "ip_forwarding_enabled": false } }), "network_interface[\"nic\"].enable_ip_forwarding"),
        (UNIFORM, json!({ "upgrade_mode": "Automatic", "automatic_os_upgrade_policy": { "automatic_os_upgrade_enabled": false } }), "automatic_os_upgrade_policy.automatic_rollback_enabled"),
        (&[WINDOWS], json!({ "admin_password_wo": PASSWORD, "admin_password_wo_version": 1 }), "admin_password_wo"),
        (UNIFORM, json!({ "custom_data_wo": "b25l" }), "custom_data_wo"),
        (ALL_SETS, json!({ "extension_protected_settings_wo": { "nobody": "{}" }, "extension_protected_settings_wo_version": 1 }), "extension_protected_settings_wo"),
        (&[LEGACY], json!({ "storage_profile_os_disk": { "name": "disk" } }), "storage_profile_os_disk.managed_disk_type"),
        (&[LEGACY], json!({ "storage_profile_image_reference": { "id": image } }), "storage_profile_image_reference.id"),
        (&[STANDBY_POOL], json!({ "elasticity_profile": { "min_ready_capacity": 4 } }), "elasticity_profile.min_ready_capacity"),
                (&[WINDOWS_VM], json!({ "enable_automatic_updates": false }), "patch_mode"),
        (&[FLEX], flex_windows(json!({ "automatic_updates_enabled": false })), "os_profile.windows_configuration.patch_mode"),
        (SETS, json!({ "extension": patched(script("a"), &json!({ "protected_settings": "{}" })), "extension_protected_settings_wo": { "A": "{}" }, "extension_protected_settings_wo_version": 1 }), "extension_protected_settings_wo"),
        (VMS, json!({ "platform_fault_domain": 0 }), "platform_fault_domain"),
        (VMS, json!({ "virtual_machine_scale_set_id": id("Compute/virtualMachineScaleSets/holder-one"), "availability_set_id": id("Compute/availabilitySets/one") }), "virtual_machine_scale_set_id"),
    ]
}

fn expanded(cases: Vec<Case>) -> impl Iterator<Item = (String, (&'static str, Json, &'static str))> {
    cases.into_iter().flat_map(|(types, patch, path)| {
        types.iter().map(move |name| (format!("{name} {patch}"), (*name, patch.clone(), path)))
    })
}

fn expect_blamed(run: &crate::harness::Run, path: &str) {
    let blamed: Vec<String> =
        run.diagnostics.iter().filter(|said| said.is_error()).map(|said| said.path.to_string()).collect();
    assert!(blamed.iter().any(|found| found == path), "expected an error at {path}, not:\n{}", run.text());
}

#[test]
fn a_bad_configuration_is_refused_at_plan_with_its_path() {
    let lab = Lab::new();
    each(expanded(malformed().into_iter().chain(contradictory()).collect()), |(type_name, patch, path)| {
        expect_blamed(&lab.manage(type_name, patched(minimal(type_name), &patch)).apply(), path);
        assert!(lab.take_writes().is_empty());
    });
}

#[test]
fn a_change_that_azure_would_refuse_is_refused_at_plan() {
    let elsewhere = id("Network/virtualNetworks/other/subnets/one");
    let frozen = json!({ "upgrade_mode": "Automatic" });
    let bare = json!({ "sku_name": null, "instances": null, "source_image_reference": null });
    let cases: [(&[&str], Json, Json, &str); 10] = [
        (&[LINUX_VM], ephemeral("size"), json!({ "encryption_at_host_enabled": true }), "encryption_at_host_enabled"),
        (&[FLEX], bare, json!({ "sku_name": "Standard_D2s_v5" }), "source_image_id"),
        (
            SETS,
            json!({}),
            address(json!({ "subnet_id": elsewhere })),
            "network_interface[\"nic\"].ip_configuration[\"ip\"].subnet_id",
        ),
        (
            &[LEGACY],
            json!({}),
            json!({ "network_profile": { "ip_configuration": { "subnet_id": elsewhere } } }),
            "network_profile[\"nic\"].ip_configuration[\"ip\"].subnet_id",
        ),
        (
            &[FLEX, LINUX, WINDOWS, LINUX_VM],
            json!({ "os_disk": { "disk_size_gb": 200 } }),
            json!({ "os_disk": { "disk_size_gb": 199 } }),
            "os_disk.disk_size_gb",
        ),
        (
            SETS,
            json!({ "data_disk": disk(1) }),
            json!({ "data_disk": { "disk_size_gb": 9 } }),
            "data_disk[\"1\"].disk_size_gb",
        ),
        (
            SETS,
            json!({ "single_placement_group": false }),
            json!({ "single_placement_group": true }),
            "single_placement_group",
        ),
        (SETS, rolling(LINUX), json!({ "extension": [script("other")] }), "upgrade_mode"),
        (&[WINDOWS], frozen, json!({ "automatic_updates_enabled": false }), "automatic_updates_enabled"),
        (&[FLEX], json!({}), json!({ "sku_name": null }), "sku_name"),
    ];
    for (types, start, change, path) in cases {
        for type_name in types {
            let lab = Lab::new();
            expect_blamed(&lab.create(type_name, start.clone()).change(change.clone()).plan(), path);
        }
    }
}

#[test]
fn a_guess_about_azure_is_a_warning_and_no_error() {
    let lab = Lab::new();
    let sizes = json!({ "allocation_strategy": "LowestPrice", "vm_sizes": ["Standard_D2ds_v5"] });
    let ephemeral = json!({ "caching": "ReadOnly", "diff_disk_settings": { "option": "Local" } });
    let cases: Vec<Case> = vec![
        (
            SETS,
            policy(json!({ "max_batch_instance_percent": 60 })),
            "rolling_upgrade_policy.max_batch_instance_percent",
        ),
        (UNIFORM, patched(rolling(LINUX), &json!({ "health_probe_id": probe() })), "health_probe_id"),
        (&[FLEX], json!({ "zones": ["1"], "platform_fault_domain_count": 2 }), "platform_fault_domain_count"),
        (&[FLEX], json!({ "sku_name": null }), "sku_name"),
        (
            &[FLEX],
            json!({ "data_disk": patched(disk(1), &json!({ "storage_account_type": "PremiumV2_LRS", "disk_iops_read_write": 3000 })) }),
            "data_disk[\"1\"].disk_iops_read_write",
        ),
        (&[FLEX], json!({ "sku_name": "Mix", "sku_profile": sizes, "os_disk": ephemeral }), "sku_profile"),
        (
            SETS,
            json!({ "priority": "Spot", "eviction_policy": "Delete", "termination_notification": { "enabled": true } }),
            "termination_notification",
        ),
        (SETS, json!({ "initial_instances": 5 }), "initial_instances"),
        (ALL_SETS, json!({ "rollout": { "batch_percent": 50 } }), "rollout.batch_percent"),
        (ALL_SETS, json!({ "rollout": {} }), "rollout"),
    ];
    each(expanded(cases), |(type_name, patch, path)| {
        let run = lab.manage(type_name, patched(minimal(type_name), &patch)).plan();
        assert!(run.ok().diagnostics.iter().any(|said| said.path.to_string() == path), "{}", run.text());
    });
}

#[test]
fn all_problems_come_in_one_pass() {
    let lab = Lab::new();
    let wrong =
        json!({ "name": "web-", "priority": "Spot", "data_disk": [disk(1), disk(1)], "upgrade_mode": "Rolling" });
    let run = lab.manage(LINUX, patched(minimal(LINUX), &wrong)).validate();
    ["name", "eviction_policy", "data_disk[\"1\"].lun", "rolling_upgrade_policy"]
        .into_iter()
        .for_each(|path| expect_blamed(&run, path));
}

#[test]
fn rolling_without_a_health_source_is_refused_and_the_fleet_survives() {
    for type_name in ALL_SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({}));
        lab.take_requests();
        set.change(patched(rolling(type_name), &json!({ "extension": null })))
            .apply()
            .fails_with("need a health source");
        assert!(lab.take_writes().is_empty());
        assert_eq!(set.fleet().instances.len(), 2);
    }
}

#[test]
fn a_rule_waits_for_an_unknown_and_fires_once_it_is_known() {
    let lab = Lab::new();
    let mut set = lab.manage(LINUX, patched(minimal(LINUX), &rolling(LINUX)));
    set.change(json!({ "extension": { "type": UNKNOWN } })).plan().does(Action::Create);
    set.change(json!({ "extension": UNKNOWN })).plan().does(Action::Create);
    set.change(json!({ "extension": [script("other")], "health_probe_id": UNKNOWN })).plan().does(Action::Create);
    set.change(json!({ "health_probe_id": "" })).plan().fails_with("need a health source");
}

#[test]
fn no_error_repeats_a_secret() {
    let lab = Lab::new();
    let cases = [
        (FLEX, flex_windows(json!({ "admin_password": "marker" }))),
        (
            FLEX,
            flex_windows(
                json!({ "admin_password": null, "admin_password_wo": "marker", "admin_password_wo_version": 1 }),
            ),
        ),
        (LINUX, json!({ "custom_data": "marker!" })),
        (LINUX, json!({ "extension": patched(script("a"), &json!({ "protected_settings": "{marker" })) })),
        (
            LINUX,
            json!({ "extension": script("a"), "extension_protected_settings_wo": { "a": "marker" }, "extension_protected_settings_wo_version": 1 }),
        ),
    ];
    for (type_name, patch) in cases {
        let run = lab.manage(type_name, patched(minimal(type_name), &patch)).plan();
        assert!(!run.fails_with("must be").text().contains("marker"), "{}", run.text());
    }
}

#[test]
fn a_standby_pool_for_a_set_that_cannot_have_one_is_refused_at_plan() {
    let mix = json!({ "sku_name": "Mix", "sku_profile": { "allocation_strategy": "LowestPrice", "vm_sizes": ["Standard_D2s_v5"] } });
    for (kind, set, pool, reason) in [
        (LINUX, json!({}), json!({}), "only Flexible sets take a pool"),
        (FLEX, json!({ "platform_fault_domain_count": 2 }), json!({}), "platform_fault_domain_count = 1"),
        (FLEX, mix, json!({}), "cannot have a sku_profile"),
        (FLEX, json!({}), json!({ "location": "northeurope" }), "in the set's location"),
    ] {
        let lab = Lab::new();
        lab.create(kind, patched(set, &json!({ "name": "one" })));
        lab.manage(STANDBY_POOL, patched(minimal(STANDBY_POOL), &pool)).plan().fails_with(reason);
    }
}

#[test]
fn a_vm_that_exists_joins_or_leaves_only_a_set_that_turns_the_single_placement_group_off() {
    let lab = Lab::new();
    let bare = json!({ "name": "bare", "resource_group_name": "samples", "location": "westeurope", "platform_fault_domain_count": 1 });
    let mut set = lab.manage(FLEX, bare);
    set.converge();
    let home = |id: Option<String>| json!({ "virtual_machine_scale_set_id": id });
    let mut vm = lab.create(LINUX_VM, home(Some(set.id())));
    vm.change(home(None)).plan().fails_with("cannot leave").says("single_placement_group = false");
    vm.destroy().ok();
    vm.converge();
    vm.change(home(Some(set.id()))).plan().fails_with("cannot join").says("single_placement_group = false");
    set.change(json!({ "single_placement_group": false })).converge();
    vm.converge();
    vm.change(home(None)).converge();
}

#[test]
fn growing_a_sets_ephemeral_os_disk_is_doubted() {
    let lab = Lab::new();
    let disk = json!({ "caching": "ReadOnly", "disk_size_gb": 30, "diff_disk_settings": { "option": "Local" } });
    let mut set = lab.create(FLEX, json!({ "sku_name": "Standard_D2ds_v5", "os_disk": disk }));
    set.change(json!({ "os_disk": { "disk_size_gb": 40 } })).plan().ok().says("sized only at creation");
}
