//! What is particular to each ARM type. A type that is not listed here is stored as it is sent.
//!
//! Parents, references, in-use checks, ETags, paging and operations are the same for all, in `arm`.

pub(crate) mod disk;
mod load_balancer;
pub(crate) mod machine;
mod membership;
pub(crate) mod network;
mod standby_pool;
mod surroundings;

use serde_json::{Value, json};

pub(crate) use surroundings::has_accepted_terms;

use crate::arm::Call;
use crate::arm::references::Reference;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::json::{Json, fill};
use crate::message::{Request, Response};
use crate::scenario::Timing;
use crate::store::{Provisioning, Resource};
use crate::type_names::GROUP;
use crate::world::World;

/// One line a module.
const KINDS: &[&[&dyn Kind]] = &[
    &[&Shape { deletes: Some(|timing| timing.delete), ..Shape::named(GROUP) }],
    &[&crate::scale_sets::ScaleSet],
    disk::KINDS,
    load_balancer::KINDS,
    machine::KINDS,
    network::KINDS,
    standby_pool::KINDS,
    surroundings::KINDS,
];

/// Storage and Key Vault hosts end with this, and reach the emulator through its proxy.
pub(crate) const DATA_PLANE_DOMAIN: &str = "vmss.test";
/// The label between an account's name and the domain.
pub(crate) const DATA_PLANE_SERVICES: &[&str] = &["blob", "queue", "table", "file", "web", "dfs", "vault"];

/// How long an operation lasts, in emulated seconds.
pub(crate) type Lasts = fn(&Timing) -> u32;
pub(crate) const BRIEFLY: Lasts = |timing| timing.write;

/// The facts about a type that need no code. A `Shape` alone is a `Kind`.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub name: &'static str,
    /// Whether it needs a location, and is listed among its group's resources.
    pub located: bool,
    /// Whether it can be a parent without having been created, like `blobServices/default`.
    pub implicit: bool,
    pub etag: Etag,
    /// `None` if a write is synchronous.
    pub writes: Option<Lasts>,
    /// `None` if a delete is synchronous.
    pub deletes: Option<Lasts>,
    /// Its provisioning state while it is being created.
    pub creating: Provisioning,
    pub created_status: u16,
    /// The `Retry-After` of a write, or 0 for none.
    pub retry_after: u32,
    /// Paths that are stored and never returned.
    pub secrets: &'static [&'static str],
    /// Child collections that also appear, and can be written, under `properties`.
    pub embeds: &'static [&'static str],
    /// Read-only lists under `properties` of the resources of some type that use this one.
    pub back_references: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy)]
pub(crate) enum Etag {
    None,
    /// Compute's `"1"`, `"2"` and so on.
    Counter,
    /// Network's `W/"guid"`.
    Weak,
}

impl Shape {
    /// A type whose writes and deletes are synchronous.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            located: true,
            implicit: false,
            etag: Etag::None,
            writes: None,
            deletes: None,
            creating: Provisioning::Creating,
            created_status: 201,
            retry_after: 10,
            secrets: &[],
            embeds: &[],
            back_references: &[],
        }
    }

    /// A type whose writes and deletes are brief operations.
    pub const fn asynchronous(name: &'static str) -> Self {
        Self { writes: Some(BRIEFLY), deletes: Some(BRIEFLY), ..Self::named(name) }
    }

    /// A type of Microsoft.Network, which is recorded to say `Updating` from the start.
    pub const fn network(name: &'static str) -> Self {
        Self { etag: Etag::Weak, creating: Provisioning::Updating, retry_after: 3, ..Self::asynchronous(name) }
    }
}

/// What Azure computes or refuses for one type.
pub(crate) trait Kind: Sync {
    fn shape(&self) -> Shape;

    /// Checks a write and adds defaults. It may draw numbers from the world but change nothing else.
    fn admit(&self, _world: &mut World, _resource: &mut Resource, _prior: Option<&Resource>) -> Result {
        Ok(())
    }

    /// References that are not written as `{"id": …}`.
    fn references(&self, _body: &Value) -> Vec<Reference> {
        Vec::new()
    }

    fn after_write(&self, _world: &mut World, _id: &Id) {}

    /// Adds what is computed on each read.
    fn render(&self, _world: &World, _call: &Call, _resource: &Resource, _document: &mut Value) {}

    /// Answers `{id}/{name}` on an existing resource, with any method; `name` is in lower case.
    fn action(&self, _world: &mut World, _call: &Call, _id: &Id, _name: &str) -> Option<Result<Response>> {
        None
    }

    /// Answers a call to a resource or collection of this type in place of the general store.
    fn route(&self, _world: &mut World, _call: &Call) -> Option<Result<Response>> {
        None
    }

    /// Refuses a call to a resource of any type, as a lock does.
    fn guard(&self, _world: &World, _call: &Call) -> Result {
        Ok(())
    }

    /// Answers a request to a host under [`DATA_PLANE_DOMAIN`].
    fn data_plane(&self, _world: &mut World, _request: &Request) -> Option<Result<Response>> {
        None
    }

    /// The refusal to delete it while `user` refers to it.
    fn in_use(&self, id: &Id, user: &Id) -> Error {
        let message = format!("Resource {id} is in use by {user} and cannot be deleted.");
        if id.type_name().starts_with("Microsoft.Network/") {
            Error::new(400, "InUseResourceCannotBeDeleted", message)
        } else {
            Error::not_allowed(message)
        }
    }

    fn before_delete(&self, _world: &World, _resource: &Resource) -> Result {
        Ok(())
    }

    fn after_delete(&self, _world: &mut World, _resource: &Resource) {}
}

impl Kind for Shape {
    fn shape(&self) -> Shape {
        *self
    }
}

fn add_defaults(resource: &mut Resource, properties: Value) {
    fill(&mut resource.body, json!({"properties": properties}));
}

/// Sets a member once, and keeps it for the resource's life whatever later writes say.
fn keep(resource: &mut Resource, prior: Option<&Resource>, path: &str, first: impl FnOnce() -> String) {
    let kept = prior.and_then(|prior| prior.body.text(path)).map(String::from);
    resource.body.set(path, kept.unwrap_or_else(first));
}

fn keep_guid(world: &mut World, resource: &mut Resource, prior: Option<&Resource>) {
    keep(resource, prior, "properties.resourceGuid", || world.new_guid());
}

fn all() -> impl Iterator<Item = &'static dyn Kind> {
    KINDS.iter().copied().flatten().copied()
}

pub(crate) fn named(type_name: &str) -> Option<&'static dyn Kind> {
    all().find(|kind| kind.shape().name.eq_ignore_ascii_case(type_name))
}

pub(crate) fn of(id: &Id) -> &'static dyn Kind {
    const ANY: Shape = Shape::named("");
    named(&id.type_name()).unwrap_or(&ANY)
}

pub(crate) fn guard(world: &World, call: &Call) -> Result {
    all().try_for_each(|kind| kind.guard(world, call))
}

pub(crate) fn is_data_plane_host(host: &str) -> bool {
    let name = host.split(':').next().unwrap_or_default().to_lowercase();
    name.strip_suffix(DATA_PLANE_DOMAIN).is_some_and(|rest| rest.ends_with('.'))
}

pub(crate) fn data_plane(world: &mut World, request: &Request) -> Result<Response> {
    let answer = all().find_map(|kind| kind.data_plane(world, request));
    answer.unwrap_or_else(|| Err(Error::not_modelled(&request.method, &Id::new(request.path()))))
}
