//! Turning the machine's orders into ARM requests.

use serde_json::{Value as Json, json};
use vmss_arm::{Method, Request, ResourceId};
use vmss_compute::{IMAGE, OS_DISK, json};
use vmss_rollout::{Direction, Order, OsUpgrades, Work};

use crate::API_VERSION;

const SWITCH: &str = "automaticOSUpgradePolicy.enableAutomaticOSUpgrade";

/// Builds the requests that change a set's model. [`crate::update`] sends them.
pub trait Writer: Send + Sync {
    /// The request for one stage, given the set as it is now; `None` if nothing is needed. `Err`
    /// says why the change must not be made, such as another writer's change to the same property.
    ///
    /// It is asked again after a 412 or a lost reply, when `live` may already hold the change.
    fn write(&self, direction: Direction, stage: usize, live: &Json) -> Result<Option<Write>, String>;
}

pub struct Write {
    pub method: Method,
    /// The set, or one of its extensions.
    pub id: ResourceId,
    /// `Null` for a DELETE.
    pub body: Json,
}

pub fn request(
    order: &Order,
    set: &ResourceId,
    live: &Json,
    writer: &dyn Writer,
    os_upgrades: OsUpgrades,
) -> Result<Option<Request>, String> {
    let post = |action, body| Ok(Some(Request::post(set.at(API_VERSION).join(action), body)));
    let write = match order {
        Order::StartOsUpgrade => return post("osRollingUpgrade", None),
        Order::CancelUpgrade => return post("rollingUpgrades/cancel", None),
        Order::Deallocate => return post("deallocate", None),
        Order::Instances(Work::Upgrade, ids) => return post("manualupgrade", Some(json!({ "instanceIds": ids }))),
        Order::Instances(Work::Reimage, ids) => return post("reimage", Some(reimage_body(ids, live))),
        Order::Instances(Work::Start, ids) => return post("start", Some(json!({ "instanceIds": ids }))),
        Order::Write { direction, stage } => writer.write(*direction, *stage, live)?.map(|write| match os_upgrades {
            OsUpgrades::AsWritten => write,
            OsUpgrades::Suspended { .. } | OsUpgrades::SwitchedOnLast => with_os_upgrades_off(write),
        }),
        Order::Rewrite => Some(policy_patch(set, live, live["properties"]["upgradePolicy"].clone())),
        Order::AutomaticOsUpgrade(on) => {
            with_automatic_os_upgrade(live, *on).map(|policy| policy_patch(set, live, policy))
        }
    };
    Ok(write.map(|Write { method, id, body }| {
        // Extension routes have no ETag.
        let etag = live["etag"].as_str().filter(|_| id == *set);
        let body = Some(body).filter(|body| !body.is_null());
        Request::new(method, id.at(API_VERSION), body).if_match(etag).repeatable(false)
    }))
}

/// Unless it is forced, Azure only resets an ephemeral OS disk to the image that it has (azure-cli#28670).
pub fn reimage_body(ids: &[impl AsRef<str>], live: &Json) -> Json {
    let mut body = json!({ "instanceIds": ids.iter().map(AsRef::as_ref).collect::<Vec<_>>() });
    if json::at(live, OS_DISK)["diffDiskSettings"].is_object() {
        json::set(&mut body, "forceUpdateOSDiskForEphemeral", true);
    }
    body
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
    let mut policy = live["properties"]["upgradePolicy"].clone();
    if (*json::at(&policy, SWITCH) == true) == on {
        return None;
    }
    json::set(&mut policy, SWITCH, on);
    Some(policy)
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
