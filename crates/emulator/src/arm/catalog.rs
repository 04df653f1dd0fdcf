//! The locations on offer. Others are accepted too: these are the ones that are listed.

use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Location {
    pub display_name: &'static str,
    pub zones: &'static [&'static str],
    pub fault_domains: i64,
}

const fn zonal(display_name: &'static str, fault_domains: i64) -> Location {
    Location { display_name, zones: &["1", "2", "3"], fault_domains }
}

const fn regional(display_name: &'static str, fault_domains: i64) -> Location {
    Location { display_name, zones: &[], fault_domains }
}

pub(crate) const LOCATIONS: &[Location] = &[
    zonal("Australia East", 2),
    regional("Australia Southeast", 2),
    zonal("Brazil South", 2),
    zonal("Canada Central", 3),
    regional("Canada East", 2),
    zonal("Central India", 3),
    zonal("Central US", 3),
    zonal("East Asia", 2),
    zonal("East US", 3),
    zonal("East US 2", 3),
    zonal("France Central", 3),
    zonal("Germany West Central", 2),
    zonal("Italy North", 2),
    zonal("Japan East", 3),
    zonal("Korea Central", 2),
    regional("North Central US", 3),
    zonal("North Europe", 3),
    zonal("Norway East", 2),
    zonal("Poland Central", 2),
    zonal("South Africa North", 2),
    zonal("South Central US", 3),
    zonal("Southeast Asia", 2),
    zonal("Sweden Central", 3),
    zonal("Switzerland North", 2),
    zonal("UAE North", 2),
    zonal("UK South", 2),
    regional("UK West", 2),
    regional("West Central US", 2),
    zonal("West Europe", 3),
    regional("West US", 3),
    zonal("West US 2", 3),
    zonal("West US 3", 3),
];

/// `West Europe` and `westeurope` are one place.
pub(crate) fn location_name(text: &str) -> String {
    text.replace(' ', "").to_lowercase()
}

pub(crate) fn location(name: &str) -> Location {
    let listed = LOCATIONS.iter().find(|location| location_name(location.display_name) == name);
    listed.copied().unwrap_or(zonal("", 3))
}

/// Refuses zones that the location lacks.
pub(crate) fn check_zones(place: &str, zones: &[&str]) -> Result {
    let offered = location(place).zones;
    if let Some(zone) = zones.iter().find(|zone| !offered.contains(zone)) {
        let code = if offered.is_empty() { "LocationNotSupportAvailabilityZones" } else { "InvalidAvailabilityZone" };
        let message = format!(
            "The zone '{zone}' is not supported in location '{place}'. The supported zones are '{}'.",
            offered.join(",")
        );
        return Err(Error::new(400, code, message).at("zones"));
    }
    Ok(())
}
