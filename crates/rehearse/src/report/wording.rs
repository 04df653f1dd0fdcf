//! The sentences and figures that the text and the Markdown share.

use super::{Kind, Rehearsed, Report, Verdict};
use crate::advice::Advice;
use crate::outcome::Outcome;
use crate::plan::Owner;
use crate::trial::AFTERMATH;

pub(super) const SOURCE: &str = "Rehearsed on an emulator, not on Azure. Times are estimates at Azure's usual pace.";
pub(super) const HEADINGS: [&str; 6] = ["If", "Takes", "Most down", "Disks lost", "Serving", "Ends"];
pub(super) const ADVICE_REHEARSED: &str = "Rehearsed with that:";
pub(super) const STAND_INS: [(bool, &str); 2] =
    [(true, "Not known at plan, and taken to change:"), (false, "Not known at plan, and taken to stay as it is:")];

const PICTURE_WIDTH: u64 = 16;
/// From nobody serving to everybody.
const LEVELS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Report {
    pub(super) fn conclusion(&self) -> String {
        let (all, count) =
            (self.changes.len(), |verdict| self.changes.iter().filter(|it| it.verdict == verdict).count());
        let of_all = |some: usize| if all == 1 { "This change".to_owned() } else { format!("{some} of {all} changes") };
        let mut sentences = Vec::new();
        if let over @ 1.. = count(Verdict::OverBudget) {
            sentences.push(format!("{}, if bad, would take down more of a set than its budget.", of_all(over)));
        }
        if let failed @ 1.. = count(Verdict::NotRehearsed) {
            sentences.push(format!("{} could not be rehearsed.", of_all(failed)));
        }
        match self.changes.iter().filter(|change| change.is_destroyed()).count() {
            0 => {}
            1 => sentences.push("1 set is destroyed.".to_owned()),
            sets => sentences.push(format!("{sets} sets are destroyed.")),
        }
        match all {
            0 => "The plan changes no scale set or extension, so there is nothing to rehearse.".to_owned(),
            _ if sentences.is_empty() => "No change, if bad, would take down more of a set than its budget.".to_owned(),
            _ => sentences.join(" "),
        }
    }
}

impl Advice {
    pub(super) fn heading(&self) -> &'static str {
        if self.mends { "This would mend it:" } else { "This would help, though not mend it:" }
    }
}

impl Rehearsed {
    pub(super) fn is_destroyed(&self) -> bool {
        self.verdict == Verdict::WithinBudget && self.outcomes.is_empty()
    }

    pub(super) fn standing(&self) -> &'static str {
        match self.verdict {
            _ if self.is_destroyed() => "destroyed",
            Verdict::WithinBudget => "within budget",
            Verdict::NotRehearsed => "not rehearsed",
            Verdict::OverBudget => "over budget",
        }
    }

    pub(super) fn introduction(&self) -> String {
        let what = match self.action {
            Kind::Create => "Created",
            Kind::Update => "Updated in place",
            Kind::Replace => "Deleted and then created",
            Kind::CreateThenDelete => "Created anew and then deleted",
            Kind::Delete => "Deleted",
        };
        let who = match self.provider {
            Owner::Vmss => "by vmss.",
            Owner::Azurerm if self.outcomes.is_empty() => "by azurerm.",
            Owner::Azurerm => "by azurerm, and rehearsed as azurerm would move it.",
        };
        let count = match self.instances {
            1 => "1 instance".to_owned(),
            count => format!("{count} instances"),
        };
        match self.action {
            _ if self.verdict == Verdict::NotRehearsed => format!("{what} {who}"),
            _ if self.outcomes.is_empty() => format!("{what} {who} It has {count}."),
            Kind::Create if self.verdict == Verdict::WithinBudget => format!("{what} {who} The set has {count}."),
            _ => format!("{what} {who} The set has {count}, and a budget of {} down at once.", self.budget),
        }
    }

    /// Under [`HEADINGS`].
    pub(super) fn cells(&self, outcome: &Outcome) -> [String; 6] {
        let mark = if self.verdict == Verdict::OverBudget && outcome.exceeds(self.budget) { " !" } else { "" };
        [
            outcome.scene.to_string(),
            time(outcome.seconds),
            format!("{}{mark}", outcome.most_down),
            outcome.disks_lost.to_string(),
            picture(outcome, self.instances),
            outcome.summary(),
        ]
    }

    pub(super) fn stand_ins(&self, changes: bool) -> Vec<&str> {
        self.stand_ins.iter().filter(|it| it.changes == changes).map(|it| it.argument.as_str()).collect()
    }

    /// Why the apply failed, for each row that does not say so by itself.
    pub(super) fn failures(&self) -> impl Iterator<Item = (String, &str)> {
        self.outcomes.iter().filter_map(|it| Some((format!("If {}, the apply says:", it.scene), it.error.as_deref()?)))
    }
}

fn time(seconds: u64) -> String {
    match (seconds, (seconds + 30) / 60) {
        (..60, _) => format!("{seconds}s"),
        (_, minutes @ ..60) => format!("{minutes}m"),
        (_, minutes) => format!("{}h {:02}m", minutes / 60, minutes % 60),
    }
}

/// Each letter shows the fewest that served in its stretch of time. Only all of them fill it, and only none empty it.
fn picture(outcome: &Outcome, count: usize) -> String {
    let last_change = outcome.serving.last().map_or(0, |(time, _)| *time);
    let span = (outcome.seconds + AFTERMATH.as_secs()).max(last_change + last_change / (PICTURE_WIDTH / 2));
    let letter = |index: u64| {
        let (from, until) = (span * index / PICTURE_WIDTH, span * (index + 1) / PICTURE_WIDTH);
        let at_first = outcome.serving.iter().take_while(|(time, _)| *time <= from).last();
        let within = outcome.serving.iter().filter(|(time, _)| (from..until).contains(time));
        match at_first.into_iter().chain(within).map(|(_, serving)| *serving).min().unwrap_or(0) {
            0 => LEVELS[0],
            serving if serving >= count => LEVELS[8],
            serving => LEVELS[(serving * 8 / count).clamp(1, 7)],
        }
    };
    (0..PICTURE_WIDTH).map(letter).collect()
}

/// Without what would steer a terminal, or turn the text around it.
pub(super) fn printable(text: &str) -> String {
    let steers = |letter: char| {
        (letter.is_control() && letter != '\n') || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}
