//! What a set's model and a VM can be compared by: image, size, extensions, user data, disks and interfaces.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use sha1::{Digest as _, Sha1};
use vmss_compute::image::pinned;
use vmss_compute::{IMAGE, OS_DISK, PROFILE, capacity, extensions, is_flexible, json};
use vmss_rollout::{Digest, Mismatch, Model, Part, Stamp, extension_part};

use crate::parse::{is, last_name, mode, profile, text};

pub const USER_DATA: &str = "user_data";
const INTERFACES: &str = "interfaces";
const DATA_DISKS: &str = "storageProfile.dataDisks";
const INTERFACE_CONFIGURATIONS: &str = "networkProfile.networkInterfaceConfigurations";
const IMAGE_MEMBERS: [&str; 7] =
    ["id", "sharedGalleryImageId", "communityGalleryImageId", "publisher", "offer", "sku", "version"];

/// Which read a VM's document came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Listed,
    /// Its own GET, with its instance view.
    View,
    /// That GET found nothing.
    Gone,
}

/// The set must have been read with its user data.
pub fn model_of(set: &Json) -> Model {
    let profile = profile(set);
    let part = |shown: Json, whole: &Json| Part { shown: digest(&shown), whole: digest(whole) };
    let mut parts = BTreeMap::new();
    for extension in extensions(set) {
        let mut whole = extension["properties"].clone();
        json::remove(&mut whole, "provisioningState");
        parts.insert(extension_part(json::text(extension, "name")), part(shown_of_extension(extension), &whole));
    }
    parts.extend(json::items(profile, DATA_DISKS).iter().map(|disk| (disk_part(disk), part(Json::Null, disk))));
    parts.extend(
        text(&profile["userData"])
            .map(|_| (USER_DATA.to_owned(), part(profile["userData"].clone(), &profile["userData"]))),
    );
    let interfaces = json::items(profile, INTERFACE_CONFIGURATIONS);
    parts.insert(INTERFACES.to_owned(), part(interfaces.len().into(), json::at(profile, INTERFACE_CONFIGURATIONS)));

    let without = |mut document: Json, paths: &[&str]| {
        paths.iter().for_each(|path| drop(json::remove(&mut document, path)));
        digest(&document)
    };
    let elsewhere = ["timeCreated", "userData", "storageProfile.imageReference", "extensionProfile.extensions"];
    let volatile = ["etag", "sku", "systemData", "properties.provisioningState", PROFILE];
    Model {
        written: stamp(&profile["timeCreated"]),
        image_and_size: digest(&json!([asked_for(json::at(set, IMAGE)), json::text(set, "sku.name").to_lowercase()])),
        parts,
        rest: without(profile.clone(), &[&elsewhere[..], &[DATA_DISKS, INTERFACE_CONFIGURATIONS]].concat()),
        surroundings: if is_flexible(set) { without(set.clone(), &volatile) } else { Digest::default() },
        is_flexible: is_flexible(set),
        count: capacity(set),
        mode: mode(set),
        record: crate::tag::record_of(set),
    }
}

/// What a plain VM shows of the parts with these keys. A list names a VM's extensions at most, and has no user data.
pub fn parts_of<'a>(
    vm: &Json,
    depth: Depth,
    keys: impl Iterator<Item = &'a String>,
) -> BTreeMap<String, Option<Digest>> {
    let properties = &vm["properties"];
    let mut parts = BTreeMap::new();
    let tells_of = |key: &str| match key {
        _ if !properties["storageProfile"].is_object() => false,
        USER_DATA => properties["userData"].is_string(),
        _ if key.starts_with(&extension_part("")) => depth == Depth::View || vm["resources"].is_array(),
        _ => true,
    };
    parts.extend(keys.filter(|key| !tells_of(key)).map(|key| (key.clone(), None)));
    for extension in json::items(vm, "resources") {
        let shown = extension["properties"].is_object().then(|| digest(&shown_of_extension(extension)));
        parts.insert(extension_part(&last_name(&extension["id"]).unwrap_or_default()), shown);
    }
    parts.extend(json::items(properties, DATA_DISKS).iter().map(|disk| (disk_part(disk), Some(digest(&Json::Null)))));
    parts.extend(text(&properties["userData"]).map(|_| (USER_DATA.to_owned(), Some(digest(&properties["userData"])))));
    let interfaces = properties["networkProfile"]["networkInterfaces"].as_array();
    parts.insert(INTERFACES.to_owned(), interfaces.map(|all| digest(&all.len().into())));
    parts
}

/// What an upgrade would cost this VM, by what it shows.
pub fn mismatch(set: &Json, vm: &Json) -> Mismatch {
    let properties = &vm["properties"];
    let (wanted, has) = (asked_for(json::at(set, IMAGE)), asked_for(&properties["storageProfile"]["imageReference"]));
    // A model may name a gallery image, and the VM the version of it that it was built from.
    let definition = wanted.strip_suffix("/versions/latest").unwrap_or(&wanted);
    let has_image = has == wanted || has.strip_prefix(definition).is_some_and(|rest| rest.starts_with("/versions/"));
    let size = vm["sku"]["name"].as_str().or(properties["hardwareProfile"]["vmSize"].as_str());
    let has_size = is(&set["sku"]["name"], "Mix") || size.is_none_or(|size| is(&set["sku"]["name"], size));
    let is_dropped = |disk: &Json| {
        let is_in_model = json::items(profile(set), DATA_DISKS).iter().any(|kept| kept["lun"] == disk["lun"]);
        !is_in_model && !is(&disk["createOption"], "Attach")
    };
    let reference = &properties["storageProfile"]["imageReference"];
    let runs_it = pinned(reference, json::text(reference, "exactVersion")).is_some_and(|it| asked_for(&it) == wanted);
    match () {
        _ if !has_image && runs_it && has_size => Mismatch::Naming,
        _ if !has_image && !has.is_empty() && !wanted.is_empty() => Mismatch::OsDisk,
        _ if !has_size && json::at(set, OS_DISK)["diffDiskSettings"].is_object() => Mismatch::OsDisk,
        _ if !has_image || json::items(properties, DATA_DISKS).iter().any(is_dropped) => Mismatch::MayLoseDisk,
        _ if !has_size => Mismatch::Size,
        _ => Mismatch::None,
    }
}

/// The version that `latest` stood for counts, and the way it was asked for does not.
pub fn image(reference: &Json) -> Option<String> {
    let part = |name| match name {
        "version" => text(&reference["exactVersion"]).or_else(|| text(&reference[name])),
        _ => text(&reference[name]),
    };
    let parts: Vec<_> = IMAGE_MEMBERS.into_iter().filter_map(part).collect();
    (!parts.is_empty()).then(|| parts.join(":").to_lowercase())
}

pub fn stamp(time: &Json) -> Option<Stamp> {
    Some(Stamp(time.as_str()?.parse::<Timestamp>().ok()?.as_microsecond()))
}

pub fn digest(value: &Json) -> Digest {
    let [a, b, c, d, e, f, ..] = <[u8; 20]>::from(Sha1::digest(canonical(value).to_string()));
    // 48 bits stay exact in any program that handles the state's JSON.
    Digest(u64::from_be_bytes([0, 0, a, b, c, d, e, f]))
}

/// Evens out what means the same to Azure: ids in any case, and nothing, empty or off.
fn canonical(value: &Json) -> Json {
    let is_idle = |value: &Json| match value {
        Json::Null | Json::Bool(false) => true,
        Json::Bool(true) | Json::Number(_) => false,
        Json::String(text) => text.is_empty(),
        Json::Array(items) => items.is_empty(),
        Json::Object(members) => members.is_empty(),
    };
    match value {
        Json::String(text) if text.starts_with("/subscriptions/") => text.to_lowercase().into(),
        Json::Array(items) => items.iter().map(canonical).collect(),
        Json::Object(members) => members
            .iter()
            .map(|(name, member)| (name.clone(), canonical(member)))
            .filter(|(_, member)| !is_idle(member))
            .collect(),
        other => other.clone(),
    }
}

/// The image as it was asked for, so `latest` stays `latest`.
fn asked_for(reference: &Json) -> String {
    IMAGE_MEMBERS.iter().filter_map(|name| reference[name].as_str()).collect::<Vec<_>>().join(":").to_lowercase()
}

fn shown_of_extension(extension: &Json) -> Json {
    let properties = &extension["properties"];
    let handler = ["publisher", "type"].map(|name| json::text(properties, name).to_lowercase());
    // As text, so that a setting of false differs from none.
    let settings = properties["settings"]
        .as_object()
        .filter(|settings| !settings.is_empty())
        .map(|_| properties["settings"].to_string());
    json!([handler, properties["typeHandlerVersion"], properties["forceUpdateTag"].as_str().unwrap_or(""), settings])
}

fn disk_part(disk: &Json) -> String {
    format!("disk/{}", disk["lun"])
}
