//! What a bad change would do to a set today, and what adopting it would start.

use serde_json::Value as Json;
use vmss_compute::{checks_health, has_model, is_flexible};
use vmss_rollout::{Fleet, Label, Mode, OnFailure, Policy, Record, name_duration};

pub(crate) fn of_bad_change(set: &Json, record: &Record) -> String {
    let has_proven_model = record.note_of(Label::SET).is_some_and(|note| note.proven != Label::default());
    match record.block_of_set() {
        _ if !has_model(set) => "It has no model, so no change to the set reaches its VMs.".to_owned(),
        Some(block) => behind_a_gate(set, &block, has_proven_model),
        None => without_a_gate(set).to_owned(),
    }
}

fn behind_a_gate(set: &Json, block: &Policy, has_proven_model: bool) -> String {
    if !checks_health(set) && !block.checks.outside {
        let outcome = match block.requires_health {
            true => "a plan that would move instances is refused, whether the change is good or bad",
            false => "a dead application would reach every instance",
        };
        return format!("Its rollout block has no health to go by, so {outcome}.");
    }
    let when = match block.soak {
        soak if soak.is_zero() => "never comes up".to_owned(),
        soak => format!("fails within the soak of {}", name_duration(soak)),
    };
    let then = match block.on_failure {
        OnFailure::RollBack if has_proven_model => "and rolls back",
        OnFailure::RollBack => "but has seen no healthy model to roll back to",
        OnFailure::Halt => "and leaves that batch down",
    };
    format!(
        "If it {when}, the rollout block stops it at the first batch, {then}. A later death reaches more instances."
    )
}

fn without_a_gate(set: &Json) -> &'static str {
    match vmss_fleet::mode_of(set) {
        Mode::Automatic => "Azure gives it to every unprotected instance at once, with no gate.",
        Mode::Rolling if !checks_health(set) => {
            "Azure's rolling upgrade has no health to go by, so a dead application would reach every instance."
        }
        Mode::Rolling => {
            "Azure's rolling upgrade stops a change that never comes up, after a batch. One that dies a few minutes \
             later reaches every instance."
        }
        Mode::Manual if is_flexible(set) => {
            "No running instance gets it and the apply ends green. It strikes later, in each new or repaired instance."
        }
        Mode::Manual => "By default azurerm gives it to every instance, one by one, with no gate.",
    }
}

/// `None` for a set that has nothing for a block to gate.
pub(crate) fn of_adopting(set: &Json, fleet: Option<&Fleet>) -> Option<&'static str> {
    if !has_model(set) {
        return None;
    }
    Some(match fleet.map(|fleet| fleet.summary().stale) {
        Some(1..) if !checks_health(set) => {
            "With the policy the first plan fails, because it would move the instances on old models and has nothing \
             to judge them by. Add a health source first."
        }
        _ if !checks_health(set) => {
            "Nothing, but with the policy a plan that would move instances is refused until the set has a health source."
        }
        None => "That depends on its instances, which could not be read.",
        Some(0) => "Nothing. The policy gates the next change.",
        Some(_) => {
            "With the policy, a gated rollout of the set's model to the instances that are on old ones. \
             It may reimage them, which loses their OS disks, and it has no earlier model to roll back to. Read the plan's forecast."
        }
    })
}
