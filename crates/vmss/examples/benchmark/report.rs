//! The tables of figures, with the hardware, and with every target that was missed.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::Bench;
use crate::curve::WAYS;
use crate::project::AZURERM_VERSION;
use crate::usage::TICK;

const CLOSING: &str = "<!-- /benchmark -->";
const SETTING: &str = "setting";

#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    Curve,
    Harm,
    Cost,
    Metrics,
}

impl Table {
    /// Each with the name of its place in the page.
    const ALL: [(Table, &str); 4] =
        [(Table::Curve, "curve"), (Table::Harm, "harm"), (Table::Cost, "cost"), (Table::Metrics, "metrics")];

    fn columns(self) -> Vec<&'static str> {
        match self {
            Table::Curve => ["Set", "Dies after"].into_iter().chain(WAYS).collect(),
            Table::Harm => vec!["Set", "Bad change", "README's block", "With a surge", "azurerm"],
            Table::Cost => vec!["Work", "vmss", "azurerm", "Target"],
            Table::Metrics => vec!["Metric", "vmss", "Kayenta's defaults", "Tuned", "Tuned, against all peers"],
        }
    }

    /// `None` if none of the `rows` is of this table. One without a column for targets names the missed ones below it.
    fn render(self, rows: &[Row]) -> Option<String> {
        let rows: Vec<&Row> = rows.iter().filter(|row| row.table == self).collect();
        let (columns, has_targets) = (self.columns(), self == Table::Cost);
        let line = |row: &&Row| match (has_targets, row.is_met) {
            (true, true) => format!("{} {} |\n", row.figures(), row.target),
            (true, false) => format!("{} **Missed.** {} |\n", row.figures(), row.target),
            (false, _) => row.figures() + "\n",
        };
        let missed = rows.iter().filter(|row| !row.is_met && !has_targets);
        let missed = missed.map(|row| format!("\n**Missed** by {}, {}: {}.\n", row.cells[0], row.cells[1], row.target));
        let body: String = rows.iter().map(line).chain(missed).collect();
        (!rows.is_empty()).then(|| format!("| {} |\n|{}\n{body}", columns.join(" | "), "---|".repeat(columns.len())))
    }
}

pub struct Row {
    table: Table,
    cells: Vec<String>,
    target: String,
    pub is_met: bool,
}

impl Row {
    pub fn of(table: Table, cells: Vec<String>, target: impl Display, is_met: bool) -> Row {
        Row { table, cells, target: target.to_string(), is_met }
    }

    pub fn new(work: impl Display, ours: impl Display, target: impl Display, is_met: bool) -> Row {
        Row::of(Table::Cost, vec![work.to_string(), ours.to_string(), String::new()], target, is_met)
    }

    /// Ours should be at most `1 / divisor` of azurerm's. A zero is something that was not seen, and is no success.
    pub fn fraction(work: impl Display, unit: fn(f64) -> String, ours: f64, theirs: f64, divisor: f64) -> Row {
        let target = format!("At most 1/{divisor}: 1/{:.1}", theirs / ours);
        Row::new(work, unit(ours), target, ours > 0.0 && ours * divisor <= theirs).against(unit(theirs))
    }

    pub fn against(mut self, azurerm: impl Display) -> Row {
        self.cells.pop();
        self.cells.push(azurerm.to_string());
        self
    }

    fn figures(&self) -> String {
        format!("| {} |", self.cells.join(" | "))
    }
}

impl Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} ({})", self.figures(), if self.is_met { "met" } else { "MISSED" }, self.target)
    }
}

/// For ten times the work.
pub fn growth_row(work: String, unit: fn(f64) -> String, small: f64, large: f64) -> Row {
    let growth = large / small.max(TICK);
    let target = format!("At most 12 times: {growth:.1}");
    Row::new(work, format!("{}, {}", unit(large), unit(small)), target, growth > 0.0 && growth <= 12.0)
}

pub fn seconds(value: f64) -> String {
    if value < 100.0 { format!("{value:.2} s") } else { format!("{value:.0} s") }
}

pub fn mebibytes(value: f64) -> String {
    format!("{value:.1} MiB")
}

/// The parts of the page, each with the name of its place there.
pub fn render(bench: &Bench, rows: &[Row]) -> Result<Vec<(&'static str, String)>> {
    let version = Command::new("terraform").arg("version").env("CHECKPOINT_DISABLE", "1").output()?.stdout;
    let version = String::from_utf8(version)?;
    let terraform = version.lines().next().unwrap_or_default();
    let fact = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    let processor = fact("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let memory =
        fact("/proc/meminfo", "MemTotal").context("no MemTotal")?.trim_end_matches(" kB").parse::<u64>()? >> 20;
    let cores = std::thread::available_parallelism()?;
    let quick = if bench.quick { " This is a quick run, at a tenth of the sizes." } else { "" };
    let setting = format!(
        "{terraform} and azurerm {AZURERM_VERSION}, on {cores} cores of {processor} with {memory} GiB.{quick}\n"
    );
    let tables = Table::ALL.into_iter().filter_map(|(table, name)| Some((name, table.render(rows)?)));
    Ok(tables.chain([(SETTING, setting)]).collect())
}

/// A Markdown file with a place for each table. It is opened first, so that a wrong path costs no run.
pub struct Page(PathBuf);

impl Page {
    pub fn open(path: &Path) -> Result<Page> {
        let page = Page(path.to_owned());
        let places = Table::ALL.into_iter().map(|(_, name)| name).chain([SETTING]);
        page.with(&places.map(|name| (name, String::new())).collect::<Vec<_>>()).map(|_| page)
    }

    /// Where the picture of the curve goes.
    pub fn picture(&self) -> PathBuf {
        self.0.with_file_name("harm.svg")
    }

    pub fn write(&self, parts: &[(&str, String)]) -> Result<()> {
        Ok(fs::write(&self.0, self.with(parts)?)?)
    }

    fn with(&self, parts: &[(&str, String)]) -> Result<String> {
        let path = self.0.display();
        let mut text = fs::read_to_string(&self.0).with_context(|| format!("cannot read {path}"))?;
        for (name, part) in parts {
            let opening = format!("<!-- benchmark: {name} -->\n");
            let ends = text.split_once(&opening).and_then(|(head, rest)| Some((head, rest.split_once(CLOSING)?.1)));
            let (head, tail) = ends.with_context(|| format!("{path} needs the lines {opening:?} and {CLOSING:?}"))?;
            text = format!("{head}{opening}{part}{CLOSING}{tail}");
        }
        Ok(text)
    }
}
