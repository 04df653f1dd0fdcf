//! What replaces or deletes sick instances: automatic repairs with their gap, and a reaper.

use serde_json::json;
use vmss_emulator::Health;

use crate::azure::{Azure, uniform, web};
use crate::models::{at, image, only, with};

const REPAIRS: &str = "properties.automaticRepairsPolicy.enabled";

/// A set of three, at the moment when a repair's delete of instance 1 has ended.
fn in_the_gap(toml: &str) -> Azure {
    let mut azure = Azure::with(&format!("timing.spread = 0\n{toml}"), with(uniform(3), REPAIRS, true));
    azure.break_instance("web", "1").unwrap();
    azure.wait(621);
    azure
}

/// The capacity that a client reads, and the instances.
fn count(azure: &mut Azure) -> (u64, String) {
    (at(&azure.get(&web("")), "sku.capacity").as_u64().unwrap(), azure.those(|_| true))
}

#[test]
fn a_successor_appears_some_time_after_the_sick_instance_has_left() {
    let mut azure = in_the_gap("");
    azure.wait(223);
    assert_eq!(count(&mut azure), (3, "0 2".into()));
    azure.wait(1);
    assert_eq!(count(&mut azure), (3, "0 2 3".into()));
    assert_eq!(count(&mut in_the_gap("unknowns.repair_gap = 0")), (3, "0 2 3".into()));
}

#[test]
fn a_successor_keeps_its_place_in_the_capacity_and_is_the_first_to_go() {
    for (capacity, meanwhile, at_last) in [(4, "0 2 3", "0 2 3 4"), (3, "0 2", "0 2 3"), (2, "0 2", "0 2"), (0, "", "")]
    {
        for by_write in [true, false] {
            let mut azure = in_the_gap("");
            match by_write {
                true => drop(azure.start("PATCH", &web(""), only("sku.capacity", capacity))),
                false => azure.set_capacity("web", capacity).unwrap(),
            }
            azure.wait(200);
            assert_eq!(azure.those(|_| true), meanwhile);
            azure.wait(3600);
            assert_eq!(count(&mut azure), (capacity.into(), at_last.into()));
        }
    }
}

#[test]
fn a_successor_is_built_from_the_model_of_its_own_time() {
    let mut azure = in_the_gap("");
    azure.done("POST", &web("/delete"), json!({"instanceIds": ["0"]}));
    assert_eq!(count(&mut azure), (2, "2 3".into()));
    let mut azure = in_the_gap("");
    azure.patch(image("2.0.0"));
    assert_eq!(azure.those(|it| it.latest_model), "3");
}

#[test]
fn futile_repairs_never_end_and_settling_does_not_wait_for_them() {
    let mut azure = Azure::with("[[unhealthy]]", with(uniform(5), REPAIRS, true));
    azure.wait(24 * 3600);
    assert_eq!(at(&azure.get(&web("/instanceView")), "orchestrationServices.0.serviceState"), "Running");
    assert!(azure.facts().instances.iter().all(|it| it.instance_id.parse::<u32>().unwrap() > 100));
    let before = azure.now();
    azure.settle();
    assert_eq!(azure.now(), before);
}

#[test]
fn a_reaper_deletes_what_has_been_sick_without_a_break_and_spares_the_protected() {
    for (replaces, capacity, left) in [(false, 2, "0 2"), (true, 3, "0 2 3")] {
        let mut azure = Azure::with(&format!("timing.spread = 0\n[[reaper]]\nreplaces = {replaces}"), uniform(3));
        azure.protect("web", "2").unwrap();
        azure.break_instance("web", "2").unwrap();
        for health in [Some(Health::Unhealthy), None, Some(Health::Unknown)] {
            azure.set_health("web", "1", health).unwrap();
            azure.wait(59);
        }
        assert_eq!(azure.those(|it| it.activity.is_some()), "");
        azure.wait(1 + 21);
        assert_eq!(count(&mut azure), (capacity, left.into()));
    }
}

#[test]
fn a_reaper_leaves_other_sets_and_instances_that_are_off_or_being_worked_on() {
    let mut azure = Azure::with("[[unhealthy]]\n[[reaper]]\nset_contains = 'other'", uniform(1));
    azure.wait(3600);
    assert_eq!(azure.those(|_| true), "0");
    let mut azure = Azure::with("timing.reimage = 600\n[[reaper]]", uniform(2));
    azure.done("POST", &web("/deallocate"), json!({"instanceIds": ["0"]}));
    azure.done("POST", &web("/reimage"), json!({"instanceIds": ["1"]}));
    azure.wait(3600);
    assert_eq!(azure.those(|_| true), "0 1");
}

#[test]
fn a_reaper_that_never_waits_still_lets_time_pass() {
    let mut azure =
        Azure::with("timing.instant = true\n[[unhealthy]]\n[[reaper]]\nafter = 0\nreplaces = true", uniform(1));
    azure.wait(10);
    assert_eq!(count(&mut azure), (1, "10".into()));
}
