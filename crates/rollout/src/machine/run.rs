//! What the tasks of one apply share: the goal, the promise, the ledger, and what has been done so far.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Direction;
use super::asking::{Line, Mailbox};
use super::pace::{READ_LAG, WATCH};
use crate::facts::{Fleet, HealthDelays, HealthLag, Mismatch, Mode, Model, ModelStatus, Role, Stamp};
use crate::gate::{Check, Cohorts, Inquest, Scrutiny, patience};
use crate::ledger::{Condition, Event, Ledger, Possession, Work};
use crate::moves::{Moves, Recreating, Way};
use crate::plan::{Forecast, Goal, Resizing};
use crate::record::Note;
use crate::release::Participation;
use crate::report::{Activity, Journal, Message, Progress, SetName};

pub(crate) struct Run {
    pub name: SetName,
    pub line: Line,
    pub now: Duration,
    /// By Azure's clock.
    pub(super) began_at: Stamp,
    pub(super) has_failed: bool,
    pub ledger: Ledger,
    pub leg: Leg,
    pub moves: Moves,
    /// The outside checks that watch the change, once they have seen how things stood before it.
    pub checks: Vec<Check>,
    /// The latest look.
    pub seen: Option<Fleet>,
    pub seen_at: Duration,
    /// When a look last showed a count that someone else had changed.
    count_changed_at: Option<Duration>,
    pub sweep: Sweep,
    /// An earlier look may show the fleet as it was before our last order.
    pub fresh_from: Duration,
    /// When work on instances last ended, ours or Azure's.
    pub work_ended: Duration,
    health_lag: HealthLag,
    /// The start times of the rolling upgrades that are not the result of our next order.
    pub known_upgrades: BTreeSet<String>,
    /// The instances that were down before the first write, and those that were not.
    pub down_before: BTreeSet<String>,
    pub well_before: BTreeSet<String>,
    /// We have deleted an instance that was part of the count, to recreate it.
    pub has_deleted_old: bool,
    /// The set is in Manual mode for the change, or may be.
    pub has_taken_over: bool,
    /// We have switched automatic OS upgrade off, or may have.
    pub has_suspended_os_upgrades: bool,
    /// The note of a write that Azure may or may not have taken.
    pub unsure_note: Option<Note>,
    journal: Journal,
    /// What Azure said of an operation that failed only over an instance's earlier error.
    pub old_error: Option<String>,
    pub warnings: Vec<Message>,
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
    pub cohorts: Cohorts,
    /// Someone else has written the model since we did. An upgrade would now deliver what no plan has shown, so the
    /// leg only finds out what becomes of the instances that it has changed, and then stops.
    pub is_overtaken: bool,
    /// How many operations in a row have failed without leaving any instance the worse.
    pub failed_attempts: usize,
    /// What Azure said of the last operation that failed and did not end the leg.
    pub last_setback: Option<String>,
    /// The batch at hand, and how many there will be.
    pub batch: Option<(usize, usize)>,
    /// It has had extra instances, and must not go on without them. The way back to the proven model may.
    pub has_surged: bool,
    pub recreation: Recreating,
    /// An event has said that the change has passed its first soak.
    pub has_told_proof: bool,
    /// No batch starts before this, because of `pause`.
    pub paused_until: Duration,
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

impl Leg {
    pub fn new(direction: Direction, goal: Goal, promise: Forecast) -> Self {
        Self {
            direction,
            goal,
            promise,
            commitment: Commitment::None,
            accepted: 0,
            azure: AzureTurn::NotAsked,
            cohorts: Cohorts::default(),
            is_overtaken: false,
            failed_attempts: 0,
            last_setback: None,
            batch: None,
            has_surged: false,
            recreation: Recreating::default(),
            has_told_proof: false,
            paused_until: Duration::ZERO,
        }
    }

    /// The batch at hand has come to nothing, so the next one takes its number.
    pub fn uncount_batch(&mut self) {
        self.batch = self.batch.map(|(number, total)| (number - 1, total)).filter(|(number, _)| *number > 0);
    }
}

impl Run {
    pub(super) fn new(name: SetName, leg: Leg, ledger: Ledger, mailbox: Mailbox) -> Self {
        Self {
            has_taken_over: leg.goal.takeover.is_some_and(|takeover| takeover.found == Mode::Manual),
            name,
            line: Line::new(mailbox),
            now: Duration::ZERO,
            began_at: Stamp::default(),
            has_failed: false,
            ledger,
            leg,
            moves: Moves::default(),
            checks: Vec::new(),
            seen: None,
            seen_at: Duration::ZERO,
            count_changed_at: None,
            sweep: Sweep::Outdated,
            fresh_from: Duration::ZERO,
            work_ended: Duration::ZERO,
            health_lag: HealthLag::default(),
            known_upgrades: BTreeSet::new(),
            down_before: BTreeSet::new(),
            well_before: BTreeSet::new(),
            has_deleted_old: false,
            has_suspended_os_upgrades: false,
            unsure_note: None,
            journal: Journal::default(),
            old_error: None,
            warnings: Vec::new(),
        }
    }

    /// Takes in a look.
    pub fn see(&mut self, mut fleet: Fleet) {
        self.health_lag.discount(&mut fleet, &self.ledger, self.now);
        fleet.model = self.as_ledger_may_see(fleet.model);
        for instance in fleet.instances.iter_mut().filter(|_| self.leg.is_overtaken) {
            // Azure now calls every instance stale, although it has taken our change from none that has it.
            instance.reported = ModelStatus::Unknown;
            if self.ledger.get(&instance.id).is_none_or(|entry| entry.possession != Possession::Lacks) {
                instance.mismatch = Mismatch::None;
            }
        }
        for instance in fleet.instances.iter_mut().filter(|_| self.leg.goal.is_new_set()) {
            // Every instance of a new set has our change, whatever someone else has added to the model since.
            (instance.reported, instance.mismatch) = (ModelStatus::Current, Mismatch::None);
        }
        if fleet.capacity != self.ledger.count() {
            self.count_changed_at = Some(self.now);
            // A lower count frees quota and addresses.
            self.leg.recreation.has_no_room &= fleet.capacity > self.ledger.count();
        }
        self.ledger.observe(&fleet, &self.leg.goal.ownership);
        // Under a model without a health source, no look has read what the instances' own sources say.
        let has_new_source = self.seen.as_ref().is_some_and(|earlier| !earlier.has_health_source);
        if !fleet.has_unread_health() {
            self.sweep = Sweep::Current(self.now);
        } else if has_new_source || self.ledger.movable().any(|(_, entry)| entry.condition == Condition::Unread) {
            self.sweep = Sweep::Outdated;
        }
        self.moves.take_in(&self.ledger);
        if self.leg.commitment == Commitment::Changed {
            // An instance that was ill only in passing answers for the change like any other, should it fall ill again.
            for id in self.well_before.iter().filter(|_| self.leg.direction == Direction::Forward) {
                if self.ledger.get(id).is_some_and(|entry| self.ledger.has_everything(entry)) {
                    self.ledger.enter(Event::Recovered(id));
                }
            }
            self.leg.cohorts.take_in(&self.ledger, &self.moves, &fleet, self.leg.goal.strategy(), self.now);
            // It has turned out to have the change without any work, and no look has read it since.
            if fleet.has_unread_health() && self.ledger.witnesses().any(|(id, _)| self.leg.cohorts.is_off_model(id)) {
                self.sweep = Sweep::Outdated;
            }
        }
        (self.seen, self.seen_at) = (Some(fleet), self.now);
    }

    /// Two things are kept from the ledger until the leg is over. One is someone else's write, after which it would
    /// forget who has our change. The other is the note of a write whose reply was lost, which it would take for a
    /// killed apply's.
    fn as_ledger_may_see(&mut self, mut model: Model) -> Model {
        let is_foreign = self.leg.commitment == Commitment::Changed && self.ledger.foreign_change(&model).is_some();
        // A create sends no upgrade, so no write can overtake it.
        self.leg.is_overtaken |= is_foreign && !self.leg.goal.is_new_set();
        let Some(known) = self.ledger.model() else { return model };
        if self.unsure_note.is_some() {
            model.record.clone_from(&known.record);
        }
        if is_foreign || self.leg.is_overtaken {
            Model { count: model.count, mode: model.mode, ..known.clone() }
        } else {
            model
        }
    }

    /// Whether the count has just changed, and the list has yet to show which instances are coming or going.
    pub fn is_list_behind_count(&self) -> bool {
        self.count_changed_at.is_some_and(|time| self.seen_at < time + 2 * READ_LAG)
            && self.seen.as_ref().is_some_and(|fleet| fleet.counted().count() != fleet.capacity)
    }

    /// Whether we or Azure have moved an instance in this leg.
    pub fn has_moved(&self) -> bool {
        self.moves.begun().next().is_some() || self.leg.azure == AzureTurn::Finished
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
        self.is_trying() && !self.ledger.has_proof()
    }

    pub fn inquest(&self) -> Inquest<'_> {
        let scrutiny = match (self.ledger.is_on_trial(), self.leg.goal.strategy().is_gated()) {
            (false, _) => Scrutiny::Proven,
            (true, false) => Scrutiny::Basic,
            (true, true) => Scrutiny::Trial,
        };
        let image_notice = self.leg.goal.image_notice;
        Inquest { cohorts: &self.leg.cohorts, scrutiny, patience: self.patience(), image_notice, now: self.now }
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

    /// That successor may come from a standby pool, and so with an earlier model.
    pub fn may_get_stale_successor(&self) -> bool {
        let mut listed = self.seen.iter().flat_map(|fleet| &fleet.instances);
        self.is_being_replaced() && listed.any(|instance| instance.role == Role::Standby)
    }

    /// The instances that were there before the first write, and that someone else has deleted since.
    pub fn deleted(&self) -> impl Iterator<Item = &str> {
        let is_gone = |id: &&str| self.ledger.get(id).is_none() && !self.moves.has_given(id, Work::Recreate);
        self.well_before.union(&self.down_before).map(String::as_str).filter(is_gone)
    }

    pub fn list_pages(&self) -> usize {
        self.seen.as_ref().map_or(1, |fleet| fleet.list_pages)
    }

    /// Our work on these instances has just ended, so their views may show the health from before it for a while.
    pub fn distrust_health<'a>(&mut self, instances: impl IntoIterator<Item = &'a str>) {
        self.health_lag.work_ended(instances, self.now + self.delays().lag);
    }

    /// How long it is until the health of all of these is believed.
    pub fn distrust_left(&self, instances: &[String]) -> Duration {
        self.health_lag.trusted_from(instances).saturating_sub(self.now)
    }

    /// Azure takes a return to Automatic or Rolling mode, or to automatic OS upgrade, as its cue to move every stale
    /// instance, and would finish what has just failed.
    pub fn may_hand_over(&self) -> bool {
        self.leg.commitment != Commitment::Unsure
            && !self.leg.is_overtaken
            && !self.ledger.movable().any(|(_, entry)| entry.possession == Possession::Lacks)
    }

    /// A write that concerns no instance is no rollout, and has no events unless it takes its turn in a release.
    pub fn tell(&mut self, activity: Activity) {
        let goal = &self.leg.goal;
        let is_news = self.leg.promise.concerns_instances() || self.leg.promise.release == Participation::Ordered;
        if is_news && (goal.strategy().is_gated() || !goal.is_new_set()) {
            // Until Azure has taken the write, the ledger's latest model is the one that we are leaving.
            let awaits_write = self.leg.goal.writes.total() > 0 && self.leg.commitment < Commitment::Begun;
            let share = || match self.ledger.share() {
                (_, total) if awaits_write => (0, total),
                share => share,
            };
            if let Some(progress) = self.journal.news(activity, share, self.leg.direction, self.leg.batch) {
                let unverifiable = self.ledger.unverifiable().filter(|(_, entry)| !entry.protected).count();
                let (change, unverified) = (goal.shipment.clone(), unverifiable.min(progress.moved));
                let metrics = self.checks.iter().filter_map(Check::metric_verdict).collect();
                self.line.publish(Progress { change, unverified, metrics, ..progress });
            }
        }
    }

    /// The apply now answers for the instances, and the next plan shows whatever it leaves undone.
    pub fn begin(&mut self) {
        if self.leg.commitment < Commitment::Begun {
            self.leg.commitment = Commitment::Begun;
            if let Some(event) = self.leg.goal.beginning(&self.ledger, self.leg.promise.scope) {
                self.ledger.enter(event);
            }
        }
    }

    /// The set has the change, or the first of its ordinary writes.
    pub fn commit(&mut self) {
        self.begin();
        if self.leg.commitment < Commitment::Changed {
            self.leg.commitment = Commitment::Changed;
            self.ledger.enter(Event::Changed(&self.leg.goal.change));
            // The look before the write has read every instance, some of which an earlier apply may have changed.
            if let Some(fleet) = &self.seen {
                self.leg.cohorts.take_in(&self.ledger, &self.moves, fleet, self.leg.goal.strategy(), self.seen_at);
                if self.leg.goal.resizing == Resizing::ByWrite {
                    self.leg.cohorts.expect_departures(fleet.capacity.saturating_sub(self.leg.goal.staying));
                    self.moves.build(self.leg.goal.added, Way::Added);
                }
            }
        }
    }

    /// Azure has taken a write. `model` is from its reply.
    pub fn note_write(&mut self, new_revision: bool, model: Option<Model>) {
        self.ledger.enter(Event::Written { new_revision });
        if let Some(model) = model.map(|model| self.as_ledger_may_see(model)) {
            self.ledger.observe_model(&model, &self.leg.goal.ownership);
        }
    }

    /// An order on the whole set is over.
    pub fn note_end_of_order(&mut self, moved_instances: bool) {
        self.fresh_from = self.fresh_from.max(self.now + if moved_instances { self.delays().lag } else { READ_LAG });
        if moved_instances {
            (self.work_ended, self.sweep) = (self.now, Sweep::Outdated);
            let trusted_from = self.now + self.delays().lag;
            self.health_lag.work_ended(self.ledger.entries().map(|(id, _)| id), trusted_from);
        }
    }
}
