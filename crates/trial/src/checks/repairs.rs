//! What automatic repairs do to an instance that a rollout has made unhealthy.

use std::time::Duration;

use serde_json::{Value, json};
use vmss_arm::Request;

use crate::models::{CLOSED_PORT, EXTENSIONS, OPEN_PORT, at, only, probe, rolling, with};
use crate::set::{HEALTHY, Set};
use crate::verdict::{Step, Verdict, always, by_default};

/// How long a rollout waits for the successor of an instance that a repair has deleted.
const LONGEST_GAP: Duration = Duration::from_secs(10 * 60);
/// The shortest grace period that Azure allows, and time for a repair to begin after it.
const GRACE_AND_MORE: u64 = 14 * 60;

fn repaired(model: Value) -> Value {
    let policy = json!({"enabled": true, "gracePeriod": "PT10M", "repairAction": "Replace"});
    with(model, vmss_compute::REPAIRS, policy)
}

/// The set is as a rollback finds it: the model is good again, and the canary still has the bad one.
pub async fn successor(set: &Set<'_>) -> Step {
    let [sick] = set.create(repaired(set.model(1))).await?;
    set.patch(only(EXTENSIONS, probe(CLOSED_PORT))).await?;
    set.act("manualupgrade", &sick).await?;
    set.patch(only(EXTENSIONS, probe(OPEN_PORT))).await?;
    let has_left = async || Ok((!set.instance_ids().await?.contains(&sick)).then_some(()));
    set.cloud.until("a repair to delete the unhealthy instance", has_left).await?;

    let (left, capacity) = (set.cloud.ctx.elapsed(), at(&set.get().await?, "sku.capacity").clone());
    let gap = || set.cloud.ctx.elapsed().saturating_sub(left);
    let heir = async || {
        let heir = set.instance_ids().await?.pop();
        let is_due = heir.is_some() || gap() <= LONGEST_GAP;
        by_default("repair_gap", "a successor is listed within ten minutes", is_due, "an empty set")?;
        Ok(heir)
    };
    let heir = set.cloud.until("a successor", heir).await?;
    always("a repair leaves the capacity as it was", capacity == 1, capacity)?;
    let port = async || Ok(at(&set.machine(&heir).await?, "resources.0.properties.settings.port").as_u64());
    let port = set.cloud.until("the successor's extension", port).await?;
    always("a successor is built from the set's present model", port == u64::from(OPEN_PORT), port)
}

pub async fn during_an_upgrade(set: &Set<'_>) -> Step {
    // These limits let the upgrade go on whatever the health, and the pause keeps it running beyond the grace period.
    let model = rolling(repaired(set.model(2)), [50, 100, 100]);
    let model = with(model, "properties.upgradePolicy.rollingUpgradePolicy.pauseTimeBetweenBatches", "PT30M");
    let before: [_; 2] = set.create(model).await?;
    set.begin_patch(only(EXTENSIONS, probe(CLOSED_PORT))).await?;
    set.upgrade_reaches("RollingForward").await?;
    let is_one_sick = async || {
        let healths = [set.health(&before[0]).await?, set.health(&before[1]).await?];
        Ok(healths.iter().any(|health| health != HEALTHY).then_some(()))
    };
    set.cloud.until("the first batch to be unhealthy", is_one_sick).await?;
    set.cloud.sleep(GRACE_AND_MORE).await?;
    let (after, state) = (set.instance_ids().await?, set.upgrade_state().await?);
    if state != "RollingForward" {
        return Err(Verdict::NotTried(format!("The rolling upgrade was {state} before a repair was due.")));
    }
    set.cloud.call(Request::post(set.route().join("rollingUpgrades/cancel"), None)).await?;
    let is_same = after.len() == before.len() && before.iter().all(|id| after.contains(id));
    always("no instance is replaced while the upgrade runs", is_same, (before, after))
}
