//! The list of plain VMs, which has the members of Flex sets among them and tells less than a read of each.

use serde_json::{Value, json};

use super::machine::Machine;
use super::members;
use crate::arm::{Call, resources};
use crate::error::{Error, Result, require};
use crate::id::{Id, is_within};
use crate::json::Json;
use crate::kinds::machine::SET;
use crate::message::Response;
use crate::store::Resource;
use crate::type_names::MACHINE;
use crate::world::World;

enum Listed<'a> {
    Member(Machine<'a>),
    Plain(&'a Resource),
}

/// The VMs of a group or subscription, or with a filter those of one set.
pub(super) fn list(world: &mut World, call: &Call) -> Result<Response> {
    let scope = call.id.parent();
    let set = call.request.parameter("$filter").map(|filter| filtered_set(&filter)).transpose()?;
    require(set.is_some() || !call.expands("instanceView"), || {
        Error::invalid(
            "$expand",
            "The $expand option can be used only together with a $filter on virtualMachineScaleSet/id.",
        )
    })?;
    let (fleets, plain): (Vec<_>, Vec<_>) = match &set {
        Some(set) if !is_within(&set.key(), &scope.key()) => Default::default(),
        Some(set) => (Vec::from_iter(world.fleets.get(&set.key())), members::attached(world, set).collect()),
        None => (
            world.fleets.starting_with(scope.key() + "/").map(|(_, fleet)| fleet).collect(),
            world.store.of_type(MACHINE, &scope).collect(),
        ),
    };
    let members = fleets.into_iter().filter(|fleet| fleet.settings.flexible).flat_map(|fleet| {
        let key = fleet.id.key();
        Machine::all(world, super::seen(world, call, fleet))
            .map(move |machine| (format!("{key}\t{:010}", machine.instance.id), Listed::Member(machine)))
    });
    let plain = plain.into_iter().map(|machine| (format!("~{}", machine.id.key()), Listed::Plain(machine)));
    let response = call.page(world, members.chain(plain), |listed| {
        let mut document = match listed {
            Listed::Member(machine) => members::render(&machine, call),
            Listed::Plain(machine) if world.scenario.unknowns.full_views_in_vm_lists => {
                resources::render(world, call, machine)
            }
            Listed::Plain(machine) => shortened(resources::render(world, call, machine)),
        };
        // Recorded: the filtered list spells the group in upper case, in these two ids alone.
        for path in ["id", SET].into_iter().filter(|_| set.is_some()) {
            if let Some(id) = document.text(path).map(Id::new) {
                document.set(path, &id.with_group_in_upper_case());
            }
        }
        document
    });
    if let Some(set) = set {
        super::nudge(world, call, &set);
    }
    Ok(response)
}

/// Microsoft's Flexible migration docs: a list has the power state, provisioning state and fault domain, and the full
/// view takes a call for each VM. No recorded list has a VM with extensions, so only their ids are given.
fn shortened(mut machine: Value) -> Value {
    if let Some(view) = machine.at_mut("properties.instanceView").and_then(Value::as_object_mut) {
        view.retain(|member, _| matches!(member.as_str(), "statuses" | "platformFaultDomain"));
    }
    for extension in machine.items_mut("resources") {
        *extension = json!({"id": extension.at("id")});
    }
    machine
}

/// Reads `'virtualMachineScaleSet/id' eq '{id}'`. Reported: Azure needs the quotes.
fn filtered_set(filter: &str) -> Result<Id> {
    let unquoted = |text: &str| Some(text.strip_prefix('\'')?.strip_suffix('\'')?.to_owned());
    let [member, "eq", id] = filter.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(unknown_filter());
    };
    let (member, id) =
        unquoted(member).zip(unquoted(id)).ok_or_else(|| Error::bad_request("The request URL is not valid."))?;
    require(member.eq_ignore_ascii_case("virtualMachineScaleSet/id"), unknown_filter)?;
    Ok(Id::new(&id))
}

fn unknown_filter() -> Error {
    Error::invalid("$filter", "The only filter allowed is 'virtualMachineScaleSet/id' eq '{id}'.")
}
