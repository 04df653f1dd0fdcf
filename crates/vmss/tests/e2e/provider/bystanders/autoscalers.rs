//! An autoscaler owns the count, and changes it during a rollout or between two.

use super::story::{Story, autoscale, gated_with, running};
use crate::harness::Lab;
use crate::provider::configuration::{BAD_IMAGE, GATED};

/// Long enough that a quarter of an hour into the apply is surely inside it, however uneven the times are.
const LONG_SOAK: &str = "soak = \"PT30M\"";

fn autoscaled(arguments: &str) -> Option<Lab> {
    running(10, &format!("{arguments}\nlifecycle {{\nignore_changes = [instances]\n}}"))
}

fn new_image_with_a_scale_in_during_the_soak(lab: &Lab, capacity: usize) -> Story {
    lab.scenario(&format!("[[autoscale]]\nafter = 900\ncapacity = {capacity}"));
    lab.change("1.0.0", "2.0.0");
    Story::of(lab, || lab.spawn(&["apply", "-auto-approve"]).wait_amid_drift())
}

#[test]
fn a_change_whose_every_instance_is_scaled_in_during_the_soak_is_taken_back_as_untried() {
    let Some(lab) = autoscaled(&gated_with(LONG_SOAK)) else { return };
    for fate in new_image_with_a_scale_in_during_the_soak(&lab, 0).fates() {
        fate.was_rolled_back().serves(0, "1.0.0");
        fate.said.says("Nothing has tried the change");
    }
}

#[test]
fn a_change_to_an_empty_set_is_green_and_says_that_nothing_has_tried_it() {
    let Some(lab) = running(0, GATED) else { return };
    lab.change("1.0.0", "2.0.0");
    for fate in Story::of_apply(&lab).fates() {
        fate.is_green().expect(fate.after.image.ends_with("2.0.0"), "the new image in the model");
        fate.said.says("Warning: Nothing has tried the change");
    }
    lab.expect_empty_plan();
}

/// The oldest go first, so the two instances that the autoscaler keeps are the surge's.
#[test]
fn extra_instances_that_an_autoscaler_chose_to_keep_are_not_deleted() {
    let block = gated_with(&format!("surge_percent = 20\n{LONG_SOAK}"));
    let Some(lab) = autoscaled(&format!("scale_in {{\nrule = \"OldestVM\"\n}}\n{block}")) else { return };
    for fate in new_image_with_a_scale_in_during_the_soak(&lab, 2).fates() {
        fate.never_served_with_fewer_than(2).is_green().serves(2, "2.0.0");
    }
}

#[test]
fn a_scale_out_after_a_halted_surge_is_not_mistaken_for_that_surge() {
    let Some(lab) = autoscaled("rollout {\nsurge_percent = 20\n}") else { return };
    lab.scenario(BAD_IMAGE);
    lab.change("1.0.0", "6.6.6");
    for fate in Story::of_apply(&lab).fates() {
        fate.said.failed().says("stopped");
        fate.disturbed(0).expect(fate.after.capacity == 10, "the extra instances deleted");
    }

    autoscale(&lab, 14);
    lab.change("6.6.6", "2.0.0");
    for fate in Story::of_apply(&lab).fates() {
        fate.is_green().serves(14, "2.0.0");
        fate.said.never_says("killed");
    }
}
