//! What a good change takes: on 100 instances, beside Azure's own upgrade, on 1,000, and on 200 sets at once.

use anyhow::Result;

use crate::azure::Traffic;
use crate::fleet::{Fleet, NEW_IMAGE, Settings};
use crate::report::{Row, growth_row, mebibytes, seconds};
use crate::usage::Usage;
use crate::{Bench, side_by_side};

/// Many clients' jumps would add up, and fill Azure's buckets faster than they fill for any one of them.
const STEADY_CLOCK: &str = "pace = 10";
/// The slowest instance decides much of a rollout's time, so each time is the mean over this many seeds.
const SEEDS: u64 = 5;

/// Two rollouts that do the same work differ by this much, by when their polls happen to fall.
const POLL_NOISE: f64 = 0.01;

const IN_PLACE: Settings = &[("soak", "PT0S")];
/// A pause is a barrier, so even the shortest makes every batch wait for all of the last one.
const WHOLE_BATCHES: Settings = &[("soak", "PT0S"), ("pause", "PT0.001S")];
const BLUE_GREEN: Settings = &[("soak", "PT0S"), ("method", "Recreate"), ("surge_percent", "100")];
const AZURE_SURGES: Settings = &[("azure_surges", "true")];

fn cost(traffic: &Traffic) -> String {
    format!("{}, {} requests", seconds(traffic.seconds()), traffic.requests.len())
}

fn unthrottled(work: &str, traffic: &Traffic) -> Row {
    Row::new(work, cost(traffic), format!("No 429: {}", traffic.throttled()), traffic.throttled() == 0)
}

pub fn good_image(bench: &Bench) -> Result<Vec<Row>> {
    side_by_side(Fleet::each(bench.size(100)), |fleet| {
        let (_, ours) = fleet.change(bench, NEW_IMAGE, "")?.delivered(&fleet)?;
        let theirs = fleet.under_azurerm().change(bench, NEW_IMAGE, "")?;
        let theirs = match theirs.ended.status.success() && theirs.moved() == 0 {
            true => "undelivered".to_owned(),
            false => cost(&theirs.delivered(&fleet)?.1),
        };
        Ok(unthrottled(&format!("Good image, {} instances: {}", fleet.instances, fleet.name()), &ours).against(theirs))
    })
}

/// Our soaks are left out, because Azure has none. The canary stays.
pub fn speed(bench: &Bench) -> Result<Vec<Row>> {
    let mean = |fleet: Fleet, scenario: &str| {
        let times = side_by_side(0..if bench.quick { 1 } else { SEEDS }, |seed| {
            let change = fleet.change(bench, NEW_IMAGE, &format!("timing.seed = {seed}\n{scenario}"))?;
            Ok(change.delivered(&fleet)?.1.seconds())
        })?;
        anyhow::Ok(times.iter().sum::<f64>() / times.len() as f64)
    };
    let mut rows = Vec::new();
    for fleet in Fleet::both("Rolling", bench.size(100)) {
        let row = |what: &str, ours: f64, (whose, other): (&str, f64), most: f64| {
            let target = format!("At most {most} times {whose}, {}: {:.2}", seconds(other), ours / other);
            Row::new(format!("No soaks, {}: {what}", fleet.kind()), seconds(ours), target, ours <= most * other)
        };
        let (in_place, blue_green) = (mean(fleet.with(IN_PLACE), "")?, mean(fleet.with(BLUE_GREEN), "")?);
        let (azures, surging) = (mean(fleet.under_azurerm(), "")?, mean(fleet.under_azurerm().with(AZURE_SURGES), "")?);
        rows.extend([
            row("in place", in_place, ("Azure's", azures), 1.0).against(seconds(azures)),
            row("blue-green, beside Azure's surge of 20%", blue_green, ("Azure's", surging), 0.6)
                .against(seconds(surging)),
            Row::new(
                format!("No soaks, {}: blue-green, beside Azure's upgrade in place", fleet.kind()),
                seconds(blue_green),
                format!("None, because that takes 20 down: {:.2}", blue_green / azures),
                true,
            )
            .against(seconds(azures)),
        ]);
        if !fleet.is_flexible {
            let refused = mean(fleet.with(IN_PLACE), "unknowns.actions_may_overlap = false")?;
            let whole = ("ours in whole batches", mean(fleet.with(WHOLE_BATCHES), "")?);
            rows.push(
                row("in place, if Azure refuses operations that overlap", refused, whole, 1.0 + POLL_NOISE)
                    .against(seconds(azures)),
            );
        }
    }
    Ok(rows)
}

pub fn many_instances(bench: &Bench) -> Result<Vec<Row>> {
    let [small, large] = [100, 1000].map(|size| {
        let [fleet, _] = Fleet::both("Manual", bench.size(size));
        fleet.change(bench, NEW_IMAGE, "")?.delivered(&fleet)
    });
    Ok(growth(&format!("Good image, {} Flexible instances", bench.size(1000)), small?, large?))
}

pub fn many_rollouts(bench: &Bench) -> Result<Vec<Row>> {
    let [few, many] = [20, 200].map(|sets| {
        let [_, fleet] = Fleet::both("Manual", 5);
        let fleet = Fleet { sets: bench.size(sets), ..fleet };
        fleet.change(bench, NEW_IMAGE, STEADY_CLOCK)?.delivered(&fleet)
    });
    Ok(growth(&format!("{} gated sets of 5 rolling at once", bench.size(200)), few?, many?))
}

fn growth(work: &str, (small, little): (Usage, Traffic), (large, much): (Usage, Traffic)) -> Vec<Row> {
    let tenth = |what| format!("{work}, against a tenth: {what}");
    vec![
        unthrottled(work, &much),
        growth_row(tenth("time"), seconds, little.seconds(), much.seconds()),
        growth_row(tenth("provider CPU"), seconds, small.provider_cpu, large.provider_cpu),
        growth_row(tenth("memory"), mebibytes, small.provider_mib, large.provider_mib),
    ]
}
