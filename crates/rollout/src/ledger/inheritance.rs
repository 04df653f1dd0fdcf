//! Starting a ledger from debts that were written down some other way.

use std::collections::{BTreeMap, BTreeSet};

use super::record::Held;
use super::{Baseline, Epoch, Ledger, Record, Revision, Undertaking, Urgency};
use crate::goal::Delta;

/// What is owed to a set's instances, without any record of which model each one has.
#[derive(Clone, Debug, Default)]
pub struct Inheritance {
    /// If a model is known to have run healthy: how the present one differs from it.
    pub since_proven: Option<Delta>,
    /// An apply did not finish.
    pub is_due: bool,
    pub as_azurerm: bool,
    pub os_upgrade_owed: bool,
    /// The instances that are owed a reimage, each with its image then. Another image since has paid the debt.
    pub reimages: BTreeMap<String, Option<String>>,
    /// So is every instance that is not listed there or in `paid`.
    pub reimages_everyone: bool,
    pub paid: BTreeSet<String>,
    pub starts: BTreeSet<String>,
}

impl Ledger {
    pub fn inherit(debts: Inheritance) -> Ledger {
        let since = debts.since_proven.unwrap_or_default();
        let current = Revision { model: since.upgrade.is_some().into(), disk: 2 * u32::from(since.new_disk) };
        // No model has this number, so whoever is born into the first epoch is owed a disk.
        let first = Revision { disk: if debts.reimages_everyone { 3 } else { current.disk }, ..current };
        let change = (debts.is_due || !since.is_empty()).then_some(Undertaking {
            state: if debts.is_due { Urgency::Due } else { Urgency::Deferred },
            as_azurerm: debts.as_azurerm,
            os_upgrade_owed: debts.os_upgrade_owed,
        });
        let mut instances = BTreeMap::<String, Record>::new();
        let with_disk = |disk| Record { disk, ..Record::default() };
        instances.extend(debts.paid.into_iter().map(|id| (id, with_disk(Held::Revision(current.disk)))));
        instances
            .extend(debts.reimages.into_iter().map(|(id, image)| (id, Record { image, ..with_disk(Held::Other) })));
        for id in debts.starts {
            instances.entry(id).or_insert_with(|| with_disk(Held::Revision(first.disk))).start_owed = true;
        }
        let has_history = first != Revision::default();
        Ledger {
            current,
            issued: if has_history { 3 } else { 0 },
            baseline: Baseline { proven: debts.since_proven.is_some(), ..Baseline::default() },
            epochs: has_history.then_some(Epoch { from: None, revision: first }).into_iter().collect(),
            change,
            instances,
            ..Ledger::default()
        }
    }
}
