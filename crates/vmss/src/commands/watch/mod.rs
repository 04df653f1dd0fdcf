//! `vmss watch`: a set's instances as they change, or the rollouts of a command. It only reads.

mod bars;
mod command;
mod rounds;
mod screen;
mod snapshot;
mod stream;
mod watcher;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use console::Term;

use crate::output;
use watcher::Watcher;

#[derive(clap::Args)]
#[command(after_help = "\
With a scale set, it logs in as the provider does: from the ARM_* variables, or else the Azure CLI.
In a terminal it redraws one view; piped, it prints a line for each change. Ctrl-C ends it.

With a command, it shows each rollout's progress beside the command's own output, and exits as the command did.

Examples:
  vmss watch -- terraform apply
  vmss watch production/web
  vmss watch production/web --once --json | jq .summary")]
pub struct Args {
    /// The scale set, or its whole resource id
    #[arg(value_name = "RESOURCE_GROUP/NAME", required_unless_present = "command")]
    set: Option<String>,
    /// [default: ARM_SUBSCRIPTION_ID, or else the Azure CLI's]
    #[arg(long, value_name = "ID")]
    subscription: Option<String>,
    /// Print one JSON object a line, whenever something changes
    #[arg(long)]
    json: bool,
    /// Print the present state and exit
    #[arg(long)]
    once: bool,
    /// The command to run, usually `terraform apply`
    #[arg(value_name = "CMD", last = true, conflicts_with_all = ["set", "subscription", "once"])]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> Result<ExitCode> {
    let Some(set) = &args.set else { return Ok(command::run(&args.command, args.json).await.into()) };
    let mut watcher = Watcher::new(set, args.subscription).await?;
    let id = watcher.id.clone();
    let terminal = Term::stdout();
    let is_live = terminal.is_term() && !args.json && !args.once;
    let mut screen = screen::Screen::new(terminal);
    let mut shown = None;
    let mut seen = (watcher.look().await?).with_context(|| {
        format!(
            "there is no scale set {:?} in resource group {:?} of subscription {}",
            id.name(),
            id.resource_group(),
            id.subscription()
        )
    })?;
    loop {
        let printed = match (is_live, args.json) {
            (true, _) => screen.draw(&id, &seen),
            _ if shown.as_ref().is_some_and(|shown| stream::facts(&id, shown) == stream::facts(&id, &seen)) => Ok(()),
            (_, true) => writeln!(io::stdout(), "{}", stream::json(&id, &seen)),
            (_, false) => write!(io::stdout(), "{}", stream::lines(shown.as_ref(), &seen)),
        };
        // A closed pipe means that the reader has seen enough.
        if args.once || printed.is_err() {
            return Ok(ExitCode::SUCCESS);
        }
        let pause = watcher.pause(&seen.fleet);
        shown = Some(seen);
        seen = loop {
            tokio::time::sleep(pause).await;
            match watcher.look().await {
                Ok(Some(snapshot)) => break snapshot,
                Ok(None) => {
                    output::message(format_args!("{:?} has been deleted.", id.name()));
                    return Ok(ExitCode::SUCCESS);
                }
                Err(error) if error.stop().is_some() => {
                    output::note(format_args!("{error} Still trying."));
                    screen.start_afresh();
                }
                Err(error) => return Err(error.into()),
            }
        };
    }
}
