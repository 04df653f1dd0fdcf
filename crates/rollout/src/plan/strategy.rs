//! Who is to move a set's instances, and within which limits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Resolved once, from the `rollout` block and the provider's `features`. Nothing else asks whether a block exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Instances are left to Azure, or in Manual mode to their owner.
    #[default]
    LeaveAlone,
    /// A Manual set's instances are upgraded one at a time, and then reimaged if `reimage` says so.
    AsAzurerm {
        reimage: bool,
    },
    Gated(Policy),
}

/// The `rollout` block. `Default` gives the values of an empty block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    pub on_failure: OnFailure,
    #[serde(default)]
    pub method: Method,
    /// How many healthy instances must take the change well before whole batches follow; 0 for none.
    pub canary_instances: usize,
    pub batch_percent: usize,
    pub max_unhealthy_percent: usize,
    pub health_timeout: Duration,
    pub pause: Duration,
    /// How long the first batch must stay healthy.
    pub soak: Duration,
    pub hold_at_percent: Option<usize>,
    pub surge_percent: usize,
    pub wait_for_protected: Duration,
    pub hook_timeout: Duration,
    pub requires_health: bool,
    pub checks: Checks,
}

/// Which of the block's lists have entries. The stages and the outside checks are in the goal, and the hooks are the
/// executor's to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checks {
    pub stages: bool,
    pub outside: bool,
    pub before_instance: bool,
    pub after_instance: bool,
}

/// Once `percent` of the instances have the change, they must stay healthy for `soak`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub percent: usize,
    pub soak: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OnFailure {
    Halt,
    RollBack,
}

/// How instances come by a change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Method {
    /// In place, unless only a new instance is sure to get the change. This is what an omitted `method` means.
    #[default]
    InPlaceIfSure,
    /// They are upgraded and reimaged, even where nobody can tell whether that delivers the change.
    InPlace,
    /// New instances are built, and the old ones are deleted.
    Recreate,
}

impl Strategy {
    pub fn policy(self) -> Option<Policy> {
        match self {
            Self::Gated(policy) => Some(policy),
            Self::LeaveAlone | Self::AsAzurerm { .. } => None,
        }
    }

    pub fn is_gated(self) -> bool {
        self.policy().is_some()
    }

    pub(crate) fn checks(self) -> Checks {
        self.policy().map(|policy| policy.checks).unwrap_or_default()
    }

    /// The same strategy once an apply has seen its soaks, alerts and hooks through.
    pub(crate) fn satisfied(self) -> Strategy {
        match self {
            Self::Gated(policy) => Self::Gated(Policy { soak: Duration::ZERO, checks: Checks::default(), ..policy }),
            other => other,
        }
    }

    /// Whether it brings instances what only a new OS disk can: custom data, a password, keys.
    pub fn reimages(self) -> bool {
        matches!(self, Self::Gated(_) | Self::AsAzurerm { reimage: true })
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            on_failure: OnFailure::Halt,
            method: Method::default(),
            canary_instances: 0,
            batch_percent: 20,
            max_unhealthy_percent: 20,
            health_timeout: Duration::from_secs(600),
            pause: Duration::ZERO,
            soak: Duration::from_secs(300),
            hold_at_percent: None,
            surge_percent: 0,
            wait_for_protected: Duration::ZERO,
            hook_timeout: Duration::from_secs(900),
            requires_health: true,
            checks: Checks::default(),
        }
    }
}

impl Policy {
    /// How many of `total` instances may be out of service at once, those being moved included.
    /// Never 0, or nothing could move.
    pub(crate) fn budget(&self, total: usize) -> usize {
        share(total, self.max_unhealthy_percent).max(1)
    }

    /// The largest batch in a healthy set of `total` instances, of which `budget` may be down. 10 instances with
    /// batches of 50% and 2 allowed down go 2 at a time.
    pub(crate) fn batch_size(&self, total: usize, budget: usize) -> usize {
        share(total, self.batch_percent).min(budget).max(1)
    }

    /// How many extra instances to build beside `count`.
    pub fn surge(&self, count: usize) -> usize {
        if self.surge_percent == 0 { 0 } else { share(count, self.surge_percent).max(1) }
    }

    /// A whole new fleet is built and soaked before any old instance is touched.
    pub fn is_blue_green(&self) -> bool {
        self.method == Method::Recreate && self.surge_percent >= 100
    }

    /// A failed blue-green rollout has deleted all that ran the change, so halting would only leave a bad model behind.
    pub fn rolls_back(&self) -> bool {
        self.on_failure == OnFailure::RollBack || self.is_blue_green()
    }

    /// How many of `total` instances try a change before it has proof.
    pub(crate) fn first_batch(&self, total: usize) -> usize {
        if self.canary_instances > 0 { self.canary_instances } else { self.batch_size(total, self.budget(total)) }
    }

    /// Whether it asks for something that Azure's rolling upgrade cannot do. That goes on to its second batch
    /// as soon as the first is healthy, or has been deleted, so it cannot wait for a soak.
    pub fn is_beyond_azure(&self) -> bool {
        !self.soak.is_zero() || self.canary_instances > 0 || self.surge_percent > 0 || self.checks != Checks::default()
    }

    /// As much of it as the record holds. That has no room for lists, and a hook must never come from a tag, so it says
    /// only that there are some. It says the same of `Recreate`, which an extension resource cannot follow either.
    pub fn for_record(self) -> Policy {
        let is_partial = self.checks != Checks::default() || self.method == Method::Recreate;
        let seconds = |time: Duration| Duration::from_secs(time.as_secs());
        Policy {
            health_timeout: seconds(self.health_timeout),
            pause: seconds(self.pause),
            soak: seconds(self.soak),
            wait_for_protected: seconds(self.wait_for_protected),
            hook_timeout: Policy::default().hook_timeout,
            method: Method::default(),
            checks: Checks { outside: is_partial, ..Checks::default() },
            ..self
        }
    }

    /// An emergency keeps all that limits harm, and nothing that only waits.
    pub fn in_emergency(self) -> Policy {
        let checks = Checks { stages: false, ..self.checks };
        Policy { soak: Duration::ZERO, pause: Duration::ZERO, hold_at_percent: None, checks, ..self }
    }

    /// A rollback has nothing to try out, and no time to lose.
    pub(crate) fn for_rollback(self) -> Policy {
        Policy { on_failure: OnFailure::Halt, canary_instances: 0, pause: Duration::ZERO, ..self }
    }
}

fn share(total: usize, percent: usize) -> usize {
    total.saturating_mul(percent.min(100)) / 100
}

/// 10% of 15 instances is 2.
pub fn share_rounded_up(total: usize, percent: usize) -> usize {
    total.saturating_mul(percent.min(100)).div_ceil(100)
}
