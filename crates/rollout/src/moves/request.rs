//! One order to Azure, from sending it to the end of its operation. Every order goes through here, and so does all that
//! the ledger must be told of it, also when its reply is lost or the apply is stopped as it goes out.

use std::time::Duration;

use crate::facts::Model;
use crate::ledger::Event;
use crate::machine::pace::{READ_LAG, Rhythm};
use crate::machine::{Action, Answer, Cause, Commitment, Order, Run};
use crate::record::{Amendment, Label};
use crate::report::{Activity, wording};

pub(super) struct Request<'a> {
    pub order: &'a Order,
    pub amendment: &'a Amendment,
    /// Why the last attempt failed, for the message if time runs out.
    pub trouble: Option<String>,
}

pub(super) enum Reply {
    /// Azure has taken it, and this is how to ask after its operation.
    Accepted(Action),
    /// Azure has what the order asks for already.
    Unneeded,
    /// Nothing was sent, because this other order has to go first.
    First(Order),
    /// Azure has not taken it, but may later.
    NotNow,
    /// Azure may or may not have taken it.
    Lost,
    Refused(String),
}

pub(super) enum Status {
    Running,
    /// With Azure's error, if the operation has failed.
    Ended(Option<String>),
}

impl<'a> Request<'a> {
    /// For an order on instances, which carries no tag and so leaves the record as it is.
    pub fn on_instances(order: &'a Order) -> Self {
        const NO_AMENDMENT: &Amendment = &Amendment { author: Label::SET, note: None, finishes_all: false };
        Request { order, amendment: NO_AMENDMENT, trouble: None }
    }

    pub async fn send(&mut self, run: &mut Run) -> Result<Reply, Cause> {
        let answer = run.ask(Duration::ZERO, self.action()).await;
        self.take_in(run, answer)
    }

    /// For an order that Azure may well refuse. Its event comes only if the order has been accepted, or may have been.
    pub async fn try_to_send(&mut self, run: &mut Run) -> Result<Reply, Cause> {
        let answer = run.ask_untold(Duration::ZERO, self.action()).await;
        if !matches!(answer, Answer::NotNow(_) | Answer::Refused(_)) {
            Activity::of(&self.action()).into_iter().for_each(|activity| run.tell(activity));
        }
        self.take_in(run, answer)
    }

    fn action(&self) -> Action {
        Action::Send(self.order.clone(), Box::new(self.amendment.clone()))
    }

    fn take_in(&mut self, run: &mut Run, answer: Answer) -> Result<Reply, Cause> {
        if matches!(answer, Answer::Lost(_) | Answer::Stopped { sent: true, .. }) {
            self.note_unsure(run);
        }
        if let Answer::NotNow(why) | Answer::Lost(why) = &answer {
            self.trouble = Some(why.clone());
        }
        Ok(match answer {
            Answer::Accepted(ticket, model) => {
                self.note_accepted(run, model.map(|model| *model));
                Reply::Accepted(Action::Poll(ticket))
            }
            Answer::Unneeded => Reply::Unneeded,
            Answer::First(order) => Reply::First(order),
            Answer::NotNow(_) => Reply::NotNow,
            Answer::Lost(_) => Reply::Lost,
            Answer::Refused(why) => Reply::Refused(why),
            Answer::NoRoom(why) => {
                run.leg.recreation.has_no_room = true;
                Reply::Refused(why)
            }
            other => return Err(other.into_cause(&wording::order(self.order), &self.trying())),
        })
    }

    /// Polls until the operation is over, and gives Azure's error if it has failed. After a lost reply there is no
    /// operation to ask after, so `poll` is of the set, once its reads can show the order.
    pub async fn await_end(&self, run: &mut Run, poll: Action, rhythm: &mut Rhythm) -> Result<Option<String>, Cause> {
        let (first, is_lost) = (rhythm.start(run.now), poll == Action::PollSet);
        let mut delay = if is_lost { READ_LAG } else { first };
        let failure = loop {
            let answer =
                if is_lost { run.ask(delay, poll.clone()).await } else { run.poll(delay, poll.clone()).await? };
            match self.status(&poll, answer)? {
                Status::Running => delay = rhythm.again(run.now),
                Status::Ended(failure) => break failure,
            }
        };
        if let Order::Instances(_, permit) = self.order {
            self.note_ended(run, permit.iter().map(String::as_str), failure.is_none());
        }
        run.note_end_of_order(false);
        Ok(failure)
    }

    /// What the `answer` to a `poll` says of the operation.
    pub fn status(&self, poll: &Action, answer: Answer) -> Result<Status, Cause> {
        match answer {
            Answer::Running => Ok(Status::Running),
            Answer::Succeeded => Ok(Status::Ended(None)),
            Answer::Failed(why) => Ok(Status::Ended(Some(why))),
            other if *poll == Action::PollSet => Err(other.into_cause("read the scale set", &self.trying())),
            other => Err(other.into_cause(&wording::order(self.order), &self.waiting())),
        }
    }

    /// The operation is over for these of the order's instances.
    pub fn note_ended<'b>(&self, run: &mut Run, instances: impl Iterator<Item = &'b str>, succeeded: bool) {
        if let Order::Instances(work, _) = *self.order {
            instances.for_each(|instance| run.ledger.enter(Event::Ended { work, instance, succeeded }));
        }
    }

    /// Completes "Time ran out while …", before Azure has taken the order.
    pub fn trying(&self) -> String {
        let trouble = self.trouble.as_ref().map(|why| format!(". The last attempt failed: {why}")).unwrap_or_default();
        format!("trying to {}{trouble}", wording::order(self.order))
    }

    /// The same once it has.
    pub fn waiting(&self) -> String {
        match self.order {
            Order::Instances(..) => {
                format!("waiting for Azure to {}. Azure goes on with that", wording::order(self.order))
            }
            _ => "waiting for Azure to carry out the change. Azure goes on with it".to_owned(),
        }
    }

    /// Azure has the order. `model` is from its reply.
    pub fn note_accepted(&self, run: &mut Run, model: Option<Model>) {
        let mut new_revision = false;
        match *self.order {
            Order::Write { stage, .. } => {
                let is_ordinary = stage >= run.leg.goal.writes.while_stopped;
                new_revision = is_ordinary && run.leg.goal.change.from_present.upgrade.is_some();
                match run.leg.commitment {
                    _ if !is_ordinary => run.begin(),
                    Commitment::Changed if new_revision => run.ledger.enter(Event::Continued),
                    _ => run.commit(),
                }
                run.leg.accepted = run.leg.accepted.max(stage + 1);
            }
            Order::Pin(_) => new_revision = true,
            Order::Refill { extra, .. } => run.ledger.enter(Event::Refilled(extra)),
            Order::AutomaticOsUpgrade(on) => run.has_suspended_os_upgrades = !on,
            Order::ManualMode | Order::RestoreMode => run.has_taken_over = *self.order == Order::ManualMode,
            Order::StartOsUpgrade => run.ledger.enter(Event::OsUpgrade { owed: false }),
            Order::Instances(work, ref permit) => {
                permit.iter().for_each(|id| run.ledger.enter(Event::Accepted(work, id)))
            }
            Order::Record | Order::Rewrite | Order::Grow(_) | Order::Surge { .. } => {}
            Order::StartRepairs | Order::CancelUpgrade | Order::Deallocate(_) => {}
        }
        if self.order.changes_model() {
            self.note_amendment(run);
            run.note_write(new_revision, model);
        }
    }

    /// Azure surely does not have the order.
    pub fn note_refused(&self, run: &mut Run) {
        if let Order::Surge { extra, .. } = *self.order {
            run.ledger.enter(Event::SurgeWithdrawn(extra));
        }
    }

    pub fn note_amendment(&self, run: &mut Run) {
        run.unsure_note = None;
        self.amendment.note.iter().for_each(|note| run.ledger.enter(Event::Noted(note.clone())));
    }

    fn note_unsure(&self, run: &mut Run) {
        match *self.order {
            Order::AutomaticOsUpgrade(false) => run.has_suspended_os_upgrades = true,
            Order::ManualMode => run.has_taken_over = true,
            Order::Write { .. } => run.leg.commitment = run.leg.commitment.max(Commitment::Unsure),
            Order::Instances(work, ref permit) => permit.iter().for_each(|id| run.ledger.enter(Event::Sent(work, id))),
            _ => {}
        }
        run.unsure_note = self.amendment.note.clone().or(run.unsure_note.take());
    }
}
