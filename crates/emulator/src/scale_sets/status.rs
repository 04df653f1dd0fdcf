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
