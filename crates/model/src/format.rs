//! What a field accepts, and which spellings of it mean the same.

use std::borrow::Cow;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value as Json;

use crate::diagnostic::list;
use crate::formats::{duration, id};
use crate::value::{Value, whole};

#[derive(Clone, Copy)]
pub enum Format {
    Any,
    /// Any text, which Azure may return in another letter case.
    Caseless,
    Location,
    OneOf(&'static [&'static str]),
    /// A whole number, bounds included.
    Range(i64, i64),
    /// An ISO 8601 duration, in minutes, bounds included.
    Minutes(u64, u64),
    Duration,
    /// The id of a resource of this type, such as `Microsoft.Network/virtualNetworks/subnets`.
    Id(&'static str),
    JsonObject,
    Base64,
    Custom(&'static Custom),
}

pub struct Custom {
    /// Completes "It must be …".
    pub says: &'static str,
    pub(crate) accepts: fn(&Value) -> bool,
    pub(crate) spelling: Spelling,
}

#[derive(Clone, Copy)]
pub(crate) enum Spelling {
    Exact,
    Caseless,
    /// Texts are the same when this makes them equal, and Azure is sent the result.
    Tidied(fn(&str) -> String),
    /// Texts are the same when this makes them equal.
    Keyed(fn(&str) -> String),
}

impl Format {
    pub fn accepts(&self, value: &Value) -> bool {
        let text = value.text().trim();
        match *self {
            Format::Any | Format::Caseless => true,
            Format::Location => {
                !text.is_empty() && squeeze(text).chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
            }
            Format::OneOf(allowed) => allowed.iter().any(|name| squeeze(name) == squeeze(text)),
            Format::Range(low, high) => value.number().and_then(whole).is_some_and(|n| (low..=high).contains(&n)),
            Format::Minutes(low, high) => duration::iso(text)
                .is_some_and(|time| (Duration::from_secs(low * 60)..=Duration::from_secs(high * 60)).contains(&time)),
            Format::Duration => duration::iso(text).is_some(),
            Format::Id(kind) => id::kind_of(text).is_some_and(|found| found.eq_ignore_ascii_case(kind)),
            Format::JsonObject => {
                serde_json::from_str::<Json>(text).is_ok_and(|json| json.is_object() || json.is_null())
            }
            Format::Base64 => BASE64.decode(unwrapped(text)).is_ok(),
            Format::Custom(custom) => (custom.accepts)(value),
        }
    }

    /// Completes "It must be …". It never holds the value, which may be a secret.
    pub fn describe(&self) -> Option<String> {
        Some(match *self {
            Format::Any | Format::Caseless => return None,
            Format::Location => "a location's name, such as `westeurope` or `West Europe`".into(),
            Format::OneOf(allowed) => list(allowed.iter().map(|name| format!("`{name}`")), "or"),
            Format::Range(low, high) if high >= i32::MAX.into() => {
                format!("a whole number from {low} up to 2147483647")
            }
            Format::Range(low, high) => format!("a whole number from {low} to {high}"),
            Format::Minutes(low, high) => format!("an ISO 8601 duration from `PT{low}M` to `PT{high}M`"),
            Format::Duration => "an ISO 8601 duration of up to a year, such as `PT30S` or `PT1H`".into(),
            Format::Id(kind) => format!("the id of a `{kind}` resource"),
            Format::JsonObject => "a JSON object at most 128 levels deep, as `jsonencode({ … })` gives".into(),
            Format::Base64 => "base64, as `base64encode(…)` gives".into(),
            Format::Custom(custom) => custom.says.into(),
        })
    }

    pub(crate) fn same(&self, a: &str, b: &str) -> bool {
        a == b || self.key(a) == self.key(b)
    }

    /// Equal for all spellings of one value.
    pub(crate) fn key<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match *self {
            Format::Any | Format::Range(..) | Format::Custom(Custom { spelling: Spelling::Exact, .. }) => text.into(),
            Format::Caseless | Format::Id(_) | Format::Custom(Custom { spelling: Spelling::Caseless, .. }) => {
                text.trim().to_lowercase().into()
            }
            Format::Location | Format::OneOf(_) => squeeze(text).into(),
            Format::Minutes(..) | Format::Duration => {
                duration::iso(text).map_or(text.into(), |time| time.as_millis().to_string().into())
            }
            Format::JsonObject => match serde_json::from_str::<Json>(text) {
                // Modules write `jsonencode(var.settings)`, which may be null.
                Ok(Json::Null) => "".into(),
                Ok(Json::Object(members)) if members.is_empty() => "".into(),
                Ok(json) => Value::from(json).to_json().to_string().into(),
                Err(_) => text.into(),
            },
            Format::Base64 => unwrapped(text).into(),
            Format::Custom(Custom { spelling: Spelling::Tidied(key) | Spelling::Keyed(key), .. }) => key(text).into(),
        }
    }

    /// The spelling that state holds: rules compare it exactly, and azurerm expects it.
    pub(crate) fn for_state(&self, text: &str) -> String {
        match *self {
            Format::Location => squeeze(text),
            Format::OneOf(allowed) => {
                let exact = allowed.iter().find(|name| **name == text);
                let found = exact.or_else(|| allowed.iter().find(|name| squeeze(name) == squeeze(text)));
                found.map_or(text, |name| name).to_owned()
            }
            _ => text.to_owned(),
        }
    }

    /// The spelling that Azure is sent.
    pub(crate) fn for_azure(&self, text: &str) -> String {
        match *self {
            Format::Any | Format::Custom(Custom { spelling: Spelling::Exact, .. }) => text.to_owned(),
            Format::Minutes(..) | Format::Duration => text.trim().to_uppercase(),
            Format::Base64 => unwrapped(text),
            Format::Custom(Custom { spelling: Spelling::Tidied(tidy), .. }) => tidy(text),
            _ => self.for_state(text.trim()),
        }
    }
}

pub(crate) fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect()
}

/// `West Europe` and `westeurope` alike.
pub fn squeeze(text: &str) -> String {
    unwrapped(text).to_lowercase()
}
