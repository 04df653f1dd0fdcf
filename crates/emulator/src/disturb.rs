//! Ways for tests and the control API to disturb a scale set, named by its resource id, `group/name` or name.

use crate::error::Error;
use crate::fleet::{Forced, Health};
use crate::scale_sets;
use crate::world::World;

/// Why a set could not be changed.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct ControlError(pub(crate) Error);

impl World {
    /// Makes an instance report `health` whatever is done to it, or with `None` lets it be again.
    pub fn set_health(&mut self, set: &str, instance_id: &str, health: Option<Health>) -> Result<(), ControlError> {
        self.force_health(set, instance_id, health.map(|health| Forced { health, until_boot: false }))
            .map_err(ControlError)
    }

    /// Makes an instance unhealthy until it next boots.
    pub fn break_instance(&mut self, set: &str, instance_id: &str) -> Result<(), ControlError> {
        self.force_health(set, instance_id, Some(Forced { health: Health::Unhealthy, until_boot: true }))
            .map_err(ControlError)
    }

    /// Changes a set's capacity as an autoscaler would. A rolling upgrade refuses it.
    pub fn set_capacity(&mut self, set: &str, capacity: u32) -> Result<(), ControlError> {
        let set = self.fleet_named(set).map_err(ControlError)?.id.clone();
        scale_sets::autoscale(self, &set, capacity).map_err(ControlError)
    }

    /// Evicts up to `count` of a set's running Spot instances.
    pub fn evict(&mut self, set: &str, count: u32) -> Result<(), ControlError> {
        let set = self.fleet_named(set).map_err(ControlError)?.id.clone();
        scale_sets::evict(self, &set, count).map_err(ControlError)
    }

    pub(crate) fn force_health(&mut self, set: &str, instance_id: &str, forced: Option<Forced>) -> Result<(), Error> {
        let fleet = self.fleet_named(set)?;
        let instance = fleet.find(instance_id).ok_or_else(|| {
            Error::new(404, "NotFound", format!("{} has no instance '{instance_id}'.", fleet.id.name()))
        })?;
        if instance.health.is_none() && forced.is_some() {
            return Err(Error::not_allowed(
                "Nothing reports this instance's health. Give its set a health probe or the health extension.",
            ));
        }
        let (set, serial) = (fleet.id.clone(), instance.id);
        self.with_fleet(&set, |fleet, _| {
            fleet
                .instances
                .entry(serial)
                .and_modify(|instance| (instance.forced, instance.stale_health) = (forced, None));
        });
        // Whoever forces health wants clients to see it now.
        self.past.forget(&set.key());
        Ok(())
    }
}
