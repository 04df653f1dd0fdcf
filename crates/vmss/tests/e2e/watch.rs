//! `vmss watch`, of a set and of a command.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Cli, Lab, Running};
use crate::provider::configuration::{BAD_IMAGE, FLEX, GATED, HEALTH, LINUX};

fn fleet() -> Option<Lab> {
    let lab = Lab::new(Cli::Terraform)?;
    let ip = json!({"name": "ip", "properties": {"subnet": {"id": lab.network.subnet_id}}});
    let set = json!({
        "location": "westeurope",
        "zones": ["1", "2"],
        "sku": {"name": "Standard_D2s_v5", "capacity": 2},
        "properties": {"overprovision": false, "upgradePolicy": {"mode": "Manual"}, "virtualMachineProfile": {
            "osProfile": {"computerNamePrefix": "web", "adminUsername": "ops", "adminPassword": "Passw0rd-1234"},
            "storageProfile": {
                "imageReference": {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "1.0.0"},
                "osDisk": {"createOption": "FromImage"},
            },
            "networkProfile": {"networkInterfaceConfigurations": [{"name": "nic", "properties": {"primary": true, "ipConfigurations": [ip]}}]},
        }},
    });
    lab.arm("PUT", &lab.network.scale_set_id("web"), set);
    Some(lab)
}

#[test]
fn watch_prints_each_change_and_neither_writes_nor_moves_the_clock() {
    let Some(lab) = fleet() else { return };
    let id = lab.network.scale_set_id("web");
    let now = || lab.emulator.with_world(|world| world.now());
    lab.scenario("[[fault]]\nmethod = \"GET\"\nstatus = 429\nretry_after = 1\ntimes = 1");
    let (real, before) = (Instant::now(), now());
    let mut watch = Running::start(lab.vmss_command(&["watch", &id]).envs(lab.emulator.environment()));
    let writes = lab.writes_during(|| watch.wait_for_stdout("2 of 2 on the latest model; 2 running"));
    assert!(writes.is_empty());
    // The clock also follows real time; a jump would put it a second ahead.
    assert!(now().since(before) < real.elapsed() + Duration::from_millis(500));

    lab.arm("PATCH", &id, json!({"sku": {"name": "Standard_D4s_v5", "capacity": 2}}));
    watch.wait_for_stdout("web_1 (zone 2): stale, running");
    lab.arm("DELETE", &id, json!(null));
    watch.wait().ok().says("\"web\" has been deleted.");
}

#[test]
fn watch_once_prints_json_and_names_what_is_wrong() {
    let Some(lab) = fleet() else { return };
    let id = lab.network.scale_set_id("web");
    let group = id.split('/').nth(4).unwrap().to_uppercase();
    let seen = lab.vmss(&["watch", &format!("{group}/web"), "--once", "--json"]).ok().json();
    assert_eq!((&seen["summary"]["current"], &seen["instances"][1]["zone"]), (&json!(2), &json!("2")));
    lab.vmss(&["watch", &format!("{group}/api")]).exited(1).says("there is no scale set \"api\"");
    lab.vmss(&["watch", "web"]).exited(1).says("Give RESOURCE_GROUP/NAME");
}

#[test]
fn an_instance_that_lacks_the_sets_health_extension_is_running_and_not_healthy() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let sets = [(FLEX, "flex", "Manual"), (LINUX, "linux", "Manual")];
    lab.declare(&sets);
    lab.features("roll_instances_when_required = false");
    lab.change(HEALTH, "");
    lab.apply();
    lab.add(HEALTH);
    lab.change("instances           = 5", "instances = 6");
    lab.apply();
    lab.calm();
    for (_, name, _) in sets {
        let id = lab.network.scale_set_id(name);
        let watched = lab.vmss(&["watch", &id, "--once"]);
        watched.ok().says("1 healthy, 5 running with no health source");
        assert_eq!(watched.stdout.matches(", running\n").count(), 5, "{}", watched.stdout);
        let seen = lab.vmss(&["watch", &id, "--once", "--json"]).json();
        let judged = seen["instances"].as_array().unwrap().iter().filter(|it| it["has_health_source"] == true);
        assert_eq!(judged.count(), 1, "{seen}");
    }
}

/// A gated set whose image is about to change, and the program to apply it with.
fn changing_to(version: &str) -> Option<(Lab, String)> {
    let lab = Lab::new(Cli::Terraform)?;
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(GATED);
    lab.scenario(BAD_IMAGE);
    lab.apply();
    lab.change("1.0.0", version);
    let cli = lab.cli.to_str().unwrap().to_owned();
    Some((lab, cli))
}

#[test]
fn watching_an_apply_prints_a_line_for_each_event_beside_terraforms_own() {
    let Some((lab, cli)) = changing_to("2.0.0") else { return };
    let watched = lab.vmss(&["watch", "--", &cli, "apply", "-auto-approve"]);
    watched.ok().says("Apply complete!").says("/web: batch 1 of 5: soaking for 5m");
    assert_eq!(watched.stdout.matches("/web: batch 3 of 5: upgrading instance 2\n").count(), 1, "{}", watched.stdout);
    assert!(!watched.stdout.contains('\x1b'));
    lab.vmss(&["watch", "--", "no-such-program"]).exited(127);
}

#[test]
fn with_json_stdout_is_nothing_but_events_and_the_exit_code_is_the_commands() {
    let Some((lab, cli)) = changing_to("6.6.6") else { return };
    let watched = lab.vmss(&["watch", "--json", "--", &cli, "apply", "-auto-approve"]);
    assert!(watched.exited(1).stderr.contains("Modifying..."));
    let events: Vec<Value> = watched.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let told = |event: &Value| format!("{}:{}", event["direction"].as_str().unwrap(), event["event"].as_str().unwrap());
    assert_eq!(
        events.iter().map(told).collect::<Vec<_>>().join(" "),
        "forward:started forward:writing forward:upgrading forward:awaiting_health forward:failed \
         rollback:writing rollback:upgrading rollback:awaiting_health rollback:rolled_back"
    );
    let facts = ["format", "id", "batch", "batches", "instances"].map(|name| events[2][name].clone());
    assert_eq!(facts, [json!(1), json!(lab.network.scale_set_id("web")), json!(1), json!(5), json!(["0"])]);
}

/// A new size keeps the disk, so the second try of the one instance that it fails on is a restart.
#[test]
fn a_second_try_shows_as_a_restart_of_that_instance() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(&format!("zones = [\"1\", \"2\", \"3\"]\n{GATED}"));
    lab.apply();
    lab.scenario("[[unhealthy]]\nmodel_contains = 'D4s'\nzone = '3'");
    lab.change("D2s", "D4s");
    let watched = lab.vmss(&["watch", "--json", "--", lab.cli.to_str().unwrap(), "apply", "-auto-approve"]);
    let events = watched.failed().stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let restarts: Vec<Value> = events.filter(|event| event["event"] == "restarting").collect();
    assert_eq!(restarts.len(), 1, "{}", watched.stdout);
    assert_eq!(restarts[0]["instances"], json!(["2"]));
    assert!(restarts[0]["message"].as_str().unwrap().ends_with("restarting instance 2"), "{}", restarts[0]);
}

#[test]
fn a_model_that_azure_refuses_is_on_no_instance() {
    let Some((lab, cli)) = changing_to("2.0.0") else { return };
    lab.scenario("[[fault]]\nbody_contains = \"2.0.0\"\nstatus = 400");
    let watched = lab.vmss(&["watch", "--", &cli, "apply", "-auto-approve"]);
    watched.failed().says("/web: halted, with 0 of 5 on the new model");
}

#[test]
#[cfg(unix)]
fn in_a_terminal_it_draws_a_bar_and_terraform_can_still_ask() {
    let Some((lab, cli)) = changing_to("2.0.0") else { return };
    let Some(python) = crate::harness::peers::python() else { return };
    let in_terminal = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) >> 8)";
    let mut command = lab.command("sh");
    command.args(["-c", r#"echo yes | "$@""#, "sh", python.to_str().unwrap(), "-c", in_terminal]);
    command.args([env!("CARGO_BIN_EXE_vmss"), "watch", "--", &cli, "apply"]);
    let shown = Running::start(command.envs(lab.emulator.environment()).env("TF_INPUT", "1")).wait();
    shown.ok().says("Enter a value").says("Apply complete!").says(&"█".repeat(20)).says("5/5 finished");
}
