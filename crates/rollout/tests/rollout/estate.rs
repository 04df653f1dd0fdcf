//! What a story is played on: one scale set in some Azure, and a Terraform that manages it.

use std::fmt;

use vmss_rollout::{Forecast, Mode};

use super::story::{Build, Config, Disturbance, Mishap};

pub trait Estate {
    fn truth(&self) -> Truth;
    /// Lets Azure finish whatever it is doing.
    fn settle(&mut self);
    fn disturb(&mut self, disturbance: Disturbance);
    /// Refreshes and plans. Like Terraform, it saves nothing.
    fn plan(&mut self, config: &Config, mishap: Option<Mishap>) -> Plan;
    /// Applies the last plan. An empty one only saves its refresh.
    fn apply(&mut self, mishap: Option<Mishap>) -> Applied;
}

pub enum Plan {
    Empty,
    /// It exceeds `max_disruption`.
    Refused,
    Changes(Box<Forecast>),
}

#[derive(Default)]
pub struct Applied {
    pub ending: Ending,
    pub batches: Vec<Batch>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Green,
    Red,
    /// Red, and the previous model was sent.
    WentBack,
    Killed,
}

/// Something that the provider asked of Azure.
pub struct Batch {
    pub deed: Deed,
    pub instances: Vec<String>,
    /// Just before it, and the instances for which `before_instance` had passed in this apply by then.
    pub truth: Truth,
    pub drained: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deed {
    Upgrade,
    Reimage,
    Delete,
    /// A write with another count than the set has.
    Count(usize),
}

/// What is so in Azure, whatever it shows.
#[derive(Clone, Debug)]
pub struct Truth {
    /// In seconds.
    pub now: u64,
    pub mode: Mode,
    pub model: Build,
    pub tag: u8,
    pub vms: Vec<Vm>,
}

#[derive(Clone)]
pub struct Vm {
    pub id: String,
    pub zone: u8,
    pub runs: Build,
    pub is_healthy: bool,
    pub is_running: bool,
    pub is_protected: bool,
    /// It is down for a reason that no model has to do with.
    pub is_sick: bool,
    pub upgrades: u32,
    pub reimages: u32,
}

impl Truth {
    pub fn vm(&self, id: &str) -> Option<&Vm> {
        self.vms.iter().find(|vm| vm.id == id)
    }

    pub fn movable(&self) -> impl Iterator<Item = &Vm> {
        self.vms.iter().filter(|vm| !vm.is_protected)
    }
}

impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {} {:?} model {}", self.now, self.mode, self.model)?;
        self.vms.iter().try_for_each(|vm| write!(f, "; {vm:?}"))
    }
}

impl fmt::Debug for Vm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} (zone {}, runs {}, {} upgrades, {} reimages",
            self.id, self.zone, self.runs, self.upgrades, self.reimages
        )?;
        let traits = [
            (!self.is_healthy, "down"),
            (!self.is_running, "off"),
            (self.is_protected, "protected"),
            (self.is_sick, "sick"),
        ];
        traits.iter().filter(|(has, _)| *has).try_for_each(|(_, word)| write!(f, ", {word}"))?;
        f.write_str(")")
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "i{}d{}s{}", self.image, self.data, self.setting)
    }
}
