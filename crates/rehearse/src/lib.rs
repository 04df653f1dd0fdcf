//! What would a saved plan's changes cost if they were bad? Each is made on a twin of its scale set, in an emulator of
//! its own: by the real provider, or as azurerm would make it.

mod advice;
mod azure;
mod job;
mod movers;
mod outcome;
mod plan;
mod rehearsal;
mod report;
mod secrecy;
mod subject;
mod trial;
mod twin;

use std::sync::Mutex;

use vmss_emulator::Scenario;

pub use azure::{Screen, Viewer};
pub use outcome::{Ending, Outcome, Scene};
pub use plan::{Plan, Unreadable};
pub use report::{Rehearsed, Report, Verdict};

/// `own` is the user's scenario, for one more row. With a `screen`, the changes take turns so that it can show them.
pub fn rehearse(plan: &Plan, own: Option<&Scenario>, screen: Option<&dyn Screen>) -> Report {
    let subjects = subject::all(plan);
    let one = |subject, screen| rehearsal::rehearse(subject, own, screen);
    if screen.is_some() {
        return Report::new(subjects.iter().map(|subject| one(subject, screen)).collect());
    }
    let waiting = Mutex::new(subjects.iter().enumerate());
    let work = || {
        let next = || waiting.lock().ok()?.next();
        std::iter::from_fn(next).map(|(index, subject)| (index, one(subject, None))).collect::<Vec<_>>()
    };
    let mut done: Vec<_> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..cores.min(subjects.len())).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    done.sort_by_key(|(index, _)| *index);
    Report::new(done.into_iter().map(|(_, rehearsed)| rehearsed).collect())
}
