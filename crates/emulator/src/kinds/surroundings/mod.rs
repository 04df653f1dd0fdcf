//! What real configurations put beside a scale set. `docs/emulator-surroundings.md` lists each kind's evidence.

mod authorization;
mod compute;
mod gateways;
mod key_vault;
mod marketplace;
mod monitor;
mod roles;
mod security_groups;
mod storage;
mod storage_endpoints;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub(crate) use marketplace::has_accepted_terms;

use super::{Kind, Shape};
use crate::error::{Error, Result};
use crate::id::Id;
use crate::message::Request;
use crate::store::Resource;
use crate::world::World;

pub(super) const KINDS: &[&dyn Kind] = &[
    &authorization::Assignment,
    &authorization::Identity,
    &authorization::Lock,
    &compute::AVAILABILITY_SET,
    &compute::PROXIMITY_GROUP,
    &compute::Gallery,
    &compute::Holder::APPLICATION,
    &compute::Holder::DEFINITION,
    &compute::Holder::HOST_GROUP,
    &compute::Holder::RESERVATION_GROUP,
    &compute::Host,
    &compute::Image,
    &compute::Reservation,
    &compute::Version("Microsoft.Compute/galleries/applications/versions"),
    &compute::Version("Microsoft.Compute/galleries/images/versions"),
    &gateways::ApplicationGateway,
    &gateways::CERTIFICATE,
    &gateways::NatGateway,
    &gateways::POOL,
    &gateways::Prefix,
    &gateways::ROUTE_TABLE,
    &key_vault::AccessPolicies,
    &key_vault::DeletedVault,
    &key_vault::Vault,
    &marketplace::Agreement,
    &marketplace::Signature::CANCEL,
    &marketplace::Signature::SIGN,
    &marketplace::Terms,
    &monitor::Autoscale,
    &monitor::Diagnostics,
    &monitor::METRIC_ALERT,
    &monitor::Workspace,
    &roles::Definition,
    &security_groups::ApplicationGroup,
    &security_groups::Group,
    &security_groups::Rule,
    &storage::Account,
    &storage::Container,
    &storage::Service(storage::BLOB_SERVICE),
    &storage::Service("Microsoft.Storage/storageAccounts/fileServices"),
    &storage::Service("Microsoft.Storage/storageAccounts/queueServices"),
    &storage::Service("Microsoft.Storage/storageAccounts/tableServices"),
];

/// A synchronous type that answers 200 to a create too.
const fn always_200(name: &'static str) -> Shape {
    Shape { created_status: 200, ..Shape::named(name) }
}

/// The resource of a type whose names are unique across subscriptions, because they are host names.
fn globally_named<'a>(world: &'a World, type_name: &str, name: &str) -> Option<&'a Resource> {
    let mut all = world.store.of_type(type_name, &Id::new("/subscriptions"));
    all.find(|resource| resource.id.name().eq_ignore_ascii_case(name))
}

/// ARM's refusal to delete a resource whose children are resources in their own right.
fn require_no_children(world: &World, id: &Id, collections: &[&str]) -> Result {
    let Some(child) = collections.iter().find_map(|name| world.store.children(id, name).next()) else {
        return Ok(());
    };
    let message = format!(
        "Cannot delete resource while nested resources exist. Some existing nested resource IDs include: '{}'.",
        child.id
    );
    Err(Error::new(409, "CannotDeleteResource", message))
}

/// A key of 64 bytes in base64 that is made from the emulator's own, so that it is never stored.
fn shared_key(world: &World, id: &Id, name: &str) -> String {
    STANDARD.encode(crate::digest(&format!("{} {} {name}", world.key, id.key())))
}

/// The first two labels of a data plane request's host, such as `logs` and `blob`.
fn account_and_service(request: &Request) -> Option<(&str, &str)> {
    let mut labels = request.header("host")?.split('.');
    labels.next().zip(labels.next())
}
