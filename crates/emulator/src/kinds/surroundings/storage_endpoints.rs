//! A storage account's own hosts: service properties, and the same containers that ARM serves. There are no blobs.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use ring::hmac;
use serde_json::{Map, Value, json};

use super::storage::{ACCOUNT, KEYS};
use super::{account_and_service, globally_named, shared_key};
use crate::arm::{resources, write};
use crate::error::{Error, Result, require};
use crate::id::Id;
use crate::json::Json;
use crate::message::{Request, Response};
use crate::world::World;

const METADATA: &str = "x-ms-meta-";
/// The headers that a shared key signs, in order, before those that start with `x-ms-`.
const SIGNED: [&str; 11] = [
    "content-encoding",
    "content-language",
    "content-length",
    "content-md5",
    "content-type",
    "date",
    "if-modified-since",
    "if-match",
    "if-none-match",
    "if-unmodified-since",
    "range",
];

pub(super) fn handle(world: &mut World, request: &Request) -> Option<Result<Response>> {
    let (name, service) = account_and_service(request).filter(|(_, service)| *service != "vault")?;
    Some(Ok(answer(world, request, name, service).unwrap_or_else(refusal)))
}

fn answer(world: &mut World, request: &Request, name: &str, service: &str) -> Result<Response> {
    let account = globally_named(world, ACCOUNT, name).map(|account| account.id.clone());
    let account = account.ok_or_else(|| Error::new(404, "ResourceNotFound", "There is no such storage account."))?;
    require(world.authenticate(request).is_ok() || is_signed(world, request, &account), || {
        Error::new(
            403,
            "AuthenticationFailed",
            "The request has neither a valid token nor a valid shared key signature.",
        )
    })?;
    let path = Id::new(&percent_decode_str(request.path()).decode_utf8_lossy());
    let [kind, part] = ["restype", "comp"].map(|name| request.parameter(name).unwrap_or_default());
    match (service, path.segments().as_slice(), kind.as_str(), part.as_str()) {
        (_, [], "service", "properties") => service_properties(world, request, &account, service),
        ("blob", [name], "container", _) => {
            container(world, request, &account.child("blobServices", "default").child("containers", name), &part)
        }
        _ => Err(Error::not_modelled(&request.method, &path)),
    }
}

/// They are returned as they were last written.
fn service_properties(world: &mut World, request: &Request, account: &Id, service: &str) -> Result<Response> {
    match request.method.as_str() {
        "GET" => {
            let written = resources::existing(world, account)?.memo.text(service);
            Ok(Response::content(200, "application/xml", written.unwrap_or("<StorageServiceProperties/>")))
        }
        "PUT" => {
            if let Some(account) = world.store.get_mut(account) {
                account.memo.set(service, String::from_utf8_lossy(&request.body));
            }
            Ok(Response::empty(202))
        }
        method => Err(Error::not_modelled(method, &Id::new(request.path()))),
    }
}

fn container(world: &mut World, request: &Request, id: &Id, part: &str) -> Result<Response> {
    let stored = world.store.get(id).map(|container| container.body.clone());
    let (mut body, status) = match (request.method.as_str(), part, stored) {
        ("PUT", "", None) => (json!({}), 201),
        ("PUT", "", Some(_)) => {
            return Err(Error::new(409, "ContainerAlreadyExists", "The specified container already exists."));
        }
        (_, _, None) => return Err(Error::new(404, "ContainerNotFound", "The specified container does not exist.")),
        ("PUT", "metadata" | "acl", Some(body)) => (body, 200),
        ("GET" | "HEAD", "" | "metadata", Some(body)) => return Ok(describe(body.at("properties"))),
        ("DELETE", "", Some(_)) => {
            resources::remove(world, id);
            return Ok(Response::empty(202));
        }
        (method, ..) => return Err(Error::not_modelled(method, &Id::new(&request.target))),
    };
    if part != "acl" {
        let named = request.headers.iter().filter_map(|(name, value)| Some((name.strip_prefix(METADATA)?, value)));
        body.set("properties.metadata", named.map(|(name, value)| (name.into(), json!(value))).collect::<Map<_, _>>());
    }
    if part != "metadata" {
        let access = match request.header("x-ms-blob-public-access") {
            Some("blob") => "Blob",
            Some("container") => "Container",
            _ => "None",
        };
        body.set("properties.publicAccess", access);
    }
    write::put(world, id, body).map(|_| Response::empty(status))
}

fn describe(properties: &Value) -> Response {
    let mut response = Response::empty(200)
        .with_header("x-ms-lease-state", "available")
        .with_header("x-ms-lease-status", "unlocked")
        .with_header("x-ms-has-immutability-policy", false)
        .with_header("x-ms-has-legal-hold", false)
        .with_header("x-ms-default-encryption-scope", "$account-encryption-key")
        .with_header("x-ms-deny-encryption-scope-override", false);
    if let Some(access) = ["blob", "container"].iter().find(|access| properties.is("publicAccess", access)) {
        response = response.with_header("x-ms-blob-public-access", access);
    }
    for (name, value) in properties.at("metadata").as_object().into_iter().flatten() {
        response =
            response.with_header(&format!("{METADATA}{}", name.to_lowercase()), value.as_str().unwrap_or_default());
    }
    response
}

/// Checks the signature as Microsoft's "Authorize with Shared Key" describes it for blobs, queues and files.
fn is_signed(world: &World, request: &Request, account: &Id) -> bool {
    let scheme = format!("SharedKey {}:", account.name());
    let signature =
        request.header("authorization").and_then(|value| STANDARD.decode(value.strip_prefix(&scheme)?).ok());
    let Some(signature) = signature else { return false };
    let mut lines = vec![request.method.clone()];
    lines.extend(SIGNED.map(|name| match request.header(name) {
        Some("0") if name == "content-length" => String::new(),
        value => value.unwrap_or_default().to_owned(),
    }));
    let headers = request.headers.iter().map(|(name, value)| (name.to_lowercase(), value.trim()));
    let headers: BTreeMap<_, _> = headers.filter(|(name, _)| name.starts_with("x-ms-")).collect();
    lines.extend(headers.iter().map(|(name, value)| format!("{name}:{value}")));
    lines.push(format!("/{}{}", account.name(), request.path()));
    let parameters: BTreeMap<_, _> = request.parameters().map(|(name, value)| (name.to_lowercase(), value)).collect();
    lines.extend(parameters.iter().map(|(name, value)| format!("{name}:{value}")));
    let mut keys = KEYS.iter().flat_map(|name| STANDARD.decode(shared_key(world, account, name)));
    keys.any(|key| {
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &key), lines.join("\n").as_bytes(), &signature).is_ok()
    })
}

/// Storage reports errors in XML.
fn refusal(error: Error) -> Response {
    let message = error.message.replace('&', "&amp;").replace('<', "&lt;");
    let body = format!("<Error><Code>{}</Code><Message>{message}</Message></Error>", error.code);
    Response::content(error.status, "application/xml", body).with_header("x-ms-error-code", error.code)
}
