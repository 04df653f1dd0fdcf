//! One argument, attribute or block, declared once: its type, format, effect and place in ARM JSON.

use compact_str::CompactString;
use serde_json::Value as Json;

use crate::block::Block;
use crate::codec::{Codec, REFERENCE};
use crate::effect::{Conditional, Effect, Transition};
use crate::format::Format;
use crate::value::{NULL, Value};

#[derive(Clone)]
pub struct Field {
    pub name: &'static str,
    pub doc: &'static str,
    pub kind: Kind,
    pub presence: Presence,
    pub format: Format,
    pub default: Value,
    pub role: Role,
    /// Whether azurerm 4.74 has it under this name.
    pub in_azurerm: bool,
    pub sensitive: bool,
    /// Azure never returns it, so state is its only record.
    pub secret: bool,
    /// Its path in ARM JSON, from the enclosing block. Without one it stays in Terraform.
    pub wire: Option<Vec<&'static str>>,
    /// Without one, the enclosing block's.
    pub effect: Option<Effect>,
    pub(crate) conditional: Option<Conditional>,
    pub(crate) codec: Option<Codec>,
    pub(crate) unset_as: Value,
    pub(crate) clearing: Clearing,
    pub(crate) lost_by_azurerm: bool,
    pub(crate) one_way: bool,
    pub(crate) literal: bool,
    pub(crate) leniency: Leniency,
}

/// Which differences of spelling azurerm overlooks in a field.
#[derive(Clone, Copy)]
pub(crate) enum Leniency {
    None,
    Case,
    /// Blanks and line ends.
    Layout,
    /// All that we overlook. For a block, that it is left out.
    Any,
}

impl Leniency {
    pub fn apply(self, text: &str) -> String {
        match self {
            Leniency::None => text.to_owned(),
            Leniency::Case => text.to_lowercase(),
            Leniency::Layout => text.split_whitespace().collect(),
            Leniency::Any => String::new(),
        }
    }
}

#[derive(Clone)]
pub enum Kind {
    Text,
    Bool,
    Number,
    TextList,
    TextSet,
    TextMap,
    /// Only ever computed.
    NumberList,
    Block(Box<Block>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    Optional,
    /// Optional, and leaving it out keeps what Azure has.
    Kept,
    ReadOnly,
}

/// A field is either the thing itself or another way to give its sibling `of`.
#[derive(Clone, Copy)]
pub enum Role {
    Primary,
    /// The 4.x spelling. State holds both.
    Former {
        of: &'static str,
        to_new: fn(&Value) -> Value,
        to_old: fn(&Value) -> Value,
    },
    /// Never stored; a change of the sibling `version` says that it changed.
    WriteOnly {
        of: &'static str,
        version: &'static str,
        resent: Resent,
    },
}

/// Whether a write-only value also goes along with other changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resent {
    /// An ephemeral value may differ in every run.
    Never,
    /// An extension is written whole, and Azure is not known to keep protected settings that are left out.
    WithItsExtension,
}

/// What Azure is sent when the field is removed.
#[derive(Clone)]
pub(crate) enum Clearing {
    /// `false`, `[]` or null, by type.
    Empty,
    As(Json),
    /// Azure has no way to be without it.
    Never,
}

macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {$(
        pub fn $name(name: &'static str, doc: &'static str) -> Field {
            Field::new(name, doc, Kind::$kind)
        }
    )*};
}
constructors!(text: Text, flag: Bool, number: Number, text_list: TextList, text_set: TextSet, text_map: TextMap);

pub fn one_of(name: &'static str, doc: &'static str, allowed: &'static [&'static str]) -> Field {
    text(name, doc).format(Format::OneOf(allowed))
}

/// The id of another resource, of the given type.
pub(crate) fn reference(name: &'static str, doc: &'static str, kind: &'static str) -> Field {
    text(name, doc).format(Format::Id(kind)).via(REFERENCE)
}

/// Places fields under a JSON prefix that has no Terraform block.
pub(crate) fn under(prefix: &'static str, fields: impl IntoIterator<Item = Field>) -> Vec<Field> {
    let place = |mut field: Field| {
        field.wire = field.wire.map(|path| prefix.split('.').chain(path).collect());
        field
    };
    fields.into_iter().map(place).collect()
}

/// Gives an effect to those of the fields that have none of their own.
pub(crate) fn with_effect(effect: Effect, fields: impl IntoIterator<Item = Field>) -> Vec<Field> {
    fields.into_iter().map(|field| Field { effect: field.effect.or(Some(effect)), ..field }).collect()
}

impl Field {
    pub(crate) fn new(name: &'static str, doc: &'static str, kind: Kind) -> Field {
        Field {
            name,
            doc,
            kind,
            presence: Presence::Optional,
            format: Format::Any,
            default: Value::Null,
            role: Role::Primary,
            in_azurerm: true,
            sensitive: false,
            secret: false,
            wire: None,
            effect: None,
            conditional: None,
            codec: None,
            unset_as: Value::Null,
            clearing: Clearing::Empty,
            lost_by_azurerm: false,
            one_way: false,
            literal: false,
            leniency: Leniency::None,
        }
    }

    pub fn required(self) -> Field {
        Field { presence: Presence::Required, ..self }
    }

    pub(crate) fn kept(self) -> Field {
        let leniency = if self.block().is_some() { Leniency::Any } else { self.leniency };
        Field { presence: Presence::Kept, leniency, ..self }
    }

    pub(crate) fn read_only(self) -> Field {
        Field { presence: Presence::ReadOnly, ..self }
    }

    /// Read-only, with all that it holds.
    pub(crate) fn computed(mut self) -> Field {
        match &mut self.kind {
            Kind::Block(block) => block.fields = block.fields.drain(..).map(Field::computed).collect(),
            Kind::TextSet => self.kind = Kind::TextList,
            _ => {}
        }
        self.read_only()
    }

    pub fn format(self, format: Format) -> Field {
        Field { format, ..self }
    }

    /// For a kept field, the value at creation.
    pub(crate) fn default(self, value: impl Into<Value>) -> Field {
        Field { default: value.into(), ..self }
    }

    /// A value that means "none": it is not sent, except to take the place of another.
    pub(crate) fn unset_as(self, value: impl Into<Value>) -> Field {
        let unset_as = value.into();
        Field { clearing: Clearing::As(unset_as.to_json()), unset_as, ..self }
    }

    /// Defaults to false, which is not sent.
    pub(crate) fn off_unless_set(self) -> Field {
        self.default(false).unset_as(false)
    }

    pub(crate) fn beyond_azurerm(self) -> Field {
        Field { in_azurerm: false, ..self }
    }

    pub fn sensitive(self) -> Field {
        Field { sensitive: true, ..self }
    }

    pub(crate) fn secret(self) -> Field {
        Field { secret: true, sensitive: true, ..self }
    }

    /// azurerm can leave this secret out of a state even though Azure has one.
    pub(crate) fn lost_by_azurerm(self) -> Field {
        Field { lost_by_azurerm: true, ..self }
    }

    /// azurerm, too, takes it in any letter case. A test holds this to the real one.
    pub(crate) fn caseless_in_azurerm(self) -> Field {
        Field { leniency: Leniency::Case, ..self }
    }

    /// azurerm overlooks every difference in it that we do.
    pub(crate) fn loose_in_azurerm(self) -> Field {
        Field { leniency: Leniency::Any, ..self }
    }

    /// azurerm does not keep this block when it is left out, as we do.
    pub(crate) fn missed_by_azurerm(self) -> Field {
        Field { leniency: Leniency::None, ..self }
    }

    /// azurerm, too, overlooks its blanks and line ends.
    pub(crate) fn reflowed_by_azurerm(self) -> Field {
        Field { leniency: Leniency::Layout, ..self }
    }

    /// A rollback leaves it as it is.
    pub(crate) fn one_way(self) -> Field {
        Field { one_way: true, ..self }
    }

    /// A 0, or an empty item of a list, counts as written. In azurerm's arguments each is a way to say "none".
    pub(crate) fn literal(self) -> Field {
        Field { literal: true, ..self }
    }

    /// `""` is the enclosing block's own JSON object.
    pub(crate) fn at(self, path: &'static str) -> Field {
        Field { wire: Some(path.split('.').filter(|name| !name.is_empty()).collect()), ..self }
    }

    pub(crate) fn via(self, codec: Codec) -> Field {
        Field { codec: Some(codec), ..self }
    }

    pub(crate) fn cleared_as(self, wire: impl Into<Json>) -> Field {
        Field { clearing: Clearing::As(wire.into()), ..self }
    }

    pub(crate) fn never_cleared(self) -> Field {
        Field { clearing: Clearing::Never, ..self }
    }

    pub(crate) fn effect(self, effect: Effect) -> Field {
        Field { effect: Some(effect), ..self }
    }

    pub(crate) fn replaces(self) -> Field {
        self.effect(Effect::Replace)
    }

    /// On a block, this decides only the adding and removing of items.
    pub(crate) fn effect_by(self, doc: &'static str, decide: fn(&Transition) -> Effect) -> Field {
        Field { conditional: Some(Conditional { doc, decide }), ..self }
    }

    /// For a field whose effect depends on the change, the sentence that says how.
    pub fn effect_doc(&self) -> Option<&'static str> {
        self.conditional.map(|conditional| conditional.doc)
    }

    pub fn block(&self) -> Option<&Block> {
        match &self.kind {
            Kind::Block(block) => Some(block),
            _ => None,
        }
    }

    pub fn is_primary(&self) -> bool {
        matches!(self.role, Role::Primary)
    }

    /// What an attribute's value amounts to: its default if blank, and null for every way of saying "none".
    pub(crate) fn meaning<'a>(&'a self, value: &'a Value) -> &'a Value {
        if self.literal && (value.number().is_some() || !value.items().is_empty()) {
            return value;
        }
        let value = if value.is_blank() && self.presence != Presence::Kept { &self.default } else { value };
        let zero_is_none = self.presence == Presence::Optional && self.default.is_null();
        let none = value.is_blank() || *value == self.unset_as || (zero_is_none && value.is_zero());
        if none { &NULL } else { value }
    }

    /// Whether two values of an attribute are equal but for spelling. An unknown equals nothing.
    pub(crate) fn same(&self, a: &Value, b: &Value) -> bool {
        let (a, b) = (self.meaning(a), self.meaning(b));
        if a.has_unknown() || b.has_unknown() {
            return false;
        }
        let keys = |value: &Value| {
            let texts = value.items().iter().map(Value::text).filter(|text| self.literal || !text.is_empty());
            let mut keys: Vec<String> = texts.map(|text| self.format.key(text).into_owned()).collect();
            if matches!(self.kind, Kind::TextSet) {
                keys.sort();
                keys.dedup();
            }
            keys
        };
        a == b
            || match self.kind {
                Kind::Text => self.format.same(a.text(), b.text()),
                Kind::TextList | Kind::TextSet => keys(a) == keys(b),
                Kind::TextMap => entries(a).eq(entries(b)),
                // A required flag has no default to stand in when Azure leaves out a false one.
                Kind::Bool => self.presence == Presence::Required && a.is_true() == b.is_true(),
                Kind::Number | Kind::NumberList | Kind::Block(_) => false,
            }
    }
}

/// A map's entries, without those that a module set to null.
pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (&CompactString, &Value)> {
    let members = if let Value::Map(members) = map { Some(members) } else { None };
    members.into_iter().flatten().filter(|(_, value)| !value.is_null())
}
