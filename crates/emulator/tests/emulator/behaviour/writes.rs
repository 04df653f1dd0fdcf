//! What a write of the set keeps, moves and refuses.

use serde_json::{Value, json};

use super::moves::another_image;
use super::set::{EXTENSIONS, Mode, Set};
use super::{always, by_default, refusal};
use crate::models::{at, extension, only, rolling, with};

pub fn writes_merge_and_hide_secrets(set: &Set) {
    let (cloud, url) = (&set.cloud, set.url(""));
    let model = with(set.model(0), EXTENSIONS, json!([extension("script", "hidden")]));
    assert_eq!(refusal(&cloud.call("PUT", &url, rolling(model.clone(), [20, 20, 20]))), (400, "BadRequest"));
    set.done("PUT", "", with(model, "tags.first", "1"));
    let created = set.get("");
    assert!(!created.to_string().contains("hidden") && at(&created, "PROFILE.osProfile.adminPassword").is_null());

    set.done("PATCH", "", only("tags.second", "2"));
    set.done("PUT", "", json!({"location": cloud.location, "sku": created["sku"]}));
    let updated = set.get("");
    assert_eq!(
        (&updated["tags"]["first"], at(&updated, "PROFILE.storageProfile")),
        (&Value::Null, at(&created, "PROFILE.storageProfile"))
    );

    let slower = only("PROFILE.storageProfile.osDisk.managedDisk.storageAccountType", "Standard_LRS");
    assert_eq!(refusal(&cloud.call("PATCH", &url, slower)), (409, "PropertyChangeNotAllowed"));
    let subnet = cloud.url("Network/virtualNetworks/net/subnets/main");
    assert_eq!(refusal(&cloud.call("DELETE", &subnet, Value::Null)), (400, "InUseSubnetCannotBeDeleted"));
}

pub fn a_rolling_policy_outlives_the_mode(set: &Set) {
    set.done("PUT", "", rolling(set.model(0), [30, 40, 50]));
    set.done("PATCH", "", only("properties.upgradePolicy", json!({"mode": "Manual", "rollingUpgradePolicy": null})));
    assert_eq!(at(&set.get(""), "properties.upgradePolicy.rollingUpgradePolicy.maxBatchInstancePercent"), 30);
    assert_eq!(set.cloud.call("GET", &set.url("/rollingUpgrades/latest"), Value::Null).status, 404);
}

pub fn a_patch_respects_if_match(set: &Set) {
    set.done("PUT", "", set.model(0));
    let etag = set.get("")["etag"].take();
    let patch = |data: &str| set.cloud.call_if(etag.as_str(), "PATCH", &set.url(""), only("PROFILE.userData", data));
    let fresh = patch("Zmlyc3Q=");
    always("a PATCH with the current ETag is accepted", fresh.status == 200, &fresh.body);
    assert_eq!(set.cloud.outcome(&fresh), "Succeeded");
    let stale = patch("c2Vjb25k");
    always("a PATCH with an old ETag is refused", refusal(&stale) == (412, "PreconditionFailed"), &stale.body);
}

pub fn the_profile_time_moves_as_recorded(set: &Set) {
    set.done("PUT", "", set.model(0));
    let time = || at(&set.get(""), "PROFILE.timeCreated").clone();
    let changes = [
        ("the tags", only("tags.stage", "2"), set.mode == Mode::Flexible),
        ("the custom data", only("PROFILE.osProfile.customData", "IyEvYmluL3No"), true),
        ("the capacity", only("sku.capacity", 1), false),
    ];
    for (part, change, moves) in changes {
        let before = time();
        set.done("PATCH", "", change);
        let (after, verb) = (time(), if moves { "moves" } else { "leaves" });
        always(&format!("a change of {part} {verb} the profile's time"), (after != before) == moves, [before, after]);
    }
}

pub fn automatic_os_upgrade_needs_one_image(set: &Set) {
    let ids = set.create(set.model(2));
    set.done("PATCH", "", another_image());
    set.act("manualupgrade", &ids[0]);
    let on = only("properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade", true);
    let mixed = set.cloud.call("PATCH", &set.url(""), on.clone());
    let is_refused = mixed.status >= 400 || set.cloud.outcome(&mixed) != "Succeeded";
    by_default("os_upgrade_needs_one_image", "it is refused while images differ", is_refused, mixed.body);
    set.act("manualupgrade", &ids[1]);
    let alike = set.cloud.call("PATCH", &set.url(""), on);
    always("automatic OS upgrade goes on once all have one image", alike.status == 200, alike.body);
}
