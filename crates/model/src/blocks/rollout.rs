//! Our own arguments on every scale set: the first count, the ceiling on disruption, and the `rollout` block.

use vmss_rollout::{Disruption, OnFailure, Policy};

use crate::block::{Block, fields, one};
use crate::effect::Effect;
use crate::field::{Field, flag, number, one_of, text, text_map};
use crate::format::Format;
use crate::formats::{COUNT, duration};
use crate::kinds::SetKind;
use crate::plan::PENDING;
use crate::value::Value;

pub(crate) const CEILING: &str = "max_disruption";

pub(crate) fn of_set() -> Vec<Field> {
    let triggers = text_map("triggers", "Any change here reimages the instances, say onto a newer `latest`.");
    let all = fields![
        number("initial_instances", "The count at creation, for a set whose count an autoscaler then owns.")
            .format(COUNT),
        one_of(
            CEILING,
            "The most that an apply, its resume or its rollback may do to instances; `Replace` if omitted. A plan that needs more is an error. It guards neither `destroy` nor scaling in.",
            &["None", "Restart", "Reimage", "Replace"],
        ),
        block(Some(triggers.effect(Effect::Reimage)))
            .named("rollout", "Makes apply end only when every unprotected instance runs the model, and those that it moved are healthy.")
            .effect_by("Adding the block upgrades the instances that are off the latest model.", |_| Effect::InPlace),
        pending(),
    ];
    all.into_iter().map(Field::beyond_azurerm).collect()
}

/// An extension resource never reimages, so its block has no `triggers`.
pub(crate) fn of_extension() -> [Field; 2] {
    let doc = "Makes apply bring this extension's changes to the instances, and end only when those are healthy.";
    [block(None).named("rollout", doc).beyond_azurerm(), pending()]
}

fn block(triggers: Option<Field>) -> Block {
    let defaults = Policy::default();
    let percent =
        |name, doc, low, default: usize| number(name, doc).format(Format::Range(low, 100)).default(default as i32);
    one(fields![
        one_of("on_failure", "Whether a failed rollout stops where it is or is undone.", &["Halt", "RollBack"])
            .default("Halt"),
        number("canary_instances", "How many healthy instances must take the change well before whole batches follow.")
            .format(COUNT)
            .default(0),
        percent("batch_percent", "The share of instances moved at once.", 1, defaults.batch_percent),
        percent(
            "max_unhealthy_percent",
            "The share that may be out of service, a moving batch included.",
            0,
            defaults.max_unhealthy_percent
        ),
        text("health_timeout", "How long a moved instance has to become healthy.")
            .format(Format::Duration)
            .default("PT10M"),
        text("pause", "The wait between batches.").format(Format::Duration).default("PT0S"),
        triggers,
    ])
    .rule(|c| {
        let capped = c.number("batch_percent")? > c.number("max_unhealthy_percent")?
            && c.departs_from_default("batch_percent")?;
        c.warn_if(
            capped,
            "batch_percent",
            "A moving batch is out of service, so max_unhealthy_percent caps it. Raise that too.",
        )
    })
}

pub(crate) fn pending() -> Field {
    flag(PENDING, "True while a rollout is unfinished. The next apply finishes it.").read_only().beyond_azurerm()
}

pub(crate) fn with_rules(set: Block, kind: SetKind) -> Block {
    set.rule(move |c| {
        let count = kind.capacity_path();
        let overruled =
            c.creating()? && c.is_set("initial_instances")? && c.number(count)? != c.number("initial_instances")?;
        c.warn_if(
            overruled,
            "initial_instances",
            format!("This has no effect while {count} is set. Remove {count} to leave the count to an autoscaler."),
        )
    })
}

/// The `rollout` block of a state or plan, if it has one. What is unknown takes its default.
pub(crate) fn policy(set: &Value) -> Option<Policy> {
    let block = set.get("rollout");
    if block.items().is_empty() && *block != Value::Unknown {
        return None;
    }
    let defaults = Policy::default();
    let count = |name, default| block.at(name).number().map_or(default, |number| number as usize);
    let time = |name, default| duration::iso(block.at(name).text()).unwrap_or(default);
    Some(Policy {
        on_failure: if block.at("on_failure").text() == "RollBack" { OnFailure::RollBack } else { OnFailure::Halt },
        canary_instances: count("canary_instances", defaults.canary_instances),
        batch_percent: count("batch_percent", defaults.batch_percent),
        max_unhealthy_percent: count("max_unhealthy_percent", defaults.max_unhealthy_percent),
        health_timeout: time("health_timeout", defaults.health_timeout),
        pause: time("pause", defaults.pause),
    })
}

/// `max_disruption`, unless it allows everything.
pub(crate) fn ceiling(set: &Value) -> Option<Disruption> {
    match set.get(CEILING).text() {
        "None" => Some(Disruption::None),
        "Restart" => Some(Disruption::Restart),
        "Reimage" => Some(Disruption::Reimage),
        _ => None,
    }
}
