//! `vmss run` and `vmss emulator`: the environment, exit codes, signals, and the guard on real state.
#![cfg(unix)]

use std::fs;

use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::harness::{Cli, Lab, Running, Workspace, peers};

const REAL: &str = "5ca1ab1e-0000-4000-8000-00000000beef";

fn state() -> String {
    let id = format!("/subscriptions/{REAL}/resourceGroups/prod");
    json!({"version": 4, "resources": [{"mode": "managed", "instances": [{"attributes": {"id": id}}]}]}).to_string()
}

#[test]
fn the_command_gets_the_emulators_login_and_none_of_the_users() {
    let workspace = Workspace::new();
    let real = [
        "ARM_CLIENT_SECRET",
        "ARM_CLIENT_CERTIFICATE_PATH",
        "ARM_ACCESS_KEY",
        "AZURE_CONFIG_DIR",
        "AZURE_FEDERATED_TOKEN_FILE",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
        "https_proxy",
    ];
    let mut command = workspace.vmss_command(&["run", "--", "env"]);
    command.envs(real.map(|name| (name, "the-real-one"))).env("TF_VAR_size", "3");
    let output = Running::start(&mut command).wait();
    output.ok().never_says("the-real-one").says("TF_VAR_size=3").says("ARM_METADATA_HOSTNAME=127.0.0.1:");
    for name in ["ARM_SUBSCRIPTION_ID", "ARM_TENANT_ID", "ARM_CLIENT_ID", "ARM_CLIENT_SECRET", "SSL_CERT_FILE"] {
        output.says(&format!(" {name}="));
    }
}

#[test]
fn it_exits_as_the_command_did_and_keeps_nothing() {
    let workspace = Workspace::new();
    let mut command = workspace.vmss_command(&["run", "--", "sh", "-c", "echo hello; exit 42"]);
    let output = Running::start(command.env("TMPDIR", workspace.home())).wait();
    assert_eq!(output.exited(42).stdout, "hello\n");
    for dir in [workspace.home(), workspace.dir()] {
        assert_eq!(fs::read_dir(dir).unwrap().count(), 0);
    }
    workspace.vmss(&["run", "--", "sh", "-c", "kill -9 $$"]).exited(137);
    workspace.vmss(&["run", "--", "no-such-program"]).exited(127).says("cannot run no-such-program");
    workspace.write("bad.toml", "\n[[unhealthy]]\nmodel_contain = \"2\"\n");
    workspace.vmss(&["run", "--scenario", "bad.toml", "--", "true"]).exited(125).says("line 3");
    workspace.vmss(&["run", "--subscription", "prod", "--", "true"]).exited(2).says("UUID");
}

/// A second interrupt makes Terraform give up without saving its state.
#[test]
fn each_signal_reaches_the_command_once() {
    let script = "trap 'echo INT' INT; trap 'echo TERM; exit 7' TERM; echo ready; while :; do sleep 0.05; done";
    let workspace = Workspace::new();
    for to_group in [true, false] {
        let mut running = Running::start(&mut workspace.vmss_command(&["run", "--", "sh", "-c", script]));
        running.wait_for_stdout("ready");
        if to_group {
            running.interrupt();
        } else {
            kill_process(running.pid(), Signal::INT).unwrap();
        }
        running.wait_for_stdout("INT");
        kill_process(running.pid(), Signal::TERM).unwrap();
        assert_eq!(running.wait().exited(7).stdout, "ready\nINT\nTERM\n");
    }
}

#[test]
fn a_real_subscription_is_refused_beside_a_remote_backend_or_foreign_state() {
    let remote = json!({"backend": {"type": "azurerm"}}).to_string();
    let cases = [
        ("main.tf", "terraform {\r\n  backend \"azurerm\" {}\r\n}", "remote backend \"azurerm\""),
        ("main.tofu", "terraform {\n  cloud {}\n}", "remote backend \"cloud\""),
        ("a.tf.json", r#"{"terraform": {"backend": {"s3": {}}}}"#, "remote backend \"s3\""),
        (".terraform/terraform.tfstate", &remote, "remote backend \"azurerm\""),
        ("terraform.tfstate", &state(), "resourceGroups/prod"),
        ("terraform.tfstate.d/prod/terraform.tfstate", &state(), "resourceGroups/prod"),
        ("terraform.tfstate", r#"{"encrypted_data": "x"}"#, "encrypted"),
        ("terraform.tfstate", "{", "cannot be read"),
    ];
    for (name, text, reason) in cases {
        let workspace = Workspace::new();
        workspace.write(name, text);
        let output = workspace.vmss(&["run", "--subscription", REAL, "--", "echo", "it ran"]);
        output.exited(125).says(reason).says("Rehearse in a copy").never_says("it ran");
        workspace.vmss(&["emulator", "--subscription", REAL]).failed().says(reason);
        workspace.vmss(&["run", "--", "true"]).ok();
        assert_eq!(workspace.read(name), text);
    }
}

#[test]
fn a_refresh_of_real_state_fails_and_drops_nothing() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", include_str!("adopt/linux.tf"));
    lab.vmss(&["adopt"]).ok();
    lab.apply();
    lab.edit("terraform.tfstate", vmss_emulator::SUBSCRIPTION_ID, REAL);
    let set = "azurerm_linux_virtual_machine_scale_set.web";
    let before = lab.state(set);
    lab.vmss(&["run", "--", lab.cli.to_str().unwrap(), "apply", "-refresh-only", "-auto-approve"]).failed().says("403");
    assert_eq!(lab.state(set), before);
}

#[test]
fn real_state_is_guarded_however_terraform_is_told_of_it() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.write("prod/main.tf", &include_str!("adopt/linux.tf").replace("# more", "provider = vmss"));
    ["providers.tf", "network.tf"].into_iter().for_each(|file| lab.write(format!("prod/{file}"), &lab.read(file)));
    lab.tf(&["-chdir=prod", "apply", "-auto-approve", "-state=real"]).ok();
    lab.tf(&["-chdir=prod", "plan", "-destroy", "-state=real", "-out=saved"]).ok();
    lab.edit("prod/real", vmss_emulator::SUBSCRIPTION_ID, REAL);
    let before = lab.read("prod/real");
    fs::copy(&lab.cli, lab.dir().join("renamed")).unwrap();
    lab.vmss(&["run", "--subscription", REAL, "--", "echo", "prod/saved"]).exited(125).says("saved holds resources");
    let refresh = "apply -refresh-only -auto-approve";
    let scripts = [
        format!("TF_CLI_ARGS_apply=\"-state='real'\" ./renamed -chdir=prod {refresh}"),
        format!("cd prod; ../renamed {refresh} -state real || true"),
        format!("ln prod/real prod/terraform.tfstate; ./renamed -chdir=prod {refresh}"),
    ];
    for script in scripts {
        lab.vmss(&["run", "--subscription", REAL, "--", "sh", "-c", &script])
            .exited(125)
            .says("refusing to serve Terraform");
        assert_eq!(lab.read("prod/real"), before, "{script}");
    }
}

#[test]
fn a_rehearsal_may_run_terraform_again_and_again() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    lab.write("main.tf", &include_str!("adopt/linux.tf").replace("# more", "provider = vmss"));
    lab.edit("network.tf", vmss_emulator::SUBSCRIPTION_ID, REAL);
    lab.write("scenario.toml", "allow_dangling_references = true");
    let (Some(az), script) = (
        peers::azure_cli(),
        "\"$1\" group create -n test -l westeurope; \"$0\" apply -auto-approve; \"$1\" group delete -y -n test; \"$0\" plan",
    ) else {
        return;
    };
    let run = ["run", "--scenario", "scenario.toml", "--subscription", REAL, "--", "sh", "-ec", script];
    lab.vmss(&[&run[..], &[lab.cli.to_str().unwrap(), az.to_str().unwrap()]].concat())
        .ok()
        .says("1 added")
        .says("1 to add");
}

#[test]
fn the_guard_follows_chdir_and_a_local_backends_path() {
    let workspace = Workspace::new();
    workspace.write("prod/main.tf", "terraform {\n  backend \"local\" { path = \"../kept/prod\" }\n}\n");
    workspace.write("kept/prod", &state());
    let guarded = |args: &[&str]| workspace.vmss(&[&["run", "--subscription", REAL, "--", "echo"], args].concat());
    guarded(&[]).ok();
    guarded(&["-chdir=prod", "plan"]).exited(125).says("resourceGroups/prod");
    guarded(&["plan", "-state", "kept/prod"]).exited(125).says("resourceGroups/prod");
}

#[test]
fn the_azure_cli_is_logged_in_and_a_rehearsal_carries_over() {
    let Some(az) = peers::azure_cli() else { return };
    let workspace = Workspace::new();
    workspace.write("../home/.azure/config", "mine");
    let script = "\"$0\" group create --name prod --location westeurope --query id && \"$0\" vmss list";
    let run = ["run", "--state", "azure", "--subscription", REAL, "--"];
    let output = workspace.vmss(&[&run[..], &["sh", "-c", script, az.to_str().unwrap()]].concat());
    assert_eq!(output.ok().stdout, format!("\"/subscriptions/{REAL}/resourceGroups/prod\"\n[]\n"));
    assert_eq!(workspace.read("../home/.azure/config"), "mine");
    assert_eq!(fs::read_dir(workspace.home().join(".azure")).unwrap().count(), 1);

    workspace.write("terraform.tfstate", &state());
    workspace.vmss(&[&run[..], &["true"]].concat()).ok();
}

#[test]
fn the_emulator_prints_what_a_shell_can_source_and_stops_cleanly() {
    let workspace = Workspace::new();
    let mut command = workspace.vmss_command(&["emulator", "--state", "it's here"]);
    let mut running = Running::start(command.env("ARM_OIDC_TOKEN", "real"));
    running.wait_for_stdout("SSL_CERT_FILE");
    workspace.write("emulator.env", &running.stdout());
    let script = "export ARM_OIDC_TOKEN=real; . ./emulator.env; test -f \"$SSL_CERT_FILE\" && printf %s \"$ARM_OIDC_TOKEN$ARM_METADATA_HOSTNAME\"";
    let address = workspace.run("sh", &["-c", script]).ok().stdout.clone();
    std::net::TcpStream::connect(&address).unwrap();

    let (_, port) = address.split_once(':').unwrap();
    workspace.vmss(&["emulator", "--port", port]).failed().says(port);
    running.interrupt();
    running.wait().ok().says(&format!("Dashboard: http://{address}/"));
}
