//! How a request names an image and its marketplace plan.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use vmss_compute::json::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum ImageName {
    /// Publisher, offer, SKU and version.
    Marketplace([String; 4]),
    /// The resource id of a managed image, or of a gallery's image or version.
    Own(String),
    /// `/sharedGalleries/…` or `/communityGalleries/…`.
    Shared(String),
}

impl ImageName {
    pub fn of(reference: &Json) -> Option<ImageName> {
        let given = |member| Some(text(reference, member).trim().to_owned()).filter(|text| !text.is_empty());
        let shared = given("sharedGalleryImageId").or(given("communityGalleryImageId")).map(ImageName::Shared);
        let marketplace =
            || Some(ImageName::Marketplace([given("publisher")?, given("offer")?, given("sku")?, given("version")?]));
        given("id").map(ImageName::Own).or(shared).or_else(marketplace)
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ImageName::Marketplace(parts) => write!(f, "{:?}", parts.join(":")),
            ImageName::Own(id) | ImageName::Shared(id) => write!(f, "{id:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub publisher: String,
    pub product: String,
    pub name: String,
}

impl Plan {
    pub fn of(plan: &Json) -> Option<Plan> {
        let part = |member: &str| plan[member].as_str().map(|text| text.trim().to_owned());
        Some(Plan { publisher: part("publisher")?, product: part("product")?, name: part("name")? })
    }

    pub fn is(&self, other: &Plan) -> bool {
        self.to_string().eq_ignore_ascii_case(&other.to_string())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "publisher = {:?}, product = {:?}, name = {:?}", self.publisher, self.product, self.name)
    }
}
