//! One test's world: an emulator in this process, a working directory, and a CLI pointed at both.
//!
//! ```ignore
//! let Some(lab) = Lab::new(Cli::Terraform) else { return };
//! lab.write("main.tf", CONFIGURATION); // may use `local.subnet_id` and the rest of `Network`
//! lab.apply();
//! lab.expect_empty_plan();
//! ```

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use vmss_emulator::{Emulator, LoggedRequest, Options, Scenario, SetFacts};

use super::{Cli, Network, Output, Running, Workspace, peers};

const OURS: &str =
    "terraform {\n  required_providers {\n    vmss = { source = \"terraform.local/vmss/vmss\" }\n  }\n}\n";
const AZURERM: &str = "provider \"azurerm\" {\n  features {}\n}\n";

/// Derefs to its [`Workspace`] for `write`, `edit`, `read` and `dir`.
pub struct Lab {
    pub emulator: Emulator,
    pub network: Network,
    pub cli: PathBuf,
    workspace: Workspace,
    runtime: Runtime,
}

impl Lab {
    /// With our provider declared in `providers.tf`. `None` if the CLI is missing and the test is skipped.
    pub fn new(cli: Cli) -> Option<Lab> {
        Lab::with_options(cli, Options::default())
    }

    /// The same, on an emulator that was started with these options.
    pub fn with_options(cli: Cli, options: Options) -> Option<Lab> {
        let lab = Lab::start(cli, options)?;
        lab.write("providers.tf", OURS);
        lab.override_providers(None);
        Some(lab)
    }

    /// With the real azurerm too, which costs a second or two in every command.
    pub fn with_azurerm(cli: Cli) -> Option<Lab> {
        let azurerm = peers::azurerm()?;
        let lab = Lab::start(cli, Options::default())?;
        lab.write("providers.tf", &format!("{OURS}\n{AZURERM}"));
        lab.override_providers(Some(&azurerm));
        Some(lab)
    }

    /// As on a user's machine: both providers in the home folder's mirror, none declared, and `init` needed.
    /// Every command then checks azurerm's 374 MB against the lock file, so few tests should use this.
    pub fn installed(cli: Cli) -> Option<Lab> {
        let azurerm = peers::azurerm()?;
        let lab = Lab::start(cli, Options::default())?;
        lab.vmss(&["install"]).ok();
        let data = if cfg!(windows) { "terraform.d" } else { ".terraform.d" };
        for registry in ["registry.terraform.io", "registry.opentofu.org"] {
            let package = format!("{data}/plugins/{registry}/hashicorp/azurerm/{}", peers::AZURERM_VERSION);
            let package = lab.home().join(package).join(azurerm.file_name().unwrap());
            link(&azurerm, &package);
        }
        Some(lab)
    }

    fn start(cli: Cli, options: Options) -> Option<Lab> {
        let cli = cli.find()?;
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let emulator = runtime.block_on(Emulator::start(options)).unwrap();
        let network = Network::create(&emulator);
        let workspace = Workspace::new();
        workspace.write("network.tf", &network.locals());
        Some(Lab { emulator, network, cli, workspace, runtime })
    }

    /// Answers each request's method and body on loopback for as long as the lab lives, and gives the URL.
    pub fn serve(
        &self,
        answer: impl Fn(&Method, Bytes) -> (StatusCode, Bytes) + Clone + Send + Sync + 'static,
    ) -> String {
        let listener = self.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let service = service_fn(move |request: Request<Incoming>| {
            let (answer, (head, body)) = (answer.clone(), request.into_parts());
            async move {
                let (status, body) = answer(&head.method, body.collect().await.unwrap().to_bytes());
                Response::builder().status(status).body(Full::new(body))
            }
        });
        self.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        url
    }

    /// Closes the emulator's state directory.
    pub fn shut_down(self) {
        self.runtime.block_on(self.emulator.shutdown());
    }

    /// Development overrides need no `init` and no checksums. Modules need `lab.tf(&["get"])`.
    fn override_providers(&self, azurerm: Option<&Path>) {
        let built = Path::new(env!("CARGO_BIN_EXE_terraform-provider-vmss"));
        let ours = self.home().join("provider");
        link(built, &ours.join(built.file_name().unwrap()));
        let mut overrides = format!("\"terraform.local/vmss/vmss\" = {ours:?}\n");
        overrides.extend(azurerm.map(|dir| format!("\"hashicorp/azurerm\" = {dir:?}\n")));
        let text = format!("provider_installation {{\ndev_overrides {{\n{overrides}}}\n}}\n");
        let name = if cfg!(windows) { "terraform.rc" } else { ".terraformrc" };
        fs::write(self.home().join(name), text).unwrap();
    }

    /// Runs the provider in this folder from now on, in place of the one that was built with the tests.
    pub fn use_provider_in(&self, folder: &Path) {
        let name = Path::new(env!("CARGO_BIN_EXE_terraform-provider-vmss")).file_name().unwrap();
        let ours = self.home().join("provider").join(name);
        fs::remove_file(&ours).unwrap();
        link(&folder.join(name), &ours);
    }

    /// Replaces the scenario with this TOML.
    #[track_caller]
    pub fn scenario(&self, toml: &str) {
        self.emulator.set_scenario(Scenario::from_toml(toml).unwrap());
    }

    /// An ARM request that must succeed, made behind Terraform's back and run to its end.
    #[track_caller]
    pub fn arm(&self, method: &str, path: &str, body: Value) -> Value {
        arm(&self.emulator, method, path, body)
    }

    /// What the emulator knows of a scale set and each of its instances.
    #[track_caller]
    pub fn scale_set(&self, name: &str) -> SetFacts {
        let facts = self.emulator.with_world(|world| world.scale_set(name));
        facts.unwrap_or_else(|| panic!("there is no scale set {name}"))
    }

    /// The ARM requests other than GET that are made while `work` runs.
    pub fn writes_during(&self, work: impl FnOnce()) -> Vec<LoggedRequest> {
        let before = self.emulator.with_world(|world| world.last_event());
        work();
        let mut requests = self.emulator.with_world(|world| world.requests_since(before));
        requests.retain(|request| request.method != "GET");
        requests
    }

    /// The CLI, pointed at the emulator, for a test that needs to add to its environment.
    pub fn tf_command(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.cli);
        command.args(args).envs(self.emulator.environment());
        // Each start of a provider would make and check P-521 keys. A lab that is as on a user's machine still does.
        if self.home().join("provider").exists() {
            command.env("TF_DISABLE_PLUGIN_TLS", "1");
        }
        command
    }

    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(&mut self.tf_command(args))
    }

    #[track_caller]
    pub fn tf(&self, args: &[&str]) -> Output {
        self.spawn(args).wait()
    }

    /// `vmss`, pointed at the emulator and at this lab's CLI.
    #[track_caller]
    pub fn vmss(&self, args: &[&str]) -> Output {
        let mut command = self.vmss_command(args);
        command.envs(self.emulator.environment()).env("VMSS_CLI", &self.cli);
        Running::start(&mut command).wait()
    }

    #[track_caller]
    pub fn try_apply(&self) -> Output {
        self.tf(&["apply", "-auto-approve"])
    }

    #[track_caller]
    pub fn apply(&self) {
        self.try_apply().ok();
    }

    /// Exits 0 if empty, 1 if refused and 2 if it has changes.
    #[track_caller]
    pub fn plan(&self) -> Output {
        self.tf(&["plan", "-detailed-exitcode"])
    }

    #[track_caller]
    pub fn expect_empty_plan(&self) {
        self.plan().ok();
    }

    #[track_caller]
    pub fn destroy(&self) {
        self.tf(&["destroy", "-auto-approve"]).ok();
    }

    /// The entry in the state file for the root module's `TYPE.NAME`: its `provider`, `instances` and so on.
    #[track_caller]
    pub fn state(&self, address: &str) -> Value {
        let state: Value = serde_json::from_str(&self.read("terraform.tfstate")).unwrap();
        let (kind, name) = address.split_once('.').unwrap();
        let mut resources = state["resources"].as_array().unwrap().iter();
        let found = resources.find(|r| r["mode"] == "managed" && r["type"] == kind && r["name"] == name);
        found.unwrap_or_else(|| panic!("{address} is not in state")).clone()
    }

    #[track_caller]
    pub fn attributes(&self, address: &str) -> Value {
        self.state(address)["instances"][0]["attributes"].clone()
    }
}

impl Deref for Lab {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

#[track_caller]
pub(super) fn arm(emulator: &Emulator, method: &str, path: &str, body: Value) -> Value {
    let response = emulator.with_world(|world| {
        let response = world.arm(method, path, body);
        world.settle();
        // Long enough for every read to show it.
        world.advance(Duration::from_secs(30));
        response
    });
    assert!(response.status < 300, "{method} {path}: {}", response.document());
    response.document()
}

fn link(original: &Path, link: &Path) {
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(original, link).unwrap();
    #[cfg(windows)]
    match original.is_dir() {
        true => std::os::windows::fs::symlink_dir(original, link).unwrap(),
        false => std::os::windows::fs::symlink_file(original, link).unwrap(),
    }
}
