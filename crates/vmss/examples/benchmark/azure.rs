//! A `vmss emulator` process with a group and a subnet, and direct calls to its ARM and control routes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use vmss_emulator::SUBSCRIPTION_ID;

use crate::Bench;

/// Work takes no time.
pub const INSTANT: &str = "[timing]\ninstant = true\n";

pub struct Azure {
    process: Process,
    pub environment: BTreeMap<String, String>,
    /// Seconds from its start until it printed its variables, which it does once it listens.
    pub ready: f64,
    key: String,
    client: reqwest::Client,
    runtime: Runtime,
    _folder: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// What clients did to the emulator.
pub struct Traffic {
    /// ARM requests, as the control API lists them. Metadata and login are not among them.
    pub requests: Vec<Value>,
    /// Every other event.
    pub others: Vec<Value>,
}

pub fn id(rest: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/bench{rest}")
}

pub fn subnet_id() -> String {
    id("/providers/Microsoft.Network/virtualNetworks/bench/subnets/bench")
}

pub fn set_id(index: usize) -> String {
    id(&format!("/providers/Microsoft.Compute/virtualMachineScaleSets/web-{index}"))
}

impl Azure {
    pub fn start(bench: &Bench, scenario: &str, keeps_state: bool) -> Result<Azure> {
        let folder = TempDir::with_prefix("vmss-bench-")?;
        std::fs::write(folder.path().join("scenario.toml"), scenario)?;
        let mut command = Command::new(bench.binaries.join("vmss"));
        command.current_dir(&folder).env("TMPDIR", folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.args(["emulator", "--format", "json", "--scenario", "scenario.toml"]);
        command.args(keeps_state.then_some("--state=state"));
        let start = Instant::now();
        let mut process = Process(command.spawn().with_context(|| format!("cannot start {command:?}"))?);
        let line = process.0.stdout.as_mut().and_then(|stdout| BufReader::new(stdout).lines().next());
        let ready = start.elapsed().as_secs_f64();

        let printed: Value = serde_json::from_str(&line.context("the emulator did not start")??)?;
        let environment: BTreeMap<String, String> = serde_json::from_value(printed["set"].clone())?;
        let (_, key) = printed["dashboard"].as_str().and_then(|url| url.split_once("#key=")).context("no key")?;
        let authority = reqwest::Certificate::from_pem(&std::fs::read(&environment["SSL_CERT_FILE"])?)?;
        vmss_arm::choose_cryptography();
        let client = reqwest::Client::builder().tls_certs_only([authority]).no_proxy().build()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let azure = Azure { process, environment, ready, key: key.to_owned(), client, runtime, _folder: folder };

        azure.arm("PUT", &id(""), &json!({"location": "westeurope"}))?;
        let subnets = json!([{"name": "bench", "properties": {"addressPrefix": "10.0.0.0/8"}}]);
        let network = json!({"location": "westeurope", "properties": {"subnets": subnets}});
        azure.arm("PUT", &id("/providers/Microsoft.Network/virtualNetworks/bench"), &network)?;
        Ok(azure)
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    /// Returns the reply as text, since most callers do not read it.
    pub fn arm(&self, method: &str, path: &str, body: &Value) -> Result<String> {
        self.send(method, &format!("{path}?api-version=2024-11-01"), body)
    }

    pub fn control(&self, route: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.send("GET", &format!("/_vmss/{route}"), &Value::Null)?)?)
    }

    /// Lets operations end and throttling buckets fill.
    pub fn wait_an_hour(&self) -> Result<()> {
        self.wait(3600)
    }

    pub fn wait(&self, seconds: u64) -> Result<()> {
        self.send("POST", "/_vmss/clock/advance", &json!({"ms": seconds * 1000})).map(drop)
    }

    pub fn set_scenario(&self, toml: &str) -> Result<()> {
        self.send("PUT", "/_vmss/scenario", &toml.into()).map(drop)
    }

    fn send(&self, method: &str, target: &str, body: &Value) -> Result<String> {
        let url = format!("https://{}{target}", self.environment["ARM_METADATA_HOSTNAME"]);
        let request = self.client.request(method.parse()?, url).bearer_auth(&self.key);
        self.runtime.block_on(async {
            let request = match body {
                Value::Null => request,
                Value::String(text) => request.body(text.clone()),
                _ => request.json(body),
            };
            let response = request.send().await?;
            let (status, text) = (response.status(), response.text().await?);
            ensure!(status.is_success(), "{method} {target}: {status} {text}");
            Ok(text)
        })
    }

    pub fn watch<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Traffic)> {
        let before = self.control("state?instances=false")?;
        let result = work()?;
        let after = self.control("state?instances=false")?;
        let count = |state: &Value, member: &str| state[member].as_u64().unwrap_or_default();
        let (mut events, mut next) = (Vec::new(), count(&before, "last_event"));
        while next < count(&after, "last_event") {
            let page = self.control(&format!("events?since={next}"))?;
            ensure!(page["events"][0]["number"] == next + 1, "the emulator has forgotten some of the events");
            events.extend(page["events"].as_array().context("no events")?.iter().cloned());
            next = count(&page, "next");
        }
        let (requests, others) = events.into_iter().partition(|event| event["kind"] == "request");
        Ok((result, Traffic { requests, others }))
    }
}

impl Traffic {
    pub fn throttled(&self) -> usize {
        self.requests.iter().filter(|request| request["status"] == 429).count()
    }

    /// Seconds on the emulator's clock, from the first ARM request to the last.
    pub fn seconds(&self) -> f64 {
        let time = |request: Option<&Value>| request.and_then(|request| request["time"].as_f64()).unwrap_or_default();
        (time(self.requests.last()) - time(self.requests.first())) / 1000.0
    }
}
