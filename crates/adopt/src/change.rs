//! The outcome of `adopt` or `undo`: new file contents, which can be shown or written all together.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Files can hold secrets, so these never leave the process.
    #[serde(skip)]
    pub changes: Vec<Change>,
    /// The resources and data sources that change provider, each with its place.
    pub moved: Vec<String>,
    /// What the user should know.
    pub notes: Vec<String>,
    /// What the user must put right before the changes may be written.
    pub blockers: Vec<String>,
}

#[derive(Debug)]
pub struct Change {
    pub path: PathBuf,
    /// `None` for a new file.
    pub before: Option<String>,
    /// `None` for a file to delete.
    pub after: Option<String>,
}

impl Plan {
    /// Writes every new text beside its file first, so that a full disk or a read-only folder changes none.
    pub fn write(&self) -> Result<()> {
        // A file that several modules share through a link is written once, and stays a link.
        let mut targets = BTreeMap::new();
        for change in &self.changes {
            let target = fs::canonicalize(&change.path).unwrap_or_else(|_| change.path.clone());
            if let Some(twin) = targets.insert(target, change)
                && twin.after != change.after
            {
                bail!(
                    "no file was changed: {} and {} are one file, and need different edits. Replace the link with a copy.",
                    twin.path.display(),
                    change.path.display()
                );
            }
        }
        let mut staged = Vec::new();
        for (target, change) in &targets {
            let new = change.after.as_deref().map(|text| stage(target, text));
            let cannot = || format!("no file was changed: cannot write {}", change.path.display());
            staged.push((target, new.transpose().with_context(cannot)?));
        }
        for (target, new) in staged {
            match new {
                Some(new) => new.persist(target).map(drop).map_err(|e| e.error),
                None => fs::remove_file(target),
            }
            .with_context(|| format!("cannot replace {}", target.display()))?;
        }
        Ok(())
    }
}

fn stage(target: &Path, text: &str) -> std::io::Result<NamedTempFile> {
    let dir = target.parent().unwrap_or(Path::new("."));
    let create = |path: &Path| fs::File::create_new(path);
    let mut new = tempfile::Builder::new().make_in(dir, create)?;
    if let Ok(old) = fs::metadata(target) {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    Ok(new)
}
