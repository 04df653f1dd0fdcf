//! Reading and writing ARM JSON by path, whatever shape is already there.

use serde_json::{Map, Value as Json};

pub fn get<'a>(json: &'a Json, path: &[&str]) -> &'a Json {
    path.iter().fold(json, |json, name| &json[*name])
}

/// The member at a dotted path, or null.
pub fn at<'a>(json: &'a Json, path: &str) -> &'a Json {
    path.split(['.']).fold(json, |json, name| &json[name])
}

/// The items of the array at a dotted path; none if it is anything else.
pub fn items<'a>(json: &'a Json, path: &str) -> &'a [Json] {
    at(json, path).as_array().map_or(&[], Vec::as_slice)
}

pub fn text<'a>(json: &'a Json, path: &str) -> &'a str {
    at(json, path).as_str().unwrap_or("")
}

/// The slot at a path, made if need be.
pub fn slot<'a, 'p>(json: &'a mut Json, path: impl IntoIterator<Item = &'p str>) -> &'a mut Json {
    path.into_iter().fold(json, |json, name| {
        if !json.is_object() {
            *json = Json::Object(Map::new());
        }
        &mut json[name]
    })
}

pub fn set(json: &mut Json, path: &str, value: impl Into<Json>) {
    *slot(json, path.split('.')) = value.into();
}

/// Adds to a slot that several fields share. One field's null never erases another's value.
pub fn combine(slot: &mut Json, value: Json) {
    match (slot, value) {
        (Json::Object(present), Json::Object(added)) => {
            for (name, value) in added {
                combine(present.entry(name).or_insert(Json::Null), value);
            }
        }
        (_, Json::Null) => {}
        (slot, value) => *slot = value,
    }
}

/// Takes out the members at a dotted path, looking into every item of an array on the way.
pub fn remove(json: &mut Json, path: &str) -> Vec<Json> {
    match (json, path.split_once('.')) {
        (Json::Array(items), _) => items.iter_mut().flat_map(|item| remove(item, path)).collect(),
        (Json::Object(members), None) => members.remove(path).into_iter().collect(),
        (Json::Object(members), Some((name, rest))) => {
            members.get_mut(name).map_or_else(Vec::new, |inner| remove(inner, rest))
        }
        _ => Vec::new(),
    }
}
