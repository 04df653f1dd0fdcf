//! What an apply, a plan or a refresh tells the ledger.

use std::collections::BTreeSet;

use super::record::{Held, Suspicion};
use super::{
    Author, Baseline, Blame, Condition, Ledger, Possession, Record, Revision, Tenure, Undertaking, Urgency, Work,
};
use crate::fleet::Ailment;
use crate::goal::{NewModel, UpgradeCost};

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// An apply takes on a change, a new set, or what an earlier one left.
    Begun {
        as_azurerm: bool,
        starts_os_upgrade: bool,
        /// The drift that the ledger knows is someone else's, and so is whatever it broke.
        disowns_drift: bool,
    },
    /// What is due is no longer: the `rollout` block is gone, or a set without one has been created.
    Abandoned,
    /// The set has the change, or its first write.
    Changed(&'a NewModel),
    /// It has a further write of the same change, which whoever was moved after the earlier ones lacks.
    Continued,
    /// Azure has accepted a write, and the next model to be seen is its result.
    Written {
        new_revision: bool,
    },
    /// An apply ended without knowing that Azure has every write, so Azure may hold other secrets than state.
    Unconfirmed,
    /// We are about to deallocate every instance.
    Stopping,
    ReimageOwed(&'a str),
    /// Azure may or may not have got the request.
    Sent(Work, &'a str),
    Accepted(Work, &'a str),
    Ended {
        work: Work,
        instance: &'a str,
        succeeded: bool,
    },
    /// Azure says that it has brought every instance to the model.
    AzureFinished,
    OsUpgrade {
        owed: bool,
    },
    /// `before_instance` has passed for it, so it may be out of service from now on.
    Drained(&'a str),
    /// So has `after_instance`.
    Verified(&'a str),
    /// The instances that have the model have stayed healthy through a soak.
    Soaked,
    /// The gate has failed, so earlier soaks no longer count.
    Discredited,
    /// These alerts fired for a change that has been rolled back.
    Echoing(BTreeSet<String>),
    /// The apply has gone as far as its hold allows.
    Held,
    /// It was excused for an illness that began during this apply, and is now healthy on the change.
    Recovered(&'a str),
    /// We are about to ask for this many extra instances, or with 0, have found that the request was not made.
    Surging(usize),
    /// We are about to raise the count, without the extra instances, to this.
    Growing(usize),
    /// We are about to delete the extra instances, unless someone else has chosen a count since they were built.
    Shedding,
    /// Azure may or may not have got the request to delete this many.
    DeletionSent(usize),
    /// It is to be deleted, as a leftover of a surge or else to scale in.
    Leaving {
        instance: &'a str,
        is_surplus: bool,
    },
    Deleted(&'a str),
    /// The set is in the upgrade mode in which it is to stay.
    ModeSettled,
    /// Nothing remains to be done. `proven` is whether an instance runs the model healthy.
    Settled {
        proven: bool,
    },
    /// The apply is over, or a refresh begins: the records may go out of date, and later writes are not ours.
    Closed,
}

impl Ledger {
    pub fn record(&mut self, event: Event<'_>) {
        let Revision { model, disk } = self.current;
        match event {
            Event::Begun { as_azurerm, starts_os_upgrade, disowns_drift } => {
                if disowns_drift && self.change.is_none() {
                    self.instances.values_mut().for_each(|record| record.blame = Blame::Untouched);
                }
                self.reopen_blame();
                let os_upgrade_owed = starts_os_upgrade || self.owes_os_upgrade();
                self.change = Some(Undertaking { state: Urgency::Due, as_azurerm, os_upgrade_owed });
                self.earlier_count = None;
                self.close_drift();
            }
            Event::Abandoned => self.defer(),
            Event::Changed(change) => self.revise(change),
            Event::Continued => {
                let was_moved =
                    |record: &&mut Record| record.blame != Blame::Untouched && record.possession == Possession::Has;
                self.instances.values_mut().filter(was_moved).for_each(|record| record.doubt(Work::Upgrade));
            }
            Event::Written { new_revision } => self.note_write(new_revision),
            Event::Unconfirmed => self.doubt_secrets(),
            Event::Stopping => {
                for record in self.instances.values_mut().filter(|record| !record.off_by_choice) {
                    record.touch();
                    (record.start_owed, record.condition) = (true, Condition::Ailing(Ailment::Deallocated));
                }
            }
            Event::Recovered(instance) => self.with(instance, |record| record.blame = Blame::Answerable),
            Event::ReimageOwed(instance) => self.with(instance, |record| record.doubt(Work::Reimage)),
            Event::Sent(work, instance) => self.with(instance, |record| {
                record.touch();
                record.doubt(work);
            }),
            Event::Accepted(work, instance) => self.with(instance, |record| {
                record.touch();
                // It has recovered before its turn, so it has something to lose again.
                if record.blame == Blame::Excused && record.condition == Condition::Healthy {
                    record.blame = Blame::Answerable;
                }
                (record.awaited, record.condition) = (Some(work), Condition::Ailing(Ailment::Provisioning));
                record.is_verified = false;
                if work == Work::Reimage || (work == Work::Upgrade && record.cost == UpgradeCost::NewOsDisk) {
                    (record.disk, record.suspicion) = (Held::Revision(disk), Suspicion::None);
                }
                if work == Work::Upgrade {
                    (record.model, record.possession) = (Held::Revision(model), Possession::Has);
                }
            }),
            Event::Ended { work, instance, succeeded } => self.with(instance, |record| {
                record.awaited = None;
                // The next look must not take a start for an upgrade, nor our reimage for someone else's.
                record.os_disk.take_if(|_| work == Work::Reimage);
                record.provisioned.take_if(|_| matches!(work, Work::Restart | Work::Start));
                match succeeded {
                    true => record.start_owed &= work != Work::Start,
                    false => record.doubt(work),
                }
            }),
            Event::AzureFinished => {
                // It may have found the change to ask nothing of them, so one that was further behind must show it.
                let earlier = self.epochs.iter().rev().map(|epoch| epoch.revision.model).find(|each| *each != model);
                let moved =
                    |record: &&mut Record| !record.protected && Some(record.model) == earlier.map(Held::Revision);
                for record in self.instances.values_mut().filter(moved) {
                    record.touch();
                    (record.model, record.possession) = (Held::Revision(model), Possession::Has);
                }
            }
            Event::OsUpgrade { owed } => self.change.iter_mut().for_each(|change| change.os_upgrade_owed = owed),
            Event::Drained(instance) => self.with(instance, |record| {
                record.touch();
                record.is_verified = false;
            }),
            Event::Verified(instance) => self.with(instance, |record| record.is_verified = true),
            Event::Soaked => self.soaked = Some(self.share().0),
            Event::Discredited => self.soaked = None,
            Event::Echoing(alerts) => self.echoes = alerts,
            Event::Held => self.change.iter_mut().for_each(|change| change.state = Urgency::Held),
            Event::Surging(extra) => self.open_buffer(extra),
            Event::Growing(count) => self.buffer.iter_mut().for_each(|buffer| buffer.base = count),
            Event::Shedding => self.yield_to_others_count(),
            Event::DeletionSent(count) => self.buffer.iter_mut().for_each(|buffer| buffer.losses += count),
            Event::Leaving { instance, is_surplus } => {
                self.with(instance, |record| record.tenure = if is_surplus { Tenure::Extra } else { Tenure::Leaving });
                self.buffer.take_if(|_| is_surplus);
            }
            Event::Deleted(instance) => self.note_deletion(instance),
            Event::ModeSettled => self.former_mode = None,
            Event::Settled { proven } => self.settle(proven),
            Event::Closed => {
                let leaving = self.instances.values_mut().filter(|record| record.tenure == Tenure::Leaving);
                leaving.for_each(|record| record.tenure = Tenure::Permanent);
                self.census = None;
                if self.author == Author::UsUnlessItShows {
                    self.author = Author::Unknown;
                }
            }
        }
    }

    fn with(&mut self, instance: &str, edit: impl FnOnce(&mut Record)) {
        self.instances.get_mut(instance).map(edit);
    }

    fn defer(&mut self) {
        self.change =
            self.change.map(|_| Undertaking { state: Urgency::Deferred, as_azurerm: false, os_upgrade_owed: false });
    }

    fn settle(&mut self, proven: bool) {
        if proven {
            self.baseline = Baseline { revision: self.current, proven, ..Baseline::default() };
        }
        if self.is_at_baseline() && self.baseline.proven {
            (self.change, self.soaked) = (None, None);
            self.instances
                .values_mut()
                .for_each(|record| (record.blame, record.is_verified) = (Blame::Untouched, false));
        }
        self.former_mode = None;
        self.defer();
        self.close_drift();
    }

    fn note_write(&mut self, new_revision: bool) {
        let unseen = self.author == Author::Us { new_revision: true };
        self.author = Author::Us { new_revision: new_revision || unseen };
        // Azure may call every instance stale for a write that asks nothing of them.
        for record in self.instances.values_mut().filter(|record| !new_revision && record.possession == Possession::Has)
        {
            record.possession = Possession::Spared;
        }
    }

    /// Gives the new model its numbers, and works out what each instance will lack.
    fn revise(&mut self, change: &NewModel) {
        let (before, base, outgrown) = (self.current, self.baseline.revision, self.baseline.outgrown);
        let model = match (change.from_present.upgrade, change.from_baseline.upgrade) {
            (None, _) => before.model,
            (Some(_), None) if !outgrown => base.model,
            (Some(_), _) => self.fresh_number(),
        };
        let disk = match (change.from_present.new_disk, change.from_baseline.new_disk) {
            (_, false) => base.disk,
            (false, true) => before.disk,
            (true, true) => self.fresh_number(),
        };
        if (Revision { model, disk }) != before {
            self.carry_blame_over();
            // If no write follows, as for `triggers`, the new revision is as old as the model.
            self.begin_epoch(Revision { model, disk }, self.model.as_ref().and_then(|model| model.written));
        } else if change.restores_secrets {
            self.carry_blame_over();
        }
        for record in self.instances.values_mut() {
            if change.changes_secrets && record.suspicion == Suspicion::Disk {
                record.disk = Held::Other;
            }
            // A repair's reimage may be under way, and would bring the old secrets. So a new disk counts only once a
            // look has shown the instance idle after the write.
            record.os_disk.take_if(|_| disk != before.disk);
            record.note_revision(before.model, change.restores_secrets);
            // It shows another image than the one that stays, which the revision it was taken to have must explain.
            let is_explained = change.from_present.upgrade == Some(UpgradeCost::NewOsDisk)
                || (record.model == Held::Revision(base.model)
                    && change.from_baseline.upgrade == Some(UpgradeCost::NewOsDisk));
            if record.cost == UpgradeCost::NewOsDisk && !is_explained {
                record.model = Held::Other;
            }
            let cost = match record.model {
                _ if change.from_present.upgrade.is_none() => Some(record.cost),
                Held::Revision(held) if held == before.model => change.from_present.upgrade,
                Held::Revision(held) if held == base.model && !outgrown => change.from_baseline.upgrade,
                _ => change.from_present.upgrade.max(Some(record.cost)),
            };
            record.cost = cost.unwrap_or_default();
            let may_be_marked = model != before.model || change.restores_secrets || change.sends_unrecorded_secrets;
            record.possession = match record.model == Held::Revision(model) {
                false => Possession::Lacks,
                true if may_be_marked => Possession::Spared,
                true => record.possession,
            };
        }
        if change.restores_secrets {
            self.evidence = None;
        }
        self.forget_drift(change.restores_secrets);
    }
}

impl Record {
    /// Pins down which revision it has, before the model moves on from `present`.
    pub(super) fn note_revision(&mut self, present: u32, secrets_were_replaced: bool) {
        let suspicion = if secrets_were_replaced { std::mem::take(&mut self.suspicion) } else { Suspicion::None };
        if suspicion == Suspicion::Disk {
            self.disk = Held::Other;
        }
        self.model = match self.possession {
            _ if suspicion != Suspicion::None => Held::Other,
            Possession::Has | Possession::Spared | Possession::Unknown => Held::Revision(present),
            // Azure called it stale because of those secrets, which it never got.
            Possession::Lacks if secrets_were_replaced && self.model != Held::Unknown => self.model,
            Possession::Lacks if [Held::Revision(present), Held::Unknown].contains(&self.model) => Held::Other,
            Possession::Lacks => self.model,
        };
    }
}
