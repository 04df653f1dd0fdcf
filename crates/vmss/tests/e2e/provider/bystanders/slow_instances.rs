//! Instances that take long to boot, to report, to run an extension or to be let go.

use serde_json::json;

use super::story::{MINUTE, SETS, Story, agent, declared, gated_with, running};
use crate::provider::configuration::{GATED, HEALTH};

#[test]
fn an_image_that_boots_for_longer_than_the_health_timeout_arrives_within_its_grace_period() {
    let Some(lab) = declared(10, GATED) else { return };
    let patient = HEALTH
        .replace("\"1.0\"", "\"2.0\"")
        .replace("\"tcp\", port = 80", "\"http\", port = 80, requestPath = \"/healthz\", gracePeriod = 1200");
    lab.change(HEALTH, &patient);
    lab.scenario("[[slow_boot]]\nseconds = 720");
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    for fate in Story::of_apply(&lab).fates() {
        fate.is_green().never_served_with_fewer_than(8).serves(10, "2.0.0");
    }
}

/// A new size keeps the disk, and with it the extension's last good report. The canary dies four minutes after its
/// restart, but four probes a minute apart report that only once the five minutes of the soak are over.
#[test]
fn a_soak_allows_for_the_time_that_slow_probes_take_to_report_a_death() {
    let Some(lab) = declared(10, GATED) else { return };
    lab.change("port = 80", "port = 80, intervalInSeconds = 60, numberOfProbes = 4");
    lab.apply();
    lab.scenario("[[unhealthy]]\nmodel_contains = 'D4s'\nafter = 240");
    lab.change("D2s", "D4s");
    for fate in Story::of_apply(&lab).fates() {
        fate.was_rolled_back().disturbed(1).serves(10, "1.0.0");
        fate.expect(fate.after.size == "Standard_D2s_v5", "the previous size in the model");
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn an_extension_that_takes_ninety_minutes_on_one_instance_still_arrives() {
    let Some(lab) = running(10, &format!("{}\n{GATED}", agent("first"))) else { return };
    let slow = |set| {
        let instance = &lab.scale_set(set).instances[5].instance_id;
        format!(
            "[[slow_extension]]\nset_contains = 'Sets/{set}'\nextension_contains = 'second'\n\
             instance = '{instance}'\nseconds = 5400\n"
        )
    };
    lab.scenario(&SETS.map(slow).concat());
    lab.change("\"first\"", "\"second\"");
    for fate in Story::of_apply(&lab).fates() {
        fate.is_green().disturbed(10).serves(10, "1.0.0");
        fate.expect(fate.time_between("started", "finished") > 90 * MINUTE, "a wait for the slow instance");
    }
}

#[test]
fn an_extension_that_fails_only_after_ninety_minutes_is_rolled_back() {
    let Some(lab) = running(10, &format!("{}\n{GATED}", agent("first"))) else { return };
    lab.scenario(
        "[[slow_extension]]\nextension_contains = 'hangs'\nseconds = 5400\n\
         [[failing_extension]]\nextension_contains = 'hangs'",
    );
    lab.change("\"first\"", "\"hangs\"");
    for fate in Story::of_apply(&lab).fates() {
        fate.was_rolled_back().disturbed(1).serves(10, "1.0.0");
        fate.expect(!lab.model(fate.name).to_string().contains("hangs"), "the previous extension in the model");
    }
}

#[test]
fn a_protected_instance_gets_its_whole_wait_however_long_the_rollout_has_taken() {
    let block = gated_with("wait_for_protected = \"PT30M\"\nstage {\npercent = 50\nsoak = \"PT1H\"\n}");
    let Some(lab) = running(10, &block) else { return };
    for set in SETS {
        let instance = &lab.scale_set(set).instances[9].instance_id;
        let protection = json!({"properties": {"protectionPolicy": {"protectFromScaleSetActions": true}}});
        lab.arm("PUT", &format!("{}/virtualMachines/{instance}", lab.network.scale_set_id(set)), protection);
    }
    lab.change("1.0.0", "2.0.0");
    for fate in Story::of_apply(&lab).fates() {
        fate.is_green().disturbed(9);
        fate.expect(fate.time_between("started", "awaiting_protected") > 60 * MINUTE, "a wait that begins late");
        fate.expect(fate.time_between("awaiting_protected", "finished") >= 30 * MINUTE, "a wait of half an hour");
        fate.said.says("protected");
    }
}
