//! List resources, for `terraform query`: what exists in a subscription or a resource group.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value as Json;
use vmss_arm::{Context, Error, ResourceId, Route};
use vmss_model::field::text;
use vmss_model::{Block, Diagnostic, Family, Resource, Value, json, one, read_timeout, resources};
use vmss_rollout::{Focus, Role};

use crate::Provider;
use crate::target::bad_name;

pub struct Found {
    pub name: String,
    /// Only its id, unless the whole resource was asked for.
    pub state: Value,
}

pub fn listable() -> impl Iterator<Item = &'static Resource> {
    resources().iter().filter(|resource| resource.family != Family::Extension)
}

pub fn list_block() -> &'static Block {
    static BLOCK: LazyLock<Block> = LazyLock::new(|| {
        one([
            text("resource_group_name", "The group to look in; the whole subscription if omitted."),
            text("subscription_id", "The subscription to look in; the provider's if omitted."),
        ])
    });
    &BLOCK
}

impl Provider {
    pub async fn list(
        &self,
        resource: &Resource,
        config: &Value,
        whole: bool,
        limit: usize,
    ) -> Result<Vec<Found>, Diagnostic> {
        let family = resource.family;
        let ctx = self.context(read_timeout(&Value::Null));
        let subscription = match config.get("subscription_id").text().trim() {
            "" => self.subscription(&ctx).await?,
            given => given.to_owned(),
        };
        let scope = match config.get("resource_group_name").text().trim() {
            "" => Route::subscription(&subscription, family.api_version()),
            group => ResourceId::new(&subscription, group, family.arm_type(), "any")
                .map(|id| id.group_at(family.api_version())),
        };
        let listed = self.client.list(&ctx, &scope.map_err(bad_name)?.join("providers").join(family.arm_type())).await;
        let unlisted = |error: Error| Diagnostic::error(format!("Could not list {}", resource.name), error.to_string());
        let listed = listed.map_err(unlisted)?;
        let built = self.built_by_sets(&ctx, &listed).await.map_err(unlisted)?;
        let wanted = |item: &&Json| {
            let own = set_of(item).is_some_and(|set| built.contains(&(set, json::text(item, "name").to_lowercase())));
            !own && resource.better_type(item).is_none()
        };
        let mut found = Vec::new();
        for item in listed.iter().filter(wanted).take(limit) {
            let id = json::text(item, "id");
            // Lists carry no user data.
            let state = if whole { self.import(resource, id).await?.state } else { Value::object([("id", id.into())]) };
            found.push(Found { name: json::text(item, "name").to_owned(), state });
        }
        Ok(found)
    }

    /// Azure lists a Flexible set's own instances and its standby VMs as plain VMs, but they are the set's to manage.
    async fn built_by_sets(&self, ctx: &Context, vms: &[Json]) -> Result<HashSet<(ResourceId, String)>, Error> {
        let mut built = HashSet::new();
        for set in vms.iter().filter_map(set_of).collect::<HashSet<_>>() {
            let live = vmss_fleet::read_set(&self.client, ctx, &set).await?;
            let Some(live) = live.filter(vmss_compute::has_model) else { continue };
            let instances = vmss_fleet::observe(&self.client, ctx, &set, &live, &Focus::default()).await?.instances;
            let own = instances.iter().filter(|instance| instance.role != Role::Attached);
            built.extend(own.map(|instance| (set.clone(), instance.name.to_lowercase())));
        }
        Ok(built)
    }
}

fn set_of(vm: &Json) -> Option<ResourceId> {
    ResourceId::parse(json::text(vm, "properties.virtualMachineScaleSet.id")).ok()
}
