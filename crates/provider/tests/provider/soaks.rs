//! One healthy reading proves little, so a change must stay healthy before it spreads.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;
use vmss_emulator::Health;

use crate::fleets::*;
use crate::harness::Lab;
use crate::samples::{FLEX, LINUX, health_extension, minimal};

/// The seconds between one batch's start and the next.
fn gaps(lab: &Lab) -> Vec<u64> {
    lab.upgrades().windows(2).map(|pair| pair[1].0.since(pair[0].0).as_secs()).collect()
}

#[test]
fn an_image_that_dies_after_four_minutes_harms_one_instance_in_every_mode() {
    on(&EVERY_KIND, gated(), |lab, set| {
        let mode = set.fleet().mode;
        set.change(image(LATE)).apply().says("The canary must stay healthy for 5m").fails_with("was rolled back");
        lab.world().advance(Duration::from_secs(600));
        assert_eq!((set.touched(), set.healthy(), set.fleet().mode), (1, 10, mode));
    });
}

#[test]
fn an_empty_block_stops_a_late_death_at_the_first_batch() {
    on(&[MANUAL, AUTOMATIC].concat(), halting(), |_, set| {
        set.change(image(LATE)).apply().fails_with("stopped at batch 1 of 5");
        assert_eq!(set.running(LATE), 2);
    });
}

#[test]
fn a_rolling_set_is_not_left_to_azure_which_cannot_soak_its_first_batch() {
    on(&ROLLING, both(json!({ "instances": 2 }), json!({ "rollout": { "on_failure": "RollBack" } })), |_, set| {
        set.change(image(LATE)).apply().says("by this provider").fails_with("was rolled back");
        assert_eq!((set.running("1.0.0"), set.healthy(), set.touched()), (2, 2, 1));
    });
}

#[test]
fn a_single_batch_is_soaked_before_the_apply_ends() {
    on(&MANUAL, both(halting(), json!({ "instances": 1 })), |_, set| {
        set.change(image(LATE)).apply().fails_with("was healthy for 4m, and then unhealthy for 1m");
    });
}

#[test]
fn a_new_set_is_soaked() {
    for type_name in [LINUX, FLEX] {
        let lab = Lab::new();
        lab.story("");
        let start = both(both(halting(), image(LATE)), json!({ "extension": [health_extension()] }));
        let mut set = lab.manage(type_name, both(minimal(type_name), start));
        set.apply().fails_with("was created, but its instances are not healthy");
    }
}

#[test]
fn an_instance_that_dies_after_its_soak_still_fails_the_gate() {
    on(&MANUAL, gated_with(json!({ "soak": "PT1M" })), |_, set| {
        set.change(image(LATE)).apply().fails_with("was rolled back");
        assert!((2..10).contains(&set.touched()) && set.healthy() == 10, "{}", set.touched());
    });
}

#[test]
fn one_lapse_starts_the_soak_again_and_a_second_fails_it() {
    for lapses in [1, 2] {
        on(&MANUAL, gated(), |lab, set| {
            let (id, mut since) = (set.id(), None);
            lab.meddle(move |world, _| {
                let Some(canary) = facts(world).into_iter().find(|each| each.reimages == 1) else { return };
                let age = world.now().since(*since.get_or_insert(world.now())).as_secs();
                let has_lapsed = age / 200 < lapses && age % 200 >= 150;
                world.set_health(&id, &canary.instance_id, has_lapsed.then_some(Health::Unhealthy)).unwrap();
            });
            let run = set.change(image("2.0.0")).apply();
            match lapses {
                1 => assert!(!run.failed() && gaps(lab)[0] >= 500, "{:?} {}", gaps(lab), run.text()),
                _ => _ = run.fails_with("was unhealthy 2 times after being healthy"),
            }
        });
    }
}

#[test]
fn each_stage_stops_at_its_share_and_soaks() {
    let stages = json!([{ "percent": 25, "soak": "PT30M" }, { "percent": 100, "soak": "PT1H" }]);
    on(&EVERY_KIND, json!({ "rollout": { "stage": stages } }), |lab, set| {
        lab.story(EVEN_TIMES);
        set.change(image("2.0.0")).converge().says("It soaks for 30m at 25% and 1h at 100%.");
        let (batches, gaps) = (lab.upgrades(), gaps(lab));
        assert_eq!(batches.iter().map(|(_, ids)| ids.len()).collect::<Vec<_>>(), [2, 1, 2, 2, 2, 1]);
        assert!(gaps[0] >= 300 && gaps[1] >= 1800 && gaps[2..].iter().all(|gap| *gap < 300), "{gaps:?}");
        assert!(lab.world().now().since(batches[5].0).as_secs() >= 3600 && !lab.was_throttled());
    });
}

#[test]
fn a_revert_to_the_proven_model_does_not_soak() {
    on(&MANUAL, json!({ "rollout": { "stage": [{ "percent": 100, "soak": "PT1H" }] } }), |lab, set| {
        set.change(image(BAD)).apply().fails_with("stopped");
        assert!(lab.time(|| _ = set.change(image("1.0.0")).converge()) < 300);
    });
}

#[test]
fn a_soak_that_was_cut_short_is_still_owed() {
    for is_killed in [false, true] {
        on(&MANUAL, both(gated(), json!({ "instances": 1 })), |_, set| {
            let is_soaking = |world: &vmss_emulator::World, _: &_| {
                facts(world).iter().all(|each| each.reimages == 1 && each.activity.is_none())
            };
            set.change(image(LATE));
            if is_killed {
                set.kill_apply(is_soaking)
            } else {
                _ = set.interrupt_apply(is_soaking)
            }
            set.apply().fails_with("was rolled back");
        });
    }
}

#[test]
fn a_count_that_rises_with_a_bad_change_does_not_rise() {
    on(&EVERY_KIND, both(gated(), json!({ "instances": 2 })), |_, set| {
        set.change(image(BAD)).change(json!({ "instances": 10 })).apply().fails_with("was rolled back");
        assert_eq!((set.fleet().capacity, set.touched()), (2, 1));
        set.change(image("2.0.0")).converge();
        assert_eq!((set.running("2.0.0"), set.healthy(), set.touched()), (10, 10, 2));
    });
}

#[test]
fn a_plan_without_changes_warns_of_a_gated_uniform_sets_unhealthy_instances() {
    on(&[MANUAL[0], ROLLING[0], AUTOMATIC[0]], halting(), |_, set| {
        set.expect_empty_plan().is_silent();
        set.sicken(3);
        let named = format!("Instance {} was unhealthy", set.instance(3));
        set.expect_empty_plan().says("Not every instance of \"web\"").says(&named);
    });
}

#[test]
fn new_instances_that_find_no_room_neither_condemn_nor_stop_the_change() {
    let start = json!({ "zones": ["1", "2", "3"], "instances": 2, "rollout": { "max_unhealthy_percent": 50 } });
    on(&MANUAL, both(gated(), start), |lab, set| {
        lab.story("[[allocation_failure]]\nzone = '3'");
        let run = set.change(image("2.0.0")).change(json!({ "instances": 4 })).apply();
        assert!(!run.fails_with("AllocationFailed").text().contains("rolled back"), "{}", run.text());
        assert_eq!((set.running("2.0.0"), set.healthy()), (4, 3));
        lab.story("");
        set.converge();
        assert_eq!(set.healthy(), 4);
    });
}

#[test]
fn a_canary_is_watched_without_listing_the_set_and_the_others_are_read_before_a_batch() {
    on(&MANUAL, gated_with(json!({ "soak": "PT10M", "max_unhealthy_percent": 20 })), |lab, set| {
        let mut in_order: Vec<String> = (0..10).map(|index| set.instance(index)).collect();
        in_order.sort();
        let (id, others, start) = (set.id(), in_order[8..].to_vec(), lab.world().now());
        let lists = Arc::new(AtomicUsize::new(0));
        let counted = lists.clone();
        lab.meddle(move |world, sent| {
            let (age, moved) =
                (world.now().since(start).as_secs(), facts(world).iter().filter(|it| it.reimages > 0).count());
            if (120..600).contains(&age) && sent.path.eq_ignore_ascii_case(&format!("{id}/virtualMachines")) {
                counted.fetch_add(1, Relaxed);
            }
            if age >= 650 && moved == 1 {
                others.iter().for_each(|other| world.break_instance(&id, other).unwrap());
            }
        });
        set.change(image("2.0.0")).apply();
        assert!((1..=3).contains(&lists.load(Relaxed)), "{lists:?}");
        // Those that fell sick in the soak's last minute have used up the budget, so they go next.
        let mut second = lab.upgrades()[1].1.clone();
        second.sort();
        assert_eq!(second, in_order[8..]);
    });
}
