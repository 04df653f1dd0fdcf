//! The sizes and marketplace images that a scenario adds or changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A size to list, or changes to one that is listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Size {
    pub name: String,
    /// The name of its quota.
    pub family: Option<String>,
    /// By default, all those of the location.
    pub zones: Option<Vec<String>>,
    /// The zones in which it takes Ultra disks, if not everywhere.
    #[serde(default)]
    pub ultra_zones: Vec<String>,
    /// By Azure's names, and as text.
    #[serde(default)]
    pub capabilities: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MarketplaceImage {
    /// Matches `publisher:offer:sku:version`.
    pub urn_contains: Option<String>,
    pub state: Option<ImageState>,
    pub os: Option<String>,
    pub generation: Option<String>,
    pub architecture: Option<String>,
    pub nvme: Option<bool>,
    pub disk_gb: Option<i64>,
    /// Whether it has a plan, named after its publisher, offer and SKU.
    pub plan: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageState {
    Active,
    /// Scheduled for deprecation.
    Retiring,
    Deprecated,
    Missing,
}
