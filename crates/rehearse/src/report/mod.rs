//! What a rehearsal found. As JSON it is the format that `docs/rehearsing.md` describes.

mod markdown;
mod text;
mod wording;

use serde::Serialize;

use crate::advice::Advice;
use crate::outcome::Outcome;
use crate::plan::Owner;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    format: u32,
    source: &'static str,
    pub verdict: Verdict,
    pub changes: Vec<Rehearsed>,
}

/// The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    WithinBudget,
    NotRehearsed,
    OverBudget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Create,
    Update,
    Replace,
    CreateThenDelete,
    Delete,
}

#[derive(Debug, Serialize)]
pub(crate) struct StandIn {
    pub argument: String,
    /// It is taken to differ from what the resource has.
    pub changes: bool,
}

#[derive(Debug, Serialize)]
pub struct Rehearsed {
    pub(crate) address: String,
    pub(crate) provider: Owner,
    pub(crate) action: Kind,
    pub(crate) verdict: Verdict,
    pub(crate) instances: usize,
    /// How many may be down at once.
    pub(crate) budget: usize,
    /// Unknown where no instance gets a change.
    pub(crate) has_health_source: Option<bool>,
    pub(crate) forecast: Option<String>,
    pub(crate) stand_ins: Vec<StandIn>,
    /// Our own sentences, with nothing of the plan in them.
    pub(crate) notes: Vec<String>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) advice: Option<Advice>,
    /// Why it could not be rehearsed.
    pub(crate) error: Option<String>,
}

impl Report {
    pub(crate) fn new(changes: Vec<Rehearsed>) -> Report {
        let verdict = changes.iter().map(|change| change.verdict).max().unwrap_or(Verdict::WithinBudget);
        Report { format: FORMAT, source: wording::SOURCE, verdict, changes }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }
}

impl Rehearsed {
    pub(crate) fn new(address: &str, provider: Owner, action: Kind) -> Rehearsed {
        Rehearsed {
            address: wording::printable(address).replace('\n', " "),
            provider,
            action,
            verdict: Verdict::WithinBudget,
            instances: 0,
            budget: 0,
            has_health_source: None,
            forecast: None,
            stand_ins: Vec::new(),
            notes: Vec::new(),
            outcomes: Vec::new(),
            advice: None,
            error: None,
        }
    }

    /// Every text that can quote a value of the plan goes through here.
    pub(crate) fn rewrite_quotations(&mut self, rewrite: impl Fn(&str) -> String) {
        let advised = self.advice.iter_mut().flat_map(|advice| &mut advice.outcomes);
        let errors = self.outcomes.iter_mut().chain(advised).flat_map(|outcome| &mut outcome.error);
        let arguments = self.stand_ins.iter_mut().map(|stand_in| &mut stand_in.argument);
        for text in self.forecast.iter_mut().chain(&mut self.error).chain(errors).chain(arguments) {
            *text = wording::printable(&rewrite(text));
        }
    }
}
