//! A world with a group and a subnet in it, and short ways to drive one scale set named `web`.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use vmss_emulator::{EventKind, InstanceFacts, Response, SUBSCRIPTION_ID, Scenario, SetFacts, World};

use crate::models;

pub struct Azure(pub World);

pub fn group() -> String {
    format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/shop")
}

/// The id of something in the group, from its namespace on and without `Microsoft.`.
pub fn id(rest: &str) -> String {
    format!("{}/providers/Microsoft.{rest}", group())
}

pub fn subnet() -> String {
    id("Network/virtualNetworks/net/subnets/main")
}

/// The path of `web`, or of a route beneath it.
pub fn web(rest: &str) -> String {
    id(&format!("Compute/virtualMachineScaleSets/web{rest}"))
}

pub fn uniform(capacity: u32) -> Value {
    models::uniform("westeurope", &subnet(), capacity)
}

pub fn flexible(capacity: u32) -> Value {
    models::flexible(uniform(capacity))
}

/// A set of one on a size that has room for its ephemeral OS disk.
pub fn ephemeral() -> Value {
    let set = models::with(uniform(1), "sku.name", "Standard_D2ds_v5");
    models::with(set, "PROFILE.storageProfile.osDisk.diffDiskSettings.option", "Local")
}

pub fn interface() -> Value {
    json!({"location": "westeurope", "properties": {"ipConfigurations": [{"name": "main", "properties": {"subnet": {"id": subnet()}}}]}})
}

/// A plain VM that uses the NIC named `pet`.
pub fn machine() -> Value {
    json!({"location": "westeurope", "properties": {
        "hardwareProfile": {"vmSize": "Standard_F2s_v2"},
        "osProfile": {"computerName": "pet", "adminUsername": "deployer", "adminPassword": models::PASSWORD},
        "storageProfile": models::at(&uniform(1), "PROFILE.storageProfile"),
        "networkProfile": {"networkInterfaces": [{"id": id("Network/networkInterfaces/pet")}]},
    }})
}

/// A standby pool of up to three deallocated VMs.
pub fn pool(set: &str) -> Value {
    json!({"location": "westeurope", "properties": {
        "attachedVirtualMachineScaleSetId": set, "virtualMachineState": "Deallocated",
        "elasticityProfile": {"maxReadyCapacity": 3, "minReadyCapacity": 1},
    }})
}

/// Resources of many kinds, parents first, for a group that has `web` in it.
pub fn surroundings() -> Vec<(String, Value)> {
    let rule = json!({"name": "web", "properties": {"priority": 100}});
    let certificate = json!({"name": "site", "properties": {"data": "cGZ4", "password": "pfx"}});
    let keys = id("Compute/diskEncryptionSets/keys");
    let resources = [
        ("Network/networkSecurityGroups/open", json!({"securityRules": [rule]})),
        (
            "Network/publicIPAddresses/front",
            json!({"publicIPAllocationMethod": "Static", "dnsSettings": {"domainNameLabel": "shop"}}),
        ),
        ("Network/publicIPPrefixes/range", json!({"prefixLength": 30})),
        ("Network/loadBalancers/front", json!({"probes": [{"name": "web"}], "backendAddressPools": [{"name": "web"}]})),
        ("Network/applicationGateways/main", json!({"sslCertificates": [certificate]})),
        ("ManagedIdentity/userAssignedIdentities/app", json!({})),
        ("Authorization/roleAssignments/first", json!({"roleDefinitionId": "role", "principalId": "someone"})),
        ("Compute/diskEncryptionSets/keys", json!({})),
        ("Compute/disks/data", json!({"diskSizeGB": 8, "encryption": {"diskEncryptionSetId": keys}})),
        ("Compute/galleries/main", json!({})),
        ("Compute/galleries/main/images/web", json!({})),
        (
            "Compute/galleries/main/images/web/versions/1.0.0",
            json!({"publishingProfile": {"targetRegions": [{"name": "westeurope"}]}}),
        ),
        ("Compute/galleries/main/providers/Microsoft.Authorization/locks/keep", json!({"level": "CanNotDelete"})),
        ("Insights/autoscaleSettings/web", json!({"targetResourceUri": web("")})),
        ("KeyVault/vaults/keys", json!({})),
        ("Storage/storageAccounts/logs", json!({})),
        ("Storage/storageAccounts/logs/blobServices/default/containers/boot", json!({"metadata": {"stage": "first"}})),
        ("Example/widgets/one", json!({"colour": "green"})),
    ];
    let body = |properties| json!({"location": "westeurope", "sku": {"name": "Standard"}, "properties": properties});
    resources.into_iter().map(|(rest, properties)| (id(rest), body(properties))).collect()
}

pub fn scenario(toml: &str) -> Scenario {
    Scenario::from_toml(toml).unwrap()
}

pub fn code(response: &Response) -> (u16, String) {
    (response.status, response.document()["error"]["code"].as_str().unwrap_or_default().to_owned())
}

/// Adds the group and subnet to any world.
pub fn furnish(world: &mut World) {
    world.arm("PUT", &group(), json!({"location": "westeurope"}));
    world.arm("PUT", &id("Network/virtualNetworks/net"), models::network("westeurope"));
    world.settle();
    assert!(world.contains(&subnet()));
}

impl Azure {
    pub fn new(toml: &str) -> Self {
        let mut world = World::default();
        furnish(&mut world);
        world.set_scenario(scenario(toml));
        Self(world)
    }

    /// With `web` created from `model`.
    #[track_caller]
    pub fn with(toml: &str, model: Value) -> Self {
        let mut azure = Self::new(toml);
        azure.done("PUT", &web(""), model);
        azure
    }

    /// Creates the plain VM `pet` with its NIC, and returns its id.
    #[track_caller]
    pub fn add_machine(&mut self, body: Value) -> String {
        let path = id("Compute/virtualMachines/pet");
        self.done("PUT", &id("Network/networkInterfaces/pet"), interface());
        self.done("PUT", &path, body);
        path
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Value {
        self.start("GET", path, Value::Null).document()
    }

    /// A call that must be accepted.
    #[track_caller]
    pub fn start(&mut self, method: &str, path: &str, body: Value) -> Response {
        let response = self.arm(method, path, body);
        assert!(response.status < 300, "{method} {path}: {}", response.document());
        response
    }

    /// The operation's status, or its error code if it has one.
    pub fn outcome(&mut self, accepted: &Response) -> String {
        let Some(url) = accepted.header("azure-asyncoperation") else { return "Succeeded".into() };
        let operation = self.get(url);
        operation["error"]["code"].as_str().or(operation["status"].as_str()).unwrap().to_owned()
    }

    /// Makes a call, lets everything run its course, and returns the outcome.
    #[track_caller]
    pub fn run(&mut self, method: &str, path: &str, body: Value) -> String {
        let accepted = self.start(method, path, body);
        self.settle();
        self.outcome(&accepted)
    }

    #[track_caller]
    pub fn done(&mut self, method: &str, path: &str, body: Value) {
        assert_eq!(self.run(method, path, body), "Succeeded");
    }

    #[track_caller]
    pub fn patch(&mut self, body: Value) -> String {
        self.run("PATCH", &web(""), body)
    }

    #[track_caller]
    pub fn refuses(&mut self, method: &str, path: &str, body: Value, status: u16, expected: &str) {
        let response = self.arm(method, path, body);
        assert_eq!(code(&response), (status, expected.to_owned()), "{}", response.document());
    }

    pub fn wait(&mut self, seconds: u64) {
        self.advance(std::time::Duration::from_secs(seconds));
    }

    pub fn facts(&self) -> SetFacts {
        self.scale_set("web").unwrap()
    }

    pub fn each<T>(&self, fact: impl Fn(&InstanceFacts) -> T) -> Vec<T> {
        self.facts().instances.iter().map(fact).collect()
    }

    /// The ids of the instances of which something is true, joined by spaces.
    pub fn those(&self, condition: impl Fn(&InstanceFacts) -> bool) -> String {
        let instances = self.facts().instances.into_iter().filter(condition);
        instances.map(|instance| instance.instance_id).collect::<Vec<_>>().join(" ")
    }

    /// Every batch so far, as its instance ids joined by spaces.
    pub fn batches(&self) -> Vec<String> {
        let batches = self.events_since(0).into_iter().filter_map(|event| match event.kind {
            EventKind::Batch { instances, .. } => Some(instances.join(" ")),
            _ => None,
        });
        batches.collect()
    }
}

impl Deref for Azure {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl DerefMut for Azure {
    fn deref_mut(&mut self) -> &mut World {
        &mut self.0
    }
}
