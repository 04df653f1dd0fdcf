//! ARM JSON as a value, read in the light of the prior one: its spelling, order and secrets stay.

use serde_json::Value as Json;

use super::plan::mirror_former_names;
use crate::block::{Block, Nesting};
use crate::field::{Field, Kind, Presence};
use crate::json;
use crate::value::{NULL, Value};

/// `prior` is null for an item that state does not hold. A member of the wrong type counts as missing.
pub(crate) fn decode(block: &Block, body: &Json, prior: &Value) -> Value {
    let mut item = Value::object(block.fields.iter().map(|field| {
        let before = prior.get(field.name);
        let Some(path) = &field.wire else { return (field.name, local(field, before)) };
        if !prior.is_null() && is_unclaimed(block, field, before) {
            return (field.name, before.clone());
        }
        let raw = json::get(body, path);
        let translated = field.codec.map(|codec| (codec.decode)(raw));
        let wire = translated.as_ref().unwrap_or(raw);
        let value = match field.block() {
            Some(inner) => decode_items(inner, wire, before, prior.is_null()),
            None if field.secret && wire.is_null() => before.clone(),
            None => decode_attribute(field, wire, before),
        };
        (field.name, value)
    }));
    block.settle.iter().for_each(|settle| settle(&mut item, prior, body));
    mirror_former_names(block, &mut item, prior);
    item
}

/// What azurerm has no argument for may have been set by other means, and adoption must not undo that.
/// Such a property is ours only while the configuration sets it.
fn is_unclaimed(block: &Block, field: &Field, prior: &Value) -> bool {
    let unset = || field.block().map_or(field.meaning(prior).is_null(), |inner| inner.is_idle(prior.items()));
    !field.in_azurerm && field.presence == Presence::Optional && unset() && block.aliases(field).next().is_none()
}

fn local(field: &Field, prior: &Value) -> Value {
    match field.block() {
        Some(block) if prior.is_null() && field.is_primary() => block.holding(Vec::new()),
        _ => prior.clone(),
    }
}

fn decode_attribute(field: &Field, wire: &Json, prior: &Value) -> Value {
    let strings = |items: &[Json]| items.iter().filter_map(Json::as_str).collect();
    let found = match (&field.kind, wire) {
        (Kind::Text, Json::String(text)) => field.format.for_state(text).into(),
        (Kind::Bool, Json::Bool(_)) | (Kind::Number, Json::Number(_)) | (Kind::NumberList, Json::Array(_)) => {
            wire.into()
        }
        (Kind::TextList | Kind::TextSet, Json::Array(items)) => strings(items),
        (Kind::TextMap, Json::Object(members)) => {
            Value::object(members.iter().filter_map(|(name, text)| Some((name.as_str(), text.as_str()?.into()))))
        }
        _ => Value::Null,
    };
    match field.presence {
        Presence::ReadOnly if found.is_null() || found == field.unset_as => zero(field),
        Presence::ReadOnly if prior.is_null() => found,
        Presence::Required if found.is_null() && matches!(field.kind, Kind::Bool) => {
            field.meaning(&found).is_true().into()
        }
        // State always holds defaults: azurerm would plan a change for a missing one.
        _ if field.same(&found, prior) && (!prior.is_null() || field.default.is_null()) => prior.clone(),
        Presence::Optional if found.is_blank() => field.default.clone(),
        _ => found,
    }
}

/// Expressions over computed attributes expect an empty value, as azurerm gives, and fail on null.
fn zero(field: &Field) -> Value {
    match field.kind {
        _ if !field.default.is_null() => field.default.clone(),
        Kind::Text => "".into(),
        Kind::Bool => false.into(),
        Kind::Number => 0.into(),
        Kind::TextMap => Value::object([]),
        Kind::TextList | Kind::TextSet | Kind::NumberList | Kind::Block(_) => Value::List(Vec::new()),
    }
}

fn decode_items(block: &Block, wire: &Json, prior: &Value, importing: bool) -> Value {
    let priors = prior.items();
    let bodies = match wire {
        Json::Array(bodies) if block.repeated => bodies.as_slice(),
        Json::Object(_) if !block.repeated => std::slice::from_ref(wire),
        _ => &[],
    };
    let mut placed = Vec::new();
    for (index, body) in bodies.iter().filter(|body| body.is_object()).enumerate() {
        let position = block.position(&key_of(block, body), index, priors).or_else(|| unkeyed(block, priors, index));
        if position.is_some() || importing || !block.shared {
            let before = position.and_then(|position| priors.get(position));
            placed.push((position.unwrap_or(usize::MAX), decode(block, body, before.unwrap_or(&NULL))));
        }
    }
    placed.sort_by_key(|(position, _)| *position);
    let mut items: Vec<Value> = placed.into_iter().map(|(_, item)| item).collect();
    if items.is_empty() != priors.is_empty() && block.is_idle(&items) && block.is_idle(priors) {
        items = priors.to_vec();
    } else if !block.repeated && block.nesting == Nesting::List && !items.is_empty() {
        // Azure takes only the first, so the rest are the configuration's own affair.
        items.extend(priors.iter().skip(1).cloned());
    }
    block.holding(items)
}

fn key_of(block: &Block, body: &Json) -> Value {
    let keys =
        Block { fields: block.key.iter().filter_map(|name| block.field(name)).cloned().collect(), ..Block::default() };
    decode(&keys, body, &NULL)
}

/// A planned item whose key was left to Azure is known by its position.
fn unkeyed(block: &Block, priors: &[Value], index: usize) -> Option<usize> {
    let prior = priors.get(index)?;
    block.key.iter().all(|name| prior.get(name).is_blank()).then_some(index)
}
