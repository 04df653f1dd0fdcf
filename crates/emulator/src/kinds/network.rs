//! Virtual networks, subnets, public addresses and network interfaces.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use super::{Kind, Shape, add_defaults, keep_guid};
use crate::arm::Call;
use crate::error::{Error, Result, require};
use crate::id::{Id, guid};
use crate::json::{Json, fill};
use crate::message::Response;
use crate::offers::addresses;
use crate::store::{Provisioning, Resource};
use crate::type_names::{INTERFACE, IP_CONFIGURATION, MACHINE, PUBLIC_ADDRESS};
use crate::world::World;

pub(super) const KINDS: &[&dyn Kind] = &[&VirtualNetwork, &Subnet, &PublicAddress, &Interface, &IpConfiguration];

struct VirtualNetwork;

impl Kind for VirtualNetwork {
    fn shape(&self) -> Shape {
        Shape { embeds: &["subnets", "virtualNetworkPeerings"], ..Shape::network("Microsoft.Network/virtualNetworks") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        resource.body.texts("properties.addressSpace.addressPrefixes").into_iter().try_for_each(check_prefix)?;
        keep_guid(world, resource, prior);
        add_defaults(resource, json!({"enableDdosProtection": false, "enableVmProtection": false}));
        Ok(())
    }

    fn action(&self, world: &mut World, call: &Call, id: &Id, name: &str) -> Option<Result<Response>> {
        (call.method == "GET" && name == "usages").then(|| Ok(Response::ok(&addresses::usages(world, id))))
    }
}

struct Subnet;

impl Kind for Subnet {
    fn shape(&self) -> Shape {
        Shape {
            back_references: &[("ipConfigurations", IP_CONFIGURATION)],
            ..Shape::network("Microsoft.Network/virtualNetworks/subnets")
        }
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        prefixes(&resource.body).try_for_each(check_prefix)?;
        let defaults = json!({"delegations": [], "privateEndpointNetworkPolicies": "Enabled", "privateLinkServiceNetworkPolicies": "Enabled"});
        add_defaults(resource, defaults);
        Ok(())
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        let message = format!(
            "Subnet {} is in use by {user} and cannot be deleted. In order to delete the subnet, delete all the resources within the subnet.",
            id.name()
        );
        Error::new(400, "InUseSubnetCannotBeDeleted", message)
    }
}

struct PublicAddress;

impl Kind for PublicAddress {
    fn shape(&self) -> Shape {
        Shape { retry_after: 1, ..Shape::network(PUBLIC_ADDRESS) }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        for computed in ["properties.ipAddress", "properties.ipConfiguration", "properties.natGateway"] {
            resource.body.unset(computed);
        }
        resource.memo.set_default("serial", world.counters.reserve("public address", 1));
        fill(&mut resource.body, json!({"sku": {"name": "Basic", "tier": "Regional"}}));
        let defaults = json!({"publicIPAddressVersion": "IPv4", "publicIPAllocationMethod": "Dynamic", "idleTimeoutInMinutes": 4, "ipTags": []});
        add_defaults(resource, defaults);
        let body = &mut resource.body;
        if let (Some(label), Some(location)) =
            (body.text("properties.dnsSettings.domainNameLabel"), body.text("location"))
        {
            body.set("properties.dnsSettings.fqdn", format!("{label}.{location}.cloudapp.azure.com"));
        }
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        let user = world.store.users(&resource.id).next();
        if let Some(user) = user {
            let member = if user.id.is_top_level() { "natGateway" } else { "ipConfiguration" };
            document.set(&format!("properties.{member}.id"), &user.id);
        }
        let is_new = resource.version == 1 && resource.provisioning != Provisioning::Succeeded;
        if !is_new && (user.is_some() || document.is("properties.publicIPAllocationMethod", "Static")) {
            let serial = resource.memo.at("serial").as_u64().unwrap_or(0);
            document.set(
                "properties.ipAddress",
                public_address(serial, document.is("properties.publicIPAddressVersion", "IPv6")),
            );
        }
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        let message =
            format!("Public IP address {id} can not be deleted since it is still allocated to resource {user}.");
        Error::new(400, "PublicIPAddressCannotBeDeleted", message)
    }
}

struct Interface;

impl Kind for Interface {
    fn shape(&self) -> Shape {
        Shape { embeds: &["ipConfigurations"], ..Shape::network(INTERFACE) }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        for computed in ["properties.virtualMachine", "properties.macAddress"] {
            resource.body.unset(computed);
        }
        if let [only] = resource.body.items_mut("properties.ipConfigurations") {
            only.set("properties.primary", true);
        }
        let dns = json!({"dnsServers": [], "appliedDnsServers": []});
        add_defaults(
            resource,
            json!({"dnsSettings": dns, "enableAcceleratedNetworking": false, "enableIPForwarding": false}),
        );
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        if let Some(machine) = world.store.users(&resource.id).find(|user| user.id.has_type(MACHINE)) {
            document.set("properties.virtualMachine.id", &machine.id);
            document.set("properties.macAddress", mac_address(&resource.id));
        }
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        Error::new(400, "NicInUse", format!("Network Interface {id} is used by existing resource {user}."))
    }
}

struct IpConfiguration;

impl Kind for IpConfiguration {
    fn shape(&self) -> Shape {
        Shape::network(IP_CONFIGURATION)
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        add_defaults(resource, json!({"primary": false}));
        assign_private_address(world, resource, prior);
        addresses::check(world, &resource.id, &resource.body)
    }
}

/// Gives an IP configuration in a subnet a dynamic address, which it keeps while it stays there.
pub(super) fn assign_private_address(world: &mut World, resource: &mut Resource, prior: Option<&Resource>) {
    const ADDRESS: &str = "properties.privateIPAddress";
    add_defaults(resource, json!({"privateIPAllocationMethod": "Dynamic", "privateIPAddressVersion": "IPv4"}));
    let body = &mut resource.body;
    let Some(subnet) = body
        .text("properties.subnet.id")
        .map(Id::new)
        .filter(|_| body.is("properties.privateIPAllocationMethod", "Dynamic"))
    else {
        return;
    };
    match prior.filter(|prior| prior.body.is("properties.subnet.id", subnet.as_str())) {
        Some(prior) => body.copy(ADDRESS, &prior.body, ADDRESS),
        None => {
            let serial = world.counters.reserve(&subnet.top_level().key(), 1);
            body.set(
                ADDRESS,
                private_address(world, &subnet, serial, body.is("properties.privateIPAddressVersion", "IPv6")),
            );
        }
    }
}

/// The address at a place in a subnet's sequence. Azure keeps the first four and the last.
pub(crate) fn private_address(world: &World, subnet: &Id, serial: u64, version_6: bool) -> String {
    let ranges = world.store.get(subnet).into_iter().flat_map(|subnet| prefixes(&subnet.body));
    match ranges.filter_map(parse_prefix).find(|(base, _)| base.is_ipv6() == version_6) {
        Some((IpAddr::V4(base), length)) => {
            let usable = (1_u64 << (32 - length)).saturating_sub(5).max(1);
            Ipv4Addr::from_bits(base.to_bits().wrapping_add(4).wrapping_add((serial % usable) as u32)).to_string()
        }
        Some((IpAddr::V6(base), _)) => {
            Ipv6Addr::from_bits(base.to_bits().wrapping_add(4 + u128::from(serial))).to_string()
        }
        None if version_6 => format!("fd00::{:x}", 4 + serial % 0xff00),
        None => Ipv4Addr::from_bits(0x0A00_0004 + (serial % 0xff_0000) as u32).to_string(),
    }
}

/// An address from the ranges reserved for tests and documentation, which route nowhere.
pub(crate) fn public_address(serial: u64, version_6: bool) -> String {
    let offset = 1 + (serial % 0x1_fffe) as u32;
    if version_6 {
        Ipv6Addr::from_bits((0x2001_0db8 << 96) + u128::from(offset)).to_string()
    } else {
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + offset).to_string()
    }
}

pub(crate) fn mac_address(interface: &Id) -> String {
    let digits = guid(interface.key()).to_uppercase();
    let pairs: Vec<_> = [0..2, 2..4, 4..6].into_iter().filter_map(|pair| digits.get(pair)).collect();
    format!("00-0D-3A-{}", pairs.join("-"))
}

/// How many IPv4 addresses a subnet can hand out, if it has any.
pub(crate) fn usable_addresses(subnet: &Value) -> Option<u64> {
    let lengths = prefixes(subnet).filter_map(parse_prefix).filter(|(base, _)| base.is_ipv4());
    lengths.map(|(_, length)| (1_u64 << (32 - length)).saturating_sub(5)).reduce(|all, more| all + more)
}

fn prefixes(subnet: &Value) -> impl Iterator<Item = &str> {
    subnet.text("properties.addressPrefix").into_iter().chain(subnet.texts("properties.addressPrefixes"))
}

fn parse_prefix(prefix: &str) -> Option<(IpAddr, u8)> {
    let (base, length) = prefix.split_once('/')?;
    let (base, length): (IpAddr, u8) = (base.parse().ok()?, length.parse().ok()?);
    (length <= if base.is_ipv4() { 32 } else { 128 }).then_some((base, length))
}

fn check_prefix(prefix: &str) -> Result {
    require(parse_prefix(prefix).is_some(), || {
        Error::new(
            400,
            "InvalidAddressPrefixFormat",
            format!("Address prefix {prefix} is not formatted correctly. It should follow CIDR notation."),
        )
    })
}
