//! One extension of a scale set, as a resource of its own.

use crate::block::{fields, one};
use crate::blocks::{common, extension, rollout};
use crate::field::{Field, Resent, text, under};
use crate::formats::{id, name};
use crate::resource::{Family, Resource};

pub(super) fn resource() -> Resource {
    let properties = fields![
        extension::handler().map(Field::replaces),
        extension::version_and_settings(),
        extension::protected_settings().or_write_only(
            "protected_settings_wo",
            "protected_settings_wo_version",
            Resent::WithItsExtension
        ),
        extension::key_vault_settings(),
        extension::uniform_options(),
        extension::failure_suppression(),
    ];
    let all = fields![
        common::id(),
        text("name", "Unique in the scale set.").required().format(name::SEGMENT).replaces(),
        text("virtual_machine_scale_set_id", "The scale set.").required().format(id::SCALE_SET).replaces(),
        under("properties", properties),
        rollout::of_extension(),
        common::timeouts(&common::ALL),
    ];
    Resource {
        name: "azurerm_virtual_machine_scale_set_extension",
        doc: "An extension on every instance of a scale set. Writes to one set take turns and wait for its running upgrade.",
        state_version: 0,
        family: Family::Extension,
        block: extension::checked(one(all)),
    }
}
