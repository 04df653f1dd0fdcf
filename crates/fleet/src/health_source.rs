//! What reports an instance's health, and how slow its settings make it.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, ResourceId};
use vmss_compute::{extensions, is_health_type, json};
use vmss_rollout::HealthDelays;

use crate::NETWORK_API;
use crate::parse::profile;

/// The health extension accepts no longer grace period.
const LONGEST_GRACE: u64 = 14_400;
/// Neither source accepts settings that are slower than this, so a larger number is a mistake.
const LONGEST_INTERVAL: u64 = 3600;
const MOST_PROBES: u64 = 24;
/// Microsoft's page on load balancer probes allows no more seconds than this between two of them.
const LONGEST_DOCUMENTED_INTERVAL: u64 = 120;
const PROBE_PATIENCE: Duration = Duration::from_secs(30);

pub fn exists(set: &Json) -> bool {
    probe_id(set).is_some() || extension(set).is_some()
}

/// Whether this VM's own model has a source. In Manual mode it may lack one that the set has gained since. A load
/// balancer probes every instance, whichever model it has.
pub fn covers(set: &Json, vm: &Json) -> bool {
    let is_health = |kind: &str| is_health_type(kind.rsplit('.').next().unwrap_or_default());
    let installed = json::items(vm, "resources").iter().map(|each| json::text(each, "properties.type"));
    let reporting = json::items(vm, "properties.instanceView.extensions").iter().map(|each| json::text(each, "type"));
    probe_id(set).is_some() || installed.chain(reporting).any(is_health)
}

/// A probe's settings are not in the set, so this takes Azure's defaults for them. [`Probe`] reads the real ones.
pub fn delays(set: &Json) -> HealthDelays {
    slowest(set, &Json::Null)
}

/// The settings of a set's load balancer probe, read once for each probe that the set names.
#[derive(Default)]
pub(crate) struct Probe {
    id: String,
    settings: Json,
}

impl Probe {
    /// A login that may not read the load balancer can still roll out. The probe is then taken to be a slow one, because
    /// trusting a report too soon could pass a dead instance.
    pub async fn delays(&mut self, client: &Client, ctx: &Context, set: &Json) -> HealthDelays {
        if let Some(id) = probe_id(set).filter(|id| !id.eq_ignore_ascii_case(&self.id)) {
            let read = async {
                client.get(&ctx.extended(PROBE_PATIENCE), &ResourceId::parse(id).ok()?.at(NETWORK_API)).await.ok()
            };
            self.settings = match read.await {
                Some(probe) => probe.unwrap_or_default()["properties"].take(),
                None => serde_json::json!({ "intervalInSeconds": LONGEST_DOCUMENTED_INTERVAL }),
            };
            id.clone_into(&mut self.id);
        }
        slowest(set, &self.settings)
    }
}

fn slowest(set: &Json, probe: &Json) -> HealthDelays {
    let probing = |interval: u64, probes: u64, grace: u64| {
        let (interval, grace) = (interval.min(LONGEST_INTERVAL), grace.min(LONGEST_GRACE));
        HealthDelays::of_probing(
            Duration::from_secs(interval),
            probes.min(MOST_PROBES) as u32,
            Duration::from_secs(grace),
        )
    };
    let of_extension = extension(set).map(|extension| {
        let setting = |name: &str| number(&extension["properties"]["settings"], name);
        let (interval, probes) = (setting("intervalInSeconds").unwrap_or(5), setting("numberOfProbes").unwrap_or(1));
        probing(interval, probes, setting("gracePeriod").unwrap_or(0))
    });
    let of_probe = probe_id(set).map(|_| {
        // Microsoft says that only `probeThreshold` is honoured, and older pages say `numberOfProbes`.
        let probes = number(probe, "numberOfProbes").unwrap_or(2).max(number(probe, "probeThreshold").unwrap_or(1));
        probing(number(probe, "intervalInSeconds").unwrap_or(15), probes, 0)
    });
    let slower = |one: HealthDelays, other: HealthDelays| HealthDelays {
        lag: one.lag.max(other.lag),
        grace: one.grace.max(other.grace),
    };
    of_extension.into_iter().chain(of_probe).fold(HealthDelays::default(), slower)
}

pub(crate) fn extension(set: &Json) -> Option<&Json> {
    extensions(set).iter().find(|extension| is_health_type(json::text(extension, "properties.type")))
}

fn probe_id(set: &Json) -> Option<&str> {
    Some(json::text(profile(set), "networkProfile.healthProbe.id")).filter(|id| !id.is_empty())
}

/// Settings are free JSON, in which people also write numbers as text.
fn number(settings: &Json, name: &str) -> Option<u64> {
    settings[name].as_u64().or_else(|| settings[name].as_str()?.trim().parse().ok())
}
