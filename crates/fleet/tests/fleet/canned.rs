//! Reading a set's instances from one fixed document.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value as Json, json};
use vmss_arm::{CancellationToken, Client, ResourceId, Settings, Transport, TransportError};
use vmss_fleet::SCALE_SET;
use vmss_rollout::{Fleet, Focus, PlatformUpgrade};

/// Answers every read, and the request for a token, with one document.
struct Canned(Json);

#[async_trait]
impl Transport for Canned {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, TransportError> {
        let token = json!({"access_token": "t", "token_type": "Bearer", "expires_in": 3600});
        let body = if request.method() == http::Method::POST { &token } else { &self.0 };
        Ok(http::Response::new(body.to_string().into()))
    }
}

pub async fn read(set: &Json, document: Json) -> (Option<Fleet>, Option<PlatformUpgrade>) {
    let given = || Some("x".to_owned());
    let settings = Settings { tenant_id: given(), client_id: given(), client_secret: given(), ..Settings::default() };
    let client = Client::with_transport(settings, Arc::new(Canned(document))).unwrap();
    let (ctx, id) = (
        client.context(Duration::from_secs(600), CancellationToken::new()),
        ResourceId::new("s", "g", SCALE_SET, "web").unwrap(),
    );
    (
        vmss_fleet::observe(&client, &ctx, &id, set, &Focus::default()).await.ok(),
        vmss_fleet::latest_upgrade(&client, &ctx, &id).await.unwrap(),
    )
}
