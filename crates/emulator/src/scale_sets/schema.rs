//! Checks a scale set's JSON against the member names, types and enums of the REST specs 2024-11-01 and 2025-04-01.
//!
//! Like Azure, it reads names and enum values in any case and answers in the spec's spelling.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::arm::Call;
use crate::error::{Error, Result};

/// Each type's members. A member's type is a scalar, `[item]`, `{value}`, `one|of|these`, or a type. A `+` before
/// it marks a member that only the newer spec has.
static TYPES: LazyLock<BTreeMap<&str, BTreeMap<&str, &str>>> =
    LazyLock::new(|| serde_json::from_str(include_str!("members.json")).unwrap_or_default());

/// Which spec a call is held to. At any other API version, what is not known passes.
#[derive(Clone, Copy, PartialEq)]
enum Spec {
    Older,
    Newer,
    None,
}

/// Far above what Azure allows in any of a set's lists, and low enough to keep every check quick.
const MAX_ITEMS: usize = 256;

/// The call's body as the spec spells it.
pub(super) fn read(call: &Call, type_name: &str) -> Result<Value> {
    let spec = match call.api_version.as_str() {
        "2024-11-01" => Spec::Older,
        "2025-04-01" => Spec::Newer,
        _ => Spec::None,
    };
    conform(&call.body, type_name, "", spec)
}

fn conform(value: &Value, type_name: &str, member: &str, spec: Spec) -> Result<Value> {
    let inner = type_name.get(1..type_name.len().saturating_sub(1)).unwrap_or_default();
    let mismatch =
        || Error::bad_request(format!("Error converting the value of '{member}' to type '{type_name}'.")).at(member);
    match (value, type_name) {
        (Value::Null, _)
        | (_, "any")
        | (Value::Bool(_), "flag")
        | (Value::String(_), "text")
        | (Value::Number(_), "number") => Ok(value.clone()),
        (Value::Number(number), "integer") if number.is_i64() => Ok(value.clone()),
        (Value::Array(items), _) if items.len() > MAX_ITEMS => {
            Err(Error::invalid(member, format!("'{member}' has more than {MAX_ITEMS} items.")))
        }
        (Value::Array(items), _) if type_name.starts_with('[') => items
            .iter()
            .map(|item| if item.is_null() { Err(mismatch()) } else { conform(item, inner, member, spec) })
            .collect(),
        (Value::Object(entries), _) if type_name.starts_with('{') => {
            entries.iter().map(|(key, entry)| Ok((key.clone(), conform(entry, inner, member, spec)?))).collect()
        }
        (Value::String(text), _) if type_name.contains('|') && !type_name.starts_with('[') => {
            choice(text, type_name, member, spec)
        }
        (Value::Object(members), _) => object(members, type_name, TYPES.get(type_name).ok_or_else(mismatch)?, spec),
        _ => Err(mismatch()),
    }
}

fn choice(text: &str, allowed: &str, member: &str, spec: Spec) -> Result<Value> {
    let squeezed = text.replace(' ', "");
    match allowed.split('|').find(|choice| choice.replace(' ', "").eq_ignore_ascii_case(&squeezed)) {
        _ if text.is_empty() => Ok(Value::Null),
        Some(choice) => Ok(choice.into()),
        None if spec == Spec::None => Ok(text.into()),
        None => {
            let allowed = allowed.trim_end_matches('|').replace('|', ", ");
            Err(Error::invalid(
                member,
                format!("The value '{text}' of parameter '{member}' is not allowed. Allowed values are: {allowed}."),
            ))
        }
    }
}

fn object(members: &Map<String, Value>, type_name: &str, known: &BTreeMap<&str, &str>, spec: Spec) -> Result<Value> {
    let conformed =
        members.iter().map(|(name, value)| match known.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, newer)) if newer.starts_with('+') && spec == Spec::Older => Err(unknown_member(name, type_name)),
            Some((name, type_name)) => {
                Ok(((*name).to_owned(), conform(value, type_name.trim_start_matches('+'), name, spec)?))
            }
            None if spec != Spec::None => Err(unknown_member(name, type_name)),
            None => Ok((name.clone(), value.clone())),
        });
    conformed.collect()
}

pub(super) fn unknown_member(name: &str, type_name: &str) -> Error {
    Error::bad_request(format!("Could not find member '{name}' on object of type '{type_name}'.")).at(name)
}
