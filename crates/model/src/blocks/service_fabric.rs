//! What Azure asks of a scale set that is a Service Fabric node type, which its extension shows.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::health::{self, REPAIRS};
use crate::block::Block;
use crate::diagnostic::Diagnostic;
use crate::forecast::title;
use crate::json;
use crate::rule::{Checked, Unknown, View};
use crate::value::Value;

const NEEDS_1_1: &str = "Automatic OS upgrades need version 1.1 or later of the Service Fabric extension. Set its \
    type_handler_version = \"1.1\".";
const NO_OVERPROVISIONING: &str = "Azure refuses to overprovision a scale set that has the Service Fabric extension. \
    Set overprovision = false on the scale set.";

/// What matters of a set's Service Fabric extension.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FabricNode {
    is_before_1_1: bool,
    /// `None` if the settings name no level that we know.
    durability: Option<Durability>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
enum Durability {
    Bronze,
    Silver,
    Gold,
}

impl FabricNode {
    /// From an extension's JSON, if it is Service Fabric's.
    pub(crate) fn of_live(extension: &Json) -> Option<FabricNode> {
        let text = |name| json::text(&extension["properties"], name);
        is_node(text("type")).then(|| FabricNode {
            is_before_1_1: is_before_1_1(text("typeHandlerVersion")),
            durability: Durability::of(&extension["properties"]["settings"]),
        })
    }
}

impl Durability {
    fn of(settings: &Json) -> Option<Durability> {
        match json::text(settings, "durabilityLevel").to_lowercase().as_str() {
            "bronze" => Some(Durability::Bronze),
            "silver" => Some(Durability::Silver),
            "gold" => Some(Durability::Gold),
            _ => None,
        }
    }

    fn of_text(settings: &str) -> Option<Durability> {
        Durability::of(&serde_json::from_str(settings).ok()?)
    }
}

/// Whether an extension of this type joins its instance to a cluster.
pub fn is_node(kind: &str) -> bool {
    ["ServiceFabricNode", "ServiceFabricLinuxNode"].iter().any(|node| node.eq_ignore_ascii_case(kind.trim()))
}

fn is_before_1_1(version: &str) -> bool {
    let mut numbers = version.trim().split('.').map(str::parse::<u64>);
    matches!((numbers.next(), numbers.next()), (Some(Ok(0)), _) | (Some(Ok(1)), None | Some(Ok(0))))
}

fn inline<'a>(set: &View<'a>) -> Result<Option<View<'a>>, Unknown> {
    for extension in set.items("extension")? {
        if is_node(extension.text("type")?) {
            return Ok(Some(extension));
        }
    }
    Ok(None)
}

/// The extension, where it is managed apart from the set.
fn elsewhere(set: &View) -> Option<FabricNode> {
    set.facts()?.other_fabric_node
}

fn is_node_type(set: &View) -> Result<bool, Unknown> {
    Ok(elsewhere(set).is_some() || inline(set)?.is_some())
}

/// Whether the cluster reports its nodes' health to an OS upgrade, which Microsoft documents for Silver and Gold.
pub(crate) fn supplies_health(set: &View) -> Result<bool, Unknown> {
    Ok(durability(set)? >= Some(Durability::Silver))
}

fn durability(set: &View) -> Result<Option<Durability>, Unknown> {
    Ok(match inline(set)? {
        Some(extension) => Durability::of_text(extension.text("settings")?),
        None => elsewhere(set).and_then(|node| node.durability),
    })
}

/// The rules of a Uniform or legacy set. `os_upgrades` is the path of its switch for automatic OS upgrades.
pub(crate) fn with_rules(set: Block, os_upgrades: &'static str) -> Block {
    // Azure's refusals are quoted in service-fabric-issues#1577 and service-fabric#618.
    set.rule(|c| c.error_if(c.flag("overprovision")? && is_node_type(c)?, "overprovision", NO_OVERPROVISIONING))
        .rule(move |c| {
            if !c.flag(os_upgrades)? {
                return Ok(());
            }
            let Some(extension) = inline(c)? else {
                let detail = format!("{NEEDS_1_1} It is managed apart from this scale set, so apply that first.");
                return c.error_if(elsewhere(c).is_some_and(|node| node.is_before_1_1), os_upgrades, detail);
            };
            extension.error_if(
                is_before_1_1(extension.text("type_handler_version")?),
                "type_handler_version",
                NEEDS_1_1,
            )
        })
        .rule(move |c| {
            // Whether a node type is stateless shows only in its cluster, so this cannot be an error.
            let is_bronze = c.flag(os_upgrades)? && durability(c)? == Some(Durability::Bronze);
            c.warn_if(
                is_bronze && c.changes(os_upgrades)? && !health::lacks_source(c, true)?,
                os_upgrades,
                "With Bronze durability, Azure allows automatic OS upgrades only on a stateless node type. For any \
                 other, raise durabilityLevel to Silver, in the cluster and in the extension's settings.",
            )
        })
        .rule(|c| {
            c.warn_if(
                c.has(REPAIRS) && c.flag(REPAIRS)? && is_node_type(c)?,
                "automatic_instance_repair",
                "Microsoft documents that a Service Fabric scale set cannot have automatic repairs. Turn them off.",
            )
        })
}

/// A rule on one extension. Microsoft's docs say that a lower level is not supported (azure-docs#96209).
pub(crate) fn durability_stays(c: &View) -> Checked {
    if !is_node(c.was("type").text()) {
        return Ok(());
    }
    let (old, new) = (Durability::of_text(c.was("settings").text()), Durability::of_text(c.text("settings")?));
    c.warn_if(
        new.is_some() && new < old,
        "settings",
        "Microsoft does not support lowering a node type's durabilityLevel, and doing so has left scale sets stuck. Add \
         a node type with the lower level, and move the services to it.",
    )
}

/// For an extension resource, given its scale set's JSON. The same apply may change the set first, so it only warns.
pub fn doubt_node(extension: &Value, set: &Json) -> Option<Diagnostic> {
    let upgrades_os = vmss_compute::upgrades_os(set);
    let clashes = [
        (*json::at(set, "properties.overprovision") == true, NO_OVERPROVISIONING),
        (upgrades_os && is_before_1_1(extension.get("type_handler_version").text()), NEEDS_1_1),
    ];
    let reasons: Vec<&str> = clashes.into_iter().filter_map(|(clashes, reason)| clashes.then_some(reason)).collect();
    let summary = format!("The change to {} would fail now", title(extension));
    (!reasons.is_empty()).then(|| Diagnostic::warning(summary, reasons.join("\n")))
}
