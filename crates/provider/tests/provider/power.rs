//! Changes that need a stopped VM or scale set, and what is left running afterwards.

use serde_json::{Value as Json, json};
use vmss_emulator::Power;

use crate::harness::{Action, Lab, Managed};
use crate::samples::{LINUX, LINUX_VM, id};

const START_FAILS: &str = "[[fault]]\npath_contains = '/start'\nfail_operation = 'AllocationFailed'";

fn is_running(vm: &Managed) -> bool {
    vm.lab.arm("GET", &format!("{}/instanceView", vm.id()), Json::Null).to_string().contains("PowerState/running")
}

fn actions(lab: &Lab) -> Vec<String> {
    let posts = lab.take_writes().into_iter().filter(|sent| sent.method == "POST");
    posts.map(|sent| sent.path.rsplit('/').next().unwrap().to_owned()).collect()
}

#[test]
fn a_vm_is_stopped_for_a_resize_only_when_its_hardware_lacks_the_size() {
    let lab = Lab::new();
    let mut vm = lab.create(LINUX_VM, json!({}));
    vm.change(json!({ "size": "Standard_D4s_v5" })).converge();
    assert_eq!(actions(&lab), [""; 0]);
    lab.scenario(
        "[[fault]]\nmethod = 'PATCH'\ntimes = 1\nstatus = 409\ncode = 'OperationNotAllowed'\n\
         message = 'The size is not available in the current hardware cluster.'",
    );
    vm.change(json!({ "size": "Standard_D8s_v5" })).converge();
    assert_eq!(actions(&lab), ["deallocate", "start"]);
    assert!(is_running(&vm));
}

#[test]
fn a_vm_that_could_not_be_started_is_started_by_the_next_apply_unless_someone_has() {
    let lab = Lab::new();
    let mut vm = lab.create(LINUX_VM, json!({}));
    for (size, by_hand) in [(200, false), (300, true)] {
        lab.scenario(START_FAILS);
        vm.change(json!({ "os_disk": { "disk_size_gb": size } })).apply().fails_with("The next apply starts it");
        assert!(!is_running(&vm));
        lab.scenario("");
        if by_hand {
            lab.arm("POST", &format!("{}/start", vm.id()), Json::Null);
            vm.expect_empty_plan().is_silent();
        } else {
            let addresses = vm.stored.state.get("public_ip_address").clone();
            let run = vm.converge();
            run.does(Action::Update).says("was left deallocated");
            assert_eq!(*run.planned.state.get("public_ip_address"), addresses);
        }
        assert!(is_running(&vm));
    }
    lab.arm("POST", &format!("{}/deallocate", vm.id()), Json::Null);
    vm.change(json!({ "os_disk": { "disk_size_gb": 400 } })).converge();
    assert!(!is_running(&vm));
}

#[test]
fn a_failed_deallocation_says_that_the_vm_is_started_again() {
    let lab = Lab::new();
    let mut vm = lab.create(LINUX_VM, json!({}));
    lab.scenario(&START_FAILS.replace("/start", "/deallocate"));
    vm.change(json!({ "os_disk": { "disk_size_gb": 200 } })).apply().fails_with("then starts what was running");
    assert_eq!(actions(&lab), ["deallocate", "start"]);
    assert!(is_running(&vm));
}

#[test]
fn only_the_instances_that_were_running_are_started_again() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({ "overprovision": false }));
    lab.arm("POST", &format!("{}/deallocate", set.id()), json!({ "instanceIds": ["1"] }));
    lab.scenario(START_FAILS);
    set.change(json!({ "proximity_placement_group_id": id("Compute/proximityPlacementGroups/one") }));
    set.apply().fails_with("The next apply starts them");
    lab.scenario("");
    set.converge().says("to be started: 1 instance");
    let seen: Vec<_> = set.fleet().instances.iter().map(|each| (each.power, each.reimages)).collect();
    assert_eq!(seen, [(Power::Running, 0), (Power::Deallocated, 0)]);
}

#[test]
fn a_vms_disk_takes_the_type_of_encryption_that_its_encryption_set_has() {
    const DOUBLE: &str = "EncryptionAtRestWithPlatformAndCustomerKeys";
    let (lab, keys) = (Lab::new(), id("Compute/diskEncryptionSets/double"));
    let key = json!({ "keyUrl": "https://one.vault.azure.net/keys/one/0123456789abcdef0123456789abcdef" });
    let properties = json!({ "encryptionType": DOUBLE, "activeKey": key });
    lab.arm(
        "PUT",
        &keys,
        json!({ "location": "westeurope", "identity": { "type": "SystemAssigned" }, "properties": properties }),
    );
    let mut vm = lab.create(LINUX_VM, json!({}));
    vm.change(json!({ "os_disk": { "disk_encryption_set_id": keys } })).converge();
    let disk = lab.arm("GET", vm.stored.state.at("os_disk.id").text(), Json::Null);
    assert_eq!(disk["properties"]["encryption"]["type"], DOUBLE);
}

#[test]
fn a_set_that_cannot_be_started_can_still_be_given_a_size_that_can() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, json!({ "overprovision": false, "rollout": { "require_health": false } }));
    lab.scenario("[[allocation_failure]]\nsize_contains = 'D2s'");
    set.change(json!({ "proximity_placement_group_id": id("Compute/proximityPlacementGroups/one") }));
    set.apply().fails_with("The next apply starts them");
    set.change(json!({ "sku": "Standard_D4s_v5" })).converge();
    assert!(set.fleet().instances.iter().all(|each| each.power == Power::Running && each.size == "Standard_D4s_v5"));
}
