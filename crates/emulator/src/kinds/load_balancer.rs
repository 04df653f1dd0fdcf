//! Load balancers and their parts, and what a scale set's health probe forbids among them.

use serde_json::{Value, json};

use super::network::assign_private_address;
use super::{Kind, Shape, add_defaults, keep_guid};
use crate::arm::Call;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::json::{Json, fill};
use crate::store::{Provisioning, Resource};
use crate::type_names::{IP_CONFIGURATION, SCALE_SET};
use crate::world::World;

pub(super) const KINDS: &[&dyn Kind] = &[
    &LoadBalancer,
    &Frontend,
    &Pool,
    &Probe,
    &Rule,
    &Translation(NAT_POOL),
    &Translation(NAT_RULE),
    &Shape::network(OUTBOUND_RULE),
];

const RULE: &str = "Microsoft.Network/loadBalancers/loadBalancingRules";
const NAT_POOL: &str = "Microsoft.Network/loadBalancers/inboundNatPools";
const NAT_RULE: &str = "Microsoft.Network/loadBalancers/inboundNatRules";
const OUTBOUND_RULE: &str = "Microsoft.Network/loadBalancers/outboundRules";

struct LoadBalancer;

impl Kind for LoadBalancer {
    fn shape(&self) -> Shape {
        let embeds = &[
            "frontendIPConfigurations",
            "backendAddressPools",
            "probes",
            "loadBalancingRules",
            "inboundNatPools",
            "inboundNatRules",
            "outboundRules",
        ];
        // Recorded: it has an operation, but is ready at once.
        Shape {
            embeds,
            creating: Provisioning::Succeeded,
            retry_after: 0,
            ..Shape::network("Microsoft.Network/loadBalancers")
        }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep_guid(world, resource, prior);
        fill(&mut resource.body, json!({"sku": {"name": "Basic", "tier": "Regional"}}));
        Ok(())
    }
}

struct Frontend;

impl Kind for Frontend {
    fn shape(&self) -> Shape {
        let back_references = &[
            ("loadBalancingRules", RULE),
            ("inboundNatPools", NAT_POOL),
            ("inboundNatRules", NAT_RULE),
            ("outboundRules", OUTBOUND_RULE),
        ];
        Shape { back_references, ..Shape::network("Microsoft.Network/loadBalancers/frontendIPConfigurations") }
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        assign_private_address(world, resource, prior);
        Ok(())
    }
}

struct Pool;

impl Kind for Pool {
    fn shape(&self) -> Shape {
        let back_references = &[
            ("loadBalancingRules", RULE),
            ("inboundNatRules", NAT_RULE),
            ("outboundRules", OUTBOUND_RULE),
            ("backendIPConfigurations", IP_CONFIGURATION),
        ];
        Shape { back_references, ..Shape::network("Microsoft.Network/loadBalancers/backendAddressPools") }
    }

    fn in_use(&self, id: &Id, user: &Id) -> Error {
        let code = if user.has_type(SCALE_SET) {
            "LoadBalancerBackendAddressPoolInUseByVirtualMachineScaleSet"
        } else {
            "InUseResourceCannotBeDeleted"
        };
        Error::new(
            400,
            code,
            format!(
                "Cannot remove backend address pool {} from load balancer since it is in use by {user}.",
                id.name()
            ),
        )
    }
}

struct Probe;

impl Kind for Probe {
    fn shape(&self) -> Shape {
        Shape {
            back_references: &[("loadBalancingRules", RULE)],
            ..Shape::network("Microsoft.Network/loadBalancers/probes")
        }
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        add_defaults(resource, json!({"intervalInSeconds": 15, "numberOfProbes": 2, "probeThreshold": 1}));
        Ok(())
    }
}

struct Rule;

impl Kind for Rule {
    fn shape(&self) -> Shape {
        Shape::network(RULE)
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        // Reported in azurerm#10856: a rule can be pointed at another probe while a set still names the old one.
        if let Some(prior) = prior.filter(|_| !resource.body.has("properties.probe.id")) {
            check_probe_unused(world, prior, "CannotModifyRuleUsedByProbeUsedByVMSS", ("modified", "modify"))?;
        }
        // One pool can be named in either member; both are returned.
        if let [only] = resource.body.items("properties.backendAddressPools") {
            let only = only.clone();
            resource.body.unset("properties.backendAddressPools");
            resource.body.set_default("properties.backendAddressPool", only);
        }
        add_defaults(resource, forwarding_defaults());
        add_defaults(resource, json!({"loadDistribution": "Default", "disableOutboundSnat": false}));
        Ok(())
    }

    fn render(&self, _: &World, _: &Call, resource: &Resource, document: &mut Value) {
        if resource.body.has("properties.backendAddressPool") {
            document.set_default(
                "properties.backendAddressPools",
                json!([resource.body.at("properties.backendAddressPool")]),
            );
        }
    }

    fn before_delete(&self, world: &World, resource: &Resource) -> Result {
        check_probe_unused(world, resource, "CannotRemoveRuleUsedByProbeUsedByVMSS", ("removed", "remove"))
    }
}

/// An inbound NAT rule or pool.
struct Translation(&'static str);

impl Kind for Translation {
    fn shape(&self) -> Shape {
        Shape::network(self.0)
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        add_defaults(resource, forwarding_defaults());
        Ok(())
    }
}

fn forwarding_defaults() -> Value {
    json!({
        "enableFloatingIP": false, "idleTimeoutInMinutes": 4, "enableTcpReset": false,
        "enableDestinationServiceEndpoint": false, "allowBackendPortConflict": false,
    })
}

/// The wording is Azure's, from azurerm#9076.
fn check_probe_unused(world: &World, rule: &Resource, code: &str, (done, verb): (&str, &str)) -> Result {
    let Some(probe) = world.store.follow(&rule.body, "properties.probe.id") else {
        return Ok(());
    };
    let Some(set) = world.store.users(&probe.id).find(|user| user.id.has_type(SCALE_SET)) else {
        return Ok(());
    };
    let message = format!(
        "Load balancer rule {} cannot be {done} because the rule references the load balancer probe {} that is used as \
         health probe by VM scale set {}. To {verb} this rule, please update VM scale set to remove the reference to the probe.",
        rule.id, probe.id, set.id
    );
    Err(Error::new(400, code, message))
}
