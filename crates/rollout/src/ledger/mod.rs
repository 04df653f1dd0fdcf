//! Everything about a set's instances that outlives an apply.
//!
//! Azure does not say which custom data an instance has, nor on a Flexible set which model. So the ledger numbers the
//! models that it sees, and keeps for each instance the number that it has. A change that goes back to the baseline
//! gets the baseline's number again, which is why a revert spares the instances that the change never reached.
//!
//! It changes only through [`Ledger::enter`], for what we do, and the `observe` methods, for what Azure shows.

mod birth;
mod blame;
mod drift;
mod entry;
mod event;
mod gap;
mod images;
mod models;
mod notes;
mod observe;
mod portrait;
mod possession;
mod proof;
mod standing;
mod surge;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use drift::{Drifted, Ownership, Secrets};
pub use entry::Work;
pub(crate) use entry::{Blame, Condition, Entry, Possession, Tenure};
pub use event::Event;
pub use portrait::{InstancePortrait, Portrait, Vintage};
pub use proof::Proof;
pub use standing::{Backlog, Duty, Reason, Stance, Standing};

use crate::facts::{Fleet, Focus, Health, Instance, Mode, Model, Stamp, Who};
use crate::plan::Method;
use crate::record::{Gap, Label, Note};
use drift::Drift;
use entry::Version;
use surge::Surge;

/// Opaque to the caller, who stores it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The numbers of the model that the set has now.
    #[serde(skip_serializing_if = "is_default")]
    current: Revision,
    /// The highest number given out so far.
    #[serde(skip_serializing_if = "is_default")]
    issued: u32,
    #[serde(skip_serializing_if = "is_default")]
    baseline: Baseline,
    /// The model as it was last seen.
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Model>,
    #[serde(skip_serializing_if = "is_default")]
    next_write: NextWrite,
    /// The resource whose ledger this is, and the last of its notes in the record that the ledger accounts for.
    #[serde(skip_serializing_if = "is_default")]
    author: Label,
    #[serde(skip_serializing_if = "is_default")]
    note: Note,
    #[serde(skip_serializing_if = "is_default")]
    secrets: Secrets,
    /// When each revision took over, oldest first. It tells which one an instance was born with.
    #[serde(skip_serializing_if = "is_default")]
    epochs: Vec<Epoch>,
    /// A VM that has been worked on has the current revision if it shows these parts, with the model's image and size.
    /// `None` where nothing that a VM shows would prove that.
    #[serde(skip_serializing_if = "is_default")]
    evidence: Option<BTreeSet<String>>,
    /// Our own change, until an instance has run it healthy.
    #[serde(skip_serializing_if = "is_default")]
    change: Option<Undertaking>,
    /// How many instances had the current revision when it last passed a soak.
    #[serde(skip_serializing_if = "is_default")]
    soaked: Option<usize>,
    /// The last `birth` that has passed a soak on an instance that was born with it.
    #[serde(skip_serializing_if = "is_default")]
    tried_birth: u32,
    /// The last revision that has passed its rollout on instances that were only reimaged for its `birth`.
    #[serde(skip_serializing_if = "is_default")]
    tried_in_place: Option<Revision>,
    /// That of the last refresh or plan. It decides what an instance may lack and still count as moved.
    #[serde(skip_serializing_if = "is_default")]
    method: Method,
    /// The alerts that the last rollback was for.
    #[serde(skip_serializing_if = "is_default")]
    echoes: BTreeSet<String>,
    /// The mode that the set had before it was put in Manual, until nothing is left to do.
    #[serde(skip_serializing_if = "is_default")]
    former_mode: Option<Mode>,
    /// Extra instances that we have asked for, until they are deleted.
    #[serde(skip_serializing_if = "is_default")]
    surge: Option<Surge>,
    /// Instances that we have deleted, until their successors are asked for.
    #[serde(skip_serializing_if = "is_default")]
    gap: Option<Gap>,
    /// A change that no finished apply accounts for.
    #[serde(skip_serializing_if = "is_default")]
    drift: Option<Drift>,
    #[serde(skip_serializing_if = "is_default")]
    census: Option<Census>,
    #[serde(skip_serializing_if = "is_default")]
    instances: BTreeMap<String, Entry>,
}

/// An upgrade brings an instance the `model`, and only a new OS disk brings it the `disk`. The `birth` is the part of
/// that which only a new instance is sure to have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Revision {
    model: u32,
    disk: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    birth: u32,
}

/// Where the set stood before the changes that are still unproven. The caller keeps the state that goes with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Baseline {
    revision: Revision,
    /// An instance was seen healthy on it. A rollback goes nowhere else.
    proven: bool,
    /// Most of its instances were down when it was last seen as the set's model. A rollback has nothing better to go to,
    /// but once the set has moved on, coming back to it is a new change.
    #[serde(skip_serializing_if = "is_default")]
    has_died: bool,
    /// The exact version of the image that most of its healthy instances ran.
    #[serde(skip_serializing_if = "is_default")]
    image_version: Option<String>,
    /// The model as it was when the set left the baseline.
    #[serde(skip_serializing_if = "is_default")]
    model: Option<Model>,
    /// Something that is not ours has changed since, so undoing our own changes does not lead back to this revision.
    #[serde(skip_serializing_if = "is_default")]
    outgrown: bool,
    /// Whether the state that goes with it has the secrets that its instances ran. If not, those in that state are
    /// retired, and a rollback must not write them.
    #[serde(skip_serializing_if = "is_default")]
    secrets: Secrets,
    /// The number of our last note when it was settled.
    #[serde(skip_serializing_if = "is_default")]
    note_id: u32,
}

/// Whose the next write is that a look shows. Azure's reads lag, so one of our own can come to light much later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum NextWrite {
    #[default]
    Anyones,
    /// Azure has accepted a write of ours, and we have not seen the result.
    Ours { new_revision: bool },
    /// We have seen it. Azure may date it again as its operation ends, so until the apply is over only a change that
    /// shows is someone else's.
    OursUnlessItShows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Epoch {
    from: Option<Stamp>,
    revision: Revision,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Undertaking {
    state: Urgency,
    /// It moves a Manual set's instances as azurerm would, so its resume must too.
    #[serde(default, skip_serializing_if = "is_default")]
    as_azurerm: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    os_upgrade_owed: bool,
    /// The resource's own arguments are the baseline's again, so whatever instances still lack is someone else's.
    #[serde(default, skip_serializing_if = "is_default")]
    is_taken_back: bool,
    /// It leads back to a proven model, so its resume is as urgent as it was.
    #[serde(default, skip_serializing_if = "is_default")]
    is_revert: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
enum Urgency {
    /// An apply took it on and has not finished.
    #[default]
    Due,
    /// An apply took it as far as `hold_at_percent`.
    Held,
    /// The apply finished, but no instance has run it yet: the set is empty, protected or left alone.
    Deferred,
}

/// What the last look showed of the set itself. It is dropped when the entries may be out of date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Census {
    mode: Mode,
    has_health_source: bool,
    /// The set has failed, and has fewer instances than its count: Azure kept the number without making them.
    #[serde(default, skip_serializing_if = "is_default")]
    is_short: bool,
    /// How many instances a repair has deleted and has yet to replace.
    #[serde(default, skip_serializing_if = "is_default")]
    vacancies: usize,
    /// It left some instance's health unread.
    #[serde(default, skip_serializing_if = "is_default")]
    lacks_health: bool,
    /// How many instances turned out to ask to be skipped once that was read.
    #[serde(default, skip_serializing_if = "is_default")]
    late_skips: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    as_of: Option<Stamp>,
}

/// More than the ten models that Azure lets a set's instances have.
const MOST_EPOCHS: usize = 16;

impl Ledger {
    /// Whether the state that the caller holds is the baseline's. If not, it must keep the baseline's beside it.
    pub fn is_at_baseline(&self) -> bool {
        self.current == self.baseline.revision
    }

    /// An apply took something on and did not finish it.
    pub fn is_due(&self) -> bool {
        self.urgency() == Some(Urgency::Due)
    }

    pub(crate) fn is_reverting(&self) -> bool {
        self.is_due() && self.change.is_some_and(|change| change.is_revert) && !self.is_on_trial()
    }

    /// An apply took a change as far as its hold allows.
    pub(crate) fn is_held(&self) -> bool {
        self.urgency() == Some(Urgency::Held)
    }

    /// A change of ours is in the model, untried, and nobody else's has come on top of it.
    pub(crate) fn has_deferred_change(&self) -> bool {
        self.urgency() == Some(Urgency::Deferred) && !self.is_at_baseline() && self.open_drift().is_none()
    }

    fn urgency(&self) -> Option<Urgency> {
        self.change.map(|change| change.state)
    }

    /// Whether something that is not this resource's to take back has changed since the baseline.
    pub fn has_others_change(&self) -> bool {
        self.baseline.outgrown
    }

    /// Whether the entries come from a look since the last refresh or apply.
    pub fn has_census(&self) -> bool {
        self.census.is_some()
    }

    /// Whether that look left some instance's health as it was last known.
    pub fn lacks_health(&self) -> bool {
        self.census.is_some_and(|census| census.lacks_health)
    }

    /// Whether `fleet` came so soon after a write or after work that it may have lagged, and a change would be judged
    /// by it. A look that is later by the fleet's lag can be believed.
    pub fn could_be_misled_by(&self, fleet: &Fleet) -> bool {
        // A set that has just been made may look as if it had no instance that a surge could stand in for.
        let looks_unbuilt = self.is_at_baseline() && fleet.members().all(Instance::is_busy) && !fleet.has_failed;
        // An instance that a repair has just cured must not be excused, or moved as if it served nobody.
        let may_be_cured = fleet.members().any(|it| it.health == Health::Unhealthy && fleet.is_too_soon_for(it));
        let has_news = self.is_due() || self.open_drift().is_some() || self.is_behind(&fleet.model);
        // The last request of a killed apply may have been the one that deletes its extra instances.
        let may_lose_extras = self.is_surging() && self.open_drift().is_some();
        may_be_cured || may_lose_extras || ((has_news || looks_unbuilt) && !fleet.is_at_rest())
    }

    /// Whether there is a change that the instances' health would speak for or against.
    fn is_watching(&self) -> bool {
        self.change.is_some() || self.open_drift().is_some()
    }

    /// The set's model as it was last seen.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    /// Whether `model` was written after the one that the ledger knows.
    pub fn is_behind(&self, model: &Model) -> bool {
        self.model.as_ref().is_some_and(|known| model.is_newer_than(known))
    }

    /// A look at `who` that also reads what would show whether they have the current revision.
    pub fn focus(&self, who: Who) -> Focus {
        let in_doubt = self.open_drift().is_some() || self.instances.values().any(Entry::needs_upgrade);
        let parts = self.evidence.clone().filter(|_| in_doubt).unwrap_or_default();
        Focus { who, parts, members: self.instances.keys().cloned().collect(), early: BTreeSet::new() }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.instances.iter().map(|(id, entry)| (id.as_str(), entry))
    }

    /// The entries of the instances that a rollout may touch.
    pub(crate) fn movable(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries().filter(|(_, entry)| !entry.protected)
    }

    pub(crate) fn get(&self, id: &str) -> Option<&Entry> {
        self.instances.get(id)
    }

    pub(crate) fn needs(&self, entry: &Entry, work: Work) -> bool {
        match work {
            Work::Upgrade => entry.needs_upgrade(),
            Work::Reimage => entry.disk != Version::Revision(self.current.disk),
            Work::Recreate => self.method != Method::InPlace && !self.was_born_with_it(entry),
            Work::Restart | Work::Delete => false,
            Work::Start => entry.start_owed,
        }
    }

    /// Whether it lacks nothing of the model, as far as anyone can tell.
    pub(crate) fn has_everything(&self, entry: &Entry) -> bool {
        entry.possession != Possession::Lacks && !self.needs(entry, Work::Reimage) && !self.needs(entry, Work::Recreate)
    }

    /// Whether Azure may call an instance stale, and so move it if a write sets it going.
    pub(crate) fn has_stale(&self) -> bool {
        self.movable().any(|(_, entry)| matches!(entry.possession, Possession::Lacks | Possession::Spared))
    }

    pub(crate) fn has_proven_baseline(&self) -> bool {
        self.baseline.proven
    }

    pub(crate) fn echoes(&self) -> &BTreeSet<String> {
        &self.echoes
    }

    pub(crate) fn is_short(&self) -> bool {
        self.census.is_some_and(|census| census.is_short)
    }

    pub fn has_health_source(&self) -> bool {
        self.census.is_none_or(|census| census.has_health_source)
    }

    pub(crate) fn owes_os_upgrade(&self) -> bool {
        self.change.is_some_and(|change| change.os_upgrade_owed)
    }

    /// For a plan that took no look: `count` instances that are healthy and have the model, spread over `zones`.
    pub(crate) fn supposing(&self, count: usize, zones: usize, mode: Mode) -> Ledger {
        let instances =
            (0..count).map(|index| self.supposed(index, Some((index % zones.max(1)).to_string()))).collect();
        let census = Some(Census {
            mode,
            has_health_source: true,
            is_short: false,
            vacancies: 0,
            lacks_health: false,
            late_skips: 0,
            as_of: None,
        });
        Ledger { instances, census, ..self.clone() }
    }

    /// For a plan: with the successors that a repair may build from the present model before the apply changes it.
    pub(crate) fn with_successors(&self, most: usize) -> Option<Ledger> {
        let vacancies = self.census.map(|census| census.vacancies.min(most)).filter(|count| *count > 0)?;
        let mut ledger = self.clone();
        ledger.instances.extend((0..vacancies).map(|index| self.supposed(index, None)));
        Some(ledger)
    }

    fn supposed(&self, index: usize, zone: Option<String>) -> (String, Entry) {
        let entry = Entry {
            zone,
            condition: Condition::Healthy,
            possession: Possession::Has,
            model: Version::Revision(self.current.model),
            disk: Version::Revision(self.current.disk),
            birth: self.current.birth,
            ..Entry::default()
        };
        // No real instance has such an id.
        (format!("?{index}"), entry)
    }

    fn fresh_number(&mut self) -> u32 {
        self.issued = self.issued.saturating_add(1);
        self.issued
    }

    /// Makes `revision` the current one from the time `from`.
    fn begin_epoch(&mut self, revision: Revision, from: Option<Stamp>) {
        if self.is_at_baseline() {
            self.baseline.model.clone_from(&self.model);
        }
        if self.epochs.is_empty() {
            self.epochs.push(Epoch { from: None, revision: self.current });
        } else if self.epochs.len() >= MOST_EPOCHS {
            self.epochs.remove(1);
        }
        (self.current, self.soaked) = (revision, None);
        self.epochs.push(Epoch { from, revision });
    }

    /// The one that had taken over by then, if that is known.
    fn epoch_at(&self, time: Option<Stamp>) -> Option<&Epoch> {
        self.epochs.iter().rev().find(|epoch| epoch.from.zip(time).is_some_and(|(from, time)| from <= time))
    }

    /// The model that the set had before the current one.
    fn earlier_model(&self) -> Option<Version> {
        let mut models = self.epochs.iter().rev().map(|epoch| epoch.revision.model);
        models.find(|model| *model != self.current.model).map(Version::Revision)
    }

    /// When the current revision took over, if that is known.
    pub(crate) fn revised_at(&self) -> Option<Stamp> {
        self.epochs.last()?.from
    }

    /// When the set left its baseline for a model that has no proof, if a look has shown that.
    pub(crate) fn unproven_since(&self) -> Option<Stamp> {
        let unproven = self.epochs.iter().rev().take_while(|epoch| epoch.revision != self.baseline.revision);
        unproven.filter_map(|epoch| epoch.from).min()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
