//! What a rehearsal found. As JSON it is the format that `docs/rehearsing.md` describes.

mod markdown;
mod replay;
mod summary;
mod text;
mod wording;

use serde::Serialize;

use crate::advice::Advice;
use crate::outcome::Outcome;
use crate::plan::Owner;
use crate::release::{self, Release, Seat};
pub use text::Details;

const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    format: u32,
    source: &'static str,
    pub verdict: Verdict,
    changes: Vec<Rehearsed>,
    releases: Vec<Release>,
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
pub(crate) struct Rehearsed {
    pub address: String,
    pub provider: Owner,
    pub action: Kind,
    pub verdict: Verdict,
    /// What instances get, as in "image 1.4.0 to 3.0.0". Empty if nothing.
    pub ships: String,
    /// The set's count before the change and after it, and how many instances a good change moves.
    pub instances: usize,
    pub instances_after: usize,
    pub moved: usize,
    /// How many may be down at once.
    pub budget: usize,
    /// Unknown where no instance gets a change.
    pub has_health_source: Option<bool>,
    /// The latest death after an instance comes up that the apply notices with the harm inside the budget.
    pub catches_within_seconds: Option<u64>,
    pub forecast: Option<String>,
    pub stand_ins: Vec<StandIn>,
    /// Our own sentences, with nothing of the plan in them.
    pub notes: Vec<String>,
    pub outcomes: Vec<Outcome>,
    pub advice: Option<Advice>,
    /// For the row that dies just after that.
    pub later_advice: Option<Advice>,
    /// Why it could not be rehearsed.
    pub error: Option<String>,
    #[serde(skip)]
    pub changed_arguments: Vec<&'static str>,
    /// The change has passed a soak in an earlier apply.
    #[serde(skip)]
    pub is_soaked: bool,
    /// A set before it in its release does not finish, or bakes for longer than the apply waits.
    #[serde(skip)]
    pub is_kept_waiting: bool,
    #[serde(skip)]
    pub seat: Option<Seat>,
    /// Of the scale set that it is or belongs to, if that is known yet.
    #[serde(skip)]
    pub set_id: Option<String>,
}

impl Report {
    pub(crate) fn new(mut changes: Vec<Rehearsed>) -> Report {
        let verdict = changes.iter().map(|change| change.verdict).max().unwrap_or(Verdict::WithinBudget);
        let releases = release::all(&changes);
        for change in &mut changes {
            change.is_kept_waiting = releases.iter().any(|release| release.kept_waiting.contains(&change.address));
        }
        Report { format: FORMAT, source: wording::SOURCE, verdict, releases, changes }
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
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
            ships: String::new(),
            instances: 0,
            instances_after: 0,
            moved: 0,
            budget: 0,
            has_health_source: None,
            catches_within_seconds: None,
            forecast: None,
            stand_ins: Vec::new(),
            notes: Vec::new(),
            outcomes: Vec::new(),
            advice: None,
            later_advice: None,
            error: None,
            changed_arguments: Vec::new(),
            is_soaked: false,
            is_kept_waiting: false,
            seat: None,
            set_id: None,
        }
    }

    /// Its own rows, and then the advised ones.
    pub fn rows(&self) -> impl Iterator<Item = &Outcome> {
        self.outcomes.iter().chain(self.advice.iter().chain(&self.later_advice).flat_map(|advice| &advice.outcomes))
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut Outcome> {
        let advice = self.advice.iter_mut().chain(&mut self.later_advice);
        self.outcomes.iter_mut().chain(advice.flat_map(|advice| &mut advice.outcomes))
    }

    /// Every text that can quote a value of the plan goes through here.
    pub fn rewrite_quotations(&mut self, rewrite: impl Fn(&str) -> String) {
        let clean = |text: &mut String| *text = wording::printable(&rewrite(text));
        self.rows_mut().flat_map(|row| row.error.iter_mut().chain(row.film.texts())).for_each(clean);
        self.advice.iter_mut().chain(&mut self.later_advice).flat_map(|it| &mut it.arguments).for_each(clean);
        self.stand_ins.iter_mut().map(|stand_in| &mut stand_in.argument).for_each(clean);
        self.forecast.iter_mut().chain(&mut self.error).chain([&mut self.ships]).for_each(clean);
        // A short name is hidden only where it stands in quotes.
        for name in self.seat.iter_mut().map(|seat| &mut seat.name) {
            let mut quoted = format!("{name:?}");
            clean(&mut quoted);
            *name = quoted.trim_matches('"').to_owned();
        }
    }
}
