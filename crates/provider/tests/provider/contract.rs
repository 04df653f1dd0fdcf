//! An apply does nothing to instances that its plan did not forecast, and `max_disruption` binds every road.

use serde_json::{Value as Json, json};
use vmss_model::Value;
use vmss_provider::Stored;

use crate::every_argument::{each, for_every_type, lab_for};
use crate::fleets::*;
use crate::harness::{Action, Lab, UNKNOWN};
use crate::samples::{self, FLEX, LINUX, health_extension, id, minimal, rolling};

fn ceiling(most: &str) -> Json {
    json!({ "max_disruption": most })
}

fn tag() -> Json {
    json!({ "tags": { "team": "web" } })
}

#[test]
fn an_unchanged_configuration_never_undoes_a_pipelines_image() {
    on(&EVERY_KIND, both(gated(), ceiling("None")), |_, set| {
        set.ignore_changes.push("source_image_reference");
        set.deploy("2.0.0");
        set.sicken(3);
        set.converge().does(Action::Nothing);
        set.change(tag()).converge();
        assert_eq!(set.count(|each| each.image.ends_with("2.0.0") && each.reimages == 1), 10);
    });
}

#[test]
fn a_rollback_keeps_a_pipelines_image() {
    on(&EVERY_KIND, gated(), |_, set| {
        set.ignore_changes.push("source_image_reference");
        set.deploy("2.0.0");
        set.change(setting(BAD)).apply().fails_with("was rolled back");
        assert_eq!((set.running("2.0.0"), set.count(|each| each.reimages == 1), set.healthy()), (10, 10, 10));
    });
}

#[test]
fn a_plan_of_one_tag_does_not_roll_out_an_image_that_came_after_it() {
    for has_refreshed in [true, false] {
        on(&MANUAL, gated(), |lab, set| {
            lab.meddle(|_, _| {});
            let saved = has_refreshed.then(|| set.change(tag()).plan());
            set.ship("2.0.0");
            let plan = saved.unwrap_or_else(|| set.change(tag()).plan_without_refresh());
            set.apply_plan(plan).is_silent();
            assert_eq!((set.touched(), &set.model()["tags"]["team"]), (0, &json!("web")));
        });
    }
}

#[test]
fn a_plan_that_moves_instances_is_stale_once_someone_else_has_changed_the_model() {
    for start in [gated(), json!({})] {
        on(&[MANUAL[0], ROLLING[0], ROLLING[1]], start, |lab, set| {
            let saved = set.change(setting("new")).plan();
            set.ship("2.0.0");
            lab.take_writes();
            set.apply_plan(saved).fails_with("is stale").says("Nothing was changed. Plan again.");
            assert!(lab.take_writes().is_empty());
        });
    }
}

#[test]
fn an_instance_that_the_plan_saw_protected_is_not_moved() {
    on(&EVERY_KIND, gated(), |_, set| {
        set.protect(0, true);
        let (saved, is_azures) = (set.change(image("2.0.0")).plan(), !set.is_in("Manual"));
        set.protect(0, false);
        assert_eq!(set.apply_plan(saved).failed(), is_azures);
        assert_eq!(set.fleet().instances[0].reimages, 0);
        set.converge();
        assert_eq!(set.running("2.0.0"), 10);
    });
}

#[test]
fn an_image_whose_version_only_begins_like_the_models_counts_as_another() {
    let lab = Lab::new();
    let mut set = lab.create(FLEX, image("1.0.10"));
    set.change(image("1.0.1")).converge();
    set.change(halting()).change(ceiling("Restart")).plan().fails_with("needs more than max_disruption");
}

#[test]
fn max_disruption_binds_a_resume_and_a_rollback() {
    on(&MANUAL, halting(), |_, set| {
        set.change(image(BAD)).apply().fails_with("stopped");
        set.change(ceiling("Restart")).plan().fails_with("needs more than max_disruption");
    });
    // The way back from a new data disk takes that disk away.
    let disk = json!({ "data_disk": { "lun": 1, "caching": "None", "storage_account_type": "Standard_LRS", "disk_size_gb": 10 } });
    on(&MANUAL, both(gated(), ceiling("Restart")), |_, set| {
        let run = set.change(disk.clone()).change(setting(BAD)).apply();
        run.says("There is no way back: a rollback would reimage").fails_with("which max_disruption forbids");
        assert_eq!(set.touched(), 1);
    });
}

#[test]
fn a_forbidden_replacement_is_refused_by_every_road() {
    let mut lab = Lab::new();
    let mut set = lab.create(LINUX, ceiling("Reimage"));
    // Terraform plans a tainted set as a new one, and hands that plan to the delete.
    let renamed = lab.manage(LINUX, both(set.config.clone(), json!({ "name": "other" }))).plan();
    set.delete(&renamed.ok().planned.private).fails_with("max_disruption forbids").says("terraform untaint");
    assert_eq!(set.fleet().instances.len(), 2);

    // For -replace it plans an update, and then a create with that plan's private data.
    let (config, private) = (set.config.clone(), set.plan().planned.private);
    lab.reconfigure(json!({ "tenant_id": UNKNOWN }), Default::default());
    let mut replaced = lab.manage(LINUX, config);
    replaced.stored = Stored { state: Value::Null, private };
    replaced.plan().fails_with("needs more than max_disruption");
}

#[test]
fn two_sets_of_one_name_have_a_forecast_each() {
    let lab = Lab::new();
    let summary = |group| {
        let mut set = lab.create(LINUX, json!({ "resource_group_name": group }));
        set.change(image("2.0.0")).plan().diagnostics.remove(0).summary
    };
    assert_eq!(
        ["samples", "samples2"].map(summary),
        ["samples", "samples2"].map(|group| format!("Forecast for \"web\" in resource group \"{group}\""))
    );
}

#[test]
fn the_forecast_the_message_and_the_batches_agree_on_a_canary_that_the_budget_splits() {
    on(&MANUAL, json!({ "rollout": { "canary_instances": 3 } }), |lab, set| {
        lab.story(EVEN_TIMES);
        set.change(image("2.0.0")).converge().says("a canary of 3 in 2 batches and then 2 at a time");
        assert_eq!(lab.upgrades().iter().map(|(_, ids)| ids.len()).collect::<Vec<_>>(), [2, 1, 2, 2, 2, 1]);
        set.change(image(BAD)).apply().fails_with("stopped at batch 1 of 6");
    });
}

#[test]
fn what_a_common_update_leads_to_is_known_at_plan() {
    let repair = json!({ "automatic_instance_repair": { "enabled": true } });
    let disk = json!({ "lun": 1, "caching": "None", "storage_account_type": "Standard_LRS", "disk_size_gb": 10 });
    let identity =
        json!({ "type": "UserAssigned", "identity_ids": [id("ManagedIdentity/userAssignedIdentities/one")] });
    let address = json!({ "network_interface": { "ip_configuration": { "public_ip_address": { "name": "public" } } } });
    let manual = json!({ "upgrade_mode": "Manual", "rolling_upgrade_policy": null });
    for type_name in [LINUX, FLEX] {
        let lab = Lab::new();
        let mut set = lab.create(type_name, json!({ "extension": [health_extension()] }));
        let automatic = json!({ "upgrade_mode": "Automatic" });
        for change in [
            &repair,
            &automatic,
            &rolling(type_name),
            &manual,
            &json!({ "data_disk": disk, "identity": identity }),
            &address,
        ] {
            let planned = set.change(change.clone()).converge().planned.state;
            assert_eq!(planned.clone().into_known(), planned, "{type_name} {change}");
        }
    }
}

/// Only Azure can say what these will be.
const AZURES_TO_CHOOSE: [&str; 9] = [
    "principal_id",
    "tenant_id",
    "disk_iops_read_write",
    "disk_mbps_read_write",
    "ip_address",
    "disk_size_gb",
    "caching",
    "managed_disk_type",
    "ip_addresses",
];

fn unknown_members(value: &Value) -> Vec<String> {
    match value {
        Value::Map(members) => members
            .iter()
            .flat_map(
                |(name, member)| {
                    if *member == Value::Computed { vec![name.to_string()] } else { unknown_members(member) }
                },
            )
            .collect(),
        Value::List(items) => items.iter().flat_map(unknown_members).collect(),
        _ => Vec::new(),
    }
}

fn an_update_leaves_unknown_only_what_azure_chooses(type_name: &str) {
    let lab = lab_for(type_name);
    let mut managed = lab.manage(type_name, minimal(type_name));
    managed.converge();
    let plans = samples::all(type_name).into_iter().map(|(name, sample)| {
        managed.config = sample;
        (name.to_owned(), managed.plan())
    });
    each(plans.filter(|(_, plan)| plan.action == Action::Update), |plan| {
        let mut unknown = unknown_members(&plan.planned.state);
        unknown.retain(|name| !AZURES_TO_CHOOSE.iter().any(|allowed| name.ends_with(allowed)));
        assert_eq!(unknown, [""; 0]);
    });
}

for_every_type!(an_update_leaves_unknown_only_what_azure_chooses);
