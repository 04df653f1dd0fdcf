//! What Azure refuses to build on a size. The codes are from users' reports.

use serde_json::Value;

use super::images::Image;
use super::{Order, sizes};
use crate::error::Error;
use crate::fleet::is_spot;
use crate::json::Json;
use crate::scenario::Size;
use crate::world::World;

pub(super) fn clashes(world: &World, order: &Order, name: &str, image: &Image) -> Vec<Error> {
    let (size, zones) = (sizes::find(&world.scenario, name), order.document.texts("zones"));
    let is_in = |listed: &[String], zone: &&str| listed.iter().any(|it| it == zone);
    let is_barred = |barred: &[String]| barred.is_empty() || zones.iter().any(|zone| is_in(barred, zone));
    let offered = size.as_ref().and_then(|size| size.zones.as_deref());
    let is_withheld = sizes::withheld(&world.scenario, order.location(), name).any(is_barred)
        || offered.is_some_and(|offered| !zones.iter().all(|zone| is_in(offered, zone)));
    let mut found = Vec::new();
    if is_withheld {
        let message = format!(
            "The requested VM size '{name}' is currently not available in location '{}' zones '{}'. \
             Please try another size or deploy to a different location or different zone.",
            order.location(),
            zones.join(",")
        );
        found.push(Error::new(409, "SkuNotAvailable", message).at("sku.name"));
    }
    if let Some(size) = size {
        let all = [of_image(&size, order, image), of_storage(&size, order, image), of_the_rest(world, &size, order)];
        let clashes = all.into_iter().flatten().filter(|clash| clash.holds);
        found.extend(clashes.map(|it| Error::new(it.status, it.code, format!("The VM size '{name}' {}.", it.what))));
    }
    found
}

struct Clash {
    holds: bool,
    status: u16,
    code: &'static str,
    what: String,
}

fn clash(holds: bool, (status, code): (u16, &'static str), what: impl Into<String>) -> Clash {
    Clash { holds, status, code, what: what.into() }
}

const BAD_REQUEST: (u16, &str) = (400, "BadRequest");
const INVALID: (u16, &str) = (400, "InvalidParameter");
const NOT_ALLOWED: (u16, &str) = (409, "OperationNotAllowed");
const NOT_SUPPORTED: (u16, &str) = (400, "NotSupported");

fn of_image(size: &Size, order: &Order, image: &Image) -> Vec<Clash> {
    let takes = |controller: &&str| match size.capability("DiskControllerTypes") {
        Some(_) => size.has("DiskControllerTypes", controller),
        None => controller.eq_ignore_ascii_case("SCSI"),
    };
    let chosen = order.profile.text("storageProfile.diskControllerType");
    let (generation, architecture) = (image.generation.as_deref(), image.architecture.as_deref());
    // A size of which a scenario has said nothing else takes any controller.
    let is_described = size.capability("HyperVGenerations").is_some();
    vec![
        clash(
            generation.is_some_and(|it| size.lacks("HyperVGenerations", it)),
            BAD_REQUEST,
            format!("cannot boot Hypervisor Generation '{}'", generation.unwrap_or_default().trim_start_matches('V')),
        ),
        clash(
            architecture.is_some_and(|it| size.lacks("CpuArchitectureType", it)),
            BAD_REQUEST,
            format!("cannot run an image of CPU architecture '{}'", architecture.unwrap_or_default()),
        ),
        clash(
            is_described && chosen.is_some_and(|it| !takes(&it)),
            INVALID,
            format!("cannot boot with DiskControllerType '{}'", chosen.unwrap_or_default()),
        ),
        clash(
            is_described && generation.is_some() && !image.controllers().iter().any(takes),
            INVALID,
            "cannot boot with the disk controller types that the OS image supports",
        ),
    ]
}

fn of_storage(size: &Size, order: &Order, image: &Image) -> Vec<Clash> {
    let (os_disk, disks) = (order.profile.at("storageProfile.osDisk"), order.profile.items("storageProfile.dataDisks"));
    let uses = |kind: &str| {
        let is_it = |disk: &Value| disk.text("managedDisk.storageAccountType").is_some_and(|it| it.starts_with(kind));
        is_it(os_disk) || disks.iter().any(is_it)
    };
    let zones = order.document.texts("zones");
    let has_ultra = size.has("UltraSSDAvailable", "True")
        || (!size.ultra_zones.is_empty() && zones.iter().all(|zone| size.ultra_zones.iter().any(|it| it == zone)));
    let wants_ultra = uses("UltraSSD") || order.document.is_true("properties.additionalCapabilities.ultraSSDEnabled");
    let most = size.number("MaxDataDiskCount").unwrap_or(f64::MAX);
    let is_ephemeral = os_disk.has("diffDiskSettings");
    let needed = os_disk.integer("diskSizeGB").or(image.disk_gb).unwrap_or(1) as f64;
    let has_room = |(place, capability, per_gb): &(&str, &str, u32)| {
        os_disk.text("diffDiskSettings.placement").is_none_or(|chosen| chosen.eq_ignore_ascii_case(place))
            && !size.lacks("SupportedEphemeralOSDiskPlacements", place)
            && size.number(capability).is_none_or(|room| room >= needed * f64::from(*per_gb))
    };
    let places = [
        ("CacheDisk", "CachedDiskBytes", 1 << 30),
        ("ResourceDisk", "MaxResourceVolumeMB", 1 << 10),
        ("NvmeDisk", "NvmeDiskSizeInMiB", 1 << 10),
    ];
    vec![
        clash(uses("Premium") && size.lacks("PremiumIO", "True"), INVALID, "does not support Premium storage"),
        clash(
            wants_ultra && !has_ultra && size.capability("PremiumIO").is_some(),
            INVALID,
            "does not support UltraSSD",
        ),
        clash(disks.len() as f64 > most, NOT_ALLOWED, format!("allows at most {most} data disks")),
        clash(
            is_ephemeral && size.lacks("EphemeralOSDiskSupported", "True"),
            NOT_SUPPORTED,
            "does not support an ephemeral OS disk",
        ),
        clash(
            is_ephemeral && !places.iter().any(has_room),
            NOT_SUPPORTED,
            format!("has no room for an ephemeral OS disk of {needed} GB with this placement"),
        ),
    ]
}

fn of_the_rest(world: &World, size: &Size, order: &Order) -> Vec<Clash> {
    let profile = order.profile;
    let attached = profile.items("networkProfile.networkInterfaces").iter();
    let attached = attached.map(|it| world.store.follow(it, "id").map_or(&Value::Null, |interface| &interface.body));
    let interfaces: Vec<&Value> =
        profile.items("networkProfile.networkInterfaceConfigurations").iter().chain(attached).collect();
    let is_accelerated = interfaces.iter().any(|it| it.is_true("properties.enableAcceleratedNetworking"));
    let unaccelerated = match order.is_set() {
        true => "VMSizeIsNotPermittedToEnableAcceleratedNetworkingForVmss",
        false => "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
    };
    let most = size.number("MaxNetworkInterfaces").unwrap_or(f64::MAX);
    let is_untrusted = size.has("TrustedLaunchDisabled", "True") || size.lacks("HyperVGenerations", "V2");
    vec![
        clash(
            is_accelerated && size.lacks("AcceleratedNetworkingEnabled", "True"),
            (400, unaccelerated),
            "is not compatible with enabling Accelerated Networking",
        ),
        clash(
            interfaces.len() as f64 > most,
            (400, "NetworkInterfaceCountExceeded"),
            format!("allows at most {most} network interfaces"),
        ),
        clash(
            profile.is("securityProfile.securityType", "TrustedLaunch") && is_untrusted,
            BAD_REQUEST,
            "is not supported with the 'TrustedLaunch' security type",
        ),
        clash(
            profile.is_true("securityProfile.encryptionAtHost") && size.lacks("EncryptionAtHostSupported", "True"),
            INVALID,
            "does not support encryption at host",
        ),
        clash(
            is_spot(profile) && size.lacks("LowPriorityCapable", "True"),
            NOT_ALLOWED,
            "is not supported for Azure Spot",
        ),
    ]
}
