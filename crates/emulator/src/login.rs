//! Cloud metadata and the token endpoint. Any credential logs in: only the token is checked later.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::clock::Time;
use crate::id::guid;
use crate::kinds::DATA_PLANE_DOMAIN;
use crate::message::{Request, Response};
use crate::world::World;

const TOKEN_SECONDS: u64 = 86_399;

/// Answers if `path`, in lower case, is one of these routes.
pub(crate) fn handle(world: &World, request: &Request, path: &str) -> Option<Response> {
    let origin = origin(request);
    let segments: Vec<_> = path.split('/').skip(1).collect();
    match (request.method.as_str(), segments.as_slice()) {
        ("GET", ["metadata", "endpoints"]) => Some(Response::ok(&metadata(&origin))),
        ("GET", [tenant, "v2.0", ".well-known", "openid-configuration"]) => Some(Response::ok(&json!({
            "issuer": format!("{origin}/{tenant}/v2.0"),
            "token_endpoint": format!("{origin}/{tenant}/oauth2/v2.0/token"),
            "authorization_endpoint": format!("{origin}/{tenant}/oauth2/v2.0/authorize"),
        }))),
        ("POST", [tenant, "oauth2", "v2.0", "token"]) => Some(log_in(world, request, tenant)),
        _ => None,
    }
}

/// The address by which the client knows the emulator.
pub(crate) fn origin(request: &Request) -> String {
    format!("https://{}", request.header("host").unwrap_or("127.0.0.1"))
}

fn metadata(origin: &str) -> Value {
    json!({
        "name": "VmssEmulator",
        "resourceManager": format!("{origin}/"),
        "microsoftGraphResourceId": format!("{origin}/"),
        "portal": origin,
        "authentication": {
            "loginEndpoint": origin,
            "audiences": [format!("{origin}/")],
            "tenant": "common",
            "identityProvider": "AAD",
        },
        "suffixes": {"storage": DATA_PLANE_DOMAIN, "keyVaultDns": format!("vault.{DATA_PLANE_DOMAIN}")},
        "vmssEmulator": {"sleep": format!("{origin}/_vmss/clock/sleep"), "progress": format!("{origin}/_vmss/progress"), "sharedClock": true},
    })
}

fn log_in(world: &World, request: &Request, tenant: &str) -> Response {
    let field = |name: &str| {
        let mut fields = url::form_urlencoded::parse(&request.body);
        fields.find(|(found, value)| found == name && !value.is_empty()).map(|(_, value)| value)
    };
    let refuse =
        |status, error, description| Response::json(status, &json!({"error": error, "error_description": description}));
    let Some(client) = field("client_id") else {
        let description = "AADSTS900144: The request body must contain the following parameter: 'client_id'.";
        return refuse(400, "invalid_request", description);
    };
    if field("client_secret").or(field("client_assertion")).is_none() {
        let description = "AADSTS7000216: 'client_assertion' or 'client_secret' is required.";
        return refuse(401, "invalid_client", description);
    }
    Response::ok(&json!({
        "token_type": "Bearer",
        "expires_in": TOKEN_SECONDS,
        "access_token": token(&world.key, tenant, &client),
    }))
}

/// Shaped like a JWT, since clients read its claims; the key stands in for the signature.
pub(crate) fn token(key: &str, tenant: &str, client: &str) -> String {
    let issued = Time::wall().0 / 1000;
    let claims =
        json!({"tid": tenant, "appid": client, "oid": guid(client), "iat": issued, "exp": issued + TOKEN_SECONDS});
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    format!("{}.{}.{key}", encode(json!({"typ": "JWT", "alg": "none"})), encode(claims))
}
