//! What azurerm might replace or reimage for if it were handed a resource now.
//!
//! This is not a list of known dangers. Every change that is not applied yet counts, and so does every difference of
//! spelling or order that this provider overlooks, but for the few that azurerm is tested to overlook too.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::block::{Block, Nesting};
use crate::diagnostic::list;
use crate::effect::Effect;
use crate::field::{Field, Kind, Leniency, Presence, Role};
use crate::format::Format;
use crate::memory::Memory;
use crate::path::Path;
use crate::resource::{Family, Resource};
use crate::value::Value;
use crate::walk::pairs::each_pair;
use crate::walk::plan::given;

/// Where Azure has another spelling or order than state, which follows the configuration.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AzuresSpelling {
    /// Of the JSON that it was worked out from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    etag: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    by_path: BTreeMap<String, Vec<String>>,
}

/// An attribute's texts, or the keys of a block's items in their order.
struct Spelled<'a> {
    path: Path,
    field: &'a Field,
    texts: Vec<String>,
}

impl AzuresSpelling {
    pub(crate) fn is_unknown(&self) -> bool {
        *self == AzuresSpelling::default()
    }

    /// It costs a second decoding, so it is kept for as long as neither Azure nor an apply has changed anything.
    pub fn renew(&mut self, resource: &Resource, live: &Json, state: &Value) {
        let etag = live["etag"].as_str().map(str::to_owned);
        if etag.is_some() && etag == self.etag {
            return;
        }
        let (ours, azures) = (spellings(&resource.block, state), resource.decode(live, &Value::Null));
        // azurerm has its own way to spell an id, whatever Azure returns.
        let is_news = |(key, theirs): &(String, Spelled)| {
            let is_comparable = |own: &Spelled| !own.texts.is_empty() && !theirs.texts.is_empty();
            !matches!(theirs.field.format, Format::Id(_))
                && ours.get(key).is_some_and(|own| is_comparable(own) && own.texts != theirs.texts)
        };
        let by_path = spellings(&resource.block, &azures).into_iter().filter(is_news).map(|(key, it)| (key, it.texts));
        *self = AzuresSpelling { etag, by_path: by_path.collect() };
    }

    pub fn expire(&mut self) {
        self.etag = None;
    }
}

impl Resource {
    /// Each with the edit that makes leaving safe. Whatever is unknown in `config` is passed over.
    pub fn hazards_of_leaving(&self, state: &Value, memory: &Memory, config: &Value) -> Vec<String> {
        // azurerm drops the version of a write-only secret, so its going is no change.
        let mut known_to_azurerm = state.clone();
        each_pair(&self.block, &mut known_to_azurerm, config, |block, _, item, _| {
            let versions = block
                .fields
                .iter()
                .filter_map(|it| if let Role::WriteOnly { version, .. } = it.role { Some(version) } else { None });
            versions.for_each(|version| item.set(version, Value::Null));
        });
        let changes = self.plan(&known_to_azurerm, config, memory).changes;
        let is_harmless = |path: &Path| {
            let is_count =
                matches!(self.family, Family::ScaleSet(kind) if self.argument_at(path) == kind.capacity_path());
            is_count || path.head() == "tags"
        };
        let pending = changes.iter().filter(|it| !it.unknown && (!it.local || it.effect == Effect::Replace));
        let pending = list(pending.map(|change| &change.path).filter(|path| !is_harmless(path)), "and");
        let mut found = Vec::from_iter((!pending.is_empty()).then(|| {
            format!("the change to {pending} is not applied yet, and azurerm might replace or reimage for it. Apply it with vmss first, or revert it.")
        }));

        let held = spellings(&self.block, state);
        for (key, written) in spellings(&self.block, config) {
            let Some(azures) = memory.azures_spelling.by_path.get(&key).or(held.get(&key).map(|it| &it.texts)) else {
                continue;
            };
            let is_changed = changes.iter().any(|it| {
                it.path.overlaps(&written.path)
                    && (it.path == written.path || it.unknown || written.field.block().is_some())
            });
            found.extend(written.advice(azures).filter(|_| !is_changed));
        }
        found
    }
}

impl Spelled<'_> {
    fn advice(&self, azures: &[String]) -> Option<String> {
        const RISK: &str = "That is the same to vmss, but azurerm might replace or reimage for it.";
        let (path, quoted) =
            (&self.path, |texts: &[String]| texts.iter().map(|it| format!("{it:?}")).collect::<Vec<_>>().join(", "));
        if self.field.block().is_some() {
            let shared = |these: &[String], those: &[String]| {
                these.iter().filter(|it| those.contains(it)).cloned().collect::<Vec<_>>()
            };
            let (order, may_be_left_out) = (shared(azures, &self.texts), matches!(self.field.leniency, Leniency::Any));
            let (what, fix) = match (self.texts.is_empty(), azures.is_empty()) {
                (true, false) if !may_be_left_out => {
                    ("is left out, and Azure has it", "Write it as `terraform state show` has it".to_owned())
                }
                (false, true) => ("says nothing, and Azure does not have it", "Remove it".to_owned()),
                _ if order != shared(&self.texts, azures) => {
                    ("is in another order than in Azure", format!("Use the order {}", quoted(&order)))
                }
                _ => return None,
            };
            return Some(format!("the block {path} {what}. {RISK} {fix}."));
        }
        let fix = match self.field.sensitive || self.field.secret {
            true => "Give it with the blanks and line ends that it was applied with".to_owned(),
            false => format!("Write it as {}", quoted(azures)),
        };
        let (ours, theirs) = (self.field.spelling_in_azurerm(&self.texts), self.field.spelling_in_azurerm(azures));
        (ours != theirs).then(|| {
            format!(
                "{path} is spelled otherwise than in Azure. {RISK} {fix}, or add {} to ignore_changes.",
                path.head()
            )
        })
    }
}

impl Field {
    fn spelling_in_azurerm(&self, texts: &[String]) -> Vec<String> {
        let spell = |text: &String| match self.format {
            Format::Location => text.replace(' ', "").to_lowercase(),
            _ => self.leniency.apply(text),
        };
        let mut texts: Vec<String> = texts.iter().map(spell).collect();
        if matches!(self.kind, Kind::TextSet) {
            texts.sort();
            texts.dedup();
        }
        texts
    }
}

/// By a path that is the same for every spelling.
fn spellings<'a>(block: &'a Block, value: &Value) -> BTreeMap<String, Spelled<'a>> {
    let mut all = BTreeMap::new();
    collect(block, value, (&Path::default(), ""), &mut all);
    all
}

fn collect<'a>(block: &'a Block, item: &Value, (at, key): (&Path, &str), all: &mut BTreeMap<String, Spelled<'a>>) {
    // Of the arguments that Azure never hears of, azurerm minds only those that make up the id.
    let is_minded = |field: &&Field| {
        field.presence != Presence::ReadOnly && (field.wire.is_some() || field.effect == Some(Effect::Replace))
    };
    let given = given(block, item);
    for field in block.primary().filter(is_minded) {
        let value = given(field);
        // Most arguments are not set, and making their paths would be most of the work.
        if field.block().is_none() && value.is_blank() {
            continue;
        }
        let (path, key) = (at.name(field.name), format!("{key}.{}", field.name));
        let texts = match (field.block(), &*value) {
            (Some(inner), _) if *value != Value::Unknown => {
                let mut labels = Vec::new();
                for (index, item) in value.items().iter().enumerate() {
                    let label = label(inner, item).unwrap_or(index.to_string());
                    collect(inner, item, (&inner.item_path(&path, item, index), &format!("{key}[{label}]")), all);
                    labels.push(label);
                }
                if inner.nesting == Nesting::Set {
                    labels.sort();
                }
                labels
            }
            _ if value.has_unknown() || matches!(field.format, Format::JsonObject) => continue,
            (_, Value::Text(text)) => vec![text.clone()],
            (_, Value::Number(_)) => vec![value.to_json().to_string()],
            (_, Value::List(_)) => value.texts().map(str::to_owned).collect(),
            _ => continue,
        };
        all.insert(key, Spelled { path, field, texts });
    }
}

/// The same for every spelling of an item's key.
fn label(block: &Block, item: &Value) -> Option<String> {
    let part = |name: &&str| match item.get(name) {
        Value::Text(text) => Some(block.field(name)?.format.key(text).into_owned()),
        number => number.number().map(|number| number.to_string()),
    };
    Some(block.key.iter().map(part).collect::<Option<Vec<_>>>()?.join(" ")).filter(|label| !label.is_empty())
}
