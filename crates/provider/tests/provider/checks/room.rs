use super::*;
use crate::fleets::{EVERY_KIND, gated_with, image, on};
use crate::harness::Action;

/// A subnet with 11 addresses.
pub fn small_subnet(lab: &Lab, type_name: &str) -> Json {
    let subnet = id("Network/virtualNetworks/net/subnets/small");
    lab.arm("PUT", &subnet, json!({ "properties": { "addressPrefix": "10.0.200.0/28" } }));
    let block = if type_name == LEGACY { "network_profile" } else { "network_interface" };
    json!({ block: { "ip_configuration": { "subnet_id": subnet } } })
}

#[test]
fn a_replacement_that_exceeds_the_quota_fails_before_the_delete() {
    for type_name in SETS {
        let lab = Lab::new();
        lab.scenario("quota_cores = 10");
        let mut set = lab.create(type_name, json!({}));
        set.change(renamed()).change(sized(type_name, "Standard_D8s_v5"));
        let figures = "needs 16 cores. The quota \"cores\" in westeurope allows 10, of which 4 are in use, 4 of them by what is being replaced";
        set.expect_stop_before_writing(figures).says("raised to 16");
        assert_eq!(set.fleet().instances.len(), 2);
        // It fits only with what the old set frees.
        let run = set.change(sized(type_name, "Standard_D4s_v5")).converge();
        assert!(run.action == Action::Replace && !run.text().contains("quota"), "{}", run.text());
    }
}

#[test]
fn a_tainted_set_frees_its_room_too() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 4");
    let mut set = lab.create(LINUX, json!({}));
    let plan = lab.manage(LINUX, set.config.clone()).plan();
    plan.is_silent();
    let bigger = lab.manage(LINUX, patched(set.config.clone(), &counting(LINUX, 3))).plan();
    set.delete(&bigger.says("4 of them by what is being replaced").planned.private).fails_with("Nothing was deleted");
    set.delete(&plan.planned.private).ok();
}

#[test]
fn with_create_before_destroy_the_new_set_is_not_counted_twice() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 12");
    let mut old = lab.create(LINUX, json!({}));
    let (mut new, provider) = (lab.draft(LINUX, [renamed(), counting(LINUX, 4)]), lab.new_provider());
    let plan = new.plan();
    let private = plan.planned.private.clone();
    new.apply_with(&provider, plan).ok();
    old.delete_with(&provider, &private).ok();
}

#[test]
fn family_and_spot_quotas_are_separate() {
    let lab = Lab::new();
    lab.scenario("[quota]\nstandardDSv5Family = 6\nlowPriorityCores = 8");
    let spot = json!({ "priority": "Spot", "eviction_policy": "Delete" });
    let mut set = lab.create(LINUX, json!({}));
    set.change(counting(LINUX, 4))
        .expect_stop_before_writing("needs 4 more cores. The quota \"standardDSv5Family\"")
        .says("instances:");
    set.change(sized(LINUX, "Standard_D2s_v4")).converge();
    lab.draft(LINUX_VM, [sized(LINUX_VM, "Standard_D8s_v5")]).expect_stop_before_writing("needs 8 cores").says("size:");

    let mut spots = lab.draft(FLEX, [renamed(), spot, counting(FLEX, 5)]);
    spots.expect_stop_before_writing("\"lowPriorityCores\" in westeurope allows 8");
    spots.change(json!({ "priority_mix": { "base_regular_count": 1 } })).converge().is_silent();
}

#[test]
fn the_same_apply_may_free_the_quota() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 4");
    let (mut old, mut new, provider) = (lab.create(LINUX, json!({})), lab.draft(FLEX, [renamed()]), lab.new_provider());
    let plan = new.plan_with(&provider);
    old.destroy().ok();
    new.apply_with(&provider, plan).ok().says("would fail now");
}

#[test]
fn the_sets_of_one_plan_share_the_room() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 10");
    let provider = lab.new_provider();
    let plan = |name: &str| lab.draft(LINUX, [json!({ "name": name })]).plan_with(&provider);
    for name in ["a", "b", "a"] {
        plan(name).is_silent();
    }
    plan("c").ok().says("of which 0 are in use, and other resources of this plan need 8");
}

#[test]
fn of_two_replacements_with_room_for_one_the_second_keeps_its_set() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 14");
    let mut sets = ["a", "b"].map(|name| lab.create(LINUX, json!({ "name": name })));
    let plans = sets.each_mut().map(|set| set.change(json!({ "computer_name_prefix": "new", "instances": 4 })).plan());
    let provider = lab.new_provider();
    sets[0].delete_with(&provider, &plans[0].planned.private).ok();
    sets[1].delete_with(&provider, &plans[1].planned.private).fails_with("other resources of this plan need 8");
}

#[test]
fn a_surge_needs_room() {
    on(&EVERY_KIND, gated_with(json!({ "surge_percent": 20 })), |lab, set| {
        lab.scenario("quota_cores = 22");
        set.change(image("2.0.0"))
            .expect_stop_before_writing("needs 4 more cores, with a surge of 2")
            .says("rollout.surge_percent");
        set.change(json!({ "rollout": { "surge_percent": 10 } })).converge();
    });
}

#[test]
fn an_extensions_surge_needs_room() {
    let lab = Lab::new();
    let set = lab.create(LINUX, json!({ "name": "one", "extension": [health_extension()] }));
    lab.scenario("quota_cores = 4");
    let surging = json!({ "virtual_machine_scale_set_id": set.id(), "rollout": { "surge_percent": 50 } });
    lab.draft(EXTENSION, [surging]).expect_stop_before_writing("with a surge of 1");
}

#[test]
fn a_subnet_needs_an_address_for_each_instance_and_spare() {
    for type_name in SETS {
        let lab = Lab::new();
        let mut set = lab.create(type_name, patched(small_subnet(&lab, type_name), &counting(type_name, 5)));
        let (too_many, needed) =
            if type_name == FLEX { (12, "7 more addresses") } else { (10, "7 more addresses, with 2 overprovisioned") };
        set.change(counting(type_name, too_many))
            .expect_stop_before_writing(needed)
            .says("has 11, of which 5 are in use");
        set.change(counting(type_name, too_many - 1)).converge().is_silent();
        set.change(renamed()).converge();
    }
}

#[test]
fn the_plan_warns_near_ten_models_and_fails_at_them_until_instances_are_upgraded() {
    let features = json!({ "virtual_machine_scale_set": { "roll_instances_when_required": false, "reimage_on_manual_upgrade": false } });
    let lab = Lab::configured(json!({ "features": features }));
    let step = |n: u32| json!({ "instances": n, "custom_data": format!("{n:04}") });
    let mut set = lab.create(LINUX, step(1));
    for n in 2..=10 {
        let said = set.change(step(n)).converge().text();
        assert_eq!(said.contains("near Azure's limit"), n > 8, "step {n}: {said}");
    }
    set.change(json!({ "tags": { "still": "writable" } })).converge();
    set.change(step(11)).plan().fails_with("10 different models").says("az vmss update-instances");
    let data = json!({ "properties": { "virtualMachineProfile": { "osProfile": { "customData": "0011" } } } });
    assert_eq!(lab.world().arm("PATCH", &set.id(), data).status, 409);

    lab.arm("POST", &format!("{}/manualupgrade", set.id()), json!({ "instanceIds": ["*"] }));
    for n in 11..=12 {
        assert!(!set.change(step(n)).converge().text().contains("limit"));
    }
}

#[test]
fn a_new_set_cannot_take_the_room_of_one_that_is_being_replaced() {
    let lab = Lab::new();
    lab.scenario("quota_cores = 8");
    let (mut old, mut new) = (lab.create(LINUX, json!({})), lab.draft(FLEX, [renamed(), counting(FLEX, 3)]));
    let (replacement, creation) = (old.change(json!({ "computer_name_prefix": "new" })).plan(), new.plan());
    let provider = lab.new_provider();
    old.delete_with(&provider, &replacement.planned.private).ok();
    new.apply_with(&provider, creation).fails_with("other resources of this plan need 4");
    let again = old.plan_with(&provider);
    old.apply_with(&provider, again).is_silent();
}
