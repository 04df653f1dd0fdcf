//! Showing on the dashboard what happens in another world: a rehearsal's twin.

use crate::id::Id;
use crate::store::Resource;
use crate::world::World;

#[derive(Clone, Default)]
pub(crate) struct Replay {
    pub caption: String,
    pub has_viewer: bool,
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
    /// They stand still here, so those with other labels stay as they were last shown.
    pub fn mirror(&mut self, twin: &World, since: u64, label: &str) {
        let suffix = format!(" ({})", label.replace('/', "\u{2215}"));
        let labelled = |id: &str| Id::new(&format!("{id}{suffix}"));
        let earlier = self.fleets.iter().map(|(_, fleet)| fleet.id.clone()).filter(|id| id.as_str().ends_with(&suffix));
        for id in earlier.collect::<Vec<_>>() {
            self.fleets.remove(&id.key());
        }
        for (_, fleet) in twin.fleets.iter() {
            let (id, mut shown) = (labelled(fleet.id.as_str()), fleet.clone());
            if let Some(set) = twin.store.get(&fleet.id) {
                self.store.insert(Resource { id: id.clone(), ..set.clone() });
            }
            shown.id = id;
            self.fleets.insert(shown.id.key(), shown);
        }
        for mut event in twin.events.since(since).cloned() {
            event.kind.set_mut().into_iter().for_each(|set| *set = labelled(set).to_string());
            self.events.push(event.time, event.kind);
        }
        self.scenario.latest_image_version.clone_from(&twin.scenario.latest_image_version);
        self.now = twin.now;
    }
}
