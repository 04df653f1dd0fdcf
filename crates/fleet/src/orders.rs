//! Turning the machine's orders into ARM requests.

use serde_json::{Value as Json, json};
use vmss_arm::{Method, Request, ResourceId};
use vmss_compute::{AUTOMATIC_OS_UPGRADE, IMAGE, OS_DISK, REPAIRS, capacity, json, repairs_instances, upgrades_os};
use vmss_rollout::{Direction, Goal, Mode, Order, OsUpgrades, Work};

use crate::{API_VERSION, parse};

const ROLLING_POLICY: &str = "rollingUpgradePolicy";

/// Builds the requests that change a set's model. [`crate::update`] sends them.
pub trait Writer: Send + Sync {
    /// The request for one stage, given the set as it is now; `None` if nothing is needed. `Err`
    /// says why the change must not be made, such as another writer's change to the same property.
    ///
    /// It is asked again after a 412 or a lost reply, when `live` may already hold the change.
    fn write(&self, direction: Direction, stage: usize, live: &Json) -> Result<Option<Write>, String>;

    /// The write that takes the set from Manual mode to the mode and policy that the resource configures; `None` if
    /// it configures none.
    fn hand_back(&self, live: &Json) -> Result<Option<Write>, String>;
}

/// For a rollout whose set has been written already.
pub struct NoWrites;

impl Writer for NoWrites {
    fn write(&self, _: Direction, _: usize, _: &Json) -> Result<Option<Write>, String> {
        Ok(None)
    }

    fn hand_back(&self, _: &Json) -> Result<Option<Write>, String> {
        Ok(None)
    }
}

#[derive(Clone)]
pub struct Write {
    pub method: Method,
    /// The set, or one of its extensions.
    pub id: ResourceId,
    /// `Null` for a DELETE.
    pub body: Json,
}

pub struct Orders<'a> {
    set: &'a ResourceId,
    writer: &'a dyn Writer,
    os_upgrades: OsUpgrades,
    starts_repairs_last: bool,
    last_mode: Mode,
    /// As it was before the switch to Manual mode, in case Azure does not keep it.
    rolling_policy: Json,
    /// The stages for which the writer had nothing to send, usually because the set's own write was to carry them.
    skipped: Vec<(Direction, usize)>,
}

impl<'a> Orders<'a> {
    pub fn new(set: &'a ResourceId, writer: &'a dyn Writer, goal: &Goal) -> Self {
        let last_mode = goal.takeover.map_or(goal.mode, |takeover| takeover.last);
        Self {
            set,
            writer,
            os_upgrades: goal.os_upgrades,
            starts_repairs_last: goal.starts_repairs_last,
            last_mode,
            rolling_policy: Json::Null,
            skipped: Vec::new(),
        }
    }

    /// An earlier write that must be made before `order` after all. Once someone else has put an extension on the set,
    /// its own write no longer carries ours, so each of those that were skipped needs a write by its own route.
    pub fn overdue(&self, order: &Order, live: &Json) -> Option<Order> {
        let Order::Write { direction, stage: next } = *order else { return None };
        let is_overdue = |&&(then, stage): &&(Direction, usize)| {
            let is_for_extension = |write: Option<Write>| write.is_some_and(|write| write.id != *self.set);
            then == direction && stage < next && self.writer.write(direction, stage, live).is_ok_and(is_for_extension)
        };
        self.skipped.iter().find(is_overdue).map(|&(direction, stage)| Order::Write { direction, stage })
    }

    pub fn note_asked_for(&mut self, order: &Order) {
        self.skipped.retain(|&(direction, stage)| *order != Order::Write { direction, stage });
    }

    /// The request for an order that leaves the set's JSON as it is.
    pub fn action(&self, order: &Order, live: &Json) -> Option<Request> {
        let post = |action, body| Some(Request::post(self.set.at(API_VERSION).join(action), body));
        let of = |ids: &[String]| Some(json!({ "instanceIds": ids }));
        match order {
            Order::StartOsUpgrade => post("osRollingUpgrade", None),
            Order::CancelUpgrade => post("rollingUpgrades/cancel", None),
            Order::Deallocate(_) => post("deallocate", None),
            Order::Instances(Work::Upgrade, ids) => post("manualupgrade", of(ids)),
            Order::Instances(Work::Reimage, ids) => post("reimage", Some(reimage_body(ids, live))),
            Order::Instances(Work::Restart, ids) => post("restart", of(ids)),
            Order::Instances(Work::Start, ids) => post("start", of(ids)),
            Order::Instances(Work::Delete, ids) => Some(deletion(self.set, live, ids)),
            _ => None,
        }
    }

    /// The write for any other order, still without the record. `None` if Azure has what the order asks for.
    pub fn write(&mut self, order: &Order, live: &Json) -> Result<Option<Write>, String> {
        let set = self.set;
        Ok(match order {
            Order::StartOsUpgrade | Order::CancelUpgrade | Order::Deallocate(_) | Order::Instances(..) => None,
            // Azure has refused partial updates that lack the policy (azure-rest-api-specs#10322).
            Order::Record => {
                let policy = &live["properties"]["upgradePolicy"];
                let body =
                    if policy.is_object() { json!({ "properties": { "upgradePolicy": policy } }) } else { json!({}) };
                Some(Write { method: Method::PATCH, id: set.clone(), body })
            }
            Order::Write { direction, stage } => {
                let write = self.writer.write(*direction, *stage, live)?;
                self.skipped.extend(write.is_none().then_some((*direction, *stage)));
                let write = write.map(|write| if self.starts_repairs_last { with_repairs_off(write) } else { write });
                write.map(|write| match self.os_upgrades {
                    OsUpgrades::AsWritten => write,
                    OsUpgrades::Suspended { .. } | OsUpgrades::SwitchedOnLast => with_os_upgrades_off(write),
                })
            }
            Order::Rewrite => Some(policy_patch(set, live, live["properties"]["upgradePolicy"].clone())),
            Order::AutomaticOsUpgrade(on) => {
                with_automatic_os_upgrade(live, *on).map(|policy| policy_patch(set, live, policy))
            }
            Order::StartRepairs => with_repairs_on(set, live),
            Order::ManualMode if parse::mode(live) == Mode::Manual => None,
            Order::ManualMode => {
                self.rolling_policy = live["properties"]["upgradePolicy"][ROLLING_POLICY].clone();
                Some(self.in_mode(live, Mode::Manual))
            }
            Order::RestoreMode if parse::mode(live) == self.last_mode => None,
            Order::RestoreMode => {
                Some(self.writer.hand_back(live)?.unwrap_or_else(|| self.in_mode(live, self.last_mode)))
            }
            Order::Grow(count) => with_count(set, live, *count),
            Order::Surge { base, extra } | Order::Refill { base, extra } => with_count(set, live, base + extra),
            Order::Pin(version) => with_image_version(set, live, version),
        })
    }

    fn in_mode(&self, live: &Json, mode: Mode) -> Write {
        let mut policy = live["properties"]["upgradePolicy"].clone();
        json::set(&mut policy, "mode", format!("{mode:?}"));
        if policy[ROLLING_POLICY].is_null() && self.rolling_policy.is_object() {
            json::set(&mut policy, ROLLING_POLICY, self.rolling_policy.clone());
        }
        policy_patch(self.set, live, policy)
    }
}

impl Write {
    /// `live` is the JSON of `set` that it was built from.
    pub(crate) fn into_request(self, set: &ResourceId, live: &Json) -> Request {
        // Extension routes have no ETag.
        let etag = live["etag"].as_str().filter(|_| self.id == *set);
        let body = Some(self.body).filter(|body| !body.is_null());
        Request::new(self.method, self.id.at(API_VERSION), body).if_match(etag).repeatable(false)
    }
}

/// `None` if the count is that high already.
fn with_count(set: &ResourceId, live: &Json, count: usize) -> Option<Write> {
    let mut body = json!({ "sku": live["sku"] });
    json::set(&mut body, "sku.capacity", count);
    (capacity(live) < count).then(|| Write { method: Method::PATCH, id: set.clone(), body })
}

/// `None` if the model names a version already.
fn with_image_version(set: &ResourceId, live: &Json, version: &str) -> Option<Write> {
    let mut write = policy_patch(set, live, live["properties"]["upgradePolicy"].clone());
    let pinned = vmss_compute::image::pinned(json::at(&write.body, IMAGE), version)?;
    json::set(&mut write.body, IMAGE, pinned);
    Some(write)
}

/// By the set's route, also on a Flexible set: a VM that is deleted by its own holds up autoscale for hours.
fn deletion(set: &ResourceId, live: &Json, ids: &[String]) -> Request {
    let route = set.at(API_VERSION).join("delete");
    let is_forced = *json::at(live, "properties.scaleInPolicy.forceDeletion") == true;
    let route = if is_forced { route.query("forceDeletion", "true") } else { route };
    Request::post(route, Some(json!({ "instanceIds": ids })))
}

/// Unless it is forced, Azure only resets an ephemeral OS disk to the image that it has (azure-cli#28670).
pub fn reimage_body(ids: &[impl AsRef<str>], live: &Json) -> Json {
    let mut body = json!({ "instanceIds": ids.iter().map(AsRef::as_ref).collect::<Vec<_>>() });
    if json::at(live, OS_DISK)["diffDiskSettings"].is_object() {
        json::set(&mut body, "forceUpdateOSDiskForEphemeral", true);
    }
    body
}

/// The policy's other settings go with the change, so that the last write has only to turn it on.
fn with_repairs_off(mut write: Write) -> Write {
    if repairs_instances(&write.body) {
        json::set(&mut write.body, &format!("{REPAIRS}.enabled"), false);
    }
    write
}

/// `None` if they are on already.
fn with_repairs_on(set: &ResourceId, live: &Json) -> Option<Write> {
    let mut write = policy_patch(set, live, live["properties"]["upgradePolicy"].clone());
    json::set(&mut write.body, REPAIRS, json::at(live, REPAIRS).clone());
    json::set(&mut write.body, &format!("{REPAIRS}.enabled"), true);
    (!repairs_instances(live)).then_some(write)
}

/// While the program holds the switch, only its last task may turn it on.
fn with_os_upgrades_off(mut write: Write) -> Write {
    if let Some(policy) = with_automatic_os_upgrade(&write.body, false) {
        json::set(&mut write.body, "properties.upgradePolicy", policy);
    }
    write
}

/// The live upgrade policy with the switch set, or `None` if it is so already.
fn with_automatic_os_upgrade(live: &Json, on: bool) -> Option<Json> {
    let mut set = json!({ "properties": { "upgradePolicy": live["properties"]["upgradePolicy"] } });
    json::set(&mut set, AUTOMATIC_OS_UPGRADE, on);
    (upgrades_os(live) != on).then(|| set["properties"]["upgradePolicy"].take())
}

/// A PATCH without the image can be refused for a null image reference (azure-rest-api-specs#10322).
fn policy_patch(set: &ResourceId, live: &Json, policy: Json) -> Write {
    let mut body = json!({ "properties": {} });
    let mut image = json::at(live, IMAGE).clone();
    json::remove(&mut image, "exactVersion");
    for (path, part) in [("properties.upgradePolicy", policy), (IMAGE, image)] {
        if part.is_object() {
            json::set(&mut body, path, part);
        }
    }
    Write { method: Method::PATCH, id: set.clone(), body }
}
