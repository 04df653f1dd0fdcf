//! `vmss adopt` for Terragrunt. Only Terragrunt knows a unit's module, so it is asked to run us in its copy of that.

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use vmss_adopt::Plan;
use vmss_adopt::terragrunt::{Unit, stacks, units};

use super::{Args, catalog, downloads, leaving};
use crate::{NEEDS_ACTION, output, terraform};

pub fn adopt(args: &Args) -> Result<Plan> {
    let mut plan = Plan::default();
    for unit in generated_units(args)?.iter().filter(|unit| !unit.is_adopted()) {
        let mut flags = vec!["--dry-run"];
        flags.extend(args.all_vms.then_some("--all-vms"));
        if ask(args, unit, &flags, &mut plan)? {
            unit.adopt(args.machines(), &mut plan);
        }
    }
    Ok(plan)
}

pub fn undo(args: &Args) -> Result<Plan> {
    let (mut plan, mut units) = (Plan::default(), generated_units(args)?);
    units.retain(Unit::is_adopted);
    for unit in &units {
        if !args.skip_state_check {
            terragrunt(args, &unit.dir, &["init"])?;
        }
        let mut flags = vec!["--undo", "--dry-run"];
        flags.extend(args.skip_state_check.then_some("--skip-state-check"));
        ask(args, unit, &flags, &mut plan)?;
        unit.undo(&mut plan);
    }
    // Terragrunt keeps its copies, and would go on using our files in them.
    for unit in units.iter().filter(|_| args.writes() && plan.blockers.is_empty()) {
        ask(args, unit, &["--undo", "--skip-state-check"], &mut Plan::default())?;
    }
    Ok(plan)
}

fn generated_units(args: &Args) -> Result<Vec<Unit>> {
    for stack in stacks(&args.dir) {
        terragrunt(args, stack.parent().unwrap_or(&args.dir), &["stack", "generate"])?;
    }
    units(&args.dir)
}

/// Runs us in the unit's working copy, and adds the answer to `plan`. Says whether the unit has scale sets.
fn ask(args: &Args, unit: &Unit, flags: &[&str], plan: &mut Plan) -> Result<bool> {
    let (us, answer) = (std::env::current_exe()?, tempfile::NamedTempFile::new()?);
    let (us, path) = (us.to_string_lossy(), answer.path().to_string_lossy());
    let command = ["exec", "--in-download-dir", "--", &us, "adopt", "--working-copy", "--report-to", &path];
    terragrunt(args, &unit.dir, &[&command[..], flags].concat())?;
    let found: Plan = serde_json::from_slice(&fs::read(&*path)?)
        .with_context(|| format!("Terragrunt did not run vmss in {}. Is the unit excluded?", unit.dir.display()))?;
    let has_sets = !found.moved.is_empty();
    for (all, own) in
        [(&mut plan.moved, found.moved), (&mut plan.blockers, found.blockers), (&mut plan.notes, found.notes)]
    {
        all.extend(own.into_iter().map(|line| format!("{}: {line}", unit.dir.display())));
    }
    Ok(has_sets)
}

fn terragrunt(args: &Args, dir: &Path, words: &[&str]) -> Result<()> {
    let program = which::which("terragrunt")
        .context("this is a Terragrunt folder, and `terragrunt` is not on PATH. Install version 1.0 or later")?;
    let mut command = terraform::command(&program, dir, words);
    command.env("TG_NON_INTERACTIVE", "true").env("TG_NO_COLOR", "true");
    if args.cli.is_given() {
        command.env("TG_TF_PATH", args.cli.find(dir)?);
    }
    terraform::output_of(&mut command)
        .map(drop)
        .with_context(|| format!("no file was changed, because of the unit {}", dir.display()))
}

/// The copy is adopted anew each time, since Terragrunt may have changed any file in it.
pub fn run_in_working_copy(args: &Args) -> Result<ExitCode> {
    let mut plan = vmss_adopt::adopt(&downloads::afresh(args)?, &catalog(&args.dir), args.machines())?;
    // A unit with no hook must not be adopted by what a dry run leaves in its copy.
    if plan.blockers.is_empty() && (args.writes() || args.undo) {
        plan.write()?;
    }
    if args.undo {
        plan = leaving::undo(args, &args.load()?)?;
        if plan.blockers.is_empty() && args.writes() {
            plan.write()?;
        }
    }
    if let Some(file) = &args.report_to {
        fs::write(file, serde_json::to_vec(&plan)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    plan.blockers.iter().for_each(output::error);
    plan.notes.iter().for_each(output::note);
    Ok(if plan.blockers.is_empty() { ExitCode::SUCCESS } else { NEEDS_ACTION.into() })
}
