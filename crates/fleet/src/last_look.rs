//! Watching a canary, or a rehearsal's twin, without listing its whole set every few seconds.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId};
use vmss_compute::is_flexible;
use vmss_rollout::{Fleet, Focus, Health, Instance, Stamp, Who};

use crate::{API_VERSION, flexible, parse};

/// After this long the set is listed again, to see what others have done to the instances that are not watched.
const SHELF_LIFE: Duration = Duration::from_secs(180);
/// Each costs a request, so for more than this many, or for over a fifth of a set, the list is cheaper.
const MOST_WATCHED: usize = 4;

pub(crate) struct LastLook {
    pub set: Json,
    pub fleet: Fleet,
    /// By the context's clock.
    pub taken: Duration,
    /// Of a twin in which nothing was happening when the look began: since when that was so, and what was read.
    pub still: Option<(u64, Focus)>,
}

impl LastLook {
    /// The same fleet again, if this is a twin in which nothing has happened since. Most of a rehearsal's work would
    /// otherwise go into printing and parsing the same instances.
    pub fn of_still_twin(&self, client: &Client, focus: &Focus) -> Option<Fleet> {
        let ((since, read), stillness) = (self.still.as_ref()?, client.stillness()?);
        (*since == stillness.since).then_some(())?;
        let (mut fleet, now) = (self.fleet.clone(), Stamp(i64::try_from(stillness.now).ok()?.checked_mul(1000)?));
        fleet.as_of = fleet.as_of.and(Some(now));
        // A Flexible set's look may lack what it was not asked for.
        let lacks_health = |it: &Instance| it.health == Health::Unread && focus.includes(&it.id);
        let lacks_parts = read.parts != focus.parts || (!focus.parts.is_empty() && read.who != focus.who);
        let is_enough = !is_flexible(&self.set) || !(lacks_parts || fleet.instances.iter().any(lacks_health));
        is_enough.then_some(fleet)
    }

    /// The same fleet again, if neither the set nor any awaited instance has changed. The others' health is unread, so
    /// no batch can follow from it.
    pub async fn renewed(
        &self,
        client: &Client,
        ctx: &Context,
        (id, set): (&ResourceId, &Json),
        focus: &Focus,
    ) -> Result<Option<Fleet>, Error> {
        let Who::Awaited(awaited) = &focus.who else { return Ok(None) };
        let is_few = (1..=MOST_WATCHED.min(self.fleet.instances.len() / 5)).contains(&awaited.len());
        let is_recent = ctx.elapsed() < self.taken + SHELF_LIFE;
        if !is_few || !is_recent || !self.fleet.has_health_source || *set != self.set {
            return Ok(None);
        }
        let mut fleet = self.fleet.clone();
        for name in awaited {
            let route = match is_flexible(set) {
                true => flexible::route_of(id, name, "instanceView"),
                false => {
                    id.at(API_VERSION).item("virtualMachines", name).ok().map(|it| it.query("$expand", "instanceView"))
                }
            };
            let (Some(route), Some(before)) = (route, self.fleet.instances.iter().find(|it| it.id == *name)) else {
                return Ok(None);
            };
            let Some(vm) = client.get(ctx, &route).await? else { return Ok(None) };
            if !is_unchanged(before, &parse::instance(set, name.clone(), &vm, &vm)) {
                return Ok(None);
            }
            fleet.as_of = fleet.as_of.max(parse::as_of([&vm].into_iter()));
        }
        let others = fleet.instances.iter_mut().filter(|instance| !awaited.contains(&instance.id));
        others.for_each(|instance| instance.health = Health::Unread);
        Ok(Some(fleet))
    }
}

fn is_unchanged(before: &Instance, now: &Instance) -> bool {
    (before.health, before.provisioning, before.provisioned) == (now.health, now.provisioning, now.provisioned)
        && (&before.power, before.os_disk, before.mismatch) == (&now.power, now.os_disk, now.mismatch)
}
