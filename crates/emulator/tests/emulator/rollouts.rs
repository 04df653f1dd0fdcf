//! How Azure moves instances to a new model in each upgrade mode.

use serde_json::{Value, json};
use vmss_emulator::{Health, UpgradeState, digest};

use crate::azure::{Azure, flexible, scenario, uniform, web};
use crate::models::{at, image, only, rolling, with};

const BAD_IMAGE: &str = "[[unhealthy]]\nmodel_contains = \"2.0.0\"\n";
const UPGRADED_UNHEALTHY: &str = "MaxUnhealthyUpgradedInstancePercentExceededInRollingUpgrade";

fn with_policy(model: Value, member: &str, value: impl Into<Value>) -> Value {
    with(model, &format!("properties.upgradePolicy.rollingUpgradePolicy.{member}"), value)
}

/// Ten instances in one fault domain and no update domains, so that only the policy shapes batches.
fn ten(percentages: [u32; 3]) -> Value {
    rolling(with(uniform(10), "zones", json!(["1"])), percentages)
}

fn batches(toml: &str, model: Value, unhealthy: &[&str]) -> Vec<String> {
    let mut azure = Azure::with(toml, model);
    for instance in unhealthy {
        azure.break_instance("web", instance).unwrap();
    }
    assert_eq!(azure.patch(image("2.0.0")), "Succeeded");
    assert_eq!(azure.those(|instance| !instance.latest_model || instance.reimages != 1), "");
    azure.batches()
}

#[test]
fn batches_follow_the_percentage_zones_and_update_domains() {
    assert_eq!(batches("", ten([35, 50, 20]), &[]), ["0 1 2", "3 4 5", "6 7 8", "9"]);
    assert_eq!(batches("unknowns.round_batches_up = true", ten([35, 50, 20]), &[]), ["0 1 2 3", "4 5 6 7", "8 9"]);
    assert_eq!(batches("unknowns.newest_first = true", ten([50, 50, 20]), &[]), ["9 8 7 6 5", "4 3 2 1 0"]);
    assert_eq!(batches("", rolling(uniform(2), [20, 20, 20]), &[]), ["0", "1"]);
    assert_eq!(batches("", rolling(uniform(7), [100, 100, 20]), &[]), ["0 5", "1 6", "2", "3", "4"]);
    let zonal = rolling(with(uniform(6), "zones", json!(["1", "2"])), [100, 100, 20]);
    assert_eq!(batches("", zonal.clone(), &[]), ["0 2 4", "1 3 5"]);
    assert_eq!(batches("", with_policy(zonal, "enableCrossZoneUpgrade", true), &[]), ["0 1 2 3 4 5"]);
}

#[test]
fn an_unhealthy_instance_shrinks_batches_or_goes_first() {
    assert_eq!(batches("", ten([50, 50, 20]), &["9"]), ["0 1 2 3 9", "4 5 6 7 8"]);
    assert_eq!(
        batches("", with_policy(ten([50, 50, 20]), "prioritizeUnhealthyInstances", true), &["9"]),
        ["9", "0 1 2 3 4", "5 6 7 8"]
    );
}

#[test]
fn two_unhealthy_of_ten_pass_at_twenty_percent_and_three_do_not() {
    assert_eq!(batches("", ten([20, 20, 20]), &["0", "1"])[0], "0 1");
    let mut azure = Azure::with("", ten([20, 20, 20]));
    ["0", "1", "2"].iter().for_each(|instance| azure.break_instance("web", instance).unwrap());
    assert_eq!(azure.patch(image("2.0.0")), "MaxUnhealthyInstancePercentExceededBeforeRollingUpgrade");
    assert_eq!(azure.those(|instance| instance.upgrades > 0), "");
}

#[test]
fn instances_that_fail_meanwhile_stop_the_next_batch() {
    let mut azure = Azure::with("", ten([20, 20, 20]));
    let write = azure.start("PATCH", &web(""), image("2.0.0"));
    ["7", "8", "9"].iter().for_each(|instance| azure.break_instance("web", instance).unwrap());
    azure.settle();
    assert_eq!(azure.outcome(&write), "MaxUnhealthyInstancePercentExceededInRollingUpgrade");
    assert_eq!(azure.batches(), ["0 1"]);
}

#[test]
fn a_rollout_takes_its_batches_pauses_and_boots() {
    let mut azure = Azure::with("", with_policy(ten([50, 50, 20]), "pauseTimeBetweenBatches", "PT10M"));
    azure.set_scenario(scenario("timing.spread = 0\n[[slow_boot]]\nmodel_contains = \"2.0.0\"\nseconds = 100"));
    let began = azure.now();
    assert_eq!(azure.patch(image("2.0.0")), "Succeeded");
    assert_eq!(azure.now().since(began).as_secs(), 2 * (60 + 100) + 600);
}

#[test]
fn a_boot_slower_than_the_health_wait_faults() {
    for (wait, outcome) in [(300, UPGRADED_UNHEALTHY), (500, "Succeeded")] {
        let toml = format!("unknowns.health_wait = {wait}\n[[slow_boot]]\nmodel_contains = \"2.0.0\"\nseconds = 400");
        assert_eq!(Azure::with(&toml, ten([50, 50, 20])).patch(image("2.0.0")), outcome);
    }
}

#[test]
fn a_bad_image_halts_and_any_later_write_tries_again() {
    let mut azure = Azure::with(BAD_IMAGE, ten([20, 20, 20]));
    assert_eq!(azure.patch(image("2.0.0")), UPGRADED_UNHEALTHY);
    assert_eq!(azure.those(|instance| instance.latest_model && instance.health == Some(Health::Unhealthy)), "0 1");
    assert_eq!(azure.facts().provisioning_state, "Failed");
    let faulted = azure.get(&web("/rollingUpgrades/latest"));
    let progress = json!({"successfulInstanceCount": 0, "failedInstanceCount": 2, "inProgressInstanceCount": 0, "pendingInstanceCount": 8});
    assert_eq!(at(&faulted, "properties.progress"), &progress);
    azure.set_scenario(scenario(""));
    assert_eq!(azure.patch(only("tags.retry", "1")), "Succeeded");
    assert_eq!(azure.each(|instance| instance.reimages), [1; 10]);
    let started = "properties.runningStatus.startTime";
    assert_ne!(at(&azure.get(&web("/rollingUpgrades/latest")), started), at(&faulted, started));
}

#[test]
fn going_back_moves_only_those_that_had_moved_or_by_choice_all() {
    for (choice, touched) in [("", "0 1"), ("unknowns.revert_marks_current = false\n", "0 1 2 3 4 5 6 7 8 9")] {
        let mut azure = Azure::with(&format!("{choice}{BAD_IMAGE}"), ten([20, 20, 20]));
        azure.patch(image("2.0.0"));
        assert_eq!(azure.patch(image("latest")), "Succeeded");
        assert_eq!(azure.those(|instance| instance.upgrades > 0), touched);
        assert_eq!(azure.those(|instance| instance.health != Some(Health::Healthy)), "");
    }
}

#[test]
fn the_threshold_is_of_those_upgraded_or_by_choice_of_the_whole_set() {
    for (choice, batches) in [("", 1), ("unknowns.judge_against_whole_set = true\n", 3)] {
        let mut azure = Azure::with(&format!("{choice}{BAD_IMAGE}"), ten([10, 100, 20]));
        assert_eq!((azure.patch(image("2.0.0")).as_str(), azure.batches().len()), (UPGRADED_UNHEALTHY, batches));
    }
}

#[test]
fn a_breach_rolls_back_the_failed_or_by_choice_all_upgraded() {
    for (choice, still_new) in [("", "0 1"), ("unknowns.roll_back_all_upgraded = true", "")] {
        let mut azure =
            Azure::with(choice, with_policy(ten([20, 50, 20]), "rollbackFailedInstancesOnPolicyBreach", true));
        ["2", "3"].iter().for_each(|instance| azure.set_health("web", instance, Some(Health::Unhealthy)).unwrap());
        assert_eq!(azure.patch(image("2.0.0")), UPGRADED_UNHEALTHY);
        assert_eq!(azure.those(|instance| instance.image.ends_with("2.0.0")), still_new);
        assert!(azure.facts().image.ends_with("2.0.0"));
    }
}

#[test]
fn by_choice_the_operation_ends_first_and_the_set_stays_succeeded() {
    let choices = "[unknowns]\noperation_waits_for_rollout = false\nfaulted_rollout_fails_set = false\n";
    let mut azure = Azure::with(&format!("{choices}{BAD_IMAGE}"), ten([20, 20, 20]));
    let write = azure.start("PATCH", &web(""), image("2.0.0"));
    azure.wait(2);
    assert_eq!(
        (azure.outcome(&write).as_str(), azure.facts().upgrade.unwrap().state),
        ("Succeeded", UpgradeState::RollingForward)
    );
    azure.settle();
    assert_eq!(
        (azure.facts().provisioning_state.as_str(), azure.facts().upgrade.unwrap().state),
        ("Succeeded", UpgradeState::Faulted)
    );
}

#[test]
fn writes_are_refused_during_a_rollout_until_it_is_cancelled() {
    for (choice, outcome) in
        [("", "RollingUpgradeCanceled"), ("unknowns.cancelled_rollout_succeeds = true", "Succeeded")]
    {
        let mut azure = Azure::with(choice, ten([20, 20, 20]));
        let write = azure.start("PATCH", &web(""), image("2.0.0"));
        for (method, route, body) in [
            ("PATCH", "", only("sku.capacity", 1)),
            ("DELETE", "", Value::Null),
            ("DELETE", "/extensions/health", Value::Null),
        ] {
            azure.refuses(method, &web(route), body, 409, "OperationNotAllowed");
        }
        assert!(azure.set_capacity("web", 1).is_err());
        azure.done("POST", &web("/rollingUpgrades/cancel"), Value::Null);
        assert_eq!(
            (azure.outcome(&write).as_str(), azure.those(|instance| instance.latest_model).as_str()),
            (outcome, "0 1")
        );
        azure.done("DELETE", &web(""), Value::Null);
    }
}

#[test]
fn a_surge_replaces_instances_unless_quota_is_short() {
    let model = with_policy(rolling(with(uniform(2), "zones", json!(["1"])), [50, 50, 20]), "maxSurge", true);
    let cases = [
        (String::new(), "Succeeded", "2 3"),
        ("quota_cores = 4".into(), "Succeeded", "0 1"),
        (BAD_IMAGE.into(), UPGRADED_UNHEALTHY, "0 1"),
        (format!("unknowns.surge_keeps_unhealthy = true\n{BAD_IMAGE}"), UPGRADED_UNHEALTHY, "1 2"),
    ];
    for (toml, outcome, remaining) in cases {
        let mut azure = Azure::with(&toml, model.clone());
        assert_eq!(
            (azure.patch(image("2.0.0")).as_str(), azure.those(|_| true).as_str()),
            (outcome, remaining),
            "{toml}"
        );
    }
}

#[test]
fn automatic_mode_moves_all_at_once_whatever_their_health() {
    let mut azure = Azure::with(
        &format!("timing.spread = 0\n{BAD_IMAGE}"),
        with(uniform(3), "properties.upgradePolicy.mode", "Automatic"),
    );
    let began = azure.now();
    assert_eq!(azure.patch(image("2.0.0")), "Succeeded");
    assert_eq!(
        (azure.now().since(began).as_secs(), azure.each(|instance| instance.health)),
        (60, vec![Some(Health::Unhealthy); 3])
    );
}

#[test]
fn a_new_mode_alone_moves_stale_instances_only_by_choice() {
    for (choice, current) in [("", ""), ("unknowns.any_write_rolls = true", "0 1")] {
        let mut azure = Azure::with(choice, uniform(2));
        azure.patch(image("2.0.0"));
        azure.patch(only("properties.upgradePolicy.mode", "Rolling"));
        assert_eq!(azure.those(|instance| instance.latest_model), current);
    }
}

#[test]
fn an_upgrade_restarts_for_a_size_and_reimages_for_an_image() {
    let changes = [
        (only("sku.name", "Standard_D4s_v5"), (1, 0)),
        (image("2.0.0"), (0, 1)),
        (only("PROFILE.licenseType", "RHEL_BYOS"), (0, 0)),
    ];
    for (change, cost) in changes {
        let mut azure = Azure::with("", rolling(flexible(1), [20, 20, 20]));
        azure.patch(change);
        assert_eq!(azure.each(|instance| (instance.upgrades, (instance.restarts, instance.reimages))), [(1, cost)]);
    }
}

#[test]
fn custom_data_arrives_only_with_a_reimage_of_a_current_instance() {
    let mut azure = Azure::with("", uniform(1));
    azure.patch(only("PROFILE.osProfile.customData", "bmV3"));
    for (route, expected) in [("/reimage", None), ("/manualupgrade", None), ("/reimage", Some(digest("bmV3")))] {
        azure.done("POST", &web(route), json!({"instanceIds": ["0"]}));
        assert_eq!(azure.each(|instance| instance.secrets.custom_data.clone()), [expected], "after {route}");
    }
}

#[test]
fn an_ssh_key_arrives_only_with_a_reimage() {
    let mut azure = Azure::with("[[unhealthy]]\nmodel_contains = 'new-key'", uniform(1));
    let key = json!({"path": "/home/deployer/.ssh/authorized_keys", "keyData": "ssh-ed25519 new-key"});
    azure.patch(only("PROFILE.osProfile.linuxConfiguration.ssh.publicKeys", json!([key])));
    for (route, expected) in [("/manualupgrade", Health::Healthy), ("/reimage", Health::Unhealthy)] {
        azure.done("POST", &web(route), json!({"instanceIds": ["0"]}));
        assert_eq!(azure.each(|instance| instance.health), [Some(expected)], "after {route}");
    }
}

#[test]
fn by_choice_custom_and_user_data_leave_instances_current() {
    for (choice, path) in [("custom_data", "PROFILE.osProfile.customData"), ("user_data", "PROFILE.userData")] {
        for marks in [true, false] {
            let mut azure = Azure::with(&format!("unknowns.{choice}_marks_stale = {marks}"), uniform(1));
            azure.patch(only(path, "bmV3"));
            assert_eq!(azure.each(|instance| instance.latest_model), [!marks]);
        }
    }
}

#[test]
fn a_newer_latest_rolls_only_with_automatic_os_upgrade_and_a_bad_one_is_undone() {
    let automatic =
        with(uniform(2), "properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade", true);
    let deferred =
        with(automatic.clone(), "properties.upgradePolicy.automaticOSUpgradePolicy.osRollingUpgradeDeferral", true);
    let cases = [
        (uniform(2), "", None, ("1.0.0", None)),
        (uniform(2), "", Some("/osRollingUpgrade"), ("2.0.0", Some("Completed"))),
        (automatic.clone(), "", None, ("2.0.0", Some("Completed"))),
        (automatic, BAD_IMAGE, None, ("1.0.0", Some("Faulted"))),
        (deferred.clone(), "", None, ("1.0.0", None)),
        (deferred, "", Some("/approveRollingUpgrade"), ("2.0.0", Some("Completed"))),
    ];
    for (model, trouble, route, (version, history)) in cases {
        let mut azure = Azure::with("", model);
        azure.set_scenario(scenario(&format!("latest_image_version = \"2.0.0\"\n{trouble}")));
        route.into_iter().for_each(|route| azure.done("POST", &web(route), Value::Null));
        azure.settle();
        assert_eq!(azure.each(|instance| instance.image_version.clone().unwrap()), [version; 2]);
        assert_eq!(
            at(&azure.get(&web("/osUpgradeHistory")), "value.0.properties.runningStatus.code").as_str(),
            history
        );
    }
}

#[test]
fn automatic_os_upgrades_surge_and_the_last_five_are_remembered() {
    let model = with_policy(rolling(uniform(1), [100, 100, 100]), "maxSurge", true);
    let model = with(model, "properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade", true);
    let mut azure = Azure::with("", model);
    for version in 2..8 {
        azure.set_scenario(scenario(&format!("latest_image_version = \"{version}.0.0\"")));
        azure.settle();
    }
    assert_eq!(azure.those(|_| true), "6");
    assert_eq!(azure.get(&web("/osUpgradeHistory"))["value"].as_array().unwrap().len(), 5);
}

#[test]
fn the_clock_stops_at_a_batch_until_released() {
    let mut azure = Azure::with("stop_clock_at_batch = 2", ten([20, 20, 20]));
    assert_eq!(azure.patch(image("2.0.0")), "InProgress");
    azure.wait(3600);
    assert!(azure.is_held());
    assert_eq!(azure.batches(), ["0 1", "2 3"]);
    azure.release();
    azure.settle();
    assert_eq!(azure.facts().upgrade.unwrap().state, UpgradeState::Completed);
}

#[test]
fn an_extension_rollout_walks_the_instances_and_leaves_their_model_alone() {
    let mut azure = Azure::with("", uniform(2));
    azure.patch(image("2.0.0"));
    azure.done("POST", &web("/extensionRollingUpgrade"), Value::Null);
    assert_eq!((azure.batches().len(), azure.those(|instance| instance.latest_model).as_str()), (2, ""));
}

#[test]
fn a_reimage_brings_a_newer_latest_to_an_ephemeral_disk_only_if_forced() {
    let ephemeral = crate::azure::ephemeral();
    for (model, forced, version) in
        [(uniform(1), false, "2.0.0"), (ephemeral.clone(), false, "1.0.0"), (ephemeral, true, "2.0.0")]
    {
        let mut azure = Azure::with("", model);
        azure.set_scenario(scenario("latest_image_version = '2.0.0'"));
        azure.done("POST", &web("/reimage"), json!({"forceUpdateOSDiskForEphemeral": forced}));
        assert_eq!(
            azure.each(|instance| (instance.reimages, instance.image_version.clone())),
            [(1, Some(version.into()))]
        );
    }
}

#[test]
fn a_rollout_that_never_began_counts_no_instance_and_names_the_unhealthy() {
    let mut azure = Azure::with("", ten([20, 20, 20]));
    ["2", "3", "7"].iter().for_each(|instance| azure.set_health("web", instance, Some(Health::Unhealthy)).unwrap());
    azure.patch(image("2.0.0"));
    azure.wait(5);
    let status = azure.get(&web("/rollingUpgrades/latest"))["properties"].take();
    assert_eq!(
        (at(&status, "runningStatus.code"), at(&status, "runningStatus.lastAction")),
        (&json!("Faulted"), &json!("Start"))
    );
    assert_eq!(status["progress"].as_object().unwrap().values().collect::<Vec<_>>(), [0; 4]);
    let details = status["error"]["details"].as_array().unwrap();
    assert!(details.iter().all(|detail| detail["code"] == "RollingUpgradeInstanceUnhealthyError"));
    let targets: Vec<_> = details.iter().map(|detail| &detail["target"]).collect();
    assert_eq!(targets, ["web/virtualMachines/2", "web/virtualMachines/3", "web/virtualMachines/7"]);
}
