//! Finds and reads a working directory's local state files. It never writes one.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use vmss_adopt::Backend;

/// The state file of each workspace. Fails, saying why, if state may be kept somewhere else.
pub fn local_files(dir: &Path, data_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut backends = vmss_adopt::backends(dir)?;
    backends.extend(initialised_backend(data_dir)?);
    let mut files = vec![dir.join("terraform.tfstate")];
    let mut workspaces = vec![dir.join("terraform.tfstate.d")];
    for backend in backends {
        ensure!(backend.kind == "local", "{} uses the remote backend \"{}\"", backend.place, backend.kind);
        files.extend(backend.path.map(|path| dir.join(path)));
        workspaces.extend(backend.workspace_dir.map(|path| dir.join(path)));
    }
    let workspaces = workspaces.iter().flat_map(|dir| children(dir));
    files.extend(workspaces.map(|workspace| workspace.join("terraform.tfstate")));
    files.retain(|file| file.is_file());
    Ok(files)
}

/// The entries of a state file's `resources`.
pub fn read(file: &Path) -> Result<Vec<Value>> {
    let unreadable = || format!("{} cannot be read", file.display());
    resources(&fs::read_to_string(file).with_context(unreadable)?).with_context(unreadable)
}

/// The same of the state inside a saved plan; `None` for any other file.
pub fn read_from_plan(file: &Path) -> Option<Vec<Value>> {
    let mut archive = zip::ZipArchive::new(fs::File::open(file).ok()?).ok()?;
    resources(&std::io::read_to_string(archive.by_name("tfstate").ok()?).ok()?).ok()
}

/// The same of a state's text, which is empty before the first apply.
pub fn resources(state: &str) -> Result<Vec<Value>> {
    if state.trim().is_empty() {
        return Ok(Vec::new());
    }
    match serde_json::from_str::<Value>(state)?.get_mut("resources").map(Value::take) {
        Some(Value::Array(resources)) => Ok(resources),
        _ => bail!("it is encrypted or in an unknown format"),
    }
}

/// The backend of the last `init`, with the settings that came from `-backend-config`.
fn initialised_backend(data_dir: &Path) -> Result<Option<Backend>> {
    let file = data_dir.join("terraform.tfstate");
    if !file.is_file() {
        return Ok(None);
    }
    let unreadable = || format!("{} cannot be read", file.display());
    let saved: Value = serde_json::from_slice(&fs::read(&file).with_context(unreadable)?).with_context(unreadable)?;
    let setting = |name: &str| saved["backend"]["config"][name].as_str().map(String::from);
    Ok(saved["backend"]["type"].as_str().map(|kind| Backend {
        kind: kind.to_owned(),
        place: file.display().to_string(),
        path: setting("path"),
        workspace_dir: setting("workspace_dir"),
    }))
}

/// What a folder holds; nothing if there is no such folder.
pub fn children(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
