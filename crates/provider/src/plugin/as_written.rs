//! Configurations as they were before Terraform put `ignore_changes` into them.
//!
//! Terraform validates each resource once more just before it plans it, and that is the only time that a provider
//! sees what was written. No call names the resource's address, so the two are matched by what they name in Azure.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use vmss_model::{Resource, Value};

const NAMING: [&str; 3] = ["name", "resource_group_name", "virtual_machine_scale_set_id"];

#[derive(Default)]
pub struct AsWritten(Mutex<HashMap<Key, Value>>);

type Key = (&'static str, [String; 3]);

impl AsWritten {
    pub fn keep(&self, resource: &Resource, config: Value) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(key(resource, &config), config);
    }

    pub fn take(&self, resource: &Resource, config: &Value) -> Option<Value> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(&key(resource, config))
    }
}

fn key(resource: &Resource, config: &Value) -> Key {
    (resource.name, NAMING.map(|name| config.get(name).text().to_lowercase()))
}
