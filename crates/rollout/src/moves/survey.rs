//! Reading the ledger during an apply: who is waiting for work, and who holds the gate shut.

use std::collections::{BTreeMap, BTreeSet};

use super::Trouble;
use crate::facts::Ailment;
use crate::gate::Soak;
use crate::ledger::{Blame, Condition, Entry, Ledger, Possession, Work};
use crate::machine::Direction;
use crate::machine::{Leg, Run};
use crate::moves::{Queue, Succession};
use crate::plan::Disruption;

pub(crate) struct Survey<'a> {
    run: &'a Run,
    ledger: &'a Ledger,
    leg: &'a Leg,
    /// The instances of zones that are down, which this apply leaves alone.
    pub in_dead_zones: BTreeSet<&'a str>,
}

impl<'a> Survey<'a> {
    pub fn new(run: &'a Run) -> Self {
        let leg = &run.leg;
        // Work in a zone that is down fails, and leaves the instance deallocated. But the change may be what its
        // instances need, so an apply that has nothing else to do tries them.
        let has_other_work = leg.goal.writes.total() > 0
            || run.moves.those(|it| it.trouble == Some(Trouble::GivenUp)).next().is_some()
            || Self::has_living_work(run);
        let in_dead_zones = if has_other_work { in_dead_zones(&run.ledger) } else { BTreeSet::new() };
        Self { run, ledger: &run.ledger, leg, in_dead_zones }
    }

    fn has_living_work(run: &'a Run) -> bool {
        let living = Self { run, ledger: &run.ledger, leg: &run.leg, in_dead_zones: in_dead_zones(&run.ledger) };
        run.moves.begun().any(|id| !run.down_before.contains(id)) || !living.queue().is_empty()
    }

    /// The next work that we are to give this instance.
    pub fn next_work(&self, id: &str, entry: &Entry) -> Option<Work> {
        // One that is off already has nothing to lose by a try, and its zone may be back.
        if self.in_dead_zones.contains(id) && !entry.start_owed {
            return None;
        }
        match self.run.moves.trouble(id) {
            Some(Trouble::GivenUp) => None,
            Some(Trouble::SecondTry(work)) => {
                Some(work).filter(|work| *work != Work::Upgrade || !self.leg.is_overtaken)
            }
            None if self.leg.is_overtaken => None,
            None => self.work_owed(id, entry),
        }
    }

    fn is_given_up(&self, id: &str) -> bool {
        self.run.moves.trouble(id) == Some(Trouble::GivenUp)
    }

    /// Whether the instance is to get a new disk in this apply, and has not had it.
    pub fn owes_reimage(&self, id: &str) -> bool {
        let goal = &self.leg.goal;
        let is_allowed =
            goal.strategy().reimages() && goal.may_cost_disks() && self.leg.promise.allows(id) >= Disruption::Reimage;
        is_allowed && self.ledger.get(id).is_some_and(|entry| self.ledger.needs(entry, Work::Reimage))
    }

    pub fn queue(&self) -> Queue<'a> {
        self.queue_for(|_| true)
    }

    /// The instances that are to be replaced with new ones, unless the goal moves them in place.
    pub fn succession(&self) -> Option<Succession<'a>> {
        self.leg.goal.recreation?;
        let queue = self.queue_for(|work| work == Work::Recreate);
        let succession = Succession::new(self.ledger, &self.leg.goal, queue, self.ledger.count())?;
        Some(if self.leg.recreation.has_no_room { succession.without_room() } else { succession })
    }

    /// Of the instances whose next work is `wanted`.
    pub fn queue_for(&self, wanted: impl Fn(Work) -> bool) -> Queue<'a> {
        self.queue_of(|_, work| wanted(work))
    }

    /// Of the instances that follow these `members`.
    pub fn queue_without(&self, members: &[String]) -> Queue<'a> {
        let members: BTreeSet<&str> = members.iter().map(String::as_str).collect();
        self.queue_of(|id, _| !members.contains(id))
    }

    fn queue_of(&self, wanted: impl Fn(&str, Work) -> bool) -> Queue<'a> {
        // A new probe can make every instance look ill at once. Taking those would seem to cost nothing, so until the
        // change has proof, an instance that has fallen ill since the first write is left where it is.
        let has_fallen_ill = |id: &str, entry: &Entry| {
            entry.is_sick() && !entry.is_judged() && !entry.start_owed && self.run.well_before.contains(id)
        };
        let is_unproven = self.run.lacks_proof() && self.leg.direction == Direction::Forward;
        let must_wait = |id: &str, entry: &Entry| is_unproven && has_fallen_ill(id, entry);
        let vacancies = self.run.seen.as_ref().filter(|_| self.run.is_trying()).map_or(0, |fleet| fleet.vacancies());
        Queue::new(self.ledger, &self.leg.goal, (0, vacancies), |id, entry| {
            self.next_work(id, entry)
                .is_some_and(|work| wanted(id, work) && (work == Work::Recreate || !must_wait(id, entry)))
        })
    }

    /// The soaks that must pass before the next batch, or before the end. `room` is how many more serving instances
    /// may be given the change without proof.
    pub fn soaks_due(&self, room: Option<usize>) -> Vec<Soak> {
        let (goal, ledger) = (&self.leg.goal, self.ledger);
        let Some(policy) = goal.strategy().policy().filter(|_| ledger.is_on_trial()) else { return Vec::new() };
        let (having, queue, succession) = (self.reach(), self.queue(), self.succession());
        if self.leg.is_overtaken {
            // Without proof the change is taken back whatever follows, so there is nothing to wait for.
            return (queue.is_empty() && !self.run.lacks_proof())
                .then_some(Soak::Last(policy.soak))
                .into_iter()
                .collect();
        }
        // A fix reaches whoever is down before anyone waits, unless it has been risked on a healthy instance.
        let has_witness = ledger.witnesses().any(|(_, entry)| entry.is_judged() || !queue.next_is_down());
        let has_more_canaries = match &succession {
            Some(succession) => succession.wants_canaries(),
            None => queue.canaries > 0 && room != Some(0) && !queue.is_empty(),
        };
        if !has_witness || queue.next_is_harmed() || has_more_canaries {
            return Vec::new();
        }
        let stages = ledger.stages_ahead(&goal.stages).into_iter().filter(|(size, _)| *size <= having);
        let proof = stages.map(|(_, stage)| stage.soak).chain(ledger.first_soak(&policy)).max().map(Soak::Proof);
        // Once the last successor is built, it soaks while the old instances are still there to fall back on.
        let is_last = queue.is_empty() || succession.is_some_and(|it| it.ready() > 0 && it.unbuilt() == 0);
        proof.into_iter().chain(is_last.then_some(Soak::Last(policy.soak))).collect()
    }

    /// How many instances have the change, counting the successors that are ready.
    pub fn reach(&self) -> usize {
        self.ledger.share().0 + self.succession().map_or(0, |succession| succession.ready())
    }

    /// The instances that would be moved if their protection were lifted.
    pub fn protected(&self) -> Vec<&'a str> {
        let is_owed = |(id, entry): &(&str, &Entry)| {
            entry.protected && entry.stays() && self.work_owed(id, entry).is_some_and(|work| work != Work::Start)
        };
        self.ledger.entries().filter(is_owed).map(|(id, _)| id).filter(|_| self.leg.goal.awaits_protected()).collect()
    }

    /// The instances that are owed work, and get none in this apply because they were down before it.
    pub fn set_aside(&self) -> Vec<(&'a str, Ailment)> {
        let is_left = |(id, entry): &(&str, &Entry)| {
            self.is_given_up(id) || (self.in_dead_zones.contains(id) && self.work_owed(id, entry).is_some())
        };
        let left = self.ledger.movable().filter(|(_, entry)| entry.stays()).filter(is_left);
        left.map(|(id, entry)| (id, entry.ailment().unwrap_or(Ailment::OffModel))).collect()
    }

    /// An instance that the plan said would be moved, and whose move would now do more to it than the plan said.
    pub fn beyond_promise(&self) -> Option<&'a str> {
        let staying = self.ledger.movable().filter(|(_, entry)| entry.stays());
        let needs = staying.map(|(id, entry)| (id, self.leg.goal.disruption_by_us(self.ledger, entry)));
        let exceeds =
            |(id, needed): &(&str, Disruption)| (Disruption::Restart..*needed).contains(&self.leg.promise.allows(id));
        needs.filter(exceeds).map(|(id, _)| id).find(|_| self.leg.goal.may_cost_disks())
    }

    /// The instances that must change before another batch may start: those that the change has reached and that
    /// are not healthy, whoever gave it to them, and those that Azure is still working on.
    pub fn blockers(&self) -> Vec<(&'a str, Ailment)> {
        let harmed: BTreeMap<_, _> = self.ledger.harmed(self.leg.goal.strategy()).collect();
        // Whether the change cures them matters once a healthy instance is next, or none.
        let queue = self.queue();
        let takes_the_down = queue.next_is_down();
        let blocks = |id: &str, entry: &Entry| match self.next_work(id, entry) {
            // All that is left to do with it is to delete it.
            _ if !entry.stays() && queue.is_empty() && !self.ledger.is_on_trial() => None,
            _ if entry.blame == Blame::Excused || self.is_given_up(id) => None,
            _ if entry.blame == Blame::AwaitingCure && (takes_the_down || self.in_dead_zones.contains(id)) => None,
            // A rollback does not wait for the bad model to finish installing.
            Some(_) if self.leg.direction == Direction::Back => None,
            // Only an upgrade could cure it, and none may be sent.
            _ if self.leg.is_overtaken && entry.possession == Possession::Lacks => None,
            _ if entry.is_busy() => Some(Ailment::Provisioning),
            Some(_) => None,
            None if entry.possession != Possession::Lacks => harmed.get(id).copied(),
            None => self.run.moves.has_given(id, Work::Upgrade).then_some(Ailment::OffModel),
        };
        self.ledger.movable().filter_map(|(id, entry)| Some((id, blocks(id, entry)?))).collect()
    }

    /// The instances that are not well, whoever is to blame.
    pub fn ailing(&self) -> Vec<(&'a str, Ailment)> {
        let strategy = self.leg.goal.strategy();
        self.ledger.movable().filter_map(|(id, entry)| Some((id, self.ledger.ailment(entry, strategy)?))).collect()
    }

    /// The instances to ask why the gate failed: those that the change harmed, or else any that is down.
    pub fn suspects(&self) -> Vec<&'a str> {
        let harmed: Vec<_> = self.ledger.harmed(self.leg.goal.strategy()).collect();
        let unwell = if harmed.is_empty() { self.ailing() } else { harmed };
        let (passing, sick): (Vec<_>, Vec<_>) = unwell.into_iter().partition(|(_, ailment)| ailment.is_passing());
        if sick.is_empty() { passing } else { sick }.into_iter().map(|(id, _)| id).collect()
    }

    /// Those that were sick before and have been moved since, so that they may yet recover.
    pub fn convalescent(&self) -> Vec<(&'a str, Ailment)> {
        let may_recover = |(id, ailment): &(&str, Ailment)| {
            let is_excused = self.ledger.get(id).is_some_and(|it| it.blame == Blame::Excused && !it.needs_upgrade());
            is_excused && !matches!(ailment, Ailment::Deallocated | Ailment::NotRunning) && !self.is_given_up(id)
        };
        self.ailing().into_iter().filter(may_recover).filter(|_| self.run.has_moved()).collect()
    }

    fn work_owed(&self, id: &str, entry: &Entry) -> Option<Work> {
        let (goal, allowed) = (&self.leg.goal, self.leg.promise.allows(id));
        let may_move = allowed > Disruption::None && goal.disruption_by_us(self.ledger, entry) <= allowed;
        if goal.replaces(self.ledger, entry) || self.leg.recreation.is_misplaced(id) {
            let is_due = !entry.stays() || (may_move && goal.is_ours_to_move(self.leg.promise.scope, entry));
            return (is_due && !self.run.moves.has_given(id, Work::Recreate)).then_some(Work::Recreate);
        }
        let is_wanted = |work: &Work| match work {
            Work::Upgrade => may_move && goal.is_ours_to_move(self.leg.promise.scope, entry),
            Work::Reimage => may_move && goal.strategy().reimages() && goal.may_cost_disks(),
            Work::Restart | Work::Start | Work::Delete | Work::Recreate => true,
        };
        // A disk is built from the instance's own model, so it is no use reimaging one whose upgrade did not take.
        let is_off_model = entry.possession == Possession::Lacks && self.run.moves.has_given(id, Work::Upgrade);
        let mut owed = Work::IN_ORDER.into_iter().filter(|work| self.ledger.needs(entry, *work) && !is_off_model);
        owed.find(|work| is_wanted(work) && !self.run.moves.has_given(id, *work))
    }
}

/// A zone is taken to be down if it has several instances, none of them answers, and another zone works.
fn in_dead_zones(ledger: &Ledger) -> BTreeSet<&str> {
    let mut zones = BTreeMap::<_, Vec<(&str, &Entry)>>::new();
    for (id, entry) in ledger.entries().filter(|(_, entry)| entry.condition != Condition::Evicted) {
        zones.entry(&entry.zone).or_default().push((id, entry));
    }
    let is_silent =
        |entry: &Entry| entry.ailment() == Some(Ailment::NoHealthReport) || (entry.is_sick() && entry.start_owed);
    // A bad change can silence the instances that it reaches, so one of them must be none of its business.
    let is_dead = |zone: &Vec<(&str, &Entry)>| {
        zone.len() > 1
            && zone.iter().all(|(_, entry)| is_silent(entry))
            && zone.iter().any(|(_, entry)| !entry.is_judged())
    };
    let some_zone_works = ledger.entries().any(|(_, entry)| entry.condition == Condition::Healthy);
    let dead = zones.into_values().filter(|zone| some_zone_works && is_dead(zone));
    dead.flatten().map(|(id, _)| id).collect()
}
