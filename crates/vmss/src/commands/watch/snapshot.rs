//! A set at one moment, in the words that the screen and the stream share.

use vmss_rollout::{Fleet, Health, Instance, PlatformUpgrade, Provisioning, Role, UpgradeStatus};

pub struct Snapshot {
    pub fleet: Fleet,
    pub upgrade: Option<PlatformUpgrade>,
}

impl Snapshot {
    pub fn headline(&self) -> String {
        let summary = self.fleet.summary();
        let (current, caveat) = summary.seemingly_current();
        let mut text = format!("{current} of {} on the latest model{caveat}", summary.total);
        if summary.protected > 0 {
            text += &format!(", {} protected", summary.protected);
        }
        let well = self.fleet.members().filter(|each| self.fleet.ailment(each).is_none());
        let (healthy, running): (Vec<_>, Vec<_>) = well.partition(|each| self.has_health_source(each));
        let text = match (self.fleet.has_health_source, healthy.len(), running.len()) {
            (false, _, running) => format!("{text}; {running} running"),
            (true, healthy, 0) => format!("{text}; {healthy} healthy"),
            (true, healthy, running) => format!("{text}; {healthy} healthy, {running} running with no health source"),
        };
        if let down @ 1.. = self.fleet.down() { format!("{text}; {down} down") } else { text }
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
            (_, None) if self.has_health_source(instance) => "healthy".to_owned(),
            (_, None) => "running".to_owned(),
        }
    }

    pub fn model_word(&self, instance: &Instance) -> &'static str {
        match instance.role {
            Role::Attached => "attached",
            Role::Standby => "standby",
            Role::Member => self.fleet.model_status(instance).word(),
        }
    }

    /// A health source that was added to the set says nothing of an instance until that has the new model.
    pub fn has_health_source(&self, instance: &Instance) -> bool {
        self.fleet.has_health_source && instance.health != Health::NoSource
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
