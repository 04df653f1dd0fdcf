//! What an apply, a plan or a refresh tells the ledger.

use std::collections::BTreeSet;

use super::{
    Baseline, Blame, Condition, Entry, Epoch, Ledger, NextWrite, Possession, Revision, Secrets, Tenure, Undertaking,
    Urgency, Version, Work,
};
use crate::facts::{Ailment, Model, Stamp};
use crate::plan::{NewModel, UpgradeCost};
use crate::record::{Gap, Note, Raise};

#[derive(Clone, Debug)]
pub enum Event<'a> {
    /// An apply takes on a change, a new set, or what an earlier one left.
    Begun {
        as_azurerm: bool,
        starts_os_upgrade: bool,
        /// The drift that the ledger knows is someone else's, and so is whatever it broke.
        disowns_drift: bool,
        recreates: bool,
        /// A `rollout` block gates it, and may give instances new disks.
        may_reimage: bool,
    },
    /// Azure has accepted the request that creates the set, with this note.
    Created(Option<Note>),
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
    /// The ledger has been told all that this note of ours says.
    Noted(Note),
    /// An apply ended without knowing that Azure has every write, so Azure may hold other secrets than state.
    SecretsUnsure {
        on_disk: bool,
    },
    /// A write behind state's back is known to have replaced the secrets, and the revision does not say so yet.
    SecretsReplaced,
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
    /// The instances that have the model, which are this many, have stayed healthy through a soak.
    Soaked(usize),
    /// The gate has failed, so earlier soaks no longer count.
    Discredited,
    /// These alerts fired for a change that has been rolled back.
    Echoing(BTreeSet<String>),
    /// The apply has gone as far as its hold allows.
    Held,
    /// It was excused for an illness that began during this apply, and is now healthy on the change.
    Recovered(&'a str),
    /// We are about to ask for extra instances.
    Surging(Raise),
    /// Azure has not taken that request, which was for this many.
    SurgeWithdrawn(usize),
    /// The extra instance `new` stays, and `old` is to be deleted in its place.
    Succeeded {
        old: &'a str,
        new: &'a str,
    },
    /// We are about to delete instances whose successors are yet to be built.
    Vacating(Gap),
    /// Azure has taken the request for that many successors.
    Refilled(usize),
    /// We are about to raise the count, without the extra instances, to this.
    Growing(usize),
    /// We are about to delete the extra instances, as far as the count can do without them.
    SurgeEnding,
    /// A scale-in has chosen it.
    Leaving(&'a str),
    /// The set is in the upgrade mode in which it is to stay.
    ModeSettled,
    /// Nothing remains to be done. `proven` is whether an instance runs the model healthy.
    Settled {
        proven: bool,
    },
    /// The apply is over, or a refresh begins: the entries may go out of date, and later writes are not ours.
    Closed,
}

impl Ledger {
    pub fn enter(&mut self, event: Event<'_>) {
        let Revision { model, disk, birth } = self.current;
        match event {
            Event::Begun { as_azurerm, starts_os_upgrade, disowns_drift, recreates, may_reimage } => {
                if disowns_drift && self.change.is_none() {
                    self.instances.values_mut().for_each(|entry| entry.blame = Blame::Untouched);
                }
                // An upgrade may clear such a failure without showing that a new instance can come up on the model.
                // Where the change has brought it another image, its disk holds nothing that a second try would lose.
                let proven = self.baseline.image_version.as_deref();
                let has_new_image =
                    |entry: &Entry| entry.image_version().zip(proven).is_some_and(|(its, it)| its != it);
                let has_failed = |entry: &&mut Entry| {
                    entry.is_judged()
                        && entry.has_failed_to_come_up()
                        && (recreates || (may_reimage && has_new_image(entry)))
                };
                self.instances.values_mut().filter(has_failed).for_each(|entry| entry.doubt(Work::Reimage));
                self.reopen_blame();
                let os_upgrade_owed = starts_os_upgrade || self.owes_os_upgrade();
                let earlier = self.change.unwrap_or_default();
                self.change = Some(Undertaking { state: Urgency::Due, as_azurerm, os_upgrade_owed, ..earlier });
                self.close_drift();
            }
            Event::Created(note) => {
                self.note = note.unwrap_or_default();
                // Azure may date the model a little after its first instances, which have it all the same.
                self.epochs = vec![Epoch { from: Some(Stamp(0)), revision: self.current }];
            }
            Event::Abandoned => self.defer(),
            Event::Changed(change) => self.revise(change),
            Event::Continued => {
                let was_moved =
                    |entry: &&mut Entry| entry.blame != Blame::Untouched && entry.possession == Possession::Has;
                self.instances.values_mut().filter(was_moved).for_each(|entry| entry.doubt(Work::Upgrade));
            }
            Event::Written { new_revision } => self.note_write(new_revision),
            Event::Noted(note) => self.note = note,
            Event::SecretsUnsure { on_disk } => self.secrets = self.secrets.max(Secrets::Replaced { on_disk }),
            Event::SecretsReplaced => self.note_replaced_secrets(true, self.drift.as_ref().and_then(|it| it.since)),
            Event::Stopping => {
                for entry in self.instances.values_mut().filter(|entry| !entry.off_by_choice) {
                    entry.touch();
                    (entry.start_owed, entry.condition) = (true, Condition::Ailing(Ailment::Deallocated));
                }
            }
            Event::Recovered(instance) => self.with(instance, Entry::end_excuse_if_healthy),
            Event::ReimageOwed(instance) => self.with(instance, |entry| entry.doubt(Work::Reimage)),
            Event::Sent(Work::Delete, instance) | Event::Accepted(Work::Delete, instance) => {
                self.surge.iter_mut().for_each(|surge| surge.deleting += 1);
                self.with(instance, |entry| {
                    entry.awaited = matches!(event, Event::Accepted(..)).then_some(Work::Delete)
                });
            }
            Event::Ended { work: Work::Delete, instance, succeeded: true } => self.note_deletion(instance),
            Event::Sent(work, instance) => self.with(instance, |entry| {
                entry.touch();
                entry.doubt(work);
            }),
            Event::Accepted(work, instance) => self.with(instance, |entry| {
                entry.touch();
                entry.end_excuse_if_healthy();
                (entry.awaited, entry.condition) = (Some(work), Condition::Ailing(Ailment::Provisioning));
                entry.is_verified = false;
                if work == Work::Reimage || (work == Work::Upgrade && entry.cost == UpgradeCost::NewOsDisk) {
                    entry.disk = Version::Revision(disk);
                }
                if work == Work::Upgrade {
                    (entry.model, entry.possession) = (Version::Revision(model), Possession::Has);
                }
            }),
            Event::Ended { work, instance, succeeded } => self.with(instance, |entry| {
                entry.awaited = None;
                // The next look must not take a start for an upgrade, nor our reimage for someone else's.
                entry.os_disk.take_if(|_| work == Work::Reimage);
                entry.provisioned.take_if(|_| matches!(work, Work::Restart | Work::Start));
                match succeeded {
                    true => entry.start_owed &= work != Work::Start,
                    false => entry.doubt(work),
                }
            }),
            Event::AzureFinished => {
                // It may have found the change to ask nothing of them, so one that was further behind must show it.
                let earlier = self.earlier_model();
                let moved = |entry: &&mut Entry| !entry.protected && Some(entry.model) == earlier;
                for entry in self.instances.values_mut().filter(moved) {
                    entry.touch();
                    (entry.model, entry.possession) = (Version::Revision(model), Possession::Has);
                }
            }
            Event::OsUpgrade { owed } => self.change.iter_mut().for_each(|change| change.os_upgrade_owed = owed),
            Event::Drained(instance) => self.with(instance, |entry| {
                entry.touch();
                entry.is_verified = false;
            }),
            Event::Verified(instance) => {
                self.with(instance, |entry| (entry.is_verified, entry.may_be_drained) = (true, false));
            }
            Event::Soaked(instances) => {
                self.soaked = Some(instances);
                if self.witnesses().any(|(_, entry)| entry.birth == birth) {
                    self.tried_birth = birth;
                }
            }
            Event::Discredited => (self.soaked, self.tried_birth) = (None, self.baseline.revision.birth),
            Event::Echoing(alerts) => self.echoes = alerts,
            Event::Held => self.change.iter_mut().for_each(|change| change.state = Urgency::Held),
            Event::Surging(raise) => self.ask_for_extras(raise),
            Event::SurgeWithdrawn(extra) => self.withdraw_extras(extra),
            Event::Succeeded { old, new } => {
                self.with(old, |entry| entry.tenure = Tenure::Extra);
                self.with(new, |entry| entry.tenure = Tenure::Permanent);
            }
            Event::Vacating(gap) => self.gap = Some(gap),
            Event::Refilled(built) => {
                self.gap = None;
                self.surge.iter_mut().for_each(|surge| surge.raise.base += built);
            }
            Event::Growing(count) => self.surge.iter_mut().for_each(|surge| surge.raise.base = count),
            Event::SurgeEnding => self.keep_what_the_count_needs(),
            Event::Leaving(instance) => self.with(instance, |entry| entry.tenure = Tenure::Leaving),
            Event::ModeSettled => self.former_mode = None,
            Event::Settled { proven } => self.settle(proven),
            Event::Closed => {
                let leaving = self.instances.values_mut().filter(|entry| entry.tenure == Tenure::Leaving);
                leaving.for_each(|entry| entry.tenure = Tenure::Permanent);
                self.census = None;
                if self.next_write == NextWrite::OursUnlessItShows {
                    self.next_write = NextWrite::Anyones;
                }
            }
        }
    }

    fn with(&mut self, instance: &str, edit: impl FnOnce(&mut Entry)) {
        self.instances.get_mut(instance).map(edit);
    }

    fn defer(&mut self) {
        let deferred = |it| Undertaking { state: Urgency::Deferred, as_azurerm: false, os_upgrade_owed: false, ..it };
        self.change = self.change.map(deferred);
    }

    fn settle(&mut self, proven: bool) {
        if proven {
            self.prove();
        } else if !self.is_birth_tried() && self.works() {
            self.prove_in_place();
        }
        if !self.is_on_trial() {
            (self.change, self.soaked) = (None, None);
            for entry in self.instances.values_mut() {
                (entry.blame, entry.is_verified, entry.may_be_drained) = (Blame::Untouched, false, false);
            }
        }
        self.former_mode = None;
        self.defer();
        self.close_drift();
    }

    /// Makes the current model the baseline.
    pub(super) fn prove(&mut self) {
        self.note.proven = self.model.as_ref().map(Model::label).unwrap_or_default();
        if self.is_on_trial() {
            let secrets = if self.secrets.are_replaced() { self.secrets } else { Secrets::Known };
            let (revision, note_id) = (self.current, self.note.id);
            self.baseline = Baseline { revision, proven: true, secrets, note_id, ..Baseline::default() };
            self.note.proven_secrets_at = self.note.secrets_at;
            self.instances.values_mut().for_each(|entry| entry.blame = Blame::Untouched);
        } else {
            (self.baseline.model, self.baseline.outgrown) = (None, false);
            // The proven ones had been retired, and the way back has brought them anew.
            if self.note.proven_secrets_at > self.baseline.note_id && self.baseline.secrets == Secrets::Known {
                (self.note.proven_secrets_at, self.baseline.note_id) = (self.note.secrets_at, self.note.id);
            }
            // Whatever secrets came and went meanwhile, the set is back at the proven ones.
            self.note.secrets_at = self.note.proven_secrets_at;
            self.note.disk_secrets_at = self.note.disk_secrets_at.min(self.note.secrets_at);
        }
        if self.baseline.image_version.is_none() {
            self.note_proven_image(|_, _| true);
        }
    }

    fn note_write(&mut self, new_revision: bool) {
        let unseen = self.next_write == NextWrite::Ours { new_revision: true };
        self.next_write = NextWrite::Ours { new_revision: new_revision || unseen };
        // Azure may call every instance stale for a write that asks nothing of them.
        for entry in self.instances.values_mut().filter(|entry| !new_revision && entry.possession == Possession::Has) {
            entry.possession = Possession::Spared;
        }
    }

    /// Gives the new model its numbers, and works out what each instance will lack.
    fn revise(&mut self, change: &NewModel) {
        let (before, base, outgrown) = (self.current, self.baseline.revision, self.baseline.outgrown);
        let was_on_trial = self.is_on_trial() || self.is_reverting();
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
        let birth = match (change.from_present.new_instance, change.from_baseline.new_instance) {
            (_, false) => base.birth,
            (false, true) if !self.is_birth_unnumbered(change) => before.birth,
            (_, true) => self.fresh_number(),
        };
        if (Revision { model, disk, birth }) != before {
            self.carry_blame_over();
            // If no write follows, as for `triggers`, the new revision is as old as the model.
            self.begin_epoch(Revision { model, disk, birth }, self.model.as_ref().and_then(|model| model.written));
        } else if change.restores_secrets {
            self.carry_blame_over();
        }
        for entry in self.instances.values_mut() {
            // It fell ill on a model whose secrets nobody has confirmed, so it is given ours.
            if change.restores_secrets && entry.is_judged() && entry.is_sick() && !entry.start_owed {
                entry.doubt(Work::Upgrade);
            }
            // A repair's reimage may be under way, and would bring the old secrets. So a new disk counts only once a
            // look has shown the instance idle after the write.
            entry.os_disk.take_if(|_| disk != before.disk);
            entry.note_revision(before.model, change.restores_secrets);
            // It shows another image than the one that stays, which the revision it was taken to have must explain.
            let is_explained = change.from_present.upgrade == Some(UpgradeCost::NewOsDisk)
                || (entry.model == Version::Revision(base.model)
                    && change.from_baseline.upgrade == Some(UpgradeCost::NewOsDisk));
            if entry.cost == UpgradeCost::NewOsDisk && !is_explained {
                entry.model = Version::Other;
            }
            let cost = match entry.model {
                _ if change.from_present.upgrade.is_none() => Some(entry.cost),
                Version::Revision(held) if held == before.model => change.from_present.upgrade,
                Version::Revision(held) if held == base.model && !outgrown => change.from_baseline.upgrade,
                _ => change.from_present.upgrade.max(Some(entry.cost)),
            };
            // Any upgrade may cost a disk where the image is named otherwise than in the model.
            let of_any_upgrade = Some(entry.cost).filter(|_| entry.possession != Possession::Lacks);
            entry.cost = cost.max(of_any_upgrade).unwrap_or_default();
            let may_be_marked = model != before.model || change.restores_secrets || change.sends_unrecorded_secrets;
            entry.possession = match entry.model == Version::Revision(model) {
                false => Possession::Lacks,
                true if may_be_marked => Possession::Spared,
                true => entry.possession,
            };
        }
        if change.restores_secrets {
            (self.evidence, self.secrets, self.drift) = (None, Secrets::Known, None);
        }
        if change.returns {
            self.take_as_proven();
        }
        let is_revert = (was_on_trial || change.returns) && !self.is_on_trial();
        let is_taken_back = change.from_baseline.is_empty() && outgrown;
        self.change = self.change.map(|it| Undertaking { is_revert, is_taken_back, ..it });
        self.weigh_protection();
    }
}

impl Entry {
    /// Pins down which revision it has, before the model moves on from `present`.
    pub(super) fn note_revision(&mut self, present: u32, secrets_were_replaced: bool) {
        self.model = match self.possession {
            Possession::Has | Possession::Spared | Possession::Unknown => Version::Revision(present),
            // Azure called it stale because of those secrets, which it never got.
            Possession::Lacks if secrets_were_replaced && self.model != Version::Unknown => self.model,
            Possession::Lacks if [Version::Revision(present), Version::Unknown].contains(&self.model) => Version::Other,
            Possession::Lacks => self.model,
        };
    }
}
