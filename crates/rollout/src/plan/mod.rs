//! What a plan asks of a set's instances, the program that brings it about, and the forecast of that program.

mod forecast;
mod foresight;
mod goal;
mod program;
mod strategy;
mod time;

pub(crate) use forecast::Scope;
pub use forecast::{Disruption, Forecast, Movement, Mover, Recreation, WayBack};
pub use foresight::forecast;
pub(crate) use foresight::{Fate, fates, rollback};
pub use goal::*;
pub(crate) use program::{Program, Selection, Task};
pub use strategy::share_rounded_up;
pub use strategy::{Checks, Method, OnFailure, Policy, Stage, Strategy};
