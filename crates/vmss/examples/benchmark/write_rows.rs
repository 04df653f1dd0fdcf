//! The rows about creating, destroying and rolling a scale set.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use vmss_rollout::{HEALTH_LAG, Policy};

use crate::Bench;
use crate::azure::{Azure, INSTANT, set_id};
use crate::project::{Project, Provider};
use crate::report::{Row, growth_rows, seconds};
use crate::usage::Usage;

/// What `batch_percent = 20` in main.tf comes to.
const BATCHES: f64 = 5.0;
const THROTTLED: &str = "throttle = true";

pub fn lifecycle(bench: &Bench) -> Result<Vec<Row>> {
    // At this pace the clock never jumps, so our own waits take real time too.
    let azure = Azure::start(bench, &format!("pace = 1\n{INSTANT}"), false)?;
    let [ours, theirs] = [(Provider::Ours, 3), (Provider::Azurerm, 1)].map(|(provider, runs)| {
        let mut project = Project::new(bench, &azure, provider)?;
        project.default_waits = true;
        bench.median(runs, |wall| *wall, || Ok(project.apply()?.wall + project.destroy()?.wall))
    });
    Ok(vec![Row::fraction("Create, then destroy, one set: wall time", seconds, ours?, theirs?, 10.0)])
}

pub fn rollout(bench: &Bench) -> Result<Vec<Row>> {
    let instances = bench.size(100);
    let azure = Azure::start(bench, THROTTLED, false)?;
    let ours = change_image(bench, &azure, Provider::Ours, instances)?;
    let theirs = change_image(bench, &azure, Provider::Azurerm, instances)?;
    let reimage = azure.control("scenario")?["timing"]["reimage"].as_f64().context("no timing")?;
    let floor = BATCHES * (reimage + HEALTH_LAG.as_secs_f64()) + Policy::default().soak.as_secs_f64();

    let work = |what| format!("Manual image change, {instances} instances: {what}");
    let (target, excess) = (format!("at most 1.15 times the floor of {}", seconds(floor)), ours.emulated / floor);
    let count = |requests: f64| requests.to_string();
    Ok(vec![
        Row::new(work("emulated time"), seconds(ours.emulated), target, excess <= 1.15)
            .against(seconds(theirs.emulated))
            .ratio(format!("{excess:.2} times")),
        Row::fraction(work("ARM requests"), count, ours.requests as f64, theirs.requests as f64, 4.0),
        Row::new(work("429s"), ours.throttled, "none", ours.throttled == 0).against(theirs.throttled),
    ])
}

pub fn growth(bench: &Bench) -> Result<Vec<Row>> {
    let sizes = [100, 1000].map(|size| bench.size(size));
    let azure = Azure::start(bench, THROTTLED, false)?;
    let [small, large] = sizes.map(|instances| {
        let run = || Ok(change_image(bench, &azure, Provider::Ours, instances)?.usage);
        bench.median(3, |usage: &Usage| usage.provider_cpu, run)
    });
    Ok(growth_rows(&format!("Image change on {} instances against {}", sizes[1], sizes[0]), &small?, &large?))
}

struct Change {
    usage: Usage,
    /// Seconds on the emulator's clock, from the apply's first ARM request to its last.
    emulated: f64,
    requests: usize,
    throttled: usize,
}

/// Creates a set, measures the apply that changes its image, and destroys it.
fn change_image(bench: &Bench, azure: &Azure, provider: Provider, instances: usize) -> Result<Change> {
    let mut project = Project::new(bench, azure, provider)?;
    if provider == Provider::Ours {
        project.uncomment("with rollout")?;
    }
    project.set("instances", instances);
    project.set("health_checked", true);
    project.apply()?;
    azure.wait_an_hour()?;

    project.set("image_version", "2.0.0");
    let (usage, traffic) = azure.watch(|| project.apply())?;
    let state = azure.control(&format!("state?set={}", set_id(0)))?;
    let fleet = state["scale_sets"][0]["instances"].as_array().context("the set is gone")?;
    let moved = fleet.iter().filter(|instance| instance["image_version"] == "2.0.0").count();
    ensure!(moved == instances, "only {moved} of {instances} instances run the new image");
    azure.arm("DELETE", &set_id(0), &Value::Null)?;
    azure.wait_an_hour()?;

    let requests = traffic.requests;
    let time = |request: Option<&Value>| request.and_then(|request| request["time"].as_f64()).context("no request");
    Ok(Change {
        usage,
        emulated: (time(requests.last())? - time(requests.first())?) / 1000.0,
        requests: requests.len(),
        throttled: requests.iter().filter(|request| request["status"] == 429).count(),
    })
}
