//! Terraform's values on the wire.

use rmp::encode as put;
use rmpv::ValueRef;
use vmss_model::{Value, whole};

/// Our deepest schema has 9 levels, and the reader counts each twice.
const MAX_DEPTH: usize = 64;

pub fn decode(mut bytes: &[u8]) -> Result<Value, String> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    let wire = rmpv::decode::read_value_ref_with_max_depth(&mut bytes, MAX_DEPTH).map_err(|error| error.to_string())?;
    if bytes.is_empty() { convert(wire) } else { Err("more bytes follow the value".into()) }
}

fn convert(wire: ValueRef) -> Result<Value, String> {
    Ok(match wire {
        ValueRef::Nil => Value::Null,
        // Whatever an extension says about an unknown, such as a prefix, is a promise we do not need.
        ValueRef::Ext(..) => Value::Unknown,
        ValueRef::Boolean(flag) => Value::Bool(flag),
        ValueRef::Integer(number) => number.as_f64().map_or(Value::Null, Value::Number),
        ValueRef::F32(number) => Value::Number(number.into()),
        ValueRef::F64(number) => Value::Number(number),
        ValueRef::String(_) => text(wire)?.into(),
        ValueRef::Array(items) => Value::List(items.into_iter().map(convert).collect::<Result<_, _>>()?),
        ValueRef::Map(members) => Value::Map(
            members
                .into_iter()
                .map(|(key, value)| Ok((text(key)?.into(), convert(value)?)))
                .collect::<Result<_, String>>()?,
        ),
        ValueRef::Binary(_) => return Err("no attribute of ours is binary".into()),
    })
}

fn text(wire: ValueRef<'_>) -> Result<&str, &'static str> {
    match wire {
        ValueRef::String(text) => text.into_str().ok_or("a string is not UTF-8"),
        _ => Err("a key is not a string"),
    }
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = put::ByteBuf::with_capacity(4096);
    write(&mut bytes, value);
    bytes.into_vec()
}

/// Writing to memory cannot fail.
fn write(bytes: &mut put::ByteBuf, value: &Value) {
    const UNKNOWN: [u8; 3] = [0xd4, 0, 0];
    match value {
        Value::Null => _ = put::write_nil(bytes),
        Value::Unknown | Value::Computed => bytes.as_mut_vec().extend(UNKNOWN),
        Value::Bool(flag) => _ = put::write_bool(bytes, *flag),
        Value::Number(number) => match whole(*number) {
            Some(number) => _ = put::write_sint(bytes, number),
            // As digits, 0.05 is the configuration's 0.05. As a binary float it would differ from it.
            None => _ = put::write_str(bytes, &number.to_string()),
        },
        Value::Text(text) => _ = put::write_str(bytes, text),
        Value::List(items) => {
            _ = put::write_array_len(bytes, items.len() as u32);
            items.iter().for_each(|item| write(bytes, item));
        }
        Value::Map(members) => {
            _ = put::write_map_len(bytes, members.len() as u32);
            for (name, member) in members {
                _ = put::write_str(bytes, name);
                write(bytes, member);
            }
        }
    }
}
