//! The rows about the emulator itself, without and with `--state`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::Bench;
use crate::azure::{Azure, INSTANT, set_id};
use crate::project::{Project, Provider};
use crate::report::{Row, mebibytes};
use crate::usage::{Stat, TICK, peak_mib};

const INSTANCES: usize = 100;
/// What "does not grow" allows for noise, when the store grows a thousandfold.
const NOISE: f64 = 1.5;

pub fn all(bench: &Bench) -> Result<Vec<Row>> {
    Ok([rows(bench, false)?, rows(bench, true)?].into_iter().flatten().collect())
}

fn rows(bench: &Bench, keeps_state: bool) -> Result<[Row; 3]> {
    let start = || Azure::start(bench, INSTANT, keeps_state);
    let ready = bench.median(7, |ready| *ready, || Ok(start()?.ready * 1000.0))?;

    let azure = start()?;
    let mut project = Project::new(bench, &azure, Provider::Ours)?;
    project.set("instances", INSTANCES);
    project.apply()?;
    let model = serde_json::from_str(&azure.arm("GET", &set_id(0), &Value::Null)?)?;
    let alone = request_cost(&azure)?;
    let sets = bench.size(1000);
    for index in 1..sets {
        azure.arm("PUT", &set_id(index), &model)?;
    }
    let among_many = request_cost(&azure)?;
    let (memory, growth) = (peak_mib(azure.pid())?, among_many / alone);

    let work = |what: &str| format!("Emulator{}: {what}", if keeps_state { " with `--state`" } else { "" });
    let size = format!("peak memory, {sets} sets of {INSTANCES} instances");
    let costs = format!("{:.2} ms against {:.2} ms", among_many * 1000.0, alone * 1000.0);
    let flat = format!("No growth (at most {NOISE} times)");
    Ok([
        Row::new(work("ready"), format!("{ready:.0} ms"), "At most 100 ms", ready <= 100.0),
        Row::new(work(&size), mebibytes(memory), "At most 512 MiB", memory <= 512.0),
        Row::new(work(&format!("CPU of a request, {sets} sets against 1")), costs, flat, growth <= NOISE),
    ])
}

/// The emulator's CPU seconds a request, over enough of a mix of reads and writes to count in ticks.
fn request_cost(azure: &Azure) -> Result<f64> {
    let (set, start) = (set_id(0), Stat::of(azure.pid())?.cpu);
    let (mut requests, mut spent) = (0, 0.0);
    while spent < 100.0 * TICK {
        azure.arm("GET", &set, &Value::Null)?;
        azure.arm("PATCH", &set, &json!({"tags": {"request": requests.to_string()}}))?;
        azure.arm("GET", &format!("{set}/virtualMachines/0/instanceView"), &Value::Null)?;
        azure.arm("POST", &format!("{set}/restart"), &json!({"instanceIds": ["0"]}))?;
        (requests, spent) = (requests + 4, Stat::of(azure.pid())?.cpu - start);
    }
    Ok(spent / f64::from(requests))
}
