//! With a `rollout` block, a green apply means a healthy fleet: on Flexible and Uniform sets, in every mode.

use serde_json::Value;
use vmss_emulator::digest;

use super::configuration::{BAD_IMAGE, FLEX, FLEX_GETS_CUSTOM_DATA, FOUR, LINUX, PASSWORD, WINDOWS};
use crate::harness::{Cli, Lab};

const NAMES: [&str; 4] = [FOUR[0].1, FOUR[1].1, FOUR[2].1, FOUR[3].1];

fn four_sets(cli: Cli, rollout: &str) -> Option<Lab> {
    let lab = Lab::new(cli)?;
    lab.declare(&FOUR);
    lab.add(&format!("rollout {{\n{rollout}\n}}"));
    lab.scenario(BAD_IMAGE);
    lab.apply();
    Some(lab)
}

#[test]
fn a_good_image_reaches_every_instance_within_the_budget() {
    // Without a soak, Azure moves the Rolling sets, in the smaller batches of their own policy.
    for (soak, most_at_once) in [("PT5M", [2, 2, 2, 2]), ("PT0S", [2, 1, 2, 1])] {
        let block = format!("batch_percent = 40\nmax_unhealthy_percent = 40\nsoak = {soak:?}");
        let Some(lab) = four_sets(Cli::Terraform, &block) else { return };
        lab.change("1.0.0", "2.0.0");
        assert_eq!(lab.most_at_once(NAMES, || lab.apply()), most_at_once);
        for name in NAMES {
            lab.expect_healthy_on(name, "2.0.0");
            assert_eq!(lab.each(name, |instance| instance.reimages), [1; 5], "{name}");
        }
        lab.expect_empty_plan();
    }
}

#[test]
fn a_bad_image_halts_at_the_first_batch_and_stays_pending_until_fixed() {
    let Some(lab) = four_sets(Cli::OpenTofu, "") else { return };
    lab.change("1.0.0", "6.6.6");
    let halted = lab.try_apply();
    halted.failed().says("stopped at batch 1 of 5").says("Instance 0 was still unhealthy");
    for (kind, name, _) in FOUR {
        halted.says(&format!("Rollout of {name:?} stopped"));
        assert_eq!(lab.running(name, "6.6.6"), 1, "{name}");
        assert_eq!(lab.attributes(&format!("{kind}.{name}"))["rollout_pending"], true);
    }
    lab.plan().exited(2).says("rollout_pending = true -> false").says("4 to change");

    lab.try_apply().failed();
    assert_eq!(NAMES.map(|name| lab.running(name, "6.6.6")), [1; 4], "a second try spreads nothing");

    lab.change("6.6.6", "2.0.0");
    lab.apply();
    NAMES.iter().for_each(|name| lab.expect_healthy_on(name, "2.0.0"));
    lab.expect_empty_plan();
}

#[test]
fn a_bad_image_is_rolled_back_and_the_change_stays_in_the_plan() {
    let Some(lab) = four_sets(Cli::Terraform, "on_failure = \"RollBack\"\ncanary_instances = 1") else { return };
    lab.change("1.0.0", "6.6.6");
    let output = lab.try_apply();
    assert_eq!(output.failed().stderr.matches("and was rolled back").count(), 4, "{}", output.stderr);
    for name in NAMES {
        lab.expect_healthy_on(name, "1.0.0");
        let untouched = lab.each(name, |instance| instance.reimages).into_iter().filter(|count| *count == 0);
        assert_eq!(untouched.count(), 4, "{name}");
    }
    lab.plan().exited(2).says("\"1.0.0\" -> \"6.6.6\"").says("4 to change");
    lab.change("6.6.6", "1.0.0");
    lab.expect_empty_plan();
}

#[test]
fn bad_custom_data_is_rolled_back_in_azure_and_in_state() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&FOUR);
    lab.add("rollout {\non_failure = \"RollBack\"\n}");
    lab.add_at("# os", "custom_data = \"Z29vZA==\"");
    lab.scenario(&format!("{FLEX_GETS_CUSTOM_DATA}[[unhealthy]]\nmodel_contains = \"YmFk\""));
    lab.apply();
    lab.change("Z29vZA==", "YmFk");
    lab.try_apply().failed().says("and was rolled back");
    for name in NAMES {
        lab.expect_healthy_on(name, "1.0.0");
        assert_eq!(lab.each(name, |each| each.secrets.custom_data.clone()), vec![Some(digest("Z29vZA==")); 5]);
    }
    lab.plan().exited(2).says("4 to change");
    lab.change("YmFk", "Z29vZA==");
    lab.expect_empty_plan();
}

#[test]
fn an_unhealthy_replacement_keeps_the_old_set() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&FOUR);
    lab.add("rollout {}\nlifecycle {\ncreate_before_destroy = true\n}");
    lab.scenario(BAD_IMAGE);
    lab.apply();
    lab.change("1.0.0", "6.6.6");
    NAMES.iter().for_each(|name| lab.change(&format!("= {name:?}"), &format!("= \"{name}-next\"")));
    lab.try_apply().failed();
    NAMES.iter().for_each(|name| lab.expect_healthy_on(name, "1.0.0"));

    lab.destroy();
    assert!(lab.emulator.with_world(|world| world.scale_sets().is_empty()), "state knew old and new alike");
}

#[test]
fn without_the_block_an_unhealthy_create_is_a_warning() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    lab.declare(&[FOUR[0]]);
    lab.change("1.0.0", "6.6.6");
    lab.scenario(BAD_IMAGE);
    lab.try_apply().ok().says("Warning: \"flex-manual\"").says("unhealthy");
    lab.expect_empty_plan();
}

#[test]
fn adding_the_block_shows_what_it_will_roll_and_rolls_it() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[FOUR[0]]);
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    lab.try_apply().ok().says("The 5 instances now running will not get the change");
    assert_eq!(lab.running("flex-manual", "2.0.0"), 0);
    lab.expect_empty_plan();

    lab.add("rollout {}");
    lab.try_apply().ok().says("5 of 5 instances do not have the latest model. This apply reimages 5 instances");
    lab.expect_healthy_on("flex-manual", "2.0.0");
    lab.expect_empty_plan();
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn custom_data_and_a_password_reach_running_instances_in_every_mode() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let more = [(FLEX, "flex-auto", "Automatic"), (LINUX, "linux-auto", "Automatic"), (WINDOWS, "windows", "Rolling")];
    let sets = [&FOUR[..], &more].concat();
    lab.declare(&sets);
    lab.add("rollout {}");
    lab.apply();
    lab.add_at("# os", "custom_data = \"bmV3\"");
    lab.apply();
    lab.change(PASSWORD, "Second-passw0rd");
    lab.apply();
    for (kind, name, _) in sets {
        let reimages = if kind == FLEX { 0 } else { 2 };
        let held = lab
            .each(name, |each| (each.secrets.custom_data.clone(), each.secrets.admin_password.clone(), each.reimages));
        assert_eq!(held, vec![(Some(digest("bmV3")), Some(digest("Second-passw0rd")), reimages); 5], "{name}");
    }
    lab.expect_empty_plan();
}

#[test]
fn automatic_os_upgrade_is_off_only_around_a_new_image_and_until_the_instances_share_one() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "web", "Rolling")]);
    lab.change("1.0.0", "latest");
    lab.add("automatic_os_upgrade_policy {\nenable_automatic_os_upgrade = true\ndisable_automatic_rollback = false\n}");
    lab.apply();
    let is_on = || -> Value {
        lab.model("web")["properties"]["upgradePolicy"]["automaticOSUpgradePolicy"]["enableAutomaticOSUpgrade"].clone()
    };
    for (from, to, scenario, code, patches, ends_on) in [
        ("D2s", "D4s", "", 0, 1, true),
        ("server", "second", "", 0, 3, true),
        ("second", "refused", "[[fault]]\nbody_contains = \"refused\"\nstatus = 400", 1, 3, true),
        ("refused", "broken", "[[unhealthy]]\nmodel_contains = \"broken\"", 1, 2, false),
        ("broken", "mended", "[[unhealthy]]\nmodel_contains = \"broken\"", 0, 2, true),
    ] {
        lab.scenario(scenario);
        lab.change(from, to);
        let writes = lab.writes_during(|| _ = lab.try_apply().exited(code));
        assert_eq!(writes.iter().filter(|write| write.method == "PATCH").count(), patches, "{to}: {writes:#?}");
        assert_eq!(is_on(), ends_on, "{to}");
    }
    lab.expect_empty_plan();
}
