//! How often to ask: inside Azure's limits for one set, and no more than the work deserves.

use std::time::Duration;

use super::{Action, Order};
use crate::ledger::Work;

/// How far Azure's reads are assumed to lag behind its writes.
pub const READ_LAG: Duration = Duration::from_secs(10);
/// For how long after work on an instance its view is assumed to show the health from before, unless the settings of
/// its health source make that longer. One user saw a probe take 30 s to notice that a service had stopped.
pub const HEALTH_LAG: Duration = Duration::from_secs(30);
/// Between looks at a rolling upgrade. The limit is shared with reads of the set.
pub(crate) const UPGRADE_POLL: Duration = Duration::from_secs(10);
pub(crate) const PROTECTION_POLL: Duration = Duration::from_secs(30);
/// Between looks at the instances that have a change on trial. A program that deletes unhealthy instances may act
/// within a minute, and we must have seen them unhealthy by then.
pub const WATCH: Duration = Duration::from_secs(15);
/// How long a repair may take to build the successor of an instance that it has deleted. One user saw 224 s.
pub(crate) const LONGEST_REPAIR: Duration = Duration::from_secs(10 * 60);

/// ARM lets a login make this many reads at once, and then 25 a second.
pub(crate) const READS_AT_ONCE: usize = 200;

/// How long it takes to read the views of this many Flexible instances, once that first allowance is spent.
pub(crate) fn time_to_read(instances: usize) -> Duration {
    Duration::from_millis(40) * u32::try_from(instances).unwrap_or(u32::MAX)
}

/// The same as [`WATCH`], but no quicker than Azure lets us read `watched` instances and a list of so many `pages`.
pub(crate) fn watch_interval(watched: usize, pages: usize) -> Duration {
    let for_list = Duration::from_secs(12) * u32::try_from(pages).unwrap_or(u32::MAX);
    WATCH.max(time_to_read(watched) * 5 / 2).max(for_list)
}

/// The wait before the next look in a soak of this `length`, in a set of `all` instances. The last wait is long enough
/// to read them all.
pub(crate) fn soak_interval(watch: Duration, all: usize, (length, left): (Duration, Duration)) -> Duration {
    let interval = (length / 20).clamp(watch, 2 * watch);
    if left < interval + time_to_read(all) { left } else { interval }
}

/// Token buckets inside Compute's, leaving some for the refresh before the apply and for `vmss watch` beside it.
pub(crate) struct Limits {
    /// Reads of the set and of `rollingUpgrades/latest`: Azure allows 36, plus 12 a minute.
    reads: Bucket,
    /// Azure allows 12, plus 4 a minute. Actions on instances do not count.
    writes: Bucket,
    /// Pages of the set's list of instances: Azure allows 30, plus 10 a minute.
    lists: Bucket,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            reads: Bucket::new(18, Duration::from_secs(7)),
            writes: Bucket::new(8, Duration::from_secs(16)),
            lists: Bucket::new(10, Duration::from_secs(8)),
        }
    }
}

impl Limits {
    /// Books `action` and returns when it may be done: at `wanted`, or later.
    pub fn book(&mut self, action: &Action, list_pages: usize, wanted: Duration) -> Duration {
        match action {
            Action::Look(_) => self.lists.take(list_pages.max(1), self.reads.take(1, wanted)),
            Action::ReadUpgrade | Action::PollSet => self.reads.take(1, wanted),
            Action::Send(Order::Instances(work, _), _) if *work != Work::Delete => wanted,
            Action::Poll(_) => wanted,
            Action::Read(_) | Action::RunHook(..) | Action::PollHook | Action::Investigate(_) => wanted,
            // A write to the model reads the set before and after.
            Action::Send(..) => self.writes.take(1, self.reads.take(2, wanted)),
        }
    }
}

struct Bucket {
    size: u32,
    per_token: Duration,
    full_at: Duration,
}

impl Bucket {
    fn new(size: u32, per_token: Duration) -> Self {
        Self { size, per_token, full_at: Duration::ZERO }
    }

    fn take(&mut self, tokens: usize, wanted: Duration) -> Duration {
        let cost = self.per_token * u32::try_from(tokens).unwrap_or(self.size);
        self.full_at = self.full_at.max(wanted).saturating_add(cost);
        wanted.max(self.full_at.saturating_sub(self.per_token * self.size))
    }
}

/// Polls for work that repeats, batch after batch. If the last batch was still running at 60 s,
/// the next is first polled at 54 s and then every 4 s: three or four polls instead of fifteen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rhythm {
    started: Duration,
    first_poll: Duration,
    still_running_at: Duration,
}

impl Rhythm {
    /// Returns the delay before the first poll.
    pub fn start(&mut self, now: Duration) -> Duration {
        self.started = now;
        let first = self.still_running_at / 10 * 9;
        // If that poll finds the work over, the next batch is polled earlier still.
        (self.first_poll, self.still_running_at) = (first, first / 2);
        first
    }

    /// Returns the delay before the next poll. Azure allows one every 4 s in the long run. The second comes sooner,
    /// because a write that touches no instance takes about a second (recorded).
    pub fn again(&mut self, now: Duration) -> Duration {
        self.still_running_at = now.saturating_sub(self.started);
        let least = Duration::from_secs(if self.still_running_at < Duration::from_secs(1) { 1 } else { 4 });
        (self.still_running_at / 20).clamp(least, Duration::from_secs(20))
    }

    /// The same for a look, which costs far more than a poll. What is long overdue is unlikely to come soon,
    /// and so is what took longer for the last batch.
    pub fn look_again(&mut self, now: Duration) -> Duration {
        self.still_running_at = now.saturating_sub(self.started);
        let overdue = self.still_running_at.saturating_sub(self.first_poll.max(HEALTH_LAG));
        let early = self.first_poll.saturating_sub(self.still_running_at);
        (overdue / 4).max(early).clamp(Duration::from_secs(5), Duration::from_secs(30))
    }
}
