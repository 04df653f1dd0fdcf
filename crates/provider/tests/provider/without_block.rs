//! Without a `rollout` block: no more than azurerm does, but watched.

use serde_json::json;

use crate::fleets::*;
use crate::harness::Lab;
use crate::samples::{FLEX, LINUX};

#[test]
fn manual_instances_move_one_at_a_time_and_get_one_disk_at_most() {
    on(&MANUAL[..1], json!({ "instances": 20 }), |lab, set| {
        lab.story("[timing]\nupgrade = 1\nreimage = 1");
        lab.meddle(|world, _| assert!(facts(world).iter().filter(|each| each.activity.is_some()).count() <= 1));
        set.change(image("2.0.0")).converge();
        set.change_data("bmV3").converge();
        assert_eq!((set.count(|each| each.latest_model && each.reimages == 2), lab.was_throttled()), (20, false));
    });
}

#[test]
fn instances_that_are_left_alone_are_not_read_one_by_one() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, json!({ "extension": [crate::samples::health_extension()] }));
    lab.take_requests();
    set.change(image("2.0.0")).converge();
    assert!(set.touched() == 0 && lab.take_requests().iter().all(|sent| !sent.path.contains("/virtualMachines/")));
}

#[test]
fn an_unhealthy_instance_stops_the_roll_and_the_next_apply_too() {
    on(&MANUAL[..1], json!({}), |_, set| {
        for _ in 0..2 {
            set.change(image(BAD)).apply().fails_with("Instance 0 was still unhealthy");
            assert_eq!(set.running(BAD), 1);
        }
    });
}

#[test]
fn an_automatic_set_that_a_change_has_harmed_is_red() {
    on(&[(LINUX, "Automatic"), (FLEX, "Automatic")], json!({}), |_, set| {
        set.change(image(BAD)).apply().fails_with("were still unhealthy");
        set.change(image("1.0.0")).converge();
        assert_eq!(set.healthy(), 10);
    });
}

#[test]
fn a_faulted_upgrade_fails_the_apply_even_if_the_operation_succeeded() {
    on(&ROLLING, json!({}), |lab, set| {
        lab.story("operation_waits_for_rollout = false");
        set.change(image(BAD)).apply().fails_with("MaxUnhealthyUpgradedInstancePercentExceeded");
        // The earlier upgrade's fault is not taken for this one's.
        set.change(image("2.0.0")).converge();
        assert_eq!((set.running("2.0.0"), set.healthy()), (10, 10));
    });
}

#[test]
fn a_cancelled_upgrade_fails_the_apply_and_a_resume_finishes_it() {
    for unknowns in ["", "cancelled_rollout_succeeds = true", "any_write_rolls = true"] {
        on(&ROLLING, json!({}), |lab, set| {
            lab.story(unknowns);
            let mut cancel = Some(format!("{}/rollingUpgrades/cancel", set.id()));
            lab.meddle(move |world, _| {
                if let Some(route) =
                    cancel.take_if(|_| facts(world).iter().filter(|each| each.upgrades > 0).count() >= 4)
                {
                    world.arm("POST", &route, json!(null));
                }
            });
            set.change(image("2.0.0")).apply().fails_with("was cancelled");
            set.converge();
            assert_eq!(set.count(|each| each.image.ends_with("2.0.0") && each.reimages == 1), 10);
        });
    }
}

#[test]
fn somebody_elses_upgrade_is_waited_for() {
    on(&ROLLING, json!({}), |lab, set| {
        let patch = json!({ "properties": { "virtualMachineProfile": { "userData": "bmV3" } } });
        lab.world().arm("PATCH", &set.id(), patch);
        lab.world().advance(std::time::Duration::from_secs(10));
        set.change(image("2.0.0")).converge();
        assert_eq!(set.count(|each| each.upgrades == 2), 10);
        assert!(lab.world().requests_since(0).iter().all(|request| request.status != 409));
    });
}

#[test]
fn a_refused_write_leaves_nothing_behind() {
    on(&MANUAL[..1], json!({}), |lab, set| {
        let start = set.config.clone();
        lab.story("[[fault]]\nmethod = 'PATCH'\nstatus = 409\ncode = 'QuotaExceeded'");
        set.change_data("bmV3")
            .apply()
            .fails_with("Update of \"web\" failed\nCould not write the change: QuotaExceeded");
        set.config = start;
        set.expect_empty_plan();
    });
}
