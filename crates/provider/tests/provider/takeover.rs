//! A gated Automatic or Rolling set is in Manual mode for the change, and gets its own mode back afterwards.

use serde_json::json;

use crate::fleets::*;
use crate::harness::{Action, Sent};
use crate::samples::{EXTENSION, LINUX, health_extension, minimal, rolling};

fn azures() -> Vec<Kind> {
    [ROLLING, AUTOMATIC].concat()
}

fn sets_mode(sent: &Sent, mode: &str) -> bool {
    sent.body["properties"]["upgradePolicy"]["mode"] == mode
}

#[test]
fn the_mode_and_its_policy_are_as_before_once_every_instance_has_the_model() {
    on(&azures(), gated(), |lab, set| {
        lab.story(EVEN_TIMES);
        let before = set.model()["properties"]["upgradePolicy"].take();
        set.change(image("2.0.0")).converge().says("is put in Manual mode until every instance has the model");
        assert_eq!(set.model()["properties"]["upgradePolicy"], before);
        assert_eq!(lab.upgrades().iter().map(|(_, ids)| ids.len()).collect::<Vec<_>>(), [1, 2, 2, 2, 2, 1]);
    });
}

#[test]
fn a_halted_set_stays_in_manual_mode_until_a_fix_or_a_revert_has_reached_everyone() {
    for version in ["1.0.0", "2.0.0"] {
        on(&azures(), json!({ "rollout": { "canary_instances": 1 } }), |lab, set| {
            let mode = set.fleet().mode;
            set.change(image(BAD)).apply().fails_with(&format!("puts it back in {mode} mode"));
            lab.rest();
            assert!(set.is_in("Manual") && set.healthy() == 9);
            set.change(image(version)).converge();
            assert_eq!((set.fleet().mode, set.running(version), set.healthy()), (mode, 10, 10));
        });
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn after_a_kill_at_any_stage_the_next_apply_puts_the_mode_back() {
    for (moved, version) in [(0, "1.0.0"), (0, "2.0.0"), (3, "1.0.0"), (3, "2.0.0"), (10, "2.0.0")] {
        for ignores_mode in [false, true] {
            on(&azures(), gated(), |lab, set| {
                let mode = set.fleet().mode;
                set.ignore_changes.extend(ignores_mode.then_some("upgrade_mode").filter(|_| moved > 0));
                set.change(image("2.0.0")).kill_apply(move |world, sent| match moved {
                    0 => sets_mode(sent, "Manual"),
                    _ => facts(world).iter().filter(|each| each.reimages > 0).count() == moved,
                });
                lab.rest();
                assert!(set.is_in("Manual"));
                set.change(image(version)).converge().does(Action::Update);
                lab.rest();
                let touched = if version == "1.0.0" { moved } else { 10 };
                assert_eq!((set.fleet().mode, set.running(version), set.touched()), (mode, 10, touched));
            });
        }
    }
}

#[test]
fn a_refused_switch_fails_before_anything_changes() {
    on(&azures(), gated(), |lab, set| {
        let before = set.model();
        lab.story("[[fault]]\nmethod = 'PATCH'\nstatus = 409\ncode = 'PropertyChangeNotAllowed'\ntimes = 1");
        set.change(image("2.0.0")).apply().fails_with("put the set in Manual mode").says("Nothing was changed.");
        assert_eq!((set.model(), set.touched()), (before, 0));
    });
}

#[test]
fn a_rolling_set_whose_block_asks_for_no_soak_is_left_to_azure() {
    on(&ROLLING, unsoaked(halting()), |lab, set| {
        set.change(image("2.0.0")).converge().says("by Azure");
        assert!(!lab.take_writes().iter().any(|sent| sets_mode(sent, "Manual") || sent.path.ends_with("upgrade")));
    });
}

#[test]
fn a_rolling_set_keeps_its_surge() {
    let surging = json!({ "rolling_upgrade_policy": { "maximum_surge_instances_enabled": true } });
    on(&ROLLING, both(gated(), surging), |lab, set| {
        let fewest = lab.track_health();
        set.change(image(BAD)).apply().says("It first builds 2 instances more").fails_with("was rolled back");
        set.change(image("2.0.0")).converge();
        assert_eq!((fewest.load(std::sync::atomic::Ordering::Relaxed), set.fleet().capacity), (10, 10));
    });
}

#[test]
fn a_change_that_also_leaves_manual_mode_is_gated_before_azure_gets_the_set() {
    on(&MANUAL[..1], gated(), |_, set| {
        set.change(rolling(LINUX)).change(image(BAD)).apply().fails_with("was rolled back");
        assert_eq!((set.touched(), set.healthy()), (1, 10));
        set.change(image("2.0.0")).converge();
        assert!(set.is_in("Rolling") && set.running("2.0.0") == 10);
    });
}

#[test]
fn an_extension_resource_that_was_killed_puts_its_sets_mode_back() {
    let start = json!({ "name": "one", "upgrade_mode": "Automatic", "extension": [health_extension()] });
    on(&AUTOMATIC, start, |lab, set| {
        let setting = |text: &str| json!({ "settings": json!({ "version": text }).to_string() });
        let mut extension = lab.manage(EXTENSION, both(both(minimal(EXTENSION), gated()), setting("1")));
        extension.converge();
        let id = set.id();
        extension.change(setting("2")).kill_apply(move |world, _| {
            world.scale_set(&id).unwrap().instances.iter().filter(|each| each.upgrades == 2).count() == 3
        });
        lab.rest();
        // Terraform applies the set first, and Automatic mode would take the other seven at once.
        set.apply().ok();
        assert!(set.is_in("Manual"));
        extension.converge();
        assert!(set.is_in("Automatic") && set.count(|each| each.upgrades == 2) == 10);
        set.converge();
    });
}
