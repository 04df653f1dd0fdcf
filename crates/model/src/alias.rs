//! Second ways to give a field: its 4.x name, and its write-only form.

use crate::effect::Effect;
use crate::field::{Field, Kind, Presence, Resent, Role, number};
use crate::formats::POSITIVE;
use crate::value::Value;

impl Field {
    /// This field under its 5.x name, and beside it the 4.x one.
    pub(crate) fn formerly(self, name: &'static str) -> [Field; 2] {
        let old = Field { name, ..self.clone() };
        self.formerly_as(old, Value::clone, Value::clone)
    }

    pub(crate) fn formerly_as(
        self,
        old: Field,
        to_new: fn(&Value) -> Value,
        to_old: fn(&Value) -> Value,
    ) -> [Field; 2] {
        let presence = if self.presence == Presence::Kept { Presence::Kept } else { Presence::Optional };
        let role = Role::Former { of: self.name, to_new, to_old };
        [self.beyond_azurerm(), Field { role, presence, wire: None, default: Value::Null, ..old }]
    }

    /// This secret, its write-only form, and the number that says when that changed. See [`Role::WriteOnly`].
    pub(crate) fn or_write_only(self, name: &'static str, version: &'static str, resent: Resent) -> [Field; 3] {
        let mut write_only = Field::new(name, self.doc, Kind::Text).format(self.format).sensitive().beyond_azurerm();
        write_only.role = Role::WriteOnly { of: self.name, version, resent };
        [self, write_only, version_of_write_only(version)]
    }
}

pub(crate) fn version_of_write_only(name: &'static str) -> Field {
    number(name, "Change this number to send the write-only value again.")
        .format(POSITIVE)
        .effect(Effect::InPlace)
        .one_way()
        .beyond_azurerm()
}

pub(crate) fn inverted(flag: &Value) -> Value {
    match flag {
        Value::Bool(flag) => Value::Bool(!flag),
        other => other.clone(),
    }
}
