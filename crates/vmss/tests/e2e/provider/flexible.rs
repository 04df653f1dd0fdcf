//! A Flexible set's life on an Azure whose lists show neither health nor model.

use super::configuration::{BAD_IMAGE, FLEX, GATED, set};
use crate::harness::{Cli, Lab, Running};

const AGENT: &str = r#"extension {
  name                 = "agent"
  publisher            = "Contoso"
  type                 = "Agent"
  type_handler_version = "1.0"
  settings             = jsonencode({ release = "6.6.6" })
}"#;

#[test]
fn it_takes_a_tag_and_a_count_untouched_rolls_an_image_once_and_rolls_back_from_its_canary() {
    for lab in Cli::BOTH.into_iter().filter_map(Lab::new) {
        lab.declare(&[(FLEX, "web", "Manual")]);
        lab.change("instances           = 5", "instances = 3");
        lab.add(GATED);
        lab.scenario(&format!("throttle = true\n{BAD_IMAGE}"));
        lab.try_apply().ok().never_says("Warning: \"web\"");

        lab.change("instances = 3", "instances = 5\ntags = { team = \"web\" }");
        lab.try_apply().ok().never_says("Forecast");
        assert_eq!(lab.touched("web"), 0);

        lab.change("1.0.0", "2.0.0");
        lab.apply();
        assert_eq!(lab.each("web", |instance| (instance.upgrades, instance.reimages)), [(1, 1); 5]);

        lab.add(AGENT);
        lab.try_apply().failed().says("stopped at batch 1 of 5 and was rolled back");
        assert_eq!(lab.each("web", |instance| instance.upgrades).iter().filter(|count| **count == 1).count(), 4);
        lab.change(AGENT, "");
        lab.expect_empty_plan();
        lab.expect_healthy_on("web", "2.0.0");
    }
}

/// `vmss watch` waits in real time, so the emulator's clock must not jump.
#[test]
#[ignore = "runs at Azure's pace, for about half an hour"]
fn a_thousand_instances_roll_with_a_watch_beside_them_and_no_429() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.declare(&[(FLEX, "web", "Manual")]);
    lab.change("instances           = 5", "instances = 1000");
    lab.add("rollout {}");
    lab.apply();

    lab.scenario("throttle = true\npace = 1");
    lab.change("1.0.0", "2.0.0");
    let (start, before) = lab.emulator.with_world(|world| (world.now(), world.last_event()));
    let mut watch = lab.vmss_command(&["watch", &lab.network.scale_set_id("web")]);
    let watch = Running::start(watch.envs(lab.emulator.environment()));
    let mut apply = lab.spawn(&["apply", "-auto-approve"]);
    while !apply.has_ended() {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    apply.wait().ok();

    let (taken, requests) = lab.emulator.with_world(|world| (world.now().since(start), world.requests_since(before)));
    let reports = watch.stdout().matches("of 1000 on the latest model").count();
    println!("{} s, {} requests, {reports} reports from the watch", taken.as_secs(), requests.len());
    assert_eq!(requests.iter().filter(|it| it.status == 429).map(|it| &it.path).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(lab.each("web", |instance| instance.reimages), [1; 1000]);
    assert!(reports > 1);
}

#[test]
fn watch_counts_the_upgraded_instances_of_a_flexible_set_as_far_as_azure_shows() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    lab.write("main.tf", &set(FLEX, "web", "Manual").replace("# more", GATED));
    lab.apply();
    lab.edit("main.tf", "1.0.0", "2.0.0");
    lab.apply();
    lab.vmss(&["watch", "test/web", "--once"])
        .ok()
        .says("5 of 5 on the latest model, as far as Azure shows; 5 healthy");
}
