//! The file in the root module that fails every plan while a download lacks what `adopt` wrote into it.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::expr::Expression;

use crate::change::Plan;
use crate::file::Name;
use crate::generated::{self, HEADER, Override};
use crate::module::Module;

pub const RESOURCE: [&str; 2] = ["terraform_data", "vmss_adoption"];
const FILE: &str = "vmss_guard.tf";

/// Terraform checks the arguments of a resource with no instances when it validates, which it does before every plan,
/// with `-target` too. It does not when it applies a saved plan, which holds the adopted modules itself.
const EXPLANATION: &str = "\
# Commit it. A new download of a module is with azurerm until `vmss adopt` has run, and until then this fails
# every plan. It creates nothing.";

/// `plan` must hold all the other changes.
pub fn write(modules: &[Module], plan: &mut Plan) {
    let Some(root) = modules.first().filter(|root| !root.downloaded) else { return };
    let check = |(path, what): (String, &str)| {
        let problem = format!("{what} has gone back to azurerm. Run: vmss adopt");
        format!("    fileexists({}) ? true : tobool({}),\n", Expression::from(path), Expression::from(problem))
    };
    let checks: String = witnesses(modules, root, plan).into_iter().map(check).collect();
    let [kind, name] = RESOURCE;
    let text = format!(
        "{HEADER}\n{EXPLANATION}\n\nresource {kind:?} {name:?} {{\n  count = 0\n\n  input = [\n{checks}  ]\n}}\n"
    );
    let before = plan.changes.len();
    generated::put(root, FILE, (!checks.is_empty()).then_some(text), plan);
    if let Some(change) = plan.changes[before..].iter().find(|change| change.after.is_some()) {
        plan.notes.push(format!(
            "Commit {}. It fails the plan whenever a downloaded module has gone back to azurerm, so run `vmss adopt` after every `init`.",
            change.path.display()
        ));
    }
}

/// For each folder, one of the files that are not committed, from the root, with what it stands for.
fn witnesses<'a>(modules: &'a [Module], root: &Module, plan: &Plan) -> BTreeMap<String, &'a str> {
    let mut files: BTreeMap<&Path, bool> =
        modules.iter().flat_map(Module::generated).map(|file| (&*file.path, true)).collect();
    files.extend(plan.changes.iter().map(|change| (&*change.path, change.after.is_some())));
    let mut by_folder = BTreeMap::<&Path, Vec<&Path>>::new();
    for (path, _) in files.into_iter().filter(|(_, will_exist)| *will_exist) {
        by_folder.entry(path.parent().unwrap_or(path)).or_default().push(path);
    }
    let witness = |module: &'a Module| {
        let is_passing =
            |path: &&&Path| module.downloaded || Name::of(path).is_some_and(|it| it.stem == Override::Downloads.stem());
        let file = by_folder.get(module.dir.strip_prefix(".").unwrap_or(&module.dir))?.iter().find(is_passing)?;
        let path = module.dir.strip_prefix(&root.dir).unwrap_or(&module.dir).join(file.file_name()?);
        Some((
            path.to_string_lossy().replace('\\', "/"),
            if module.downloaded { &module.address } else { "A downloaded module" },
        ))
    };
    modules.iter().filter_map(witness).collect()
}
