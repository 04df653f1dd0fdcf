//! The baseline as a model that the set may go back to, after it has moved on to others.

use serde::{Deserialize, Serialize};

use super::{Baseline, Ledger, Revision, Secrets};

/// Says that the baseline ran healthy, with the secrets that its state has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    revision: Revision,
    /// The exact version of the image that its instances ran.
    pub image_version: Option<String>,
}

impl Ledger {
    pub fn proof(&self) -> Option<Proof> {
        let Baseline { revision, proven, has_died, secrets, image_version, .. } = &self.baseline;
        (*proven && !has_died && *secrets == Secrets::Known)
            .then(|| Proof { revision: *revision, image_version: image_version.clone() })
    }

    /// Whether a resource that a `rollout` block gates has moved on to another baseline since `proof`.
    pub fn has_moved_on_from(&self, proof: &Proof) -> bool {
        self.baseline.revision != proof.revision && self.note.id > 0
    }

    /// Called after a look. A model can die long after its rollout has ended well, and an outage can pass.
    pub(super) fn review_proof(&mut self) {
        if self.is_at_baseline() && !self.is_due() {
            let running = || self.instances.values().filter(|entry| !entry.is_off());
            self.baseline.has_died = 2 * running().filter(|entry| entry.is_sick()).count() > running().count();
        }
    }

    /// The current model becomes the baseline without a trial, so no rollback can lead to the one that it leaves.
    pub(super) fn take_as_proven(&mut self) {
        self.baseline = Baseline { revision: self.current, proven: true, note_id: self.note.id, ..Baseline::default() };
    }
}
