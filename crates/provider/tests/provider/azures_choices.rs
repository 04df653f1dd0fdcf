//! Where Azure's behaviour is unknown, the provider must work whichever way it is. The list is the emulator's.

use serde_json::{Value as Json, json};
use vmss_emulator::{Scenario, digest};

use crate::every_argument::each;
use crate::harness::{Action, Lab, Managed};
use crate::samples::*;

/// Each choice in turn, set against its default, as a line of TOML.
fn choices() -> Vec<String> {
    let defaults = serde_json::to_value(Scenario::default().unknowns).unwrap();
    let others = |(name, default): (&String, &Json)| {
        let values = match (name.as_str(), default) {
            (_, Json::Bool(default)) => vec![json!(!default)],
            ("flex_upgrade_status", _) => vec![json!("answered"), json!("refused")],
            ("page_size", _) => vec![json!(2)],
            // The most that a rollout allows for.
            ("read_lag", _) => vec![json!(0), json!(10)],
            ("stale_health", _) => vec![json!(0), json!(25)],
            _ => vec![json!(120)],
        };
        values.into_iter().map(|value| format!("{name} = {value}")).collect::<Vec<_>>()
    };
    defaults.as_object().unwrap().iter().flat_map(others).collect()
}

fn expect_all_run(set: &Managed, version: &str, data: &str) {
    let fleet = set.fleet();
    assert_eq!(fleet.instances.len(), 5);
    for instance in fleet.instances {
        assert!(instance.image.ends_with(version), "{} runs {}", instance.name, instance.image);
        assert_eq!(instance.secrets.custom_data, Some(digest(data)), "on {}", instance.name);
    }
}

fn a_life(type_name: &str, is_rolling: bool, choice: &str) {
    let lab = Lab::new();
    lab.scenario(&format!("[unknowns]\n{choice}\n[[unhealthy]]\nmodel_contains = '6.6.6'"));
    let data = |data| {
        if type_name == FLEX {
            json!({ "os_profile": { "custom_data": data } })
        } else {
            json!({ "custom_data": data })
        }
    };
    let image = |version| json!({ "source_image_reference": { "version": version } });
    // Every 15 s of a soak costs a look, and no choice depends on how long it is.
    let block = json!({ "on_failure": "RollBack", "soak": "PT30S" });
    let start = json!({ "instances": 5, "extension": [health_extension()], "rollout": block });
    // Without a soak, a Rolling set is left to Azure's own upgrade, which most of these choices are about.
    let mode = if is_rolling { crate::fleets::unsoaked(rolling(type_name)) } else { json!({}) };
    let mut set = lab.create(type_name, patched(patched(start, &mode), &data("b25l")));

    set.change(image("2.0.0")).converge();
    expect_all_run(&set, "2.0.0", "b25l");
    if type_name == FLEX && is_rolling && choice == "flex_mode_can_change = false" {
        // Only in Manual mode can instances be recreated.
        set.change(data("dHdv")).apply().fails_with("Nothing was changed");
        return expect_all_run(&set, "2.0.0", "b25l");
    }
    set.change(data("dHdv")).converge();
    expect_all_run(&set, "2.0.0", "dHdv");
    set.change(image("6.6.6")).apply().fails_with("rolled back");
    expect_all_run(&set, "2.0.0", "dHdv");
    set.plan().does(Action::Update);
    set.change(image("2.0.0")).converge();
    set.destroy().ok();
}

/// Each choice on each of four shapes of set. With `one_in` 4, each choice gets one shape, and the shapes take turns.
fn lives(one_in: usize) {
    let shapes = [(LINUX, false), (LINUX, true), (FLEX, false), (FLEX, true)];
    let cases = choices().into_iter().enumerate().flat_map(|(place, choice)| {
        let chosen = shapes.into_iter().skip(place % one_in).step_by(one_in);
        chosen.map(move |shape| (format!("{choice} {shape:?}"), (shape, choice.clone())))
    });
    each(cases, |((type_name, is_rolling), choice)| a_life(type_name, is_rolling, &choice));
}

#[test]
fn a_fleet_is_upgraded_and_rolled_back_under_every_choice() {
    lives(4);
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn so_is_a_fleet_of_every_shape() {
    lives(1);
}
