//! Managed disks, and the encryption sets that hold their keys.

use serde_json::{Value, json};

use super::machine::is_deallocated;
use super::{Kind, Shape, add_defaults, keep};
use crate::arm::Call;
use crate::arm::references::Reference;
use crate::common_members::identity;
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::{Json, fill, same};
use crate::store::Resource;
use crate::type_names::{DISK, MACHINE};
use crate::world::World;

pub(super) const KINDS: &[&dyn Kind] = &[&Disk, &EncryptionSet];

const SIZE: &str = "properties.diskSizeGB";
const KEYS: &str = "properties.encryption.diskEncryptionSetId";
const ENCRYPTION: &str = "properties.encryption.type";
const PLATFORM_KEY: &str = "EncryptionAtRestWithPlatformKey";
const CUSTOMER_KEY: &str = "EncryptionAtRestWithCustomerKey";
const BOTH_KEYS: &str = "EncryptionAtRestWithPlatformAndCustomerKeys";

struct Disk;

impl Kind for Disk {
    fn shape(&self) -> Shape {
        Shape { created_status: 202, ..Shape::asynchronous(DISK) }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep(resource, prior, "properties.timeCreated", || world.now.to_string());
        let size = prior.and_then(|prior| prior.body.integer(SIZE)).unwrap_or(30);
        add_defaults(
            resource,
            json!({"diskSizeGB": size, "networkAccessPolicy": "AllowAll", "publicNetworkAccess": "Enabled"}),
        );
        fill(&mut resource.body, json!({"sku": {"name": "Standard_LRS"}}));
        check_encryption(world, &resource.body)?;
        let given = encryption(world, &resource.body);
        resource.body.set_default(ENCRYPTION, given);
        prior.map_or(Ok(()), |prior| check_changes(world, &resource.body, prior))
    }

    fn references(&self, body: &Value) -> Vec<Reference> {
        Vec::from_iter(body.text(KEYS).map(|keys| Reference { target: Id::new(keys), holds: true }))
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        let machine = machine(world, &resource.id);
        let state =
            machine.map_or("Unattached", |machine| if is_deallocated(machine) { "Reserved" } else { "Attached" });
        document.set("properties.diskState", state);
        document.unset("managedBy");
        if let Some(machine) = machine {
            document.set("managedBy", &machine.id);
        }
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        Error::not_allowed(format!("Disk {} is attached to VM {user}.", id.name()))
    }
}

/// The managed disk that an entry of a VM's storage profile stands for.
pub(crate) fn of_entry(world: &World, entry: &Value) -> Value {
    let mut disk = json!({});
    disk.copy("sku.name", entry, "managedDisk.storageAccountType");
    disk.copy("properties.creationData.createOption", entry, "createOption");
    disk.copy(SIZE, entry, "diskSizeGB");
    disk.copy("properties.osType", entry, "osType");
    disk.copy(KEYS, entry, "managedDisk.diskEncryptionSet.id");
    let given = encryption(world, &disk);
    disk.set(ENCRYPTION, given);
    disk
}

fn machine<'a>(world: &'a World, disk: &Id) -> Option<&'a Resource> {
    world.store.users(disk).find(|user| user.id.has_type(MACHINE))
}

/// The type of encryption that a disk's encryption set, or the lack of one, gives it.
fn encryption(world: &World, disk: &Value) -> &'static str {
    match world.store.follow(disk, KEYS) {
        Some(keys) if keys.body.is("properties.encryptionType", BOTH_KEYS) => BOTH_KEYS,
        _ if disk.text(KEYS).is_some() => CUSTOMER_KEY,
        _ => PLATFORM_KEY,
    }
}

/// Reported: a platform key with a set (azure-cli#22484), and one key with a set for two (azurerm#10588).
fn check_encryption(world: &World, disk: &Value) -> Result {
    let (Some(asked), Some(keys)) = (disk.text(ENCRYPTION), world.store.follow(disk, KEYS)) else {
        return Ok(());
    };
    let given = encryption(world, disk);
    require(asked.eq_ignore_ascii_case(given), || {
        let name = keys.id.name();
        Error::invalid("encryption.type", format!("The disk encryption set '{name}' gives {given}, not {asked}."))
    })
}

/// Microsoft's disk docs: an OS disk grows, and any disk changes its keys, only while its VM is deallocated.
fn check_changes(world: &World, disk: &Value, prior: &Resource) -> Result {
    require(disk.integer(SIZE) >= prior.body.integer(SIZE), Error::resized_down)?;
    let Some(machine) = machine(world, &prior.id).filter(|machine| !is_deallocated(machine)) else {
        return Ok(());
    };
    let changes = |path| !same(disk.at(path), prior.body.at(path));
    let boots = machine.body.is("properties.storageProfile.osDisk.managedDisk.id", prior.id.as_str());
    let refuse = |verb: &str| {
        let (name, machine) = (prior.id.name(), &machine.id);
        Error::not_allowed(format!("Cannot {verb} disk {name} while it is attached to running VM {machine}."))
    };
    require(!(boots && changes(SIZE)), || refuse("resize"))?;
    require(!changes(KEYS), || refuse("change the encryption of"))
}

struct EncryptionSet;

impl Kind for EncryptionSet {
    fn shape(&self) -> Shape {
        Shape { created_status: 202, ..Shape::asynchronous("Microsoft.Compute/diskEncryptionSets") }
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        add_defaults(resource, json!({"encryptionType": CUSTOMER_KEY}));
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        identity::render(world, &resource.id, document, true);
    }
}
