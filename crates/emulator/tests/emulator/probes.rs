//! Reported health lags behind the truth by the settings of the extension or the load balancer's probe.

use std::time::Duration;

use serde_json::{Value, json};
use vmss_emulator::{EventKind, Health, Time};

use crate::azure::{Azure, id, scenario, uniform, web};
use crate::models::{at, health_extension, image, only, rolling, with};

use Health::{Healthy, Initializing, Unhealthy, Unknown};

const EXTENSIONS: &str = "PROFILE.extensionProfile.extensions";
const EVEN: &str = "timing.spread = 0\n";

fn extension(version: &str, settings: Value) -> Value {
    with(with(health_extension(), "properties.typeHandlerVersion", version), "properties.settings", settings)
}

/// One instance, whose extension needs four probes a minute apart.
fn patient(version: &str) -> Value {
    let settings = json!({"protocol": "tcp", "port": 22, "intervalInSeconds": 60, "numberOfProbes": 4});
    with(uniform(1), EXTENSIONS, json!([extension(version, settings)]))
}

/// Waits an hour, and returns each report from `began` on with its second.
fn reports(azure: &mut Azure, began: Time) -> Vec<(u64, Health)> {
    azure.advance_to(began + Duration::from_secs(3600));
    let events = azure.events_since(0).into_iter().filter(|event| event.time >= began);
    let reports = events.filter_map(|event| match event.kind {
        EventKind::Health { health, .. } => Some((event.time.since(began).as_secs(), health?)),
        _ => None,
    });
    reports.collect()
}

/// The reports on a new instance, which boots at second 100.
fn life(trouble: &str, model: Value) -> Vec<(u64, Health)> {
    let mut azure = Azure::new(&format!("{EVEN}{trouble}"));
    let began = azure.now();
    azure.start("PUT", &web(""), model);
    reports(&mut azure, began)
}

#[test]
fn the_extension_changes_its_report_after_enough_equal_probes_in_both_directions() {
    let dies = "[[unhealthy]]\nafter = 1001";
    assert_eq!(life(dies, uniform(1)), [(0, Unknown), (100, Healthy), (1105, Unhealthy)]);
    assert_eq!(life(dies, patient("1.0")), [(0, Unknown), (280, Healthy), (1300, Unhealthy)]);
    assert_eq!(life(dies, patient("2.0")), [(0, Initializing), (280, Healthy), (1300, Unhealthy)]);
    assert_eq!(life("[[slow_boot]]\nseconds = 590", patient("1.0")), [(0, Unknown), (280, Unhealthy), (880, Healthy)]);
}

#[test]
fn a_lapse_of_too_few_probes_is_never_reported() {
    let lapses = "[[flapping]]\nhealthy_seconds = 400\nunhealthy_seconds = 170";
    assert_eq!(life(lapses, patient("1.0")), [(0, Unknown), (280, Healthy)]);
    let restless = "[[flapping]]\nhealthy_seconds = 60\nunhealthy_seconds = 60";
    assert_eq!(life(restless, patient("1.0")), [(0, Unknown), (340, Unhealthy)]);
}

#[test]
fn the_truth_and_forced_health_show_at_once() {
    let mut azure = Azure::with(EVEN, patient("1.0"));
    azure.wait(600);
    let state = |azure: &Azure| azure.each(|it| (it.serving, it.health))[0];
    azure.break_instance("web", "0").unwrap();
    assert_eq!(state(&azure), (false, Some(Unhealthy)));
    azure.wait(600);
    azure.set_health("web", "0", None).unwrap();
    assert_eq!(state(&azure), (true, Some(Healthy)));
    azure.set_scenario(scenario("[[unhealthy]]"));
    assert_eq!(state(&azure), (false, Some(Healthy)));
    azure.set_scenario(scenario("timing.instant = true\n[[unhealthy]]"));
    assert_eq!(state(&azure), (false, Some(Unhealthy)));
}

#[test]
fn an_old_report_outlasts_a_change_in_place_and_a_restart_but_not_the_disk() {
    let (data, size) = (only("PROFILE.userData", "YmFk"), only("sku.name", "Standard_D4s_v5"));
    let cases = [
        ("1.0", "YmFk", data, vec![(230, Unhealthy)]),
        ("1.0", "D4s", size.clone(), vec![(0, Unknown), (30, Healthy), (210, Unhealthy)]),
        ("2.0", "D4s", size, vec![(0, Unknown), (30, Initializing), (210, Unhealthy)]),
        ("1.0", "2.0.0", image("2.0.0"), vec![(0, Unknown), (240, Unhealthy)]),
    ];
    for (version, bad, change, expected) in cases {
        let model = with(patient(version), "properties.upgradePolicy.mode", "Automatic");
        let mut azure = Azure::with(&format!("{EVEN}[[unhealthy]]\nmodel_contains = '{bad}'"), model);
        azure.wait(610);
        let began = azure.now();
        azure.patch(change);
        assert_eq!(reports(&mut azure, began), expected, "{version} {bad}");
    }
}

#[test]
fn an_extension_with_no_settings_always_says_healthy() {
    for (version, settings) in [("1.0", Value::Null), ("2.0", json!({}))] {
        let azure = Azure::with("[[unhealthy]]", with(uniform(1), EXTENSIONS, json!([extension(version, settings)])));
        assert_eq!(azure.each(|it| (it.serving, it.health)), [(false, Some(Healthy))]);
    }
}

#[test]
fn a_rolling_upgrade_waits_out_a_grace_period_of_up_to_four_hours() {
    const HALTED: &str = "MaxUnhealthyUpgradedInstancePercentExceededInRollingUpgrade";
    for (grace, boot, outcome, seconds) in
        [(1200, 720, "Succeeded", 780), (600, 720, HALTED, 660), (99_999, 20_000, HALTED, 14_460)]
    {
        let rich = extension("2.0", json!({"protocol": "tcp", "port": 22, "gracePeriod": grace}));
        let trouble = format!("{EVEN}[[slow_boot]]\nmodel_contains = '2.0.0'\nseconds = {boot}");
        let mut azure = Azure::with(&trouble, rolling(with(uniform(1), EXTENSIONS, json!([rich])), [20, 20, 20]));
        let began = azure.now();
        assert_eq!((azure.patch(image("2.0.0")).as_str(), azure.now().since(began).as_secs()), (outcome, seconds));
    }
}

#[test]
fn a_load_balancer_lags_by_the_settings_of_its_probe() {
    let probe = id("Network/loadBalancers/front/probes/web");
    let model = with(with(uniform(1), EXTENSIONS, json!([])), "PROFILE.networkProfile.healthProbe.id", probe.as_str());
    let dies = "allow_dangling_references = true\n[[unhealthy]]\nafter = 1000";
    assert_eq!(life(dies, model.clone()), [(0, Unknown), (115, Healthy), (1120, Unhealthy)]);
    for count in ["numberOfProbes", "probeThreshold"] {
        let mut azure = Azure::new(&format!("{EVEN}{dies}"));
        let balancer = json!({"location": "westeurope", "sku": {"name": "Standard"}, "properties": {
            "probes": [{"name": "web", "properties": {"intervalInSeconds": 50, count: 3}}],
            "loadBalancingRules": [{"name": "web", "properties": {"probe": {"id": probe}}}],
        }});
        azure.done("PUT", &id("Network/loadBalancers/front"), balancer);
        let stored = azure.get(&probe);
        assert_eq!([at(&stored, "properties.intervalInSeconds"), &stored["properties"][count]], [50, 3]);
        let began = azure.now();
        azure.start("PUT", &web(""), model.clone());
        assert_eq!(reports(&mut azure, began), [(0, Unknown), (200, Healthy), (1200, Unhealthy)], "{count}");
    }
}

#[test]
fn absurd_probe_settings_do_no_harm() {
    for number in [json!(0), json!(-1), json!(u64::MAX), json!("five")] {
        let settings = json!({"intervalInSeconds": number, "numberOfProbes": number, "gracePeriod": number});
        for version in ["1.0", "2.0"] {
            let model = with(uniform(1), EXTENSIONS, json!([extension(version, settings.clone())]));
            assert!(life("[[unhealthy]]\nafter = 60", model).len() <= 3);
        }
    }
}

#[test]
fn a_model_can_be_unhealthy_in_one_zone_only() {
    let azure = Azure::with("[[unhealthy]]\nzone = '2'", with(uniform(4), "zones", json!(["1", "2"])));
    assert_eq!(azure.those(|it| !it.serving && it.health == Some(Unhealthy)), "1 3");
}
