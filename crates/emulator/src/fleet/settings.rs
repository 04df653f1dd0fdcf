//! The parts of a scale set's model that steer its fleet, as typed values.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Action;
use crate::clock::iso_duration;
use crate::json::Json;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub flexible: bool,
    pub location: String,
    pub capacity: usize,
    pub zones: Vec<String>,
    pub fault_domains: u32,
    pub overprovision: bool,
    pub mode: Mode,
    pub policy: RollingPolicy,
    pub automatic_os_upgrade: bool,
    pub os_rollback: bool,
    pub os_upgrade_deferred: bool,
    pub repair: Option<Repair>,
    pub scale_in: ScaleIn,
    pub scale_in_unhealthy_first: bool,
    pub scale_in_forced: bool,
    pub spot_restore: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mode {
    #[default]
    Manual,
    Automatic,
    Rolling,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ScaleIn {
    #[default]
    Default,
    Newest,
    Oldest,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Repair {
    pub grace: Duration,
    /// `Delete` stands for Azure's `Replace`.
    pub action: Action,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct RollingPolicy {
    pub batch_percent: usize,
    pub unhealthy_percent: usize,
    pub unhealthy_upgraded_percent: usize,
    pub pause: Duration,
    pub cross_zone: bool,
    pub unhealthy_first: bool,
    pub roll_back: bool,
    pub surge: bool,
    /// As the model has it, for the status document.
    pub document: Value,
}

impl Settings {
    /// Reads a model that has been checked and given its defaults.
    pub fn of(model: &Value) -> Self {
        let properties = model.at("properties");
        let duration = |path| properties.text(path).and_then(iso_duration);
        let os = properties.at("upgradePolicy.automaticOSUpgradePolicy");
        Self {
            flexible: properties.is("orchestrationMode", "Flexible"),
            location: model.text("location").unwrap_or_default().into(),
            capacity: count(model, "sku.capacity").unwrap_or(0),
            zones: model.texts("zones").into_iter().map(String::from).collect(),
            fault_domains: count(properties, "platformFaultDomainCount").unwrap_or(5),
            overprovision: properties.is_true("overprovision"),
            mode: match properties.text("upgradePolicy.mode") {
                Some("Automatic") => Mode::Automatic,
                Some("Rolling") => Mode::Rolling,
                _ => Mode::Manual,
            },
            policy: RollingPolicy::of(properties.at("upgradePolicy.rollingUpgradePolicy")),
            automatic_os_upgrade: os.is_true("enableAutomaticOSUpgrade"),
            os_rollback: !os.is_true("disableAutomaticRollback"),
            os_upgrade_deferred: os.is_true("osRollingUpgradeDeferral"),
            repair: properties.is_true("automaticRepairsPolicy.enabled").then(|| Repair {
                grace: duration("automaticRepairsPolicy.gracePeriod").unwrap_or(Duration::from_secs(600)),
                action: match properties.text("automaticRepairsPolicy.repairAction") {
                    Some("Restart") => Action::Restart,
                    Some("Reimage") => Action::Reimage,
                    _ => Action::Delete,
                },
            }),
            scale_in: match properties.texts("scaleInPolicy.rules").first().copied() {
                Some("NewestVM") => ScaleIn::Newest,
                Some("OldestVM") => ScaleIn::Oldest,
                _ => ScaleIn::Default,
            },
            scale_in_unhealthy_first: properties.is_true("scaleInPolicy.prioritizeUnhealthyVMs"),
            scale_in_forced: properties.is_true("scaleInPolicy.forceDeletion"),
            spot_restore: properties.is_true("spotRestorePolicy.enabled"),
        }
    }
}

impl RollingPolicy {
    fn of(policy: &Value) -> Self {
        let percent = |path| count(policy, path).unwrap_or(20);
        Self {
            batch_percent: percent("maxBatchInstancePercent"),
            unhealthy_percent: percent("maxUnhealthyInstancePercent"),
            unhealthy_upgraded_percent: percent("maxUnhealthyUpgradedInstancePercent"),
            pause: policy.text("pauseTimeBetweenBatches").and_then(iso_duration).unwrap_or_default(),
            cross_zone: policy.is_true("enableCrossZoneUpgrade"),
            unhealthy_first: policy.is_true("prioritizeUnhealthyInstances"),
            roll_back: policy.is_true("rollbackFailedInstancesOnPolicyBreach"),
            surge: policy.is_true("maxSurge"),
            document: policy.clone(),
        }
    }
}

fn count<T: TryFrom<i64>>(document: &Value, path: &str) -> Option<T> {
    document.integer(path)?.try_into().ok()
}
