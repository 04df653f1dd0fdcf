//! A resource type: its table, and what Terraform's calls ask of the table as a whole.

use std::time::Duration;

use serde_json::Value as Json;

use crate::block::Block;
use crate::diagnostic::Diagnostic;
use crate::formats::duration;
use crate::kinds::{Os, SetKind};
use crate::resources::{flex, machine, uniform};
use crate::value::{NULL, Value};
use crate::walk::{decode::decode, encode::encode};

pub struct Resource {
    pub name: &'static str,
    pub doc: &'static str,
    /// Never above azurerm's, or Terraform would refuse to hand the state back.
    pub state_version: i64,
    pub family: Family,
    pub block: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    ScaleSet(SetKind),
    Machine(Os),
    Extension,
    StandbyPool,
}

/// What Terraform asks of a resource. Each has its own timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Create,
    Read,
    Update,
    Delete,
}

impl Family {
    pub fn arm_type(self) -> &'static str {
        match self {
            Family::ScaleSet(_) => vmss_compute::SCALE_SET,
            Family::Machine(_) => vmss_compute::MACHINE,
            Family::Extension => "Microsoft.Compute/virtualMachineScaleSets/extensions",
            Family::StandbyPool => "Microsoft.StandbyPool/standbyVirtualMachinePools",
        }
    }

    pub fn api_version(self) -> &'static str {
        if self == Family::StandbyPool { "2025-03-01" } else { vmss_compute::API_VERSION }
    }

    /// From the value's `timeouts` block, or else azurerm's default.
    pub fn timeout(self, value: &Value, call: Call) -> Duration {
        match call {
            Call::Read => read_timeout(value),
            _ => call.given_timeout(value).unwrap_or(Duration::from_secs(60 * self.write_minutes())),
        }
    }

    fn write_minutes(self) -> u64 {
        match self {
            Family::ScaleSet(_) => 60,
            Family::Machine(_) => 45,
            Family::Extension | Family::StandbyPool => 30,
        }
    }
}

impl Call {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Call::Create => "create",
            Call::Read => "read",
            Call::Update => "update",
            Call::Delete => "delete",
        }
    }

    /// What the value's `timeouts` block says for this call.
    pub fn given_timeout(self, value: &Value) -> Option<Duration> {
        duration::timeout(value.get("timeouts").get(self.name()).text())
    }
}

/// The same for every resource and data source.
pub fn read_timeout(value: &Value) -> Duration {
    Call::Read.given_timeout(value).unwrap_or(Duration::from_secs(5 * 60))
}

impl Resource {
    /// Every problem that shows without knowing whether the resource exists.
    pub fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        self.block.validate(config)
    }

    /// A stored state in today's schema, whichever release of azurerm or of ours wrote it.
    pub fn upgrade(&self, stored: Value) -> Result<Value, String> {
        let mut state = self.block.conform(stored)?;
        self.block.fill_aliases(&mut state);
        Ok(state)
    }

    /// The state that Azure's JSON amounts to. `prior` is null for an import.
    pub fn decode(&self, live: &Json, prior: &Value) -> Value {
        let mut state = decode(&self.block, live, prior);
        for name in self.dormant(&state).iter().filter(|_| !prior.is_null()) {
            state.set(name, prior.get(name).clone());
        }
        state
    }

    /// With a `prior` that is not null, what it had and `value` lacks is cleared.
    pub(crate) fn encode(&self, value: &Value, prior: &Value) -> Json {
        encode(&self.block, &self.awake(value), &self.awake(prior))
    }

    /// The arguments that Azure is not told of: the VM profile of a Flexible set that has no size,
    /// and the OS profile of what boots from an existing disk or a specialised image.
    pub(crate) fn dormant(&self, value: &Value) -> &'static [&'static str] {
        match self.family {
            _ if self.is_placement_only(value) => flex::NEEDS_A_SIZE,
            Family::ScaleSet(SetKind::Flex)
                if value.at("os_profile.linux_configuration").is_blank()
                    && value.at("os_profile.windows_configuration").is_blank() =>
            {
                &["extension_operations_enabled"]
            }
            Family::ScaleSet(SetKind::Uniform(_)) if value.get("admin_username").is_blank() => uniform::NEEDS_A_LOGIN,
            Family::Machine(_) if value.get("admin_username").is_blank() => machine::NEEDS_AN_IMAGE,
            _ => &[],
        }
    }

    /// Whether the value is of a set that builds instances, or of an extension on one.
    pub fn has_instances(&self, value: &Value) -> bool {
        matches!(self.family, Family::ScaleSet(_) | Family::Extension) && !self.is_placement_only(value)
    }

    pub(crate) fn is_placement_only(&self, value: &Value) -> bool {
        self.family == Family::ScaleSet(SetKind::Flex) && value.get("sku_name").is_blank()
    }

    fn awake(&self, value: &Value) -> Value {
        let mut value = value.clone();
        self.dormant(&value).iter().for_each(|name| value.set(name, NULL.clone()));
        value
    }
}
