//! The report's sentences and figures.

use std::collections::BTreeMap;

use vmss_model::Family;

use super::{Kind, Rehearsed, Report, Verdict};
use crate::advice::Advice;
use crate::outcome::{Outcome, Scene};
use crate::plan::{Address, Owner};
use crate::release::Release;
use crate::trial::AFTERMATH;

pub(super) const SOURCE: &str = "Rehearsed on an emulator, not on Azure. Times are estimates at Azure's usual pace.";
pub(super) const ADVICE_REHEARSED: &str = "Rehearsed with that:";
pub(super) const LATER_ADVICE: &str = "This would catch the later death too:";
pub(super) const STAND_INS: [(bool, &str); 2] =
    [(true, "Not known at plan, and taken to change:"), (false, "Not known at plan, and taken to stay as it is:")];
/// Follows a figure that is over the budget.
pub(super) const OVER: &str = " !";

const LONGEST_CHANGE: usize = 60;
const PICTURE_WIDTH: u64 = 16;
/// From nobody serving to everybody.
const LEVELS: [char; 9] = ['_', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Report {
    pub(super) fn conclusion(&self) -> String {
        let all = self.changes.len();
        if all == 0 {
            return "The plan changes no scale set or extension, so there is nothing to rehearse.".to_owned();
        }
        let some = |is: fn(&Rehearsed) -> bool, [one, several]: [&str; 2]| match self
            .changes
            .iter()
            .filter(|it| is(it))
            .count()
        {
            0 => None,
            _ if all == 1 => Some(format!("This change{one}.")),
            1 => Some(format!("1 of {all} changes{one}.")),
            count => Some(format!("{count} of {all} changes{several}.")),
        };
        let over = ", if bad, would take down more of a set than its budget";
        let is_judged = |it: &Rehearsed| it.can_be_bad() && !it.is_soaked;
        let is_safe = self.verdict == Verdict::WithinBudget && self.changes.iter().any(is_judged);
        let which = if self.changes.iter().any(|it| it.is_soaked) { "other change" } else { "change" };
        let soaked = " passed a soak in an earlier apply, so no canary is left to catch an early death";
        let horizon = self.changes.iter().filter_map(|it| it.catches_within_seconds.filter(|_| !it.is_soaked)).min();
        let sentences = [
            some(|it| it.verdict == Verdict::OverBudget, [over; 2]),
            some(|it| it.verdict == Verdict::NotRehearsed, [" could not be rehearsed"; 2]),
            some(|it| it.is_soaked, [soaked; 2]),
            is_safe.then(|| format!("No {which} that dies within four minutes would take down more than its budget.")),
            horizon
                .filter(|_| is_safe)
                .map(|it| format!("Protection ends {} after an instance comes up.", exactly(it))),
            some(Rehearsed::fails_as_it_is, [" would fail even if it is good", " would fail even if they are good"]),
            some(Rehearsed::is_destroyed, [" destroys its set", " destroy their sets"]),
            some(Rehearsed::is_undelivered, [" reaches no instance", " reach no instance"]),
            some(Rehearsed::scales_in, [" is a scale-in", " are scale-ins"]),
            self.longest_queue(),
        ];
        let text = sentences.into_iter().flatten().collect::<Vec<_>>().join(" ");
        if text.is_empty() { "No instance gets anything that its set has not run before.".to_owned() } else { text }
    }

    /// Our provider makes one change to a set at a time, so the times of a set and its extension resources add up.
    fn longest_queue(&self) -> Option<String> {
        let mut queues = BTreeMap::<_, Vec<&Rehearsed>>::new();
        for change in self.changes.iter().filter(|it| it.provider == Owner::Vmss && it.moved > 0) {
            change.set_id.iter().for_each(|set| queues.entry(set).or_default().push(change));
        }
        let seconds = |queue: &[&Rehearsed]| {
            queue.iter().filter_map(|it| it.outcomes.first()).map(|good| good.seconds).sum::<u64>()
        };
        let longest = queues.into_values().filter(|queue| queue.len() > 1).max_by_key(|queue| seconds(queue))?;
        Some(format!(
            "Changes to one set wait for each other, so {} of these take {} in all.",
            longest.len(),
            time(seconds(&longest))
        ))
    }
}

pub(super) fn release(release: &Release) -> String {
    let count = release.waves.iter().map(Vec::len).sum();
    let (sets, waves) = (counted(count, "set"), counted(release.waves.len(), "wave"));
    let mut text = format!("takes {} for {sets} in {waves}, if Terraform has a slot for each.", time(release.seconds));
    if release.waits_for_others {
        text += " The wait for sets that this plan does not change is left out.";
    }
    for harm in &release.outcomes {
        let cost = match harm.scene {
            Scene::Errs => format!("{} erring", harm.most_erring),
            _ => format!("{} down", harm.most_down),
        };
        let sets = counted(harm.sets_reached, "set");
        text += &format!(" If {}, it reaches {sets}, with {cost} at most.", supposition(harm.scene, None));
    }
    text
}

impl Advice {
    pub(super) fn heading(&self) -> &'static str {
        if self.mends { "This would mend it:" } else { "This would help, though not mend it:" }
    }
}

impl Rehearsed {
    fn is_destroyed(&self) -> bool {
        self.verdict == Verdict::WithinBudget && self.outcomes.is_empty()
    }

    fn can_be_bad(&self) -> bool {
        self.has_health_source.is_some()
    }

    fn left_behind(&self) -> usize {
        self.outcomes.first().map_or(0, |good| good.left_behind)
    }

    fn is_undelivered(&self) -> bool {
        !self.ships.is_empty() && self.moved == 0 && self.left_behind() > 0 && self.instances_after <= self.instances
    }

    /// Instances that are down already stop it, or its release does not let it start.
    fn fails_as_it_is(&self) -> bool {
        self.is_kept_waiting || self.outcomes.first().is_some_and(|good| good.ends.is_red())
    }

    fn scales_in(&self) -> bool {
        !self.outcomes.is_empty() && self.instances_after < self.instances
    }

    /// The higher, the sooner a reviewer should read it.
    pub(super) fn urgency(&self) -> impl Ord + use<> {
        let is_surprising = self.is_destroyed() || self.fails_as_it_is() || self.is_undelivered() || self.scales_in();
        (self.verdict, is_surprising, self.can_be_bad())
    }

    fn standing(&self) -> String {
        let word = match self.verdict {
            Verdict::NotRehearsed => "not rehearsed",
            Verdict::OverBudget => "over budget",
            _ if self.is_destroyed() => "destroyed",
            _ if self.fails_as_it_is() => "fails even if good",
            _ if self.is_undelivered() => "reaches no instance",
            _ if self.moved == 0 && self.scales_in() => return "scale-in".to_owned(),
            _ if self.moved == 0 && self.instances_after > self.instances && !self.can_be_bad() => "scale-out",
            _ if self.moved == 0 && !self.can_be_bad() => "moves no instance",
            Verdict::WithinBudget => "within budget",
        };
        if self.scales_in() { format!("{word}, scale-in") } else { word.to_owned() }
    }

    /// Its line of the first table, after its name.
    pub(super) fn cells(&self) -> [String; 6] {
        let good = self.outcomes.first();
        let moves = good.map(|_| match self.left_behind() {
            behind if behind > 0 && self.moved > 0 => {
                format!("{} of {}, {behind} left behind", self.moved, self.instances)
            }
            _ => format!("{} of {}", self.moved, self.instances),
        });
        let counted =
            self.outcomes.iter().filter(|row| row.scene.counts() && !(self.is_soaked && row.scene.is_bad_change()));
        // A change that can be bad is told by a bad row, unless another costs more than the budget.
        let worst =
            counted.max_by_key(|it| (it.exceeds(self.budget), it.scene.is_bad_change(), it.harm(), it.down_at_end));
        let catches = match self.catches_within_seconds {
            _ if self.is_soaked => Some("soaked before".to_owned()),
            Some(seconds) => Some(exactly(seconds)),
            None => self.can_be_bad().then(|| "nothing".to_owned()),
        };
        let (takes, harm) =
            (good.map(|good| time(good.seconds)), worst.map(|it| format!("{} down, {}", it.most_down, it.ends)));
        let cells = [Some(self.change()), moves, takes, harm, catches, Some(self.standing())];
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    }

    /// From what to what.
    fn change(&self) -> String {
        let (had, has) = (self.instances, self.instances_after);
        let is_set = Address::of(&self.address).resource().is_some_and(|it| it.family != Family::Extension);
        let parts = [
            matches!(self.action, Kind::Replace | Kind::CreateThenDelete).then(|| "replacement".to_owned()),
            (self.action == Kind::Create && is_set).then(|| "new set".to_owned()),
            self.is_destroyed().then(|| format!("{had} to 0 instances")),
            Some(self.ships.replace('\n', " ")).filter(|ships| !ships.is_empty()),
            (had != has && !self.outcomes.is_empty()).then(|| format!("{had} to {has} instances")),
        ];
        let text = match parts.into_iter().flatten().collect::<Vec<_>>().join(", ") {
            text if !text.is_empty() => text,
            _ if self.moved > 0 => "the model that the set has already".to_owned(),
            _ if self.changed_arguments.is_empty() => "an unfinished rollout".to_owned(),
            _ => self.changed_arguments.join(", "),
        };
        match text.char_indices().nth(LONGEST_CHANGE) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }

    /// Where protection ends.
    pub(super) fn limit(&self) -> Option<String> {
        let Some(caught) = self.catches_within_seconds else {
            let has_none = self.has_health_source == Some(true) && !self.is_soaked;
            return has_none.then(|| "No death is caught inside the budget, however early it comes.".to_owned());
        };
        let first = match caught {
            0 => "Only a change that never comes up is caught inside the budget.".to_owned(),
            _ => format!("A death up to {} after an instance comes up is caught inside the budget.", exactly(caught)),
        };
        let beyond = self.outcomes.iter().find(|row| row.dies_after_seconds > Some(caught));
        let beyond = beyond.and_then(|row| {
            let how = if row.ends.is_red() { "" } else { "goes unnoticed, and " };
            Some(format!(" One at {} {how}takes {} down.", exactly(row.dies_after_seconds?), row.most_down))
        });
        Some(first + &beyond.unwrap_or_default())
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
        let count = counted(self.instances, "instance");
        match self.action {
            _ if self.verdict == Verdict::NotRehearsed => format!("{what} {who}"),
            _ if self.outcomes.is_empty() => format!("{what} {who} It has {count}."),
            Kind::Create if self.verdict == Verdict::WithinBudget => format!("{what} {who} The set has {count}."),
            _ => format!("{what} {who} The set has {count}, and a budget of {} down at once.", self.budget),
        }
    }

    pub(super) fn cells_of_row(&self, outcome: &Outcome) -> [String; 6] {
        let mark = if self.verdict == Verdict::OverBudget && outcome.exceeds(self.budget) { OVER } else { "" };
        [
            outcome.supposition(),
            time(outcome.seconds),
            format!("{}{mark}", outcome.most_down),
            outcome.disks_lost.to_string(),
            picture(outcome, self.instances.max(self.instances_after)),
            outcome.ending(),
        ]
    }
}

impl Outcome {
    pub(super) fn supposition(&self) -> String {
        supposition(self.scene, self.dies_after_seconds)
    }

    /// With what is left of it.
    fn ending(&self) -> String {
        let mut text = self.ends.to_string();
        let figures = [
            (usize::from(self.scene == Scene::Killed), " after a second apply".to_owned()),
            (self.down_at_end, format!(", {} down", self.down_at_end)),
            (self.most_erring, format!(", {} erring at most", self.most_erring)),
            (self.left_behind, format!(", {} without the change", self.left_behind)),
        ];
        text.extend(figures.into_iter().filter(|(count, _)| *count > 0).map(|(_, words)| words));
        text
    }

    /// Until well after its last change.
    pub(super) fn length(&self) -> u64 {
        let last_change = self.serving.last().map_or(0, |(time, _)| *time);
        (self.seconds + AFTERMATH.as_secs()).max(last_change + last_change / (PICTURE_WIDTH / 2))
    }
}

/// Completes "If …".
fn supposition(scene: Scene, dies_after: Option<u64>) -> String {
    let words = match scene {
        Scene::Good => "the change is good",
        Scene::NeverHealthy => "it never turns healthy",
        Scene::DiesLate => "it dies after four minutes",
        Scene::DiesLater => return format!("it dies after {}", exactly(dies_after.unwrap_or(0))),
        Scene::Errs => "it is healthy but erring",
        Scene::ZoneDown => "a zone is down",
        Scene::Killed => "the apply is killed halfway",
        Scene::Own => "your scenario happens",
    };
    words.to_owned()
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn exactly(seconds: u64) -> String {
    vmss_rollout::name_duration(std::time::Duration::from_secs(seconds))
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
    let span = outcome.length();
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
