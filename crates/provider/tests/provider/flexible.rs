//! A Flexible set, whose lists say neither how its members fare nor which model they have.

use serde_json::{Value as Json, json};
use vmss_model::data_sources::data_sources;

use crate::fleets::*;
use crate::harness::{Managed, value};
use crate::samples::{STANDBY_POOL, id};

const FLEXIBLE: [Kind; 3] = [MANUAL[1], ROLLING[1], AUTOMATIC[1]];

#[test]
fn a_tag_and_a_higher_count_touch_no_instance() {
    on(&FLEXIBLE, both(gated(), json!({ "max_disruption": "None" })), |lab, set| {
        set.change(json!({ "tags": { "a": "b" } })).converge().is_silent();
        set.change(json!({ "instances": 12 })).converge().is_silent();
        set.change(json!({ "tags": { "a": "c" }, "instances": 13 })).converge().is_silent();
        assert_eq!((set.touched(), set.healthy(), lab.was_throttled()), (0, 13, false));
    });
}

#[test]
fn a_plan_reads_each_vm_only_if_it_changes_the_set_or_knows_the_vm_to_be_unwell() {
    on(&FLEXIBLE, gated(), |lab, set| {
        set.change(image("2.0.0")).converge();
        set.sicken(3);
        lab.take_requests();
        set.expect_empty_plan().is_silent();
        assert_eq!(lab.take_requests().len(), 3);

        let named = format!("Instance {} was unhealthy", set.instance(3));
        set.change(json!({ "tags": { "team": "web" } })).apply().ok().says(&named);
        set.expect_empty_plan().says(&named);
        let instance = set.instance(3);
        lab.world().set_health(&set.id(), &instance, None).unwrap();
        lab.rest();
        set.expect_empty_plan().is_silent();
    });
}

#[test]
fn a_resume_after_a_kill_repeats_no_upgrade_that_the_vms_show() {
    let disk = json!({ "data_disk": { "lun": 1, "caching": "None", "storage_account_type": "Standard_LRS", "disk_size_gb": 10 } });
    for change in
        [setting("new"), json!({ "sku_name": "Standard_D4s_v5" }), json!({ "user_data_base64": "bmV3" }), disk]
    {
        on(&[MANUAL[1]], gated(), |lab, set| {
            set.change(change.clone())
                .kill_apply(|world, _| facts(world).iter().filter(|each| each.upgrades > 0).count() == 3);
            lab.rest();
            set.converge().says("7 of 10 instances do not have the latest model");
            assert_eq!(set.count(|each| each.upgrades == 1 && each.latest_model), 10, "{change}");
        });
    }
}

#[test]
fn vms_that_came_from_a_standby_pool_are_members_and_those_still_in_it_are_not() {
    on(&[MANUAL[1]], both(gated(), json!({ "instances": 2 })), |lab, set| {
        let capacity = json!({ "max_ready_capacity": 6, "min_ready_capacity": 2 });
        let pool = json!({ "name": "pool", "attached_virtual_machine_scale_set_id": set.id(), "elasticity_profile": capacity });
        lab.create(STANDBY_POOL, pool);
        lab.rest();
        set.change(json!({ "instances": 4 })).converge();
        lab.rest();
        assert_eq!(set.count(|each| each.name.starts_with("pool_") && !each.standby), 2);
        set.change(image("2.0.0")).converge().says("reimages 4 instances").says("standby VMs were skipped");
        assert_eq!((set.count(|each| !each.standby && each.reimages == 1), set.touched()), (4, 4));
    });
}

#[test]
fn a_vm_that_only_joined_the_set_is_left_alone() {
    on(&[MANUAL[1]], gated(), |lab, set| {
        let vm = lab.create(
            crate::samples::LINUX_VM,
            json!({ "name": "web_db", "computer_name": "db", "virtual_machine_scale_set_id": set.id() }),
        );
        lab.rest();
        set.change(json!({ "instances": null }))
            .change(image("2.0.0"))
            .converge()
            .says("This concerns instance web_db.");
        assert_eq!((set.running("2.0.0"), vm.model().to_string().contains("2.0.0")), (10, false));
    });
}

fn described(set: &Managed) -> Vec<Json> {
    let source = data_sources().iter().find(|source| source.name == "azurerm_virtual_machine_scale_set").unwrap();
    let config = value(&source.block, &json!({ "name": "web", "resource_group_name": "samples" }));
    let state = set.lab.runtime.block_on(set.lab.provider.read_data_source(source, &config)).unwrap();
    assert_eq!(state.get("id").text(), id("Compute/virtualMachineScaleSets/web"));
    let mut all: Vec<Json> = state
        .get("instances")
        .items()
        .iter()
        .map(|it| json!([it.get("latest_model_applied").to_json(), it.get("model").text(), it.get("health").text()]))
        .collect();
    all.dedup();
    all
}

#[test]
fn the_data_source_says_unknown_where_it_cannot_know() {
    on(&[MANUAL[1]], json!({}), |lab, set| {
        assert_eq!(described(set), [json!([true, "current", "healthy"])]);
        set.change_data("bmV3").converge();
        lab.rest();
        assert_eq!(described(set), [json!([false, "unknown", "healthy"])]);
        set.change(image("2.0.0")).converge();
        assert_eq!(described(set), [json!([false, "stale", "healthy"])]);
    });
}

#[test]
fn a_large_set_that_is_read_during_the_wait_still_stops_for_a_death_outside_the_batch() {
    let start = both(gated_with(json!({ "soak": "PT0S", "on_failure": "Halt" })), json!({ "instances": 210 }));
    on(&MANUAL[1..], both(start, json!({ "single_placement_group": false })), |lab, set| {
        let (id, mut canary) = (set.id(), None::<String>);
        lab.meddle(move |world, sent| {
            if sent.path.to_lowercase().contains("/manualupgrade") {
                let first = sent.body["instanceIds"][0].as_str().unwrap().to_owned();
                // A sickness that passes at the next boot would be cured by the second try.
                if let Some(canary) = &canary {
                    world.set_health(&id, canary, Some(vmss_emulator::Health::Unhealthy)).unwrap();
                }
                canary.get_or_insert(first);
            }
        });
        set.change(image("2.0.0")).apply().fails_with("also after a second try");
        assert_eq!((set.touched(), lab.was_throttled()), (43, false));
    });
}
