//! Whose health speaks for or against the change, as changes and applies follow one another.

use super::record::Held;
use super::{Baseline, Blame, Condition, Ledger, Record, Revision};

impl Ledger {
    /// Called as the model moves on. The next change answers for whoever is well.
    pub(super) fn carry_blame_over(&mut self) {
        self.reassign_blame(|ledger, record| match record.blame {
            Blame::Excused | Blame::Born if record.condition == Condition::Healthy => Blame::Answerable,
            _ => ledger.blame_for_earlier_harm(record),
        });
    }

    /// Called as an apply begins. An instance that is down with only part of the change does not show it to be bad.
    pub(super) fn reopen_blame(&mut self) {
        self.reassign_blame(|ledger, record| match ledger.has_everything(record) {
            true => record.blame,
            false => ledger.blame_for_earlier_harm(record),
        });
    }

    /// Called after each look.
    pub(super) fn note_cures(&mut self) {
        let works = self.works();
        self.reassign_blame(|_, record| match (record.blame, record.condition) {
            (Blame::AwaitingCure, Condition::Healthy) => Blame::Answerable,
            (Blame::AwaitingCure, _) if works => Blame::Excused,
            (blame, _) => blame,
        });
    }

    /// What comes next may be meant to cure it. But one that is down on what works for others has a reason of its own.
    fn blame_for_earlier_harm(&self, record: &Record) -> Blame {
        let Baseline { revision: Revision { model, disk }, proven, .. } = self.baseline;
        let runs = (record.model, record.disk);
        let shows_it_works =
            |other: &Record| other.condition == Condition::Healthy && (other.model, other.disk) == runs;
        match () {
            _ if !record.is_judged() || !record.is_sick() || record.start_owed => record.blame,
            _ if proven && runs == (Held::Revision(model), Held::Revision(disk)) => Blame::Excused,
            _ if record.model != Held::Other && self.instances.values().any(shows_it_works) => Blame::Excused,
            _ => Blame::AwaitingCure,
        }
    }

    fn reassign_blame(&mut self, blame: impl Fn(&Ledger, &Record) -> Blame) {
        let blames: Vec<Blame> = self.instances.values().map(|record| blame(self, record)).collect();
        self.instances.values_mut().zip(blames).for_each(|(record, blame)| record.blame = blame);
    }
}
