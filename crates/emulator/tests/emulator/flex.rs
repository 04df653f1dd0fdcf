//! Flex sets: members as plain VMs, VMs that join and leave, and standby pools.

use serde_json::{Value, json};
use vmss_emulator::{Power, digest};

use crate::azure::{Azure, flexible, id, machine, pool, uniform, web};
use crate::models::{at, image, only, rolling, with};

fn members(azure: &mut Azure) -> Vec<Value> {
    azure.wait(5);
    let filter = format!("$filter='virtualMachineScaleSet/id' eq '{}'&$expand=instanceView", web(""));
    azure.get(&id(&format!("Compute/virtualMachines?{filter}")))["value"].as_array().unwrap().clone()
}

#[test]
fn members_are_plain_vms_with_parts_of_their_own() {
    let mut azure = Azure::with("", flexible(2));
    azure.refuses("GET", &web("/instanceView"), Value::Null, 409, "OperationNotAllowed");
    azure.refuses("GET", &id("Compute/virtualMachines?$expand=instanceView"), Value::Null, 400, "InvalidParameter");
    let member = members(&mut azure).remove(1);
    for part in
        ["properties.networkProfile.networkInterfaces.0.id", "properties.storageProfile.osDisk.managedDisk.id", "id"]
    {
        let id = at(&member, part).as_str().unwrap();
        assert!(azure.get(&id.to_uppercase())["id"].as_str().unwrap().eq_ignore_ascii_case(id));
    }
    azure.patch(image("2.0.0"));
    azure.done("POST", &web("/manualupgrade"), json!({"instanceIds": [member["name"]]}));
    assert_eq!(azure.those(|instance| instance.latest_model), member["name"]);
    azure.done("DELETE", member["id"].as_str().unwrap(), Value::Null);
    assert_eq!((azure.facts().capacity, members(&mut azure).len()), (1, 1));
}

#[test]
fn the_sets_own_list_gives_names_and_protection_and_by_choice_the_model_flag() {
    let mut azure = Azure::with("", with(flexible(1), "zones", json!(["2"])));
    let name = azure.facts().instances[0].name.clone();
    let path = web(&format!("/virtualMachines/{name}"));
    let kind = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";
    let entry =
        json!({"name": name, "id": path, "type": kind, "location": "westeurope", "instanceId": name, "zones": ["2"]});
    assert_eq!((azure.get(&web("/virtualMachines")), azure.get(&path)), (json!({"value": [entry]}), entry));
    azure.refuses("GET", &web("/virtualMachines?$expand=instanceView"), Value::Null, 400, "BadRequest");

    azure.done("PUT", &path, only("properties.protectionPolicy.protectFromScaleIn", true));
    assert!(!members(&mut azure)[0].to_string().contains("protect"));
    let policy = json!({"protectionPolicy": {"protectFromScaleIn": true, "protectFromScaleSetActions": false}});
    assert_eq!(at(&azure.get(&web("/virtualMachines")), "value.0.properties"), &policy);

    let mut azure = Azure::with("unknowns.flex_reports_latest_model = true", flexible(1));
    let rich = json!({"latestModelApplied": true, "modelDefinitionApplied": "VirtualMachineScaleSet"});
    assert_eq!(at(&azure.get(&web("/virtualMachines")), "value.0.properties"), &rich);
}

#[test]
fn the_list_of_vms_needs_its_quotes_and_never_has_user_data() {
    let mut azure =
        Azure::with("unknowns.full_views_in_vm_lists = true", with(flexible(1), "PROFILE.userData", "aGk="));
    let unquoted = format!("Compute/virtualMachines?$filter=virtualMachineScaleSet/id eq '{}'", web(""));
    azure.refuses("GET", &id(&unquoted), Value::Null, 400, "BadRequest");
    let listed = azure.get(&id("Compute/virtualMachines?$expand=userData"))["value"][0].take();
    let path = listed["id"].as_str().unwrap();
    let reads = [listed.clone(), azure.get(path), azure.get(&format!("{path}?$expand=userData"))];
    assert_eq!(reads.map(|read| at(&read, "properties.userData") == "aGk="), [false, false, true]);
}

#[test]
fn a_reimage_keeps_the_old_custom_data_or_by_choice_brings_the_new() {
    const CUSTOM_DATA: &str = "PROFILE.osProfile.customData";
    for (choice, expected, status) in
        [("", "b2xk", 409), ("unknowns.flex_reimage_brings_custom_data = true", "bmV3", 202)]
    {
        let mut azure = Azure::with(choice, with(flexible(2), CUSTOM_DATA, "b2xk"));
        azure.patch(only(CUSTOM_DATA, "bmV3"));
        for action in ["/manualupgrade", "/reimage"] {
            azure.done("POST", &web(action), json!({"instanceIds": ["*"]}));
        }
        assert_eq!(azure.each(|instance| instance.secrets.custom_data.clone()), vec![Some(digest(expected)); 2]);
        assert_eq!(azure.arm("POST", &web("/reimage"), only("osProfile.customData", "b3du")).status, status);
    }
}

#[test]
fn the_status_of_a_rollout_is_refused_until_one_ran_or_as_chosen() {
    for (choice, expected) in [("answered", [404, 200]), ("refused_until_one_ran", [400, 200]), ("refused", [400, 400])]
    {
        let mut azure =
            Azure::with(&format!("unknowns.flex_upgrade_status = '{choice}'"), rolling(flexible(1), [20, 20, 20]));
        let before = azure.arm("GET", &web("/rollingUpgrades/latest"), Value::Null).status;
        azure.patch(image("2.0.0"));
        assert_eq!([before, azure.arm("GET", &web("/rollingUpgrades/latest"), Value::Null).status], expected);
    }
}

#[test]
fn a_set_without_a_profile_stays_in_manual_mode() {
    Azure::with("", bare()).refuses(
        "PATCH",
        &web(""),
        only("properties.upgradePolicy.mode", "Automatic"),
        400,
        "BadRequest",
    );
}

#[test]
fn an_attached_vm_is_listed_but_never_upgraded_and_holds_its_set_until_it_leaves() {
    let mut azure = Azure::with("", rolling(flexible(1), [20, 20, 20]));
    let path = azure.add_machine(machine());
    azure.done("PATCH", &path, only("properties.virtualMachineScaleSet.id", web("")));
    azure.patch(image("2.0.0"));
    let versions: Vec<_> = members(&mut azure)
        .iter()
        .map(|member| at(member, "properties.storageProfile.imageReference.version").clone())
        .collect();
    assert_eq!(versions, ["2.0.0", "latest"]);
    azure.refuses("POST", &web("/reimage"), json!({"instanceIds": ["pet"]}), 400, "InvalidParameter");
    azure.refuses("DELETE", &web(""), Value::Null, 409, "OperationNotAllowed");
    azure.done("PATCH", &path, only("properties.virtualMachineScaleSet", json!({})));
    azure.done("DELETE", &web(""), Value::Null);
}

/// A set with no profile, which leaves `singlePlacementGroup` null.
fn bare() -> Value {
    json!({"location": "westeurope", "properties": {"orchestrationMode": "Flexible", "platformFaultDomainCount": 1}})
}

#[test]
fn a_vm_moves_between_sets_in_two_steps_and_only_if_they_have_several_placement_groups() {
    const SET: &str = "properties.virtualMachineScaleSet.id";
    let mut azure = Azure::with("", bare());
    azure.done("PUT", &web("2"), flexible(0));
    let path = azure.add_machine(with(machine(), SET, web("")));
    azure.refuses("PATCH", &path, only(SET, Value::Null), 409, "OperationNotAllowed");
    azure.patch(only("properties.singlePlacementGroup", false));
    azure.refuses("PATCH", &path, only(SET, web("2")), 409, "PropertyChangeNotAllowed");
    azure.done("PATCH", &path, only(SET, Value::Null));
    azure.done("PATCH", &path, only(SET, web("2")));
}

#[test]
fn a_change_to_a_member_that_is_not_modelled_is_not_ignored() {
    let mut azure = Azure::with("", flexible(1));
    let member = members(&mut azure).remove(0);
    let path = member["id"].as_str().unwrap();
    for change in
        [only("properties.virtualMachineScaleSet", json!({})), only("properties.hardwareProfile.vmSize", "Standard_F2")]
    {
        azure.refuses("PATCH", path, change, 501, "NotImplemented");
    }
    azure.done("PUT", path, with(member.clone(), "tags.own", "yes"));
    azure.wait(5);
    assert_eq!(azure.get(path)["tags"]["own"], "yes");
}

#[test]
fn a_vm_that_cannot_join_is_told_why() {
    let sets = [
        (uniform(0), "Flexible orchestration"),
        (with(flexible(0), "properties.platformFaultDomainCount", 2), "platformFaultDomainCount is not 1"),
        (with(flexible(0), "zones", json!(["1"])), "zonal and the other regional"),
        (with(flexible(0), "properties.singlePlacementGroup", true), "singlePlacementGroup"),
        (bare(), "singlePlacementGroup"),
    ];
    for (set, reason) in sets {
        let mut azure = Azure::with("", set);
        let path = azure.add_machine(machine());
        let refusal = azure.arm("PATCH", &path, only("properties.virtualMachineScaleSet.id", web(""))).document();
        assert!(refusal["error"]["message"].as_str().unwrap().contains(reason), "{refusal}");
    }
}

#[test]
fn a_vm_holds_its_disk_and_nic_and_leaves_them_behind() {
    let mut azure = Azure::new("");
    let path = azure.add_machine(machine());
    let disk = at(&azure.get(&path), "properties.storageProfile.osDisk.managedDisk.id").as_str().unwrap().to_owned();
    azure.refuses("DELETE", &disk, Value::Null, 409, "OperationNotAllowed");
    azure.refuses("DELETE", &id("Network/networkInterfaces/pet"), Value::Null, 400, "NicInUse");
    azure.done("POST", &format!("{path}/deallocate"), Value::Null);
    assert_eq!(at(&azure.get(&format!("{path}/instanceView")), "statuses.1.code"), "PowerState/deallocated");
    azure.done("DELETE", &path, Value::Null);
    assert_eq!(at(&azure.get(&disk), "properties.diskState"), "Unattached");
}

#[test]
fn empty_user_data_clears_a_vms_and_omitted_user_data_stays() {
    let mut azure = Azure::new("");
    let (path, body) = (azure.add_machine(with(machine(), "properties.userData", "aGk=")), machine());
    for (method, body, expected) in
        [("PUT", body, json!("aGk=")), ("PATCH", only("properties.userData", ""), Value::Null)]
    {
        azure.done(method, &path, body);
        assert_eq!(at(&azure.get(&format!("{path}?$expand=userData")), "properties.userData"), &expected);
    }
}

#[test]
fn a_standby_pool_fills_feeds_a_scale_out_and_follows_the_model() {
    let pool = pool(&web(""));
    let path = id("StandbyPool/standbyVirtualMachinePools/spare");
    Azure::with("", uniform(1)).refuses("PUT", &path, pool.clone(), 400, "BadRequest");
    let mut azure = Azure::with("", flexible(1));
    azure.done("PUT", &path, pool.clone());
    azure.refuses("PUT", &format!("{path}2"), pool, 400, "BadRequest");
    let shape = |azure: &Azure| azure.each(|instance| (instance.standby, instance.power));
    let (member, spare) = ((false, Power::Running), (true, Power::Deallocated));
    assert_eq!(shape(&azure), [member, spare, spare]);
    let in_pool = |azure: &mut Azure, place: usize| {
        let path = members(azure)[place]["id"].as_str().unwrap().to_owned();
        azure.get(&format!("{path}/instanceView"))["isVMInStandbyPool"].take()
    };
    assert_eq!([in_pool(&mut azure, 0), in_pool(&mut azure, 1)], [Value::Null, json!(true)]);
    azure.patch(only("sku.capacity", 3));
    assert_eq!(shape(&azure), [member, member, member, spare]);
    azure.patch(image("2.0.0"));
    assert_eq!(azure.each(|instance| instance.latest_model), [false, false, false, true]);
    assert_eq!(azure.get(&format!("{path}/standbyVirtualMachines"))["value"].as_array().unwrap().len(), 1);
    assert_eq!(
        at(
            &azure.get(&format!("{path}/runtimeViews/latest")),
            "properties.instanceCountSummary.0.instanceCountsByState.2"
        ),
        &json!({"state": "Deallocated", "count": 1})
    );
    azure.done("DELETE", &path, Value::Null);
    assert_eq!(shape(&azure), [member; 3]);

    // Those that came from the pool keep its name, even after it has gone, and are members like any other.
    let promoted = members(&mut azure).remove(1);
    let name = promoted["name"].as_str().unwrap();
    assert!(name.starts_with("spare_") && name.len() == 14 && promoted["tags"].is_null(), "{promoted}");
    assert_eq!(at(&azure.get(promoted["id"].as_str().unwrap()), "properties.osProfile.computerName"), "web000001");
    for action in ["/manualupgrade", "/reimage"] {
        azure.done("POST", &web(action), json!({"instanceIds": [name]}));
    }
    assert_eq!(azure.those(|instance| instance.latest_model && instance.reimages == 2), name);
}
