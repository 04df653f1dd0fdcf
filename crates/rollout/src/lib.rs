//! Every decision about a scale set's instances. It knows no clock, HTTP or JSON.
//!
//! - The [`Ledger`] is what is known of the instances between applies. A refresh shows it a [`Fleet`] and asks for
//!   its [`Standing`].
//! - A plan makes a [`Goal`], and [`forecast`] says what the goal's program will do to each instance.
//! - An apply gives that [`Forecast`] to a [`Rollout`], which runs the same program and refuses to exceed it. The
//!   caller carries out each [`Step`] and reports the [`Answer`], until it gets an [`Outcome`]. `vmss_fleet` is that
//!   loop.
//!
//! `gate` decides when more instances may get a change. The provider's tests judge that from outside, on the emulator.
//!
//! # Words
//!
//! - **Model.** A set's size and VM profile. An upgrade brings it to an instance, except for what only a new OS disk
//!   brings.
//! - **Strategy.** Who moves instances: nobody, we as azurerm would, or we in gated batches.
//! - **Goal.** What a plan asks of the instances.
//! - **Look, census.** One read of the set and its instances, and the ledger's having taken one in.
//! - **Ledger.** What is known of the instances between applies: each one's revision, condition and blame.
//! - **Baseline.** The last revision that was settled. It is *proven* if an instance ran it healthy, and a rollback
//!   goes nowhere else.
//! - **Drift.** A write that no finished apply accounts for. A killed apply's looks like anyone's, so the plan says
//!   whose it is.
//! - **Program, forecast.** An apply's tasks, and the most that they may do to each instance. A rollback is a second
//!   program.
//! - **Leg.** One direction of an apply: the change, or its rollback.
//! - **Trial.** A model is on trial until it is the proven baseline. Only then do soaks, stages and holds apply.
//! - **Witness.** An instance that is known to run the change, and that its own health source calls healthy. A change
//!   has *proof* once a witness has lasted the first soak.
//! - **Casualty.** An instance that failed after it got the change. It stays one, whatever becomes of it.
//! - **Overtaken.** Someone else has written the model during our apply, so no further upgrade may be sent.
//! - **Takeover.** Keeping a Rolling or Automatic set in Manual mode for a change.
//! - **Surplus.** The extra instances of a surge. State's count leaves them out.
//!
//! Our own change is *due* from its first write until an apply finishes it. It is then *deferred* until an instance has
//! run it healthy, which makes it the baseline.

mod admission;
mod await_idle;
mod batch_request;
mod batches;
mod create;
mod first_look;
mod fleet;
mod forecast;
mod foresight;
mod gate;
mod goal;
mod health_lag;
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
mod step;
mod strategy;
mod survey;
mod watch;
mod wording;

pub use create::{NewSet, Prospect};
pub use fleet::{
    Ailment, Fleet, Focus, Health, HealthDelays, Instance, Mismatch, Mode, ModelStatus, PlatformUpgrade, Provisioning,
    Role, Summary, UpgradeStatus, Who,
};
pub use forecast::{Disruption, Forecast, Movement, Mover, WayBack};
pub use foresight::forecast;
pub use gate::{Alert, AlertState, Permit, describe_hook_failures};
pub use goal::{
    AzurePolicy, Deletion, Delta, Goal, Leavers, NewModel, OsUpgrades, Resizing, Takeover, Undo, UpgradeCost, Writes,
};
pub use ledger::{Backlog, Doubt, Drifted, Duty, Event, Inheritance, Ledger, Reason, Stance, Standing, Tally, Work};
pub use machine::Rollout;
pub use model::{Digest, Model, Part, Stamp, extension_part};
pub use outcome::{End, Message, Outcome, SetName};
pub use pace::{HEALTH_LAG, READ_LAG, WATCH};
pub use progress::{Activity, Progress};
pub use step::{Action, Allowance, Answer, Direction, Hook, HookFailure, Lookback, Order, Step};
pub use strategy::{Checks, OnFailure, Policy, Stage, Strategy};
pub use wording::{ailments as name_ailments, duration as name_duration, instances as name_instances};
