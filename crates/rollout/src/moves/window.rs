//! The orders that Azure is working on while a rollout slides.
//!
//! An operation ends only with the slowest of its instances, so it cannot say that the others are done. A look can, and
//! the operation is asked only for its verdict.

use std::time::Duration;

use super::request::Status;
use super::work::{Landing, Underway};
use crate::ledger::Entry;
use crate::machine::pace::{READ_LAG, Rhythm};
use crate::machine::{Cause, Run};

#[derive(Default)]
pub(super) struct Window {
    /// Oldest first.
    orders: Vec<Underway>,
    /// The polls of an order that is alone in the window, and when the next one is due.
    rhythm: Rhythm,
    poll_at: Duration,
}

impl Window {
    pub fn is_empty(&self) -> bool {
        self.orders.is_empty()
    }

    /// Whether Azure is still at work on this instance, as far as we know.
    pub fn holds(&self, id: &str) -> bool {
        self.orders.iter().flat_map(Underway::ids).any(|each| each == id)
    }

    /// Completes "Time ran out while …".
    pub fn doing(&self) -> Option<String> {
        self.orders.first().map(|order| order.request().waiting())
    }

    pub fn add(&mut self, run: &mut Run, order: Underway) {
        if self.is_empty() {
            self.poll_at = run.now + self.rhythm.start(run.now);
        }
        run.fresh_from = run.now + READ_LAG;
        self.orders.push(order);
    }

    /// Takes in the last look. Says whether it has shown an instance to be done while others are still at work.
    pub fn note_progress(&mut self, run: &mut Run) -> bool {
        let released = self.orders.iter_mut().map(|order| order.release_finished(run)).filter(|it| *it).count();
        if released > 0 {
            run.work_ended = run.now;
        }
        released > 0 && self.orders.iter().flat_map(Underway::ids).next().is_some()
    }

    /// Asks after each order that has no instance at work any more. `None` if none has ended.
    pub async fn collect(&mut self, run: &mut Run) -> Result<Option<Landing>, Cause> {
        let mut ended = None;
        for index in (0..self.orders.len()).rev() {
            if !self.orders[index].ids().any(|id| run.ledger.get(id).is_some_and(Entry::is_busy)) {
                ended = self.poll(run, index, Duration::ZERO).await?.or(ended);
            }
            if matches!(ended, Some(Landing::Unclear(_))) {
                break;
            }
        }
        Ok(ended)
    }

    /// Polls an order that is alone in the window, up to the time `until`. `None` if it has not ended by then.
    pub async fn await_only_order(&mut self, run: &mut Run, until: Duration) -> Result<Option<Landing>, Cause> {
        while self.orders.len() == 1 && self.poll_at < until {
            if let Some(landing) = self.poll(run, 0, self.poll_at.saturating_sub(run.now)).await? {
                return Ok(Some(landing));
            }
            self.poll_at = run.now + self.rhythm.again(run.now);
        }
        Ok(None)
    }

    async fn poll(&mut self, run: &mut Run, index: usize, after: Duration) -> Result<Option<Landing>, Cause> {
        let order = &self.orders[index];
        let (request, answer) = (order.request(), run.ask(after, order.poll.clone()).await);
        let Status::Ended(failure) = request.status(&order.poll, answer)? else { return Ok(None) };
        request.note_ended(run, order.ids(), failure.is_none());
        let order = self.orders.remove(index);
        // The one that is left began at another time than the one whose polls the rhythm has been following.
        if self.orders.len() == 1 {
            self.rhythm = Rhythm::default();
            self.poll_at = run.now + self.rhythm.start(run.now);
        }
        order.conclude(run, failure).await.map(Some)
    }
}
