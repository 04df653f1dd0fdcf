//! Adoption and undo on real folders. What Terraform makes of the results is tested end to end in `vmss`.

mod adopting;
mod leaving;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::TempDir;
use vmss_adopt::{Catalog, Configuration, Machines, Plan, Root};

const BEFORE: &str = include_str!("fixtures/before.tf");
const AFTER: &str = include_str!("fixtures/after.tf");
const SET: &str = "resource \"azurerm_linux_virtual_machine_scale_set\" \"web\" {\n  instances = 1\n}\n";

fn catalog() -> Catalog {
    let ours = ["rollout", "network_interface.ip_forwarding_enabled"].map(String::from);
    let resources = [
        "azurerm_linux_virtual_machine_scale_set",
        "azurerm_orchestrated_virtual_machine_scale_set",
        "azurerm_linux_virtual_machine",
    ];
    Catalog {
        resources: resources.map(|r| (r.to_owned(), ours.to_vec())).into(),
        data_sources: ["azurerm_virtual_machine_scale_set".to_owned()].into(),
    }
}

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn load(&self) -> anyhow::Result<Configuration> {
        Configuration::load(self.0.path(), &self.0.path().join(".terraform"), Root::Own)
    }

    fn adoption(&self) -> anyhow::Result<Plan> {
        vmss_adopt::adopt(&self.load()?, &catalog(), Machines::InScaleSets)
    }

    fn undoing(&self) -> Plan {
        vmss_adopt::undo(&self.load().unwrap(), &catalog())
    }

    /// Adopts and returns every file; checks that a second run does nothing and that undo restores each byte.
    fn round_trip(&self) -> BTreeMap<String, String> {
        let original = self.files();
        let plan = self.adoption().unwrap();
        assert_eq!(plan.blockers, [""; 0]);
        plan.write().unwrap();
        let adopted = self.files();
        let again = self.adoption().unwrap();
        assert!(again.changes.is_empty() && again.notes.is_empty(), "{again:#?}");
        let undo = self.undoing();
        assert_eq!(undo.blockers, [""; 0]);
        undo.write().unwrap();
        assert_eq!(self.files(), original);
        adopted
    }

    fn files(&self) -> BTreeMap<String, String> {
        fn walk(dir: &Path, prefix: &str, all: &mut BTreeMap<String, String>) {
            for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
                let name = format!("{prefix}{}", entry.file_name().display());
                if entry.path().is_dir() {
                    walk(&entry.path(), &format!("{name}/"), all);
                } else {
                    all.insert(name, fs::read_to_string(entry.path()).unwrap());
                }
            }
        }
        let mut all = BTreeMap::new();
        walk(self.0.path(), "", &mut all);
        all
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
