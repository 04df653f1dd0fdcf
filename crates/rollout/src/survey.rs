//! Reading the ledger during an apply: who is waiting for work, and who holds the gate shut.

use std::collections::{BTreeMap, BTreeSet};

use crate::fleet::Ailment;
use crate::forecast::Disruption;
use crate::gate::Soak;
use crate::ledger::{Blame, Condition, Ledger, Possession, Record, Work};
use crate::program::{disruption_by_us, is_ours_to_move};
use crate::queue::Queue;
use crate::run::{Leg, Run};
use crate::step::Direction;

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
        let has_other_work = leg.goal.writes.total() > 0 || !leg.given_up.is_empty() || Self::has_living_work(run);
        let in_dead_zones = if has_other_work { in_dead_zones(&run.ledger) } else { BTreeSet::new() };
        Self { run, ledger: &run.ledger, leg, in_dead_zones }
    }

    fn has_living_work(run: &'a Run) -> bool {
        let living = Self { run, ledger: &run.ledger, leg: &run.leg, in_dead_zones: in_dead_zones(&run.ledger) };
        run.leg.sent.iter().any(|(id, _)| !run.down_before.contains(id)) || !living.queue().is_empty()
    }

    /// The next work that we are to give this instance.
    pub fn next_work(&self, id: &str, record: &Record) -> Option<Work> {
        // One that is off already has nothing to lose by a try, and its zone may be back.
        let is_set_aside = self.leg.given_up.contains(id) || (self.in_dead_zones.contains(id) && !record.start_owed);
        let work = match self.leg.second_tries.get(id).copied() {
            second_try if self.run.is_overtaken() => second_try.filter(|work| *work != Work::Upgrade),
            second_try => second_try.or_else(|| self.work_owed(id, record)),
        };
        work.filter(|_| !is_set_aside)
    }

    /// Whether the instance is to get a new disk in this apply, and has not had it.
    pub fn owes_reimage(&self, id: &str) -> bool {
        let goal = &self.leg.goal;
        let is_allowed =
            goal.strategy().reimages() && goal.may_cost_disks() && self.leg.promise.allows(id) >= Disruption::Reimage;
        is_allowed && self.ledger.get(id).is_some_and(|record| self.ledger.needs(record, Work::Reimage))
    }

    pub fn queue(&self) -> Queue<'a> {
        // A new probe can make every instance look ill at once. Taking those would seem to cost nothing, so until the
        // change has proof, an instance that has fallen ill since the first write is left where it is.
        let has_fallen_ill = |id: &str, record: &Record| {
            record.is_sick() && !record.is_judged() && !record.start_owed && self.run.well_before.contains(id)
        };
        let must_wait = |id: &str, record: &Record| self.run.lacks_proof() && has_fallen_ill(id, record);
        let vacancies = self.run.seen.as_ref().filter(|_| self.run.is_trying()).map_or(0, |fleet| fleet.vacancies());
        Queue::new(self.ledger, &self.leg.goal, (0, vacancies), |id, record| {
            self.next_work(id, record).is_some() && !must_wait(id, record)
        })
    }

    /// The soaks that must pass before the next batch, or before the end. `room` is how many more serving instances
    /// may be given the change without proof.
    pub fn soaks_due(&self, room: Option<usize>) -> Vec<Soak> {
        let (goal, ledger) = (&self.leg.goal, self.ledger);
        let Some(policy) = goal.strategy().policy().filter(|_| ledger.is_on_trial()) else { return Vec::new() };
        let (having, queue) = (ledger.share().0, self.queue());
        if self.run.is_overtaken() {
            // Without proof the change is taken back whatever follows, so there is nothing to wait for.
            return (queue.is_empty() && !self.run.lacks_proof())
                .then_some(Soak::Last(policy.soak))
                .into_iter()
                .collect();
        }
        // A fix reaches whoever is down before anyone waits, unless it has been risked on a healthy instance.
        let has_witness = ledger.witnesses().any(|(_, record)| record.is_judged() || !queue.next_is_down());
        let has_more_canaries = queue.canaries > 0 && room != Some(0) && !queue.is_empty();
        if !has_witness || queue.next_is_harmed() || has_more_canaries {
            return Vec::new();
        }
        let stages = ledger.stages_ahead(&goal.stages).into_iter().filter(|(size, _)| *size <= having);
        let proof = stages.map(|(_, stage)| stage.soak).chain(ledger.first_soak(&policy)).max().map(Soak::Proof);
        proof.into_iter().chain(queue.is_empty().then_some(Soak::Last(policy.soak))).collect()
    }

    /// The instances that would be moved if their protection were lifted.
    pub fn protected(&self) -> Vec<&'a str> {
        let is_owed = |(id, record): &(&str, &Record)| {
            record.protected && record.stays() && self.work_owed(id, record).is_some_and(|work| work != Work::Start)
        };
        self.ledger.records().filter(is_owed).map(|(id, _)| id).filter(|_| self.leg.goal.awaits_protected()).collect()
    }

    /// The instances that are owed work, and get none in this apply because they were down before it.
    pub fn set_aside(&self) -> Vec<(&'a str, Ailment)> {
        let is_left = |(id, record): &(&str, &Record)| {
            self.leg.given_up.contains(*id) || (self.in_dead_zones.contains(id) && self.work_owed(id, record).is_some())
        };
        let left = self.ledger.movable().filter(|(_, record)| record.stays()).filter(is_left);
        left.map(|(id, record)| (id, record.ailment().unwrap_or(Ailment::OffModel))).collect()
    }

    /// An instance that the plan said would be moved, and whose move would now do more to it than the plan said.
    pub fn beyond_promise(&self) -> Option<(&'a str, Disruption)> {
        let staying = self.ledger.movable().filter(|(_, record)| record.stays());
        let needs = staying.map(|(id, record)| (id, disruption_by_us(&self.leg.goal, self.ledger, record)));
        let exceeds =
            |(id, needed): &(&str, Disruption)| (Disruption::Restart..*needed).contains(&self.leg.promise.allows(id));
        needs.filter(exceeds).find(|_| self.leg.goal.may_cost_disks())
    }

    /// The instances that must change before another batch may start: those that the change has reached and that
    /// are not healthy, whoever gave it to them, and those that Azure is still working on.
    pub fn blockers(&self) -> Vec<(&'a str, Ailment)> {
        let harmed: BTreeMap<_, _> = self.ledger.harmed(self.leg.goal.strategy()).collect();
        // Whether the change cures them matters once a healthy instance is next, or none.
        let queue = self.queue();
        let takes_the_down = queue.next_is_down();
        let blocks = |id: &str, record: &Record| match self.next_work(id, record) {
            // All that is left to do with it is to delete it.
            _ if !record.stays() && queue.is_empty() && !self.ledger.is_on_trial() => None,
            _ if record.blame == Blame::Excused || self.leg.given_up.contains(id) => None,
            _ if record.blame == Blame::AwaitingCure && (takes_the_down || self.in_dead_zones.contains(id)) => None,
            // A rollback does not wait for the bad model to finish installing.
            Some(_) if self.leg.direction == Direction::Back => None,
            // Only an upgrade could cure it, and none may be sent.
            _ if self.run.is_overtaken() && !self.leg.cohorts.has_our_model(id) => None,
            _ if record.is_busy() => Some(Ailment::Provisioning),
            Some(_) => None,
            None if record.possession != Possession::Lacks || self.run.is_overtaken() => harmed.get(id).copied(),
            None => self.leg.has_sent(id, Work::Upgrade).then_some(Ailment::OffModel),
        };
        self.ledger.movable().filter_map(|(id, record)| Some((id, blocks(id, record)?))).collect()
    }

    /// The instances that are not well, whoever is to blame.
    pub fn ailing(&self) -> Vec<(&'a str, Ailment)> {
        let strategy = self.leg.goal.strategy();
        self.ledger.movable().filter_map(|(id, record)| Some((id, self.ledger.ailment(record, strategy)?))).collect()
    }

    /// The instances to ask why the gate failed: those that the change harmed, or else any that is down.
    pub fn suspects(&self) -> Vec<&'a str> {
        let harmed: Vec<_> = self.ledger.harmed(self.leg.goal.strategy()).collect();
        let unwell = if harmed.is_empty() { self.ailing() } else { harmed };
        let (passing, sick): (Vec<_>, Vec<_>) = unwell.into_iter().partition(|(_, ailment)| ailment.is_passing());
        sick.into_iter().chain(passing).map(|(id, _)| id).collect()
    }

    /// Those that were sick before and have been moved since, so that they may yet recover.
    pub fn convalescent(&self) -> Vec<(&'a str, Ailment)> {
        let may_recover = |(id, ailment): &(&str, Ailment)| {
            let is_excused = self.ledger.get(id).is_some_and(|it| it.blame == Blame::Excused && !it.needs_upgrade());
            is_excused
                && !matches!(ailment, Ailment::Deallocated | Ailment::NotRunning)
                && !self.leg.given_up.contains(*id)
        };
        self.ailing().into_iter().filter(may_recover).filter(|_| self.leg.has_moved()).collect()
    }

    fn work_owed(&self, id: &str, record: &Record) -> Option<Work> {
        let (goal, allowed) = (&self.leg.goal, self.leg.promise.allows(id));
        let may_move = allowed > Disruption::None && disruption_by_us(goal, self.ledger, record) <= allowed;
        let is_wanted = |work: &Work| match work {
            Work::Upgrade => may_move && is_ours_to_move(goal, self.leg.promise.scope, record),
            Work::Reimage => may_move && goal.strategy().reimages() && goal.may_cost_disks(),
            Work::Restart | Work::Start => true,
        };
        // A disk is built from the instance's own model, so it is no use reimaging one whose upgrade did not take.
        let is_off_model = record.possession == Possession::Lacks && self.leg.has_sent(id, Work::Upgrade);
        let mut owed = Work::IN_ORDER.into_iter().filter(|work| self.ledger.needs(record, *work) && !is_off_model);
        owed.find(|work| is_wanted(work) && !self.leg.has_sent(id, *work))
    }
}

/// A zone is taken to be down if it has several instances, none of them answers, and another zone works.
fn in_dead_zones(ledger: &Ledger) -> BTreeSet<&str> {
    let mut zones = BTreeMap::<_, Vec<(&str, &Record)>>::new();
    for (id, record) in ledger.records().filter(|(_, record)| record.condition != Condition::Evicted) {
        zones.entry(&record.zone).or_default().push((id, record));
    }
    let is_silent =
        |record: &Record| record.ailment() == Some(Ailment::NoHealthReport) || (record.is_sick() && record.start_owed);
    // A bad change can silence the instances that it reaches, so one of them must be none of its business.
    let is_dead = |zone: &Vec<(&str, &Record)>| {
        zone.len() > 1
            && zone.iter().all(|(_, record)| is_silent(record))
            && zone.iter().any(|(_, record)| !record.is_judged())
    };
    let some_zone_works = ledger.records().any(|(_, record)| record.condition == Condition::Healthy);
    let dead = zones.into_values().filter(|zone| some_zone_works && is_dead(zone));
    dead.flatten().map(|(id, _)| id).collect()
}
