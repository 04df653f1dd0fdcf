//! What a scale set or a VM asks of Azure, taken from its JSON. It holds no secret, so a plan can carry it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use vmss_arm::ResourceId;
use vmss_compute::json::{at, items, text};

use crate::finding::Argument;
use crate::image::{ImageName, Plan};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Demand {
    arm_type: String,
    group: String,
    name: String,
    pub(crate) location: String,
    pub(crate) build: Build,
    pub(crate) count: u64,
    /// Of a Spot set: how many instances are regular all the same, and what percentage of the rest.
    pub(crate) regular: (u64, u64),
    pub(crate) overprovisions: bool,
    /// The IPv4 addresses of one instance, by subnet.
    pub(crate) subnets: BTreeMap<String, u64>,
    /// Its cores are charged to a capacity reservation or a dedicated host.
    pub(crate) is_prepaid: bool,
    pub(crate) is_at_edge: bool,
    /// These have no value yet, so their absence means nothing.
    unknown: BTreeSet<Argument>,
}

/// What each instance is made of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Build {
    /// One size, or those of a mix.
    pub sizes: Vec<String>,
    pub zones: BTreeSet<String>,
    pub is_spot: bool,
    pub image: Option<ImageName>,
    pub plan: Option<Plan>,
    pub os: String,
    pub has_login: bool,
    pub os_disk: OsDisk,
    pub data_disk_types: Vec<String>,
    pub allows_ultra_disks: bool,
    pub controller: String,
    pub interfaces: u64,
    pub is_accelerated: bool,
    /// A VM's interfaces are resources of their own.
    pub interface_ids: Vec<String>,
    pub security_type: String,
    pub encrypts_at_host: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OsDisk {
    pub kind: String,
    pub gb: Option<u64>,
    /// Nobody chose its size, so it grows with the image.
    pub follows_image: bool,
    /// Of an ephemeral disk. It is empty if Azure may choose.
    pub placement: Option<String>,
}

impl Demand {
    /// `json` is the body that would create it, or what Azure returns for it.
    pub fn of(arm_type: &str, (group, name): (&str, &str), json: &Json) -> Demand {
        let is_set = arm_type == vmss_compute::SCALE_SET;
        let profile = at(json, if is_set { vmss_compute::PROFILE } else { "properties" });
        let mix = |member| at(json, "properties.priorityMixPolicy")[member].as_u64().unwrap_or(0);
        let homes = [&profile["capacityReservation"]["capacityReservationGroup"], &json["properties"]["hostGroup"]];
        Demand {
            arm_type: arm_type.to_owned(),
            group: group.trim().to_owned(),
            name: name.trim().to_owned(),
            location: squeezed(text(json, "location")),
            build: Build::of(json, profile),
            count: if is_set { vmss_compute::capacity(json) as u64 } else { 1 },
            regular: (mix("baseRegularPriorityCount"), mix("regularPriorityPercentageAboveBase").min(100)),
            overprovisions: *at(json, "properties.overprovision") == true,
            subnets: subnets(profile),
            is_prepaid: homes.into_iter().chain([&json["properties"]["host"]]).any(|home| home["id"].is_string()),
            is_at_edge: !json["extendedLocation"].is_null(),
            unknown: BTreeSet::new(),
        }
    }

    pub fn with_unknown(self, unknown: impl IntoIterator<Item = Argument>) -> Demand {
        Demand { unknown: unknown.into_iter().collect(), ..self }
    }

    /// The size of its OS disk is only the one that Azure once took from an image.
    pub fn with_unchosen_disk_size(mut self) -> Demand {
        self.build.os_disk.follows_image = true;
        self
    }

    pub(crate) fn knows(&self, arguments: &[Argument]) -> bool {
        !arguments.iter().any(|argument| self.unknown.contains(argument))
    }

    /// A Flexible set that only holds VMs has none.
    pub(crate) fn has_instances(&self) -> bool {
        !self.build.sizes.is_empty() || !self.knows(&[Argument::Size])
    }

    pub(crate) fn id_in(&self, subscription: &str) -> Option<ResourceId> {
        ResourceId::new(subscription, &self.group, &self.arm_type, &self.name).ok()
    }

    /// What tells it from the other resources of a plan, once its name is known.
    pub(crate) fn key(&self) -> Option<String> {
        self.knows(&[Argument::Name]).then(|| format!("{}/{}/{}", self.group, self.arm_type, self.name).to_lowercase())
    }
}

impl Build {
    fn of(json: &Json, profile: &Json) -> Build {
        let (storage, network) = (&profile["storageProfile"], &profile["networkProfile"]);
        let (disk, configurations) = (&storage["osDisk"], items(network, "networkInterfaceConfigurations"));
        let mix = items(json, "properties.skuProfile.vmSizes").iter().map(|size| text(size, "name"));
        let sizes = mix.chain([text(json, "sku.name"), text(profile, "hardwareProfile.vmSize")]).map(str::trim);
        let kind = |disk: &Json| text(disk, "managedDisk.storageAccountType").to_owned();
        let systems = [("linuxConfiguration", "Linux"), ("windowsConfiguration", "Windows")];
        let configured = systems.into_iter().find(|(member, _)| profile["osProfile"][member].is_object());
        let interface_ids: Vec<String> =
            items(network, "networkInterfaces").iter().map(|interface| text(interface, "id").to_owned()).collect();
        Build {
            sizes: sizes.filter(|size| !size.is_empty() && !size.eq_ignore_ascii_case("Mix")).map(Into::into).collect(),
            zones: items(json, "zones").iter().filter_map(|zone| Some(zone.as_str()?.trim().to_owned())).collect(),
            is_spot: ["spot", "low"].contains(&squeezed(text(profile, "priority")).as_str()),
            image: ImageName::of(&storage["imageReference"]),
            plan: Plan::of(&json["plan"]),
            os: disk["osType"].as_str().or(configured.map(|(_, os)| os)).unwrap_or_default().to_owned(),
            has_login: profile["osProfile"]["adminUsername"].is_string(),
            os_disk: OsDisk {
                kind: kind(disk),
                gb: disk["diskSizeGB"].as_u64(),
                follows_image: false,
                placement: disk["diffDiskSettings"]
                    .as_object()
                    .map(|_| text(disk, "diffDiskSettings.placement").into()),
            },
            data_disk_types: items(storage, "dataDisks").iter().map(kind).collect(),
            allows_ultra_disks: *at(json, "properties.additionalCapabilities.ultraSSDEnabled") == true,
            controller: text(storage, "diskControllerType").to_owned(),
            interfaces: (configurations.len() + interface_ids.len()) as u64,
            is_accelerated: configurations.iter().any(is_accelerated),
            interface_ids,
            security_type: text(profile, "securityProfile.securityType").to_owned(),
            encrypts_at_host: *at(profile, "securityProfile.encryptionAtHost") == true,
        }
    }

    pub fn has_trusted_launch(&self) -> bool {
        self.security_type.eq_ignore_ascii_case("TrustedLaunch")
    }
}

pub(crate) fn is_accelerated(interface: &Json) -> bool {
    *at(interface, "properties.enableAcceleratedNetworking") == true
}

fn subnets(profile: &Json) -> BTreeMap<String, u64> {
    let interfaces = items(profile, "networkProfile.networkInterfaceConfigurations").iter();
    let mut counts = BTreeMap::new();
    for address in interfaces.flat_map(|interface| items(interface, "properties.ipConfigurations")) {
        let subnet = text(address, "properties.subnet.id").trim().to_lowercase();
        if !subnet.is_empty() && !text(address, "properties.privateIPAddressVersion").eq_ignore_ascii_case("IPv6") {
            *counts.entry(subnet).or_default() += 1;
        }
    }
    counts
}

/// Azure spells regions and families with and without spaces and capitals.
pub(crate) fn squeezed(name: &str) -> String {
    name.split_whitespace().collect::<String>().to_lowercase()
}
