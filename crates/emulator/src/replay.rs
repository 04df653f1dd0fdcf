//! Showing on the dashboard what happens in another world: a rehearsal's twin.

use crate::inspect::SetFacts;
use crate::world::World;

#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub caption: String,
    pub has_viewer: bool,
    /// Each with its label, as it was last shown.
    pub sets: Vec<(String, SetFacts)>,
}

impl World {
    /// Puts this on the dashboard, and from now on refuses every control that would change what it shows.
    pub fn caption_replay(&mut self, caption: &str) {
        self.replay.get_or_insert_default().caption = caption.to_owned();
        self.note(caption);
    }

    /// Whether a dashboard has been opened since the first caption.
    pub fn is_replay_watched(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| replay.has_viewer)
    }

    /// Shows `twin`'s sets as they are now, with `label` after their names, and its events numbered above `since`.
    /// They come first, and those with other labels stay as they were.
    pub fn mirror(&mut self, twin: &World, since: u64, label: &str) {
        let labelled = |text: &str| format!("{text} ({})", label.replace('/', "\u{2215}"));
        let shown =
            |set: SetFacts| (label.to_owned(), SetFacts { id: labelled(&set.id), name: labelled(&set.name), ..set });
        let sets = &mut self.replay.get_or_insert_default().sets;
        sets.retain(|(own, _)| own != label);
        sets.splice(..0, twin.scale_sets().into_iter().map(shown));
        for mut event in twin.events.since(since).cloned() {
            event.kind.set_mut().into_iter().for_each(|set| *set = labelled(set));
            self.events.push(event.time, event.kind);
        }
        self.now = twin.now;
    }
}
