//! `surge_percent`: extra instances stand in, so that healthy capacity stays at the count.

use std::sync::atomic::Ordering;

use serde_json::json;

use crate::fleets::*;
use crate::harness::{Action, Lab, UNKNOWN};
use crate::samples::{EXTENSION, minimal};

fn surging() -> serde_json::Value {
    json!({ "rollout": { "surge_percent": 20, "on_failure": "RollBack" } })
}

/// The capacities that were written since the requests were last taken.
fn counts_written(lab: &Lab) -> Vec<u64> {
    let mut counts: Vec<_> =
        lab.take_writes().iter().filter_map(|sent| sent.body["sku"]["capacity"].as_u64()).collect();
    counts.dedup();
    counts
}

#[test]
fn capacity_never_falls_and_the_buffer_is_added_once_and_deleted_by_id() {
    on(&EVERY_KIND, surging(), |lab, set| {
        let (before, fewest) = (set.ids(), lab.track_health());
        lab.take_requests();
        set.change(image("2.0.0")).converge().says("It first builds 2 instances more");
        assert_eq!((fewest.load(Ordering::Relaxed), counts_written(lab)), (10, vec![12]));
        assert_eq!((set.ids(), set.running("2.0.0"), set.fleet().capacity), (before, 10, 10));
    });
}

#[test]
fn a_bad_image_costs_no_old_disk_and_leaves_no_surplus() {
    for on_failure in ["RollBack", "Halt"] {
        for version in [BAD, LATE] {
            on(&EVERY_KIND, both(surging(), json!({ "rollout": { "on_failure": on_failure } })), |_, set| {
                let before = set.ids();
                set.change(image(version)).apply().fails_with("stopped");
                assert_eq!((set.ids(), set.touched(), set.healthy()), (before, 0, 10));
            });
        }
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn the_next_plan_shows_the_surplus_of_an_apply_that_was_cut_short() {
    for (is_killed, version) in [(true, "2.0.0"), (true, "1.0.0"), (false, "2.0.0"), (false, "1.0.0")] {
        for ignores_count in [false, true] {
            on(&[MANUAL, AUTOMATIC].concat(), surging(), |lab, set| {
                let before = set.ids();
                set.ignore_changes.extend(ignores_count.then_some("instances"));
                let is_halfway = |world: &_, _: &_| facts(world).iter().filter(|each| each.reimages > 0).count() == 4;
                set.change(image("2.0.0"));
                if is_killed {
                    set.kill_apply(is_halfway)
                } else {
                    _ = set.interrupt_apply(is_halfway)
                }
                lab.rest();
                lab.take_requests();
                set.change(image(version)).converge().does(Action::Update).says("delet");
                assert_eq!((set.ids(), set.running(version), counts_written(lab)), (before, 10, vec![]));
            });
        }
    }
}

#[test]
fn a_surge_keeps_within_an_autoscale_settings_maximum() {
    on(&MANUAL, surging(), |lab, set| {
        set.autoscale(2, 11);
        lab.take_requests();
        set.change(image("2.0.0")).converge().says("builds 1 instance more, all that the set has room for");
        assert_eq!(counts_written(lab), [11]);
    });
    on(&MANUAL, surging(), |_, set| {
        set.autoscale(2, 10);
        set.change(json!({ "tags": { "a": "b" } })).converge().is_silent();
        set.change(image("2.0.0")).plan().fails_with("Its autoscale setting allows at most 10 instances");
    });
}

#[test]
fn a_rollout_whose_extra_instances_are_scaled_in_takes_no_other() {
    on(&MANUAL, surging(), |lab, set| {
        let mut id = Some(set.id());
        lab.meddle(move |world, _| {
            let is_built = facts(world).len() == 12 && facts(world).iter().all(|each| each.activity.is_none());
            if let Some(id) = id.take_if(|_| is_built) {
                let extras: Vec<_> = facts(world).into_iter().skip(10).map(|each| each.instance_id).collect();
                world.arm("POST", &format!("{id}/delete"), json!({ "instanceIds": extras }));
            }
        });
        set.change(image("2.0.0")).apply().fails_with("The extra instances are gone");
        assert_eq!((set.touched(), set.fleet().capacity), (0, 10));
    });
}

#[test]
fn an_extension_resource_can_surge() {
    on(&MANUAL, json!({ "name": "one" }), |lab, set| {
        let setting = |text: &str| json!({ "settings": json!({ "version": text }).to_string() });
        let mut extension = lab.manage(EXTENSION, both(both(minimal(EXTENSION), surging()), setting(BAD)));
        extension.apply().fails_with("was rolled back");
        assert_eq!((set.touched(), set.fleet().capacity), (0, 10));
        extension.change(setting("1")).converge();
        assert_eq!((set.touched(), set.fleet().capacity), (10, 10));
        set.expect_empty_plan();
    });
}

#[test]
fn instances_that_are_to_go_stand_in_and_the_forecast_says_so() {
    on(&MANUAL, surging(), |lab, set| {
        set.change(image("2.0.0")).change(json!({ "instances": 6 }));
        set.converge().says("reimages 6 instances, 1 at a time").says("first to 1 instance of those to be deleted");
        assert_eq!(lab.upgrades().len(), 7);
    });
}

#[test]
fn a_failed_surge_and_its_revert_say_that_no_old_instance_is_concerned() {
    on(&ROLLING, json!({ "rollout": { "surge_percent": 20 } }), |_, set| {
        set.change(image(BAD)).apply().fails_with("Only the extra instances got the change.");
        let said = set.change(image("1.0.0")).converge().text();
        assert!(!said.contains("not have the latest model"), "{said}");
    });
}

#[test]
fn a_setting_that_is_not_known_at_plan_is_named() {
    on(&MANUAL[..1], gated(), |_, set| {
        set.change(image("2.0.0")).change(json!({ "rollout": { "surge_percent": UNKNOWN, "soak": UNKNOWN } }));
        set.plan().ok().says("Not known until apply: rollout.soak and rollout.surge_percent.");
    });
}

#[test]
fn a_set_that_was_made_a_moment_ago_surges_too() {
    for type_name in [crate::samples::LINUX, crate::samples::FLEX] {
        let lab = crate::harness::Lab::new();
        let mut set = lab.create(type_name, json!({ "instances": 10 }));
        let plan = set.change(both(image("2.0.0"), json!({ "rollout": { "surge_percent": 20 } }))).plan();
        assert_eq!(plan.planned.private.promise().unwrap().extra, 2, "{}", plan.text());
    }
}
