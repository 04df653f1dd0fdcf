//! Replays real Azure traffic. What Azure answered must be a subset of what the emulator answers,
//! apart from ids, times and the listed exceptions.

mod exceptions;
mod preludes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};
use vmss_emulator::{Response, World};

use crate::azure::{Azure, scenario};
use exceptions::EXCEPTIONS;

/// Headers whose presence must agree. Their values are URLs and waits.
const OPERATION_HEADERS: [&str; 3] = ["azure-asyncoperation", "location", "retry-after"];

struct Difference {
    path: String,
    detail: String,
}

#[test]
fn every_recording_replays() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/recordings");
    let Ok(entries) = directory.read_dir() else {
        return eprintln!("skipped: there are no recordings at {}", directory.display());
    };
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    let (mut used, mut unexplained) = (BTreeSet::new(), BTreeMap::new());
    for file in &files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let exchanges: Vec<Value> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        for Difference { path, detail } in replay(name, &exchanges) {
            match EXCEPTIONS.iter().position(|exception| exception.path == path && name.starts_with(exception.files)) {
                Some(index) => drop(used.insert(index)),
                None => drop(unexplained.entry(format!("{path} in {name}")).or_insert(detail)),
            }
        }
    }
    let report: Vec<_> = unexplained.iter().map(|(place, detail)| format!("{place}: {detail}")).collect();
    assert!(report.is_empty(), "{}", report.join("\n"));
    for (index, exception) in EXCEPTIONS.iter().enumerate() {
        assert!(used.contains(&index), "unused: {} ({})", exception.path, exception.evidence);
    }
}

fn replay(name: &str, exchanges: &[Value]) -> Vec<Difference> {
    let subscription = exchanges[0]["path"].as_str().unwrap().split('/').nth(2).unwrap();
    // The recordings leave out the networks and identities that their sets refer to.
    let mut azure = Azure(World::new(scenario("allow_dangling_references = true"), &[subscription.into()]));
    preludes::prepare(&mut azure, name, exchanges);
    let (mut differences, mut accepted, mut instances) = (Vec::new(), Response::default(), Instances::default());
    for (number, exchange) in exchanges.iter().enumerate() {
        let (method, path) = (exchange["method"].as_str().unwrap(), exchange["path"].as_str().unwrap());
        let response = if path.contains("/operations/") {
            if exchange["response_body"]["status"] != "InProgress" {
                azure.settle();
            }
            let header = if path.contains("monitor=true") { "location" } else { "azure-asyncoperation" };
            let url = accepted.header(header).unwrap_or_else(|| panic!("{name} {number}: no {header} to poll"));
            azure.arm("GET", url, Value::Null)
        } else {
            // One recording does not poll a load balancer's write before reading it.
            if method == "GET" {
                azure.settle();
            }
            let (path, body) = instances.translate(&azure, path, preludes::request_body(exchange));
            azure.arm(method, &path, body)
        };
        let mut differ = |path: &str, recorded: &Value, emulated: &Value| {
            let detail = format!("exchange {number} has {recorded:.200}, the emulator {emulated:.200}");
            differences.push(Difference { path: path.into(), detail });
        };
        compare("status", &exchange["status"], &response.status.into(), &mut differ);
        compare_headers(&exchange["headers"], &response, &mut differ);
        compare("", &exchange["response_body"], &response.document(), &mut differ);
        if method != "GET" {
            accepted = response;
        }
    }
    differences
}

/// Which VMs survive overprovisioning is chance, so recorded instance ids map to ours in order.
#[derive(Default)]
struct Instances(Vec<String>);

impl Instances {
    fn translate(&mut self, azure: &Azure, path: &str, mut body: Value) -> (String, Value) {
        let mut ours = |recorded: &str| {
            if !self.0.iter().any(|seen| seen == recorded) {
                self.0.push(recorded.into());
            }
            let position = self.0.iter().position(|seen| seen == recorded).unwrap();
            azure.scale_sets()[0].instances[position].instance_id.clone()
        };
        for id in
            body.get_mut("instanceIds").and_then(Value::as_array_mut).into_iter().flatten().filter(|id| *id != "999")
        {
            *id = ours(id.as_str().unwrap()).into();
        }
        let instance = Regex::new(r"virtualmachines/(\d+)").unwrap();
        (
            instance
                .replace(path, |found: &regex_lite::Captures| format!("virtualmachines/{}", ours(&found[1])))
                .into(),
            body,
        )
    }
}

fn compare_headers(recorded: &Value, response: &Response, differ: &mut impl FnMut(&str, &Value, &Value)) {
    for name in OPERATION_HEADERS {
        let (theirs, ours) = (json!(recorded.get(name).is_some()), json!(response.header(name).is_some()));
        compare(&format!("header {name}"), &theirs, &ours, differ);
    }
    for name in ["azure-asyncnotification", "etag"] {
        compare(&format!("header {name}"), &recorded[name], &json!(response.header(name)), differ);
    }
}

fn compare(path: &str, recorded: &Value, emulated: &Value, differ: &mut impl FnMut(&str, &Value, &Value)) {
    match (recorded, emulated) {
        (Value::Null, _) => {}
        (Value::Object(members), Value::Object(ours)) => {
            for (name, member) in members {
                let ours = ours.get(name).unwrap_or(&Value::Null);
                let name = if name.starts_with('/') { "*" } else { name };
                let path = format!("{path}.{name}");
                // An item of a list has the same paths as the resource itself.
                let path = path.trim_start_matches("value[]").trim_start_matches('.');
                compare(path, member, ours, differ);
            }
        }
        (Value::Array(items), Value::Array(ours)) if items.len() == ours.len() => {
            for (item, ours) in items.iter().zip(ours) {
                compare(&format!("{path}[]"), item, ours, differ);
            }
        }
        (Value::String(text), Value::String(ours)) if masked(path, text) == masked(path, ours) => {}
        (Value::Number(number), Value::Number(ours)) if number.as_f64() == ours.as_f64() => {}
        _ if recorded == emulated => {}
        _ => differ(path, recorded, emulated),
    }
}

/// Blanks out GUIDs, times and instance ids.
fn masked(path: &str, text: &str) -> String {
    static CHANCE: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}",
            r"^\d{4}-\d\d-\d\dT.*",
            r"virtualMachines/\d+",
            r"_\d(_|$)",
            r"-os-\d-",
            r"00000\d$",
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    if path == "instanceId" { String::new() } else { CHANCE.replace_all(text, "#").into() }
}
