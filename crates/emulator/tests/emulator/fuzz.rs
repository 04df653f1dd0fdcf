//! Seeded random requests and scenario files: no panic, no hang, no secret in any reply or event.
//!
//! `VMSS_FUZZ_SEEDS=5000` runs more seeds than the default.

use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use vmss_emulator::{Request, Response, Scenario};

use crate::azure::{Azure, flexible, group, id, interface, machine, pool, subnet, surroundings, uniform, web};
use crate::models::{PASSWORD, extension, image, network, only, rolling, with};

const MARKER: &str = "Marker-";

const SCENARIO: &str = r#"pace = "jump"
throttle = false
quota_cores = 40
latest_image_version = "2.0.0"
timing.create = 10
timing.instant = false
timing.spread = 2
unknowns.page_size = 2
unknowns.repair_gap = 50
unknowns.repair_rounds = 2
unknowns.health_wait = 60
unknowns.operation_waits_for_rollout = false
unknowns.wipe_omitted_secrets = true
unknowns.later_write_preempts = true
unknowns.surge_keeps_unhealthy = true
unhealthy = [{ model_contains = "2.0.0" }]
slow_boot = [{ seconds = 40 }]
flapping = [{ healthy_seconds = 300, unhealthy_seconds = 200 }]
zone_outage = [{ zone = "1", after = 100, seconds = 200 }]
allocation_failure = [{ zone = "2" }]
failing_extension = [{ extension_contains = "script" }]
slow_extension = [{ extension_contains = "script", seconds = 900 }]
failing_provisioning = [{ model_contains = "2.0.0", seconds = 300 }]
reaper = [{ after = 90, set_contains = "web2" }, { after = 120, replaces = true }]
eviction = [{ after = 150, count = 2 }]
autoscale = [{ after = 120, capacity = 6 }]
policy = [{ tags = { a = "b" }, extensions = [{ name = "agent", publisher = "P", type = "T" }] }]
fault = [{ method = "POST", skip = 2, times = 3, fail_operation = "Broken" }]"#;

fn seeds(default: u64) -> impl Iterator<Item = (u64, ChaCha8Rng)> {
    let count = std::env::var("VMSS_FUZZ_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, ChaCha8Rng::seed_from_u64(seed)))
}

/// Some of the lines above, a few with another number in them.
fn some_scenario(random: &mut ChaCha8Rng) -> String {
    let number = regex_lite::Regex::new(r"= \d+").unwrap();
    let lines = SCENARIO.lines().filter_map(|line| match random.random_range(0..12) {
        0 => Some(number.replace(line, *["= 0", "= 1", "= 4294967295"].choose(random).unwrap()).into_owned()),
        1..4 => Some(line.to_owned()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn calls() -> Vec<(&'static str, String, Value)> {
    let secretive = |model| {
        let model = with(model, "PROFILE.osProfile.customData", "Marker-data");
        with(with(model, "PROFILE.priority", "Spot"), "zones", json!(["1", "2"]))
    };
    let policy = |member: &str| only(&format!("properties.upgradePolicy.{member}"), true);
    let machine = with(machine(), "properties.osProfile.customData", "Marker-data");
    let mut calls = vec![
        ("PUT", web(""), secretive(rolling(uniform(4), [50, 50, 50]))),
        ("PUT", web(""), secretive(rolling(flexible(3), [50, 100, 100]))),
        ("PATCH", web(""), image("2.0.0")),
        ("PATCH", web(""), image("latest")),
        ("PATCH", web(""), only("sku.capacity", 2)),
        ("PATCH", web(""), only("sku.capacity", 7)),
        ("PATCH", web(""), only("properties.upgradePolicy.mode", "Automatic")),
        ("PATCH", web(""), policy("rollingUpgradePolicy.maxSurge")),
        ("PATCH", web(""), policy("rollingUpgradePolicy.rollbackFailedInstancesOnPolicyBreach")),
        ("PATCH", web(""), policy("automaticOSUpgradePolicy.enableAutomaticOSUpgrade")),
        ("PATCH", web(""), only("properties.automaticRepairsPolicy.enabled", true)),
        ("PUT", web("/extensions/script"), extension("script", "Marker-setting")),
        ("PUT", web("/virtualMachines/INSTANCE"), only("properties.protectionPolicy.protectFromScaleSetActions", true)),
        ("POST", web("/virtualMachines/INSTANCE/reimage"), only("osProfile.adminPassword", PASSWORD)),
        ("PUT", id("Compute/virtualMachines/pet"), with(machine, "properties.virtualMachineScaleSet.id", web(""))),
        ("PUT", id("Compute/virtualMachines/pet/extensions/script"), extension("script", "Marker-setting")),
        ("PUT", id("Network/networkInterfaces/pet"), interface()),
        ("PUT", id("Network/virtualNetworks/net"), network("westeurope")),
        ("PUT", id("StandbyPool/standbyVirtualMachinePools/spare"), pool(&web(""))),
        ("POST", "/_vmss/health".into(), json!({"set": "web", "instance": "INSTANCE", "health": "unhealthy"})),
        ("POST", "/_vmss/capacity".into(), json!({"set": "web", "capacity": 3})),
        ("POST", "/_vmss/evict".into(), json!({"set": "web", "count": 1})),
    ];
    let actions =
        ["manualupgrade", "delete", "reimage", "deallocate", "start", "osRollingUpgrade", "rollingUpgrades/cancel"];
    calls.extend(actions.map(|action| ("POST", web(&format!("/{action}")), json!({"instanceIds": ["INSTANCE"]}))));
    let views = [
        "?$expand=userData",
        "/instanceView",
        "/virtualMachines?$expand=instanceView",
        "/extensions",
        "/networkInterfaces",
        "/osUpgradeHistory",
    ];
    let others = [
        id("Compute/virtualMachines"),
        subnet(),
        format!("{}/resources", group()),
        "/_vmss/state".into(),
        "/_vmss/events".into(),
    ];
    calls.extend(views.map(web).into_iter().chain(others).map(|path| ("GET", path, Value::Null)));
    calls
}

/// Replaces one part of a document, at any depth, with something odd.
fn mangle(value: &mut Value, random: &mut ChaCha8Rng) {
    let inner = match value {
        _ if random.random_ratio(1, 8) => None,
        Value::Object(members) => members.values_mut().choose(random),
        Value::Array(items) => items.iter_mut().choose(random),
        _ => None,
    };
    if let Some(inner) = inner {
        return mangle(inner, random);
    }
    let odd = json!([null, true, 0, -1, 1e300, i64::MAX, i64::MIN, "", "é/..%", "P99999999Y", "0.0.0.0/0", web(""), [], [[]], [null], {}, {"id": 1}]);
    *value = odd.as_array().unwrap().choose(random).unwrap().clone();
}

/// Half of the time, mangles a call's body, method or path.
fn spoil(method: &mut &str, path: &mut String, body: &mut Value, random: &mut ChaCha8Rng) {
    match random.random_range(0..12) {
        0..4 => mangle(body, random),
        4 => *method = *["GET", "PUT", "PATCH", "POST", "DELETE", "HEAD", "TRACE"].choose(random).unwrap(),
        5 => path.insert_str(
            random.random_range(0..=path.len()),
            ["/", "/x", "%", "é", "_é12345", "?", "/providers/"].choose(random).unwrap(),
        ),
        _ => {}
    }
}

/// Sends a call and checks its reply for secrets. Whatever comes before the first slash is the host.
fn send(azure: &mut Azure, method: &str, url: &str, body: &Value) -> Response {
    let (host, path) = url.split_at(url.find('/').unwrap());
    let target = format!("{path}{}api-version=2024-11-01", if path.contains('?') { '&' } else { '?' });
    let request = Request { target, ..azure.arm_request(method, "") }.with_header("host", host);
    let response = azure.handle(request.with_header("x-vmss-clock", "own").with_json(body));
    let text = str::from_utf8(&response.body).unwrap();
    assert!(!text.contains(MARKER) && response.status != 500, "{method} {url}: {text}");
    response
}

#[test]
fn random_requests_never_panic_hang_or_reveal_a_secret() {
    let calls = calls();
    let mut accepted = 0;
    for (seed, mut random) in seeds(40) {
        println!("seed {seed}");
        let mut azure = Azure::new("");
        azure.set_scenario(Scenario::from_toml(&some_scenario(&mut random)).unwrap_or_default());
        for step in 0..60 {
            let (mut method, mut path, body) =
                if step == 0 { &calls[seed as usize % 2] } else { calls.choose(&mut random).unwrap() }.clone();
            let instances = azure.scale_set("web").map(|set| set.instances).unwrap_or_default();
            let instance = instances.choose(&mut random).map_or("0", |instance| &instance.instance_id);
            let mut body: Value = serde_json::from_str(&body.to_string().replace("INSTANCE", instance)).unwrap();
            path = path.replace("INSTANCE", instance);
            if step > 0 {
                spoil(&mut method, &mut path, &mut body, &mut random);
            }
            let response = send(&mut azure, method, &path, &body);
            accepted += usize::from(response.status < 300);
            azure.wait(*[0, 0, 20, 100, 900].choose(&mut random).unwrap());
        }
        azure.set_scenario(Scenario::default());
        azure.settle();
        assert!(!serde_json::to_string(&azure.events_since(0)).unwrap().contains(MARKER));
    }
    assert!(accepted > 600, "only {accepted} requests got past the checks");
}

#[test]
fn random_requests_to_the_surroundings_and_other_hosts_do_not_either() {
    let mut calls: Vec<_> = surroundings().into_iter().map(|(path, body)| ("PUT", path, body)).collect();
    let policy = json!({"objectId": "someone", "permissions": {"secrets": ["Get"]}});
    calls.extend([
        ("PUT", id("KeyVault/vaults/keys/accessPolicies/add"), only("properties.accessPolicies", json!([policy]))),
        ("POST", id("Storage/storageAccounts/logs/listKeys"), Value::Null),
        ("GET", id("Authorization/roleDefinitions?$filter=roleName eq 'Reader'"), Value::Null),
        ("PUT", "logs.blob.vmss.test/other?restype=container".into(), Value::Null),
        ("GET", "logs.blob.vmss.test/boot?restype=container".into(), Value::Null),
        ("PUT", "logs.queue.vmss.test/?restype=service&comp=properties".into(), json!({})),
        ("GET", "keys.vault.vmss.test/certificates/contacts".into(), Value::Null),
        ("POST", "/tenant/oauth2/v2.0/token".into(), json!("&client_id=a&client_secret=Marker-login&")),
        ("POST", "/_vmss/faults".into(), json!({"method": "HEAD", "status": 429, "retry_after": 1})),
        ("POST", "/_vmss/clock/sleep".into(), json!({"ms": 1000})),
    ]);
    let mut accepted = 0;
    for (seed, mut random) in seeds(20) {
        println!("seed {seed}");
        let mut azure = Azure::with("", uniform(1));
        for (mut method, mut path, mut body) in calls.iter().chain(&calls).cloned() {
            spoil(&mut method, &mut path, &mut body, &mut random);
            accepted += usize::from(send(&mut azure, method, &path, &body).status < 300);
            send(&mut azure, "GET", &path, &Value::Null);
            azure.wait(30);
        }
    }
    assert!(accepted > 400, "only {accepted} requests got past the checks");
}

#[test]
fn a_mangled_scenario_file_is_read_or_refused_with_its_line() {
    assert!(Scenario::from_toml(SCENARIO).is_ok());
    let scraps = ["", "\"", "[", "]]", "{", "\r\n", "-", "é", "\0", "9999999999999999999999", "nan", ".", "="];
    for (seed, mut random) in seeds(500) {
        let mut text: Vec<char> = SCENARIO.chars().collect();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..text.len() - 4);
            text.splice(start..start + random.random_range(0..4), scraps.choose(&mut random).unwrap().chars());
        }
        if let Err(error) = Scenario::from_toml(&String::from_iter(text)) {
            assert!(error.to_string().contains("line "), "seed {seed}: {error}");
        }
    }
}
