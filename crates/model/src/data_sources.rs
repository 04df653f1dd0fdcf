//! The data sources. The two for scale sets reuse the resources' tables.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value as Json, json};

use crate::block::{Block, fields, many, one};
use crate::blocks::{PROFILE, common, identity, network, placement, upgrade_policy};
use crate::field::{Field, Kind, flag, number, text, text_list, text_map, under};
use crate::format::{Format, squeeze};
use crate::formats::name;
use crate::json;
use crate::kinds::{Os, SetKind};
use crate::value::Value;
use crate::walk::decode::decode;

pub struct DataSource {
    pub name: &'static str,
    pub doc: &'static str,
    pub subject: Subject,
    pub block: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The set's JSON, with an `instances` array added whose members are named as the attributes.
    SetWithInstances,
    Set,
    /// What [`placement_in`] makes of the SKU list.
    Placement,
    /// Files in the working directory, and nothing in Azure.
    Adoption,
}

impl DataSource {
    pub fn decode(&self, json: &Json, config: &Value) -> Value {
        decode(&self.block, json, config)
    }
}

pub fn data_sources() -> &'static [DataSource] {
    static ALL: LazyLock<[DataSource; 4]> = LazyLock::new(|| [any_set(), flexible_set(), placement(), adoption()]);
    &*ALL
}

fn any_set() -> DataSource {
    let ours = fields![
        text("orchestration_mode", "`Uniform` or `Flexible`.").default("Uniform").at("properties.orchestrationMode"),
        upgrade_policy::mode("upgrade_mode"),
        upgrade_policy::named_policy(one(upgrade_policy::limits())),
        placement::zones(),
    ];
    let own = |field: Field| {
        let name = field.name;
        field.at(name)
    };
    let instance = [
        text("instance_id", "What Azure's actions know it by."),
        text("name", "Its name."),
        text("computer_name", "Its host name."),
        text("virtual_machine_id", "Azure's unique id of the VM."),
        text("zone", "Its availability zone."),
        flag("latest_model_applied", "True only if it is known to run the latest model."),
        text("model", "`current`, `stale` or, as Azure does not always show that of a Flexible set's VM, `unknown`.")
            .beyond_azurerm(),
        text("power_state", "Such as `running` or `deallocated`."),
        text("health", "`healthy`, `unhealthy`, `initializing` or `unknown`.").beyond_azurerm(),
        text("private_ip_address", "Its primary private address."),
        text_list("private_ip_addresses", "Every private address."),
        text("public_ip_address", "Its primary public address."),
        text_list("public_ip_addresses", "Every public address."),
    ];
    let instances = many(instance.map(own)).named("instances", "The instances.").at("instances");
    DataSource {
        name: "azurerm_virtual_machine_scale_set",
        doc: "A scale set of any kind, with its instances.",
        subject: Subject::SetWithInstances,
        block: set_with(fields![interfaces(), instances, ours.into_iter().map(Field::beyond_azurerm)]),
    }
}

fn flexible_set() -> DataSource {
    let mut interfaces = interfaces();
    if let Kind::Block(block) = &mut interfaces.kind {
        block.fields.retain(|field| field.is_primary() && !field.name.starts_with("auxiliary"));
        block.fields.iter_mut().for_each(|field| field.in_azurerm = true);
    }
    DataSource {
        name: "azurerm_orchestrated_virtual_machine_scale_set",
        doc: "A Flexible scale set's location, identity, network interfaces and mix of sizes.",
        subject: Subject::Set,
        block: set_with(vec![interfaces, crate::resources::flex::sku_profile().beyond_azurerm()]),
    }
}

fn interfaces() -> Field {
    under(PROFILE, network::interfaces(SetKind::Uniform(Os::Linux))).remove(0)
}

fn set_with(own: Vec<Field>) -> Block {
    let found = fields![common::location(), identity::any_kind(), own];
    one(fields![common::named(name::SEGMENT), found.into_iter().map(Field::computed), common::timeouts(&["read"])])
}

fn placement() -> DataSource {
    let counts = |name, doc| Field { kind: Kind::NumberList, ..number(name, doc) };
    let found = [
        text_list(
            "zones",
            "The zones that this subscription may use, for the size if one is given. Empty where there are none.",
        )
        .at("zones"),
        counts("fault_domain_counts", "The values of `platform_fault_domain_count` allowed without zones.")
            .at("regional"),
        counts(
            "zonal_fault_domain_counts",
            "The values allowed with zones in both orchestration modes. Empty where there are no zones.",
        )
        .at("zonal"),
    ];
    let all = fields![
        common::id(),
        text("location", "The Azure region.").required().format(Format::Location),
        text("size", "An instance size, such as `Standard_D2s_v5`."),
        found.map(Field::read_only),
        common::timeouts(&["read"]),
    ];
    DataSource {
        name: "vmss_placement",
        doc: "Where this subscription may place a scale set, read from Azure's SKU list.",
        subject: Subject::Placement,
        block: one(all.into_iter().map(Field::beyond_azurerm)),
    }
}

fn adoption() -> DataSource {
    let files =
        text_map("files", "For each module, by its key in `modules.json`, a file that `vmss adopt` wrote there.");
    DataSource {
        name: "vmss_adoption",
        doc: "Written by `vmss adopt`. It fails validation, and so every plan, while a downloaded module is back with azurerm.",
        subject: Subject::Adoption,
        block: one([files.required().beyond_azurerm()]),
    }
}

/// Reads `Microsoft.Compute/skus`. The error says why nothing can be placed there.
pub fn placement_in(skus: &[Json], location: &str, size: &str) -> Result<Json, String> {
    let here = |name: &Json| name.as_str().is_some_and(|name| squeeze(name) == squeeze(location));
    let of_type = |kind| {
        skus.iter().filter(move |sku| {
            json::text(sku, "resourceType") == kind && json::items(sku, "locations").iter().any(here)
        })
    };
    let restrictions =
        |sku, kind| json::items(sku, "restrictions").iter().filter(move |rule| json::text(rule, "type") == kind);
    let wanted = |sku: &&Json| size.trim().is_empty() || json::text(sku, "name").eq_ignore_ascii_case(size.trim());
    let usable: Vec<&Json> = of_type("virtualMachines")
        .filter(wanted)
        .filter(|sku| restrictions(sku, "Location").next().is_none())
        .collect();
    if usable.is_empty() {
        let what = if size.is_empty() { "no size".into() } else { format!("no size {size:?}") };
        return Err(format!(
            "Azure offers this subscription {what} in {location:?}. `az vm list-skus --location` shows what it does."
        ));
    }
    let mut zones = BTreeSet::new();
    for sku in usable {
        let barred: Vec<&Json> =
            restrictions(sku, "Zone").flat_map(|rule| json::items(rule, "restrictionInfo.zones")).collect();
        let offered = json::items(sku, "locationInfo")
            .iter()
            .filter(|info| here(&info["location"]))
            .flat_map(|info| json::items(info, "zones"));
        zones.extend(offered.filter(|zone| !barred.contains(zone)).filter_map(Json::as_str));
    }
    let most = of_type("availabilitySets")
        .filter(|sku| json::text(sku, "name") == "Aligned")
        .flat_map(|sku| json::items(sku, "capabilities"))
        .filter(|capability| json::text(capability, "name") == "MaximumPlatformFaultDomainCount")
        .find_map(|capability| json::text(capability, "value").parse::<u8>().ok());
    // The list has no zonal limit. Microsoft's docs give 1, and for Uniform sets in some regions also 5.
    let zonal: &[u8] = if zones.is_empty() { &[] } else { &[1] };
    Ok(json!({ "zones": zones, "regional": (1..=most.unwrap_or(1)).collect::<Vec<_>>(), "zonal": zonal }))
}
