//! Each row must agree with really applying the plan, by the real providers, under the same scenario.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use vmss_emulator::{EventKind, Health, World};

use super::{PLAN, change, row};
use crate::harness::{Cli, Lab, Output, wait_until};
use crate::provider::configuration::{BAD_IMAGE, FLEX, GATED, LINUX, extension, set};

const EVEN_TIMES: &str = "timing.spread = 0\n";
const NEVER_HEALTHY: &str = "[[unhealthy]]\nmodel_contains = '2.0.0'\n";

/// Terraform's state and the emulator, to come back to.
struct Moment {
    world: World,
    state: String,
}

impl Lab {
    fn moment(&self) -> Moment {
        self.emulator.with_world(|world| world.advance(Duration::from_secs(3600)));
        Moment { world: self.emulator.with_world(|world| world.clone()), state: self.read("terraform.tfstate") }
    }

    /// In a rehearsal every instance takes the median time, so it must in the apply that is compared with one.
    fn return_to(&self, moment: &Moment, scenario: &str) {
        self.emulator.with_world(|world| *world = moment.world.clone());
        self.write("terraform.tfstate", &moment.state);
        self.scenario(&format!("{EVEN_TIMES}{scenario}"));
    }

    /// One set after another, so that each has the clock to itself.
    fn apply_saved(&self) -> Output {
        self.tf(&["apply", "-json", "-parallelism=1", PLAN])
    }

    /// Works a row out from Terraform's output and from the health that Azure reported, not as a rehearsal does.
    #[track_caller]
    fn expect_row(&self, row: &Value, name: &str, moment: &Moment, applied: &Output) {
        self.emulator.with_world(|world| {
            world.settle();
            world.advance(Duration::from_secs(300));
        });
        let (id, before) = (self.network.scale_set_id(name), moment.world.scale_set(name).unwrap());
        let healthy = before.instances.iter().filter(|it| it.health == Some(Health::Healthy));
        let mut healthy: BTreeSet<String> = healthy.map(|it| it.instance_id.clone()).collect();
        let (mut fewest, mut times, mut is_held) = (healthy.len(), Vec::new(), false);
        for event in self.emulator.events_since(moment.world.last_event()) {
            match event.kind {
                EventKind::Health { set, health, instances } if set == id => {
                    healthy.retain(|instance| !instances.contains(instance));
                    healthy.extend(instances.into_iter().filter(|_| health == Some(Health::Healthy)));
                    fewest = fewest.min(healthy.len());
                }
                EventKind::Request(request) if request.path.contains(&format!("Sets/{name}")) => times.push(event.time),
                EventKind::Progress { set, event, .. } if set == id => is_held = event == "held",
                EventKind::Operation { resource, .. } if resource == id => times.push(event.time),
                _ => {}
            }
        }
        let said = applied.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let is_its_error = |said: &Value| {
            said["diagnostic"]["severity"] == "error"
                && said["diagnostic"]["address"].as_str().unwrap_or_default().contains(name)
        };
        let after = self.scale_set(name);
        let down_at_end = before.capacity.saturating_sub(healthy.len());
        let ends = match said.into_iter().find(is_its_error) {
            Some(error) if error["diagnostic"]["summary"].as_str().unwrap().contains("was rolled back") => {
                "rolled_back"
            }
            Some(_) => "halted",
            None if down_at_end > 0 && row["if"] != "zone_down" => "green_with_dead_fleet",
            None if is_held => "held",
            None => "green",
        };
        let kept_its_disk = |old: &&vmss_emulator::InstanceFacts| {
            after.instances.iter().any(|it| it.instance_id == old.instance_id && it.reimages == old.reimages)
        };
        let disks_lost = before.capacity - before.instances.iter().filter(kept_its_disk).count();
        let real = json!([ends, before.capacity - fewest.min(before.capacity), down_at_end, disks_lost]);
        let rehearsed = json!([row["ends"], row["most_down"], row["down_at_end"], row["disks_lost"]]);
        assert_eq!(rehearsed, real, "{name} if {}", row["if"]);
        // The emulator's clock also runs while Terraform starts and thinks.
        let (real, rehearsed) = (times[times.len() - 1].since(times[0]).as_secs(), row["seconds"].as_u64().unwrap());
        assert!(
            real.abs_diff(rehearsed) <= 60 + rehearsed / 10,
            "{name} if {}: {real} s, not {rehearsed} s",
            row["if"]
        );
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn every_row_agrees_with_a_real_apply_by_either_provider() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    let sets = [
        (LINUX, "gated", "Manual"),
        (FLEX, "rolled", "Rolling"),
        (LINUX, "manual", "Manual"),
        (FLEX, "all", "Automatic"),
        (FLEX, "fresh", "Manual"),
    ];
    let declare = |(kind, name, mode): (&str, &str, &str)| {
        let zoned =
            set(kind, name, mode).replace("# more", "zones = [\"1\", \"2\", \"3\"]\n# more").replace("= 5", "= 6");
        match name {
            "gated" => zoned.replace("# more", GATED),
            "fresh" => zoned.replace("# more", &GATED.replace("rollout {", "rollout {\nmethod = \"Recreate\"")),
            "rolled" => zoned.replace("= 30", "= 40"),
            _ => zoned.replace("provider            = vmss", ""),
        }
    };
    lab.write("main.tf", &sets.map(declare).concat());
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    let moment = lab.moment();
    lab.save_plan();
    lab.write("slow.toml", "[[slow_boot]]\nmodel_contains = '2.0.0'\nseconds = 100\n");
    let own = lab.dir().join("slow.toml");
    let report: Value = serde_json::from_str(
        &lab.rehearse(&["--format", "json", "--scenario", own.to_str().unwrap()]).exited(3).stdout,
    )
    .unwrap();
    assert_eq!(
        sets.map(|(_, name, _)| change(&report, name)["provider"].clone()),
        ["vmss", "vmss", "azurerm", "azurerm", "vmss"]
    );

    for (scene, scenario) in [
        ("good", String::new()),
        ("never_healthy", NEVER_HEALTHY.to_owned()),
        ("dies_late", format!("{NEVER_HEALTHY}after = 240")),
        ("zone_down", "[[zone_outage]]\nzone = '1'".to_owned()),
        ("own", lab.read("slow.toml")),
    ] {
        lab.return_to(&moment, &scenario);
        let applied = lab.apply_saved();
        sets.iter().for_each(|(_, name, _)| lab.expect_row(row(change(&report, name), scene), name, &moment, &applied));
    }

    // Half of the instances have begun at the third upgrade.
    let third_upgrade = "[[fault]]\npath_contains = 'manualupgrade'\nskip = 2\ntimes = 1\nhold_reply = true";
    for (name, scenario) in [("gated", third_upgrade), ("manual", third_upgrade), ("rolled", "stop_clock_at_batch = 2")]
    {
        lab.return_to(&moment, scenario);
        let target = format!("-target={}", change(&report, name)["address"].as_str().unwrap());
        let arguments = ["apply", "-auto-approve", "-json", "-lock=false", &target];
        let mut killed = lab.spawn(&arguments);
        wait_until("the apply is halfway", || lab.emulator.with_world(|world| world.is_held()));
        killed.kill();
        lab.calm_with(EVEN_TIMES);
        let killed = row(change(&report, name), "killed");
        lab.expect_row(killed, name, &moment, &lab.tf(&arguments));
        assert_eq!(killed["left_behind"], 6 - lab.running(name, "2.0.0"), "{name}");
    }

    // The advice is what "gated" has, and that was really applied above.
    let advice = &change(&report, "manual")["advice"];
    assert_eq!(advice["arguments"].as_array().unwrap().len(), 5, "{advice}");
    let figures = |row: &Value| ["most_down", "disks_lost", "down_at_end", "ends"].map(|name| row[name].clone());
    assert_eq!(figures(row(advice, "dies_late")), figures(row(change(&report, "gated"), "dies_late")));
}

#[test]
fn a_held_or_halted_rollout_is_taken_up_where_it_stands() {
    let Some(lab) = Lab::new(Cli::OpenTofu) else { return };
    let sets = [
        (FLEX, "held", "Manual", "rollout {\nhold_at_percent = 40\n}"),
        (LINUX, "halted", "Automatic", "rollout {\ncanary_instances = 1\n}"),
        (LINUX, "faulted", "Rolling", ""),
    ];
    let write = |versions: [&str; 3], hold: &str| {
        let declared = sets.iter().zip(versions).map(|((kind, name, mode, block), version)| {
            set(kind, name, mode).replace("# more", &block.replace("40", hold)).replace("1.0.0", version)
        });
        lab.write("main.tf", &declared.collect::<String>());
    };
    write(["1.0.0"; 3], "40");
    lab.apply();
    lab.scenario(BAD_IMAGE);
    write(["2.0.0", "6.6.6", "6.6.6"], "40");
    lab.tf(&["apply", "-auto-approve", "-parallelism=1"]).failed();

    write(["2.0.0", "3.0.0", "1.0.0"], "80");
    let moment = lab.moment();
    lab.save_plan();
    let report = lab.report();
    lab.return_to(&moment, BAD_IMAGE);
    let applied = lab.apply_saved();
    for (_, name, ..) in sets {
        lab.expect_row(row(change(&report, name), "good"), name, &moment, &applied);
    }
    let lost = sets.map(|(_, name, ..)| row(change(&report, name), "good")["disks_lost"].clone());
    assert_eq!(lost, [2, 5, 1]);
    let held = change(&report, "held");
    assert!(held["notes"].to_string().contains("already passed a soak") && held["advice"].is_null(), "{held}");
    // A revert brings the model that was proven.
    assert!(change(&report, "faulted")["outcomes"].as_array().unwrap().iter().all(|row| row["if"] != "never_healthy"));

    lab.write("plan.json", &lab.tf(&["show", "-json", PLAN]).ok().stdout);
    lab.rehearse_file("plan.json", &[]).exited(1).says("Rehearse the saved plan");
}

#[test]
fn an_extension_is_rehearsed_on_its_set_and_a_replacement_as_it_is_made() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "host", "Manual"), (LINUX, "rebuilt", "Manual")]);
    lab.write(
        "agent.tf",
        &extension("host-agent", &format!("{LINUX}.host"))
            .replace("# extension", &format!("settings = \"{{}}\"\n{GATED}")),
    );
    lab.apply();
    lab.edit("agent.tf", "\"{}\"", "jsonencode({ version = \"2.0.0\" })");
    let moment = lab.moment();
    lab.tf(&["plan", &format!("-out={PLAN}"), &format!("-replace={LINUX}.rebuilt")]).ok();
    let report = lab.report();
    assert_eq!(
        [&change(&report, "rebuilt")["verdict"], &change(&report, "host-agent")["verdict"]],
        ["over_budget", "within_budget"]
    );
    assert!(change(&report, "rebuilt")["advice"]["arguments"].to_string().contains("create_before_destroy"));

    lab.return_to(&moment, NEVER_HEALTHY);
    let applied = lab.apply_saved();
    lab.expect_row(row(change(&report, "host-agent"), "never_healthy"), "host", &moment, &applied);
    let rebuilt = row(change(&report, "rebuilt"), "good");
    assert_eq!(json!([rebuilt["most_down"], rebuilt["disks_lost"], rebuilt["ends"]]), json!([5, 5, "green"]));
}

#[test]
fn an_extension_that_waits_in_the_model_is_rehearsed_as_the_sets_change() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(LINUX, "host", "Manual")]);
    let settings = "settings = jsonencode({ version = \"2.0.0\" })";
    lab.write("agent.tf", &extension("agent", &format!("{LINUX}.host")).replace("# extension", settings));
    lab.apply();
    lab.add("rollout {}");
    let moment = lab.moment();
    lab.save_plan();
    let report = lab.report();
    let host = change(&report, "host");
    assert!(host["forecast"].to_string().contains("upgrades 5 instances"), "{host}");

    lab.return_to(&moment, NEVER_HEALTHY);
    let applied = lab.apply_saved();
    lab.expect_row(row(host, "never_healthy"), "host", &moment, applied.failed());
}

#[test]
fn custom_data_that_azurerm_gives_to_no_instance_harms_none() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    lab.write("main.tf", &set(LINUX, "web", "Rolling").replace("provider            = vmss", "custom_data = \"b2xk\""));
    lab.apply();
    lab.change("b2xk", "bmV3");
    lab.save_plan();
    let report = lab.report();
    let web = change(&report, "web");
    assert_eq!(
        json!([web["provider"], web["verdict"], row(web, "good")["left_behind"]]),
        json!(["azurerm", "within_budget", 5])
    );
}

#[test]
fn a_first_block_on_a_set_that_azurerm_left_stale_is_rehearsed_as_its_plan_says() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "web", "Manual")]);
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    lab.apply();
    // State that azurerm wrote has none of our private data.
    let mut state: Value = serde_json::from_str(&lab.read("terraform.tfstate")).unwrap();
    state["resources"][0]["instances"][0].as_object_mut().unwrap().remove("private");
    lab.write("terraform.tfstate", &state.to_string());
    lab.write("vmss.tf", &format!("provider \"vmss\" {{\npolicy {{\n{GATED}\n}}\n}}"));
    let moment = lab.moment();
    lab.tf(&["plan", &format!("-out={PLAN}")]).ok().says("reimages 5 instances").says("no way back");
    let report = lab.report();
    let web = change(&report, "web");
    assert_eq!(json!([web["moved"], row(web, "never_healthy")["ends"]]), json!([5, "halted"]));
    lab.write("plan.json", &lab.tf(&["show", "-json", PLAN]).ok().stdout);
    lab.rehearse_file("plan.json", &[]).exited(1).says("Rehearse the saved plan").never_says("No instance gets");

    for (scene, scenario) in [("good", ""), ("never_healthy", NEVER_HEALTHY)] {
        lab.return_to(&moment, scenario);
        let applied = lab.apply_saved();
        lab.expect_row(row(web, scene), "web", &moment, &applied);
    }
}

#[test]
fn protection_ends_where_a_real_apply_shows_it_to_and_a_metric_stops_what_errs() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let with_metric = GATED.replace('}', "metric {\nname = \"cpu\"\nazure_metric = \"Percentage CPU\"\n}\n}");
    let sets = [(FLEX, "web", GATED), (LINUX, "measured", &with_metric)];
    let declare = |(kind, name, block)| set(kind, name, "Manual").replace("# more", block).replace("= 5", "= 10");
    lab.write("main.tf", &sets.map(declare).concat());
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    let moment = lab.moment();
    lab.save_plan();
    let report = lab.rehearse(&["--format", "json"]).ok().json();
    let (web, measured) = (change(&report, "web"), change(&report, "measured"));
    let (caught, beyond) = (web["catches_within_seconds"].as_u64().unwrap(), row(web, "dies_later"));
    assert!((300..360).contains(&caught) && beyond["dies_after_seconds"] == caught + 15, "{web:#}");
    assert!(beyond["most_down"].as_u64() > web["budget"].as_u64() && web["verdict"] == "within_budget", "{web:#}");
    assert_eq!(row(&web["later_advice"], "dies_later")["most_down"], 1);

    lab.return_to(&moment, &format!("{NEVER_HEALTHY}set_contains = 'web'\nafter = {}", caught + 30));
    let applied = lab.apply_saved();
    lab.expect_row(beyond, "web", &moment, &applied);
    lab.return_to(&moment, &format!("{NEVER_HEALTHY}set_contains = 'web'\nafter = {}", caught - 15));
    lab.apply_saved().failed();
    assert_eq!(lab.touched("web"), 1);

    let erring = |change| ["ends", "most_erring"].map(|name| row(change, "errs")[name].clone());
    assert_eq!(json!([erring(web), erring(measured)]), json!([["green_with_erring_fleet", 10], ["rolled_back", 1]]));
    lab.return_to(&moment, "[[degraded]]\nmodel_contains = '2.0.0'\nslowdown = 3");
    let applied = lab.apply_saved();
    lab.expect_row(row(measured, "errs"), "measured", &moment, &applied);
}

#[test]
fn a_release_takes_as_long_and_reaches_as_many_sets_as_its_rehearsal_says() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    crate::provider::releases::declare(&lab, [2, 2, 1], "vmss");
    lab.apply();
    let moment = lab.moment();
    lab.tf(&["plan", &format!("-out={PLAN}"), "-var=release=2.0.0"]).ok();
    lab.rehearse(&[]).ok().says("for 5 sets in 3 waves").says("Wave 3: web[\"web-us-1\"]");
    let release = lab.report()["releases"][0].take();
    assert_eq!(
        release["waves"].as_array().unwrap().iter().map(|it| it.as_array().unwrap().len()).collect::<Vec<_>>(),
        [2, 2, 1]
    );

    lab.return_to(&moment, "");
    lab.tf(&["apply", PLAN]).ok();
    let events = lab.emulator.events_since(moment.world.last_event());
    let times: Vec<_> =
        events.iter().filter(|it| matches!(it.kind, EventKind::Progress { .. })).map(|it| it.time).collect();
    let (real, rehearsed) = (times[times.len() - 1].since(times[0]).as_secs(), release["seconds"].as_u64().unwrap());
    assert!(real.abs_diff(rehearsed) <= rehearsed / 20, "{real} s, not {rehearsed} s");

    lab.return_to(&moment, NEVER_HEALTHY);
    lab.tf(&["apply", PLAN]).failed();
    let sets = lab.emulator.with_world(|world| world.scale_sets());
    let touched: Vec<usize> = sets.iter().map(|set| lab.touched(&set.name)).filter(|count| *count > 0).collect();
    let bad = row(&release, "never_healthy");
    assert_eq!(json!([bad["sets_reached"], bad["most_down"]]), json!([touched.len(), touched[0]]));
}

#[test]
fn custom_data_that_a_reimage_may_not_bring_is_neither_called_delivered_nor_harmless() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "web", "Manual")]);
    lab.add_at("# os", "custom_data = \"b2xk\"");
    lab.add(&GATED.replace('}', "method = \"InPlace\"\n}"));
    lab.apply();
    lab.change("b2xk", "bmV3");
    lab.save_plan();
    let report = lab.report();
    let web = change(&report, "web");
    assert_eq!(json!([row(web, "good")["left_behind"], row(web, "never_healthy")["ends"]]), json!([5, "rolled_back"]));
}
