//! `vmss doctor --trial`, on the emulator. The emulator's own tests change each unknown that it covers.

use std::time::Duration;

use serde_json::Value;
use vmss_emulator::SUBSCRIPTION_ID;
use vmss_trial::GUESTS;

use crate::harness::{Cli, Lab, Output, Running, wait_until};

const ASKING: [&str; 4] = ["doctor", "--trial", "--location", "westeurope"];

fn start(lab: &Lab, more: &[&str]) -> Running {
    Running::start(lab.vmss_command(&ASKING).args(more).envs(lab.emulator.environment()))
}

fn trial(lab: &Lab, scenario: &str) -> Output {
    lab.scenario(&format!("{scenario}\n{GUESTS}"));
    start(lab, &["--yes"]).wait()
}

/// A trial that has begun to build sets, on a clock that is too slow for it to end, and the name of its group.
fn under_way(lab: &Lab) -> (Running, String) {
    lab.scenario(&format!("pace = 5\n{GUESTS}"));
    let (earlier, running) = (groups(lab), start(lab, &["--yes"]));
    let group = || groups(lab).into_iter().find(|name| !earlier.contains(name));
    let has_set = |name: String| lab.emulator.with_world(|it| it.scale_sets().iter().any(|set| set.id.contains(&name)));
    wait_until("the trial has a set", || group().is_some_and(has_set));
    (running, group().unwrap())
}

fn groups(lab: &Lab) -> Vec<String> {
    let route = format!("/subscriptions/{SUBSCRIPTION_ID}/resourcegroups");
    let list = lab.emulator.with_world(|world| world.arm("GET", &route, Value::Null).document());
    list["value"].as_array().unwrap().iter().map(|group| group["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_trial_writes_only_in_its_own_group_and_deletes_it() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let before = groups(&lab);
    let writes = lab.writes_during(|| {
        let all_held = format!("{} held, 0 broken, 0 not tried.", vmss_trial::checks().len());
        trial(&lab, "").ok().says("US dollars").says(&all_held).says("The group is deleted.").never_says("Aa1-");
    });
    let outside = Vec::from_iter(writes.iter().filter(|write| !write.path.contains("/resourceGroups/vmss-trial-")));
    assert!(writes.len() > 100 && outside.is_empty(), "{outside:#?}");
    assert_eq!(groups(&lab), before);
}

#[test]
fn a_broken_assumption_exits_3_with_its_meaning_and_the_traffic() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let output = trial(&lab, "quota_cores = 2\nunknowns.custom_data_marks_stale = false");
    output.exited(3).says("Set `custom_data_marks_stale`").says("For you: ").says("Seen: true").says(" 1 broken");
    let mut files = std::fs::read_dir(lab.dir()).unwrap().map(|entry| entry.unwrap().file_name());
    let traffic = lab.read(files.find(|name| name.to_string_lossy().starts_with("vmss-trial-")).unwrap());
    assert!(traffic.contains("latestModelApplied") && !traffic.contains("Aa1-") && !traffic.contains("Bearer"));
}

#[test]
fn nothing_is_written_without_agreement_room_or_a_location() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    assert!(lab.writes_during(|| _ = start(&lab, &["--yes"]).wait().failed().says("[[unhealthy]]")).is_empty());
    lab.scenario(GUESTS);
    let writes = lab.writes_during(|| {
        start(&lab, &[]).wait().exited(1).says("US dollars").says("Add --yes");
        trial(&lab, "quota_cores = 1").exited(1).says("has no room");
        lab.vmss(&["doctor", "--trial"]).exited(2).says("--location");
        lab.vmss(&["doctor", "--yes"]).exited(2).says("--trial");
    });
    assert!(writes.is_empty(), "{writes:#?}");
}

#[cfg(unix)]
#[test]
fn on_a_terminal_it_asks_and_a_trial_that_cannot_begin_leaves_nothing() {
    let (Some(lab), Some(python)) = (Lab::new(Cli::Terraform), crate::harness::peers::python()) else { return };
    let before = groups(&lab);
    lab.scenario(&format!(
        "[[fault]]\nmethod = 'PUT'\npath_contains = 'virtualNetworks'\nstatus = 403\ncode = 'Denied'\n{GUESTS}"
    ));
    let answer = |text: &str| {
        lab.write("answer", text);
        let on_a_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";
        let mut command = lab.command(&python);
        command.args(["-c", on_a_terminal, env!("CARGO_BIN_EXE_vmss")]).args(ASKING).envs(lab.emulator.environment());
        Running::with_stdin(&mut command, std::fs::File::open(lab.dir().join("answer")).unwrap().into()).wait()
    };
    assert!(lab.writes_during(|| _ = answer("\n").exited(1).says("Go on? [y/N]").says("declined")).is_empty());
    answer("y\n").exited(1).says("the trial could not begin: Denied").says("The group is deleted.");
    assert_eq!(groups(&lab), before);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_the_checks_and_deletes_the_group() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let before = groups(&lab);
    let (mut running, _) = under_way(&lab);
    running.interrupt();
    running.wait_for_stdout("not tried.");
    lab.scenario(GUESTS);
    running.wait().exited(1).says("Interrupted.").says("The group is deleted.");
    assert_eq!(groups(&lab), before);
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn the_next_trial_finds_the_group_of_a_killed_one_and_deletes_it_once_it_is_surely_left() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let before = groups(&lab);
    let kill_one = || {
        let (mut running, group) = under_way(&lab);
        running.kill();
        group
    };
    let old = kill_one();
    let recent = kill_one();
    assert!(groups(&lab).contains(&old), "a group that may be in use was deleted");
    let route = format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/{old}");
    let long_ago = jiff::Timestamp::now() - Duration::from_secs(3600);
    lab.arm("PATCH", &route, serde_json::json!({"tags": {"vmss-trial": long_ago}}));

    let output = trial(&lab, "");
    output.ok().says(&format!("an earlier trial left the group {old}"));
    output.says(&format!("the group {recent} is of a trial that is running"));
    lab.emulator.with_world(|world| world.settle());
    assert_eq!(groups(&lab), before);
}
