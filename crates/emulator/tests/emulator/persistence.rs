//! The state directory: kills, resumed rollouts and refusals.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;
use tempfile::TempDir;
use vmss_emulator::{Emulator, Health, Options, StartError, UpgradeState, World, digest};

use crate::azure::{furnish, id, scenario, uniform, web};
use crate::models::{PASSWORD, image, rolling, with};

pub async fn open(directory: &Path) -> Result<Emulator, StartError> {
    Emulator::start(Options {
        state_dir: Some(directory.into()),
        scenario: scenario("pace = 0\ntiming.spread = 0"),
        ..Options::default()
    })
    .await
}

/// Leaves `web` in the second of three batches.
fn begin_rollout(world: &mut World) {
    furnish(world);
    world.arm("PUT", &web(""), rolling(uniform(3), [20, 20, 20]));
    world.settle();
    world.arm("PATCH", &web(""), image("2.0.0"));
    world.advance(std::time::Duration::from_secs(90));
}

fn finish_rollout(world: &mut World) {
    assert_eq!(world.scale_set("web").unwrap().upgrade.unwrap().batches, 2);
    world.settle();
    let set = world.scale_set("web").unwrap();
    assert_eq!((set.upgrade.unwrap().state, set.provisioning_state.as_str()), (UpgradeState::Completed, "Succeeded"));
    assert_eq!(set.instances.iter().map(|instance| instance.reimages).collect::<Vec<_>>(), [1; 3]);
    assert_eq!(set.secrets.admin_password, Some(digest(PASSWORD)));
    assert_eq!(world.arm("DELETE", &crate::azure::subnet(), json!(null)).status, 400, "references are indexed again");
}

#[tokio::test]
async fn a_repairs_gap_and_a_lagging_report_go_on_after_a_restart() {
    let directory = TempDir::new().unwrap();
    let emulator = open(directory.path()).await.unwrap();
    let left = emulator.with_world(|world| {
        furnish(world);
        let model = with(uniform(1), "PROFILE.extensionProfile.extensions.0.properties.settings.numberOfProbes", 21);
        world.arm("PUT", &web(""), with(model, "properties.automaticRepairsPolicy.enabled", true));
        world.settle();
        world.break_instance("web", "0").unwrap();
        world.advance(std::time::Duration::from_secs(621));
        world.now()
    });
    emulator.shutdown().await;
    // The gap takes 224 s, the create 100 s, and the probes after the first 100 s more.
    for (seconds, expected) in [(223, None), (423, Some(Health::Unknown)), (424, Some(Health::Healthy))] {
        let emulator = open(directory.path()).await.unwrap();
        emulator.with_world(|world| world.advance_to(left + std::time::Duration::from_secs(seconds)));
        let instances = emulator.with_world(|world| world.scale_set("web").unwrap().instances);
        assert_eq!(instances.first().and_then(|instance| instance.health), expected);
        emulator.shutdown().await;
    }
}

/// The test runs itself as a child that writes for ever, and says each write that was acknowledged.
#[tokio::test]
async fn a_kill_loses_no_acknowledged_write_and_the_rollout_resumes() {
    const CHILD: &str = "VMSS_TEST_STATE_DIR";
    let widget = |number: &str| id(&format!("Example/widgets/{number}"));
    if let Some(directory) = std::env::var_os(CHILD) {
        let emulator = open(directory.as_ref()).await.unwrap();
        emulator.with_world(begin_rollout);
        for number in 0..100_000 {
            emulator.with_world(|world| world.arm("PUT", &widget(&number.to_string()), json!({})));
            println!("\nacknowledged {number}");
        }
        return;
    }
    for writes in [1, 7, 30] {
        let directory = TempDir::new().unwrap();
        let test = "persistence::a_kill_loses_no_acknowledged_write_and_the_rollout_resumes";
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut child = command
            .args([test, "--exact", "--nocapture"])
            .env(CHILD, directory.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut said = lines.filter_map(|line| line.strip_prefix("acknowledged ").map(String::from));
        let mut acknowledged: Vec<_> = said.by_ref().take(writes).collect();
        assert!(matches!(open(directory.path()).await, Err(StartError::InUse(_))));
        child.kill().unwrap();
        child.wait().unwrap();
        acknowledged.extend(said);
        let emulator = open(directory.path()).await.unwrap();
        assert!(acknowledged.len() >= writes && acknowledged.iter().all(|number| emulator.contains(&widget(number))));
        emulator.with_world(finish_rollout);
    }
}

#[tokio::test]
async fn a_restart_keeps_the_certificate_and_key_which_only_the_user_can_read() {
    let directory = TempDir::new().unwrap();
    let mut identities = Vec::new();
    for _ in 0..2 {
        let emulator = open(&directory.path().join("new/nested")).await.unwrap();
        let key = emulator.dashboard_url().split_once('#').unwrap().1.to_owned();
        identities.push((fs::read_to_string(emulator.ca_file()).unwrap(), key));
        emulator.shutdown().await;
    }
    assert_eq!(identities[0], identities[1]);
    assert!(!identities[0].0.contains("PRIVATE"));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&directory.path().join("new/nested/world.redb").metadata().unwrap())
            & 0o777,
        0o600
    );
}

#[tokio::test]
async fn a_restart_under_another_scenario_applies_it_and_keeps_what_came_of_it() {
    let directory = TempDir::new().unwrap();
    let mut versions = Vec::new();
    for (run, toml) in ["", "latest_image_version = '2.0.0'", ""].into_iter().enumerate() {
        let scenario = scenario(&format!("pace = 0\n{toml}"));
        let options = Options { state_dir: Some(directory.path().into()), scenario, ..Options::default() };
        let emulator = Emulator::start(options).await.unwrap();
        versions.push(emulator.with_world(|world| {
            if run == 0 {
                furnish(world);
                let automatic = "properties.upgradePolicy.automaticOSUpgradePolicy.enableAutomaticOSUpgrade";
                world.arm("PUT", &web(""), with(uniform(1), automatic, true));
                world.settle();
            }
            world.scale_set("web").unwrap().instances[0].image_version.clone().unwrap()
        }));
        emulator.shutdown().await;
    }
    assert_eq!(versions, ["1.0.0", "2.0.0", "2.0.0"]);
}

#[tokio::test]
async fn a_damaged_or_newer_file_is_refused_and_left_as_it_is() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("world.redb");
    let emulator = open(directory.path()).await.unwrap();
    emulator.with_world(begin_rollout);
    emulator.shutdown().await;
    let sound = fs::read(&file).unwrap();
    let mut flipped = sound.clone();
    for (start, _) in sound.windows(PASSWORD.len()).enumerate().filter(|(_, text)| *text == PASSWORD.as_bytes()) {
        flipped[start] ^= 1;
    }
    for damaged in [Vec::new(), b"not a database".to_vec(), sound[..sound.len() / 2].to_vec(), flipped] {
        fs::write(&file, &damaged).unwrap();
        let error = open(directory.path()).await.err();
        assert!(matches!(error, Some(StartError::Damaged { .. })), "{} bytes: {error:?}", damaged.len());
        assert!(fs::read(&file).unwrap() == damaged);
    }

    fs::write(&file, &sound).unwrap();
    let database = redb::Database::open(&file).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(redb::TableDefinition::<&str, &[u8]>::new("meta"))
        .unwrap()
        .insert("format", b"99".as_slice())
        .unwrap();
    transaction.commit().unwrap();
    drop(database);
    let newer = fs::read(&file).unwrap();
    assert!(matches!(open(directory.path()).await, Err(StartError::Newer { format: 99, .. })));
    assert!(fs::read(&file).unwrap() == newer);
}
