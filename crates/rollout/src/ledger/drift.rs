//! Changes to the model that no finished apply accounts for.
//!
//! Terraform saves nothing of an apply that is killed, so its write looks just like one from a pipeline or the portal.
//! The ledger notes what changed, and the plan, which knows the configuration, says whose it is.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::record::{Held, Suspicion};
use super::{Author, Epoch, Ledger, Possession, Revision, is_default};
use crate::fleet::Mode;
use crate::goal::Delta;
use crate::model::{Difference, Model, Stamp, extension_name};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Drift {
    pub state: DriftState,
    /// When the first such write was made.
    pub since: Option<Stamp>,
    /// The resource's own arguments that changed.
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: BTreeSet<String>,
    /// The names of others' extensions that did.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: BTreeSet<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: Doubt,
    /// The instances may have been deallocated for it.
    #[serde(skip_serializing_if = "is_default")]
    pub needed_stopping: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum DriftState {
    /// Azure's JSON has changed, and the caller has yet to say which arguments that makes.
    Unnamed,
    /// What it did to the instances has not been judged.
    #[default]
    Open,
    /// It has, or an apply has taken it on. It is kept for the plan that may revert it.
    Closed,
}

/// Whether Azure may hold other secrets than state does. It never shows them, but it shows that a write was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Doubt {
    #[default]
    None,
    /// A write changed arguments that show, and may have changed secrets with them.
    Accompanied,
    /// A write changed nothing that instances get, but tags or the secrets of someone else's extension explain it.
    Possible,
    /// A write changed nothing that shows, and only our own secrets can explain it.
    Likely,
}

/// How Azure differs from the saved state, in the resource's own arguments.
#[derive(Clone, Debug, Default)]
pub struct Drifted {
    /// Those that are in the VM profile, and what they ask of instances.
    pub in_profile: BTreeSet<String>,
    pub delta: Delta,
    /// Those outside it that can leave instances off: the count of a set that has failed, and any argument that Azure
    /// changes only while the instances are deallocated.
    pub outside: BTreeSet<String>,
    pub needed_stopping: bool,
}

impl Ledger {
    /// Takes in the set's model together with the state that it amounts to, as a refresh or the end of an apply does.
    pub fn observe_state(&mut self, seen: &Model, ours: &BTreeSet<String>, mut drifted: Drifted) {
        self.remember_count();
        if self.model.is_some() {
            self.observe_model(seen, ours);
            // State can also differ because it was never read back, but then the model has not been written since.
            if !self.has_unnamed_drift() {
                (drifted.in_profile, drifted.delta) = Default::default();
            }
        }
        self.name_drift(drifted);
        self.observe_model(seen, ours);
    }

    /// Takes in the set's model. `ours` are the parts that are the resource's own extensions.
    pub fn observe_model(&mut self, seen: &Model, ours: &BTreeSet<String>) {
        let Some(known) = &self.model else {
            if self.epochs.last().is_none_or(|epoch| epoch.revision != self.current) {
                self.epochs.push(Epoch { from: seen.written, revision: self.current });
            }
            return self.adopt(seen);
        };
        if !seen.is_newer_than(known) {
            // A read that lags must not take the place of a newer one.
            if seen.written >= known.written {
                self.adopt(seen);
            }
            return;
        }
        let difference = seen.since(known);
        // A change of mode is what an apply of ours makes around its change, so it rules nothing out.
        let is_explained = seen.surroundings != known.surroundings && seen.mode == known.mode;
        match self.author {
            Author::Us { new_revision: true } => {
                self.epochs.last_mut().into_iter().for_each(|epoch| epoch.from = seen.written);
                // An upgrade brings the whole model at once, so any sign of our write proves all of it.
                self.evidence = difference.shows_on_a_vm().then_some(difference.shown);
            }
            // Our write changed nothing of the kind, so someone else's came just before it.
            Author::Us { new_revision: false } if difference.shows_on_a_vm() && known.written.is_some() => {
                self.note_visible_write(seen, difference, ours);
            }
            Author::Us { new_revision: false } => {}
            Author::UsUnlessItShows if difference.is_empty() => {}
            Author::Unknown if difference.is_empty() => self.note_hidden_write(seen, ours, is_explained),
            Author::Unknown | Author::UsUnlessItShows => self.note_visible_write(seen, difference, ours),
        }
        self.adopt(seen);
    }

    /// Whether the model has changed since the last refresh, other than by our own writes.
    pub(crate) fn has_unnamed_drift(&self) -> bool {
        self.drift.as_ref().is_some_and(|drift| drift.state == DriftState::Unnamed)
    }

    /// Whether someone has changed what the resource's own arguments give to instances.
    pub(crate) fn is_overtaken_by(&self, seen: &Model, ours: &BTreeSet<String>) -> bool {
        let is_ours =
            |it: Difference| it.image_or_size || it.rest || it.parts().any(|part| !is_others_extension(part, ours));
        self.model.as_ref().is_some_and(|known| seen.is_newer_than(known) && is_ours(seen.since(known)))
    }

    /// Whether the set was put in Manual mode together with a change to someone else's extension, as an extension
    /// resource does for its own rollout. If a change of ours is unfinished, it was put there for that.
    pub fn is_taken_over_by_another(&self) -> bool {
        !self.is_due()
            && self.former_mode.is_some()
            && self.open_drift().is_some_and(|drift| !drift.extensions.is_empty())
    }

    fn adopt(&mut self, seen: &Model) {
        let left = self.model.as_ref().map(|known| known.mode).filter(|mode| *mode != Mode::Manual);
        self.former_mode = self.former_mode.or(left).filter(|_| seen.mode == Mode::Manual);
        self.model = Some(seen.clone());
        if let Author::Us { .. } = self.author {
            self.author = Author::UsUnlessItShows;
        }
    }

    fn note_hidden_write(&mut self, seen: &Model, ours: &BTreeSet<String>, is_explained: bool) {
        let is_shared = seen.parts.keys().any(|part| is_others_extension(part, ours));
        let drift = self.reopen_drift(seen.written);
        drift.secrets = drift.secrets.max(if is_shared || is_explained { Doubt::Possible } else { Doubt::Likely });
        for record in self.instances.values_mut().filter(|record| record.possession == Possession::Spared) {
            record.possession = Possession::Has;
        }
    }

    fn note_visible_write(&mut self, seen: &Model, difference: Difference, ours: &BTreeSet<String>) {
        let others = difference.parts().filter(|part| is_others_extension(part, ours));
        let others: Vec<String> = others.filter_map(|part| extension_name(part)).map(str::to_owned).collect();
        let is_back = self.current.disk == self.baseline.revision.disk
            && self.baseline.model.as_ref().is_some_and(|baseline| seen.since(baseline).is_empty());
        let model = if is_back && !self.is_at_baseline() { self.baseline.revision.model } else { self.fresh_number() };
        self.drift_to(Revision { model, ..self.current }, seen.written);
        self.baseline.outgrown =
            model != self.baseline.revision.model && (self.baseline.outgrown || !others.is_empty());
        // Several writes may lie between two looks, so a VM proves that it has them only by showing all that changed.
        self.evidence = (difference.unshown.is_empty() && !difference.rest).then_some(difference.shown);
        let drift = self.reopen_drift(seen.written);
        drift.state = DriftState::Unnamed;
        drift.extensions.extend(others);
    }

    fn name_drift(&mut self, Drifted { in_profile, delta, outside, needed_stopping }: Drifted) {
        let arguments = &in_profile | &outside;
        if let Some(drift) = self.drift.as_mut().filter(|drift| drift.state == DriftState::Unnamed) {
            drift.state = DriftState::Open;
            self.baseline.outgrown |= arguments.is_empty() && self.current.model != self.baseline.revision.model;
        }
        if arguments.is_empty() {
            return;
        }
        // With no earlier model to compare, only the arguments tell that there is a new one.
        if self.model.is_none() && delta.upgrade.is_some() {
            let model = self.fresh_number();
            self.drift_to(Revision { model, ..self.current }, None);
        }
        if delta.new_disk {
            self.current.disk = self.fresh_number();
            let revision = self.current;
            self.epochs.last_mut().into_iter().for_each(|epoch| epoch.revision = revision);
        }
        let drift = self.reopen_drift(None);
        drift.arguments.extend(arguments);
        drift.needed_stopping |= needed_stopping;
        if !delta.is_empty() {
            drift.secrets = drift.secrets.max(Doubt::Accompanied);
        }
    }

    pub(super) fn doubt_secrets(&mut self) {
        let since = self.model.as_ref().and_then(|model| model.written);
        self.reopen_drift(since).secrets = Doubt::Likely;
    }

    fn drift_to(&mut self, revision: Revision, from: Option<Stamp>) {
        let before = self.current.model;
        // A write that comes in the middle of our apply is not meant to cure what our change has done.
        if self.author == Author::Unknown {
            self.carry_blame_over();
        }
        self.begin_epoch(revision, from);
        for record in self.instances.values_mut() {
            record.note_revision(before, false);
            let has_it = record.model == Held::Revision(revision.model);
            record.possession = if has_it { Possession::Has } else { Possession::Lacks };
        }
    }

    fn reopen_drift(&mut self, since: Option<Stamp>) -> &mut Drift {
        let drift = self.drift.get_or_insert_default();
        if drift.state == DriftState::Closed {
            drift.state = DriftState::Open;
        }
        drift.since = drift.since.or(since);
        drift
    }

    pub(super) fn open_drift(&self) -> Option<&Drift> {
        self.drift.as_ref().filter(|drift| drift.state != DriftState::Closed)
    }

    pub(super) fn close_drift(&mut self) {
        self.drift.iter_mut().for_each(|drift| (drift.state, drift.needed_stopping) = (DriftState::Closed, false));
        self.drift.take_if(|drift| drift.secrets == Doubt::None);
    }

    /// An apply has had its say on the drift. Only a doubt that it left standing remains.
    pub(super) fn forget_drift(&mut self, restored_secrets: bool) {
        self.drift.take_if(|drift| {
            restored_secrets || (drift.state == DriftState::Closed && drift.secrets < Doubt::Possible)
        });
        if self.drift.is_none() {
            self.instances.values_mut().for_each(|record| record.suspicion = Suspicion::None);
        }
    }
}

fn is_others_extension(part: &str, ours: &BTreeSet<String>) -> bool {
    extension_name(part).is_some() && !ours.contains(part)
}
