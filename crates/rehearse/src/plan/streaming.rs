//! Reading one large JSON array an item at a time.

use std::fmt;

use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// Hands each item of an array to a function, which stops the reading by returning false.
pub struct Each<'a, T>(pub &'a mut dyn FnMut(T) -> bool);

impl<'de, T: DeserializeOwned> DeserializeSeed<'de> for Each<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: DeserializeOwned> Visitor<'de> for Each<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !self.0(item) {
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

/// An object that is read a member at a time, so that what one says can have the next skipped.
pub trait Members {
    /// Reads the value of `name` and returns true, or returns false to have it skipped.
    fn read<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<bool, A::Error>;
}

pub struct Object<'a, T>(pub &'a mut T);

impl<'de, T: Members> Visitor<'de> for Object<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if !self.0.read(&name, &mut map)? {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Makes [`Members`] an item of [`Each`].
pub struct Item<T>(pub T);

impl<'de, T: Members + Default> serde::Deserialize<'de> for Item<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut item = T::default();
        deserializer.deserialize_map(Object(&mut item))?;
        Ok(Item(item))
    }
}

/// The parser's own words can quote a value, which may be a secret.
pub fn complaint(error: &serde_json::Error) -> String {
    let what = match error.classify() {
        serde_json::error::Category::Eof => "it ends early",
        serde_json::error::Category::Data => "its JSON has another shape",
        _ => "it is neither an archive nor valid JSON",
    };
    format!("{what} (line {}, column {})", error.line(), error.column())
}
