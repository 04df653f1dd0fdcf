//! The event that each ARM request leaves.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::events::{EventKind, LoggedRequest};
use crate::json::Json;
use crate::message::{Request, Response};
use crate::world::World;

const LONGEST_TEXT: usize = 1024;
/// Every text in or under a member of this name is secret.
const SECRET_MEMBERS: [&str; 5] = ["adminPassword", "customData", "userData", "protectedSettings", "content"];
/// Anything shorter would match ordinary words.
const SHORTEST_SECRET: usize = 4;

pub(super) fn record(world: &mut World, request: &Request, response: &Response, faulted: bool) {
    let refusal = if response.status >= 400 { response.document() } else { Value::Null };
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let decode = |text: &str| shorten(&percent_decode_str(text).decode_utf8_lossy());
    let logged = LoggedRequest {
        method: decode(&request.method),
        path: decode(path),
        query: decode(query),
        status: response.status,
        error: refusal.text("error.code").map(String::from),
        message: refusal.text("error.message").map(|message| shorten(&without_secrets(message, request))),
        faulted,
    };
    world.events.push(world.now, EventKind::Request(logged));
}

fn shorten(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}

/// A refusal may quote the request, as Azure's do. Its sender may read that, but events are shown to anyone.
fn without_secrets(message: &str, request: &Request) -> String {
    let body = request.document().unwrap_or_default();
    let mut secrets = Vec::new();
    gather_secrets(&body, false, &mut secrets);
    // One secret may be part of another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(message.to_owned(), |message, secret| message.replace(secret, "(secret)"))
}

fn gather_secrets<'a>(value: &'a Value, is_secret: bool, secrets: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if is_secret && text.len() >= SHORTEST_SECRET => secrets.push(text),
        Value::Array(items) => items.iter().for_each(|item| gather_secrets(item, is_secret, secrets)),
        Value::Object(members) => {
            for (name, member) in members {
                let names_a_secret = SECRET_MEMBERS.iter().any(|secret| secret.eq_ignore_ascii_case(name));
                gather_secrets(member, is_secret || names_a_secret, secrets);
            }
        }
        _ => {}
    }
}
