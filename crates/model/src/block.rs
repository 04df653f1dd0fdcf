//! A group of fields with the rules and adjustments that need several of them. A resource is the outermost one.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::field::{Field, Kind, Presence, Role};
use crate::path::{Path, Step};
use crate::rule::{Checked, Rule, View};
use crate::value::Value;

#[derive(Clone, Default)]
pub struct Block {
    pub fields: Vec<Field>,
    pub nesting: Nesting,
    pub max_items: Option<usize>,
    /// Whether Azure holds an array of these, not one object.
    pub repeated: bool,
    /// The fields that identify an item. Without any, its position does.
    pub key: &'static [&'static str],
    /// An item that holds only defaults means the same as no item.
    pub idle_is_absent: bool,
    /// Others may add items in Azure, which are not ours to show or remove.
    pub(crate) shared: bool,
    pub(crate) rules: Vec<Rule>,
    /// Completes the JSON of an item after its fields are encoded.
    pub(crate) finish: Vec<fn(&mut Json, &Value)>,
    /// Corrects a decoded item, given the prior one and the JSON.
    pub(crate) settle: Vec<fn(&mut Value, &Value, &Json)>,
    /// Says in a planned item of an update what Azure will compute, given the prior item or null. What can be known
    /// must be: one unknown makes a module's `try(set, null)` unknown, and replaces whatever depends on that.
    pub(crate) recompute: Option<fn(&mut Value, &Value)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nesting {
    #[default]
    List,
    Set,
    /// An object or null, as `timeouts` is.
    Single,
}

/// Joins fields and groups of fields into one list.
macro_rules! fields {
    ($($part:expr),* $(,)?) => {{
        let mut all: Vec<$crate::field::Field> = Vec::new();
        $(all.extend($part);)*
        all
    }};
}
pub(crate) use fields;

impl IntoIterator for Field {
    type Item = Field;
    type IntoIter = std::iter::Once<Field>;

    fn into_iter(self) -> Self::IntoIter {
        std::iter::once(self)
    }
}

/// At most one item.
pub fn one(fields: impl IntoIterator<Item = Field>) -> Block {
    Block { fields: fields.into_iter().collect(), max_items: Some(1), ..Block::default() }
}

/// Any number of items, in an array.
pub(crate) fn many(fields: impl IntoIterator<Item = Field>) -> Block {
    Block { max_items: None, repeated: true, ..one(fields) }
}

impl Block {
    pub fn named(self, name: &'static str, doc: &'static str) -> Field {
        Field::new(name, doc, Kind::Block(Box::new(self)))
    }

    pub(crate) fn unordered(self) -> Block {
        Block { nesting: Nesting::Set, ..self }
    }

    pub(crate) fn keyed_by(self, key: &'static [&'static str]) -> Block {
        Block { key, ..self }
    }

    pub(crate) fn max_items(self, max_items: Option<usize>) -> Block {
        Block { max_items, ..self }
    }

    pub(crate) fn idle_is_absent(self) -> Block {
        Block { idle_is_absent: true, ..self }
    }

    pub(crate) fn rule(mut self, rule: impl Fn(&View) -> Checked + Send + Sync + 'static) -> Block {
        self.rules.push(Arc::new(rule));
        self
    }

    pub(crate) fn finish(mut self, finish: fn(&mut Json, &Value)) -> Block {
        self.finish.push(finish);
        self
    }

    pub(crate) fn settle(mut self, settle: fn(&mut Value, &Value, &Json)) -> Block {
        self.settle.push(settle);
        self
    }

    pub(crate) fn recompute(self, recompute: fn(&mut Value, &Value)) -> Block {
        Block { recompute: Some(recompute), ..self }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn primary(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.is_primary())
    }

    /// The other ways to give a field.
    pub(crate) fn aliases<'a>(&'a self, field: &'a Field) -> impl Iterator<Item = &'a Field> {
        self.fields.iter().filter(|alias| match alias.role {
            Role::Former { of, .. } | Role::WriteOnly { of, .. } => of == field.name,
            Role::Primary => false,
        })
    }

    /// Gives `to` the value that `from` has for a field, under each of its names.
    pub(crate) fn copy(&self, name: &str, from: &Value, to: &mut Value) {
        let Some(field) = self.field(name) else { return };
        for field in self.aliases(field).chain([field]) {
            let version = if let Role::WriteOnly { version, .. } = field.role { Some(version) } else { None };
            version.into_iter().chain([field.name]).for_each(|name| to.set(name, from.get(name).clone()));
        }
    }

    /// The position among `others` of the item that `item`, at `index`, stands for.
    pub(crate) fn position(&self, item: &Value, index: usize, others: &[Value]) -> Option<usize> {
        if self.key.iter().all(|name| item.get(name).is_blank()) {
            return (index < others.len()).then_some(index);
        }
        let same =
            |other: &Value, name: &str| self.field(name).is_some_and(|key| key.same(item.get(name), other.get(name)));
        others.iter().position(|other| self.key.iter().all(|name| same(other, name)))
    }

    pub(crate) fn counterpart<'a>(&self, item: &Value, index: usize, others: &'a [Value]) -> Option<&'a Value> {
        others.get(self.position(item, index, others)?)
    }

    /// Whether these items say no more than none at all.
    pub(crate) fn is_idle(&self, items: &[Value]) -> bool {
        let idle = |field: &Field, value: &Value| {
            value.is_blank() || (field.default.is_null() && value.is_zero()) || field.same(value, &field.default)
        };
        let configurable = || self.primary().filter(|field| field.presence != Presence::ReadOnly);
        items.iter().all(|item| self.idle_is_absent && configurable().all(|field| idle(field, item.get(field.name))))
    }

    /// Items in the shape that Terraform holds this block in.
    pub(crate) fn holding(&self, items: Vec<Value>) -> Value {
        match self.nesting {
            Nesting::Single => items.into_iter().next().unwrap_or_default(),
            Nesting::List | Nesting::Set => Value::List(items),
        }
    }

    pub(crate) fn item_path(&self, block: &Path, item: &Value, index: usize) -> Path {
        self.path_by_key(block, self.key_of(item), index)
    }

    pub(crate) fn key_of<'a>(&self, item: &'a Value) -> Option<&'a Value> {
        self.key.first().map(|name| item.get(name))
    }

    pub(crate) fn path_by_key(&self, block: &Path, key: Option<&Value>, index: usize) -> Path {
        let in_list = self.nesting == Nesting::List;
        if self.nesting == Nesting::Single {
            return block.clone();
        }
        if !self.repeated {
            return block.then(Step::Only { addressable: in_list });
        }
        let label = match key {
            Some(Value::Text(text)) => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ if in_list => return block.then(Step::Index(index)),
            _ => return block.then(Step::Only { addressable: false }),
        };
        block.then(Step::Key { label, index: in_list.then_some(index) })
    }
}
