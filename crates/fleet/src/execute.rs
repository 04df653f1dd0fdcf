//! The rollout loop: carry out a step, report the answer. It decides nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ErrorKind, Operation, Request, ResourceId, Stop};
use vmss_compute::{capacity, is_flexible, json};
use vmss_rollout::{
    Action, Allowance, Amendment, Answer, Fleet, Focus, Forecast, Goal, HookFailure, Instance, Ledger, Order, Outcome,
    Rollout, Stamp, Step, Ticket, WATCH, unrecorded,
};

use crate::checks::{self, Unreadable};
use crate::flexible::{Early, read_early};
use crate::health_source::Probe;
use crate::hooks::Running;
use crate::last_look::LastLook;
use crate::observe::{latest_upgrade, observe_after, read_set};
use crate::orders::{Orders, Writer};
use crate::recording::Recording;
use crate::waits::{has_nothing_to_cancel, is_overlap, is_preempted, is_upgrade_in_progress};
use crate::{API_VERSION, Surroundings, evidence, hooks, model_of, name_of, parse, progress, tag};

const USER_DATA: &str = "properties.virtualMachineProfile.userData";
const INQUIRY: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_secs(5);
const RESTART: Duration = Duration::from_secs(15 * 60);
const RESTORE: Duration = Duration::from_secs(90);

/// Writes the change and rolls it out, doing no more than `promise` says. It returns an [`Outcome`] on every path,
/// Ctrl-C and timeout too. A rollback runs past `ctx`'s deadline, for at most as long again.
pub async fn update(
    client: &Client,
    ctx: &Context,
    set: &ResourceId,
    (goal, ledger, promise): (Goal, Ledger, Forecast),
    writer: &dyn Writer,
    surroundings: &Surroundings,
) -> Outcome {
    let orders = Orders::new(set, writer, &goal);
    let mut executor = Executor {
        client,
        ctx: ctx.clone(),
        set,
        orders,
        surroundings,
        live: None,
        last_look: None,
        names: checks::Names::default(),
        operations: BTreeMap::new(),
        tickets: 0,
        recording: Recording::default(),
        lost: None,
        probe: Probe::default(),
        hook: None,
    };
    // A release's record is dated by Azure's last reply, and after a wait that may be long ago. If this read fails, so
    // does the rollout's own, which says why.
    if promise.release.records() {
        _ = crate::read_set(client, ctx, set).await;
    }
    let mut rollout = Rollout::new(name_of(set), goal, ledger, promise);
    let (mut current, mut answer) = (Allowance::Apply, None);
    loop {
        rollout.set_azures_time(Stamp::of_second(client.azures_time().as_second()));
        let step = rollout.decide(answer, ctx.elapsed());
        progress::publish(client, set, surroundings, rollout.take_progress()).await;
        let (after, action, allowance) = match step {
            Step::Done(mut outcome) => {
                executor.end_hook().await;
                // Azure's refusal is the reason that counts, should the rollout have given one of its own.
                if let Some(warning) = executor.recording.refusal.map(|why| unrecorded(&name_of(set), &why)) {
                    outcome.warnings.retain(|said| said.summary != warning.summary);
                    outcome.warnings.push(warning);
                }
                return conclude(client, ctx, surroundings, *outcome).await;
            }
            Step::Do { after, action, allowance } => (after, action, allowance),
        };
        if std::mem::replace(&mut current, allowance) != allowance {
            executor.ctx = match allowance {
                Allowance::Apply => ctx.clone(),
                Allowance::Rollback | Allowance::Tidy => ctx.extended(ctx.timeout()),
                Allowance::Inquiry => ctx.extended(INQUIRY),
                Allowance::Glance => ctx.fresh(GLANCE),
                Allowance::Restart => ctx.fresh(RESTART),
                Allowance::Restore => ctx.fresh(RESTORE),
            };
        }
        answer = Some(executor.perform(after, &action).await.unwrap_or_else(|trouble| trouble.0));
    }
}

async fn conclude(client: &Client, ctx: &Context, surroundings: &Surroundings, mut outcome: Outcome) -> Outcome {
    if let Some(seat) = &surroundings.seat {
        seat.end(outcome.end);
        if let Some(failure) = &mut outcome.failure {
            failure.detail.extend(seat.who_runs_it(client, ctx).await.map(|line| format!("\n{line}")));
        }
    }
    let unwritten = surroundings.report.as_ref().and_then(|it| it.close(outcome.failure.as_ref(), &outcome.warnings));
    outcome.warnings.extend(unwritten);
    outcome
}

struct Executor<'a> {
    client: &'a Client,
    ctx: Context,
    set: &'a ResourceId,
    orders: Orders<'a>,
    surroundings: &'a Surroundings,
    /// The set as last read. Its reads are rationed, so only a look or a write reads it afresh.
    live: Option<Json>,
    last_look: Option<LastLook>,
    names: checks::Names,
    /// The operations that are not over, each with whether it is a write of the set and not work on its instances.
    operations: BTreeMap<Ticket, (Operation, bool)>,
    tickets: usize,
    recording: Recording,
    /// The last order that Azure may have taken without our hearing of it.
    lost: Option<Order>,
    probe: Probe,
    hook: Option<Running<'a>>,
}

/// An answer that cuts an action short.
struct Trouble(Answer);

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self(match error.stop() {
            Some(stop) => stopped(stop, &error, false),
            None => Answer::Refused(error.to_string()),
        })
    }
}

impl Executor<'_> {
    async fn perform(&mut self, after: Duration, action: &Action) -> Result<Answer, Trouble> {
        match (self.hook.take(), action) {
            (Some(mut hook), Action::Look(_)) => {
                let answer = hook.beside(Box::pin(self.act(after, action))).await;
                self.hook = Some(hook);
                return answer;
            }
            (hook, Action::PollHook) => self.hook = hook,
            (Some(hook), _) => hook.end().await,
            (None, _) => {}
        }
        self.act(after, action).await
    }

    async fn end_hook(&mut self) {
        if let Some(hook) = self.hook.take() {
            hook.end().await;
        }
    }

    async fn await_hook(&mut self) -> Result<Answer, Trouble> {
        let no_hook = || Trouble(Answer::Refused("No hook is running.".to_owned()));
        let Some(ending) = self.hook.as_mut().ok_or_else(no_hook)?.wait(WATCH).await else {
            return Ok(Answer::Running);
        };
        self.hook = None;
        Ok(Answer::HookFailures(ending?))
    }

    async fn act(&mut self, after: Duration, action: &Action) -> Result<Answer, Trouble> {
        let early = self.wait(after, action).await?;
        match action {
            Action::Look(focus) => Ok(Answer::Fleet(Box::new(self.look(focus, early).await?))),
            Action::ReadUpgrade => {
                let live = self.take_live().await?;
                // A set with no profile has no model to roll.
                let (mode, can_roll) = (parse::mode(&live), parse::profile(&live).is_object());
                self.live = Some(live);
                let latest = match can_roll {
                    true => latest_upgrade(self.client, &self.ctx, self.set).await?,
                    false => None,
                };
                Ok(Answer::Upgrade { mode, latest })
            }
            Action::PollSet => answer_of(self.operation_of_set().poll(&self.ctx).await),
            Action::Poll(ticket) => self.poll(*ticket).await,
            Action::Send(order, amendment) => self.send(order, amendment).await,
            Action::Read(query) => {
                let live = self.take_live().await?;
                let set = (self.set, &*self.live.insert(live));
                let ids =
                    self.last_look.iter().flat_map(|look| &look.fleet.instances).map(|it| it.id.clone()).collect();
                match checks::read(self.client, &self.ctx, set, (&mut self.names, ids), self.surroundings, query).await
                {
                    Ok(reading) => Ok(Answer::Reading(reading)),
                    Err(Unreadable::Azure(error)) => Err(error.into()),
                    Err(Unreadable::Useless(why)) => Ok(Answer::Refused(why)),
                }
            }
            Action::RunHook(hook, direction, ids) => {
                let live = self.take_live().await?;
                let live = self.live.insert(live).clone();
                let seen = self.last_look.iter().flat_map(|look| &look.fleet.instances);
                let instances: Vec<Instance> = seen.filter(|each| ids.contains(&each.id)).cloned().collect();
                // A hook needs the instance's names and address. One that could not be run must not count as passed.
                let unlisted = ids.iter().filter(|id| !instances.iter().any(|each| each.id == **id));
                let unlisted: Vec<HookFailure> = unlisted.map(|id| not_run(id)).collect();
                let Self { client, set, surroundings, .. } = *self;
                let (ctx, which) = (self.ctx.clone(), (*hook, *direction));
                self.hook = Some(Running::new(|is_abandoned| {
                    Box::pin(async move {
                        let runs =
                            hooks::run(client, &ctx, (set, &live), surroundings, which, &instances, is_abandoned);
                        Ok([runs.await?, unlisted].concat())
                    })
                }));
                self.await_hook().await
            }
            Action::PollHook => self.await_hook().await,
            Action::Investigate(ids) => {
                let live = self.take_live().await?;
                let set = (self.set, &*self.live.insert(live));
                Ok(Answer::Findings(evidence::gather(self.client, &self.ctx, set, ids, self.surroundings).await))
            }
        }
    }

    async fn look(&mut self, focus: &Focus, early: Early) -> Result<Fleet, Trouble> {
        self.live = None;
        let live = self.take_live().await?;
        let set = (self.set, &*self.live.insert(live));
        if let Some(fleet) = self.last_look.as_ref().and_then(|last| last.of_still_twin(self.client, focus)) {
            return Ok(fleet);
        }
        let still = self.client.stillness().map(|stillness| (stillness.since, focus.clone()));
        if let Some(last) = &self.last_look
            && let Some(fleet) = last.renewed(self.client, &self.ctx, set, focus).await?
        {
            return Ok(fleet);
        }
        let delays = self.probe.delays(self.client, &self.ctx, set.1).await;
        let fleet = Fleet { delays, ..observe_after(self.client, &self.ctx, set, focus, early).await? };
        self.last_look = Some(LastLook { set: set.1.clone(), fleet: fleet.clone(), taken: self.ctx.elapsed(), still });
        Ok(fleet)
    }

    /// Spends the end of the wait for a look on the reads that need not come after it.
    async fn wait(&mut self, time: Duration, action: &Action) -> Result<Early, Error> {
        let focus = match action {
            Action::Look(focus) if !focus.early.is_empty() && self.live.as_ref().is_some_and(is_flexible) => focus,
            _ => return Ok(self.ctx.sleep(time).await.map(|()| Early::new())?),
        };
        let until = self.ctx.elapsed() + time;
        self.ctx.sleep(time.saturating_sub(focus.lead())).await?;
        if self.last_look.as_ref().is_some_and(|last| last.of_still_twin(self.client, focus).is_some()) {
            return Ok(self.ctx.sleep(until.saturating_sub(self.ctx.elapsed())).await.map(|()| Early::new())?);
        }
        let early = read_early(self.client, &self.ctx, self.set, focus).await?;
        self.ctx.sleep(until.saturating_sub(self.ctx.elapsed())).await?;
        Ok(early)
    }

    async fn take_live(&mut self) -> Result<Json, Trouble> {
        if let Some(live) = self.live.take() {
            return Ok(live);
        }
        let gone = || Trouble(Answer::Refused("The scale set no longer exists.".to_owned()));
        read_set(self.client, &self.ctx, self.set).await?.ok_or_else(gone)
    }

    fn operation_of_set(&self) -> Operation {
        Operation::on_resource(self.client, self.set.at(API_VERSION))
    }

    async fn poll(&mut self, ticket: Ticket) -> Result<Answer, Trouble> {
        let unknown = || Trouble(Answer::Refused("No such operation is running.".to_owned()));
        let (mut operation, is_write) = self.operations.remove(&ticket).ok_or_else(unknown)?;
        let polled = match operation.poll(&self.ctx).await {
            Err(error) if is_preempted(&error) && is_write => {
                operation = self.operation_of_set();
                Ok(false)
            }
            polled => polled,
        };
        self.operations.extend(matches!(polled, Ok(false)).then_some((ticket, (operation, is_write))));
        answer_of(polled)
    }

    async fn send(&mut self, order: &Order, amendment: &Amendment) -> Result<Answer, Trouble> {
        self.live.take_if(|_| order.changes_model());
        let live = self.take_live().await?;
        if let Some(request) = self.orders.action(order, &live) {
            let answer = self.post(order, request, &live).await.unwrap_or_else(|error| not_accepted(order, &error));
            self.live.get_or_insert(live);
            return Ok(answer);
        }
        if let Order::Surge { base, extra } | Order::Refill { base, extra } = *order {
            // Only after a lost reply can the raised count be our own doing.
            let is_ours = self.lost.as_ref() == Some(order) && capacity(&live) == base + extra;
            if capacity(&live) != base && !is_ours {
                return Ok(Answer::NotNow("Someone else has changed the count.".to_owned()));
            }
        }
        if let Some(earlier) = self.orders.overdue(order, &live) {
            self.orders.note_asked_for(&earlier);
            return Ok(Answer::First(earlier));
        }
        let refused = |why| Trouble(Answer::Refused(why));
        let Some(write) = self.orders.write(order, &live).map_err(refused)? else { return Ok(Answer::Unneeded) };
        let text = self.recording.text(&live, amendment).map_err(refused)?;
        match (text.as_deref() == tag::text_of(&live), write.id == *self.set) {
            (true, _) if *order == Order::Record => return Ok(Answer::Unneeded),
            (false, false) if self.recording.must_go_first(amendment) => return Ok(Answer::First(Order::Record)),
            _ => {}
        }
        let set = self.set;
        let request = |text: Option<&str>| {
            let mut write = write.clone();
            if write.id == *set {
                tag::put_in(&mut write.body, &live, text);
            }
            write.into_request(set, &live)
        };
        let error = match self.post(order, request(text.as_deref()), &live).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        Ok(match not_accepted(order, &error) {
            Answer::Refused(why) if *order == Order::Record => {
                self.recording.refusal = Some(why);
                Answer::Unneeded
            }
            Answer::Refused(why) if text.is_some() && write.id == *set && tag::may_be_refused_for_it(&error) => {
                let answer = self.post(order, request(None), &live).await.unwrap_or_else(|it| not_accepted(order, &it));
                // If the write is refused without the record too, the record was not the reason.
                self.recording.refusal = (!matches!(answer, Answer::Refused(_))).then_some(why);
                answer
            }
            answer => answer,
        })
    }

    async fn post(&mut self, order: &Order, request: Request, live: &Json) -> Result<Answer, Error> {
        let user_data = request.body().map(|body| json::at(body, USER_DATA)).filter(|sent| !sent.is_null());
        let user_data = user_data.unwrap_or(json::at(live, USER_DATA)).clone();
        let has_record = request.body().and_then(tag::text_of).is_some();
        let mut accepted = self.client.send(&self.ctx, request).await.inspect_err(|error| {
            self.lost = error.may_have_been_accepted().then(|| order.clone()).or(self.lost.take());
        })?;
        self.tickets += 1;
        let ticket = Ticket(self.tickets);
        self.operations.insert(ticket, (accepted.operation, order.changes_model()));
        if !parse::profile(&accepted.body).is_object() {
            return Ok(Answer::Accepted(ticket, None));
        }
        if has_record && tag::text_of(&accepted.body).is_none() {
            self.recording.refusal =
                Some("Azure took the write, but without the tag. A policy may remove it.".to_owned());
        }
        // The reply holds the new model (recorded), but user data comes only with a read that asks for it.
        json::set(&mut accepted.body, USER_DATA, user_data);
        Ok(Answer::Accepted(ticket, Some(Box::new(model_of(self.live.insert(accepted.body))))))
    }
}

fn answer_of(polled: Result<bool, Error>) -> Result<Answer, Trouble> {
    match polled {
        Ok(true) => Ok(Answer::Succeeded),
        Ok(false) => Ok(Answer::Running),
        Err(error) if error.kind() == ErrorKind::Operation => Ok(Answer::Failed(error.to_string())),
        Err(error) => Err(error.into()),
    }
}

fn not_run(instance: &str) -> HookFailure {
    let how = "could not be run, because Azure no longer lists the instance".to_owned();
    HookFailure { instance: instance.to_owned(), how, last_lines: String::new() }
}

fn not_accepted(order: &Order, error: &Error) -> Answer {
    // Azure refuses an OS upgrade that has no instance to work on (azurerm#12590).
    let has_no_subject = match order {
        Order::CancelUpgrade => has_nothing_to_cancel(error),
        Order::StartOsUpgrade => error.message().contains("has some unprotected instances"),
        _ => false,
    };
    match error.stop() {
        Some(stop) => stopped(stop, error, error.may_have_been_accepted()),
        None if error.may_have_been_accepted() => Answer::Lost(error.to_string()),
        None if has_no_subject => Answer::Unneeded,
        None if error.status() == Some(412) || is_upgrade_in_progress(error) || is_overlap(error) => {
            Answer::NotNow(error.to_string())
        }
        None if matches!(order, Order::Surge { .. }) && is_for_lack_of_room(error) => Answer::NoRoom(error.to_string()),
        None => Answer::Refused(error.to_string()),
    }
}

/// A full quota usually has the code of many other refusals, so only the message tells it.
fn is_for_lack_of_room(error: &Error) -> bool {
    match error.code() {
        Some("OperationNotAllowed") => error.message().to_lowercase().contains("quota"),
        code => matches!(code, Some("QuotaExceeded" | "SubnetIsFull")),
    }
}

fn stopped(stop: Stop, error: &Error, sent: bool) -> Answer {
    let trouble = error.message().strip_prefix(&format!("{stop} ")).map(str::to_owned);
    Answer::Stopped { interrupted: stop == Stop::Cancelled, sent, trouble }
}
