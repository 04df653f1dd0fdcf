//! The image that instances boot from, and its marketplace plan.

use serde_json::{Value as Json, json};

use crate::block::{Block, one};
use crate::codec::Codec;
use crate::field::{Field, text};
use crate::format::Format;
use crate::formats::id;
use crate::rule::{Checked, View, excludes};

const ID: &str = "source_image_id";
const REFERENCE: &str = "source_image_reference";
const WIRE: &str = "storageProfile.imageReference";

/// One attribute, three members, chosen by the shape of the id.
const BY_SHAPE: Codec = Codec {
    encode: |image| json!({ id::image_member(image.as_str().unwrap_or("")).unwrap_or("id"): image }),
    decode: |wire| {
        let members = ["id", "sharedGalleryImageId", "communityGalleryImageId"];
        members.iter().map(|member| &wire[member]).find(|id| id.is_string()).cloned().unwrap_or_default()
    },
};

const IF_MARKETPLACE: Codec = Codec {
    encode: |image| image,
    decode: |wire| if wire["publisher"].is_string() { wire.clone() } else { Json::Null },
};

pub(crate) fn marketplace_parts() -> [Field; 4] {
    let part = |name, doc| text(name, doc).format(Format::Caseless).at(name);
    [
        part("publisher", "The image's publisher."),
        part("offer", "The publisher's offer."),
        part("sku", "The edition within the offer."),
        part("version", "A version, or `latest`."),
    ]
}

pub(crate) fn source() -> [Field; 2] {
    [
        text(ID, "An image of your own, or from a gallery.").format(id::IMAGE).via(BY_SHAPE).at(WIRE),
        one(marketplace_parts().map(Field::required))
            .rule(risky_move)
            .named(REFERENCE, "A marketplace image.")
            .via(IF_MARKETPLACE)
            .at(WIRE),
    ]
}

pub(crate) fn plan() -> Block {
    let part = |name, doc| text(name, doc).required().at(name);
    one([part("name", "The plan's name."), part("product", "The offer."), part("publisher", "The offer's publisher.")])
}

pub(crate) fn named_plan(plan: Block) -> Field {
    plan.named("plan", "The terms of a marketplace image that is charged for.").at("plan").replaces()
}

pub(crate) fn at_most_one(c: &View) -> Checked {
    excludes(ID, REFERENCE)(c)
}

pub(crate) fn at_least_one(c: &View) -> Checked {
    c.error_if(
        !c.is_set(ID)? && !c.is_set(REFERENCE)?,
        ID,
        "An image is required: set source_image_id or a source_image_reference block.",
    )
}

/// Azure documents these as changeable, and has refused some (azurerm#13657).
pub(crate) fn risky_move(c: &View) -> Checked {
    let moved = !c.was("offer").is_blank() && (c.changes("publisher")? || c.changes("offer")?);
    c.warn_if(
        moved,
        "offer",
        "Azure refuses some moves to another offer or publisher, such as across operating systems, VM generations or \
         marketplace plans. If it does, nothing changes; replace the scale set with -replace.",
    )
}

/// Reported in azure-docs#89791 and others, and documented nowhere. `marketplace` is set only for such an image.
pub(crate) fn kind_stays(own: &'static str, marketplace: &'static str) -> impl Fn(&View) -> Checked {
    move |c| {
        let [was_own, was_sold] = [own, marketplace].map(|path| !c.was(path).is_blank());
        // The new id may be unknown, so only the marketplace side is read.
        let is_sold = c.is_set(marketplace)?;
        c.warn_if(
            (was_own && is_sold) || (was_sold && !is_sold),
            own,
            "Azure has refused to change a scale set between a marketplace image and one of your own. If it does, \
             nothing changes; replace the scale set with -replace.",
        )
    }
}
