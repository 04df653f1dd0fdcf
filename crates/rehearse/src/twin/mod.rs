//! A scale set as the plan found it, in an emulator of its own.

mod document;
mod members;
pub(crate) mod metrics;

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value as Json, json};
use vmss_compute::{AlertRuleKind, SCALE_SET, json};
use vmss_emulator::{Pace, SUBSCRIPTION_ID, Scenario, SetFacts, Time, World};
use vmss_model::{Memory, StandIn, Value, alert_rule_ids, id};
use vmss_provider::{Private, Stored};
use vmss_rollout::{InstancePortrait, Ledger, Portrait, Secrets, Stamp, Vintage};

pub(crate) use document::{Health, health_settings};

use crate::azure::Member;
use crate::job::{Job, as_own_arguments};
use crate::movers;
use crate::plan::{Action, Change};
use crate::subject::Subject;

/// For a plan that says nothing of time. Any fixed time will do: the same plan must give the same report.
const DAWN: Time = Time(1_767_225_600_000);
/// Long enough for every instance to count as settled.
const AGE: Duration = Duration::from_secs(3600);
/// From the plan to its apply.
const REVIEW: Duration = Duration::from_secs(60);
/// The year 3000. Anyone may have edited a state, and no rehearsal may count its way out of the calendar.
const LATEST_TIME: u64 = 32_503_680_000_000;
const UNBUILT: &str = "The emulator cannot build its twin.";

#[derive(Clone)]
pub(crate) struct Twin {
    pub world: World,
    /// The state of the resource that changes.
    pub stored: Stored,
    /// That state is the real plan's, so it has been refreshed.
    pub is_refreshed: bool,
    /// An unfinished change has made them ill, so they are well once they are given another.
    pub harmed: BTreeSet<Member>,
    /// The digest of the model that the set had before any unfinished rollout, if there is one.
    pub proven: Option<String>,
    pub notes: Vec<String>,
}

impl Twin {
    pub fn build(subject: &Subject, health: Health) -> Result<(Twin, Job, Vec<StandIn>), String> {
        let (change, set_id) = (subject.change, set_id(subject));
        let (job, stand_ins) = Job::of(subject, &set_id);
        let before = if job.action == Action::Create { Value::Null } else { as_own_arguments(&change.before) };
        let mut notes = Vec::new();
        let document = document::of(subject, &before, health, &mut notes);
        let known = subject.knowledge().filter(|_| document.as_ref().is_some_and(vmss_compute::has_model));
        let written = known.and_then(|private| private.history().ledger.times().0).map_or(DAWN, time_of);
        let world = surroundings(subject, &job, &set_id, written)?;
        let stored = Stored { private: Private::knowing(memory(change, &before)), state: before };
        let mut twin = Twin { world, stored, is_refreshed: false, harmed: BTreeSet::new(), proven: None, notes };
        match (document, known) {
            (Some(document), Some(known)) => twin.take_after(known, (subject, &job, health), &set_id, document)?,
            (Some(document), None) => {
                put(&mut twin.world, &set_id, document)?;
                twin.world.advance(AGE);
            }
            (None, _) => {}
        }
        Ok((twin, job, stand_ins))
    }

    /// Builds the set with the instances that the plan knew, and gives the provider the plan's own knowledge of them.
    fn take_after(
        &mut self,
        known: &Private,
        (subject, job, health): (&Subject, &Job, Health),
        set_id: &str,
        mut document: Json,
    ) -> Result<(), String> {
        let mut ledger = known.history().ledger.clone();
        if let Secrets::Replaced { on_disk } = ledger.secrets() {
            document::replace_secrets(&mut document, on_disk);
        }
        let baseline = self.on_baseline(known, subject, health, set_id);
        let (began, portrait) = (self.world.now(), ledger.portrait());
        if portrait.is_some() {
            json::set(&mut document, "sku.capacity", 0);
        }
        put(&mut self.world, set_id, document)?;
        let planned_at = ledger.times().1.map_or(began, time_of);
        self.world.advance_to(planned_at.max(self.world.now()) + if portrait.is_some() { REVIEW } else { AGE });
        if let Some(portrait) = &portrait {
            let stored = baseline.as_ref().and_then(|world| world.stored(set_id));
            self.populate(set_id, (portrait, &ledger), stored, Time(began.0.saturating_sub(AGE.as_millis() as u64)))?;
        }

        let proven = baseline.as_ref().filter(|_| ledger.has_left_proven_model());
        self.proven = proven.and_then(|world| latest_digest(&world.scale_set(set_id)?).cloned());
        let read = |mut world: World| world.arm("GET", &format!("{set_id}?$expand=userData"), Json::Null).document();
        let fleet = movers::look(&self.world, job, set_id, &ledger)?;
        ledger.transplant(&fleet, baseline.map(read).as_ref().map(vmss_fleet::model_of));
        let value = if self.stored.state.is_null() { &job.config } else { &self.stored.state };
        let strays = ledger.contradicted_by(&fleet, &job.resource.ownership(value));
        if !strays.is_empty() && health == Health::AsPlanned {
            let strays = vmss_rollout::name_instances(strays.iter().map(String::as_str));
            return Err(format!("The plan knows something of {strays} that the emulator cannot reproduce."));
        }
        (self.stored.private, self.is_refreshed) = (known.before_plan(ledger), true);
        Ok(())
    }

    /// A world in which the set has its baseline's model and no instances, if it has left that model.
    fn on_baseline(&self, known: &Private, subject: &Subject, health: Health, set_id: &str) -> Option<World> {
        let (state, _) = known.history().baseline(subject.change.resource)?;
        let state = if state.is_null() { state } else { as_own_arguments(&state) };
        let mut document = document::of(subject, &state, health, &mut Vec::new())?;
        document::remove_extensions(&mut document, &Vec::from_iter(known.history().ledger.drifted_extensions()));
        json::set(&mut document, "sku.capacity", 0);
        let mut world = self.world.clone();
        put(&mut world, set_id, document).ok().map(|()| world)
    }

    fn populate(
        &mut self,
        set_id: &str,
        (portrait, ledger): (&Portrait, &Ledger),
        baseline: Option<&Json>,
        long_ago: Time,
    ) -> Result<(), String> {
        let current = self.world.stored(set_id).cloned().unwrap_or_default();
        let drifted_extensions = ledger.drifted_extensions().collect();
        let models = members::Models { current: &current, baseline, drifted_extensions };
        let population = members::population(portrait, &models, long_ago);
        self.world.populate(set_id, &population).map_err(|error| format!("{UNBUILT} {error}"))?;
        let id = self.world.scale_set(set_id).map(|set| set.id).unwrap_or_default();
        self.harmed =
            portrait.instances.iter().filter(|it| it.is_harmed).map(|it| (id.clone(), it.id.clone())).collect();
        self.notes.extend(starting_point(portrait));
        Ok(())
    }

    /// `scenario` with what every scenario of this twin has.
    pub fn adapted(&self, mut scenario: Scenario) -> Scenario {
        let own = self.world.scenario();
        scenario.latest_image_version = scenario.latest_image_version.or(own.latest_image_version.clone());
        scenario.timing.metric_delay = own.timing.metric_delay;
        adapted(scenario)
    }
}

/// An Azure that has the groups and the alert rules that the change needs, and no set yet.
fn surroundings(subject: &Subject, job: &Job, set_id: &str, now: Time) -> Result<World, String> {
    let mut rules = [&as_own_arguments(&subject.change.before), &job.config].map(alert_rule_ids).concat();
    rules.dedup();
    let ids = || [set_id].into_iter().chain(rules.iter().map(String::as_str));
    let subscriptions: Vec<String> = ids().filter_map(id::subscription_of).map(str::to_owned).collect();
    let mut scenario = Scenario { latest_image_version: latest_image_version(subject), ..Scenario::default() };
    scenario.timing.metric_delay = metrics::delay(&job.config, scenario.timing.metric_delay);
    let mut world = World::starting_at(now, adapted(scenario), &subscriptions);
    let new_group = job.config.get("resource_group_name").text().trim();
    let new_group = format!("/subscriptions/{}/resourceGroups/{new_group}", world.subscription());
    let groups = ids().chain([new_group.as_str()]).map(|id| id.split('/').take(5).collect::<Vec<_>>().join("/"));
    for group in groups.filter(|group| !group.ends_with('/')) {
        put(&mut world, &group, json!({"location": "westeurope"}))?;
    }
    for rule in &rules {
        let kind = vmss_arm::ResourceId::parse(rule).map(|id| id.resource_type()).unwrap_or_default();
        let version = AlertRuleKind::of(&kind).map(AlertRuleKind::api_version).unwrap_or_default();
        // A Prometheus group is refused unless one of its rules can fire.
        let document = json!({"location": "global", "properties": {"rules": [{"alert": "rehearsal"}]}});
        put(&mut world, &format!("{rule}?api-version={version}"), document)?;
    }
    Ok(world)
}

/// What the plan found `latest` to be. Failing that, it is taken not to have moved.
fn latest_image_version(subject: &Subject) -> Option<String> {
    let newest = subject.change.planned.as_ref().map(Private::newest).unwrap_or_default();
    let running = || Some((*subject.knowledge()?.history().ledger.image_versions().first()?).to_owned());
    newest.of_planned.or(newest.of_baseline).or_else(running)
}

fn starting_point(portrait: &Portrait) -> Option<String> {
    let count = |is: fn(&InstancePortrait) -> bool| portrait.instances.iter().filter(|it| is(it)).count();
    let facts = [
        (count(|it| it.model != Vintage::Current), "on an earlier model"),
        (count(|it| it.is_evicted || it.ailment.is_some_and(|ailment| !ailment.is_passing())), "not serving"),
        (count(|it| it.is_protected || it.is_protected_from_scale_in), "protected"),
        (count(|it| it.is_extra), "extra"),
    ];
    let facts = facts.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"));
    let facts = Some(facts.collect::<Vec<_>>().join(", ")).filter(|facts| !facts.is_empty())?;
    Some(format!("The twin starts with the instances that the plan found: {facts}."))
}

/// Rounded up, so that what came after a write in Azure does so in the emulator too.
fn time_of(Stamp(microseconds): Stamp) -> Time {
    Time(u64::try_from(microseconds).unwrap_or(0).div_ceil(1000).min(LATEST_TIME))
}

/// The digest of the model that a new instance of the set would get.
pub(crate) fn latest_digest(set: &SetFacts) -> Option<&String> {
    set.models.iter().find(|model| model.latest).map(|model| &model.digest)
}

/// A scenario for a twin, around which nothing exists, and whose clock is the rehearsal's to move.
fn adapted(mut scenario: Scenario) -> Scenario {
    // Rows are compared with one another, so no instance may be slow by chance in one and quick in the next.
    scenario.timing.spread = 0.0;
    // The provider learns the same from a list that has every VM's health, and reading each VM is a third of the work.
    scenario.unknowns.full_views_in_vm_lists = true;
    let offers_everything =
        scenario.size.is_empty() && scenario.image.is_empty() && scenario.restricted_size.is_empty();
    Scenario { pace: Pace::Jump, allow_dangling_references: true, terms_accepted: true, offers_everything, ..scenario }
}

/// A new set goes into the subscription of its subnet, as it must.
fn set_id(subject: &Subject) -> String {
    let (change, unnamed) = (subject.change, "standin");
    let known = match subject.set {
        Some(set) if change.is_set() || !set.is_new() => [set.before.get("id"), &Value::Null],
        Some(_) => [&Value::Null; 2],
        None => [&change.after, &change.before].map(|value| value.get(crate::plan::SET_ID)),
    };
    if let Some(id) = known.into_iter().map(|id| id.text().trim()).find(|id| !id.is_empty()) {
        return id.to_owned();
    }
    let planned = subject.set.map_or(&Value::Null, |set| &set.after);
    let mut subnets =
        ["network_interface", "network_profile"].into_iter().map(|it| planned.get(it).at("ip_configuration.subnet_id"));
    let subscription = subnets.find_map(|subnet| id::subscription_of(subnet.text())).unwrap_or(SUBSCRIPTION_ID);
    let [group, name] = ["resource_group_name", "name"].map(|name| match planned.get(name).text().trim() {
        "" => unnamed,
        given => given,
    });
    format!("/subscriptions/{subscription}/resourceGroups/{group}/providers/{SCALE_SET}/{name}")
}

/// Without private data, state is taken to hold every secret, and every extension in it to be the configuration's.
fn memory(change: &Change, state: &Value) -> Memory {
    match change.knowledge() {
        Some(private) => private.memory().clone(),
        None if state.is_null() => Memory::default(),
        None => Memory {
            provenance: change.resource.plan(&Value::Null, state, &Memory::default()).provenance,
            ..Memory::default()
        },
    }
}

fn put(world: &mut World, target: &str, body: Json) -> Result<(), String> {
    let response = world.arm("PUT", target, body);
    world.settle();
    match response.status {
        ..300 => Ok(()),
        _ => Err(format!("{UNBUILT} {}", json::text(&response.document(), "error.message"))),
    }
}
