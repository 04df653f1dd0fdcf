//! Forecasts for all but a change in place: a replaced or obstructed set, and a VM.

use vmss_rollout::{Disruption, Ledger, Stance, name_ailments, name_instances};

use super::phrases::{instances, names, subject};
use super::{title, verdict};
use crate::blocks::rollout;
use crate::diagnostic::{Diagnostic, list};
use crate::effect::Effect;
use crate::kinds::SetKind;
use crate::plan::Plan;
use crate::value::Value;
use crate::walk::changes::Change;

/// Whether its `max_disruption` stands in the way of any replacement.
pub fn forbids_replacement(set: &Value) -> bool {
    rollout::ceiling(set).is_some()
}

/// For a replacement that an argument causes.
pub fn of_replacement(kind: SetKind, prior: &Value, plan: &Plan) -> Option<Diagnostic> {
    let count = prior.at(kind.capacity_path()).count();
    let lost = if count == 0 { String::new() } else { format!(", deleting {} with their disks", instances(count)) };
    let mut sentences = vec![format!("{} the scale set{lost}.", subject(plan.replacements(), "replace"))];
    if plan.replacements().all(|change| change.unknown) {
        let values = names(plan.replacements().map(|change| &change.path));
        sentences.push(format!(
            "That rests on {values}, not known until apply, and happens even if the value turns out unchanged. To avoid it, apply what it depends on first, with -target."
        ));
    }
    if !plan.awaited.is_empty() {
        sentences.push(format!(
            "Some checks of the new set wait for {}. Terraform deletes the old set first, so if one fails there will be none.",
            names(plan.awaited.iter())
        ));
    }
    if count > 0 && rollout::policy(prior).is_some_and(|policy| policy.checks.before_instance) {
        sentences.push("before_instance runs for each of them first.".to_owned());
    }
    if count > 0 && plan.starts_empty {
        sentences.push("The new set starts with no instances; initial_instances would give it some.".to_owned());
    }
    verdict(&title(prior), &plan.planned, Disruption::Replace, &sentences)
}

/// For one that Terraform has decided on. It looks like a create to a provider, but the set is there.
pub fn of_forced_replacement(planned: &Value) -> Option<Diagnostic> {
    let sentence = "The scale set exists, and this plan creates it anew: it is tainted, named by -replace or \
        replace_triggered_by, or not yet imported. To keep a tainted set, run `terraform untaint` with its address.";
    verdict(&title(planned), planned, Disruption::Replace, &[sentence.to_owned()])
}

/// Joins the forecasts of the two halves of an extension resource's replacement.
pub fn of_replaced_extension(deleted: Option<Diagnostic>, created: Option<Diagnostic>) -> Option<Diagnostic> {
    let halves = [("First it is deleted", &deleted), ("Then it is created", &created)];
    let told = halves.iter().filter_map(|(what, half)| Some(format!("{what}. {}", half.as_ref()?.detail)));
    let detail = told.collect::<Vec<_>>().join("\n");
    Some(Diagnostic { detail, ..created.or(deleted)? })
}

/// For a set whose instances someone else's change has harmed.
pub fn of_obstructed_set(state: &Value, ledger: &Ledger, stance: Stance) -> Diagnostic {
    let (harmed, extensions) = ledger.obstruction(stance);
    let what = match extensions.is_empty() {
        true => "the set's model".to_owned(),
        false => format!("extension {}", list(extensions.iter().map(|name| format!("{name:?}")), "and")),
    };
    let detail = format!(
        "Something other than this resource changed {what}, and of the instances that got the change, these are not \
         healthy: {}. This resource neither takes it back nor brings it to others. Fix or revert it where it was made, \
         or repair or delete those instances.",
        name_instances(harmed)
    );
    Diagnostic::warning(format!("Someone else's change to {} is not healthy", title(state)), detail)
}

/// For a gated set whose plan has nothing else to say of its health.
pub fn of_unhealthy_set(state: &Value, ledger: &Ledger) -> Option<Diagnostic> {
    let sick = ledger.sick();
    let summary = format!("Not every instance of {} is healthy", title(state));
    let detail = format!(
        "{} Repair or delete them. Until then they use up max_unhealthy_percent in any rollout.",
        name_ailments(&sick, "", " at this refresh")
    );
    (!sick.is_empty()).then(|| Diagnostic::warning(summary, detail))
}

/// For a set that an extension resource has put in Manual mode, and has not finished with.
pub fn of_postponed_mode(state: &Value) -> Diagnostic {
    let detail = "An extension's rollout has put the set in Manual mode, and has not reached every instance. In another \
        mode Azure would spread that change, so this plan leaves the mode alone. Finish or revert the extension's change.";
    Diagnostic::warning(format!("{} stays in Manual mode for now", title(state)), detail)
}

/// Also for a plan that moves no instance, since the next one no longer knows of the block.
pub fn of_vanished_block(state: &Value, planned: &Value) -> Option<Diagnostic> {
    let detail = "State has a rollout block, and neither the configuration nor a policy has one now. So this change and \
        later ones reach the instances with no gate, soak or rollback. If that is not meant, put the block back.";
    (rollout::policy(state).is_some() && rollout::policy(planned).is_none())
        .then(|| Diagnostic::warning(format!("{} loses its rollout block", title(state)), detail))
}

pub fn of_machine(prior: &Value, changes: &[Change]) -> Option<Diagnostic> {
    let strongest = changes.iter().map(|change| change.effect).max()?;
    let (verb, rest) = match strongest {
        Effect::Replace => ("replace", "the VM. Its OS disk is lost."),
        Effect::Deallocate => ("deallocate", "the VM, which is then started again."),
        Effect::NewImage => ("rebuild", "the VM. Its ephemeral OS disk is lost."),
        Effect::Restart => ("restart", "the VM."),
        _ => return None,
    };
    let causes = subject(changes.iter().filter(|change| change.effect == strongest), verb);
    Some(Diagnostic::warning(format!("Forecast for VM {}", title(prior)), format!("{causes} {rest}")))
}
