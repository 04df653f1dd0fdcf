//! Once a change has proof, each instance that comes up gives its place to the next. Some things still end a batch.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use vmss_emulator::{Action, EventKind, Health, InstanceFacts};

use crate::fleets::*;
use crate::harness::{Lab, Managed};

const REFUSES_OVERLAP: &str = "actions_may_overlap = false";

fn thirty(more: Json) -> Json {
    both(gated_with(both(json!({ "soak": "PT1M" }), more)), json!({ "instances": 30 }))
}

/// For each start of work: the instances that it began on, and those on which Azure was still at work then.
fn starts(lab: &Lab) -> Vec<(Vec<String>, BTreeSet<String>)> {
    let (mut at_work, mut starts) = (BTreeSet::new(), Vec::new());
    for event in lab.world().events_since(0) {
        match event.kind {
            EventKind::Started { action: Action::Upgrade | Action::Reimage, instances, .. } => {
                starts.push((instances.clone(), at_work.clone()));
                at_work.extend(instances);
            }
            EventKind::Finished { instances, .. } => at_work.retain(|id| !instances.contains(id)),
            _ => {}
        }
    }
    starts
}

fn has_slid(lab: &Lab) -> bool {
    starts(lab).iter().any(|(_, at_work)| !at_work.is_empty())
}

fn seconds_to_ship(lab: &Lab, set: &mut Managed, version: &str) -> u64 {
    lab.time(|| _ = set.change(image(version)).apply().ok())
}

#[test]
fn a_slow_instance_holds_only_its_own_place_inside_the_budget_and_the_zone() {
    on(&MANUAL, both(thirty(json!({})), json!({ "zones": ["1", "2"] })), |lab, set| {
        let fewest = lab.track_health();
        set.change(image("2.0.0")).converge();
        let facts = set.fleet();
        let zone = |id: &String| &facts.instances.iter().find(|each| each.instance_id == *id).unwrap().zone;
        assert!(has_slid(lab) && !lab.was_throttled());
        for (started, at_work) in starts(lab) {
            assert!(started.len() + at_work.len() <= 6);
            assert!(started.iter().chain(&at_work).all(|id| zone(id) == zone(&started[0])));
        }
        assert_eq!((set.running("2.0.0"), fewest.load(std::sync::atomic::Ordering::Relaxed)), (30, 24));
    });
}

#[test]
fn an_instance_that_needs_an_upgrade_and_a_reimage_keeps_its_place_for_both() {
    on(&MANUAL, in_place(thirty(json!({}))), |lab, set| {
        let fewest = lab.track_health();
        set.change(setting("other")).change_data("bmV3").converge();
        assert!(has_slid(lab) && fewest.load(std::sync::atomic::Ordering::Relaxed) >= 24);
        assert_eq!([set.having("bmV3"), set.count(|each| each.reimages == 1)], [30; 2]);
    });
}

#[test]
fn the_canary_a_stage_and_a_hold_are_barriers() {
    let barriers = json!({ "stage": [{ "percent": 40, "soak": "PT10M" }], "hold_at_percent": 80 });
    on(&MANUAL, thirty(barriers), |lab, set| {
        set.change(image("2.0.0")).converge();
        let each = lab.upgrades().into_iter().flat_map(|(time, ids)| ids.into_iter().map(move |_| time));
        let times: Vec<_> = each.collect();
        let wait_before = |place: usize| times[place].since(times[place - 1]).as_secs();
        assert!(has_slid(lab) && wait_before(1) > 60 && wait_before(12) > 600);
        assert_eq!(times.len(), 24);
    });
}

#[test]
fn a_pause_or_a_hook_makes_every_batch_go_whole() {
    for more in [json!({ "pause": "PT1S" }), json!({ "before_instance": ["true"] })] {
        on(&MANUAL[..1], thirty(more), |lab, set| {
            set.change(image("2.0.0")).converge();
            assert_eq!(lab.upgrades().iter().map(|(_, ids)| ids.len()).collect::<Vec<_>>(), [1, 6, 6, 6, 6, 5]);
            assert!(!has_slid(lab));
        });
    }
}

#[test]
fn sliding_is_quicker_than_whole_batches_and_where_azure_refuses_it_no_slower() {
    let times = std::sync::Mutex::new(Vec::new());
    for (more, choice) in [(json!({}), ""), (json!({}), REFUSES_OVERLAP), (json!({ "pause": "PT1S" }), "")] {
        on(&MANUAL[..1], thirty(more), |lab, set| {
            lab.story(choice);
            times.lock().unwrap().push(seconds_to_ship(lab, set, "2.0.0"));
            let refusals = lab.world().requests_since(0).iter().filter(|request| request.status == 409).count();
            let is_told = |event: &vmss_emulator::Event| matches!(&event.kind, EventKind::Progress { event, .. } if event == "upgrading");
            let told = lab.world().events_since(0).into_iter().filter(is_told).count();
            assert_eq!(told, lab.upgrades().len(), "a refused order has no event");
            assert_eq!((set.running("2.0.0"), refusals), (30, usize::from(choice == REFUSES_OVERLAP)));
        });
    }
    let [sliding, refused, whole] = times.into_inner().unwrap()[..] else { panic!("a story is missing") };
    assert!(sliding * 10 < whole * 9 && refused <= whole, "{sliding} s, {refused} s and {whole} s");
}

#[test]
fn an_instance_that_does_not_come_up_while_others_slide_gets_its_second_try() {
    on(&MANUAL, thirty(json!({ "batch_percent": 10, "health_timeout": "PT3M" })), |lab, set| {
        let (set_id, mut has_struck) = (set.id(), false);
        lab.meddle(move |world, _| {
            let all = facts(world);
            let is_fresh = |it: &&InstanceFacts| it.upgrades == 1 && it.activity.is_some();
            if all.iter().filter(|it| it.upgrades > 0).count() >= 10
                && let Some(instance) = all.iter().find(is_fresh)
                && !std::mem::replace(&mut has_struck, true)
            {
                world.set_health(&set_id, &instance.instance_id, Some(Health::Unhealthy)).unwrap();
            }
            for cured in all.iter().filter(|it| it.reimages == 2) {
                world.set_health(&set_id, &cured.instance_id, None).unwrap();
            }
        });
        set.change(image("2.0.0")).converge();
        assert_eq!((set.healthy(), set.count(|each| each.reimages == 2)), (30, 1));
    });
}

#[test]
fn a_late_death_is_rolled_back_while_instances_are_sliding() {
    for choice in ["", REFUSES_OVERLAP] {
        on(&MANUAL, thirty(json!({})), |lab, set| {
            lab.story(choice);
            let said = set.change(image(LATE)).apply().fails_with("was rolled back").text();
            assert!(!said.contains("initializing") && !said.contains("HealthState/healthy"), "{said}");
            lab.rest();
            assert!((2..30).contains(&set.touched()));
            assert_eq!((set.running("1.0.0"), set.healthy()), (30, 30));
        });
    }
}
