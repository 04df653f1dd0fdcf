//! Checks each field of a configuration by itself: its format, and that it is given in exactly one way.

use super::plan::plan;
use crate::block::Block;
use crate::diagnostic::Diagnostic;
use crate::field::{Clearing, Field, Kind, Presence, Role, entries};
use crate::path::Path;
use crate::rule::{self, Moment};
use crate::value::Value;

impl Block {
    pub fn check_fields(&self, config: &Value) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        check_item(self, config, &Path::default(), &mut found);
        found
    }

    /// The same, and the errors of its rules. Warnings wait for the plan, which would otherwise repeat them.
    pub fn validate(&self, config: &Value) -> Vec<Diagnostic> {
        let mut found = self.check_fields(config);
        let said = rule::run(self, &plan(self, config, Moment::Validate), Moment::Validate).diagnostics;
        // A rule that builds on a malformed value would only say the same thing again.
        let fresh: Vec<_> =
            said.into_iter().filter(|d| d.is_error() && !found.iter().any(|f| f.path == d.path)).collect();
        found.extend(fresh);
        found
    }
}

fn check_item(block: &Block, item: &Value, path: &Path, found: &mut Vec<Diagnostic>) {
    for field in block.fields.iter().filter(|field| field.presence != Presence::ReadOnly) {
        let value = item.get(field.name);
        if let Some(inner) = field.block() {
            for (index, child) in value.items().iter().enumerate() {
                check_item(inner, child, &inner.item_path(&path.name(field.name), child, index), found);
            }
        }
        let problems = [wrong_format(field, value), missing(block, field, item), given_twice(block, field, item)];
        found.extend(problems.into_iter().flatten().map(|detail| Diagnostic::invalid(path.name(field.name), detail)));
    }
}

fn wrong_format(field: &Field, value: &Value) -> Option<String> {
    let refused = |value: &Value| {
        !value.is_blank() && !value.has_unknown() && *value != field.unset_as && !field.format.accepts(value)
    };
    let (wrong, subject) = match field.kind {
        Kind::TextList | Kind::TextSet => (value.items().iter().any(refused), "Each of "),
        _ => (refused(value), ""),
    };
    wrong.then(|| format!("{subject}{} must be {}.", field.name, field.format.describe().unwrap_or_default()))
}

fn missing(block: &Block, field: &Field, item: &Value) -> Option<String> {
    let blank = |field: &Field| item.get(field.name).is_blank();
    // azurerm takes an empty list where it requires the argument, and "" where Azure does.
    let may_be_empty = matches!(field.kind, Kind::TextList | Kind::TextSet)
        || matches!(&field.clearing, Clearing::As(wire) if wire == "");
    if field.presence != Presence::Required || may_be_empty || !blank(field) || !block.aliases(field).all(blank) {
        return None;
    }
    let other: String = block.aliases(field).map(|alias| format!(" (or {})", alias.name)).collect();
    Some(format!("{}{other} is required and cannot be empty.", field.name))
}

fn given_twice(block: &Block, field: &Field, item: &Value) -> Option<String> {
    let (name, own) = (field.name, item.get(field.name));
    let given = |value: &Value| !value.is_blank() && !value.has_unknown();
    match field.role {
        Role::Former { of, to_old, .. } if given(own) && given(item.get(of)) => (!field
            .same(own, &to_old(item.get(of))))
        .then(|| format!("{name} is the older spelling of {of}, and the two disagree. Keep one of them.")),
        Role::WriteOnly { of, .. } if given(own) && !item.get(of).text().is_empty() => {
            Some(format!("{name} is the write-only form of {of}. Keep one of them."))
        }
        Role::WriteOnly { of, .. } if entries(own).any(|(key, _)| has_plain_secret(block, of, item, key)) => {
            Some(format!("One {of} has its secret both in its block and in {name}. Keep one of them."))
        }
        Role::WriteOnly { version, .. } if given(own) && item.get(version).is_null() => {
            Some(format!("Terraform cannot see changes of {name}. Set {version} = 1, and raise it with each change."))
        }
        _ => None,
    }
}

fn has_plain_secret(block: &Block, of: &str, item: &Value, key: &str) -> bool {
    let Some(inner) = block.field(of).and_then(Field::block) else { return false };
    let named = |child: &&Value| inner.key.iter().any(|name| child.get(name).text().eq_ignore_ascii_case(key));
    let holds =
        |child: &Value| inner.fields.iter().any(|field| field.secret && !child.get(field.name).text().is_empty());
    item.get(of).items().iter().filter(named).any(holds)
}
