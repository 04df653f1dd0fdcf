//! What would a saved plan's changes cost if they were bad? Each is made on a twin of its scale set, in an emulator of
//! its own: by the real provider, or as azurerm would make it.

mod advice;
mod agreement;
mod azure;
mod film;
mod horizon;
mod job;
mod movers;
mod outcome;
mod plan;
mod rehearsal;
mod release;
mod report;
mod secrecy;
mod shipment;
mod subject;
mod trial;
mod twin;

use rayon::prelude::*;

use vmss_emulator::Scenario;

pub use plan::{Plan, Unreadable};
pub use report::{Details, Report, Verdict};

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// The user's scenario, for one more row.
    pub scenario: Option<&'a Scenario>,
    /// The report keeps what befell each instance, for [`Report::replay`].
    pub keeps_films: bool,
}

pub fn rehearse(plan: &Plan, options: Options) -> Report {
    let subjects = subject::all(plan);
    Report::new(subjects.par_iter().with_max_len(1).map(|subject| rehearsal::rehearse(subject, options)).collect())
}
