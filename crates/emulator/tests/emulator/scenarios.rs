//! Scenario files, their faults, throttling, and whose requests move the clock.

use std::time::Duration;

use serde_json::{Value, json};
use vmss_emulator::{Delivery, Response, Scenario};

use crate::azure::{Azure, code, machine, scenario, uniform, web};
use crate::models::{image, only, rolling};

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let cases = [
        ("[[unhealthy]]\r\nmodel_contain = \"x\"\r\n", "line 2", "unknown field `model_contain`"),
        ("\n\n[[fault]]\nmethod = \"GET\"", "line 3", "exactly one of"),
        ("[[fault]]\nstatus = 409\ndrop_reply = true", "line 1", "exactly one of"),
        ("[[fault]]\nstatus = 200", "line 1", "400 to 599"),
        ("[[fault]]\ndrop_reply = true\nretry_after = 1", "line 1", "need a status"),
        ("[[fault]]\nhang = true\n\n[[fault]]\nstatus = 500\nmethd = \"GET\"", "line 6", "unknown field"),
        ("[[fault]]\nmethod = 'PACTH'\nstatus = 500", "line 1", "method must be GET, PUT, PATCH"),
        ("\u{feff}\r\n[unhealthy]\r\nmodel_contains = 'x'", "line 2", "double brackets"),
        (&"[[unhealthy]]\n".repeat(1001), "", "at most 1000 faults and other rules"),
        ("pace = -1", "line 1", "pace must be"),
        ("[timing]\nspread = -0.1", "line 2", "spread must be a number from 0"),
        ("[timing]\nspread = nan", "line 2", "spread must be a number from 0"),
        ("[timing]\nspread = 47", "line 2", "spread must be a number from 0"),
        ("[[slow_extension]]", "line 1", "missing field `seconds`"),
        ("[unknowns]\npage_size = 0", "line 2", "nonzero"),
        (&format!("pace = {}", "[".repeat(100_000)), "line 1", "recurs"),
        (&"#".repeat(2 << 20), "", "at most 1 MiB"),
    ];
    for (text, line, cause) in cases {
        let message = Scenario::from_toml(text).unwrap_err().to_string();
        assert!(message.contains(line) && message.contains(cause), "{:.300}", message);
    }
}

#[test]
fn a_fault_strikes_what_it_matches_as_often_as_it_says() {
    let fault = "[[fault]]\nmethod = \"patch\"\npath_contains = \"SCALESETS/web\"\nbody_contains = \"standard_d4s\"\n\
                 skip = 1\ntimes = 2\nstatus = 429\nretry_after = 7";
    let mut azure = Azure::with(fault, uniform(1));
    let mut send = |size| {
        let response = azure.arm("PATCH", &web(""), only("sku.name", size));
        (response.status, response.header("retry-after") == Some("7"))
    };
    let (passed, struck) = ((200, false), (429, true));
    let sizes = ["Standard_D4s_v5", "Standard_D4s_v3", "Standard_F2s_v2", "Standard_D4s_v3", "Standard_D4s_v4"];
    assert_eq!(sizes.map(&mut send), [passed, struck, passed, struck, passed]);
    assert_eq!(azure.requests_since(0).iter().filter(|request| request.faulted).count(), 2);
}

#[test]
fn each_effect_changes_the_set_or_not_and_shapes_the_reply() {
    let cases = [
        ("status = 503", false, Delivery::Now, true),
        ("drop_request = true", false, Delivery::Drop, false),
        ("hang = true", false, Delivery::Hang, false),
        ("drop_reply = true", true, Delivery::Drop, true),
        ("hold_reply = true", true, Delivery::Held, true),
        ("truncate_reply = true", true, Delivery::Now, false),
        ("garble_reply = true", true, Delivery::Now, false),
        ("delay_ms = 5", true, Delivery::After(Duration::from_millis(5)), true),
    ];
    for (effect, carried_out, delivery, readable) in cases {
        let mut azure = Azure::new(&format!("[[fault]]\n{effect}"));
        let response = azure.arm("PUT", &web(""), uniform(1));
        assert_eq!(
            (azure.contains(&web("")), response.delivery, response.document().is_object()),
            (carried_out, delivery, readable),
            "{effect}"
        );
    }
}

#[test]
fn a_failed_operation_keeps_the_model_does_no_work_and_the_next_write_does_it() {
    let mut azure = Azure::with("", rolling(uniform(1), [20, 20, 20]));
    azure.set_scenario(scenario("[[fault]]\ntimes = 2\nfail_operation = \"AllocationFailed\""));
    assert_eq!(azure.patch(image("2.0.0")), "AllocationFailed");
    assert_eq!(azure.run("DELETE", &web(""), Value::Null), "AllocationFailed");
    assert_eq!(
        (azure.facts().provisioning_state.as_str(), azure.each(|instance| instance.latest_model)),
        ("Failed", vec![false])
    );
    assert_eq!(
        (azure.patch(json!({})).as_str(), azure.each(|instance| instance.latest_model)),
        ("Succeeded", vec![true])
    );
}

#[test]
fn one_set_sustains_a_read_every_five_seconds_shared_with_its_upgrade_status() {
    let mut azure = Azure::with("throttle = true", uniform(1));
    let first = azure.arm("GET", &web(""), Value::Null);
    let policies = "Microsoft.Compute/GetVMScaleSetSubscriptionMaximum;2399,Microsoft.Compute/GetVMScaleSetResource;35";
    assert_eq!(first.header("x-ms-ratelimit-remaining-resource"), Some(policies));
    (0..35).for_each(|_| drop(azure.get(&web(""))));
    let refused = azure.arm("GET", &web("/rollingUpgrades/latest"), Value::Null);
    assert_eq!((code(&refused), refused.header("retry-after")), ((429, "OperationNotAllowed".into()), Some("5")));
    assert_eq!(refused.document()["error"]["details"][0]["code"], "TooManyRequests");
    azure.wait(5);
    assert_eq!([(); 2].map(|()| azure.arm("GET", &web(""), Value::Null).status), [200, 429]);
    azure.set_scenario(scenario(""));
    assert_eq!(azure.arm("GET", &web(""), Value::Null).status, 200);
}

#[test]
fn one_vm_has_a_bucket_each_for_reads_updates_and_deletes() {
    let mut azure = Azure::with("throttle = true", uniform(1));
    let (plain, instance) = (azure.add_machine(machine()), web("/virtualMachines/0"));
    let cases = [
        ("GET", plain.clone(), 36),
        ("POST", format!("{plain}/restart"), 12),
        ("POST", format!("{plain}/deallocate"), 12),
        ("POST", format!("{instance}/restart"), 12),
        ("POST", format!("{instance}/powerOff"), 12),
    ];
    for (method, path, tokens) in cases {
        let passed = (0..40).take_while(|_| azure.arm(method, &path, Value::Null).status != 429).count();
        assert_eq!(passed, tokens, "{method} {path}");
    }
}

#[test]
fn a_set_sustains_a_list_of_its_instances_every_six_seconds_shared_with_its_instance_view() {
    let mut azure = Azure::with("throttle = true", uniform(3));
    azure.done("PUT", &web("2"), uniform(1));
    azure.wait(5);
    let first = azure.arm("GET", &web("/virtualMachines"), Value::Null);
    let buckets = first.header("x-ms-ratelimit-remaining-resource").unwrap();
    assert!(
        buckets.contains("HighCostGetVMScaleSetResource;29,") && buckets.ends_with("ViewsSubscriptionMaximum;29997")
    );
    (0..29).for_each(|_| drop(azure.get(&web("/instanceView"))));
    assert_eq!(azure.arm("GET", &web("/virtualMachines"), Value::Null).header("retry-after"), Some("6"));
    assert_eq!(azure.arm("GET", &web("2/virtualMachines"), Value::Null).status, 200);
}

#[test]
fn arm_throttles_a_subscription_after_250_reads() {
    let mut azure = Azure::new("throttle = true");
    let statuses: Vec<_> = (0..251).map(|_| azure.arm("GET", &crate::azure::group(), Value::Null).status).collect();
    assert_eq!(statuses.iter().position(|status| *status == 429), Some(250));
}

fn foreign(azure: &mut Azure, method: &str, path: &str) -> Response {
    let request = azure.arm_request(method, path);
    azure.handle(request)
}

#[test]
fn only_a_client_without_the_clock_seam_moves_the_clock_and_only_when_it_jumps() {
    for (toml, status) in [("", "Succeeded"), ("pace = 1", "InProgress")] {
        let mut azure = Azure::new(toml);
        let create = azure.start("PUT", &web(""), uniform(1));
        assert_eq!(azure.outcome(&create), "InProgress");
        assert_eq!(
            foreign(&mut azure, "GET", create.header("azure-asyncoperation").unwrap()).document()["status"],
            status
        );
    }
}

#[test]
fn reading_a_deleted_set_or_a_rollout_counts_as_waiting_for_it() {
    let mut azure = Azure::with("unknowns.read_lag = 0", rolling(uniform(3), [20, 20, 20]));
    azure.start("PATCH", &web(""), image("2.0.0"));
    let read = |_| {
        foreign(&mut azure, "GET", &web("/rollingUpgrades/latest")).document()["properties"]["progress"]["successfulInstanceCount"].clone()
    };
    assert_eq!((0..5).map(read).collect::<Vec<_>>(), [0, 0, 1, 2, 3]);
    assert_eq!(foreign(&mut azure, "DELETE", &web("")).header("retry-after"), Some("0"));
    assert_eq!(foreign(&mut azure, "GET", &web("")).status, 404);
}

#[test]
fn instant_timing_ends_an_operation_before_its_first_poll() {
    let mut azure = Azure::new("timing.instant = true");
    let create = azure.start("PUT", &web(""), uniform(3));
    assert_eq!(azure.outcome(&create), "Succeeded");
}

#[test]
fn the_manual_names_every_key_and_its_example_loads() {
    let manual = include_str!("../../../../docs/emulator.md");
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let keys = serde_json::to_value(scenario(example)).unwrap();
    let tables = [&keys, &keys["timing"], &keys["unknowns"], &keys["fault"][0]];
    for key in tables.into_iter().flat_map(|table| table.as_object().unwrap().keys()) {
        let spellings = [format!("`{key}`"), format!("`{key} = "), format!("[{key}]")];
        assert!(spellings.iter().any(|spelling| manual.contains(spelling)), "docs/emulator.md lacks {key}");
    }
}

#[test]
fn latency_delays_every_reply() {
    let response = Azure::new("latency_ms = 40").arm("GET", &web(""), Value::Null);
    assert_eq!(response.delivery, Delivery::After(Duration::from_millis(40)));
}
