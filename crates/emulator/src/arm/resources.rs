//! Reading, listing and deleting resources of any type, as ARM does for all of them.

use serde_json::{Value, json};

use super::{Call, references, write};
use crate::error::{Error, Result, require};
use crate::id::{Id, guid};
use crate::json::Json;
use crate::kinds::{self, Etag};
use crate::message::{Delivery, Response};
use crate::operations::{POLL_DELAY, Purpose};
use crate::scale_sets;
use crate::store::{Provisioning, Resource};
use crate::world::World;

/// A list of back references stops here, so that a read costs no more in a huge store.
const MAX_BACK_REFERENCES: usize = 1000;

pub(crate) fn handle(world: &mut World, call: &Call) -> Result<Response> {
    let owner = if call.id.is_collection() { call.id.pop() } else { call.id.clone() };
    let answer = kinds::of(&call.id).route(world, call).or_else(|| {
        let is_action = call.id.is_collection() && world.store.get(&owner).is_some();
        is_action.then(|| kinds::of(&owner).action(world, call, &owner, &call.id.name().to_lowercase()))?
    });
    if let Some(answer) = answer {
        return answer;
    }
    match (call.method, call.id.is_collection()) {
        ("GET", true) => list(world, call),
        ("GET", false) => get(world, call),
        ("HEAD", false) => existing(world, &call.id).map(|_| Response::empty(204)),
        ("PUT" | "PATCH", false) => write::handle(world, call),
        ("DELETE", false) => delete(world, call),
        ("POST", true) if owner.is_top_level() => existing(world, &owner).and(Err(call.not_modelled())),
        _ => Err(call.not_modelled()),
    }
}

pub(crate) fn require_group(world: &World, id: &Id) -> Result {
    match id.group() {
        Some(group) if world.store.get(&group).is_none() => Err(Error::new(
            404,
            "ResourceGroupNotFound",
            format!("Resource group '{}' could not be found.", group.name()),
        )),
        _ => Ok(()),
    }
}

pub(crate) fn existing<'a>(world: &'a World, id: &Id) -> Result<&'a Resource> {
    world.store.get(id).ok_or_else(|| require_group(world, id).err().unwrap_or_else(|| Error::not_found(id)))
}

/// Checks what holds a resource or collection. Outside groups, parents are not resources.
pub(crate) fn require_parent(world: &World, id: &Id) -> Result {
    let parent = id.parent();
    require(parent.group().is_none() || world.contains(parent.as_str()) || kinds::of(&parent).shape().implicit, || {
        let message = format!(
            "Can not perform requested operation on nested resource. Parent resource '{}' not found.",
            parent.name()
        );
        Error::new(404, "ParentResourceNotFound", message)
    })
}

/// The location of a resource, or of the top-level one that it is a part of.
pub(crate) fn location<'a>(world: &'a World, id: &Id) -> Option<&'a str> {
    world.store.get(&id.top_level())?.body.text("location")
}

fn get(world: &mut World, call: &Call) -> Result<Response> {
    // azurerm waits for a delete by reading the resource until it is gone.
    if let Some(operation) = world.store.get(&call.id).and_then(|resource| resource.operation.clone()) {
        world.hurry(call, &operation);
    }
    let resource = existing(world, &call.id)?;
    Ok(reply(call, 200, resource, &render(world, call, resource)))
}

/// A resource's document with its ETag header.
pub(crate) fn reply(call: &Call, status: u16, resource: &Resource, document: &Value) -> Response {
    let mut response = Response::json(status, document);
    if call.method == "GET" && !call.own_clock && resource.provisioning == Provisioning::Deleting {
        response.delivery = Delivery::After(POLL_DELAY);
    }
    match etag(resource).filter(|_| call.has_etag_header()) {
        Some(etag) => response.with_header("etag", etag),
        None => response,
    }
}

/// A type that has no ETag ignores conditions on one.
pub(crate) fn check_etag(call: &Call, resource: Option<&Resource>) -> Result {
    match kinds::of(&call.id).shape().etag {
        Etag::None => Ok(()),
        _ => call.check_etag(resource.and_then(etag).as_deref()),
    }
}

fn etag(resource: &Resource) -> Option<String> {
    match kinds::of(&resource.id).shape().etag {
        Etag::None => None,
        Etag::Counter => Some(format!("\"{}\"", resource.version)),
        Etag::Weak => Some(format!("W/\"{}\"", guid(format_args!("{}{}", resource.id.key(), resource.version)))),
    }
}

fn list(world: &World, call: &Call) -> Result<Response> {
    let (type_name, scope) = (call.id.type_name(), call.id.parent());
    // An unknown route under Compute or Network is more likely a view than an empty collection.
    let is_core =
        ["microsoft.compute/", "microsoft.network/"].iter().any(|core| type_name.to_lowercase().starts_with(core));
    let mut found = world.store.of_type(&type_name, &scope).peekable();
    let is_view =
        is_core && type_name.matches('/').count() > 1 && kinds::named(&type_name).is_none() && found.peek().is_none();
    require_parent(world, &call.id)?;
    require(!is_view, || call.not_modelled())?;
    Ok(call.page(world, found.map(|resource| (resource.id.key(), resource)), |resource| render(world, call, resource)))
}

/// The document that clients see.
pub(crate) fn render(world: &World, call: &Call, resource: &Resource) -> Value {
    let (id, mut document) = (&resource.id, resource.body.clone());
    let kind = kinds::of(id);
    let shape = kind.shape();
    document.set("id", id);
    document.set("name", id.name());
    document.set("type", id.type_name());
    document.set("properties.provisioningState", resource.provisioning);
    if let Some(etag) = etag(resource) {
        document.set("etag", etag);
    }
    hide_secrets(&mut document);
    for secret in shape.secrets {
        document.unset(secret);
    }
    for collection in shape.embeds {
        let mut children: Vec<_> = world.store.children(id, collection).collect();
        children.sort_by_key(|child| child.memo.integer("position"));
        let children = children.into_iter().map(|child| {
            let mut child = render(world, call, child);
            if resource.operation.is_some() {
                child.set("properties.provisioningState", resource.provisioning);
            }
            child
        });
        document.set(&format!("properties.{collection}"), children.collect::<Vec<_>>());
    }
    for (member, type_name) in shape.back_references {
        let users = world.store.users(id).flat_map(|user| match *type_name {
            _ if user.id.has_type(type_name) => vec![user.id.clone()],
            crate::type_names::IP_CONFIGURATION => scale_sets::ip_configurations_using(world, &user.id, id),
            _ => Vec::new(),
        });
        let users: Vec<_> = users.take(MAX_BACK_REFERENCES).map(|user| json!({"id": user})).collect();
        if !users.is_empty() {
            document.set(&format!("properties.{member}"), users);
        }
    }
    kind.render(world, call, resource, &mut document);
    document
}

/// Compute's secrets stay hidden on every type, in any spelling and at any depth.
fn hide_secrets(value: &mut Value) {
    const SECRETS: [&str; 3] = ["adminPassword", "customData", "protectedSettings"];
    match value {
        Value::Array(items) => items.iter_mut().for_each(hide_secrets),
        Value::Object(members) => members.retain(|name, member| {
            if !matches!(name.as_str(), "tags" | "settings") {
                hide_secrets(member);
            }
            !SECRETS.iter().any(|secret| secret.eq_ignore_ascii_case(name))
        }),
        _ => {}
    }
}

fn delete(world: &mut World, call: &Call) -> Result<Response> {
    let id = &call.id;
    let kind = kinds::of(id);
    let is_group = id.has_type(crate::type_names::GROUP);
    let Some(resource) = world.store.get(id) else {
        return require_group(world, id).map(|()| Response::empty(204));
    };
    check_etag(call, Some(resource))?;
    references::check_unused(world, id, |_| false)?;
    kind.before_delete(world, resource)?;
    let Some(lasts) = kind.shape().deletes.or(call.doom.as_ref().map(|_| kinds::BRIEFLY)) else {
        remove(world, id);
        return Ok(Response::empty(200));
    };
    let operation = world.timed_operation(id, Purpose::Delete, world.scenario.timing.of(lasts), call.doom.clone());
    Ok(world.announce(call, &operation, Response::empty(202), Some(if is_group { 15 } else { 10 })))
}

/// Takes a resource and all beneath it out of the world, with no checks.
pub(crate) fn remove(world: &mut World, id: &Id) {
    for resource in world.store.remove(id) {
        kinds::of(&resource.id).after_delete(world, &resource);
    }
}
