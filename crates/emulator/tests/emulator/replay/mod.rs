//! Sends recorded requests to the emulator, and says where its answers differ from the recorded ones.
//!
//! A recording is a list of exchanges, oldest first: `{method, path, request_body, status, headers, response_body}`.

mod compare;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regex_lite::{Captures, Regex};
use serde_json::Value;
use vmss_emulator::{Response, Time, World};

use crate::azure::{Azure, scenario};
pub use compare::Difference;

/// An empty Azure for a recording. Most leave out the networks and identities that their sets refer to.
pub fn world_for(exchanges: &[Value]) -> Azure {
    let subscription = exchanges[0]["path"].as_str().unwrap().split('/').nth(2).unwrap();
    Azure(World::new(scenario("allow_dangling_references = true"), &[subscription.into()]))
}

pub fn replay(azure: Azure, exchanges: &[Value]) -> Vec<Difference> {
    let mut run = Run { azure, operations: BTreeMap::new(), last_end: None, instances: Vec::new() };
    let differences = exchanges.iter().enumerate().flat_map(|(number, exchange)| {
        let is_poll = exchange["path"].as_str().unwrap().contains("/operations/");
        let response = if is_poll { run.poll(exchange) } else { run.call(exchange) };
        compare::exchange(number, exchange, &response)
    });
    differences.collect()
}

/// When Azure answered, if the recording kept that.
pub fn date(exchange: &Value) -> Option<Timestamp> {
    Some(jiff::fmt::rfc2822::parse(exchange["headers"]["date"].as_str()?).ok()?.timestamp())
}

struct Run {
    azure: Azure,
    /// By the name of a recorded operation, the emulator's answer to the call that began it.
    operations: BTreeMap<String, Response>,
    /// When the last operation ended, in the recording and in the emulator.
    last_end: Option<(Timestamp, Time)>,
    /// The recorded instance ids so far. Which ids Azure hands out is chance, so they map to ours in order.
    instances: Vec<String>,
}

impl Run {
    fn poll(&mut self, exchange: &Value) -> Response {
        let (path, recorded) = (exchange["path"].as_str().unwrap(), &exchange["response_body"]);
        if recorded["status"] != "InProgress" {
            self.azure.settle();
        }
        if let Some(ended) = recorded["endTime"].as_str() {
            self.last_end = Some((ended.parse().unwrap(), self.azure.now()));
        }
        let header = if path.contains("monitor=true") { "location" } else { "azure-asyncoperation" };
        let url = self.operations.get(operation_name(path)).and_then(|accepted| accepted.header(header));
        // An operation that the emulator never began is compared as an answer with nothing in it.
        url.map(String::from).map(|url| self.azure.arm("GET", &url, Value::Null)).unwrap_or_default()
    }

    fn call(&mut self, exchange: &Value) -> Response {
        let method = exchange["method"].as_str().unwrap();
        if method == "GET" {
            self.wait_for(exchange);
        } else {
            self.last_end = None;
        }
        let (path, body) = self.translate(exchange);
        let mut request = self.azure.arm_request(method, &path).with_header("x-vmss-clock", "own").with_json(&body);
        // Recordings keep no request headers, but a refusal quotes this one.
        let message = exchange["response_body"]["error"]["message"].as_str().unwrap_or_default();
        if let Some(etag) = message.split("if-match header ").nth(1).and_then(|rest| rest.split(' ').next()) {
            request = request.with_header("if-match", etag);
        }
        let response = self.azure.handle(request);
        if let Some(url) = exchange["headers"]["azure-asyncoperation"].as_str() {
            self.operations.insert(operation_name(url).into(), response.clone());
        }
        response
    }

    /// A read comes as soon after the last operation as it did on Azure, which holds the emulator's lag to the record.
    fn wait_for(&mut self, read: &Value) {
        self.azure.settle();
        let due = self.last_end.zip(date(read)).and_then(|((theirs, ours), date)| {
            // A date is cut to seconds, so the read may have come up to one later.
            Some(ours + Duration::try_from(date.duration_since(theirs) + SignedDuration::from_secs(1)).ok()?)
        });
        match due {
            Some(due) => self.azure.advance_to(due),
            None => self.azure.wait(60),
        }
    }

    fn translate(&mut self, exchange: &Value) -> (String, Value) {
        let mut body = exchange["request_body"].clone();
        // A call that was refused names no real instance.
        let ids = body.get_mut("instanceIds").and_then(Value::as_array_mut).filter(|_| exchange["status"] != 400);
        for id in ids.into_iter().flatten().filter(|id| *id != "*") {
            *id = self.instance(id.as_str().unwrap()).into();
        }
        let instance = Regex::new(r"(?i)(/virtualmachines/)(\d+|[\w-]+_[0-9a-f]{8})\b").unwrap();
        let path = instance.replace(exchange["path"].as_str().unwrap(), |found: &Captures| {
            format!("{}{}", &found[1], self.instance(&found[2]))
        });
        (path.into(), body)
    }

    fn instance(&mut self, recorded: &str) -> String {
        if !self.instances.iter().any(|seen| seen == recorded) {
            self.instances.push(recorded.into());
        }
        let position = self.instances.iter().position(|seen| seen == recorded).unwrap();
        let ours = self.azure.scale_sets().into_iter().flat_map(|set| set.instances).nth(position);
        ours.map_or_else(|| recorded.into(), |instance| instance.instance_id)
    }
}

fn operation_name(url: &str) -> &str {
    url.split('?').next().unwrap().rsplit('/').next().unwrap()
}
