//! Which resource type an object in Azure belongs to, and moving state between types.

use serde_json::Value as Json;
use vmss_compute::{PROFILE, is_flexible};

use crate::json;
use crate::kinds::{Os, SetKind};
use crate::resource::{Family, Resource};
use crate::resources::resources;
use crate::value::Value;

impl Resource {
    /// The type that should manage this object instead; nothing if this one can.
    pub fn better_type(&self, live: &Json) -> Option<&'static str> {
        let actual = match self.family {
            Family::ScaleSet(_) if is_flexible(live) => Family::ScaleSet(SetKind::Flex),
            Family::ScaleSet(SetKind::Legacy) | Family::Extension | Family::StandbyPool => self.family,
            Family::ScaleSet(kind) => {
                let assumed = if let SetKind::Uniform(os) = kind { os } else { Os::Linux };
                Family::ScaleSet(SetKind::Uniform(os_of(json::at(live, PROFILE)).unwrap_or(assumed)))
            }
            Family::Machine(assumed) => Family::Machine(os_of(&live["properties"]).unwrap_or(assumed)),
        };
        resources().iter().find(|other| other.family == actual && actual != self.family).map(|other| other.name)
    }

    /// The state of `source` as this type's, by way of the JSON that both describe. The secrets come along.
    pub fn moved_from(&self, source: &Resource, state: Value) -> Result<Value, String> {
        if source.name == self.name {
            return Ok(state);
        }
        if (source.family, matches!(self.family, Family::ScaleSet(SetKind::Uniform(_))))
            != (Family::ScaleSet(SetKind::Legacy), true)
        {
            return Err(
                "Only an azurerm_virtual_machine_scale_set can change its type, to the Linux or Windows one.".into()
            );
        }
        let model = source.encode(&state.clone().into_known(), &Value::Null);
        if let Some(better) = self.better_type(&model) {
            return Err(format!("This scale set has the other operating system. Move it to {better}."));
        }
        let mut moved = self.decode(&model, &Value::Null);
        for field in
            self.block.primary().filter(|field| field.wire.is_none() && source.block.field(field.name).is_some())
        {
            moved.set(field.name, state.get(field.name).clone());
        }
        for version in ["admin_password_wo_version", "custom_data_wo_version"] {
            moved.set(version, state.get("os_profile").at(version).clone());
        }
        Ok(moved)
    }
}

fn os_of(profile: &Json) -> Option<Os> {
    let disk = json::text(profile, "storageProfile.osDisk.osType");
    let is = |os: &str, configuration| disk.eq_ignore_ascii_case(os) || profile["osProfile"][configuration].is_object();
    if is("Windows", "windowsConfiguration") {
        Some(Os::Windows)
    } else {
        is("Linux", "linuxConfiguration").then_some(Os::Linux)
    }
}
