//! An instance's boot diagnostics: the signed link to its serial log, and the blob behind that link.

use serde_json::json;

use super::machine::Machine;
use crate::arm::Call;
use crate::error::{Error, Result, require};
use crate::fleet::Health;
use crate::id::digest;
use crate::json::Json;
use crate::message::{Request, Response};
use crate::world::World;

pub(crate) const PATH: &str = "/_vmss/serial-log";
/// It is a page blob, so NULs fill its last page.
const PAGE: usize = 512;

/// `POST retrieveBootDiagnosticsData`.
pub(super) fn links(machine: &Machine, call: &Call) -> Result<Response> {
    require(machine.model().profile.is_true("diagnosticsProfile.bootDiagnostics.enabled"), || {
        Error::not_allowed("Boot diagnostics are not enabled on this virtual machine.")
    })?;
    let (set, serial) = (machine.fleet.id.key(), machine.instance.id.to_string());
    let signature = signature(machine.world, &set, &serial);
    let link = call.url(PATH, [("set", set.as_str()), ("instance", &serial), ("sig", &signature)]);
    Ok(Response::ok(&json!({"serialConsoleLogBlobUri": link})))
}

/// Like Azure Storage, it takes the signature alone, and only a range that says where it starts.
pub(crate) fn read(world: &World, request: &Request) -> Result<Response> {
    let [set, serial, given] = ["set", "instance", "sig"].map(|name| request.parameter(name).unwrap_or_default());
    require(given == signature(world, &set, &serial) && request.header("authorization").is_none(), || {
        Error::new(403, "AuthenticationFailed", "The blob needs its signed link, and no other credential.")
    })?;
    let machine = serial.parse().ok().and_then(|serial| Machine::numbered(world, &crate::id::Id::new(&set), serial));
    let mut body = text(&machine.ok_or_else(Error::no_entity)?).into_bytes();
    body.resize(body.len().next_multiple_of(PAGE), 0);
    let Some(range) = request.header("range") else { return Ok(Response { body, ..Response::empty(200) }) };
    let bounds = range.strip_prefix("bytes=").and_then(|range| range.split_once('-')).and_then(|(first, last)| {
        Some((first.parse::<usize>().ok()?, last.parse().unwrap_or(usize::MAX).min(body.len() - 1)))
    });
    let (first, last) = bounds
        .filter(|(first, last)| first <= last)
        .ok_or_else(|| Error::new(416, "InvalidRange", "The range specified is invalid for this blob."))?;
    let content_range = format!("bytes {first}-{last}/{}", body.len());
    Ok(Response { body: body[first..=last].to_vec(), ..Response::empty(206) }
        .with_header("content-range", content_range))
}

fn signature(world: &World, set: &str, serial: &str) -> String {
    digest(&format!("{}/{set}/{serial}", world.key))
}

/// No VM runs, so this tells only what the emulator knows.
fn text(Machine { fleet, instance, .. }: &Machine) -> String {
    let (name, image) = (fleet.name_of(instance.id), fleet.model_of(instance).image_name());
    let service =
        if instance.health.is_none_or(|health| health == Health::Healthy) { "is running" } else { "has failed" };
    let failure = instance.failure.iter().map(|failure| format!("{}\r\n", failure.message)).collect::<String>();
    format!("vmss emulator: {name} booted {image} at {}\r\n{failure}The service {service}.\r\n", instance.booted)
}
