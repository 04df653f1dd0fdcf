//! What the tasks of one apply share: the goal, the promise, the ledger, and what has been done so far.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::fleet::{Fleet, HealthDelays, Mode, Who};
use crate::forecast::Forecast;
use crate::gate::{AlertWatch, Cohorts, Inquest, Scrutiny, patience};
use crate::goal::{Goal, Resizing};
use crate::health_lag::HealthLag;
use crate::ledger::{Blame, Condition, Event, Ledger, Possession, Work};
use crate::model::Model;
use crate::pace::{READ_LAG, WATCH};
use crate::program::beginning;
use crate::progress::{Activity, Journal};
use crate::step::{Action, Direction, Next};

pub(crate) struct Run {
    pub ledger: Ledger,
    pub now: Duration,
    pub leg: Leg,
    /// The latest look.
    pub seen: Option<Fleet>,
    pub seen_at: Duration,
    pub sweep: Sweep,
    /// An earlier look may show the fleet as it was before our last order.
    pub fresh_from: Duration,
    /// When work on instances last ended, ours or Azure's.
    pub work_ended: Duration,
    pub health_lag: HealthLag,
    /// The start times of the rolling upgrades that are not the result of our next order.
    pub known_upgrades: BTreeSet<String>,
    /// The instances that were down before the first write, and those that were not.
    pub down_before: BTreeSet<String>,
    pub well_before: BTreeSet<String>,
    pub os_upgrade_switch: Switch,
    pub custody: Custody,
    /// The instances for which `before_instance` has passed, until they are moved and healthy, and so may serve again.
    pub drained: BTreeSet<String>,
    /// Those of them whose hook was ended early, and must run again before they are moved.
    pub half_drained: BTreeSet<String>,
    /// From the first read of the alerts, if the apply watches any.
    pub alerts: Option<AlertWatch>,
    pub journal: Journal,
    /// What Azure said of operations that failed only over an instance's earlier error.
    pub old_errors: BTreeSet<String>,
}

/// One direction of an apply: the change, or its rollback.
pub(crate) struct Leg {
    pub direction: Direction,
    pub goal: Goal,
    pub promise: Forecast,
    pub commitment: Commitment,
    /// How many of the goal's writes Azure surely has.
    pub accepted: usize,
    pub azure: AzureTurn,
    /// The work that Azure has accepted, which is not asked for twice.
    pub sent: BTreeSet<(String, Work)>,
    pub cohorts: Cohorts,
    /// Our change has had proof. The ledger forgets that if someone else writes the model.
    had_proof: bool,
    /// The work that lone casualties are to get once more.
    pub second_tries: BTreeMap<String, Work>,
    /// How many operations in a row have failed without leaving any instance the worse.
    pub failed_attempts: usize,
    /// Instances that were down before, and on which work has failed. The others go on without them.
    pub given_up: BTreeSet<String>,
    /// What Azure said of the last such failure.
    pub last_setback: Option<String>,
    /// The batch at hand, and how many there will be.
    pub batch: Option<(usize, usize)>,
    /// It has had extra instances, and must not go on without them. The way back to the proven model may.
    pub has_surged: bool,
    /// No batch starts before this, because of `pause`.
    pub paused_until: Duration,
    /// When it began to wait for each protected instance.
    waiting_since: BTreeMap<String, Duration>,
}

/// How far the ledger has been told of the goal. A write that Azure refuses must leave nothing behind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Commitment {
    None,
    /// A write may have landed. The ledger is not told: the next refresh finds out, as it does after a kill.
    Unsure,
    Begun,
    Changed,
}

/// What Azure has done about bringing the instances of a Rolling or Automatic set to the model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AzureTurn {
    NotAsked,
    /// It took a write, and started no upgrade that we could see.
    Silent,
    /// It gave up, over instances that were down already.
    Declined,
    Finished,
}

/// Whether the ledger has every instance's health from after our last wait or work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sweep {
    /// As of the look at this time.
    Current(Duration),
    Outdated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Switch {
    AsFound,
    /// We have switched automatic OS upgrade off, or may have.
    Off,
}

/// Whose the instances are to move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Custody {
    /// The set is in the upgrade mode that it is meant to have, or in the one that it was found in.
    Usual,
    /// It is in Manual mode for the change, or may be.
    TakenOver,
}

impl Leg {
    pub fn new(direction: Direction, goal: Goal, promise: Forecast) -> Self {
        Self {
            direction,
            goal,
            promise,
            commitment: Commitment::None,
            accepted: 0,
            azure: AzureTurn::NotAsked,
            sent: BTreeSet::new(),
            cohorts: Cohorts::default(),
            had_proof: false,
            second_tries: BTreeMap::new(),
            failed_attempts: 0,
            given_up: BTreeSet::new(),
            last_setback: None,
            batch: None,
            has_surged: false,
            paused_until: Duration::ZERO,
            waiting_since: BTreeMap::new(),
        }
    }

    pub fn has_sent(&self, id: &str, work: Work) -> bool {
        self.sent.contains(&(id.to_owned(), work))
    }

    pub fn has_worked_on(&self, id: &str) -> bool {
        self.sent.range((id.to_owned(), Work::Upgrade)..).next().is_some_and(|(other, _)| other == id)
    }

    /// The batch at hand has come to nothing, so the next one takes its number.
    pub fn uncount_batch(&mut self) {
        self.batch = self.batch.map(|(number, total)| (number - 1, total)).filter(|(number, _)| *number > 0);
    }

    /// Whether we or Azure have moved an instance.
    pub fn has_moved(&self) -> bool {
        !self.sent.is_empty() || self.azure == AzureTurn::Finished
    }
}

impl Run {
    pub fn new(goal: Goal, ledger: Ledger, promise: Forecast) -> Self {
        let is_taken_over = goal.takeover.is_some_and(|takeover| takeover.found == Mode::Manual);
        Self {
            custody: if is_taken_over { Custody::TakenOver } else { Custody::Usual },
            drained: BTreeSet::new(),
            half_drained: BTreeSet::new(),
            alerts: None,
            journal: Journal::default(),
            seen_at: Duration::ZERO,
            ledger,
            now: Duration::ZERO,
            leg: Leg::new(Direction::Forward, goal, promise),
            seen: None,
            sweep: Sweep::Outdated,
            fresh_from: Duration::ZERO,
            work_ended: Duration::ZERO,
            health_lag: HealthLag::default(),
            known_upgrades: BTreeSet::new(),
            down_before: BTreeSet::new(),
            well_before: BTreeSet::new(),
            old_errors: BTreeSet::new(),
            os_upgrade_switch: Switch::AsFound,
        }
    }

    /// Asks for a look after `delay`, or as soon after that as it cannot lag behind our last order.
    pub fn look(&self, delay: Duration, who: Who) -> Next {
        Next::Ask(delay.max(self.fresh_from.saturating_sub(self.now)), Action::Look(self.ledger.focus(who)))
    }

    pub fn see(&mut self, mut fleet: Fleet) {
        self.leg.had_proof |= self.is_trying() && self.ledger.has_proof();
        self.health_lag.discount(&mut fleet, &self.ledger, self.now);
        self.ledger.observe(&fleet, &self.leg.goal.extensions);
        if !fleet.has_unread_health() {
            self.sweep = Sweep::Current(self.now);
        } else if self.ledger.movable().any(|(_, record)| record.condition == Condition::Unread) {
            self.sweep = Sweep::Outdated;
        }
        if self.leg.commitment == Commitment::Changed {
            self.note_recoveries();
            self.leg.cohorts.take_in(&self.ledger, &fleet, self.leg.goal.strategy(), self.now);
        }
        self.leg.second_tries.retain(|id, _| self.ledger.get(id).is_some_and(|it| it.condition != Condition::Healthy));
        let (ledger, leg) = (&self.ledger, &self.leg);
        let is_back = |id: &str| {
            let is_well =
                ledger.get(id).is_some_and(|it| it.condition == Condition::Healthy && ledger.has_everything(it));
            is_well && leg.has_worked_on(id)
        };
        self.drained.retain(|id| !is_back(id));
        (self.seen, self.seen_at) = (Some(fleet), self.now);
    }

    /// Whether every instance's health has been read since our last wait or work, in the latest look or just before it.
    pub fn is_swept(&self) -> bool {
        matches!(self.sweep, Sweep::Current(at) if at + WATCH >= self.seen_at)
    }

    /// Whether a `rollout` block is trying out a model that Azure has accepted.
    pub fn is_trying(&self) -> bool {
        let leg = &self.leg;
        leg.goal.strategy().is_gated() && leg.commitment == Commitment::Changed && self.ledger.is_on_trial()
    }

    /// The same, and no witness has yet lasted the first soak.
    pub fn lacks_proof(&self) -> bool {
        self.is_trying() && !self.ledger.has_proof() && !self.leg.had_proof
    }

    /// Whether someone else has written the model during this apply. An upgrade would now deliver what no plan has
    /// shown, so the apply only finds out what becomes of the instances that it has changed, and then stops.
    pub fn is_overtaken(&self) -> bool {
        self.ledger.has_unnamed_drift()
    }

    /// Whose health the looks between two sweeps should read.
    pub fn watched(&self) -> BTreeSet<String> {
        // The count falls when an autoscaler chooses a lower one, and also when an ill instance is deleted. Which it was
        // decides whether we may delete the extra instances of a surge, and only the health of the one that left tells.
        self.leg.cohorts.watched(self.ledger.surplus() > 0)
    }

    pub fn inquest(&self) -> Inquest<'_> {
        let scrutiny = match (self.ledger.is_on_trial(), self.leg.goal.strategy().is_gated()) {
            (false, _) => Scrutiny::Proven,
            (true, false) => Scrutiny::Basic,
            (true, true) => Scrutiny::Trial,
        };
        Inquest { cohorts: &self.leg.cohorts, scrutiny, patience: self.patience(), now: self.now }
    }

    /// How long an instance has to become healthy.
    pub fn patience(&self) -> Duration {
        patience(&self.leg.goal.limits(), self.delays())
    }

    pub fn delays(&self) -> HealthDelays {
        self.seen.as_ref().map(|fleet| fleet.delays).unwrap_or_default()
    }

    /// A repair deletes an instance some minutes before it builds the successor, and leaves the count as it is.
    pub fn is_being_replaced(&self) -> bool {
        self.seen.as_ref().is_some_and(|fleet| fleet.vacancies() > 0)
    }

    /// The instances that were there before the first write, and are not now.
    pub fn deleted(&self) -> impl Iterator<Item = &str> {
        self.well_before.union(&self.down_before).map(String::as_str).filter(|id| self.ledger.get(id).is_none())
    }

    pub fn list_pages(&self) -> usize {
        self.seen.as_ref().map_or(1, |fleet| fleet.list_pages)
    }

    /// Our work on these instances has just ended, so their views may show the health from before it for a while.
    pub fn distrust_health<'a>(&mut self, instances: impl IntoIterator<Item = &'a str>) {
        self.health_lag.work_ended(instances, self.now + self.delays().lag);
    }

    /// Azure takes a return to Automatic or Rolling mode, or to automatic OS upgrade, as its cue to move every stale
    /// instance, and would finish what has just failed.
    pub fn may_hand_over(&self) -> bool {
        self.leg.commitment != Commitment::Unsure
            && !self.ledger.movable().any(|(_, record)| record.possession == Possession::Lacks)
    }

    /// A write that asks nothing of instances may still have Azure give them an earlier change of ours, which nobody
    /// has judged yet.
    pub fn may_release_own_change(&self) -> bool {
        self.leg.promise.by_azure.is_some() && self.ledger.has_deferred_change()
    }

    /// A write that concerns no instance is no rollout, and has no events.
    pub fn tell(&mut self, activity: Activity) {
        if self.leg.promise.concerns_instances() {
            // Until Azure has taken the write, the ledger's latest model is the one that we are leaving.
            let awaits_write = self.leg.goal.writes.total() > 0 && self.leg.commitment < Commitment::Begun;
            let share = || match self.ledger.share() {
                (_, total) if awaits_write => (0, total),
                share => share,
            };
            self.journal.note(activity, share, self.leg.direction, self.leg.batch);
        }
    }

    /// Whether `wait_for_protected` has time left for any of these instances. Each one's starts when it is first named.
    pub fn may_wait_for_protected(&mut self, instances: &[String]) -> bool {
        let since = instances.iter().map(|id| *self.leg.waiting_since.entry(id.clone()).or_insert(self.now)).max();
        since.is_some_and(|since| self.now.saturating_sub(since) < self.leg.goal.limits().wait_for_protected)
    }

    /// The apply now answers for the instances, and the next plan shows whatever it leaves undone.
    pub fn begin(&mut self) {
        if self.leg.commitment < Commitment::Begun {
            self.leg.commitment = Commitment::Begun;
            if let Some(event) = beginning(&self.leg.goal, &self.ledger, self.leg.promise.scope) {
                self.ledger.record(event);
            }
        }
    }

    /// The set has the change, or the first of its ordinary writes.
    pub fn commit(&mut self) {
        self.begin();
        if self.leg.commitment < Commitment::Changed {
            self.leg.commitment = Commitment::Changed;
            self.ledger.record(Event::Changed(&self.leg.goal.change));
            // The look before the write has read every instance, some of which an earlier apply may have changed.
            if let Some(fleet) = &self.seen {
                self.leg.cohorts.take_in(&self.ledger, fleet, self.leg.goal.strategy(), self.seen_at);
                if self.leg.goal.resizing == Resizing::ByWrite {
                    self.leg.cohorts.expect_departures(fleet.capacity.saturating_sub(self.leg.goal.staying));
                }
            }
        }
    }

    /// An instance that was ill only in passing answers for the change like any other, should it fall ill again.
    fn note_recoveries(&mut self) {
        for id in self.well_before.iter().filter(|_| self.leg.direction == Direction::Forward) {
            let has_recovered = self.ledger.get(id).is_some_and(|it| {
                it.blame == Blame::Excused && it.condition == Condition::Healthy && self.ledger.has_everything(it)
            });
            if has_recovered {
                self.ledger.record(Event::Recovered(id));
            }
        }
    }

    /// Azure has taken a write. `model` is from its reply.
    pub fn note_write(&mut self, new_revision: bool, model: Option<&Model>) {
        self.ledger.record(Event::Written { new_revision });
        if let Some(model) = model {
            self.ledger.observe_model(model, &self.leg.goal.extensions);
        }
    }

    /// An order on the whole set is over.
    pub fn note_end_of_order(&mut self, moved_instances: bool) {
        self.fresh_from = self.fresh_from.max(self.now + if moved_instances { self.delays().lag } else { READ_LAG });
        if moved_instances {
            (self.work_ended, self.sweep) = (self.now, Sweep::Outdated);
            let trusted_from = self.now + self.delays().lag;
            self.health_lag.work_ended(self.ledger.records().map(|(id, _)| id), trusted_from);
        }
    }
}
