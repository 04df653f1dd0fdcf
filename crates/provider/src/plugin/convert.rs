//! Between protobuf's messages and the model's types.

use vmss_model::data_sources::{DataSource, data_sources};
use vmss_model::{Address, Block, Diagnostic, Path, Resource, Value};

use super::{messages as wire, msgpack};
use crate::{Action, Private, Stored, actions};

/// ARM takes 4 MB in a request, and the longest list that anyone brings names a set's 1,000 instances.
const MAX_BYTES: usize = 8 << 20;
const MAX_ITEMS: usize = 2_000;
const MAX_VALUES: usize = 100_000;

pub fn resource(name: &str) -> Result<&'static Resource, Diagnostic> {
    vmss_model::resource(name).ok_or_else(|| not_served(name))
}

pub fn data_source(name: &str) -> Result<&'static DataSource, Diagnostic> {
    data_sources().iter().find(|source| source.name == name).ok_or_else(|| not_served(name))
}

pub fn action(name: &str) -> Result<&'static Action, Diagnostic> {
    actions().iter().find(|action| action.name == name).ok_or_else(|| not_served(name))
}

fn not_served(name: &str) -> Diagnostic {
    Diagnostic::error(
        format!("The vmss provider does not serve {name}"),
        "It serves scale sets, their extensions and standby pools, and VMs.",
    )
}

pub fn untyped(dynamic: Option<&wire::Dynamic>) -> Result<Value, Diagnostic> {
    match dynamic {
        Some(dynamic) if !dynamic.json.is_empty() => from_json(&dynamic.json),
        Some(dynamic) => within_limits(&dynamic.msgpack, msgpack::decode),
        None => Ok(Value::Null),
    }
}

pub fn value(block: &Block, dynamic: Option<&wire::Dynamic>) -> Result<Value, Diagnostic> {
    block.conform(untyped(dynamic)?).map_err(unreadable)
}

pub fn stored(resource: &Resource, state: Option<&wire::Dynamic>, private: &[u8]) -> Result<Stored, Diagnostic> {
    beside(resource, value(&resource.block, state)?, private)
}

/// A state with the private data that was stored beside it.
pub fn beside(resource: &Resource, state: Value, private: &[u8]) -> Result<Stored, Diagnostic> {
    let private =
        Private::open(private, resource, &state).map_err(|why| Diagnostic::error("The state cannot be used", why))?;
    Ok(Stored { state, private })
}

/// A state as it was saved, by any release of azurerm since 2.0 or of ours.
pub fn upgraded(resource: &Resource, version: i64, raw: Option<&wire::RawState>) -> Result<Value, Diagnostic> {
    let refused = |why| Err(Diagnostic::error(format!("The state of this {} cannot be used", resource.name), why));
    match raw.filter(|raw| !raw.json.is_empty()) {
        _ if version > resource.state_version => {
            refused("A newer provider wrote it. Upgrade vmss, or leave this resource with that provider.")
        }
        None => refused("It is in Terraform 0.11's format. Run `terraform apply -refresh-only` with azurerm first."),
        Some(raw) => resource.upgrade(from_json(&raw.json)?).map_err(unreadable),
    }
}

pub fn from_json(bytes: &[u8]) -> Result<Value, Diagnostic> {
    within_limits(bytes, |bytes| serde_json::from_slice(bytes).map_err(|error| error.to_string()))
}

fn within_limits(bytes: &[u8], decode: impl Fn(&[u8]) -> Result<Value, String>) -> Result<Value, Diagnostic> {
    let too_large = || {
        let detail = format!(
            "One resource may have {} MiB, {MAX_VALUES} values, and {MAX_ITEMS} items in a list or map, \
             which is more than Azure takes. Look for a runaway dynamic block or file.",
            MAX_BYTES >> 20
        );
        Diagnostic::error("The resource is too large", detail)
    };
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    let value = decode(bytes).map_err(unreadable)?;
    if size(&value).is_some_and(|values| values <= MAX_VALUES) { Ok(value) } else { Err(too_large()) }
}

/// How many values it is made of, unless some collection in it is too long.
fn size(value: &Value) -> Option<usize> {
    let inner: Option<usize> = match value {
        Value::List(items) if items.len() <= MAX_ITEMS => items.iter().map(size).sum(),
        Value::Map(members) if members.len() <= MAX_ITEMS => members.values().map(size).sum(),
        Value::List(_) | Value::Map(_) => None,
        _ => Some(0),
    };
    Some(inner? + 1)
}

fn unreadable(why: String) -> Diagnostic {
    Diagnostic::error(
        "Terraform sent a value that does not fit the schema",
        format!("The state or configuration is damaged: {why}."),
    )
}

pub fn dynamic(value: &Value) -> Option<wire::Dynamic> {
    Some(wire::Dynamic { msgpack: msgpack::encode(value), json: Vec::new() })
}

pub fn identity(state: &Value) -> Option<wire::Identity> {
    Some(crate::identity::of(state))
        .filter(|identity| !identity.is_null())
        .map(|identity| wire::Identity { value: dynamic(&identity) })
}

pub fn diagnostics(all: impl IntoIterator<Item = Diagnostic>) -> Vec<wire::Diagnostic> {
    let convert = |said: Diagnostic| wire::Diagnostic {
        severity: if said.is_error() { 1 } else { 2 },
        path: Some(path(&said.path)).filter(|path| !path.steps.is_empty()),
        summary: said.summary,
        detail: said.detail,
    };
    all.into_iter().map(convert).collect()
}

pub fn path(path: &Path) -> wire::Path {
    let step = |address| match address {
        Address::Name(name) => wire::Step { name: Some(name.into()), index: None },
        Address::Index(index) => wire::Step { name: None, index: Some(index as i64) },
    };
    wire::Path { steps: path.address().into_iter().map(step).collect() }
}
