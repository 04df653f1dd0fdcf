//! Brings the entries up to date with a look at the instances.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Blame, Census, Condition, Entry, Ledger, Ownership, Possession, Tenure, Version};
use crate::facts::{
    Ailment, Eviction, Fleet, Health, Instance, Mismatch, Mode, ModelStatus, Provisioning, Role, Stamp,
};
use crate::plan::UpgradeCost;
use crate::record::Label;

/// What happened to an instance since its entry was made.
pub(super) struct News {
    /// Azure is working on it, or has finished work on it.
    pub worked_on: bool,
    pub new_image: bool,
    pub new_disk: bool,
}

/// What is left of the instances that the ledger knew before a look.
struct Acquaintance {
    images: BTreeSet<String>,
    are_all_gone: bool,
}

impl Ledger {
    /// The look must not lag behind our own last request.
    pub fn observe(&mut self, fleet: &Fleet, ours: &Ownership) {
        let earlier_count = self.count();
        self.observe_model(&fleet.model, ours);
        let has_room = |each: &&Instance| each.role != Role::Standby && (!each.unallocated || fleet.is_evicted(each));
        let is_short = fleet.has_failed && fleet.instances.iter().filter(has_room).count() < fleet.capacity;
        let Fleet { mode, has_health_source, as_of, .. } = *fleet;
        let (vacancies, lacks_health) = (fleet.vacancies(), fleet.has_unread_health());
        self.census = Some(Census { mode, has_health_source, is_short, vacancies, lacks_health, late_skips: 0, as_of });
        if fleet.is_missing_instances() {
            return;
        }
        let is_stopped = !fleet.members().any(Instance::is_on);
        let tenure = self.tenure_of_newcomers(fleet);
        let mut known = std::mem::take(&mut self.instances);
        // Without a record, a set that is wholly off may have been left so by a killed apply, and not by choice.
        let shows_choices = !is_stopped || (self.record().is_some() && !self.was_stopped());
        let acquaintance = Acquaintance {
            images: known.values().filter_map(|entry| entry.image.clone()).collect(),
            are_all_gone: fleet.members().all(|instance| !known.contains_key(&instance.id)),
        };
        let update = |instance: &Instance| {
            let vm_id = instance.vm_id.as_deref().map(Label::of);
            let is_same = |entry: &Entry| entry.vm_id.zip(vm_id).is_none_or(|(had, has)| had == has);
            let earlier = known.remove(&instance.id).filter(is_same);
            let instance = &*self.as_it_counts(instance, earlier.as_ref(), fleet);
            let mut entry =
                earlier.unwrap_or_else(|| self.first_sight(fleet, instance, tenure(instance), &acquaintance));
            entry.vm_id = vm_id.or(entry.vm_id);
            let news = News::of(&entry, instance);
            self.note_model(&mut entry, fleet, instance, &news);
            self.note_blame(&mut entry, fleet, instance, &news);
            if shows_choices {
                entry.off_by_choice = !instance.is_on() && !entry.start_owed;
            }
            self.note_power(&mut entry, fleet, instance, &news, is_stopped);
            self.note_wishes(&mut entry, fleet, instance, &news);
            entry.note_sighting(fleet, instance, &news);
            (instance.id.clone(), entry)
        };
        self.instances = fleet.members().map(update).collect();
        let (deleted, gone): (Vec<_>, Vec<_>) = known.values().partition(|entry| entry.is_being_deleted());
        deleted.into_iter().for_each(|entry| self.take_out_of_surge(entry));
        let lost = gone.iter().filter(|entry| fleet.eviction == Eviction::Delete || entry.may_be_reaped()).count();
        self.settle_surge(fleet, earlier_count, (lost, gone.len() - lost));
        self.settle_gap(fleet, lost);
        self.weigh_protection();
        self.note_cures();
    }

    /// Adds to the last look what only the instances' own views tell. Terraform plans again during an apply and shows
    /// nobody, so whatever else has changed since the refresh is left out: the apply is to refuse it, not to forecast it.
    pub fn observe_health(&mut self, fleet: &Fleet) {
        let skipped_before = self.skipped_by_request();
        let mut entries = std::mem::take(&mut self.instances);
        for instance in fleet.members() {
            let Some(entry) = entries.get_mut(&instance.id) else { continue };
            let news = News::of(entry, instance);
            if !news.worked_on && !entry.is_off() && !entry.is_busy() && instance.is_on() {
                let asked_at_refresh = entry.asks_to_be_skipped;
                self.note_wishes(entry, fleet, instance, &news);
                entry.note_condition(fleet, instance, &news);
                entry.asks_to_be_skipped |= asked_at_refresh;
                entry.protected |= entry.asks_to_be_skipped;
            }
        }
        self.instances = entries;
        let late_skips = self.skipped_by_request() - skipped_before;
        if let Some(census) = &mut self.census {
            (census.lacks_health, census.late_skips, census.as_of) = (false, late_skips, fleet.as_of.or(census.as_of));
        }
    }

    /// After a rollback has pinned the image, the instances that it did not reach need nothing. But Azure would upgrade
    /// them ungated on getting the set back, so there they count as being on another image, and we move them first.
    fn as_it_counts<'a>(&self, instance: &'a Instance, entry: Option<&Entry>, fleet: &Fleet) -> Cow<'a, Instance> {
        let has_model = entry.is_some_and(|entry| entry.model == Version::Revision(self.current.model));
        let stays_manual = fleet.mode == Mode::Manual && self.former_mode.is_none();
        match instance.mismatch {
            Mismatch::Naming if !(has_model && stays_manual) => {
                Cow::Owned(Instance { mismatch: Mismatch::OsDisk, ..instance.clone() })
            }
            _ => Cow::Borrowed(instance),
        }
    }

    /// An instance that has no entry has the revision that it was born with. But drift may hide a model that came and
    /// went. An image that none of the known instances has is a sign of one. Without a record, so is illness, and so is
    /// a fleet that has been wholly replaced.
    fn first_sight(&self, fleet: &Fleet, instance: &Instance, tenure: Tenure, known: &Acquaintance) -> Entry {
        let Acquaintance { images, are_all_gone } = known;
        let has_strange_image =
            instance.mismatch == Mismatch::OsDisk && instance.image.as_ref().is_some_and(|it| !images.contains(it));
        let is_suspect = (instance.health == Health::Unhealthy || *are_all_gone) && self.record().is_none();
        let may_have_any = self.open_drift().is_some() && !images.is_empty() && (has_strange_image || is_suspect);
        let earliest = self.epochs.first().map_or(self.current, |epoch| epoch.revision);
        let model = match self.epoch_at(instance.profile_time) {
            Some(epoch) if epoch.revision == self.current => Version::Revision(self.current.model),
            _ if may_have_any => Version::Other,
            Some(epoch) => Version::Revision(epoch.revision.model),
            None if earliest.model == self.current.model && self.epochs.len() <= 1 => Version::Unknown,
            None => Version::Revision(earliest.model),
        };
        let [born_with, when_last_worked_on] = [instance.born, instance.provisioned.or(fleet.as_of)]
            .map(|time| self.epoch_at(time).map_or(earliest, |epoch| epoch.revision).disk);
        // Work since a change may have given it a new disk.
        let is_sure = born_with == when_last_worked_on || born_with == self.current.disk;
        let changed_at = self.revised_at().max(self.open_drift().and_then(|drift| drift.since));
        let was_here_before = changed_at.zip(instance.born).is_none_or(|(changed, born)| born < changed);
        let is_born_with_it =
            self.is_watching() && (!was_here_before || instance.provisioning == Provisioning::Creating);
        let is_known = [self.baseline.revision.model, self.current.model].map(Version::Revision).contains(&model);
        let has_hidden_model = self.open_drift().is_some() && !is_known && model != Version::Unknown;
        let is_born_with_it = is_born_with_it || tenure == Tenure::Extra || has_hidden_model;
        Entry {
            model,
            disk: if is_sure { Version::Revision(born_with) } else { Version::Other },
            birth: self.epoch_at(instance.born.min(instance.profile_time)).map_or(earliest, |it| it.revision).birth,
            blame: if is_born_with_it { Blame::Born } else { Blame::Untouched },
            tenure,
            // The entry says how it stood just before the change, so that any work since then is news.
            provisioned: changed_at.filter(|_| was_here_before).map(|Stamp(time)| Stamp(time.saturating_sub(1))),
            ..Entry::default()
        }
    }

    fn note_blame(&self, entry: &mut Entry, fleet: &Fleet, instance: &Instance, news: &News) {
        if self.has_shown_all_it_can(entry) {
            return;
        }
        let is_recent = news.worked_on && (instance.is_busy() || self.was_provisioned_since_revision(instance));
        // In Manual mode, work on an instance that Azure still calls stale was its owner's restart or the like.
        let may_be_upgrade = instance.reported != ModelStatus::Stale || fleet.mode != Mode::Manual;
        let has_the_change =
            entry.possession == Possession::Has && self.has_everything(entry) && !self.is_at_baseline();
        let is_under_way = !self.is_at_baseline() || self.open_drift().is_some();
        // A killed rollback has written the model again since such an instance got the change.
        let had_earlier_write =
            self.open_drift().is_some_and(|it| news.new_image || (it.hides_a_model && news.worked_on));
        if self.is_watching() && ((is_under_way && is_recent && may_be_upgrade) || has_the_change || had_earlier_write)
        {
            if entry.blame == Blame::Untouched && self.was_excused(&instance.id) && fleet.ailment(instance).is_some() {
                entry.blame = Blame::Excused;
            }
            entry.touch();
        }
    }

    /// Azure asks an application once, before its upgrade begins. So an instance cannot opt out after the change has
    /// reached it, or a bad change could escape both its verdict and its rollback. Automatic mode asks nobody, and
    /// Azure would upgrade a skipped instance, ungated, on getting the set back.
    fn note_wishes(&self, entry: &mut Entry, fleet: &Fleet, instance: &Instance, news: &News) {
        let is_asked = fleet.mode != Mode::Automatic && self.former_mode != Some(Mode::Automatic);
        let asks = if instance.health == Health::Unread { entry.asks_to_be_skipped } else { instance.wishes.skip };
        entry.asks_to_be_skipped =
            asks && is_asked && instance.is_on() && entry.blame == Blame::Untouched && entry.stays();
        // An application that is down or unread keeps its place.
        entry.phase = instance.wishes.phase.or(entry.phase.filter(|_| !news.new_disk));
    }

    /// How many instances are left out at their application's request.
    pub fn skipped_by_request(&self) -> usize {
        self.instances.values().filter(|entry| entry.asks_to_be_skipped).count()
    }

    /// How many of those the refresh did not know of. Terraform hands nothing of a plan's own reads to its apply, so
    /// the apply cannot tell that these were to be left out, unless they still ask.
    pub fn skipped_since_refresh(&self) -> usize {
        self.census.map_or(0, |census| census.late_skips)
    }

    fn was_stopped(&self) -> bool {
        self.open_drift().is_some_and(|drift| drift.needed_stopping)
    }

    fn note_power(&self, entry: &mut Entry, fleet: &Fleet, instance: &Instance, news: &News, is_stopped: bool) {
        // Any later work clears the failure, and leaves the instance off.
        let was_running = entry.ailment() != Some(Ailment::Deallocated) && entry.condition != Condition::Evicted;
        let went_off = news.new_image && was_running && instance.is_deallocated();
        let found_no_room = (instance.unallocated || went_off) && (self.is_short() || self.is_watching());
        let was_left_off = is_stopped && self.was_stopped() && !entry.off_by_choice;
        let is_off = instance.power.as_deref() != Some("running");
        let was_evicted = fleet.is_evicted(instance) && !entry.start_owed && !was_left_off;
        entry.start_owed = is_off && !was_evicted && (entry.start_owed || found_no_room || was_left_off);
    }
}

impl News {
    fn of(entry: &Entry, instance: &Instance) -> News {
        fn differs<T: PartialEq>(had: &Option<T>, has: &Option<T>) -> bool {
            had.is_some() && has.is_some() && had != has
        }
        let (new_image, new_disk) =
            (differs(&entry.image, &instance.image), differs(&entry.os_disk, &instance.os_disk));
        let is_later = entry.provisioned.zip(instance.provisioned).is_some_and(|(then, now)| now > then);
        let worked_on = instance.provisioning == Provisioning::Updating || is_later || new_image || new_disk;
        News { worked_on, new_image, new_disk }
    }
}

impl Entry {
    fn note_condition(&mut self, fleet: &Fleet, instance: &Instance, news: &News) {
        let was_read = matches!(
            self.condition,
            Condition::Healthy
                | Condition::Ailing(Ailment::Unhealthy | Ailment::Initializing | Ailment::NoHealthReport)
        );
        let is_uncured = self.condition == Condition::Ailing(Ailment::Unhealthy)
            && self.blame != Blame::Untouched
            && self.possession == Possession::Lacks
            && !news.worked_on;
        self.condition = match fleet.ailment(instance) {
            _ if fleet.is_evicted(instance) && !self.start_owed => Condition::Evicted,
            Some(Ailment::NoHealthReport) if instance.health == Health::Unread => match was_read && !news.worked_on {
                true => self.condition,
                false => Condition::Unread,
            },
            Some(ailment) => Condition::Ailing(ailment),
            // Once the set's model has no source, a Flexible VM's own report is no longer read. Nothing has cured it.
            None if instance.health == Health::NoSource && is_uncured => self.condition,
            // It should have the model's health source by now, so its silence is no sign of health.
            None if instance.health == Health::NoSource
                && fleet.has_health_source
                && self.possession == Possession::Has =>
            {
                Condition::Ailing(Ailment::NoHealthReport)
            }
            None => Condition::Healthy,
        };
    }

    fn note_sighting(&mut self, fleet: &Fleet, instance: &Instance, news: &News) {
        self.note_condition(fleet, instance, news);
        self.cost = match instance.mismatch {
            Mismatch::Naming => UpgradeCost::MayLoseDisk,
            _ if self.possession != Possession::Lacks => UpgradeCost::MayRestart,
            Mismatch::None | Mismatch::Size => UpgradeCost::MayRestart,
            Mismatch::MayLoseDisk => UpgradeCost::MayLoseDisk,
            Mismatch::OsDisk => UpgradeCost::NewOsDisk,
        };
        (self.zone, self.protected) = (instance.zone.clone(), instance.protected || self.asks_to_be_skipped);
        self.resists_deletion = instance.protected_from_scale_in && !self.protected;
        self.has_data_disk = instance.has_data_disk;
        // While work goes on, these keep what was there before it, so that its end is news too.
        if !instance.is_busy() {
            self.image = instance.image.clone();
            self.os_disk = instance.os_disk.or(self.os_disk);
            self.provisioned = instance.provisioned;
        }
    }
}
