//! The request that builds a twin: the set's own arguments, with the extensions that others have given it.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use vmss_compute::{PROFILE, extensions, has_settings, is_health_type, json};
use vmss_model::{Memory, Resource, Value};
use vmss_rollout::{Label, Ledger, Model, Note, Policy, Portrait};

use crate::job::as_own_arguments;
use crate::plan::{Action, Change};
use crate::subject::Subject;

const UNSEEN_SET: &str = "Its scale set is not in the plan. Ten instances in Automatic mode stand in for it, which is \
    the worst case.";

const GLIMPSED_SET: &str = "Its scale set is not in the plan. The twin has that set's type, mode and count, and usual \
    values for the rest.";

/// Whether a set that has no health source is given one, to try that as advice.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    AsPlanned,
    Added,
}

/// `before` is the state that the changing resource starts from. `None` if there is no set yet.
pub(super) fn of(subject: &Subject, before: &Value, health: Health, notes: &mut Vec<String>) -> Option<Json> {
    let change = subject.change;
    let mut document = match subject.set {
        _ if change.is_set() => Some(body(change.resource, before)).filter(|_| !before.is_null())?,
        // Terraform deletes an extension before it changes the set, and does all else to it afterwards.
        Some(set) if set.action == Action::Nothing || change.action == Action::Delete => {
            body(set.resource, &set.before)
        }
        Some(set) => planned_body(set),
        None => {
            let ledger = subject.knowledge().map(|private| &private.history().ledger);
            let model = ledger.and_then(Ledger::model);
            notes.push(if model.is_some() { GLIMPSED_SET } else { UNSEEN_SET }.to_owned());
            model.map_or_else(unseen_set, |model| glimpsed_set(model, ledger.and_then(Ledger::portrait)))
        }
    };
    if json::at(&document, PROFILE).is_null() {
        return Some(document);
    }
    add_record(&mut document, subject);
    let mut all = extensions(&document).to_vec();
    let own = (!change.is_set()).then_some((change.resource, before));
    let others = subject.extensions.iter().filter(|_| !subject.is_on_new_set()).map(|it| (it.resource, &it.before));
    // azurerm's state of a set has the extension resources' too.
    all.retain(|it| change.is_set() || !is_named(it, name(&change.before)));
    for (resource, state) in own.into_iter().chain(others).filter(|(_, state)| !state.is_null()) {
        let mut extension = body(resource, state);
        extension["name"] = name(state).into();
        add(&mut all, extension);
    }

    let facts = subject.set.and_then(Change::knowledge).map(|private| &private.memory().facts);
    let ledger = subject.knowledge().map(|private| &private.history().ledger);
    let is_own =
        |other: &&str| own.is_some() && [before, &change.before].iter().any(|it| name(it).eq_ignore_ascii_case(other));
    let is_declared =
        |other: &&str| change.before.get("extension").items().iter().any(|it| name(it).eq_ignore_ascii_case(other));
    let unseen = ledger.into_iter().flat_map(Ledger::extensions).filter(|it| !is_own(it) && !is_declared(it));
    let mut unseen: Vec<&str> = unseen.filter(|name| !all.iter().any(|it| is_named(it, name))).collect();
    let has_source = json::at(&document, PROFILE)["networkProfile"]["healthProbe"].is_object()
        || all.iter().any(|it| is_health_type(json::text(it, "properties.type")));
    let is_brought =
        !change.is_set() && [&change.after, &change.before].iter().any(|it| is_health_type(it.get("type").text()));
    let has_unseen_source = needs_health_source(&document)
        || facts.is_some_and(|facts| facts.other_health_extension)
        || (facts.is_none() && ledger.and_then(Ledger::portrait).is_some_and(|it| it.has_health_source));
    if !has_source && !is_brought && (has_unseen_source || health == Health::Added) {
        // The plan knows only the names of others' extensions.
        unseen.sort_by_key(|name| name.contains("health"));
        let name = has_unseen_source.then(|| unseen.pop()).flatten().unwrap_or("standin-health");
        let mut extension = stand_in(name, "ApplicationHealthLinux");
        if !facts.is_some_and(|facts| facts.other_health_lacks_settings) {
            json::set(&mut extension, "properties.settings", health_settings());
        }
        add(&mut all, extension);
    }
    unseen.into_iter().for_each(|name| add(&mut all, stand_in(name, name)));
    if health == Health::Added {
        let is_idle = |it: &&mut Json| is_health_type(json::text(it, "properties.type")) && !has_settings(it);
        all.iter_mut().filter(is_idle).for_each(|it| json::set(it, "properties.settings", health_settings()));
    }
    let awaited =
        all.iter().flat_map(|it| json::items(it, "properties.provisionAfterExtensions")).filter_map(Json::as_str);
    let awaited: Vec<String> =
        awaited.chain(change.after.get("provision_after_extensions").texts()).map(str::to_owned).collect();
    awaited.iter().for_each(|name| add(&mut all, stand_in(name, name)));
    if !all.is_empty() {
        json::set(&mut document, &format!("{PROFILE}.extensionProfile.extensions"), all);
    }

    // State lacks a password that was imported.
    let login = &json::at(&document, PROFILE)["osProfile"];
    let takes_password = json::items(login, "linuxConfiguration.ssh.publicKeys").is_empty()
        || *json::at(login, "linuxConfiguration.disablePasswordAuthentication") == false;
    if login.is_object() && login["adminPassword"].is_null() && takes_password {
        json::set(&mut document, &format!("{PROFILE}.osProfile.adminPassword"), "Stand-in-Passw0rd");
    }
    Some(document)
}

/// What a health extension is given where it needs some settings, and it does not matter which.
pub(crate) fn health_settings() -> Json {
    json!({"port": 80, "protocol": "tcp"})
}

/// Leaves those that the set's health or another extension depends on.
pub(super) fn remove_extensions(set: &mut Json, names: &[&str]) {
    let mut all = extensions(set).to_vec();
    let awaited: Vec<Json> =
        all.iter().flat_map(|it| json::items(it, "properties.provisionAfterExtensions")).cloned().collect();
    let is_needed = |it: &Json| {
        is_health_type(json::text(it, "properties.type"))
            || awaited.iter().filter_map(Json::as_str).any(|name| is_named(it, name))
    };
    all.retain(|it| is_needed(it) || !names.iter().any(|name| is_named(it, name)));
    if all.len() < extensions(set).len() {
        json::set(set, &format!("{PROFILE}.extensionProfile.extensions"), all);
    }
}

/// Gives the set other secrets: those that only a new OS disk brings, or else its extensions'.
pub(super) fn replace_secrets(set: &mut Json, on_disk: bool) {
    if on_disk {
        let others = [("customData", "c3RhbmRpbg=="), ("adminPassword", "Other-stand-in-Passw0rd")];
        let mut others = others.into_iter().map(|(name, other)| (format!("{PROFILE}.osProfile.{name}"), other));
        if let Some((path, other)) = others.find(|(path, _)| json::at(set, path).is_string()) {
            json::set(set, &path, other);
        }
    } else if !extensions(set).is_empty() {
        let mut all = extensions(set).to_vec();
        let protected = all.iter_mut().filter(|it| it["properties"]["protectedSettings"].is_object());
        protected.for_each(|it| json::set(it, "properties.protectedSettings.standin", true));
        json::set(set, &format!("{PROFILE}.extensionProfile.extensions"), all);
    }
}

fn body(resource: &Resource, state: &Value) -> Json {
    resource.create_body(state, &resource.configuration_of(state, state, false).config)
}

fn planned_body(set: &Change) -> Json {
    let config = set.resource.configuration_of(&set.after, &set.before, set.is_new()).config;
    let mut planned = set.resource.plan(&Value::Null, &config, &Memory::default()).planned.into_known();
    set.resource.reveal(&mut planned, &Value::Null, &config);
    set.resource.create_body(&planned, &config)
}

/// Azure has accepted it, so if it needs a source and shows none, somebody else's extension is one.
fn needs_health_source(set: &Json) -> bool {
    json::text(set, "properties.upgradePolicy.mode") == "Rolling"
        || vmss_compute::repairs_instances(set)
        || vmss_compute::upgrades_os(set)
}

fn name(extension: &Value) -> &str {
    extension.get("name").text().trim()
}

fn is_named(extension: &Json, name: &str) -> bool {
    json::text(extension, "name").eq_ignore_ascii_case(name)
}

fn add(all: &mut Vec<Json>, extension: Json) {
    if !all.iter().any(|other| is_named(other, json::text(&extension, "name"))) {
        all.push(extension);
    }
}

fn stand_in(name: &str, kind: &str) -> Json {
    json!({"name": name, "properties": {"publisher": "Microsoft.ManagedServices", "type": kind, "typeHandlerVersion": "1.0"}})
}

/// A set of which the extension's own plan has seen this much.
fn glimpsed_set(model: &Model, portrait: Option<Portrait>) -> Json {
    let mut set = unseen_set();
    json::set(&mut set, "sku.capacity", model.count);
    json::set(&mut set, "properties.upgradePolicy.mode", format!("{:?}", model.mode));
    if portrait.as_ref().is_some_and(|portrait| !portrait.has_health_source) {
        json::remove(&mut set, vmss_compute::REPAIRS);
    }
    let zones = portrait.iter().flat_map(|portrait| &portrait.instances).filter_map(|it| it.zone.clone());
    json::set(&mut set, "zones", Vec::from_iter(BTreeSet::from_iter(zones)));
    if model.is_flexible {
        json::remove(&mut set, "properties.overprovision");
        json::set(&mut set, "properties.orchestrationMode", "Flexible");
        json::set(&mut set, "properties.platformFaultDomainCount", 1);
        json::set(&mut set, &format!("{PROFILE}.networkProfile.networkApiVersion"), "2020-11-01");
    } else {
        json::set(&mut set, "properties.singlePlacementGroup", false);
    }
    set
}

fn unseen_set() -> Json {
    let network =
        format!("/subscriptions/{}/resourceGroups/standin/providers/Microsoft.Network", vmss_emulator::SUBSCRIPTION_ID);
    let address = json!({"name": "standin", "properties": {"subnet": {"id": format!("{network}/virtualNetworks/standin/subnets/standin")}}});
    json!({
        "location": "westeurope",
        "sku": {"name": "Standard_D2s_v5", "capacity": 10},
        "properties": {
            "orchestrationMode": "Uniform", "overprovision": false, "upgradePolicy": {"mode": "Automatic"},
            "automaticRepairsPolicy": {"enabled": true, "gracePeriod": "PT90M"},
            "virtualMachineProfile": {
                "osProfile": {"computerNamePrefix": "standin", "adminUsername": "standin"},
                "storageProfile": {
                    "imageReference": {"publisher": "standin", "offer": "standin", "sku": "standin", "version": "1.0.0"},
                    "osDisk": {"createOption": "FromImage"},
                },
                "networkProfile": {"networkInterfaceConfigurations": [
                    {"name": "standin", "properties": {"primary": true, "ipConfigurations": [address]}},
                ]},
            },
        },
    })
}

/// The record is as the plan saw it. But an extension resource learns of its set's `rollout` block from there, and by its
/// apply the set has the block that is planned for it.
fn add_record(document: &mut Json, subject: &Subject) {
    let seen = subject.knowledge().and_then(|private| private.history().ledger.record());
    let mut record = seen.cloned().unwrap_or_default();
    if !subject.change.is_set() {
        let configured = |set: &Change| vmss_model::policy(&as_own_arguments(&set.after)).map(Policy::for_record);
        let planned = subject.change.planned.as_ref().filter(|it| it.promise().is_some() && !subject.is_on_new_set());
        let block = match (planned, subject.set) {
            (Some(planned), _) => planned.block_of_set(),
            (None, Some(set)) => configured(set),
            (None, None) => record.block_of_set(),
        };
        match block {
            Some(_) => record.0.entry(Label::SET).or_insert(Note { id: 1, ..Note::default() }).block = block,
            None => _ = record.0.remove(&Label::SET),
        }
    }
    let text = vmss_fleet::tag::text_for(record).unwrap_or_default();
    vmss_fleet::tag::put_in(document, &Json::Null, text.as_deref());
}
