//! Reads the data sources.

use std::collections::HashMap;

use serde_json::Value as Json;
use vmss_arm::{Context, Error, ResourceId, Route};
use vmss_compute::{SCALE_SET, is_flexible};
use vmss_model::data_sources::{DataSource, Subject, placement_in};
use vmss_model::json::{self, text};
use vmss_model::{Diagnostic, Value, read_timeout, squeeze};
use vmss_rollout::{Focus, Health, Instance, ModelStatus, Who};

use crate::Provider;
use crate::addresses;
use crate::target::{bad_name, failed};

const SKUS_API: &str = "2021-07-01";

impl Provider {
    pub async fn read_data_source(&self, source: &DataSource, config: &Value) -> Result<Value, Diagnostic> {
        let ctx = self.context(read_timeout(config));
        let (id, found) = match source.subject {
            // Validation has done its work.
            Subject::Adoption => return Ok(config.clone()),
            Subject::Placement => self.placement(&ctx, config).await?,
            subject => {
                let id = self.id_of(&ctx, config, SCALE_SET).await?;
                let set = self.scale_set(&ctx, &id, subject).await.map_err(|error| failed("read", &id, error))?;
                let missing = || failed("read", &id, "There is no such scale set. Check name and resource_group_name.");
                (id.to_string(), set.ok_or_else(missing)?)
            }
        };
        let mut state = source.decode(&found, config);
        state.set("id", id.into());
        Ok(state)
    }

    async fn placement(&self, ctx: &Context, config: &Value) -> Result<(String, Json), Diagnostic> {
        let (subscription, location) = (self.subscription(ctx).await?, squeeze(config.get("location").text()));
        let skus =
            Route::subscription(&subscription, SKUS_API).map_err(bad_name)?.join("providers/Microsoft.Compute/skus");
        let skus = self.client.list(ctx, &skus.query("$filter", &format!("location eq '{location}'"))).await;
        let placement = skus
            .map_err(|error| error.to_string())
            .and_then(|skus| placement_in(&skus, &location, config.get("size").text()));
        let placement = placement
            .map_err(|why| Diagnostic::error(format!("Could not read the placement options of {location:?}"), why))?;
        Ok((format!("/subscriptions/{subscription}/providers/Microsoft.Compute/locations/{location}"), placement))
    }

    async fn scale_set(&self, ctx: &Context, id: &ResourceId, subject: Subject) -> Result<Option<Json>, Error> {
        let Some(mut set) = vmss_fleet::read_set(&self.client, ctx, id).await? else { return Ok(None) };
        if subject == Subject::SetWithInstances {
            let instances = self.instances(ctx, id, &set).await?;
            json::set(&mut set, "instances", instances);
        }
        Ok(Some(set))
    }

    async fn instances(&self, ctx: &Context, id: &ResourceId, set: &Json) -> Result<Vec<Json>, Error> {
        let fleet = vmss_fleet::observe(&self.client, ctx, id, set, &Focus::on(Who::Everyone)).await?;
        let flexible = is_flexible(set);
        let (mut interfaces, mut public) = (HashMap::<String, Vec<Json>>::new(), HashMap::new());
        if !flexible && !fleet.instances.is_empty() {
            let list = async |kind| self.client.list(ctx, &id.at(vmss_fleet::SET_NETWORK_API).join(kind)).await;
            for interface in list("networkInterfaces").await? {
                // Its id ends `virtualMachines/{instance}/networkInterfaces/{name}`.
                let instance = text(&interface, "id").rsplit('/').nth(2).unwrap_or_default();
                interfaces.entry(instance.to_owned()).or_default().push(interface);
            }
            public.extend(list("publicipaddresses").await?.into_iter().map(|ip| (text(&ip, "id").to_lowercase(), ip)));
        }
        let mut all = Vec::new();
        for instance in &fleet.instances {
            let own = match flexible {
                true => vmss_fleet::interfaces_of(&self.client, ctx, (id, set), &instance.id).await?,
                false => interfaces.remove(&instance.id).unwrap_or_default(),
            };
            all.push(describe(
                instance,
                fleet.model_status(instance),
                addresses::of(&self.client, ctx, &own, &public).await?,
            ));
        }
        Ok(all)
    }
}

fn describe(instance: &Instance, model: ModelStatus, mut described: Json) -> Json {
    let health = match instance.health {
        Health::Healthy => "healthy",
        Health::Unhealthy => "unhealthy",
        Health::Initializing => "initializing",
        Health::Unknown | Health::NoSource | Health::Unread => "unknown",
    };
    let members: [(&str, Json); 9] = [
        ("instance_id", instance.id.clone().into()),
        ("name", instance.name.clone().into()),
        ("computer_name", instance.computer_name.clone().into()),
        ("virtual_machine_id", instance.vm_id.clone().into()),
        ("zone", instance.zone.clone().into()),
        ("latest_model_applied", (model == ModelStatus::Current).into()),
        ("model", model.word().into()),
        ("power_state", instance.power.clone().into()),
        ("health", health.into()),
    ];
    members.into_iter().for_each(|(name, value)| json::set(&mut described, name, value));
    described
}
