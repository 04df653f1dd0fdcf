//! The bound that an autoscale setting puts on a surge. Autoscale takes a count above its maximum back down.

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId, Route};
use vmss_compute::json;

use crate::parse::is;

const API_VERSION: &str = "2022-10-01";

/// A subscription's settings that are enabled.
pub struct AutoscaleSettings(Vec<Json>);

impl AutoscaleSettings {
    pub async fn read(client: &Client, ctx: &Context, set: &ResourceId) -> Result<Self, Error> {
        let Ok(subscription) = Route::subscription(set.subscription(), API_VERSION) else {
            return Ok(Self(Vec::new()));
        };
        let mut settings =
            client.list(ctx, &subscription.join("providers/Microsoft.Insights/autoscalesettings")).await?;
        settings.retain(|setting| setting["properties"]["enabled"] == true);
        Ok(Self(settings))
    }

    /// The highest count that the set's setting allows, if it has one. Nothing says which profile is in force, but it is
    /// one whose bounds hold the present `count`.
    pub fn maximum(&self, set: &ResourceId, count: usize) -> Option<usize> {
        let setting =
            self.0.iter().find(|setting| is(&setting["properties"]["targetResourceUri"], &set.to_string()))?;
        let bound = |profile: &Json, name: &str| {
            let bound = &profile["capacity"][name];
            bound.as_str().and_then(|text| text.trim().parse().ok()).or(bound.as_u64().map(|number| number as usize))
        };
        let bounds = || {
            let profiles = json::items(setting, "properties.profiles").iter();
            profiles.filter_map(|profile| Some(bound(profile, "minimum")?..=bound(profile, "maximum")?))
        };
        let maximum = |bounds: std::ops::RangeInclusive<usize>| *bounds.end();
        bounds().filter(|bounds| bounds.contains(&count)).map(maximum).min().or(bounds().map(maximum).max())
    }
}
