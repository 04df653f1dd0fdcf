//! Every folder of `examples/`, as it is, with the real azurerm beside us.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use crate::harness::{Cli, Lab, Output, Running, peers};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIFhmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZm";

const NEXT: &str = "24.04.202503010";

fn choose_image(lab: &Lab, version: &str) {
    lab.write("next.auto.tfvars", &format!("image_version = {version:?}"));
}

fn folder() -> PathBuf {
    peers::repository().join("examples")
}

fn copy_of(example: &str, cli: Cli) -> Option<Lab> {
    let lab = Lab::with_azurerm(cli)?;
    for file in fs::read_dir(folder().join(example)).unwrap().map(Result::unwrap) {
        if file.path().extension().is_some_and(|kind| ["tf", "hcl", "toml", "sh", "yml"].iter().any(|it| kind == *it)) {
            lab.write(file.file_name(), &fs::read_to_string(file.path()).unwrap());
        }
    }
    Some(lab)
}

fn run(example: &str, cli: Cli) {
    let Some(lab) = copy_of(example, cli) else { return };
    let main = lab.read("main.tf");
    let login = if main.contains("var.admin_password") {
        "admin_password = \"Ex4mple-password\"".into()
    } else {
        format!("ssh_public_key = {KEY:?}")
    };
    lab.write("terraform.tfvars", &login);
    lab.apply();
    if main.contains("var.image_version") {
        choose_image(&lab, NEXT);
        let applied = lab.try_apply();
        applied.ok().says("0 added, 1 changed, 0 destroyed");
        if example == "flex-rolling-surge" {
            applied.says("by this provider").never_says("by Azure's rolling upgrade");
        }
        let instances = lab.emulator.with_world(|world| world.scale_sets()).remove(0).instances;
        assert!(instances.len() > 1 && instances.iter().all(|each| each.image.ends_with(NEXT)), "{instances:#?}");
    } else {
        lab.expect_empty_plan();
    }
    lab.destroy();
    assert!(lab.emulator.with_world(|world| world.scale_sets().is_empty()));
}

macro_rules! examples {
    ($($name:ident: $cli:ident,)*) => {
        $(#[test]
        fn $name() {
            run(&stringify!($name).replace('_', "-"), Cli::$cli);
        })*

        #[test]
        fn every_folder_has_a_test() {
            let folders = fs::read_dir(folder()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
            let folders: BTreeSet<_> = folders.map(|entry| entry.file_name().to_string_lossy().replace('-', "_")).collect();
            assert_eq!(folders, [$(stringify!($name),)* "approval", "blue_green", "ci", "drain_first", "rehearsal"].map(String::from).into());
        }
    };
}

examples! {
    autoscale: OpenTofu,
    flex_rolling_surge: Terraform,
    legacy: Terraform,
    linux_load_balancer: Terraform,
    vms_joining_a_set: OpenTofu,
    windows: Terraform,
}

#[test]
fn blue_green() {
    let Some(lab) = copy_of("blue-green", Cli::Terraform) else { return };
    lab.write("terraform.tfvars", &format!("ssh_public_key = {KEY:?}"));
    lab.apply();
    let ids = || Vec::from_iter(lab.scale_set("web").instances.into_iter().map(|each| each.instance_id));
    let blue = ids();

    // The canary passes, and the third zone fails while the whole new fleet soaks.
    lab.scenario("[[unhealthy]]\nmodel_contains = '6.6.6'\nzone = '3'\nafter = 200");
    choose_image(&lab, "6.6.6");
    lab.try_apply().failed().says("take traffic as soon as they are healthy").says("was rolled back");
    assert_eq!((ids(), lab.running("web", "24.04.202502210")), (blue.clone(), 6));

    choose_image(&lab, NEXT);
    lab.try_apply().ok().says("0 added, 1 changed, 0 destroyed");
    assert_eq!((lab.running("web", NEXT), lab.scale_set("web").capacity), (6, 6));
    assert!(ids().iter().all(|id| !blue.contains(id)));
    lab.expect_empty_plan();
}

#[test]
fn rehearsal() {
    let Some(lab) = copy_of("rehearsal", Cli::Terraform) else { return };
    let cli = lab.cli.to_str().unwrap();
    lab.vmss(&["run", "--", cli, "test"]).ok().says("2 passed, 0 failed");
    let bad = lab.vmss(&["run", "--scenario", "bad-image.toml", "--", cli, "test"]);
    assert!(bad.failed().says("1 passed, 1 failed").stderr.contains("and was rolled back"), "{}", bad.stderr);
}

#[cfg(unix)]
impl Lab {
    /// Runs a line of shell with `vmss`, Terraform and the programs in the lab's `bin` at hand.
    pub fn script(&self, line: &str) -> Output {
        let programs =
            [env!("CARGO_BIN_EXE_vmss").as_ref(), self.cli.as_path()].map(|it| it.parent().unwrap().to_owned());
        let usual = std::env::var_os("PATH").unwrap();
        let path = [self.dir().join("bin")].into_iter().chain(programs).chain(std::env::split_paths(&usual));
        let mut command = self.command("sh");
        command.args(["-c", line]).envs(self.emulator.environment()).env("PATH", std::env::join_paths(path).unwrap());
        Running::start(command.env("TF_VAR_ssh_public_key", KEY)).wait()
    }
}

#[test]
#[cfg(unix)]
fn drain_first() {
    let Some(lab) = copy_of("drain-first", Cli::Terraform) else { return };
    lab.write("bin/kubectl", "#!/bin/sh\n[ $1 = get ] && echo node/$3 && exit\necho $1 >> kubectl.log");
    lab.script("chmod +x bin/kubectl && terraform apply -auto-approve").ok();
    choose_image(&lab, NEXT);
    lab.script("terraform apply -auto-approve").ok();
    let (extra, each_node) = ("wait\nuncordon\n", "drain\nwait\nuncordon\n");
    assert_eq!(lab.read("kubectl.log"), format!("{extra}{}drain\n", each_node.repeat(3)));
    assert_eq!((lab.running("nodes", NEXT), lab.scale_set("nodes").capacity), (3, 3));
}

#[test]
#[cfg(unix)]
#[ignore = "long: scripts/long-tests runs it"]
fn approval() {
    let Some(lab) = copy_of("approval", Cli::Terraform) else { return };
    let workflow = lab.read("deploy.yml");
    let applies = workflow.lines().filter_map(|line| line.split_once("- run: ")).map(|(_, command)| command);
    let [first_tenth, the_rest] = applies.filter(|it| it.contains("apply")).collect::<Vec<_>>()[..] else { panic!() };
    lab.script(first_tenth).ok();

    lab.scenario("[[alert]]\nmodel_contains = '6.6.6'\nafter = 120");
    choose_image(&lab, "6.6.6");
    lab.script(first_tenth).failed().says("Alert rule \"cpu\" fired.").says("was rolled back");

    choose_image(&lab, NEXT);
    lab.script(first_tenth).ok().says("held, with 1 of 10 on the new model");
    assert_eq!(lab.running("web", NEXT), 1);
    lab.script(the_rest).ok().says("soaking for 15m").says("finished, with 10 of 10 on the new model");
    assert_eq!(lab.running("web", NEXT), 10);
    lab.script("terraform destroy -auto-approve").ok();
}
