//! The extension resource. Its create and its delete are changes to its scale set, and are rolled out like any other.

use serde_json::Value as Json;
use vmss_arm::Stop;
use vmss_model::Diagnostic;
use vmss_rollout::End;

use super::rollout::Ground;
use super::{Response, Stored, Transition, rollout};
use crate::private::{Leftover, Purpose};
use crate::target::Target;

pub(super) async fn create(target: &Target<'_>, transition: &Transition<'_>, set: &Json) -> Response {
    let (mut response, _) = rollout::run(target, transition, Ground::SetOfExtension(set)).await;
    let private = &response.stored.private;
    // A request that was cut off may land yet. If it never does, the next refresh drops the id.
    let may_land = target.provider.cancel.is_cancelled() || private.history.ledger.is_due();
    if private.leftover == Some(Leftover::HalfRemoved) && !may_land {
        response.stored = Stored::default();
    }
    response
}

pub(super) async fn delete(
    target: &Target<'_>,
    transition: &Transition<'_>,
    set: &Json,
) -> Result<Response, Diagnostic> {
    end_upgrade(target).await?;
    let mut transition = transition.clone();
    if transition.intent.purpose != Purpose::Delete {
        transition.prior.private = Default::default();
        target.provider.foresee_rollout(&target.ctx, &mut transition).await?;
    }
    let (mut response, end) = rollout::run(target, &transition, Ground::SetOfExtension(set)).await;
    let is_removed = response.stored.private.leftover == Some(Leftover::HalfRemoved);
    let is_gated = target.stance(&transition.prior).strategy.is_gated();
    let Some(error) = response.diagnostics.iter_mut().find(|said| said.is_error()) else {
        return Ok(Response { stored: Stored::default(), ..response });
    };
    match end {
        End::RolledBack => {
            error.detail +=
                "\nIf you are destroying the set too, run `terraform state rm` with this extension's address first.";
        }
        // Slowness is no failure, and must not hold up the destroy of the set.
        _ if is_removed && !is_gated && target.ctx.check() == Err(Stop::TimedOut) => {
            let summary = format!("Time ran out while Azure was removing extension {:?}", target.id.name());
            let detail =
                "The set no longer has the extension, so no plan will show it. Azure goes on with the instances.";
            return Ok(Response::unchanged(Stored::default(), Diagnostic::warning(summary, detail)));
        }
        _ if is_removed => {
            error.detail += "\nThe set no longer has the extension. If you are destroying the set, run that again."
        }
        _ => {}
    }
    Ok(response)
}

/// Gives a running upgrade half of the time to end by itself, and then cancels it.
async fn end_upgrade(target: &Target<'_>) -> Result<(), Diagnostic> {
    let patience = target.ctx.extended(target.ctx.timeout() / 2);
    let ended = match vmss_fleet::wait_until_idle(target.client(), &patience, &target.set()).await {
        Err(error) if error.stop() == Some(Stop::TimedOut) => {
            vmss_fleet::cancel_upgrade(target.client(), &target.ctx, &target.set()).await.map(drop)
        }
        other => other,
    };
    ended.map_err(|error| target.failed("delete", error))
}
