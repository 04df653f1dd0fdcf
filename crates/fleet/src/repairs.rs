//! Whether Azure has suspended a set's automatic repairs, which it does when they keep failing.

use vmss_arm::{Client, Context, Error, ResourceId};
use vmss_compute::{API_VERSION, json};

/// Only a Uniform set has the instance view that tells. A Flexible one refuses the request.
pub async fn are_repairs_suspended(client: &Client, ctx: &Context, set: &ResourceId) -> Result<bool, Error> {
    let view = client.get(ctx, &set.at(API_VERSION).join("instanceView")).await?.unwrap_or_default();
    Ok(json::items(&view, "orchestrationServices").iter().any(|service| {
        json::text(service, "serviceName").eq_ignore_ascii_case("AutomaticRepairs")
            && json::text(service, "serviceState").eq_ignore_ascii_case("Suspended")
    }))
}
