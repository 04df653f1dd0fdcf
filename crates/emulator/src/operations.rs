//! Long-running operations: their records, the headers that announce them, and polling.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arm::{Call, resources};
use crate::clock::Time;
use crate::error::{Error, PREEMPTED, Result};
use crate::events::EventKind;
use crate::id::Id;
use crate::json::Json;
use crate::message::{Delivery, Response};
use crate::store::Provisioning;
use crate::world::{Timer, World};

/// Beyond this many, the oldest finished operations are forgotten.
const KEPT: usize = 20_000;
/// How long a poll of unfinished work is held back, since azurerm would otherwise spin.
pub(crate) const POLL_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Operation {
    resource: Id,
    location: String,
    purpose: Purpose,
    started: Time,
    /// When it ends, unless a fleet decides that.
    pub due: Option<Time>,
    ended: Option<Time>,
    /// Set beforehand if it is bound to fail.
    error: Option<Error>,
    /// Whether its polls go without `Retry-After`.
    #[serde(default)]
    pub unpaced: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Write,
    Action,
    Delete,
}

impl World {
    /// Begins an operation that lasts until `end_operation`, and returns its name.
    pub(crate) fn begin_operation(&mut self, id: &Id, purpose: Purpose) -> String {
        self.forget_old_operations();
        // Names sort by age.
        let serial = self.counters.reserve("operation", 1);
        let name = format!("0be7a710-0000-4000-8000-{serial:012x}");
        let location = resources::location(self, id).unwrap_or("global").to_owned();
        // An action does not take over from a write or delete that has yet to settle the resource.
        if let Some(resource) =
            self.store.get_mut(id).filter(|resource| purpose != Purpose::Action || resource.operation.is_none())
        {
            resource.operation = Some(name.clone());
            if purpose == Purpose::Delete {
                resource.provisioning = Provisioning::Deleting;
            }
        }
        let operation = Operation {
            resource: id.clone(),
            location,
            purpose,
            started: self.now,
            due: None,
            ended: None,
            error: None,
            unpaced: purpose == Purpose::Action,
        };
        self.operations.insert(name.clone(), operation);
        name
    }

    /// Begins an operation that ends by itself, failing with `error` if there is one.
    pub(crate) fn timed_operation(
        &mut self,
        id: &Id,
        purpose: Purpose,
        lasts: Duration,
        error: Option<Error>,
    ) -> String {
        let name = self.begin_operation(id, purpose);
        let due = self.now + lasts;
        if let Some(operation) = self.operations.get_mut(&name) {
            (operation.due, operation.error) = (Some(due), error);
        }
        self.timers.insert((due, Timer::Operation(name.clone())));
        name
    }

    pub(crate) fn operation_due(&mut self, name: &str) {
        let error = self.operations.get(name).and_then(|operation| operation.error.clone());
        self.end_operation(name, error);
    }

    /// Ends an operation and settles its resource, or removes it if it was being deleted.
    pub(crate) fn end_operation(&mut self, name: &str, error: Option<Error>) {
        let Some(operation) = self.operations.get_mut(name).filter(|operation| operation.ended.is_none()) else {
            return;
        };
        (operation.ended, operation.due, operation.error) = (Some(self.now), None, error.clone());
        let (id, purpose, failed) = (operation.resource.clone(), operation.purpose, error.is_some());
        let (code, message) = error.clone().map(|error| (error.code, error.message)).unzip();
        self.events.push(self.now, EventKind::Operation { resource: id.to_string(), error: code, message });
        if let Some(fleet) = (failed && purpose != Purpose::Action).then(|| self.fleets.get_mut(&id.key())).flatten() {
            fleet.failure = error;
        }
        let latest = self.store.get_mut(&id).filter(|resource| resource.operation.as_deref() == Some(name));
        let Some(resource) = latest else { return };
        resource.operation = None;
        match (purpose, failed) {
            (Purpose::Delete, false) => resources::remove(self, &id),
            (Purpose::Write | Purpose::Delete, true) => resource.provisioning = Provisioning::Failed,
            (Purpose::Action, _) => {}
            (Purpose::Write, false) => resource.provisioning = Provisioning::Succeeded,
        }
    }

    fn forget_old_operations(&mut self) {
        if self.operations.len() >= KEPT {
            let oldest = self.operations.iter().find(|(_, operation)| operation.ended.is_some());
            if let Some(name) = oldest.map(|(name, _)| name.clone()) {
                self.operations.remove(&name);
            }
        }
    }

    /// Jumps to the end of an operation, for a client that would otherwise sleep through it.
    pub(crate) fn hurry(&mut self, call: &Call, name: &str) {
        if !call.own_clock && self.jumps() {
            self.advance_while(|world| world.operations.get(name).is_some_and(|operation| operation.ended.is_none()));
        }
    }

    /// Adds the headers that tell a client where to poll. `retry_after` is Azure's value, if it sends one.
    pub(crate) fn announce(
        &self,
        call: &Call,
        name: &str,
        mut response: Response,
        retry_after: Option<u32>,
    ) -> Response {
        let Some(operation) = self.operations.get(name) else {
            return response;
        };
        let type_name = operation.resource.type_name();
        let namespace = type_name.split('/').next().unwrap_or_default();
        let path = format!(
            "/subscriptions/{}/providers/{namespace}/locations/{}/operations/{name}",
            operation.resource.subscription(),
            operation.location,
        );
        let url = |monitor: &[(&str, &str)]| {
            call.url(&path, [&[("p", name)], monitor, &[("api-version", &call.api_version)]].concat())
        };
        if response.status == 202 {
            response = response.with_header("location", url(&[("monitor", "true")]));
        }
        // Recorded: a resource group's delete has only `Location`.
        if namespace != "Microsoft.Resources" {
            response = response.with_header("azure-asyncoperation", url(&[]));
            response = response.with_header("azure-asyncnotification", "Enabled");
        }
        // Other clients sleep for real, azurerm for 10 s if it is told nothing.
        match if call.own_clock { retry_after } else { Some(0) } {
            Some(seconds) => response.with_header("retry-after", seconds),
            None => response,
        }
    }
}

/// Answers a poll of either URL.
pub(crate) fn poll(world: &mut World, call: &Call) -> Result<Response> {
    let name = call.id.name().to_lowercase();
    world.hurry(call, &name);
    let operation = world.operations.get(&name).ok_or_else(Error::no_entity)?;
    let status = match (&operation.ended, &operation.error) {
        (None, _) => "InProgress",
        (_, None) => "Succeeded",
        (_, Some(error)) if error.code == PREEMPTED => "Canceled",
        (_, Some(_)) => "Failed",
    };
    let error = operation.ended.and(operation.error.as_ref());
    let mut response = if call.request.parameter("monitor").is_some() {
        match error {
            Some(error) => error.clone().into(),
            None => Response::empty(if operation.ended.is_some() { 200 } else { 202 }),
        }
    } else {
        let mut document = json!({"status": status});
        // Recorded: Network gives no name or times.
        if !operation.resource.type_name().starts_with("Microsoft.Network/") {
            document.set("name", name);
            document.set("startTime", operation.started.to_string());
            if let Some(ended) = operation.ended {
                document.set("endTime", ended.to_string());
            }
        }
        if let Some(error) = error {
            document.set("error", error.document());
        }
        Response::ok(&document)
    };
    if operation.ended.is_some() {
        return Ok(response);
    }
    if response.status == 202 {
        response = response.with_header("location", format!("{}{}", call.origin, call.request.target));
    }
    if call.own_clock {
        // Recorded: nothing if the first answer had none, and from 10 to 97 otherwise.
        return Ok(if operation.unpaced { response } else { response.with_header("retry-after", 10) });
    }
    // With 0, azurerm spins and the Azure CLI sleeps 30 s.
    response.delivery = Delivery::After(POLL_DELAY);
    Ok(response.with_header("retry-after", 1))
}
