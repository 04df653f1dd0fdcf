//! The real Terragrunt, on a folder, across folders, and on a stack file.

use crate::harness::{Cli, Lab, peers};
use crate::provider::configuration::BAD_IMAGE;

const ROOT: &str = r#"generate "provider" {
  path      = "provider.tf"
  if_exists = "overwrite"
  contents  = <<-EOT
    provider "azurerm" {
      resource_provider_registrations = "none"
      features {}
    }
  EOT
}

remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_parent_terragrunt_dir()}/${basename(get_terragrunt_dir())}.tfstate" }
}
"#;

const POLICY: &str = r#"
generate "policy" {
  path      = "policy_override.tf"
  if_exists = "overwrite"
  contents  = <<-EOT
    provider "vmss" {
      policy {
        rollout {
          canary_instances = 1
          on_failure       = "RollBack"
        }
      }
    }
  EOT
}
"#;

const INCLUDE: &str = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n";

fn unit(lab: &Lab, module: &str) -> String {
    let source = lab.dir().join(module).display().to_string();
    format!("{INCLUDE}\nterraform {{\n  source = \"{source}\"\n}}\n\ninputs = {{\n  image = \"1.0.0\"\n}}\n")
}

fn estate(cli: Cli) -> Option<(Lab, String)> {
    let (lab, terragrunt) = (Lab::installed(cli)?, peers::terragrunt()?);
    lab.write_fleet_module("fleet");
    lab.write("other/main.tf", "variable \"image\" {}\n");
    lab.write("live/root.hcl", ROOT);
    let settings = format!(
        "export PATH={:?}:$PATH TG_NON_INTERACTIVE=true TG_NO_COLOR=true TG_LOG_FORMAT=bare TG_TF_PATH={:?}\n",
        terragrunt.parent().unwrap(),
        lab.cli
    );
    Some((lab, settings))
}

#[test]
fn units_are_adopted_guarded_by_a_policy_and_handed_back() {
    let Some((lab, settings)) = estate(Cli::OpenTofu) else { return };
    let live = |dir: &str, script: &str| lab.shell(dir, &format!("{settings}{script}"));
    lab.write("live/web/terragrunt.hcl", &unit(&lab, "fleet"));
    lab.write("live/plain/terragrunt.hcl", &unit(&lab, "other").replace(INCLUDE, ""));
    live("live/web", "terragrunt apply -auto-approve").ok();
    live("live/web", "vmss adopt --check").exited(3).says("azurerm_linux_virtual_machine_scale_set.web");
    live("live", "vmss adopt --dry-run").ok().says("+  before_hook \"vmss\" {");

    live("live", "vmss adopt; vmss adopt --check; terragrunt hcl fmt --check").ok();
    assert!(!lab.read("live/plain/terragrunt.hcl").contains("before_hook"));
    live("live", "terragrunt run --all init; terragrunt run --all apply").ok().never_says("1 changed");
    assert!(lab.provider_of_web("live/web.tfstate").contains("vmss/vmss"));

    // A fresh checkout has no cache.
    lab.scenario(BAD_IMAGE);
    lab.write("live/root.hcl", &format!("{ROOT}{POLICY}"));
    lab.edit("live/web/terragrunt.hcl", "1.0.0", "6.6.6");
    live("live/web", "rm -r .terragrunt-cache; terragrunt plan -out=saved; terragrunt apply saved")
        .failed()
        .says("was rolled back");
    assert_eq!((lab.running("web", "1.0.0"), lab.touched("web")), (3, 1));

    lab.write("live/root.hcl", ROOT);
    live("live", "find . -name policy_override.tf -delete; vmss adopt --undo")
        .exited(3)
        .says("source_image_reference.version is not applied");
    lab.edit("live/web/terragrunt.hcl", "6.6.6", "1.0.0");
    live("live/web", "terragrunt apply -auto-approve").ok();
    live("live", "vmss adopt --undo; cd web; terragrunt init; terragrunt apply -auto-approve").ok().says("No changes.");
    assert_eq!(lab.read("live/web/terragrunt.hcl"), unit(&lab, "fleet"));
    assert!(lab.provider_of_web("live/web.tfstate").contains("hashicorp/azurerm"));
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn a_stacks_units_are_adopted_where_they_come_from() {
    let Some((lab, settings)) = estate(Cli::Terraform) else { return };
    let live = |script: &str| lab.shell("live", &format!("{settings}{script}"));
    // The source comes from an included file, so the unit has no terraform block.
    lab.write("live/common.hcl", &unit(&lab, "fleet").replace(INCLUDE, ""));
    let template = format!("{INCLUDE}{}", INCLUDE.replace("root", "common"));
    lab.write("live/catalog/web/terragrunt.hcl", &template);
    lab.write(
        "live/prod/terragrunt.stack.hcl",
        "unit \"web\" {\n  source = \"../catalog/web\"\n  path   = \"web\"\n}\n",
    );

    live("vmss adopt --check").exited(3);
    live("vmss adopt; vmss adopt --check; cd prod; terragrunt stack run init; terragrunt stack run apply").ok();
    assert!(lab.provider_of_web("live/web.tfstate").contains("vmss/vmss"));
    live("vmss adopt --undo").ok();
    assert_eq!(lab.read("live/catalog/web/terragrunt.hcl"), template);

    lab.edit("live/prod/terragrunt.stack.hcl", "../catalog", "${dirname(get_terragrunt_dir())}/catalog");
    live("vmss adopt").exited(3).says("computed `source`").says("before_hook \"vmss\"");
    lab.edit("live/prod/terragrunt.stack.hcl", "dirname(get_terragrunt_dir())", "get_repo_root()");
    live("git init -q; vmss adopt").ok();
    assert!(lab.read("live/catalog/web/terragrunt.hcl").contains("before_hook \"vmss\""));
}
