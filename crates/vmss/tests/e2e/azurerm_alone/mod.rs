//! The unmodified azurerm, with no part for our provider, manages the whole scale set family on the emulator.

use serde_json::Value;

use crate::harness::{Cli, Lab};

/// The data sources were read so soon after the apply's last write that their instances lagged.
#[track_caller]
fn expect_only_outputs_to_catch_up(lab: &Lab) {
    lab.calm();
    lab.try_apply().ok().says("0 added, 0 changed, 0 destroyed");
}

#[test]
fn azurerm_applies_updates_and_destroys_every_type() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", include_str!("main.tf"));
    lab.apply();
    expect_only_outputs_to_catch_up(&lab);
    let state: Value = serde_json::from_str(&lab.read("terraform.tfstate")).unwrap();
    for mode in ["uniform", "flex"] {
        let first = &state["outputs"]["addresses"]["value"][mode][0];
        let found = |index: usize, start| first[index].as_str().is_some_and(|text| text.starts_with(start));
        assert!(found(0, "10.0.1.") && found(1, "198.19.") && found(2, "running"), "{mode}: {first}");
    }

    lab.write("terraform.tfvars", "release = 2\n");
    lab.apply();
    expect_only_outputs_to_catch_up(&lab);
    for name in ["linux", "windows", "flex", "legacy"] {
        let instances = lab.scale_set(name).instances;
        assert!(!instances.is_empty() && instances.iter().all(|instance| instance.image.ends_with("2.0.0")), "{name}");
    }

    let group = lab.attributes("azurerm_resource_group.this")["id"].clone();
    lab.destroy();
    assert!(!lab.emulator.contains(group.as_str().unwrap()));
}

/// azurerm switches automatic OS upgrade off, rolls the instances, and switches it on again, which needs one image.
#[test]
fn azurerm_changes_the_image_of_a_set_with_automatic_os_upgrade() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", include_str!("os_upgrade.tf"));
    lab.apply();
    lab.edit("main.tf", "ubuntu-22_04-lts", "ubuntu-24_04-lts");
    lab.apply();
    lab.expect_empty_plan();
    for name in ["automatic", "rolling"] {
        let instances = lab.scale_set(name).instances;
        assert!(instances.len() == 2 && instances.iter().all(|instance| instance.image.contains("24_04")), "{name}");
    }
}
