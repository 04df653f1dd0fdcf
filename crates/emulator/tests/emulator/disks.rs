//! Disks: their encryption sets, what their VM must be deallocated for, and ephemeral ones.

use serde_json::{Value, json};

use crate::azure::{Azure, id, machine, web};
use crate::models::{at, only, with};

const PLATFORM_KEY: &str = "EncryptionAtRestWithPlatformKey";
const CUSTOMER_KEY: &str = "EncryptionAtRestWithCustomerKey";
const BOTH_KEYS: &str = "EncryptionAtRestWithPlatformAndCustomerKeys";

fn encryption_set(azure: &mut Azure, name: &str, kind: Option<&str>) -> String {
    let path = id(&format!("Compute/diskEncryptionSets/{name}"));
    azure.done("PUT", &path, json!({"location": "westeurope", "properties": {"encryptionType": kind}}));
    path
}

fn encrypted(kind: &str, keys: &str) -> Value {
    only("properties.encryption", json!({"type": kind, "diskEncryptionSetId": keys}))
}

fn os_disk(azure: &mut Azure, machine: &str) -> String {
    at(&azure.get(machine), "properties.storageProfile.osDisk.managedDisk.id").as_str().unwrap().to_owned()
}

#[test]
fn a_disk_takes_the_type_of_its_encryption_set_and_refuses_another() {
    let mut azure = Azure::new("");
    let (single, double) =
        (encryption_set(&mut azure, "single", None), encryption_set(&mut azure, "double", Some(BOTH_KEYS)));
    assert_eq!(at(&azure.get(&single), "properties.encryptionType"), CUSTOMER_KEY);
    let keys = "properties.storageProfile.osDisk.managedDisk.diskEncryptionSet.id";
    let machine = azure.add_machine(with(machine(), keys, double.as_str()));
    let disk = os_disk(&mut azure, &machine);
    assert_eq!(at(&azure.get(&disk), "properties.encryption.type"), BOTH_KEYS);

    azure.done("POST", &format!("{machine}/deallocate"), Value::Null);
    let absent = format!("{single}2");
    for (kind, keys) in
        [(CUSTOMER_KEY, &double), (BOTH_KEYS, &single), (PLATFORM_KEY, &single), (CUSTOMER_KEY, &absent)]
    {
        azure.refuses("PATCH", &disk, encrypted(kind, keys), 400, "InvalidParameter");
    }
    azure.done("PATCH", &disk, encrypted(CUSTOMER_KEY, &single));
    azure.refuses("DELETE", &single, Value::Null, 409, "OperationNotAllowed");
}

#[test]
fn an_os_disk_grows_and_changes_its_keys_only_while_its_vm_is_deallocated() {
    let mut azure = Azure::new("");
    let (keys, machine) = (encryption_set(&mut azure, "single", None), azure.add_machine(machine()));
    let disk = os_disk(&mut azure, &machine);
    let changes = [only("properties.diskSizeGB", 64), encrypted(CUSTOMER_KEY, &keys)];
    azure.done("PATCH", &disk, only("tags.kept", "running"));
    azure.done("POST", &format!("{machine}/powerOff"), Value::Null);
    for change in changes.clone() {
        azure.refuses("PATCH", &disk, change, 409, "OperationNotAllowed");
    }
    azure.done("POST", &format!("{machine}/deallocate"), Value::Null);
    assert_eq!(at(&azure.get(&disk), "properties.diskState"), "Reserved");
    changes.into_iter().for_each(|change| azure.done("PATCH", &disk, change));
    azure.refuses("PATCH", &disk, only("properties.diskSizeGB", 32), 400, "InvalidParameter");
}

#[test]
fn an_ephemeral_disk_is_no_resource_rules_out_deallocation_and_is_lost_to_a_redeploy() {
    const OPTION: &str = "storageProfile.osDisk.diffDiskSettings.option";
    let mut azure = Azure::with("", crate::azure::ephemeral());
    let machine = azure.add_machine(with(machine(), &format!("properties.{OPTION}"), "Local"));
    let disk = os_disk(&mut azure, &machine);
    azure.refuses("GET", &disk, Value::Null, 404, "ResourceNotFound");
    azure.done("PATCH", &machine, only("tags.still", "writable"));
    for path in [machine, web("")] {
        azure.refuses("POST", &format!("{path}/deallocate"), Value::Null, 409, "OperationNotAllowed");
    }
    azure.done("POST", &web("/redeploy"), Value::Null);
    assert_eq!(azure.each(|instance| instance.reimages), [1]);
}
