//! Hands everything back to azurerm: the inverse of `adopt`, for its edits and for those made by hand.

use hcl_edit::structure::Block;

use crate::Catalog;
use crate::change::Plan;
use crate::configuration::Configuration;
use crate::file::{File, label, literal, nested, settings};
use crate::generated;
use crate::hazards::ignored;
use crate::mirror::lost;
use crate::module::{Merged, Module};
use crate::references::{self, suffix};
use crate::splice::{Blank, Splices, opening_line_end};

/// Works out the edits, and what azurerm would not accept. See [`crate::hazards`] for what it would destroy.
pub fn undo(configuration: &Configuration, catalog: &Catalog) -> Plan {
    let mut plan = Plan::default();
    for module in &configuration.modules {
        for resource in module.resources().filter(Merged::is_ours) {
            plan.moved.push(resource.describe());
            plan.blockers.extend(only_ours(&resource, catalog));
        }
        plan.blockers.extend(lost_provider_settings(module).into_iter().chain(policies(module)));
        let mut splices = Splices::default();
        for file in module.files.iter().chain(&module.generated_overrides) {
            if file.is_generated() {
                generated::delete(file, &mut plan);
                continue;
            }
            plan.blockers.extend(actions(file));
            if file.editable {
                unpick(&mut splices, file, module.azurerm());
            } else if file.requirements().any(|block| block.body.has_attribute("vmss"))
                || file.resources().any(|block| names_us(file, block))
                || file.providers("vmss").next().is_some()
            {
                plan.blockers.push(format!(
                    "{} names the vmss provider itself, and JSON files, downloaded modules and what Terragrunt generates are not edited. Take vmss out of it at its source.",
                    file.path.display()
                ));
            }
        }
        plan.changes.extend(splices.into_changes());
    }
    plan
}

fn unpick<'a>(splices: &mut Splices<'a>, file: &'a File, azurerm: &str) {
    for block in file.resources().chain(file.body.get_blocks("import")) {
        if let Some(provider) = block.body.get_attribute("provider") {
            let first = block.body.iter().next().and_then(|s| s.as_attribute());
            let is_first = first.is_some_and(|first| first.has_key("provider"));
            references::give_back(splices, file, provider, azurerm, is_first);
        }
    }
    for block in file.providers("vmss") {
        splices.remove_lines(file, file.range(block), Blank::Before);
    }
    for block in file.requirements() {
        match block.body.get_attribute("vmss") {
            Some(entry) if opening_line_end(block).is_some() => {
                splices.remove_lines(file, file.range(entry), Blank::Keep);
            }
            Some(entry) => splices.replace(file, file.range(entry), ""),
            None => {}
        }
    }
    let calls = file.body.get_blocks("module");
    for map in calls.filter_map(|call| call.body.get_attribute("providers")) {
        for entry in references::passed(file, map) {
            if suffix(entry.child, "vmss").is_some() {
                entry.remove(splices, file);
            }
        }
    }
}

fn names_us(file: &File, block: &Block) -> bool {
    let provider = block.body.get_attribute("provider");
    provider.is_some_and(|provider| suffix(file.source(&provider.value), "vmss").is_some())
}

fn only_ours(resource: &Merged, catalog: &Catalog) -> Vec<String> {
    let address = resource.address();
    if !resource.kind().starts_with("azurerm_") {
        return vec![format!("{}: azurerm has no such type. Remove it.", resource.describe())];
    }
    let arguments = catalog.resources.get(resource.kind());
    let mut blockers = Vec::new();
    for path in arguments.filter(|_| !resource.is_data()).into_iter().flatten() {
        for (file, block) in resource.parts() {
            blockers.extend(settings(&block.body, path).iter().map(|setting| {
                let place = file.place(setting);
                format!("{place}: azurerm has no `{path}`. Remove it from {address}, or use azurerm's name for it.")
            }));
        }
        if ignored(resource).contains(path) {
            let resource = resource.describe();
            blockers.push(format!("{resource}: azurerm has no `{path}`. Remove it from `ignore_changes`."));
        }
    }
    blockers
}

fn actions(file: &File) -> impl Iterator<Item = String> {
    let all = file.body.get_blocks("action");
    all.filter(|action| label(action, 0).starts_with("vmss_") || names_us(file, action))
        .map(|action| format!("{}: azurerm has no such action. Remove it.", file.place(action)))
}

fn policies(module: &Module) -> impl Iterator<Item = String> {
    module.blocks("provider").filter(|(_, block)| label(block, 0) == "vmss").flat_map(|(file, block)| {
        let problem = |(policy, _)| {
            format!("{}: azurerm has no `policy`, so nothing would guard these sets. Remove it.", file.place(policy))
        };
        nested(&block.body, "policy").map(problem)
    })
}

/// A flag or subscription that only our block has would be lost with it.
fn lost_provider_settings(module: &Module) -> Vec<String> {
    let mut blockers = Vec::new();
    for file in module.primary_files() {
        for block in file.providers("vmss") {
            let (place, alias) = (file.place(block), literal(&block.body, "alias"));
            let Some(theirs) = module.provider(module.azurerm(), alias) else {
                blockers.push(format!(
                    "{place}: no azurerm provider block matches this one. Add one with the same alias, subscription, login and `features`."
                ));
                continue;
            };
            let mut lost = lost((file, block), theirs);
            lost.retain(|path| path.starts_with("features.") || path == "subscription_id");
            if !lost.is_empty() {
                blockers.push(format!(
                    "{place}: azurerm's block ({}) does not have the same {}. Make the two agree, so that leaving changes nothing.",
                    theirs.0.place(theirs.1),
                    lost.join(", ")
                ));
            }
        }
    }
    blockers
}
