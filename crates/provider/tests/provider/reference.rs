//! Writes the reference pages from the tables, in the Terraform Registry's layout, and checks that they are current.

use std::fmt::Write;
use std::path::Path;

use vmss_model::data_sources::data_sources;
use vmss_model::{
    Block, Call, Effect, Family, Field, Kind, Presence, Resource, Role, Value, duration, resources, schema,
};
use vmss_provider::{actions, list_block, listable, provider_block};

const LEGEND: &str = "† marks what azurerm 4.74 lacks. [Differences from azurerm](../differences.md) has the rest.";

fn page(name: &str, doc: &str, body: &str) -> String {
    format!(
        "---\npage_title: \"{name}\"\ndescription: {doc:?}\n---\n\n<!-- Generated from the field tables: see docs/architecture.md. -->\n\n# {name}\n\n{doc}\n{body}"
    )
}

fn type_of(field: &Field) -> String {
    let plain = match &field.kind {
        Kind::Text => "string",
        Kind::Bool => "bool",
        Kind::Number => "number",
        Kind::TextList => "list of strings",
        Kind::TextSet => "set of strings",
        Kind::TextMap => "map of strings",
        Kind::NumberList => "list of numbers",
        Kind::Block(_) if field.presence == Presence::ReadOnly => "list of objects",
        Kind::Block(block) if block.repeated => "blocks",
        Kind::Block(_) => "block",
    };
    let presence = match field.presence {
        _ if schema::is_write_only(field) => ", write-only",
        Presence::Required => ", required",
        Presence::ReadOnly => ", read-only",
        Presence::Optional | Presence::Kept => "",
    };
    format!("{plain}{presence}{}", if field.sensitive { ", sensitive" } else { "" })
}

fn describe(field: &Field) -> String {
    match field.role {
        Role::Former { of, .. } => return format!("The 4.x spelling of `{of}`. {}", field.doc),
        Role::WriteOnly { version, .. } => {
            return format!("{} Never stored; sent when `{version}` changes.", field.doc);
        }
        Role::Primary => {}
    }
    let mut text = field.doc.to_owned();
    if field.presence != Presence::ReadOnly {
        text.extend(field.format.describe().map(|must| format!(" Must be {must}.")));
        let default =
            (!field.default.is_null() && field.presence != Presence::Required).then(|| field.default.to_json());
        text.extend(default.map(|default| format!(" Defaults to `{default}`.")));
        text.extend(
            (field.presence == Presence::Kept && field.wire.is_some()).then_some(" Removing it keeps what Azure has."),
        );
    }
    text
}

fn consequence(field: &Field, effect: Effect) -> &'static str {
    match (field.effect_doc(), effect) {
        _ if !field.is_primary() || field.presence == Presence::ReadOnly || field.name == "id" => "",
        (Some(doc), _) => doc,
        (_, Effect::InPlace) => "in place",
        (_, Effect::NewInstancesOnly) => "new instances only",
        (_, Effect::Upgrade) => "upgrade",
        (_, Effect::Restart) => "restart",
        (_, Effect::Deallocate) => "deallocate",
        (_, Effect::Reimage | Effect::NewImage) => "reimage",
        (_, Effect::Replace) => "**replace**",
    }
}

/// A table for the block, and one after it for each block inside. Only a resource has an `inherited` effect.
fn tables(block: &Block, heading: &str, prefix: &str, inherited: Option<Effect>) -> String {
    let mut fields: Vec<&Field> = block.fields.iter().collect();
    fields
        .sort_by_key(|field| (field.presence != Presence::Required, field.presence == Presence::ReadOnly, field.name));
    let (column, rule) = if inherited.is_some() { (" A change needs |", "---|") } else { ("", "") };
    let (mut text, mut nested) =
        (format!("\n{heading}\n\n| Name | Type | Description |{column}\n|---|---|---|{rule}\n"), String::new());
    for field in fields {
        let effect = inherited.map(|inherited| field.effect.unwrap_or(inherited));
        let mark = if inherited.is_some() && !field.in_azurerm { " †" } else { "" };
        let last = effect.map_or(String::new(), |effect| format!(" {} |", consequence(field, effect)));
        writeln!(text, "| `{}`{mark} | {} | {} |{last}", field.name, type_of(field), describe(field)).unwrap();
        let path = format!("{prefix}{}", field.name);
        // Every scale set's page has that block.
        let inner = field.block().filter(|_| path != "policy.rollout");
        nested.extend(inner.map(|inner| tables(inner, &format!("### `{path}`"), &format!("{path}."), effect)));
    }
    text + &nested
}

fn arguments(block: &Block) -> String {
    tables(block, "## Schema", "", None)
}

fn resource_page(resource: &Resource) -> String {
    let (name, family) = (resource.name, resource.family);
    let usage =
        format!("\n```hcl\nresource \"{name}\" \"example\" {{\n  provider = vmss\n  # the arguments below\n}}\n```\n");
    let who = match family {
        Family::ScaleSet(_) => {
            " \"A change needs\" is what delivers it to a running instance; [Rollouts](../rollouts.md#who-moves-the-instances) says who does that."
        }
        _ => "",
    };
    let schema = tables(&resource.block, &format!("## Schema\n\n{LEGEND}{who}"), "", Some(Effect::InPlace));
    let [write, read] =
        [Call::Create, Call::Read].map(|operation| duration::spoken(family.timeout(&Value::Null, operation)));
    let (namespace, kinds) = family.arm_type().split_once('/').unwrap();
    let names: String = kinds.split('/').map(|kind| format!("/{kind}/NAME")).collect();
    let import =
        format!("terraform import {name}.example /subscriptions/ID/resourceGroups/GROUP/providers/{namespace}{names}");
    page(
        name,
        resource.doc,
        &format!(
            "{usage}{schema}\nCreate, update and delete default to {write}, and read to {read}.\n\n## Import\n\n```sh\n{import}\n```\n"
        ),
    )
}

fn pages() -> Vec<(String, String)> {
    let provider = "Scale sets under azurerm's names, with a plan that tells the truth and an apply that ends healthy. [Login](login.md) explains the arguments.";
    let mut all = vec![("index.md".to_owned(), page("vmss provider", provider, &arguments(provider_block())))];
    let file = |folder: &str, name: &str| format!("{folder}/{}.md", name.trim_start_matches("vmss_"));
    all.extend(resources().iter().map(|each| (file("resources", each.name), resource_page(each))));
    all.extend(
        data_sources()
            .iter()
            .map(|each| (file("data-sources", each.name), page(each.name, each.doc, &arguments(&each.block)))),
    );
    all.extend(
        actions().iter().map(|each| (file("actions", each.name), page(each.name, each.doc, &arguments(&each.block)))),
    );
    let listing = "Lists those that exist, for `terraform query`.";
    all.extend(
        listable().map(|each| (file("list-resources", each.name), page(each.name, listing, &arguments(list_block())))),
    );
    all
}

#[test]
fn the_reference_pages_are_current() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    for (name, text) in pages() {
        let path = docs.join(&name);
        if std::env::var_os("VMSS_WRITE_DOCS").is_some() {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, &text).unwrap();
        }
        let found = std::fs::read_to_string(path).unwrap_or_default().replace("\r\n", "\n");
        assert!(
            found == text,
            "docs/{name} is out of date: run VMSS_WRITE_DOCS=1 cargo test -p vmss-provider reference"
        );
    }
}
