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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub on_failure: OnFailure,
    /// How many healthy instances must take the change well before whole batches follow; 0 for none.
    pub canary_instances: usize,
    pub batch_percent: usize,
    pub max_unhealthy_percent: usize,
    pub health_timeout: Duration,
    pub pause: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    Halt,
    RollBack,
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

    /// Whether it brings instances what only a new OS disk can: custom data, a password, keys.
    pub fn reimages(self) -> bool {
        matches!(self, Self::Gated(_) | Self::AsAzurerm { reimage: true })
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            on_failure: OnFailure::Halt,
            canary_instances: 0,
            batch_percent: 20,
            max_unhealthy_percent: 20,
            health_timeout: Duration::from_secs(600),
            pause: Duration::ZERO,
        }
    }
}

impl Policy {
    /// How many of `total` instances may be out of service at once, those being moved included.
    /// Never 0, or nothing could move.
    pub(crate) fn budget(&self, total: usize) -> usize {
        share(total, self.max_unhealthy_percent).max(1)
    }

    /// The largest batch in a healthy set of `total` instances. 10 instances with batches of 50%
    /// and 20% allowed down go 2 at a time.
    pub(crate) fn batch_size(&self, total: usize) -> usize {
        share(total, self.batch_percent).clamp(1, self.budget(total))
    }

    /// A rollback has nothing to try out, and no time to lose.
    pub(crate) fn for_rollback(self) -> Policy {
        Policy { on_failure: OnFailure::Halt, canary_instances: 0, pause: Duration::ZERO, ..self }
    }
}

fn share(total: usize, percent: usize) -> usize {
    total.saturating_mul(percent.min(100)) / 100
}
