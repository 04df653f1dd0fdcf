//! The rows about plans.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::azure::{Azure, INSTANT, set_id};
use crate::fleet::Fleet;
use crate::project::{Project, Provider};
use crate::report::{Row, growth_row, mebibytes, seconds};
use crate::usage::Usage;
use crate::{Bench, side_by_side};

const STATE: &str = "terraform.tfstate";
/// How many instances the emulator lists on one page.
const PAGE: usize = 200;

pub fn many(bench: &Bench) -> Result<Vec<Row>> {
    let sets = bench.size(1000);
    let azure = Azure::start(bench, INSTANT, false)?;
    let [mut our_project, mut their_project] = seeded(bench, &azure, [Provider::Ours, Provider::Azurerm], sets)?;
    let (ours, our_traffic) = azure.watch(|| our_project.plan())?;
    let (theirs, their_traffic) = azure.watch(|| their_project.plan())?;
    [&mut our_project, &mut their_project].into_iter().for_each(|project| project.set("image_version", "2.0.0"));
    let (our_change, our_checks) = azure.watch(|| our_project.save_plan("plan"))?;
    let (their_change, their_checks) = azure.watch(|| their_project.save_plan("plan"))?;

    let azure = Azure::start(bench, INSTANT, false)?;
    let [with_policy] = seeded(bench, &azure, [Provider::OursWithPolicy], sets)?;
    let guarded = with_policy.plan()?;

    let work = |what| format!("No-change plan, {sets} sets: {what}");
    let changing = |what| format!("Plan that changes them all: {what}");
    let (requests, more) =
        (our_traffic.requests.len(), our_checks.requests.len().saturating_sub(our_traffic.requests.len()));
    let is_one_get_a_set = requests == sets && our_traffic.requests.iter().all(|request| request["method"] == "GET");
    Ok(vec![
        Row::fraction(work("provider CPU"), seconds, ours.provider_cpu, theirs.provider_cpu, 15.0),
        Row::fraction(work("provider memory"), mebibytes, ours.provider_mib, theirs.provider_mib, 20.0),
        Row::fraction(work("provider CPU with a policy"), seconds, guarded.provider_cpu, theirs.provider_cpu, 15.0),
        Row::fraction(
            work("provider memory with a policy"),
            mebibytes,
            guarded.provider_mib,
            theirs.provider_mib,
            20.0,
        ),
        Row::new(
            work("Terraform's own CPU"),
            seconds(ours.core_cpu),
            "No more than with azurerm, give or take a fifth",
            ours.core_cpu < 1.2 * theirs.core_cpu,
        )
        .against(seconds(theirs.core_cpu)),
        Row::new(work("requests"), requests, "One GET a set", is_one_get_a_set).against(their_traffic.requests.len()),
        Row::fraction(changing("provider CPU"), seconds, our_change.provider_cpu, their_change.provider_cpu, 10.0),
        Row::new(changing("requests"), our_checks.requests.len(), "At most 10 more", more <= 10)
            .against(their_checks.requests.len()),
    ])
}

pub fn gated(bench: &Bench) -> Result<Vec<Row>> {
    let shapes = [(bench.size(200), 10), (1, bench.size(1000))];
    let fleets = shapes.into_iter().flat_map(|(sets, size)| Fleet::both("Manual", size).map(|it| Fleet { sets, ..it }));
    side_by_side(fleets, |fleet| {
        let azure = Azure::start(bench, INSTANT, false)?;
        let project = fleet.create(bench, &azure)?;
        let requests = azure.watch(|| project.plan())?.1.requests.len();
        let (most, each) =
            (3 * fleet.sets * fleet.instances.div_ceil(PAGE), if fleet.sets > 1 { "sets" } else { "set" });
        let work =
            format!("No-change plan, {} gated {} {each} of {}: requests", fleet.sets, fleet.kind(), fleet.instances);
        Ok(Row::new(work, requests, format!("At most 3 a set, or a page: {most}"), requests <= most))
    })
}

pub fn one(bench: &Bench) -> Result<Vec<Row>> {
    let azure = Azure::start(bench, INSTANT, false)?;
    let projects = seeded(bench, &azure, [Provider::Ours, Provider::Azurerm], 1)?;
    let [ours, theirs] = projects.map(|project| bench.median(7, |usage: &Usage| usage.wall, || project.plan()));
    Ok(vec![Row::fraction("Plan of one set: wall time", seconds, ours?.wall, theirs?.wall, 3.0)])
}

pub fn growth(bench: &Bench) -> Result<Vec<Row>> {
    let sizes = [1000, 10_000].map(|size| bench.size(size));
    let [small, large] = sizes.map(|sets| {
        let azure = Azure::start(bench, INSTANT, false)?;
        let [project] = seeded(bench, &azure, [Provider::Ours], sets)?;
        project.plan()
    });
    let (small, large, work) =
        (small?, large?, |what| format!("No-change plan, {} sets against a tenth: {what}", sizes[1]));
    Ok(vec![
        growth_row(work("provider CPU"), seconds, small.provider_cpu, large.provider_cpu),
        growth_row(work("memory"), mebibytes, small.provider_mib, large.provider_mib),
    ])
}

/// Projects whose states all hold the same `sets` scale sets, cloned from one real apply by each provider.
fn seeded<'a, const N: usize>(
    bench: &Bench,
    azure: &'a Azure,
    providers: [Provider; N],
    sets: usize,
) -> Result<[Project<'a>; N]> {
    let (mut projects, mut model) = (Vec::new(), Value::Null);
    for provider in providers {
        let project = Project::new(bench, azure, provider)?;
        project.apply()?;
        model = serde_json::from_str(&azure.arm("GET", &set_id(0), &Value::Null)?)?;
        azure.arm("DELETE", &set_id(0), &Value::Null)?;
        projects.push(project);
    }
    let create = |index| {
        let created: Value = serde_json::from_str(&azure.arm("PUT", &set_id(index), &model)?)?;
        let unique_id = created["properties"]["uniqueId"].as_str().context("a set has no uniqueId")?;
        Ok((unique_id.to_owned(), written(&created)?))
    };
    let sets_made = (0..sets).map(create).collect::<Result<Vec<_>>>()?;
    // Terraform's work grows faster than a `count` does, so more than 1,000 sets go into several blocks.
    let count = sets.min(bench.size(1000));
    for project in &mut projects {
        project.set("sets", count);
        project.write("main.tf", &repeated(&project.read("main.tf")?, sets, count)?)?;
        project.write(STATE, &cloned(&project.read(STATE)?, &sets_made, count)?)?;
    }
    projects.try_into().ok().context("a project is missing")
}

/// Each block is labelled with the number of its first set.
fn repeated(configuration: &str, sets: usize, count: usize) -> Result<String> {
    let (variables, block) = configuration.split_at(configuration.find("resource \"").context("no resource")?);
    let blocks = (0..sets).step_by(count).map(|first| {
        let labelled = block.replace("\"web\" {", &format!("\"from_{first}\" {{"));
        labelled.replace("count.index", &format!("{first} + count.index"))
    });
    Ok(variables.to_owned() + &blocks.collect::<String>())
}

/// When a set's model was written, as our private data holds it.
fn written(set: &Value) -> Result<i64> {
    let time = set["properties"]["virtualMachineProfile"]["timeCreated"].as_str().context("a model has no time")?;
    Ok(time.parse::<jiff::Timestamp>()?.as_microsecond())
}

/// `sets` has the unique id of each, and when its model was written.
fn cloned(state: &str, sets: &[(String, i64)], count: usize) -> Result<String> {
    let mut state: Value = serde_json::from_str(state)?;
    let mut resource = state["resources"][0].take();
    let mut pattern = resource["instances"][0].take();
    let private = String::from_utf8(BASE64_STANDARD.decode(pattern["private"].as_str().unwrap_or_default())?)?;
    let own_time =
        serde_json::from_str::<Value>(&private)?["vmss"]["history"]["ledger"]["model"]["written"].to_string();
    let mut resources = Vec::new();
    for (first, sets) in (0..).step_by(count).zip(sets.chunks(count)) {
        let instances = sets.iter().enumerate().map(|(index, (unique_id, written))| {
            if own_time != "null" {
                pattern["private"] = BASE64_STANDARD.encode(private.replace(&own_time, &written.to_string())).into();
            }
            pattern["index_key"] = index.into();
            pattern["attributes"]["unique_id"] = unique_id.as_str().into();
            serde_json::from_str::<Value>(&pattern.to_string().replace("web-0", &format!("web-{}", first + index)))
        });
        resource["instances"] = instances.collect::<Result<_, _>>()?;
        resource["name"] = format!("from_{first}").into();
        resources.push(resource.clone());
    }
    state["resources"] = resources.into();
    Ok(state.to_string())
}
