//! Rollouts that run at once share the emulator's clock, so together they take about the emulated time of one.

use std::time::Duration;

use vmss_emulator::EventKind;

use super::configuration::{GATED, LINUX, extension, set};
use crate::harness::{Cli, Lab};

fn gated(name: &str) -> String {
    set(LINUX, name, "Manual").replace("# more", &format!("{GATED}\n# more"))
}

/// From the first word of any rollout to the last. Terraform's own start and end are not emulated time.
fn time_of_apply(lab: &Lab) -> Duration {
    let before = lab.emulator.with_world(|world| world.last_event());
    lab.apply();
    let events = lab.emulator.events_since(before);
    let times =
        || events.iter().filter(|event| matches!(event.kind, EventKind::Progress { .. })).map(|event| event.time);
    times().max().unwrap().since(times().min().unwrap())
}

/// The time that a new image takes on this many sets, after `prepare` has had its way with the configuration.
fn time_of_sets(count: usize, prepare: impl FnOnce(String) -> String) -> Option<Duration> {
    let lab = Lab::new(Cli::Terraform)?;
    let names: Vec<String> = (0..count).map(|number| format!("web{number}")).collect();
    lab.write("main.tf", &prepare(names.iter().map(|name| gated(name)).collect()));
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    let time = time_of_apply(&lab);
    names.iter().for_each(|name| lab.expect_healthy_on(name, "2.0.0"));
    Some(time)
}

#[test]
fn six_sets_in_one_apply_take_about_the_time_of_one() {
    let (Some(one), Some(six)) = (time_of_sets(1, |text| text), time_of_sets(6, |text| text)) else { return };
    assert!(six < one * 3 / 2, "one set took {one:?}, and six took {six:?}");
}

#[test]
fn so_do_sets_under_two_providers_which_are_two_processes() {
    let aliased = |text: String| {
        text.replacen("provider            = vmss\n", "provider = vmss.other\n", 2)
            + "provider \"vmss\" {\nalias = \"other\"\n}\n"
    };
    let (Some(one), Some(four)) = (time_of_sets(1, |text| text), time_of_sets(4, aliased)) else { return };
    assert!(four < one * 3 / 2, "one set took {one:?}, and four took {four:?}");
}

/// The hook ends only once the other set's rollout has, so the clock has to go on without it.
#[cfg(unix)]
#[test]
fn neither_a_slow_hook_nor_a_wait_for_a_lock_holds_up_the_others() {
    let Some(lab) = Lab::new(Cli::Terraform) else { return };
    let hook = "rollout {\nbefore_instance = [\"sh\", \"-c\", \"until test -f done; do sleep 0.1; done\"]\nhook_timeout = \"PT1M\"\n";
    lab.write("main.tf", &(gated("hooked").replace("rollout {\n", hook) + &gated("plain")));
    lab.apply();
    lab.change("1.0.0", "2.0.0");
    let extensions =
        ["one", "two"].map(|name| extension(name, &format!("{LINUX}.plain")).replace("# extension", GATED));
    let last = "resource \"terraform_data\" \"last\" {\n\
        depends_on = [azurerm_virtual_machine_scale_set_extension.one, azurerm_virtual_machine_scale_set_extension.two]\n\
        provisioner \"local-exec\" {\ncommand = \"touch done\"\n}\n}\n";
    lab.write("after.tf", &(extensions.concat() + last));
    lab.apply();
    ["hooked", "plain"].iter().for_each(|name| lab.expect_healthy_on(name, "2.0.0"));
}
