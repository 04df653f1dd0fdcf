//! What a write of the set keeps, moves and refuses.

use serde_json::json;
use vmss_arm::Request;
use vmss_compute::RECORD_TAG;
use vmss_fleet::NETWORK_API;

use crate::cloud::Answer;
use crate::models::{EXTENSIONS, at, only, rolling, script, to_other_image, with};
use crate::set::{LATEST_UPGRADE, Mode, Set};
use crate::verdict::{Step, always, by_default};

const LONGEST_TAG: usize = 256;

fn refused(claim: &str, answer: &Answer, expected: (u16, &str)) -> Step {
    always(claim, answer.refusal() == expected, answer.refusal())
}

pub async fn merging(set: &Set<'_>) -> Step {
    let model = with(set.model(0), EXTENSIONS, json!([script("hidden")]));
    let blind = set.cloud.call(Request::put(set.route(), rolling(model.clone(), [20, 20, 20]))).await?;
    refused("Rolling mode needs a health source", &blind, (400, "BadRequest"))?;
    set.put(with(model, "tags.first", "1")).await?;
    let created = set.get().await?;
    let hides = !created.to_string().contains("hidden") && at(&created, "PROFILE.osProfile.adminPassword").is_null();
    always("a read has no password and no protected settings", hides, "a reply with a secret")?;

    set.patch(only("tags.second", "2")).await?;
    set.put(json!({"location": set.location, "sku": created["sku"]})).await?;
    let updated = set.get().await?;
    always("a PUT without tags removes them", at(&updated, "tags.first").is_null(), &updated["tags"])?;
    let [before, after] = [&created, &updated].map(|it| at(it, "PROFILE.storageProfile"));
    always("a PUT without a profile keeps it", before == after, [before, after])?;

    let slower = only("PROFILE.storageProfile.osDisk.managedDisk.storageAccountType", "Standard_LRS");
    refused("the OS disk's type cannot change", &set.begin_patch(slower).await?, (409, "PropertyChangeNotAllowed"))?;
    let deletion = set.cloud.call(Request::delete(set.subnet.at(NETWORK_API))).await?;
    refused("a set keeps its subnet in use", &deletion, (400, "InUseSubnetCannotBeDeleted"))
}

pub async fn rolling_policy(set: &Set<'_>) -> Step {
    set.put(rolling(set.model(0), [30, 40, 50])).await?;
    set.patch(only("properties.upgradePolicy", json!({"mode": "Manual", "rollingUpgradePolicy": null}))).await?;
    let policy = at(&set.get().await?, "properties.upgradePolicy.rollingUpgradePolicy").clone();
    always("the rolling policy stays in Manual mode", policy["maxBatchInstancePercent"] == 30, policy)?;
    let latest = set.cloud.ask(&set.route().join(LATEST_UPGRADE)).await?;
    always("a set that never rolled has no latest upgrade", latest.status == 404, latest.refusal())
}

pub async fn if_match(set: &Set<'_>) -> Step {
    set.put(set.model(0)).await?;
    let etag = set.get().await?["etag"].clone();
    always("a set has an ETag", etag.is_string(), &etag)?;
    let patch = |data: &str| Request::patch(set.route(), only("PROFILE.userData", data)).if_match(etag.as_str());
    let fresh = set.cloud.call(patch("Zmlyc3Q=")).await?;
    always("a PATCH with the current ETag is accepted", fresh.status == 200, &fresh.body)?;
    set.cloud.finish(fresh).await?;
    let stale = set.cloud.call(patch("c2Vjb25k")).await?;
    refused("a PATCH with an old ETag is refused", &stale, (412, "PreconditionFailed"))
}

pub async fn profile_time(set: &Set<'_>) -> Step {
    set.put(set.model(0)).await?;
    let time = async || Step::Ok(at(&set.get().await?, "PROFILE.timeCreated").clone());
    let changes = [
        ("the tags", only("tags.stage", "2"), set.mode == Mode::Flexible),
        ("the custom data", only("PROFILE.osProfile.customData", "IyEvYmluL3No"), true),
        ("the capacity", only("sku.capacity", 1), false),
    ];
    for (part, change, moves) in changes {
        let before = time().await?;
        set.patch(change).await?;
        let (after, verb) = (time().await?, if moves { "moves" } else { "leaves" });
        always(&format!("a change of {part} {verb} the profile's time"), (after != before) == moves, [before, after])?;
    }
    Ok(())
}

pub async fn os_upgrade(set: &Set<'_>) -> Step {
    let [one, other] = set.create(set.model(2)).await?;
    set.patch(to_other_image()).await?;
    set.act("manualupgrade", &one).await?;
    let on = only(vmss_compute::AUTOMATIC_OS_UPGRADE, true);
    let mixed = set.begin_patch(on.clone()).await?;
    let is_refused = mixed.status >= 400 || set.cloud.outcome(mixed).await? != "Succeeded";
    let claim = "automatic OS upgrade is refused while images differ";
    by_default("os_upgrade_needs_one_image", claim, is_refused, "it was switched on")?;
    set.act("manualupgrade", &other).await?;
    let alike = set.begin_patch(on).await?;
    always("automatic OS upgrade goes on once all have one image", alike.status == 200, alike.body)
}

pub async fn record_tag(set: &Set<'_>) -> Step {
    set.put(set.model(0)).await?;
    let record: String = "1 u1f s2a g3b ".chars().cycle().take(LONGEST_TAG).collect();
    let write = set.begin_patch(with(to_other_image(), "tags", json!({RECORD_TAG: record}))).await?;
    always("the tag can be written together with a change of the model", write.status == 200, &write.body)?;
    set.cloud.finish(write).await?;
    let tag = async || Step::Ok(set.get().await?["tags"][RECORD_TAG].clone());
    let written = tag().await?;
    always("a tag of 256 characters comes back as it was written", written == record, written)?;
    set.patch(only("sku.capacity", 1)).await?;
    let later = tag().await?;
    always("a change of the capacity, such as an autoscaler's, keeps the tag", later == record, later)
}
