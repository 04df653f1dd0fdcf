//! Runs our provider and azurerm back to back on the same emulator, and prints the tables in `docs/evidence.md`.
//!
//! Whatever it times is a binary that it starts, so how it was itself built does not matter. Run `scripts/benchmark`.

mod azure;
mod curve;
mod doctor_rows;
mod emulator_rows;
mod fleet;
mod harm;
mod harm_rows;
mod kayenta;
mod lifecycle_row;
mod metric_rows;
mod picture;
mod plan_rows;
mod project;
mod rehearsal_rows;
mod report;
mod rollout_rows;
mod usage;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use rayon::prelude::*;

#[derive(Parser)]
#[command(name = "scripts/benchmark")]
struct Bench {
    /// The rows to measure [default: all]
    rows: Vec<Rows>,
    /// A tenth of the sizes and one run of each, to try things out. The targets are meant for the full sizes
    #[arg(long)]
    quick: bool,
    /// Also put the tables into this Markdown file, between its benchmark markers, and the picture beside it
    #[arg(long, value_name = "FILE")]
    write: Option<PathBuf>,
    /// The folder with vmss and terraform-provider-vmss
    #[arg(long, value_name = "DIR", default_value = "target/release")]
    binaries: PathBuf,
    /// A filesystem mirror with azurerm
    #[arg(long, value_name = "DIR", default_value = ".peers/plugins")]
    mirror: PathBuf,
    /// The folder with the files of real noise that docs/evidence.md names
    #[arg(long, value_name = "DIR", default_value = "../shared/metrics")]
    noise: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Rows {
    /// An image that dies after 0 to 60 minutes, on 100 instances
    Curve,
    /// Four bad changes to 100 instances, of each type in each mode
    Harm,
    /// A bad image on 30 sets that share a release
    Release,
    /// A good image on 100 instances, of each type in each mode
    Rollout,
    /// The same without soaks, beside Azure's own rolling upgrade
    Speed,
    /// A good image on 1,000 Flexible instances
    ManyInstances,
    /// 200 gated sets rolling at once
    ManyRollouts,
    /// A plan of 1,000 sets, with no change and with one to each
    Plan,
    /// The requests of a plan without changes, of 200 gated sets and of one of 1,000 instances
    GatedPlan,
    /// A plan of 10,000 sets against 1,000
    ManySets,
    /// The wall time of a plan of one set
    PlanOne,
    /// The wall time to create and destroy one set
    Lifecycle,
    /// `vmss rehearse` on twenty sets, and on a plan of 200 MB
    Rehearsal,
    /// `vmss doctor` on 1,000 sets
    Doctor,
    /// The emulator's start, memory and cost of a request
    Emulator,
    /// False alarms and catches of the `metric` block, beside Kayenta's rule
    Metrics,
}

fn main() -> Result<()> {
    let mut bench = Bench::parse();
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    for folder in [&mut bench.binaries, &mut bench.mirror] {
        ensure!(folder.is_dir(), "{} is not a folder; scripts/benchmark makes it", folder.display());
        *folder = folder.canonicalize()?;
    }
    let page = bench.write.as_deref().map(report::Page::open).transpose()?;
    let start = Instant::now();
    let mut table = Vec::new();
    for rows in Rows::value_variants().iter().filter(|rows| bench.rows.is_empty() || bench.rows.contains(rows)) {
        eprintln!("{:>4} s  measuring {rows:?}", start.elapsed().as_secs());
        let measured = match rows {
            Rows::Curve => curve::measure(&bench).and_then(|points| {
                page.iter().try_for_each(|page| picture::draw(&points, &page.picture()))?;
                Ok(points.iter().map(curve::Point::row).collect())
            }),
            Rows::Harm => harm_rows::kinds(&bench),
            Rows::Release => harm_rows::release(&bench),
            Rows::Speed => rollout_rows::speed(&bench),
            Rows::GatedPlan => plan_rows::gated(&bench),
            Rows::Rollout => rollout_rows::good_image(&bench),
            Rows::ManyInstances => rollout_rows::many_instances(&bench),
            Rows::ManyRollouts => rollout_rows::many_rollouts(&bench),
            Rows::Plan => plan_rows::many(&bench),
            Rows::ManySets => plan_rows::growth(&bench),
            Rows::PlanOne => plan_rows::one(&bench),
            Rows::Lifecycle => lifecycle_row::lifecycle(&bench),
            Rows::Rehearsal => rehearsal_rows::all(&bench),
            Rows::Doctor => doctor_rows::all(&bench),
            Rows::Emulator => emulator_rows::all(&bench),
            Rows::Metrics => metric_rows::all(&bench),
        }?;
        measured.iter().for_each(|row| eprintln!("        {row}"));
        table.extend(measured);
    }
    let parts = report::render(&bench, &table)?;
    parts.iter().for_each(|(_, part)| println!("{part}"));
    page.map_or(Ok(()), |page| page.write(&parts))?;
    let missed = table.iter().filter(|row| !row.is_met).count();
    ensure!(missed == 0 || bench.quick, "{missed} of the targets were missed");
    Ok(())
}

/// Measures the cases on every core, and keeps their order. It is only for figures by the emulator's clock, because the
/// cases would disturb each other's CPU and wall times.
fn side_by_side<C: Send, T: Send>(
    cases: impl IntoIterator<Item = C>,
    measure: impl Fn(C) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    Vec::from_iter(cases).into_par_iter().with_max_len(1).map(&measure).collect()
}

impl Bench {
    fn size(&self, full: usize) -> usize {
        if self.quick { full / 10 } else { full }
    }

    /// The run with the median `key`, of `count` runs.
    fn median<T>(&self, count: usize, key: fn(&T) -> f64, mut run: impl FnMut() -> Result<T>) -> Result<T> {
        let mut runs = (0..if self.quick { 1 } else { count }).map(|_| run()).collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| key(a).total_cmp(&key(b)));
        Ok(runs.swap_remove(runs.len() / 2))
    }
}
