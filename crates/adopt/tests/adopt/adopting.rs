//! What `adopt` writes. Each round trip also shows that it is idempotent and that `undo` reverses it.

use crate::*;

#[test]
fn files_keep_their_comments_layout_and_encoding() {
    let saved_as: [fn(&str) -> String; 6] = [
        |text| text.to_owned(),
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| text.replace("\n      ", "\n\t\t\t").replace("\n    ", "\n\t\t").replace("\n  ", "\n\t"),
        |text| text.trim_end().to_owned(),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")),
    ];
    for save in saved_as {
        let adopted = Folder::with(&[("main.tf", &save(BEFORE))]).round_trip();
        assert_eq!(adopted, [("main.tf".to_owned(), save(AFTER))].into());
    }
}

#[test]
fn a_provider_block_may_end_the_file_or_be_followed_by_a_long_comment() {
    for ending in ["", "\r\n", " /* a\nb */ # c\n"] {
        let provider = format!("provider \"azurerm\" {{\r\n  features {{}}\r\n}}{ending}");
        let adopted = Folder::with(&[("p.tf", &provider), ("main.tf", SET)]).round_trip();
        assert!(adopted["p.tf"].starts_with(provider.trim_end()));
        assert_has(&adopted["p.tf"], "provider \"vmss\" {");
        assert_has(&adopted["vmss_provider.tf"], "source  = \"terraform.local/vmss/vmss\"\n      version = \">= ");
    }
}

#[test]
fn other_machines_are_adopted_when_asked() {
    let configuration = Folder::with(&[("main.tf", AFTER)]).load().unwrap();
    let plan = vmss_adopt::adopt(&configuration, &catalog(), Machines::All).unwrap();
    assert_eq!(plan.moved.len(), 1);
    assert_has(&plan.moved[0], "azurerm_linux_virtual_machine.bastion");
}

#[test]
fn a_configuration_without_scale_sets_is_left_alone() {
    let folder = Folder::with(&[("main.tf", "provider \"azurerm\" {\n  features {}\n}\n")]);
    assert!(folder.adoption().unwrap().changes.is_empty());
}

#[test]
fn local_modules_are_followed_and_passed_their_providers() {
    let root = r#"module "tall" {
  source = "./middle"
  providers = {
    azurerm      = azurerm.west # main
    azurerm.peer = azurerm,
    random       = random
  }
}
module "flat" {
  source    = "./middle"
  providers = { azurerm = azurerm.west, azurerm.peer = azurerm }
}
module "network" {
  source    = "./network"
  providers = { azurerm = azurerm.west }
}
"#;
    let middle = r#"terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", configuration_aliases = [azurerm.peer] }
  }
}
module "fleet" { source = "../fleet" }
"#;
    let adopted = Folder::with(&[
        ("main.tf", root),
        ("middle/main.tf", middle),
        ("fleet/main.tf", SET),
        ("network/main.tf", "locals {}\n"),
    ])
    .round_trip();
    let root = &adopted["main.tf"];
    assert_has(root, "# main\n    vmss         = vmss.west\n");
    assert_has(root, "azurerm,\n    vmss.peer    = vmss\n");
    assert_has(root, "{ azurerm = azurerm.west, vmss = vmss.west, azurerm.peer = azurerm, vmss.peer = vmss }");
    assert!(root.ends_with("{ azurerm = azurerm.west }\n}\n"));
    assert_has(&adopted["middle/main.tf"], "configuration_aliases = [vmss.peer]");
    assert_has(&adopted["fleet/main.tf"], "provider = vmss\n");
    assert!(!adopted.contains_key("network/vmss_provider.tf"));
}

#[test]
fn downloaded_modules_get_an_override_file_and_its_loss_is_noticed() {
    let folder = Folder::with(&[("main.tf", "module \"app\" {\n  source = \"acme/app/azurerm\"\n}\n")]);
    assert_has(&folder.adoption().unwrap_err().to_string(), "module.app");

    let manifest = r#"{"Modules":[{"Key":"app","Dir":".terraform/modules/app"}]}"#;
    folder.write(".terraform/modules/modules.json", manifest);
    folder.write(".terraform/modules/app/main.tf", SET);
    let adopted = folder.round_trip();
    assert_eq!(adopted[".terraform/modules/app/main.tf"], SET);
    let overrides = ".terraform/modules/app/vmss_override.tf";
    assert_has(&adopted[overrides], "\"web\" {\n  provider = vmss\n}");

    assert_has(&adopted["vmss_guard.tf"], "\"app\" = \"vmss_override.tf\"");

    folder.adoption().unwrap().write().unwrap();
    fs::remove_file(folder.0.path().join(overrides)).unwrap();
    assert_eq!(folder.adoption().unwrap().moved.len(), 1);

    folder.write("main.tf", "");
    folder.adoption().unwrap().write().unwrap();
    assert!(!folder.files().contains_key("vmss_guard.tf"));
}

#[test]
fn a_key_may_be_repeated_in_an_object() {
    let tags = "  tags = { a = 1, a = 2, \"b\" = 1, \"b\" = 2, a = 3, (var.é) = 1, (var.é) = 2 }\n  instances";
    let sets: String = (0..50).map(|n| SET.replace("web", &format!("web{n}")).replace("  instances", tags)).collect();
    assert_eq!(Folder::with(&[("main.tf", &sets)]).round_trip()["main.tf"].matches("provider = vmss").count(), 50);
}

#[test]
fn a_provider_block_without_a_policy_is_pointed_out_beside_one_that_has_one() {
    let folder =
        Folder::with(&[("main.tf", &AFTER.replacen("provider \"vmss\" {", "provider \"vmss\" {\n  policy {}", 1))]);
    let notes = folder.adoption().unwrap().notes;
    assert!(notes.len() == 1 && notes[0].contains("has no policy"), "{notes:?}");
    assert_has(&folder.undoing().blockers[0], "azurerm has no `policy`");
}

#[test]
fn json_files_are_overridden_and_their_provider_blocks_mirrored() {
    let json = r#"{
      "//": "generated",
      "terraform": {"required_providers": {"azurerm": {"source": "hashicorp/azurerm"}}},
      "provider": {"azurerm": [{
        "alias": "west", "subscription_id": "${lookup(var.ids, \"west\")}", "client_id": "a\"b",
        "features": [{"virtual_machine_scale_set": {"roll_instances_when_required": false}}]
      }]},
      "resource": {"azurerm_linux_virtual_machine_scale_set": {"web": {"provider": "azurerm.west", "tags": {"a b": "c"}}}},
      "module": {"m": {"source": "./m", "providers": {"azurerm": "azurerm.west"}}}
    }"#;
    let adopted = Folder::with(&[("main.tf.json", json), ("m/main.tf", SET)]).round_trip();
    assert_eq!(adopted["main.tf.json"], json);
    for part in ["provider = vmss.west", "vmss    = vmss.west", "azurerm = azurerm.west", "required_providers"] {
        assert_has(&adopted["vmss_override.tf"], part);
    }
    for part in [r#""${lookup(var.ids, "west")}""#, r#""a\"b""#, "roll_instances_when_required = false"] {
        assert_has(&adopted["vmss_provider.tf"], part);
    }
}

#[test]
fn a_secret_is_not_copied_to_another_file_and_a_reference_to_one_is() {
    let login = r#"{"provider": {"azurerm": {
      "client_secret": "hush", "oidc_token": "${trimspace(\"hush\")}", "client_certificate": "${var.certificate}"
    }}}"#;
    for name in ["login.tf.json", "login_override.tf.json"] {
        let plan = Folder::with(&[(name, login), ("main.tf", SET)]).adoption().unwrap();
        let written: String = plan.changes.iter().filter_map(|change| change.after.as_deref()).collect();
        assert!(!written.contains("hush") && written.contains("var.certificate"), "{written}");
        assert_has(&plan.notes.concat(), "has client_secret and oidc_token written out");
    }
}

#[test]
fn a_heredoc_is_lined_up_with_its_neighbours() {
    let login = "  client_id     = \"id\"\n  client_secret = <<EOT\nx\nEOT\n  tenant_id     = \"t\"\n";
    let adopted = Folder::with(&[("main.tf", &format!("provider \"azurerm\" {{\n{login}}}\n{SET}"))]).round_trip();
    assert_has(&adopted["main.tf"], &format!("provider \"vmss\" {{\n{login}}}"));
}

#[test]
fn an_override_file_follows_what_it_overrides() {
    let json = |provider: &str| {
        let set = serde_json::json!({"azurerm_linux_virtual_machine_scale_set": {"web": {"provider": provider}}});
        serde_json::json!({"resource": set}).to_string()
    };
    let folder = Folder::with(&[("main.tf.json", &json("azurerm.west"))]);
    folder.adoption().unwrap().write().unwrap();
    folder.write("vmss_override.tf", &folder.read("vmss_override.tf").replace('\n', "\r\n"));
    assert!(folder.adoption().unwrap().changes.is_empty());

    folder.write("main.tf.json", &json("azurerm.east"));
    folder.adoption().unwrap().write().unwrap();
    assert_has(&folder.read("vmss_override.tf"), "provider = vmss.east");

    folder.write("main.tf.json", "{}");
    folder.adoption().unwrap().write().unwrap();
    assert!(!folder.files().contains_key("vmss_override.tf"));
}

#[test]
fn an_override_that_chooses_the_provider_is_the_one_edited() {
    let overriding = "resource \"azurerm_linux_virtual_machine_scale_set\" \"web\" { provider = azurerm.west }\n";
    let adopted = Folder::with(&[("main.tf", SET), ("z_override.tf", overriding)]).round_trip();
    assert_eq!(adopted["main.tf"], SET);
    assert_has(&adopted["z_override.tf"], "{ provider = vmss.west }");

    let json = r#"{"resource": {"azurerm_linux_virtual_machine_scale_set": {"web": {"provider": "azurerm.west"}}}}"#;
    let plan = Folder::with(&[("main.tf", SET), ("z_override.tf.json", json)]).adoption();
    assert_has(&plan.unwrap().blockers[0], "z_override.tf.json");
}

#[test]
fn tofu_files_and_their_terraform_twins_are_both_adopted() {
    let by_region = SET.replace("instances = 1", "provider = azurerm.region[each.key]");
    let adopted = Folder::with(&[("main.tf", SET), ("main.tofu", &by_region)]).round_trip();
    assert_has(&adopted["main.tf"], "provider = vmss\n");
    assert_has(&adopted["main.tofu"], "provider = vmss.region[each.key]\n");
}

#[test]
fn azurerm_is_recognised_under_another_name_and_in_one_line_blocks() {
    let settings =
        "terraform {\n  required_providers { az = { source = \"hashicorp/azurerm\" } }\n}\nprovider \"az\" {}\n";
    let set = SET.replace("instances = 1", "provider = az");
    let adopted = Folder::with(&[("versions.tf", settings), ("main.tf", &set)]).round_trip();
    assert_has(&adopted["main.tf"], "provider = vmss /* was az */");
    assert_has(&adopted["versions.tf"], "provider \"vmss\" {}");
    assert_has(&adopted["vmss_override.tf"], "terraform.local/vmss/vmss");
}

#[test]
fn every_unparsable_file_is_named_without_quoting_it() {
    let deep = format!("a = {}", "[".repeat(100_000));
    let folder =
        Folder::with(&[("main.tf", SET), ("a.tf", "\npassword = \"hunter2"), ("b.tf.json", "{"), ("c.tf", &deep)]);
    let error = folder.adoption().unwrap_err().to_string();
    for place in ["a.tf:2:", "b.tf.json: not valid", "c.tf:1:"] {
        assert_has(&error, place);
    }
    assert!(!error.contains("hunter2"));
}

#[test]
fn a_module_that_calls_itself_is_refused() {
    let folder = Folder::with(&[("main.tf", "module \"a\" { source = \"./\" }\nmodule \"b\" { source = \"./\" }")]);
    assert_has(&folder.adoption().unwrap_err().to_string(), "call itself");
}

#[test]
fn the_diff_hides_secrets() {
    let plan = Folder::with(&[("main.tf", BEFORE)]).adoption().unwrap();
    let diff = plan.changes[0].diff();
    assert_has(&diff, "+  provider = vmss\n");
    assert_has(&diff, "+  client_secret = (hidden)");
    assert!(!diff.contains("hunter2"));

    let heredoc = "provider \"azurerm\" {\n  client_certificate = trimspace(<<-EOT\n    hunter2\n    EOT\n  )\n}\n";
    let plan = Folder::with(&[("main.tf", &format!("{heredoc}{SET}"))]).adoption().unwrap();
    let diff: String = plan.changes.iter().map(|change| change.diff()).collect();
    assert_has(&diff, "+  client_certificate = (hidden)");
    assert_has(&diff, "+  provider = vmss\n");
    assert!(!diff.contains("hunter2"));
}

#[test]
fn the_diff_has_only_changed_lines_and_their_headers_whichever_way_it_goes() {
    let set = SET
        .replace("  instances", "  a = jsonencode({ key = \"hunter2\" })\n  b = sensitive(\"hunter2\")\n  instances");
    let provider = "provider \"azurerm\" { # hunter2\n  oidc_x = base64encode(\"hunter2\")\n  use_msi = true\n  client_id = var.id\n\
                    features {\n virtual_machine {\n /* hunter2 */\n }\n }\n}\n";
    let folder = Folder::with(&[("main.tf", &format!("locals {{ x = \"hunter2\" }}\n{provider}{set}"))]);
    let shown = |plan: &Plan| plan.changes.iter().map(|change| change.diff()).collect::<String>();
    let adoption = folder.adoption().unwrap();
    adoption.write().unwrap();
    folder.write("main.tf", &folder.read("main.tf").replace("\"vmss\" {", "\"vmss\" { // hunter2"));
    for diff in [shown(&adoption), shown(&folder.undoing())] {
        for part in [
            "@@ resource \"azurerm_linux_virtual_machine_scale_set\" \"web\" {\n",
            "client_id = var.id",
            "use_msi   = true",
        ] {
            assert_has(&diff, part);
        }
        assert!(!diff.contains("hunter2") && diff.lines().all(|line| line.starts_with(['+', '-', '@'])), "{diff}");
    }
}

#[test]
fn a_file_past_the_limit_is_not_read() {
    let folder = Folder::with(&[("main.tf", SET)]);
    fs::File::create(folder.0.path().join("big.tf")).unwrap().set_len((16 << 20) + 1).unwrap();
    assert_has(&folder.adoption().unwrap_err().to_string(), "big.tf: larger than the 16 MiB");
}

#[test]
fn a_mocked_azurerm_and_a_drifted_flag_are_pointed_out() {
    let folder = Folder::with(&[("main.tf", BEFORE), ("tests/a.tftest.hcl", "mock_provider \"azurerm\" {}")]);
    assert_has(&folder.adoption().unwrap().notes[0], "a.tftest.hcl");
    folder.write("main.tf", &AFTER.replacen("required = false", "required = true", 1));
    assert_has(&folder.adoption().unwrap().notes[0], "roll_instances_when_required");
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = Folder::with(&[("shared/main.tf", BEFORE)]);
    let (real, link) = (folder.0.path().join("shared/main.tf"), folder.0.path().join("main.tf"));
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&real, &link).unwrap();
    assert_eq!(folder.round_trip()["shared/main.tf"], AFTER);
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(real).unwrap().permissions().mode() & 0o777, 0o640);
}
