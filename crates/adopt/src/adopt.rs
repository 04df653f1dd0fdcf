//! Chooses the modules and resources that go to our provider.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use hcl_edit::structure::Block;

use crate::Catalog;
use crate::change::Plan;
use crate::configuration::Configuration;
use crate::edit::Edit;
use crate::file::{File, label, literal, nested};
use crate::module::{Merged, Module};
use crate::{generated, guard};

/// Which plain virtual machines to adopt.
#[derive(Clone, Copy, PartialEq)]
pub enum Machines {
    InScaleSets,
    All,
}

/// Works out the edits. It writes nothing, and finds nothing to do in a configuration already adopted.
pub fn adopt(configuration: &Configuration, catalog: &Catalog, machines: Machines) -> Result<Plan> {
    let modules = &configuration.modules;
    configuration.require_downloads()?;
    let wanted = |resource: &Merged| is_wanted(resource, catalog, machines);
    let involved = involved(modules, &wanted);
    let mut plan = Plan::default();
    for (index, module) in modules.iter().enumerate() {
        if !involved.contains(&index) {
            module.generated_overrides.iter().for_each(|file| generated::delete(file, &mut plan));
            continue;
        }
        let mut edit = Edit::new(module, &mut plan);
        edit.require_provider();
        edit.mirror_providers();
        for resource in module.resources().filter(|r| r.is_ours() || wanted(r)) {
            edit.take(&resource);
        }
        for call in module.module_calls() {
            let mut children = module.calls.get(label(call.block, 0)).into_iter().flatten();
            if let Some(child) = children.find(|child| involved.contains(child)) {
                edit.pass_providers(&call, &modules[*child]);
            }
        }
        if edit.finish() {
            plan.notes.extend(warnings(module, &modules[0]));
        }
    }
    guard::write(modules, &mut plan);
    plan.notes.extend(unguarded_providers(modules));
    Ok(plan)
}

fn is_wanted(resource: &Merged, catalog: &Catalog, machines: Machines) -> bool {
    if resource.is_data() {
        return catalog.data_sources.contains(resource.kind());
    }
    let is_plain_machine =
        resource.kind().ends_with("_virtual_machine") && !resource.is_set("virtual_machine_scale_set_id");
    catalog.resources.contains_key(resource.kind()) && (!is_plain_machine || machines == Machines::All)
}

/// The modules that will use our provider, and every module on the way to one.
fn involved(modules: &[Module], wanted: &impl Fn(&Merged) -> bool) -> BTreeSet<usize> {
    let uses_us = |index: &usize| modules[*index].resources().any(|r| r.is_ours() || wanted(&r));
    let mut involved: BTreeSet<_> = (0..modules.len()).filter(uses_us).collect();
    loop {
        let before = involved.len();
        for (index, module) in modules.iter().enumerate() {
            if module.calls.values().any(|c| !c.is_disjoint(&involved)) {
                involved.insert(index);
            }
        }
        if involved.len() == before {
            return involved;
        }
    }
}

/// A policy holds only for the resources of its own provider block.
fn unguarded_providers(modules: &[Module]) -> Vec<String> {
    let ours = |module| Module::blocks(module, "provider").filter(|(_, block)| label(block, 0) == "vmss");
    let has_policy = |block: &Block| nested(&block.body, "policy").next().is_some();
    if !modules.iter().flat_map(ours).any(|(_, block)| has_policy(block)) {
        return Vec::new();
    }
    let unguarded = modules.iter().flat_map(|module| {
        let alias = |block: &Block| literal(&block.body, "alias").map(str::to_owned);
        let guarded: Vec<_> =
            ours(module).filter(|(_, block)| has_policy(block)).map(|(_, block)| alias(block)).collect();
        ours(module).filter(move |(_, block)| !guarded.contains(&alias(block)))
    });
    let note = |(file, block): (&File, &Block)| {
        format!(
            "The vmss provider block at {} has no policy, and those of other blocks do not hold for its resources.",
            file.place(block)
        )
    };
    unguarded.map(note).collect()
}

/// What an edit to this module means beyond the files that change.
fn warnings(module: &Module, root: &Module) -> Vec<String> {
    let dir = module.dir.display();
    let mut warnings = Vec::new();
    if module.downloaded {
        return warnings;
    }
    if !module.real_dir.starts_with(&root.real_dir) {
        warnings.push(format!(
            "{dir} is outside this configuration. Run `vmss adopt` in every other configuration that calls it."
        ));
    }
    let folders = [module.dir.clone(), module.dir.join("tests")];
    for entry in folders.iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten() {
        let path = entry.path();
        let is_test = [".tftest.hcl", ".tofutest.hcl"].iter().any(|end| path.to_string_lossy().ends_with(end));
        if is_test && fs::read_to_string(&path).is_ok_and(|t| t.contains("provider \"azurerm\"")) {
            warnings.push(format!(
                "{} configures or mocks azurerm. Do the same for \"vmss\" there, or the test will use your own Azure login.",
                path.display()
            ));
        }
    }
    warnings
}
