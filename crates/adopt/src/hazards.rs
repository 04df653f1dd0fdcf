//! What azurerm would do harm for although configuration and state agree: a count, a secret or a policy that one lacks.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hcl_edit::expr::Expression;
use serde_json::Value;

use crate::configuration::Configuration;
use crate::file::settings;
use crate::leavers::{Leaver, leavers};
use crate::module::Merged;
use crate::nullity::{Nullity, nullity};

/// Secrets that Azure never returns, and what azurerm does when it believes that one has changed.
const SECRETS: [(&str, &str); 4] = [
    ("admin_password", "replace it"),
    ("os_profile.linux_configuration.admin_password", "replace it"),
    ("os_profile.windows_configuration.admin_password", "replace it"),
    ("custom_data", "reimage a set's instances, or replace a machine,"),
];

const LINUX: &str = "azurerm_linux_virtual_machine_scale_set";
const FLEX: &str = "azurerm_orchestrated_virtual_machine_scale_set";

const BACK_TO_ROLLING: &str = r#"azurerm cannot manage a Manual Flex set in that condition, so return it to Rolling, which needs a health extension. Apply this with vmss first, where it is an update in place:
  upgrade_mode = "Rolling"
  rolling_upgrade_policy {
    max_batch_instance_percent              = 20
    max_unhealthy_instance_percent          = 20
    max_unhealthy_upgraded_instance_percent = 20
    pause_time_between_batches              = "PT0S"
  }"#;

/// One message for each hazard, with the line that makes leaving safe.
#[derive(Default)]
pub struct Hazards {
    pub found: Vec<String>,
    /// Those that depend on a value which only a plan can work out.
    pub possible: Vec<String>,
}

/// `state` is a state file's `resources`. Given none, only the configuration is checked.
pub fn hazards(configuration: &Configuration, state: &[Value]) -> Hazards {
    let mut hazards = Hazards::default();
    for leaver in leavers(configuration, state) {
        leaver.check_count(&mut hazards);
        hazards.found.extend(SECRETS.iter().filter_map(|(path, harm)| leaver.lost_secret(path, harm)));
        hazards.found.extend(leaver.retained_policy().into_iter().chain(leaver.missing_login()));
    }
    hazards
}

impl Leaver<'_> {
    fn check_count(&self, hazards: &mut Hazards) {
        if self.resource.kind() != LINUX {
            return;
        }
        let count = match self.instances[..] {
            [only] if only["attributes"]["instances"].is_number() => only["attributes"]["instances"].to_string(),
            _ => "N".to_owned(),
        };
        let given = self.resource.attribute("instances").filter(|(_, given)| !given.value.is_null());
        let (list, condition) = match given.map(|(_, given)| self.nullity(&given.value)) {
            Some(Nullity::Never) => return,
            Some(Nullity::Perhaps) => (&mut hazards.possible, "if `instances` comes to null,"),
            Some(Nullity::ByDefault) => (&mut hazards.found, "`instances` is null by default, and then"),
            None => (&mut hazards.found, "`instances` is not set, so"),
        };
        let remedy = if given.is_some() {
            format!("Make it default to a number, such as {count}")
        } else {
            format!("Set `instances = {count}`")
        };
        let harm =
            format!("{condition} azurerm would scale the set to 0. {remedy}, or, where an autoscaler owns the count,");
        list.extend(self.unless_ignored("instances", &harm));
    }

    fn lost_secret(&self, path: &str, harm: &str) -> Option<String> {
        let write_only = format!("{path}_wo");
        let bodies = self.resource.parts().map(|(_, block)| &block.body);
        let values = bodies.flat_map(|body| [path, &write_only].map(|path| settings(body, path))).flatten();
        let values = values.filter_map(|setting| setting.value).filter(|value| !value.is_null());
        let is_given = values.map(|value| self.nullity(value)).min()? == Nullity::Never;
        let pointer = format!("/attributes/{}", path.replace('.', "/0/"));
        let is_lost = |instance: &&Value| {
            // A `dynamic` block that made nothing has no secret either.
            let has_block = pointer.rsplit_once('/').is_some_and(|(block, _)| instance.pointer(block).is_some());
            let held = instance.pointer(&pointer).and_then(Value::as_str);
            has_block && held.is_none_or(str::is_empty) && (is_given || may_be_in_azure(instance, &pointer))
        };
        let harm = format!("state does not hold `{path}`, so azurerm would {harm} to set it. To prevent that,");
        self.unless_ignored(path, &harm).filter(|_| self.instances.iter().any(is_lost))
    }

    fn retained_policy(&self) -> Option<String> {
        let harm =
            "Azure kept a rolling upgrade policy that the configuration lacks, so azurerm would replace the set.";
        if !self.instances.iter().any(|instance| instance["attributes"]["rolling_upgrade_policy_retained"] == true) {
            None
        } else if self.resource.kind() == FLEX {
            // azurerm refuses to plan a Manual Flex set that has a policy, even one that `ignore_changes` keeps.
            Some(format!("{}: {harm} {BACK_TO_ROLLING}", self.resource.describe()))
        } else {
            self.unless_ignored("rolling_upgrade_policy", &format!("{harm} To keep it,"))
        }
    }

    fn missing_login(&self) -> Option<String> {
        let has_no_login = |instance: &&Value| {
            let attributes = &instance["attributes"];
            attributes.get("admin_username").is_some_and(Value::is_null) && attributes["source_image_id"].is_string()
        };
        let problem = "azurerm cannot manage this without admin_username, so it cannot run a specialized image. Keep it with vmss.";
        self.instances.iter().any(has_no_login).then(|| format!("{}: {problem}", self.resource.describe()))
    }

    fn nullity(&self, expression: &Expression) -> Nullity {
        nullity(self.configuration, self.module, expression)
    }

    fn unless_ignored(&self, path: &str, harm: &str) -> Option<String> {
        let covers = |entry: &String| entry == "all" || format!("{path}.").starts_with(&format!("{entry}."));
        let (place, entry) = (self.resource.describe(), path.replace('.', "[0]."));
        (!ignored(&self.resource).iter().any(covers))
            .then(|| format!("{place}: {harm} add:\n  lifecycle {{\n    ignore_changes = [{entry}]\n  }}"))
    }
}

/// Modules pass on secrets that most callers leave null, so a gap in state is a loss only with some sign of one.
fn may_be_in_azure(instance: &Value, pointer: &str) -> bool {
    let was_write_only = instance.pointer(&format!("{pointer}_wo_version")).is_some_and(Value::is_number);
    let by_key = |block| instance.pointer(&format!("{block}/disable_password_authentication")) == Some(&true.into());
    was_write_only
        || pointer.strip_suffix("/admin_password").map_or_else(|| was_imported(instance), |block| !by_key(block))
}

/// The provider says so in its private data, until an update records the secrets.
fn was_imported(instance: &Value) -> bool {
    let private = STANDARD.decode(instance["private"].as_str().unwrap_or_default()).unwrap_or_default();
    serde_json::from_slice::<Value>(&private).is_ok_and(|private| private["vmss"]["memory"]["provenance"] == "imported")
}

/// A resource's `ignore_changes`, as dotted paths without indexes.
pub fn ignored(resource: &Merged) -> Vec<String> {
    let mut parts = resource.parts().rev();
    let in_force = parts.find_map(|(file, block)| {
        let lifecycle = block.body.get_blocks("lifecycle").next()?;
        Some((file, &lifecycle.body.get_attribute("ignore_changes")?.value))
    });
    let Some((file, value)) = in_force else {
        return Vec::new();
    };
    let entries = value.as_array().map_or(vec![value], |list| list.iter().collect());
    let path = |entry| {
        let steps = file.source(entry).split(['.', '[', ']', '"']);
        let names = steps.filter(|step| !step.bytes().all(|b| b.is_ascii_digit()));
        names.collect::<Vec<_>>().join(".")
    };
    entries.into_iter().map(path).collect()
}
