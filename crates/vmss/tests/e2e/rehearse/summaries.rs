//! The first table, and how long a report gets.

use serde_json::{Value, json};

use super::PLAN;
use crate::harness::{Cli, Lab};
use crate::provider::configuration::{FLEX, GATED, LINUX, extension, set};

/// The table's line for a set, with its cells between bars.
fn line_of(report: &str, name: &str) -> String {
    let line = report.lines().find(|line| line.starts_with(&format!("{name} "))).unwrap_or_else(|| panic!("{report}"));
    line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(" | ")
}

#[test]
fn six_sets_fit_a_screen_and_two_hundred_a_comment() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let sets = set(LINUX, "web", "Manual").replace("# more", &format!("count = 6\n{GATED}"));
    lab.write(
        "main.tf",
        &sets
            .replace("= \"web\"\n  resource", "= \"web-${count.index}\"\n  resource")
            .replace("= 5", "= count.index < 4 ? 5 : 2"),
    );
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    lab.save_plan();
    let text = lab.rehearse(&[]).ok().stdout.clone();
    assert!(text.starts_with("Set ") && text.lines().count() <= 42, "{text}");
    assert_eq!(
        line_of(&text, "web[0]"),
        "web[0] | image 1.0.0 to 2.0.0 | 5 of 5 | 18m | 1 down, rolled back | 5m15s | within budget"
    );
    assert_eq!(line_of(&text, "web[3]"), "web[3] | the same");
    assert_eq!(lab.rehearse(&["--details"]).stdout.matches("that fare alike").count(), 2);
    let markdown = lab.rehearse(&["--format", "markdown"]).stdout;
    let unfolded = markdown.split("<details>").next().unwrap();
    assert!(unfolded.lines().count() <= 10 && markdown.matches("<details>").count() == 2, "{markdown}");

    // No two of these fare alike, because each is given another image.
    let mut plan: Value = serde_json::from_str(&lab.tf(&["show", "-json", PLAN]).ok().stdout).unwrap();
    let other = |index: usize| {
        let mut change = plan["resource_changes"][5].clone();
        change["address"] = json!(format!("module.storefront[\"north-europe-{index}\"].{LINUX}.application"));
        change["change"]["after"]["source_image_reference"][0]["version"] = json!(format!("2.0.{index}"));
        for side in ["before", "after"] {
            change["change"][side]["id"] = json!(lab.network.scale_set_id(&format!("web-{index}")));
            change["change"][side]["instances"] = json!(0);
        }
        change
    };
    plan["resource_changes"] = (0..200).map(other).collect();
    lab.write("plan.json", &plan.to_string());
    let markdown = lab.rehearse_file("plan.json", &["--format", "markdown"]).ok().stdout.clone();
    assert!(markdown.chars().count() < 65_536 && markdown.contains("has no room for"), "{}", markdown.len());
    assert_eq!(markdown.split("<details>").next().unwrap().matches("north-europe").count(), 200);
}

#[test]
fn what_reaches_no_instance_and_a_scale_in_are_named_as_such() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let files = [("idle.tf", FLEX, "idle"), ("shrinks.tf", LINUX, "shrinks"), ("tagged.tf", LINUX, "tagged")];
    files.iter().for_each(|(file, kind, name)| lab.write(file, &set(kind, name, "Manual")));
    lab.apply();
    lab.edit("idle.tf", "1.0.0", "2.0.0");
    lab.edit("shrinks.tf", "= 5", "= 2");
    lab.edit("tagged.tf", "# more", "tags = { team = \"shop\" }");
    lab.save_plan();
    let text = lab.rehearse(&[]);
    text.ok().says("1 of 3 changes reaches no instance. 1 of 3 changes is a scale-in.").never_says("within budget");
    for (name, change, verdict) in [
        ("idle", "image 1.0.0 to 2.0.0", "reaches no instance"),
        ("shrinks", "5 to 2 instances", "scale-in"),
        ("tagged", "tags", "moves no instance"),
    ] {
        let line = line_of(&text.stdout, name);
        assert!(line.starts_with(&format!("{name} | {change} | 0 of 5")) && line.ends_with(verdict), "{line}");
    }
}

#[test]
fn an_extension_is_called_by_the_name_that_its_plan_shows() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let script = "extension {\nname = \"setup\"\npublisher = \"Contoso\"\ntype = \"Script\"\ntype_handler_version = \"1.0\"\n\
        protected_settings = sensitive(jsonencode({ token = \"hunter2-first\" }))\n}";
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(&format!("{script}\n{GATED}"));
    lab.apply();
    lab.change("hunter2-first", "hunter2-second");
    lab.save_plan();
    lab.rehearse(&[]).ok().says("extension[\"setup\"].protected_settings").never_says("hunter2");
}

#[test]
fn changes_to_one_set_are_said_to_take_as_long_as_all_of_them() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "web", "Manual")]);
    let agent = |name| extension(name, &format!("{LINUX}.web"));
    let agents = (agent("one") + &agent("two")).replace("# extension", &format!("settings = \"{{}}\"\n{GATED}"));
    lab.write("agents.tf", &agents);
    lab.apply();
    lab.write("agents.tf", &agents.replace("\"{}\"", "jsonencode({ version = 2 })"));
    lab.save_plan();
    let text = lab.rehearse(&[]).ok().stdout.replace('\n', " ");
    let said = text.split_once("so 2 of these take ").and_then(|(_, rest)| rest.split_once("m in all"));
    let minutes: u64 = said.unwrap_or_else(|| panic!("{text}")).0.parse().unwrap();

    let began = lab.emulator.with_world(|world| world.now());
    lab.apply();
    let taken = lab.emulator.with_world(|world| world.now()).since(began).as_secs() / 60;
    assert!(taken.abs_diff(minutes) <= minutes / 4, "it took {taken} minutes, and not {minutes}");
}

#[test]
fn sick_instances_that_a_scale_out_adds_are_down() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "web", "Manual")]);
    lab.apply();
    lab.change("= 5", "= 12");
    lab.change("1.0.0", "2.0.0");
    lab.save_plan();
    let report = lab.report();
    let down = |scene| super::row(super::change(&report, "web"), scene)["most_down"].clone();
    assert_eq!(json!([down("good"), down("never_healthy"), down("dies_late")]), json!([0, 7, 7]));
    assert_eq!(report["verdict"], "over_budget");
    assert!(!lab.rehearse(&[]).stdout.contains("reaches no instance"));
}

#[test]
fn a_set_that_would_give_up_on_a_bake_fails_even_if_the_change_is_good() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    crate::provider::releases::declare(&lab, [1, 1, 1], "vmss");
    lab.change("PT1H", "PT8H");
    lab.apply();
    lab.tf(&["plan", &format!("-out={PLAN}"), "-var=release=2.0.0"]).ok();
    lab.rehearse(&[]).says("2 of 3 changes would fail even if they are good").says("for 1 set in 1 wave");
    lab.tf(&["apply", PLAN]).failed();
    let sets = lab.emulator.with_world(|world| world.scale_sets());
    assert_eq!(sets.iter().filter(|set| lab.running(&set.name, "2.0.0") > 0).count(), 1);
}

#[test]
fn nothing_that_the_rehearsal_made_up_is_told_as_part_of_the_change() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "web", "Manual")]);
    lab.add(GATED);
    lab.apply();
    lab.write("version.tf", "resource \"terraform_data\" \"version\" {\ninput = \"2.0.0\"\n}");
    lab.change("\"1.0.0\"", "terraform_data.version.output");
    lab.save_plan();
    lab.rehearse(&[]).says("from 1.0.0 to (known after apply)");

    lab.change("terraform_data.version.output", "\"2.0.0\"");
    lab.add("priority = \"Spot\"\neviction_policy = \"Delete\"");
    lab.save_plan();
    let report = lab.report();
    let ships = super::change(&report, "web")["ships"].as_str().unwrap();
    assert!(ships.starts_with("image 1.0.0 to 2.0.0") && !ships.contains("disk"), "{ships}");
}
