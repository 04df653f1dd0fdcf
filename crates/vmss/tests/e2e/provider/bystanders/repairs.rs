//! Something deletes or replaces the instances that a bad image makes ill, and so removes the evidence against it.

use super::story::{MINUTE, Story, gated_with, running, said_of};
use crate::provider::configuration::{BAD_IMAGE, GATED};

const REPAIR: &str = "automatic_instance_repair {\nenabled = true\ngrace_period = \"PT10M\"\n}";
/// By default a successor appears minutes after the repaired instance has gone. It may also appear at once.
const REPAIR_GAPS: [&str; 2] = ["", "[unknowns]\nrepair_gap = 0\nrepair_rounds = 3"];

fn bad_image(arguments: &str, scenario: &str) -> Option<Story> {
    let lab = running(10, arguments)?;
    lab.scenario(&format!("{BAD_IMAGE}{scenario}"));
    lab.change("1.0.0", "6.6.6");
    Some(Story::of_apply(&lab))
}

#[test]
fn a_canary_that_is_deleted_while_ill_condemns_the_change() {
    let Some(story) = bad_image(GATED, "[[reaper]]") else { return };
    for fate in story.fates() {
        fate.was_rolled_back().disturbed(1).never_served_with_fewer_than(9).serves(9, "1.0.0");
    }
}

#[test]
fn a_canary_that_is_replaced_while_ill_condemns_the_change_and_its_successor_goes_back_too() {
    let Some(story) = bad_image(GATED, "[[reaper]]\nreplaces = true") else { return };
    for fate in story.fates() {
        fate.was_rolled_back().disturbed(1).never_served_with_fewer_than(9).serves(10, "1.0.0");
    }
}

#[test]
fn automatic_repair_does_not_delay_the_verdict() {
    for story in REPAIR_GAPS.iter().filter_map(|gap| bad_image(&format!("{REPAIR}\n{GATED}"), gap)) {
        for fate in story.fates() {
            fate.was_rolled_back().disturbed(1).never_served_with_fewer_than(9).serves(10, "1.0.0");
            let time = fate.time_between("awaiting_health", "failed");
            fate.expect(time < 12 * MINUTE, "a verdict after about the ten minutes of health_timeout");
        }
    }
}

/// The timeout is longer than the grace period, so that the repair surely comes first.
#[test]
fn an_extra_instance_that_is_repaired_does_not_stay() {
    let arguments = format!("{REPAIR}\n{}", gated_with("surge_percent = 20\nhealth_timeout = \"PT30M\""));
    for story in REPAIR_GAPS.iter().filter_map(|gap| bad_image(&arguments, gap)) {
        for fate in story.fates() {
            fate.was_rolled_back().disturbed(0).never_served_with_fewer_than(10).serves(10, "1.0.0");
        }
    }
}

/// Only a Uniform set shows whether its repairs are suspended.
#[test]
fn a_plan_warns_while_repairs_are_suspended() {
    let Some(lab) = running(10, &format!("{REPAIR}\nrollout {{\ncanary_instances = 1\n}}")) else { return };
    lab.scenario(&format!("{BAD_IMAGE}[unknowns]\nrepair_rounds = 2"));
    lab.change("1.0.0", "6.6.6");
    lab.try_apply().failed();
    lab.emulator.with_world(|world| world.advance(180 * MINUTE));
    said_of(lab.plan().exited(2), "linux").says("Warning: Automatic repairs of").says("are suspended");
}
