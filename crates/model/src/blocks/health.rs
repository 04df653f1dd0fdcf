//! Where a scale set learns its instances' health, and the features that need that.

use vmss_compute::is_health_type;

use super::extension::is_health;
use crate::block::{Block, one};
use crate::codec::REFERENCE;
use crate::effect::Effect;
use crate::field::{Field, flag, one_of, text};
use crate::format::Format;
use crate::formats::id;
use crate::kinds::SetKind;
use crate::memory::Facts;
use crate::rule::{Unknown, View};
use crate::value::Value;

const PROBE: &str = "health_probe_id";

pub(crate) fn probe() -> Field {
    text(PROBE, "The load balancer probe that says whether an instance is healthy. A rule must use it.")
        .format(id::ANY)
        .via(REFERENCE)
        .at("networkProfile.healthProbe")
        .effect(Effect::Upgrade)
}

pub(crate) fn repair() -> Field {
    one([
        flag("enabled", "Whether Azure repairs unhealthy instances.").required().at("enabled"),
        text("grace_period", "How long an instance may be unhealthy after a change of state.")
            .kept()
            .format(Format::Minutes(10, 90))
            .at("gracePeriod"),
        one_of("action", "What a repair does.", &["Replace", "Restart", "Reimage"]).kept().at("repairAction"),
    ])
    .idle_is_absent()
    .recompute(|planned, _| {
        // Azure's documented defaults. Once planned they are sent, so they hold whatever Azure would have chosen.
        if *planned.get("enabled") != false.into() {
            planned.foretell("grace_period", "PT10M");
            planned.foretell("action", "Replace");
        }
    })
    .rule(|c| {
        let running = c.was("enabled").is_true() && c.flag("enabled")? && !c.was("action").is_blank();
        c.warn_if(
            running && c.changes("action")?,
            "action",
            "Azure may refuse this while repairs are on. If so, turn them off first.",
        )
    })
    .named("automatic_instance_repair", "Repairs instances that stay unhealthy.")
    .kept()
    .at("properties.automaticRepairsPolicy")
}

pub(crate) fn with_rules(set: Block, kind: SetKind) -> Block {
    set.rule(move |c| {
        let mode = kind.mode_path();
        let wrong = c.text(mode)? == "Rolling" && lacks_source(c, c.was(mode).text() != "Rolling")?;
        c.error_if(wrong, mode, advice(c, "Rolling upgrades need"))
    })
    .rule(|c| {
        const ENABLED: &str = "automatic_instance_repair.enabled";
        let asked = c.is_set("automatic_instance_repair")? && (c.flag(ENABLED)? || c.creating()?);
        let wrong = asked && lacks_source(c, !c.was(ENABLED).is_true())?;
        c.error_if(wrong, "automatic_instance_repair", advice(c, "Automatic repairs need"))
    })
    .rule(|c| {
        let both = c.is_set(PROBE)? && c.any("extension", is_health)?;
        c.warn_if(
            both,
            PROBE,
            "Microsoft documents that a set may have a health probe or a health extension, not both.",
        )
    })
}

/// True if the set will have no health source, and either it has one now or the feature is `newly` asked for.
/// A live set that does without is Azure's affair.
pub(crate) fn lacks_source(c: &View, newly: bool) -> Result<bool, Unknown> {
    let elsewhere = c.facts().is_some_and(|facts| facts.other_health_extension);
    let had = !c.was(PROBE).is_blank()
        || c.was("extension").items().iter().any(|item| is_health_type(item.get("type").text()));
    Ok(!elsewhere && (c.creating()? || newly || had) && !c.is_set(PROBE)? && !c.any("extension", is_health)?)
}

/// False only when it surely has none.
pub(crate) fn may_have_source(set: &Value, facts: &Facts) -> bool {
    let extensions = set.get("extension");
    let may_report = |item: &Value| item.get("type").has_unknown() || is_health_type(item.get("type").text());
    facts.other_health_extension
        || !set.get(PROBE).is_blank()
        || *extensions == Value::Unknown
        || extensions.items().iter().any(may_report)
}

pub(crate) fn advice(c: &View, subject: &str) -> String {
    let probe = if c.has(PROBE) { "set health_probe_id, or " } else { "" };
    format!(
        "{subject} a health source: {probe}add an extension block of type ApplicationHealthLinux or \
         ApplicationHealthWindows. An extension resource counts once it exists, so with one, apply without this \
         setting first and then turn it on; that is an update in place."
    )
}
