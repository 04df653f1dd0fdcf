//! Standby pools, whose VMs live in the fleet of the set that they are attached to.

use serde_json::{Value, json};

use super::{Kind, Shape};
use crate::arm::references::Reference;
use crate::arm::{Call, resources};
use crate::error::{Error, Result, require};
use crate::fleet::{Fleet, Instance, Pool, Power};
use crate::id::Id;
use crate::json::Json;
use crate::message::Response;
use crate::store::Resource;
use crate::type_names::MACHINE;
use crate::world::World;

pub(super) const KINDS: &[&dyn Kind] = &[
    &StandbyPool,
    &View("Microsoft.StandbyPool/standbyVirtualMachinePools/standbyVirtualMachines", members),
    &View("Microsoft.StandbyPool/standbyVirtualMachinePools/runtimeViews", runtime),
];

const SET: &str = "properties.attachedVirtualMachineScaleSetId";

struct StandbyPool;

impl Kind for StandbyPool {
    fn shape(&self) -> Shape {
        Shape::asynchronous("Microsoft.StandbyPool/standbyVirtualMachinePools")
    }

    fn references(&self, body: &Value) -> Vec<Reference> {
        Vec::from_iter(body.text(SET).map(|set| Reference { target: Id::new(set), holds: false }))
    }

    /// The conditions are those of Microsoft's standby pool and instance mix docs.
    fn admit(&self, world: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        pool(resource)?;
        let Some(set) = world.store.follow(&resource.body, SET) else {
            return Ok(());
        };
        let other = world.fleets.get(&set.id.key()).and_then(|fleet| fleet.pool.as_ref());
        let conditions = [
            (set.body.is("properties.orchestrationMode", "Flexible"), "it does not use Flexible orchestration"),
            (set.body.has("properties.virtualMachineProfile"), "it has no virtual machine profile"),
            (set.body.at("properties.platformFaultDomainCount") == 1, "its fault domain count is not 1"),
            (!set.body.has("properties.skuProfile"), "it uses a mix of sizes"),
            (set.body.at("location") == resource.body.at("location"), "it is in another region"),
            (set.id.subscription().eq_ignore_ascii_case(resource.id.subscription()), "it is in another subscription"),
            (other.is_none_or(|other| other.id == resource.id), "it already has one"),
        ];
        conditions.into_iter().try_for_each(|(holds, reason)| {
            require(holds, || {
                Error::bad_request(format!(
                    "A standby pool cannot be attached to scale set '{}': {reason}.",
                    set.id.name()
                ))
            })
        })
    }

    fn after_write(&self, world: &mut World, id: &Id) {
        let Some(resource) = world.store.get(id).cloned() else {
            return;
        };
        let set = resource.body.text(SET).map(Id::new);
        if resource.memo.text("set").map(Id::new) != set {
            self.after_delete(world, &resource);
        }
        if let (Some(set), Some(stored)) = (set, world.store.get_mut(id)) {
            stored.memo.set("set", &set);
            world.with_fleet(&set, |fleet, _| fleet.pool = pool(&resource).ok());
        }
    }

    fn after_delete(&self, world: &mut World, resource: &Resource) {
        if let Some(set) = resource.memo.text("set") {
            world.with_fleet(&Id::new(set), |fleet, _| fleet.pool.take_if(|pool| pool.id == resource.id));
        }
    }
}

fn pool(resource: &Resource) -> Result<Pool> {
    let properties = resource.body.at("properties");
    let capacity = |name: &str| {
        let count = properties.at("elasticityProfile").integer(name).unwrap_or(0);
        usize::try_from(count)
            .ok()
            .filter(|count| *count <= 2000)
            .ok_or_else(|| Error::invalid(name, format!("{name} must be from 0 to 2000.")))
    };
    let (most, least) = (capacity("maxReadyCapacity")?, capacity("minReadyCapacity")?);
    require(least <= most, || Error::invalid("minReadyCapacity", "minReadyCapacity cannot exceed maxReadyCapacity."))?;
    let power = match properties.text("virtualMachineState").map(str::to_lowercase).as_deref() {
        Some("running") => Power::Running,
        Some("deallocated" | "hibernated") => Power::Deallocated,
        _ => {
            return Err(Error::invalid(
                "virtualMachineState",
                "virtualMachineState must be Running, Deallocated or Hibernated.",
            ));
        }
    };
    Ok(Pool { id: resource.id.clone(), most, least, power })
}

type Waiting<'a> = [(&'a Fleet, &'a Instance)];

/// A read-only collection under a pool, and the function that gives its items' names and properties.
struct View(&'static str, fn(&Waiting) -> Vec<(String, Value)>);

impl Kind for View {
    fn shape(&self) -> Shape {
        Shape::named(self.0)
    }

    fn route(&self, world: &mut World, call: &Call) -> Option<Result<Response>> {
        Some(self.read(world, call))
    }
}

impl View {
    fn read(&self, world: &World, call: &Call) -> Result<Response> {
        require(call.method == "GET", || call.not_modelled())?;
        let pool = resources::existing(world, &call.id.top_level())?;
        let fleet = pool.body.text(SET).and_then(|set| world.fleets.get(&Id::new(set).key()));
        let waiting = fleet.into_iter().flat_map(|fleet| {
            fleet.instances.values().filter(|instance| instance.standby).map(move |instance| (fleet, instance))
        });
        let mut items = self.1(&waiting.collect::<Vec<_>>());
        items.sort_by(|left, right| left.0.cmp(&right.0));
        let collection = self.0.rsplit('/').next().unwrap_or_default();
        let render = |(name, properties): &(String, Value)| json!({"id": pool.id.child(collection, name), "name": name, "type": self.0, "properties": properties});
        if call.id.is_collection() {
            return Ok(call.page(world, items.iter().map(|item| (item.0.clone(), item)), render));
        }
        let item = items.iter().find(|(name, _)| name.eq_ignore_ascii_case(call.id.name()));
        Ok(Response::ok(&render(item.ok_or_else(|| Error::not_found(&call.id))?)))
    }
}

fn members(waiting: &Waiting) -> Vec<(String, Value)> {
    let describe = |(fleet, instance): &(&Fleet, &Instance)| {
        let name = fleet.name_of(instance.id);
        let properties =
            json!({"virtualMachineResourceId": fleet.id.sibling(MACHINE, &name), "provisioningState": "Succeeded"});
        (name, properties)
    };
    waiting.iter().map(describe).collect()
}

fn runtime(waiting: &Waiting) -> Vec<(String, Value)> {
    let counts = [("Creating", "starting"), ("Running", "running"), ("Deallocated", "deallocated"), ("Deleting", "stopping")].map(|(state, power)| {
        json!({"state": state, "count": waiting.iter().filter(|(_, instance)| instance.power_state() == power).count()})
    });
    vec![(
        "latest".into(),
        json!({"instanceCountSummary": [{"instanceCountsByState": counts}], "provisioningState": "Succeeded"}),
    )]
}
