//! The referee's rules for soaks, holds, surges, drains and the upgrade mode. A breach begins with the rule's name.

use std::collections::HashSet;

use vmss_rollout::Mode;

use super::estate::{Batch, Deed, Ending, Truth, Vm};
use super::referee::{Trial, Verdict, is_calm, require};
use super::story::{Build, SOAK, Setup};

/// `is_fresh` says that no instance had run the apply's model healthy before. `count` is that of the last green apply.
pub fn judge(setup: &Setup, trial: &Trial, is_fresh: bool, count: usize, perhaps_extra: &HashSet<String>) -> Verdict {
    if !trial.config.has_block || trial.turn.is_hurried || !is_calm(trial.turn) || trial.wakes_azure_for_another() {
        return Ok(());
    }
    if setup.block.has_hooks {
        drains_first(trial)?;
    }
    if setup.block.surge_percent > 0 {
        let settled = trial.before.vms.iter().filter(|vm| !perhaps_extra.contains(&vm.id)).count();
        keeps_capacity(trial, is_fresh, count.min(trial.config.count.into()).min(settled), perhaps_extra)?;
    }
    let is_handed_over =
        trial.before.mode == Mode::Manual || trial.applied.batches.iter().any(|it| it.truth.mode == Mode::Manual);
    let lacking = trial
        .after
        .movable()
        .find(|vm| (vm.runs.image, vm.runs.setting) != (trial.after.model.image, trial.after.model.setting));
    require!(
        !is_handed_over || trial.after.mode == Mode::Manual || lacking.is_none(),
        "Mode: Azure has the set back, and {lacking:?} lacks the model"
    );
    if is_fresh && trial.before.vms.iter().all(|vm| vm.is_healthy) {
        soaks(setup, trial)?;
        holds(setup, trial)?;
    }
    Ok(())
}

fn members(batch: &Batch) -> impl Iterator<Item = &Vm> {
    batch.instances.iter().filter_map(|id| batch.truth.vm(id))
}

fn healthy(truth: &Truth) -> usize {
    truth.vms.iter().filter(|vm| vm.is_healthy).count()
}

/// The batches that give the apply's own model to instances that have had no work from it yet.
fn openings<'a>(Trial { config, before, applied, .. }: &'a Trial) -> impl Iterator<Item = &'a Batch> {
    let is_first =
        |vm: &Vm| before.vm(&vm.id).is_some_and(|was| (was.upgrades, was.reimages) == (vm.upgrades, vm.reimages));
    let is_forward = |batch: &&Batch| {
        let Build { image, data, setting } = batch.truth.model;
        let has_our_image = image == config.build.image || image == before.model.image;
        has_our_image
            && (data, setting) == (config.build.data, config.build.setting)
            && batch.truth.model != before.model
    };
    let moves = applied.batches.iter().filter(|batch| matches!(batch.deed, Deed::Upgrade | Deed::Reimage));
    moves.filter(is_forward).filter(move |batch| members(batch).any(is_first))
}

fn drains_first(Trial { before, after, applied, .. }: &Trial) -> Verdict {
    for batch in &applied.batches {
        let undrained = members(batch).find(|vm| vm.is_running && !batch.drained.contains(&vm.id));
        require!(undrained.is_none(), "Drain: {undrained:?} had a {:?} without one", batch.deed);
    }
    let is_ours = |vm: &Vm| applied.batches.iter().any(|batch| batch.instances.contains(&vm.id));
    let by_azure =
        before.vms.iter().find(|was| !is_ours(was) && after.vm(&was.id).is_none_or(|is| is.runs != was.runs));
    require!(by_azure.is_none(), "Drain: Azure was left to move or delete {by_azure:?}");
    Ok(())
}

fn keeps_capacity(
    trial @ Trial { config, before, after, applied, .. }: &Trial,
    is_fresh: bool,
    count: usize,
    perhaps_extra: &HashSet<String>,
) -> Verdict {
    let down_before = before.vms.len() - healthy(before);
    let floor = count.saturating_sub(down_before);
    for batch in &applied.batches {
        let had = batch.truth.vms.len();
        require!(
            !matches!(batch.deed, Deed::Count(count) if count < had),
            "Surge: a capacity was written to come down"
        );
    }
    for batch in openings(trial) {
        let taken = members(batch).filter(|vm| vm.is_healthy).count();
        let left = healthy(&batch.truth) - taken;
        require!(taken == 0 || left >= floor, "Surge: {left} are left healthy, of a count of {floor}");
    }
    let growths = applied.batches.iter().filter(|batch| matches!(batch.deed, Deed::Count(_))).count();
    let is_retried = trial.turn.mishap.is_some() || applied.ending == Ending::WentBack;
    require!(
        growths <= 1 + usize::from(before.vms.len() < config.count.into()) || is_retried,
        "Surge: it was added twice"
    );
    let is_bad = config.build.is_bad() && openings(trial).any(|batch| batch.truth.model.is_bad());
    require!(
        !(is_bad && is_fresh && down_before == 0 && before.vms.len() == count),
        "Surge: a bad change reached an old instance"
    );
    let is_failed_extra = |vm: &Vm| vm.runs.is_bad() && vm.upgrades == 0;
    let is_spare = |vm: &Vm| is_failed_extra(vm) || (perhaps_extra.contains(&vm.id) && after.vms.len() >= count);
    let lost = before.vms.iter().filter(|vm| after.vm(&vm.id).is_none() && !is_spare(vm)).count();
    require!(lost <= before.vms.len() - count, "Surge: {lost} old instances were deleted");
    Ok(())
}

/// A lower bound, from when the first instance was asked for.
fn soaks(setup: &Setup, trial @ Trial { before, after, applied, .. }: &Trial) -> Verdict {
    let is_start = |batch: &&Batch| batch.truth.model != before.model && batch.deed != Deed::Delete;
    let Some(first) = applied.batches.iter().find(is_start).filter(|_| setup.block.soaks) else { return Ok(()) };
    let began = if first.truth.mode == Mode::Manual { first.truth.now } else { before.now };
    let canaries = if setup.block.surge_percent > 0 { 1 } else { setup.block.canary.max(1) };
    let having = |truth: &Truth| truth.movable().filter(|vm| vm.runs == truth.model).count();
    let grows = |batch: &&Batch| matches!(batch.deed, Deed::Count(count) if count > batch.truth.vms.len());
    let growths = applied.batches.iter().filter(grows).filter(|batch| batch.truth.model == first.truth.model);
    // One batch is an upgrade of the members that need one, and straight after it a reimage of those that need that.
    let is_second_half = |batch: &Batch| {
        let is_first_half = |other: &Batch| {
            other.deed == Deed::Upgrade && (other.truth.now..other.truth.now + 30).contains(&batch.truth.now)
        };
        batch.deed == Deed::Reimage && applied.batches.iter().any(is_first_half)
    };
    for batch in
        openings(trial).chain(growths).filter(|batch| having(&batch.truth) >= canaries && !is_second_half(batch))
    {
        require!(batch.truth.now >= began + SOAK, "Soak: a {:?} came during it", batch.deed);
    }
    let was_tried = applied.ending == Ending::Green && having(after) > 0;
    require!(!was_tried || after.now >= began + SOAK, "Soak: the apply ended during it");
    Ok(())
}

fn holds(setup: &Setup, trial @ Trial { config, before, .. }: &Trial) -> Verdict {
    let Some(percent) = setup.hold(config) else { return Ok(()) };
    let moved: usize =
        openings(trial).map(|batch| members(batch).filter(|vm| before.vm(&vm.id).is_some()).count()).sum();
    let share = (before.movable().count().max(config.count.into()) * percent).div_ceil(100);
    // What an earlier kill left of a surge is moved besides, and a lost request is noted twice.
    let is_exact = before.vms.len() <= config.count.into() && trial.turn.mishap.is_none();
    require!(moved <= share || !is_exact, "Hold: {moved} were moved, and its share is {share}");
    Ok(())
}
