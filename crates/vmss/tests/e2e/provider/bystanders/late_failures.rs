//! Bad images that a glance at the canary does not show: they fail now and then, late, in one zone, or on the sick.

use vmss_emulator::Health;

use super::story::{SETS, Story, autoscale, let_time_pass, running};
use crate::provider::configuration::{BAD_IMAGE, GATED};

#[test]
fn an_image_that_outlasts_the_soak_and_then_flaps_is_rolled_back() {
    for seconds_down in [60, 400] {
        let Some(lab) = running(10, GATED) else { return };
        lab.scenario(&format!(
            "[[flapping]]\nmodel_contains = '2.0.0'\nhealthy_seconds = 400\nunhealthy_seconds = {seconds_down}"
        ));
        lab.change("1.0.0", "2.0.0");
        for fate in Story::of_apply(&lab).fates() {
            fate.was_rolled_back().serves(10, "1.0.0");
        }
    }
}

#[test]
fn an_image_that_dies_late_in_the_last_zone_alone_is_rolled_back() {
    let Some(lab) = running(12, &format!("zones = [\"1\", \"2\", \"3\"]\n{GATED}")) else { return };
    lab.scenario("[[unhealthy]]\nmodel_contains = '2.0.0'\nafter = 240\nzone = '3'");
    lab.change("1.0.0", "2.0.0");
    for fate in Story::of_apply(&lab).fates() {
        fate.was_rolled_back().serves(12, "1.0.0");
    }
}

#[test]
fn a_bad_image_that_only_a_sick_instance_took_is_not_left_for_a_scale_out() {
    let Some(lab) = running(5, GATED) else { return };
    for set in SETS {
        let sick = lab.scale_set(set).instances[2].instance_id.clone();
        lab.emulator.with_world(|world| world.set_health(set, &sick, Some(Health::Unhealthy))).unwrap();
    }
    let_time_pass(&lab);
    lab.scenario(BAD_IMAGE);
    lab.change("1.0.0", "6.6.6");
    for fate in Story::of_apply(&lab).fates() {
        fate.was_rolled_back().disturbed(1).never_served_with_fewer_than(4);
    }

    autoscale(&lab, 10);
    for set in SETS {
        let serving = lab.each(set, |instance| instance.serving).into_iter().filter(|serves| *serves).count();
        assert_eq!((lab.running(set, "1.0.0"), serving), (10, 9), "{set}");
    }
}
