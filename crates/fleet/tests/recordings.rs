//! Real Azure's replies are understood. The recordings are not in this repository, and without them the test is
//! reported as ignored.

#[path = "fleet/canned.rs"]
mod canned;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use serde_json::{Value as Json, json};
use vmss_rollout::{ModelStatus, Provisioning, UpgradeStatus};

use canned::read;

fn main() -> ExitCode {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/recordings");
    let is_absent = !folder.is_dir();
    let trial = Trial::test("recorded_replies_are_understood", move || {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(check(&folder));
        Ok(())
    });
    libtest_mimic::run(&Arguments::from_args(), vec![trial.with_ignored_flag(is_absent)]).exit_code()
}

async fn check(folder: &Path) {
    let recorded = |file: &str, path: &str| {
        let exchanges: Vec<Json> = serde_json::from_slice(&std::fs::read(folder.join(file)).unwrap()).unwrap();
        let found = exchanges.iter().rfind(|each| each["path"].as_str().unwrap().contains(path));
        found.unwrap()["response_body"].clone()
    };
    let mut vm = recorded("uniform-linux-vm-views.json", "0?$expand=instanceView");
    vm["properties"]["instanceView"] = recorded("uniform-linux-vm-views.json", "0/instanceView");
    let fleet = read(&json!({}), json!({"value": [vm]})).await.0.unwrap();
    let instance = &fleet.instances[0];
    assert_eq!(
        (&*instance.id, instance.reported, instance.provisioning),
        ("0", ModelStatus::Current, Provisioning::Succeeded)
    );
    assert!(fleet.ailment(instance).is_none() && instance.provisioned.is_some() && instance.image.is_some());
    for (file, status) in [
        ("rolling-upgrade-cancelled.json", UpgradeStatus::Cancelled),
        ("rolling-os-upgrade-completed.json", UpgradeStatus::Completed),
    ] {
        let upgrade = read(&json!({}), recorded(file, "rollingUpgrades/latest")).await.1.unwrap();
        assert!(upgrade.status == status && !upgrade.start_time.is_empty());
    }
}
