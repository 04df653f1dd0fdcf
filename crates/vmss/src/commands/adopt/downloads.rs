//! Gets modules downloaded where our own files are in the way of that.

use anyhow::Result;
use vmss_adopt::Configuration;

use super::Args;
use crate::{output, terraform};

/// An override that passes our provider to a module stops each new download of it, which does not know that provider.
pub fn repaired(args: &Args) -> Result<Configuration> {
    let configuration = args.load()?;
    if !args.writes() || !configuration.passes_to_downloads() {
        return Ok(configuration);
    }
    let Ok(cli) = args.cli.find(&args.dir) else { return Ok(configuration) };
    if terraform::run(&cli, &args.dir, &["get", "-no-color"]).is_ok() {
        return args.load();
    }
    output::message("A module has changed. Downloading it without the overrides for the old one...");
    afresh(args)
}

/// The configuration as if every download were new.
pub fn afresh(args: &Args) -> Result<Configuration> {
    let reset = args.load()?.reset_downloads();
    anyhow::ensure!(reset.blockers.is_empty(), "{}", reset.blockers.join("\n"));
    reset.write()?;
    terraform::run(&args.cli.find(&args.dir)?, &args.dir, &["get", "-no-color"])?;
    args.load()
}
