//! `require_health` where it depends on how Terraform plans: values that come late, the order of resources, and destroy.

use super::configuration::{HEALTH, LINUX, extension, set};
use crate::harness::{Cli, Lab};

const REFUSED: &str = "has nothing to judge instances by";

fn blind_set() -> Option<Lab> {
    let lab = Lab::new(Cli::Terraform)?;
    lab.write("main.tf", &set(LINUX, "web", "Manual").replace(HEALTH, "rollout {}"));
    lab.apply();
    Some(lab)
}

#[test]
fn an_image_that_is_known_late_is_refused_before_any_write_and_the_set_can_still_be_destroyed() {
    let Some(lab) = blind_set() else { return };
    lab.write("image.tf", "resource \"terraform_data\" \"image\" {\ninput = \"2.0.0\"\n}");
    lab.change("\"1.0.0\"", "terraform_data.image.output");
    lab.plan().exited(2);
    assert!(lab.writes_during(|| _ = lab.try_apply().failed().says(REFUSED).says("add -refresh=false")).is_empty());
    lab.tf(&["destroy", "-auto-approve", "-refresh=false"]).ok();
}

#[test]
fn one_apply_can_give_the_set_its_source_and_roll_out_an_extension_resource() {
    let Some(lab) = blind_set() else { return };
    lab.write("agent.tf", &extension("agent", &format!("{LINUX}.web")).replace("# extension", "rollout {}"));
    lab.plan().exited(1).says(REFUSED);
    lab.add(HEALTH);
    lab.apply();
    lab.expect_empty_plan();
    lab.destroy();
}
