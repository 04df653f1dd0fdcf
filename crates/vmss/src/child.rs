//! Running the user's own command, as `vmss run` and `vmss watch` do.

use std::ffi::OsString;
use std::io::ErrorKind;

use tokio::process::Command;

use crate::{output, signals};

// As `env` and `timeout` have them, so that they cannot be taken for Terraform's 1 and 2.
pub const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Gives the command's exit code. `prepare` may add to its environment, or take its output.
pub async fn run(words: &[OsString], prepare: impl FnOnce(&mut Command)) -> u8 {
    let [program, arguments @ ..] = words else {
        return NOT_FOUND;
    };
    // On Windows `az` is a .cmd file, which only a search finds.
    let found = which::which(program).ok().filter(|_| cfg!(windows));
    let mut command = Command::new(found.as_deref().map_or(program.as_os_str(), |p| p.as_os_str()));
    prepare(command.args(arguments));
    signals::supervise(command).await.unwrap_or_else(|error| {
        output::error(format_args!("cannot run {}: {error}", program.display()));
        match error.kind() {
            ErrorKind::NotFound => NOT_FOUND,
            _ => CANNOT_RUN,
        }
    })
}
