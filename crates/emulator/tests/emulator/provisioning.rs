//! Work on instances that takes uneven times, drags on, or fails and stays failed.

use serde_json::{Value, json};
use vmss_emulator::{Action, EventKind, Health};

use crate::azure::{Azure, flexible, scenario, uniform, web};
use crate::models::{at, extension, health_extension, image, only, with};

const EXTENSIONS: &str = "PROFILE.extensionProfile.extensions";
const TIMED_OUT: &str = "OSProvisioningTimedOut";
const EXTENSION_FAILED: &str = "VMExtensionProvisioningError";

/// Does something to instance 0, and returns the outcome with the seconds that it took.
fn act(azure: &mut Azure, route: &str) -> (String, u64) {
    let began = azure.now();
    (azure.run("POST", &web(route), json!({"instanceIds": ["0"]})), azure.now().since(began).as_secs())
}

fn ends(outcome: &str, seconds: u64) -> (String, u64) {
    (outcome.to_owned(), seconds)
}

fn script(command: &str) -> Value {
    only(EXTENSIONS, json!([health_extension(), extension("script", command)]))
}

/// The seconds that each instance of a new set takes, by instance id.
fn create_times(toml: &str, name: &str, capacity: u32) -> Vec<u64> {
    let mut azure = Azure::new(toml);
    let began = azure.now();
    azure.done("PUT", &web(name), uniform(capacity));
    let mut times = vec![0; capacity as usize];
    for event in azure.events_since(0) {
        let EventKind::Finished { instances, .. } = event.kind else { continue };
        instances.iter().for_each(|id| times[id.parse::<usize>().unwrap()] = event.time.since(began).as_secs());
    }
    times
}

#[test]
fn times_are_log_normal_around_their_median() {
    let mut times = create_times("", "", 400);
    times.sort();
    // One sigma of 0.47 either side of 100 s is 63 s and 160 s, with 16% of the times beyond each.
    for (rank, expected) in [(63, 63), (200, 100), (337, 160)] {
        assert!(times[rank].abs_diff(expected) <= expected / 10, "{} s, not {expected} s", times[rank]);
    }
    assert_eq!(create_times("timing.spread = 0", "", 3), [100; 3]);
}

#[test]
fn a_time_follows_from_the_seed_the_set_the_instance_and_its_task_alone() {
    let times = create_times("", "", 5);
    assert_eq!(times, create_times("", "", 9)[..5]);
    assert_ne!(times, create_times("timing.seed = 1", "", 5));
    assert_ne!(times, create_times("", "2", 5));
    let restarts = |capacity| {
        let mut azure = Azure::with("", uniform(capacity));
        [(); 4].map(|()| act(&mut azure, "/restart").1)
    };
    assert_eq!(restarts(1), restarts(3));
    assert_ne!(restarts(1), [restarts(1)[0]; 4]);
}

#[test]
fn a_disk_whose_os_never_comes_up_stays_failed_until_it_is_replaced() {
    let trouble = "timing.spread = 0\n[[failing_provisioning]]\nmodel_contains = 'YmFk'";
    let mut azure = Azure::with(trouble, uniform(1));
    azure.patch(only("PROFILE.osProfile.customData", "YmFk"));
    assert_eq!(act(&mut azure, "/manualupgrade"), ends("Succeeded", 30), "custom data waits for a new disk");
    assert_eq!(act(&mut azure, "/reimage"), ends(TIMED_OUT, 1200));
    assert_eq!(azure.each(|it| (it.serving, it.health)), [(false, Some(Health::Unknown))]);
    azure.patch(only("PROFILE.osProfile.customData", "Z29vZA=="));
    for (route, outcome) in
        [("/manualupgrade", TIMED_OUT), ("/restart", TIMED_OUT), ("/deallocate", "Succeeded"), ("/start", TIMED_OUT)]
    {
        assert_eq!(act(&mut azure, route), ends(outcome, 30), "{route}");
        assert_eq!(azure.each(|it| it.failure.clone()), [Some(TIMED_OUT.to_owned())], "{route}");
    }
    assert_eq!(act(&mut azure, "/reimage"), ends("Succeeded", 60));
    assert_eq!(azure.each(|it| (it.serving, it.health)), [(true, Some(Health::Healthy))]);
}

#[test]
fn a_create_or_a_new_image_can_time_out_and_a_kinder_azure_cures_it_by_a_restart() {
    let trouble = "timing.spread = 0\nunknowns.failed_provisioning_stays = false\n\
                   [[failing_provisioning]]\nmodel_contains = '2.0.0'\nseconds = 500";
    let mut azure = Azure::with(trouble, uniform(1));
    azure.patch(image("2.0.0"));
    assert_eq!(act(&mut azure, "/manualupgrade"), ends(TIMED_OUT, 500));
    assert_eq!(act(&mut azure, "/restart"), ends("Succeeded", 30));
    assert_eq!(azure.patch(only("sku.capacity", 2)), TIMED_OUT);
    assert_eq!(azure.those(|it| it.serving), "0");
}

#[test]
fn a_failed_extension_runs_again_only_if_it_changes_or_the_disk_does() {
    let failed = || {
        let mut azure = Azure::with("[[failing_extension]]\nextension_contains = 'first'", uniform(1));
        azure.patch(script("first"));
        assert_eq!(act(&mut azure, "/manualupgrade").0, EXTENSION_FAILED);
        azure.set_scenario(scenario("unknowns.read_lag = 0"));
        azure.patch(only("PROFILE.userData", "bmV3"));
        azure
    };
    let mut azure = failed();
    assert_eq!(act(&mut azure, "/manualupgrade").0, EXTENSION_FAILED);
    assert_eq!(at(&azure.get(&web("/virtualMachines/0")), "resources.1.properties.provisioningState"), "Failed");
    azure.patch(script("second"));
    assert_eq!(act(&mut azure, "/manualupgrade").0, "Succeeded");
    assert_eq!(act(&mut failed(), "/reimage").0, "Succeeded");
    let mut kinder = failed();
    kinder.set_scenario(scenario("unknowns.failed_provisioning_stays = false"));
    assert_eq!(act(&mut kinder, "/manualupgrade").0, "Succeeded");
}

#[test]
fn a_write_takes_effect_and_yet_ends_with_an_instances_old_error() {
    const BAD: &str = "[[failing_provisioning]]\nmodel_contains = '6.6.6'";
    let kinder = format!("unknowns.write_fails_with_instance_error = false\n{BAD}");
    let cases = [
        (BAD, image("6.6.6"), TIMED_OUT, "Failed"),
        ("[[failing_extension]]\nextension_contains = 'first'", script("first"), EXTENSION_FAILED, "Failed"),
        (&kinder, image("6.6.6"), "Succeeded", "Succeeded"),
    ];
    for (trouble, change, outcome, state) in cases {
        let mut azure = Azure::with(trouble, uniform(1));
        azure.patch(change);
        act(&mut azure, "/manualupgrade");
        let fix = with(with(image("2.0.0"), "sku.capacity", 2), EXTENSIONS, json!([health_extension()]));
        assert_eq!((azure.patch(fix).as_str(), azure.facts().provisioning_state.as_str()), (outcome, state));
        assert_eq!(azure.those(|it| it.serving && it.image.ends_with("2.0.0")), "1");
        // A write that itself cures the instance has no error left to end with.
        assert_eq!(azure.patch(with(image("3.0.0"), "properties.upgradePolicy.mode", "Automatic")), "Succeeded");
    }
}

#[test]
fn a_slow_extension_delays_only_the_work_that_brings_it() {
    let trouble = "timing.spread = 0\n[[slow_extension]]\nextension_contains = 'script'\nseconds = 5400";
    let mut azure = Azure::with(trouble, uniform(1));
    azure.patch(script("first"));
    assert_eq!(act(&mut azure, "/manualupgrade"), ends("Succeeded", 5430));
    azure.patch(only("PROFILE.userData", "bmV3"));
    for (route, seconds) in [("/manualupgrade", 30), ("/restart", 30), ("/reimage", 5460), ("/delete", 21)] {
        assert_eq!(act(&mut azure, route), ends("Succeeded", seconds), "{route}");
    }
}

#[test]
fn a_slow_extension_can_hold_up_one_instance() {
    for (model, by_name) in [(uniform(12), false), (flexible(12), true)] {
        let mut azure = Azure::with("", with(model, "properties.upgradePolicy.mode", "Automatic"));
        let slow = azure.facts().instances.remove(1);
        let instance = if by_name { &slow.name } else { &slow.instance_id };
        azure.set_scenario(scenario(&format!("[[slow_extension]]\ninstance = '{instance}'\nseconds = 5400")));
        azure.start("PATCH", &web(""), script("first"));
        azure.wait(5400);
        assert_eq!(azure.those(|it| it.activity == Some(Action::Upgrade)), slow.instance_id);
    }
}
