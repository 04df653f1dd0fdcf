//! Where instances are placed, and the images and galleries they are built from.

use serde_json::{Value, json};

use super::{always_200, require_no_children};
use crate::arm::{Call, catalog};
use crate::error::Result;
use crate::id::Id;
use crate::json::Json;
use crate::kinds::{Kind, Shape, add_defaults, keep};
use crate::store::Resource;
use crate::type_names::{MACHINE, SCALE_SET};
use crate::world::World;

pub(super) const AVAILABILITY_SET: Shape =
    Shape { back_references: &[("virtualMachines", MACHINE)], ..always_200("Microsoft.Compute/availabilitySets") };

pub(super) const PROXIMITY_GROUP: Shape = Shape {
    back_references: &[
        ("virtualMachines", MACHINE),
        ("virtualMachineScaleSets", SCALE_SET),
        ("availabilitySets", AVAILABILITY_SET.name),
    ],
    ..Shape::named("Microsoft.Compute/proximityPlacementGroups")
};

/// A resource that cannot be deleted before its children.
pub(super) struct Holder {
    shape: Shape,
    children: &'static str,
    /// Whether it lists their ids.
    lists: bool,
}

impl Holder {
    pub const APPLICATION: Self = Self::versioned("Microsoft.Compute/galleries/applications");
    pub const DEFINITION: Self = Self::versioned("Microsoft.Compute/galleries/images");
    pub const HOST_GROUP: Self = Self::group("Microsoft.Compute/hostGroups", "hosts");
    pub const RESERVATION_GROUP: Self =
        Self::group("Microsoft.Compute/capacityReservationGroups", "capacityReservations");

    const fn versioned(name: &'static str) -> Self {
        Self { shape: Shape::asynchronous(name), children: "versions", lists: false }
    }

    const fn group(name: &'static str, children: &'static str) -> Self {
        Self { shape: Shape::named(name), children, lists: true }
    }
}

impl Kind for Holder {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        resource.body.unset(&format!("properties.{}", self.children));
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        if self.lists {
            let children = world.store.children(&resource.id, self.children).map(|child| json!({"id": child.id}));
            document.set(&format!("properties.{}", self.children), children.collect::<Vec<_>>());
        }
    }

    fn before_delete(&self, world: &World, resource: &Resource) -> Result {
        require_no_children(world, &resource.id, &[self.children])
    }
}

pub(super) struct Host;

impl Kind for Host {
    fn shape(&self) -> Shape {
        let back_references = &[("virtualMachines", MACHINE)];
        Shape { back_references, ..Shape::asynchronous("Microsoft.Compute/hostGroups/hosts") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep(resource, prior, "properties.hostId", || world.new_guid());
        add_defaults(resource, json!({"autoReplaceOnFailure": true, "licenseType": "None", "platformFaultDomain": 0}));
        Ok(())
    }
}

pub(super) struct Reservation;

impl Kind for Reservation {
    fn shape(&self) -> Shape {
        Shape::asynchronous("Microsoft.Compute/capacityReservationGroups/capacityReservations")
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep(resource, prior, "properties.reservationId", || world.new_guid());
        keep(resource, prior, "properties.timeCreated", || world.now.to_string());
        Ok(())
    }
}

pub(super) struct Image;

impl Kind for Image {
    fn shape(&self) -> Shape {
        Shape::asynchronous(crate::offers::images::MANAGED)
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        add_defaults(resource, json!({"hyperVGeneration": "V1", "storageProfile": {"dataDisks": []}}));
        Ok(())
    }

    /// An image is a copy, so the disk or VM that it came from can be deleted.
    fn after_write(&self, world: &mut World, id: &Id) {
        if let Some(image) = world.store.get(id).cloned() {
            world.store.insert(Resource { uses: Default::default(), ..image });
        }
    }
}

pub(super) struct Gallery;

impl Kind for Gallery {
    fn shape(&self) -> Shape {
        Shape::asynchronous("Microsoft.Compute/galleries")
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        let unique = format!("{}-{}", resource.id.subscription(), resource.id.name().to_uppercase());
        resource.body.set("properties.identifier.uniqueName", unique);
        Ok(())
    }

    fn before_delete(&self, world: &World, resource: &Resource) -> Result {
        require_no_children(world, &resource.id, &["images", "applications"])
    }
}

/// A version of a gallery's image or application.
pub(super) struct Version(pub &'static str);

impl Kind for Version {
    fn shape(&self) -> Shape {
        Shape::asynchronous(self.0)
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep(resource, prior, "properties.publishingProfile.publishedDate", || world.now.to_string());
        let profile = json!({"excludeFromLatest": false, "replicaCount": 1, "storageAccountType": "Standard_LRS"});
        add_defaults(resource, json!({"publishingProfile": profile}));
        let source = world.store.follow(&resource.body, "properties.storageProfile.source.id");
        if let Some(size) = source.and_then(|image| image.body.integer("properties.storageProfile.osDisk.diskSizeGB")) {
            resource.body.set("properties.storageProfile.osDiskImage.sizeInGB", size);
        }
        // Target regions come back under their display names.
        for region in resource.body.items_mut("properties.publishingProfile.targetRegions") {
            let listed = catalog::location(&catalog::location_name(region.text("name").unwrap_or_default()));
            if !listed.display_name.is_empty() {
                region.set("name", listed.display_name);
            }
        }
        Ok(())
    }

    fn render(&self, _: &World, call: &Call, resource: &Resource, document: &mut Value) {
        if call.expands("ReplicationStatus") {
            let regions = resource.body.items("properties.publishingProfile.targetRegions").iter();
            let summary =
                regions.map(|region| json!({"region": region["name"], "state": "Completed", "progress": 100}));
            let status = json!({"aggregatedState": "Completed", "summary": summary.collect::<Vec<_>>()});
            document.set("properties.replicationStatus", status);
        }
    }
}
