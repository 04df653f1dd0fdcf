//! A scale set as one more ARM type: how it is shown, and what its removal leaves behind.

use serde_json::Value;

use crate::arm::Call;
use crate::clock::seconds;
use crate::common_members::{identity, profile};
use crate::error::Error;
use crate::id::Id;
use crate::json::Json;
use crate::kinds::{Etag, Kind, Shape};
use crate::store::Resource;
use crate::type_names::SCALE_SET;
use crate::world::{Timer, World};

/// How long after a delete it is still Compute that answers 404, and not ARM.
const REMEMBERED_SECONDS: u32 = 300;
const REMEMBERED_SETS: usize = 100;

pub(crate) struct ScaleSet;

impl Kind for ScaleSet {
    fn shape(&self) -> Shape {
        Shape { etag: Etag::Counter, ..Shape::named(SCALE_SET) }
    }

    fn render(&self, world: &World, call: &Call, resource: &Resource, document: &mut Value) {
        if let Some(profile) = document.at_mut("properties.virtualMachineProfile") {
            profile::hide_secrets(profile, call.expands("userData") && !call.id.is_collection());
        }
        // Recorded: a write's answer leaves user-assigned identities empty. On Flex they stay so.
        let filled = call.method == "GET" && !document.is("properties.orchestrationMode", "Flexible");
        identity::render(world, &resource.id, document, filled);
        identity::misspell(document);
        // Recorded: a list by subscription spells the group in upper case.
        if call.id.group().is_none() {
            document.set("id", &resource.id.with_group_in_upper_case());
        }
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        Error::not_allowed(format!(
            "Virtual Machine Scale Set '{}' cannot be deleted while {user} refers to it.",
            id.name()
        ))
    }

    fn after_delete(&self, world: &mut World, resource: &Resource) {
        let (key, now) = (resource.id.key(), world.now);
        world.past.forget(&key);
        if let Some(mut fleet) = world.fleets.remove(&key) {
            world.timers.remove(&(fleet.wake.unwrap_or_default(), Timer::Fleet(key.clone())));
            let lingers = world.scenario.unknowns.nics_linger;
            if fleet.deleted_populated && lingers > 0 {
                world.lingering.retain(|_, (until, _)| now < *until);
                for used in resource.uses.iter().filter(|used| used.contains("/microsoft.network/")) {
                    world.lingering.insert(used.clone(), (now + seconds(lingers), resource.id.clone()));
                }
            }
            fleet.abandon().into_iter().for_each(|(operation, error)| world.end_operation(&operation, error));
        }
        if world.just_deleted.len() == REMEMBERED_SETS {
            world.just_deleted.pop_front();
        }
        world.just_deleted.push_back((now + seconds(REMEMBERED_SECONDS), key));
    }
}

pub(super) fn is_just_deleted(world: &World, set: &Id) -> bool {
    let key = set.key();
    world.just_deleted.iter().any(|(until, gone)| *gone == key && world.now <= *until)
}
