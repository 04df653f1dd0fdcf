//! The operating system's first-boot settings. Paths are from `osProfile`.

use serde_json::{Value as Json, json};

use crate::block::{fields, many};
use crate::codec::{Codec, REFERENCE};
use crate::effect::Effect;
use crate::field::{Field, Presence, Resent, flag, one_of, text};
use crate::format::Format;
use crate::formats::{VERSIONED_SECRET_URL, account, id, name, time_zone};
use crate::json;
use crate::kinds::Os;
use crate::rule::{Checked, View};
use crate::value::Value;
use crate::walk::secrets::PLACEHOLDER;

/// Azure knows a key's user only by the path of the file that it goes in.
const KEY_FILE: Codec = Codec {
    encode: |user| format!("/home/{}/.ssh/authorized_keys", user.as_str().unwrap_or("")).into(),
    decode: |path| {
        let path = path.as_str().unwrap_or("");
        path.strip_prefix("/home/").and_then(|rest| rest.strip_suffix("/.ssh/authorized_keys")).unwrap_or(path).into()
    },
};

const UNLESS_PLACEHOLDER: Codec =
    Codec { encode: |password| if password == PLACEHOLDER { Json::Null } else { password }, decode: Json::clone };

pub(crate) fn configuration(os: Os) -> &'static str {
    if os == Os::Linux { "linuxConfiguration" } else { "windowsConfiguration" }
}

pub(crate) fn username() -> Field {
    text("admin_username", "The administrator's name.").required().at("adminUsername")
}

/// For a resource that can also run a specialized image.
pub(crate) fn optional_username() -> Field {
    let doc = "The administrator's name. Required unless the image is specialized, and so has its own accounts.";
    Field { presence: Presence::Optional, doc, ..username() }
}

pub(crate) fn password(format: Format) -> [Field; 3] {
    text("admin_password", "The administrator's password.")
        .format(format)
        .secret()
        .lost_by_azurerm()
        .never_cleared()
        .via(UNLESS_PLACEHOLDER)
        .at("adminPassword")
        .or_write_only("admin_password_wo", "admin_password_wo_version", Resent::Never)
}

pub(crate) fn custom_data() -> [Field; 3] {
    text("custom_data", "Data for first boot, such as a cloud-init file.")
        .format(Format::Base64)
        .secret()
        .cleared_as("")
        .at("customData")
        .or_write_only("custom_data_wo", "custom_data_wo_version", Resent::Never)
}

pub(crate) fn prefix(os: Os) -> Field {
    text("computer_name_prefix", "The start of each instance's host name; the scale set's name if omitted.")
        .kept()
        .format(prefix_format(os))
        .at("computerNamePrefix")
        .replaces()
}

fn prefix_format(os: Os) -> Format {
    if os == Os::Linux { name::LINUX_PREFIX } else { name::WINDOWS_PREFIX }
}

pub(crate) fn agent() -> Field {
    flag("provision_vm_agent", "Installs the VM agent, which extensions need.")
        .default(true)
        .at("provisionVMAgent")
        .replaces()
}

pub(crate) fn extension_operations(name: &'static str) -> Field {
    flag(name, "Allows extensions.").default(true).at("allowExtensionOperations")
}

pub(crate) fn password_login_off() -> Field {
    flag("disable_password_authentication", "Allows only SSH keys.").default(true).at("disablePasswordAuthentication")
}

pub(crate) fn ssh_keys() -> Field {
    many([
        text("username", "Whose key it is.").required().via(KEY_FILE).at("path"),
        text("public_key", "The public key.").required().format(account::SSH_KEY).reflowed_by_azurerm().at("keyData"),
    ])
    .unordered()
    .keyed_by(&["username", "public_key"])
    .named("admin_ssh_key", "An SSH key that may log in.")
    .at("ssh.publicKeys")
}

pub(crate) fn automatic_updates() -> Field {
    flag("automatic_updates_enabled", "Turns Windows Update on.").default(true).at("enableAutomaticUpdates")
}

pub(crate) fn time_zone() -> Field {
    text("timezone", "The time zone.").format(time_zone::WINDOWS).cleared_as("").at("timeZone")
}

pub(crate) fn winrm_fields() -> [Field; 2] {
    [
        one_of("protocol", "The listener's protocol.", &["Http", "Https"]).required().at("protocol"),
        text("certificate_url", "Its certificate, for Https.").format(VERSIONED_SECRET_URL).at("certificateUrl"),
    ]
}

pub(crate) fn unattend_setting(name: &'static str) -> Field {
    one_of(name, "The setting that it is for.", &["AutoLogon", "FirstLogonCommands"]).required().at("settingName")
}

pub(crate) fn unattend_content() -> Field {
    text("content", "The XML. Required, except that an import does not know it.")
        .secret()
        .lost_by_azurerm()
        .at("content")
}

/// What only Windows has, from `windowsConfiguration`.
pub(crate) fn windows_setup() -> Vec<Field> {
    fields![
        many(winrm_fields())
            .unordered()
            .keyed_by(&["protocol"])
            .named("winrm_listener", "A Windows Remote Management listener.")
            .at("winRM.listeners")
            .replaces(),
        many([unattend_setting("setting"), unattend_content()])
            .rule(required_when_new("content"))
            .finish(|item, _| json::combine(
                item,
                json!({ "passName": "OobeSystem", "componentName": "Microsoft-Windows-Shell-Setup" })
            ))
            .named("additional_unattend_content", "An addition to Windows Setup's answer file.")
            .at("additionalUnattendContent")
            .replaces(),
    ]
}

pub(crate) fn vault(name: &'static str) -> Field {
    text(name, "The vault.").required().format(id::KEY_VAULT).via(REFERENCE).at("sourceVault")
}

pub(crate) fn certificates(os: Os) -> Field {
    let certificate = fields![
        text("url", "The certificate's secret.").required().format(VERSIONED_SECRET_URL).at("certificateUrl"),
        (os == Os::Windows)
            .then(|| text("store", "The certificate store, such as `My`.").required().at("certificateStore")),
    ];
    let key: &[&str] = if os == Os::Windows { &["url", "store"] } else { &["url"] };
    many([
        vault("key_vault_id"),
        many(certificate)
            .unordered()
            .keyed_by(key)
            .named("certificate", "A certificate to install.")
            .required()
            .at("vaultCertificates"),
    ])
    .named("secret", "Certificates from one Key Vault.")
    .at("secrets")
    .effect(Effect::Upgrade)
}

/// A configuration generated by an import has no secrets, so they are demanded only of what is new.
pub(crate) fn required_when_new(secret: &'static str) -> impl Fn(&View) -> Checked {
    move |c| c.error_if(c.is_new()? && !c.is_set(secret)?, secret, format!("{secret} is required."))
}

/// A rule for what has an OS profile.
pub(crate) fn with_login(rule: impl Fn(&View) -> Checked) -> impl Fn(&View) -> Checked {
    move |c| if c.is_set("admin_username")? { rule(c) } else { Ok(()) }
}

/// Only an image of one's own can be specialized, and Azure then takes no OS profile at all.
pub(crate) fn login_or_specialized(c: &View) -> Checked {
    const IN_PROFILE: [&str; 9] = [
        "admin_password",
        "admin_ssh_key",
        "custom_data",
        "secret",
        "computer_name",
        "computer_name_prefix",
        "timezone",
        "winrm_listener",
        "additional_unattend_content",
    ];
    if c.is_set("admin_username")? {
        return Ok(());
    }
    let missing = "admin_username is required, unless source_image_id names a specialized image.";
    c.error_if(!c.is_set("source_image_id")?, "admin_username", missing)?;
    for name in IN_PROFILE {
        let detail = format!("{name} needs admin_username. With a specialized image, leave both out.");
        c.error_if(c.is_set("source_image_id")? && c.is_set(name)?, name, detail)?;
    }
    Ok(())
}

pub(crate) fn linux_login(c: &View) -> Checked {
    if !c.creating()? {
        return Ok(());
    }
    let keys_only = c.flag("disable_password_authentication")? || !c.is_given("disable_password_authentication")?;
    let (password, keys) = (c.is_set("admin_password")?, c.is_set("admin_ssh_key")?);
    c.error_if(
        keys_only && !keys && !password,
        "admin_ssh_key",
        "Nobody could log in. Add an admin_ssh_key block, or set admin_password and disable_password_authentication = false.",
    )?;
    c.warn_if(
        keys_only && !keys && password,
        "admin_password",
        "Password login is off and there is no SSH key, which Azure probably refuses.",
    )?;
    c.error_if(
        !keys_only && !password,
        "admin_password",
        "Password login is on, so admin_password (or admin_password_wo) is required.",
    )
}

/// The scale set's or VM's name stands in for an omitted host name, so it must be fit for one.
pub(crate) fn name_fits(field: &'static str, format: Format) -> impl Fn(&View) -> Checked {
    move |c| {
        let wrong = c.creating()? && !c.is_set(field)? && !format.accepts(&c.root().text("name")?.into());
        let must = format.describe().unwrap_or_default();
        c.error_if(wrong, field, format!("Without {field}, name is used for it, and that must be {must}. Set {field}."))
    }
}

pub(crate) fn name_fits_prefix(os: Os) -> impl Fn(&View) -> Checked {
    name_fits("computer_name_prefix", prefix_format(os))
}

pub(crate) fn agent_for_extensions(operations: &'static str, agent: &'static str) -> impl Fn(&View) -> Checked {
    move |c| {
        let wrong = c.creating()? && c.root().flag(operations)? && c.is_given(agent)? && !c.flag(agent)?;
        c.error_if(wrong, agent, format!("Extensions need the VM agent. Turn it on, or set {operations} = false."))
    }
}

pub(crate) fn prefix_from_name(set: &mut Json, value: &Value) {
    name_as_default(set, value, "properties.virtualMachineProfile.osProfile", "computerNamePrefix");
}

pub(crate) fn name_as_default(body: &mut Json, value: &Value, profile: &str, member: &str) {
    let profile_json = json::at(body, profile);
    if profile_json.get("adminUsername").is_some() && profile_json[member].is_null() {
        json::set(body, &format!("{profile}.{member}"), value.get("name").text().trim());
    }
}
