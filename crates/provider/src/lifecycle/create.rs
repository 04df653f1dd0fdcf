//! Create. From the moment Azure may have accepted the request, the id is in state whatever happens.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Error, Operation, Request, Route};
use vmss_fleet::release::Seat;
use vmss_fleet::{NoWrites, Surroundings, tag};
use vmss_model::{Call, Diagnostic, Family, PENDING};
use vmss_preflight::Demand;
use vmss_rollout::{Event, Goal, HealthDelays, Label, Message, Record, unrecorded};

use super::{Response, Stored, Transition, extension, machine};
use crate::target::Target;
use crate::{Provider, error_of, warning_of};

const RETRY_PAUSE: Duration = Duration::from_secs(10);
const REGISTRATION_API: &str = "2022-09-01";

const IF_NOT_HEALTHY: &str = "Terraform has marked the set tainted, so the next apply would replace it. To mend it in \
    place, run `terraform untaint` with its address, fix the cause and apply. It stays unfinished until it is healthy.";

/// How a write ended.
struct Sent {
    /// Azure accepted it, or may have.
    landed: bool,
    error: Option<Diagnostic>,
    /// Why it went without the record.
    refusal: Option<String>,
}

impl Provider {
    pub(super) async fn create(&self, transition: &Transition<'_>) -> Result<Response, Diagnostic> {
        let mut target = self.new_target(transition.resource, &transition.planned, Call::Create).await?;
        let turn = target.lock("create").await?;
        let whole = target.fetch_whole().await.map_err(|error| target.failed("create", error))?;
        match whole.as_ref().and_then(|whole| target.within(whole)) {
            None => drop(target.check_write(transition, "create").await?),
            Some(_) if self.features.overwrites_existing => {}
            Some(_) => {
                drop(turn);
                let finished = self.finish_killed_create(&target, transition, &whole.unwrap_or_default()).await;
                return finished.ok_or_else(|| exists(&target));
            }
        }
        let successor = transition.successor();
        let mut transition = transition.clone();
        transition.planned.set("id", target.id.to_string().into());
        transition.prior.private.memory.holds_every_secret = true;
        if transition.resource.family == Family::Extension {
            let set = whole.ok_or_else(|| target.failed("create", "Its scale set does not exist."))?;
            return Ok(extension::create(&target, &transition, &set).await);
        }
        let mut surroundings = transition.surroundings(self);
        let Transition { resource, prior: Stored { state: nothing, mut private }, planned, config, intent } =
            transition;
        if let Family::Machine(_) = resource.family {
            machine::check_membership(&self.client, &target.ctx, &nothing, &planned).await?;
        }
        let body = resource.create_body(&planned, config);
        let goal = resource.has_instances(&planned).then(|| resource.goal_of_new_set(&planned, &body, &self.features));
        surroundings.report = goal.as_ref().and_then(|goal| target.reporter(goal, &surroundings));
        let release = goal.as_ref().and_then(|goal| goal.release.as_ref());
        surroundings.seat = release.map(|release| Seat::unordered(&self.board, &target.id, release));
        let note = goal.as_ref().and_then(Goal::first_note);
        let record = tag::text_for(Record(note.iter().map(|note| (Label::SET, note.clone())).collect()));
        let Sent { landed, error, refusal } = put(&target, body, record, successor).await;
        if !landed {
            return Ok(Response { stored: Stored::default(), diagnostics: error.into_iter().collect() });
        }
        private.memory.provenance = intent.provenance;
        if goal.is_some() {
            private.history.ledger.enter(Event::Created(note));
        }
        let mut response = conclude(&target, Stored { state: planned, private }, goal, error, &surroundings).await;
        let warning = refusal.map(|why| warning_of(unrecorded(&vmss_fleet::name_of(&target.id), &why)));
        let is_new = |warning: &Diagnostic| response.diagnostics.iter().all(|said| said.summary != warning.summary);
        let warning = warning.filter(is_new);
        response.diagnostics.extend(warning);
        Ok(response)
    }
}

fn exists(target: &Target) -> Diagnostic {
    let id = &target.id;
    let mut advice = format!(
        "It already exists. To manage it here, add an import block with id = \"{id}\". If this is a replacement with \
         create_before_destroy, the new one needs another name."
    );
    if let Family::ScaleSet(_) = target.resource.family {
        advice += &format!(
            "\n\nIf such a replacement has failed before, state holds two sets at this resource's ADDRESS: the new one, \
             tainted, and the old one, deposed.\nTo mend the new one, run this and apply:\n  terraform untaint ADDRESS\n\
             To go back to the old one, if it is this one, run these and apply:\n  terraform state rm ADDRESS\n  \
             terraform import ADDRESS '{id}'\n  az vmss delete --resource-group GROUP --name NEW_NAME"
        );
    }
    target.failed("create", advice)
}

async fn put(target: &Target<'_>, body: Json, record: Result<Option<String>, String>, demand: Option<&Demand>) -> Sent {
    let (mut landed, mut registering) = (false, false);
    let (mut refusal, mut record) = (record.clone().err(), record.unwrap_or_default());
    let result = loop {
        let mut body = body.clone();
        tag::put_in(&mut body, &Json::Null, record.as_deref());
        let request = Request::put(target.route(), body);
        // Once it is ours, a repeat must be allowed to overwrite it.
        let overwrites = landed || target.provider.features.overwrites_existing;
        let request =
            if overwrites || target.resource.family == Family::StandbyPool { request } else { request.if_none_match() };
        let sent = target.client().send(&target.ctx, request).await;
        demand.into_iter().for_each(|demand| target.provider.preflight.note_built(demand));
        let result = match sent {
            Ok(accepted) => {
                landed = true;
                match accepted.operation.wait(&target.ctx).await {
                    Err(error) if vmss_fleet::is_preempted(&error) => {
                        Operation::on_resource(target.client(), target.route()).wait(&target.ctx).await
                    }
                    ended => ended,
                }
            }
            // The reply was lost, and the repeat found what the first attempt had made.
            Err(error) if error.may_have_been_accepted() && error.status().is_some() => {
                landed = true;
                match target.fetch().await {
                    Ok(Some(_)) => Operation::on_resource(target.client(), target.route()).wait(&target.ctx).await,
                    _ => Err(error),
                }
            }
            Err(error) => {
                landed |= error.may_have_been_accepted();
                Err(error)
            }
        };
        if let Some(error) =
            result.as_ref().err().filter(|it| !landed && record.is_some() && tag::may_be_refused_for_it(it))
        {
            (refusal, record) = (Some(error.to_string()), None);
            continue;
        }
        let again = match &result {
            Err(error) if error.code() == Some("MissingSubscriptionRegistration") => {
                registering = registering || register(target).await;
                registering
            }
            other => other.as_ref().is_err_and(Error::is_retryable),
        };
        if !again || target.ctx.sleep(RETRY_PAUSE).await.is_err() {
            break result;
        }
    };
    let diagnostic = |error: Error| match error.status() {
        Some(412) if !landed => exists(target),
        _ => target.failed("create", error),
    };
    Sent { landed, error: result.err().map(diagnostic), refusal }
}

/// Registers the resource's provider with the subscription, if the settings allow that.
async fn register(target: &Target<'_>) -> bool {
    let namespace = target.resource.family.arm_type().split('/').next().unwrap_or_default();
    let Ok(subscription) = Route::subscription(target.id.subscription(), REGISTRATION_API) else { return false };
    let request = Request::post(subscription.join("providers").join(namespace).join("register"), None).repeatable(true);
    target.provider.options.may_register(namespace) && target.client().send(&target.ctx, request).await.is_ok()
}

/// There is a `goal` if it is a set that has instances.
async fn conclude(
    target: &Target<'_>,
    planned: Stored,
    goal: Option<Goal>,
    mut error: Option<Diagnostic>,
    surroundings: &Surroundings,
) -> Response {
    let (last, stance) = (target.afterwards(), target.stance(&planned));
    let read = match last.fetch().await {
        Ok(Some(live)) => last.stored_of(&live, &planned).await.map(|stored| Some((stored, live))),
        other => other.map(|_| None),
    };
    let (mut stored, live) = match read {
        Ok(Some((stored, live))) => (stored, Ok(live)),
        // A request that was cut off may land yet. If it never does, the next refresh drops the id.
        Ok(None) if error.is_some() && target.ctx.check().is_ok() => {
            return Response { stored: Stored::default(), diagnostics: error.into_iter().collect() };
        }
        other => (planned, Err(other.err().map_or("Azure does not show it yet.".into(), |error| error.to_string()))),
    };
    let ledger = &mut stored.private.history.ledger;
    // If it is untainted, the next plan must look at what the create left.
    if goal.is_some() && (error.is_some() || stance.strategy.is_gated()) {
        ledger.enter(Event::Begun {
            as_azurerm: false,
            starts_os_upgrade: false,
            disowns_drift: false,
            recreates: false,
            may_reimage: false,
        });
    }
    let mut warnings = Vec::new();
    let concern = match (live, goal) {
        _ if error.is_some() => None,
        (Ok(live), Some(goal)) if stance.strategy.is_gated() || vmss_fleet::has_health_source(&live) => {
            // A soak can be broken near its end, and start again.
            let patience =
                stance.strategy.policy().map_or(Duration::ZERO, |policy| policy.health_timeout + policy.soak);
            let HealthDelays { lag, grace } = vmss_fleet::health_delays(&live);
            let ctx = target.allowed((patience + lag + grace).saturating_mul(3));
            let promise = vmss_rollout::forecast(&goal, ledger);
            let program = (goal, std::mem::take(ledger), promise);
            let outcome = vmss_fleet::update(target.client(), &ctx, &target.id, program, &NoWrites, surroundings).await;
            (*ledger, warnings) = (outcome.ledger, outcome.warnings);
            // Without a block nothing was promised of the instances, so nothing is left for a later apply either.
            if !stance.strategy.is_gated() {
                ledger.enter(Event::Abandoned);
            }
            outcome.failure
        }
        (Ok(_), _) => None,
        (Err(detail), _) => {
            Some(Message { summary: format!("{:?} was created, but not read back", target.id.name()), detail })
        }
    };
    ledger.enter(Event::Closed);
    stored.state.set(PENDING, ledger.is_due().into());
    // An error taints what Azure may have built well, so only a rollout block's promise of health makes it one.
    let warning = match concern {
        Some(concern) if stance.strategy.is_gated() => {
            error = Some(error_of(Message { detail: format!("{}\n{IF_NOT_HEALTHY}", concern.detail), ..concern }));
            None
        }
        concern => concern.map(warning_of),
    };
    Response {
        stored,
        diagnostics: error.into_iter().chain(warning).chain(warnings.into_iter().map(warning_of)).collect(),
    }
}
