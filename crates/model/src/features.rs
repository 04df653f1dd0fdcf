//! The provider's `features` block: azurerm's flags for scale sets and VMs.

use crate::block::{Block, one};
use crate::field::{Field, flag, text};
use crate::value::Value;

const SETS: &str = "virtual_machine_scale_set";
const MACHINES: &str = "virtual_machine";
const OVERWRITE: &str = "skip_import_check_on_create_and_allow_overwriting_existing_resources";

#[derive(Clone, Copy, Debug)]
pub struct Features {
    /// Whether the provider has the block. We cannot see azurerm's, so without one we move no instance on a guess.
    pub declared: bool,
    pub roll_instances_when_required: bool,
    pub reimage_on_manual_upgrade: bool,
    pub scale_to_zero_before_deletion: bool,
    pub force_delete: bool,
    pub delete_os_disk_on_deletion: bool,
    pub graceful_shutdown: bool,
    pub skip_shutdown_and_force_delete: bool,
    /// A create takes over whatever has its name.
    pub overwrites_existing: bool,
}

impl Features {
    pub fn field() -> Field {
        let sets = one([
            flag(
                "roll_instances_when_required",
                "Upgrade a Manual Linux or Windows set's instances after a change, one at a time. Defaults to `true`.",
            ),
            flag("reimage_on_manual_upgrade", "Also reimage each of them. Defaults to `true`."),
            flag(
                "scale_to_zero_before_deletion",
                "Empty a Linux, Windows or Flexible set before deleting it. Defaults to `true`.",
            ),
            flag("force_delete", "Delete a set's instances without a clean shutdown. Defaults to `false`."),
        ]);
        let machines = one([
            flag("delete_os_disk_on_deletion", "Delete a VM's OS disk with it. Defaults to `true`."),
            flag("graceful_shutdown", "Shut a VM down before deleting it. Defaults to `false`."),
            flag("skip_shutdown_and_force_delete", "Delete a VM without shutting it down. Defaults to `false`."),
            flag(
                "detach_implicit_data_disk_on_deletion",
                "Governs a disk resource that only azurerm serves; here so that one block fits both providers.",
            ),
        ]);
        let mut validation = Features::validation();
        validation.fields.extend([
            flag("preflight_enabled", "azurerm has no such check of these types. [Ours](checks.md) always run."),
            text("preflight_location_fallback", "Concerns resources that only azurerm serves."),
        ]);
        one([
            sets.named(SETS, "Flags for scale sets."),
            machines.named(MACHINES, "Flags for VMs."),
            validation.named("enhanced_validation", "The 5.x place of the block of this name, and it wins."),
            flag(
                "persist_id_on_create_before_polling_for_completion",
                "This provider always keeps the id of a create that Azure has accepted, whatever this says.",
            ),
            flag(
                OVERWRITE,
                "A create overwrites a resource of the same name, and asks for no import. Defaults to `false`.",
            ),
        ])
        .named("features", "azurerm's flags. Copy them from its block, which this provider cannot see.")
    }

    pub fn validation() -> Block {
        one([
            flag("locations", "Check a new resource's location against the subscription's. Defaults to `true`."),
            flag("resource_providers", "Concerns a resource that only azurerm serves."),
        ])
    }

    /// Whether the provider was told to do what azurerm does to the instances of a Linux or Windows set.
    pub(crate) fn rolls_instances(&self) -> bool {
        self.declared && self.roll_instances_when_required
    }

    /// From the provider's configuration.
    pub fn of(provider: &Value) -> Features {
        let features = provider.get("features");
        let flag = |block, name, default| match features.at(block).at(name) {
            Value::Bool(given) => *given,
            _ => default,
        };
        Features {
            declared: !features.items().is_empty(),
            roll_instances_when_required: flag(SETS, "roll_instances_when_required", true),
            reimage_on_manual_upgrade: flag(SETS, "reimage_on_manual_upgrade", true),
            scale_to_zero_before_deletion: flag(SETS, "scale_to_zero_before_deletion", true),
            force_delete: flag(SETS, "force_delete", false),
            delete_os_disk_on_deletion: flag(MACHINES, "delete_os_disk_on_deletion", true),
            graceful_shutdown: flag(MACHINES, "graceful_shutdown", false),
            skip_shutdown_and_force_delete: flag(MACHINES, "skip_shutdown_and_force_delete", false),
            overwrites_existing: features.at(OVERWRITE).is_true(),
        }
    }
}
