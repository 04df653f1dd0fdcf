//! Azure's error envelope, and the refusals that many routes share.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::id::Id;
use crate::json::Json;
use crate::message::Response;
use crate::type_names::SCALE_SET;

pub(crate) const PREEMPTED: &str = "OperationPreempted";

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Error {
    pub status: u16,
    pub code: String,
    pub message: String,
    target: Option<String>,
    details: Vec<Value>,
}

impl Error {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.into(), message: message.into(), target: None, details: Vec::new() }
    }

    pub fn at(mut self, target: impl Into<String>) -> Self {
        self.target = Some(target.into());
        self
    }

    pub fn with_detail(mut self, detail: &Self) -> Self {
        self.details.push(detail.document());
        self
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn invalid(target: &str, message: impl Into<String>) -> Self {
        Self::new(400, "InvalidParameter", message).at(target)
    }

    pub fn missing(parameter: &str) -> Self {
        Self::invalid(parameter, format!("Required parameter '{parameter}' is missing (null)."))
    }

    pub fn not_allowed(message: impl Into<String>) -> Self {
        Self::new(409, "OperationNotAllowed", message)
    }

    pub fn cannot_change(property: &str) -> Self {
        let message = format!("Changing property '{property}' is not allowed.");
        Self::new(409, "PropertyChangeNotAllowed", message).at(property)
    }

    pub fn resized_down() -> Self {
        Self::new(400, "InvalidParameter", "Disks or snapshot cannot be resized down.")
    }

    pub fn ephemeral_stays_allocated() -> Self {
        Self::not_allowed(
            "Operation 'deallocate' is not supported for VMs or VM Scale Set instances using an ephemeral OS disk.",
        )
    }

    pub fn marked_for_deletion(id: &Id) -> Self {
        let kind = if id.has_type(SCALE_SET) { "Virtual Machine Scale Set" } else { "Resource" };
        let name = id.name();
        Self::not_allowed(format!(
            "Operation 'Update {kind}' is not allowed on {kind} '{name}' since it is marked for deletion."
        ))
    }

    /// The refusal of a route that only a Uniform set has.
    pub fn uniform_only(operation: &str, set: &Id) -> Self {
        let name = set.name();
        Self::not_allowed(format!(
            "Operation 'VirtualMachineScaleSets.{operation}' is not allowed on Virtual Machine Scale Set '{name}'."
        ))
    }

    /// The refusal of a read on a Flex set, as it is reported of the list of members.
    pub fn not_on_flex(operation: &str, set: &Id) -> Self {
        Self::bad_request(Self::uniform_only(operation, set).message)
    }

    /// ARM's own 404, for a resource that it has no record of.
    pub fn not_found(id: &Id) -> Self {
        let (kind, name) = (id.type_name(), id.name());
        let group = id.name_in("resourceGroups").unwrap_or_default();
        let message = format!("The Resource '{kind}/{name}' under resource group '{group}' was not found.");
        Self::new(404, "ResourceNotFound", message)
    }

    /// Compute's 404, for a part of a resource or one that has only just gone.
    pub fn no_entity() -> Self {
        Self::new(404, "NotFound", "The entity was not found in this Azure location.")
    }

    pub fn not_modelled(method: &str, path: &Id) -> Self {
        Self::new(501, "NotImplemented", format!("The vmss emulator does not model {method} {path}."))
    }

    /// The value of an `error` member.
    pub fn document(&self) -> Value {
        let mut document = json!({"code": self.code, "message": self.message});
        if let Some(target) = &self.target {
            document.set("target", target.as_str());
        }
        if !self.details.is_empty() {
            document.set("details", self.details.clone());
        }
        document
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Self {
        Self::json(error.status, &json!({"error": error.document()}))
    }
}

/// Refuses with `error` unless `condition` holds.
pub(crate) fn require(condition: bool, error: impl FnOnce() -> Error) -> Result {
    if condition { Ok(()) } else { Err(error()) }
}
