//! Checks that the downloaded modules still hold what `vmss adopt` wrote into them.
//!
//! A configuration cannot do this for itself, since it cannot see `TF_DATA_DIR`. We inherit that from Terraform, and
//! its working directory.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use vmss_model::{Diagnostic, Value, json};

/// One error for each module in a `vmss_adoption` block that lacks its file.
pub fn lost(config: &Value) -> Vec<Diagnostic> {
    let Value::Map(files) = config.get("files") else { return Vec::new() };
    let data_dir = std::env::var_os("TF_DATA_DIR").filter(|dir| !dir.is_empty()).unwrap_or(".terraform".into());
    // Without a readable list no module is downloaded, and each is reported.
    let list = fs::read(PathBuf::from(data_dir).join("modules/modules.json")).unwrap_or_default();
    let list: Json = serde_json::from_slice(&list).unwrap_or_default();
    let holds = |key: &str, file: &str| {
        let module = json::items(&list, "Modules").iter().find(|module| json::text(module, "Key") == key);
        module.is_some_and(|module| Path::new(json::text(module, "Dir")).join(file).is_file())
    };
    let error = |key: &str| {
        let module = if key.is_empty() {
            "A downloaded module".into()
        } else {
            format!("module.{}", key.replace('.', ".module."))
        };
        Diagnostic::error(
            format!("{module} has gone back to azurerm. Run: vmss adopt"),
            "Each new download of a module is with azurerm, and outside every policy, until `vmss adopt` has run.",
        )
    };
    let missing = files.iter().filter(|(key, file)| !file.has_unknown() && !holds(key, file.text()));
    missing.map(|(key, _)| error(key)).collect()
}
