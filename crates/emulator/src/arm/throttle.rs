//! Azure's token buckets, from Microsoft's ARM and Compute throttling docs, and their headers.

use std::collections::HashMap;

use super::{Call, resources};
use crate::clock::{Time, seconds};
use crate::error::Error;
use crate::message::Response;
use crate::world::World;

/// Levels are in 60,000ths of a token, so a refill per minute is also the refill per millisecond.
const TOKEN: u64 = 60_000;
/// Every bucket is full again after this long.
const REFILLED_SECONDS: u32 = 180;

/// A capacity, and the refill per minute.
#[derive(Clone, Copy)]
struct Limit(u64, u64);

/// A Compute policy: its name, and its limits for the subscription and for one resource.
struct Policy(&'static str, Limit, Option<Limit>);

const PER_RESOURCE: Option<Limit> = Some(Limit(12, 4));
const CREATE: Policy = Policy("CreateVMScaleSet", Limit(375, 125), PER_RESOURCE);
const UPDATE: Policy = Policy("VMScaleSetActions", Limit(1500, 500), PER_RESOURCE);
const UPDATE_INSTANCES: Policy = Policy("VMScaleSetActions", Limit(1500, 500), None);
const DELETE: Policy = Policy("DeleteVMScaleSet", Limit(525, 175), PER_RESOURCE);
const POWER_OFF: Policy = Policy("DeleteVMScaleSet", Limit(525, 175), None);
const GET: Policy = Policy("GetVMScaleSet", Limit(2400, 800), Some(Limit(36, 12)));
const GET_VIEW: Policy = Policy("HighCostGetVMScaleSet", Limit(1080, 360), Some(Limit(30, 10)));
const LIST: Policy = Policy("HighCostGetVMScaleSet", Limit(1080, 360), None);
const GET_USAGES: Policy = Policy("GetSubscriptionInfo", Limit(360, 120), None);
const GET_OPERATION: Policy = Policy("GetOperation", Limit(15_000, 5000), Some(Limit(45, 15)));
const GET_INSTANCE: Policy = Policy("GetVMScaleSetVM", Limit(6000, 2000), Some(Limit(36, 12)));
const UPDATE_INSTANCE: Policy = Policy("VMScaleSetVMActions", Limit(1500, 500), PER_RESOURCE);
const DELETE_INSTANCE: Policy = Policy("DeleteVMScaleSetVM", Limit(1500, 500), PER_RESOURCE);
const CREATE_MACHINE: Policy = Policy("PutVM", Limit(1500, 500), PER_RESOURCE);
const UPDATE_MACHINE: Policy = Policy("UpdateVM", Limit(1500, 500), PER_RESOURCE);
const DELETE_MACHINE: Policy = Policy("DeleteVM", Limit(1500, 500), PER_RESOURCE);
const GET_MACHINE: Policy = Policy("LowCostGet", Limit(24_000, 8000), Some(Limit(36, 12)));
const LIST_MACHINES: Policy = Policy("HighCostGet", Limit(900, 300), None);

/// These two are charged for each instance. Their sizes are recorded; they refill like the others, a third a minute.
const INSTANCES_READ: (&str, Limit) = ("Microsoft.Compute/VMScaleSetVMViewsSubscriptionMaximum", Limit(30_000, 10_000));
const INSTANCES_CHANGED: (&str, Limit) =
    ("Microsoft.Compute/VMScaleSetBatchedVMRequestsSubscriptionMaximum", Limit(6000, 2000));

#[derive(Clone, Default)]
pub(crate) struct Buckets {
    /// How far below full each was, and when. A bucket that is absent is full.
    spent: HashMap<String, (u64, Time)>,
    swept: Time,
}

impl Buckets {
    fn level(&self, name: &str, Limit(capacity, refill): Limit, now: Time) -> u64 {
        let (spent, when) = self.spent.get(name).copied().unwrap_or_default();
        let refilled = now.0.saturating_sub(when.0).saturating_mul(refill);
        (capacity * TOKEN).saturating_sub(spent.saturating_sub(refilled))
    }

    /// Takes up to `count` tokens, and returns how many remain.
    fn take(&mut self, name: String, limit: Limit, count: u64, now: Time) -> u64 {
        if now > self.swept + seconds(REFILLED_SECONDS) {
            self.spent.retain(|_, (_, when)| *when + seconds(REFILLED_SECONDS) > now);
            self.swept = now;
        }
        let level = self.level(&name, limit, now).saturating_sub(count.saturating_mul(TOKEN));
        self.spent.insert(name, (limit.0 * TOKEN - level, now));
        level / TOKEN
    }
}

/// Charges a call to its buckets and carries it out, unless one is empty and the scenario throttles.
pub(super) fn metered(world: &mut World, call: &Call, carry_out: impl FnOnce(&mut World) -> Response) -> Response {
    let subscription = call.id.subscription().to_lowercase();
    let (verb, limit) = match call.method {
        "GET" | "HEAD" => ("reads", Limit(250, 1500)),
        "DELETE" => ("deletes", Limit(200, 600)),
        _ => ("writes", Limit(200, 600)),
    };
    let mut charges = vec![
        (format!("subscription-{verb}"), subscription.clone(), limit),
        (format!("subscription-global-{verb}"), subscription.clone(), Limit(limit.0 * 15, limit.1 * 15)),
    ];
    let by_instance = instance_bucket(world, call);
    if let Some((Policy(name, shared, own), resource)) = compute_policy(call) {
        let location = resources::location(world, &call.id).or(call.id.name_in("locations")).unwrap_or_default();
        charges.push((
            format!("Microsoft.Compute/{name}SubscriptionMaximum"),
            format!("{subscription}/{location}"),
            shared,
        ));
        charges.extend(own.map(|limit| (format!("Microsoft.Compute/{name}Resource"), resource, limit)));
        charges.extend(by_instance.map(|(name, limit)| (name.into(), format!("{subscription}/{location}"), limit)));
    }
    let now = world.now;
    let empty = charges.iter().filter(|_| world.scenario.throttle).find_map(|(name, scope, limit)| {
        let lacking = TOKEN.saturating_sub(world.buckets.level(&format!("{name}{scope}"), *limit, now));
        (lacking > 0).then(|| (name.starts_with("Microsoft"), lacking.div_ceil(limit.1).div_ceil(1000)))
    });
    let response = match empty {
        Some((by_compute, wait)) => refuse(world, call, by_compute, wait),
        None => carry_out(world),
    };
    let instances = response.header("x-ms-request-charge").and_then(|charge| charge.parse().ok()).unwrap_or(0);
    let mut remaining = Vec::new();
    for (name, scope, limit) in charges {
        let bucket = format!("{name}{scope}");
        let count = if by_instance.is_some_and(|(charged, _)| charged == name) { instances } else { 1 };
        let left = match empty {
            Some(_) => world.buckets.level(&bucket, limit, now) / TOKEN,
            None => world.buckets.take(bucket, limit, count, now),
        };
        remaining.push((name, left));
    }
    // The buckets count down either way, and a client that paces itself by them would wait for nothing.
    let response = if world.scenario.throttle { response } else { response.with_header("x-vmss-throttle", "off") };
    with_headers(response, remaining)
}

/// Recorded: reads of instances draw on one bucket in either mode, and changes on another only on Uniform.
fn instance_bucket(world: &World, call: &Call) -> Option<(&'static str, Limit)> {
    let fleet = world.fleets.get(&call.id.top_level().key())?;
    if call.method == "GET" {
        let route = call.id.segments();
        route.get(8).is_some_and(|part| part.eq_ignore_ascii_case("virtualMachines")).then_some(INSTANCES_READ)
    } else {
        (!fleet.settings.flexible).then_some(INSTANCES_CHANGED)
    }
}

fn refuse(world: &mut World, call: &Call, by_compute: bool, mut wait: u64) -> Response {
    let error = if by_compute {
        too_many_requests()
    } else {
        let message = format!(
            "Number of requests for this subscription exceeded the limit. Please try again after '{wait}' seconds."
        );
        Error::new(429, "SubscriptionRequestsThrottled", message)
    };
    if !call.own_clock && world.jumps() {
        world.advance(std::time::Duration::from_secs(wait));
        wait = 1;
    }
    Response::from(error).with_header("retry-after", wait)
}

fn with_headers(mut response: Response, remaining: Vec<(String, u64)>) -> Response {
    let mut policies = Vec::new();
    for (name, left) in remaining {
        if name.starts_with("Microsoft") {
            policies.push(format!("{name};{left}"));
        } else {
            response = response.with_header(&format!("x-ms-ratelimit-remaining-{name}"), left);
        }
    }
    if policies.is_empty() {
        response
    } else {
        response.with_header("x-ms-ratelimit-remaining-resource", policies.join(","))
    }
}

/// The policy that Compute charges, and the resource whose own bucket it draws on.
fn compute_policy(call: &Call) -> Option<(Policy, String)> {
    let key = call.id.key();
    let (scope, route) = key.split_once("/providers/microsoft.compute/")?;
    // A lock or role assignment beneath a resource is not Compute's.
    if route.contains("/providers/") {
        return None;
    }
    let route: Vec<_> = route.split('/').collect();
    let (policy, depth) = match (call.method, route.as_slice()) {
        ("GET", ["locations", _, "operations", _]) => (GET_OPERATION, 4),
        ("GET", ["locations", _, "usages"]) => (GET_USAGES, 0),
        ("GET", ["virtualmachines"]) => (LIST_MACHINES, 0),
        ("GET", [.., "virtualmachinescalesets"]) => (LIST, 0),
        (method, ["virtualmachines", _, rest @ ..]) => match (method, rest) {
            ("GET", _) => (GET_MACHINE, 2),
            ("PUT", []) => (CREATE_MACHINE, 2),
            ("DELETE", []) | ("POST", ["deallocate"]) => (DELETE_MACHINE, 2),
            _ => (UPDATE_MACHINE, 2),
        },
        (method, ["virtualmachinescalesets", _, rest @ ..]) => match (method, rest) {
            (_, [.., "networkinterfaces" | "publicipaddresses"]) => return None,
            // Recorded: a list of instances draws on the same bucket as the set's instance view.
            ("GET", ["instanceview" | "virtualmachines"]) => (GET_VIEW, 2),
            ("GET", ["virtualmachines", ..]) => (GET_INSTANCE, 4),
            ("DELETE", ["virtualmachines", ..]) | (_, ["virtualmachines", _, "poweroff" | "deallocate"]) => {
                (DELETE_INSTANCE, 4)
            }
            (_, ["virtualmachines", ..]) => (UPDATE_INSTANCE, 4),
            ("GET", _) => (GET, 2),
            // Recorded: a PUT on an existing set is charged as a create.
            ("PUT", []) => (CREATE, 2),
            ("DELETE", []) | ("POST", ["deallocate"]) => (DELETE, 2),
            ("POST", ["poweroff"]) => (POWER_OFF, 0),
            ("POST", ["start" | "restart" | "reimage" | "reimageall" | "redeploy" | "manualupgrade" | "delete"]) => {
                (UPDATE_INSTANCES, 0)
            }
            _ => (UPDATE, 2),
        },
        _ => return None,
    };
    Some((policy, format!("{scope}/{}", route.get(..depth)?.join("/"))))
}

/// Compute's 429, whose code does not say that it is one.
pub(super) fn too_many_requests() -> Error {
    let message = "The server rejected the request because too many requests have been received for this subscription.";
    Error::new(429, "OperationNotAllowed", message).with_detail(&Error::new(429, "TooManyRequests", message))
}
