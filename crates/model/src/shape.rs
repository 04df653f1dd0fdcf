//! What a rollout must know of a scale set besides the change: its name, mode, policy, count and zones.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use vmss_compute::{PROFILE, capacity};
use vmss_rollout::{AzurePolicy, Bounds, Leavers, Mode, Policy, SetName};

use crate::blocks::health::LiveHealth;
use crate::blocks::profile::{IMAGE_NOTICE, IMAGE_NOTICE_PROFILE};
use crate::blocks::upgrade_policy::POLICY;
use crate::formats::duration::iso;
use crate::formats::id::group_of;
use crate::json;
use crate::kinds::SetKind;
use crate::shipment::Newest;
use crate::value::Value;

#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub(crate) name: SetName,
    /// `None` until apply, if it comes from another resource.
    pub(crate) mode: Option<Mode>,
    pub(crate) azure: AzurePolicy,
    /// The count before the change, and after it.
    pub(crate) had: usize,
    pub(crate) wanted: usize,
    pub(crate) zones: usize,
    /// Who goes first when the count falls.
    pub(crate) scale_in: Leavers,
    /// The highest count that Azure allows it.
    pub(crate) most: usize,
    /// How long Azure may wait for a guest's approval before it replaces an OS disk.
    pub(crate) image_notice: Duration,
    pub autoscaler: Autoscaler,
    pub newest: Newest,
    /// How long the block's alert rules can take to fire. No soak is shorter.
    pub alert_lag: Duration,
    /// The configuration says `surge_percent = 0`, which overrules the surge of Azure's rolling upgrade.
    pub declines_surge: bool,
    /// The reason in `VMSS_EMERGENCY`, if the plan was made with one.
    pub emergency: Option<String>,
    /// In a rehearsal: the real plan goes back to a proven model, which a stand-in for a secret would hide.
    pub is_known_to_return: bool,
    /// The sets that `after` names, as `GROUP/NAME`.
    pub predecessors: Vec<String>,
    /// Only for an extension resource. A set's own arguments say what it will have.
    pub health: LiveHealth,
    /// The same: the set's `rollout` block, as far as its record holds it.
    pub block: Option<Policy>,
}

/// The set's autoscale setting. Only a plan whose rollout changes the count looks for one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Autoscaler {
    #[default]
    Absent,
    Unreadable,
    Within(Bounds),
}

fn most(has_single_placement_group: bool) -> usize {
    if has_single_placement_group { 100 } else { 1000 }
}

/// The REST specification allows no other timeout than 15 minutes.
fn image_notice(is_on: bool) -> Duration {
    if is_on { Duration::from_secs(15 * 60) } else { Duration::ZERO }
}

fn scale_in(rule: &str) -> Leavers {
    if rule.eq_ignore_ascii_case("OldestVM") { Leavers::Oldest } else { Leavers::Newest }
}

impl Shape {
    /// Of a scale set resource, once `planned` is applied.
    pub fn of_set(kind: SetKind, prior: &Value, planned: &Value) -> Shape {
        let (mode, policy) = (planned.get(kind.mode_path()), planned.get(POLICY));
        let (had, defaults) = (prior.at(kind.capacity_path()).count(), AzurePolicy::default());
        let surges = policy.at("maximum_surge_instances_enabled");
        Shape {
            name: SetName::new(prior.get("name").text(), prior.get("resource_group_name").text()),
            mode: (!mode.has_unknown()).then(|| Mode::named(mode.text())),
            azure: AzurePolicy {
                batch_percent: policy
                    .at("max_batch_instance_percent")
                    .number()
                    .map_or(defaults.batch_percent, |it| it as usize),
                crosses_zones: policy.at("cross_zone_upgrades_enabled").is_true(),
                pause: iso(policy.at("pause_time_between_batches").text()).unwrap_or_default(),
                surges: surges.is_true() || (surges.has_unknown() && kind != SetKind::Legacy),
            },
            had,
            wanted: planned.at(kind.capacity_path()).number().map_or(had, |wanted| wanted as usize),
            zones: planned.get("zones").texts().count(),
            scale_in: scale_in(planned.at("scale_in.rule").text()),
            most: most(planned.get("single_placement_group").is_true()),
            // An instance goes by the model that it has, which is either one in the course of a rollout.
            image_notice: image_notice([prior, planned].iter().any(|set| !set.get(IMAGE_NOTICE).is_blank())),
            ..Shape::default()
        }
    }

    /// Of the set that an extension resource belongs to, from its JSON.
    pub fn of_live(set: &Json) -> Shape {
        let policy = json::at(set, "properties.upgradePolicy.rollingUpgradePolicy");
        Shape {
            name: SetName::new(json::text(set, "name"), group_of(json::text(set, "id")).unwrap_or_default()),
            mode: Some(Mode::named(json::text(set, "properties.upgradePolicy.mode"))),
            azure: AzurePolicy {
                batch_percent: policy["maxBatchInstancePercent"]
                    .as_u64()
                    .map_or(AzurePolicy::default().batch_percent, |it| it as usize),
                crosses_zones: policy["enableCrossZoneUpgrade"] == true,
                pause: iso(json::text(policy, "pauseTimeBetweenBatches")).unwrap_or_default(),
                surges: policy["maxSurge"] == true,
            },
            had: capacity(set),
            wanted: capacity(set),
            zones: json::items(set, "zones").len(),
            scale_in: Leavers::Newest,
            most: most(*json::at(set, "properties.singlePlacementGroup") == true),
            image_notice: image_notice(json::at(json::at(set, PROFILE), IMAGE_NOTICE_PROFILE)["enable"] == true),
            health: LiveHealth::of(set),
            ..Shape::default()
        }
    }

    /// An emergency has no soak in which points could come, and its source may be down with the rest.
    pub(crate) fn reads_metrics(&self) -> bool {
        self.emergency.is_none()
    }

    /// Before the change.
    pub fn count(&self) -> usize {
        self.had
    }

    pub(crate) fn bounds(&self) -> Bounds {
        match self.autoscaler {
            Autoscaler::Within(Bounds { least, most }) => Bounds { least, most: most.min(self.most) },
            Autoscaler::Absent | Autoscaler::Unreadable => Bounds { least: 0, most: self.most },
        }
    }

    /// The instances that exist now and are still wanted.
    pub(crate) fn staying(&self) -> usize {
        self.had.min(self.wanted)
    }
}
