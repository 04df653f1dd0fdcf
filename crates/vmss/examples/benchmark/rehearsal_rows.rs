//! What `vmss rehearse` takes: for many sets, and for a very large plan.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::Bench;
use crate::azure::Azure;
use crate::fleet::{Fleet, NEW_IMAGE};
use crate::project::{Project, Provider};
use crate::report::{Row, mebibytes, seconds};
use crate::usage::{Usage, observe};

pub fn all(bench: &Bench) -> Result<Vec<Row>> {
    let (sets, mut rows) = (bench.size(20), Vec::new());
    for (provider, is_flexible, name) in [
        (Provider::Ours, true, "Flexible sets"),
        (Provider::Ours, false, "Uniform sets"),
        (Provider::Azurerm, false, "of azurerm's sets, with advice"),
    ] {
        let azure = Azure::start(bench, "", false)?;
        let fleet = Fleet { provider, is_flexible, mode: "Manual", sets, instances: 100, settings: &[] };
        let mut project = fleet.create(bench, &azure)?;
        project.set(NEW_IMAGE.0, NEW_IMAGE.1);
        project.save_plan("plan")?;
        let wall = bench.median(3, |wall| *wall, || Ok(rehearse(bench, &project, "plan", sets)?.wall))?;
        rows.push(Row::new(
            format!("Rehearsal, 100 instances in each of {sets} {name}"),
            seconds(wall),
            "Under 10 s",
            wall < 10.0,
        ));
        if provider == Provider::Azurerm {
            rows.push(large_plan(bench, &project)?);
        }
    }
    Ok(rows)
}

/// One changing set, among other resources and unchanged sets that fill the file.
fn large_plan(bench: &Bench, project: &Project) -> Result<Row> {
    let shown = project.command("terraform").args(["show", "-json", "plan"]).output()?;
    let plan: Value = serde_json::from_slice(&shown.stdout)?;
    let changing = plan["resource_changes"].get(0).context("the plan has no change")?;
    let (mut unchanged, megabytes) = (changing.clone(), bench.size(200));
    unchanged["change"]["actions"] = json!(["no-op"]);
    let unchanged = unchanged.to_string();
    let other = json!({"address": "local_file.large", "change": {"actions": ["create"], "after": {"content": "x".repeat(megabytes * 500_000)}}});
    let mut file = BufWriter::new(File::create(project.path("large.json"))?);
    write!(file, r#"{{"format_version":"1.2","resource_changes":[{changing},{other}"#)?;
    for index in 0..megabytes * 500_000 / unchanged.len() {
        write!(file, ",{}", unchanged.replace("web-0", &format!("other-{index}")))?;
    }
    write!(file, "]}}")?;
    file.flush()?;
    let usage = rehearse(bench, project, "large.json", 1)?;
    let figures = format!("{}, {}", seconds(usage.wall), mebibytes(usage.own_mib));
    Ok(Row::new(
        format!("Rehearsal of one set in a plan of {megabytes} MB"),
        figures,
        "At most 64 MiB",
        usage.own_mib <= 64.0,
    ))
}

fn rehearse(bench: &Bench, project: &Project, plan: &str, sets: usize) -> Result<Usage> {
    let ended = observe(project.command(bench.binaries.join("vmss")).args(["rehearse", "--format", "json", plan]))?;
    let report: Value = serde_json::from_str(&ended.output).with_context(|| ended.output.clone())?;
    let has_rows = |change: &&Value| change["outcomes"].as_array().is_some_and(|rows| rows.len() >= 4);
    ensure!(report["changes"].as_array().into_iter().flatten().filter(has_rows).count() == sets, "{report:#}");
    Ok(ended.usage)
}
