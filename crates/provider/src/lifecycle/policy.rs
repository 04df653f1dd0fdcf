//! The plan of a resource under the provider's policies, and under a ceiling that only state still has.

use vmss_model::policies::{self, Ceiling, IN_FORCE, Labels};
use vmss_model::{Call, Family, Resource, Value, forecast};

use super::{Planned, Stored, leaving};
use crate::Provider;

const SET_ID: &str = "virtual_machine_scale_set_id";

impl Provider {
    /// `config` is null for a delete. `as_written` is the same before Terraform put `ignore_changes` into it.
    pub async fn plan(&self, resource: &Resource, prior: Stored, config: &Value, as_written: &Value) -> Planned {
        let hazards = if self.options.is_leaving { leaving::warnings(&prior, resource, config) } else { Vec::new() };
        let mut planned = self.plan_guarded(resource, prior, config, as_written).await;
        planned.diagnostics.extend(hazards);
        planned
    }

    async fn plan_guarded(
        &self,
        resource: &Resource,
        mut prior: Stored,
        config: &Value,
        as_written: &Value,
    ) -> Planned {
        policies::unfold(&mut prior.state);
        if config.is_null() || resource.block.field(IN_FORCE).is_none() {
            return self.plan_unfolded(resource, prior, config, as_written).await;
        }
        let earlier = match &prior.private.intent {
            // The create of a replacement has only the plan of the update that Terraform tried first.
            Some(intent) if prior.state.is_null() && intent.ceiling != Ceiling::Given => intent.ceiling.clone(),
            _ => Ceiling::left_in(&prior.state),
        };
        let (labels, may_be_retagged) = self.labels(resource, &prior, config).await;
        let guard = self.policies.guard(resource, config, &labels, earlier);
        let (config, as_written) = (guard.laid_over(config), guard.laid_over(as_written));
        let vanished_block = forecast::of_vanished_block(&prior.state, &config);

        let mut planned = self.plan_unfolded(resource, prior, &config, &as_written).await;
        let Stored { state, private } = &mut planned.stored;
        planned.diagnostics.extend(vanished_block);
        guard.explain(&forecast::title(state), &mut planned.diagnostics);
        guard.take_out(state);
        let intent = private.intent.get_or_insert_default();
        intent.ceiling = guard.ceiling;
        if may_be_retagged {
            intent.policy = state.get(IN_FORCE).to_json();
            state.set(IN_FORCE, Value::Unknown);
        }
        planned
    }

    /// Also says whether the policy rests on tags that the same apply may change before it creates the extension.
    async fn labels(&self, resource: &Resource, prior: &Stored, config: &Value) -> (Labels, bool) {
        let (set, untagged) = (config.get(SET_ID), Labels::of_id(config.get(SET_ID), Value::Unknown));
        match resource.family {
            Family::Extension if !self.policies.are_open_for(&untagged) => (untagged, false),
            Family::Extension if !prior.state.is_null() => {
                (Labels::of_id(set, (&prior.private.memory.facts.tags_of_set).into()), false)
            }
            Family::Extension => {
                let live = self.set_at(&self.context(resource.family.timeout(config, Call::Read)), set).await;
                (live.ok().flatten().map_or(untagged, |live| Labels::of_id(set, (&live["tags"]).into())), true)
            }
            _ => (Labels::of_set(config), false),
        }
    }
}
