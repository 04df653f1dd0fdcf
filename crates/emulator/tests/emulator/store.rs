//! What ARM does for every type: parents, references, in-use checks, spelling and the subscription guard.

use serde_json::{Value, json};
use vmss_emulator::{Request, SUBSCRIPTION_ID};

use crate::azure::{Azure, code, group, id, subnet, uniform, web};
use crate::models::{at, only, with};

fn balancer(rules: bool) -> Value {
    let part = |rest: &str| json!({"id": id(&format!("Network/loadBalancers/front/{rest}"))});
    let rule = json!({"name": "web", "properties": {"probe": part("probes/web"), "backendAddressPool": part("backendAddressPools/web")}});
    json!({"location": "westeurope", "sku": {"name": "Standard"}, "properties": {
        "probes": [{"name": "web"}], "backendAddressPools": [{"name": "web"}],
        "loadBalancingRules": if rules { json!([rule]) } else { json!([]) },
    }})
}

#[test]
fn a_probe_needs_a_rule_which_can_then_change_probes_but_not_go() {
    let mut azure = Azure::new("");
    let front = id("Network/loadBalancers/front");
    let watched = with(uniform(1), "PROFILE.networkProfile.healthProbe.id", format!("{front}/probes/web"));
    let probed = with(watched.clone(), "PROFILE.extensionProfile.extensions", json!([]));
    azure.done("PUT", &front, balancer(false));
    azure.refuses("PUT", &web(""), probed.clone(), 400, "CannotUseInactiveHealthProbe");
    azure.done("PUT", &front, balancer(true));
    azure.refuses("PUT", &web(""), watched, 400, "BadRequest");
    azure.done("PUT", &web(""), probed);
    azure.refuses("PUT", &front, balancer(false), 400, "CannotRemoveRuleUsedByProbeUsedByVMSS");
    let unprobed = with(balancer(true), "properties.loadBalancingRules.0.properties.probe", Value::Null);
    azure.refuses("PUT", &front, unprobed, 400, "CannotModifyRuleUsedByProbeUsedByVMSS");
    assert_eq!(azure.arm("DELETE", &front, Value::Null).status, 400);
    let two_probes = with(balancer(true), "properties.probes", json!([{"name": "web"}, {"name": "next"}]));
    let next = format!("{front}/probes/next");
    azure.done("PUT", &front, with(two_probes, "properties.loadBalancingRules.0.properties.probe.id", next.as_str()));
    azure.done("PATCH", &web(""), only("PROFILE.networkProfile.healthProbe.id", next));
    azure.patch(only("PROFILE.networkProfile.healthProbe", json!({})));
    azure.done("PUT", &front, balancer(false));
}

#[test]
fn a_used_subnet_stays_by_every_route_but_goes_with_its_group() {
    let mut azure = Azure::with("", uniform(1));
    let network = id("Network/virtualNetworks/net");
    for (method, path, body) in [
        ("DELETE", subnet(), Value::Null),
        ("DELETE", network.clone(), Value::Null),
        ("PUT", network.clone(), only("properties.subnets", json!([]))),
    ] {
        azure.refuses(method, &path, body, 400, "InUseSubnetCannotBeDeleted");
    }
    azure.done("PUT", &network, only("tags.kept", "subnets"));
    assert!(azure.contains(&subnet()));
    let delete = azure.start("DELETE", &group(), Value::Null);
    assert_eq!((delete.header("azure-asyncoperation"), delete.header("retry-after")), (None, Some("15")));
    azure.refuses("PUT", &format!("{network}2"), json!({"location": "westeurope"}), 409, "ResourceGroupBeingDeleted");
    assert_eq!(azure.arm("GET", delete.header("location").unwrap(), Value::Null).status, 202);
    azure.settle();
    assert_eq!(azure.arm("GET", delete.header("location").unwrap(), Value::Null).status, 200);
    azure.refuses("GET", &web(""), Value::Null, 404, "ResourceGroupNotFound");
    assert!(azure.scale_sets().is_empty());
}

#[test]
fn a_type_with_no_code_has_parents_references_and_lists() {
    let mut azure = Azure::new("");
    let (widget, user) = (id("Example/widgets/One"), id("Example/gadgets/two"));
    azure.refuses("PUT", &format!("{widget}/parts/a"), json!({}), 404, "ParentResourceNotFound");
    azure.refuses("PUT", &user, only("properties.widget.id", widget.as_str()), 400, "InvalidParameter");
    azure.done("PUT", &widget, json!({"location": "West Europe"}));
    azure.done("PUT", &format!("{}/parts/a", widget.to_lowercase()), json!({}));
    azure.done("PUT", &user, only("properties.widget.id", widget.to_uppercase()));
    assert_eq!(at(&azure.get(&id("Example/widgets")), "value.0.location"), "westeurope");
    assert_eq!(at(&azure.get(&format!("{widget}//parts")), "value.0.id"), &json!(format!("{widget}/parts/a")));
    azure.refuses("POST", &format!("{widget}/spin"), Value::Null, 501, "NotImplemented");
    azure.refuses("DELETE", &widget, Value::Null, 409, "OperationNotAllowed");
    azure.done("DELETE", &user, Value::Null);
    azure.done("DELETE", &widget, Value::Null);
    assert!(!azure.contains(&format!("{widget}/parts/a")));
}

#[test]
fn lists_of_sets_cover_the_group_the_subscription_and_a_location() {
    let mut azure = Azure::with("", uniform(1));
    let compute = format!("/subscriptions/{SUBSCRIPTION_ID}/providers/Microsoft.Compute");
    let mut first = |path: String| at(&azure.get(&path), "value.0.id").as_str().map(String::from);
    let shouted = Some(web("").replace("/shop/", "/SHOP/"));
    assert_eq!(first(id("Compute/virtualMachineScaleSets")), Some(web("")));
    assert_eq!(first(format!("{compute}/virtualMachineScaleSets")), shouted);
    assert_eq!(first(format!("{compute}/locations/WestEurope/virtualMachineScaleSets")), shouted);
    assert_eq!(first(format!("{compute}/locations/eastus/virtualMachineScaleSets")), None);
}

#[test]
fn another_subscription_is_403_and_never_404() {
    let mut azure = Azure::new("");
    let foreign = web("").replace(SUBSCRIPTION_ID, "11111111-2222-3333-4444-555555555555");
    for method in ["GET", "HEAD", "PUT", "DELETE"] {
        let response = azure.arm(method, &foreign, Value::Null);
        assert_eq!(response.status, 403);
        assert!(response.document()["error"]["message"].as_str().unwrap().contains("--subscription 11111111-"));
    }
}

#[test]
fn bad_requests_are_refused_by_name() {
    let mut azure = Azure::with("", uniform(1));
    let deep = format!("{}1{}", "{\"a\":".repeat(65), "}".repeat(65));
    let body = |text: String| Request { body: text.into(), ..azure.arm_request("PUT", &id("Example/widgets/one")) };
    let cases = [
        (Request::new("GET", &web("?api-version=1")), 401, "AuthenticationFailed"),
        (
            Request::new("GET", &web("?api-version=1")).with_header("Authorization", "Bearer a.b.c"),
            401,
            "InvalidAuthenticationToken",
        ),
        (Request { target: web(""), ..azure.arm_request("GET", "") }, 400, "MissingApiVersionParameter"),
        (azure.arm_request("GET", &web("?api-version=latest")), 400, "InvalidApiVersionParameter"),
        (azure.arm_request("GET", &web("%2Fextensions")), 400, "InvalidResourceName"),
        (azure.arm_request("GET", &web("/..")), 400, "InvalidResourceName"),
        (azure.arm_request("GET", &web(&"x".repeat(9000))), 414, "RequestUriTooLong"),
        (azure.arm_request("POST", &web("/performMaintenance")), 501, "NotImplemented"),
        (body("[]".into()), 400, "InvalidRequestContent"),
        (Request::new("GET", &"/x".repeat(5000)), 414, "RequestUriTooLong"),
        (body(json!({"items": vec![0; 5001]}).to_string()), 400, "InvalidRequestContent"),
        (body(deep), 400, "InvalidRequestContent"),
        (body("[".repeat(1 << 20)), 400, "InvalidRequestContent"),
        (body(" ".repeat(5 << 20)), 413, "RequestEntityTooLarge"),
    ];
    for (request, status, expected) in cases {
        assert_eq!(code(&azure.handle(request)), (status, expected.to_owned()));
    }
}
