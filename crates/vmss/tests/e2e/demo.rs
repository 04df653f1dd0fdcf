//! `vmss demo`, which checks its own outcomes.

use std::fs;

use crate::harness::{Cli, Running, Workspace};

#[test]
fn the_demo_plays_whatever_the_users_settings_and_leaves_nothing() {
    play_with(Cli::Terraform);
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn so_it_does_with_opentofu() {
    play_with(Cli::OpenTofu);
}

fn play_with(cli: Cli) {
    let Some(cli) = cli.find() else { return };
    let (workspace, scratch) = (Workspace::new(), tempfile::tempdir().unwrap());
    let mut command = workspace.vmss_command(&["demo", "--cli", cli.to_str().unwrap()]);
    command.env("TMPDIR", scratch.path()).env("TF_CLI_ARGS_plan", "-destroy").env("ARM_USE_OIDC", "true");
    let output = Running::start(&mut command).wait();
    output.ok().says("Six batches of 3").says("One instance saw the bad image").never_says("\u{1b}");
    output.says("The canary measured worse");
    for dir in [&workspace.dir(), scratch.path()] {
        assert_eq!(fs::read_dir(dir).unwrap().count(), 0);
    }
}

#[cfg(unix)]
#[test]
fn the_demo_fails_when_an_outcome_is_not_as_told() {
    use std::os::unix::fs::PermissionsExt;
    let workspace = Workspace::new();
    workspace.write("agreeable", "#!/bin/sh\necho '{\"type\": \"version\"}'\n");
    fs::set_permissions(workspace.dir().join("agreeable"), fs::Permissions::from_mode(0o755)).unwrap();
    workspace.vmss(&["demo", "--cli", "./agreeable"]).failed().says("scene 1 did not go as told");
}

#[test]
fn the_demo_says_what_to_install() {
    let workspace = Workspace::new();
    let output = Running::start(workspace.vmss_command(&["demo"]).env("PATH", "")).wait();
    output.failed().says("neither `terraform` nor `tofu` is on PATH");
}
