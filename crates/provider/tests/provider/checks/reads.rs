use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use super::*;
use crate::harness::{Action, UNKNOWN};

const ROUTES: [&str; 4] = ["Microsoft.Compute/skus", "/usages", "/vmimage/", "/locks"];

fn faults(effect: &str) -> String {
    ROUTES.map(|route| format!("[[fault]]\npath_contains = '{route}'\n{effect}\n")).concat()
}

#[test]
fn reads_that_are_denied_missing_or_slow_are_one_warning_for_the_whole_plan() {
    let effects = [
        "status = 403\ncode = 'AuthorizationFailed'",
        "status = 404\ncode = 'NoRegisteredProviderFound'",
        "status = 500",
        "drop_request = true",
    ];
    for effect in effects {
        let lab = Lab::new();
        lab.scenario(&faults(effect));
        lab.wire.hangs.store(true, Ordering::Relaxed);
        let provider = lab.new_provider();
        let mut sets = ["a", "b"].map(|name| lab.draft(LINUX, [json!({ "name": name })]));
        let [first, second] = sets.each_ref().map(|set| set.plan_with(&provider));
        assert_eq!(first.ok().says("For the size").says("For locks").diagnostics.len(), 1, "{effect}");
        second.is_silent();
        sets[0].apply_plan(first).ok();
        sets[0].destroy().ok();
    }
}

#[test]
fn the_forecast_of_a_replacement_says_what_is_unchecked() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({}));
    assert!(!set.change(renamed()).plan().text().contains("Not checked"));
    let unchecked = |set: &mut Managed| {
        set.plan().diagnostics.into_iter().find(|it| it.summary.starts_with("Forecast")).unwrap().detail
    };
    assert!(unchecked(set.change(from_own(LINUX, UNKNOWN))).contains("Not checked for the new one: the image."));
    lab.scenario("[[fault]]\npath_contains = 'Microsoft.Compute/skus'\nstatus = 403");
    assert!(unchecked(set.change(json!({ "instances": 3 }))).contains("the image, the size and the quota."));
}

#[test]
fn a_plan_reads_each_thing_once_and_nothing_that_its_changes_do_not_concern() {
    let lab = Lab::new();
    lab.scenario("[timing]\ninstant = true");
    let mut sets: Vec<_> = (0..20).map(|n| lab.create(SETS[n % 2], json!({ "name": format!("set{n}") }))).collect();
    let mut asked = |change: &dyn Fn(&str) -> Json, action| {
        let provider = lab.new_provider();
        lab.take_requests();
        for set in &mut sets {
            set.change(change(set.resource.name)).plan_with(&provider).does(action);
        }
        let mut counts = BTreeMap::new();
        for sent in lab.take_requests().iter().filter(|sent| !sent.path.contains("/virtualMachine")) {
            *counts.entry(sent.path.rsplit('/').take(2).collect::<Vec<_>>().join(" of ")).or_insert(0) += 1;
        }
        json!(counts)
    };
    assert_eq!(asked(&|_| json!({}), Action::Nothing), json!({}));
    assert_eq!(
        asked(&|_| json!({ "tags": { "a": "b" } }), Action::Update),
        json!({ "locks of Microsoft.Authorization": 1 })
    );
    let everything = |kind: &str| {
        [sized(kind, "Standard_D4s_v5"), counting(kind, 3)].iter().fold(ubuntu(kind, "server", "2.0.0"), patched)
    };
    let once = json!({
        "locks of Microsoft.Authorization": 1, "skus of Microsoft.Compute": 1, "usages of westeurope": 1, "usages of net": 1, "2.0.0 of versions": 1,
    });
    assert_eq!(asked(&everything, Action::Update), once);
}

#[test]
fn a_name_cannot_change_the_route_that_is_read() {
    let lab = Lab::new();
    let plan = lab.draft(LINUX, [from_marketplace(LINUX, ["../../x", "a?b", "c#d", "1"])]).plan();
    plan.ok().says("cannot be part of a resource id");
    assert!(!lab.take_requests().iter().any(|sent| sent.path.contains("publishers")));
}
