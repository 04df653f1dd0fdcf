//! The VM sizes that are listed, with their capabilities as Azure's SKU list gives them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::arm::catalog::{Location, location_name};
use crate::json::Json;
use crate::scenario::{Scenario, Size, matches};

/// A size's cores, GB of memory, data disks, network interfaces, and GiB of temporary disk and of cache.
type Figures = (u32, f32, u32, u32, u32, u32);

struct Family {
    /// The name of its quota, without `Family`.
    quota: &'static str,
    /// Its sizes' names, with `#` for the number of cores.
    pattern: &'static str,
    sizes: &'static [Figures],
    /// Where it departs from [`USUAL`].
    traits: &'static [&'static [(&'static str, &'static str)]],
}

const USUAL: &[(&str, &str)] = &[
    ("HyperVGenerations", "V1,V2"),
    ("CpuArchitectureType", "x64"),
    ("PremiumIO", "True"),
    ("UltraSSDAvailable", "True"),
    ("AcceleratedNetworkingEnabled", "True"),
    ("EncryptionAtHostSupported", "True"),
    ("LowPriorityCapable", "True"),
];
const OLD: &[(&str, &str)] = &[
    ("HyperVGenerations", "V1"),
    ("PremiumIO", "False"),
    ("UltraSSDAvailable", "False"),
    ("EncryptionAtHostSupported", "False"),
    ("EphemeralOSDiskSupported", "False"),
];
const UNACCELERATED: &[(&str, &str)] = &[("AcceleratedNetworkingEnabled", "False")];
const NO_SPOT: &[(&str, &str)] = &[("LowPriorityCapable", "False")];
const NVME: &[(&str, &str)] = &[("HyperVGenerations", "V2"), ("DiskControllerTypes", "NVMe")];
const ARM: &[(&str, &str)] =
    &[("HyperVGenerations", "V2"), ("CpuArchitectureType", "Arm64"), ("TrustedLaunchDisabled", "True")];

const DISKLESS: &[Figures] =
    &[(2, 8., 4, 2, 0, 0), (4, 16., 8, 2, 0, 0), (8, 32., 16, 4, 0, 0), (16, 64., 32, 8, 0, 0)];

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family { quota: "standardAv2", pattern: "A#_v2", traits: &[OLD, UNACCELERATED],
        sizes: &[(1, 2., 2, 2, 10, 0), (2, 4., 4, 2, 20, 0), (4, 8., 8, 4, 40, 0), (8, 16., 16, 8, 80, 0)] },
    Family { quota: "standardBS", pattern: "B#s", traits: &[UNACCELERATED, NO_SPOT],
        sizes: &[(1, 1., 2, 2, 4, 30), (2, 4., 4, 3, 8, 30)] },
    Family { quota: "standardBS", pattern: "B#ms", traits: &[UNACCELERATED, NO_SPOT],
        sizes: &[(1, 2., 2, 2, 4, 30), (2, 8., 4, 3, 16, 30), (4, 16., 8, 4, 32, 30), (8, 32., 16, 4, 64, 30)] },
    Family { quota: "standardBsv2", pattern: "B#s_v2", traits: &[],
        sizes: &[(2, 8., 4, 2, 0, 0), (4, 16., 8, 2, 0, 0), (8, 32., 16, 2, 0, 0)] },
    Family { quota: "standardDv2", pattern: "D#_v2", traits: &[OLD], sizes: &[(1, 3.5, 4, 2, 50, 0), (2, 7., 8, 2, 100, 0)] },
    Family { quota: "standardDSv2", pattern: "DS#_v2", traits: &[], sizes: &[(1, 3.5, 4, 2, 7, 43), (2, 7., 8, 2, 14, 86)] },
    Family { quota: "standardDSv3", pattern: "D#s_v3", traits: &[],
        sizes: &[(2, 8., 4, 2, 16, 50), (4, 16., 8, 2, 32, 100), (8, 32., 16, 4, 64, 200), (16, 64., 32, 8, 128, 400)] },
    Family { quota: "standardDSv4", pattern: "D#s_v4", traits: &[], sizes: DISKLESS },
    Family { quota: "standardDSv5", pattern: "D#s_v5", traits: &[], sizes: DISKLESS },
    Family { quota: "standardDSv5", pattern: "D#s_v5", traits: &[], sizes: &[(32, 128., 32, 8, 0, 0), (64, 256., 32, 8, 0, 0)] },
    Family { quota: "standardDDSv5", pattern: "D#ds_v5", traits: &[],
        sizes: &[(2, 8., 4, 2, 75, 50), (4, 16., 8, 2, 150, 100), (8, 32., 16, 4, 300, 200), (16, 64., 32, 8, 600, 400)] },
    Family { quota: "standardDASv5", pattern: "D#as_v5", traits: &[], sizes: DISKLESS },
    Family { quota: "standardDPSv5", pattern: "D#ps_v5", traits: &[ARM],
        sizes: &[(2, 8., 4, 2, 0, 0), (4, 16., 8, 2, 0, 0), (8, 32., 16, 4, 0, 0)] },
    Family { quota: "StandardDsv6", pattern: "D#s_v6", traits: &[NVME],
        sizes: &[(2, 8., 8, 2, 0, 0), (4, 16., 12, 2, 0, 0), (8, 32., 24, 4, 0, 0), (16, 64., 48, 8, 0, 0)] },
    Family { quota: "StandardDdsv6", pattern: "D#ds_v6", traits: &[NVME],
        sizes: &[(2, 8., 8, 2, 110, 0), (4, 16., 12, 2, 220, 0), (8, 32., 24, 4, 440, 0), (16, 64., 48, 8, 880, 0)] },
    Family { quota: "standardESv5", pattern: "E#s_v5", traits: &[],
        sizes: &[(2, 16., 4, 2, 0, 0), (4, 32., 8, 2, 0, 0), (8, 64., 16, 4, 0, 0), (16, 128., 32, 8, 0, 0)] },
    Family { quota: "standardF", pattern: "F#", traits: &[OLD],
        sizes: &[(1, 2., 4, 2, 16, 0), (2, 4., 8, 2, 32, 0), (4, 8., 16, 4, 64, 0), (8, 16., 32, 8, 128, 0)] },
    Family { quota: "standardFSv2", pattern: "F#s_v2", traits: &[],
        sizes: &[(2, 4., 4, 2, 16, 32), (4, 8., 8, 2, 32, 64), (8, 16., 16, 4, 64, 128), (16, 32., 32, 4, 128, 256)] },
];

static BUILT_IN: LazyLock<Vec<Size>> =
    LazyLock::new(|| FAMILIES.iter().flat_map(|family| family.sizes.iter().map(|size| family.size(*size))).collect());

impl Family {
    fn size(&self, (cores, memory, disks, interfaces, temporary, cache): Figures) -> Size {
        let own = self.traits.iter().copied().flatten();
        let mut capabilities: BTreeMap<String, String> =
            USUAL.iter().chain(own).map(|(name, value)| ((*name).into(), (*value).into())).collect();
        let has_nvme = capabilities.contains_key("DiskControllerTypes");
        let is_ephemeral = temporary > 0 && !capabilities.contains_key("EphemeralOSDiskSupported");
        let mut add = |name: &str, value: &dyn ToString| capabilities.insert(name.into(), value.to_string());
        add("vCPUs", &cores);
        add("MemoryGB", &memory);
        add("MaxDataDiskCount", &disks);
        add("MaxNetworkInterfaces", &interfaces);
        add("MaxResourceVolumeMB", &if has_nvme { 0 } else { temporary << 10 });
        add("EphemeralOSDiskSupported", &if is_ephemeral { "True" } else { "False" });
        if is_ephemeral {
            add("SupportedEphemeralOSDiskPlacements", &if has_nvme { "NvmeDisk" } else { "ResourceDisk,CacheDisk" });
            match has_nvme {
                true => add("NvmeDiskSizeInMiB", &(temporary << 10)),
                false => add("CachedDiskBytes", &(u64::from(cache) << 30)),
            };
        }
        let name = format!("Standard_{}", self.pattern.replace('#', &cores.to_string()));
        Size { name, family: Some(format!("{}Family", self.quota)), capabilities, ..Size::default() }
    }
}

impl Size {
    pub(crate) fn capability(&self, name: &str) -> Option<&str> {
        self.capabilities.get(name).map(String::as_str)
    }

    pub(crate) fn number(&self, name: &str) -> Option<f64> {
        self.capability(name)?.parse().ok()
    }

    pub(crate) fn has(&self, name: &str, value: &str) -> bool {
        self.capability(name).is_some_and(|values| values.split(',').any(|it| it.trim().eq_ignore_ascii_case(value)))
    }

    /// Whether it has this capability, and `value` is not among that capability's values.
    pub(crate) fn lacks(&self, name: &str, value: &str) -> bool {
        self.capability(name).is_some() && !self.has(name, value)
    }

    fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

/// A scenario's size is laid over the built-in one of the same name.
pub(crate) fn find<'a>(scenario: &'a Scenario, name: &str) -> Option<Cow<'a, Size>> {
    let built_in = BUILT_IN.iter().find(|size| size.is_named(name));
    let own = scenario.size.iter().find(|size| size.is_named(name));
    let (Some(own), Some(built_in)) = (own, built_in) else { return own.or(built_in).map(Cow::Borrowed) };
    let capabilities = built_in.capabilities.clone().into_iter().chain(own.capabilities.clone()).collect();
    Some(Cow::Owned(Size { capabilities, family: own.family.clone().or(built_in.family.clone()), ..own.clone() }))
}

pub(crate) fn all(scenario: &Scenario) -> impl Iterator<Item = Cow<'_, Size>> {
    let added = scenario.size.iter().filter(|own| !BUILT_IN.iter().any(|size| size.is_named(&own.name)));
    BUILT_IN.iter().chain(added).filter_map(|size| find(scenario, &size.name))
}

/// For a size that is not listed, the first number in its name.
pub(crate) fn cores(scenario: &Scenario, size: &str) -> u64 {
    let mut numbers = size.split(|letter: char| !letter.is_ascii_digit());
    let listed = find(scenario, size).and_then(|size| size.capability("vCPUs")?.parse::<u16>().ok());
    listed.or(numbers.find_map(|digits| digits.parse().ok())).map_or(2, |cores| cores.max(1).into())
}

/// The zones of each restriction on a size; an empty list bars the whole location.
pub(super) fn withheld<'a>(
    scenario: &'a Scenario,
    place: &'a str,
    size: &'a str,
) -> impl Iterator<Item = &'a [String]> {
    let rules = scenario.restricted_size.iter();
    rules
        .filter(move |rule| {
            matches(&rule.size_contains, size) && matches(&rule.location_contains.as_deref().map(location_name), place)
        })
        .map(|rule| rule.zones.as_slice())
}

/// A location's part of the resource SKU list.
pub(crate) fn skus(scenario: &Scenario, location: &Location) -> Vec<Value> {
    let place = location_name(location.display_name);
    let capability = |name: &str, value: &dyn ToString| json!({"name": name, "value": value.to_string()});
    // Azure gives a location's fault domain count only as a capability of availability sets.
    let mut skus = Vec::from([("Aligned", location.fault_domains), ("Classic", 3)].map(|(name, count)| {
        json!({
            "resourceType": "availabilitySets", "name": name, "locations": [place], "restrictions": [],
            "locationInfo": [{"location": place, "zones": [], "zoneDetails": []}],
            "capabilities": [capability("MaximumPlatformFaultDomainCount", &count)],
        })
    }));
    for size in all(scenario) {
        let zones = size.zones.as_ref().map_or(json!(location.zones), |zones| json!(zones));
        let ultra = json!({"Name": size.ultra_zones, "capabilities": [capability("UltraSSDAvailable", &"True")]});
        let details: Vec<_> = (!size.ultra_zones.is_empty()).then_some(ultra).into_iter().collect();
        let restrictions = withheld(scenario, &place, &size.name).map(|zones| restriction(&place, zones));
        skus.push(json!({
            "resourceType": "virtualMachines", "name": size.name, "tier": "Standard",
            "size": size.name.trim_start_matches("Standard_"), "family": size.family,
            "locations": [place], "restrictions": restrictions.collect::<Vec<_>>(),
            "locationInfo": [{"location": place, "zones": zones, "zoneDetails": details}],
            "capabilities": size.capabilities.iter().map(|(name, value)| capability(name, value)).collect::<Vec<_>>(),
        }));
    }
    skus
}

fn restriction(place: &str, zones: &[String]) -> Value {
    let mut restriction = json!({
        "type": "Location", "values": [place], "reasonCode": "NotAvailableForSubscription",
        "restrictionInfo": {"locations": [place]},
    });
    if !zones.is_empty() {
        restriction.set("type", "Zone");
        restriction.set("restrictionInfo.zones", zones);
    }
    restriction
}
