//! Azure refuses a new model for a Uniform set whose instances are spread over ten others.

use vmss_arm::{Context, ResourceId};
use vmss_model::{Diagnostic, Family, SetKind, forecast};
use vmss_rollout::Focus;

use crate::Provider;
use crate::lifecycle::Transition;

const MOST: usize = 10;
const NEAR: usize = 8;

impl Provider {
    /// Azure does not say which model an instance has, so only those count that the ledger can prove to be in use.
    pub(super) async fn check_models(&self, ctx: &Context, transition: &Transition<'_>) -> Option<Diagnostic> {
        let (state, ledger) = (&transition.prior.state, &transition.prior.private.history.ledger);
        let is_uniform = matches!(transition.resource.family, Family::ScaleSet(SetKind::Uniform(_) | SetKind::Legacy));
        if !is_uniform || !ledger.may_have_models_in_use(NEAR) {
            return None;
        }
        let change = transition.impact(&self.features, transition.shape(None)).course().goal.change;
        if change.from_present.is_empty() || change.from_baseline.is_empty() {
            return None;
        }
        let id = ResourceId::parse(state.get("id").text()).ok()?;
        let set = self.set_at(ctx, state.get("id")).await.ok()??;
        let fleet = vmss_fleet::observe(&self.client, ctx, &id, &set, &Focus::default()).await.ok()?;
        let (count, title) = (ledger.models_in_use(&fleet), forecast::title(state));
        let detail = format!(
            "Its instances have {count} different models, and Azure takes no new one once {MOST} are in use. A rollout block \
             writes first, so it cannot help. Delete old instances, or bring them up to date:\n  az vmss update-instances --ids {:?} --instance-ids \"*\"",
            id.to_string()
        );
        match count {
            MOST.. => Some(Diagnostic::error(format!("{title} is at Azure's limit of models"), detail)),
            NEAR.. => Some(Diagnostic::warning(format!("{title} is near Azure's limit of models"), detail)),
            _ => None,
        }
    }
}
