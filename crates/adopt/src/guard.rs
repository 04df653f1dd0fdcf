//! The files that fail every plan while the root module and its downloads disagree on whether they are adopted.
//!
//! Each holds one block with no instances. Terraform checks such a block's arguments when it validates, which it does
//! before every plan, with `-target` too. It does not when it applies a saved plan, which holds the modules itself.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::Expression;

use crate::change::Plan;
use crate::file::Name;
use crate::generated::{self, HEADER, Override};
use crate::mirror::aligned;
use crate::module::Module;

/// The labels of the root's data source, and of a download's resource.
pub const IN_ROOT: [&str; 2] = ["vmss_adoption", "guard"];
pub const IN_DOWNLOAD: [&str; 2] = ["terraform_data", "vmss_guard"];
const FILE: &str = "vmss_guard.tf";

const EXPLANATION: &str = "\
# Commit it. A new download of a module is with azurerm until `vmss adopt` has run, and until then this fails
# every plan. It reads nothing from Azure.";

/// `plan` must hold all the other changes.
pub fn write(modules: &[Module], plan: &mut Plan) {
    let Some(root) = modules.first().filter(|root| !root.downloaded) else { return };
    let witnesses = witnesses(modules, plan);
    let mut files = BTreeMap::new();
    for (module, witness) in modules.iter().zip(&witnesses) {
        files.extend(witness.as_deref().map(|file| (quoted(&module.key), quoted(file))));
        if module.downloaded {
            generated::put(module, FILE, witness.is_some().then(in_download), plan);
        }
    }
    let before = plan.changes.len();
    generated::put(root, FILE, (!files.is_empty()).then(|| in_root(&Vec::from_iter(files))), plan);
    if let Some(change) = plan.changes[before..].iter().find(|change| change.after.is_some()) {
        plan.notes.push(format!(
            "Commit {}. It fails the plan whenever a downloaded module has gone back to azurerm, so run `vmss adopt` after every `init`.",
            change.path.display()
        ));
    }
}

fn quoted(text: &str) -> String {
    Expression::from(text).to_string()
}

fn in_root(files: &[(String, String)]) -> String {
    let ([kind, name], files) = (IN_ROOT, aligned(files, "    "));
    format!("{HEADER}\n{EXPLANATION}\n\ndata {kind:?} {name:?} {{\n  count = 0\n\n  files = {{\n{files}\n  }}\n}}\n")
}

/// An undo reaches other checkouts as a commit, which leaves their downloads adopted.
fn in_download() -> String {
    let [kind, name] = IN_DOWNLOAD;
    let problem = "This download is still adopted, and the root module is not. Run: vmss adopt --undo";
    let check = format!("fileexists({FILE:?}) ? true : tobool({problem:?})");
    format!("{HEADER}\n\nresource {kind:?} {name:?} {{\n  count = 0\n  input = {check}\n}}\n")
}

/// For each module, the name of one of our files there that is not committed.
fn witnesses(modules: &[Module], plan: &Plan) -> Vec<Option<String>> {
    let mut files: BTreeMap<&Path, bool> =
        modules.iter().flat_map(Module::generated).map(|file| (&*file.path, true)).collect();
    files.extend(plan.changes.iter().map(|change| (&*change.path, change.after.is_some())));
    let mut by_folder = BTreeMap::<&Path, Vec<&Path>>::new();
    for (path, _) in files.into_iter().filter(|(path, will_exist)| *will_exist && !path.ends_with(FILE)) {
        by_folder.entry(path.parent().unwrap_or(path)).or_default().push(path);
    }
    let witness = |module: &Module| {
        let is_passing =
            |path: &&&Path| module.downloaded || Name::of(path).is_some_and(|it| it.stem == Override::Downloads.stem());
        let file = by_folder.get(module.dir.strip_prefix(".").unwrap_or(&module.dir))?.iter().find(is_passing)?;
        Some(file.file_name()?.to_string_lossy().into_owned())
    };
    modules.iter().map(witness).collect()
}
