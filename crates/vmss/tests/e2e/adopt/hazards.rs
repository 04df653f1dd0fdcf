//! Each hazard of leaving: the real azurerm does the harm, undo stops, and the lines it prints prevent the harm.

use super::{FLEX, LINUX};
use crate::harness::{Cli, Lab, Workspace};
use crate::provider::{configuration, legacy::legacy};

const PASSWORD: &str = "\"Correct-Horse-7\"";

const ROLLING: &str = r#"upgrade_mode = "Rolling"
  rolling_upgrade_policy {
    max_batch_instance_percent              = 50
    max_unhealthy_instance_percent          = 50
    max_unhealthy_upgraded_instance_percent = 50
    pause_time_between_batches              = "PT0S"
  }"#;

const HEALTH: &str = r#"extension {
    name                 = "health"
    publisher            = "Microsoft.ManagedServices"
    type                 = "ApplicationHealthLinux"
    type_handler_version = "1.0"
    settings             = jsonencode({ port = 80, protocol = "tcp" })
  }
  # more"#;

/// Creates the set with our provider.
fn adopted(configuration: &str) -> Option<Lab> {
    let lab = Lab::with_azurerm(Cli::Terraform)?;
    lab.write("main.tf", configuration);
    lab.vmss(&["adopt"]).ok();
    lab.apply();
    Some(lab)
}

#[track_caller]
fn check(lab: &Lab, harm: &str) {
    let ours = lab.read("main.tf");
    let refusal = lab.vmss(&["adopt", "--undo"]);
    refusal.exited(3);
    assert_eq!(lab.read("main.tf"), ours);

    lab.edit("main.tf", "provider = vmss", "");
    lab.plan().exited(2).says(harm);

    let advice: Vec<_> = refusal.stderr.lines().filter(|line| line.starts_with("  ")).collect();
    lab.write("main.tf", &ours.replace("# more", &advice.join("\n")));
    if refusal.contains("with vmss first") {
        lab.try_apply().ok().says("0 added, 1 changed, 0 destroyed");
    }
    lab.vmss(&["adopt", "--undo"]).ok();
    lab.expect_empty_plan();
}

#[test]
fn an_omitted_count_would_scale_a_linux_set_to_zero() {
    let Some(lab) = adopted(LINUX) else { return };
    lab.edit("main.tf", "instances = 3", "");
    lab.apply();
    check(&lab, "instances = 3 -> 0");
}

#[test]
fn a_password_that_state_lacks_would_replace_the_set() {
    for configuration in [LINUX, FLEX] {
        let write_only = format!("admin_password_wo = {PASSWORD}\nadmin_password_wo_version = 1");
        let login = format!("{write_only}\ndisable_password_authentication = false\nadmin_ssh_key {{");
        let Some(lab) = adopted(&configuration.replace("admin_ssh_key {", &login)) else {
            return;
        };
        lab.edit("main.tf", &write_only, &format!("admin_password = {PASSWORD}"));
        check(&lab, "must be replaced");
    }
}

#[test]
fn custom_data_that_state_lacks_would_be_sent_as_a_change() {
    let write_only = "custom_data_wo = base64encode(\"hello\")\ncustom_data_wo_version = 1";
    let Some(lab) = adopted(&LINUX.replace("# more", &format!("{write_only}\n# more"))) else { return };
    lab.edit("main.tf", write_only, "custom_data = base64encode(\"hello\")");
    check(&lab, "+ custom_data = (sensitive value)");
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn a_policy_that_azure_kept_would_replace_the_set() {
    for configuration in [LINUX, FLEX] {
        let rolling = configuration.replace("# more", &format!("{ROLLING}\n{HEALTH}"));
        let Some(lab) = adopted(&rolling) else { return };
        lab.edit("main.tf", ROLLING, "");
        lab.apply();
        check(&lab, "must be replaced");
    }
}

/// azurerm creates it, and we adopt it. Undo must then go through, and azurerm must find nothing to send.
#[track_caller]
fn expect_no_hazard(configuration: &str) {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", configuration);
    lab.apply();
    let mut writes = lab.writes_during(|| {
        lab.vmss(&["adopt"]).ok();
        lab.vmss(&["adopt", "--undo", "--dry-run"]).ok().never_says("could not run");
        lab.try_apply().ok().never_says("ZWNobyBoaQ").never_says("echo hi");
        lab.vmss(&["adopt", "--undo"]).ok().never_says("could not run");
        lab.apply();
    });
    writes.retain(|request| request.path.contains("/providers/"));
    assert!(writes.is_empty(), "{writes:?}");
    lab.expect_empty_plan();
}

#[test]
fn a_null_password_from_a_dynamic_block_is_no_hazard() {
    let start = FLEX.find("linux_configuration {").unwrap();
    let end = start + FLEX[start..].find("\n    }").unwrap();
    let content =
        FLEX[start..end].replace("linux_configuration {", "admin_password = linux_configuration.value.password");
    let dynamic =
        format!("dynamic \"linux_configuration\" {{\nfor_each = [{{ password = null }}]\ncontent {{\n{content}\n}}");
    expect_no_hazard(&[&FLEX[..start], &dynamic, &FLEX[end..]].concat());
}

#[test]
fn a_legacy_set_without_dns_settings_is_no_hazard() {
    let set = legacy("web", configuration::LINUX).replace("provider            = vmss", "");
    // azurerm's own refresh drops protected settings, and it then plans them again for ever.
    expect_no_hazard(&set.replace("protected_settings ", "settings "));
}

#[test]
fn state_that_only_the_cli_can_read_is_checked_too() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    let encryption = r#"terraform {
  encryption {
    key_provider "pbkdf2" "key" { passphrase = "correct horse battery staple" }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}"#;
    lab.write("encryption.tf", encryption);
    let write_only = format!("provider = vmss\nadmin_password_wo = {PASSWORD}\nadmin_password_wo_version = 1");
    lab.write("main.tf", &LINUX.replace("# more", &write_only));
    lab.apply();
    assert!(lab.read("terraform.tfstate").contains("encrypted_data"));
    lab.vmss(&["adopt", "--undo"]).exited(3).says("ignore_changes = [admin_password]");
}

#[test]
fn optional_custom_data_is_a_hazard_only_after_an_import() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.write("variables.tf", "variable \"data\" { default = null }");
    lab.write("main.tf", &LINUX.replace("# more", "provider = vmss\ncustom_data = var.data"));
    lab.apply();
    lab.vmss(&["adopt", "--undo", "--dry-run"]).ok();

    let address = "azurerm_linux_virtual_machine_scale_set.web";
    lab.tf(&["state", "rm", address]).ok();
    lab.tf(&["import", address, &lab.network.scale_set_id("web")]).ok();
    lab.vmss(&["adopt", "--undo"]).exited(3).says("ignore_changes = [custom_data]");
}

#[test]
fn another_order_or_letter_case_is_found_with_a_plan_and_without_one() {
    let interface = |name: &str, is_primary: bool| {
        format!(
            "network_interface {{\nname = \"{name}\"\nprimary = {is_primary}\nip_configuration {{\nname = \"ip\"\nprimary = true\nsubnet_id = local.subnet_id\n}}\n}}\n"
        )
    };
    let (second, third) = (interface("second", false), interface("third", false));
    let three = LINUX.replace("# more", &format!("{second}{third}")).replace("D2s", "D8s");
    let Some(lab) = adopted(&three) else { return };
    let ours = lab.read("main.tf");
    lab.edit("main.tf", &format!("{second}{third}"), &format!("{third}{second}"));
    lab.edit("main.tf", "= \"web\"", "= \"Web\"");
    lab.apply();
    // The workspace's own `vmss` has no login.
    for undo in [
        lab.vmss(&["adopt", "--undo"]),
        Workspace::vmss(&lab, &["adopt", "--undo", "--cli", lab.cli.to_str().unwrap()]),
    ] {
        undo.exited(3).says("Use the order \"primary\", \"second\", \"third\"").says("Write it as \"web\"");
    }

    lab.write("main.tf", &ours.replace("= \"web\"", "= upper(\"web\")"));
    lab.vmss(&["adopt", "--undo"]).exited(3).says("Write it as \"web\"");
    Workspace::vmss(&lab, &["adopt", "--undo", "--dry-run", "--cli", "none"]).ok().says("A plan could not run");
    lab.write("main.tf", &ours);
    lab.vmss(&["adopt", "--undo"]).ok();
    lab.expect_empty_plan();
}
