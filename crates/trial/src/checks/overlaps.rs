//! What happens to an operation when another begins before it has ended.

use serde_json::json;

use crate::models::{at, only};
use crate::set::{LAG, Set};
use crate::verdict::{Step, always, by_default};

pub async fn two_writes(set: &Set<'_>) -> Step {
    set.put(set.model(0)).await?;
    // Building an instance takes long enough for the second write to arrive meanwhile.
    let growth = set.begin_patch(only("sku.capacity", 1)).await?;
    let tagging = set.begin_patch(only("tags.stage", "2")).await?;
    always("a write is accepted while another is under way", tagging.status == 200, &tagging.body)?;
    set.cloud.finish(tagging).await?;
    let outcome = set.cloud.outcome(growth).await?;
    let is_preempted = outcome == "OperationPreempted";
    by_default("later_write_preempts", "the earlier write is not preempted", !is_preempted, &outcome)?;
    always("the earlier write succeeds", outcome == "Succeeded", outcome)?;
    set.cloud.sleep(LAG).await?;
    let live = set.get().await?;
    let end = json!([at(&live, "sku.capacity"), at(&live, "tags.stage"), set.entries().await?.len()]);
    always("both writes take effect", end == json!([1, "2", 1]), end)
}

pub async fn two_actions(set: &Set<'_>) -> Step {
    let [one, other] = set.create(set.model(2)).await?;
    let before = set.get().await?["etag"].clone();
    let (first, second) = (set.begin("reimage", &one).await?, set.begin("restart", &other).await?);
    let expected = "an action is accepted while another instance is at work";
    by_default("actions_may_overlap", expected, second.status < 300, &second.body)?;
    let outcomes = [set.cloud.outcome(first).await?, set.cloud.outcome(second).await?];
    always("actions on two instances both succeed", outcomes == ["Succeeded"; 2], outcomes)?;
    let after = set.get().await?["etag"].clone();
    by_default("actions_move_etag", "a reimage and a restart leave the set's ETag", after == before, [before, after])
}
