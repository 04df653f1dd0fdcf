//! The manual's page on releases and its runbook, as they are written, under the real CLIs.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use vmss_emulator::{EventKind, Time};

use super::configuration::{BAD_IMAGE, FLEX, LINUX, set};
use crate::harness::{Cli, Lab, Output, peers};

const WAVES: [&str; 3] = ["canary", "eu", "us"];

/// The blocks of a page of the manual that are in this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(peers::repository().join("docs").join(page)).unwrap();
    let of_language = |block: &str| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned());
    text.split("```").skip(1).step_by(2).filter_map(of_language).collect()
}

fn names(wave: &str, count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("web-{wave}-{number}")).collect()
}

/// Under the manual's policies, with this many sets of two instances in each wave. Every other set is Flexible, and has
/// the provider `flex_provider`.
pub fn declare(lab: &Lab, counts: [usize; 3], flex_provider: &str) {
    let all: Vec<String> = WAVES.into_iter().zip(counts).flat_map(|(wave, count)| names(wave, count)).collect();
    let resource = |kind: &str, provider: &str, first: usize| {
        let own = Vec::from_iter(all.iter().skip(first).step_by(2));
        set(kind, "web", "Manual")
            .replace("= vmss", &format!("= {provider}\nfor_each = toset({own:?})"))
            .replace("name                = \"web\"", "name = each.key")
            .replace("= 5", "= 2")
            .replace("\"1.0.0\"", "var.release")
    };
    let policies = blocks("releases.md", "hcl").remove(0);
    let alias = policies.replace("features {}", "alias = \"other\"\nfeatures {}");
    let variable = "variable \"release\" {\ndefault = \"1.0.0\"\n}\n".to_owned();
    let aliased = if flex_provider == "vmss" { String::new() } else { alias };
    lab.write(
        "main.tf",
        &[variable, policies, aliased, resource(LINUX, "vmss", 0), resource(FLEX, flex_provider, 1)].concat(),
    );
}

pub fn all_run(lab: &Lab, version: &str) -> bool {
    let sets = lab.emulator.with_world(|world| world.scale_sets());
    sets.iter().all(|set| set.instances.len() == 2 && lab.running(&set.name, version) == 2)
}

fn ship(lab: &Lab, version: &str, parallelism: usize) -> Output {
    lab.tf(&["apply", "-auto-approve", &format!("-var=release={version}"), &format!("-parallelism={parallelism}")])
}

/// When each wave was first and last written, since the event `first`.
fn spans(lab: &Lab, first: u64) -> BTreeMap<&'static str, (Time, Time)> {
    let mut spans = BTreeMap::new();
    for event in lab.emulator.events_since(first) {
        let EventKind::Request(request) = event.kind else { continue };
        let wave = WAVES.into_iter().find(|wave| request.path.contains(&format!("/web-{wave}-")));
        if let Some(wave) = wave.filter(|_| request.method != "GET") {
            spans.entry(wave).or_insert((event.time, event.time)).1 = event.time;
        }
    }
    spans
}

fn thirty_sets_go_in_three_waves(cli: Cli, parallelism: usize, flex_provider: &str) {
    let Some(lab) = Lab::new(cli) else { return };
    declare(&lab, [4, 10, 16], flex_provider);
    lab.scenario("[timing]\ninstant = true");
    ship(&lab, "1.0.0", parallelism).ok().says("30 added");

    lab.scenario(BAD_IMAGE);
    let harmed = || lab.emulator.with_world(|world| world.scale_sets()).iter().map(|it| lab.touched(&it.name)).sum();
    ship(&lab, "6.6.6", parallelism).failed().says("was rolled back").says("Nothing was changed.");
    assert_eq!((harmed(), all_run(&lab, "1.0.0")), (1, true));

    let first = lab.emulator.with_world(|world| world.last_event());
    let allowed = if parallelism >= 30 { 1 } else { WAVES.len() };
    let is_green = |_| {
        let output = ship(&lab, "2.0.0", parallelism);
        output.contains("Apply complete") || output.failed().says("-parallelism=30").contains("Apply complete")
    };
    assert!((0..allowed).any(is_green) && all_run(&lab, "2.0.0"));
    let spans = spans(&lab, first);
    // A set's end is recorded by its last write, a moment after the time that the bake counts from.
    assert!(spans["eu"].0.since(spans["canary"].1).as_secs() > 3590 && spans["us"].0 >= spans["eu"].1, "{spans:?}");
    lab.tf(&["plan", "-detailed-exitcode", "-var=release=2.0.0"]).ok();
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn thirty_sets_under_terraform_and_two_aliases() {
    thirty_sets_go_in_three_waves(Cli::Terraform, 10, "vmss.other");
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn thirty_sets_under_both_clis_at_any_parallelism() {
    for cli in Cli::BOTH {
        for (parallelism, flex_provider) in [(10, "vmss"), (1, "vmss"), (30, "vmss.other")] {
            thirty_sets_go_in_three_waves(cli, parallelism, flex_provider);
        }
    }
}

#[test]
fn watch_shows_waiting_sets_and_soaks_and_each_rollout_leaves_a_report() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    declare(&lab, [1, 1, 1], "vmss");
    lab.apply();
    let mut watch = lab.vmss_command(&["watch", "--", lab.cli.to_str().unwrap(), "apply", "-auto-approve"]);
    watch.envs(lab.emulator.environment()).env("TF_VAR_release", "2.0.0").env("VMSS_REPORT_DIR", "reports");
    let output = crate::harness::Running::start(&mut watch).wait();
    output.ok().says("web-canary-1 to bake, until").says("with 1 healthy and");

    let files = fs::read_dir(lab.dir().join("reports")).unwrap().map(|file| file.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|kind| kind == "json"));
    let reports: Vec<Value> = files.map(|file| serde_json::from_slice(&fs::read(file).unwrap()).unwrap()).collect();
    assert_eq!(reports.len(), 3);
    let manual = fs::read_to_string(peers::repository().join("docs/releases.md")).unwrap();
    for report in reports {
        assert_eq!((report["ending"].as_str(), report["release"].as_str()), (Some("finished"), Some("2.0.0")));
        report.as_object().unwrap().keys().for_each(|name| assert!(manual.contains(&format!("`{name}`")), "{name}"));
    }
}
