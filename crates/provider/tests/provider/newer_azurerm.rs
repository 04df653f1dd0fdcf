//! What azurerm has gained since 4.74.

use serde_json::json;
use vmss_model::data_sources::data_sources;

use crate::harness::{Lab, value};
use crate::samples::*;

#[test]
fn a_flexible_interfaces_tags_reach_azure() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, json!({ "network_interface": { "tags": { "team": "web" } } }));
    set.change(json!({ "network_interface": { "tags": { "team": null, "tier": "front" } } })).converge();
    let interfaces =
        &set.model()["properties"]["virtualMachineProfile"]["networkProfile"]["networkInterfaceConfigurations"];
    assert_eq!(interfaces[0]["tags"], json!({ "tier": "front" }));
}

#[test]
fn the_flexible_data_source_has_the_mix_of_sizes() {
    let lab = Lab::new();
    let sizes = json!([{ "name": "Standard_D2s_v5", "rank": 1 }, { "name": "Standard_D4s_v5", "rank": 2 }]);
    lab.create(FLEX, json!({ "sku_name": "Mix", "sku_profile": { "allocation_strategy": "Prioritized", "virtual_machine_size": sizes } }));
    let source = data_sources().iter().find(|source| source.name == FLEX).unwrap();
    let config = value(&source.block, &json!({ "name": "web", "resource_group_name": "samples" }));
    let found = lab.runtime.block_on(lab.provider.read_data_source(source, &config)).unwrap().to_json();
    let mix = &found["sku_profile"][0];
    assert_eq!([&mix["allocation_strategy"], &mix["virtual_machine_size"]], [&json!("Prioritized"), &sizes]);
    assert_eq!(mix["vm_sizes"], json!(["Standard_D2s_v5", "Standard_D4s_v5"]));
}

#[test]
fn a_create_overwrites_only_with_the_flag() {
    for (type_name, change) in
        [(LINUX, json!({ "tags": { "a": "b" } })), (EXTENSION, json!({ "type_handler_version": "2.2" }))]
    {
        for overwrites in [false, true] {
            let flag = "skip_import_check_on_create_and_allow_overwriting_existing_resources";
            let lab = Lab::configured(json!({ "features": { flag: overwrites } }));
            parents(type_name).into_iter().for_each(|set| _ = lab.create(FLEX, set));
            let first = lab.create(type_name, json!({}));
            let (before, mut second) = (first.model(), lab.manage(type_name, patched(minimal(type_name), &change)));
            let run = second.apply();
            if overwrites {
                run.ok()
            } else {
                run.fails_with("already exists")
            };
            assert_eq!(first.model() != before, overwrites);
        }
    }
}

#[test]
fn the_location_check_is_switched_inside_features_too() {
    for (inner, outer, checks) in [(false, true, false), (true, false, true)] {
        let validation = |on: bool| json!({ "locations": on });
        let lab = Lab::configured(
            json!({ "features": { "enhanced_validation": validation(inner) }, "enhanced_validation": validation(outer) }),
        );
        let plan = lab.manage(LINUX, patched(minimal(LINUX), &json!({ "location": "atlantis" }))).plan();
        assert_eq!(plan.failed(), checks);
    }
}
