//! One change on several sets: a shared canary, and waves.

use serde_json::{Value as Json, json};
use vmss_emulator::{EventKind, Time};

use crate::estate::Estate;
use crate::fleets::*;
use crate::harness::{Lab, Run, Sent, UNKNOWN};
use crate::samples::{FLEX, LINUX, health_extension, id, minimal};

/// Each set has a name and what its block has besides a canary, a rollback and release 1.0.0.
fn estate<'a>(lab: &'a Lab, sets: &[(&str, Json)]) -> Estate<'a> {
    lab.story("");
    let declare = |(place, (name, more)): (usize, &(&str, Json))| {
        let kind = [LINUX, FLEX][place % 2];
        let own = json!({ "name": name, "instances": 3, "extension": [health_extension()] });
        lab.manage(kind, [own, gated_with(more.clone()), release("1.0.0")].into_iter().fold(minimal(kind), both))
    };
    let mut estate = Estate::new(lab, sets.iter().enumerate().map(declare).collect());
    all_pass(&estate.apply(1));
    estate
}

fn waves<'a>(lab: &'a Lab, bake: &str) -> Estate<'a> {
    let after = |pattern: &str| json!({ "after": [pattern], "bake": bake });
    estate(lab, &[("c", after("*/b?")), ("b1", after("samples/a")), ("b2", after("SAMPLES/A")), ("a", json!({}))])
}

fn release(version: &str) -> Json {
    both(image(version), json!({ "rollout": { "release": version } }))
}

#[track_caller]
fn all_pass(runs: &[Run]) {
    runs.iter().for_each(|run| _ = run.ok());
}

fn touched(estate: &Estate) -> Vec<usize> {
    estate.sets.iter().map(|set| set.touched()).collect()
}

impl Lab {
    /// When each write to this set arrived, since the event `first`.
    fn writes_to(&self, name: &str, first: u64) -> Vec<Time> {
        let set = id(&format!("Compute/virtualMachineScaleSets/{name}"));
        let is_its = |path: &str| path == set || path.starts_with(&format!("{set}/"));
        let time_of = |event: vmss_emulator::Event| match event.kind {
            EventKind::Request(request) if request.method != "GET" && is_its(&request.path) => Some(event.time),
            _ => None,
        };
        self.world().events_since(first).into_iter().filter_map(time_of).collect()
    }
}

#[test]
fn a_bad_image_on_many_sets_harms_one_instance() {
    for (slots, aliases, version) in [(10, 1, BAD), (2, 2, LATE), (1, 3, BAD)] {
        let lab = Lab::new();
        let mut estate = estate(&lab, &["a", "b", "c", "d"].map(|name| (name, json!({}))));
        estate.aliases = aliases;
        let first = lab.world().last_event();
        let runs = estate.change(&release(version)).apply(slots);
        assert_eq!(touched(&estate).iter().sum::<usize>(), 1);
        let canary = ["a", "b", "c", "d"][touched(&estate).iter().position(|count| *count == 1).unwrap()];
        for (run, name) in runs.iter().zip(["a", "b", "c", "d"]).filter(|(_, name)| *name != canary) {
            run.fails_with(&format!("It has failed on samples/{canary}")).says("Nothing was changed.");
            assert_eq!(lab.writes_to(name, first), []);
        }
        all_pass(&estate.change(&release("2.0.0")).apply(slots));
        assert!(estate.sets.iter().all(|set| set.running("2.0.0") == 3));
    }
}

#[test]
fn taking_back_a_killed_release_leaves_the_one_before_it_on_record() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &[("a", json!({}))]);
    let set = &mut estate.sets[0];
    set.change(release("2.0.0")).kill_apply(|_, sent| sent.path.ends_with("manualupgrade"));
    lab.rest();
    assert!(!set.change(release("1.0.0")).converge().text().contains("does not record"));
    set.change(json!({ "rollout": { "triggers": { "again": "1" } } })).plan().says("has finished release \"1.0.0\"");
}

#[test]
fn the_others_go_together_once_the_first_soak_has_passed() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &["a", "b", "c"].map(|name| (name, json!({}))));
    let first = lab.world().last_event();
    all_pass(&estate.change(&release("2.0.0")).apply(10));
    let mut spans = ["a", "b", "c"].map(|name| lab.writes_to(name, first)).map(|it| (it[0], it[it.len() - 1]));
    spans.sort();
    let [(began, ended), (second, _), (third, _)] = spans;
    assert!(second.since(began).as_secs() > 300 && third < ended, "{spans:?}");
}

#[test]
fn a_set_that_moves_no_instance_is_no_canary() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &["empty", "named", "a", "b"].map(|name| (name, json!({}))));
    estate.sets[0].change(json!({ "instances": 0 })).converge();
    estate.change(&release(BAD)).sets[1].change(image("1.0.0"));
    let runs = estate.apply(1);
    runs[1].ok().says("records release \"6.6.6\", and moves no instance");
    assert_eq!(touched(&estate), [0, 0, 1, 0]);
}

#[test]
fn a_set_under_way_starts_no_further_batch_and_ends_by_its_own_on_failure() {
    let lab = Lab::new();
    let slow = |on_failure| json!({ "pause": "PT30M", "on_failure": on_failure });
    let mut estate = estate(&lab, &[("a", slow("RollBack")), ("b", slow("Halt")), ("c", json!({}))]);
    estate.change(&release("2.0.0")).sets[2].change(image(BAD));
    let runs = estate.apply(10);
    runs[0].fails_with("Release \"2.0.0\" has failed on samples/c.").says("was rolled back");
    runs[1].fails_with("Release \"2.0.0\" has failed on samples/c.");
    assert_eq!(Vec::from_iter(estate.sets.iter().map(|set| set.running("2.0.0"))), [0, 2, 0]);
}

#[test]
fn an_estate_that_fits_the_slots_goes_wave_by_wave_in_one_apply() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT1H");
    estate.aliases = 2;
    let first = lab.world().last_event();
    let runs = estate.change(&release("2.0.0")).apply(4);
    all_pass(&runs);
    runs[0].says("until samples/b1 and samples/b2 have finished release \"2.0.0\" at least 1h ago, and are healthy");
    for (earlier, later) in [("a", "b1"), ("a", "b2"), ("b1", "c"), ("b2", "c")] {
        let bake = lab.writes_to(later, first)[0].since(*lab.writes_to(earlier, first).last().unwrap()).as_secs();
        assert!((3595..3900).contains(&bake), "{later} came {bake} s after {earlier}");
    }
    estate.sets.iter_mut().for_each(|set| _ = set.expect_empty_plan());
}

#[test]
fn with_too_few_slots_each_apply_finishes_a_wave_and_says_what_to_do() {
    for slots in [1, 3] {
        let lab = Lab::new();
        let mut estate = waves(&lab, "PT0S");
        estate.change(&release("2.0.0"));
        let runs = estate.apply(slots);
        runs[1].fails_with("where the release is not on record").says("-parallelism=4").says("Nothing was changed.");
        assert_eq!(touched(&estate), [0, 0, 0, 3]);
        estate.apply(slots);
        assert_eq!(touched(&estate)[1..], [3, 3, 3]);
        all_pass(&estate.apply(slots));
        assert_eq!(touched(&estate), [3; 4]);
    }
}

#[test]
fn a_later_wave_that_fails_names_the_sets_that_run_the_release() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    estate.change(&release("2.0.0")).sets[0].change(image(BAD));
    estate.apply(10)[0].fails_with("Release \"2.0.0\" already runs on samples/a, samples/b1 and samples/b2.");
}

#[test]
fn a_set_that_sickens_while_it_bakes_stops_the_next_wave_also_in_another_state() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT1H");
    lab.story("[[unhealthy]]\nmodel_contains = '2.0.0'\nafter = 3000");
    estate.change(&release("2.0.0")).apply_in_order(1, &[3])[3].ok();
    estate.sets[1].apply().fails_with("samples/a finished it, but is not healthy now").says("unhealthy");
    assert_eq!(touched(&estate), [0, 0, 0, 3]);
}

#[test]
fn an_instance_that_was_down_before_the_release_does_not_stop_the_next_wave() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &[("a", json!({ "max_unhealthy_percent": 70 })), ("b", json!({ "after": ["*/a"] }))]);
    estate.sets[0].sicken(1);
    all_pass(&estate.change(&release("2.0.0")).apply(10));
}

#[test]
fn a_bake_beyond_the_deadline_says_when_to_apply_again() {
    for (bake, timeouts) in [("P2D", Json::Null), ("PT3H", json!({ "update": "2h" }))] {
        let lab = Lab::new();
        let mut estate = waves(&lab, bake);
        estate.change(&both(release("2.0.0"), json!({ "timeouts": timeouts })));
        let seconds = lab.time(|| _ = estate.apply(10)[1].fails_with("It must bake on samples/a until 20"));
        assert!(seconds < 1800 && touched(&estate) == [0, 0, 0, 3], "{seconds} s");
        lab.world().advance(std::time::Duration::from_secs(2 * 86_400));
        estate.apply(10)[1].ok();
    }
}

#[test]
fn a_set_that_another_runner_is_at_work_on_is_waited_for_until_that_shows_no_life() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    estate.change(&release("2.0.0")).sets[3].kill_apply(|_, sent| sent.path.ends_with("/manualupgrade"));
    let seconds = lab.time(|| _ = estate.sets[1].apply().fails_with("Its runner may have died"));
    assert!((1200..1800).contains(&seconds), "{seconds} s");
    all_pass(&estate.apply(10));
}

#[test]
fn ctrl_c_ends_a_wait_at_once() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT5H");
    estate.change(&release("2.0.0")).apply_in_order(1, &[3]);
    let is_asked = |_: &vmss_emulator::World, sent: &Sent| sent.path.ends_with("/a");
    let seconds = lab.time(|| _ = estate.sets[1].interrupt_apply(is_asked).says("Nothing was changed."));
    assert!(seconds < 60, "{seconds} s");
}

#[test]
fn an_empty_set_that_is_interrupted_after_its_write_records_the_release_at_the_next_apply() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &[("a", json!({})), ("b", json!({ "after": ["*/a"] }))]);
    estate.sets[0].change(json!({ "instances": 0 })).apply().ok();
    let is_polled = |_: &vmss_emulator::World, sent: &Sent| sent.path.contains("/operations/");
    estate.change(&release("2.0.0")).sets[0].interrupt_apply(is_polled);
    all_pass(&estate.apply(10));
}

#[test]
fn a_later_wave_does_not_take_a_change_that_has_failed_under_the_same_release_name() {
    for is_one_apply in [true, false] {
        let lab = Lab::new();
        let mut estate = estate(&lab, &[("a", json!({})), ("b", json!({ "after": ["*/a"], "bake": "PT1H" }))]);
        estate.change(&release("2.0.0")).apply_in_order(1, &[0])[0].ok();
        estate.change(&image(BAD));
        if !is_one_apply {
            estate.apply_in_order(1, &[0])[0].fails_with("was rolled back");
        }
        let runs = estate.apply_in_order(2, if is_one_apply { &[0, 1] } else { &[1] });
        runs[1].fails_with("has failed").says("Nothing was changed.");
        assert_eq!(estate.sets[1].touched(), 0);

        all_pass(&estate.change(&image("2.0.0")).apply(2));
        assert!(estate.sets.iter().all(|set| set.running("2.0.0") == 3));
    }
}

#[test]
fn a_set_that_is_deleted_during_the_wait_leaves_the_word_to_the_rest_of_its_wave() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &[("a1", json!({})), ("a2", json!({})), ("b", json!({ "after": ["*/a?"] }))]);
    lab.meddle(|world, sent| {
        if sent.path.ends_with("/a1/manualupgrade") {
            world.arm("DELETE", &id("Compute/virtualMachineScaleSets/a2"), Json::Null);
        }
    });
    estate.change(&release("2.0.0")).apply_in_order(2, &[0, 2])[2].ok();
    assert_eq!(estate.sets[2].running("2.0.0"), 3);
}

#[test]
fn a_held_set_holds_the_waves_after_it() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    estate.change(&release("2.0.0")).sets[3].change(json!({ "rollout": { "hold_at_percent": 30 } }));
    estate.apply(10)[1].fails_with("where it is held");
    estate.sets[3].change(json!({ "rollout": { "hold_at_percent": null } }));
    all_pass(&estate.apply(10));
    assert_eq!(touched(&estate), [3; 4]);
}

#[test]
fn a_set_whose_release_alone_changes_keeps_its_place_in_the_order() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    estate.change(&release(BAD)).sets[1..3].iter_mut().for_each(|set| _ = set.change(image("1.0.0")));
    assert!(estate.apply(10).iter().all(Run::failed));
    estate.change(&release("2.0.0")).sets[1..3].iter_mut().for_each(|set| _ = set.change(image("1.0.0")));
    all_pass(&estate.apply(10));
    assert_eq!(touched(&estate), [3, 0, 0, 3]);
}

#[test]
fn a_change_under_an_unchanged_release_is_not_ordered() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT5H");
    let seconds = lab.time(|| _ = estate.sets[0].change(image("2.0.0")).converge().says("this change is not ordered"));
    assert!(seconds < 3600 && touched(&estate) == [3, 0, 0, 0]);
}

#[test]
fn a_release_that_a_set_has_gone_back_from_lets_no_wave_go_on() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    estate.change(&release("2.0.0")).apply_in_order(1, &[3]);
    estate.sets[3].change(image("1.0.0")).converge().says("does not record release \"2.0.0\"");
    estate.sets[3].change(json!({ "tags": { "team": "web" } })).converge();
    estate.sets[1].apply().fails_with("where the release is not on record");
}

#[test]
fn going_back_skips_the_waves() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT1H");
    all_pass(&estate.change(&release("2.0.0")).apply(10));
    let seconds = lab.time(|| all_pass(&estate.change(&release("1.0.0")).apply(1)));
    assert!(seconds < 3600 && estate.sets.iter().all(|set| set.running("1.0.0") == 3), "{seconds} s");
    estate.change(&release("2.0.0")).plan()[1].says("It writes nothing until samples/a has finished");
}

#[test]
fn a_policy_orders_sets_that_have_no_block() {
    let lab = Lab::new();
    let mut estate = estate(&lab, &["late", "early"].map(|name| (name, json!({}))));
    let block = |after: Json| json!({ "canary_instances": 1, "release": "two", "after": after });
    estate.policies =
        json!([{ "match": "*/early", "rollout": block(json!([])) }, { "rollout": block(json!(["*/early"])) }]);
    let first = lab.world().last_event();
    all_pass(&estate.change(&image("2.0.0")).change(&json!({ "rollout": null })).apply(10));
    assert!(lab.writes_to("late", first)[0] >= *lab.writes_to("early", first).last().unwrap());
}

#[test]
fn an_order_that_cannot_be_kept_is_an_error_at_plan() {
    let lab = Lab::new();
    let mut estate = waves(&lab, "PT0S");
    let after = |entry: &str| json!({ "rollout": { "after": [entry] } });
    estate.change(&release("2.0.0"));
    for nothing in ["*/z*", "nowhere/a", &id("Compute/virtualMachineScaleSets/z")] {
        estate.sets[3].change(after(nothing)).plan().fails_with("No scale set matches");
    }
    estate.sets[3].change(after("samples")).plan().fails_with("GROUP/NAME");
    estate.sets[3].change(after(&id("Compute/virtualMachineScaleSets/C")));
    estate.plan()[3].fails_with("samples/a waits for samples/c, which waits for samples/b1, which waits for samples/a");
    estate.sets[3].change(after("*/a")).converge();
    estate.sets[3].change(json!({ "rollout": { "release": UNKNOWN } })).plan().ok();
    estate.sets[3].change(json!({ "rollout": { "release": "x".repeat(65) } })).plan().fails_with("64 characters");
    estate.sets[3].change(json!({ "rollout": { "release": null } })).plan().fails_with("Give `release` one");
}
