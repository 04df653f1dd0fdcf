//! Printing. Results go to stdout and everything else to stderr; a closed pipe is not a failure.

use std::fmt::Display;
use std::io::{self, Write};

use console::style;

/// Of a report.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Markdown,
    Json,
}

pub fn result(text: impl Display) {
    let _ = writeln!(io::stdout(), "{text}");
}

pub fn message(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

pub fn note(text: impl Display) {
    let label = style("note:").yellow().bold().for_stderr();
    message(format_args!("{label} {text}"));
}

pub fn error(text: impl Display) {
    let label = style("error:").red().bold().for_stderr();
    message(format_args!("{label} {text}"));
}

/// Puts a yes-or-no question to whoever is at the terminal. Only "y" and "yes" agree.
pub fn agrees(question: impl Display) -> io::Result<bool> {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
