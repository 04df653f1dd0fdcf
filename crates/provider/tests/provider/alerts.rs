//! `alert_rule_ids`: a change that keeps instances healthy and sets an alert off.

use serde_json::{Value as Json, json};

use crate::fleets::*;
use crate::harness::{Lab, Managed};
use crate::samples::alert_rule;

const NOISY: &str = "[[alert]]\nrule_contains = 'errors'\nmodel_contains = '5.5.5'\nafter = 120";

fn watch(lab: &Lab, set: &mut Managed, properties: Json) {
    let rule = lab.alert_rule("errors", properties);
    lab.story(NOISY);
    // Ids come back from Azure in any case.
    set.change(json!({ "rollout": { "alert_rule_ids": [rule.replace("metricAlerts", "metricalerts")] } })).converge();
}

#[test]
fn an_alert_that_fires_during_the_rollout_fails_the_gate_each_time() {
    for is_stateful in [true, false] {
        on(&EVERY_KIND, gated(), |lab, set| {
            watch(lab, set, json!({ "autoMitigate": is_stateful }));
            for _ in 0..2 {
                let run = set.change(image("5.5.5")).apply();
                run.says("It fails if alert rule \"errors\" fires.").fails_with("Alert rule \"errors\" fired.");
                run.says("Sev1").says("Too many errors").says("was rolled back");
                assert_eq!((set.touched(), set.running("1.0.0")), (1, 10));
            }
            set.change(image("2.0.0")).converge();
        });
    }
}

#[test]
fn another_rules_alert_is_none_of_its_business() {
    on(&MANUAL, gated(), |lab, set| {
        lab.alert_rule("errors", json!({}));
        let quiet = lab.alert_rule("latency", json!({}));
        lab.story(NOISY);
        set.change(json!({ "rollout": { "alert_rule_ids": [quiet] } })).change(image("5.5.5")).converge();
        assert_eq!(set.running("5.5.5"), 10);
    });
}

#[test]
fn an_alert_that_was_firing_does_not_block_its_own_fix() {
    for is_stateful in [true, false] {
        on(&MANUAL, both(gated(), image("5.5.5")), |lab, set| {
            watch(lab, set, json!({ "autoMitigate": is_stateful }));
            set.change(image("2.0.0")).converge().says("Alerts were firing before the rollout");
            assert_eq!(set.running("2.0.0"), 10);
        });
    }
}

#[test]
fn applying_a_halted_change_again_does_not_pass_over_its_alert() {
    on(&MANUAL, json!({ "rollout": { "canary_instances": 1 } }), |lab, set| {
        watch(lab, set, json!({}));
        for _ in 0..2 {
            set.change(image("5.5.5")).apply().fails_with("Alert rule \"errors\" fired.");
            assert_eq!(set.touched(), 1);
        }
        set.change(image("2.0.0")).converge();
    });
}

#[test]
fn a_rule_that_could_not_fire_is_an_error_before_anything_changes() {
    on(&MANUAL, gated_with(json!({ "alert_rule_ids": [alert_rule("errors")] })), |lab, set| {
        lab.take_requests();
        set.change(image("2.0.0")).apply().fails_with("does not exist");
        lab.alert_rule("errors", json!({ "enabled": false }));
        set.apply().fails_with("is disabled, so it would never fire");
        lab.alert_rule("errors", json!({}));
        lab.story("[[fault]]\npath_contains = 'AlertsManagement'\nstatus = 403");
        set.apply().fails_with("Could not read the alerts");
        assert!(lab.take_writes().is_empty());
    });
}

#[test]
fn a_rule_that_is_disabled_during_the_rollout_halts_it() {
    on(&MANUAL[..1], gated(), |lab, set| {
        watch(lab, set, json!({}));
        lab.meddle(|world, sent| {
            if sent.path.ends_with("manualupgrade") {
                world.arm("PATCH", &alert_rule("errors"), json!({ "properties": { "enabled": false } }));
            }
        });
        set.change(image("2.0.0")).apply().fails_with("is disabled");
        assert_eq!(set.touched(), 1);
    });
}

#[test]
fn an_empty_id_is_an_error() {
    on(&MANUAL[..1], gated(), |_, set| {
        for ids in [json!([""]), json!([null])] {
            set.change(json!({ "rollout": { "alert_rule_ids": ids } })).plan().fails_with("One of the ids is empty");
        }
    });
}
