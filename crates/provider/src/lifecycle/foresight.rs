//! The plan of a change that can reach instances: the look that it rests on, and the forecast that binds its apply.

use std::collections::hash_map::Entry;
use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::Context;
use vmss_fleet::{AutoscaleSettings, SCALE_SET, complete_census, model_of, take_census};
use vmss_model::{
    Autoscaler, Call, Course, Diagnostic, Family, Features, Ignored, Impact, Newest, Resource, Shape, Value,
    declares_health_source, forecast, policy,
};
use vmss_rollout::{Event, Forecast, Goal, Mode, Participation, Policy, Standing, Who};

use super::checks::demand_of;
use super::{Stored, Transition};
use crate::Provider;
use crate::private::Leftover;
use crate::target::{failed, parse_id};

const AUTOSCALE_PATIENCE: Duration = Duration::from_secs(30);

/// One apply may change a set and then one of its extension resources, whose plan sees only the live set. Terraform
/// plans the set first, so its plan leaves word of these.
#[derive(Clone, Copy)]
pub(crate) struct PlannedSet {
    has_health_source: bool,
    block: Option<Policy>,
}

impl Provider {
    /// Also puts the forecast into the transition's intent.
    pub(super) async fn foresee_rollout(
        &self,
        ctx: &Context,
        transition: &mut Transition<'_>,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let mut set = None;
        if transition.resource.family == Family::Extension {
            set = self.set_at(ctx, transition.set_id()).await?;
            if set.is_none() {
                return Ok(None);
            }
        }
        let planned_set = self.planned_set(transition).await;
        if let Some(model) = set.as_ref().filter(|set| vmss_compute::has_model(set)).map(model_of) {
            transition.intent.block_of_set = planned_set.map_or(model.record.block_of_set(), |set| set.block);
            let is_delete = transition.planned.is_null();
            let value = if is_delete { &transition.prior.state } else { &transition.planned };
            let (ledger, ours) = (&mut transition.prior.private.history.ledger, transition.resource.ownership(value));
            // A new ledger has yet to learn the number of its last note, which an extension of that name may have left.
            // A destroy may come without a refresh, and must not be refused for ever because an earlier one was killed.
            if ledger.model().is_none() || (is_delete && ledger.has_missed_an_apply(&model, ours.author)) {
                ledger.observe_model(&model, &ours);
            }
        }
        let real_promise = self.real_plan.as_ref().and_then(|real| real.promise.as_ref());
        transition.intent.is_known_to_return = real_promise.is_some_and(|promise| promise.reverts);
        let mut shape = transition.shape(set.as_ref());
        shape.health.is_assured |= planned_set.is_some_and(|set| set.has_health_source);
        if transition.impact(&self.features, shape.clone()).abandons_rollout() {
            transition.prior.private.history.ledger.enter(Event::Abandoned);
        }
        let goal = transition.impact(&self.features, shape.clone()).course().goal;
        let ledger = &transition.prior.private.history.ledger;
        if goal.needs_census(ledger) || (transition.is_of_gated_set() && ledger.lacks_health()) {
            self.look(ctx, transition, set, &goal).await?;
        }
        let Stored { state, private } = &mut transition.prior;
        private.history.ledger.review_for(&goal);
        private.history.keep_baseline(transition.resource, state, &private.memory.provenance);
        private.history.forget_given_up_models(transition.resource, state);

        let changes_count = |(Course { goal, .. }, promise): (Course, Forecast)| {
            let surges = goal.stance.strategy.policy().is_some_and(|it| it.surge_percent > 0);
            promise.tends_instances() && (surges || goal.recreation.is_some())
        };
        if (transition.has_block() || shape.block.is_some())
            && changes_count(transition.impact(&self.features, shape.clone()).foresee())
        {
            shape.autoscaler = match &self.real_plan {
                Some(real) => real.autoscaler,
                None => self.autoscaler(ctx, transition.set_id(), shape.count()).await?,
            };
            transition.intent.autoscaler = shape.autoscaler;
        }
        if goal.stance.strategy.is_gated() || (goal.concerns_instances() && !goal.leaves_instances_alone()) {
            shape.newest =
                self.newest(ctx, transition, &transition.impact(&self.features, shape.clone()).proven_state()).await;
            transition.intent.newest = shape.newest.clone();
        }
        let rules = transition.impact(&self.features, shape.clone()).watched_alert_rules();
        shape.alert_lag = match &self.real_plan {
            Some(real) => real.alert_lag,
            None => vmss_fleet::alert_lag(&self.client, ctx, &rules).await,
        };
        transition.intent.alert_lag = shape.alert_lag;
        let metrics = transition.impact(&self.features, shape.clone()).watched_metrics();
        if !metrics.is_empty() && !self.is_rehearsing() {
            let expects_points = transition.prior.private.history.ledger.has_measurable_instance();
            let id = parse_id(transition.set_id().text(), SCALE_SET)?;
            self.try_metrics(ctx, &id, metrics, expects_points).await?;
        }
        if let Some(release) = &goal.release
            && transition.impact(&self.features, shape.clone()).foresee().1.release == Participation::Ordered
        {
            match &self.real_plan {
                // The forecast names them, but a twin has no other sets to wait for.
                Some(real) => shape.predecessors = real.labels_of_predecessors(),
                None => {
                    let id = parse_id(transition.set_id().text(), SCALE_SET)?;
                    let found = self.predecessors(ctx, &id, release).await?;
                    transition.intent.predecessors = found.iter().map(ToString::to_string).collect();
                    shape.predecessors = transition.intent.labels_of_predecessors();
                }
            }
        }
        let impact = transition.impact(&self.features, shape);
        let (course, promise) = impact.foresee();
        let said = forecast::of_change(&impact, &course, &promise);
        transition.intent.promise = Some(promise);
        Ok(said)
    }

    /// A set's own plan leaves word here, and an extension resource's reads it.
    async fn planned_set(&self, transition: &Transition<'_>) -> Option<PlannedSet> {
        let (id, mut known) = (transition.set_id().text().trim().to_lowercase(), self.planned_sets.lock().await);
        if transition.resource.family != Family::Extension {
            let has_health_source = declares_health_source(&transition.planned, transition.config);
            known.insert(
                id.clone(),
                PlannedSet { has_health_source, block: policy(&transition.planned).map(Policy::for_record) },
            );
        }
        known.get(&id).copied()
    }

    /// Whether the set must stay in Manual mode, because an extension's rollout has put it there and is not over.
    pub(super) async fn is_lent_out(&self, resource: &Resource, prior: &Stored, config: &Value) -> bool {
        let (Family::ScaleSet(kind), ledger) = (resource.family, &prior.private.history.ledger) else {
            return false;
        };
        let leaves_manual = !config.is_null() && Mode::named(config.get(kind.mode_path()).text()) != Mode::Manual;
        // A set with a block brings that change to the remaining instances itself, unless it is held or has done harm.
        let stance = resource.stance(config, &self.features, &ledger.backlog(), &Ignored::default());
        let may_finish =
            stance.strategy.is_gated() && ledger.has_census() && ledger.standing(stance) != Standing::Obstructed;
        if !leaves_manual || !(ledger.others_hold().is_some() || (ledger.is_taken_over_by_another() && !may_finish)) {
            return false;
        }
        let (ctx, mut ledger) = (self.context(resource.family.timeout(&prior.state, Call::Read)), ledger.clone());
        let look = async {
            let id = parse_id(prior.state.get("id").text(), SCALE_SET).ok()?;
            let set = vmss_fleet::read_set(&self.client, &ctx, &id).await.ok()??;
            let (ours, focus) = (resource.ownership(&prior.state), ledger.look_for_standing());
            take_census(&self.client, &ctx, (&id, &set), (&mut ledger, &ours), &focus).await.ok()
        };
        // What cannot be seen to be over is not handed to Azure.
        look.await.is_none() || ledger.backlog().has_stale_instances
    }

    async fn newest(&self, ctx: &Context, transition: &Transition<'_>, proven: &Value) -> Newest {
        if let Some(real) = self.real_plan.as_ref().filter(|real| real.promise.is_some()) {
            return real.newest.clone();
        }
        let resource = transition.resource;
        let behind_latest = async |value: &Value| match resource.follows_latest(value) {
            true => self.preflight.image_version(&self.client, ctx, &demand_of(resource, value)).await,
            false => None,
        };
        Newest { of_planned: behind_latest(&transition.planned).await, of_baseline: behind_latest(proven).await }
    }

    /// A login that may not read autoscale settings can still surge.
    async fn autoscaler(&self, ctx: &Context, set: &Value, count: usize) -> Result<Autoscaler, Diagnostic> {
        let id = parse_id(set.text(), SCALE_SET)?;
        let mut known = self.autoscale_settings.lock().await;
        let settings = match known.entry(id.subscription().to_lowercase()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(AutoscaleSettings::read(&self.client, &ctx.extended(AUTOSCALE_PATIENCE), &id).await.ok())
            }
        };
        Ok(match settings {
            Some(settings) => settings.bounds(&id, count).map_or(Autoscaler::Absent, Autoscaler::Within),
            None => Autoscaler::Unreadable,
        })
    }

    /// Terraform applies it as a delete and a create, and plans neither for us to see.
    pub(super) async fn foresee_replaced_extension(
        &self,
        ctx: &Context,
        transition: &Transition<'_>,
    ) -> Result<Option<Diagnostic>, Diagnostic> {
        let deleted = self.foresee_rollout(ctx, &mut Transition { planned: Value::Null, ..transition.clone() }).await?;
        let created =
            self.foresee_rollout(ctx, &mut Transition { prior: Stored::default(), ..transition.clone() }).await?;
        Ok(forecast::of_replaced_extension(deleted, created))
    }

    async fn look(
        &self,
        ctx: &Context,
        transition: &mut Transition<'_>,
        set: Option<Json>,
        goal: &Goal,
    ) -> Result<(), Diagnostic> {
        let id = parse_id(transition.set_id().text(), SCALE_SET)?;
        let set = if set.is_some() { set } else { self.set_at(ctx, transition.set_id()).await? };
        let (is_gated, ledger) = (transition.is_of_gated_set(), &mut transition.prior.private.history.ledger);
        // Terraform plans again during apply, and shows nobody. What has changed since the refresh must not find its
        // way into the forecast then: the apply is to refuse it.
        let Some(set) = set.filter(|set| vmss_compute::has_model(set) && !ledger.is_behind(&model_of(set))) else {
            return Ok(());
        };
        let focus = if is_gated { ledger.focus(Who::Everyone) } else { ledger.look_for_standing() };
        let seen = match ledger.has_census() {
            true => complete_census(&self.client, ctx, (&id, &set), ledger).await,
            false => take_census(&self.client, ctx, (&id, &set), (ledger, &goal.ownership), &focus).await,
        };
        seen.map_err(|error| failed("read", &id, error))
    }
}

impl Transition<'_> {
    /// Before the change or after it.
    fn has_block(&self) -> bool {
        [&self.prior.state, &self.planned].into_iter().any(|it| policy(it).is_some())
    }

    fn is_of_gated_set(&self) -> bool {
        self.resource.family != Family::Extension && self.has_block()
    }

    fn set_id(&self) -> &Value {
        match self.resource.family {
            Family::Extension if self.planned.is_null() => self.prior.state.get("virtual_machine_scale_set_id"),
            Family::Extension => self.planned.get("virtual_machine_scale_set_id"),
            _ => self.prior.state.get("id"),
        }
    }

    /// `set` is the JSON of an extension's scale set.
    pub fn shape(&self, set: Option<&Json>) -> Shape {
        let mut shape = match self.resource.family {
            Family::ScaleSet(kind) => Shape::of_set(kind, &self.prior.state, &self.planned),
            _ => Shape::of_live(set.unwrap_or(&Json::Null)),
        };
        (shape.autoscaler, shape.block) = (self.intent.autoscaler, self.intent.block_of_set);
        (shape.newest, shape.declines_surge) = (self.intent.newest.clone(), self.intent.declines_surge);
        (shape.alert_lag, shape.is_known_to_return) = (self.intent.alert_lag, self.intent.is_known_to_return);
        shape.emergency.clone_from(&self.intent.emergency);
        shape
    }

    pub fn impact<'a>(&'a self, features: &'a Features, set: Shape) -> Impact<'a> {
        let Stored { state, private } = &self.prior;
        let (prior, planned) = match private.leftover {
            // The set has lost the extension, so only the instances are left to follow, or else it is made again.
            Some(Leftover::HalfRemoved) if self.planned.is_null() => (state, state),
            Some(Leftover::HalfRemoved) => (&Value::Null, &self.planned),
            _ => (state, &self.planned),
        };
        Impact {
            resource: self.resource,
            prior,
            planned,
            config: self.config,
            memory: &private.memory,
            once_applied: &self.intent.provenance,
            ignored: &self.intent.ignored,
            features,
            history: &private.history,
            set,
        }
    }
}
