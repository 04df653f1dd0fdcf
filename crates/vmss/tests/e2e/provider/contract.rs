//! The plan binds the apply on the roads that only Terraform itself can show: `ignore_changes`, saved plans, taint and
//! `create_before_destroy`. Each piece of advice is followed to a healthy fleet.

use serde_json::json;
use vmss_emulator::{Health, digest};

use super::configuration::{BAD_IMAGE, FLEX, FOUR, GATED, LINUX, PASSWORD, extension, set};
use crate::harness::{Cli, Lab};

const WEB: &str = "azurerm_linux_virtual_machine_scale_set.web";

fn web(cli: Cli, more: &str) -> Option<Lab> {
    let lab = Lab::new(cli)?;
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(more);
    lab.scenario(BAD_IMAGE);
    lab.apply();
    Some(lab)
}

/// A pipeline writes an image to the model.
fn ship(lab: &Lab, name: &str, version: &str) {
    let image = json!({ "publisher": "Contoso", "offer": "web", "sku": "server", "version": version });
    let profile = json!({ "storageProfile": { "imageReference": image } });
    lab.arm("PATCH", &lab.network.scale_set_id(name), json!({ "properties": { "virtualMachineProfile": profile } }));
}

#[test]
fn an_unchanged_configuration_leaves_a_pipelines_image_alone() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.declare(&FOUR);
        lab.add(&format!(
            "{GATED}\nmax_disruption = \"None\"\nlifecycle {{\nignore_changes = [source_image_reference]\n}}"
        ));
        lab.apply();
        for (_, name, mode) in FOUR {
            let id = lab.network.scale_set_id(name);
            ship(&lab, name, "2.0.0");
            if mode == "Manual" {
                lab.arm("POST", &format!("{id}/manualupgrade"), json!({ "instanceIds": ["*"] }));
            }
            let first = lab.scale_set(name).instances[0].instance_id.clone();
            lab.emulator.with_world(|world| world.set_health(&id, &first, Some(Health::Unhealthy)).unwrap());
        }
        assert!(lab.writes_during(|| lab.apply()).is_empty());
        lab.add("tags = { team = \"web\" }");
        lab.apply();
        for (_, name, _) in FOUR {
            assert_eq!(lab.each(name, |each| (each.image.ends_with("2.0.0"), each.reimages)), [(true, 1); 5], "{name}");
        }
    }
}

#[test]
fn a_saved_plan_does_not_roll_out_an_image_that_came_after_it() {
    for lab in Cli::BOTH.into_iter().filter_map(|cli| web(cli, GATED)) {
        lab.add("tags = { team = \"web\" }");
        lab.tf(&["plan", "-out=tag"]).ok();
        ship(&lab, "web", "2.0.0");
        // State ends with the image that Azure has, which is not the planned one.
        lab.spawn(&["apply", "tag"]).wait_amid_drift().ok();
        assert_eq!((lab.touched("web"), &lab.model("web")["tags"]["team"]), (0, &json!("web")));

        lab.change("1.0.0", "2.0.0");
        lab.change("D2s", "D4s");
        lab.tf(&["plan", "-out=size"]).ok();
        ship(&lab, "web", "3.0.0");
        let writes = lab.writes_during(|| _ = lab.tf(&["apply", "size"]).failed().says("is stale").says("Plan again"));
        assert!(writes.is_empty());
        lab.apply();
        lab.expect_healthy_on("web", "2.0.0");
    }
}

#[test]
fn max_disruption_stops_a_replacement_that_hides_behind_a_taint_or_an_unknown_login() {
    for lab in Cli::BOTH.into_iter().filter_map(|cli| web(cli, "max_disruption = \"Reimage\"")) {
        let before = lab.attributes(WEB)["unique_id"].clone();
        lab.tf(&["taint", WEB]).ok();
        lab.change("= \"web\"\n  resource", "= \"other\"\n  resource");
        lab.try_apply().failed().says("max_disruption").says("terraform untaint");
        lab.change("= \"other\"", "= \"web\"");
        lab.tf(&["untaint", WEB]).ok();

        let late = "resource \"terraform_data\" \"late\" {\ninput = true\n}\n\
                    provider \"vmss\" {\ndisable_correlation_request_id = terraform_data.late.output\n}";
        lab.write("vmss.tf", late);
        lab.tf(&["apply", "-auto-approve", &format!("-replace={WEB}")]).failed().says("max_disruption");
        assert_eq!(lab.attributes(WEB)["unique_id"], before);
        lab.expect_healthy_on("web", "1.0.0");
    }
}

#[test]
fn both_ways_out_of_a_dead_replacement_end_with_a_healthy_fleet() {
    for (cli, goes_back) in [(Cli::Terraform, false), (Cli::OpenTofu, true), (Cli::Terraform, true)] {
        let Some(lab) = web(cli, "rollout {}\nlifecycle {\ncreate_before_destroy = true\n}") else { continue };
        let original = lab.read("main.tf");
        lab.change("1.0.0", "6.6.6");
        lab.change("= \"web\"\n  resource", "= \"next\"\n  resource");
        lab.try_apply().failed().says("terraform untaint");
        if goes_back {
            let old = lab.network.scale_set_id("web");
            lab.write("main.tf", &original);
            lab.try_apply().failed().says("terraform state rm ADDRESS").says(&format!("import ADDRESS '{old}'"));
            lab.tf(&["state", "rm", WEB]).ok();
            lab.tf(&["import", WEB, &old]).ok();
            lab.arm("DELETE", &lab.network.scale_set_id("next"), json!(null));
            lab.apply();
            assert_eq!(lab.touched("web"), 0);
            lab.expect_healthy_on("web", "1.0.0");
        } else {
            lab.tf(&["untaint", WEB]).ok();
            // While the new set is dead, no apply is green, so Terraform keeps the old one.
            lab.try_apply().failed();
            lab.expect_healthy_on("web", "1.0.0");
            lab.change("6.6.6", "2.0.0");
            lab.apply();
            lab.expect_healthy_on("next", "2.0.0");
        }
        assert_eq!(lab.emulator.with_world(|world| world.scale_sets().len()), 1);
        lab.expect_empty_plan();
    }
}

#[test]
fn a_bad_extension_resource_is_red_and_one_apply_reverts_it() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let agent = |kind, name| {
        extension(name, &format!("{kind}.{name}")).replace("# extension", "settings = jsonencode({ v = \"5.5.5\" })")
    };
    let gated = set(FLEX, "gated", "Manual").replace("# more", GATED);
    let with_block = agent(FLEX, "gated").replace("settings =", "rollout {}\nsettings =");
    lab.write("main.tf", &[set(LINUX, "auto", "Automatic"), agent(LINUX, "auto"), gated, with_block].concat());
    lab.scenario(BAD_IMAGE);
    lab.apply();
    lab.change("5.5.5", "6.6.6");
    lab.try_apply().failed().says("Rollout of \"auto\" stopped").says("Rollout of \"gated\" stopped at batch 1");
    lab.change("6.6.6", "5.5.5");
    lab.apply();
    ["auto", "gated"].iter().for_each(|name| lab.expect_healthy_on(name, "1.0.0"));
    lab.expect_empty_plan();
}

#[test]
fn an_update_leaves_nothing_unknown_for_what_depends_on_the_whole_set() {
    let Some(lab) = web(Cli::Terraform, "") else { return };
    lab.write(
        "user.tf",
        &format!("resource \"terraform_data\" \"user\" {{\ntriggers_replace = try({WEB}, null).id\n}}"),
    );
    lab.apply();
    lab.add("automatic_instance_repair {\nenabled = true\n}");
    lab.change("\"Manual\"", "\"Automatic\"");
    lab.try_apply().ok().says("0 added, 1 changed, 0 destroyed").never_says("known after apply");
}

#[test]
fn a_password_that_is_rotated_after_an_import_is_sent_and_moves_nobody() {
    let Some(lab) = web(Cli::OpenTofu, GATED) else { return };
    lab.tf(&["state", "rm", WEB]).ok();
    lab.tf(&["import", WEB, &lab.network.scale_set_id("web")]).ok();
    lab.change(PASSWORD, "Second-passw0rd");
    lab.apply();
    assert_eq!((lab.scale_set("web").secrets.admin_password, lab.touched("web")), (Some(digest("Second-passw0rd")), 0));
    lab.expect_empty_plan();
}
