//! Where a scale set learns its instances' health, and the features that need that.

use serde_json::Value as Json;
use vmss_compute::{extensions, has_health_probe, has_settings, is_health_type, json};

use super::extension::{WRITE_ONLY_SETTINGS, is_health};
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

pub(crate) const PROBE: &str = "health_probe_id";
pub(crate) const REPAIRS: &str = "automatic_instance_repair.enabled";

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
    .at(vmss_compute::REPAIRS)
}

pub(crate) fn with_rules(set: Block, kind: SetKind) -> Block {
    set.rule(move |c| {
        let mode = kind.mode_path();
        let wrong = c.text(mode)? == "Rolling" && lacks_source(c, c.was(mode).text() != "Rolling")?;
        c.error_if(wrong, mode, advice(c, "Rolling upgrades need"))
    })
    .rule(|c| {
        let asked = c.is_set("automatic_instance_repair")? && (c.flag(REPAIRS)? || c.creating()?);
        let wrong = asked && lacks_source(c, !c.was(REPAIRS).is_true())?;
        c.error_if(wrong, "automatic_instance_repair", advice(c, "Automatic repairs need"))
    })
    .rule(|c| {
        // Azure's refusal speaks of "switching to instance health repair mode", which this may count as.
        let swaps = !c.was(PROBE).is_blank() && c.was(REPAIRS).is_true() && !c.is_set(PROBE)? && c.flag(REPAIRS)?;
        c.warn_if(
            swaps && c.any("extension", is_health)?,
            "automatic_instance_repair",
            "Azure may refuse to go from a probe to a health extension while repairs are on, because no instance has the \
             extension yet. If it does, set enabled = false for this apply, and turn repairs on in the next.",
        )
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

/// Whether a change turns on repairs that go by a health extension. Azure refuses that until every instance has the
/// extension (bicep-registry-modules#3634).
pub fn starts_repairs_by_extension(prior: &Value, planned: &Value) -> bool {
    !prior.is_null() && !prior.at(REPAIRS).is_true() && planned.at(REPAIRS).is_true() && planned.get(PROBE).is_blank()
}

/// What a model has to tell an instance's health by, from least to most. What is not known yet may be a source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    #[default]
    Absent,
    /// A health extension that another owner has put there, and that shows no settings.
    OthersWithoutSettings,
    /// With no settings the extension checks nothing, and always says Healthy (applicationhealth-extension-linux).
    WithoutSettings,
    Present,
}

/// The sources of the live set that an extension resource belongs to.
#[derive(Clone, Debug, Default)]
pub struct LiveHealth {
    /// It has a probe, or its own resource's plan gives it a source.
    pub is_assured: bool,
    extensions: Vec<(String, Source)>,
}

impl LiveHealth {
    pub(crate) fn of(set: &Json) -> LiveHealth {
        let reporting = extensions(set).iter().filter(|it| is_health_type(json::text(it, "properties.type")));
        let source = |it| if has_settings(it) { Source::Present } else { Source::OthersWithoutSettings };
        let extensions = reporting.map(|it| (json::text(it, "name").to_owned(), source(it))).collect();
        LiveHealth { is_assured: has_health_probe(set), extensions }
    }

    /// Leaves out the extension that is about to change.
    pub(crate) fn without(&self, extension: &str) -> Source {
        let others = self.extensions.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(extension));
        if self.is_assured { Source::Present } else { others.map(|(_, source)| *source).max().unwrap_or_default() }
    }
}

/// Whether a set's own arguments may give it a source. Only write-only values come from `config`.
pub fn declares_health_source(planned: &Value, config: &Value) -> bool {
    source_of_set(planned, config, &Facts::default()) == Source::Present
}

pub(crate) fn source_of_set(planned: &Value, config: &Value, facts: &Facts) -> Source {
    let (inline, write_only) = (planned.get("extension"), config.get(WRITE_ONLY_SETTINGS));
    if !planned.get(PROBE).is_blank() || *inline == Value::Unknown {
        return Source::Present;
    }
    let of_item = |item: &Value| {
        let name = item.get("name");
        let is_its = |key: &str| name.has_unknown() || key.eq_ignore_ascii_case(name.text());
        let has_write_only = match write_only {
            Value::Map(by_name) => by_name.iter().any(|(key, settings)| is_its(key) && may_hold_settings(settings)),
            other => *other == Value::Unknown,
        };
        source_of(item, has_write_only)
    };
    let others = match (facts.other_health_extension, facts.other_health_lacks_settings) {
        (false, _) => Source::Absent,
        (true, true) => Source::OthersWithoutSettings,
        (true, false) => Source::Present,
    };
    inline.items().iter().map(of_item).fold(others, Source::max)
}

/// What an extension resource itself brings.
pub(crate) fn source_of_extension(planned: &Value, config: &Value) -> Source {
    source_of(planned, may_hold_settings(config.get("protected_settings_wo")))
}

fn source_of(extension: &Value, has_write_only: bool) -> Source {
    let kind = extension.get("type");
    let has_settings = has_write_only
        || ["settings", "protected_settings"].iter().any(|name| may_hold_settings(extension.get(name)))
        || !extension.get("protected_settings_from_key_vault").is_blank();
    match (kind.has_unknown() || is_health_type(kind.text()), has_settings) {
        (false, _) => Source::Absent,
        (true, false) if !kind.has_unknown() => Source::WithoutSettings,
        (true, _) => Source::Present,
    }
}

fn may_hold_settings(text: &Value) -> bool {
    let has_members = |json: Json| json.as_object().is_some_and(|members| !members.is_empty());
    text.has_unknown() || serde_json::from_str(text.text()).is_ok_and(has_members)
}

pub(crate) fn advice(c: &View, subject: &str) -> String {
    let probe = if c.has(PROBE) { "set health_probe_id, or " } else { "" };
    format!(
        "{subject} a health source: {probe}add an extension block of type ApplicationHealthLinux or \
         ApplicationHealthWindows. An extension resource counts once it exists, so with one, apply without this \
         setting first and then turn it on; that is an update in place."
    )
}
