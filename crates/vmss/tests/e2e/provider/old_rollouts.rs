//! A rollout that a released provider left at any stage can be finished, reverted or rolled back by this one.
//!
//! Each release has one state file, with a Uniform and a Flexible set at every [`Stage`], and the database of the
//! emulator in which they live. Never regenerate one. To add a release's, list it in [`RELEASES`], and name the
//! folder that has its two programs:
//!
//! ```sh
//! VMSS_RELEASED=/path/to/folder cargo test -p vmss --test e2e -- --ignored keep_the_rollouts
//! ```

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use vmss_emulator::{Health, InstanceFacts, Options, Scenario, digest};

use self::Stage::{Halted, HaltedRolling, Held, Killed, Settled, Surging};
use super::configuration::{BAD_IMAGE, FLEX, FLEX_GETS_CUSTOM_DATA, LINUX, set};
use super::old_states::fixtures;
use super::old_states::keeping::DATABASE;
use crate::harness::{Cli, Lab};

const RELEASES: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];
const OLD_DATA: &str = "b2xk";
const NEW_DATA: &str = "bmV3";

/// Where the release left a set, whose five instances had all been healthy on image 1.0.0 and the old custom data.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Settled,
    /// Two instances have image 2.0.0, and the rest wait for approval.
    Held,
    /// Image 6.6.6 failed the gate.
    Halted,
    /// The same in Rolling mode, where 0.1.0 left the rollout to Azure and 0.2.0 left the set in Manual mode.
    HaltedRolling,
    /// Ctrl-C came while two extra instances stood in for the first ones to get image 2.0.0.
    Surging,
    /// New custom data was killed at its third reimage, and then a refresh was saved. State has the old custom data.
    Killed,
}

#[test]
fn only_unfinished_rollouts_are_planned_and_every_rollout_can_be_finished() {
    with_each_release(|lab, sets| {
        let plan = lab.plan();
        plan.exited(2).says("0 to add").says("0 to destroy");
        for set in sets {
            let planned = format!("{} will be updated", set.address());
            match set.stage {
                Settled | Held => plan.never_says(&planned),
                Halted | HaltedRolling | Surging | Killed => plan.says(&planned),
            };
            match set.stage {
                Settled => set.edit(lab, "1.0.0", "2.0.0"),
                Held => set.edit(lab, "hold_at_percent = 40", "hold_at_percent = 100"),
                Halted | HaltedRolling => set.edit(lab, "6.6.6", "2.0.0"),
                Surging | Killed => {}
            }
        }
        lab.apply();
        for set in sets {
            match set.stage {
                Killed => set.expect_on(lab, "1.0.0", NEW_DATA),
                _ => set.expect_on(lab, "2.0.0", OLD_DATA),
            }
            if let Settled | Held | Surging = set.stage {
                let reimages = lab.each(&set.name, |instance| instance.reimages);
                assert!(reimages.iter().all(|count| *count <= 1), "{} lost a disk twice: {reimages:?}", set.name);
            }
        }
        lab.expect_empty_plan();
    });
}

#[test]
fn a_revert_takes_back_the_instances_that_got_the_change() {
    with_each_release(|lab, sets| {
        sets.iter().for_each(|set| set.declare(lab));
        let untouched = |set: &Set| {
            let instances = lab.scale_set(&set.name).instances;
            instances.iter().filter(|instance| instance.reimages == 0 && instance.image.ends_with("1.0.0")).count()
        };
        let before: Vec<_> = sets.iter().map(untouched).collect();
        lab.apply();
        for (set, before) in sets.iter().zip(before) {
            set.expect_on(lab, "1.0.0", OLD_DATA);
            // Azure does not show who got the killed apply's custom data, so there every instance may be reimaged.
            assert!(set.stage == Killed || untouched(set) == before, "{:#?}", lab.scale_set(&set.name));
        }
        lab.expect_empty_plan();
    });
}

#[test]
fn a_bad_change_is_rolled_back_to_the_model_that_the_release_proved() {
    with_each_release(|lab, sets| {
        for set in sets {
            match set.stage {
                Settled | Killed => set.edit(lab, "1.0.0", "6.6.6"),
                Held | Surging => set.edit(lab, "2.0.0", "6.6.6"),
                Halted | HaltedRolling => set.edit(lab, "\"Halt\"", "\"RollBack\""),
            }
        }
        let output = lab.try_apply();
        assert_eq!(output.failed().stderr.matches("and was rolled back").count(), sets.len(), "{}", output.stderr);
        sets.iter().for_each(|set| set.expect_on(lab, "1.0.0", OLD_DATA));
    });
}

/// Opens each release's fixture, with the configuration that the release was last given.
fn with_each_release(check: impl Fn(&Lab, &[Set])) {
    for release in RELEASES {
        println!("The fixture of {release}");
        let directory = TempDir::new().unwrap();
        fs::copy(fixture(release, "redb"), directory.path().join(DATABASE)).unwrap();
        // The database has no scenario. Without one from the start, the bad image would be healthy for a while.
        let scenario = Scenario::from_toml(&format!("{FLEX_GETS_CUSTOM_DATA}{BAD_IMAGE}")).unwrap();
        let options = Options { state_dir: Some(directory.path().into()), scenario, ..Options::default() };
        let Some(lab) = Lab::with_options(Cli::Terraform, options) else { return };
        lab.write("terraform.tfstate", &fs::read_to_string(fixture(release, "tfstate")).unwrap());
        let sets = sets_of(release);
        for set in &sets {
            set.declare(&lab);
            set.change(&lab);
            set.expect_at_its_stage(&lab);
        }
        check(&lab, &sets);
    }
}

fn fixture(release: &str, extension: &str) -> PathBuf {
    fixtures().join(format!("rollouts/{release}.{extension}"))
}

/// The fixtures describe these sets, so their names and configuration must not change.
fn sets_of(release: &str) -> Vec<Set> {
    let stages: &[Stage] = match release {
        // It had no holds or surges, and kept no doubt about secrets.
        "0.1.0" => &[Settled, Halted, HaltedRolling],
        _ => &[Settled, Held, Halted, HaltedRolling, Surging, Killed],
    };
    let is_kept_in_place = !["0.1.0", "0.2.0"].contains(&release);
    let both = |&stage| {
        let named =
            |(kind, prefix)| Set { kind, stage, is_kept_in_place, name: format!("{prefix}-{stage:?}").to_lowercase() };
        [(LINUX, "linux"), (FLEX, "flex")].map(named)
    };
    stages.iter().flat_map(both).collect()
}

struct Set {
    kind: &'static str,
    stage: Stage,
    name: String,
    /// Its block asks for the reimages that a Flexible set's custom data got by default until 0.3.0.
    is_kept_in_place: bool,
}

impl Set {
    fn address(&self) -> String {
        format!("{}.{}", self.kind, self.name)
    }

    fn mode(&self) -> &'static str {
        if self.stage == HaltedRolling { "Rolling" } else { "Manual" }
    }

    /// Writes the configuration with which the set was created.
    fn declare(&self, lab: &Lab) {
        let rollout = match self.stage {
            Killed if self.is_kept_in_place => "on_failure = \"RollBack\"\nmethod = \"InPlace\"",
            Settled | Killed => "on_failure = \"RollBack\"",
            Held => "on_failure = \"RollBack\"\nhold_at_percent = 40",
            Halted | HaltedRolling => "on_failure = \"Halt\"\ncanary_instances = 1",
            Surging => "on_failure = \"RollBack\"\nsurge_percent = 40",
        };
        lab.write(format!("{}.tf", self.name), &set(self.kind, &self.name, self.mode()));
        self.edit(lab, "# more", &format!("rollout {{\n{rollout}\n}}"));
        self.edit(lab, "# os", &format!("custom_data = {OLD_DATA:?}"));
    }

    /// Edits in the change that the release was rolling out.
    fn change(&self, lab: &Lab) {
        match self.stage {
            Settled => {}
            Held | Surging => self.edit(lab, "1.0.0", "2.0.0"),
            Halted | HaltedRolling => self.edit(lab, "1.0.0", "6.6.6"),
            Killed => self.edit(lab, OLD_DATA, NEW_DATA),
        }
    }

    #[track_caller]
    fn edit(&self, lab: &Lab, from: &str, to: &str) {
        lab.edit(&format!("{}.tf", self.name), from, to);
    }

    fn expect_at_its_stage(&self, lab: &Lab) {
        let facts = lab.scale_set(&self.name);
        let count = |is: fn(&InstanceFacts) -> bool| facts.instances.iter().filter(|instance| is(instance)).count();
        let changed = count(|it| !it.image.ends_with("1.0.0") || it.secrets.custom_data != Some(digest(OLD_DATA)));
        let healthy = count(|it| it.health == Some(Health::Healthy));
        let expected = match self.stage {
            Settled => (0, 5, 5),
            Held => (2, 5, 5),
            Halted | HaltedRolling => (1, 4, 5),
            Surging => (3, 7, 7),
            Killed => (3, 5, 5),
        };
        assert_eq!((changed, healthy, facts.instances.len()), expected, "{facts:#?}");
    }

    /// The set has its own mode and five healthy instances, and both it and they have this image and custom data.
    #[track_caller]
    fn expect_on(&self, lab: &Lab, version: &str, custom_data: &str) {
        lab.expect_healthy_on(&self.name, version);
        let facts = lab.scale_set(&self.name);
        assert_eq!((facts.capacity, facts.instances.len(), &*facts.mode), (5, 5, self.mode()), "{facts:#?}");
        let mut secrets = facts.instances.iter().map(|instance| &instance.secrets).chain([&facts.secrets]);
        assert!(secrets.all(|held| held.custom_data == Some(digest(custom_data))), "{facts:#?}");
    }
}

/// Writes a fixture. It needs Ctrl-C, which the tests can send only on Unix.
#[cfg(unix)]
mod writer {
    use super::*;
    use crate::harness::wait_until;
    use crate::provider::old_states::keeping::copy_without_identity;
    use crate::provider::old_states::lab_in;

    /// 0.1.0 works only on an Azure like its own emulator, which said more of Flexible sets and whose health did not lag.
    const AZURE_OF_0_1_0: &str = "full_views_in_vm_lists = true\nflex_reports_latest_model = true\n\
                                  flex_upgrade_status = \"answered\"\nstale_health = 0\n";

    #[test]
    #[ignore = "adds a fixture to the source tree, once for each release"]
    fn keep_the_rollouts_of_a_release() {
        let Some(folder) = std::env::var_os("VMSS_RELEASED").map(PathBuf::from) else {
            return println!("VMSS_RELEASED does not name the folder of a release's programs, so nothing is kept");
        };
        let directory = TempDir::new().unwrap();
        let Some(lab) = lab_in(directory.path()) else { return };
        let version = lab.run(folder.join("vmss"), &["--version"]);
        let release = version.ok().stdout.split_whitespace().nth(1).unwrap();
        let (state, database) = (fixture(release, "tfstate"), fixture(release, "redb"));
        assert!(!state.exists() && !database.exists(), "the rollouts of {release} are already kept");

        lab.use_provider_in(&folder);
        let unknowns = if release == "0.1.0" { AZURE_OF_0_1_0 } else { "" };
        let scenario = format!("{FLEX_GETS_CUSTOM_DATA}{unknowns}{BAD_IMAGE}");
        lab.scenario(&scenario);
        let sets = sets_of(release);
        sets.iter().for_each(|set| set.declare(&lab));
        lab.apply();
        // One at a time, so that no later command refreshes what an earlier one saved.
        for set in &sets {
            set.change(&lab);
            bring_to_its_stage(&lab, set, &scenario);
            lab.calm_with(&scenario);
            set.expect_at_its_stage(&lab);
        }

        fs::create_dir_all(state.parent().unwrap()).unwrap();
        fs::write(&state, lab.read("terraform.tfstate")).unwrap();
        lab.shut_down();
        copy_without_identity(&directory.path().join(DATABASE), &database);
    }

    fn bring_to_its_stage(lab: &Lab, set: &Set, scenario: &str) {
        let target = format!("-target={}", set.address());
        let apply = ["apply", "-auto-approve", &target];
        let apply_until = |action: &str, skip: usize| {
            let fault = format!("[[fault]]\npath_contains = {action:?}\nskip = {skip}\ntimes = 1\nstop_clock = true");
            lab.scenario(&format!("{scenario}{fault}"));
            let mut running = lab.spawn(&apply);
            wait_until("the emulator holds the apply", || {
                assert!(!running.has_ended(), "{}", running.stdout());
                lab.emulator.with_world(|world| world.is_held())
            });
            running
        };
        match set.stage {
            Settled => {}
            Held => _ = lab.tf(&apply).ok(),
            Halted | HaltedRolling => _ = lab.tf(&apply).failed().says("unhealthy"),
            Surging => {
                let running = apply_until("/manualupgrade", 0);
                running.interrupt();
                running.wait().failed().says("was interrupted");
            }
            Killed => {
                apply_until("/reimage", 2).kill();
                lab.calm_with(scenario);
                lab.tf(&["apply", "-refresh-only", "-auto-approve", &target]).ok();
            }
        }
    }
}
