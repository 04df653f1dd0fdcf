//! `vmss run`: runs one command against an emulator of its own.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

use crate::child::{self, OWN_FAILURE};
use crate::{output, rehearsal};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  vmss run -- terraform test
  vmss run --state .emulator -- terraform apply    keep the emulated Azure for the next run
  vmss run --scenario bad-image.toml -- ./rehearse.sh
  vmss run --state .emulator -- az vmss list

The command gets the emulator's login, and none of your Azure credentials.
It cannot download anything, so run `terraform init` first.

Exit codes: the command's own; 125 if the emulator could not start or refused real
state, 126 if the command could not be run, 127 if it was not found.")]
pub struct Args {
    #[command(flatten)]
    emulator: rehearsal::Settings,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[tokio::main]
pub async fn run(args: Args) -> Result<ExitCode> {
    let rehearsal = match args.emulator.start(0, &args.command).await {
        Ok(rehearsal) => rehearsal,
        Err(error) => {
            output::error(format_args!("{error:#}"));
            return Ok(OWN_FAILURE.into());
        }
    };
    if console::user_attended_stderr() {
        output::message(format_args!("vmss: dashboard at {}", rehearsal.emulator.dashboard_url()));
    }
    let code = child::run(&args.command, |command| rehearsal.point(command)).await;
    let code = if rehearsal.guard.has_refused() { OWN_FAILURE } else { code };
    rehearsal.stop().await;
    Ok(code.into())
}
