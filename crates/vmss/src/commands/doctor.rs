//! `vmss doctor`: the risks of a subscription's scale sets. It only reads.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use vmss_arm::Settings;
use vmss_doctor::{Doctor, Report};
use vmss_model::policies::Pattern;

use crate::output::Format;
use crate::{NEEDS_ACTION, output};

const TRAFFIC_FILE: &str = "vmss-traffic.json";

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  vmss doctor
  vmss doctor 'production/web-*' --format markdown

It logs in as the provider does: from the ARM_* variables, or else the Azure CLI.
It exits 3 if a set needs action.")]
pub struct Args {
    /// The sets to examine, as RESOURCE_GROUP/NAME with wildcards
    #[arg(default_value = "*")]
    pattern: String,
    /// [default: ARM_SUBSCRIPTION_ID, or else the Azure CLI's]
    #[arg(long, value_name = "ID")]
    subscription: Option<String>,
    /// How to print the report
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Save the replies that surprised it in this new file, without ids, names and secrets
    #[arg(long, value_name = "FILE")]
    save_traffic: Option<PathBuf>,
    /// Try what rollouts assume of Azure, in a resource group that it makes and deletes. This costs money
    #[arg(long, requires = "location", conflicts_with_all = ["pattern", "format", "save_traffic"])]
    trial: bool,
    /// The region of the trial
    #[arg(long, value_name = "REGION", requires = "trial")]
    location: Option<String>,
    /// Agree to the trial's cost without being asked
    #[arg(long, requires = "trial")]
    yes: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    match &args.location {
        Some(location) if args.trial => super::trial::run(location, args.subscription.as_deref(), args.yes),
        _ => examine(args),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn examine(args: Args) -> Result<ExitCode> {
    let pattern = Pattern::of(&args.pattern).with_context(|| {
        format!("{:?} is not a pattern. Give RESOURCE_GROUP/NAME, such as production/web-* or */web", args.pattern)
    })?;
    let settings = Settings { subscription_id: args.subscription, ..Settings::default() };
    let doctor = Doctor::new(settings.or_environment(|name| std::env::var(name).ok())?).await?;
    let sets = doctor.find(&pattern).await.context("cannot list the scale sets")?;
    ensure!(
        !sets.is_empty() || args.pattern == "*",
        "no scale set that this login can see matches {:?}. Leave the pattern out to examine them all",
        args.pattern
    );
    let style = ProgressStyle::with_template("Examining scale sets {wide_bar} {pos}/{len}")?;
    let bar = ProgressBar::new(sets.len() as u64).with_style(style);
    bar.tick();
    let report = doctor.examine(&args.pattern, &sets, || bar.inc(1)).await;
    bar.finish_and_clear();
    output::result(match args.format {
        Format::Text => report.to_text(),
        Format::Markdown => report.to_markdown(),
        Format::Json => report.to_json(),
    });
    match (report.surprising_sets().next(), args.save_traffic) {
        (Some(_), Some(file)) => save_traffic(&doctor, &report, &file).await?,
        (Some(_), None) if wants_traffic()? => save_traffic(&doctor, &report, Path::new(TRAFFIC_FILE)).await?,
        (None, Some(_)) => output::note("No reply was a surprise, so no traffic was saved."),
        _ => {}
    }
    Ok(if report.needs_action { NEEDS_ACTION.into() } else { ExitCode::SUCCESS })
}

fn wants_traffic() -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    output::agrees(format_args!("\nSave the surprising replies as {TRAFFIC_FILE}, without ids, names and secrets?"))
}

async fn save_traffic(doctor: &Doctor, report: &Report, path: &Path) -> Result<()> {
    let cannot = || format!("cannot create {}. Name a new file with --save-traffic", path.display());
    let mut file = std::fs::File::create_new(path).with_context(cannot)?;
    file.write_all(format!("{:#}\n", doctor.surprising_traffic(report).await).as_bytes()).with_context(cannot)?;
    output::note(format_args!("Saved {}. Read it before you share it.", path.display()));
    Ok(())
}
