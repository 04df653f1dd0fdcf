//! What lists and views carry, and how soon.

use serde_json::{Value, json};

use super::set::{HEALTH, HEALTHY, LAG, Set};
use super::{always, by_default};
use crate::models::{at, extension, only, rolling};

pub fn the_sets_own_list_is_lean_but_for_protection(set: &Set) {
    let id = set.create(set.model(1)).remove(0);
    let (entry, own) = (set.entries().remove(0), set.get(&format!("/virtualMachines/{id}")));
    let is_lean = [&entry, &own].iter().all(|entry| at(entry, "properties.latestModelApplied").is_null());
    by_default("flex_reports_latest_model", "a member has no latestModelApplied", is_lean, [entry, own]);
    let expanded = set.cloud.call("GET", &set.url("/virtualMachines?$expand=instanceView"), Value::Null);
    by_default("flex_reports_latest_model", "the list refuses $expand", expanded.status == 400, expanded.body);

    let protection = "properties.protectionPolicy.protectFromScaleSetActions";
    set.done("PUT", &format!("/virtualMachines/{id}"), only(protection, true));
    let shown = [set.entries().remove(0), set.machine(&id)].map(|machine| at(&machine, protection) == true);
    always("protection shows in the set's own list and not on the plain VM", shown == [true, false], shown);
}

pub fn only_a_vms_own_view_has_its_health(set: &Set) {
    let id = set.create(set.model(1)).remove(0);
    let (listed, own) = (set.listed().remove(0), set.machine(&id));
    always("a listed VM has its power state", power(&listed) == Some("running"), &listed);
    by_default("full_views_in_vm_lists", "a listed VM has no vmHealth", at(&listed, HEALTH).is_null(), &listed);
    let has_settings = |machine: &Value| at(machine, "resources.0.properties.settings.port") == 22;
    by_default("full_views_in_vm_lists", "a listed VM's extensions are only ids", !has_settings(&listed), &listed);
    always("a VM's own read has its extensions' settings", has_settings(&own), &own);
    always(
        "an ordinary VM lacks isVMInStandbyPool",
        at(&own, "properties.instanceView.isVMInStandbyPool").is_null(),
        &own,
    );
}

pub fn the_list_has_health_and_the_model_flag(set: &Set) {
    set.create(set.model(1));
    let listed = set.listed().remove(0);
    let is_whole = at(&listed, HEALTH) == HEALTHY && at(&listed, "properties.latestModelApplied") == true;
    always("a Uniform list has vmHealth and latestModelApplied", is_whole, listed);
    set.done("PATCH", "", only("PROFILE.osProfile.customData", "IyEvYmluL3No"));
    let flag = set.entries()[0]["properties"]["latestModelApplied"].take();
    by_default("custom_data_marks_stale", "new custom data turns latestModelApplied false", flag == false, flag);
}

pub fn an_upgrade_leaves_the_profile_time_tag(set: &Set) {
    let id = set.create(set.model(1)).remove(0);
    let tag = || set.listed()[0]["tags"]["VirtualMachineProfileTimeCreated"].take();
    let written: jiff::Timestamp = at(&set.get(""), "PROFILE.timeCreated").as_str().unwrap().parse().unwrap();
    let born = tag();
    let expected = written.strftime("%-m/%-d/%Y %-I:%M:%S %p +00:00").to_string();
    always("a member's tag is the time of its profile", born == expected, (&born, written));
    set.done("PUT", "/extensions/script", extension("script", "fine"));
    set.act("manualupgrade", &id);
    let upgraded = tag();
    by_default("upgrade_renews_profile_tag", "an upgrade leaves the tag", upgraded == born, [born, upgraded]);
}

pub fn the_status_of_a_rollout_is_refused_until_one_ran(set: &Set) {
    let id = set.create(rolling(set.model(1), [20, 20, 20])).remove(0);
    let latest = || set.cloud.call("GET", &set.url("/rollingUpgrades/latest"), Value::Null);
    let before = latest();
    let is_refused = before.status != 404 && before.body["error"]["message"].to_string().contains("not allowed");
    by_default("flex_upgrade_status", "it is not allowed before any rollout", is_refused, (before.status, before.body));
    set.done("PUT", "/extensions/script", extension("script", "fine"));
    let after = latest();
    by_default("flex_upgrade_status", "it is answered after a rollout", after.status == 200, after.body);
    set.cloud.until(&set.url("/rollingUpgrades/latest"), |status| {
        at(status, "properties.runningStatus.code") == "Completed"
    });
    always("Rolling mode brings the model to the members", set.has_extension(&id, "script"), id);
}

pub fn reads_catch_up_within_ten_seconds(set: &Set) {
    set.done("PUT", "", set.model(1));
    let ids = set.cloud.until(&set.url("/virtualMachines"), |list| at(list, "value.0").is_object());
    let id = at(&ids, "value.0.instanceId").as_str().unwrap();
    set.cloud.sleep(60);
    let shown = || [set.machine(id), set.listed().remove(0)];
    let stopping = set.cloud.call("POST", &set.url("/poweroff"), json!({"instanceIds": [id]}));
    set.cloud.sleep(LAG);
    let is_idle = |machine: &Value| {
        power(machine) == Some("running") && at(machine, "properties.provisioningState") == "Succeeded"
    };
    let begun = shown();
    by_default("read_lag", "the start of an action shows within 10 s", !begun.iter().any(is_idle), begun);
    assert_eq!(set.cloud.outcome(&stopping), "Succeeded");
    set.cloud.sleep(LAG);
    let ended = shown();
    let is_stopped = ended.iter().all(|machine| power(machine) == Some("stopped"));
    by_default("read_lag", "the end of an action shows within 10 s", is_stopped, ended);
    set.done("PATCH", "", only("sku.capacity", 2));
    let counts = [set.entries().len(), set.listed().len()];
    by_default("read_lag", "a new instance is in every list within 10 s", counts == [2, 2], counts);
}

fn power(machine: &Value) -> Option<&str> {
    let statuses = at(machine, "properties.instanceView.statuses").as_array()?;
    statuses.iter().find_map(|status| status["code"].as_str()?.strip_prefix("PowerState/"))
}
