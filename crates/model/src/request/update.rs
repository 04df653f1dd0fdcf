//! One update as a series of writes, each built afresh from what Azure holds at that moment.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use serde_json::Value as Json;
use vmss_compute::extensions;

use super::merge::find;
use super::stages::{self, Stage, extension, is_named};
use super::{Edit, Verb, patch};
use crate::diagnostic::list;
use crate::effect::Effect;
use crate::field::{Resent, Role};
use crate::json;
use crate::memory::{Memory, Provenance};
use crate::ownership::extension_names;
use crate::path::Path;
use crate::resource::{Family, Resource};
use crate::value::{NULL, Value};
use crate::walk::changes::Change;
use crate::walk::pairs::each_pair;
use crate::walk::secrets;

pub struct Update<'a> {
    resource: &'a Resource,
    memory: &'a Memory,
    prior: Value,
    planned: Value,
    /// `prior` and `planned` with the write-only values in.
    before: Value,
    after: Value,
    changes: Vec<Change>,
    /// The inline extensions that are ours to write, in lower case.
    ours: BTreeSet<String>,
    /// Worked out on demand: most updates are made only for their changes.
    stages: OnceLock<Vec<Stage>>,
}

impl<'a> Update<'a> {
    /// `applied` is the provenance that the plan gave. Only write-only values come from `config`.
    pub fn new(
        resource: &'a Resource,
        prior: &Value,
        planned: &Value,
        config: &Value,
        memory: &'a Memory,
        applied: &Provenance,
    ) -> Update<'a> {
        let (mut before, after) = secrets::with_write_only(&resource.block, prior, planned, config);
        let mut assumed = before.clone();
        let unread = secrets::assume_unread(&resource.block, &mut assumed, &after, &memory.provenance);
        let changes = resource.changes(&assumed, &after, &unread, memory);
        // Azure refuses to be sent what cannot change, so such a secret is only recorded.
        if !unread.is_empty() {
            let all = resource.changes(&before, &after, &[], memory).into_iter();
            let fixed = all.filter(|change| change.effect == Effect::Replace && unread.contains(&change.path));
            let fixed: Vec<_> = fixed.map(|change| change.path).collect();
            secrets::replace(&resource.block, &mut before, &after, &fixed, Value::clone);
        }
        let mut ours = &extension_names(prior) ^ &extension_names(planned);
        if let Provenance::Applied { extensions, .. } = applied {
            ours.extend(extensions.iter().cloned());
        }
        let (prior, planned) = (prior.clone(), planned.clone());
        Update { resource, memory, prior, planned, before, after, changes, ours, stages: OnceLock::new() }
    }

    /// This update, which also sends those of its unchanged secrets that `is_wanted` picks: Azure may have others.
    pub(crate) fn resending(
        mut self,
        config: &Value,
        applied: &Provenance,
        is_wanted: impl Fn(&Change) -> bool,
    ) -> Update<'a> {
        let (block, mut doubted) = (&self.resource.block, self.prior.clone());
        secrets::doubt(block, &mut doubted, self.memory.holds_every_secret);
        // State from azurerm or an import can hold others' extensions too, whose secrets are not ours to send.
        for item in doubted.items_of("extension").iter_mut() {
            let name = item.get("name").text().to_lowercase();
            if let Some(original) = extension(&self.prior, &name).filter(|_| !self.ours.contains(&name)) {
                *item = original.clone();
            }
        }
        let all = Update::new(self.resource, &doubted, &self.planned, config, self.memory, applied);
        let is_extra =
            |change: &&Change| change.secret && !self.changes.iter().any(|own| own.path.overlaps(&change.path));
        let extra =
            all.changes.iter().filter(is_extra).filter(|change| change.effect != Effect::Replace && is_wanted(change));
        let paths: Vec<Path> = extra.map(|change| change.path.clone()).collect();
        secrets::replace(block, &mut self.before, &all.before, &paths, Value::clone);
        secrets::replace(block, &mut self.after, &all.after, &paths, Value::clone);
        self.stages.take();
        self
    }

    /// `target`, but for what cannot go back: a grown disk, an added zone, a secret that state never held.
    pub(crate) fn reachable(&self, target: &Value) -> Value {
        let mut reachable = target.clone();
        each_pair(&self.resource.block, &mut reachable, &self.planned, |block, _, item, planned| {
            for field in block.fields.iter().filter(|_| !planned.is_null()) {
                match field.role {
                    Role::WriteOnly { of, version, .. } if !item.get(version).is_null() => {
                        [of, version].into_iter().for_each(|name| item.set(name, planned.get(name).clone()));
                    }
                    _ if field.one_way && field.wire.is_some() => item.set(field.name, planned.get(field.name).clone()),
                    _ => {}
                }
            }
        });
        reachable
    }

    /// The update that undoes this one as far as Azure allows. `provenance` is that of the state `target`.
    pub(crate) fn undo(
        &self,
        (target, provenance): (&Value, &Provenance),
        config: &Value,
        applied: &Provenance,
    ) -> Update<'a> {
        let (block, mut previous) = (&self.resource.block, target.clone());
        let mut reachable = self.reachable(target);
        // The one that was sent stays, where a rollback has no earlier value to send.
        each_pair(block, &mut reachable, &self.after, |block, _, item, sent| {
            for field in block.fields.iter().filter(|_| !sent.is_null()) {
                if let Role::WriteOnly { of, version, resent: Resent::Never } = field.role
                    && !item.get(version).is_null()
                {
                    item.set(of, sent.get(of).clone());
                }
            }
        });
        let (mut reachable, _) = secrets::with_write_only(block, &reachable, &self.planned, config);
        secrets::assume_unread(block, &mut reachable, &self.after, provenance);
        // Some instances may now have either value, so state matches no version: a retry and a revert both resend it.
        each_pair(block, &mut previous, &self.planned, |block, _, item, planned| {
            for field in &block.fields {
                if let Role::WriteOnly { version, .. } = field.role
                    && !item.get(version).is_null()
                    && item.get(version) != planned.get(version)
                {
                    item.set(version, (-1).into());
                }
            }
        });
        let mut undo = Update::new(self.resource, &self.planned, &previous, config, self.memory, applied);
        undo.changes = self.resource.changes(&self.after, &reachable, &[], self.memory);
        (undo.before, undo.after) = (self.after.clone(), reachable);
        undo
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Whether it sends secrets that show as no change, because state lacks them.
    pub(crate) fn sends_unrecorded_secrets(&self) -> bool {
        let sent = self.resource.changes(&self.before, &self.after, &[], self.memory);
        sent.iter().any(|each| each.secret && !self.changes.iter().any(|change| change.path.overlaps(&each.path)))
    }

    pub fn stages(&self) -> usize {
        self.ordered_stages().len()
    }

    /// The write for one stage, if it needs one. Fails if someone else has changed what we are changing.
    pub fn request(&self, stage: usize, live: &Json) -> Result<Option<Edit>, String> {
        let by_route = self.shares_extensions(live);
        if !self.still_needed(live)? {
            return Ok(None);
        }
        let mut after = self.after.clone();
        let request = match self.ordered_stages().get(stage) {
            Some(Stage::Extension(name)) if by_route => self.extension_request(name, live),
            Some(Stage::Resource) => {
                if by_route {
                    after.set("extension", self.before.get("extension").clone());
                }
                let (base, new) = self.encodings(&after);
                patch::request(self.resource.family, &base, &new, live, by_route)
            }
            _ => None,
        };
        Ok(request)
    }

    /// What state should take its secrets from once Azure has accepted the first `accepted` stages.
    pub fn accepted_state(&self, accepted: usize, live: &Json) -> Value {
        let (done, undone) = self.ordered_stages().split_at(accepted.min(self.stages()));
        let resource_done = !undone.iter().any(|stage| matches!(stage, Stage::Resource));
        let (mut state, other, exceptions) = if resource_done {
            (self.planned.clone(), &self.prior, undone)
        } else {
            (self.prior.clone(), &self.planned, done)
        };
        for stage in exceptions.iter().filter(|_| self.shares_extensions(live)) {
            let Stage::Extension(name) = stage else { continue };
            let rest = state.get("extension").items().iter().filter(|item| !is_named(item, name));
            state.set("extension", rest.chain(extension(other, name)).cloned().collect());
        }
        state
    }

    /// The changes that `live` does not show. After a write that succeeded, those are what Azure ignored.
    pub fn unapplied(&self, live: &Json) -> Vec<Path> {
        let remaining = self.resource.changes(&self.resource.decode(live, &self.after), &self.after, &[], self.memory);
        let ours = |path: &Path| self.changes.iter().any(|change| !change.local && change.path.overlaps(path));
        remaining.into_iter().map(|change| change.path).filter(ours).collect()
    }

    fn shares_extensions(&self, live: &Json) -> bool {
        extensions(live).iter().any(|item| !self.ours.contains(&json::text(item, "name").to_lowercase()))
    }

    fn encodings(&self, after: &Value) -> (Json, Json) {
        (self.resource.encode(&self.before, &NULL), self.resource.encode(after, &self.before))
    }

    /// False if Azure already has it all, as after a write whose reply was lost.
    fn still_needed(&self, live: &Json) -> Result<bool, String> {
        let mut basis = self.before.clone();
        let added = self
            .after
            .get("extension")
            .items()
            .iter()
            .filter(|item| extension(&self.before, item.get("name").text()).is_none());
        basis.set("extension", self.before.get("extension").items().iter().chain(added).cloned().collect());
        let current = self.resource.decode(live, &basis);
        let between = |a, b| self.resource.changes(a, b, &[], self.memory);
        let (drift, remaining) = (between(&self.before, &current), between(&current, &self.after));
        let touches = |others: &[Change], ours: &Change| others.iter().any(|other| other.path.overlaps(&ours.path));
        let sent = || self.changes.iter().filter(|change| !change.local);
        let moved = |ours: &&Change| {
            !ours.secret
                && drift.iter().any(|other| other.path == ours.path)
                && remaining.iter().any(|left| left.path == ours.path)
        };
        let contested: Vec<_> = sent().filter(moved).map(|change| &change.path).collect();
        if !contested.is_empty() {
            return Err(format!(
                "Someone else changed {} in Azure since the plan was made, and this apply would overwrite that. Plan again.",
                list(contested, "and")
            ));
        }
        let unread = !between(&self.before, &self.after).iter().all(|change| !change.secret);
        Ok(unread || sent().any(|change| touches(&remaining, change)))
    }

    fn extension_request(&self, name: &str, live: &Json) -> Option<Edit> {
        let (base, new) = self.encodings(&self.after);
        let like = serde_json::json!({ "name": name });
        let [base, new, live] = [&base, &new, live].map(|model| find(extensions(model), &like));
        let request = match (new, live) {
            (Json::Null, Json::Null) => return None,
            (Json::Null, _) => Edit { verb: Verb::Delete, extension: None, body: Json::Null },
            (_, Json::Null) => patch::request(Family::Extension, live, new, live, false)?,
            _ => patch::request(Family::Extension, base, new, live, false)?,
        };
        Some(Edit { extension: Some(name.to_owned()), ..request })
    }

    fn ordered_stages(&self) -> &[Stage] {
        self.stages.get_or_init(|| {
            let (base, new) = self.encodings(&self.after);
            stages::in_order(&self.before, &self.after, base != new)
        })
    }
}
