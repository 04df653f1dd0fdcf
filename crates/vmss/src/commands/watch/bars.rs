//! A live bar for each set, kept below whatever the command prints.

use std::collections::BTreeMap;
use std::io::{self, Write};

use console::{Style, Term, style, truncate_str};
use vmss_fleet::Report;
use vmss_rollout::{Activity, Direction, Progress};

const WIDTH: usize = 20;

#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Error,
}

pub struct Bars {
    terminal: Term,
    /// The latest event of each set whose rollout is going on.
    active: BTreeMap<String, Report>,
    /// The last events of the others. Each is printed once, and scrolls away.
    ended: Vec<Report>,
    drawn: Vec<String>,
    /// The command has printed part of a line, such as a question, which nothing may come after.
    is_in_a_line: bool,
}

impl Bars {
    pub fn new(terminal: Term) -> Self {
        Self { terminal, active: BTreeMap::new(), ended: Vec::new(), drawn: Vec::new(), is_in_a_line: false }
    }

    pub fn note(&mut self, report: Report) {
        self.active.remove(&report.id.to_lowercase());
        match report.progress.activity.is_last() {
            true => self.ended.push(report),
            false => _ = self.active.insert(report.id.to_lowercase(), report),
        }
    }

    /// Prints some of the command's own output.
    pub fn pass(&mut self, stream: Stream, bytes: &[u8]) {
        self.erase();
        let _ = match stream {
            Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Error => io::stderr().write_all(bytes),
        };
        // Terraform resets its colours after the end of a line.
        let text = String::from_utf8_lossy(bytes);
        if let Some(last) = console::strip_ansi_codes(&text).chars().last() {
            self.is_in_a_line = last != '\n';
        }
    }

    pub fn draw(&mut self) {
        let (rows, columns) = self.terminal.size();
        // A line that wrapped could not be erased.
        let fit = |line: String| truncate_str(&line, columns.into(), "…").into_owned();
        let most = usize::from(rows / 2).max(1);
        let mut lines: Vec<String> = self.active.values().take(most).map(bar).map(fit).collect();
        lines.extend((self.active.len() > most).then(|| format!("and {} more", self.active.len() - most)));
        if self.is_in_a_line || (lines == self.drawn && self.ended.is_empty()) {
            return;
        }
        self.erase();
        for line in self.ended.drain(..).map(|report| bar(&report)).chain(lines.iter().cloned()) {
            let _ = self.terminal.write_line(&line);
        }
        self.drawn = lines;
    }

    fn erase(&mut self) {
        if !self.drawn.is_empty() {
            let _ = self.terminal.clear_last_lines(std::mem::take(&mut self.drawn).len());
        }
    }
}

/// `GROUP/NAME`, from a set's id.
pub fn label(id: &str) -> String {
    let part = |index| id.split('/').nth(index).unwrap_or_default();
    format!("{}/{}", part(4), part(8)).replace(char::is_control, " ")
}

fn bar(Report { id, progress, message, .. }: &Report) -> String {
    let Progress { moved, total, direction, activity, .. } = progress;
    let colour = match activity {
        Activity::Failed { .. } | Activity::Halted | Activity::RolledBack => Style::new().red(),
        _ if *direction == Direction::Back => Style::new().yellow(),
        _ => Style::new().green(),
    };
    let filled = WIDTH.saturating_mul(*moved).checked_div(*total).unwrap_or(WIDTH).min(WIDTH);
    let (done, left) = (colour.apply_to("█".repeat(filled)), style("░".repeat(WIDTH - filled)).dim());
    format!("{} {done}{left} {moved}/{total} {message}", style(label(id)).bold())
}
