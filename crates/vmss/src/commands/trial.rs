//! `vmss doctor --trial`: tries what rollouts assume of Azure, in a resource group that it makes and deletes.

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use vmss_arm::CancellationToken;
use vmss_trial::{Finding, GUESTS, OtherGroup, SIZE, Trial, Verdict};

use crate::output;
use crate::signals::Stop;

#[tokio::main(flavor = "current_thread")]
pub async fn run(location: &str, subscription: Option<&str>, is_agreed: bool) -> Result<ExitCode> {
    let cancel = CancellationToken::new();
    let trial = Trial::prepare(location, subscription, |name| std::env::var(name).ok(), cancel.clone()).await;
    let trial = trial.with_context(|| format!("cannot prepare a trial in the location {location:?}"))?;
    if trial.vms == 0 {
        bail!("the quota in {} has no room for a {SIZE} VM. Raise it, or choose another --location", trial.location);
    }
    require_guests(&trial).await?;
    let others = trial.other_groups().await.context("cannot look for the groups of earlier trials")?;
    announce(&trial, &others);
    if !is_agreed && !ask()? {
        bail!("the trial was declined, and nothing was changed");
    }

    // Until here Ctrl-C ends the process, as there is nothing to delete.
    let mut stop = Stop::listen()?;
    let work = async {
        sweep(&trial, others.iter().filter(|other| other.is_abandoned)).await;
        let findings = try_all(&trial, &cancel).await;
        // One that seemed to be in use at the start has by now shown whether it is.
        if !cancel.is_cancelled() {
            sweep(&trial, others.iter().filter(|other| !other.is_abandoned)).await;
        }
        (findings, trial.begin_delete().await)
    };
    let interrupt = async {
        stop.requested().await;
        output::message("Interrupted. The group is deleted first.");
        cancel.cancel();
        std::future::pending().await
    };
    let (findings, deletion) = tokio::select! {
        ended = work => ended,
        never = interrupt => never,
    };
    if let Ok(findings) = &findings {
        output::result(vmss_trial::table(findings));
        if findings.iter().any(is_broken) {
            save_traffic(&trial);
        }
    }
    let is_cleared = see_deleted(&trial, deletion, &mut stop).await;

    let findings = findings.context("the trial could not begin")?;
    let has_tried = findings.iter().any(|finding| finding.verdict == Verdict::Held);
    Ok(match findings.iter().any(is_broken) {
        true => crate::NEEDS_ACTION.into(),
        false if is_cleared && has_tried && !cancel.is_cancelled() => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    })
}

/// Without these rules no change is bad on the emulator, and the trial would blame the gate for letting one through.
async fn require_guests(trial: &Trial) -> Result<()> {
    let Some(scenario) = trial.emulators_scenario().await else { return Ok(()) };
    let needed = serde_json::to_value(vmss_emulator::Scenario::from_toml(GUESTS)?)?;
    let [has, needs] = [&scenario, &needed].map(|it| vmss_model::json::items(it, "unhealthy"));
    if !needs.iter().all(|rule| has.contains(rule)) {
        bail!("this is the emulator. Save these lines in a file, and start it with --scenario FILE:\n\n{GUESTS}");
    }
    Ok(())
}

fn is_broken(finding: &Finding) -> bool {
    matches!(finding.verdict, Verdict::Broken(_))
}

fn announce(trial: &Trial, others: &[OtherGroup]) {
    let Trial { subscription, location, vms, .. } = trial;
    output::message(format_args!(
        "The trial makes the resource group {} in {location}, in subscription {subscription}.\n\
         It runs up to {vms} {SIZE} VMs at a time, for about 15 VM-hours in all. With their disks, expect a cost of \
         about 2 US dollars.\n\
         It takes about an hour with 16 VMs, and longer with fewer. The group is deleted afterwards, also after Ctrl-C.",
        trial.group()
    ));
    if trial.is_on_emulator() {
        output::note("this is the emulator, where it is free.");
    }
    for OtherGroup { name, is_abandoned } in others {
        output::note(match is_abandoned {
            true => format!("an earlier trial left the group {name}, which is deleted first."),
            false => format!(
                "the group {name} is of a trial that is running, or was killed in the last 15 minutes. If it was \
                 killed, the group is deleted at the end."
            ),
        });
    }
}

fn ask() -> Result<bool> {
    if !io::stdin().is_terminal() {
        bail!("there is no terminal to ask on. Add --yes to agree to the cost");
    }
    output::agrees("Go on?").context("cannot read the answer")
}

async fn sweep(trial: &Trial, groups: impl Iterator<Item = &OtherGroup>) {
    for OtherGroup { name, .. } in groups {
        match trial.delete_if_abandoned(name).await {
            Ok(true) => output::message(format_args!("Azure is deleting {name}, which an earlier trial left.")),
            Ok(false) => {}
            Err(error) => output::note(format_args!("cannot delete {name}: {error}")),
        }
    }
}

async fn try_all(trial: &Trial, cancel: &CancellationToken) -> Result<Vec<Finding>, vmss_trial::Error> {
    let (checks, ended) = (vmss_trial::checks(), Cell::new(0));
    let tell = |Finding { check, verdict }: &Finding| {
        ended.set(ended.get() + 1);
        if !cancel.is_cancelled() {
            let (ended, all, word) = (ended.get(), checks.len(), verdict.word());
            output::message(format_args!("[{ended}/{all}] {word}: {} ({})", check.assumption, check.mode));
        }
    };
    output::message(format_args!("Running {} checks.", checks.len()));
    trial.run(&checks, tell).await
}

fn save_traffic(trial: &Trial) {
    let file = format!("{}.json", trial.group());
    match trial.save_traffic(file.as_ref()) {
        Ok(()) => output::message(format_args!(
            "For a bug report, {file} has the traffic, scrubbed of ids and secrets. Read it before you share it."
        )),
        Err(error) => output::note(format_args!("cannot save the traffic as {file}: {error}")),
    }
}

/// Says whether the group is gone, or on its way.
async fn see_deleted(trial: &Trial, deletion: Result<vmss_arm::Operation, vmss_trial::Error>, stop: &mut Stop) -> bool {
    let group = trial.group();
    let gone = async {
        let deletion = deletion?;
        output::message(format_args!("Azure is deleting {group}. It goes on if you press Ctrl-C."));
        trial.await_delete(deletion).await
    };
    let gone = tokio::select! {
        gone = gone => gone,
        _ = stop.requested() => return true,
    };
    match &gone {
        Ok(()) => output::message("The group is deleted."),
        Err(error) => output::error(format_args!(
            "cannot delete the group, whose VMs cost money until you do: {error}\n\
             Run: az group delete --subscription {} --name {group}",
            trial.subscription
        )),
    }
    gone.is_ok()
}
