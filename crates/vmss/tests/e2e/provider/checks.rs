//! The checks that ask Azure, in the order in which the real CLIs plan, delete and create.

use super::configuration::{FLEX, LINUX};
use crate::harness::{Cli, Lab};

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn a_replacement_without_quota_keeps_the_old_set_whichever_way_it_is_asked_for() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.scenario("quota_cores = 40");
        lab.declare(&[(LINUX, "changed", "Manual"), (FLEX, "tainted", "Manual")]);
        lab.features("");
        lab.apply();
        lab.tf(&["taint", &format!("{FLEX}.tainted")]).ok();
        lab.change("overprovision = false", "overprovision = false\ncomputer_name_prefix = \"new\"");
        lab.change("Standard_D2s_v5", "Standard_F2");
        lab.change("\"Contoso\"", "\"Canonical\"");
        lab.change("offer     = \"web\"", "offer     = \"ubuntu-24_04-lts\"");
        lab.plan().failed().says("cannot work").says("HyperVGenerations = V1");

        lab.change("Standard_F2", "Standard_D8s_v5");
        lab.tf(&["plan", "-out=saved"]).ok().says("would fail now").says("needs 40 cores");
        let writes = lab.writes_during(|| _ = lab.tf(&["apply", "saved"]).failed().says("Nothing was deleted"));
        assert!(writes.is_empty(), "{writes:?}");

        // Both fit only with what both free.
        lab.change("Standard_D8s_v5", "Standard_D4s_v5");
        lab.apply();
        lab.expect_empty_plan();
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn azurerm_reads_an_image_and_accepts_its_terms_in_the_apply_that_needs_them() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.scenario("latest_image_version = '9.6.1'");
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.apply();
    let terms = r#"
        data "azurerm_platform_image" "rocky" {
          location  = local.location
          publisher = "resf"
          offer     = "rockylinux-x86_64"
          sku       = "9-base"
        }
        resource "azurerm_marketplace_agreement" "rocky" {
          publisher = "resf"
          offer     = "rockylinux-x86_64"
          plan      = "9-base"
        }"#;
    lab.write("terms.tf", terms);
    lab.add("depends_on = [azurerm_marketplace_agreement.rocky]\nplan {\npublisher = \"resf\"\nproduct = \"rockylinux-x86_64\"\nname = \"9-base\"\n}");
    lab.change("\"Contoso\"", "\"resf\"");
    lab.change("offer     = \"web\"", "offer     = \"rockylinux-x86_64\"");
    lab.change("\"server\"", "\"9-base\"");
    lab.change("\"1.0.0\"", "data.azurerm_platform_image.rocky.version");
    // Terraform would accept them only after the delete, and nothing tells a provider that it is going to.
    lab.try_apply().failed().says("has not accepted the terms").says("Nothing was deleted").says("-target");
    lab.tf(&["apply", "-auto-approve", "-target=azurerm_marketplace_agreement.rocky"]).ok();
    lab.apply();
    lab.expect_healthy_on("web", "9.6.1");

    lab.destroy();
    lab.try_apply().ok().says("would fail now");
    lab.expect_healthy_on("web", "9.6.1");
}
