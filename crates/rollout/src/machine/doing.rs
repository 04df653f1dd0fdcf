//! The kinds of step, each of which holds its own conversation.

use std::time::Duration;

use crate::await_idle::AwaitIdle;
use crate::batches::Batches;
use crate::first_look::FirstLook;
use crate::fleet::Who;
use crate::gate::{Drain, GiveBack, listen};
use crate::run::Run;
use crate::set_request::SetRequest;
use crate::shed::Shed;
use crate::step::{Action, Answer, Cause, Fault, Next};

pub(super) enum Doing {
    Waiting(AwaitIdle),
    Checking(FirstLook),
    Listening {
        since: Option<Duration>,
    },
    Draining(Drain),
    GivingBack(GiveBack),
    Requesting(SetRequest),
    Moving(Box<Batches>),
    Shedding(Shed),
    /// Asking why these instances are unwell, while their disks are still there.
    Investigating(Vec<String>),
    /// A last look, for the message of a failure or for the program of its rollback.
    Glancing,
    /// The task cannot be done.
    Failing(Cause),
}

impl Doing {
    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        let answer = match answer {
            Some(Answer::Stopped { interrupted, sent, trouble }) => {
                return Next::Failed(self.stopped(run, interrupted, sent, trouble));
            }
            // The check decides for itself whether to believe a look.
            Some(Answer::Fleet(fleet)) if !matches!(self, Self::Checking(_)) => {
                run.see(*fleet);
                Some(Answer::Fleet(Box::default()))
            }
            Some(Answer::Alerts(alerts)) if let Some(watch) = &mut run.alerts => {
                watch.take_in(alerts, run.ledger.is_mending(), run.now);
                Some(Answer::Alerts(Vec::new()))
            }
            other => other,
        };
        match (self, answer) {
            (Self::Waiting(wait), answer) => wait.decide(run, answer),
            (Self::Checking(check), answer) => check.decide(run, answer),
            (Self::Requesting(request), answer) => request.decide(run, answer),
            (Self::Moving(batches), answer) => batches.decide(run, answer),
            (Self::Draining(drain), answer) => drain.decide(run, answer),
            (Self::GivingBack(hook), answer) => hook.decide(run, answer),
            (Self::Shedding(shed), answer) => shed.decide(run, answer),
            (Self::Listening { since }, answer) => listen(run, *since.get_or_insert(run.now), answer),
            (Self::Investigating(instances), None) => Next::now(Action::Investigate(instances.clone())),
            (Self::Investigating(_), Some(_)) => Next::Finished,
            (Self::Failing(cause), _) => Next::Failed(cause.clone()),
            (Self::Glancing, None) => run.look(Duration::ZERO, Who::Nobody),
            (Self::Glancing, Some(Answer::Fleet(_))) => Next::Finished,
            (Self::Glancing, Some(other)) => Next::refused("read the scale set's instances", other),
        }
    }

    /// The step ends here without its answer. `sent` says that an order of its own may have landed.
    pub fn cut_short(&self, run: &mut Run, sent: bool) {
        match self {
            Self::Requesting(request) if sent => request.may_have_landed(run),
            Self::Moving(batches) => batches.may_have_landed(run, sent),
            _ => {}
        }
    }

    fn stopped(&self, run: &mut Run, interrupted: bool, sent: bool, trouble: Option<String>) -> Cause {
        self.cut_short(run, sent);
        let doing = match self {
            Self::Requesting(request) => request.doing(),
            Self::Moving(batches) => batches.doing(),
            Self::Waiting(_) => "waiting for earlier work on the set to end".to_owned(),
            Self::Draining(drain) => drain.doing(),
            Self::GivingBack(hook) => hook.doing(),
            Self::Shedding(shed) => shed.doing(),
            Self::Listening { .. } => "reading the alerts".to_owned(),
            Self::Checking(_) | Self::Investigating(_) | Self::Glancing | Self::Failing(_) => {
                "checking the instances".to_owned()
            }
        };
        let (fault, what) = match interrupted {
            true => (Fault::Interrupted, "The apply was interrupted"),
            false => (Fault::TimedOut, "Time ran out"),
        };
        let trouble = trouble.map(|trouble| format!(" {trouble}")).unwrap_or_default();
        Cause::new(fault, format!("{what} while {}.{trouble}", doing.trim_end_matches('.')))
    }
}
