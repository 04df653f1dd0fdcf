//! Autoscale settings, alert rules, diagnostic settings and workspaces. They collect nothing and scale nothing.

use serde_json::{Value, json};

use super::{always_200, shared_key};
use crate::arm::Call;
use crate::arm::references::Reference;
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::kinds::{Kind, Shape, add_defaults, keep};
use crate::message::Response;
use crate::store::Resource;
use crate::world::World;

const AUTOSCALE: &str = "Microsoft.Insights/autoscaleSettings";
const TARGET: &str = "properties.targetResourceUri";

pub(super) struct Autoscale;

impl Kind for Autoscale {
    fn shape(&self) -> Shape {
        Shape::named(AUTOSCALE)
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        let target = resource.body.text(TARGET).ok_or_else(|| Error::missing("targetResourceUri"))?;
        let mut settings = world.store.of_type(AUTOSCALE, &Id::new("/subscriptions"));
        require(!settings.any(|other| other.id != resource.id && other.body.is(TARGET, target)), || {
            let message = format!("An autoscale setting already exists for target resource '{target}'.");
            Error::new(409, "SettingAlreadyExists", message)
        })?;
        let name = resource.id.name().to_owned();
        add_defaults(resource, json!({"name": name, "enabled": false, "notifications": []}));
        Ok(())
    }

    fn references(&self, body: &Value) -> Vec<Reference> {
        loose(body, &[TARGET])
    }
}

pub(super) const METRIC_ALERT: Shape = always_200("Microsoft.Insights/metricAlerts");

pub(super) struct Diagnostics;

impl Kind for Diagnostics {
    fn shape(&self) -> Shape {
        Shape { located: false, ..always_200("Microsoft.Insights/diagnosticSettings") }
    }

    fn admit(&self, _: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        add_defaults(resource, json!({"logs": [], "metrics": []}));
        Ok(())
    }

    fn references(&self, body: &Value) -> Vec<Reference> {
        loose(body, &["properties.workspaceId", "properties.storageAccountId"])
    }
}

/// Targets that must exist when they are named, and can be deleted afterwards.
fn loose(body: &Value, paths: &[&str]) -> Vec<Reference> {
    paths.iter().filter_map(|path| body.text(path)).map(|id| Reference { target: Id::new(id), holds: false }).collect()
}

pub(super) struct Workspace;

impl Kind for Workspace {
    fn shape(&self) -> Shape {
        Shape::asynchronous("Microsoft.OperationalInsights/workspaces")
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        keep(resource, prior, "properties.customerId", || world.new_guid());
        let defaults = json!({
            "sku": {"name": "PerGB2018"}, "retentionInDays": 30, "workspaceCapping": {"dailyQuotaGb": -1},
            "publicNetworkAccessForIngestion": "Enabled", "publicNetworkAccessForQuery": "Enabled",
        });
        add_defaults(resource, defaults);
        Ok(())
    }

    fn action(&self, world: &mut World, call: &Call, id: &Id, name: &str) -> Option<Result<Response>> {
        (call.method == "POST" && name == "sharedkeys").then(|| {
            let [primary, secondary] = ["primary", "secondary"].map(|name| shared_key(world, id, name));
            Ok(Response::ok(&json!({"primarySharedKey": primary, "secondarySharedKey": secondary})))
        })
    }
}
