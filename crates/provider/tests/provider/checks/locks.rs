use super::*;
use crate::fleets::{MANUAL, gated_with, image, on};

fn lock(lab: &Lab, scope: &str, level: &str) -> String {
    let lock = format!("{scope}/providers/Microsoft.Authorization/locks/keep");
    lab.arm("PUT", &lock, json!({ "properties": { "level": level } }));
    lock
}

fn group(name: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{name}")
}

#[test]
fn a_lock_against_deletion_stops_a_destroy_and_a_replacement_before_the_set_is_emptied() {
    for type_name in ON_LINUX {
        for scope in [format!("/subscriptions/{SUBSCRIPTION}"), group("SAMPLES"), String::new()] {
            let lab = Lab::new();
            let mut resource = lab.create(type_name, json!({}));
            let lock = lock(&lab, &if scope.is_empty() { resource.id() } else { scope }, "CanNotDelete");
            resource.change(json!({ "tags": { "still": "writable" } })).converge().is_silent();
            lab.take_requests();
            resource.destroy().fails_with("forbids deleting it");
            assert_eq!(lab.take_writes().len(), 0);
            resource.change(renamed()).expect_stop_before_writing("CanNotDelete lock");

            let plan = resource.plan();
            lab.arm("DELETE", &lock, Json::Null);
            resource.apply_plan(plan).ok();
        }
    }
}

#[test]
fn a_read_only_lock_on_the_new_group_stops_a_replacement_and_one_elsewhere_does_not() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, json!({}));
    lock(&lab, &group("samples2"), "ReadOnly");
    set.change(json!({ "instances": 3 })).converge().is_silent();
    set.change(json!({ "resource_group_name": "samples2" })).expect_stop_before_writing("forbids any write");
}

#[test]
fn a_lock_is_found_by_a_login_whose_rights_begin_at_the_group() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({}));
    lock(&lab, &group("samples"), "ReadOnly");
    let list = format!("{SUBSCRIPTION}/providers/Microsoft.Authorization/locks");
    lab.scenario(&format!("[[fault]]\npath_contains = '{list}'\nstatus = 403\ncode = 'AuthorizationFailed'"));
    set.change(image("2.0.0")).expect_stop_before_writing("ReadOnly lock");
}

#[test]
fn a_lock_against_deletion_is_a_doubt_for_a_surge_and_stops_the_removal_of_an_extension() {
    on(&MANUAL, gated_with(json!({ "surge_percent": 10 })), |lab, set| {
        let mut extension = lab.create(EXTENSION, json!({ "virtual_machine_scale_set_id": set.id() }));
        lock(lab, &set.id(), "CanNotDelete");
        set.change(image("2.0.0")).plan().ok().says("may keep its instances from being deleted");
        extension.destroy().fails_with("Nothing was deleted");
    });
}
