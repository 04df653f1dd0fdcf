//! `method = "Recreate"`, blue-green, and what only a new instance is sure to get.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};
use vmss_emulator::World;

use crate::fleets::*;
use crate::harness::{Action, Lab, Managed, Sent};
use crate::samples::{EXTENSION, FLEX, LINUX, STANDBY_POOL, id, minimal, rolling_policy};

const DATA: &str = "bmV3";
const FLEXIBLE: [Kind; 3] = [MANUAL[1], ROLLING[1], AUTOMATIC[1]];
const ANSWERS: [&str; 2] = ["flex_reimage_brings_custom_data = true", "flex_reimage_brings_custom_data = false"];

fn recreating(more: Json) -> Json {
    gated_with(both(json!({ "method": "Recreate" }), more))
}

fn blue_green() -> Json {
    json!({ "rollout": { "method": "Recreate", "surge_percent": 100, "canary_instances": 1 } })
}

fn data_disk() -> Json {
    json!({ "data_disk": [{ "lun": 0, "caching": "None", "disk_size_gb": 10, "storage_account_type": "Standard_LRS" }] })
}

fn survivors(set: &Managed, before: &[String]) -> usize {
    set.count(|each| before.contains(&each.instance_id))
}

fn is_delete(_: &World, sent: &Sent) -> bool {
    sent.path.ends_with("/delete")
}

impl Lab {
    fn answer(&self, unknown: &str) {
        self.scenario(&format!("[unknowns]\n{unknown}\n[[unhealthy]]\nmodel_contains = '{BAD_DATA}'"));
    }

    /// Every count that the set has from now on.
    fn track_counts(&self) -> Arc<Mutex<Vec<usize>>> {
        let counts = Arc::new(Mutex::new(Vec::new()));
        let seen = counts.clone();
        self.meddle(move |world, _| {
            let mut seen = seen.lock().unwrap();
            seen.push(world.scale_set(&id("Compute/virtualMachineScaleSets/web")).unwrap().capacity);
            seen.dedup();
        });
        counts
    }
}

#[test]
fn the_canary_is_built_first_and_then_the_old_ones_go_first() {
    on(&EVERY_KIND, recreating(json!({})), |lab, set| {
        let (before, counts) = (set.ids(), lab.track_counts());
        let run = set.change(image("2.0.0")).converge();
        run.says("recreates 10 instances, a canary of 1 and then 2 at a time").says("names and addresses change");
        assert_eq!(*counts.lock().unwrap(), [10, 11, 10, 8, 10, 8, 10, 8, 10, 8, 10, 9, 10]);
        assert_eq!((survivors(set, &before), set.running("2.0.0"), set.touched()), (0, 10, 0));
        assert!(!lab.was_throttled());
    });
}

#[test]
fn a_bad_change_costs_no_old_instance() {
    for (block, version) in [(recreating(json!({})), BAD), (recreating(json!({ "surge_percent": 30 })), LATE)] {
        on(&EVERY_KIND, block, |lab, set| {
            let (before, fewest) = (set.ids(), lab.track_health());
            let run = set.change(image(version)).apply();
            run.fails_with("was rolled back").says(&format!("The change: image 1.0.0 to {version}."));
            assert_eq!((set.ids(), fewest.load(Ordering::Relaxed), set.fleet().capacity), (before, 10, 10));
            assert!(set.fleet().image.ends_with("1.0.0"));
        });
    }
}

#[test]
fn a_rollback_recreates_the_instances_that_have_replaced_old_ones() {
    on(&MANUAL, both(recreating(json!({})), json!({ "zones": ["1", "2", "3"] })), |lab, set| {
        lab.story("[[unhealthy]]\nmodel_contains = '2.0.0'\nzone = '3'");
        set.change(image("2.0.0")).apply().fails_with("was rolled back").says("deleted instance does not come back");
        assert_eq!((set.running("1.0.0"), set.healthy(), set.fleet().capacity), (10, 10, 10));
    });
}

#[test]
fn a_surge_keeps_the_capacity_and_the_zones_even() {
    for (instances, surge_percent) in [(6, 1), (7, 30), (10, 100)] {
        let start = json!({ "instances": instances, "zones": ["1", "2", "3"] });
        on(&MANUAL, both(recreating(json!({ "surge_percent": surge_percent })), start), |lab, set| {
            let (before, fewest) = (set.ids(), lab.track_health());
            set.change(image("2.0.0")).converge();
            let zones = ["1", "2", "3"].map(|zone| set.count(|each| each.zone.as_deref() == Some(zone)));
            assert!(zones.iter().max().unwrap() - zones.iter().min().unwrap() <= 1, "{zones:?}");
            assert_eq!((survivors(set, &before), fewest.load(Ordering::Relaxed)), (0, instances));
        });
    }
}

#[test]
fn blue_green_deletes_no_old_instance_until_the_last_new_one_has_soaked() {
    on(&EVERY_KIND, blue_green(), |lab, set| {
        let counts = lab.track_counts();
        set.change(image("2.0.0")).converge().says("take traffic as soon as they are healthy");
        assert_eq!((counts.lock().unwrap().clone(), set.running("2.0.0")), (vec![10, 11, 20, 10], 10));
    });
    // The canary passes, and the third zone fails late in the last soak.
    on(&EVERY_KIND, both(blue_green(), json!({ "zones": ["1", "2", "3"] })), |lab, set| {
        lab.story("[[unhealthy]]\nmodel_contains = '2.0.0'\nzone = '3'\nafter = 280");
        let (before, fewest) = (set.ids(), lab.track_health());
        set.change(image("2.0.0")).apply().fails_with("was rolled back").says("No old one that served was touched");
        assert_eq!((set.ids(), fewest.load(Ordering::Relaxed)), (before, 10));
        assert!(set.fleet().image.ends_with("1.0.0"));
    });
}

#[test]
fn stages_and_holds_count_the_new_instances() {
    for surge_percent in [0, 20, 100] {
        let block = json!({ "surge_percent": surge_percent, "hold_at_percent": 30, "stage": [{ "percent": 50, "soak": "PT2H" }] });
        on(&MANUAL, recreating(block), |lab, set| {
            assert!(lab.time(|| _ = set.change(image("2.0.0")).converge()) < 7200);
            assert_eq!((set.running("2.0.0"), set.fleet().capacity), (3, 10));
            let seconds = lab.time(|| _ = set.change(json!({ "rollout": { "hold_at_percent": 100 } })).converge());
            assert!(seconds > 7200 && set.running("2.0.0") == 10 && set.fleet().capacity == 10);
        });
    }
}

#[test]
fn the_count_stays_inside_an_autoscale_settings_bounds() {
    for (least, most, lowest, highest) in [(2, 10, 8, 10), (10, 12, 10, 12), (9, 20, 9, 11), (10, 10, 8, 10)] {
        on(&MANUAL, recreating(json!({})), |lab, set| {
            set.autoscale(least, most);
            let counts = lab.track_counts();
            let said = set.change(image("2.0.0")).converge().text();
            let counts = counts.lock().unwrap();
            assert_eq!(
                (counts.iter().min(), counts.iter().max(), counts.last()),
                (Some(&lowest), Some(&highest), Some(&10))
            );
            assert_eq!(said.contains("dips below its minimum"), least == most);
        });
    }
    on(&MANUAL, blue_green(), |_, set| {
        set.autoscale(2, 15);
        set.change(image("2.0.0")).plan().fails_with("Blue-green needs room for twice the count");
    });
}

#[test]
fn without_quota_an_old_instance_makes_room_for_the_canary_and_a_surge_is_refused() {
    on(&MANUAL, recreating(json!({})), |lab, set| {
        lab.scenario(&format!("quota_cores = 20\n[[unhealthy]]\nmodel_contains = '{BAD}'"));
        let before = set.ids();
        set.change(image(BAD)).apply().says("an old instance is deleted before").fails_with("was rolled back");
        assert_eq!((survivors(set, &before), set.healthy(), set.running("1.0.0")), (9, 10, 10));
        set.change(image("2.0.0")).converge();
        set.change(both(image("3.0.0"), blue_green())).plan().says("needs 20 more cores, with a surge of 10");
    });
}

#[test]
fn an_apply_that_is_cut_short_after_a_delete_still_ends_at_the_count() {
    for (is_killed, version) in [(true, "2.0.0"), (true, "1.0.0"), (false, "2.0.0")] {
        on(&MANUAL, recreating(json!({})), |lab, set| {
            set.ignore_changes.push("instances");
            let is_in_the_gap = |world: &World, sent: &Sent| is_delete(world, sent) && facts(world).len() == 10;
            set.change(image("2.0.0"));
            match is_killed {
                true => set.kill_apply(is_in_the_gap),
                false => _ = set.interrupt_apply(is_in_the_gap),
            }
            lab.rest();
            assert_eq!(set.fleet().capacity, if is_killed { 8 } else { 10 });
            let said = set.change(image(version)).converge().does(Action::Update).text();
            assert_eq!(said.contains("Deleted by an earlier apply, and built again first: 2 instances"), is_killed);
            assert_eq!((set.running(version), set.fleet().capacity), (10, 10));
        });
    }
}

#[test]
fn an_instance_that_is_protected_from_scale_in_is_named_and_not_deleted() {
    on(&MANUAL, recreating(json!({})), |lab, set| {
        let (kept, path) = (set.instance(3), format!("{}/virtualMachines/{}", set.id(), set.instance(3)));
        let protect =
            |on| lab.arm("PUT", &path, json!({ "properties": { "protectionPolicy": { "protectFromScaleIn": on } } }));
        protect(true);
        set.change(image("2.0.0"))
            .converge()
            .says("recreates 9 instances")
            .says(&format!("This concerns instance {kept}."));
        assert!(set.ids().contains(&kept) && set.running("2.0.0") == 9);
        protect(false);
        set.converge().says("recreates 1 instance");
        assert_eq!(set.running("2.0.0"), 10);
    });
}

#[test]
fn recreating_counts_as_a_reimage_for_max_disruption() {
    on(&MANUAL, both(recreating(json!({})), json!({ "max_disruption": "Restart" })), |_, set| {
        set.change(setting("new")).plan().fails_with("max_disruption = \"Reimage\"");
        set.change(json!({ "max_disruption": "Reimage" })).converge();
    });
}

#[test]
fn a_change_of_count_deletes_old_instances_and_builds_new_ones() {
    for instances in [6, 13] {
        on(&MANUAL, recreating(json!({})), |_, set| {
            set.change(both(image("2.0.0"), json!({ "instances": instances }))).converge();
            assert_eq!((set.running("2.0.0"), set.fleet().capacity, set.touched()), (instances, instances, 0));
        });
    }
}

#[test]
fn an_extension_resource_leaves_its_change_to_a_set_that_recreates() {
    on(&MANUAL, recreating(json!({})), |lab, set| {
        let before = set.ids();
        let extension = both(minimal(EXTENSION), json!({ "virtual_machine_scale_set_id": set.id() }));
        lab.manage(EXTENSION, extension).apply().ok().says("through the set's rollout block");
        lab.rest();
        set.converge().says("recreates 10 instances");
        assert_eq!((survivors(set, &before), set.touched()), (0, 0));
    });
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn flexible_custom_data_reaches_every_instance_whatever_a_reimage_does() {
    for (answer, surge_percent) in ANSWERS.into_iter().zip([20, 0]).chain(ANSWERS.into_iter().zip([0, 20])) {
        on(&FLEXIBLE, gated_with(json!({ "surge_percent": surge_percent })), |lab, set| {
            lab.answer(answer);
            let before = set.ids();
            set.change_data(BAD_DATA).apply().fails_with("was rolled back").says("The change: os_profile.custom_data.");
            assert_eq!((set.ids(), set.touched()), (before, 0));
            set.change_data(DATA).converge().says("custom_data recreates 10 instances");
            assert_eq!((set.having(DATA), set.fleet().capacity), (10, 10));
            set.change(image("2.0.0")).converge().says("reimages 10 instances");
        });
    }
}

#[test]
fn a_plan_that_would_lose_data_disks_asks_for_the_method() {
    on(&MANUAL[1..], both(gated(), data_disk()), |lab, set| {
        set.change_data(DATA).plan().fails_with("loses the data disks of 10 instances").says("method = \"InPlace\"");
        set.change(recreating(json!({}))).converge().says("The data disks of 10 instances are lost");
        assert_eq!((set.having(DATA), lab.was_throttled()), (10, false));
    });
    // A Uniform instance gets its custom data from a reimage.
    on(&MANUAL[..1], both(gated(), data_disk()), |_, set| _ = set.change_data(DATA).converge().says("reimages 10"));
}

#[test]
fn in_place_never_calls_an_unverifiable_delivery_done_or_proven() {
    on(&MANUAL[1..], gated_with(json!({ "method": "InPlace" })), |lab, set| {
        lab.answer(ANSWERS[1]);
        let run = set.change_data(BAD_DATA).converge();
        run.says("so they may not get that").says("Instances may lack the change").says(&set.instance(9));
        let last = set.fleet().progress.map(|progress| progress.message).unwrap_or_default();
        assert_eq!(last, "finished, with 0 of 10 on the new model, and 10 reimaged that may lack it");
        // The first new instance tries the change, and the rollback goes to the model before it.
        set.change(json!({ "instances": 11 }))
            .apply()
            .fails_with("custom data or password that a Flexible VM was built with");
        assert_ne!(set.fleet().secrets.custom_data, Some(vmss_emulator::digest(BAD_DATA)));
        assert!(set.count(|each| each.reimages == 1) >= 10, "the old instances were taken back too");
    });
    on(&MANUAL[1..], gated_with(json!({ "method": "InPlace" })), |lab, set| {
        lab.answer(ANSWERS[1]);
        set.change_data(DATA).converge();
        set.change(json!({ "rollout": { "method": null } })).converge().says("recreates 10 instances");
        assert_eq!(set.having(DATA), 10);
    });
}

#[test]
fn what_was_only_reimaged_gets_its_canary_once_it_is_recreated() {
    for surge_percent in [0, 100] {
        on(&MANUAL[1..], gated_with(json!({ "method": "InPlace" })), |lab, set| {
            lab.answer(ANSWERS[1]);
            set.change_data(BAD_DATA).converge();
            let (before, counts) = (set.ids(), lab.track_counts());
            let run =
                set.change(json!({ "rollout": { "method": "Recreate", "surge_percent": surge_percent } })).apply();
            run.says("a canary of 1").fails_with("was rolled back");
            assert_eq!((set.ids(), counts.lock().unwrap().clone()), (before, vec![10, 11, 10]));
        });
    }
}

#[test]
fn a_halt_says_that_the_new_instances_are_gone_and_the_model_is_not() {
    on(&MANUAL, recreating(json!({ "on_failure": "Halt" })), |_, set| {
        set.change(image(BAD)).apply().fails_with("The new instances have been deleted, and no old one was touched");
        assert!(set.fleet().image.ends_with(BAD) && set.running("1.0.0") == 10);
    });
}

#[test]
fn the_revert_of_a_killed_change_of_secrets_spares_the_instances_that_never_had_it() {
    on(&MANUAL[1..], gated(), |lab, set| {
        set.change_data("b2xk").converge();
        let before = set.ids();
        set.change_data(DATA).kill_apply(|world, sent| is_delete(world, sent) && facts(world).len() == 10);
        lab.rest();
        set.change_data("b2xk").converge();
        assert_eq!((survivors(set, &before), set.having("b2xk")), (7, 10));
    });
}

#[test]
fn the_rollback_of_a_later_change_keeps_what_was_reimaged_in_place() {
    on(&MANUAL[1..], gated_with(json!({ "method": "InPlace" })), |lab, set| {
        set.change_data(DATA).converge().says("Instances may lack the change");
        lab.rest();
        set.sicken(3);
        set.expect_empty_plan();
        let sick = set.instance(3);
        lab.world().set_health(&set.id(), &sick, None).unwrap();
        set.change(image("2.0.0")).converge();
        set.change(image(BAD)).apply().fails_with("was rolled back");
        assert_eq!((set.running("2.0.0"), set.count(|each| each.reimages > 2)), (10, 1));
        assert_eq!(set.fleet().secrets.custom_data, Some(vmss_emulator::digest(DATA)));
    });
}

#[test]
fn a_stale_vm_from_a_standby_pool_proves_nothing() {
    for block in [json!({ "surge_percent": 20 }), json!({ "method": "Recreate" })] {
        on(&MANUAL[1..], gated_with(block), |lab, set| {
            lab.story("pool_replaces_stale_vms = false");
            let pool = json!({ "attached_virtual_machine_scale_set_id": set.id(), "elasticity_profile": { "min_ready_capacity": 3 } });
            lab.create(STANDBY_POOL, pool);
            lab.rest();
            let serving = |set: &Managed| {
                Vec::from_iter(
                    set.fleet().instances.into_iter().filter(|it| !it.standby).map(|it| (it.instance_id, it.reimages)),
                )
            };
            let before = serving(set);
            set.change(image(BAD)).apply().fails_with("was rolled back");
            assert_eq!(serving(set), before);
            set.change(image("2.0.0")).converge();
            assert_eq!(set.count(|it| !it.standby && it.image.ends_with("2.0.0")), 10);
        });
    }
}

#[test]
fn an_explicit_surge_of_0_overrules_that_of_azures_rolling_upgrade() {
    let policy = both(rolling_policy(), json!({ "maximum_surge_instances_enabled": true }));
    for is_policys in [false, true] {
        on(&[(LINUX, "Rolling"), (FLEX, "Rolling")], json!({ "rolling_upgrade_policy": policy }), |lab, set| {
            let gate = |set: &mut Managed, block: Json| match is_policys {
                true => lab.policies(json!([block])),
                false => _ = set.change(block),
            };
            gate(set, gated());
            set.converge();
            set.autoscale(10, 10);
            let said = set.change(image("2.0.0")).plan().fails_with("no room to surge").text();
            assert!(
                said.contains("comes from the set's rolling_upgrade_policy") && !said.contains("provider's policy"),
                "{said}"
            );
            gate(set, gated_with(json!({ "surge_percent": 0 })));
            let counts = lab.track_counts();
            set.converge();
            assert_eq!((counts.lock().unwrap().clone(), set.running("2.0.0")), (vec![10], 10));
        });
    }
}
