//! A table as Terraform's schema sees it.

use serde_json::{Value as Json, json};

use crate::block::Block;
use crate::field::{Field, Kind, Presence, Role};

/// Terraform's own demand for a field. Where there is another way to give it, a rule demands it.
pub fn is_required(block: &Block, field: &Field) -> bool {
    field.presence == Presence::Required && block.aliases(field).next().is_none()
}

/// The block, unless Terraform sees it as an attribute: read-only ones are lists of objects.
pub fn nested(field: &Field) -> Option<&Block> {
    field.block().filter(|_| field.presence != Presence::ReadOnly)
}

pub fn is_computed(field: &Field) -> bool {
    matches!(field.presence, Presence::Kept | Presence::ReadOnly)
}

pub fn is_write_only(field: &Field) -> bool {
    matches!(field.role, Role::WriteOnly { .. })
}

/// An attribute's type in Terraform's JSON notation.
pub fn type_of(field: &Field) -> Json {
    match &field.kind {
        Kind::Text => json!("string"),
        Kind::Bool => json!("bool"),
        Kind::Number => json!("number"),
        Kind::TextList => json!(["list", "string"]),
        Kind::NumberList => json!(["list", "number"]),
        Kind::TextSet => json!(["set", "string"]),
        Kind::TextMap => json!(["map", "string"]),
        Kind::Block(block) => {
            let members: Json = block.fields.iter().map(|field| (field.name, type_of(field))).collect();
            json!(["list", ["object", members]])
        }
    }
}
