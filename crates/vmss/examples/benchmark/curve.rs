//! The curve of harm: what an image costs that dies sooner or later after each boot.

use anyhow::Result;

use crate::fleet::{BLUE_GREEN, Fleet, NEW_IMAGE};
use crate::harm::Harm;
use crate::report::{Row, Table};
use crate::{Bench, side_by_side};

pub const MINUTES: [u64; 8] = [0, 4, 6, 10, 15, 20, 30, 60];
pub const WAYS: [&str; 5] =
    ["README's block", "With a soak of 30 minutes", "Blue-green", "azurerm", "azurerm, pausing 5 minutes"];

/// Up to these many minutes the README's block must catch the death, and blue-green must lose no capacity.
const CAUGHT_WITHIN: u64 = 15;
const WHOLE_WITHIN: u64 = 10;
/// The most instance-minutes that a death after so many minutes may cost. Each is half of what version 0.2.0 lost.
const MOST_LOST: [(u64, f64); 4] = [(4, 6.0), (6, 80.0), (10, 198.0), (15, 987.0)];

pub struct Point {
    kind: &'static str,
    pub minutes: u64,
    /// One for each of the [`WAYS`].
    pub harms: Vec<Harm>,
}

/// The sets are in Rolling mode, which is the safest that azurerm has.
pub fn measure(bench: &Bench) -> Result<Vec<Point>> {
    let cases = Fleet::both("Rolling", bench.size(100)).into_iter().flat_map(|fleet| MINUTES.map(|it| (fleet, it)));
    side_by_side(cases, |(fleet, minutes)| {
        let scenario = format!("[[unhealthy]]\nmodel_contains = '2.0.0'\nafter = {}", minutes * 60);
        let theirs = fleet.under_azurerm();
        let ways = [
            fleet,
            fleet.with(&[("soak", "PT30M")]),
            fleet.with(BLUE_GREEN),
            theirs,
            theirs.with(&[("azures_pause", "PT5M")]),
        ];
        let harm = |fleet: &Fleet| Harm::of(&fleet.change_and_wait(bench, NEW_IMAGE, &scenario, minutes * 60)?, fleet);
        Ok(Point { kind: fleet.kind(), minutes, harms: ways.iter().map(harm).collect::<Result<_>>()? })
    })
}

impl Point {
    pub fn row(&self) -> Row {
        let (gated, blue_green) = (&self.harms[0], &self.harms[2]);
        let most_lost = MOST_LOST.iter().find(|(minutes, _)| *minutes == self.minutes).map(|(_, lost)| *lost);
        let targets = [
            (self.minutes <= CAUGHT_WITHIN).then(|| ("undone".to_owned(), gated.is_mended())),
            most_lost.map(|most| (format!("at most {most} instance-minutes lost"), gated.minutes_lost <= most)),
            (self.minutes <= WHOLE_WITHIN).then(|| ("none down with blue-green".to_owned(), blue_green.most_down == 0)),
        ];
        let (words, verdicts): (Vec<String>, Vec<bool>) = targets.into_iter().flatten().unzip();
        let cells = [self.kind.to_owned(), format!("{} minutes", self.minutes)];
        let cells = cells.into_iter().chain(self.harms.iter().map(Harm::to_string)).collect();
        Row::of(Table::Curve, cells, words.join(", "), verdicts.iter().all(|is_met| *is_met))
    }
}
