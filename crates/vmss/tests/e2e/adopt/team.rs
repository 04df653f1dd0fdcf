//! A team's life with a module that it does not own, in the order of the manual's page on adopting.

use std::fs;
use std::process::Command;

use super::{LINUX, VERSIONS};
use crate::harness::{Cli, Lab, Output, Running, peers};
use crate::provider::configuration::{BAD_IMAGE, HEALTH};

const ROOT: &str = r#"terraform {
  backend "local" {
    path = "../shared.tfstate"
  }
}

provider "azurerm" {
  alias                           = "fleet"
  resource_provider_registrations = "none"
  features {}
}

module "app" {
  source = "git::file://REPOSITORY?ref=v1"
  image  = "1.0.0"
  providers = {
    azurerm = azurerm.fleet
  }
}
"#;

const POLICY: &str = r#"
  policy {
    match          = "test/web*"
    max_disruption = "Reimage"
    rollout {
      canary_instances = 1
      on_failure       = "RollBack"
    }
  }
"#;

impl Lab {
    /// A shell in one of the working directory's folders, with `vmss` and `terraform` on its PATH.
    #[track_caller]
    pub(super) fn shell(&self, dir: &str, script: &str) -> Output {
        let programs = [env!("CARGO_BIN_EXE_vmss").as_ref(), self.cli.as_path()]
            .map(|it: &std::path::Path| it.parent().unwrap().to_owned());
        let path =
            std::env::join_paths(programs.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
        let mut command: Command = self.command("sh");
        command
            .args(["-ec", script])
            .current_dir(self.dir().join(dir))
            .envs(self.emulator.environment())
            .env("PATH", path.unwrap());
        command.envs(
            ["AUTHOR", "COMMITTER"]
                .into_iter()
                .flat_map(|role| ["NAME", "EMAIL"].map(|part| (format!("GIT_{role}_{part}"), "test"))),
        );
        Running::start(&mut command).wait()
    }

    /// Linux set `web` with a health extension, whose image's version is the variable `image`.
    pub(super) fn write_fleet_module(&self, dir: &str) {
        self.write(format!("{dir}/main.tf"), &LINUX.replace("# more", HEALTH).replace("\"1.0.0\"", "var.image"));
        self.write(format!("{dir}/network.tf"), &format!("{}\nvariable \"image\" {{}}\n", self.read("network.tf")));
        self.write(format!("{dir}/versions.tf"), VERSIONS);
    }

    pub(super) fn provider_of_web(&self, state: &str) -> String {
        let state: serde_json::Value = serde_json::from_str(&self.read(state)).unwrap();
        let web = state["resources"].as_array().unwrap().iter().find(|it| it["name"] == "web").unwrap();
        web["provider"].as_str().unwrap().to_owned()
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn a_module_from_git_is_adopted_guarded_bumped_and_handed_back() {
    let Some(lab) = Lab::installed(Cli::Terraform) else { return };
    let commit = "git add -A; git commit -qm change";
    let recipe = peers::repository().join("examples/ci/plan.sh").display().to_string();
    lab.scenario(BAD_IMAGE);
    lab.write_fleet_module("module");
    lab.shell("module", &format!("git init -q; {commit}; git tag v1")).ok();
    let root = ROOT.replace("REPOSITORY", &lab.dir().join("module").to_string_lossy());
    lab.write("desk/main.tf", &root);
    lab.write("desk/.gitignore", ".terraform\n*.tfplan\n*_override.tf\n");
    lab.shell("desk", "vmss adopt").failed().says("terraform init");
    lab.shell("desk", &format!("git init -q; terraform init; terraform apply -auto-approve; {commit}")).ok();

    // Adoption, and then a policy.
    lab.shell("desk", "vmss adopt; terraform fmt -check -diff; terraform init; terraform apply -auto-approve")
        .ok()
        .says("No changes.");
    assert!(
        lab.provider_of_web("shared.tfstate").ends_with("vmss/vmss\"].fleet")
            && lab.read("desk/vmss_provider.tf").contains("version = ")
    );
    let ours = "provider \"vmss\" {\n  alias                           = \"fleet\"\n  resource_provider_registrations = \"none\"\n";
    let guarded = format!("{ours}{POLICY}");
    lab.edit("desk/main.tf", ours, &guarded.replace("test/web*", "web*"));
    lab.shell("desk", "terraform validate").failed().says("on main.tf line 18").says("GROUP/NAME");
    lab.edit("desk/main.tf", "\"web*\"", "\"test/web*\"");
    lab.shell("desk", &format!("terraform apply -auto-approve; {commit}")).ok().says("0 added, 1 changed, 0 destroyed");
    assert_eq!(lab.touched("web"), 0);

    // A bad image, in a fresh checkout.
    lab.edit("desk/main.tf", "1.0.0", "6.6.6");
    lab.shell("desk", &format!("{commit}; git clone -q . ../planner; git clone -q . ../applier")).ok();
    lab.shell("planner", "terraform init").ok();
    for forgetful in ["terraform apply -auto-approve", "terraform plan -target=module.app"] {
        lab.shell("planner", forgetful).failed().says("module.app has gone back to azurerm. Run: vmss adopt");
    }
    lab.shell("planner", "vmss adopt --check").exited(3);
    lab.shell("planner", "vmss adopt --undo").exited(3).says("is in a new download, so leaving cannot be checked");
    lab.shell("planner", &recipe).ok().says("reimages 3 instances");
    lab.shell("applier", "terraform init; terraform apply ../planner/plan.tfplan").failed().says("was rolled back");
    assert_eq!((lab.running("web", "1.0.0"), lab.touched("web")), (3, 1));

    // A new version of the module and a good image, in the checkout that was kept.
    lab.edit("module/main.tf", "instances = 3", "instances = 4");
    lab.shell("module", &format!("{commit}; git tag v2")).ok();
    lab.edit("desk/main.tf", "6.6.6", "2.0.0");
    lab.edit("desk/main.tf", "ref=v1", "ref=v2");
    lab.shell("desk", "terraform init").failed().says("Provider type mismatch");
    lab.shell("desk", "vmss adopt; terraform apply -auto-approve").ok().says("0 added, 1 changed, 0 destroyed");
    assert_eq!((lab.running("web", "2.0.0"), lab.provider_of_web("shared.tfstate").contains("vmss/vmss")), (4, true));

    // The way back.
    lab.shell("desk", "vmss adopt --undo").exited(3).says("azurerm has no `policy`");
    lab.edit("desk/main.tf", POLICY, "");
    lab.shell("desk", "vmss adopt --undo").exited(3).says("hidden-vmss");
    lab.shell("desk", "terraform apply -auto-approve").ok();
    lab.shell("desk", "vmss adopt --undo; terraform init; terraform apply -auto-approve")
        .ok()
        .says("No changes.")
        .never_says("could not run");
    assert_eq!(lab.read("desk/main.tf"), root.replace("ref=v1", "ref=v2").replace("1.0.0", "2.0.0"));
    assert!(lab.provider_of_web("shared.tfstate").contains("hashicorp/azurerm"));
    assert!(
        !fs::read_dir(lab.dir().join("desk")).unwrap().any(|it| it
            .unwrap()
            .file_name()
            .to_string_lossy()
            .starts_with("vmss"))
    );
}

#[test]
fn the_guard_fails_a_plan_and_no_saved_one_under_opentofu_too() {
    let Some(lab) = Lab::with_azurerm(Cli::OpenTofu) else { return };
    lab.write_fleet_module("module");
    lab.write("module/versions.tf", "");
    lab.run("tar", &["-czf", "app.tar.gz", "-C", "module", "."]).ok();
    lab.write(
        "main.tf",
        &format!("module \"app\" {{\n  source = \"{}/app.tar.gz\"\n  image = \"1.0.0\"\n}}\n", lab.dir().display()),
    );
    lab.tf(&["get"]).ok();
    lab.vmss(&["adopt"]).ok().says("Commit vmss_guard.tf");
    lab.tf(&["plan", "-out=saved"]).ok();

    // Another data folder has downloads of its own, and the same guard.
    let (guard, elsewhere) = (lab.read("vmss_guard.tf"), "export TF_DATA_DIR=.other; tofu get;");
    lab.shell(".", &format!("{elsewhere} tofu plan")).failed().says("module.app has gone back to azurerm");
    lab.shell(".", &format!("{elsewhere} vmss adopt; tofu plan")).ok();
    assert_eq!(lab.read("vmss_guard.tf"), guard);

    fs::rename(
        lab.dir().join(".terraform/modules/app/vmss_override.tf"),
        lab.dir().join(".terraform/modules/app/z_override.tf"),
    )
    .unwrap();
    lab.plan().failed().says("Run: vmss adopt");
    lab.tf(&["apply", "saved"]).ok();

    // Someone else's undo arrives as a commit.
    fs::remove_file(lab.dir().join("vmss_guard.tf")).unwrap();
    lab.shell(".", &format!("{elsewhere} tofu plan")).failed().says("Run: vmss adopt --undo");
}
