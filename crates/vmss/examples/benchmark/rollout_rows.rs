//! What a good change takes: on 100 instances, on 1,000, and on 200 sets at once.

use anyhow::Result;
use vmss_emulator::scenario::Timing;
use vmss_rollout::{HEALTH_LAG, Policy};

use crate::Bench;
use crate::azure::Traffic;
use crate::fleet::{Fleet, NEW_IMAGE};
use crate::project::Provider;
use crate::report::{Row, growth_row, mebibytes, seconds};

/// The canary, and then a fifth of the set at a time.
const BATCHES: f64 = 6.0;
/// The canary's, and the last batch's.
const SOAKS: f64 = 2.0;
/// Many clients' jumps would add up, and fill Azure's buckets faster than they fill for any one of them.
const STEADY_CLOCK: &str = "pace = 10";

/// It is exact only because every instance takes the median time.
fn floor() -> f64 {
    let batch = f64::from(Timing::default().reimage) + HEALTH_LAG.as_secs_f64();
    BATCHES * batch + SOAKS * Policy::default().soak.as_secs_f64()
}

fn cost(traffic: &Traffic) -> String {
    format!("{}, {} requests", seconds(traffic.seconds()), traffic.requests.len())
}

fn against_floor(work: String, traffic: &Traffic, most: f64) -> Row {
    let (excess, throttled) = (traffic.seconds() / floor(), traffic.throttled());
    let target =
        format!("at most {most} times the floor of {}, and no 429: {excess:.2} times, {throttled}", seconds(floor()));
    Row::new(work, cost(traffic), target, excess <= most && throttled == 0)
}

pub fn good_image(bench: &Bench) -> Result<Vec<Row>> {
    let row = |fleet: Fleet| {
        let (_, ours) = fleet.change(bench, NEW_IMAGE, "")?.delivered(&fleet)?;
        let theirs = Fleet { provider: Provider::Azurerm, ..fleet }.change(bench, NEW_IMAGE, "")?;
        let theirs = theirs.delivered(&fleet).map_or("undelivered".to_owned(), |(_, traffic)| cost(&traffic));
        Ok(against_floor(format!("Good image, {} instances: {}", fleet.instances, fleet.name()), &ours, 1.1)
            .against(theirs))
    };
    Fleet::each(bench.size(100)).map(row).collect()
}

pub fn many_instances(bench: &Bench) -> Result<Vec<Row>> {
    let [small, large] = [100, 1000].map(|size| {
        let (provider, instances) = (Provider::Ours, bench.size(size));
        let fleet = Fleet { provider, is_flexible: true, mode: "Manual", sets: 1, instances, surge_percent: 0 };
        fleet.change(bench, NEW_IMAGE, "")?.delivered(&fleet)
    });
    let ((small, _), (large, traffic)) = (small?, large?);
    let work = format!("Good image, {} Flexible instances", bench.size(1000));
    let tenth = |what| format!("{work}, against a tenth: {what}");
    Ok(vec![
        against_floor(work.clone(), &traffic, 1.15),
        growth_row(tenth("provider CPU"), seconds, small.provider_cpu, large.provider_cpu),
        growth_row(tenth("memory"), mebibytes, small.provider_mib, large.provider_mib),
    ])
}

pub fn many_rollouts(bench: &Bench) -> Result<Vec<Row>> {
    let [few, many] = [20, 200].map(|sets| {
        let (provider, sets) = (Provider::Ours, bench.size(sets));
        let fleet = Fleet { provider, is_flexible: false, mode: "Manual", sets, instances: 5, surge_percent: 0 };
        fleet.change(bench, NEW_IMAGE, STEADY_CLOCK)?.delivered(&fleet)
    });
    let ((few, _), (many, traffic)) = (few?, many?);
    let work = format!("{} gated sets of 5 rolling at once", bench.size(200));
    Ok(vec![
        Row::new(&work, cost(&traffic), format!("no 429: {}", traffic.throttled()), traffic.throttled() == 0),
        growth_row(format!("{work}, against a tenth: memory"), mebibytes, few.provider_mib, many.provider_mib),
    ])
}
