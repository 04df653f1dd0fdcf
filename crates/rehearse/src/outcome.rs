//! One row of a rehearsal: what was supposed, and what came of it.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scene {
    Good,
    NeverHealthy,
    DiesLate,
    ZoneDown,
    Killed,
    /// The user's scenario.
    Own,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Green,
    Held,
    Halted,
    RolledBack,
    /// The apply succeeded, and instances that it changed do not serve.
    GreenWithDeadFleet,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outcome {
    #[serde(rename = "if")]
    pub scene: Scene,
    /// Of the apply, and after a kill of the next one too.
    pub seconds: u64,
    /// How far the number of serving instances fell below the count.
    pub most_down: usize,
    /// The same with no apply at all.
    pub down_anyway: usize,
    pub down_at_end: usize,
    /// The instances that served before and were reimaged or deleted.
    pub disks_lost: usize,
    /// The instances that a green apply left on another model than the set's.
    pub left_behind: usize,
    pub ends: Ending,
    /// Pairs of a time in seconds and the number of instances that serve from then on.
    pub serving: Vec<(u64, usize)>,
    /// Why the apply failed, in the rows that do not suppose a failure.
    pub error: Option<String>,
}

impl Scene {
    /// Whether it is one of the two ways in which every change is taken to be bad.
    pub(crate) fn is_bad_change(self) -> bool {
        matches!(self, Scene::NeverHealthy | Scene::DiesLate)
    }
}

impl Outcome {
    /// An outage or a kill is not the change's doing.
    pub fn exceeds(&self, budget: usize) -> bool {
        !matches!(self.scene, Scene::ZoneDown | Scene::Killed)
            && self.most_down.saturating_sub(self.down_anyway) > budget
    }

    pub(crate) fn leaves_harm(&self) -> bool {
        self.scene.is_bad_change() && self.down_at_end > self.down_anyway
    }

    /// Its ending, with what is left of it.
    pub(crate) fn summary(&self) -> String {
        let (ends, down, behind) = (self.ends, self.down_at_end, self.left_behind);
        let mut text = match self.scene {
            Scene::Killed => format!("{ends} after a second apply"),
            _ => ends.to_string(),
        };
        text.extend((down > 0).then(|| format!(", {down} down")));
        text.extend((behind > 0).then(|| format!(", {behind} without the change")));
        text
    }
}

/// Completes "If …".
impl fmt::Display for Scene {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Scene::Good => "the change is good",
            Scene::NeverHealthy => "it never turns healthy",
            Scene::DiesLate => "it dies after four minutes",
            Scene::ZoneDown => "a zone is down",
            Scene::Killed => "the apply is killed halfway",
            Scene::Own => "your scenario happens",
        })
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Ending::Green => "green",
            Ending::Held => "held",
            Ending::Halted => "halted",
            Ending::RolledBack => "rolled back",
            Ending::GreenWithDeadFleet => "green with a dead fleet",
        })
    }
}
