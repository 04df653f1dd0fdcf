//! Plays a story: builds its set, applies its change among the bystanders, and finds out what that left behind.

use std::time::Duration;

use serde_json::{Value as Json, json};
use vmss_arm::CancellationToken;
use vmss_emulator::InstanceFacts;

use crate::azure::{Azure, set_id, sicken};
use crate::harness::{Action, Lab, Managed, provider};
use crate::referee::{Aftermath, Breach, Ending, judge};
use crate::sabotage::Sabotage;
use crate::samples::{EXTENSION, LEGACY, patched};
use crate::staging::Version;
use crate::story::{Incident, Part, Source, Story, Subject};

pub struct Played {
    pub is_green: bool,
    /// The forecast, and what the apply said.
    pub text: String,
    pub verdict: Result<(), Breach>,
}

/// With `is_told`, prints everything that happens.
pub fn play(story: &Story, sabotage: Option<Sabotage>, is_told: bool) -> Played {
    let (lab, folder) = (Lab::new(), story.block.hooks.map(|_| tempfile::tempdir().unwrap()));
    let log = folder.as_ref().map(|folder| folder.path().join("hooks")).unwrap_or_default();
    let block = patched(story.rollout_block(log.to_str().unwrap()), &sabotage.map_or(json!({}), Sabotage::block));
    let configure = |version| {
        let own = if story.subject == Subject::ExtensionResource {
            story.extension_resource(version)
        } else {
            story.set(version)
        };
        patched(own, &json!({ "rollout": block }))
    };
    let mut resource = build(&lab, story, configure(Version::Old));
    resource.config = configure(Version::New);
    let plan = resource.plan();
    plan.ok();
    let forecast = plan.text();

    lab.scenario(&story.scenario());
    let (azure, first_event) = (Azure::new(&lab, story, log, sabotage), lab.world().last_event());
    // With a meddler, the harness knows that state may end with another count than the plan's.
    lab.meddle(|_, _| {});
    let run = resource.apply_with(&provider(azure.clone(), json!({ "features": {} }), CancellationToken::new()), plan);
    lab.runtime.block_on(async { azure.catch_up() });
    if is_told {
        tell(&lab, first_event);
        println!("{story:#?}\n{}", run.text());
    }

    let (hooks, state) = (azure.hooks_run(), &mut *azure.state.lock().unwrap());
    state.call_off_incidents();
    let (is_green, text) = (!run.failed(), run.text());
    let set = lab.world().scale_set(&set_id()).unwrap();
    let ending = Ending { is_green, forecast: &forecast, text: &text[forecast.len()..], set: &set, hooks: &hooks };
    let verdict = judge(
        story,
        &state.chronicle,
        &ending,
        &mut Later { lab: &lab, story, resource, old: configure(Version::Old) },
    );
    Played { is_green, text, verdict }
}

/// The set as it is before the change, and the resource that makes the change.
fn build<'a>(lab: &'a Lab, story: &Story, config: Json) -> Managed<'a> {
    lab.scenario("[timing]\ninstant = true");
    let unsoaked = patched(
        config.clone(),
        &json!({ "rollout": { "soak": "PT0S", "before_instance": null, "after_instance": null } }),
    );
    let mut resource = match story.subject {
        Subject::NewSet => lab.manage(story.kind, config),
        Subject::Set => lab.manage(story.kind, unsoaked),
        Subject::ExtensionResource => {
            lab.manage(story.kind, story.set(Version::Old)).apply().ok();
            lab.manage(EXTENSION, unsoaked)
        }
    };
    if story.size == 0 && !story.was_always_empty() {
        let count = |count: u32| {
            if story.kind == LEGACY { json!({ "sku": { "capacity": count } }) } else { json!({ "instances": count }) }
        };
        resource.change(count(1)).apply().ok();
        resource.change(count(0));
    }
    if story.subject != Subject::NewSet {
        resource.apply().ok();
    }
    let incidents = || story.bystanders.incidents.iter().map(|(_, incident)| incident);
    if story.subject != Subject::ExtensionResource {
        // A legacy set's count and size are in one block, and the harness ignores only whole ones.
        let has_autoscaler = incidents().any(|it| matches!(it, Incident::Autoscale(_)));
        let may_ignore = story.kind != LEGACY || !story.parts.contains(&Part::Size);
        resource.ignore_changes.extend((has_autoscaler && may_ignore).then(|| story.count_argument()));
        resource.ignore_changes.extend(incidents().any(|it| *it == Incident::PipelineTags).then_some("tags"));
    }
    lab.scenario(&story.calm_scenario());
    let mut world = lab.world();
    // Most of these sets have run for hours, so that Azure repairs an ill instance at once.
    world.advance(Duration::from_secs(if story.seed.is_multiple_of(4) { 400 } else { 7200 }));
    let instances = world.scale_set(&set_id()).map(|set| set.instances).unwrap_or_default();
    if let Some((sickness, instance)) =
        story.bystanders.sick_before.zip(instances.get(story.seed as usize % instances.len().max(1)))
    {
        sicken(&mut world, &instance.instance_id, sickness);
    }
    resource
}

fn tell(lab: &Lab, first_event: u64) {
    let events = lab.world().events_since(first_event);
    for event in &events {
        let line = serde_json::to_string(&event.kind).unwrap().replace(&set_id(), "").replace('"', "");
        let is_dull =
            line.contains("kind:serving") || (line.contains("method:GET") && std::env::var("VMSS_READS").is_err());
        if !is_dull {
            println!(
                "{:>5} {}",
                event.time.since(events[0].time).as_secs(),
                line.chars().take(170).collect::<String>()
            );
        }
    }
}

/// What a user could try once the apply is over.
struct Later<'a> {
    lab: &'a Lab,
    story: &'a Story,
    resource: Managed<'a>,
    old: Json,
}

impl Later<'_> {
    fn instances(&self) -> Vec<InstanceFacts> {
        self.lab.world().scale_set(&set_id()).unwrap().instances
    }

    /// The reaper stops, every unrelated sickness passes, and Azure finishes what it was doing.
    fn calm_down(&self) {
        self.lab.scenario(&self.story.calm_scenario());
        for instance in self.instances().iter().filter(|instance| instance.forced.is_some()) {
            self.lab.world().set_health(&set_id(), &instance.instance_id, None).unwrap();
        }
        self.lab.world().advance(Duration::from_secs(600));
    }
}

impl Aftermath for Later<'_> {
    fn failures_of_a_scale_out(&mut self) -> Vec<String> {
        let before = self.instances();
        let mut world = self.lab.world().clone();
        // The copy has no reaper to hide what becomes of the new instances.
        let scenario = format!("allow_dangling_references = true\n{}", self.story.calm_scenario());
        world.set_scenario(vmss_emulator::Scenario::from_toml(&scenario).unwrap());
        world.set_capacity(&set_id(), world.scale_set(&set_id()).unwrap().capacity as u32 + 3).unwrap();
        let (end, mut failed) = (world.now() + Duration::from_secs(1500), Vec::new());
        while let Some(next) = world.next_change().filter(|next| *next < end && failed.is_empty()) {
            world.advance_to(next);
            let instances = world.scale_set(&set_id()).unwrap().instances.into_iter();
            let new = instances.filter(|it| before.iter().all(|old| old.instance_id != it.instance_id));
            failed.extend(new.filter(crate::chronicle::has_flaw).map(|it| it.instance_id));
        }
        failed
    }

    fn is_plan_empty(&mut self) -> Result<(), String> {
        // A count that bystanders have changed is drift, which is the plan's to show.
        self.resource
            .ignore_changes
            .extend((self.story.subject != Subject::ExtensionResource).then(|| self.story.count_argument()));
        self.calm_down();
        let plan = self.resource.plan();
        if plan.action == Action::Nothing && !plan.failed() {
            Ok(())
        } else {
            Err(format!(
                "{:?} {}",
                crate::harness::mismatches(
                    &self.resource.resource.block,
                    &plan.planned.state,
                    &self.resource.stored.state,
                    false
                ),
                plan.text()
            ))
        }
    }

    fn recover(&mut self) -> Result<(), String> {
        if self.story.is_bad() {
            self.resource.config = self.old.clone();
            // A pipeline's change may be left to deliver, and the revert takes the only health source away.
            self.resource.change(json!({ "rollout": { "require_health": self.story.source != Source::None } }));
        }
        self.calm_down();
        let run = self.resource.apply();
        let flawed: Vec<_> =
            self.instances().into_iter().filter(crate::chronicle::has_flaw).map(|it| it.instance_id).collect();
        match run.failed() || !flawed.is_empty() {
            true => Err(format!("{flawed:?} have the flaw. {}", run.text())),
            false => self.is_plan_empty(),
        }
    }
}
