//! A release: one change under one name, on many sets. This is what a set's note says of releases, and what an apply
//! has to do with one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::facts::{Fleet, Instance, Stamp};
use crate::ledger::Ledger;
use crate::plan::{Forecast, Goal};
use crate::record::{Label, Note};

/// The `release`, `after` and `bake` of a block.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Release {
    pub name: String,
    /// Patterns, or the ids of sets.
    pub after: Vec<String>,
    pub bake: Duration,
    /// State has another name, or none.
    pub is_renamed: bool,
}

/// What one apply has to do with its set's release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Participation {
    #[default]
    None,
    /// It concerns instances, and the set has finished this release already, so nothing orders it.
    Unchanged,
    /// The same, with a model that has no proof. The set's record cannot vouch for that, so it finishes the release anew.
    Amending,
    /// It waits for its turn, and stops if another set fails.
    Ordered,
    /// It records the release without waiting: it creates the set, or goes back to a proven model.
    Unordered,
    /// It goes back to a proven model, and the release still names the one that it leaves.
    Withdrawn,
}

/// The last release that a set has finished. Times are by Azure's clock, in whole seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub release: Label,
    pub at: Stamp,
    /// How many instances were down then for reasons of their own. That many do not hold up a later wave.
    pub down: usize,
}

/// A release that a set has begun and not finished.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Begun {
    pub release: Label,
    /// `None` once its apply has halted, is held or has been rolled back.
    pub work: Option<Shift>,
}

/// An apply that is at work, unless it has been killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shift {
    pub since: Stamp,
    /// The longest that it can go without any change to an instance, as when it soaks.
    pub longest_quiet: Duration,
}

/// How far a set has come with a release, by its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advance {
    NotBegun,
    Stopped,
    AtWork(Shift),
    Finished(Finished),
}

impl Release {
    /// Letter case and surrounding blanks make no other release.
    pub fn label(&self) -> Label {
        Label::of(&self.name.trim().to_lowercase())
    }
}

impl Participation {
    pub fn records(self) -> bool {
        matches!(self, Self::Ordered | Self::Unordered | Self::Amending)
    }

    /// `before` is the ledger as the plan has it.
    pub(crate) fn of(goal: &Goal, before: &Ledger, forecast: &Forecast) -> Self {
        let Some(release) = &goal.release else { return Self::None };
        let advance = before.note().advance(release.label());
        let goes_on = matches!(advance, Advance::Stopped | Advance::AtWork(_));
        match advance {
            _ if goal.creates => Self::Unordered,
            _ if forecast.reverts && (release.is_renamed || (goes_on && before.is_reverting())) => Self::Unordered,
            // It takes back an unfinished change, and the set still has on record the release that it finished before.
            Advance::Finished(_) if forecast.reverts && !goal.change.returns => Self::None,
            _ if forecast.reverts => Self::Withdrawn,
            Advance::Finished(_) if goal.concerns_instances() && forecast.is_trial => Self::Amending,
            Advance::Finished(_) if goal.concerns_instances() => Self::Unchanged,
            Advance::Finished(_) => Self::None,
            // An earlier apply has had its turn, and all that it left to do is on a proven model.
            _ if goes_on && !forecast.is_trial => Self::Unordered,
            _ if goes_on || release.is_renamed || goal.concerns_instances() => Self::Ordered,
            _ => Self::None,
        }
    }
}

impl Ledger {
    /// An apply began `release` and was cut short before it recorded the end, for which later waves wait.
    pub fn has_release_to_record(&self, release: &Release) -> bool {
        matches!(self.note().advance(release.label()), Advance::Stopped | Advance::AtWork(_)) && self.may_write_record()
    }
}

impl Note {
    pub fn advance(&self, release: Label) -> Advance {
        let begun = self.begun.filter(|begun| begun.release == release);
        match (self.finished.filter(|finished| finished.release == release), begun) {
            (Some(finished), _) => Advance::Finished(finished),
            (None, Some(Begun { work: Some(shift), .. })) => Advance::AtWork(shift),
            (None, Some(_)) => Advance::Stopped,
            (None, None) => Advance::NotBegun,
        }
    }
}

impl Shift {
    /// A killed apply leaves its note as it was, so only the instances can show whether it is still there.
    pub fn may_go_on(&self, fleet: &Fleet, now: Stamp) -> bool {
        let changes = fleet.instances.iter().flat_map(|instance| instance.born.max(instance.provisioned));
        let last_sign = changes.fold(self.since, Stamp::max);
        fleet.members().any(Instance::is_busy) || now.since(last_sign) <= self.longest_quiet
    }
}

impl Finished {
    /// What is wrong with the set now, if more of its instances are down than when it finished.
    pub fn relapse(&self, fleet: &Fleet) -> Option<String> {
        let judged = fleet.members().filter(|it| !it.protected && !fleet.is_evicted(it));
        let ailing = judged.filter_map(|it| Some((it.id.as_str(), fleet.ailment(it)?)));
        let sick: Vec<_> = ailing.filter(|(_, ailment)| !ailment.is_passing()).collect();
        (sick.len() > self.down).then(|| crate::report::wording::ailments(&sick, "", ""))
    }
}
