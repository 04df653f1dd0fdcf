//! Network security groups, their rules, and application security groups.

use serde_json::{Value, json};

use super::gateways::SUBNETS;
use crate::arm::Call;
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kinds::{Kind, Shape, add_defaults, keep_guid};
use crate::store::Resource;
use crate::type_names::INTERFACE;
use crate::world::World;

/// Name, priority, direction, access, source and destination.
const DEFAULT_RULES: [(&str, u32, &str, &str, &str, &str); 6] = [
    ("AllowVnetInBound", 65000, "Inbound", "Allow", "VirtualNetwork", "VirtualNetwork"),
    ("AllowAzureLoadBalancerInBound", 65001, "Inbound", "Allow", "AzureLoadBalancer", "*"),
    ("DenyAllInBound", 65500, "Inbound", "Deny", "*", "*"),
    ("AllowVnetOutBound", 65000, "Outbound", "Allow", "VirtualNetwork", "VirtualNetwork"),
    ("AllowInternetOutBound", 65001, "Outbound", "Allow", "*", "Internet"),
    ("DenyAllOutBound", 65500, "Outbound", "Deny", "*", "*"),
];

pub(super) struct Group;

impl Kind for Group {
    fn shape(&self) -> Shape {
        Shape {
            embeds: &["securityRules"],
            back_references: &[SUBNETS, ("networkInterfaces", INTERFACE)],
            ..Shape::network("Microsoft.Network/networkSecurityGroups")
        }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        resource.body.unset("properties.defaultSecurityRules");
        Ok(())
    }

    fn render(&self, _: &World, _: &Call, resource: &Resource, document: &mut Value) {
        let rules = DEFAULT_RULES.map(|(name, priority, direction, access, source, destination)| {
            json!({"id": resource.id.child("defaultSecurityRules", name), "name": name, "properties": {
                "provisioningState": "Succeeded", "priority": priority, "direction": direction, "access": access,
                "protocol": "*", "sourcePortRange": "*", "destinationPortRange": "*",
                "sourceAddressPrefix": source, "destinationAddressPrefix": destination,
            }})
        });
        document.set("properties.defaultSecurityRules", rules.to_vec());
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        let message = format!("Network security group {id} cannot be deleted because it is in use by {user}.");
        Error::new(400, "InUseNetworkSecurityGroupCannotBeDeleted", message)
    }
}

pub(super) struct Rule;

impl Kind for Rule {
    fn shape(&self) -> Shape {
        Shape::network("Microsoft.Network/networkSecurityGroups/securityRules")
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        let priority = resource.body.integer("properties.priority");
        require(priority.is_some_and(|priority| (100..=4096).contains(&priority)), || {
            let message = format!("Security rule {} needs a priority from 100 to 4096.", resource.id.name());
            Error::new(400, "SecurityRuleInvalidPriority", message)
        })?;
        let lists = json!({
            "sourcePortRanges": [], "destinationPortRanges": [], "sourceAddressPrefixes": [], "destinationAddressPrefixes": [],
        });
        add_defaults(resource, lists);
        Ok(())
    }
}

pub(super) struct ApplicationGroup;

impl Kind for ApplicationGroup {
    fn shape(&self) -> Shape {
        Shape::network("Microsoft.Network/applicationSecurityGroups")
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        Ok(())
    }
}
