//! The files that `adopt` writes for what cannot go into the user's own.
//!
//! The primary file is only ever added to, since its provider blocks are the user's to change. Override files
//! are worked out afresh on every run: a stale one would silently win over what it overrides.

use hcl_edit::structure::Block;

use crate::change::{Change, Plan};
use crate::file::{Cli, File, label};
use crate::guard;
use crate::module::Module;
use crate::splice::Splices;

/// The first line of each.
pub const HEADER: &str = "# Written by `vmss adopt`; `vmss adopt --undo` removes this file.";

const PRIMARY: &str = "vmss_provider.tf";

#[derive(Clone, Copy, PartialEq)]
pub enum Override {
    General,
    /// Passes our provider to downloaded modules. It cannot be committed: a fresh download does not declare
    /// vmss, so `init` would fail before recording the download, and fetch it anew each time.
    Downloads,
}

impl Override {
    pub fn stem(self) -> &'static str {
        match self {
            Override::General => "vmss_override",
            Override::Downloads => "vmss_downloads_override",
        }
    }

    pub fn is_for_downloads(file: &File) -> bool {
        file.name.stem == Override::Downloads.stem()
    }

    fn advice(self) -> &'static str {
        match self {
            Override::General => "Commit this file, though many .gitignore files skip *_override.tf.",
            Override::Downloads => "Do not commit this file. If it stops `init`, run `vmss adopt`, which renews it.",
        }
    }
}

/// What one module's generated files should hold.
#[derive(Default)]
pub struct Generated<'a> {
    /// Blocks to add to the primary file.
    pub primary: Vec<String>,
    /// Each with the file whose block it overrides.
    pub overrides: Vec<(Override, &'a File, String)>,
}

impl<'a> Generated<'a> {
    pub fn write(mut self, module: &'a Module, splices: &mut Splices<'a>, plan: &mut Plan) {
        self.primary.dedup();
        if !self.primary.is_empty() {
            let blocks = format!("\n{}\n", self.primary.join("\n\n"));
            match module.files.iter().find(|file| file.path.ends_with(PRIMARY) && file.is_generated()) {
                Some(file) => splices.insert(file, file.text.len(), &blocks),
                None => put(module, PRIMARY, Some(format!("{HEADER}\n{blocks}")), plan),
            }
        }
        for kind in [Override::General, Override::Downloads] {
            let (terraform, tofu) = (self.blocks(kind, Cli::Terraform), self.blocks(kind, Cli::OpenTofu));
            let advice = if module.downloaded { String::new() } else { format!("# {}\n", kind.advice()) };
            let text = |blocks: &str| format!("{HEADER}\n{advice}{blocks}");
            let before = plan.changes.len();
            put(module, &format!("{}.tf", kind.stem()), (!terraform.is_empty()).then(|| text(&terraform)), plan);
            put(module, &format!("{}.tofu", kind.stem()), (tofu != terraform).then(|| text(&tofu)), plan);
            for created in plan.changes[before..].iter().filter(|c| c.before.is_none() && !module.downloaded) {
                plan.notes.push(format!("{}: {}", created.path.display(), kind.advice()));
            }
        }
    }

    fn blocks(&self, kind: Override, cli: Cli) -> String {
        let read = self.overrides.iter().filter(|(of, file, _)| *of == kind && file.is_read_by(cli));
        let mut blocks: Vec<_> = read.map(|(_, _, block)| format!("\n{block}\n")).collect();
        blocks.dedup();
        blocks.concat()
    }
}

/// Makes a file hold `text`, or with `None` not exist.
pub fn put(module: &Module, name: &str, text: Option<String>, plan: &mut Plan) {
    let after = text.map(|text| text.replace("\r\n", "\n"));
    if let Some(file) = module.files.iter().find(|file| file.path.ends_with(name) && !file.is_generated()) {
        let in_the_way = format!("{} is in the way: `vmss adopt` needs that name. Rename it.", file.path.display());
        return plan.blockers.extend(after.map(|_| in_the_way));
    }
    let existing = module.generated().find(|file| file.path.ends_with(name));
    let words = |text: &str| text.replace('\u{feff}', "").split_whitespace().collect::<String>();
    if existing.map(|file| words(&file.text)) != after.as_deref().map(words) {
        plan.blockers.extend(existing.into_iter().flat_map(foreign_blocks));
        let path = module.dir.join(name);
        let path = path.strip_prefix(".").unwrap_or(&path).to_owned();
        plan.changes.push(Change { path, before: existing.map(|file| file.text.clone()), after });
    }
}

pub fn delete(file: &File, plan: &mut Plan) {
    plan.blockers.extend(foreign_blocks(file));
    plan.changes.push(Change { path: file.path.clone(), before: Some(file.text.clone()), after: None });
}

/// What the user has added to a generated file, which replacing it would lose.
fn foreign_blocks(file: &File) -> impl Iterator<Item = String> {
    let is_ours = |block: &Block| match block.ident.as_str() {
        "provider" => label(block, 0) == "vmss",
        "terraform" => block.body.iter().all(|inner| {
            let only_us = |b: &Block| b.body.len() == 1 && b.body.has_attribute("vmss");
            inner.as_block().is_some_and(only_us)
        }),
        "data" if block.has_exact_labels(&guard::IN_ROOT) => true,
        "resource" if block.has_exact_labels(&guard::IN_DOWNLOAD) => true,
        "resource" | "data" | "module" => file.name.is_override() && block.body.len() == 1,
        _ => false,
    };
    file.body.blocks().filter(move |block| !is_ours(block)).map(|block| {
        let place = file.place(block);
        format!("{place}: `vmss adopt` owns this file, and did not write all of this block. Move your part to another.")
    })
}
