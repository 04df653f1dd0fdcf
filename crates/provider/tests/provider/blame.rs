//! A change is blamed only for what it touched.

use serde_json::json;
use vmss_emulator::Power;

use crate::fleets::*;

#[test]
fn an_instance_that_was_sick_before_neither_proves_nor_condemns_a_change() {
    on(&EVERY_KIND, gated(), |_, set| {
        set.sicken(0);
        set.change(image("2.0.0")).converge().says("Instances that were unhealthy before are still so");
        assert_eq!(set.running("2.0.0"), 10);
        set.change(image(BAD)).apply().fails_with("was rolled back");
        assert_eq!(set.healthy(), 9);
    });
}

#[test]
fn a_dead_zone_does_not_stop_the_working_ones() {
    let start = json!({ "instances": 9, "zones": ["1", "2", "3"], "rollout": { "max_unhealthy_percent": 100 } });
    on(&MANUAL, both(gated(), start), |lab, set| {
        lab.story("[[zone_outage]]\nzone = '1'");
        set.change(image("2.0.0")).apply().fails_with("Apply again once they or their zone are back");
        assert_eq!((set.running("2.0.0"), set.touched(), set.count(|each| each.power == Power::Running)), (6, 6, 9));
        lab.story("");
        set.converge();
        assert_eq!(set.count(|each| each.image.ends_with("2.0.0") && each.reimages == 1), 9);
    });
}

#[test]
fn a_fix_or_a_revert_reaches_a_fleet_that_is_down_in_one_apply() {
    for (start, version) in [(gated(), "1.0.0"), (gated(), "2.0.0"), (json!({}), "2.0.0")] {
        let kinds = EVERY_KIND.into_iter().filter(|kind| start != json!({}) || *kind != MANUAL[1]);
        on(&kinds.collect::<Vec<_>>(), start.clone(), |lab, set| {
            set.ship(BAD);
            lab.arm("POST", &format!("{}/manualupgrade", set.id()), json!({ "instanceIds": ["*"] }));
            assert_eq!(set.healthy(), 0);
            set.change(image(version)).converge();
            lab.rest();
            assert_eq!((set.running(version), set.healthy()), (10, 10));
        });
    }
}

#[test]
fn each_way_out_of_a_spent_budget_works() {
    for way_out in ["protect", "delete", "raise"] {
        on(&MANUAL, both(halting(), json!({ "instances": 9 })), |lab, set| {
            set.sicken(8);
            let run = set.change(image("2.0.0")).apply();
            run.fails_with("It would at 23.")
                .says("Repair, delete or protect those instances, or raise max_unhealthy_percent");
            match way_out {
                "protect" => set.protect(8, true),
                "delete" => {
                    _ = lab.arm("POST", &format!("{}/delete", set.id()), json!({ "instanceIds": [set.instance(8)] }))
                }
                _ => _ = set.change(json!({ "rollout": { "max_unhealthy_percent": 23 } })),
            }
            set.converge();
            assert_eq!((set.running("2.0.0"), set.healthy()), (9, if way_out == "delete" { 9 } else { 8 }));
        });
    }
}
