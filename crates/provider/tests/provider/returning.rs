//! A change to a model that the set has run before, and an emergency.

use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::fleets::*;
use crate::harness::{Lab, Managed};
use crate::samples::{EXTENSION, minimal};

const GOES_BACK: &str = "This goes back to a model that the set has run healthy";
const EMERGENCY: &[(&str, &str)] = &[("VMSS_EMERGENCY", " INC-7:\r\ncheckout is down ")];

fn slow() -> Json {
    gated_with(json!({ "soak": "PT1H", "stage": [{ "percent": 50, "soak": "PT1H" }] }))
}

fn is_revert(set: &mut Managed, change: Json) -> bool {
    set.change(change).plan().ok().text().contains(GOES_BACK)
}

fn days_pass(lab: &Lab) {
    lab.world().advance(Duration::from_secs(3 * 86_400));
}

#[test]
fn going_back_days_later_skips_the_soaks_and_keeps_the_budget() {
    on(&EVERY_KIND, slow(), |lab, set| {
        set.change(image("2.0.0")).converge();
        days_pass(lab);
        let fewest = lab.track_health();
        let seconds = lab.time(|| _ = set.change(image("1.0.0")).converge().says(GOES_BACK));
        assert!(seconds < 1800 && set.running("1.0.0") == 10, "{seconds} s");
        assert!(fewest.load(std::sync::atomic::Ordering::Relaxed) >= 8);
        assert!(!is_revert(set, image("2.0.0")));
        set.plan().says("The canary must stay healthy for 1h");
    });
}

#[test]
fn a_model_that_was_left_because_it_had_died_is_a_new_change() {
    on(&MANUAL, gated(), |lab, set| {
        set.change(image("2.0.0")).converge();
        lab.story("[[unhealthy]]\nmodel_contains = '2.0.0'");
        days_pass(lab);
        set.change(image("3.0.0")).converge();
        assert!(is_revert(set, image("1.0.0")) && !is_revert(set, image("2.0.0")));
        set.apply().fails_with("olled back");
        assert_eq!((set.running("3.0.0"), set.healthy()), (10, 10));
    });
}

#[test]
fn an_outage_that_has_passed_takes_no_proof_away() {
    on(&MANUAL, gated(), |lab, set| {
        lab.story("[[unhealthy]]");
        days_pass(lab);
        set.change(json!({ "tags": { "on-call": "b" } })).converge();
        lab.story("");
        days_pass(lab);
        set.change(image("2.0.0")).converge();
        assert!(is_revert(set, image("1.0.0")));
    });
}

#[test]
fn the_alert_of_the_release_that_is_left_does_not_undo_going_back() {
    on(&MANUAL, gated(), |lab, set| {
        let rule = lab.alert_rule("errors", json!({}));
        set.change(both(image("2.0.0"), json!({ "rollout": { "alert_rule_ids": [rule] } }))).converge();
        lab.story("[[alert]]\nmodel_contains = '2.0.0'\nafter = 0");
        set.change(image("1.0.0")).interrupt_apply(|_, sent| sent.path.ends_with("/manualupgrade"));
        assert!(!set.converge().text().contains("alert rule"));
        assert_eq!(set.running("1.0.0"), 10);
    });
}

#[test]
fn going_back_is_gated_on_health_and_never_rolled_back_even_after_a_kill() {
    for is_killed in [false, true] {
        on(&MANUAL, gated(), |lab, set| {
            set.change(image("2.0.0")).converge();
            set.change(image("1.0.0"));
            if is_killed {
                set.kill_apply(|_, sent| sent.path.ends_with("/manualupgrade"));
                lab.rest();
            }
            lab.story("[[unhealthy]]\nmodel_contains = '1.0.0'");
            assert!(!set.apply().says(GOES_BACK).fails_with("stopped").text().contains("and was rolled back"));
            assert!(set.fleet().image.ends_with("1.0.0") && set.healthy() >= 8);
        });
    }
}

#[test]
fn an_approved_image_that_dies_later_goes_back_whole_under_the_hold() {
    on(&MANUAL, gated_with(json!({ "hold_at_percent": 100 })), |lab, set| {
        lab.story("[[unhealthy]]\nmodel_contains = '2.0.0'\nafter = 20000");
        set.change(image("2.0.0")).converge();
        days_pass(lab);
        set.change(both(image("1.0.0"), json!({ "rollout": { "hold_at_percent": 10 } }))).converge();
        assert_eq!((set.running("1.0.0"), set.healthy()), (10, 10));
    });
}

#[test]
fn a_scale_in_that_leaves_only_held_instances_does_not_hold_the_revert() {
    on(&MANUAL, gated_with(json!({ "hold_at_percent": 30 })), |lab, set| {
        set.change(image("2.0.0")).converge();
        lab.arm("POST", &format!("{}/delete", set.id()), json!({ "instanceIds": ids_on(set, "1.0.0") }));
        set.change(json!({ "instances": 3 })).converge();
        days_pass(lab);
        set.change(image("1.0.0")).converge();
        assert_eq!(set.running("1.0.0"), 3);
    });
}

fn ids_on(set: &Managed, version: &str) -> Vec<String> {
    set.fleet().instances.into_iter().filter(|it| it.image.ends_with(version)).map(|it| it.instance_id).collect()
}

#[test]
fn only_the_last_three_models_that_ran_healthy_are_ways_back() {
    on(&MANUAL[..1], both(gated(), json!({ "instances": 2 })), |_, set| {
        set.change(image(BAD)).apply().fails_with("was rolled back");
        ["2.0.0", "3.0.0", "4.0.0", "5.0.0"].into_iter().for_each(|version| _ = set.change(image(version)).converge());
        let versions = [BAD, "1.0.0", "2.0.0", "3.0.0", "4.0.0"];
        assert_eq!(versions.map(|version| is_revert(set, image(version))), [false, false, true, true, true]);
        assert!(!is_revert(set, setting("new")));
        set.change(both(image("3.0.0"), json!({ "extension": [crate::samples::health_extension()] }))).converge();
        assert_eq!(["2.0.0", "4.0.0", "5.0.0"].map(|version| is_revert(set, image(version))), [true, false, false]);
    });
}

#[test]
fn secrets_are_part_of_a_model_and_a_retired_one_does_not_stay_in_state() {
    on(&MANUAL, both(gated(), json!({ "instances": 2 })), |_, set| {
        set.change_data("Zmlyc3QtZGF0YQ==").converge();
        set.change_data("c2Vjb25kLWRhdGE=").change(image("2.0.0")).converge();
        assert!(!String::from_utf8(set.stored.private.to_bytes()).unwrap().contains("Zmlyc3QtZGF0YQ=="));
        assert!(!is_revert(set, image("1.0.0")));
        set.change_data("Zmlyc3QtZGF0YQ==").converge().says(GOES_BACK);
        assert_eq!(set.having("Zmlyc3QtZGF0YQ=="), 2);
    });
}

#[test]
fn latest_is_a_way_back_only_by_its_exact_version() {
    on(&MANUAL, json!({ "instances": 0 }), |lab, set| {
        set.destroy().ok();
        set.change(both(both(gated(), image("latest")), json!({ "instances": 2 }))).converge();
        lab.story("");
        lab.scenario("latest_image_version = '2.0.0'");
        set.change(json!({ "rollout": { "triggers": { "build": "2" } } })).converge();
        assert!(!is_revert(set, json!({ "rollout": { "triggers": null } })));
        assert!(is_revert(set, image("1.0.0")));
    });
}

#[test]
fn an_extension_resource_goes_back_too() {
    on(&MANUAL, json!({}), |lab, set| {
        let own = json!({ "virtual_machine_scale_set_id": set.id(), "settings": "{\"v\":1}" });
        let mut extension = lab.manage(EXTENSION, [own, slow()].into_iter().fold(minimal(EXTENSION), both));
        extension.converge();
        extension.change(json!({ "settings": "{\"v\":2}" })).converge();
        let seconds = lab.time(|| _ = extension.change(json!({ "settings": "{\"v\":1}" })).converge().says(GOES_BACK));
        assert!(seconds < 1800, "{seconds} s");
    });
}

#[test]
fn an_emergency_skips_the_waiting_and_needs_the_variable_only_for_the_plan() {
    let waits = json!({ "rollout": { "pause": "PT1H", "hold_at_percent": 10, "release": "1", "after": ["*/gone"] } });
    on(&MANUAL, both(slow(), waits), |lab, set| {
        lab.set_environment(EMERGENCY);
        let plan = set.change(both(image("2.0.0"), json!({ "rollout": { "release": "2" } }))).plan();
        plan.ok().says("EMERGENCY \"INC-7: checkout is down\"").says("a canary of 1");
        lab.set_environment(&[]);
        let seconds = lab.time(|| _ = set.apply_plan(plan).ok());
        assert!(seconds < 1800 && set.running("2.0.0") == 10, "{seconds} s");
        set.expect_empty_plan();
        assert!(!set.change(image("3.0.0")).plan_without_refresh().text().contains("EMERGENCY"));
    });
}

#[test]
fn an_emergency_keeps_the_canary_and_the_ceiling() {
    on(&EVERY_KIND, slow(), |lab, set| {
        lab.set_environment(EMERGENCY);
        set.change(image(BAD)).apply().fails_with("was rolled back");
        assert_eq!((set.touched(), set.healthy()), (1, 10));
        set.change(json!({ "max_disruption": "Restart" })).plan().fails_with("max_disruption");
    });
}

#[test]
fn an_apply_cannot_declare_an_emergency_for_a_plan_that_had_none() {
    on(&MANUAL, slow(), |lab, set| {
        let plan = set.change(image("2.0.0")).plan();
        lab.set_environment(EMERGENCY);
        let seconds = lab.time(|| _ = set.apply_plan(plan).ok().says("VMSS_EMERGENCY did not apply"));
        assert!(seconds > 3 * 3600, "{seconds} s");
    });
}
