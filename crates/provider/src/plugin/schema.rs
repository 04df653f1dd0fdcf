//! The tables as schema messages.

use vmss_model::data_sources::data_sources;
use vmss_model::{Block, Field, Nesting, Presence, Resource, resources, schema};

use super::messages as wire;
use crate::{actions, identity, list_block, listable, provider_block};

const MARKDOWN: i32 = 1;

pub fn schemas() -> wire::Schemas {
    let schema = |version, block, doc| wire::Schema { version, block: Some(describe(block, doc)) };
    wire::Schemas {
        provider: Some(schema(0, provider_block(), "")),
        resources: resources()
            .iter()
            .map(|each| (each.name.into(), schema(each.state_version, &each.block, each.doc)))
            .collect(),
        data_sources: data_sources().iter().map(|each| (each.name.into(), schema(0, &each.block, each.doc))).collect(),
        capabilities: Some(wire::Capabilities { plan_destroy: true, schema_optional: true, move_state: true }),
        lists: listable().map(|each| (each.name.into(), schema(0, list_block(), each.doc))).collect(),
        actions: actions()
            .iter()
            .map(|each| (each.name.into(), wire::ActionSchema { schema: Some(schema(0, &each.block, each.doc)) }))
            .collect(),
    }
}

/// At version 0, for ever: Terraform would not hand a later one back to azurerm.
pub fn identities() -> wire::IdentitySchemas {
    let attribute = |name: &&str| {
        let optional = *name == identity::SUBSCRIPTION;
        wire::IdentityAttribute {
            name: (*name).into(),
            type_json: br#""string""#.into(),
            required: !optional,
            optional,
        }
    };
    let of = |resource: &Resource| wire::IdentitySchema {
        attributes: identity::attributes(resource).iter().map(attribute).collect(),
    };
    wire::IdentitySchemas { schemas: resources().iter().map(|resource| (resource.name.into(), of(resource))).collect() }
}

fn describe(block: &Block, doc: &str) -> wire::Block {
    let mut described = wire::Block { description: doc.into(), description_kind: MARKDOWN, ..wire::Block::default() };
    for field in &block.fields {
        let required = schema::is_required(block, field);
        match schema::nested(field) {
            None => described.attributes.push(attribute(field, required)),
            Some(inner) => described.blocks.push(wire::NestedBlock {
                name: field.name.into(),
                block: Some(describe(inner, field.doc)),
                nesting: match inner.nesting {
                    Nesting::Single => 1,
                    Nesting::List => 2,
                    Nesting::Set => 3,
                },
                min_items: required.into(),
                max_items: inner.max_items.unwrap_or(0) as i64,
            }),
        }
    }
    described
}

fn attribute(field: &Field, required: bool) -> wire::Attribute {
    wire::Attribute {
        name: field.name.into(),
        type_json: schema::type_of(field).to_string().into(),
        description: field.doc.into(),
        description_kind: MARKDOWN,
        required,
        optional: !required && field.presence != Presence::ReadOnly,
        computed: schema::is_computed(field),
        sensitive: field.sensitive,
        write_only: schema::is_write_only(field),
    }
}
