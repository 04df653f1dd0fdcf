//! Private data of format 1 opens whole. Every member has a default, so a loss would be silent.

use serde_json::{Value as Json, json};
use vmss_provider::Private;

use crate::fleets::*;
use crate::harness::{Action, Lab, Managed};
use crate::samples::{LINUX, LINUX_VM};

/// Replaces the set's private data with these members of format 1, beside the memory that it has.
fn stored_as(set: &mut Managed, members: Json) {
    let memory = serde_json::from_slice::<Json>(&set.stored.private.to_bytes()).unwrap()["vmss"]["memory"].take();
    let old = json!({ "vmss": both(json!({ "format": 1, "memory": memory }), members) });
    set.stored.private = Private::open(old.to_string().as_bytes(), set.resource, &set.stored.state).unwrap();
}

fn reimages(set: &Managed) -> Vec<u32> {
    set.fleet().instances.iter().map(|each| each.reimages).collect()
}

#[test]
fn every_member_of_format_1_is_kept() {
    let lab = Lab::new();
    let set = lab.create(LINUX, json!({}));
    let stored = include_bytes!("../fixtures/private-format-1.json");
    let read = |bytes: &[u8]| serde_json::from_slice::<Json>(bytes).unwrap();
    let (old, new) = (read(stored), read(&Private::open(stored, set.resource, &set.stored.state).unwrap().to_bytes()));
    assert_eq!((&new["schema_version"], &new["vmss"]["memory"]), (&old["schema_version"], &old["vmss"]["memory"]));
    let ledger = &new["vmss"]["history"]["ledger"];
    assert_eq!(ledger["change"], json!({ "state": "Due", "as_azurerm": true, "os_upgrade_owed": true }));
    let those = |has: &dyn Fn(&Json) -> bool| {
        ledger["instances"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(_, it)| has(it))
            .map(|(id, _)| id.as_str())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (those(&|it| it["start_owed"] == true), those(&|it| it["disk"] == "Other")),
        (vec!["0", "2"], vec!["2", "3", "4"])
    );
}

#[test]
fn the_reimages_that_format_1_owed_are_paid_and_no_others() {
    let image = "canonical:ubuntu-24_04-lts:server:1.0.0";
    let known = json!({ "Newcomers": { "known": ["0", "1", "2"] } });
    for (members, expected) in [
        (json!({}), [0; 4]),
        (json!({ "pending": { "owed": { "1": image, "2": "an earlier image" } } }), [0, 1, 0, 0]),
        (json!({ "pending": { "owed": { "1": image }, "unlisted": known } }), [0, 1, 0, 1]),
        (json!({ "pending": { "unlisted": "Everyone", "reimaging": ["0"] } }), [0, 1, 1, 1]),
        (json!({ "outdated_disks": true }), [1; 4]),
        (json!({ "undelivered": { "3": image } }), [0, 0, 0, 1]),
    ] {
        on(&MANUAL[..1], both(halting(), json!({ "instances": 4 })), |lab, set| {
            lab.story("custom_data_marks_stale = false");
            let profile = json!({ "osProfile": { "customData": "bmV3" } });
            lab.arm("PATCH", &set.id(), json!({ "properties": { "virtualMachineProfile": profile } }));
            stored_as(set, members.clone());
            set.converge();
            assert_eq!(reimages(set), expected, "{members}");
        });
    }
}

#[test]
fn a_rollout_that_format_1_left_halted_resumes_and_rolls_back() {
    on(&[MANUAL, ROLLING].concat(), halting(), |_, set| {
        let healthy = set.stored.state.to_json();
        set.change(image(BAD)).apply().fails_with("stopped");
        stored_as(set, json!({ "pending": {}, "healthy": healthy }));
        set.change(gated()).apply().fails_with("was rolled back");
        assert_eq!((set.running("1.0.0"), set.touched(), set.healthy()), (10, 2, 10));
    });
}

#[test]
fn a_vm_that_format_1_left_stopped_is_started() {
    let lab = Lab::new();
    let mut vm = lab.create(LINUX_VM, json!({}));
    lab.arm("POST", &format!("{}/deallocate", vm.id()), Json::Null);
    stored_as(&mut vm, json!({ "stopped": ["web"] }));
    vm.converge().does(Action::Update).says("was left deallocated");
}
