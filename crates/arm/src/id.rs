//! Resource ids: checked once, compared without case, and unable to change a request's path.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Azure's longest ids are a few hundred bytes.
const MAX_BYTES: usize = 2048;
const SHAPE: &str = "/subscriptions/{id}/resourceGroups/{group}/providers/{namespace}/{type}/{name}";

/// The id of a resource in a resource group, or of one of its descendants.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ResourceId {
    subscription: String,
    resource_group: String,
    namespace: String,
    /// Type and name at each level above this one, outermost first.
    ancestors: Vec<(String, String)>,
    kind: String,
    name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct IdError(String);

impl ResourceId {
    /// `resource_type` is, for example, `Microsoft.Compute/virtualMachineScaleSets`.
    pub fn new(subscription: &str, resource_group: &str, resource_type: &str, name: &str) -> Result<Self, IdError> {
        let (namespace, kind) = resource_type.split_once('/').unwrap_or((resource_type, ""));
        Ok(Self {
            subscription: segment("subscription id", subscription)?,
            resource_group: segment("resource group name", resource_group)?,
            namespace: segment("provider namespace", namespace)?,
            ancestors: Vec::new(),
            kind: segment("resource type", kind)?,
            name: segment("name", name)?,
        })
    }

    /// Accepts any letter case, surrounding white space and a final slash.
    pub fn parse(text: &str) -> Result<Self, IdError> {
        if text.len() > MAX_BYTES {
            return Err(IdError(format!("A resource id has at most {MAX_BYTES} bytes.")));
        }
        let malformed = || IdError(format!("{text:?} is not a resource id. Expected {SHAPE}."));
        let path = text.trim().strip_prefix('/').ok_or_else(malformed)?;
        let parts: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
        let (pairs, []) = parts.as_chunks::<2>() else {
            return Err(malformed());
        };
        let [[a, subscription], [b, group], [c, namespace], [kind, name], children @ ..] = pairs else {
            return Err(malformed());
        };
        let keywords = [(a, "subscriptions"), (b, "resourceGroups"), (c, "providers")];
        if !keywords.iter().all(|(given, word)| given.eq_ignore_ascii_case(word)) {
            return Err(malformed());
        }
        let top = Self::new(subscription, group, &format!("{namespace}/{kind}"), name)?;
        children.iter().try_fold(top, |id, [kind, name]| id.child(kind, name))
    }

    /// For example `set.child("extensions", "health")`.
    pub fn child(&self, kind: &str, name: &str) -> Result<Self, IdError> {
        let mut child = self.clone();
        child.ancestors.push((self.kind.clone(), self.name.clone()));
        child.kind = segment("resource type", kind)?;
        child.name = segment("name", name)?;
        Ok(child)
    }

    /// `None` for a resource directly in its group.
    pub fn parent(&self) -> Option<Self> {
        let mut parent = self.clone();
        (parent.kind, parent.name) = parent.ancestors.pop()?;
        Some(parent)
    }

    pub fn subscription(&self) -> &str {
        &self.subscription
    }

    pub fn resource_group(&self) -> &str {
        &self.resource_group
    }

    /// The last name in the id.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is, say, a `Microsoft.Compute/virtualMachineScaleSets/extensions`.
    pub fn is_a(&self, resource_type: &str) -> bool {
        self.resource_type().to_lowercase() == resource_type.to_lowercase()
    }

    pub fn resource_type(&self) -> String {
        let ancestors = self.ancestors.iter().map(|(kind, _)| kind.as_str());
        [self.namespace.as_str()].into_iter().chain(ancestors).chain([self.kind.as_str()]).collect::<Vec<_>>().join("/")
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &str> {
        let scope = ["subscriptions", &self.subscription, "resourceGroups", &self.resource_group];
        let ancestors = self.ancestors.iter().flat_map(|(kind, name)| [kind.as_str(), name]);
        scope.into_iter().chain(["providers", &self.namespace]).chain(ancestors).chain([self.kind.as_str(), &self.name])
    }

    fn folded(&self) -> impl Iterator<Item = String> {
        self.segments().map(str::to_lowercase)
    }
}

pub(crate) fn segment(what: &str, text: &str) -> Result<String, IdError> {
    let reserved = |c: char| matches!(c, '/' | '\\' | '?' | '#' | '%') || c.is_control();
    if text.len() > MAX_BYTES {
        Err(IdError(format!("The {what} is longer than {MAX_BYTES} bytes.")))
    } else if text.trim().is_empty() {
        Err(IdError(format!("The {what} is empty.")))
    } else if text.contains(reserved) || matches!(text.trim(), "." | "..") {
        Err(IdError(format!(
            "The {what} {text:?} cannot be part of a resource id: it must not be \".\" or \"..\", \
             or contain /, \\, ?, #, % or a control character."
        )))
    } else {
        Ok(text.to_owned())
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.segments().try_for_each(|segment| write!(f, "/{segment}"))
    }
}

impl FromStr for ResourceId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        Self::parse(text)
    }
}

impl TryFrom<String> for ResourceId {
    type Error = IdError;

    fn try_from(text: String) -> Result<Self, IdError> {
        Self::parse(&text)
    }
}

impl From<ResourceId> for String {
    fn from(id: ResourceId) -> String {
        id.to_string()
    }
}

impl PartialEq for ResourceId {
    fn eq(&self, other: &Self) -> bool {
        self.folded().eq(other.folded())
    }
}

impl Eq for ResourceId {}

impl Hash for ResourceId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded().for_each(|segment| segment.hash(state));
    }
}
