//! ARM resource ids, and the GUIDs and digests that the emulator derives.

use std::fmt;

use ring::digest::{SHA256, digest as hash};
use serde::{Deserialize, Serialize};

/// The path of a resource or of a collection, as it was spelled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Id(String);

impl Id {
    pub fn new(path: &str) -> Self {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        Self(segments.flat_map(|segment| ["/", segment]).collect())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The spelling under which it is stored: ARM ignores case.
    pub fn key(&self) -> String {
        self.0.to_lowercase()
    }

    pub fn segments(&self) -> Vec<&str> {
        self.0.split('/').skip(1).collect()
    }

    /// Segments come in pairs, so `(collection, name)` from the subscription down.
    fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut segments = self.0.split('/').skip(1);
        std::iter::from_fn(move || Some((segments.next()?, segments.next().unwrap_or_default())))
    }

    pub fn is_collection(&self) -> bool {
        self.0.matches('/').count() % 2 == 1
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The name that follows `collection`, such as the group's after `resourceGroups`.
    pub fn name_in(&self, collection: &str) -> Option<&str> {
        self.pairs()
            .find(|(found, name)| found.eq_ignore_ascii_case(collection) && !name.is_empty())
            .map(|(_, name)| name)
    }

    pub fn subscription(&self) -> &str {
        self.name_in("subscriptions").unwrap_or_default()
    }

    pub fn group(&self) -> Option<Self> {
        let (subscription, group) = (self.subscription(), self.name_in("resourceGroups")?);
        Some(Self(["/subscriptions/", subscription, "/resourceGroups/", group].concat()))
    }

    /// The spelling of ids in some of Azure's lists.
    pub fn with_group_in_upper_case(&self) -> Self {
        let segments = self.0.split('/').enumerate();
        let spelled = segments.map(|(place, segment)| if place == 4 { segment.to_uppercase() } else { segment.into() });
        Self(spelled.collect::<Vec<_>>().join("/"))
    }

    /// For example `Microsoft.Network/virtualNetworks/subnets`.
    pub fn type_name(&self) -> String {
        let mut name = String::from("Microsoft.Resources");
        for (collection, member) in self.pairs().skip(1) {
            if collection.eq_ignore_ascii_case("providers") {
                name = member.to_owned();
            } else {
                name.extend(["/", collection]);
            }
        }
        name
    }

    pub fn has_type(&self, type_name: &str) -> bool {
        self.type_name().eq_ignore_ascii_case(type_name)
    }

    /// The path less its last segment.
    pub fn pop(&self) -> Self {
        Self(self.0.rsplit_once('/').unwrap_or_default().0.to_owned())
    }

    /// The resource, group or subscription that holds this resource or collection.
    pub fn parent(&self) -> Self {
        let above = if self.is_collection() { self.pop() } else { self.pop().pop() };
        let namespace = above.pop();
        if namespace.name().eq_ignore_ascii_case("providers") { namespace.pop() } else { above }
    }

    /// Whether it sits directly in a resource group.
    pub fn is_top_level(&self) -> bool {
        self.0.matches('/').count() == 8 && self.group().is_some()
    }

    /// The top-level resource that this is, or is a part of.
    pub fn top_level(&self) -> Self {
        Self(self.0.split('/').take(9).collect::<Vec<_>>().join("/"))
    }

    pub fn child(&self, collection: &str, name: impl fmt::Display) -> Self {
        Self(format!("{self}/{collection}/{name}"))
    }

    /// Another top-level resource in the same group.
    pub fn sibling(&self, type_name: &str, name: impl fmt::Display) -> Self {
        let group = self.group().unwrap_or_else(|| self.clone());
        Self([group.as_str(), "/providers/", type_name, "/", &name.to_string()].concat())
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl From<&Id> for serde_json::Value {
    fn from(id: &Id) -> Self {
        id.as_str().into()
    }
}

/// Whether the resource with `key` is the one with `ancestor`, or lies beneath it.
pub(crate) fn is_within(key: &str, ancestor: &str) -> bool {
    key.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A GUID that is always the same for the same seed, so that it need not be stored.
pub(crate) fn guid(seed: impl fmt::Display) -> String {
    let hashed = hash(&SHA256, seed.to_string().as_bytes());
    let bytes = hashed.as_ref().first_chunk().copied().unwrap_or_default();
    uuid::Builder::from_random_bytes(bytes).into_uuid().to_string()
}

/// What the emulator shows in place of a secret: its SHA-256, in hexadecimal.
pub fn digest(secret: &str) -> String {
    let hashed = hash(&SHA256, secret.as_bytes());
    hashed.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
