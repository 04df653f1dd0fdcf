//! What is particular to VMs: their disks and addresses, and scale set membership.

use std::collections::HashMap;

use serde_json::{Value as Json, json};
use vmss_arm::{Client, Context, Error, Request, ResourceId};
use vmss_model::machine::{ADDRESSES, SCALE_SET};
use vmss_model::{Diagnostic, Effect, Value, json, membership};

use super::Transition;
use super::update::Written;
use super::write::{Attempt, Failure, attempt};
use crate::addresses;
use crate::private::Leftover;
use crate::target::{Target, failed};

const DISK_API: &str = "2023-04-02";
const OS_DISK: &str = "properties.storageProfile.osDisk";
const DISK_ARGUMENTS: [&str; 2] = ["os_disk.disk_size_gb", "os_disk.disk_encryption_set_id"];

/// The VM's own JSON may lag behind its disk, and while it is deallocated lacks the size and type.
pub(crate) async fn with_disk_facts(target: &Target<'_>, mut vm: Json) -> Result<Json, Error> {
    let Some(disk) = os_disk(&vm) else { return Ok(vm) };
    let Some(disk) = target.client().get(&target.ctx, &disk.at(DISK_API)).await? else { return Ok(vm) };
    let facts = [
        ("diskSizeGB", "properties.diskSizeGB"),
        ("managedDisk.storageAccountType", "sku.name"),
        ("managedDisk.diskEncryptionSet.id", "properties.encryption.diskEncryptionSetId"),
    ];
    for (ours, theirs) in facts.into_iter().filter(|(_, theirs)| !json::at(&disk, theirs).is_null()) {
        json::set(&mut vm, &format!("{OS_DISK}.{ours}"), json::at(&disk, theirs).clone());
    }
    Ok(vm)
}

/// An ephemeral disk has an id but is no resource.
fn os_disk(vm: &Json) -> Option<ResourceId> {
    let disk = json::at(vm, OS_DISK);
    ResourceId::parse(json::text(disk, "managedDisk.id")).ok().filter(|_| disk["diffDiskSettings"].is_null())
}

pub(crate) async fn add_addresses(target: &Target<'_>, state: &mut Value) -> Result<(), Error> {
    let interfaces =
        vmss_fleet::interfaces(target.client(), &target.ctx, state.get("network_interface_ids").texts().collect())
            .await?;
    let found = addresses::of(target.client(), &target.ctx, &interfaces, &HashMap::new()).await?;
    ADDRESSES.into_iter().for_each(|name| state.set(name, (&found[name]).into()));
    Ok(())
}

/// Refuses a join, move or leave that Azure would, before anything changes. A set not made yet passes.
pub(super) async fn check_membership(
    client: &Client,
    ctx: &Context,
    prior: &Value,
    planned: &Value,
) -> Result<(), Diagnostic> {
    let [old, new] = [prior, planned].map(|vm| ResourceId::parse(vm.get(SCALE_SET).text()).ok());
    if old == new || planned.get(SCALE_SET).has_unknown() {
        return Ok(());
    }
    for (set, joining) in [(old, false), (new, true)] {
        let Some(set) = set else { continue };
        let Some(live) = vmss_fleet::read_set(client, ctx, &set).await.map_err(|error| failed("read", &set, error))?
        else {
            continue;
        };
        let refusal = if joining {
            membership::refuse_joining(planned, !prior.is_null(), &live)
        } else {
            membership::refuse_leaving(&live)
        };
        refusal.map_or(Ok(()), Err)?;
    }
    Ok(())
}

pub(super) async fn update<'a>(
    target: &Target<'_>,
    transition: &'a Transition<'_>,
    leftover: &mut Option<Leftover>,
) -> Written<'a> {
    let mut written = match change(target, transition, leftover).await {
        Ok(attempt) => attempt.written(target),
        Err(error) => Written { accepted: None, diagnostics: vec![error] },
    };
    written.diagnostics.extend(target.start_again(leftover).await.err());
    written
}

async fn change<'a>(
    target: &Target<'_>,
    transition: &'a Transition<'_>,
    leftover: &mut Option<Leftover>,
) -> Result<Attempt<'a>, Diagnostic> {
    let (prior, planned) = (&transition.prior.state, &transition.planned);
    let failed = |why| target.failed("update", why);
    check_membership(target.client(), &target.ctx, prior, planned).await?;
    if !transition.between(prior, planned).changes().iter().any(|change| change.effect == Effect::Deallocate) {
        let attempt = write_all(target, transition, None).await.map_err(failed)?;
        // Azure resizes a running VM only within the hardware that it is on.
        let needs_stop = |error: &Error| error.message().contains("not available in the current hardware cluster");
        if !attempt.azures_error().is_some_and(needs_stop) {
            return Ok(attempt);
        }
    }
    let disk = disk_patch(target, transition).await.map_err(failed)?;
    target.stop(leftover).await?;
    write_all(target, transition, disk).await.map_err(failed)
}

async fn disk_patch(target: &Target<'_>, transition: &Transition<'_>) -> Result<Option<Request>, Failure> {
    let prior = &transition.prior.state;
    if transition.partly(prior, &DISK_ARGUMENTS) == *prior {
        return Ok(None);
    }
    let disk = ResourceId::parse(prior.at("os_disk.id").text())?;
    let [size, keys] = DISK_ARGUMENTS.map(|path| transition.planned.at(path));
    let mut body = json!({ "properties": { "diskSizeGB": size.to_json() } });
    if keys != prior.at(DISK_ARGUMENTS[1]) {
        json::set(&mut body, "properties.encryption", encryption(target, keys.text()).await?);
    }
    Ok(Some(Request::patch(disk.at(DISK_API), body)))
}

/// A disk must name the same type of encryption as its encryption set, which may be double.
async fn encryption(target: &Target<'_>, set: &str) -> Result<Json, Failure> {
    if set.is_empty() {
        return Ok(json!({ "type": "EncryptionAtRestWithPlatformKey", "diskEncryptionSetId": null }));
    }
    let live = target.client().get(&target.ctx, &ResourceId::parse(set)?.at(DISK_API)).await?.unwrap_or_default();
    let kind = live["properties"]["encryptionType"].as_str().unwrap_or("EncryptionAtRestWithCustomerKey");
    Ok(json!({ "type": kind, "diskEncryptionSetId": set }))
}

/// First the changes that need a request of their own, then the VM's.
async fn write_all<'a>(
    target: &Target<'_>,
    transition: &'a Transition<'_>,
    disk: Option<Request>,
) -> Result<Attempt<'a>, Failure> {
    let planned = &transition.planned;
    if let Some(disk) = disk {
        target.client().complete(&target.ctx, disk).await?;
    }
    let mut state = transition.partly(&transition.prior.state, &DISK_ARGUMENTS);
    // Azure documents a move between sets as a detach and then an attach.
    let [old, new] = [&state, planned].map(|vm| vm.get(SCALE_SET).text().to_lowercase());
    if !old.is_empty() && !new.is_empty() && old != new {
        let member = state.clone();
        state.set(SCALE_SET, Value::Null);
        attempt(target, transition.between(&member, &state)).await.result?;
    }
    Ok(attempt(target, transition.between(&state, planned)).await)
}

pub(super) async fn delete(target: &Target<'_>, vm: &Json) -> Result<(), Diagnostic> {
    let features = &target.provider.features;
    let force = features.skip_shutdown_and_force_delete;
    if features.graceful_shutdown
        && !force
        && target.is_running().await.map_err(|error| target.failed("delete", error))?
    {
        target.post("powerOff").await?;
    }
    // Azure then deletes the disk with the VM, so that no failure in between can orphan it.
    // A disk that was attached belongs to whoever made it.
    let disk = json::at(vm, OS_DISK);
    let ours = features.delete_os_disk_on_deletion && !json::text(disk, "createOption").eq_ignore_ascii_case("Attach");
    let disk_id = os_disk(vm).filter(|_| ours && disk["deleteOption"] != "Delete");
    let mut leftover = None;
    if let Some(disk_id) = disk_id {
        let tie = json!({ "properties": { "storageProfile": { "osDisk": { "deleteOption": "Delete" } } } });
        // A VM in a failed state can refuse any update, and must still be deletable.
        leftover =
            target.client().complete(&target.ctx, Request::patch(target.route(), tie)).await.err().map(|_| disk_id);
    }
    target.send_delete(force).await.map_err(|error| target.failed("delete", error))?;
    let Some(disk) = leftover else { return Ok(()) };
    let deleted = target.client().complete(&target.ctx, Request::delete(disk.at(DISK_API))).await;
    deleted.map_err(|error| failed("delete the VM's OS disk", &disk, error))
}
