//! Instances over time: scaling, protection, health, repairs, Spot, and failures to provision.

use serde_json::{Value, json};
use vmss_emulator::{Health, Power};

use crate::azure::{Azure, scenario, subnet, uniform, web};
use crate::models::{at, extension, health_extension, image, only, rolling, with};

const EXTENSIONS: &str = "PROFILE.extensionProfile.extensions";

fn protect(azure: &mut Azure, instance: &str, member: &str) {
    azure.done(
        "PUT",
        &web(&format!("/virtualMachines/{instance}")),
        only(&format!("properties.protectionPolicy.{member}"), true),
    );
}

#[test]
fn overprovisioning_leaves_gaps_in_ids() {
    assert_eq!(Azure::with("", with(uniform(3), "properties.overprovision", true)).those(|_| true), "0 2 4");
}

#[test]
fn scale_in_balances_zones_then_follows_the_rule_and_spares_the_protected() {
    for (rule, protected, remaining) in
        [("Default", None, "0 1"), ("OldestVM", None, "3 4"), ("NewestVM", Some("4"), "1 4")]
    {
        let model = with(with(uniform(5), "zones", json!(["1", "2"])), "properties.scaleInPolicy.rules", json!([rule]));
        let mut azure = Azure::with("", model);
        protected.into_iter().for_each(|instance| protect(&mut azure, instance, "protectFromScaleIn"));
        azure.patch(only("sku.capacity", 2));
        assert_eq!(azure.those(|_| true), remaining, "{rule}");
    }
    let mut azure = Azure::with("", with(uniform(3), "properties.scaleInPolicy.prioritizeUnhealthyVMs", true));
    azure.break_instance("web", "0").unwrap();
    azure.patch(only("sku.capacity", 2));
    assert_eq!(azure.those(|_| true), "1 2");
}

#[test]
fn protection_stops_rollouts_and_actions_on_all_but_not_calls_that_name_the_instance() {
    let mut azure = Azure::with("", rolling(uniform(2), [50, 50, 20]));
    let contradiction = json!({"protectFromScaleSetActions": true, "protectFromScaleIn": false});
    azure.refuses(
        "PUT",
        &web("/virtualMachines/1"),
        only("properties.protectionPolicy", contradiction),
        400,
        "InvalidParameter",
    );
    protect(&mut azure, "1", "protectFromScaleSetActions");
    azure.patch(image("2.0.0"));
    azure.done("POST", &web("/restart"), Value::Null);
    assert_eq!(azure.each(|instance| (instance.upgrades, instance.restarts)), [(1, 1), (0, 0)]);
    let stale = azure.get(&web("/virtualMachines?$filter=properties/latestModelApplied eq false"));
    assert_eq!(at(&stale, "value.0.properties.protectionPolicy.protectFromScaleIn"), true);
    azure.done("POST", &web("/virtualMachines/1/restart"), Value::Null);
    assert_eq!(azure.each(|instance| instance.restarts), [1, 1]);
}

#[test]
fn deleting_an_instance_lowers_the_capacity_after_its_notice() {
    let notice = json!({"enable": true, "notBeforeTimeout": "PT10M"});
    let mut azure = Azure::with(
        "timing.spread = 0",
        with(uniform(3), "PROFILE.scheduledEventsProfile.terminateNotificationProfile", notice),
    );
    for (route, instance, seconds) in [("/delete", "0", 621), ("/delete?forceDeletion=true", "1", 21)] {
        let began = azure.now();
        azure.done("POST", &web(route), json!({"instanceIds": [instance]}));
        assert_eq!(azure.now().since(began).as_secs(), seconds);
    }
    assert_eq!((azure.those(|_| true).as_str(), at(&azure.get(&web("")), "sku.capacity")), ("2", &json!(1)));
}

/// The health of a new instance at each of these seconds after its boot.
fn health_over_time(toml: &str, model: Value, seconds: &[u64]) -> Vec<String> {
    let mut azure = Azure::with(&format!("timing.spread = 0\nunknowns.read_lag = 0\n{toml}"), model);
    let booted = azure.now();
    let read = |second: &u64| {
        azure.advance_to(booted + std::time::Duration::from_secs(*second));
        let view = azure.get(&web("/virtualMachines/0/instanceView"));
        at(&view, "vmHealth.status.code").as_str().unwrap_or("none").replace("HealthState/", "")
    };
    seconds.iter().map(read).collect()
}

#[test]
fn only_version_2_of_the_extension_is_initializing_while_its_instance_is_created() {
    let rich = with(health_extension(), "properties.typeHandlerVersion", "2.0");
    for (extension, expected) in [(health_extension(), Health::Unknown), (rich, Health::Initializing)] {
        let mut azure = Azure::new("");
        azure.start("PUT", &web(""), with(uniform(1), EXTENSIONS, json!([extension])));
        assert_eq!(azure.each(|instance| instance.health), [Some(expected)]);
    }
}

#[test]
fn health_follows_the_extension_version_and_the_scenario() {
    let slow = "[[slow_boot]]\nseconds = 100";
    let rich = with(
        with(health_extension(), "properties.typeHandlerVersion", "2.0"),
        "properties.settings",
        json!({"protocol": "http", "gracePeriod": 50}),
    );
    assert_eq!(health_over_time(slow, uniform(1), &[0, 99, 100]), ["unhealthy", "unhealthy", "healthy"]);
    assert_eq!(
        health_over_time(slow, with(uniform(1), EXTENSIONS, json!([rich])), &[0, 50, 100]),
        ["initializing", "unknown", "healthy"]
    );
    assert_eq!(health_over_time(slow, with(uniform(1), EXTENSIONS, json!([])), &[0]), ["none"]);
    let flapping = "[[flapping]]\nhealthy_seconds = 30\nunhealthy_seconds = 10";
    assert_eq!(
        health_over_time(flapping, uniform(1), &[29, 30, 40, 70]),
        ["healthy", "unhealthy", "healthy", "unhealthy"]
    );
    let outage = "[[zone_outage]]\nzone = \"1\"\nafter = 200\nseconds = 60";
    assert_eq!(
        health_over_time(outage, with(uniform(1), "zones", json!(["1"])), &[99, 100, 160]),
        ["healthy", "unknown", "healthy"]
    );
}

#[test]
fn repair_waits_out_the_grace_period_and_then_acts() {
    for (action, repaired) in [("Replace", ("2", 0, 0)), ("Restart", ("1", 1, 0)), ("Reimage", ("1", 0, 1))] {
        let mut azure = Azure::with(
            "timing.spread = 0\nunknowns.repair_gap = 0",
            with(uniform(2), "properties.automaticRepairsPolicy", json!({"enabled": true, "repairAction": action})),
        );
        azure.break_instance("web", "1").unwrap();
        azure.wait(599);
        assert_eq!(azure.those(|instance| instance.activity.is_some()), "");
        azure.wait(200);
        let last = azure.facts().instances.remove(1);
        assert_eq!(
            ((last.instance_id.as_str(), last.restarts, last.reimages), last.health),
            (repaired, Some(Health::Healthy))
        );
    }
}

#[test]
fn repairs_that_do_not_help_are_suspended_until_resumed() {
    let mut azure = Azure::with(
        "unknowns.repair_rounds = 3\nunknowns.repair_gap = 0\n[[unhealthy]]",
        with(uniform(1), "properties.automaticRepairsPolicy.enabled", true),
    );
    azure.wait(24 * 3600);
    assert_eq!(at(&azure.get(&web("/instanceView")), "orchestrationServices.0.serviceState"), "Suspended");
    assert_eq!(azure.those(|_| true), "3");
    azure.done(
        "POST",
        &web("/setOrchestrationServiceState"),
        json!({"serviceName": "AutomaticRepairs", "action": "Resume"}),
    );
    assert_eq!(azure.those(|_| true), "4");
}

#[test]
fn eviction_deallocates_or_deletes_and_restore_starts_again() {
    let spot = |policy| with(with(uniform(3), "PROFILE.priority", "Spot"), "PROFILE.evictionPolicy", policy);
    let restored = |policy| with(spot(policy), "properties.spotRestorePolicy.enabled", true);
    for (model, capacity, running) in [
        (spot("Deallocate"), 3, "0"),
        (spot("Delete"), 1, "0"),
        (restored("Deallocate"), 3, "0 1 2"),
        (restored("Delete"), 3, "0 3 4"),
    ] {
        let mut azure = Azure::with("[[eviction]]\nafter = 200\ncount = 2", model);
        azure.wait(3600);
        assert_eq!(
            (azure.facts().capacity, azure.those(|instance| instance.power == Power::Running).as_str()),
            (capacity, running)
        );
    }
}

#[test]
fn an_autoscaler_waits_for_a_rollout_and_adds_instances_on_the_new_model() {
    let mut azure =
        Azure::with("timing.spread = 0\n[[autoscale]]\nafter = 110\ncapacity = 3", rolling(uniform(2), [50, 50, 20]));
    azure.start("PATCH", &web(""), image("2.0.0"));
    azure.wait(119);
    assert_eq!(azure.facts().capacity, 2);
    azure.wait(200);
    assert_eq!(azure.each(|instance| (instance.latest_model, instance.upgrades)), [(true, 1), (true, 1), (true, 0)]);
}

#[test]
fn a_failure_to_provision_fails_the_operation_and_leaves_the_set() {
    let model = with(with(uniform(2), "zones", json!(["1", "2"])), EXTENSIONS, json!([extension("script", "exit 1")]));
    let cases = [
        ("[[allocation_failure]]\nzone = \"2\"", "ZonalAllocationFailed", "1"),
        ("[[failing_extension]]\nextension_contains = \"EXIT 1\"", "VMExtensionProvisioningError", "0 1"),
    ];
    for (toml, outcome, failed) in cases {
        let mut azure = Azure::new(toml);
        assert_eq!(azure.run("PUT", &web(""), model.clone()), outcome);
        assert_eq!(
            (azure.facts().provisioning_state.as_str(), azure.those(|instance| instance.failure.is_some()).as_str()),
            ("Failed", failed)
        );
        azure.set_scenario(scenario("unknowns.failed_provisioning_stays = false"));
        azure.done("POST", &web("/redeploy"), Value::Null);
        assert_eq!(azure.those(|instance| instance.failure.is_some()), "");
    }
}

#[test]
fn instances_have_addresses_of_their_own_and_appear_in_their_subnet() {
    let public = "PROFILE.networkProfile.networkInterfaceConfigurations.0.properties.ipConfigurations.0.properties.publicIPAddressConfiguration.name";
    let mut azure = Azure::with("", with(uniform(2), public, "own"));
    let all = azure.get(&web("/networkInterfaces"));
    let address = |index| at(&all, &format!("value.{index}.properties.ipConfigurations.0.properties")).clone();
    assert_eq!([0, 1].map(|index| address(index)["privateIPAddress"].clone()), ["10.0.0.4", "10.0.0.5"]);
    assert_eq!(azure.get(&web("/virtualMachines/1/networkInterfaces"))["value"], json!([all["value"][1]]));
    let public = azure.get(address(1)["publicIPAddress"]["id"].as_str().unwrap());
    assert_eq!(at(&azure.get(&web("/publicIPAddresses")), "value.1"), &public);
    assert_eq!(
        at(&azure.get(&subnet()), "properties.ipConfigurations.1.id"),
        at(&public, "properties.ipConfiguration.id")
    );
}

#[test]
fn paging_neither_skips_nor_repeats_when_the_list_changes_between_pages() {
    let lists = [
        "/virtualMachines?$expand=instanceView&$filter=startswith(instanceView/statuses/code, 'PowerState') eq true",
        "/networkInterfaces",
    ];
    for list in lists {
        let mut azure = Azure::with("unknowns.page_size = 5", uniform(12));
        let mut page = azure.get(&web(list));
        azure.done("POST", &web("/delete"), json!({"instanceIds": ["0"]}));
        let mut seen = Vec::new();
        loop {
            let ids = page["value"].as_array().unwrap().iter().map(|item| item["id"].as_str().unwrap());
            seen.extend(ids.map(|id| id.split('/').nth(10).unwrap().to_owned()));
            assert_eq!(at(&page, "value.0.properties.instanceView").is_object(), list.contains("$expand"));
            let Some(next) = page["nextLink"].as_str() else { break };
            page = azure.get(next);
        }
        assert_eq!(seen.join(" "), "0 1 2 3 4 5 6 7 8 9 10 11", "{list}");
    }
}

#[test]
fn an_instance_refuses_too_many_disks_and_a_bad_tag() {
    let mut azure = Azure::with("", uniform(1));
    let disks = only("properties.storageProfile.dataDisks", vec![json!({"createOption": "Attach"}); 65]);
    azure.refuses("PUT", &web("/virtualMachines/0"), disks, 400, "InvalidParameter");
    azure.refuses("PUT", &web("/virtualMachines/0"), only("tags.count", 1), 400, "InvalidTag");
}

#[test]
fn an_ephemeral_disk_gets_a_new_name_only_from_a_forced_reimage() {
    let mut azure = Azure::with("", crate::azure::ephemeral());
    let names = [false, true, false].map(|force| {
        let name = |azure: &mut Azure| {
            azure.get(&web("/virtualMachines/0"))["properties"]["storageProfile"]["osDisk"]["name"].take()
        };
        let before = name(&mut azure);
        azure.done("POST", &web("/reimage"), json!({"forceUpdateOSDiskForEphemeral": force}));
        azure.wait(5);
        name(&mut azure) != before
    });
    assert_eq!(names, [false, true, false]);
}

#[test]
fn a_failed_upgrade_names_the_instance() {
    let mut azure = Azure::with("[[failing_extension]]\nextension_contains = 'script'", uniform(2));
    azure.done("PUT", &web("/extensions/script"), crate::models::extension("script", "fails"));
    let upgrade = azure.start("POST", &web("/manualupgrade"), json!({"instanceIds": ["1"]}));
    azure.settle();
    assert_eq!(azure.get(upgrade.header("azure-asyncoperation").unwrap())["error"]["target"], "1");
}
