//! Every decision about a scale set's instances. It knows no clock, HTTP or JSON.
//!
//! - A refresh shows the [`Ledger`] a [`Fleet`], and asks for its [`Standing`]: is anything left to do?
//! - A plan makes a [`Goal`]. That gives a program, and [`forecast`] says what the program may do to each instance.
//! - An apply gives the goal and that [`Forecast`] to a [`Rollout`], which runs the same program and refuses to exceed
//!   the forecast. The caller carries out each [`Step`] and reports the [`Answer`], until it gets an [`Outcome`].
//!
//! | Where | Its job |
//! |---|---|
//! | `facts/` | What Azure shows of a set and its instances |
//! | `record.rs` | What our writes say of themselves, in a tag on the set |
//! | `release.rs` | What a set records of a release, and what an apply has to do with one |
//! | `ledger/` | What is known of the instances between applies |
//! | `plan/` | The goal, its program, and the program's forecast |
//! | `machine/` | Runs a program, and after a failure its rollback. Start reading at `machine/apply.rs` |
//! | `moves/` | Who is moved next, each instance's move, and the requests for them |
//! | `gate/` | When more instances may get a change |
//! | `report/` | Events, warnings and errors. It steers nothing |
//!
//! # Words
//!
//! - **Model.** A set's size and VM profile. An upgrade brings it to an instance, except for what only a new OS disk
//!   brings.
//! - **Look.** One read of the set and its instances. A *sweep* is a look that reads every instance's health.
//! - **Baseline.** The last model that was settled. It is *proven* if an instance ran it healthy, and a rollback goes
//!   nowhere else. Any other model is *on trial*, and only then do soaks, stages and holds apply.
//! - **Drift.** A write to the model that no finished apply accounts for.
//! - **Leg.** One direction of an apply: the change, or its rollback.
//! - **Witness.** An instance that is known to run the change, and that its own health source calls healthy. A change
//!   has *proof* once a witness has lasted the first soak.
//! - **Casualty.** An instance that failed after it got the change. It stays one, whatever becomes of it.
//! - **Overtaken.** Someone else has written the model during our apply, so no further upgrade may be sent.
//! - **Takeover.** Keeping a Rolling or Automatic set in Manual mode for a change.
//! - **Surplus.** How much of the count is the extra instances of a surge. State's count leaves it out.
//! - **Shortfall.** How much the count lacks between our delete of old instances and our request for their successors.
//!   State's count includes it.
//!
//! Our own change is *due* from its first write until an apply finishes it. It is then *deferred* until an instance has
//! run it healthy, which makes it the baseline.

mod facts;
mod gate;
mod ledger;
mod machine;
mod moves;
mod plan;
mod record;
mod release;
mod report;

pub use facts::{
    Ailment, Digest, Eviction, Fleet, Focus, Health, HealthDelays, Instance, Mismatch, Mode, Model, ModelStatus, Part,
    PlatformUpgrade, Provisioning, Role, Stamp, Summary, UpgradeStatus, Who, Wishes, extension_part,
};
pub use gate::{Check, Permit, checks};
pub use ledger::{
    Backlog, Drifted, Duty, Event, InstancePortrait, Ledger, Ownership, Portrait, Proof, Reason, Secrets, Stance,
    Standing, Vintage, Work,
};
pub use machine::pace::{HEALTH_LAG, READ_LAG, WATCH};
pub use machine::{Action, Allowance, Answer, Direction, Hook, HookFailure, Order, Rollout, Step, Ticket};
pub use moves::describe_hook_failures;
pub use plan::{
    AzurePolicy, Block, Bounds, Checks, Deletion, Delta, Disruption, Forecast, Goal, Leavers, Method, Movement, Mover,
    NewModel, OnFailure, OsUpgrades, Pin, Policy, Recreation, Resizing, Stage, Strategy, Takeover, Undo, UpgradeCost,
    WayBack, Writes, forecast, share_rounded_up,
};
pub use record::{Amendment, Date, Gap, Label, Note, Raise, Record, Unfinished};
pub use release::{Advance, Begun, Finished, Participation, Release, Shift};
pub use report::wording::{
    MISSED_APPLY, ailments as name_ailments, duration as name_duration, instances as name_instances, sets as name_sets,
};
pub use report::{Activity, End, Message, MetricVerdict, Outcome, Progress, SetName, unrecorded};
