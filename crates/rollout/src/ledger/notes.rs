//! The ledger and the record: writing our own note, and learning from those that the ledger has not seen.

use std::collections::BTreeSet;

use super::drift::{Ownership, Secrets};
use super::surge::Surge;
use super::{Baseline, Blame, Epoch, Event, Ledger, NextWrite, Possession, Revision, Undertaking, Urgency};
use crate::facts::{Difference, Mode, Model, Stamp, extension_name};
use crate::record::{Date, Label, Note, Record, Unfinished};

impl Ledger {
    /// The last of our notes that the ledger accounts for.
    pub(crate) fn note(&self) -> &Note {
        &self.note
    }

    /// As it was last seen.
    pub fn record(&self) -> Option<&Record> {
        self.model.as_ref().map(|model| &model.record).filter(|record| !record.is_empty())
    }

    /// Azure may take any write as its cue to build the instances that a set lacks, and outside Manual mode to move the
    /// stale ones. No plan has forecast that for a write of the record.
    pub fn may_write_record(&self) -> bool {
        let has_unknown = self.movable().any(|(_, entry)| entry.possession == Possession::Unknown);
        !self.is_short()
            && match self.model.as_ref().map_or(Mode::Manual, |model| model.mode) {
                Mode::Manual => true,
                // Azure leaves no instance behind in this mode, so one whose model nobody can tell is not stale.
                Mode::Automatic => !self.has_stale(),
                Mode::Rolling => !self.has_stale() && !has_unknown,
            }
    }

    /// When the current revision took over, once a look has shown the write that made it.
    pub(crate) fn dated_revision(&self) -> Option<Stamp> {
        self.revised_at()
            .filter(|_| self.note.model_at > 0 && self.next_write != NextWrite::Ours { new_revision: true })
    }

    /// Whether `seen` has a note from an apply of this resource that Terraform has not saved.
    pub fn has_missed_an_apply(&self, seen: &Model, author: Label) -> bool {
        seen.record.note_of(author).is_some_and(|note| note.id > self.note.id)
    }

    /// What a fresh runner would need to know of the change that is under way, as far as the ledger knows it.
    pub(crate) fn unfinished(&self) -> Option<Unfinished> {
        // An extension resource leaves an instance to the set if the upgrade would cost it a disk.
        let is_left_over =
            self.author != Label::SET && self.movable().any(|(_, it)| it.possession == Possession::Lacks);
        let is_excused = |entry: &super::Entry| match entry.blame {
            Blame::Untouched => entry.is_down_by_itself(),
            blame => blame == Blame::Excused,
        };
        let is_open = self.is_due() || self.is_held() || self.surge.is_some() || self.has_gap() || is_left_over;
        is_open.then(|| Unfinished {
            owes_start: self.instances.values().any(|entry| entry.start_owed),
            surge: self.surge.and_then(Surge::for_record),
            gap: self.gap,
            excused: self.movable().filter(|(_, entry)| is_excused(entry)).map(|(id, _)| Label::of(id)).collect(),
            ..Unfinished::default()
        })
    }

    /// Whether our last note says that this instance was down before the change reached it.
    pub(super) fn was_excused(&self, id: &str) -> bool {
        self.note.unfinished.as_ref().is_some_and(|change| change.excused.contains(&Label::of(id)))
    }

    /// The lowest hold of the other resources' changes, and whose it is. An upgrade brings an instance the whole model,
    /// so our batches would ship those changes too.
    pub fn others_hold(&self) -> Option<(usize, Label)> {
        self.record()?.others(self.author).filter_map(|(author, it)| Some((it.hold_at_percent?, author))).min()
    }

    /// Whether all that instances lack is the change of an extension resource that has a block of its own.
    pub(super) fn serves_another_block(&self) -> bool {
        let has_own_change = self.change.is_some_and(|change| !change.is_taken_back)
            || self.open_drift().is_some_and(|drift| !drift.arguments.is_empty());
        let mut others = self.record().into_iter().flat_map(|record| record.others(self.author));
        !has_own_change && others.any(|(author, change)| author != Label::SET && !change.follows_set)
    }

    /// Takes in the note of an apply that Terraform has not saved: it was killed, or an older state has been restored.
    pub(super) fn catch_up_with_record(&mut self, seen: &Model) {
        let Some(note) = seen.record.note_of(self.author).filter(|note| note.id > self.note.id) else { return };
        let since = note.exact_date().or(seen.written);
        let known = std::mem::replace(&mut self.note, note.clone());
        self.gap = note.unfinished.as_ref().and_then(|change| change.gap);
        let replaced_after = |id: u32| match note.secrets_at > id {
            true => Secrets::Replaced { on_disk: note.disk_secrets_at > id },
            false => Secrets::Known,
        };
        if self.model.is_none() {
            // The state is new or from before the record, so no number tells what it has missed. It is taken to have
            // all that was finished.
            self.baseline.note_id = note.id;
            let Some(change) = &note.unfinished else { return };
            self.secrets = replaced_after(note.proven_secrets_at);
            if self.is_at_baseline() {
                let model = self.fresh_number();
                self.epochs = vec![Epoch { from: None, revision: self.current }];
                self.begin_epoch(Revision { model, ..self.current }, since);
                self.baseline = Baseline { revision: self.current, secrets: self.secrets, ..self.baseline.clone() };
            }
            return self.take_up(change);
        }
        if note.proven_secrets_at > self.baseline.note_id {
            self.baseline.secrets = replaced_after(self.baseline.note_id);
        }
        if note.secrets_at != known.secrets_at {
            let on_disk = note.disk_secrets_at != known.disk_secrets_at;
            match note.secrets_at == note.proven_secrets_at {
                // That apply has finished, so every instance has the same secrets, whichever they are.
                true => self.secrets = self.secrets.max(Secrets::Replaced { on_disk }),
                false => self.note_replaced_secrets(on_disk, since),
            }
        }
        let last_known =
            self.model.as_ref().and_then(|known| known.written).map(|Stamp(it)| Stamp(it.saturating_add(1)));
        match note.date {
            _ if note.unfinished.is_none() || note.model_at <= known.id => {}
            // Nothing dates a model that came and went, so any instance that was born since our last look may have it.
            _ if note.earlier_model_at > known.id => {
                self.note_unknown_births(last_known, since);
                self.reopen_drift(since).hides_a_model = true;
            }
            Some(Date::At(_)) => {}
            Some(Date::After(look)) => self.note_unknown_births(last_known.max(Some(look)), since),
            None => self.note_unknown_births(last_known, since),
        }
        let is_proven =
            note.model_at > known.id && (note.proven, note.proven_secrets_at) == (seen.label(), note.secrets_at);
        self.drift.iter_mut().for_each(|drift| drift.is_proven = is_proven);
        self.replace_surge(note.unfinished.as_ref().and_then(|change| change.surge));
        note.unfinished.iter().for_each(|change| self.take_up(change));
    }

    fn take_up(&mut self, change: &Unfinished) {
        self.change = Some(Undertaking { state: Urgency::Due, ..self.change.unwrap_or_default() });
        self.former_mode = change.former_mode.or(self.former_mode);
        for (id, entry) in &mut self.instances {
            entry.may_be_drained = true;
            // That apply knew more than the state that it started from.
            if entry.is_judged() && entry.is_sick() && change.excused.contains(&Label::of(id)) {
                entry.blame = Blame::Excused;
            }
        }
        self.reopen_drift(self.note.exact_date()).needed_stopping |= change.owes_start;
        if change.owes_start {
            self.enter(Event::Stopping);
        }
    }

    /// Gives the instances that were born in this time a revision of their own, so that they are moved either way.
    fn note_unknown_births(&mut self, from: Option<Stamp>, until: Option<Stamp>) {
        if from < until {
            let unknown = self.revision_with_other_secrets(self.secrets.delta().new_disk);
            self.epochs.retain(|epoch| epoch.from < from);
            self.epochs.extend([Epoch { from, revision: unknown }, Epoch { from: until, revision: self.current }]);
        }
    }

    /// Azure does not show that an extension resource has changed only its protected settings, or has come and gone,
    /// but its note does. If that change is unfinished, the set has to count it, or some instances would never get it.
    pub(super) fn others_hidden_change(&self, seen: &Model, known: &Model) -> Option<Difference> {
        let others = seen.record.others(Label::SET).map(|(author, _)| author).filter(|_| self.author == Label::SET);
        let authors: Vec<Label> = others.filter(|author| new_change(seen, known, *author).is_some()).collect();
        let is_theirs = |part: &&String| extension_name(part).is_some() && authors.contains(&Label::of(part));
        let unshown: BTreeSet<String> = seen.parts.keys().filter(is_theirs).cloned().collect();
        Some(Difference { rest: unshown.len() < authors.len(), unshown, ..Difference::default() })
            .filter(|difference| !difference.is_empty())
    }

    /// When a change took over that the ledger did not see made, and what a VM must show to prove that it has it.
    pub(super) fn date_and_evidence(
        &self,
        seen: &Model,
        known: &Model,
        difference: Difference,
        ours: &Ownership,
    ) -> (Option<Stamp>, Option<BTreeSet<String>>) {
        let author_of = |part: &String| match seen.record.note_of(Label::of(part)) {
            Some(_) => Label::of(part),
            None if ours.author == Label::SET && ours.is_others_extension(part) => Label::of(part),
            None => Label::SET,
        };
        let mut authors: BTreeSet<Label> = difference.parts().map(author_of).collect();
        authors.extend((difference.image_or_size || difference.rest).then_some(Label::SET));
        let notes: Option<Vec<&Note>> = authors.iter().map(|author| new_change(seen, known, *author)).collect();
        let notes = notes.unwrap_or_default();
        let since = notes.iter().map(|note| note.exact_date().or(seen.written)).max().unwrap_or(seen.written);
        // Several writes may lie between two looks, and then a VM proves that it has them only by showing all that
        // changed. But an upgrade brings the whole of one write, and a finished change has reached every instance.
        let is_one_write = matches!(notes[..], [note] if note.earlier_model_at <= known_id(known, &authors));
        let is_proof = (difference.unshown.is_empty() && !difference.rest)
            || (is_one_write && difference.shows_on_a_vm())
            || (!notes.is_empty() && notes.iter().all(|note| note.unfinished.is_none()));
        (since, is_proof.then_some(difference.shown))
    }
}

/// The note of `author`, if it has written a model since `known`.
fn new_change<'a>(seen: &'a Model, known: &Model, author: Label) -> Option<&'a Note> {
    let earlier = known.record.note_of(author).map_or(0, |note| note.id);
    seen.record.note_of(author).filter(|note| note.model_at > earlier)
}

fn known_id(known: &Model, authors: &BTreeSet<Label>) -> u32 {
    authors.iter().filter_map(|author| known.record.note_of(*author)).map(|note| note.id).max().unwrap_or(0)
}
