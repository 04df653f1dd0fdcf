//! Linux and Windows scale sets, in Uniform orchestration.

use serde_json::Value as Json;

use super::scale_set::{os_disk_of_set, scale_set};
use crate::block::fields;
use crate::blocks::os_profile::with_login;
use crate::blocks::{
    PROFILE, disk, health, identity, image, os_profile, placement, profile, scaling, security, upgrade_policy,
};
use crate::effect::Effect;
use crate::field::{Field, flag, text, under, with_effect};
use crate::format::Format;
use crate::json;
use crate::kinds::{Os, SetKind};
use crate::resource::{Family, Resource};
use crate::rule::{Checked, View};
use crate::value::Value;

const UPDATES: &str = "automatic_updates_enabled";

/// The arguments whose change makes azurerm move a Manual set's instances.
pub(crate) const ROLLED_BY_AZURERM: &[&str] = &[
    "sku",
    "source_image_id",
    "source_image_reference",
    "os_disk",
    "data_disk",
    "custom_data",
    "user_data",
    "boot_diagnostics",
    "extension",
    "extensions_time_budget",
];

/// A set with a specialized image has no OS profile to hold these.
pub(crate) const NEEDS_A_LOGIN: &[&str] = &[
    UPDATES,
    "disable_password_authentication",
    "enable_automatic_updates",
    "extension_operations_enabled",
    "provision_vm_agent",
];

pub(super) fn resource(os: Os) -> Resource {
    let kind = SetKind::Uniform(os);
    let set = scale_set(kind, own_fields(os))
        .rule(image::at_least_one)
        .rule(os_profile::login_or_specialized)
        .rule(with_login(os_profile::name_fits_prefix(os)))
        .rule(os_profile::agent_for_extensions("extension_operations_enabled", "provision_vm_agent"))
        .rule(upgrade_policy::os_policy_needs_mode)
        .finish(finish);
    let set = upgrade_policy::with_os_upgrade_rules(set, upgrade_policy::OS_UPGRADES, "source_image_reference.version");
    let (name, doc, block) = match os {
        Os::Linux => (
            "azurerm_linux_virtual_machine_scale_set",
            "A scale set of Linux instances, in Uniform orchestration.",
            set.rule(with_login(os_profile::linux_login)).finish(|body, _| disk::set_os_type(body, "Linux")),
        ),
        Os::Windows => (
            "azurerm_windows_virtual_machine_scale_set",
            "A scale set of Windows instances, in Uniform orchestration.",
            set.rule(with_login(os_profile::required_when_new("admin_password")))
                .rule(windows_updates)
                .settle(keep_updates_flag)
                .finish(|body, _| disk::set_os_type(body, "Windows")),
        ),
    };
    Resource { name, doc, state_version: 0, family: Family::ScaleSet(kind), block }
}

fn own_fields(os: Os) -> Vec<Field> {
    let licence = profile::licence(profile::licences(os)).effect(Effect::Upgrade);
    let instance = fields![
        under("osProfile", operating_system(os)),
        os_disk_of_set(disk::with_confidential_encryption(disk::os_disk())).required(),
        health::probe(),
        profile::user_data("user_data").effect(Effect::Upgrade),
        profile::gallery_applications([]),
        if os == Os::Linux { licence.beyond_azurerm() } else { licence },
        security::trusted_launch_of_sets(),
        placement::joinable_reservation(),
    ];
    fields![
        disk::resizing(
            text("sku", "The instances' size, such as `Standard_D2s_v5`.")
                .required()
                .format(Format::Caseless)
                .at("sku.name")
        ),
        scaling::capacity("instances", i32::MAX.into()).at("sku.capacity"),
        overprovision(),
        flag(
            "do_not_run_extensions_on_overprovisioned_machines",
            "Runs extensions only on the instances that are kept."
        )
        .default(false)
        .at("properties.doNotRunExtensionsOnOverprovisionedVMs"),
        placement::fault_domains().kept().unset_as(0),
        placement::single_placement_group().default(true),
        placement::changeable_proximity_group(),
        placement::host_group("host_group_id").caseless_in_azurerm().replaces(),
        placement::edge_zone(),
        identity::any_kind(),
        upgrade_policy::automatic_os_upgrades(),
        scaling::policies(),
        under(PROFILE, instance),
    ]
}

pub(super) fn overprovision() -> Field {
    flag("overprovision", "Builds spare instances and keeps the first to be ready.")
        .default(true)
        .at("properties.overprovision")
}

fn operating_system(os: Os) -> Vec<Field> {
    let configuration = match os {
        Os::Linux => fields![os_profile::password_login_off(), os_profile::ssh_keys()],
        Os::Windows => fields![
            os_profile::automatic_updates().formerly("enable_automatic_updates"),
            os_profile::time_zone(),
            os_profile::windows_setup(),
        ],
    };
    let first_boot = fields![
        os_profile::optional_username().replaces(),
        os_profile::password(Format::Any),
        os_profile::custom_data(),
        os_profile::prefix(os),
        os_profile::certificates(os),
        under(os_profile::configuration(os), fields![os_profile::agent(), configuration]),
    ];
    with_effect(Effect::Reimage, first_boot)
}

fn finish(body: &mut Json, set: &Value) {
    if set.get("admin_username").is_blank() {
        json::remove(body, &format!("{}.osProfile", vmss_compute::PROFILE));
    }
    json::set(body, "sku.tier", "Standard");
    json::set(body, "properties.orchestrationMode", "Uniform");
}

/// azurerm does not refresh it in Automatic mode, where it cannot be corrected either.
fn keep_updates_flag(set: &mut Value, prior: &Value, _: &Json) {
    if set.get("upgrade_mode").text() == "Automatic" && !prior.get(UPDATES).is_null() {
        set.set(UPDATES, prior.get(UPDATES).clone());
    }
}

fn windows_updates(c: &View) -> Checked {
    let frozen =
        !c.creating()? && c.was("upgrade_mode").text() == "Automatic" && c.text("upgrade_mode")? == "Automatic";
    c.error_if(
        frozen && c.changes(UPDATES)?,
        UPDATES,
        "This cannot change while upgrade_mode is Automatic. Change the mode first; that is in place.",
    )?;
    let both = c.flag(UPDATES)? && c.flag(upgrade_policy::OS_UPGRADES)?;
    c.warn_if(both, UPDATES, "Microsoft documents that automatic OS upgrades need this to be false.")
}
