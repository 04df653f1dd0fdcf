//! Brings the records up to date with a look at the instances.

use std::collections::BTreeSet;

use super::drift::Doubt;
use super::record::{Held, Suspicion};
use super::{Blame, Census, Condition, Ledger, Possession, Record, Tenure};
use crate::fleet::{Ailment, Fleet, Health, Instance, Mismatch, Mode, ModelStatus, Provisioning, Role};
use crate::goal::UpgradeCost;
use crate::model::Stamp;

/// What happened to an instance since its record was made.
struct News {
    /// Azure is working on it, or has finished work on it.
    worked_on: bool,
    new_image: bool,
    new_disk: bool,
}

impl Ledger {
    /// `ours` is as for [`Ledger::observe_model`]. The look must not lag behind our own last request.
    pub fn observe(&mut self, fleet: &Fleet, ours: &BTreeSet<String>) {
        let earlier_count = self.count();
        self.observe_model(&fleet.model, ours);
        let has_room = |each: &&Instance| each.role != Role::Standby && (!each.unallocated || fleet.is_evicted(each));
        let is_short = fleet.has_failed && fleet.instances.iter().filter(has_room).count() < fleet.capacity;
        let Fleet { mode, has_health_source, as_of, .. } = *fleet;
        self.census = Some(Census { mode, has_health_source, is_short, vacancies: fleet.vacancies(), as_of });
        if fleet.is_missing_instances() {
            return;
        }
        let is_stopped = !fleet.members().any(Instance::is_on);
        let tenure = self.tenure_of_newcomers(fleet);
        let mut known = std::mem::take(&mut self.instances);
        let is_first_look = known.is_empty();
        let with_drift = known.values().filter(|_| self.drift.is_some());
        let mut images: Vec<_> = with_drift.filter_map(|it| Some((it.model, it.image.clone()?))).collect();
        images.dedup();
        let update = |instance: &Instance| {
            let earlier = known.remove(&instance.id);
            let is_known = earlier.is_some();
            let mut record = earlier.unwrap_or_else(|| self.first_sight(fleet, instance, tenure));
            if !is_known {
                record.suspicion = self.suspicion_at_birth(fleet, instance, is_first_look);
                if self.is_from_a_passing_model(&record, instance, &images) {
                    (record.model, record.disk) = (Held::Other, Held::Other);
                }
            }
            let news = News::of(&record, instance);
            self.note_model(&mut record, fleet, instance, &news);
            self.note_blame(&mut record, fleet, instance, &news);
            self.note_suspicion(&mut record, fleet, instance, &news);
            // A set that is wholly off may have been stopped by an apply that was killed, so that tells of no choice.
            if !is_stopped {
                record.off_by_choice = !instance.is_on() && !record.start_owed;
            }
            self.note_power(&mut record, fleet, instance, &news, is_stopped);
            record.note_sighting(fleet, instance, &news);
            (instance.id.clone(), record)
        };
        self.instances = fleet.members().map(update).collect();
        self.settle_buffer(fleet, earlier_count, known.values());
        self.note_cures();
    }

    /// An instance that has no record has the revision that it was born with.
    fn first_sight(&self, fleet: &Fleet, instance: &Instance, tenure: Tenure) -> Record {
        let earliest = self.epochs.first().map_or(self.current, |epoch| epoch.revision);
        let model = match self.epoch_at(instance.profile_time) {
            Some(epoch) => Held::Revision(epoch.revision.model),
            None if earliest.model == self.current.model && self.epochs.len() <= 1 => Held::Unknown,
            None => Held::Revision(earliest.model),
        };
        let [born_with, when_last_worked_on] = [instance.born, instance.provisioned.or(fleet.as_of)]
            .map(|time| self.epoch_at(time).map_or(earliest, |epoch| epoch.revision).disk);
        // Work since a change may have given it a new disk.
        let is_sure = born_with == when_last_worked_on || born_with == self.current.disk;
        let changed_at = self.revised_at().max(self.open_drift().and_then(|drift| drift.since));
        let was_here_before = changed_at.zip(instance.born).is_none_or(|(changed, born)| born < changed);
        let is_born_with_it =
            self.is_watching() && (!was_here_before || instance.provisioning == Provisioning::Creating);
        let is_born_with_it = is_born_with_it || tenure == Tenure::Extra;
        Record {
            model,
            disk: if is_sure { Held::Revision(born_with) } else { Held::Other },
            blame: if is_born_with_it { Blame::Born } else { Blame::Untouched },
            tenure,
            // The record says how it stood just before the change, so that any work since then is news.
            provisioned: changed_at.filter(|_| was_here_before).map(|Stamp(time)| Stamp(time.saturating_sub(1))),
            ..Record::default()
        }
    }

    /// Azure dates only its last write, so a newcomer may have been born with a model that came and went between two
    /// looks. Its image then differs from the `images` that others of its supposed revision had.
    fn is_from_a_passing_model(&self, record: &Record, instance: &Instance, images: &[(Held, String)]) -> bool {
        let mut of_others = images.iter().filter(|(model, _)| *model == record.model).peekable();
        let is_odd = of_others.peek().is_some() && of_others.all(|(_, image)| Some(image) != instance.image.as_ref());
        let is_behind = record.model != Held::Revision(self.current.model) || instance.has_other_image_or_size();
        is_odd && is_behind && instance.image.is_some() && self.drift.is_some()
    }

    fn note_model(&self, record: &mut Record, fleet: &Fleet, instance: &Instance, news: &News) {
        // While our own work is under way, a VM may show its old model, its new one, or some of each.
        if record.awaited.is_some() && instance.is_busy() && record.model == Held::Revision(self.current.model) {
            return;
        }
        let (current, disk) = (Held::Revision(self.current.model), Held::Revision(self.current.disk));
        if let Some(work) = record.awaited.take_if(|_| news.worked_on && !instance.is_busy())
            && instance.provisioning == Provisioning::Failed
        {
            record.doubt(work);
        }
        let (had_it, was_to_lose_disk) = (record.model == current, record.cost == UpgradeCost::NewOsDisk);
        record.possession = match instance.reported {
            ModelStatus::Current => Possession::Has,
            ModelStatus::Stale if record.possession == Possession::Spared && !instance.has_other_image_or_size() => {
                Possession::Spared
            }
            ModelStatus::Stale => Possession::Lacks,
            ModelStatus::Unknown => self.infer_possession(record, fleet, instance, news),
        };
        // A read that lags can call an instance current that was only so before. One that shows work on it does not.
        let is_sure = news.worked_on || record.model == Held::Unknown || instance.reported == ModelStatus::Unknown;
        match record.possession {
            Possession::Has if is_sure => record.model = current,
            // The ledger was inherited in the middle of a change of image or size, which has not reached this one.
            Possession::Lacks
                if record.model == Held::Unknown && !self.is_at_baseline() && instance.has_other_image_or_size() =>
            {
                record.model = Held::Revision(self.baseline.revision.model);
            }
            Possession::Lacks if news.worked_on && !had_it => record.model = Held::Other,
            // It has something of this model already, so it is not simply on the one before.
            Possession::Lacks if self.shows_evidence(fleet, instance) => record.model = Held::Other,
            // It was given a model that came and went between two looks.
            Possession::Lacks if had_it && instance.has_other_image_or_size() => record.model = Held::Other,
            _ => {}
        }
        if news.new_image || news.new_disk {
            // A reimage builds from the instance's own model, so it helps only if the instance had ours by then. If our
            // upgrade was still under way at the last look, a repair's reimage may have come just before it.
            let had_it = had_it && !record.is_busy();
            let is_from_our_model = had_it || was_to_lose_disk || (news.new_image && self.came_with_the_image());
            if record.possession == Possession::Has && is_from_our_model {
                record.disk = disk;
            } else if record.disk != disk {
                record.disk = Held::Other;
            }
        }
    }

    /// Whether the present disk revision is no younger than the present image.
    fn came_with_the_image(&self) -> bool {
        self.open_drift().is_none()
    }

    /// For a Flexible member, of which Azure does not say whether it has the model.
    fn infer_possession(&self, record: &Record, fleet: &Fleet, instance: &Instance, news: &News) -> Possession {
        let is_renewed = instance.profile_time.zip(self.revised_at()).is_some_and(|(has, revised)| has > revised);
        match record.model {
            _ if instance.has_other_image_or_size() => Possession::Lacks,
            Held::Revision(held) if held == self.current.model => Possession::Has,
            _ if is_renewed && record.model != Held::Other => Possession::Has,
            Held::Unknown if fleet.lacks_a_part(instance) => Possession::Lacks,
            // The ledger was inherited in the middle of a change, and what the VM shows is all there is to go by.
            Held::Unknown if !self.is_at_baseline() => Possession::Has,
            Held::Unknown => Possession::Unknown,
            // It had the image already, so that is no sign of an upgrade, and a reimage would build from its own model.
            Held::Other
                if record.image.is_some()
                    && !news.new_image
                    && self.evidence.as_ref().is_some_and(BTreeSet::is_empty)
                    && matches!(record.disk, Held::Revision(disk) if disk != self.current.disk) =>
            {
                Possession::Lacks
            }
            _ if self.shows_upgrade(fleet, instance, news.worked_on && record.image.is_some()) => Possession::Has,
            _ => Possession::Lacks,
        }
    }

    /// `was_worked_on` must leave out the work of creating it.
    fn shows_upgrade(&self, fleet: &Fleet, instance: &Instance, was_worked_on: bool) -> bool {
        let is_done = instance.provisioning == Provisioning::Succeeded && self.was_provisioned_since_revision(instance);
        let mut shown = self.evidence.iter().flatten().map(|part| fleet.has_part(instance, part));
        is_done
            && match fleet.mode {
                // Here work since the write is Azure's upgrade, unless the VM shows otherwise.
                Mode::Automatic | Mode::Rolling if was_worked_on => shown.all(|has| has != Some(false)),
                _ => self.evidence.is_some() && shown.all(|has| has == Some(true)),
            }
    }

    fn shows_evidence(&self, fleet: &Fleet, instance: &Instance) -> bool {
        instance.reported == ModelStatus::Unknown
            && self.evidence.iter().flatten().any(|part| fleet.has_part(instance, part) == Some(true))
    }

    fn was_provisioned_since_revision(&self, instance: &Instance) -> bool {
        instance.provisioned.zip(self.revised_at()).is_none_or(|(provisioned, revised)| provisioned >= revised)
    }

    fn note_blame(&self, record: &mut Record, fleet: &Fleet, instance: &Instance, news: &News) {
        let is_recent = news.worked_on && (instance.is_busy() || self.was_provisioned_since_revision(instance));
        // In Manual mode, work on an instance that Azure still calls stale was its owner's restart or the like.
        let may_be_upgrade = instance.reported != ModelStatus::Stale || fleet.mode != Mode::Manual;
        let has_the_change =
            record.possession == Possession::Has && self.has_everything(record) && !self.is_at_baseline();
        let is_under_way = !self.is_at_baseline() || self.open_drift().is_some();
        if self.is_watching() && ((is_under_way && is_recent && may_be_upgrade) || has_the_change) {
            record.touch();
        }
    }

    fn suspicion_at_birth(&self, fleet: &Fleet, instance: &Instance, is_first_look: bool) -> Suspicion {
        let Some(drift) = self.drift.as_ref().filter(|drift| drift.secrets != Doubt::None) else {
            return Suspicion::None;
        };
        let is_younger = instance.born.zip(drift.since).is_some_and(|(born, since)| born >= since);
        let is_telling = drift.secrets == Doubt::Likely || is_sick(fleet, instance);
        // Azure dates only its last write, and a killed apply may have made another before it and its rollback.
        let may_be_from_between = drift.secrets == Doubt::Likely && (!is_first_look || is_sick(fleet, instance));
        match () {
            _ if (is_younger && is_telling) || (may_be_from_between && is_sick(fleet, instance)) => Suspicion::Disk,
            _ if may_be_from_between => Suspicion::Model,
            _ => Suspicion::None,
        }
    }

    fn note_suspicion(&self, record: &mut Record, fleet: &Fleet, instance: &Instance, news: &News) {
        let Some(drift) = self.open_drift().filter(|drift| drift.secrets != Doubt::None) else { return };
        let is_since = instance.provisioned.zip(drift.since).is_none_or(|(provisioned, since)| provisioned >= since);
        let is_recent = is_since || instance.is_busy() || is_sick(fleet, instance);
        // Azure dates only its last write, so earlier work may still have followed a killed apply's first.
        if !news.worked_on || !(is_recent || drift.secrets == Doubt::Likely) {
            return;
        }
        // A new image explains a new disk. Where the disk's earlier name is not known, any work may have been a reimage.
        let was_reimaged = (news.new_disk && !news.new_image)
            || (is_recent && drift.secrets == Doubt::Likely && record.os_disk.is_none());
        let is_telling = drift.secrets == Doubt::Likely && (is_sick(fleet, instance) || instance.is_busy());
        let suspicion = match () {
            _ if was_reimaged || is_telling || (news.new_disk && is_sick(fleet, instance)) => Suspicion::Disk,
            _ if drift.secrets > Doubt::Accompanied || is_sick(fleet, instance) => Suspicion::Model,
            _ => Suspicion::None,
        };
        record.suspicion = record.suspicion.max(suspicion);
    }

    fn was_stopped(&self) -> bool {
        self.open_drift().is_some_and(|drift| drift.needed_stopping)
    }

    fn note_power(&self, record: &mut Record, fleet: &Fleet, instance: &Instance, news: &News, is_stopped: bool) {
        // Any later work clears the failure, and leaves the instance off.
        let was_running = record.ailment() != Some(Ailment::Deallocated) && record.condition != Condition::Evicted;
        let went_off = news.new_image && was_running && instance.is_deallocated();
        let found_no_room = (instance.unallocated || went_off) && (self.is_short() || self.is_watching());
        let was_left_off = is_stopped && self.was_stopped() && !record.off_by_choice;
        let is_off = instance.power.as_deref() != Some("running");
        let was_evicted = fleet.is_evicted(instance) && !record.start_owed && !was_left_off;
        record.start_owed = is_off && !was_evicted && (record.start_owed || found_no_room || was_left_off);
    }
}

fn is_sick(fleet: &Fleet, instance: &Instance) -> bool {
    instance.health != Health::Unread && fleet.ailment(instance).is_some_and(|ailment| !ailment.is_passing())
}

impl News {
    fn of(record: &Record, instance: &Instance) -> News {
        fn differs<T: PartialEq>(had: &Option<T>, has: &Option<T>) -> bool {
            had.is_some() && has.is_some() && had != has
        }
        let (new_image, new_disk) =
            (differs(&record.image, &instance.image), differs(&record.os_disk, &instance.os_disk));
        let is_later = record.provisioned.zip(instance.provisioned).is_some_and(|(then, now)| now > then);
        let worked_on = instance.provisioning == Provisioning::Updating || is_later || new_image || new_disk;
        News { worked_on, new_image, new_disk }
    }
}

impl Record {
    fn note_sighting(&mut self, fleet: &Fleet, instance: &Instance, news: &News) {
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
        self.cost = match instance.mismatch {
            _ if self.possession != Possession::Lacks => UpgradeCost::MayRestart,
            Mismatch::None | Mismatch::Size => UpgradeCost::MayRestart,
            Mismatch::MayLoseDisk => UpgradeCost::MayLoseDisk,
            Mismatch::OsDisk => UpgradeCost::NewOsDisk,
        };
        (self.zone, self.protected) = (instance.zone.clone(), instance.protected);
        // While work goes on, these keep what was there before it, so that its end is news too.
        if !instance.is_busy() {
            self.image = instance.image.clone();
            self.os_disk = instance.os_disk.or(self.os_disk);
            self.provisioned = instance.provisioned;
        }
    }
}
