//! Fleets that exist already: import blocks, generated configuration, `terraform query`, and the actions.

use serde_json::json;
use vmss_emulator::UpgradeState;

use super::configuration::{FLEX, LEGACY, LINUX, WINDOWS, extension, set};
use super::legacy::legacy;
use super::machines::{machine, set_home, standby_pool};
use crate::harness::{Cli, Lab};

const EXTENSION: &str = "azurerm_virtual_machine_scale_set_extension";

/// Makes a resource of every type and forgets them. Gives each one's address and id.
fn every_type(lab: &Lab) -> Vec<(String, String)> {
    let all = [
        set(FLEX, "flex", "Rolling"),
        set(LINUX, "linux", "Rolling"),
        set(WINDOWS, "windows", "Manual"),
        legacy("legacy", LINUX),
        extension("agent", &format!("{LINUX}.linux")),
        standby_pool("flex"),
        machine(lab, "linux"),
        machine(lab, "windows"),
    ];
    lab.write("main.tf", &all.concat());
    set_home(lab, None);
    lab.apply();
    let state: serde_json::Value = serde_json::from_str(&lab.read("terraform.tfstate")).unwrap();
    std::fs::remove_file(lab.dir().join("terraform.tfstate")).unwrap();
    let text = |json: &serde_json::Value| json.as_str().unwrap().to_owned();
    let resources = state["resources"].as_array().unwrap();
    assert_eq!(resources.len(), vmss_model::resource_names().len());
    let entry = |each: &serde_json::Value| {
        (format!("{}.{}", text(&each["type"]), text(&each["name"])), text(&each["instances"][0]["attributes"]["id"]))
    };
    resources.iter().map(entry).collect()
}

#[track_caller]
fn expect_only_imports(lab: &Lab, count: usize) {
    let summary = format!("{count} imported, 0 added, 0 changed, 0 destroyed");
    let writes = lab.writes_during(|| _ = lab.try_apply().ok().says(&summary));
    assert!(writes.is_empty(), "{writes:?}");
    lab.expect_empty_plan();
}

#[test]
fn import_blocks_generate_a_configuration_that_plans_nothing() {
    for cli in Cli::BOTH {
        let Some(lab) = Lab::new(cli) else { continue };
        let all = every_type(&lab);
        let imports = all.iter().map(|(to, id)| format!("import {{\nprovider = vmss\nto = {to}\nid = {id:?}\n}}\n"));
        lab.write("main.tf", &imports.collect::<String>());
        let generated = lab.tf(&["plan", "-generate-config-out=generated.tf"]);
        if cli == Cli::Terraform {
            generated.ok();
        } else {
            // OpenTofu empties any set of blocks that could hold a secret. Omitted extensions are left as they are.
            lab.edit("generated.tf", "extension {} # sensitive", "");
        }
        expect_only_imports(&lab, all.len());
    }
}

#[test]
fn every_type_is_imported_by_identity() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let all = every_type(&lab);
    let before = ["flex", "linux", "windows", "legacy"].map(|name| lab.touched(name));
    let import = |(to, _): &(String, String)| {
        let (kind, name) = to.split_once('.').unwrap();
        let parent = if kind == EXTENSION { ", virtual_machine_scale_set_name = \"linux\"" } else { "" };
        format!("import {{\nto = {to}\nidentity = {{ name = {name:?}, resource_group_name = \"test\"{parent} }}\n}}\n")
    };
    lab.write("imports.tf", &all.iter().map(import).collect::<String>());
    // The six that have a password record it.
    lab.try_apply().ok().says("8 imported, 0 added, 6 changed, 0 destroyed");
    assert_eq!(["flex", "linux", "windows", "legacy"].map(|name| lab.touched(name)), before);
    lab.expect_empty_plan();
    let identity = &lab.state(&format!("{LEGACY}.legacy"))["instances"][0]["identity"];
    let subscription = vmss_emulator::SUBSCRIPTION_ID;
    assert_eq!(*identity, json!({"name": "legacy", "resource_group_name": "test", "subscription_id": subscription}));
}

#[test]
fn a_query_finds_each_kind_and_generates_a_configuration_that_plans_nothing() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    every_type(&lab);
    lab.write("main.tf", "");
    set_home(&lab, None);
    let kinds = vmss_model::resource_names().into_iter().filter(|kind| ![LEGACY, EXTENSION].contains(kind));
    let list = |(index, kind)| {
        let scope = if index % 2 == 0 { "config {\nresource_group_name = \"test\"\n}" } else { "" };
        format!("list {kind:?} \"all\" {{\nprovider = vmss\n{scope}\n}}\n")
    };
    lab.write("all.tfquery.hcl", &kinds.enumerate().map(list).collect::<String>());
    lab.tf(&["query", "-generate-config-out=generated.tf"]).ok().says("name=legacy");
    // The legacy set is found as the Linux set that it is.
    expect_only_imports(&lab, 7);
}

#[test]
fn the_actions_report_progress_and_touch_only_what_they_name() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "flex", "Manual"), (LINUX, "linux", "Rolling")]);
    let action = |name, set, more| {
        let id = lab.network.scale_set_id(set);
        format!("action \"vmss_{name}\" \"it\" {{\nconfig {{\nvirtual_machine_scale_set_id = {id:?}\n{more}\n}}\n}}\n")
    };
    let actions = [
        action("restart", "linux", "instance_ids = [\"1\", \"3\"]"),
        action("reimage", "linux", ""),
        action("upgrade", "flex", ""),
        action("cancel_upgrade", "linux", ""),
    ];
    lab.write("actions.tf", &actions.concat());
    lab.apply();
    let invoke = |name: &str| lab.tf(&["apply", "-auto-approve", &format!("-invoke=action.vmss_{name}.it")]);

    invoke("restart").ok().says("Waiting for the restart").says("The restart of instances 1 and 3 is done.");
    assert_eq!(lab.each("linux", |instance| instance.restarts), [0, 1, 0, 1, 0]);
    invoke("reimage").ok().says("Azure has begun to reimage");
    assert_eq!(lab.each("linux", |instance| instance.reimages), [1; 5]);

    let image = json!({"publisher": "Contoso", "offer": "web", "sku": "server", "version": "2.0.0"});
    let patch = json!({"properties": {"virtualMachineProfile": {"storageProfile": {"imageReference": image}}}});
    lab.arm("PATCH", &lab.network.scale_set_id("flex"), patch.clone());
    invoke("upgrade").ok().says("Azure has begun to upgrade");
    lab.expect_healthy_on("flex", "2.0.0");

    invoke("cancel_upgrade").ok().says("No rolling upgrade is running.");
    lab.emulator.with_world(|world| {
        world.arm("PATCH", &lab.network.scale_set_id("linux"), patch);
        world.advance(std::time::Duration::from_secs(5));
    });
    invoke("cancel_upgrade").ok().says("The rolling upgrade is cancelled.");
    assert_eq!(lab.scale_set("linux").upgrade.unwrap().state, UpgradeState::Cancelled);

    lab.edit("actions.tf", "\"3\"", "\"9\"");
    invoke("restart").failed().says("There is no instance \"9\"");
}
