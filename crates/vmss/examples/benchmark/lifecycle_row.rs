//! The row about creating and destroying a scale set.

use anyhow::Result;

use crate::Bench;
use crate::azure::{Azure, INSTANT};
use crate::project::{Project, Provider};
use crate::report::{Row, seconds};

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
