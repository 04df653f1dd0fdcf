//! Terraform values: configurations, plans and states. Sets are lists and objects are maps.

mod reading;

use compact_str::CompactString;
use litemap::LiteMap;
use serde_json::Value as Json;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    /// The configuration will supply it, once another resource exists.
    Unknown,
    /// The configuration leaves it to Azure. Terraform sees this as unknown too.
    Computed,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Vec<Value>),
    /// A state has hundreds of short names, and these types hold an object's in one allocation.
    Map(LiteMap<CompactString, Value>),
}

pub(crate) static NULL: Value = Value::Null;

impl Value {
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        Value::of_members(members.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }

    /// Of two members with one name, the later counts.
    fn of_members(mut members: Vec<(CompactString, Value)>) -> Value {
        // Terraform sends them in order. `LiteMap` would sort others by insertion, which is slow for a long map.
        if !members.is_sorted_by(|(one, _), (next, _)| one < next) {
            members.reverse();
            members.sort_by(|(one, _), (other, _)| one.cmp(other));
            members.dedup_by(|(one, _), (other, _)| one == other);
        }
        Value::Map(LiteMap::from_sorted_store_unchecked(members))
    }

    /// A member of this object. Every member of an unknown is unknown.
    pub fn get(&self, name: &str) -> &Value {
        match self {
            // Names mostly differ in their first letter, which settles the comparison without a call of `memcmp`.
            Value::Map(members) => {
                let order = |key: &str| key.bytes().next().cmp(&name.bytes().next()).then_with(|| key.cmp(name));
                members.get_by(|key| order(key)).unwrap_or(&NULL)
            }
            Value::Unknown => self,
            _ => &NULL,
        }
    }

    /// Follows a dotted path, taking the first item of each block on the way.
    pub fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, name| value.first().get(name))
    }

    /// The first item of a block; anything that is not a list stands for itself.
    pub fn first(&self) -> &Value {
        match self {
            Value::List(items) => items.first().unwrap_or(&NULL),
            other => other,
        }
    }

    /// Sets the value at a dotted path. Does nothing if the attribute, or a block on the way, is absent.
    pub fn set(&mut self, path: &str, value: Value) {
        match (self, path.split_once('.')) {
            (Value::List(items), _) => {
                if let Some(first) = items.first_mut() {
                    first.set(path, value);
                }
            }
            (Value::Map(members), None) => {
                if let Some(slot) = members.get_mut(path) {
                    *slot = value;
                }
            }
            (Value::Map(members), Some((name, rest))) => {
                if let Some(inner) = members.get_mut(name) {
                    inner.set(rest, value);
                }
            }
            _ => {}
        }
    }

    /// Gives a member that was left to Azure the value that it is known to get.
    pub(crate) fn foretell(&mut self, name: &str, value: impl Into<Value>) {
        if *self.get(name) == Value::Computed {
            self.set(name, value.into());
        }
    }

    /// The items of a list, or a lone object as the one item of its block.
    pub fn items(&self) -> &[Value] {
        match self {
            Value::List(items) => items,
            Value::Map(_) => std::slice::from_ref(self),
            _ => &[],
        }
    }

    pub(crate) fn items_of(&mut self, name: &str) -> &mut [Value] {
        let Value::Map(members) = self else { return &mut [] };
        match members.get_mut(name) {
            Some(Value::List(items)) => items,
            Some(object @ Value::Map(_)) => std::slice::from_mut(object),
            _ => &mut [],
        }
    }

    /// The text, or `""`: state written by azurerm makes no difference between the two.
    pub fn text(&self) -> &str {
        match self {
            Value::Text(text) => text,
            _ => "",
        }
    }

    /// The non-empty strings of a list. Modules leave `null` and `""` in lists for "nothing".
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().map(Value::text).filter(|text| !text.is_empty())
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Value::Number(number) => Some(*number),
            _ => None,
        }
    }

    /// The number as a count; 0 if there is none.
    pub fn count(&self) -> usize {
        self.number().unwrap_or(0.0) as usize
    }

    pub fn is_true(&self) -> bool {
        *self == Value::Bool(true)
    }

    pub fn is_null(&self) -> bool {
        *self == Value::Null
    }

    /// Says nothing: null, left to Azure, or an empty string or collection.
    pub fn is_blank(&self) -> bool {
        match self {
            Value::Null | Value::Computed => true,
            Value::Text(text) => text.is_empty(),
            Value::List(items) => items.iter().all(|item| !matches!(item, Value::Map(_)) && item.is_blank()),
            Value::Map(members) => members.values().all(Value::is_null),
            _ => false,
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.is_blank() || *self == Value::Bool(false) || *self == Value::Number(0.0)
    }

    /// Whether any part waits for another resource.
    pub fn has_unknown(&self) -> bool {
        match self {
            Value::Unknown => true,
            Value::List(items) => items.iter().any(Value::has_unknown),
            Value::Map(members) => members.values().any(Value::has_unknown),
            _ => false,
        }
    }

    /// The value during apply, when whatever is still unknown is Azure's to choose.
    pub fn into_known(self) -> Value {
        match self {
            Value::Unknown | Value::Computed => Value::Null,
            Value::List(items) => Value::List(items.into_iter().map(Value::into_known).collect()),
            Value::Map(members) => {
                Value::Map(members.into_iter().map(|(name, value)| (name, value.into_known())).collect())
            }
            known => known,
        }
    }

    /// Unknowns become null.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Null | Value::Unknown | Value::Computed => Json::Null,
            Value::Bool(flag) => Json::Bool(*flag),
            Value::Number(number) => whole(*number).map_or_else(|| Json::from(*number), Json::from),
            Value::Text(text) => Json::String(text.clone()),
            Value::List(items) => items.iter().map(Value::to_json).collect(),
            Value::Map(members) => members.iter().map(|(name, value)| (name.as_str(), value.to_json())).collect(),
        }
    }
}

/// The number as an integer, if it is exactly one.
pub fn whole(number: f64) -> Option<i64> {
    const EXACT_UP_TO: f64 = (1u64 << 53) as f64;
    (number.fract() == 0.0 && number.abs() <= EXACT_UP_TO).then_some(number as i64)
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Value {
        match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => number.as_f64().map_or(Value::Null, Value::Number),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => items.iter().map(Value::from).collect(),
            Json::Object(members) => {
                Value::Map(members.iter().map(|(name, value)| (name.into(), value.into())).collect())
            }
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Value {
        Value::from(&json)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::Text(text)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::Bool(flag)
    }
}

impl From<i32> for Value {
    fn from(number: i32) -> Value {
        Value::Number(number.into())
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}
