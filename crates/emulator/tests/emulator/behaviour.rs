//! The checks of `vmss doctor --trial`, on an emulator with its defaults and on ones that choose otherwise.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use vmss_arm::CancellationToken;
use vmss_emulator::{Emulator, Options};
use vmss_trial::Mode::{self, Flexible, Uniform};
use vmss_trial::{Check, Finding, GUESTS, Trial, Verdict, checks, table};

use crate::azure::scenario;
use crate::replay;

struct Run {
    emulator: Emulator,
    trial: Trial,
    findings: Vec<Finding>,
    took: Duration,
}

/// `toml` comes before the guests' rules, so it can have keys and tables.
async fn run(toml: &str, guests: &str, checks: &[Check]) -> Run {
    let scenario = scenario(&format!("throttle = true\n{toml}\n{guests}"));
    let emulator = Emulator::start(Options { scenario, ..Options::default() }).await.unwrap();
    let variables = BTreeMap::from_iter(emulator.environment());
    let environment = |name: &str| variables.get(name).cloned();
    let trial = Trial::prepare("West Europe", None, environment, CancellationToken::new()).await.unwrap();
    let began = emulator.with_world(|world| world.now());
    let findings = trial.run(checks, |_| {}).await.unwrap();
    let took = emulator.with_world(|world| world.now().since(began));
    Run { emulator, trial, findings, took }
}

fn check(name: &str, mode: Mode) -> Check {
    checks().into_iter().find(|check| check.name == name && check.mode == mode).unwrap()
}

#[tokio::test]
async fn every_assumption_holds_side_by_side_within_an_hour_and_the_quota() {
    // The trial takes half of this.
    let Run { emulator, trial, findings, took } = run("quota_cores = 64", GUESTS, &checks()).await;
    assert!(findings.iter().all(|finding| finding.verdict == Verdict::Held), "{}", table(&findings));
    assert!(trial.vms == 16 && took < Duration::from_secs(3600), "{took:?}");
    assert!(emulator.with_world(|world| world.scale_sets().is_empty()));
    // The tag is recent, so another trial would leave the group alone.
    let route = format!("/subscriptions/{}/resourceGroups/{}", trial.subscription, trial.group());
    let (group, now) = emulator.with_world(|world| (world.arm("GET", &route, Value::Null).document(), world.now()));
    let alive_at: jiff::Timestamp = group["tags"]["vmss-trial"].as_str().unwrap().parse().unwrap();
    assert!(now.0.abs_diff(alive_at.as_millisecond().unsigned_abs()) < 300_000, "{alive_at}");
    println!("{} checks took {took:?}.", findings.len());
}

async fn each_is_reported(mode: Mode, cases: &[(&str, &str)]) {
    for (choice, name) in cases {
        let key = choice.split([' ', '.']).nth(1).unwrap();
        let Run { findings, .. } = run(choice, GUESTS, &[check(name, mode)]).await;
        let said = table(&findings);
        let is_named = matches!(&findings[0].verdict, Verdict::Broken(breach) if breach.key == Some(key));
        assert!(is_named && said.contains(&format!("`{key}`")) && said.contains("For you: "), "{choice}: {said}");
    }
}

const ON_FLEXIBLE: [(&str, &str); 15] = [
    ("unknowns.flex_reports_latest_model = true", "lean_list"),
    ("unknowns.full_views_in_vm_lists = true", "own_view"),
    ("unknowns.upgrade_renews_profile_tag = true", "profile_time_tag"),
    ("unknowns.flex_upgrade_status = 'answered'", "upgrade_status"),
    ("unknowns.flex_upgrade_status = 'refused'", "upgrade_status"),
    ("unknowns.read_lag = 15", "lag"),
    ("unknowns.flex_reimage_brings_custom_data = true", "old_custom_data"),
    ("unknowns.stale_health = 40", "new_disk"),
    ("unknowns.flex_mode_can_change = false", "change_of_mode"),
    ("unknowns.any_write_rolls = true", "change_of_mode"),
    ("unknowns.os_upgrade_needs_one_image = false", "os_upgrade"),
    ("unknowns.later_write_preempts = true", "two_writes"),
    ("unknowns.actions_move_etag = true", "two_actions"),
    ("unknowns.repair_gap = 700", "successor"),
    ("timing.metric_delay = 1200", "labels"),
];

const ON_UNIFORM: [(&str, &str); 18] = [
    ("unknowns.actions_may_overlap = false", "two_actions"),
    ("unknowns.put_removes_omitted = true", "partial_writes"),
    ("unknowns.partial_patch_refused = true", "partial_writes"),
    ("unknowns.user_data_marks_stale = false", "going_back"),
    ("unknowns.revert_marks_current = false", "going_back"),
    ("unknowns.newest_first = true", "first_batch"),
    ("unknowns.faulted_rollout_fails_set = false", "first_batch"),
    ("unknowns.cancelled_rollout_succeeds = true", "cancelling"),
    ("unknowns.read_lag = 15", "lag"),
    ("unknowns.stale_health = 40", "new_custom_data"),
    ("unknowns.any_write_rolls = true", "change_of_mode"),
    ("unknowns.custom_data_marks_stale = false", "model_flag"),
    ("unknowns.os_upgrade_needs_one_image = false", "os_upgrade"),
    ("unknowns.operation_waits_for_rollout = false", "rolling_upgrade"),
    ("unknowns.later_write_preempts = true", "two_writes"),
    ("unknowns.actions_move_etag = true", "two_actions"),
    ("unknowns.repair_gap = 700", "successor"),
    ("timing.metric_delay = 1200", "labels"),
];

#[tokio::test]
async fn a_flexible_set_that_behaves_otherwise_is_reported_with_the_key() {
    each_is_reported(Flexible, &ON_FLEXIBLE).await;
}

#[tokio::test]
async fn a_uniform_set_that_behaves_otherwise_is_reported_with_the_key() {
    each_is_reported(Uniform, &ON_UNIFORM).await;
}

#[test]
fn the_manual_says_of_every_unknown_whether_it_is_tried() {
    let (tried, untried) = include_str!("../../../../docs/trial.md").split_once("It does not try").unwrap();
    let choices = ON_FLEXIBLE.iter().chain(&ON_UNIFORM);
    let flipped = BTreeSet::from_iter(choices.map(|(choice, _)| choice.split([' ', '.']).nth(1).unwrap()));
    let unknowns = serde_json::to_value(scenario("").unknowns).unwrap();
    for key in unknowns.as_object().unwrap().keys().map(String::as_str).chain(flipped.iter().copied()) {
        let is_named = [tried, untried].map(|part| part.contains(&format!("`{key}`")));
        assert_eq!(is_named, [flipped.contains(key), !flipped.contains(key)], "{key}");
    }
}

#[tokio::test]
async fn a_gate_that_lets_the_bad_change_through_or_stops_the_good_one_is_broken() {
    let sick_image = "[[unhealthy]]\nmodel_contains = 'jammy'";
    for (guests, name, expected) in [
        ("", "rollback", "the apply of a bad change fails"),
        (sick_image, "canary", "the apply of a good image succeeds"),
        (sick_image, "recreate", "the apply of a good image succeeds"),
    ] {
        let Run { findings, .. } = run("", guests, &[check(name, Uniform)]).await;
        let is_broken = matches!(&findings[0].verdict, Verdict::Broken(breach) if breach.claim == expected);
        assert!(is_broken, "{}", table(&findings));
    }
}

#[tokio::test]
async fn a_missing_right_or_a_small_quota_leaves_a_check_untried_and_the_others_run() {
    let toml = "quota_cores = 4\n[[fault]]\npath_contains = 'poweroff'\nstatus = 403\ncode = 'AuthorizationFailed'";
    let some = [check("lag", Uniform), check("canary", Flexible), check("only_the_named", Uniform)];
    let Run { findings, .. } = run(toml, GUESTS, &some).await;
    let says = |index: usize, text| matches!(&findings[index].verdict, Verdict::NotTried(why) if why.contains(text));
    let said = table(&findings);
    assert!(says(0, "AuthorizationFailed") && says(1, "the quota has room for 2"), "{said}");
    assert!(said.ends_with("1 held, 0 broken, 2 not tried."), "{said}");
}

#[tokio::test]
async fn saved_traffic_has_no_secrets_and_replays() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("traffic.json");
    for (name, status) in [("if_match", 412), ("old_custom_data", 202)] {
        run("", GUESTS, &[check(name, Flexible)]).await.trial.save_traffic(&file).unwrap();
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(text.contains("adminPassword") && !text.contains("deployer") && !text.contains("Aa1-"));
        let exchanges: Vec<Value> = serde_json::from_str(&text).unwrap();
        assert!(exchanges.iter().any(|exchange| exchange["status"] == status));
        let differences = replay::replay(replay::world_for(&exchanges), &exchanges);
        let differences: Vec<_> = differences.iter().map(|it| (&it.path, &it.detail)).collect();
        assert!(differences.is_empty(), "{differences:#?}");
    }
}
