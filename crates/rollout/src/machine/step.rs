//! The conversation between the machine and the loop that carries out its steps.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::facts::{Fleet, Focus, Mode, Model, PlatformUpgrade};
use crate::gate::Permit;
use crate::gate::checks::{Query, Reading};
use crate::ledger::Work;
use crate::record::Amendment;
use crate::report::Outcome;

#[derive(Debug)]
pub enum Step {
    /// Wait, act, and report the [`Answer`].
    Do {
        after: Duration,
        action: Action,
        allowance: Allowance,
    },
    Done(Box<Outcome>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// The set and its instances. Answered by `Fleet`.
    Look(Focus),
    /// Answered by `Upgrade`.
    ReadUpgrade,
    /// The operation of an accepted order. Answered by `Running`, `Succeeded` or `Failed`.
    Poll(Ticket),
    /// The set's own provisioning state, answered in the same way.
    PollSet,
    /// Answered by `Accepted`, `Unneeded`, `First`, `NotNow` or `Lost`, and never sent twice by the caller. An order that
    /// changes the set's JSON carries the amendment of the record in the same request.
    Send(Order, Box<Amendment>),
    /// What an outside check needs to know. Answered by `Reading`.
    Read(Query),
    /// For all of these instances at once. Answered by `HookFailures`, or after a few seconds by `Running`. The hook
    /// then goes on during looks, and any other action but `PollHook` ends it.
    RunHook(Hook, Direction, Vec<String>),
    /// Waits for that hook again, and is answered in the same way.
    PollHook,
    /// Why these instances are unwell. Answered by `Findings`, whatever goes wrong.
    Investigate(Vec<String>),
}

/// Names one operation of Azure's. The caller gives them out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Before,
    After,
}

impl Hook {
    pub fn argument(self) -> &'static str {
        match self {
            Self::Before => "before_instance",
            Self::After => "after_instance",
        }
    }
}

/// One instance's run of a hook that did not end well.
#[derive(Clone, Debug)]
pub struct HookFailure {
    pub instance: String,
    /// Completes "It …", as in "exited with 1".
    pub how: String,
    pub last_lines: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Write {
        direction: Direction,
        stage: usize,
    },
    /// A write that changes nothing. It makes Azure take up unfinished work again.
    Rewrite,
    /// A write of nothing but the record.
    Record,
    ManualMode,
    /// Back to the upgrade mode and policy that the set is to have.
    RestoreMode,
    /// Raise the count to this, unless it is there already.
    Grow(usize),
    /// Raise the count from `base` by `extra`. If someone has changed it meanwhile, the answer is `NotNow`.
    Surge {
        base: usize,
        extra: usize,
    },
    /// The same for the successors of instances that we have deleted.
    Refill {
        base: usize,
        extra: usize,
    },
    /// Put this version of the image in the model, in place of `latest`.
    Pin(String),
    AutomaticOsUpgrade(bool),
    /// Turn automatic repairs on.
    StartRepairs,
    StartOsUpgrade,
    CancelUpgrade,
    /// Every instance.
    Deallocate(Permit),
    /// Azure lowers the count by itself for those that it deletes.
    Instances(Work, Permit),
}

/// Whether the change is being made or taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Forward,
    #[serde(rename = "rollback")]
    Back,
}

/// Whose time a step runs on. Each but the first starts when it is first used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Apply,
    /// As long as the apply had. Ctrl-C ends it.
    Rollback,
    /// The same, to give back the drained instances and delete the extra ones of a rollout that has halted.
    Tidy,
    /// A minute, to find out why instances are unwell. Ctrl-C ends it.
    Inquiry,
    /// A few seconds, also after Ctrl-C, to see where things stand.
    Glance,
    /// A quarter of an hour, also after Ctrl-C, to start the instances that we deallocated.
    Restart,
    /// About a minute, also after Ctrl-C, to put the count, the mode or automatic OS upgrade back, and to close the
    /// record.
    Restore,
}

/// Any action can also be answered by `Refused` or `Stopped`.
#[derive(Clone, Debug)]
pub enum Answer {
    Fleet(Box<Fleet>),
    Upgrade {
        mode: Mode,
        latest: Option<PlatformUpgrade>,
    },
    Reading(Reading),
    HookFailures(Vec<HookFailure>),
    Findings(Vec<String>),
    Running,
    Succeeded,
    Failed(String),
    /// With the set's new model, if the reply holds it.
    Accepted(Ticket, Option<Box<Model>>),
    /// Nothing was sent, because this other order has to go first.
    First(Order),
    /// Azure already has what the order asks for.
    Unneeded,
    /// An upgrade or another operation is running, or the set changed since it was read.
    NotNow(String),
    /// Azure may or may not have taken the order.
    Lost(String),
    /// Azure did nothing, and asking again would not help.
    Refused(String),
    /// The same for a higher count, because the quota or a subnet is full.
    NoRoom(String),
    /// The allowance ended. `sent` says that an order may have landed first.
    Stopped {
        interrupted: bool,
        sent: bool,
        trouble: Option<String>,
    },
}

impl Answer {
    /// The failure that follows from an answer that ends the work at hand. `attempt` completes "Could not …", and
    /// `doing` completes "Time ran out while …".
    pub(crate) fn into_cause(self, attempt: &str, doing: &str) -> Cause {
        match self {
            Answer::Stopped { interrupted, trouble, .. } => {
                let (fault, what) = match interrupted {
                    true => (Fault::Interrupted, "The apply was interrupted"),
                    false => (Fault::TimedOut, "Time ran out"),
                };
                let trouble = trouble.map(|trouble| format!(" {trouble}")).unwrap_or_default();
                Cause::new(fault, format!("{what} while {}.{trouble}", doing.trim_end_matches('.')))
            }
            Answer::Refused(why) | Answer::Failed(why) => {
                Cause::new(Fault::Request, format!("Could not {attempt}: {why}"))
            }
            _ => Cause::new(Fault::Request, format!("Could not {attempt}: The answer does not fit the request.")),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub fault: Fault,
    pub text: String,
    /// What others said of it: a hook, an extension, Azure. It goes into the error and into no event.
    pub evidence: Vec<String>,
}

impl Cause {
    pub fn new(fault: Fault, text: String) -> Self {
        Self { fault, text, evidence: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Instances that the change reached are not healthy.
    Gate,
    /// An outside check has failed, and this is its advice.
    Check(&'static str),
    /// `after_instance` has failed.
    Verification,
    /// `before_instance` has failed.
    Drain,
    /// The extra instances cannot stand in for others, or cannot be deleted.
    Surge,
    /// No instance is healthy, and none was before.
    Unproven,
    /// Others took away the instances that had the change before any had lasted a soak.
    Untried,
    /// Instances have fallen ill that the change had not reached.
    Outage,
    /// Too many instances are down, for reasons of their own, to take any more.
    Budget,
    /// Instances that were down before could not be given the change.
    Unreachable,
    /// Azure accepted an order, and its operation or its rolling upgrade failed.
    Azure,
    Request,
    /// Going on would do what the plan did not forecast.
    Stale,
    TimedOut,
    Interrupted,
}

impl Order {
    pub fn raises_count(&self) -> bool {
        matches!(self, Self::Grow(_) | Self::Surge { .. } | Self::Refill { .. })
    }

    /// Whether it changes the set's JSON, and so must be built from a fresh read.
    pub fn changes_model(&self) -> bool {
        matches!(
            self,
            Self::Write { .. }
                | Self::Rewrite
                | Self::Record
                | Self::ManualMode
                | Self::RestoreMode
                | Self::Grow(_)
                | Self::Surge { .. }
                | Self::Refill { .. }
                | Self::Pin(_)
                | Self::AutomaticOsUpgrade(_)
                | Self::StartRepairs
        )
    }
}

impl Fault {
    /// Whether the apply was stopped from outside, and not by anything that it found.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::TimedOut | Self::Interrupted)
    }

    /// Whether it speaks against the change itself.
    pub fn condemns(self) -> bool {
        matches!(self, Self::Gate | Self::Check(_) | Self::Verification | Self::Azure)
    }
}
