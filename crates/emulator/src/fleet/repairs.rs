//! What is done to instances that are reported sick: Azure's automatic repairs, and a scenario's reaper.

use super::{Action, Context, Fleet, Health, Instance, Power, Task};
use crate::clock::{Time, seconds};
use crate::scenario::{Reaper, matches};

impl Instance {
    /// Whether it runs, is left alone, and is reported `Unhealthy` or `Unknown`.
    pub(super) fn is_sick(&self) -> bool {
        matches!(self.health, Some(Health::Unhealthy | Health::Unknown))
            && self.power == Power::Running
            && self.tasks.is_empty()
    }
}

impl Fleet {
    /// Returns whether it set anything in motion.
    pub(super) fn tend_sick(&mut self, context: &mut Context) -> bool {
        if (self.churns || self.repair_rounds > 0) && self.vacancies.is_empty() && self.live().all(Instance::is_up) {
            (self.churns, self.repair_rounds) = (false, 0);
        }
        self.fill_vacancies(context) | self.repair(context) | self.reap(context)
    }

    pub(super) fn next_tending(&self, context: &Context) -> Option<Time> {
        let reapers = self.reapers(context);
        let own = |instance| [self.repair_time(instance), reaping(&reapers, instance).map(|(time, _)| time)];
        let times = self.live().flat_map(own).chain(self.vacancies.values().copied());
        times.flatten().filter(|time| *time > context.now).min()
    }

    /// Microsoft's repair docs: after a grace period that every change restarts, and never for a
    /// protected instance or a provisioning failure.
    fn repair_time(&self, instance: &Instance) -> Option<Time> {
        let repair = self.settings.repair.filter(|_| !self.repairs_suspended)?;
        let ailing = instance.is_sick() && instance.failure.is_none() && !instance.protected_from_scale_in;
        ailing.then(|| instance.changed + repair.grace)
    }

    /// Repairs at most 5% of the instances at once, but at least one.
    fn repair(&mut self, context: &mut Context) -> bool {
        let Some(repair) = self.settings.repair.filter(|_| !self.is_busy() && self.vacancies.is_empty()) else {
            return false;
        };
        let at_once = (self.live().count() / 20).max(1);
        let due = self.live().filter(|instance| self.repair_time(instance).is_some_and(|time| time <= context.now));
        let due: Vec<u32> = due.take(at_once).map(|instance| instance.id).collect();
        if due.is_empty() {
            return false;
        }
        // A round counts against the limit only if an earlier repair has not helped.
        let futile = self.live().any(|instance| instance.repaired && !instance.is_up());
        self.repair_rounds = if futile { self.repair_rounds.saturating_add(1) } else { 1 };
        if context.scenario.unknowns.repair_rounds.is_some_and(|limit| self.repair_rounds > limit) {
            (self.repairs_suspended, self.repair_rounds) = (true, 0);
            return false;
        }
        self.churns |= self.treat(&due, repair.action) && context.scenario.unknowns.repair_rounds.is_none();
        match repair.action {
            Action::Delete if context.scenario.repair_gap().is_zero() => self.add_successors(context),
            Action::Delete => self.vacancies.extend(due.iter().map(|serial| (*serial, None))),
            _ => {}
        }
        true
    }

    /// Starts the wait for a successor, if a repair deleted this instance.
    pub(super) fn note_departure(&mut self, context: &Context, serial: u32) {
        self.vacancies.entry(serial).and_modify(|due| *due = Some(context.now + context.scenario.repair_gap()));
    }

    fn fill_vacancies(&mut self, context: &mut Context) -> bool {
        let before = self.vacancies.len();
        self.vacancies.retain(|_, due| due.is_none_or(|due| context.now < due));
        let any_due = self.vacancies.len() < before;
        if any_due {
            self.add_successors(context);
        }
        any_due
    }

    fn reapers<'a>(&self, context: &Context<'a>) -> Vec<&'a Reaper> {
        context.scenario.reaper.iter().filter(|rule| matches(&rule.set_contains, self.id.as_str())).collect()
    }

    fn reap(&mut self, context: &mut Context) -> bool {
        let reapers = self.reapers(context);
        let due = self.live().filter_map(|instance| {
            let (time, reaper) = reaping(&reapers, instance)?;
            (time <= context.now).then_some((instance.id, reaper.replaces))
        });
        let (due, replaced): (Vec<u32>, Vec<bool>) = due.unzip();
        self.churns |= self.treat(&due, Action::Delete);
        let lost = replaced.iter().filter(|replaced| !**replaced).count();
        self.settings.capacity = self.settings.capacity.saturating_sub(lost);
        context.capacity_fell |= lost > 0;
        if lost < due.len() {
            self.add_successors(context);
        }
        !due.is_empty()
    }

    /// Returns whether an earlier repair had made or touched any of them.
    fn treat(&mut self, serials: &[u32], action: Action) -> bool {
        self.assign(serials, &Task::new(action, None));
        let mut again = false;
        for serial in serials {
            self.instances.entry(*serial).and_modify(|it| again |= std::mem::replace(&mut it.repaired, true));
        }
        again
    }

    fn add_successors(&mut self, context: &mut Context) {
        let first_new = self.next_instance;
        self.scale(context, None);
        self.instances.range_mut(first_new..).for_each(|(_, instance)| instance.repaired = true);
    }
}

/// When the quickest of `reapers` takes an instance, and which that is.
fn reaping<'a>(reapers: &[&'a Reaper], instance: &Instance) -> Option<(Time, &'a Reaper)> {
    let is_protected = instance.protected_from_scale_in || instance.protected_from_actions;
    let since = instance.sick_since.filter(|_| instance.is_sick() && !is_protected)?;
    let reaper = reapers.iter().min_by_key(|reaper| reaper.after)?;
    // With no wait at all, and work that takes no time, it would replace instances for ever within one moment.
    Some((since + seconds(reaper.after.max(1)), reaper))
}
