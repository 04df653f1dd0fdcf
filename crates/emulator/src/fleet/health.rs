//! An instance's health, as a function of its model, its last boot, the scenario and the time.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Action, Context, Fleet, Instance, Power};
use crate::clock::{Time, seconds};
use crate::events::EventKind;
use crate::json::Json;
use crate::scenario::{Alert, BadChange, Scenario, ZoneOutage, matches};

/// The health extension's shortest probe interval: no flapping is seen to be quicker.
const PROBE_SECONDS: u32 = 5;

/// What an instance's health probe or extension reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Healthy,
    Unhealthy,
    Initializing,
    Unknown,
}

/// Why an instance does not serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ailment {
    /// It is being created, restarted, reimaged or deleted.
    Interrupted,
    Off,
    ZoneOutage,
    Forced,
    /// Its application has yet to start.
    Booting,
    /// The scenario says that its model does not work.
    BadModel,
    Flapping,
}

/// An instance's true health, and when that next changes by itself.
struct Diagnosis {
    health: Health,
    ailment: Option<Ailment>,
    until: Option<Time>,
}

impl Diagnosis {
    fn ailing(health: Health, ailment: Ailment, until: Option<Time>) -> Self {
        Self { health, ailment: Some(ailment), until }
    }

    fn healthy(until: Option<Time>) -> Self {
        Self { health: Health::Healthy, ailment: None, until }
    }
}

/// Health set through the control API.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Forced {
    pub health: Health,
    pub until_boot: bool,
}

/// The health from before a disruption, which an instance view goes on showing for a while.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct StaleHealth {
    pub health: Health,
    pub until: Time,
}

impl Instance {
    /// The health in its instance view. Azure's own decisions use the true one.
    pub fn shown_health(&self, now: Time) -> Option<Health> {
        let stale = self.stale_health.filter(|stale| now < stale.until);
        self.health.map(|health| stale.map_or(health, |stale| stale.health))
    }
}

/// How the application behaves on instances of one build.
#[derive(Clone, Copy)]
struct Application {
    has_health_source: bool,
    /// For how long it works on an instance that gets it now, if it is the scenario's bad change.
    lasts_once_changed: Option<Duration>,
    /// For how long after a boot version 2 of the extension says `Initializing`, and what it says next.
    grace: Option<(Duration, Health)>,
    /// For how long after a boot it works, if it breaks.
    breaks_after: Option<Duration>,
    boot: Duration,
    /// Milliseconds healthy, then unhealthy.
    flapping: Option<(u64, u64)>,
}

pub(crate) fn is_health_extension(extension: &Value) -> bool {
    ["ApplicationHealthLinux", "ApplicationHealthWindows"].iter().any(|name| extension.is("properties.type", name))
}

impl Fleet {
    pub(super) fn check_health(&mut self, context: &mut Context) {
        let mut changes: BTreeMap<Option<Health>, Vec<u32>> = BTreeMap::new();
        let diagnoses = self.diagnoses(context);
        for (instance, (diagnosis, is_reported)) in self.instances.values_mut().zip(diagnoses) {
            let health = is_reported.then_some(diagnosis.health);
            instance.ailment = diagnosis.ailment;
            if health != std::mem::replace(&mut instance.health, health) {
                changes.entry(health).or_default().push(instance.id);
            }
        }
        for (health, serials) in changes {
            context.emit(EventKind::Health {
                set: self.id.to_string(),
                health,
                instances: self.instance_ids(&serials),
            });
        }
    }

    pub(super) fn count_serving(&mut self, context: &mut Context) {
        let serving = self.instances.values().filter(|instance| instance.is_serving()).count();
        if self.serving.get_or_insert((serving, context.now)).0 != serving {
            self.serving = Some((serving, context.now));
            context.emit(EventKind::Serving { set: self.id.to_string(), serving });
        }
    }

    pub(super) fn next_health_change(&self, context: &Context) -> Option<Time> {
        let outages = context.scenario.zone_outage.iter().filter(|outage| self.settings.zones.contains(&outage.zone));
        let edges = outages.map(|outage| self.span(context, outage)).flat_map(|(from, until)| [Some(from), until]);
        let own = self.diagnoses(context).into_iter().map(|(diagnosis, _)| diagnosis.until);
        edges.chain(own).flatten().filter(|time| *time > context.now).min()
    }

    /// Of each instance in turn, with whether anything reports its health.
    fn diagnoses(&self, context: &Context) -> Vec<(Diagnosis, bool)> {
        let mut applications = BTreeMap::new();
        let diagnose = |instance| {
            let &Instance { ref build, id, .. } = instance;
            let key =
                (build.revision, build.disk_revision, build.image_version.as_deref(), self.model_of(instance).size(id));
            let application = *applications.entry(key).or_insert_with(|| self.application(context.scenario, instance));
            (self.diagnose(context, instance, application), application.has_health_source)
        };
        self.instances.values().map(diagnose).collect()
    }

    fn diagnose(&self, context: &Context, instance: &Instance, application: Application) -> Diagnosis {
        let ready = instance.booted + application.boot;
        let once_changed = application.lasts_once_changed.filter(|_| instance.changed > context.scenario_set_at);
        let breaks = [
            application.breaks_after.map(|after| ready + after),
            once_changed.map(|after| ready.max(instance.changed) + after),
        ];
        let breaks = breaks.into_iter().flatten().min();
        if instance.activity() == Some(Action::Create) {
            // Only version 2 of the extension, which has a grace period, knows the state Initializing.
            let health = if application.grace.is_some() { Health::Initializing } else { Health::Unknown };
            Diagnosis::ailing(health, Ailment::Interrupted, None)
        } else if instance.tasks.first().is_some_and(|task| task.interrupts) {
            Diagnosis::ailing(Health::Unknown, Ailment::Interrupted, None)
        } else if self.in_outage(context, instance) {
            Diagnosis::ailing(Health::Unknown, Ailment::ZoneOutage, None)
        } else if instance.power != Power::Running {
            Diagnosis::ailing(Health::Unknown, Ailment::Off, None)
        } else if let Some(Forced { health, .. }) = instance.forced {
            Diagnosis { health, ailment: (health != Health::Healthy).then_some(Ailment::Forced), until: None }
        } else if context.now < ready {
            let (health, until) = match application.grace {
                Some((grace, _)) if context.now < instance.booted + grace => {
                    (Health::Initializing, ready.min(instance.booted + grace))
                }
                Some((_, expired)) => (expired, ready),
                None => (Health::Unhealthy, ready),
            };
            Diagnosis::ailing(health, Ailment::Booting, Some(until))
        } else if breaks.is_some_and(|breaks| context.now >= breaks) {
            Diagnosis::ailing(Health::Unhealthy, Ailment::BadModel, None)
        } else if let Some((up, down)) = application.flapping {
            let phase = (context.now.0 - ready.0) % (up + down);
            let turns = context.now + Duration::from_millis(if phase < up { up } else { up + down } - phase);
            let until = breaks.into_iter().chain([turns]).min();
            match phase < up {
                true => Diagnosis::healthy(until),
                false => Diagnosis::ailing(Health::Unhealthy, Ailment::Flapping, until),
            }
        } else {
            Diagnosis::healthy(breaks)
        }
    }

    fn application(&self, scenario: &Scenario, instance: &Instance) -> Application {
        let extension = self.model_of(instance).extensions().iter().find(|extension| is_health_extension(extension));
        let is_bad = |change: &&BadChange| {
            self.model_run_by(&instance.build).is_some_and(|model| change.models.contains(&*model.digest))
        };
        let text = std::cell::LazyCell::new(|| self.model_text(instance));
        let applies =
            |set: &Option<String>, model: &Option<String>| matches(set, self.id.as_str()) && matches(model, &text);
        let boots = scenario.slow_boot.iter().filter(|rule| applies(&rule.set_contains, &rule.model_contains));
        let breaking = scenario.unhealthy.iter().filter(|rule| applies(&rule.set_contains, &rule.model_contains));
        let flapping = scenario.flapping.iter().find(|rule| applies(&rule.set_contains, &rule.model_contains));
        let milliseconds = |seconds: u32| u64::from(seconds.max(PROBE_SECONDS)) * 1000;
        Application {
            // The load balancer probes every instance, whichever model it runs.
            has_health_source: extension.is_some() || self.model().profile.has("networkProfile.healthProbe"),
            lasts_once_changed: scenario.bad_change.as_ref().filter(is_bad).map(|change| change.lasts),
            grace: extension.and_then(grace),
            breaks_after: breaking.map(|rule| seconds(rule.after)).min(),
            boot: seconds(boots.map(|rule| rule.seconds).max().unwrap_or(0)),
            flapping: flapping.map(|rule| (milliseconds(rule.healthy_seconds), milliseconds(rule.unhealthy_seconds))),
        }
    }

    /// What a scenario's `model_contains` is matched against.
    fn model_text(&self, instance: &Instance) -> String {
        let size = self.model_of(instance).size(instance.id);
        json!({"sku": {"name": size}, "virtualMachineProfile": self.effective_profile(&instance.build)}).to_string()
    }

    /// From when the cause of a scenario's alert holds, if an instance runs its model at all.
    pub fn alarming_from(&self, alert: &Alert) -> Option<Time> {
        let mut builds = BTreeMap::new();
        let runs_it = |instance: &&Instance| {
            let Instance { build, power, standby, .. } = instance;
            let key = (build.revision, build.disk_revision, build.image_version.clone());
            let is_up = *power == Power::Running && !standby && !instance.tasks.iter().any(|task| task.interrupts);
            is_up && *builds.entry(key).or_insert_with(|| matches(&alert.model_contains, &self.model_text(instance)))
        };
        let running =
            self.instances.values().filter(|_| matches(&alert.set_contains, self.id.as_str())).filter(runs_it);
        running.map(|instance| instance.changed + seconds(alert.after)).min()
    }

    pub(super) fn in_outage(&self, context: &Context, instance: &Instance) -> bool {
        let outages = context.scenario.zone_outage.iter().filter(|outage| instance.zone.as_ref() == Some(&outage.zone));
        let mut spans = outages.map(|outage| self.span(context, outage));
        spans.any(|(from, until)| from <= context.now && until.is_none_or(|until| context.now < until))
    }

    fn span(&self, context: &Context, outage: &ZoneOutage) -> (Time, Option<Time>) {
        let from = self.created.max(context.scenario_set_at) + seconds(outage.after);
        (from, outage.seconds.map(|lasts| from + seconds(lasts)))
    }
}

/// Microsoft's health extension docs: only version 2 has `Initializing` and a grace period.
fn grace(extension: &Value) -> Option<(Duration, Health)> {
    extension.text("properties.typeHandlerVersion").filter(|version| version.starts_with('2'))?;
    let settings = extension.at("properties.settings");
    let number = |name| settings.at(name).as_u64();
    let probing = number("intervalInSeconds")
        .unwrap_or(PROBE_SECONDS.into())
        .saturating_mul(number("numberOfProbes").unwrap_or(1));
    let expired = if settings.is("protocol", "tcp") { Health::Unhealthy } else { Health::Unknown };
    Some((Duration::from_secs(number("gracePeriod").unwrap_or(probing)), expired))
}
