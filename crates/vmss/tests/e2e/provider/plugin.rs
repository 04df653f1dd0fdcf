//! The provider as a process: its handshake, whom it talks to, and how it ends.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rcgen::{CertifiedKey, KeyPair};
use rustix::process::{Signal, kill_process, kill_process_group};

use super::configuration::FLEX;
use crate::harness::{Cli, Lab, Running, Workspace, wait_until};

const PROVIDER: &str = env!("CARGO_BIN_EXE_terraform-provider-vmss");
const COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");
const SCHEMA: &str = "tfplugin6.Provider/GetProviderSchema";

type Identity = CertifiedKey<KeyPair>;

fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap()
}

struct Plugin {
    process: Running,
    socket: PathBuf,
    certificate: reqwest::Certificate,
}

impl Plugin {
    fn start(workspace: &Workspace, terraform: &Identity) -> Plugin {
        let mut command = workspace.command(PROVIDER);
        command.envs([COOKIE, ("PLUGIN_PROTOCOL_VERSIONS", "5,6"), ("PLUGIN_CLIENT_CERT", &terraform.cert.pem())]);
        let mut process = Running::start(&mut command);
        process.wait_for_stdout("|grpc|");
        wait_until("the line is whole", || process.stdout().ends_with('\n'));
        let line = process.stdout();
        let ["1", "6", "unix", socket, "grpc", certificate] = line.trim_end().split('|').collect::<Vec<_>>()[..] else {
            panic!("not a handshake: {line}")
        };
        let certificate = reqwest::Certificate::from_der(&STANDARD_NO_PAD.decode(certificate).unwrap()).unwrap();
        Plugin { process, socket: socket.into(), certificate }
    }

    /// Calls a method with an empty message, and gives the reply.
    #[tokio::main(flavor = "current_thread")]
    async fn call(&self, caller: Option<&Identity>, method: &str) -> reqwest::Result<Vec<u8>> {
        vmss_arm::choose_cryptography();
        let mut client =
            reqwest::Client::builder().unix_socket(self.socket.clone()).tls_certs_only([self.certificate.clone()]);
        if let Some(caller) = caller {
            let pem = caller.cert.pem() + &caller.signing_key.serialize_pem();
            client = client.identity(reqwest::Identity::from_pem(pem.as_bytes())?);
        }
        let request =
            client.build()?.post(format!("https://localhost/{method}")).header("content-type", "application/grpc");
        Ok(request.body(vec![0; 5]).send().await?.bytes().await?.into())
    }
}

#[test]
fn it_answers_only_the_terraform_that_started_it_outlives_signals_and_shuts_down_cleanly() {
    let (workspace, terraform) = (Workspace::new(), identity());
    let plugin = Plugin::start(&workspace, &terraform);
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        kill_process(plugin.process.pid(), signal).unwrap();
    }
    assert!(plugin.call(Some(&identity()), SCHEMA).is_err());
    assert!(plugin.call(None, SCHEMA).is_err());
    assert!(plugin.call(Some(&terraform), SCHEMA).unwrap().len() > 10_000);
    // An uncompressed message of two bytes: field 1 is SERVING.
    assert_eq!(plugin.call(Some(&terraform), "grpc.health.v1.Health/Check").unwrap(), [0, 0, 0, 0, 2, 8, 1]);

    plugin.call(Some(&terraform), "plugin.GRPCController/Shutdown").unwrap();
    assert_eq!(plugin.process.wait().ok().stderr, "");
    assert!(!plugin.socket.parent().unwrap().exists());
}

#[test]
fn started_by_hand_or_by_an_old_terraform_it_says_why_it_cannot_run() {
    let workspace = Workspace::new();
    workspace.run(PROVIDER, &[]).failed().says("`vmss install`");
    let old = Running::start(workspace.command(PROVIDER).envs([COOKIE, ("PLUGIN_PROTOCOL_VERSIONS", "4,5")]));
    assert!(old.wait().failed().stdout.contains("it needs plugin protocol 6"));
}

/// As `timeout` and CI runners stop a job.
#[test]
fn sigterm_to_the_whole_group_leaves_a_new_set_in_state() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "web", "Manual")]);
    lab.scenario("[[fault]]\nmethod = \"PUT\"\nstop_clock = true");
    let apply = lab.spawn(&["apply", "-auto-approve"]);
    wait_until("the emulator holds the apply", || lab.emulator.with_world(|world| world.is_held()));
    kill_process_group(apply.pid(), Signal::TERM).unwrap();
    apply.wait().failed().says("Interrupted");
    assert_eq!(lab.attributes(&format!("{FLEX}.web"))["id"], lab.network.scale_set_id("web"));
}
