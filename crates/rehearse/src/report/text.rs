//! The report for a terminal.

use super::wording::{ADVICE_REHEARSED, HEADINGS, SOURCE, STAND_INS};
use super::{Rehearsed, Report};
use crate::outcome::Outcome;

const WIDTH: usize = 110;

impl Report {
    pub fn to_text(&self) -> String {
        let changes = self.changes.iter().map(Rehearsed::to_text);
        changes.chain([format!("{}\n{SOURCE}", self.conclusion())]).collect::<Vec<_>>().join("\n\n")
    }
}

impl Rehearsed {
    fn to_text(&self) -> String {
        let mut head = vec![format!("{}: {}", self.address, self.standing()), paragraph(&self.introduction())];
        head.extend(self.forecast.iter().map(|forecast| paragraph(&format!("Forecast: {forecast}"))));
        for (changes, heading) in STAND_INS {
            let arguments = self.stand_ins(changes);
            head.extend((!arguments.is_empty()).then(|| paragraph(&format!("{heading} {}.", arguments.join(", ")))));
        }
        let mut parts = vec![head.join("\n")];
        parts.extend(self.error.as_deref().map(paragraph));
        parts.extend((!self.outcomes.is_empty()).then(|| self.text_table(&self.outcomes)));
        parts.extend((!self.notes.is_empty()).then(|| paragraph(&self.notes.join("\n"))));
        parts.extend(self.failures().map(|(heading, error)| paragraph(&format!("{heading} {error}"))));
        if let Some(advice) = &self.advice {
            let arguments = textwrap::indent(&advice.arguments.join("\n"), "    ");
            let (heading, table) = (advice.heading(), self.text_table(&advice.outcomes));
            parts.push(format!("  {heading}\n{arguments}\n  {ADVICE_REHEARSED}\n{table}"));
        }
        parts.join("\n\n")
    }

    fn text_table(&self, outcomes: &[Outcome]) -> String {
        let rows: Vec<_> =
            [HEADINGS.map(String::from)].into_iter().chain(outcomes.iter().map(|it| self.cells(it))).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let line = |row: &[String; 6]| {
            let cells: String =
                row.iter().enumerate().map(|(column, cell)| format!("  {cell:0$}", width(column))).collect();
            cells.trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// Every line is indented, so that none can pass for a heading of ours.
fn paragraph(text: &str) -> String {
    textwrap::fill(text, textwrap::Options::new(WIDTH).initial_indent("  ").subsequent_indent("  ").break_words(false))
}
