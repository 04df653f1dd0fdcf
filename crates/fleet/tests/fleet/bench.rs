//! A scale set in an emulated Azure, and a client wired to it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value as Json, json};
use vmss_arm::{CancellationToken, Client, Context, ResourceId, Settings, Transport, TransportError};
use vmss_emulator::{Delivery, InstanceFacts, SUBSCRIPTION_ID, Scenario, SetFacts, World};
use vmss_fleet::SCALE_SET;
use vmss_rollout::{Fleet, Focus, Who};

/// Orchestration mode and upgrade mode.
pub type Kind = (&'static str, &'static str);
pub const MANUAL: Kind = ("Uniform", "Manual");
pub const ROLLING: Kind = ("Uniform", "Rolling");
pub const FLEX: Kind = ("Flexible", "Manual");

struct Wire(Mutex<World>);

#[async_trait]
impl Transport for Wire {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, TransportError> {
        let target = request.uri().path_and_query().unwrap().as_str();
        let mut theirs = vmss_emulator::Request::new(request.method().as_str(), target);
        for (name, value) in request.headers() {
            theirs = theirs.with_header(name.as_str(), value.to_str().unwrap());
        }
        theirs.body = request.body().to_vec();
        let response = self.0.lock().unwrap().handle(theirs);
        tokio::task::yield_now().await;
        if response.delivery != Delivery::Now {
            return Err(TransportError::Lost("The connection broke.".to_owned()));
        }
        let ours = http::Response::builder().status(response.status);
        let ours = response.headers.iter().fold(ours, |ours, (name, value)| ours.header(name, value));
        Ok(ours.body(response.body.into()).unwrap())
    }
}

pub struct Bench {
    wire: Arc<Wire>,
    pub client: Client,
    pub id: ResourceId,
}

impl Bench {
    pub fn new(kind: Kind, instances: usize, scenario: &str) -> Self {
        Self::shaped(kind, instances, scenario, |_| {})
    }

    /// `shape` edits the set before it is created.
    pub fn shaped(kind: Kind, instances: usize, scenario: &str, shape: impl FnOnce(&mut Json)) -> Self {
        let wire = Arc::new(Wire(Mutex::new(World::default())));
        let given = |text: &str| Some(text.to_owned());
        let settings = Settings {
            metadata_host: given("127.0.0.1"),
            tenant_id: given("tenant"),
            client_id: given("client"),
            client_secret: given("secret"),
            ..Settings::default()
        };
        let client = Client::with_transport(settings, wire.clone()).unwrap();
        let bench = Self { client, wire, id: ResourceId::new(SUBSCRIPTION_ID, "rg", SCALE_SET, "web").unwrap() };
        let mut body = scale_set(kind, instances);
        shape(&mut body);
        bench.set_scenario("");
        bench.arrange("PUT", &group(), json!({"location": "westeurope"}));
        bench.arrange("PUT", &bench.id.to_string(), body);
        bench.set_scenario(scenario);
        bench
    }

    pub fn set_scenario(&self, scenario: &str) {
        let text = format!("throttle = true\nallow_dangling_references = true\n{scenario}");
        self.world().set_scenario(Scenario::from_toml(&text).unwrap());
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.wire.0.lock().unwrap()
    }

    /// A write by somebody else, carried through.
    pub fn arrange(&self, method: &str, target: &str, body: Json) {
        let response = self.world().arm(method, target, body);
        assert!(response.status < 300, "{}", response.document());
        self.world().settle();
        self.world().advance(Duration::from_secs(30));
    }

    /// Writes an image to the model, and waits for nothing.
    pub fn write_image(&self, version: &str) {
        let profile = json!({"storageProfile": {"imageReference": image(version)}});
        self.world().arm("PATCH", &self.id.to_string(), json!({"properties": {"virtualMachineProfile": profile}}));
    }

    pub fn ctx(&self) -> Context {
        self.client.context(Duration::from_secs(3600), CancellationToken::new())
    }

    pub async fn observe(&self) -> Fleet {
        let set = vmss_fleet::read_set(&self.client, &self.ctx(), &self.id).await.unwrap().unwrap();
        vmss_fleet::observe(&self.client, &self.ctx(), &self.id, &set, &Focus::on(Who::Everyone)).await.unwrap()
    }

    pub fn facts(&self) -> SetFacts {
        self.world().scale_set("web").unwrap()
    }

    pub fn count(&self, which: impl Fn(&InstanceFacts) -> bool) -> usize {
        self.facts().instances.iter().filter(|instance| which(instance)).count()
    }

    pub fn posts(&self, action: &str) -> usize {
        self.world()
            .requests_since(0)
            .iter()
            .filter(|each| each.method == "POST" && each.path.ends_with(action))
            .count()
    }

    pub fn protect(&self, index: usize) -> String {
        let id = self.facts().instances[index].instance_id.clone();
        let body = json!({"properties": {"protectionPolicy": {"protectFromScaleSetActions": true}}});
        self.arrange("PUT", &format!("{}/virtualMachines/{id}", self.id), body);
        id
    }
}

pub fn group() -> String {
    format!("/subscriptions/{SUBSCRIPTION_ID}/resourceGroups/rg")
}

pub fn image(version: &str) -> Json {
    json!({"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": version})
}

fn scale_set((orchestration, mode): Kind, instances: usize) -> Json {
    let subnet = format!("{}/providers/Microsoft.Network/virtualNetworks/net/subnets/a", group());
    let mut set = json!({
        "location": "westeurope",
        "sku": {"name": "Standard_D2s_v5", "capacity": instances},
        "properties": {
            "orchestrationMode": orchestration,
            "platformFaultDomainCount": 1,
            "singlePlacementGroup": false,
            "upgradePolicy": {"mode": mode},
            "virtualMachineProfile": {
                "osProfile": {"computerNamePrefix": "web", "adminUsername": "ops", "adminPassword": "Passw0rd-1234"},
                "storageProfile": {"imageReference": image("1.0.0"), "osDisk": {"createOption": "FromImage"}},
                "networkProfile": {"networkInterfaceConfigurations": [{"name": "nic", "properties": {
                    "primary": true,
                    "ipConfigurations": [{"name": "ip", "properties": {"subnet": {"id": subnet}}}],
                }}]},
                "extensionProfile": {"extensions": [{"name": "health", "properties": {
                    "publisher": "Microsoft.ManagedServices", "type": "ApplicationHealthLinux",
                    "typeHandlerVersion": "1.0", "settings": {"protocol": "tcp", "port": 80},
                }}]},
            },
        },
    });
    if orchestration == "Flexible" {
        set["properties"]["virtualMachineProfile"]["networkProfile"]["networkApiVersion"] = json!("2020-11-01");
    } else {
        set["properties"]["overprovision"] = json!(false);
    }
    set
}
