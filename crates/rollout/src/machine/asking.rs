//! How an apply asks for a step and waits for its answer.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;
use std::time::Duration;

use super::pace::{Limits, READ_LAG, watch_interval};
use super::{Action, Allowance, Answer, Cause, Run, Step};
use crate::facts::{Fleet, Focus, Mode, Stamp, Who};
use crate::gate::condemnation;
use crate::report::{Activity, Progress};

/// What passes between a paused apply and the caller of `decide`.
#[derive(Clone, Default)]
pub(super) struct Mailbox(Arc<Mutex<Mail>>);

#[derive(Default)]
struct Mail {
    step: Option<Step>,
    answer: Option<Answer>,
    now: Duration,
    azures_time: Stamp,
    progress: Vec<Progress>,
}

/// An apply's side of the conversation.
pub(crate) struct Line {
    mailbox: Mailbox,
    limits: Limits,
    /// Whose time the next steps run on.
    pub allowance: Allowance,
    /// Whether looks are slipped in between polls.
    pub keeps_watch: bool,
    /// No such look comes before this: it would lag behind our last order, or follow a failed one at once.
    sent_at: Duration,
    watched_at: Duration,
}

impl Mailbox {
    fn open(&self) -> MutexGuard<'_, Mail> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn deliver(&self, answer: Option<Answer>, now: Duration) {
        let mut mail = self.open();
        (mail.answer, mail.now) = (answer, now);
    }

    pub fn set_azures_time(&self, time: Stamp) {
        self.open().azures_time = Stamp::of_second(time.second());
    }

    pub fn take_step(&self) -> Step {
        self.open().step.take().expect("an apply pauses only after it has left a step")
    }

    pub fn take_progress(&self) -> Vec<Progress> {
        std::mem::take(&mut self.open().progress)
    }

    async fn exchange(&self, step: Step) -> Answer {
        self.open().step = Some(step);
        poll_fn(|_| self.open().answer.take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

impl Line {
    pub(super) fn new(mailbox: Mailbox) -> Line {
        let (limits, sent_at, watched_at) = Default::default();
        Line { mailbox, limits, allowance: Allowance::Apply, keeps_watch: false, sent_at, watched_at }
    }

    pub fn now(&self) -> Duration {
        self.mailbox.open().now
    }

    pub fn azures_time(&self) -> Stamp {
        self.mailbox.open().azures_time
    }

    pub fn publish(&self, progress: Progress) {
        self.mailbox.open().progress.push(progress);
    }
}

impl Run {
    /// Has the caller wait for `after`, or for longer if Azure's limits need that, and then carry out `action`.
    pub async fn ask(&mut self, after: Duration, action: Action) -> Answer {
        Activity::of(&action).into_iter().for_each(|activity| self.tell(activity));
        self.ask_untold(after, action).await
    }

    /// The same with no event.
    pub async fn ask_untold(&mut self, mut after: Duration, action: Action) -> Answer {
        let (allowance, pages) = (self.line.allowance, self.list_pages());
        if let Action::Send(..) = action {
            self.line.sent_at = self.now + after;
        }
        // After Ctrl-C, a prompt return matters more than a few tokens.
        if matches!(allowance, Allowance::Apply | Allowance::Rollback | Allowance::Tidy) {
            after = self.line.limits.book(&action, pages, self.now.saturating_add(after)) - self.now;
        }
        let answer = self.line.mailbox.exchange(Step::Do { after, action, allowance }).await;
        self.now = self.line.now();
        answer
    }

    /// Takes a look after `delay`, or as soon after that as it cannot lag behind our last order. `doing` completes
    /// "Time ran out while …".
    pub async fn look(&mut self, delay: Duration, who: Who, doing: &str) -> Result<(), Cause> {
        let fleet = self.read_fleet(delay, self.ledger.focus(who), doing).await?;
        self.see(fleet);
        Ok(())
    }

    /// The same, for a caller that decides for itself whether to believe it.
    pub async fn read_fleet(&mut self, delay: Duration, focus: Focus, doing: &str) -> Result<Fleet, Cause> {
        match self.ask(delay.max(self.fresh_from.saturating_sub(self.now)), Action::Look(focus)).await {
            Answer::Fleet(fleet) => Ok(*fleet),
            other => Err(other.into_cause("read the scale set's instances", doing)),
        }
    }

    /// Asks after an operation or a hook, and meanwhile keeps the changed instances in sight. Either can take many
    /// minutes, in which an instance could fall ill and be deleted, and we would take it for one that left healthy.
    pub async fn poll(&mut self, after: Duration, poll: Action) -> Result<Answer, Cause> {
        let mut poll_at = self.now + after;
        let is_at_work = |run: &Run| run.ledger.entries().any(|(_, entry)| entry.has_work_under_way());
        while self.line.keeps_watch && self.is_trying() && self.leg.goal.mode == Mode::Manual {
            let watched = self.leg.cohorts.watched(&self.ledger);
            let interval = watch_interval(watched.len(), self.list_pages());
            let due = self.seen_at.max(self.line.watched_at) + interval;
            let due = due.max(self.line.sent_at + READ_LAG).max(self.fresh_from);
            if due > poll_at.max(self.now) {
                break;
            }
            let was_at_work = is_at_work(self);
            let look = Action::Look(self.ledger.focus(Who::Awaited(watched)));
            match self.ask(due.saturating_sub(self.now), look).await {
                Answer::Fleet(fleet) => self.see(*fleet),
                stopped @ Answer::Stopped { .. } => return Ok(stopped),
                // If the look was refused, so will the task's own next one be, and it reports that.
                _ => {}
            }
            self.line.watched_at = self.now;
            condemnation(self).map_or(Ok(()), Err)?;
            // The poll was put off because the last batch took longer than this one has.
            if was_at_work && !is_at_work(self) {
                poll_at = self.now;
            }
            // In a large set a look can take as long as the interval, and the poll must have its turn all the same.
            if self.now >= poll_at {
                break;
            }
        }
        Ok(self.ask(poll_at.saturating_sub(self.now), poll).await)
    }
}
