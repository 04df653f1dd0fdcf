//! What a change has cost its sets, by the emulator's own account of who was serving.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};

use crate::fleet::{Change, Fleet};

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Green,
    /// Green, with the change on no instance.
    Undelivered,
    Red,
    /// Red, and rolled back.
    Undone,
}

pub struct Harm {
    pub most_down: u64,
    pub minutes_lost: f64,
    pub down_at_end: u64,
    pub ending: Ending,
}

impl Harm {
    pub fn of(change: &Change, fleet: &Fleet) -> Result<Harm> {
        let is_write = |request: &serde_json::Value| request["method"] == "PATCH" || request["method"] == "PUT";
        ensure!(change.traffic.requests.iter().any(is_write), "the apply wrote nothing:\n{}", change.ended.output);
        let (mut down_by_set, mut down) = (BTreeMap::new(), Vec::<(f64, u64)>::new());
        for event in change.traffic.others.iter().filter(|event| event["kind"] == "serving") {
            let missing = (fleet.instances as u64).saturating_sub(event["serving"].as_u64().unwrap_or(0));
            down_by_set.insert(event["set"].to_string(), missing);
            down.push((event["time"].as_f64().unwrap_or_default(), down_by_set.values().sum()));
        }
        let down_at_end = down.last().map_or(0, |(_, down)| *down);
        down.push((change.state["now"].as_f64().unwrap_or_default(), down_at_end));
        let was_rolled_back = change.traffic.others.iter().any(|event| event["event"] == "rolled_back");
        let is_undelivered = change.state["scale_sets"][0]["models"][0]["instances"] == 0;
        Ok(Harm {
            most_down: down.iter().map(|(_, down)| *down).max().unwrap_or(0),
            minutes_lost: down.windows(2).fold(0.0, |sum, it| sum + (it[1].0 - it[0].0) / 60_000.0 * it[0].1 as f64),
            down_at_end,
            ending: match change.ended.status.success() {
                true if is_undelivered && down_at_end == 0 => Ending::Undelivered,
                true => Ending::Green,
                false if was_rolled_back => Ending::Undone,
                false => Ending::Red,
            },
        })
    }

    pub fn is_mended(&self) -> bool {
        self.ending == Ending::Undone && self.down_at_end == 0
    }
}

impl fmt::Display for Harm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = match self.ending {
            Ending::Green => "green",
            Ending::Undelivered => "undelivered",
            Ending::Red => "red",
            Ending::Undone => "undone",
        };
        write!(formatter, "{}/{:.0}/{} {ending}", self.most_down, self.minutes_lost, self.down_at_end)
    }
}
