//! The `vmss` command line. The provider, the package's other binary, does not use this library.

mod child;
mod commands;
mod mirror;
mod output;
mod rehearsal;
mod signals;
mod state;
mod terraform;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// The command worked, and found something that the user must act on.
const NEEDS_ACTION: u8 = 3;

/// Safe Terraform for Azure Virtual Machine Scale Sets
#[derive(Parser)]
#[command(name = "vmss", version, propagate_version = true, max_term_width = 120)]
#[command(after_help = "\
Examples:
  vmss demo                       see it work, with no Azure account
  vmss install                    then `vmss adopt` in a configuration's folder
  vmss rehearse plan.bin          what if this change is bad?
  vmss run -- terraform test      run anything against the emulator
  vmss watch my-group/web         follow a rollout

Exit codes: 0 done, 1 failed, 2 bad usage, 3 something needs your action.
`vmss run` exits as its command did. Set NO_COLOR to turn colour off.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

pub fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// The command line's grammar.
pub fn command() -> clap::Command {
    Cli::command()
}
