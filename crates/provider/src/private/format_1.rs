//! Reads private data of format 1, which kept what was owed to instances in several lists, into a ledger.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value as Json;
use vmss_model::{Family, History, Memory, Resource, Value};
use vmss_rollout::Inheritance;

use super::{Leftover, Private};

/// Instances that are owed a reimage, each with the image that it had then.
type Reimages = BTreeMap<String, Option<String>>;

/// Its members `once_applied` and `census` served a single run, and every plan makes them anew.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    memory: Memory,
    pending: Option<Pending>,
    /// Every instance lacks a change that only a reimage delivers.
    outdated_disks: bool,
    undelivered: Reimages,
    /// The instances, or the VM, that an apply deallocated and could not start again.
    stopped: BTreeSet<String>,
    /// The last state that was taken to be healthy.
    healthy: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pending {
    owed: Reimages,
    unlisted: Unlisted,
    /// Azure had accepted their reimage.
    reimaging: BTreeSet<String>,
    unstarted: BTreeSet<String>,
    os_upgrade_owed: bool,
    rolls_without_block: bool,
}

/// Who else is owed a reimage.
#[derive(Default, Deserialize)]
enum Unlisted {
    #[default]
    Nobody,
    Newcomers {
        known: BTreeSet<String>,
    },
    Everyone,
}

/// `None` if it is damaged.
pub(super) fn migrate(ours: &Json, resource: &Resource, state: &Value) -> Option<Private> {
    let mut stored = Stored::deserialize(ours).ok()?;
    let mut private = Private { memory: std::mem::take(&mut stored.memory), ..Private::default() };
    if let Family::Machine(_) = resource.family {
        private.leftover = (!stored.stopped.is_empty()).then_some(Leftover::Stopped);
    } else if !state.is_null() && resource.has_instances(state) {
        let healthy = stored.healthy.take().and_then(|healthy| resource.upgrade(healthy.into()).ok());
        let proven = healthy.filter(|healthy| had_instances(resource, healthy));
        private.history = History::inherit(resource, state, &private.memory, proven.as_ref(), debts(stored));
    }
    Some(private)
}

/// Format 1 also called a model healthy that no instance had run.
fn had_instances(resource: &Resource, state: &Value) -> bool {
    matches!(resource.family, Family::ScaleSet(kind) if state.at(kind.capacity_path()).count() > 0)
}

fn debts(stored: Stored) -> Inheritance {
    let is_due = stored.pending.is_some() || !stored.stopped.is_empty();
    let pending = stored.pending.unwrap_or_default();
    let (owes_unlisted, known) = match pending.unlisted {
        Unlisted::Nobody => (false, BTreeSet::new()),
        Unlisted::Newcomers { known } => (true, known),
        Unlisted::Everyone => (true, BTreeSet::new()),
    };
    Inheritance {
        since_proven: None,
        is_due,
        as_azurerm: pending.rolls_without_block,
        os_upgrade_owed: pending.os_upgrade_owed,
        reimages: stored.undelivered.into_iter().chain(pending.owed).collect(),
        reimages_everyone: owes_unlisted || stored.outdated_disks,
        paid: if stored.outdated_disks { BTreeSet::new() } else { &known | &pending.reimaging },
        starts: &pending.unstarted | &stored.stopped,
    }
}
