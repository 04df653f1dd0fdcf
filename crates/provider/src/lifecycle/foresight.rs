//! The plan of a change that can reach instances: the look that it rests on, and the forecast that binds its apply.

use std::collections::hash_map::Entry;
use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::Context;
use vmss_fleet::{AutoscaleSettings, SCALE_SET, model_of, take_census};
use vmss_model::{
    Autoscaler, Call, Course, Diagnostic, Family, Features, Impact, Resource, Shape, Value, declares_health_source,
    forecast, policy,
};
use vmss_rollout::{Event, Forecast, Goal, Mode, Resizing};

use super::{Stored, Transition};
use crate::Provider;
use crate::private::Leftover;
use crate::target::{failed, parse_id};

const AUTOSCALE_PATIENCE: Duration = Duration::from_secs(30);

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
        let mut shape = transition.shape(set.as_ref());
        shape.health.is_assured |= self.plans_health_source(transition).await;
        if transition.impact(&self.features, shape.clone()).abandons_rollout() {
            transition.prior.private.history.ledger.record(Event::Abandoned);
        }
        let goal = transition.impact(&self.features, shape.clone()).course().goal;
        if goal.needs_census(&transition.prior.private.history.ledger) {
            self.look(ctx, transition, set, &goal).await?;
        }
        let Stored { state, private } = &mut transition.prior;
        private.history.ledger.review_for(&goal);
        private.history.keep_baseline(state, &private.memory.provenance);

        let surges = |(course, promise): (Course, Forecast)| {
            promise.tends_instances() && course.goal.stance.strategy.policy().is_some_and(|it| it.surge_percent > 0)
        };
        let has_block = [&transition.prior.state, &transition.planned].into_iter().any(|it| policy(it).is_some());
        if has_block && surges(transition.impact(&self.features, shape.clone()).foresee()) {
            shape.autoscaler = self.autoscaler(ctx, transition.set_id(), shape.count()).await?;
            transition.intent.autoscaler = shape.autoscaler;
        }
        let impact = transition.impact(&self.features, shape);
        let (course, promise) = impact.foresee();
        let said = forecast::of_change(&impact, &course, &promise);
        // Where the configuration gives no count, the plan shows that the surge of a killed apply is taken off it.
        if let (Resizing::ByDeletion(deletion), Family::ScaleSet(kind)) =
            (course.goal.resizing, transition.resource.family)
            && transition.config.at(kind.capacity_path()).is_null()
        {
            transition.planned.set(kind.capacity_path(), Value::Number(deletion.down_to as f64));
        }
        transition.intent.promise = Some(promise);
        Ok(said)
    }

    /// One apply may give a set its health source and then change an extension resource, whose plan sees only the live
    /// set. Terraform plans the set first, so its plan leaves word here.
    async fn plans_health_source(&self, transition: &Transition<'_>) -> bool {
        let (set, mut known) = (transition.set_id().text().trim().to_lowercase(), self.sets_with_health.lock().await);
        if transition.resource.family != Family::Extension
            && declares_health_source(&transition.planned, transition.config)
        {
            known.insert(set.clone());
        }
        known.contains(&set)
    }

    /// Whether the set must stay in Manual mode, because an extension's rollout has put it there and is not over.
    pub(super) async fn is_lent_out(&self, resource: &Resource, prior: &Stored, config: &Value) -> bool {
        let (Family::ScaleSet(kind), mut ledger) = (resource.family, prior.private.history.ledger.clone()) else {
            return false;
        };
        let leaves_manual = !config.is_null() && Mode::named(config.get(kind.mode_path()).text()) != Mode::Manual;
        if !leaves_manual || !ledger.is_taken_over_by_another() {
            return false;
        }
        let ctx = self.context(resource.family.timeout(&prior.state, Call::Read));
        let look = async {
            let id = parse_id(prior.state.get("id").text(), SCALE_SET).ok()?;
            let set = vmss_fleet::read_set(&self.client, &ctx, &id).await.ok()??;
            let (ours, focus) = (resource.own_parts(&prior.state), ledger.look_for_standing());
            take_census(&self.client, &ctx, (&id, &set), (&mut ledger, &ours), &focus).await.ok()
        };
        // What cannot be seen to be over is not handed to Azure.
        look.await.is_none() || ledger.backlog().has_stale_instances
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
            Some(settings) => settings.maximum(&id, count).map_or(Autoscaler::Absent, Autoscaler::AtMost),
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
        let ledger = &mut transition.prior.private.history.ledger;
        // Terraform plans again during apply, and shows nobody. What has changed since the refresh must not find its
        // way into the forecast then: the apply is to refuse it.
        let Some(set) = set.filter(|set| vmss_compute::has_model(set) && !ledger.is_behind(&model_of(set))) else {
            return Ok(());
        };
        let focus = ledger.look_for_standing();
        let seen = take_census(&self.client, ctx, (&id, &set), (ledger, &goal.extensions), &focus).await;
        seen.map_err(|error| failed("read", &id, error))
    }
}

impl Transition<'_> {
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
        shape.autoscaler = self.intent.autoscaler;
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
