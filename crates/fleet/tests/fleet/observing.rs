//! Reading instances: from the emulator, and from damaged replies.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value as Json, json};
use vmss_rollout::{Role, Summary, UpgradeStatus};

use crate::bench::*;
use crate::canned::read;

#[tokio::test]
async fn a_summary_counts_stale_unhealthy_and_protected_instances() {
    for kind in [MANUAL, FLEX] {
        let bench = Bench::shaped(kind, 5, "[unknowns]\npage_size = 2", |set| set["zones"] = json!(["2"]));
        bench.protect(0);
        bench.write_image("2.0.0");
        let sick = bench.facts().instances[1].instance_id.clone();
        bench.world().break_instance("web", &sick).unwrap();
        bench.world().advance(Duration::from_secs(30));
        let fleet = bench.observe().await;
        assert_eq!(fleet.summary(), Summary { total: 5, protected: 1, current: 0, stale: 4, unknown: 0, unhealthy: 1 });
        let first = &fleet.instances[0];
        assert_eq!((first.zone.as_deref(), first.power.as_deref()), (Some("2"), Some("running")));
        assert!(first.computer_name.as_ref().unwrap().starts_with("web") && first.vm_id.is_some());
    }
}

#[tokio::test]
async fn attached_and_standby_vms_are_recognised() {
    let bench = Bench::new(FLEX, 3, "");
    let nic = format!("{}/providers/Microsoft.Network/networkInterfaces/db", group());
    let vm = json!({"location": "westeurope", "properties": {
        "virtualMachineScaleSet": {"id": bench.id.to_string()},
        "hardwareProfile": {"vmSize": "Standard_D4s_v5"},
        "osProfile": {"computerName": "db", "adminUsername": "ops", "adminPassword": "Passw0rd-1234"},
        "storageProfile": {"imageReference": image("0.1.0"), "osDisk": {"createOption": "FromImage"}},
        "networkProfile": {"networkInterfaces": [{"id": nic}]},
    }});
    bench.arrange("PUT", &format!("{}/providers/Microsoft.Compute/virtualMachines/web_db", group()), vm);
    let pool = json!({"location": "westeurope", "properties": {
        "attachedVirtualMachineScaleSetId": bench.id.to_string(),
        "elasticityProfile": {"maxReadyCapacity": 5, "minReadyCapacity": 2},
        "virtualMachineState": "Deallocated",
    }});
    bench.arrange(
        "PUT",
        &format!("{}/providers/Microsoft.StandbyPool/standbyVirtualMachinePools/pool?api-version=2025-03-01", group()),
        pool,
    );

    let fleet = bench.observe().await;
    let having = |role| fleet.instances.iter().filter(|each| each.role == role).count();
    assert_eq!([Role::Member, Role::Attached, Role::Standby].map(having), [3, 1, 2]);
}

#[tokio::test]
async fn missing_fields_are_neither_current_nor_healthy() {
    let set = json!({"properties": {"virtualMachineProfile": {"networkProfile": {"healthProbe": {"id": "probe"}}}}});
    let statuses = json!([{"code": "ProvisioningState/succeeded"}, {"code": "PowerState/running"}]);
    let members = json!([{"instanceId": "0"}, {"instanceId": "1", "properties": {"latestModelApplied": "true", "instanceView": {"statuses": statuses}}}]);
    let (fleet, upgrade) = read(&set, json!({ "value": members })).await;
    assert_eq!(fleet.unwrap().summary(), Summary { total: 2, unknown: 2, unhealthy: 2, ..Summary::default() });
    assert_ne!(upgrade.unwrap().status, UpgradeStatus::Completed);
}

fn damage(value: &mut Json, rng: &mut ChaCha8Rng) {
    match value {
        _ if rng.random_bool(0.08) => {
            *value = [json!(null), json!(-1), json!(u64::MAX), json!(""), json!("/é_\u{1b}"), json!([[]]), json!({})]
                [rng.random_range(0..7)]
            .clone();
        }
        Json::Array(items) => items.iter_mut().for_each(|item| damage(item, rng)),
        Json::Object(members) => members.values_mut().for_each(|member| damage(member, rng)),
        _ => {}
    }
}

#[tokio::test]
async fn damaged_replies_cause_no_panic_and_no_terminal_escapes() {
    for kind in [MANUAL, FLEX] {
        let bench = Bench::new(kind, 3, "");
        let get = |route: &str| bench.world().arm("GET", &format!("{}{route}", bench.id), json!(null)).document();
        let vms = format!("{}/providers/Microsoft.Compute/virtualMachines", group());
        let plain = || bench.world().arm("GET", &vms, json!(null)).document();
        let (set, list) = (get(""), if kind == FLEX { plain() } else { get("/virtualMachines?$expand=instanceView") });
        for seed in 0..300 {
            let (rng, mut set, mut members) =
                (&mut ChaCha8Rng::seed_from_u64(seed), set.clone(), list["value"].clone());
            damage(&mut set, rng);
            damage(&mut members, rng);
            if let (Some(fleet), _) = read(&set, json!({ "value": members })).await {
                assert!(fleet.summary().total <= 3);
                assert!(fleet.instances.iter().all(|each| !each.name.contains('\u{1b}')));
            }
        }
    }
}

#[tokio::test]
async fn many_readers_at_once_never_empty_the_subscriptions_bucket() {
    let bench = Bench::new(MANUAL, 1, "");
    let (ctx, group) = (bench.ctx(), bench.id.group_at("2022-09-01"));
    let reads = futures_util::future::join_all((0..600).map(|_| bench.client.get(&ctx, &group))).await;
    assert!(reads.into_iter().all(|read| read.unwrap().is_some()));
    assert!(bench.world().requests_since(0).iter().all(|request| request.status != 429));
}
