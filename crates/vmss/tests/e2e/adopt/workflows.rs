//! The example workflows, each job in a fresh checkout of a configuration whose set is in a downloaded module.

use std::fs;

use crate::harness::{Cli, Lab, Output, peers};

const ROOT: &str = r#"terraform {
  backend "local" {
    path = "../shared.tfstate"
  }
}

variable "hold_at_percent" {
  default = 10
}

provider "azurerm" {
  resource_provider_registrations = "none"
  features {}
}

module "app" {
  source = "ARCHIVE"
  image  = "1.0.0"
}
"#;

const POLICY: &str = r#"provider "vmss" {
  policy {
    match = "test/web"
    rollout {
      hold_at_percent = var.hold_at_percent
    }
  }
"#;

const COMMIT: &str = "git add -A; git commit -qm change";

/// The commands of each job, as one script.
fn jobs(workflow: &str) -> Vec<String> {
    let text = fs::read_to_string(peers::repository().join("examples").join(workflow)).unwrap();
    let script = |job: &str| {
        let commands =
            job.lines().filter_map(|line| line.strip_prefix("      - run: ").or(line.strip_prefix("          ")));
        // A failure inside a list does not end a shell, but it does end a job.
        commands.map(|command| command.replace(" && ", "\n") + "\n").collect()
    };
    text.split("uses: actions/checkout").skip(1).map(script).collect()
}

fn run(lab: &Lab, checkout: &str, job: &str) -> Output {
    lab.shell(".", &format!("git clone -q desk {checkout}; PATH=$PWD/bin:$PATH; cd {checkout}\n{job}"))
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn each_example_workflow_runs_with_a_downloaded_module() {
    let Some(lab) = Lab::installed(Cli::Terraform) else { return };
    lab.write_fleet_module("module");
    lab.write("bin/gh", "#!/bin/sh\nfor last; do :; done; cp \"$last\" ../comment.md");
    lab.shell(".", "chmod +x bin/gh; tar -czf app.tar.gz -C module .").ok();
    lab.write("desk/main.tf", &ROOT.replace("ARCHIVE", &lab.dir().join("app.tar.gz").to_string_lossy()));
    lab.write("desk/.gitignore", ".terraform\n*_override.tf\n");
    lab.shell("desk", "git init -q; terraform get; vmss adopt").ok();
    lab.edit("desk/main.tf", "provider \"vmss\" {\n", POLICY);
    lab.shell("desk", "terraform init; terraform apply -auto-approve").ok();
    lab.edit("desk/main.tf", "1.0.0", "2.0.0");
    lab.shell("desk", COMMIT).ok();

    let [rehearse] = &jobs("ci/rehearse.yml")[..] else { panic!("it has one job") };
    run(&lab, "pull-request", rehearse).ok();
    assert!(lab.read("comment.md").contains("web"), "{}", lab.read("comment.md"));
    assert_eq!(lab.touched("web"), 0);

    let [first_tenth, the_rest] = &jobs("approval/deploy.yml")[..] else { panic!("it has two jobs") };
    run(&lab, "first", first_tenth).ok().says("held, with 1 of 3 on the new model");
    run(&lab, "rest", the_rest).ok();
    assert_eq!(lab.running("web", "2.0.0"), 3);
    assert!(lab.provider_of_web("shared.tfstate").contains("vmss/vmss"));
}
