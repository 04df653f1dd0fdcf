//! A small ARM client that knows its cloud only by `ARM_*` variables, keeps its traffic, and cleans up its group.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use vmss_emulator::{Emulator, Options};

use super::traffic::Traffic;
use crate::azure::scenario;
use crate::{models, server};

const OPT_IN: &str = "VMSS_SPEND_MONEY";
const COST: &str = "This creates up to 3 Standard_D2s_v5 VMs for up to about half an hour, at your expense";
/// Nothing listens on this port of a stock image.
pub const CLOSED_PORT: u16 = 9;

/// Custom data that closes the SSH port early in the boot, so that ARM can tell by a VM's health whether it arrived.
pub fn harmful_custom_data() -> String {
    BASE64_STANDARD.encode("#cloud-config\nbootcmd:\n  - iptables -I INPUT -p tcp --dport 22 -j REJECT\n")
}

pub struct Cloud {
    runtime: Runtime,
    client: Client,
    metadata: Value,
    token: String,
    group: String,
    pub location: String,
    traffic: RefCell<Traffic>,
    /// Where the traffic goes when the run ends.
    saved_as: PathBuf,
    _emulator: Option<Emulator>,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Cloud {
    /// A new group with a subnet: on an emulator of its own, unless the user has opted in to their cloud.
    pub fn connect() -> Self {
        let opted_in = std::env::var(OPT_IN).is_ok_and(|answer| answer == "yes");
        assert!(!opted_in || std::env::var_os("CI").is_none(), "{OPT_IN} is refused in CI");
        let test = std::thread::current().name().unwrap_or("behaviour").replace("::", "-");
        let folder = if opted_in { "azure-traffic" } else { "emulator-traffic" };
        let saved_as = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder).join(format!("{test}.json"));
        Self::start((!opted_in).then_some(""), saved_as)
    }

    /// The same, but always on an emulator, which is given these choices under `[unknowns]`.
    pub fn emulated(unknowns: &str, saved_as: PathBuf) -> Self {
        Self::start(Some(unknowns), saved_as)
    }

    fn start(unknowns: Option<&str>, saved_as: PathBuf) -> Self {
        let runtime = Runtime::new().unwrap();
        let emulator = unknowns.map(|unknowns| {
            // The emulator runs no guest, so it is told what makes a real one unhealthy.
            let rules = [format!("\"port\":{CLOSED_PORT},"), harmful_custom_data()];
            let rules = rules.map(|text| format!("[[unhealthy]]\nmodel_contains = '{text}'\n")).concat();
            let scenario = scenario(&format!("throttle = true\n{rules}[unknowns]\n{unknowns}"));
            runtime.block_on(Emulator::start(Options { scenario, ..Options::default() })).unwrap()
        });
        let variables: BTreeMap<_, _> = emulator
            .as_ref()
            .map_or_else(|| std::env::vars().collect(), |emulator| emulator.environment().into_iter().collect());
        let variable = |name: &str| variables.get(name).unwrap_or_else(|| panic!("set {name}")).as_str();

        let client = emulator.as_ref().map_or_else(server::client, server::trusting).build().unwrap();
        let metadata_url =
            format!("https://{}/metadata/endpoints?api-version=2022-09-01", variable("ARM_METADATA_HOSTNAME"));
        let metadata = send(&runtime, client.get(metadata_url)).body;
        let form = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "client_credentials"),
                ("client_id", variable("ARM_CLIENT_ID")),
                ("client_secret", variable("ARM_CLIENT_SECRET")),
            ])
            .append_pair("scope", &format!("{}/.default", base(&metadata["resourceManager"])))
            .finish();
        let login = format!(
            "{}/{}/oauth2/v2.0/token",
            base(&metadata["authentication"]["loginEndpoint"]),
            variable("ARM_TENANT_ID")
        );
        let login =
            send(&runtime, client.post(login).header("content-type", "application/x-www-form-urlencoded").body(form))
                .body;
        let token = login["access_token"]
            .as_str()
            .unwrap_or_else(|| panic!("login failed: {}", login["error_description"]))
            .to_owned();

        let group = format!(
            "/subscriptions/{}/resourceGroups/vmss-behaviour-{}",
            variable("ARM_SUBSCRIPTION_ID"),
            uuid::Uuid::new_v4().simple()
        );
        if emulator.is_none() {
            // Straight to stderr, which the test harness does not capture.
            writeln!(std::io::stderr(), "{COST}, in {group}. The group is deleted afterwards.").ok();
            writeln!(std::io::stderr(), "The traffic is saved as {}.", saved_as.display()).ok();
        }
        let location = variables.get("VMSS_LOCATION").map_or("westeurope", String::as_str).to_owned();
        let cloud = Self {
            runtime,
            client,
            metadata,
            token,
            group,
            location,
            traffic: RefCell::default(),
            saved_as,
            _emulator: emulator,
        };
        cloud.done("PUT", &cloud.group_url(), json!({"location": cloud.location}));
        cloud.done("PUT", &cloud.url("Network/virtualNetworks/net"), models::network(&cloud.location));
        cloud
    }

    pub fn subnet(&self) -> String {
        format!("{}/providers/Microsoft.Network/virtualNetworks/net/subnets/main", self.group)
    }

    /// The URL of something in the group, from its namespace on and without `Microsoft.`.
    pub fn url(&self, rest: &str) -> String {
        let version = if rest.starts_with("Network") { "2023-09-01" } else { "2024-11-01" };
        let joint = if rest.contains('?') { '&' } else { '?' };
        format!(
            "{}{}/providers/Microsoft.{rest}{joint}api-version={version}",
            base(&self.metadata["resourceManager"]),
            self.group
        )
    }

    fn group_url(&self) -> String {
        format!("{}{}?api-version=2023-07-01", base(&self.metadata["resourceManager"]), self.group)
    }

    fn request(&self, method: &str, url: &str, body: Value) -> RequestBuilder {
        let request =
            self.client.request(method.parse().unwrap(), url).bearer_auth(&self.token).header("x-vmss-clock", "own");
        if body.is_null() { request.header("content-length", 0) } else { request.json(&body) }
    }

    pub fn call(&self, method: &str, url: &str, body: Value) -> Answer {
        self.call_if(None, method, url, body)
    }

    /// A call with `If-Match`, if there is an ETag. It waits out throttling, up to a point.
    pub fn call_if(&self, etag: Option<&str>, method: &str, url: &str, body: Value) -> Answer {
        for _ in 0..10 {
            let request = self.request(method, url, body.clone());
            let answer =
                send(&self.runtime, etag.into_iter().fold(request, |request, etag| request.header("if-match", etag)));
            if answer.status != 429 {
                let path = url.find("/subscriptions/").map_or(url, |start| &url[start..]);
                self.traffic.borrow_mut().add(method, path, &body, &answer);
                return answer;
            }
            self.sleep(
                answer.headers.get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok()).unwrap_or(30),
            );
        }
        panic!("{method} {url} is still throttled");
    }

    pub fn sleep(&self, seconds: u64) {
        match self.metadata["vmssEmulator"]["sleep"].as_str() {
            Some(sleep) => drop(send(&self.runtime, self.request("POST", sleep, json!({"ms": seconds * 1000})))),
            None => std::thread::sleep(Duration::from_secs(seconds)),
        }
    }

    pub fn get(&self, url: &str) -> Value {
        self.call("GET", url, Value::Null).body
    }

    /// Waits for an accepted call's operation, and returns its error code or `Succeeded`.
    #[track_caller]
    pub fn outcome(&self, answer: &Answer) -> String {
        assert!(answer.status < 300, "{} {}", answer.status, answer.body);
        let Some(url) = answer.headers.get("azure-asyncoperation") else { return "Succeeded".into() };
        let operation = self.until(url.to_str().unwrap(), |operation| operation["status"] != "InProgress");
        operation["error"]["code"].as_str().or(operation["status"].as_str()).unwrap().to_owned()
    }

    #[track_caller]
    pub fn done(&self, method: &str, url: &str, body: Value) {
        assert_eq!(self.outcome(&self.call(method, url, body)), "Succeeded");
    }

    /// Reads `url` every five seconds, for at most half an hour, until its document satisfies `condition`.
    #[track_caller]
    pub fn until(&self, url: &str, condition: impl Fn(&Value) -> bool) -> Value {
        for _ in 0..360 {
            let document = self.get(url);
            if condition(&document) {
                return document;
            }
            self.sleep(5);
        }
        panic!("gave up on {url}: {}", self.get(url));
    }
}

/// Azure finishes deleting the group by itself, so a failed test is cleaned up too.
impl Drop for Cloud {
    fn drop(&mut self) {
        if let Err(error) = self.traffic.borrow().save(&self.saved_as) {
            writeln!(std::io::stderr(), "Cannot save {}: {error}", self.saved_as.display()).ok();
        }
        let deleted = self.runtime.block_on(async {
            self.request("DELETE", &self.group_url(), Value::Null).send().await?.error_for_status()
        });
        if let Err(error) = deleted {
            writeln!(std::io::stderr(), "Delete {} yourself: {error}", self.group).ok();
        }
    }
}

fn base(url: &Value) -> &str {
    url.as_str().unwrap().trim_end_matches('/')
}

fn send(runtime: &Runtime, request: RequestBuilder) -> Answer {
    runtime.block_on(async {
        let response = request.send().await.unwrap();
        Answer {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: response.json().await.unwrap_or_default(),
        }
    })
}
