//! `vmss demo`: the user's Terraform and the real provider, on an emulated Azure.

mod scenes;
mod stage;
mod terraform;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use console::style;
use tokio::sync::oneshot;
use vmss_emulator::Options;

use crate::output;
use crate::rehearsal::Rehearsal;
use crate::signals::Stop;
use scenes::Scene;
use stage::Stage;
use terraform::Terraform;

/// Milliseconds that each ARM reply takes, without and with `--step`.
const BRISK: u32 = 25;
const LEISURELY: u32 = 200;

const INTERRUPTED: &str = "the demo was interrupted";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  vmss demo
  vmss demo --step        at your own pace, with the dashboard open
  vmss demo --cli tofu

It needs no Azure account, no network and no other provider, and leaves nothing behind.")]
pub struct Args {
    /// Wait for Enter before each scene, and slow the rollouts down
    #[arg(long)]
    step: bool,
    #[command(flatten)]
    cli: crate::terraform::Choice,
}

#[tokio::main]
pub async fn run(args: Args) -> Result<ExitCode> {
    let program = args.cli.find(Path::new("."))?;
    let mut stop = Stop::listen()?;
    let scenario = stage::scenario(if args.step { LEISURELY } else { BRISK })?;
    let rehearsal = Rehearsal::start(Options { scenario, ..Options::default() }).await?;
    let outcome = perform(program, &rehearsal, args.step, &mut stop).await;
    rehearsal.stop().await;
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn perform(program: PathBuf, rehearsal: &Rehearsal, step: bool, stop: &mut Stop) -> Result<()> {
    let (started, emulator) = (Instant::now(), &rehearsal.emulator);
    output::result(format_args!(
        "{} and the vmss provider, on an emulated Azure with a fast clock.\nWatch it live{}: {}",
        program.file_stem().unwrap_or_default().display(),
        if step { "" } else { " (--step gives you time)" },
        style(emulator.dashboard_url()).underlined()
    ));
    let terraform = Terraform::init(program, rehearsal, stage::prepare(emulator)?).await?;
    let stage = Stage { emulator, terraform };
    for (number, scene) in (1..).zip(Scene::ALL) {
        output::result(style(format!("\n{number}. {}", scene.title())).bold().blue());
        if step {
            wait_for_enter(stop).await?;
        }
        let mut play = std::pin::pin!(scene.play(&stage));
        let found = tokio::select! {
            biased;
            _ = stop.requested() => {
                // Terraform has the signal too, and is stopping the provider.
                let _ = play.await;
                bail!(INTERRUPTED)
            }
            found = &mut play => found.with_context(|| format!("scene {number} did not go as told"))?,
        };
        output::result(format_args!("  {} {found}", style("✓").green().bold()));
    }
    output::result(format_args!(
        "\nDone in {} s. To try it on a change of your own: `terraform plan -out=plan.bin`, then `vmss rehearse plan.bin`.",
        started.elapsed().as_secs()
    ));
    if step { wait_for_enter(stop).await } else { Ok(()) }
}

/// On a thread of its own: Tokio would wait for the read to end before letting Ctrl-C exit.
async fn wait_for_enter(stop: &mut Stop) -> Result<()> {
    output::message(style("  Press Enter.").dim().for_stderr());
    let (pressed, wait) = oneshot::channel();
    std::thread::spawn(move || pressed.send(std::io::stdin().lines().next()));
    tokio::select! {
        _ = wait => Ok(()),
        _ = stop.requested() => bail!(INTERRUPTED),
    }
}
