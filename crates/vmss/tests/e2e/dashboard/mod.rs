//! The dashboard in real Chromium. Set `VMSS_SCREENSHOTS` to a folder to see what the tests saw.
#![cfg(unix)]

mod browser;

use std::time::Duration;

use serde_json::{Value, json};
use vmss_emulator::Pace;

use crate::harness::{Cli, Lab, wait_until};
use crate::provider::configuration::{BAD_IMAGE, GATED, LINUX};
use browser::Browser;

/// An emulator whose clock moves only when the test moves it, and its dashboard.
fn open() -> Option<(Lab, Browser)> {
    let mut browser = Browser::start()?;
    let lab = Lab::new(Cli::Terraform)?;
    lab.scenario("pace = 0");
    browser.open(&lab.emulator.dashboard_url());
    browser.wait_for_text("No scale sets yet");
    Some((lab, browser))
}

fn image(version: &str) -> Value {
    json!({"imageReference": {"publisher": "contoso", "offer": "shop", "sku": "web", "version": version}})
}

fn create(lab: &Lab, name: &str, capacity: u32, version: &str) {
    let mut storage = image(version);
    storage["osDisk"] = json!({"createOption": "FromImage"});
    let address = json!({"subnet": {"id": lab.network.subnet_id}});
    let health = json!({"publisher": "Microsoft.ManagedServices", "type": "ApplicationHealthLinux", "typeHandlerVersion": "1.0", "settings": {"protocol": "tcp", "port": 80}});
    let set = json!({
        "location": "westeurope", "zones": ["1", "2", "3"],
        "sku": {"name": "Standard_D2s_v5", "capacity": capacity},
        "properties": {
            "orchestrationMode": "Uniform", "overprovision": false, "singlePlacementGroup": false,
            "upgradePolicy": {"mode": "Rolling", "rollingUpgradePolicy": {"maxBatchInstancePercent": 15, "pauseTimeBetweenBatches": "PT20S"}},
            "virtualMachineProfile": {
                "osProfile": {"computerNamePrefix": name, "adminUsername": "azureuser", "adminPassword": "Correct-Horse-7"},
                "storageProfile": storage,
                "networkProfile": {"networkInterfaceConfigurations": [{"name": "nic", "properties": {
                    "primary": true, "ipConfigurations": [{"name": "ip", "properties": address}],
                }}]},
                "extensionProfile": {"extensions": [{"name": "health", "properties": health}]},
            },
        },
    });
    lab.arm("PUT", &lab.network.scale_set_id(name), set);
}

/// Starts a rolling upgrade and runs it for some emulated seconds. Returns the write's status.
fn roll(lab: &Lab, name: &str, version: &str, seconds: u64) -> u16 {
    let change = json!({"properties": {"virtualMachineProfile": {"storageProfile": image(version)}}});
    lab.emulator.with_world(|world| {
        let status = world.arm("PATCH", &lab.network.scale_set_id(name), change).status;
        world.advance(Duration::from_secs(seconds));
        status
    })
}

fn expect_tiles_to_match(lab: &Lab, browser: &mut Browser) {
    let sets = lab.emulator.with_world(|world| world.scale_sets());
    let instances = || sets.iter().flat_map(|set| &set.instances);
    let upgraded = instances().filter(|instance| instance.revision == 2).count();
    let busy = instances().filter(|instance| instance.activity.is_some()).count();
    assert!(upgraded > 0 && upgraded < instances().count() && busy > 0, "not in mid-rollout");
    browser.wait_for_count(".zone .tile", instances().count());
    browser.wait_for_count(".zone .tile[title*='model 2']", upgraded);
    browser.wait_for_count(".zone .busy[title*='in progress']", busy);
}

#[test]
fn it_follows_rollouts_live() {
    let Some((lab, mut browser)) = open() else { return };
    create(&lab, "web", 30, "1.4.0");
    create(&lab, "worker", 9, "3.0.2");
    browser.wait_for_count(".zone .tile", 39);
    browser.wait_for_text("Zone 3 · 10 instances");

    lab.scenario("pace = 0\n[[unhealthy]]\nmodel_contains = \"3.1.0\"");
    roll(&lab, "worker", "3.1.0", 1200);
    browser.wait_for_text("Rolling upgrade halted, batch 1");
    browser.wait_for_count(".zone .unhealthy[title$=unhealthy]", 1);
    roll(&lab, "web", "1.5.0", 345);
    expect_tiles_to_match(&lab, &mut browser);
    browser.wait_for_text("PATCH virtualMachineScaleSets/web → 200");
    browser.wait_for_text("batch 2: 4 instances");
    browser.wait_for_count(".track .running", 1);
    browser.screenshot("light");
    browser.prefer_dark();
    browser.screenshot("dashboard");

    browser.resize(400, 800);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.screenshot("narrow");

    lab.emulator.with_world(|world| world.settle());
    browser.wait_for_text("Rolling upgrade completed");
    drop(lab);
    browser.wait_for_text("The emulator has stopped");
}

#[test]
fn its_controls_break_an_instance_inject_a_fault_and_set_the_pace() {
    let Some((lab, mut browser)) = open() else { return };
    create(&lab, "web", 3, "1.0.0");
    browser.wait_for_count(".zone .tile", 3);
    browser.click(".zone .tile");
    browser.click("#break");
    browser.wait_for_count(".zone .unhealthy", 1);
    browser.screenshot("controls");
    browser.click("#restore");
    browser.wait_for_count(".zone .unhealthy", 0);

    browser.click("#fault button");
    browser.wait_for_text("status=429");
    assert_eq!(roll(&lab, "web", "2.0.0", 0), 429);
    browser.wait_for_text("(fault)");
    browser.click("#clear-faults");
    browser.wait_for_count("#faults li", 0);

    browser.choose("#pace", "60");
    wait_until("the pace changes", || lab.emulator.with_world(|world| world.scenario().pace == Pace::Scaled(60.0)));
}

#[test]
fn a_thousand_instances_fit_on_one_screen() {
    let Some((lab, mut browser)) = open() else { return };
    create(&lab, "web", 1000, "1.0.0");
    roll(&lab, "web", "2.0.0", 345);
    expect_tiles_to_match(&lab, &mut browser);
    browser.wait_for_text("batch 2: 150 instances");
    browser.screenshot("thousand");
    let fits = "document.querySelector('.zones').getBoundingClientRect().bottom <= innerHeight";
    assert_eq!(browser.evaluate(fits), true);
}

#[test]
fn names_stay_text_and_nothing_shows_without_the_key() {
    let Some((lab, mut browser)) = open() else { return };
    let markup = "<img src=x onerror=alert(1)>";
    create(&lab, "web", 1, markup);
    browser.wait_for_text(&format!("Latest: shop web {markup}"));
    browser.wait_for_count("img", 0);
    assert_eq!(browser.evaluate("document.body.innerHTML.includes('Correct-Horse')"), false);

    browser.evaluate("location.hash = ''");
    browser.wait_for_text("lacks the emulator's key");
    browser.wait_for_count(".zone .tile", 0);
}

#[test]
fn it_shows_the_progress_of_the_providers_own_rollout() {
    let Some((lab, mut browser)) = open() else { return };
    lab.scenario(BAD_IMAGE);
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(GATED);
    lab.apply();
    lab.change("1.0.0", "6.6.6");
    lab.try_apply().failed();
    browser.wait_for_text("Rollout: rolled back, with 5 of 5 on the previous model");
    browser.wait_for_text("batch 1 of 5: upgrading instance 0");
    browser.screenshot("progress");
}
