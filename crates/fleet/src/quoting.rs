//! Others' words, made fit for an error: short, without our secrets, and with nothing that a terminal would obey.

use vmss_arm::Secrets;

const MOST_LINES: usize = 10;
const LONGEST_LINE: usize = 500;

/// The end of a hook's output or an extension's message is where its failure is.
pub fn last_lines(text: &str, secrets: &Secrets) -> String {
    let text = secrets.hide(&console::strip_ansi_codes(text));
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty()).collect();
    let printable = |line: &&str| {
        let cut = if line.chars().count() > LONGEST_LINE { "…" } else { "" };
        line.chars().take(LONGEST_LINE).collect::<String>().replace(char::is_control, " ") + cut
    };
    lines[lines.len().saturating_sub(MOST_LINES)..].iter().map(printable).collect::<Vec<_>>().join("\n")
}
