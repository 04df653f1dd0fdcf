//! Fits a value from outside to a table: every attribute present, each of its declared type.

use crate::block::{Block, Nesting};
use crate::field::{Field, Kind, Presence, Role};
use crate::value::Value;

impl Block {
    /// Members that the table lacks are dropped. The error names the attribute that has the wrong type.
    pub fn conform(&self, value: Value) -> Result<Value, String> {
        let mut given = match value {
            Value::Map(members) => members,
            Value::Null | Value::Unknown => return Ok(value),
            _ => return Err("the value is not an object".into()),
        };
        for field in &self.fields {
            let wrong = |why| format!("in {}, {why}", field.name);
            match given.get_mut(field.name) {
                Some(slot) => *slot = conform(field, std::mem::take(slot)).map_err(wrong)?,
                None => drop(given.insert(field.name.into(), conform(field, Value::Null).map_err(wrong)?)),
            }
        }
        if given.len() > self.fields.len() {
            given.retain(|name, _| self.field(name).is_some());
        }
        Ok(Value::Map(given))
    }

    /// Completes a state that has only the 4.x or only the 5.x name of a field.
    pub(crate) fn fill_aliases(&self, item: &mut Value) {
        for field in &self.fields {
            if let Role::Former { of, to_new, to_old } = field.role {
                match (item.get(of), item.get(field.name)) {
                    (new, old) if new.is_blank() && !old.is_blank() => item.set(of, to_new(old)),
                    (new, Value::Null) => item.set(field.name, to_old(new)),
                    _ => {}
                }
            } else if let Some(block) = field.block() {
                item.items_of(field.name).iter_mut().for_each(|inner| block.fill_aliases(inner));
            }
        }
    }
}

fn conform(field: &Field, value: Value) -> Result<Value, String> {
    Ok(match (&field.kind, value) {
        (Kind::Block(block), value) if block.nesting == Nesting::Single => block.conform(value)?,
        (Kind::Block(_), Value::Null) if field.presence != Presence::ReadOnly => Value::List(Vec::new()),
        (Kind::Block(block), Value::List(items)) => {
            items.into_iter().map(|item| block.conform(item)).collect::<Result<_, _>>()?
        }
        (Kind::TextList | Kind::TextSet, Value::List(items)) => {
            items.into_iter().map(text).collect::<Result<_, _>>()?
        }
        (Kind::TextMap, Value::Map(members)) => {
            let members = members.into_iter().map(|(name, value)| Ok((name, text(value)?)));
            Value::Map(members.collect::<Result<_, String>>()?)
        }
        (Kind::Text, value) => text(value)?,
        // Terraform sends a number as text when no binary float is exactly that number.
        (Kind::Number, Value::Text(digits)) => Value::Number(
            digits.parse().ok().filter(|n: &f64| n.is_finite()).ok_or("the value is not a finite number")?,
        ),
        (Kind::Number, value @ Value::Number(_)) | (Kind::Bool, value @ Value::Bool(_)) => value,
        (_, value @ (Value::Null | Value::Unknown)) => value,
        _ => return Err("the value has the wrong type".into()),
    })
}

fn text(value: Value) -> Result<Value, String> {
    match value {
        Value::Bool(_) | Value::Number(_) => Ok(Value::Text(value.to_json().to_string())),
        Value::List(_) | Value::Map(_) => Err("the value is not a string".into()),
        text => Ok(text),
    }
}
