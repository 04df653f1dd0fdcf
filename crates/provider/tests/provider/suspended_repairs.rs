//! The warning that Azure has suspended a gated set's automatic repairs.

use serde_json::{Value as Json, json};

use crate::fleets::*;
use crate::harness::{Lab, Managed};

fn repairing(enabled: bool) -> Json {
    json!({ "automatic_instance_repair": { "enabled": enabled } })
}

fn order(set: &Managed, action: &str) {
    let body = json!({ "serviceName": "AutomaticRepairs", "action": action });
    set.lab.arm("POST", &format!("{}/setOrchestrationServiceState", set.id()), body);
}

fn views_read(lab: &Lab, work: impl FnOnce()) -> usize {
    lab.take_requests();
    work();
    lab.take_requests().iter().filter(|sent| sent.path.ends_with("/web/instanceView")).count()
}

#[test]
fn every_plan_warns_until_repairs_are_resumed() {
    on(&MANUAL[..1], both(gated(), repairing(true)), |lab, set| {
        assert_eq!(views_read(lab, || _ = set.expect_empty_plan().is_silent()), 1);
        order(set, "Suspend");
        set.expect_empty_plan()
            .says("Warning: Automatic repairs of \"web\"")
            .says("az vmss set-orchestration-service-state --subscription ")
            .says("--name web --service-name AutomaticRepairs --action Resume");
        set.change(image("2.0.0")).converge().says("are suspended");
        order(set, "Resume");
        set.expect_empty_plan().is_silent();
    });
}

#[test]
fn a_read_that_is_denied_or_keeps_failing_does_not_fail_the_plan() {
    on(&MANUAL[..1], both(gated(), repairing(true)), |lab, set| {
        order(set, "Suspend");
        for status in [403, 500] {
            lab.story(&format!("[[fault]]\npath_contains = '/web/instanceView'\nstatus = {status}\ntimes = 1000"));
            assert!(views_read(lab, || _ = set.expect_empty_plan().is_silent()) > 0);
        }
    });
}

#[test]
fn other_sets_pay_no_request_for_it() {
    for (kind, start) in [
        (MANUAL[0], repairing(true)),
        (MANUAL[0], gated()),
        (MANUAL[0], both(gated(), repairing(false))),
        (MANUAL[1], both(gated(), repairing(true))),
    ] {
        on(&[kind], start, |lab, set| assert_eq!(views_read(lab, || _ = set.expect_empty_plan()), 0));
    }
}
