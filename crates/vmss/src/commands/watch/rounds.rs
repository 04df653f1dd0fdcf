//! Which of a Flexible set's VMs to read in each look. Only a VM's own view has its health, so a large set is gone
//! through in rounds, and a VM that has changed goes first.

use std::collections::{BTreeMap, BTreeSet};

use vmss_rollout::{Fleet, Focus, Health, Instance, Provisioning, Role, Who};

const MOST_IN_A_LOOK: usize = 50;

#[derive(Default)]
pub struct Rounds {
    looks: u64,
    /// Each VM as its own view last showed it, and in which look. `None` once the list has shown it changed.
    views: BTreeMap<String, (Option<u64>, Instance)>,
    members: BTreeSet<String>,
}

impl Rounds {
    /// `parts` are those of the set's model, which tell whether a VM has it.
    pub fn focus(&self, parts: BTreeSet<String>) -> Focus {
        let mut by_age: Vec<_> = self.views.iter().map(|(id, (look, _))| (look, id)).collect();
        by_age.sort();
        let due = by_age.into_iter().take(MOST_IN_A_LOOK).map(|(_, id)| id.clone()).collect();
        let who = if self.views.is_empty() { Who::Everyone } else { Who::These(due) };
        Focus { who, parts, members: self.members.clone(), early: BTreeSet::new() }
    }

    /// Gives each VM that `focus` left out what its last view showed, unless it has changed since.
    pub fn fill_in(&mut self, fleet: &mut Fleet, focus: &Focus) {
        self.looks += 1;
        let mut earlier = std::mem::take(&mut self.views);
        for instance in &mut fleet.instances {
            let look = match earlier.remove(&instance.id) {
                _ if focus.includes(&instance.id) => Some(self.looks),
                Some((Some(look), seen)) if is_unchanged(&seen, instance) => {
                    if instance.health == Health::Unread {
                        instance.health = seen.health;
                    }
                    for (key, shown) in instance.parts.iter_mut().filter(|(_, shown)| shown.is_none()) {
                        *shown = seen.parts.get(key).copied().flatten();
                    }
                    Some(look)
                }
                _ => None,
            };
            self.views.insert(instance.id.clone(), (look, instance.clone()));
        }
        self.members =
            fleet.instances.iter().filter(|each| each.role == Role::Member).map(|each| each.id.clone()).collect();
    }
}

fn is_unchanged(seen: &Instance, now: &Instance) -> bool {
    now.provisioning == Provisioning::Succeeded && (seen.provisioned, &seen.power) == (now.provisioned, &now.power)
}
