//! PUT and PATCH for resources of any type, with the children that their documents embed.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Call, catalog, invalid_name, is_valid_name, references, resources};
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::{Json, merge};
use crate::kinds;
use crate::message::Response;
use crate::operations::Purpose;
use crate::store::{Provisioning, Resource};
use crate::world::World;

const MAX_EMBEDDED: usize = 3000;

pub(super) fn handle(world: &mut World, call: &Call) -> Result<Response> {
    let shape = kinds::of(&call.id).shape();
    let prior = check_writable(world, call)?;
    let mut body = call.body.clone();
    if call.method == "PATCH" {
        body = resources::existing(world, &call.id)?.body.clone();
        merge(&mut body, &call.body);
        body.copy("tags", &call.body, "tags");
    }
    let created = prior.is_none();
    let id = put(world, &call.id, body)?;
    let lasts = shape.writes.or(call.doom.as_ref().map(|_| kinds::BRIEFLY));
    let operation = lasts.map(|lasts| {
        if let Some(resource) = world.store.get_mut(&id) {
            resource.provisioning = if created { shape.creating } else { Provisioning::Updating };
        }
        let lasts = world.scenario.timing.of(if created { lasts } else { kinds::BRIEFLY });
        world.timed_operation(&id, Purpose::Write, lasts, call.doom.clone())
    });
    let resource = resources::existing(world, &id)?;
    let status = if created { shape.created_status } else { 200 };
    let response = resources::reply(call, status, resource, &resources::render(world, call, resource));
    Ok(match operation {
        Some(operation) => {
            world.announce(call, &operation, response, Some(shape.retry_after).filter(|seconds| *seconds > 0))
        }
        None => response,
    })
}

/// The checks that come before any write. Returns the resource if it exists.
pub(crate) fn check_writable<'a>(world: &'a World, call: &Call) -> Result<Option<&'a Resource>> {
    require(call.body.is_object(), || Error::new(400, "InvalidRequestContent", "The request has no content."))?;
    resources::require_parent(world, &call.id)?;
    let prior = world.store.get(&call.id);
    resources::check_etag(call, prior)?;
    let deleting =
        |id: &Id| world.store.get(id).is_some_and(|resource| resource.provisioning == Provisioning::Deleting);
    if let Some(group) = call.id.group().filter(deleting) {
        let message = format!(
            "The resource group '{}' is in deprovisioning state and cannot perform this operation.",
            group.name()
        );
        return Err(Error::new(409, "ResourceGroupBeingDeleted", message));
    }
    require(!deleting(&call.id), || Error::marked_for_deletion(&call.id))?;
    Ok(prior)
}

/// Stores a resource and its embedded children, or nothing if any is refused. Returns its id as stored.
pub(crate) fn put(world: &mut World, id: &Id, body: Value) -> Result<Id> {
    let id = canonical(world, id);
    let mut change = Change::default();
    change.stage(world, id.clone(), body)?;
    let written: BTreeSet<_> = change.written.iter().map(|resource| resource.id.key()).collect();
    let removed: BTreeSet<_> = change.removed.iter().map(Id::key).collect();
    for resource in &mut change.written {
        resource.uses = references::check(world, &resource.id, &resource.body, |target| {
            let key = target.key();
            if removed.contains(&key) { Some(false) } else { written.contains(&key).then_some(true) }
        })?;
    }
    for gone in &change.removed {
        references::check_unused(world, gone, |user| written.contains(&user.key()) || removed.contains(&user.key()))?;
        kinds::of(gone).before_delete(world, resources::existing(world, gone)?)?;
    }
    for gone in &change.removed {
        resources::remove(world, gone);
    }
    let ids: Vec<_> = change.written.iter().map(|resource| resource.id.clone()).collect();
    change.written.into_iter().for_each(|resource| world.store.insert(resource));
    for id in &ids {
        kinds::of(id).after_write(world, id);
    }
    Ok(id)
}

#[derive(Default)]
struct Change {
    written: Vec<Resource>,
    removed: Vec<Id>,
}

impl Change {
    fn stage(&mut self, world: &mut World, id: Id, mut body: Value) -> Result {
        let kind = kinds::of(&id);
        let shape = kind.shape();
        let prior = world.store.get(&id).cloned();
        normalise(&id, &mut body, prior.as_ref())?;
        for (member, _) in shape.back_references {
            body.unset(&format!("properties.{member}"));
        }
        let mut resource = match &prior {
            Some(prior) => Resource { body, version: prior.version + 1, ..prior.clone() },
            None => Resource::new(id.clone(), body),
        };
        if prior.is_none() && kinds::of(&id.parent()).shape().embeds.contains(&id.pop().name()) {
            // Children are listed in the order they were added; azurerm compares them by position.
            resource.memo.set("position", world.counters.reserve("position", 1));
        }
        kind.admit(world, &mut resource, prior.as_ref())?;
        let embedded: Vec<_> =
            shape.embeds.iter().map(|name| (*name, resource.body.unset(&format!("properties.{name}")))).collect();
        self.written.push(resource);
        // A collection that is left out stays as it is.
        for (collection, children) in embedded {
            if let Some(Value::Array(children)) = children {
                self.stage_children(world, &id, collection, children)?;
            }
        }
        Ok(())
    }

    fn stage_children(&mut self, world: &mut World, parent: &Id, collection: &str, children: Vec<Value>) -> Result {
        require(children.len() <= MAX_EMBEDDED, || {
            Error::invalid(collection, format!("At most {MAX_EMBEDDED} {collection} are allowed."))
        })?;
        let mut kept = BTreeSet::new();
        for child in children {
            let name = child.text("name").ok_or_else(|| Error::missing(&format!("{collection}.name")))?;
            require(is_valid_name(name), || invalid_name(name))?;
            let id = canonical(world, &parent.child(collection, name));
            require(kept.insert(id.key()), || {
                Error::new(
                    400,
                    "DuplicateResourceName",
                    format!("Resource {parent} has two child resources with the same name ({name})."),
                )
            })?;
            self.stage(world, id.clone(), child)?;
            if let Some(staged) = self.written.iter_mut().rfind(|resource| resource.id == id) {
                staged.memo.set("position", world.counters.reserve("position", 1));
            }
        }
        let stored = world.store.children(parent, collection);
        self.removed.extend(stored.filter(|child| !kept.contains(&child.id.key())).map(|child| child.id.clone()));
        Ok(())
    }
}

/// Drops what ARM computes, and checks the location and tags.
pub(crate) fn normalise(id: &Id, body: &mut Value, prior: Option<&Resource>) -> Result {
    for computed in ["id", "name", "type", "etag", "properties.provisioningState"] {
        body.unset(computed);
    }
    let before = prior.and_then(|prior| prior.body.text("location"));
    match (body.text("location").map(catalog::location_name), before) {
        (Some(place), _) if !place.chars().all(|letter| letter.is_ascii_alphanumeric()) => {
            return Err(Error::new(
                400,
                "LocationNotAvailableForResourceType",
                format!("The provided location '{place}' is not available."),
            ));
        }
        (Some(place), Some(before)) if place != before => {
            let message = format!(
                "The resource '{}' already exists in location '{before}'. A resource with the same name cannot be created in location '{place}'.",
                id.name()
            );
            return Err(Error::new(409, "InvalidResourceLocation", message));
        }
        (Some(place), _) => body.set("location", place),
        (None, Some(before)) => body.set("location", before),
        (None, None) => {
            let needs_one = kinds::named(&id.type_name()).is_some_and(|kind| kind.shape().located)
                && (id.is_top_level() || id.has_type(crate::type_names::GROUP));
            require(!needs_one, || {
                Error::new(400, "LocationRequired", "The location property is required for this definition.")
            })?;
        }
    }
    check_tags(body.at("tags"))?;
    if !body.at("properties").is_object() {
        body.set("properties", json!({}));
    }
    Ok(())
}

/// The limits are those of Microsoft's tag docs.
pub(crate) fn check_tags(tags: &Value) -> Result {
    let invalid = |message: String| Error::new(400, "InvalidTag", message);
    require(tags.is_null() || tags.as_object().is_some_and(|tags| tags.len() <= 50), || {
        invalid("Tags must be an object of at most 50 members.".into())
    })?;
    for (name, value) in tags.as_object().into_iter().flatten() {
        require(name.chars().count() <= 512 && value.as_str().is_some_and(|text| text.chars().count() <= 256), || {
            invalid(format!("Tag '{name}' must have a name of at most 512 characters and a text of at most 256."))
        })?;
        // Azure's own `hidden-link:` tags hold resource ids.
        require(name.starts_with("hidden-") || !name.contains(['<', '>', '%', '&', '\\', '?', '/']), || {
            Error::new(400, "InvalidTagNameCharacters", format!("The tag name '{name}' has one of < > % & \\ ? /."))
        })?;
    }
    Ok(())
}

/// The id as Azure spells it: an existing resource keeps its spelling, and so do its parents and type.
pub(crate) fn canonical(world: &World, id: &Id) -> Id {
    if let Some(resource) = world.store.get(id) {
        return resource.id.clone();
    }
    let parent = id.parent();
    let spelled = world.store.get(&parent).map_or(&parent, |parent| &parent.id);
    let type_name = kinds::named(&id.type_name()).map_or_else(|| id.type_name(), |kind| kind.shape().name.to_owned());
    let collection = type_name.rsplit('/').next().unwrap_or_default();
    if id.segments().len() == parent.segments().len() + 2 {
        spelled.child(collection, id.name())
    } else {
        Id::new(&format!("{spelled}/providers/{type_name}/{}", id.name()))
    }
}
