//! What a client sees late: reads that lag a change, and health from before a reimage.

use serde_json::{Value, json};
use vmss_emulator::Health;

use crate::azure::{Azure, flexible, id, uniform, web};
use crate::models::{at, image, only, rolling};

const BAD_IMAGE: &str = "[[unhealthy]]\nmodel_contains = '2.0.0'";

fn count(azure: &mut Azure, list: &str) -> usize {
    azure.get(list)["value"].as_array().unwrap().len()
}

#[test]
fn both_lists_miss_a_change_for_the_lag_and_the_set_itself_does_not() {
    let lists = [web("/virtualMachines"), id("Compute/virtualMachines")];
    for (toml, lag) in
        [("", 5), ("unknowns.read_lag = 9", 9), ("unknowns.read_lag = 0", 0), ("timing.instant = true", 0)]
    {
        let mut azure = Azure::with(toml, flexible(1));
        azure.wait(60);
        azure.start("PATCH", &web(""), only("sku.capacity", 3));
        assert_eq!((&azure.get(&web(""))["sku"]["capacity"], azure.facts().instances.len()), (&json!(3), 3));
        for second in 0..=10 {
            let expected = if second < lag { 1 } else { 3 };
            assert_eq!(lists.clone().map(|list| count(&mut azure, &list)), [expected; 2], "{toml} at {second}");
            azure.wait(1);
        }
    }
}

#[test]
fn a_vm_is_read_for_a_moment_after_it_has_gone_but_cannot_be_acted_on() {
    let mut azure = Azure::with("", flexible(1));
    let member = id(&format!("Compute/virtualMachines/{}", azure.facts().instances[0].name));
    azure.done("DELETE", &member, Value::Null);
    assert_eq!(at(&azure.get(&member), "properties.provisioningState"), "Deleting");
    assert_eq!(azure.arm("POST", &format!("{member}/restart"), Value::Null).status, 404);
    azure.wait(5);
    assert_eq!(azure.arm("GET", &member, Value::Null).status, 404);
}

#[test]
fn an_instance_is_stale_at_once_and_current_only_after_the_lag() {
    let mut azure = Azure::with("", uniform(1));
    let flag = |azure: &mut Azure| azure.get(&web("/virtualMachines/0"))["properties"]["latestModelApplied"] == true;
    azure.start("PATCH", &web(""), image("2.0.0"));
    assert!(!flag(&mut azure));
    azure.wait(60);
    azure.start("POST", &web("/manualupgrade"), json!({"instanceIds": ["0"]}));
    assert!(!flag(&mut azure));
    azure.wait(5);
    assert!(flag(&mut azure));
}

#[test]
fn the_start_of_a_rollout_shows_late_and_its_end_at_once() {
    let mut azure = Azure::with("", rolling(uniform(2), [20, 20, 20]));
    let latest = web("/rollingUpgrades/latest");
    azure.start("PATCH", &web(""), image("2.0.0"));
    assert_eq!(azure.arm("GET", &latest, Value::Null).status, 404);
    azure.settle();
    assert_eq!(at(&azure.get(&latest), "properties.runningStatus.code"), "Completed");
}

#[test]
fn a_view_keeps_the_health_from_before_an_upgrade_and_azure_itself_is_not_fooled() {
    for (choice, stale) in [("", 20), ("unknowns.stale_health = 8", 8)] {
        let mut azure = Azure::with(&format!("{choice}\n{BAD_IMAGE}"), uniform(1));
        let shown =
            |azure: &mut Azure| at(&azure.get(&web("/virtualMachines/0/instanceView")), "vmHealth.status.code").clone();
        azure.patch(image("2.0.0"));
        azure.done("POST", &web("/manualupgrade"), json!({"instanceIds": ["0"]}));
        assert_eq!(azure.each(|instance| instance.health), [Some(Health::Unhealthy)]);
        azure.wait(stale - 1);
        assert_eq!(shown(&mut azure), "HealthState/healthy");
        azure.wait(1);
        assert_eq!(shown(&mut azure), "HealthState/unhealthy");
    }
}

#[test]
fn forced_health_shows_at_once() {
    let mut azure = Azure::with("", uniform(1));
    azure.done("POST", &web("/reimage"), Value::Null);
    azure.set_health("web", "0", Some(Health::Unhealthy)).unwrap();
    assert_eq!(
        at(&azure.get(&web("/virtualMachines/0/instanceView")), "vmHealth.status.code"),
        "HealthState/unhealthy"
    );
}
