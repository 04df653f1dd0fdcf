//! Management locks. One against deletion would let a delete empty the set and then stop it.

use std::sync::Arc;

use serde_json::Value as Json;
use vmss_arm::{Error, ResourceId, Route};
use vmss_compute::json::text;

use crate::change::{Change, Removal};
use crate::finding::{Argument, Finding, Topic, Weight};
use crate::memo::Reading;
use crate::survey::Survey;

const API_VERSION: &str = "2020-05-01";
const LOCKS: &str = "providers/Microsoft.Authorization/locks";

pub(crate) struct Lock {
    id: String,
    /// The id of what it is on, in lower case, with a final slash.
    scope: String,
    is_read_only: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Act {
    Write,
    Remove(Removal),
    Delete,
}

impl Lock {
    fn of(json: &Json) -> Option<Lock> {
        let id = text(json, "id").to_owned();
        let scope = id.to_lowercase().rsplit_once(&LOCKS.to_lowercase())?.0.to_owned();
        let is_read_only = match text(json, "properties.level").to_lowercase().as_str() {
            "readonly" => true,
            "cannotdelete" => false,
            _ => return None,
        };
        (scope.len() > 1).then_some(Lock { id, scope, is_read_only })
    }

    /// `path` is a resource's id in the form of a scope.
    fn against(&self, path: &str, act: Act) -> Option<Finding> {
        let is_inherited = path.starts_with(&self.scope);
        let (weight, what) = match act {
            // There are no partial deletes, so a lock on anything inside stops one too.
            Act::Delete if is_inherited || self.scope.starts_with(path) => (Weight::Curable, "forbids deleting it"),
            _ if !is_inherited => return None,
            _ if self.is_read_only => (Weight::Curable, "forbids any write to it"),
            Act::Remove(Removal::Extension) => (Weight::Curable, "forbids deleting its extension"),
            Act::Remove(Removal::Instances) => (Weight::Doubt, "may keep its instances from being deleted"),
            _ => return None,
        };
        let clash =
            format!("The {} lock {:?} {what}.", if self.is_read_only { "ReadOnly" } else { "CanNotDelete" }, self.id);
        Some(Finding::new(weight, Argument::Name, clash, "Remove the lock for the time of the apply."))
    }
}

impl Survey<'_> {
    pub(crate) async fn check_locks(&mut self, change: &Change) {
        let old = match change {
            Change::Create(_) => None,
            Change::Write(id) => Some((id.clone(), Act::Write)),
            Change::Update { id, work, .. } => Some((id.clone(), Act::Remove(work.removal))),
            Change::Replace { id, .. } | Change::Delete(id) => Some((id.clone(), Act::Delete)),
        };
        let new = change.demands().filter(|_| change.work().is_none()).and_then(|(_, it)| it.id_in(&self.subscription));
        for (id, act) in old.into_iter().chain(new.map(|id| (id, Act::Write))) {
            let (reading, path) = (self.locks_around(&id).await, format!("{id}/").to_lowercase());
            let Some(locks) = self.noting(Topic::Locks, reading) else { continue };
            if let Some(finding) = locks.iter().filter_map(|lock| lock.against(&path, act)).max_by_key(|it| it.weight) {
                return self.report.findings.push(finding);
            }
        }
    }

    /// One list has all of a subscription's. A login whose rights begin at the group must ask there.
    async fn locks_around(&self, id: &ResourceId) -> Reading<Vec<Lock>> {
        match self.locks_at(Route::subscription(id.subscription(), API_VERSION)?).await {
            Err(error) if error.status() == Some(403) => match self.locks_at(id.group_at(API_VERSION)).await {
                Err(error) if error.is_not_found() => Ok(Arc::default()),
                other => other,
            },
            other => other,
        }
    }

    async fn locks_at(&self, scope: Route) -> Reading<Vec<Lock>> {
        let route = scope.join(LOCKS);
        let read = async {
            Ok::<_, Error>(self.client.list(&self.patient(), &route).await?.iter().filter_map(Lock::of).collect())
        };
        self.preflight.memory.locks.get(&route.to_string(), self.since, read).await
    }
}
