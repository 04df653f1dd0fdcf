//! Every decision about a scale set's instances. It knows no clock, HTTP or JSON.
//!
//! - The [`Ledger`] is what is known of the instances between applies. A refresh shows it a [`Fleet`] and asks for
//!   its [`Standing`].
//! - A plan makes a [`Goal`], and [`forecast`] says what the goal's program will do to each instance.
//! - An apply gives that [`Forecast`] to a [`Rollout`], which runs the same program and refuses to exceed it. The
//!   caller carries out each [`Step`] and reports the [`Answer`], until it gets an [`Outcome`]. `vmss_fleet` is that
//!   loop.
//!
//! `docs/architecture.md` has the glossary, and `tests/` a simulation whose referee holds the promises.

mod await_idle;
mod batch_request;
mod batches;
mod check;
mod create;
mod fleet;
mod forecast;
mod gate;
mod goal;
mod health_lag;
mod ledger;
mod machine;
mod model;
mod outcome;
mod pace;
mod program;
mod queue;
mod report;
mod run;
mod set_request;
mod step;
mod strategy;
mod survey;
mod wording;

pub use create::{NewSet, judge_new_set};
pub use fleet::{
    Ailment, Fleet, Focus, Health, Instance, Mismatch, Mode, ModelStatus, PlatformUpgrade, Provisioning, Role, Summary,
    UpgradeStatus, Who,
};
pub use forecast::{Disruption, Forecast, Movement, Mover, WayBack};
pub use goal::{AzurePolicy, Delta, Goal, NewModel, OsUpgrades, Undo, UpgradeCost, Writes};
pub use ledger::{Backlog, Doubt, Drifted, Duty, Event, Inheritance, Ledger, Reason, Stance, Standing, Work};
pub use machine::Rollout;
pub use model::{Digest, Model, Part, Stamp, extension_part};
pub use outcome::{End, Message, Outcome, SetName};
pub use pace::{HEALTH_LAG, READ_LAG};
pub use program::forecast;
pub use step::{Action, Allowance, Answer, Direction, Order, Step};
pub use strategy::{OnFailure, Policy, Strategy};
pub use wording::instances as name_instances;
