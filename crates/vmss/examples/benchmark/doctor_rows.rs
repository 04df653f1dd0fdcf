//! What `vmss doctor` takes for many sets, on an emulator that throttles in real time.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Bench;
use crate::azure::{Azure, INSTANT, set_id};
use crate::project::{Project, Provider};
use crate::report::{Row, mebibytes, seconds};
use crate::usage::{Usage, observe};

/// What "does not grow" allows, for ten times the sets. The report itself has a few lines for each.
const ALLOWANCE: f64 = 1.5;

pub fn all(bench: &Bench) -> Result<Vec<Row>> {
    let sets = bench.size(1000);
    let (few, _) = examine(bench, sets / 10)?;
    let (many, throttled) = examine(bench, sets)?;
    let figures = format!(
        "{}, {throttled} throttled, {} against {}",
        seconds(many.wall),
        mebibytes(many.own_mib),
        mebibytes(few.own_mib)
    );
    Ok(vec![Row::new(
        format!("`vmss doctor`, {sets} sets of 10 instances against {}", sets / 10),
        figures,
        format!("None throttled, and no growth (at most {ALLOWANCE} times)"),
        throttled == 0 && many.own_mib <= few.own_mib * ALLOWANCE,
    )])
}

/// With the number of requests that were throttled.
fn examine(bench: &Bench, sets: usize) -> Result<(Usage, usize)> {
    let azure = Azure::start(bench, INSTANT, false)?;
    let mut project = Project::new(bench, &azure, Provider::Ours)?;
    project.set("instances", 10);
    project.apply()?;
    let model = serde_json::from_str(&azure.arm("GET", &set_id(0), &Value::Null)?)?;
    for index in 1..sets {
        azure.arm("PUT", &set_id(index), &model)?;
    }
    azure.wait_an_hour()?;
    azure.set_scenario("throttle = true\npace = 1")?;
    let mut command = project.command(bench.binaries.join("vmss"));
    let (ended, traffic) = azure.watch(|| observe(command.args(["doctor", "--format", "json"])))?;
    let report: Value = serde_json::from_str(&ended.output).with_context(|| ended.output.clone())?;
    ensure!(
        report["sets"].as_array().map(Vec::len) == Some(sets) && !ended.output.contains("\"unread\","),
        "{report:#}"
    );
    Ok((ended.usage, traffic.requests.iter().filter(|request| request["status"] == 429).count()))
}
