//! Terraform's values on the wire.

use rmp::encode as put;
use serde::Deserialize;
use vmss_model::{Value, whole};

/// Our deepest schema has 9 levels.
const MAX_DEPTH: usize = 32;

pub fn decode(bytes: &[u8]) -> Result<Value, String> {
    if bytes.is_empty() {
        return Ok(Value::Null);
    }
    let mut reader = rmp_serde::Deserializer::from_read_ref(bytes);
    reader.set_max_depth(MAX_DEPTH);
    let value = Value::deserialize(&mut reader).map_err(|error| error.to_string())?;
    match Value::deserialize(&mut reader) {
        Err(rmp_serde::decode::Error::InvalidMarkerRead(_)) => Ok(value),
        _ => Err("more bytes follow the value".into()),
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
