//! The status entries of instance views, as recorded.

use serde_json::{Value, json};

use crate::clock::Time;
use crate::error::Error;
use crate::fleet::Health;
use crate::json::Json;
use crate::store::Provisioning;

pub(crate) fn provisioning(state: Provisioning, failure: Option<&Error>, time: Time) -> Value {
    let name = format!("{state:?}");
    let mut status =
        json!({"code": format!("ProvisioningState/{}", name.to_lowercase()), "level": "Info", "displayStatus": name});
    if matches!(state, Provisioning::Succeeded | Provisioning::Failed) {
        status.set("displayStatus", format!("Provisioning {}", name.to_lowercase()));
        status.set("time", time.to_string());
    }
    if state == Provisioning::Failed {
        status.set("level", "Error");
        if let Some(failure) = failure {
            status.set("code", format!("ProvisioningState/failed/{}", failure.code));
            status.set("message", failure.message.as_str());
        }
    }
    status
}

pub(crate) fn power(state: &str) -> Value {
    json!({"code": format!("PowerState/{state}"), "level": "Info", "displayStatus": format!("VM {state}")})
}

pub(crate) fn health(health: Health, time: Time) -> Value {
    let name = format!("{health:?}").to_lowercase();
    let level = if matches!(health, Health::Healthy | Health::Initializing) { "Info" } else { "Error" };
    json!({"status": {"code": format!("HealthState/{name}"), "level": level, "displayStatus": format!("The VM is reporting itself as {name}"), "time": time.to_string()}})
}

pub(crate) fn disk(name: &str, time: Time) -> Value {
    let mut disk = json!({"name": name});
    disk.set("statuses", [provisioning(Provisioning::Succeeded, None, time)]);
    disk
}

/// Adds what the guest agent reports to an instance view. Each extension comes with its name and state.
pub(crate) fn add_guest<'a>(
    view: &mut Value,
    extensions: impl Iterator<Item = (&'a str, &'a Value, Provisioning)>,
    changed: Time,
    now: Time,
) {
    let ready = json!({"code": "ProvisioningState/succeeded", "level": "Info", "displayStatus": "Ready"});
    let (mut handlers, mut reports) = (Vec::new(), Vec::new());
    for (name, extension, state) in extensions {
        let properties = extension.at("properties");
        let kind = [properties.text("publisher"), properties.text("type")].map(Option::unwrap_or_default).join(".");
        let (version, status) = (&properties["typeHandlerVersion"], provisioning(state, None, changed));
        handlers.push(json!({"type": kind, "typeHandlerVersion": version, "status": ready}));
        let mut report = json!({"name": name, "type": kind, "typeHandlerVersion": version});
        report.set("statuses", [status]);
        reports.push(report);
    }
    let mut agent = ready;
    agent.set("message", "Guest Agent is running");
    agent.set("time", now.to_string());
    view.set("vmAgent.statuses", [agent]);
    view.set("vmAgent.extensionHandlers", handlers);
    if !reports.is_empty() {
        view.set("extensions", reports);
    }
}
