//! From a goal to the tasks of an apply, and what is ours to do to an instance.

use crate::fleet::Mode;
use crate::forecast::{Disruption, Scope};
use crate::goal::{Goal, OsUpgrades, Resizing, UpgradeCost};
use crate::ledger::{Blame, Duty, Event, Ledger, Record, Work};
use crate::strategy::Strategy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    /// Put the set in Manual mode.
    TakeOver,
    /// Switch automatic OS upgrade off.
    Suspend,
    /// Run `before_instance` for every instance.
    DrainAll,
    Deallocate,
    Write(usize),
    /// Choose the instances of a scale-in, and delete all but those that can serve as a surge.
    ScaleIn,
    /// Start, all at once, the instances that we left off.
    StartOwed,
    StartOsUpgrade,
    Move(Selection),
    /// Have Azure take up again what it has not finished.
    HandOver,
    /// Build the extra instances.
    Surge,
    /// Raise the count to this.
    Grow(usize),
    /// Run `after_instance` for the instances that a halt has left drained.
    GiveBack,
    /// Delete the extra instances.
    Shed,
    /// Put the upgrade mode back.
    HandBack,
    /// Switch automatic OS upgrade on.
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Selection {
    /// Azure's rolling upgrade will not begin while many instances are down, so we move those ourselves.
    Down,
    /// Those that an earlier change brought down, whose cure need not wait for a surge.
    Harmed,
    /// As many as it takes for a first batch to pass its soak.
    First,
    Everyone,
    /// Extra instances that were not deleted after all, because an autoscaler has counted on them.
    Kept,
}

pub(crate) fn tasks(goal: &Goal, scope: Scope) -> Vec<Task> {
    let (stopped, all) = (goal.writes.while_stopped, goal.writes.total());
    let mut tasks = Vec::new();
    let mut add = |wanted: bool, task: Task| tasks.extend(wanted.then_some(task));
    add(goal.takeover.is_some(), Task::TakeOver);
    add(matches!(goal.os_upgrades, OsUpgrades::Suspended { .. }), Task::Suspend);
    add(stopped > 0, Task::DrainAll);
    add(stopped > 0, Task::Deallocate);
    (0..stopped).for_each(|stage| add(true, Task::Write(stage)));
    // Azure's rolling upgrade fails on instances that are off. Otherwise the write goes first, as it may be the cure.
    let azure_will_roll = goal.mode == Mode::Rolling && goal.concerns_instances();
    add(stopped > 0 || (scope == Scope::Resume && (all == 0 || azure_will_roll)), Task::StartOwed);
    (stopped..all).for_each(|stage| add(true, Task::Write(stage)));
    add(matches!(goal.resizing, Resizing::ByDeletion(..)), Task::ScaleIn);
    if scope >= Scope::Change {
        add(true, Task::StartOsUpgrade);
        add(goal.mode == Mode::Rolling, Task::Move(Selection::Down));
        add(true, Task::HandOver);
        add(goal.surge > 0, Task::Move(Selection::Harmed));
        add(goal.surge > 0, Task::Surge);
    }
    if let Resizing::AfterFirstBatch(count) = goal.resizing {
        // In Rolling mode the write of the count could hand Azure whoever is still stale.
        add(true, Task::Move(if goal.mode == Mode::Manual { Selection::First } else { Selection::Everyone }));
        add(true, Task::Grow(count));
    }
    add(scope >= Scope::Change || (scope == Scope::Add && goal.strategy().is_gated()), Task::Move(Selection::Everyone));
    add(true, Task::Shed);
    add(scope >= Scope::Change && goal.strategy().is_gated(), Task::Move(Selection::Kept));
    add(goal.takeover.is_some(), Task::HandBack);
    add(
        matches!(goal.os_upgrades, OsUpgrades::Suspended { resumed: true } | OsUpgrades::SwitchedOnLast),
        Task::Restore,
    );
    tasks
}

/// The event with which an apply takes its goal on. One that only brings instances someone else's change takes
/// nothing on: if that harms them, the set must not stand in the way of the apply that reverts it.
pub(crate) fn beginning(goal: &Goal, ledger: &Ledger, scope: Scope) -> Option<Event<'static>> {
    let disowns_drift = ledger.has_foreign_drift(goal.stance);
    let is_own = ledger.is_due() || goal.concerns_instances() || goal.starts_os_upgrade || goal.added > 0;
    (scope > Scope::Write && (is_own || !disowns_drift)).then_some(Event::Begun {
        as_azurerm: matches!(goal.strategy(), Strategy::AsAzurerm { .. }),
        starts_os_upgrade: goal.starts_os_upgrade,
        disowns_drift,
    })
}

pub(crate) fn is_ours_to_move(goal: &Goal, scope: Scope, record: &Record) -> bool {
    let is_left_alone = goal.leaves_instances_alone();
    // A gated set may have rolled an extension resource's change out for it. That resource must mend what it broke.
    let mends = goal.stance.duty == Duty::OwnChange && record.blame != Blame::Untouched && record.is_sick();
    // One that never found room is started by its own model, which may be the very reason.
    let mends = mends || (record.blame == Blame::Born && record.start_owed);
    let is_affordable = goal.may_cost_disks() || record.cost == UpgradeCost::MayRestart;
    let is_free = !record.protected || goal.awaits_protected();
    scope >= Scope::Change && is_free && (!is_left_alone || mends) && is_affordable
}

/// What our own batches would do to an instance for the work that it needs now.
pub(crate) fn disruption_by_us(goal: &Goal, ledger: &Ledger, record: &Record) -> Disruption {
    let reimages = goal.strategy().reimages() && goal.may_cost_disks();
    let follows_upgrade = goal.strategy() == Strategy::AsAzurerm { reimage: true } && record.needs_upgrade();
    let needs_disk = reimages && (follows_upgrade || ledger.needs(record, Work::Reimage));
    disruption_of(record.needs_upgrade().then_some(record.cost), needs_disk)
}

pub(crate) fn disruption_of(upgrade: Option<UpgradeCost>, reimage: bool) -> Disruption {
    match upgrade {
        _ if reimage => Disruption::Reimage,
        Some(UpgradeCost::MayLoseDisk | UpgradeCost::NewOsDisk) => Disruption::Reimage,
        Some(UpgradeCost::MayRestart) => Disruption::Restart,
        None => Disruption::None,
    }
}
