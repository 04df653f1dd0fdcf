//! Terragrunt runs Terraform in a copy of the module, beside files that it generates. So what is committed is a hook
//! in each unit, which adopts that copy before every command.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hcl_edit::expr::Expression;
use hcl_edit::structure::Block;
use hcl_edit::template::Element;

use crate::adopt::Machines;
use crate::change::Plan;
use crate::file::{File, Name, label, literal};
use crate::splice::{Blank, Splices, inner_indent, opening_line_end};

const UNIT: &str = "terragrunt.hcl";
const STACK: &str = "terragrunt.stack.hcl";
const GENERATED: &str = ".terragrunt-stack";
const MAX_DEPTH: usize = 64;
/// The first line of a `terraform` block that is there only for the hook.
const OWN_BLOCK: &str = "terraform { # for vmss";

/// A folder in which Terragrunt runs Terraform.
pub struct Unit {
    pub dir: PathBuf,
    /// Its own configuration, or the one that a stack generates it from.
    file: File,
    /// False if that is out of reach.
    is_editable: bool,
}

/// Whether `dir` is a unit, or holds stacks or units and no module of its own.
pub fn is_terragrunts(dir: &Path) -> bool {
    dir.join(UNIT).is_file() || (!has_module(dir) && !walk(dir, 0).is_empty())
}

/// The stack files at or under `dir`. Their units exist only once Terragrunt has generated them.
pub fn stacks(dir: &Path) -> Vec<PathBuf> {
    walk(dir, 0).into_iter().filter(|file| file.ends_with(STACK)).collect()
}

pub fn units(dir: &Path) -> Result<Vec<Unit>> {
    let (files, mut units) = (walk(dir, 0), Vec::new());
    for stack in files.iter().filter(|file| file.ends_with(STACK)) {
        units_of_stack(stack, folder(stack), Some(folder(stack)), 0, &mut units)?;
    }
    let templates: Vec<_> = units.iter().filter_map(|unit| fs::canonicalize(&unit.file.path).ok()).collect();
    for path in files.iter().filter(|file| file.ends_with(UNIT)) {
        let (file, dir) = (read(path)?, folder(path));
        let has_source = file.body.get_blocks("terraform").any(|block| block.body.has_attribute("source"));
        let is_parent = || files.iter().any(|other| other != path && other.starts_with(dir));
        let is_template = fs::canonicalize(path).is_ok_and(|path| templates.contains(&path));
        if !is_template && (has_source || has_module(dir) || !is_parent()) {
            units.push(Unit { dir: dir.to_owned(), file, is_editable: true });
        }
    }
    Ok(units)
}

/// `dir` is where the stack is generated, and `home` is where its file is kept, if that is known.
fn units_of_stack(stack: &Path, dir: &Path, home: Option<&Path>, depth: usize, units: &mut Vec<Unit>) -> Result<()> {
    let file = read(stack)?;
    for block in file.body.blocks().filter(|block| block.has_ident("unit") || block.has_ident("stack")) {
        let Some(path) = literal(&block.body, "path").filter(|_| depth < MAX_DEPTH) else {
            bail!(
                "{}: its path is computed, so it cannot be found. Run `vmss adopt` in the folder that is generated from it.",
                file.place(block)
            );
        };
        let is_beside =
            block.body.get_attribute("no_dot_terragrunt_stack").is_some_and(|it| it.value.as_bool() == Some(true));
        let generated = if is_beside { dir.join(path) } else { dir.join(GENERATED).join(path) };
        let source = home.and_then(|home| local_source(block, home, dir));
        if block.has_ident("stack") {
            units_of_stack(&generated.join(STACK), &generated, source.as_deref(), depth + 1, units)?;
        } else {
            let file = read(&source.as_ref().unwrap_or(&generated).join(UNIT))?;
            units.push(Unit { dir: generated, file, is_editable: source.is_some() });
        }
    }
    Ok(())
}

/// The folder that a unit or stack is copied from, if it is here and takes no more than Terragrunt's usual functions.
fn local_source(block: &Block, home: &Path, dir: &Path) -> Option<PathBuf> {
    let text_of = |element: &Element| {
        if let Some(text) = element.as_literal() {
            return Some(text.to_string());
        }
        let here = fs::canonicalize(dir).ok()?;
        let folder = match element.as_interpolation()?.expr.as_func_call()?.name.name.as_str() {
            "get_terragrunt_dir" => &here,
            "get_repo_root" | "get_path_to_repo_root" => here.ancestors().find(|it| it.join(".git").exists())?,
            _ => return None,
        };
        Some(folder.to_string_lossy().into_owned())
    };
    let source = match &block.body.get_attribute("source")?.value {
        Expression::StringTemplate(template) => template.iter().map(text_of).collect::<Option<String>>()?,
        other => other.as_str()?.to_owned(),
    };
    Some(home.join(source)).filter(|folder| folder.is_dir())
}

impl Unit {
    pub fn is_adopted(&self) -> bool {
        self.hook().is_some()
    }

    fn hook(&self) -> Option<(&Block, &Block)> {
        let mut hooks = self
            .file
            .body
            .get_blocks("terraform")
            .flat_map(|outer| outer.body.get_blocks("before_hook").map(move |hook| (outer, hook)));
        hooks.find(|(_, hook)| label(hook, 0) == "vmss")
    }

    pub fn adopt(&self, machines: Machines, plan: &mut Plan) {
        let (file, mut splices) = (&self.file, Splices::default());
        match file.body.get_blocks("terraform").next() {
            None if self.is_editable => {
                let block = format!("\n{OWN_BLOCK}\n{}\n}}", hook(machines, "  "));
                splices.insert_after_line(file, file.text.trim_end().len(), &block);
            }
            Some(block) if self.is_editable && opening_line_end(block).is_some() => {
                let last = block.body.iter().last().map(|last| file.range(last).end).or(opening_line_end(block));
                let lines = format!("\n{}", hook(machines, &inner_indent(file, block)));
                splices.insert_after_line(file, last.unwrap_or_default(), &lines);
            }
            _ => plan.blockers.push(format!(
                "{} {}. Add this to its terraform block{}:\n{}",
                file.path.display(),
                if self.is_editable {
                    "has its terraform block on one line"
                } else {
                    "is generated from a remote or computed `source`"
                },
                if self.is_editable { "" } else { " there" },
                hook(machines, "  ")
            )),
        }
        self.record(splices, plan);
    }

    pub fn undo(&self, plan: &mut Plan) {
        let (file, mut splices) = (&self.file, Splices::default());
        let Some((outer, hook)) = self.hook() else { return };
        if !self.is_editable {
            return plan.blockers.push(format!(
                "{}: this file is generated. Take the vmss hook out where it comes from.",
                file.place(hook)
            ));
        }
        let is_all_ours = outer.body.len() == 1 && file.source(outer).starts_with(OWN_BLOCK);
        splices.remove_lines(file, file.range(if is_all_ours { outer } else { hook }), Blank::Before);
        self.record(splices, plan);
    }

    /// Several units may come from one file, by different paths.
    fn record(&self, splices: Splices, plan: &mut Plan) {
        let own = fs::canonicalize(&self.file.path).ok();
        if !plan.changes.iter().any(|change| fs::canonicalize(&change.path).ok() == own) {
            plan.changes.extend(splices.into_changes());
        }
    }
}

fn hook(machines: Machines, step: &str) -> String {
    let flag = if machines == Machines::All { r#", "--all-vms""# } else { "" };
    let commands = r#"["init", "validate", "plan", "apply", "destroy", "refresh", "import"]"#;
    format!(
        "{step}before_hook \"vmss\" {{\n{step}{step}commands = {commands}\n\
         {step}{step}execute  = [\"vmss\", \"adopt\", \"--working-copy\"{flag}]\n{step}}}"
    )
}

fn read(path: &Path) -> Result<File> {
    File::read(path.to_owned(), Name::default(), false).context("no file was changed")
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn has_module(dir: &Path) -> bool {
    entries(dir).iter().any(|path| Name::of(path).is_some())
}

/// Terragrunt's files, outside hidden folders such as its caches.
fn walk(dir: &Path, depth: usize) -> Vec<PathBuf> {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
    let visit = |path: PathBuf| match path.is_dir() {
        true if depth < MAX_DEPTH && !is_hidden(&path) && !path.is_symlink() => walk(&path, depth + 1),
        _ => Vec::from_iter((path.ends_with(UNIT) || path.ends_with(STACK)).then_some(path)),
    };
    entries(dir).into_iter().flat_map(visit).collect()
}
