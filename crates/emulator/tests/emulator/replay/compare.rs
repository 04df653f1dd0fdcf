//! Compares a recorded answer with the emulator's, both ways, apart from what is chance: ids, names and times.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::{Value, json};
use vmss_emulator::Response;

/// Headers whose presence must agree. Their values are URLs and waits.
const OPERATION_HEADERS: [&str; 3] = ["azure-asyncoperation", "location", "retry-after"];
const BUCKETS: &str = "x-ms-ratelimit-remaining-resource";

#[derive(Debug)]
pub struct Difference {
    /// Where it is. A leading `+` marks something that the emulator returns and Azure did not.
    pub path: String,
    pub detail: String,
}

pub fn exchange(number: usize, recorded: &Value, response: &Response) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut differ = |path: &str, recorded: &Value, emulated: &Value| {
        let detail =
            format!("exchange {number} has {:.200}, the emulator {:.200}", recorded.to_string(), emulated.to_string());
        differences.push(Difference { path: format!("{}{path}", if recorded.is_null() { "+" } else { "" }), detail });
    };
    compare("status", &recorded["status"], &response.status.into(), &mut differ);
    compare_headers(&recorded["headers"], response, &mut differ);
    compare("", &recorded["response_body"], &response.document(), &mut differ);
    differences
}

fn compare_headers(recorded: &Value, response: &Response, differ: &mut impl FnMut(&str, &Value, &Value)) {
    for name in OPERATION_HEADERS {
        let (theirs, ours) = (recorded.get(name).map(|_| "one"), response.header(name).map(|_| "one"));
        compare(&format!("header {name}"), &json!(theirs), &json!(ours), differ);
    }
    for name in ["azure-asyncnotification", "etag"] {
        compare(&format!("header {name}"), &recorded[name], &json!(response.header(name)), differ);
    }
    // Until 2023 Compute counted in windows of 3 and 30 minutes, and not in today's buckets.
    if let Some(theirs) = recorded[BUCKETS].as_str().filter(|buckets| buckets.contains("SubscriptionMaximum")) {
        compare("buckets", &bucket_names(theirs), &bucket_names(response.header(BUCKETS).unwrap_or_default()), differ);
        let charge = "x-ms-request-charge";
        compare(&format!("header {charge}"), &recorded[charge], &json!(response.header(charge)), differ);
    }
}

fn bucket_names(header: &str) -> Value {
    let names = header.split(',').filter_map(|bucket| bucket.strip_prefix("Microsoft.Compute/")?.split(';').next());
    names.map(|name| (name, "charged")).collect()
}

fn compare(path: &str, recorded: &Value, emulated: &Value, differ: &mut impl FnMut(&str, &Value, &Value)) {
    match (recorded, emulated) {
        (Value::Object(theirs), Value::Object(ours)) => {
            for name in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                let path = format!("{path}.{}", if name.starts_with('/') { "*" } else { name });
                // An item of a list has the same paths as the resource itself.
                let path = path.trim_start_matches("value[]").trim_start_matches('.');
                compare(path, &recorded[name], &emulated[name], differ);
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

/// Blanks out GUIDs, times, instance ids and the generated parts of names.
fn masked(path: &str, text: &str) -> String {
    static CHANCE: LazyLock<Regex> = LazyLock::new(|| {
        let patterns = [
            r"[0-9a-f]{8}(-?[0-9a-f]{4}){4}[0-9a-f]{8}",
            r"[0-9a-f]{8}(_|/|$)",
            r"^\d{4}-\d\d-\d\dT.*",
            r"^[1-9]\d?/[1-9]\d?/\d{4} [1-9]\d?:\d\d:\d\d [AP]M \+00:00$",
            r"virtualMachines/\d+",
            r"_\d(_|$)",
            r"-os-\d-",
        ];
        Regex::new(&patterns.join("|")).unwrap()
    });
    match path {
        "instanceId" if text.parse::<u32>().is_ok() => "#".into(),
        // The prefix, and then six characters of Azure's choice.
        _ if path.ends_with("computerName") && text.len() > 6 => text.chars().take(text.len() - 6).collect(),
        _ => CHANCE.replace_all(text, "#").into(),
    }
}
