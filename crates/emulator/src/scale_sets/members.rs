//! Flex members as plain VMs, with their NICs, addresses and disks beside the set.
//!
//! None of these is stored: each has a name that leads back to its instance.

use serde_json::Value;

use super::machine::Machine;
use super::merge::EXTENSIONS;
use super::{actions, instances, interfaces};
use crate::arm::Call;
use crate::error::Result;
use crate::fleet::{Action, Fleet, Instance};
use crate::id::Id;
use crate::json::Json;
use crate::kinds::disk;
use crate::kinds::machine::SET;
use crate::message::Response;
use crate::store::{Provisioning, Resource};
use crate::type_names::{DISK, INTERFACE, MACHINE, PUBLIC_ADDRESS, SCALE_SET};
use crate::world::World;

/// The VMs that were attached to a set, rather than made from its profile.
pub(super) fn attached<'a>(world: &'a World, set: &Id) -> impl Iterator<Item = &'a Resource> + use<'a> {
    world.store.users(set).filter(|user| user.id.has_type(MACHINE))
}

/// The member after which a resource is named. `view` gives the state of a fleet in which to look.
fn owner<'a>(world: &'a World, id: &Id, view: impl Fn(&'a Fleet) -> &'a Fleet) -> Option<Machine<'a>> {
    let name = id.name();
    let member = |fleet: &'a Fleet, find: &dyn Fn(&'a Fleet) -> Option<&'a Instance>| {
        let fleet = view(Some(fleet).filter(|fleet| fleet.settings.flexible)?);
        Some(Machine { world, fleet, instance: find(fleet)? })
    };
    // The names of NICs, and of VMs that a standby pool made, do not say which of the group's sets has them.
    let sets = format!("{}/providers/{SCALE_SET}/", id.group()?).to_lowercase();
    let neighbours = || world.fleets.starting_with(sets.clone()).map(|(_, fleet)| fleet);
    let are_digits = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if id.has_type(INTERFACE) {
        name.rsplit_once('-').filter(|(_, digits)| are_digits(digits))?;
        return neighbours().find_map(|fleet| member(fleet, &|fleet| fleet.find_by_interface(name)));
    }
    // Any other name is `{set or pool}_{8 digits}`, and perhaps more.
    name.match_indices('_').find_map(|(split, _)| {
        let (maker, machine) = (name.get(..split)?, name.get(..split + 9)?);
        machine.get(split + 1..).filter(|digits| are_digits(digits))?;
        let namesake = world.fleets.get(&id.sibling(SCALE_SET, maker).key());
        namesake.into_iter().chain(neighbours()).find_map(|fleet| member(fleet, &|fleet| fleet.find(machine)))
    })
}

/// Whether `id` is an extension or instance of a set, which the store does not hold on its own.
pub(crate) fn has_part(world: &World, id: &Id) -> bool {
    let set = id.top_level();
    let extension = || {
        world
            .store
            .get(&set)
            .is_some_and(|set| set.body.items(EXTENSIONS).iter().any(|extension| extension.is("name", id.name())))
    };
    let instance = || world.fleets.get(&set.key()).is_some_and(|fleet| fleet.find(id.name()).is_some());
    match id.type_name().to_lowercase().as_str() {
        "microsoft.compute/virtualmachinescalesets/extensions" => extension(),
        "microsoft.compute/virtualmachinescalesets/virtualmachines" => instance(),
        _ => owner(world, id, |fleet| fleet).is_some_and(|machine| machine.id() == *id),
    }
}

/// Answers if the path is that of a member or one of its parts.
pub(super) fn route(world: &mut World, call: &Call, rest: &[&str]) -> Option<Result<Response>> {
    let id = call.id.top_level();
    if world.store.get(&id).is_some() {
        return None;
    }
    let machine = owner(world, &id, |fleet| super::seen(world, call, fleet))?;
    if machine.id() != id {
        let part = (call.method == "GET" && rest.is_empty()).then(|| part(&machine, call, &id))?;
        return part.map(|part| Ok(Response::ok(&part)));
    }
    let (set, serial) = (machine.fleet.id.clone(), machine.instance.id);
    let response = match (call.method, rest, rest.first().and_then(|name| Action::of_route(name))) {
        ("GET", [], _) => Ok(machine.reply(call, &render(&machine, call))),
        ("GET", ["instanceview"], _) => Ok(Response::ok(&machine.instance_view())),
        ("PUT" | "PATCH", [], _) if leaves_or_resizes(&machine, call) => Err(call.not_modelled()),
        ("PUT" | "PATCH", [], _) => instances::update(world, call, &set, serial, |machine| render(machine, call)),
        ("DELETE", [], _) => actions::act(world, call, &set, &[serial], Action::Delete),
        ("POST", ["retrievebootdiagnosticsdata"], _) => super::serial_log::links(&machine, call),
        ("POST", [_], Some(action)) => actions::act(world, call, &set, &[serial], action),
        _ => Err(call.not_modelled()),
    };
    if call.method == "GET" {
        super::nudge(world, call, &set);
    }
    Some(response)
}

/// Azure can do both to a member, and an instance here can only follow its set's model.
fn leaves_or_resizes(machine: &Machine, call: &Call) -> bool {
    let properties = call.body.at("properties");
    (properties.get("virtualMachineScaleSet").is_some() && !call.body.is(SET, machine.fleet.id.as_str()))
        || properties.text("hardwareProfile.vmSize").is_some_and(|size| !size.eq_ignore_ascii_case(machine.size()))
}

fn part(machine: &Machine, call: &Call, id: &Id) -> Option<Value> {
    let parts = if id.has_type(INTERFACE) || id.has_type(PUBLIC_ADDRESS) {
        interfaces::documents(machine)
    } else {
        let vm = machine.document(call);
        let storage = vm.at("properties.storageProfile");
        let disks = storage.items("dataDisks").iter().chain([storage.at("osDisk")]).map(|entry| {
            let mut disk = disk::of_entry(machine.world, entry);
            disk.copy("id", entry, "managedDisk.id");
            disk.copy("name", entry, "name");
            ["location", "zones"].iter().for_each(|member| disk.copy(member, &vm, member));
            disk.set("type", DISK);
            disk.set("managedBy", &machine.id());
            disk.set("properties.provisioningState", Provisioning::Succeeded);
            disk
        });
        disks.collect()
    };
    parts.into_iter().find(|part| part.is("id", id.as_str()))
}

pub(super) fn render(machine: &Machine, call: &Call) -> Value {
    let mut document = machine.document(call);
    document.set("id", &machine.id());
    document.set("type", MACHINE);
    document.set(SET, &machine.fleet.id);
    document
}
