//! The unmodified Azure CLI and Python SDK, under `vmss run`.

mod alerts;
mod metrics;

use std::fs;

use serde_json::{Value, json};
use vmss_emulator::{Emulator, Options, SUBSCRIPTION_ID, SetFacts, World, digest};

use crate::harness::{Output, Workspace, peers};

/// A state directory with the scale set `web` in the group `test`, and a user who has an Azure CLI profile.
struct Rehearsal(Workspace);

impl Rehearsal {
    fn new() -> Rehearsal {
        let rehearsal = Rehearsal(Workspace::new());
        let group = format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/test");
        let network = format!("{group}/providers/Microsoft.Network/virtualNetworks/test");
        let set = format!("{group}/providers/Microsoft.Compute/virtualMachineScaleSets/web");
        let model = include_str!("scale_set.json").replace("SUBNET", &format!("{network}/subnets/test"));
        let subnets = json!([{"name": "test", "properties": {"addressPrefix": "10.0.0.0/24"}}]);
        rehearsal.inspect(|world| {
            for (id, body) in [
                (group, json!({"location": "westeurope"})),
                (network, json!({"location": "westeurope", "properties": {"subnets": subnets}})),
                (set, serde_json::from_str(&model).unwrap()),
            ] {
                let response = world.arm("PUT", &id, body);
                assert_eq!(response.status, 201, "{}", response.document());
                world.settle();
            }
        });
        rehearsal.0.write("scale_set.json", &model);
        rehearsal.0.write("scenario.toml", "");
        rehearsal.0.write("../home/.azure/azureProfile.json", "mine");
        rehearsal
    }

    /// Opens the state between runs.
    #[tokio::main(flavor = "current_thread")]
    async fn inspect<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let options = Options { state_dir: Some(self.0.dir().join("azure")), ..Options::default() };
        let emulator = Emulator::start(options).await.unwrap();
        let result = emulator.with_world(work);
        emulator.shutdown().await;
        result
    }

    fn web(&self) -> SetFacts {
        self.inspect(|world| world.scale_set("web")).unwrap()
    }

    fn run(&self, command: &[&str]) -> Output {
        self.0.vmss(&[&["run", "--state", "azure", "--scenario", "scenario.toml", "--"], command].concat())
    }
}

#[test]
fn the_azure_cli_manages_a_scale_set_and_the_users_profile_is_untouched() {
    let Some(program) = peers::azure_cli() else { return };
    let rehearsal = Rehearsal::new();
    let az =
        |words: &str| rehearsal.run(&[vec![program.to_str().unwrap(), "vmss"], words.split(' ').collect()].concat());
    let web = |words: &str| az(&format!("{words} --resource-group test --name web"));
    let current = || rehearsal.web().instances.iter().map(|instance| instance.latest_model).collect::<Vec<_>>();

    assert_eq!(az("list --query [].name").json(), json!(["web"]));
    assert_eq!(web("show --query sku.capacity").json(), 2);
    assert_eq!(web("scale --new-capacity 3 --query sku.capacity").json(), 3);

    // This is a PUT with neither the image nor the password.
    let before = rehearsal.web();
    web("update --vm-sku Standard_D4s_v5").ok();
    let after = rehearsal.web();
    assert_eq!((after.size.as_str(), after.image), ("Standard_D4s_v5", before.image));
    assert_eq!(after.secrets.admin_password, Some(digest("Correct-horse-7")));
    assert_eq!(current(), [false; 3]);

    web("update-instances --instance-ids 1").ok();
    assert_eq!(web("list-instances --query [].latestModelApplied").json(), json!([false, true, false]));
    web("update-instances --instance-ids *").ok();
    assert_eq!(current(), [true; 3]);

    web("reimage --instance-ids 2").ok();
    assert_eq!(rehearsal.web().instances.iter().map(|instance| instance.reimages).collect::<Vec<_>>(), [0, 0, 1]);

    rehearsal.0.write("scenario.toml", "latest_image_version = \"2.0.0\"");
    web("rolling-upgrade start").ok();
    let latest = web("rolling-upgrade get-latest --query [runningStatus.code,progress.successfulInstanceCount]");
    assert_eq!(latest.json(), json!(["Completed", 3]));
    assert!(rehearsal.web().instances.iter().all(|instance| instance.image_version.as_deref() == Some("2.0.0")));
    web("rolling-upgrade cancel").failed().says("OperationNotAllowed");

    assert_eq!(rehearsal.0.read("../home/.azure/azureProfile.json"), "mine");
    assert_eq!(fs::read_dir(rehearsal.0.home().join(".azure")).unwrap().count(), 1);
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn the_azure_cli_reads_quota_sizes_and_images() {
    let Some(program) = peers::azure_cli() else { return };
    let rehearsal = Rehearsal::new();
    rehearsal.0.write("scenario.toml", "quota_cores = 10\nlatest_image_version = '24.4.1'");
    let az = |words: &str| {
        let command =
            [vec![program.to_str().unwrap(), "vm"], words.split(' ').collect(), vec!["--location", "westeurope"]];
        rehearsal.run(&command.concat()).json()
    };
    assert_eq!(az("list-usage --query [?name.value=='cores'].[currentValue,limit]"), json!([["4", "10"]]));
    let generations = "list-skus --size Standard_D2s_v6 --query [].capabilities[?name=='HyperVGenerations'].value";
    assert_eq!(az(generations), json!([["V2"]]));
    let image = az("image show --urn Canonical:ubuntu-24_04-lts:server-arm64:latest --query [name,architecture]");
    assert_eq!(image, json!(["24.4.1", "Arm64"]));
}

#[test]
fn the_python_sdk_takes_a_scale_set_through_its_life() {
    let Some(python) = peers::python() else { return };
    let rehearsal = Rehearsal::new();
    rehearsal.0.write("sdk.py", include_str!("sdk.py"));
    let expected = json!({
        "created": "Succeeded", "password": Value::Null, "listed": ["sdk", "web"], "size": "Standard_D4s_v5",
        "after_update": [false, false], "after_upgrade": [true, false], "health": "HealthState/healthy",
        "rollout": "Completed", "after_delete": 404,
    });
    assert_eq!(rehearsal.run(&[python.to_str().unwrap(), "sdk.py"]).json(), expected);
}
