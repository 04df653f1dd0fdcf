//! A region's VM sizes, cut down from Azure's SKU list to what the checks use.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value as Json;
use vmss_arm::{Error, Route};
use vmss_compute::json::{items, text};

use crate::demand::squeezed;
use crate::finding::Topic;
use crate::memo::Turn;
use crate::survey::Survey;

const API_VERSION: &str = "2021-07-01";

/// The capabilities that are kept. Each variant has the name that Azure gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Capability {
    VCpus,
    MemoryGB,
    GPUs,
    RetirementDateUtc,
    HyperVGenerations,
    CpuArchitectureType,
    DiskControllerTypes,
    PremiumIO,
    UltraSSDAvailable,
    MaxDataDiskCount,
    MaxNetworkInterfaces,
    AcceleratedNetworkingEnabled,
    EphemeralOSDiskSupported,
    SupportedEphemeralOSDiskPlacements,
    CachedDiskBytes,
    MaxResourceVolumeMB,
    NvmeDiskSizeInMiB,
    TrustedLaunchDisabled,
    EncryptionAtHostSupported,
    LowPriorityCapable,
}

impl Capability {
    fn named(name: &str) -> Option<Capability> {
        use Capability::*;
        Some(match name {
            "vCPUs" => VCpus,
            "MemoryGB" => MemoryGB,
            "GPUs" => GPUs,
            "RetirementDateUtc" => RetirementDateUtc,
            "HyperVGenerations" => HyperVGenerations,
            "CpuArchitectureType" => CpuArchitectureType,
            "DiskControllerTypes" => DiskControllerTypes,
            "PremiumIO" => PremiumIO,
            "UltraSSDAvailable" => UltraSSDAvailable,
            "MaxDataDiskCount" => MaxDataDiskCount,
            "MaxNetworkInterfaces" => MaxNetworkInterfaces,
            "AcceleratedNetworkingEnabled" => AcceleratedNetworkingEnabled,
            "EphemeralOSDiskSupported" => EphemeralOSDiskSupported,
            "SupportedEphemeralOSDiskPlacements" => SupportedEphemeralOSDiskPlacements,
            "CachedDiskBytes" => CachedDiskBytes,
            "MaxResourceVolumeMB" => MaxResourceVolumeMB,
            "NvmeDiskSizeInMiB" => NvmeDiskSizeInMiB,
            "TrustedLaunchDisabled" => TrustedLaunchDisabled,
            "EncryptionAtHostSupported" => EncryptionAtHostSupported,
            "LowPriorityCapable" => LowPriorityCapable,
            _ => return None,
        })
    }
}

/// By name, in lower case.
#[derive(Default)]
pub(crate) struct Sizes(HashMap<String, Size>);

#[derive(Default)]
pub(crate) struct Size {
    pub name: String,
    /// The name of its quota.
    pub family: String,
    /// Why the subscription may not use it anywhere in the region.
    pub withheld: Option<String>,
    /// The zones that have it, if Azure lists any, and those of them that the subscription may not use.
    pub zones: BTreeSet<String>,
    pub withheld_zones: BTreeSet<String>,
    pub ultra_zones: BTreeSet<String>,
    capabilities: Box<[(Capability, Box<str>)]>,
}

impl Sizes {
    fn of(skus: &[Json], location: &str) -> Sizes {
        let sizes = skus.iter().filter_map(|sku| Size::of(sku, location));
        Sizes(sizes.map(|size| (size.name.to_lowercase(), size)).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Size> {
        self.0.get(&name.to_lowercase())
    }

    pub fn all(&self) -> impl Iterator<Item = &Size> {
        self.0.values()
    }
}

impl Size {
    /// Azure Stack ignores the filter and lists every region.
    fn of(sku: &Json, location: &str) -> Option<Size> {
        let is_here = |place: &&Json| squeezed(text(place, "location")) == location;
        let place = items(sku, "locationInfo").iter().find(is_here)?;
        let restrictions = |kind| items(sku, "restrictions").iter().filter(move |it| text(it, "type") == kind);
        let has_ultra = |details: &&Json| {
            capabilities(details).any(|(name, value)| name == Capability::UltraSSDAvailable && &*value == "True")
        };
        let ultra = items(place, "zoneDetails").iter().filter(has_ultra);
        (text(sku, "resourceType") == "virtualMachines").then(|| Size {
            name: text(sku, "name").to_owned(),
            family: text(sku, "family").to_owned(),
            withheld: restrictions("Location").next().map(|it| text(it, "reasonCode").to_owned()),
            zones: texts(place, "zones").collect(),
            withheld_zones: restrictions("Zone").flat_map(|it| texts(it, "restrictionInfo.zones")).collect(),
            // Recorded as `Name`, and specified as `name`.
            ultra_zones: ultra.flat_map(|details| texts(details, "Name").chain(texts(details, "name"))).collect(),
            capabilities: capabilities(sku).collect(),
        })
    }

    pub fn unlisted(name: &str) -> Size {
        Size { name: name.to_owned(), ..Size::default() }
    }

    pub fn get(&self, capability: Capability) -> Option<&str> {
        self.capabilities.iter().find(|(name, _)| *name == capability).map(|(_, value)| &**value)
    }

    pub fn number(&self, capability: Capability) -> Option<f64> {
        self.get(capability)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub fn cores(&self) -> Option<u64> {
        self.number(Capability::VCpus).map(|cores| u64::from(cores as u16))
    }

    /// The capability as Azure gives it, if that is without `value`. One that is absent is no word against anything.
    pub fn lacks(&self, capability: Capability, value: &str) -> Option<String> {
        self.get(capability).filter(|values| !lists(values, value)).map(|values| format!("{capability:?} = {values}"))
    }
}

/// Whether a list with commas holds a value.
pub(crate) fn lists(values: &str, value: &str) -> bool {
    values.split(',').any(|each| each.trim().eq_ignore_ascii_case(value.trim()))
}

fn capabilities(json: &Json) -> impl Iterator<Item = (Capability, Box<str>)> {
    items(json, "capabilities")
        .iter()
        .filter_map(|it| Some((Capability::named(text(it, "name"))?, it["value"].as_str()?.into())))
}

fn texts<'a>(json: &'a Json, path: &str) -> impl Iterator<Item = String> + use<'a> {
    items(json, path).iter().filter_map(|item| item.as_str().map(str::to_owned))
}

impl Survey<'_> {
    /// No apply alters them, so they are never read twice.
    pub(crate) async fn sizes(&mut self, location: &str) -> Option<Arc<Sizes>> {
        let read = async {
            let route = Route::subscription(&self.subscription, API_VERSION)?.join("providers/Microsoft.Compute/skus");
            let filter = format!("location eq '{}'", location.replace('\'', "''"));
            let skus = self.client.list(&self.patient(), &route.query("$filter", &filter)).await?;
            Ok::<_, Error>(Sizes::of(&skus, location))
        };
        let key = format!("{}/{location}", self.subscription);
        let reading = self.preflight.memory.sizes.get(&key, Turn::default(), read).await;
        self.noting(Topic::Size, reading)
    }
}
