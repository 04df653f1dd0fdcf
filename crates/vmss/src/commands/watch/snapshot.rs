//! A set at one moment, in the words that the screen and the stream share.

use vmss_rollout::{Fleet, Instance, PlatformUpgrade, Provisioning, Role, UpgradeStatus};

pub struct Snapshot {
    pub fleet: Fleet,
    pub upgrade: Option<PlatformUpgrade>,
}

impl Snapshot {
    pub fn headline(&self) -> String {
        let summary = self.fleet.summary();
        let mut text = format!("{} of {} on the latest model", summary.current, summary.total);
        for (count, label) in [(summary.unknown, "unknown"), (summary.protected, "protected")] {
            if count > 0 {
                text += &format!(", {count} {label}");
            }
        }
        let healthy = self.fleet.members().filter(|each| self.fleet.ailment(each).is_none()).count();
        format!("{text}; {healthy} {}", self.word_for_well())
    }

    pub fn upgrade_line(&self) -> Option<String> {
        let upgrade = self.upgrade.as_ref()?;
        Some(format!(
            "Azure's rolling upgrade {}: {} done, {} in progress, {} pending, {} failed{}",
            upgrade_word(upgrade.status),
            upgrade.succeeded,
            upgrade.in_progress,
            upgrade.pending,
            upgrade.failed,
            upgrade.error.as_ref().map(|error| format!(". {error}")).unwrap_or_default(),
        ))
    }

    pub fn condition(&self, instance: &Instance) -> String {
        match (instance.provisioning, self.fleet.ailment(instance)) {
            (Provisioning::Deleting, _) => "being deleted".to_owned(),
            (_, Some(ailment)) => ailment.to_string(),
            (_, None) => self.word_for_well().to_owned(),
        }
    }

    pub fn model_word(&self, instance: &Instance) -> &'static str {
        match instance.role {
            Role::Attached => "attached",
            Role::Standby => "standby",
            Role::Member => self.fleet.model_status(instance).word(),
        }
    }

    fn word_for_well(&self) -> &'static str {
        if self.fleet.has_health_source { "healthy" } else { "running" }
    }
}

pub fn upgrade_word(status: UpgradeStatus) -> &'static str {
    match status {
        UpgradeStatus::Running => "running",
        UpgradeStatus::Completed => "completed",
        UpgradeStatus::Cancelled => "cancelled",
        UpgradeStatus::Faulted => "faulted",
    }
}

pub fn zone_name(instance: &Instance) -> String {
    instance.zone.as_ref().map_or("regional".to_owned(), |zone| format!("zone {zone}"))
}
