//! Every ARM resource as JSON under its id, indexed by type and by what it refers to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::id::Id;
use crate::table::Table;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub id: Id,
    /// The document with its secrets, and without `id`, `name`, `type`, `etag` or embedded children.
    pub body: Value,
    /// What its kind remembers and never shows as it is.
    pub memo: Value,
    pub provisioning: Provisioning,
    /// Counts writes; the ETag.
    pub version: u64,
    /// The latest operation on it that has not ended.
    pub operation: Option<String>,
    /// Keys of the resources that it keeps in use.
    pub uses: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Provisioning {
    Creating,
    Updating,
    Deleting,
    Succeeded,
    Failed,
}

impl From<Provisioning> for Value {
    fn from(state: Provisioning) -> Self {
        format!("{state:?}").into()
    }
}

impl Resource {
    pub fn new(id: Id, body: Value) -> Self {
        Self {
            id,
            body,
            memo: Value::Null,
            provisioning: Provisioning::Succeeded,
            version: 1,
            operation: None,
            uses: BTreeSet::new(),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Store {
    /// The keys of all that was deleted since the start.
    removed: BTreeSet<String>,
    resources: Table<Resource>,
    /// `(type in lower case, key)`.
    by_type: BTreeSet<(String, String)>,
    /// `(key of the used, key of the user)`.
    by_use: BTreeSet<(String, String)>,
}

impl Store {
    pub fn get(&self, id: &Id) -> Option<&Resource> {
        self.resources.get(&id.key())
    }

    /// The resource that a document names at `path`.
    pub fn follow(&self, document: &Value, path: &str) -> Option<&Resource> {
        self.get(&Id::new(crate::json::Json::text(document, path)?))
    }

    /// To change `id` or `uses`, which are indexed, `insert` instead.
    pub fn get_mut(&mut self, id: &Id) -> Option<&mut Resource> {
        self.resources.get_mut(&id.key())
    }

    pub fn insert(&mut self, resource: Resource) {
        let key = resource.id.key();
        self.remove_one(&key);
        self.by_type.insert((resource.id.type_name().to_lowercase(), key.clone()));
        self.by_use.extend(resource.uses.iter().map(|used| (used.clone(), key.clone())));
        self.resources.insert(key, resource);
    }

    /// Removes a resource and all beneath it, and returns them.
    pub fn remove(&mut self, id: &Id) -> Vec<Resource> {
        let keys: Vec<_> = self.tree(id).map(|resource| resource.id.key()).collect();
        keys.iter().filter_map(|key| self.remove_one(key)).collect()
    }

    fn remove_one(&mut self, key: &str) -> Option<Resource> {
        let resource = self.resources.remove(key)?;
        self.removed.insert(key.to_owned());
        self.by_type.remove(&(resource.id.type_name().to_lowercase(), key.to_owned()));
        for used in &resource.uses {
            self.by_use.remove(&(used.clone(), key.to_owned()));
        }
        Some(resource)
    }

    pub fn has_removed(&self, id: &Id) -> bool {
        self.removed.contains(&id.key())
    }

    /// A resource and all beneath it.
    pub fn tree<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Resource> + use<'a> {
        let beneath = self.resources.starting_with(id.key() + "/");
        self.get(id).into_iter().chain(beneath.map(|(_, resource)| resource))
    }

    /// The resources of one type beneath `scope`, in the order of their keys.
    pub fn of_type<'a>(&'a self, type_name: &str, scope: &Id) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.indexed(&self.by_type, type_name.to_lowercase(), scope.key() + "/")
    }

    pub fn children<'a>(&'a self, parent: &Id, collection: &str) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.of_type(&format!("{}/{collection}", parent.type_name()), parent)
    }

    /// The resources that keep `id` in use.
    pub fn users<'a>(&'a self, id: &Id) -> impl Iterator<Item = &'a Resource> + use<'a> {
        self.indexed(&self.by_use, id.key(), String::new())
    }

    fn indexed<'a>(
        &'a self,
        index: &'a BTreeSet<(String, String)>,
        heading: String,
        prefix: String,
    ) -> impl Iterator<Item = &'a Resource> + use<'a> {
        index
            .range((heading.clone(), prefix.clone())..)
            .take_while(move |(found, key)| *found == heading && key.starts_with(&prefix))
            .filter_map(|(_, key)| self.resources.get(key))
    }

    pub fn table(&mut self) -> &mut Table<Resource> {
        &mut self.resources
    }
}
