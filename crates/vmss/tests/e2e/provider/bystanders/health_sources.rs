//! Sets whose instances report no health yet. Their silence is not sickness, and excuses no change.

use super::story::{SETS, Story, declared, said_of};
use crate::harness::Lab;
use crate::provider::configuration::{BAD_IMAGE, FLEX, GATED, HEALTH, LINUX, extension};

fn without_a_source(arguments: &str) -> Option<Lab> {
    let lab = declared(10, arguments)?;
    lab.change(HEALTH, "");
    Some(lab)
}

#[track_caller]
fn expect_one_harmed_and_rolled_back(lab: &Lab) {
    for fate in Story::of_apply(lab).fates() {
        fate.disturbed(1).never_served_with_fewer_than(9).was_rolled_back().serves(10, "1.0.0");
        fate.said.never_says("down before this change");
    }
}

#[test]
fn a_bad_image_that_comes_with_the_first_health_extension_harms_one_instance() {
    let Some(lab) = without_a_source(GATED) else { return };
    lab.apply();
    lab.scenario(BAD_IMAGE);
    lab.add(HEALTH);
    lab.change("1.0.0", "6.6.6");
    expect_one_harmed_and_rolled_back(&lab);
}

#[test]
fn a_first_health_extension_with_the_wrong_port_reaches_one_instance() {
    let Some(lab) = without_a_source(GATED) else { return };
    lab.apply();
    lab.scenario("[[unhealthy]]\nmodel_contains = '65080'");
    lab.add(&HEALTH.replace("port = 80", "port = 65080"));
    expect_one_harmed_and_rolled_back(&lab);
}

#[test]
fn a_bad_image_harms_one_instance_while_the_health_extension_resource_has_reached_none() {
    let Some(lab) = without_a_source("") else { return };
    let health = |(kind, set): (&str, &str)| {
        extension(&format!("{set}-health"), &format!("{kind}.{set}"))
            .replace("Contoso", "Microsoft.ManagedServices")
            .replace(&format!("type                         = \"{set}-health\""), "type = \"ApplicationHealthLinux\"")
            .replace("# extension", "settings = jsonencode({ protocol = \"tcp\", port = 80 })")
    };
    lab.write("health.tf", &[(FLEX, SETS[0]), (LINUX, SETS[1])].map(health).concat());
    lab.apply();
    assert_eq!(SETS.map(|set| lab.each(set, |instance| instance.health)), [[None; 10]; 2]);

    lab.scenario(BAD_IMAGE);
    lab.add(GATED);
    lab.change("1.0.0", "6.6.6");
    // No instance has ever run the set's model with its extension, so there is no proven model to go back to.
    for fate in Story::of_apply(&lab).fates() {
        fate.disturbed(1).never_served_with_fewer_than(9);
        fate.said
            .failed()
            .says("There is no way back")
            .says("stopped at batch 1")
            .never_says("down before this change");
    }
}

#[test]
fn a_policy_refuses_to_roll_a_modules_sets_that_have_nothing_to_judge_by() {
    let Some(lab) = without_a_source("") else { return };
    for file in ["main.tf", "network.tf", "providers.tf"] {
        lab.write(format!("fleet/{file}"), &lab.read(file));
    }
    let policy = format!("provider \"vmss\" {{\npolicy {{\n{GATED}\n}}\n}}\n");
    lab.write("main.tf", &(policy + "module \"fleet\" {\nsource = \"./fleet\"\n}\n"));
    lab.tf(&["get"]).ok();
    lab.apply();

    lab.scenario(BAD_IMAGE);
    lab.edit("fleet/main.tf", "1.0.0", "6.6.6");
    let writes = lab.writes_during(|| {
        let output = lab.try_apply();
        for set in SETS {
            let said = said_of(output.failed(), set);
            said.says("has nothing to judge instances by").says("comes from the provider's policy");
        }
    });
    assert!(writes.is_empty(), "{writes:#?}");
}
