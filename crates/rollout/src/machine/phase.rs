//! Which way an apply is going, and what has gone wrong on the way.

use crate::forecast::WayBack;
use crate::program::Task;
use crate::run::Leg;
use crate::step::{Allowance, Cause};

pub(crate) enum Phase {
    Forward,
    /// The change has failed, and a last look shows where things stand before the apply halts.
    Halting(Box<Setback>),
    /// The change has failed, and is being taken back.
    Back(Box<Setback>),
    /// What the apply took away or added is being put back: power, extra instances, the upgrade mode.
    WindingUp(Option<Box<Setback>>),
}

/// The failure that ended the way forward, and what has followed from it.
pub(crate) struct Setback {
    pub cause: Cause,
    pub task: Option<Task>,
    pub batch: Option<(usize, usize)>,
    /// How the instances stood, before any rollback.
    pub standing: Vec<String>,
    pub retreat: Retreat,
}

pub(crate) enum Retreat {
    /// No rollback was asked for, or it has yet to begin.
    None,
    /// One was asked for, and this is why there is none.
    Closed(WayBack),
    /// A rollback has taken the place of this leg.
    Begun(Leg),
    /// The rollback failed too, perhaps before it had taken a leg's place.
    Failed(Option<Leg>, Cause),
}

impl Phase {
    /// Whose time this `task` runs on.
    pub fn allowance(&self, task: Option<Task>) -> Allowance {
        match (self, task) {
            (Self::Forward, _) => Allowance::Apply,
            (Self::Halting(_), _) => Allowance::Glance,
            (Self::Back(_), _) => Allowance::Rollback,
            (Self::WindingUp(_), Some(Task::StartOwed)) => Allowance::Restart,
            (Self::WindingUp(_), Some(Task::GiveBack | Task::Shed)) => Allowance::Tidy,
            (Self::WindingUp(_), _) => Allowance::Restore,
        }
    }

    /// Whether a program is running, the change's or its rollback's.
    pub fn is_on_course(&self) -> bool {
        matches!(self, Self::Forward | Self::Back(_))
    }

    pub fn setback(&self) -> Option<&Setback> {
        match self {
            Self::Forward | Self::WindingUp(None) => None,
            Self::Halting(setback) | Self::Back(setback) | Self::WindingUp(Some(setback)) => Some(setback),
        }
    }

    pub fn setback_mut(&mut self) -> Option<&mut Setback> {
        match self {
            Self::Forward | Self::WindingUp(None) => None,
            Self::Halting(setback) | Self::Back(setback) | Self::WindingUp(Some(setback)) => Some(setback),
        }
    }

    pub fn wind_up(&mut self) {
        *self = match std::mem::replace(self, Self::Forward) {
            Self::Forward => Self::WindingUp(None),
            Self::Halting(setback) | Self::Back(setback) => Self::WindingUp(Some(setback)),
            winding_up @ Self::WindingUp(_) => winding_up,
        };
    }

    /// The leg of the change itself. `current` is the one that is running, which may be the rollback's.
    pub fn forward_leg<'a>(&'a self, current: &'a Leg) -> &'a Leg {
        match self.setback().map(|setback| &setback.retreat) {
            Some(Retreat::Begun(forward) | Retreat::Failed(Some(forward), _)) => forward,
            _ => current,
        }
    }
}

impl Setback {
    /// Whether the apply has stopped for good with work left, and not for want of time or at the user's wish.
    pub fn is_final_halt(&self) -> bool {
        match &self.retreat {
            Retreat::None | Retreat::Closed(_) => !self.cause.fault.is_stop(),
            Retreat::Begun(_) => false,
            Retreat::Failed(_, cause) => !cause.fault.is_stop(),
        }
    }

    pub fn note_failed_retreat(&mut self, cause: Cause) {
        let forward = match std::mem::replace(&mut self.retreat, Retreat::None) {
            Retreat::Begun(forward) => Some(forward),
            _ => None,
        };
        self.retreat = Retreat::Failed(forward, cause);
    }
}
