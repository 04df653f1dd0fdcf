//! The deprecated `azurerm_virtual_machine_scale_set`: a Uniform set under other names.

use serde_json::Value as Json;

use super::legacy_custom_data::{AS_BASE64, CUSTOM_DATA};
use super::scale_set::any_scale_set;
use super::uniform;
use crate::block::{fields, many, one};
use crate::blocks::upgrade_policy::{self, POLICY};
use crate::blocks::{
    PROFILE, common, disk, extension, health, identity, image, network, os_profile, placement, profile, rollout,
    scaling,
};
use crate::codec::Codec;
use crate::effect::Effect;
use crate::field::{Field, Kind, flag, number, one_of, text, text_set, under, with_effect};
use crate::format::Format;
use crate::formats::{COUNT, account, name};
use crate::kinds::{Os, SetKind};
use crate::resource::{Family, Resource};
use crate::rule::{Checked, View, excludes};
use crate::value::Value;

const MODE: &str = "upgrade_policy_mode";

pub(super) fn resource() -> Resource {
    let set = any_scale_set(one(all_fields()), SetKind::Legacy, "network_profile", "storage_profile_data_disk");
    let block =
        upgrade_policy::with_os_upgrade_rules(set, "automatic_os_upgrade", "storage_profile_image_reference.version")
            .rule(policy_only_when_rolling)
            .rule(can_boot)
            .rule(image::kind_stays("storage_profile_image_reference.id", "storage_profile_image_reference.publisher"))
            .rule(can_log_in)
            .rule(|c| {
                let unused = c.is_set("eviction_policy")? && c.text("priority")? != "Low";
                c.warn_if(unused, "eviction_policy", "This has no effect without priority = \"Low\".")
            })
            .finish(finish)
            .settle(settle);
    Resource {
        name: "azurerm_virtual_machine_scale_set",
        doc: "A Uniform scale set in azurerm's older schema. A `moved` block takes it to the Linux or Windows type, instances and secrets included.",
        state_version: 1,
        family: Family::ScaleSet(SetKind::Legacy),
        block,
    }
}

fn all_fields() -> Vec<Field> {
    let [batch, unhealthy, upgraded, pause] = upgrade_policy::limits();
    let policy =
        one([batch.default(20), unhealthy.default(20), upgraded.default(20), pause.default("PT0S")]).idle_is_absent();
    let sku = one([
        text("name", "The instances' size.").required().format(Format::Caseless).at("name").effect(Effect::Restart),
        text("tier", "The size's tier.").kept().format(Format::Caseless).at("tier"),
        scaling::capacity("capacity", i32::MAX.into()).at("capacity"),
    ]);
    fields![
        common::tracked(name::SEGMENT),
        sku.named("sku", "The size and count of instances.").required().at("sku"),
        upgrade_policy::mode(MODE).required(),
        upgrade_policy::named_policy(policy),
        flag("automatic_os_upgrade", "Has Azure roll out each new image version.")
            .default(false)
            .at(vmss_compute::AUTOMATIC_OS_UPGRADE),
        uniform::overprovision(),
        placement::single_placement_group()
            .default(true)
            .effect_by("Turning it off is in place. Turning it on replaces the scale set.", |change| {
                if *change.new == Value::Bool(false) { Effect::InPlace } else { Effect::Replace }
            }),
        placement::changeable_proximity_group(),
        Field { kind: Kind::TextList, ..placement::zones() },
        identity::any_kind(),
        image::named_plan(image::plan().unordered()),
        under(PROFILE, fields![instance(), storage(), under("osProfile", operating_system())]),
        extension::write_only_settings(),
        rollout::of_set(),
    ]
}

fn instance() -> Vec<Field> {
    let diagnostics = one([
        flag("enabled", "Whether output is captured.").default(true).at("enabled"),
        text("storage_uri", "Where it goes; a managed account if empty.").required().cleared_as("").at("storageUri"),
    ]);
    const UNLESS_BARE: Codec = Codec {
        encode: |diagnostics| diagnostics,
        decode: |wire| {
            if wire["enabled"] == true || wire["storageUri"].is_string() { wire.clone() } else { Json::Null }
        },
    };
    let all = fields![
        one_of("priority", "Low is cheaper and can be evicted.", &["Low", "Regular"])
            .unset_as("Regular")
            .at("priority")
            .replaces(),
        profile::eviction_policy(),
        profile::licence(profile::LICENCES).kept(),
        diagnostics
            .named("boot_diagnostics", "Captures console output and screenshots.")
            .via(UNLESS_BARE)
            .cleared_as(serde_json::json!({ "enabled": false, "storageUri": null }))
            .at("diagnosticsProfile.bootDiagnostics"),
        health::probe(),
        network_profile(),
        extension::inline(SetKind::Legacy),
    ];
    with_effect(Effect::Upgrade, all)
}

fn network_profile() -> Field {
    let public_ip = one([
        network::item_name(),
        network::idle_timeout("idle_timeout").required(),
        network::domain_label().required(),
    ]);
    let address = fields![
        network::primary().required(),
        network::subnet().required(),
        network::pools(),
        network::nat_pools().kept(),
        public_ip
            .named("public_ip_address_configuration", "Gives each instance a public address.")
            .at("publicIPAddressConfiguration"),
    ];
    let properties = fields![
        network::primary().required(),
        network::accelerated("accelerated_networking"),
        network::forwarding("ip_forwarding"),
        network::security_group(),
        one(network::dns_servers().required().at("dnsServers"))
            .idle_is_absent()
            .named("dns_settings", "DNS settings.")
            .loose_in_azurerm()
            .cleared_as(serde_json::json!({ "dnsServers": [] }))
            .at("dnsSettings"),
        network::named_ip_configurations(fields![network::item_name(), under("properties", address)]),
    ];
    network::interface(fields![network::item_name(), under("properties", properties)])
        .unordered()
        .named("network_profile", "A network interface on every instance.")
        .required()
        .at(network::INTERFACES)
}

fn storage() -> Vec<Field> {
    let managed = || {
        one_of("managed_disk_type", "The kind of storage.", &["Standard_LRS", "StandardSSD_LRS", "Premium_LRS"])
            .kept()
            .at("managedDisk.storageAccountType")
    };
    let created =
        |allowed| one_of("create_option", "Where its content comes from.", allowed).required().at("createOption");
    let os_disk = one([
        text("name", "The name of an unmanaged disk.").at("name"),
        disk::caching().kept(),
        created(&["FromImage"]).loose_in_azurerm(),
        managed().replaces(),
        text("image", "The URL of an unmanaged image.").at("image.uri"),
        text("os_type", "The operating system of an unmanaged image.")
            .format(Format::OneOf(&["Linux", "Windows"]))
            .kept()
            .loose_in_azurerm()
            .at("osType")
            .replaces(),
        text_set("vhd_containers", "The URLs of containers for unmanaged disks.").at("vhdContainers"),
    ])
    .unordered()
    .rule(managed_or_not);
    let data_disk = many([
        number("lun", "The disk's slot, unique among the data disks.").required().format(COUNT).at("lun"),
        disk::caching().kept(),
        created(&["Empty", "FromImage"]),
        disk::size(32767).kept().unset_as(0),
        managed(),
    ]);
    let image =
        one(fields![text("id", "An image of your own.").format(Format::Caseless).at("id"), image::marketplace_parts()]);
    let all = fields![
        os_disk
            .named("storage_profile_os_disk", "Each instance's OS disk.")
            .required()
            .at("osDisk")
            .effect(Effect::Restart),
        data_disk
            .keyed_by(&["lun"])
            .rule(disk::never_shrinks)
            .rule(disk::fixed_once_made("managed_disk_type"))
            .rule(disk::fixed_once_made("create_option"))
            .named("storage_profile_data_disk", "A data disk on every instance.")
            .at("dataDisks")
            .effect(Effect::Upgrade),
        image
            .unordered()
            .rule(excludes("id", "publisher"))
            .rule(image::risky_move)
            .named("storage_profile_image_reference", "The image that instances boot from.")
            .kept()
            .at("imageReference")
            .effect(Effect::NewImage),
    ];
    under("storageProfile", all)
}

fn operating_system() -> Vec<Field> {
    let [data, write_only, version] = os_profile::custom_data();
    let account = one(fields![
        text("computer_name_prefix", "The start of each instance's host name.")
            .required()
            .at("computerNamePrefix")
            .replaces(),
        os_profile::username(),
        os_profile::password(Format::Any),
        // azurerm does not mark it sensitive, so a change of provider may plan an update of that mark alone.
        data.format(CUSTOM_DATA).via(AS_BASE64).loose_in_azurerm(),
        write_only.format(CUSTOM_DATA),
        version,
    ]);
    let keys = many([
        text("path", "The file that the key goes in.").required().at("path"),
        text("key_data", "The public key.").format(account::ANY_SSH_KEY).at("keyData"),
    ]);
    let linux = one([
        os_profile::password_login_off().default(false),
        keys.named("ssh_keys", "An SSH key that may log in.").at("ssh.publicKeys"),
    ]);
    let part = |name, doc, wire| text(name, doc).required().format(Format::Caseless).loose_in_azurerm().at(wire);
    let unattend = many([
        part("pass", "The setup pass: `oobeSystem`.", "passName"),
        part("component", "The component: `Microsoft-Windows-Shell-Setup`.", "componentName"),
        os_profile::unattend_setting("setting_name").loose_in_azurerm(),
        os_profile::unattend_content(),
    ]);
    let windows = one([
        flag("provision_vm_agent", "Installs the VM agent, which extensions need.")
            .default(false)
            .at("provisionVMAgent"),
        flag("enable_automatic_upgrades", "Turns Windows Update on.").default(false).at("enableAutomaticUpdates"),
        many(os_profile::winrm_fields().map(Field::loose_in_azurerm))
            .named("winrm", "A Windows Remote Management listener.")
            .at("winRM.listeners")
            .replaces(),
        unattend
            .rule(os_profile::required_when_new("content"))
            .named("additional_unattend_config", "An addition to Windows Setup's answer file.")
            .at("additionalUnattendContent")
            .replaces(),
    ]);
    let certificates = many([
        text("certificate_url", "The certificate's secret.").required().at("certificateUrl"),
        text("certificate_store", "On Windows, the certificate store.").at("certificateStore"),
    ]);
    let secrets = many([
        os_profile::vault("source_vault_id"),
        certificates.named("vault_certificates", "A certificate to install.").at("vaultCertificates"),
    ]);
    let all = fields![
        account.named("os_profile", "The operating system's first-boot settings.").required().at(""),
        linux
            .unordered()
            .named("os_profile_linux_config", "Settings for Linux.")
            .kept()
            .at(os_profile::configuration(Os::Linux)),
        windows
            .unordered()
            .named("os_profile_windows_config", "Settings for Windows.")
            .kept()
            .at(os_profile::configuration(Os::Windows)),
        secrets
            .unordered()
            .keyed_by(&["source_vault_id"])
            .named("os_profile_secrets", "Certificates from one Key Vault.")
            .at("secrets")
            .effect(Effect::Upgrade),
    ];
    with_effect(Effect::Reimage, all)
}

fn managed_or_not(c: &View) -> Checked {
    if !c.creating()? {
        return Ok(());
    }
    for unmanaged in ["name", "image", "vhd_containers"] {
        excludes("managed_disk_type", unmanaged)(c)?;
    }
    let nameless = !c.is_set("name")? && (c.is_set("image")? || c.is_set("vhd_containers")?);
    c.error_if(nameless, "name", "An unmanaged OS disk needs a name.")
}

fn can_boot(c: &View) -> Checked {
    const IMAGE: &str = "storage_profile_image_reference";
    let sources = [
        "storage_profile_image_reference.id",
        "storage_profile_image_reference.publisher",
        "storage_profile_os_disk.image",
    ];
    let given = sources.into_iter().map(|source| c.is_set(source)).collect::<Result<Vec<_>, _>>()?;
    c.error_if(
        c.creating()? && !given.contains(&true),
        IMAGE,
        "An image is required: give this block an id or a marketplace image.",
    )
}

fn can_log_in(c: &View) -> Checked {
    const USER: &str = "os_profile.admin_username";
    const PASSWORD: &str = "os_profile.admin_password";
    if !c.creating()? {
        return c.warn_if(
            c.changes(USER)?,
            USER,
            "Azure probably refuses a new name. If it does, replace the scale set with -replace.",
        );
    }
    let wrong = !c.is_set(PASSWORD)? && !c.flag("os_profile_linux_config.disable_password_authentication")?;
    c.error_if(
        wrong,
        PASSWORD,
        "This is required unless os_profile_linux_config sets disable_password_authentication = true.",
    )
}

fn policy_only_when_rolling(c: &View) -> Checked {
    let wrong = c.text(MODE)? != "Rolling" && c.departs_from_default(POLICY)?;
    c.error_if(
        wrong,
        POLICY,
        "Outside upgrade_policy_mode = \"Rolling\" this must be absent or hold only its defaults.",
    )
}

fn finish(body: &mut Json, set: &Value) {
    crate::json::set(body, "properties.orchestrationMode", "Uniform");
    if set.get("priority").text() != "Low" {
        crate::json::remove(body, "properties.virtualMachineProfile.evictionPolicy");
    }
}

/// Keeps what the configuration says where Azure is not told of it, or keeps a policy that nothing uses.
fn settle(state: &mut Value, prior: &Value, _: &Json) {
    if state.get(MODE).text() != "Rolling" {
        state.set(POLICY, prior.get(POLICY).items().iter().cloned().collect());
    }
    if state.get("boot_diagnostics").is_blank()
        && *prior.at("boot_diagnostics.enabled") == Value::Bool(false)
        && prior.at("boot_diagnostics.storage_uri").is_blank()
    {
        state.set("boot_diagnostics", prior.get("boot_diagnostics").clone());
    }
    if state.get("priority").text() != "Low" {
        state.set("eviction_policy", prior.get("eviction_policy").clone());
    }
}
