//! A Flexible and a Linux set from validate to destroy.

use serde_json::{Value, json};
use vmss_emulator::UpgradeState;

use super::configuration::{FLEX, HEALTH, LINUX, ROLLING, WINDOWS, set};
use crate::harness::{Cli, Lab, Output};

const BOTH: [(&str, &str, &str); 2] = [(FLEX, "flex", "Rolling"), (LINUX, "linux", "Rolling")];

#[test]
fn terraform_creates_changes_rolls_and_destroys() {
    whole_life(Cli::Terraform);
}

#[test]
fn opentofu_creates_changes_rolls_and_destroys() {
    whole_life(Cli::OpenTofu);
}

fn whole_life(cli: Cli) {
    let Some(lab) = Lab::new(cli) else { return };
    let probed = set(LINUX, "linux", "Rolling").replace(HEALTH, "health_probe_id = local.probe_id");
    lab.write("main.tf", &(set(FLEX, "flex", "Rolling") + &probed));
    lab.apply();
    lab.expect_empty_plan();

    let in_place = |from: &str, to: &str, sets: &[&str], pointer: &str, expected: Value| {
        lab.change(from, to);
        lab.try_apply().ok().says(&format!("0 added, {} changed, 0 destroyed", sets.len()));
        for set in sets {
            assert_eq!(lab.model(set).pointer(pointer), Some(&expected), "{set}: {to}");
        }
        lab.expect_empty_plan();
    };
    let (both, policy) = (["flex", "linux"], "/properties/upgradePolicy/rollingUpgradePolicy");
    let batch = |percent| format!("max_batch_instance_percent              = {percent}");
    in_place(&batch(30), &batch(20), &both, &format!("{policy}/maxBatchInstancePercent"), json!(20));
    in_place("PT0S", "PT1S", &both, &format!("{policy}/pauseTimeBetweenBatches"), json!("PT1S"));
    let probe = "/properties/virtualMachineProfile/networkProfile/healthProbe/id";
    in_place("local.probe_id", "local.second_probe_id", &["linux"], probe, json!(lab.network.probe_ids[1]));
    let rolling = ROLLING.replace(&batch(30), &batch(20)).replace("PT0S", "PT1S");
    let (mode, manual) = ("/properties/upgradePolicy/mode", "upgrade_mode = \"Manual\"");
    in_place(&rolling, manual, &both, mode, json!("Manual"));
    in_place(manual, &rolling, &both, mode, json!("Rolling"));

    lab.change("1.0.0", "2.0.0");
    let writes = lab.writes_during(|| _ = lab.try_apply().ok().says("1 at a time, by Azure's rolling upgrade"));
    assert_eq!(writes.iter().map(|write| &write.method).collect::<Vec<_>>(), ["PATCH", "PATCH"]);
    for set in both {
        lab.expect_healthy_on(set, "2.0.0");
        let upgrade = lab.scale_set(set).upgrade.unwrap();
        assert_eq!((upgrade.state, upgrade.batches), (UpgradeState::Completed, 5));
    }
    lab.expect_empty_plan();

    lab.destroy();
    assert!(lab.emulator.with_world(|world| world.scale_sets().is_empty()));
}

#[test]
fn an_import_moves_no_instance_and_refuses_the_wrong_kind() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.declare(&[BOTH[0], BOTH[1], (WINDOWS, "windows", "Manual")]);
        lab.apply();
        std::fs::remove_file(lab.dir().join("terraform.tfstate")).unwrap();
        let import =
            |kind, address, name| lab.tf(&["import", &format!("{kind}.{address}"), &lab.network.scale_set_id(name)]);

        import(LINUX, "linux", "flex").failed().says(&format!("Import it as {FLEX}"));
        import(LINUX, "linux", "windows").failed().says(&format!("Import it as {WINDOWS}"));
        import(FLEX, "flex", "linux").failed().says(&format!("Import it as {LINUX}"));
        for (kind, name) in [(FLEX, "flex"), (LINUX, "linux"), (WINDOWS, "windows")] {
            import(kind, name, name).ok();
        }
        lab.try_apply().ok().says("This apply records the configured values").says("0 added, 3 changed, 0 destroyed");
        assert_eq!(["flex", "linux", "windows"].map(|name| lab.touched(name)), [0; 3]);
        lab.expect_empty_plan();
    }
}

#[test]
fn a_moved_block_renames_without_a_write() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.declare(&BOTH);
        lab.apply();
        for (kind, name, _) in BOTH {
            lab.change(&format!("\"{name}\" {{"), "\"renamed\" {");
            lab.write(format!("{name}.tf"), &format!("moved {{\nfrom = {kind}.{name}\nto = {kind}.renamed\n}}\n"));
        }
        let writes = lab.writes_during(|| _ = lab.try_apply().ok().says("0 added, 0 changed, 0 destroyed"));
        assert!(writes.is_empty(), "{writes:?}");
        assert_eq!(lab.attributes(&format!("{FLEX}.renamed"))["name"], "flex");
    }
}

#[test]
fn rules_fail_before_apply_and_point_at_their_argument() {
    let in_policy = |line| ROLLING.replace("\n  }", &format!("\n    {line}\n  }}"));
    // For a fault in a block as a whole, the CLIs show the resource.
    let cases = [
        (ROLLING, "upgrade_mode = \"Rolling\"".to_owned(), "needs a rolling_upgrade_policy block", "resource"),
        ("\"Rolling\"", "\"Manual\"".to_owned(), "no use with upgrade_mode", "resource"),
        (HEALTH, String::new(), "Rolling upgrades need a health source", "upgrade_mode"),
        (ROLLING, in_policy("cross_zone_upgrades_enabled = true"), "zones", "cross_zone_upgrades_enabled"),
        ("\"PT0S\"", "\"soon\"".to_owned(), "ISO 8601", "pause_time_between_batches"),
    ];
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        for (from, to, detail, line) in &cases {
            lab.declare(&BOTH);
            lab.change(from, to);
            expect_errors(&lab.tf(&["plan", "-json"]), 2, detail, line);
        }
        lab.declare(&BOTH);
        lab.change(ROLLING, &in_policy("maximum_surge_instances_enabled = true"));
        lab.change("overprovision = false", "");
        expect_errors(&lab.tf(&["plan", "-json"]), 1, "overprovision = false", "maximum_surge_instances_enabled");
    }
}

#[track_caller]
fn expect_errors(output: &Output, count: usize, detail: &str, line: &str) {
    let said = output.failed().stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let errors: Vec<Value> =
        said.map(|said| said["diagnostic"].clone()).filter(|said| said["severity"] == "error").collect();
    assert_eq!(errors.len(), count, "{errors:#?}");
    for error in errors {
        let [said, code] = [&error["detail"], &error["snippet"]["code"]].map(|text| text.as_str().unwrap());
        assert!(said.contains(detail) && code.trim_start().starts_with(line), "{error:#}");
    }
}

#[test]
fn key_vault_settings_made_in_the_same_apply_raise_no_false_error() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        let vault = format!("{}/providers/Microsoft.KeyVault/vaults/keys", lab.network.group_id);
        let url = "https://keys.vault.azure.net/secrets/settings/0123456789abcdef0123456789abcdef";
        lab.scenario("allow_dangling_references = true");
        lab.write(
            "vault.tf",
            &format!("resource \"terraform_data\" \"vault\" {{\ninput = [{{ id = {vault:?}, url = {url:?} }}]\n}}"),
        );
        lab.declare(&BOTH);
        lab.change(
            "= \"ApplicationHealthLinux\"",
            "= terraform_data.vault.id == \"\" ? \"\" : \"ApplicationHealthLinux\"",
        );
        lab.change(
            "port = 80 })",
            r#"port = 80 })
    dynamic "protected_settings_from_key_vault" {
      for_each = terraform_data.vault.output
      iterator = vault
      content {
        secret_url      = vault.value.url
        source_vault_id = vault.value.id
      }
    }"#,
        );
        lab.apply();
        for (_, name, _) in BOTH {
            let extension =
                &lab.model(name)["properties"]["virtualMachineProfile"]["extensionProfile"]["extensions"][0];
            assert_eq!(extension["properties"]["protectedSettingsFromKeyVault"]["secretUrl"], url);
        }
        lab.expect_empty_plan();
    }
}

#[test]
fn a_create_that_times_out_is_in_state_and_a_destroy_cancels_a_running_upgrade() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.declare(&BOTH);
        lab.add("timeouts {\ncreate = \"10m\"\nupdate = \"10m\"\n}");
        lab.scenario("[timing]\ncreate = 86400");
        lab.try_apply().failed().says("Timed out");
        for (kind, name, _) in BOTH {
            assert_eq!(lab.state(&format!("{kind}.{name}"))["instances"][0]["status"], "tainted");
        }
        lab.calm();
        lab.apply();

        lab.change("1.0.0", "2.0.0");
        lab.scenario("[timing]\nreimage = 1200");
        lab.try_apply().failed().says("Rollout of \"flex\" timed out").says("Rollout of \"linux\" timed out");
        for (_, name, _) in BOTH {
            assert_eq!(lab.scale_set(name).upgrade.unwrap().state, UpgradeState::RollingForward);
        }
        let writes = lab.writes_during(|| lab.destroy());
        assert_eq!(writes.iter().filter(|write| write.path.ends_with("rollingUpgrades/cancel")).count(), 2);
        assert!(lab.emulator.with_world(|world| world.scale_sets().is_empty()));
    }
}

#[test]
fn a_create_is_repeated_after_a_retryable_error() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&BOTH);
    lab.scenario("[[fault]]\nmethod = \"PUT\"\ntimes = 2\nfail_operation = \"RetryableError\"");
    assert_eq!(lab.writes_during(|| lab.apply()).len(), 4);
    BOTH.iter().for_each(|(_, name, _)| lab.expect_healthy_on(name, "1.0.0"));
}

#[test]
fn a_flexible_set_needs_no_profile() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    lab.write("main.tf", &super::machines::placement_set("bare", 1));
    lab.apply();
    lab.add("tags = { team = \"web\" }");
    lab.apply();
    let model = lab.model("bare");
    assert_eq!((&model["sku"], &model["tags"]), (&Value::Null, &json!({"team": "web"})));
    lab.expect_empty_plan();
    lab.destroy();
}
