//! One scale set in either orchestration mode, driven and watched through ARM alone.

use serde_json::{Value, json};

use super::cloud::Cloud;
use crate::models::{self, at, with};

pub const EXTENSIONS: &str = "PROFILE.extensionProfile.extensions";
pub const HEALTH: &str = "properties.instanceView.vmHealth.status.code";
pub const HEALTHY: &str = "HealthState/healthy";
/// The seconds within which the provider expects any read to show a change.
pub const LAG: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Flexible,
    Uniform,
}

pub struct Set {
    pub cloud: Cloud,
    pub mode: Mode,
}

impl Set {
    /// A set in Manual mode, with the health extension and a password of its own.
    pub fn model(&self, capacity: u32) -> Value {
        let model = models::uniform(&self.cloud.location, &self.cloud.subnet(), capacity);
        let model = with(model, "PROFILE.osProfile.adminPassword", format!("Aa1-{}", uuid::Uuid::new_v4()));
        if self.mode == Mode::Flexible { models::flexible(model) } else { model }
    }

    /// Creates it, and returns the ids of its instances once they are healthy.
    pub fn create(&self, model: Value) -> Vec<String> {
        self.done("PUT", "", model);
        let ids = self.instance_ids();
        for id in &ids {
            self.cloud.until(&self.machine_url(id), |machine| at(machine, HEALTH) == HEALTHY);
        }
        ids
    }

    /// The URL of the set, or of a route beneath it.
    pub fn url(&self, rest: &str) -> String {
        self.cloud.url(&format!("Compute/virtualMachineScaleSets/web{rest}"))
    }

    pub fn get(&self, rest: &str) -> Value {
        self.cloud.get(&self.url(rest))
    }

    /// A call that must succeed, after which reads have had time to catch up.
    #[track_caller]
    pub fn done(&self, method: &str, rest: &str, body: Value) {
        self.cloud.done(method, &self.url(rest), body);
        self.cloud.sleep(LAG);
    }

    #[track_caller]
    pub fn act(&self, action: &str, id: &str) {
        self.done("POST", &format!("/{action}"), json!({"instanceIds": [id]}));
    }

    /// The set's own list of its instances.
    pub fn entries(&self) -> Vec<Value> {
        items(&self.get("/virtualMachines"))
    }

    pub fn instance_ids(&self) -> Vec<String> {
        self.entries().iter().map(|entry| entry["instanceId"].as_str().unwrap().into()).collect()
    }

    /// The list that has instance views, which on Flex is that of plain VMs.
    pub fn listed(&self) -> Vec<Value> {
        items(&match self.mode {
            Mode::Uniform => self.get("/virtualMachines?$expand=instanceView"),
            Mode::Flexible => {
                let filter = format!("'virtualMachineScaleSet/id' eq '{}'", self.get("")["id"].as_str().unwrap());
                self.cloud
                    .get(&self.cloud.url(&format!("Compute/virtualMachines?$filter={filter}&$expand=instanceView")))
            }
        })
    }

    /// One instance, with its own instance view.
    pub fn machine(&self, id: &str) -> Value {
        self.cloud.get(&self.machine_url(id))
    }

    fn machine_url(&self, id: &str) -> String {
        match self.mode {
            Mode::Uniform => self.url(&format!("/virtualMachines/{id}?$expand=instanceView")),
            Mode::Flexible => self.cloud.url(&format!("Compute/virtualMachines/{id}?$expand=instanceView")),
        }
    }

    pub fn has_extension(&self, id: &str, name: &str) -> bool {
        self.machine(id)["resources"]
            .as_array()
            .is_some_and(|all| all.iter().any(|extension| extension["name"] == name))
    }
}

#[track_caller]
fn items(list: &Value) -> Vec<Value> {
    list["value"].as_array().unwrap_or_else(|| panic!("not a list: {list}")).clone()
}
