//! What scale sets and plain VMs share: the defaults of their OS and disks, and their secrets.

use serde_json::{Value, json};

use crate::json::{Json, fill};
use crate::offers::images;
use crate::world::World;

/// Members whose contents are the user's own, and stay exactly as sent.
const VERBATIM: &[&str] = &["settings", "protectedSettings", "tags", "userAssignedIdentities"];

/// Removes nulls, empty text and empty objects, which is how Azure treats "not set".
/// azurerm sends `additionalCapabilities: {}`, and sees a change if it comes back.
pub(crate) fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(members) => members.retain(|name, member| {
            if VERBATIM.contains(&name.as_str()) {
                return !member.is_null();
            }
            drop_empty(member);
            !(member.is_null() || *member == "" || member.as_object().is_some_and(|inner| inner.is_empty()))
        }),
        _ => {}
    }
}

/// The recorded defaults of `osProfile` and `storageProfile`. `standalone` is a plain VM or a Flex member.
pub(crate) fn add_defaults(world: &World, profile: &mut Value, (size, place): (&str, &str), standalone: bool) {
    let image = world
        .store
        .follow(profile, "storageProfile.imageReference.id")
        .map_or(&Value::Null, |image| image.body.at("properties.storageProfile"));
    let known = images::of_profile(world, profile, place);
    let windows = match profile.text("storageProfile.osDisk.osType").or(known.os.as_deref()) {
        Some(os) => os.eq_ignore_ascii_case("Windows"),
        None => {
            profile.has("osProfile.windowsConfiguration")
                || (!profile.has("osProfile.linuxConfiguration") && image_mentions(profile, "publisher", "windows"))
        }
    };
    if let Some(os) = profile.at_mut("osProfile") {
        fill(os, os_defaults(windows, standalone));
    }
    let image_size = known.disk_gb.unwrap_or(image_size(profile, windows));
    // The letter s among a size's features means that it takes premium storage.
    let premium = size.split('_').nth(1).is_some_and(|features| features.contains(['s', 'S']));
    let storage = json!({"managedDisk": {"storageAccountType": if premium { "Premium_LRS" } else { "Standard_LRS" }}});
    profile.set_default("storageProfile.osDisk.osType", if windows { "Windows" } else { "Linux" });
    let mut managed = false;
    if let Some(disk) = profile.at_mut("storageProfile.osDisk") {
        fill(disk, json!({"createOption": "FromImage", "caching": "None"}));
        managed = !["vhd", "image"].iter().any(|member| disk.has(member)) && disk.items("vhdContainers").is_empty();
        if managed {
            fill(disk, storage.clone());
            disk.set_default("diskSizeGB", image_size);
        }
    }
    if !image.items("dataDisks").is_empty() {
        let inherited = image.items("dataDisks").iter().map(|disk| {
            json!({"lun": disk["lun"], "createOption": "FromImage", "caching": disk["caching"], "diskSizeGB": disk["diskSizeGB"]})
        });
        profile.set_default("storageProfile.dataDisks", inherited.collect::<Vec<_>>());
    }
    for disk in profile.items_mut("storageProfile.dataDisks") {
        disk.set_default("caching", "None");
        if managed {
            fill(disk, storage.clone());
        }
    }
}

fn os_defaults(windows: bool, standalone: bool) -> Value {
    let mut defaults = json!({"secrets": [], "allowExtensionOperations": true, "requireGuestProvisionSignal": true});
    let patching = |mode: &str| json!({"patchMode": mode, "assessmentMode": "ImageDefault"});
    if windows {
        defaults.set("windowsConfiguration", json!({"provisionVMAgent": true, "enableAutomaticUpdates": true}));
        if standalone {
            defaults.set("windowsConfiguration.enableVMAgentPlatformUpdates", false);
            defaults.set("windowsConfiguration.patchSettings", patching("AutomaticByOS"));
        }
    } else {
        defaults.set("linuxConfiguration", json!({"provisionVMAgent": true, "disablePasswordAuthentication": false}));
        if standalone {
            defaults.set("linuxConfiguration.patchSettings", patching("ImageDefault"));
        }
    }
    defaults
}

/// The `hyperVGeneration` of a VM with this profile.
pub(crate) fn generation(profile: &Value) -> &'static str {
    if image_mentions(profile, "sku", "gen2") || profile.has("securityProfile.securityType") { "V2" } else { "V1" }
}

pub(crate) fn image_mentions(profile: &Value, member: &str, word: &str) -> bool {
    profile.at("storageProfile.imageReference").text(member).is_some_and(|text| text.to_lowercase().contains(word))
}

/// A guess at the GB of an image's OS disk.
fn image_size(profile: &Value, windows: bool) -> i64 {
    if windows && !image_mentions(profile, "sku", "smalldisk") { 127 } else { 30 }
}

/// Removes what Azure never returns, and the user data unless it was asked for.
pub(crate) fn hide_secrets(profile: &mut Value, with_user_data: bool) {
    profile.unset("osProfile.adminPassword");
    profile.unset("osProfile.customData");
    for content in profile.items_mut("osProfile.windowsConfiguration.additionalUnattendContent") {
        content.unset("content");
    }
    for extension in profile.items_mut("extensionProfile.extensions") {
        extension.unset("properties.protectedSettings");
    }
    if !with_user_data {
        profile.unset("userData");
    }
}
