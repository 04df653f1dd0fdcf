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

mod alerts;
mod await_idle;
mod batch_request;
mod batches;
mod check;
mod create;
mod fleet;
mod forecast;
mod foresight;
mod gate;
mod goal;
mod health_lag;
mod hooks;
mod ledger;
mod machine;
mod model;
mod outcome;
mod pace;
mod program;
mod progress;
mod queue;
mod report;
mod run;
mod set_request;
mod shed;
mod soak;
mod step;
mod strategy;
mod survey;
mod wording;

pub use alerts::{Alert, AlertState};
pub use create::{NewSet, Prospect};
pub use fleet::{
    Ailment, Fleet, Focus, Health, Instance, Mismatch, Mode, ModelStatus, PlatformUpgrade, Provisioning, Role, Summary,
    UpgradeStatus, Who,
};
pub use forecast::{Disruption, Forecast, Movement, Mover, WayBack};
pub use foresight::forecast;
pub use goal::{
    AzurePolicy, Deletion, Delta, Goal, Leavers, NewModel, OsUpgrades, Resizing, Takeover, Undo, UpgradeCost, Writes,
};
pub use hooks::describe_hook_failures;
pub use ledger::{Backlog, Doubt, Drifted, Duty, Event, Inheritance, Ledger, Reason, Stance, Standing, Tally, Work};
pub use machine::Rollout;
pub use model::{Digest, Model, Part, Stamp, extension_part};
pub use outcome::{End, Message, Outcome, SetName};
pub use pace::{HEALTH_LAG, READ_LAG};
pub use progress::{Activity, Progress};
pub use step::{Action, Allowance, Answer, Direction, Hook, HookFailure, Lookback, Order, Step};
pub use strategy::{Checks, OnFailure, Policy, Stage, Strategy};
pub use wording::{ailments as name_ailments, duration as name_duration, instances as name_instances};
