//! Which model and which disk an instance has, from what a look shows of it.
//!
//! A Uniform instance says whether it has the latest model, and nothing of its custom data. A Flexible VM says neither.
//! Where the signs do not settle it, the instance counts as having some other version, so that it is moved again.

use std::collections::BTreeSet;

use super::observe::News;
use super::{Entry, Ledger, Possession, Secrets, Version};
use crate::facts::{Fleet, Health, Instance, Mismatch, Mode, ModelStatus, Provisioning};
use crate::plan::UpgradeCost;

impl Ledger {
    pub(super) fn note_model(&self, entry: &mut Entry, fleet: &Fleet, instance: &Instance, news: &News) {
        // While our own work is under way, a VM may show its old model, its new one, or some of each.
        if entry.awaited.is_some() && instance.is_busy() && entry.model == Version::Revision(self.current.model) {
            return;
        }
        let current = Version::Revision(self.current.model);
        let may_have_hidden_model = news.worked_on && self.open_drift().is_some_and(|drift| drift.hides_a_model);
        if may_have_hidden_model && instance.reported != ModelStatus::Current {
            entry.doubt(super::Work::Upgrade);
        }
        if let Some(work) =
            entry.awaited.take_if(|work| *work != super::Work::Delete && news.worked_on && !instance.is_busy())
            && instance.provisioning == Provisioning::Failed
        {
            entry.doubt(work);
        }
        let had_it = entry.model == current;
        let may_have_moved = instance.has_other_image_or_size() || (news.worked_on && self.open_drift().is_some());
        entry.possession = match instance.reported {
            ModelStatus::Current => Possession::Has,
            ModelStatus::Stale if entry.possession == Possession::Spared && !may_have_moved => Possession::Spared,
            ModelStatus::Stale if instance.mismatch == Mismatch::Naming => Possession::Spared,
            ModelStatus::Stale => Possession::Lacks,
            ModelStatus::Unknown => self.infer_possession(entry, fleet, instance, news),
        };
        // A read that lags can call an instance current that was only so before. One that shows work on it does not.
        let is_sure = news.worked_on || entry.model == Version::Unknown || instance.reported == ModelStatus::Unknown;
        match entry.possession {
            Possession::Has if is_sure => entry.model = current,
            // The ledger was inherited in the middle of a change of image or size, which has not reached this one.
            Possession::Lacks
                if entry.model == Version::Unknown && !self.is_at_baseline() && instance.has_other_image_or_size() =>
            {
                entry.model = Version::Revision(self.baseline.revision.model);
            }
            Possession::Lacks if news.worked_on && !had_it => entry.model = Version::Other,
            // It has something of this model already, so it is not simply on the one before.
            Possession::Lacks if self.shows_evidence(entry, fleet, instance) => entry.model = Version::Other,
            // It was given a model that came and went between two looks.
            Possession::Lacks if had_it && instance.has_other_image_or_size() => entry.model = Version::Other,
            _ => {}
        }
        // If our upgrade was still under way at the last look, a repair's reimage may have come just before it.
        self.note_disk(entry, fleet, instance, news, had_it && !entry.is_busy());
    }

    /// `had_model` says that the instance had the present model before this work on it.
    fn note_disk(&self, entry: &mut Entry, fleet: &Fleet, instance: &Instance, news: &News, had_model: bool) {
        let (disk, is_adrift) = (Version::Revision(self.current.disk), self.open_drift().is_some());
        // A reimage builds from the instance's own model, so it helps only if the instance had ours by then. Behind
        // state's back, the image and the disk's contents may have changed in separate writes.
        // And under `latest`, a disk from any model has a newer image.
        let is_our_image = news.new_image && !is_adrift && !fleet.follows_latest;
        let is_from_our_model = had_model || entry.cost == UpgradeCost::NewOsDisk || is_our_image;
        let is_rebuilt = news.new_image || news.new_disk;
        // Azure does not say what work it has done. Only the disk's name tells a reimage, once that is over.
        let may_be_rebuilt = news.worked_on && (instance.is_busy() || entry.os_disk.is_none());
        let is_ill = instance.health != Health::Unread && fleet.ailment(instance).is_some_and(|it| !it.is_passing());
        entry.disk = match self.secrets {
            // The write that rebuilt it may have carried other secrets too. Since it is down, a new disk costs nothing.
            Secrets::Unconfirmed if is_rebuilt && is_ill && is_adrift => Version::Other,
            // It gets another disk when our secrets go back, whichever it has now.
            Secrets::Replaced { on_disk: true } if is_rebuilt && entry.possession == Possession::Has => disk,
            Secrets::Replaced { on_disk: true } if may_be_rebuilt && entry.disk != disk => Version::Other,
            _ if is_rebuilt && entry.possession == Possession::Has && is_from_our_model => disk,
            _ if is_rebuilt && entry.disk != disk => Version::Other,
            _ => entry.disk,
        };
    }

    /// For a Flexible member, of which Azure does not say whether it has the model.
    fn infer_possession(&self, entry: &Entry, fleet: &Fleet, instance: &Instance, news: &News) -> Possession {
        let is_renewed = instance.profile_time.zip(self.revised_at()).is_some_and(|(has, revised)| has > revised);
        match entry.model {
            _ if instance.has_other_image_or_size() => Possession::Lacks,
            Version::Revision(held) if held == self.current.model => Possession::Has,
            _ if is_renewed && entry.model != Version::Other => Possession::Has,
            Version::Unknown if fleet.lacks_a_part(instance) => Possession::Lacks,
            // The ledger was inherited in the middle of a change, and what the VM shows is all there is to go by.
            Version::Unknown if !self.is_at_baseline() => Possession::Has,
            Version::Unknown => Possession::Unknown,
            // It had the image already, so that is no sign of an upgrade, and a reimage would build from its own model.
            Version::Other
                if entry.image.is_some()
                    && !news.new_image
                    && self.evidence.as_ref().is_some_and(BTreeSet::is_empty)
                    && matches!(entry.disk, Version::Revision(disk) if disk != self.current.disk) =>
            {
                Possession::Lacks
            }
            _ if self.shows_upgrade(entry, fleet, instance, news) => Possession::Has,
            _ => Possession::Lacks,
        }
    }

    fn shows_upgrade(&self, entry: &Entry, fleet: &Fleet, instance: &Instance, news: &News) -> bool {
        // Any later write moves a Flexible set's date, so a VM that has changed to the model's image may seem older.
        let is_recent = self.was_provisioned_since_revision(instance) || (news.new_image && self.evidence.is_some());
        let is_done = instance.provisioning == Provisioning::Succeeded && is_recent;
        // An entry that has no image yet is of a new instance, whose creation is no such work.
        // Nor is the write that lifts an instance's protection.
        let was_shielded = entry.protected && !entry.resists_deletion && !entry.asks_to_be_skipped;
        let was_worked_on = news.worked_on && entry.image.is_some() && !was_shielded;
        let mut shown = self.evidence.iter().flatten().map(|part| fleet.has_part(instance, part));
        is_done
            && match fleet.mode {
                // Here work since the write is Azure's upgrade, unless the VM shows otherwise.
                Mode::Automatic | Mode::Rolling if was_worked_on => shown.all(|has| has != Some(false)),
                _ => self.evidence.is_some() && shown.all(|has| has == Some(true)),
            }
    }

    fn shows_evidence(&self, entry: &Entry, fleet: &Fleet, instance: &Instance) -> bool {
        let has_later_image = entry.model == Version::Revision(self.baseline.revision.model)
            && !instance.has_other_image_or_size()
            && self.baseline.model.as_ref().is_some_and(|then| fleet.model.since(then).image_or_size);
        let has_a_part = self.evidence.iter().flatten().any(|part| fleet.has_part(instance, part) == Some(true));
        instance.reported == ModelStatus::Unknown && (has_later_image || has_a_part)
    }

    pub(super) fn was_provisioned_since_revision(&self, instance: &Instance) -> bool {
        instance.provisioned.zip(self.revised_at()).is_none_or(|(provisioned, revised)| provisioned >= revised)
    }
}
