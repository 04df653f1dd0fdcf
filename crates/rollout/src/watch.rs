//! Keeps the changed instances in sight while a task waits for Azure's work or for a hook.
//!
//! Either can take many minutes. Without these looks an instance could fall ill and be deleted meanwhile, and we would
//! take it for one that was scaled in while healthy.

use std::time::Duration;

use crate::fleet::{Mode, Who};
use crate::gate::condemnation;
use crate::pace::{READ_LAG, watch_interval};
use crate::run::Run;
use crate::step::{Action, Answer, Next};

#[derive(Default)]
pub(crate) struct Watch {
    /// The poll that a look has taken the place of, and when it was due.
    postponed: Option<(Duration, Action)>,
    /// When we last sent an order, or last tried a look of our own.
    sent_at: Duration,
    tried_at: Duration,
}

impl Watch {
    /// Gives a look in place of the task's next poll, if one is due first.
    pub fn interpose(&mut self, run: &Run, after: Duration, action: Action) -> (Duration, Action) {
        if let Action::Send(_) = action {
            self.sent_at = run.now + after;
        }
        let is_poll = matches!(action, Action::PollOperation | Action::PollHook);
        if !is_poll || !run.is_trying() || run.leg.goal.mode != Mode::Manual {
            return (after, action);
        }
        let watched = run.watched();
        let interval = watch_interval(watched.len(), run.list_pages());
        let due = (run.seen_at.max(self.tried_at) + interval).max(self.sent_at + READ_LAG).max(run.fresh_from);
        if due > run.now + after {
            return (after, action);
        }
        self.postponed = Some((run.now + after, action));
        (due.saturating_sub(run.now), Action::Look(run.ledger.focus(Who::Awaited(watched))))
    }

    /// Takes the answer if it is to a look of ours, and says what follows from it. The end of an allowance is left for
    /// the task, which knows what it was doing.
    pub fn take(&mut self, run: &mut Run, answer: &mut Option<Answer>) -> Option<Next> {
        let (due, poll) = self.postponed.take()?;
        self.tried_at = run.now;
        // If the look was refused, so will the task's own next one be, and it reports that.
        if let Answer::Fleet(fleet) = answer.take_if(|answer| !matches!(answer, Answer::Stopped { .. }))? {
            run.see(*fleet);
        }
        Some(condemnation(run).map_or(Next::Ask(due.saturating_sub(run.now), poll), Next::Failed))
    }
}
