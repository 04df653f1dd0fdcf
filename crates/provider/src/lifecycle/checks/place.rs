//! Whether a new resource names a region and a subscription that it can be made in.

use vmss_arm::{Context, Route};
use vmss_model::{Diagnostic, Path, Value, id, json, squeeze};

use crate::Provider;
use crate::target::Target;

const LOCATIONS_API: &str = "2022-12-01";

impl Provider {
    /// Where the list cannot be read, Azure has the last word at apply.
    pub(in crate::lifecycle) async fn check_location(&self, ctx: &Context, planned: &Value) -> Result<(), Diagnostic> {
        let location = planned.get("location").text();
        if location.is_empty() || !self.options.check_locations {
            return Ok(());
        }
        let read = async || {
            let route =
                Route::subscription(&self.client.subscription(ctx).await.ok()?, LOCATIONS_API).ok()?.join("locations");
            let listed = self.client.list(&ctx.extended(std::time::Duration::from_secs(20)), &route).await.ok()?;
            Some(listed.iter().map(|region| squeeze(json::text(region, "name"))).collect())
        };
        let known = self.locations.get_or_init(async || read().await.unwrap_or_default()).await;
        if known.is_empty() || known.iter().any(|region| region == location) {
            return Ok(());
        }
        let detail = format!("The subscription has no region {location:?}. It has {}.", vmss_model::list(known, "and"));
        Err(Diagnostic::error("Invalid location", detail).at(Path::root("location")))
    }
}

/// A subnet elsewhere means that this provider's subscription is not the one that azurerm was given.
pub(in crate::lifecycle) fn check_subscription(target: &Target, planned: &Value) -> Result<(), Diagnostic> {
    for block in ["network_interface", "network_profile"] {
        let addresses =
            planned.get(block).items().iter().flat_map(|interface| interface.get("ip_configuration").items());
        let mut subscriptions = addresses.filter_map(|address| id::subscription_of(address.get("subnet_id").text()));
        if let Some(other) = subscriptions.find(|other| !other.eq_ignore_ascii_case(target.id.subscription())) {
            let detail = format!(
                "The subnet is in subscription {other}, and the scale set would be made in {}. Set subscription_id in provider \"vmss\" as in azurerm's block.",
                target.id.subscription()
            );
            return Err(Diagnostic::error("The subnet is in another subscription", detail).at(Path::root(block)));
        }
    }
    Ok(())
}
