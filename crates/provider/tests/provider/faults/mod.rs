//! No fault loses anything: every request of every command, struck by every kind of fault.

mod stories;
mod strike;
mod trial;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde_json::json;
use vmss_emulator::World;

use crate::harness::{Lab, Sent};
use crate::samples::{FLEX, LEGACY, LINUX, LINUX_VM, STANDBY_POOL};
use stories::Story;
use strike::{FAULTS, Fault};
use trial::Reference;

/// Whether the struck command still succeeded, or `None` if an invariant broke, which it prints.
fn attempt(story: &Story, reference: &Reference, at: usize, fault: Fault) -> Option<bool> {
    let outcome = catch_unwind(|| trial::strike(story, reference, at, fault)).ok();
    if outcome.is_none() {
        eprintln!("BROKEN: {} with {fault:?} at request {at}, {}", story.name(), reference.requests[at]);
    }
    outcome
}

#[test]
fn a_seeded_sample_of_the_sweep_loses_nothing() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for story in stories::all() {
        let reference = trial::reference(&story);
        // Writes are few among the requests, and most at risk.
        let writes: Vec<_> = (0..reference.requests.len()).filter(|at| reference.is_write(*at)).collect();
        for at in writes.choose(&mut rng).copied().into_iter().chain([rng.random_range(0..reference.requests.len())]) {
            let faults: Vec<_> = FAULTS.into_iter().filter(|fault| reference.admits(&story, at, *fault)).collect();
            assert!(attempt(&story, &reference, at, *faults.choose(&mut rng).unwrap()).is_some());
        }
    }
}

#[test]
fn the_hardest_cases_of_the_whole_sweep_lose_nothing() {
    for (name, request, fault) in [
        ("linux_virtual_machine_scale_set/scale-out", "PATCH", Fault::FailedOperation),
        ("linux_virtual_machine_scale_set/one-at-a-time", "/manualupgrade", Fault::Killed),
        ("orchestrated_virtual_machine_scale_set/surge", "/delete", Fault::Cancelled),
        ("orchestrated_virtual_machine_scale_set/count-after-canary", "/manualupgrade", Fault::LockedOut),
        ("linux_virtual_machine_scale_set/deallocated", "/deallocate", Fault::Killed),
        ("virtual_machine_scale_set_extension/delete", "DELETE", Fault::FailedOperation),
    ] {
        let story = stories::all().into_iter().find(|story| story.name() == name).unwrap();
        let reference = trial::reference(&story);
        let at = reference.requests.iter().position(|sent| sent.contains(request)).unwrap();
        assert_eq!(attempt(&story, &reference, at, fault), Some(false), "{name}");
    }
}

/// `SWEEP` narrows it to the stories whose names begin with that text. It prints a tally for each type.
#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn the_whole_sweep_loses_nothing() {
    let only = std::env::var("SWEEP").unwrap_or_default();
    let mut table = BTreeMap::<&str, [usize; 6]>::new();
    for story in stories::all().into_iter().filter(|story| story.name().starts_with(&only)) {
        let counts = sweep(&story);
        for row in [story.kind, "total"] {
            table.entry(row).or_default().iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }
    println!("| Type | Stories | Requests | Faults | Ridden out | Finished by one more command | Broke a check |");
    for (kind, counts) in &table {
        println!("| {kind} | {} |", counts.map(|count| count.to_string()).join(" | "));
    }
    assert_eq!(table["total"][5], 0);
}

/// One row of that table.
fn sweep(story: &Story) -> [usize; 6] {
    let reference = trial::reference(story);
    let requests = reference.requests.len();
    let outcomes: Vec<_> = (0..requests)
        .into_par_iter()
        .flat_map(|at| FAULTS.map(|fault| (at, fault)))
        .filter(|(at, fault)| reference.admits(story, *at, *fault))
        .map(|(at, fault)| attempt(story, &reference, at, fault))
        .collect();
    eprintln!("{}: {requests} requests", story.name());
    let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count();
    [1, requests, outcomes.len(), count(Some(true)), count(Some(false)), count(None)]
}

#[test]
fn throttling_that_lasts_minutes_is_ridden_out() {
    const MINUTE: &str = "[[fault]]\nstatus = 429\nretry_after = 60";
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({ "rollout": { "require_health": false } }));
    // Four minutes before the write, and twenty in the middle of the rollout.
    lab.scenario(&format!("{MINUTE}\ntimes = 4\n{MINUTE}\npath_contains = \"manualupgrade\"\nskip = 1\ntimes = 20"));
    let before = lab.world().last_event();
    set.change(json!({ "source_image_reference": { "version": "2.0.0" } })).converge();

    let throttled = lab.world().requests_since(before).iter().filter(|request| request.status == 429).count();
    assert_eq!(throttled, 24);
    assert!(set.fleet().instances.iter().all(|instance| instance.image.ends_with("2.0.0") && instance.reimages == 1));
}

/// Has another writer's PATCH land between the provider's read and its first write.
fn race(lab: &Lab, id: String, patch: serde_json::Value) {
    let mut patch = Some(patch);
    lab.meddle(move |world: &mut World, sent: &Sent| {
        if let Some(patch) = patch.take_if(|_| sent.method != "GET") {
            assert!(world.arm("PATCH", &id, patch).status < 300);
            world.settle();
        }
    });
}

#[test]
fn of_two_concurrent_writes_to_one_property_the_second_fails_and_overwrites_nothing() {
    for kind in [FLEX, LINUX, LEGACY, LINUX_VM] {
        let lab = Lab::new();
        let mut resource = lab.create(kind, json!({ "tags": { "owner": "nobody" } }));
        race(&lab, resource.id(), json!({ "tags": { "owner": "first" } }));
        resource.change(json!({ "tags": { "owner": "second" } })).apply().fails_with("Someone else changed tags");
        assert_eq!(resource.model()["tags"]["owner"], "first", "{kind}");
        assert_eq!(resource.stored.state.get("tags").get("owner").text(), "first", "{kind}");
    }
}

#[test]
fn concurrent_writes_to_different_properties_both_land() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, json!({ "instances": null, "initial_instances": 2 }));
    race(&lab, set.id(), json!({ "sku": { "capacity": 4 } }));
    let plan = set.change(json!({ "sku_name": "Standard_D4s_v5" })).plan();
    let applied = lab.provider.apply(set.resource, set.stored.state.clone(), plan.planned, &vmss_model::Value::Null);
    assert!(!lab.runtime.block_on(applied).diagnostics.iter().any(vmss_model::Diagnostic::is_error));
    assert_eq!((set.fleet().capacity, set.fleet().size.as_str()), (4, "Standard_D4s_v5"));
}

#[test]
fn only_a_real_404_drops_a_resource_from_state() {
    let lab = Lab::new();
    crate::samples::parents(STANDBY_POOL).into_iter().for_each(|set| _ = lab.create(FLEX, set));
    for kind in [LINUX, LINUX_VM, STANDBY_POOL] {
        let mut resource = lab.create(kind, json!({}));
        let others =
            ["status = 404\ncode = \"SubscriptionNotFound\"", "status = 403", "status = 500", "garble_reply = true"];
        for fault in others {
            lab.scenario(&format!("[[fault]]\n{fault}"));
            assert!(resource.plan().failed() && !resource.stored.state.is_null(), "{kind} with {fault}");
        }
        lab.scenario("");
        lab.arm("DELETE", &resource.id(), json!(null));
        assert!(resource.refresh().is_empty() && resource.stored.state.is_null(), "{kind}");
    }
}
