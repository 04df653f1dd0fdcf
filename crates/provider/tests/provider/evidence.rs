//! A failed gate says why, from what was gathered before the rollback wiped the disk.

use serde_json::json;

use crate::fleets::*;
use crate::harness::Lab;
use crate::samples::{LINUX, health_extension, id, probe, script};

#[test]
fn the_error_quotes_the_health_extension() {
    on(&EVERY_KIND, both(gated(), setting("healthz")), |_, set| {
        let run = set.change(image(BAD)).apply();
        run.fails_with("Health extension \"health\" (http, port 80, /healthz) says HealthState/unhealthy");
        assert!(!run.says("was rolled back").text().contains("serial log"));
    });
}

#[test]
fn the_error_names_the_load_balancers_probe() {
    let lab = Lab::new();
    lab.story("");
    let pool = id("Network/loadBalancers/lb/backendAddressPools/one");
    let balanced = json!({ "ip_configuration": { "load_balancer_backend_address_pool_ids": [pool] } });
    let mut set =
        lab.create(LINUX, both(gated(), json!({ "health_probe_id": probe(), "network_interface": balanced })));
    set.change(image(BAD)).apply().fails_with("Load balancer probe \"one\" says HealthState/unhealthy");
}

#[test]
fn a_slow_probe_that_may_not_be_read_is_not_trusted_too_soon() {
    let lab = Lab::new();
    lab.story("");
    let balancer = json!({ "location": "westeurope", "sku": { "name": "Standard" }, "properties": {
        "backendAddressPools": [{ "name": "one" }],
        "probes": [{ "name": "one", "properties": { "intervalInSeconds": 120, "probeThreshold": 2 } }],
        "loadBalancingRules": [{ "name": "one", "properties": { "probe": { "id": probe() } } }],
    }});
    lab.arm("PUT", &id("Network/loadBalancers/lb"), balancer);
    let pool = id("Network/loadBalancers/lb/backendAddressPools/one");
    let balanced = json!({ "ip_configuration": { "load_balancer_backend_address_pool_ids": [pool] } });
    let probed = json!({ "instances": 5, "health_probe_id": probe(), "network_interface": balanced });
    let mut set = lab.create(LINUX, both(unsoaked(gated()), probed));
    lab.story("[[fault]]\npath_contains = '/probes/'\nstatus = 403");
    set.change(image(BAD)).apply().fails_with("olled back");
    assert_eq!(set.touched(), 1);
}

#[test]
fn the_error_quotes_an_extension_that_failed_to_install() {
    on(&MANUAL, gated(), |lab, set| {
        lab.story("[[failing_extension]]\nextension_contains = 'installer'");
        let run = set.change(json!({ "extension": [health_extension(), script("installer")] })).apply();
        run.fails_with("was rolled back").says("Extension \"installer\" says ProvisioningState/failed");
    });
}

#[test]
fn the_end_of_the_serial_log_goes_to_a_file_that_only_the_user_can_read() {
    on(&MANUAL, both(gated(), json!({ "boot_diagnostics": {} })), |_, set| {
        let text = set.change(image(BAD)).apply().fails_with("was rolled back").text();
        let path = text.split("The end of its serial log is in ").nth(1).expect(&text).lines().next().unwrap();
        let log = std::fs::read_to_string(path).unwrap();
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&std::fs::metadata(path).unwrap()) & 0o777, 0o600);
        std::fs::remove_file(path).unwrap();
        assert!(log.contains(BAD) && log.ends_with("has failed.\r\n"), "{log:?}");
        assert!(!text.contains("booted") && !text.contains("sig="), "{text}");
    });
}

#[test]
fn a_serial_log_that_cannot_be_read_does_not_keep_the_rollback_from_happening() {
    on(&MANUAL[..1], both(gated(), json!({ "boot_diagnostics": {} })), |lab, set| {
        lab.story("[[fault]]\npath_contains = 'retrieveBootDiagnosticsData'\nstatus = 403");
        set.change(image(BAD)).apply().fails_with("Its serial log could not be saved").says("was rolled back");
    });
}

#[test]
fn a_new_set_that_is_dead_says_why_too() {
    let lab = Lab::new();
    lab.story("");
    let start = both(both(gated(), image(BAD)), json!({ "extension": [health_extension()] }));
    lab.manage(LINUX, both(crate::samples::minimal(LINUX), start)).apply().fails_with("says HealthState/unhealthy");
}
