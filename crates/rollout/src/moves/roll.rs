//! Our own batches: look, ask the gate, choose, send, and look again until nothing is left.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Survey;
use super::admission::{Admission, Choice, Obstacle};
use super::hooks::{drain, undrained, verify};
use super::idle::read_upgrade;
use super::one::Service;
use super::recreation;
use super::slide::{Outcome, Slide};
use super::work::{self, Landing};
use crate::facts::{Ailment, Mode, UpgradeStatus, Who};
use crate::gate::{self, Moment, Permit, Refusal, Verdict, checks};
use crate::ledger::{Event, Work};
use crate::machine::pace::{
    LONGEST_REPAIR, PROTECTION_POLL, READ_LAG, READS_AT_ONCE, Rhythm, UPGRADE_POLL, soak_interval, watch_interval,
};
use crate::machine::{Cause, Fault, Run, Sweep};
use crate::plan::Selection;
use crate::report::{Activity, wording};

const CHECKING: &str = "checking the instances";

struct Roll {
    admission: Admission,
    /// The instances of the batch that is open. It stays open until the gate does.
    members: Vec<String>,
    slide: Slide,
    /// What the last look left us waiting for. It completes "Time ran out while …".
    doing: String,
    /// Since when no batch has been able to start, and how many of the set's instances had been deleted by then.
    obstructed_since: Option<(Duration, usize)>,
    upgrades: Rhythm,
    reimages: Rhythm,
    health: Rhythm,
}

/// What comes before the next judgement.
pub(super) enum Then {
    /// A look at every instance, after this wait.
    Sweep(Duration),
    /// The same after a wait for these instances that should be the last. In a large set the others are read meanwhile,
    /// which leaves no reading older than it would be by the end of a sweep that began afterwards.
    SweepAfter(Duration, BTreeSet<String>),
    /// A look at these and at the changed instances while we do nothing but wait, which is most of a rollout.
    Watch(Duration, BTreeSet<String>),
    /// A look at just these.
    Look(Duration, BTreeSet<String>),
    /// An outside check has had a new reading, so the same look is judged again.
    Judge,
    Finish,
}

impl Then {
    pub const SWEEP_NOW: Then = Then::Sweep(Duration::ZERO);
}

pub(crate) async fn roll(run: &mut Run, selection: Selection) -> Result<(), Cause> {
    let (members, slide, obstructed_since, upgrades, reimages, health) = Default::default();
    let (admission, doing) = (Admission::new(selection), CHECKING.to_owned());
    let mut roll = Roll { admission, members, slide, doing, obstructed_since, upgrades, reimages, health };
    roll.health.start(run.now);
    run.look(Duration::ZERO, if run.is_swept() { Who::Nobody } else { Who::Everyone }, CHECKING).await?;
    loop {
        CHECKING.clone_into(&mut roll.doing);
        let (delay, who, awaited) = match roll.judge(run).await? {
            Then::Finish => return Ok(()),
            Then::Judge => continue,
            Then::Sweep(delay) => (delay, Who::Everyone, None),
            Then::SweepAfter(delay, awaited) => (delay, Who::Everyone, Some(awaited)),
            Then::Watch(delay, awaited) => (delay, Who::Awaited(&awaited | &watched(run)), None),
            Then::Look(delay, these) => (delay, Who::These(these), None),
        };
        let mut focus = run.ledger.focus(who);
        if let Some(awaited) = awaited.filter(|_| focus.members.len() > READS_AT_ONCE) {
            focus.early = &focus.members - &awaited;
        }
        run.sweep = Sweep::Outdated;
        let fleet = run.read_fleet(delay, focus, &roll.doing).await?;
        run.see(fleet);
    }
}

impl Roll {
    async fn judge(&mut self, run: &mut Run) -> Result<Then, Cause> {
        if let Some(id) = Survey::new(run).beyond_promise().filter(|_| !run.leg.is_overtaken) {
            let text = format!("Moving instance {id} would now cost it a disk, which the plan did not forecast.");
            return Err(gate::condemnation(run).unwrap_or(Cause::new(Fault::Stale, text)));
        }
        if let Some(fleet) = run.seen.as_ref().filter(|fleet| fleet.is_missing_instances()) {
            let cause = Cause::new(Fault::Request, wording::unlisted(fleet.capacity));
            gate::condemnation(run).map_or(Ok(()), Err)?;
            return self.obstructed(run, Obstacle { cause, awaited: BTreeSet::new() });
        }
        // An autoscaler may be counting on the instances that we would delete, or taking their successors.
        if run.leg.goal.recreation.is_some() && run.is_list_behind_count() {
            return gate::condemnation(run).map_or(Ok(Then::Sweep(READ_LAG)), Err);
        }
        // Extra instances that the count has come to need, after a loss or by an autoscaler's choice, replace nobody.
        let is_at_rest = run.seen.as_ref().is_some_and(|fleet| fleet.counted().count() == fleet.capacity);
        if run.leg.goal.recreation.is_some() && is_at_rest {
            run.ledger.enter(Event::SurgeEnding);
        }
        match self.slide.advance(run, &mut self.members, &mut self.doing).await? {
            Outcome::Then(then) => return Ok(then),
            Outcome::Ended(landing) => return Ok(self.after_work(run, landing)),
            Outcome::Batch => {}
        }
        if !owed_work(run, &self.members).is_empty() {
            return self.work(run).await;
        }
        let moment = match self.admission.selection {
            Selection::Down => Moment::AmongTheDown(&self.members),
            _ => Moment::After(&self.members),
        };
        match gate::judge(run, moment) {
            Verdict::Pass => self.choose(run).await,
            verdict => self.wait(run, verdict).await,
        }
    }

    /// The gate is open.
    async fn choose(&mut self, run: &mut Run) -> Result<Then, Cause> {
        let survey = Survey::new(run);
        let waits =
            |id: &&str| run.ledger.get(id).is_some_and(|it| run.leg.is_overtaken || survey.next_work(id, it).is_some());
        let finished: Vec<String> = run.moves.drained().filter(|id| !waits(id)).map(str::to_owned).collect();
        finished.iter().for_each(|id| run.moves.of(id).service = Service::Serving);

        let (choice, pause) = (self.admission.choose(run), run.leg.goal.limits().pause);
        let is_deciding =
            matches!(choice, Choice::Start(_) | Choice::Build(_) | Choice::Swap(_) | Choice::Finish) && run.is_swept();
        if !matches!(choice, Choice::Fail(_)) && checks::read_due(run, is_deciding, &self.doing).await? {
            return Ok(Then::Judge);
        }
        Ok(match choice {
            Choice::Obstructed(obstacle) => self.obstructed(run, obstacle)?,
            Choice::Await(ailing) => self.await_health(run, ailing),
            Choice::AwaitProtected(instances) => {
                run.tell(Activity::AwaitingProtected { instances });
                self.members.clear();
                Then::Look(PROTECTION_POLL, watched(run))
            }
            Choice::Start(_) | Choice::Build(_)
                if (!self.members.is_empty() && !pause.is_zero()) || run.now < run.leg.paused_until =>
            {
                if !std::mem::take(&mut self.members).is_empty() {
                    run.leg.paused_until = run.now + pause;
                }
                run.tell(Activity::Pausing { seconds: pause.as_secs() });
                let (left, interval) = (run.leg.paused_until.saturating_sub(run.now), 2 * pace_of_watch(run));
                if run.is_trying() && left > interval {
                    Then::Watch(interval, BTreeSet::new())
                } else {
                    Then::Sweep(left)
                }
            }
            // Going on or giving up is a decision about every instance, and the last looks have read only some.
            _ if !run.is_swept() => Then::SWEEP_NOW,
            Choice::Fail(cause) => return Err(cause),
            Choice::Finish if self.admission.selection == Selection::Everyone && recreation::choose_misplaced(run) => {
                Then::Judge
            }
            Choice::Finish => Then::Finish,
            Choice::Start(_) if run.leg.goal.mode != Mode::Manual && await_azures_upgrade(run).await? => {
                Then::SWEEP_NOW
            }
            Choice::Start(chosen) => {
                self.open_batch(run, chosen);
                let slides = self.admission.selection == Selection::Everyone && self.slide.begin(run, &self.members);
                if slides { Then::Judge } else { self.work(run).await? }
            }
            Choice::Build(count) => {
                self.open_batch(run, Vec::new());
                recreation::build(run, count).await.map(|()| Then::SWEEP_NOW)?
            }
            Choice::Swap(old) => {
                (self.members, self.obstructed_since) = (old, None);
                self.work(run).await?
            }
        })
    }

    fn open_batch(&mut self, run: &mut Run, members: Vec<String>) {
        let (survey, done) = (Survey::new(run), run.leg.batch.map_or(0, |(number, _)| number));
        let turns = survey.succession().map_or(0, |succession| succession.batches());
        run.leg.batch = Some((done + 1, done + turns + survey.queue_for(|work| work != Work::Recreate).sizes().len()));
        (self.members, self.obstructed_since) = (members, None);
    }

    /// Drains the members that are owed work, and gives them the first of it once the gate permits. Each gets its
    /// upgrade, its reimage and its start, as far as it needs them.
    async fn work(&mut self, run: &mut Run) -> Result<Then, Cause> {
        let owed = owed_work(run, &self.members);
        let Some(work) = owed.iter().map(|(_, work)| *work).min() else { return Ok(Then::Sweep(READ_LAG)) };
        let serving = undrained(run, &owed.iter().map(|(id, _)| id.clone()).collect::<Vec<_>>());
        if !serving.is_empty() {
            // After a failure the rest of the batch is seen through first, or it would stay drained.
            let ended = drain(run, &serving).await?;
            self.admission.failed_drain = ended.failure.or(self.admission.failed_drain.take());
            self.members.retain(|id| !ended.failed.contains(id));
            // A drain can take long, so the permit needs another look.
            return Ok(Then::SWEEP_NOW);
        }
        if checks::read_due(run, run.is_swept(), &self.doing).await? {
            return Ok(Then::Judge);
        }
        let permit = match Permit::for_batch(run, self.members.clone()) {
            Ok(permit) => permit.narrowed(|id| owed.iter().any(|(other, owed)| other == id && *owed == work)),
            Err(Refusal::Unread) => return Ok(Then::SWEEP_NOW),
            Err(Refusal::Check(verdict)) => return self.wait(run, verdict).await,
            // The batch is chosen afresh, and then the instances that are down go first.
            Err(Refusal::Budget) => {
                run.leg.uncount_batch();
                self.members.retain(|id| run.moves.has_begun(id));
                return Ok(Then::SWEEP_NOW);
            }
        };
        if work == Work::Recreate {
            return recreation::retire(run, permit, &mut self.upgrades).await.map(Then::Sweep);
        }
        let rhythm = if work == Work::Reimage { &mut self.reimages } else { &mut self.upgrades };
        let landing = work::give(run, work, permit, rhythm).await?;
        Ok(self.after_work(run, landing))
    }

    fn after_work(&mut self, run: &mut Run, landing: Landing) -> Then {
        let awaited = self.members.iter().cloned().collect();
        let then = match landing {
            Landing::Unclear(delay) => Then::Look(delay, awaited),
            Landing::Done if !owed_work(run, &self.members).is_empty() => {
                return if run.is_trying() { Then::SWEEP_NOW } else { Then::Judge };
            }
            Landing::Done if run.ledger.has_health_source() => {
                let (delay, pace) =
                    (self.health.start(run.now).max(run.distrust_left(&self.members)), pace_of_watch(run));
                if run.is_trying() && delay > 2 * pace {
                    Then::Watch(pace, awaited)
                } else {
                    Then::SweepAfter(delay, awaited)
                }
            }
            Landing::Done => Then::Look(self.health.start(run.now), awaited),
        };
        run.tell(Activity::AwaitingHealth { instances: self.members.clone() });
        // A request that never arrived opened no batch. The next one is chosen afresh.
        if !self.members.iter().any(|id| run.moves.has_begun(id)) {
            run.leg.uncount_batch();
            self.members.clear();
        }
        then
    }

    /// What follows from a check that has not passed.
    async fn wait(&mut self, run: &mut Run, verdict: Verdict) -> Result<Then, Cause> {
        if !matches!(verdict, Verdict::Fail(_)) && checks::read_due(run, false, &self.doing).await? {
            return Ok(Then::Judge);
        }
        Ok(match verdict {
            Verdict::Fail(cause) => return Err(cause),
            Verdict::Pass => Then::SWEEP_NOW,
            Verdict::Verify(instances) => verify(run, &instances).await.map(|()| Then::SWEEP_NOW)?,
            Verdict::Unwell(ailing) => self.await_health(run, ailing),
            Verdict::Stretching(waiting) => {
                (self.members, self.obstructed_since) = Default::default();
                self.doing = waiting.to_string();
                run.tell(waiting);
                Then::Watch(pace_of_watch(run).min(checks::MINUTE), BTreeSet::new())
            }
            // It takes the place of the pause.
            Verdict::Soaking { length, left } => {
                (self.members, self.obstructed_since) = Default::default();
                "soaking the instances that have the change".clone_into(&mut self.doing);
                let (seconds, healthy) = (length.as_secs(), run.leg.cohorts.witnesses().count());
                let seconds_left = left.as_secs().max(1).next_multiple_of(60).min(seconds);
                run.tell(Activity::Soaking { seconds, seconds_left, healthy });
                match soak_interval(pace_of_watch(run), run.ledger.entries().count(), (length, left)) {
                    interval if interval < left => Then::Watch(interval, BTreeSet::new()),
                    _ => Then::SweepAfter(left, run.leg.cohorts.unsoaked(length, run.now)),
                }
            }
        })
    }

    fn await_health(&mut self, run: &mut Run, ailing: Vec<(String, Ailment)>) -> Then {
        let named: Vec<(&str, Ailment)> = ailing.iter().map(|(id, ailment)| (id.as_str(), *ailment)).collect();
        self.doing = format!("waiting for healthy instances. {}", wording::ailments(&named, "still ", ""));
        let awaited: BTreeSet<String> = ailing.into_iter().map(|(id, _)| id).collect();
        if !awaited.iter().all(|id| self.members.contains(id)) {
            run.tell(Activity::AwaitingHealth { instances: awaited.iter().cloned().collect() });
        }
        self.look_again(run, awaited)
    }

    /// Every check has passed, yet the rollout cannot go on until something else changes.
    fn obstructed(&mut self, run: &mut Run, Obstacle { cause, awaited }: Obstacle) -> Result<Then, Cause> {
        let patience = run.patience().max(if run.is_being_replaced() { LONGEST_REPAIR } else { Duration::ZERO });
        // Azure repairs one instance after another, and each of them gets its time. A successor that is replaced in its
        // turn gets none, or a repair that never succeeds would keep us waiting for ever.
        let deleted = run.deleted().count();
        self.obstructed_since.take_if(|(_, earlier)| deleted > *earlier && run.is_being_replaced());
        let (since, _) = *self.obstructed_since.get_or_insert((run.now, deleted));
        if run.now.saturating_sub(since) >= patience {
            return Err(cause);
        }
        self.doing = format!("waiting for healthy instances. {}", cause.text);
        if self.members.is_empty() {
            run.tell(Activity::AwaitingHealth { instances: awaited.iter().cloned().collect() });
        }
        Ok(self.look_again(run, awaited))
    }

    fn look_again(&mut self, run: &Run, awaited: BTreeSet<String>) -> Then {
        let delay = self.health.look_again(run.now);
        Then::Watch(if run.is_trying() { delay.min(pace_of_watch(run)) } else { delay }, awaited)
    }
}

/// Azure refuses work on a set while a rolling upgrade of its own is running. Says whether there was one to wait for,
/// after which the batch has to be chosen afresh.
async fn await_azures_upgrade(run: &mut Run) -> Result<bool, Cause> {
    let mut delay = Duration::ZERO;
    while read_upgrade(run, delay, CHECKING).await?.1.is_some_and(|it| it.status == UpgradeStatus::Running) {
        delay = UPGRADE_POLL;
    }
    if !delay.is_zero() {
        run.note_end_of_order(true);
    }
    Ok(!delay.is_zero())
}

/// The work that each of `members` needs next.
pub(super) fn owed_work(run: &Run, members: &[String]) -> Vec<(String, Work)> {
    let survey = Survey::new(run);
    let owed = |id: &String| Some((id.clone(), survey.next_work(id, run.ledger.get(id).filter(|it| !it.protected)?)?));
    members.iter().filter_map(owed).collect()
}

/// Whose health the looks between two sweeps read.
fn watched(run: &Run) -> BTreeSet<String> {
    if run.is_trying() { run.leg.cohorts.watched(&run.ledger) } else { BTreeSet::new() }
}

pub(super) fn pace_of_watch(run: &Run) -> Duration {
    watch_interval(run.leg.cohorts.watched(&run.ledger).len(), run.list_pages())
}
