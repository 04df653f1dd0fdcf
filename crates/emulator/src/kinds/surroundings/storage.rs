//! Storage accounts, their services and their blob containers, as ARM sees them.

use serde_json::{Value, json};

use super::{always_200, globally_named, shared_key, storage_endpoints};
use crate::arm::{Call, resources};
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::{Json, fill};
use crate::kinds::{DATA_PLANE_DOMAIN, Kind, Shape, add_defaults, keep};
use crate::message::{Request, Response};
use crate::store::Resource;
use crate::world::World;

pub(super) const ACCOUNT: &str = "Microsoft.Storage/storageAccounts";
pub(super) const BLOB_SERVICE: &str = "Microsoft.Storage/storageAccounts/blobServices";
pub(super) const KEYS: [&str; 2] = ["key1", "key2"];

pub(super) struct Account;

impl Kind for Account {
    fn shape(&self) -> Shape {
        always_200(ACCOUNT)
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, prior: Option<&Resource>) -> Result {
        let name = resource.id.name().to_owned();
        require((3..=24).contains(&name.len()) && name.chars().all(is_lower_alphanumeric), || {
            let message =
                format!("{name} is not a valid storage account name: use 3 to 24 lower-case letters and numbers.");
            Error::new(400, "AccountNameInvalid", message)
        })?;
        require(prior.is_some() || globally_named(world, ACCOUNT, &name).is_none(), || {
            Error::new(409, "StorageAccountAlreadyTaken", format!("The storage account named {name} is already taken."))
        })?;
        keep(resource, prior, "properties.creationTime", || world.now.to_string());
        let body = &mut resource.body;
        let sku = body.text("sku.name").ok_or_else(|| Error::missing("sku.name"))?;
        body.set("sku.tier", if sku.starts_with("Premium") { "Premium" } else { "Standard" });
        body.set("properties.primaryLocation", body.at("location").clone());
        for service in ["blob", "queue", "table", "file", "web", "dfs"] {
            let endpoint = format!("https://{name}.{service}.{DATA_PLANE_DOMAIN}/");
            body.set(&format!("properties.primaryEndpoints.{service}"), endpoint);
        }
        let encrypted = json!({"enabled": true, "keyType": "Account"});
        let defaults = json!({
            "statusOfPrimary": "available", "supportsHttpsTrafficOnly": true,
            "encryption": {"keySource": "Microsoft.Storage", "services": {"blob": encrypted, "file": encrypted}},
            "networkAcls": {"bypass": "AzureServices", "defaultAction": "Allow", "ipRules": [], "virtualNetworkRules": []},
        });
        add_defaults(resource, defaults);
        Ok(())
    }

    fn render(&self, world: &World, _: &Call, resource: &Resource, document: &mut Value) {
        crate::common_members::identity::render(world, &resource.id, document, true);
    }

    fn action(&self, world: &mut World, call: &Call, id: &Id, name: &str) -> Option<Result<Response>> {
        (call.method == "POST" && name == "listkeys").then(|| {
            let keys =
                KEYS.map(|key| json!({"keyName": key, "permissions": "FULL", "value": shared_key(world, id, key)}));
            Ok(Response::ok(&json!({"keys": keys})))
        })
    }

    fn data_plane(&self, world: &mut World, request: &Request) -> Option<Result<Response>> {
        storage_endpoints::handle(world, request)
    }
}

/// `blobServices/default` and its like, which every account has without creating them.
pub(super) struct Service(pub &'static str);

impl Kind for Service {
    fn shape(&self) -> Shape {
        Shape { implicit: true, ..always_200(self.0) }
    }

    fn route(&self, world: &mut World, call: &Call) -> Option<Result<Response>> {
        (call.method == "GET" && call.id.name() == "default").then(|| {
            resources::require_parent(world, &call.id)?;
            let unwritten = Resource::new(call.id.clone(), json!({}));
            let mut document = resources::render(world, call, world.store.get(&call.id).unwrap_or(&unwritten));
            fill(&mut document, json!({"properties": {"cors": {"corsRules": []}}}));
            Ok(Response::ok(&document))
        })
    }
}

pub(super) struct Container;

impl Kind for Container {
    fn shape(&self) -> Shape {
        Shape::named("Microsoft.Storage/storageAccounts/blobServices/containers")
    }

    fn admit(&self, world: &mut World, resource: &mut Resource, _: Option<&Resource>) -> Result {
        resources::existing(world, &resource.id.top_level())?;
        let name = resource.id.name();
        let is_word = |word: &str| !word.is_empty() && word.chars().all(is_lower_alphanumeric);
        require(
            ["$root", "$web"].contains(&name) || ((3..=63).contains(&name.len()) && name.split('-').all(is_word)),
            || {
                let message =
                    "A container's name is 3 to 63 lower-case letters and numbers, with single hyphens between them.";
                Error::new(400, "InvalidResourceName", message)
            },
        )?;
        // Metadata is returned as headers.
        let mut metadata = resource.body.at("properties.metadata").as_object().into_iter().flatten();
        let is_header = |(name, value): (&String, &Value)| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
                && value.as_str().is_some_and(|value| value.chars().all(|letter| matches!(letter, ' '..='~')))
        };
        require(metadata.all(is_header), || {
            Error::new(400, "InvalidMetadata", "Metadata names must be identifiers, and their values ASCII text.")
        })?;
        let defaults = json!({
            "publicAccess": "None", "hasImmutabilityPolicy": false, "hasLegalHold": false,
            "defaultEncryptionScope": "$account-encryption-key", "denyEncryptionScopeOverride": false,
            "leaseState": "Available", "leaseStatus": "Unlocked",
        });
        add_defaults(resource, defaults);
        Ok(())
    }
}

fn is_lower_alphanumeric(letter: char) -> bool {
    letter.is_ascii_lowercase() || letter.is_ascii_digit()
}
