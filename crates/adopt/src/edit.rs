//! The edits that hand one module to our provider.
//!
//! The user's own files are edited in place. JSON files and downloaded modules are not: what they need goes
//! into an override file beside them.

use std::collections::{BTreeMap, BTreeSet};

use hcl_edit::structure::Block;

use crate::SOURCE;
use crate::change::Plan;
use crate::file::{File, literal};
use crate::generated::{Generated, Override};
use crate::mirror::{aligned, braces, lost, mirror, written_secrets};
use crate::module::{Merged, Module, member, source_of};
use crate::references::{self, suffix};
use crate::splice::{Splices, indent_at, inner_indent, opening_line_end};

const VERSION: &str = concat!(">= ", env!("CARGO_PKG_VERSION"));

pub struct Edit<'a> {
    module: &'a Module,
    azurerm: &'a str,
    splices: Splices<'a>,
    generated: Generated<'a>,
    /// The `import` blocks, by the address of their resource.
    imports: BTreeMap<&'a str, Vec<(&'a File, &'a Block)>>,
    plan: &'a mut Plan,
}

impl<'a> Edit<'a> {
    pub fn new(module: &'a Module, plan: &'a mut Plan) -> Self {
        let mut imports = BTreeMap::<_, Vec<_>>::new();
        for (file, import) in module.blocks("import") {
            let to = import.body.get_attribute("to").and_then(|to| file.source(&to.value).split('[').next());
            imports.entry(to.unwrap_or_default()).or_default().push((file, import));
        }
        let (splices, generated) = Default::default();
        Edit { module, azurerm: module.azurerm(), splices, generated, imports, plan }
    }

    pub fn require_provider(&mut self) {
        let aliases = self.aliases_of(self.azurerm);
        let ours = self.module.required().filter(|(_, e)| e.has_key("vmss"));
        if let Some((file, entry)) = ours.last() {
            let source = source_of(entry).unwrap_or_default();
            if !source.to_lowercase().ends_with("vmss/vmss") {
                let place = file.place(entry);
                return self.plan.blockers.push(format!(
                    "{place}: the name `vmss` is taken by another provider. Give it another name, or set `source = \"{SOURCE}\"`."
                ));
            }
            let known = self.aliases_of("vmss");
            if !aliases.is_subset(&known) && (file.editable || file.is_generated()) {
                let indent = indent_at(&file.text, file.range(entry).start);
                let version = member(entry, "version").and_then(|it| it.as_str()).unwrap_or(VERSION);
                let text = requirement((source, version), &(&aliases | &known), indent, "  ");
                self.splices.replace(file, file.range(entry), text.trim_start());
            }
            return;
        }
        let entry = requirement((SOURCE, VERSION), &aliases, "    ", "  ");
        let whole = braces("", "terraform", &braces("  ", "required_providers", &entry));
        let blocks: Vec<_> = (self.module.primary_files())
            .flat_map(|file| file.requirements().map(move |block| (file, block)))
            .collect();
        if blocks.is_empty() {
            return self.generated.primary.push(whole);
        }
        // A module has one `required_providers` block, so what cannot go into it has to override it.
        for (file, block) in blocks {
            let Some(opening) = opening_line_end(block).filter(|_| file.editable) else {
                self.generated.overrides.push((Override::General, file, whole.clone()));
                continue;
            };
            let indent = inner_indent(file, block);
            let step = indent.strip_prefix(indent_at(&file.text, file.range(block).start));
            let entry = requirement((SOURCE, VERSION), &aliases, &indent, step.unwrap_or("  "));
            let last = block.body.iter().last();
            let at = last.map_or(opening, |last| file.range(last).end);
            self.splices.insert_after_line(file, at, &entry);
        }
    }

    /// A provider's `configuration_aliases`, as `.name`.
    fn aliases_of(&self, provider: &str) -> BTreeSet<&'a str> {
        let mut aliases = BTreeSet::new();
        for (file, entry) in self.module.required().filter(|(_, e)| e.has_key(provider)) {
            let listed = member(entry, "configuration_aliases").and_then(|list| list.as_array());
            let listed = listed.into_iter().flatten();
            aliases.extend(listed.filter_map(|alias| suffix(file.source(alias), provider)));
        }
        aliases
    }

    pub fn mirror_providers(&mut self) {
        for file in &self.module.files {
            for block in file.providers(self.azurerm) {
                // An override of ours, such as one that adds a policy, still needs a block to override.
                let ours = self.module.provider("vmss", literal(&block.body, "alias"));
                match ours.filter(|(holder, _)| !holder.name.is_override() || file.name.is_override()) {
                    Some(ours) => self.compare_providers((file, block), ours),
                    None if file.editable => {
                        let text = format!("\n{}", mirror(file, block, &[]));
                        self.splices.insert_after_line(file, file.range(block).end, &text);
                    }
                    None => self.mirror_beside(file, block),
                }
            }
        }
    }

    /// A file of ours is committed, and the one that holds a secret may not be. Nothing in a download is.
    fn mirror_beside(&mut self, file: &'a File, block: &Block) {
        let secrets = if self.module.downloaded { Vec::new() } else { written_secrets(block) };
        if !secrets.is_empty() {
            self.plan.notes.push(format!(
                "{} has {} written out, which is not copied to the vmss provider block. Use a variable in both, or the ARM_ environment variable.",
                file.place(block),
                secrets.join(" and ")
            ));
        }
        let ours = mirror(file, block, &secrets);
        if file.name.is_override() {
            self.generated.overrides.push((Override::General, file, ours));
        } else {
            self.generated.primary.push(ours);
        }
    }

    /// A block of ours belongs to the user once it exists, so a difference is only pointed out.
    fn compare_providers(&mut self, theirs: (&File, &Block), ours: (&File, &Block)) {
        let lost = lost(theirs, ours);
        if !lost.is_empty() && !theirs.0.name.is_override() {
            self.plan.notes.push(format!(
                "The vmss provider block ({}) differs from azurerm's ({}) in {}. Only the vmss block applies to adopted resources.",
                ours.0.place(ours.1),
                theirs.0.place(theirs.1),
                lost.join(", ")
            ));
        }
    }

    pub fn take(&mut self, resource: &Merged<'a>) {
        let (file, block) = (resource.file, resource.block);
        match resource.attribute("provider") {
            Some((holder, provider)) => {
                let Some(alias) = suffix(holder.source(&provider.value), self.azurerm) else {
                    return;
                };
                if holder.editable {
                    references::take(&mut self.splices, holder, provider, self.azurerm);
                } else {
                    self.override_with(Override::General, resource, holder, &format!("  provider = vmss{alias}"));
                }
            }
            None if !resource.kind().starts_with("azurerm_") => return,
            None => match opening_line_end(block).filter(|_| file.editable) {
                Some(at) => {
                    let line = format!("\n{}provider = vmss\n", inner_indent(file, block));
                    self.splices.insert(file, at, &line);
                }
                None => self.override_with(Override::General, resource, file, "  provider = vmss"),
            },
        }
        if !resource.is_taken {
            self.plan.moved.push(resource.describe());
        }
        self.take_imports(&resource.address());
    }

    /// Terraform refuses an `import` block whose provider is not its resource's.
    fn take_imports(&mut self, address: &str) {
        for (file, import) in self.imports.get(address).cloned().unwrap_or_default() {
            let Some(provider) = import.body.get_attribute("provider") else {
                continue;
            };
            if file.editable {
                references::take(&mut self.splices, file, provider, self.azurerm);
            } else {
                self.plan.blockers.push(format!(
                    "{}: the import of {address} names a provider, and JSON files are not edited. Remove its \"provider\"; it will use the resource's.",
                    file.place(import)
                ));
            }
        }
    }

    /// A call with a `providers` map passes on only what the map names.
    pub fn pass_providers(&mut self, call: &Merged<'a>, called: &Module) {
        let Some((file, map)) = call.attribute("providers") else {
            return;
        };
        let entries = references::passed(file, map);
        let mut lines: Vec<_> = entries.iter().map(|entry| (entry.child.to_owned(), entry.parent.to_owned())).collect();
        let kind = if called.downloaded && !self.module.downloaded { Override::Downloads } else { Override::General };
        for entry in &entries {
            let aliases = suffix(entry.child, called.azurerm()).zip(suffix(entry.parent, self.azurerm));
            let Some((in_child, in_parent)) = aliases else {
                continue;
            };
            if entries.iter().any(|e| suffix(e.child, "vmss") == Some(in_child)) {
                continue;
            }
            let (child, parent) = (format!("vmss{in_child}"), format!("vmss{in_parent}"));
            if file.editable && kind == Override::General {
                entry.add_after(&mut self.splices, file, &child, &parent);
            } else {
                lines.push((child, parent));
            }
        }
        if lines.len() > entries.len() {
            self.override_with(kind, call, file, &braces("  ", "providers =", &aligned(&lines, "    ")));
        }
    }

    /// Overrides an argument that `holder` sets, or would.
    fn override_with(&mut self, kind: Override, target: &Merged<'a>, holder: &File, argument: &str) {
        let labels = target.block.labels.iter();
        let labels: String = labels.map(|l| format!(" \"{}\"", l.as_str())).collect();
        let head = format!("{}{labels}", target.block.ident.as_str());
        let stem = kind.stem();
        if holder.name.is_override() && holder.name.stem.as_str() >= stem {
            self.plan.blockers.push(format!(
                "{} chooses the provider of {head} and is merged after {stem}.tf, so it would win. Make this change in it by hand:\n{argument}",
                holder.path.display()
            ));
        }
        self.generated.overrides.push((kind, target.file, braces("", &head, argument)));
    }

    /// Returns whether the module changes.
    pub fn finish(mut self) -> bool {
        let before = self.plan.changes.len();
        self.generated.write(self.module, &mut self.splices, self.plan);
        self.plan.changes.extend(self.splices.into_changes());
        self.plan.changes.len() > before
    }
}

fn requirement((source, version): (&str, &str), aliases: &BTreeSet<&str>, indent: &str, step: &str) -> String {
    let aliases: Vec<_> = aliases.iter().map(|alias| format!("vmss{alias}")).collect();
    let mut members = vec![("source", format!("\"{source}\"")), ("version", format!("\"{version}\""))];
    members.extend((!aliases.is_empty()).then(|| ("configuration_aliases", format!("[{}]", aliases.join(", ")))));
    braces(indent, "vmss =", &aligned(&members, &format!("{indent}{step}")))
}
