//! What each kind of bad change costs, in each mode, and what a bad release costs many sets.

use anyhow::Result;

use crate::fleet::{Fleet, NEW_IMAGE};
use crate::harm::Harm;
use crate::report::{Row, Table};
use crate::{Bench, side_by_side};

const NEVER_BOOTS: &str = "[[unhealthy]]\nmodel_contains = '2.0.0'";
const DIES: &str = "[[unhealthy]]\nmodel_contains = '2.0.0'\nafter = 240";

/// Each has a name, a variable's new value, and the scenario that makes that value bad. `YmFk` is "bad" in base64.
const BAD_CHANGES: [(&str, (&str, &str), &str); 4] = [
    ("Image never boots", NEW_IMAGE, NEVER_BOOTS),
    ("Image dies after 4 minutes", NEW_IMAGE, DIES),
    ("Custom data", ("custom_data", "bad"), "[[unhealthy]]\nmodel_contains = 'YmFk'"),
    ("Extension", ("script", "broken"), "[[failing_extension]]\nextension_contains = 'broken'"),
];

pub fn kinds(bench: &Bench) -> Result<Vec<Row>> {
    let cases = Fleet::each(bench.size(100)).flat_map(|fleet| BAD_CHANGES.map(|change| (fleet, change)));
    side_by_side(cases, |(fleet, (name, variable, scenario))| {
        let harm = |fleet: Fleet| Harm::of(&fleet.change(bench, variable, scenario)?, &fleet);
        let (gated, surging) = (harm(fleet)?, harm(fleet.with(&[("surge_percent", "20")]))?);
        let theirs = harm(fleet.under_azurerm())?;
        let is_met = gated.most_down <= 1 && surging.most_down == 0 && gated.is_mended() && surging.is_mended();
        let cells = [fleet.name(), name.to_owned(), gated.to_string(), surging.to_string(), theirs.to_string()];
        Ok(Row::of(Table::Harm, cells.into(), "at most 1 down, 0 with a surge, and undone", is_met))
    })
}

pub fn release(bench: &Bench) -> Result<Vec<Row>> {
    side_by_side(Fleet::both("Rolling", 100), |fleet| {
        let fleet = Fleet { sets: bench.size(30), ..fleet.with(&[("is_release", "true")]) };
        let change = fleet.change(bench, NEW_IMAGE, DIES)?;
        let reached = change.instances().filter(|instance| instance["reimages"] != 0).count();
        let ours = Harm::of(&change, &fleet)?;
        let theirs = Harm::of(&fleet.under_azurerm().change(bench, NEW_IMAGE, DIES)?, &fleet)?;
        let work =
            format!("An image that dies after 4 minutes, released to {} {} sets of 100", fleet.sets, fleet.kind());
        Ok(Row::new(work, &ours, format!("One instance gets it: {reached}"), reached == 1 && ours.is_mended())
            .against(theirs))
    })
}
