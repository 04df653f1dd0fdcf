//! What real configurations put beside a scale set.
//!
//! Each line has what the REST specification, Microsoft's docs or a public report gives, and then what is assumed. Error
//! codes and wording, and which writes are long-running, are assumed throughout.
//!
//! - Network security group, rule. The six default rules; the subnets and interfaces that use it; priorities of 100 to
//!   4096.
//! - Application security group. `resourceGuid`.
//! - NAT gateway, route table. Their subnets. Assumed: an idle timeout of 4 minutes.
//! - Public IP prefix. `ipPrefix`; its addresses; lengths of 28 to 31 and 124 to 127. Assumed: lengths of 21 to 27 too;
//!   ranges that route nowhere.
//! - Load balancer NAT pool, NAT rule. Ids, and the frontend and pool that list them. Assumed: forwarding defaults.
//! - Application gateway. An id for each part; the instances in a pool; a certificate's data is never returned.
//!   Assumed: nor is its password; always `Running`.
//! - Managed identity. `principalId`, `clientId`, `tenantId`.
//! - Role assignment. `scope`; one for each principal, role and scope. Assumed: any principal exists, as a service
//!   principal.
//! - Role definition. The names and ids of 22 built-in roles. Assumed: any other role id exists while it is assigned.
//! - Lock. `CanNotDelete` and `ReadOnly` are enforced and inherited; a lock inside a group stops its delete.
//! - Autoscale setting. One for each target. Assumed: the target must exist.
//! - Metric alert rule. A create answers 200. Assumed: it fires only by a scenario's `[[alert]]`.
//! - Proximity placement group, availability set. Their members.
//! - Capacity reservation and its group. `reservationId`; the group's list; a group must be empty to go.
//! - Dedicated host and its group. `hostId`; the group's list; a group must be empty to go.
//! - Disk. `diskState`, `managedBy`; it cannot shrink; an OS disk grows, and any disk changes its keys, only while its
//!   VM is deallocated; an ephemeral one is a 404. Assumed: 30 GB if no size is given.
//! - Disk encryption set. `encryptionType`, which its disks take; a disk with a platform key cannot name a set.
//!   Assumed: one customer key by default; a disk that asks for the other type is refused, as azurerm#10588 suggests.
//! - Image. `hyperVGeneration`. Assumed: `V1` by default; its source can be deleted.
//! - Gallery, image, application, their versions. `uniqueName`, `publishedDate`; children go before their parent.
//!   Assumed: target regions come back as display names.
//! - Marketplace agreement. Read, accept, sign and cancel. Assumed: every plan has terms.
//! - Storage account. Endpoints, keys, service properties; the rules for its name, which is unique. Assumed: every kind
//!   of account has every endpoint.
//! - Container. The rules for its name. Assumed: the same one through ARM and the blob endpoint, which takes a token or
//!   the shared key signature that azurerm sends.
//! - Key vault. `vaultUri`; access policies; soft delete, recovery, purge and purge protection. Assumed: a deleted
//!   vault never expires.
//! - Log Analytics workspace. `customerId`, shared keys. Assumed: 30 days of retention; a delete is final.
//! - Diagnostic setting. Assumed: its workspace or account must exist; any category is accepted.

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
