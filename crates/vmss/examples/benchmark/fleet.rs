//! Sets that exist and are healthy, on an emulator of their own, and one change to them.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Bench;
use crate::azure::{Azure, Traffic};
use crate::project::{Project, Provider};
use crate::usage::Ended;

const THROTTLED: &str = "throttle = true\n";
/// Every instance takes the median time, so that a rollout's floor is exact and both providers meet the same Azure.
const EVEN_TIMES: &str = "timing.spread = 0\n";
/// For how long after an apply its harm is counted.
pub const AFTERMATH_SECONDS: u64 = 600;
pub const NEW_IMAGE: (&str, &str) = ("image_version", "2.0.0");

#[derive(Clone, Copy)]
pub struct Fleet {
    pub provider: Provider,
    pub is_flexible: bool,
    pub mode: &'static str,
    pub sets: usize,
    pub instances: usize,
    pub surge_percent: usize,
}

pub struct Change {
    pub ended: Ended,
    pub traffic: Traffic,
    /// The emulator's snapshot, once the aftermath is over.
    pub state: Value,
}

impl Fleet {
    /// One of each type in each mode, with our provider.
    pub fn each(instances: usize) -> impl Iterator<Item = Fleet> {
        let modes = move |is_flexible| {
            let fleet = Fleet { provider: Provider::Ours, is_flexible, mode: "", sets: 1, instances, surge_percent: 0 };
            ["Manual", "Rolling", "Automatic"].map(|mode| Fleet { mode, ..fleet })
        };
        [true, false].into_iter().flat_map(modes)
    }

    pub fn name(&self) -> String {
        format!("{}, {}", if self.is_flexible { "Flexible" } else { "Uniform" }, self.mode)
    }

    pub fn create<'a>(&self, bench: &Bench, azure: &'a Azure) -> Result<Project<'a>> {
        let mut project = Project::of(include_str!("fleets.tf"), bench, azure, self.provider)?;
        project.set(if self.is_flexible { "flexible_sets" } else { "uniform_sets" }, self.sets);
        project.set("instances", self.instances);
        project.set("mode", self.mode);
        project.set("surge_percent", self.surge_percent);
        project.apply()?;
        azure.wait_an_hour()?;
        Ok(project)
    }

    /// Gives a variable a new value and applies that, with throttling, even times and whatever else `scenario` says.
    pub fn change(&self, bench: &Bench, (variable, value): (&str, &str), scenario: &str) -> Result<Change> {
        let azure = Azure::start(bench, EVEN_TIMES, false)?;
        let mut project = self.create(bench, &azure)?;
        azure.set_scenario(&format!("{THROTTLED}{EVEN_TIMES}{scenario}"))?;
        project.set(variable, value);
        project.save_plan("plan")?;
        azure.wait_an_hour()?;
        let (ended, traffic) = azure.watch(|| {
            let ended = project.try_apply()?;
            azure.wait(AFTERMATH_SECONDS).map(|()| ended)
        })?;
        Ok(Change { ended, traffic, state: azure.control("state")? })
    }
}

impl Change {
    pub fn instances(&self) -> impl Iterator<Item = &Value> {
        let sets = self.state["scale_sets"].as_array().into_iter().flatten();
        sets.flat_map(|set| set["instances"].as_array().into_iter().flatten())
    }

    /// Fails unless the apply was green and brought every instance the new image.
    pub fn delivered(self, fleet: &Fleet) -> Result<(crate::usage::Usage, Traffic)> {
        let moved = self.instances().filter(|instance| instance["image_version"] == NEW_IMAGE.1).count();
        let usage = self.ended.ok().with_context(|| fleet.name())?;
        ensure!(moved == fleet.sets * fleet.instances, "only {moved} instances run the new image");
        Ok((usage, self.traffic))
    }
}
