//! The ways in and out of a subnet: NAT gateways, IP prefixes, route tables and application gateways.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use crate::arm::Call;
use crate::error::{Error, Result, require};
use crate::json::Json;
use crate::kinds::{Kind, Shape, add_defaults, keep, keep_guid};
use crate::store::Resource;
use crate::type_names::{IP_CONFIGURATION, PUBLIC_ADDRESS};
use crate::world::World;

pub(super) const SUBNETS: (&str, &str) = ("subnets", "Microsoft.Network/virtualNetworks/subnets");

pub(super) const ROUTE_TABLE: Shape =
    Shape { embeds: &["routes"], back_references: &[SUBNETS], ..Shape::network("Microsoft.Network/routeTables") };

pub(super) struct NatGateway;

impl Kind for NatGateway {
    fn shape(&self) -> Shape {
        Shape { back_references: &[SUBNETS], ..Shape::network("Microsoft.Network/natGateways") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        add_defaults(resource, json!({"idleTimeoutInMinutes": 4}));
        Ok(())
    }
}

pub(super) struct Prefix;

impl Kind for Prefix {
    fn shape(&self) -> Shape {
        let back_references = &[("publicIPAddresses", PUBLIC_ADDRESS)];
        Shape { back_references, ..Shape::network("Microsoft.Network/publicIPPrefixes") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        add_defaults(resource, json!({"publicIPAddressVersion": "IPv4", "ipTags": []}));
        let version_6 = resource.body.is("properties.publicIPAddressVersion", "IPv6");
        let length = resource.body.integer("properties.prefixLength").ok_or_else(|| Error::missing("prefixLength"))?;
        let allowed = if version_6 { 124..=127 } else { 21..=31 };
        require(allowed.contains(&length), || {
            Error::invalid("prefixLength", format!("The length must be {} to {}.", allowed.start(), allowed.end()))
        })?;
        // Each gets a block as large as a /21, from ranges that route nowhere.
        keep(resource, prior, "properties.ipPrefix", || {
            let block = (world.counters.reserve("public prefix", 1) as u16 as u32) << 11;
            match version_6 {
                true => format!("{}/{length}", Ipv6Addr::from_bits((0x2001_0db8_0001 << 80) + u128::from(block))),
                false => format!("{}/{length}", Ipv4Addr::from_bits(0xF000_0000 + block)),
            }
        });
        Ok(())
    }
}

pub(super) const POOL: Shape = Shape {
    back_references: &[("backendIPConfigurations", IP_CONFIGURATION)],
    ..Shape::network("Microsoft.Network/applicationGateways/backendAddressPools")
};

pub(super) const CERTIFICATE: Shape = Shape {
    secrets: &["properties.data", "properties.password"],
    ..Shape::network("Microsoft.Network/applicationGateways/sslCertificates")
};

pub(super) struct ApplicationGateway;

impl Kind for ApplicationGateway {
    fn shape(&self) -> Shape {
        let embeds = &[
            "authenticationCertificates",
            "backendAddressPools",
            "backendHttpSettingsCollection",
            "backendSettingsCollection",
            "frontendIPConfigurations",
            "frontendPorts",
            "gatewayIPConfigurations",
            "httpListeners",
            "listeners",
            "privateLinkConfigurations",
            "probes",
            "redirectConfigurations",
            "requestRoutingRules",
            "rewriteRuleSets",
            "routingRules",
            "sslCertificates",
            "sslProfiles",
            "trustedClientCertificates",
            "trustedRootCertificates",
            "urlPathMaps",
        ];
        Shape { embeds, ..Shape::network("Microsoft.Network/applicationGateways") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        resource.body.set("properties.operationalState", "Running");
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        crate::common_members::identity::render(world, &resource.id, document, true);
    }
}
