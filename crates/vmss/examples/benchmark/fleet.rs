//! Sets that exist and are healthy, on an emulator of their own, and one change to them.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Bench;
use crate::azure::{Azure, Traffic};
use crate::project::{Project, Provider};
use crate::usage::Ended;

/// Times are uneven, as the emulator has them by default. Both providers meet the same times for the same seed.
const AZURE: &str = "throttle = true\ntiming.spread = 0.47\n";
/// For how long after an apply its harm is counted, beyond the time that the bad change takes to show.
const AFTERMATH_SECONDS: u64 = 600;
pub const BLUE_GREEN: Settings = &[("method", "Recreate"), ("surge_percent", "100")];
pub const NEW_IMAGE: (&str, &str) = ("image_version", "2.0.0");

/// Values for the variables of `fleets.tf`.
pub type Settings = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy)]
pub struct Fleet {
    pub provider: Provider,
    pub is_flexible: bool,
    pub mode: &'static str,
    pub sets: usize,
    pub instances: usize,
    pub settings: Settings,
}

pub struct Change {
    pub ended: Ended,
    pub traffic: Traffic,
    /// The emulator's snapshot, once the aftermath is over.
    pub state: Value,
}

impl Fleet {
    /// A Flexible set and a Uniform one, with our provider and the README's block.
    pub fn both(mode: &'static str, instances: usize) -> [Fleet; 2] {
        [true, false].map(|is_flexible| Fleet {
            provider: Provider::Ours,
            is_flexible,
            mode,
            sets: 1,
            instances,
            settings: &[],
        })
    }

    /// The same in each mode.
    pub fn each(instances: usize) -> impl Iterator<Item = Fleet> {
        let [flexible, uniform] = Fleet::both("", instances);
        [flexible, uniform]
            .into_iter()
            .flat_map(|fleet| ["Manual", "Rolling", "Automatic"].map(|mode| Fleet { mode, ..fleet }))
    }

    pub fn with(self, settings: Settings) -> Fleet {
        Fleet { settings, ..self }
    }

    pub fn under_azurerm(self) -> Fleet {
        Fleet { provider: Provider::Azurerm, ..self }
    }

    pub fn kind(&self) -> &'static str {
        if self.is_flexible { "Flexible" } else { "Uniform" }
    }

    pub fn name(&self) -> String {
        format!("{}, {}", self.kind(), self.mode)
    }

    pub fn create<'a>(&self, bench: &Bench, azure: &'a Azure) -> Result<Project<'a>> {
        let configuration = include_str!("fleets.tf").replace("README_BLOCK", &readmes_block()?.join("\n# ours: "));
        let mut project = Project::of(&configuration, bench, azure, self.provider)?;
        project.set(if self.is_flexible { "flexible_sets" } else { "uniform_sets" }, self.sets);
        project.set("instances", self.instances);
        project.set("mode", self.mode);
        self.settings.iter().for_each(|(variable, value)| project.set(variable, value));
        project.apply()?;
        azure.wait_an_hour()?;
        Ok(project)
    }

    /// Gives a variable a new value and applies that, with throttling, uneven times and whatever else `scenario` says.
    pub fn change(&self, bench: &Bench, change: (&str, &str), scenario: &str) -> Result<Change> {
        self.change_and_wait(bench, change, scenario, 0)
    }

    /// The same for a change whose flaw shows only after so many seconds.
    pub fn change_and_wait(
        &self,
        bench: &Bench,
        (variable, value): (&str, &str),
        scenario: &str,
        delay: u64,
    ) -> Result<Change> {
        let azure = Azure::start(bench, "", false)?;
        let mut project = self.create(bench, &azure)?;
        azure.set_scenario(&format!("{AZURE}{scenario}"))?;
        project.set(variable, value);
        project.save_plan("plan")?;
        azure.wait_an_hour()?;
        let (ended, traffic) = azure.watch(|| {
            let ended = project.try_apply()?;
            azure.wait(delay + AFTERMATH_SECONDS).map(|()| ended)
        })?;
        Ok(Change { ended, traffic, state: azure.control("state")? })
    }
}

/// The arguments in the README's `rollout` block, so that the figures are always of the block that it recommends.
pub fn readmes_block() -> Result<Vec<&'static str>> {
    let block =
        include_str!("../../../../README.md").split_once("rollout {").and_then(|(_, rest)| rest.split_once('}'));
    Ok(block.context("the README has no rollout block")?.0.trim().lines().collect())
}

impl Change {
    pub fn instances(&self) -> impl Iterator<Item = &Value> {
        let sets = self.state["scale_sets"].as_array().into_iter().flatten();
        sets.flat_map(|set| set["instances"].as_array().into_iter().flatten())
    }

    /// How many instances run the new image.
    pub fn moved(&self) -> usize {
        self.instances().filter(|instance| instance["image_version"] == NEW_IMAGE.1).count()
    }

    /// Fails unless the apply was green and brought every instance the new image.
    pub fn delivered(self, fleet: &Fleet) -> Result<(crate::usage::Usage, Traffic)> {
        let moved = self.moved();
        let usage = self.ended.ok().with_context(|| fleet.name())?;
        ensure!(moved == fleet.sets * fleet.instances, "only {moved} instances run the new image");
        Ok((usage, self.traffic))
    }
}
