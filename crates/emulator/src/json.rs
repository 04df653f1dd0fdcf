//! Reading and editing ARM documents by dotted path, whatever shape a client gave them.

use serde_json::{Map, Value};

/// Paths are member names joined by dots. Nothing here can panic: a missing member reads as null,
/// and writing through something that is not an object replaces it.
pub(crate) trait Json {
    fn at(&self, path: &str) -> &Value;
    fn at_mut(&mut self, path: &str) -> Option<&mut Value>;
    fn set(&mut self, path: &str, value: impl Into<Value>);
    fn unset(&mut self, path: &str) -> Option<Value>;

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    /// The text at `path`, unless it is empty.
    fn text(&self, path: &str) -> Option<&str> {
        self.at(path).as_str().filter(|text| !text.is_empty())
    }

    /// Whether the text at `path` is `expected`, ignoring case.
    fn is(&self, path: &str, expected: &str) -> bool {
        self.text(path).is_some_and(|text| text.eq_ignore_ascii_case(expected))
    }

    fn is_true(&self, path: &str) -> bool {
        self.at(path) == true
    }

    fn integer(&self, path: &str) -> Option<i64> {
        self.at(path).as_i64()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, path: &str) -> Vec<&str> {
        self.items(path).iter().filter_map(Value::as_str).collect()
    }

    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        self.at_mut(path).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    fn set_default(&mut self, path: &str, value: impl Into<Value>) {
        if !self.has(path) {
            self.set(path, value);
        }
    }

    /// Copies a member of `source`, if it is there.
    fn copy(&mut self, path: &str, source: &Value, source_path: &str) {
        if source.has(source_path) {
            self.set(path, source.at(source_path).clone());
        }
    }
}

/// For paths this short, testing each character is quicker than the search that `split('.')` starts.
fn members(path: &str) -> impl Iterator<Item = &str> {
    path.split(['.'])
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        members(path)
            .fold(self, |value, member| value.as_object().and_then(|all| all.get(member)).unwrap_or(&Value::Null))
    }

    fn at_mut(&mut self, path: &str) -> Option<&mut Value> {
        members(path).try_fold(self, |value, member| value.get_mut(member))
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        let place = members(path).fold(self, |parent, member| {
            if !parent.is_object() {
                *parent = Value::Object(Map::new());
            }
            &mut parent[member]
        });
        *place = value.into();
    }

    fn unset(&mut self, path: &str) -> Option<Value> {
        let (parent, member) = match path.rsplit_once('.') {
            Some((parent, member)) => (self.at_mut(parent)?, member),
            None => (self, path),
        };
        parent.as_object_mut()?.remove(member)
    }
}

/// ARM's PATCH: objects merge, `null` removes a member, and anything else is replaced whole.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        return *target = patch.clone();
    };
    // An empty object in place of a reference clears it, which is how a VM leaves its set.
    if !target.is_object() || (changes.is_empty() && target.has("id")) {
        *target = Value::Object(Map::new());
    }
    if let Value::Object(members) = target {
        for (name, change) in changes {
            if change.is_null() {
                members.remove(name);
            } else {
                merge(members.entry(name).or_insert(Value::Null), change);
            }
        }
    }
}

/// Gives `target` every member of `defaults` that it lacks, at any depth.
pub(crate) fn fill(target: &mut Value, defaults: Value) {
    match (target, defaults) {
        (target @ Value::Null, defaults) => *target = defaults,
        (Value::Object(members), Value::Object(defaults)) => {
            for (name, default) in defaults {
                fill(members.entry(name).or_insert(Value::Null), default);
            }
        }
        _ => {}
    }
}

/// Equality as Azure sees names and ids: text ignores case.
pub(crate) fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::String(left), Value::String(right)) => left.eq_ignore_ascii_case(right),
        _ => left == right,
    }
}
