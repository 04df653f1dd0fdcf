//! Instances that Azure failed to create or found no room for, and the ways on from there.

use serde_json::{Value as Json, json};
use vmss_emulator::{Power, digest};

use crate::harness::{Action, Lab, Managed};
use crate::samples::{FLEX, LINUX, minimal, patched, rolling};

const NO_ROOM: &str = "[[allocation_failure]]";

/// Linux and Flexible sets, Manual and Rolling, with and without the block.
fn every_way() -> impl Iterator<Item = (&'static str, Json)> {
    let modes = [LINUX, FLEX].into_iter().flat_map(|kind| [(kind, json!({})), (kind, rolling(kind))]);
    modes.flat_map(|(kind, mode)| {
        [Json::Null, json!({ "require_health": false })]
            .map(|rollout| (kind, patched(mode.clone(), &json!({ "rollout": rollout }))))
    })
}

fn power_and_reimages(set: &Managed) -> Vec<(Power, u32)> {
    set.fleet().instances.iter().map(|each| (each.power, each.reimages)).collect()
}

#[test]
fn a_failed_scale_out_is_finished_by_the_next_apply_which_moves_no_other_instance() {
    let faults = [NO_ROOM, "[[fault]]\nmethod = 'PATCH'\nfail_operation = 'InternalExecutionError'"];
    for (fault, gated) in faults.into_iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        let lab = Lab::new();
        let mut set = lab.create(LINUX, json!({ "overprovision": false, "rollout": gated.then(|| json!({})) }));
        if !gated {
            // This leaves the running instances off the latest model, which is no reason to reimage them.
            set.change(json!({ "network_interface": { "dns_servers": ["10.0.0.9"] } })).converge();
        }
        lab.scenario(fault);
        set.change(json!({ "instances": 4, "max_disruption": "None" })).apply().fails_with("Azure accepted the change");
        lab.scenario("");
        set.converge();
        assert_eq!(power_and_reimages(&set), [(Power::Running, 0); 4], "{fault} {gated}");
    }
}

#[test]
fn a_set_whose_create_failed_gets_its_instances_once_it_is_untainted() {
    let lab = Lab::new();
    lab.scenario("[[fault]]\nmethod = 'PUT'\ntimes = 1\nfail_operation = 'InternalExecutionError'");
    let mut set = lab.manage(LINUX, minimal(LINUX));
    set.apply().fails_with("InternalExecutionError");
    set.converge().does(Action::Update);
    assert_eq!(set.fleet().instances.len(), 2);
}

#[test]
fn a_failed_scale_out_can_be_reverted_while_there_is_still_no_room() {
    for (kind, start) in every_way() {
        let lab = Lab::new();
        let mut set = lab.create(kind, start.clone());
        lab.scenario(NO_ROOM);
        set.change(json!({ "instances": 4 })).apply().fails_with("AllocationFailed");
        set.apply().says("to be started: 2 instances").fails_with("Azure failed to start instance");
        set.change(json!({ "instances": 2 })).converge();
        assert_eq!(power_and_reimages(&set), [(Power::Running, 0); 2], "{kind} {start}");
    }
}

#[test]
fn a_size_for_which_there_is_no_room_can_be_reverted() {
    for (kind, start) in every_way() {
        let lab = Lab::new();
        let mut set = lab.create(kind, start.clone());
        let size = if kind == FLEX { "sku_name" } else { "sku" };
        lab.scenario(&format!("{NO_ROOM}\nsize_contains = 'D4s'"));
        set.change(json!({ "instances": 3, size: "Standard_D4s_v5" })).apply().fails_with("Azure");
        set.change(json!({ size: "Standard_D2s_v5" })).converge();
        let seen: Vec<_> = set.fleet().instances.into_iter().map(|each| (each.power, each.size)).collect();
        assert_eq!(seen, vec![(Power::Running, "Standard_D2s_v5".to_owned()); 3], "{kind} {start}");
    }
}

#[test]
fn a_change_whose_scale_out_failed_is_finished_once_there_is_room() {
    for mode in [json!({}), rolling(LINUX)] {
        let lab = Lab::new();
        let mut set = lab
            .create(LINUX, patched(mode, &json!({ "rollout": { "on_failure": "RollBack", "require_health": false } })));
        lab.scenario(NO_ROOM);
        set.change(json!({ "instances": 3, "custom_data": "dHdv" })).apply().fails_with("AllocationFailed");
        lab.scenario("");
        set.converge();
        let has_data = |each: &vmss_emulator::InstanceFacts| each.secrets.custom_data == Some(digest("dHdv"));
        assert!(set.fleet().instances.iter().all(|each| each.power == Power::Running && has_data(each)));
    }
}

#[test]
fn a_count_is_not_rolled_back_and_the_error_says_so() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({ "rollout": { "on_failure": "RollBack" } }));
    lab.scenario(NO_ROOM);
    set.change(json!({ "instances": 3 })).apply().fails_with("no part of this change can be taken back");
}

#[test]
fn with_the_block_a_scale_out_that_failed_after_a_kill_shows_in_the_plan() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, json!({ "rollout": {} }));
    let before = set.stored.clone();
    lab.scenario(NO_ROOM);
    set.change(json!({ "instances": 4 })).apply().fails_with("AllocationFailed");
    set.stored = before;
    lab.scenario("");
    set.converge().says("to be started: 2 instances");
    assert_eq!(power_and_reimages(&set), [(Power::Running, 0); 4]);
}
