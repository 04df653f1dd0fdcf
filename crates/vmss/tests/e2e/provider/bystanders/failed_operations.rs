//! Azure fails an operation, for a reason that may be older than the change or have nothing to do with it.

use vmss_emulator::digest;

use super::story::{SETS, Story, agent, declared, running};
use crate::provider::configuration::{FLEX_GETS_CUSTOM_DATA, GATED};

const BROKEN_AGENT: &str = "[[failing_extension]]\nextension_contains = 'broken'\n";
/// The keys of `[unknowns]` for an Azure that holds on to an instance's failure, as by default, and one that does not.
const MEMORIES: [&str; 2] = ["", "failed_provisioning_stays = false\nwrite_fails_with_instance_error = false\n"];

#[test]
fn a_fix_goes_on_though_its_write_ends_with_an_instances_old_error() {
    for memory in MEMORIES {
        let Some(lab) = running(10, &format!("{}\nrollout {{\ncanary_instances = 1\n}}", agent("first"))) else {
            return;
        };
        lab.scenario(&format!("{BROKEN_AGENT}[unknowns]\n{memory}"));
        lab.change("\"first\"", "\"broken\"");
        lab.try_apply().failed();

        lab.change("\"broken\"", "\"mended\"");
        lab.change("canary_instances = 1", "canary_instances = 1\non_failure = \"RollBack\"");
        for fate in Story::of_apply(&lab).fates() {
            fate.is_green().disturbed(10).serves(10, "1.0.0");
            fate.expect(fate.after.instances.iter().all(|it| it.failure.is_none()), "no failed instance");
        }
        lab.expect_empty_plan();
    }
}

/// `Z29vZA==` is "good" in base64, and `YmFk` is "bad".
#[test]
fn a_rollback_reimages_the_instance_whose_provisioning_bad_custom_data_has_failed() {
    for memory in MEMORIES {
        let Some(lab) = declared(10, &GATED.replace("rollout {", "rollout {\nmethod = \"InPlace\"")) else { return };
        lab.add_at("# os", "custom_data = \"Z29vZA==\"");
        lab.scenario(&format!("{FLEX_GETS_CUSTOM_DATA}{memory}[[failing_provisioning]]\nmodel_contains = 'YmFk'"));
        lab.apply();
        lab.change("Z29vZA==", "YmFk");
        for fate in Story::of_apply(&lab).fates() {
            fate.was_rolled_back().disturbed(1).serves(10, "1.0.0");
            let good = Some(digest("Z29vZA=="));
            fate.expect(fate.after.instances.iter().all(|it| it.secrets.custom_data == good), "the old custom data");
        }
    }
}

/// Four batches go well, and give seven instances the new image.
fn good_image_whose_fifth_upgrade_fails(times: &str) -> Option<Story> {
    let lab = running(10, GATED)?;
    let fault = |set| {
        format!(
            "[[fault]]\npath_contains = '/{set}/manualupgrade'\nskip = 4\n{times}\n\
             fail_operation = 'InternalExecutionError'\n"
        )
    };
    // With even times each batch is one request, so the fifth request is the fifth batch's.
    lab.scenario(&format!("timing.spread = 0\n{}", SETS.map(fault).concat()));
    lab.change("1.0.0", "2.0.0");
    let mut story = None;
    let writes = lab.writes_during(|| story = Some(Story::of_apply(&lab)));
    assert!(writes.iter().filter(|write| write.faulted).count() >= SETS.len(), "{writes:#?}");
    story
}

#[test]
fn an_operation_that_fails_once_among_healthy_instances_is_sent_again() {
    let Some(story) = good_image_whose_fifth_upgrade_fails("times = 1") else { return };
    for fate in story.fates() {
        fate.is_green().never_served_with_fewer_than(8).serves(10, "2.0.0");
    }
}

#[test]
fn an_operation_that_keeps_failing_among_healthy_instances_halts_and_rolls_nothing_back() {
    let Some(story) = good_image_whose_fifth_upgrade_fails("") else { return };
    for fate in story.fates() {
        let moved = fate.after.instances.iter().filter(|it| it.serving && it.image.ends_with("2.0.0")).count();
        fate.expect(moved == 7 && fate.after.image.ends_with("2.0.0"), "the new image kept where it has arrived");
        fate.said.failed().says("stopped at batch 5").says("InternalExecutionError").never_says("was rolled back");
    }
}

/// A join token has expired, say, so the script fails only on new instances.
#[test]
fn without_a_block_the_retry_of_a_failed_scale_out_says_what_remains() {
    let Some(lab) = running(2, &agent("broken")) else { return };
    lab.scenario(BROKEN_AGENT);
    lab.change("instances = 2", "instances = 4");
    lab.try_apply().failed();
    for fate in Story::of_apply(&lab).fates() {
        let failed = fate.after.instances.iter().filter(|it| it.failure.is_some()).count();
        fate.expect(failed == 2, "two failed instances");
        fate.said.failed().says("Not healthy now: 2 instances. The last change is unfinished").says("Error: ");
    }
}
