//! Hiding any part of a valid configuration behind an unknown gives no error and no inconsistent final plan.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value as Json, json};

use crate::every_argument::{each, for_every_type, lab_for};
use crate::harness::{Action, Lab, Managed, UNKNOWN, mismatches};
use crate::samples::{self, *};

const RANDOM_CASES: usize = 15;

/// The JSON pointer of every attribute, list element and block. Terraform has no unknown block item or `timeouts`.
fn parts(json: &Json, at: &str) -> Vec<String> {
    let within = |key: String, part: &Json, own: bool| {
        let at = format!("{at}/{key}");
        parts(part, &at).into_iter().chain(own.then_some(at)).collect::<Vec<_>>()
    };
    match json {
        Json::Object(members) => {
            members.iter().flat_map(|(name, part)| within(name.clone(), part, name != "timeouts")).collect()
        }
        Json::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, part)| within(index.to_string(), part, !part.is_object()))
            .collect(),
        _ => Vec::new(),
    }
}

/// Terraform plans again during apply, and what the first plan knew must hold in the second.
fn expect_consistent(managed: &mut Managed, config: &Json, hidden: &[&String]) {
    managed.config = config.clone();
    let last = managed.plan_without_refresh();
    if last.failed() {
        return;
    }
    for pointer in hidden {
        managed.config.pointer_mut(pointer).into_iter().for_each(|part| *part = UNKNOWN.into());
    }
    let (validated, first) = (managed.validate(), managed.plan_without_refresh());
    assert!(!validated.failed() && !first.failed(), "hiding {hidden:?}: {}{}", validated.text(), first.text());
    if first.action != Action::Replace {
        assert!(last.action != Action::Replace, "hiding {hidden:?} hides a replacement");
        let broken = mismatches(&managed.resource.block, &first.planned.state, &last.planned.state, true);
        assert!(broken.is_empty(), "hiding {hidden:?}: {broken:#?}");
    }
}

fn hiding_any_part_is_harmless(type_name: &str) {
    let all = samples::all(type_name);
    each(all.iter().map(|(name, sample)| ((*name).to_owned(), sample)), |sample| {
        let (empty, lab) = (lab_for(type_name), lab_for(type_name));
        let mut new = empty.manage(type_name, Json::Null);
        let mut live = lab.manage(type_name, sample.clone());
        live.converge();
        let mut imported = lab.manage(type_name, Json::Null);
        imported.import(&live.id()).ok();
        for part in &parts(sample, "") {
            expect_consistent(&mut new, sample, &[part]);
            expect_consistent(&mut live, sample, &[part]);
        }
        let mut random = ChaCha8Rng::seed_from_u64(7);
        for _ in 0..RANDOM_CASES {
            let next = if random.random() { sample } else { &all.choose(&mut random).unwrap().1 };
            let (choices, count) = (parts(next, ""), random.random_range(1..4));
            let hidden: Vec<_> = choices.choose_multiple(&mut random, count).collect();
            expect_consistent(&mut live, next, &hidden);
            expect_consistent(&mut imported, next, &hidden);
        }
    });
}

for_every_type!(hiding_any_part_is_harmless; is_long: true);

#[test]
fn an_unknown_size_keeps_the_network_api_version_and_the_fleet() {
    let lab = Lab::new();
    let mut new = lab.manage(FLEX, patched(minimal(FLEX), &json!({ "sku_name": UNKNOWN, "name": "other" })));
    assert_eq!(new.plan().ok().planned.state.get("network_api_version").text(), "2020-11-01");
    lab.create(FLEX, json!({})).change(json!({ "sku_name": UNKNOWN })).plan().does(Action::Update);
}

#[test]
fn an_unknown_extension_secret_is_an_update_that_names_the_extension() {
    for type_name in [FLEX, LINUX, WINDOWS, LEGACY] {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({ "extension": [script("fed"), script("other")] }));
        let run = set.change(json!({ "extension": { "protected_settings": UNKNOWN } })).plan();
        assert!(!run.does(Action::Update).says("extension[\"fed\"].protected_settings").text().contains("other"));
    }
}

#[test]
fn configurations_that_crash_azurerm_converge() {
    let automatic = samples::all(LINUX).into_iter().find(|(name, _)| *name == "automatic").unwrap().1;
    let placement_only = json!({ "sku_name": null, "instances": null });
    let specialised = json!({ "source_image_reference": null, "source_image_id": id("Compute/galleries/one/images/one"), "os_profile": { "linux_configuration": null } });
    let cases = [
        (FLEX, json!({}), json!({ "extensions_time_budget": "PT20M" })),
        (FLEX, placement_only, json!({ "user_data_base64": "b25l" })),
        (FLEX, specialised, json!({ "tags": { "a": "b" } })),
        (LINUX, automatic, json!({ "automatic_os_upgrade_policy": null })),
    ];
    for (type_name, start, change) in cases {
        Lab::new().create(type_name, start).change(change).converge().does(Action::Update);
    }
}
