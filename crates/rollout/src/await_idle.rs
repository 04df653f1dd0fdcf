//! Waiting until Azure is doing nothing to a set.

use std::time::Duration;

use crate::fleet::{PlatformUpgrade, UpgradeStatus};
use crate::pace::{READ_LAG, UPGRADE_POLL};
use crate::run::Run;
use crate::step::{Action, Answer, Next, Order};
use crate::wording;

const AFTER_CANCELLING: Duration = Duration::from_secs(2);

pub(crate) struct AwaitIdle {
    pub on_upgrade: OnUpgrade,
    pub covers: Covers,
    state: State,
}

/// What to do about a rolling upgrade that is running. Azure refuses every write until it is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnUpgrade {
    Wait,
    /// It is spreading a model that has failed.
    Cancel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Covers {
    RollingUpgrade,
    /// Also the set's own operation, which an earlier apply or order may have left running.
    Operation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reading,
    Cancelling,
}

impl AwaitIdle {
    pub fn new(on_upgrade: OnUpgrade, covers: Covers) -> Self {
        Self { on_upgrade, covers, state: State::Reading }
    }

    /// For when Azure has just refused a write over an upgrade. Where it hides its upgrades, that is our only sign.
    pub fn cancel(&mut self) -> Next {
        self.state = State::Cancelling;
        Next::now(Action::Send(Order::CancelUpgrade))
    }

    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        match (std::mem::replace(&mut self.state, State::Reading), answer) {
            (_, None) => Next::now(Action::ReadUpgrade),
            (State::Cancelling, Some(refusal @ Answer::Refused(_))) => {
                Next::refused(&wording::order(&Order::CancelUpgrade), refusal)
            }
            (State::Cancelling, Some(_)) => busy(run, AFTER_CANCELLING),
            (_, Some(Answer::Upgrade { latest, .. })) => self.judge(run, latest),
            (_, Some(Answer::Running)) => busy(run, UPGRADE_POLL),
            (_, Some(Answer::Succeeded | Answer::Failed(_))) => Next::Finished,
            (_, Some(other)) => Next::refused("read the scale set", other),
        }
    }

    fn judge(&mut self, run: &mut Run, latest: Option<PlatformUpgrade>) -> Next {
        let is_running = latest.as_ref().is_some_and(|upgrade| upgrade.status == UpgradeStatus::Running);
        run.known_upgrades.extend(latest.map(|upgrade| upgrade.start_time));
        match (is_running, self.on_upgrade, self.covers) {
            (true, OnUpgrade::Cancel, _) => self.cancel(),
            (true, OnUpgrade::Wait, _) => busy(run, UPGRADE_POLL),
            (false, _, Covers::Operation) => Next::now(Action::PollSet),
            (false, _, Covers::RollingUpgrade) => Next::Finished,
        }
    }
}

/// What is going on may end at any moment before the next read, so a look must wait out the lag after that.
fn busy(run: &mut Run, delay: Duration) -> Next {
    run.fresh_from = run.now + delay + READ_LAG;
    Next::Ask(delay, Action::ReadUpgrade)
}
