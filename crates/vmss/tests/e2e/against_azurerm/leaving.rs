//! Writes every argument of every sample in each other way that our provider takes for the same, and has the real
//! azurerm plan them all. `--undo` must stop for each that azurerm would change, and for none that it would leave be.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use serde_json::{Value as Json, json};
use vmss_model::{Block, Kind, Nesting, Presence, Resource, Value};
use vmss_provider::{Private, Stored};

use super::samples::*;
use super::{configure, estate, short};
use crate::harness::{Cli, Lab};

struct Variant {
    /// Such as `uniform os_disk.caching in other case`.
    label: String,
    type_name: &'static str,
    /// The name of the resource that it is another way to write.
    original: String,
    body: Json,
    is_stopped: bool,
}

/// Other ways to write what `item` has, each with its label.
fn rewritings(block: &Block, item: &Json) -> Vec<(String, Json)> {
    let mut all = Vec::new();
    for field in block.fields.iter().filter(|field| field.in_azurerm && field.presence != Presence::ReadOnly) {
        let (value, mut others) = (&item[field.name], Vec::new());
        let texts = |change: fn(&str) -> String| match value {
            Json::String(text) if !text.starts_with("${") => json!(change(text)),
            Json::Array(items) if items.iter().all(Json::is_string) => {
                items.iter().map(|it| change(it.as_str().unwrap())).collect()
            }
            other => other.clone(),
        };
        others.extend([
            (" in upper case".to_owned(), texts(|text| text.to_uppercase())),
            (" with another first letter case".to_owned(), texts(recase_last_name)),
            (" with a line end".to_owned(), texts(|text| format!("{text}\n"))),
            (" in other units".to_owned(), texts(in_seconds)),
            (" left out".to_owned(), Json::Null),
        ]);
        match (&field.kind, value) {
            (_, Json::Array(items)) => others.push((" reversed".into(), items.iter().rev().cloned().collect())),
            (Kind::Bool, Json::Null) => others.push((" as false".into(), json!(false))),
            (Kind::Number, Json::Null) => others.push((" as 0".into(), json!(0))),
            (Kind::Text, Json::Null) => others.push((" as empty".into(), json!(""))),
            (Kind::Block(_), Json::Null) => others.push((" as an empty block".into(), json!({}))),
            _ => {}
        }
        if let Some(inner) = field.block().filter(|_| !value.is_null()) {
            let items = value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
            for (index, (label, changed)) in items
                .iter()
                .enumerate()
                .flat_map(|(index, it)| rewritings(inner, it).into_iter().map(move |it| (index, it)))
            {
                let mut items = items.clone();
                items[index] = changed;
                others.push((format!(".{label}"), if value.is_array() { json!(items) } else { items.remove(0) }));
            }
        }
        for (label, other) in others.into_iter().filter(|(_, other)| other != value) {
            let mut item = item.clone();
            let members = item.as_object_mut().unwrap();
            members.insert(field.name.into(), other);
            members.retain(|_, member| !member.is_null());
            all.push((format!("{}{label}", field.name), item));
        }
    }
    all
}

fn recase_last_name(text: &str) -> String {
    let (start, name) = text.split_at(text.rfind('/').map_or(0, |slash| slash + 1));
    let flip = |letter: char| {
        if letter.is_ascii_uppercase() { letter.to_ascii_lowercase() } else { letter.to_ascii_uppercase() }
    };
    start.chars().chain(name.chars().take(1).map(flip)).chain(name.chars().skip(1)).collect()
}

fn in_seconds(text: &str) -> String {
    let minutes = text.strip_prefix("PT").and_then(|rest| rest.strip_suffix('M')?.parse::<u32>().ok());
    minutes.map_or(text.to_owned(), |minutes| format!("PT{}S", minutes * 60))
}

fn value(block: &Block, json: &Json) -> Value {
    let member = |(name, member): (&String, &Json)| match (block.field(name).unwrap().block(), member) {
        (Some(inner), Json::Array(items)) => items.iter().map(|item| value(inner, item)).collect(),
        (Some(inner), _) if inner.nesting == Nesting::Single => value(inner, member),
        (Some(inner), _) => Value::List(vec![value(inner, member)]),
        (None, _) => member.into(),
    };
    block
        .conform(Value::object(json.as_object().unwrap().iter().map(|entry| (entry.0.as_str(), member(entry)))))
        .unwrap()
}

fn stored(resource: &Resource, entry: &Json) -> Stored {
    let instance = &entry["instances"][0];
    let state = resource.upgrade((&instance["attributes"]).into()).unwrap();
    let private = base64::engine::general_purpose::STANDARD.decode(instance["private"].as_str().unwrap()).unwrap();
    Stored { private: Private::open(&private, resource, &state).unwrap(), state }
}

/// Those that are valid and change nothing under our provider, once for each label and type.
fn variants(lab: &Lab, estate: &[(&'static str, String, Json)]) -> Vec<Variant> {
    let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
    for (type_name, name, body) in estate {
        let resource = vmss_model::resource(type_name).unwrap();
        let (stored, mut body) = (stored(resource, &lab.state(&format!("{type_name}.{name}"))), body.clone());
        for (argument, reference) in body
            .as_object_mut()
            .unwrap()
            .iter_mut()
            .filter(|(_, it)| it.as_str().is_some_and(|it| it.starts_with("${")))
        {
            *reference = stored.state.get(argument).to_json();
        }
        assert_eq!(stored.hazards_of_leaving(resource, &value(&resource.block, &body)), [""; 0], "{name}");
        let harmless =
            [("tags changed", json!({ "tags": { "new": "tag" } })), ("instances raised", json!({ "instances": 3 }))];
        let harmless =
            harmless.into_iter().filter(|(label, _)| resource.block.field(label.split(' ').next().unwrap()).is_some());
        let harmless = harmless.map(|(label, patch)| (label.to_owned(), patched(body.clone(), &patch)));
        for (label, body) in rewritings(&resource.block, &body).into_iter().chain(harmless) {
            let config = value(&resource.block, &body);
            let hazards = stored.hazards_of_leaving(resource, &config);
            let is_a_change = hazards.iter().any(|hazard| hazard.contains("not applied yet"));
            if resource.validate(&config).is_empty() && !is_a_change && seen.insert((type_name, label.clone())) {
                let label = format!("{} {label}", short(type_name));
                all.push(Variant { label, type_name, original: name.clone(), body, is_stopped: !hazards.is_empty() });
            }
        }
    }
    all
}

/// What azurerm plans for each: `noop`, `update`, `replace`, or `refused`.
fn azurerms_plans(lab: &Lab, variants: &[Variant]) -> Vec<String> {
    let mut state: Json = serde_json::from_str(&lab.read("terraform.tfstate")).unwrap();
    let entries: BTreeMap<String, Json> = state["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (it["name"].as_str().unwrap().into(), it.clone()))
        .collect();
    std::fs::remove_file(lab.dir().join("main.tf.json")).unwrap();
    let mut plans = vec!["noop".to_owned(); variants.len()];
    let file = |index: usize| format!("v{index}.tf.json");
    for (index, variant) in variants.iter().enumerate() {
        lab.write(
            file(index),
            &json!({ "resource": { variant.type_name: { format!("v{index}"): variant.body } } }).to_string(),
        );
    }
    loop {
        let copies = variants.iter().enumerate().filter(|(index, _)| plans[*index] != "refused");
        let copy = |(index, variant): (usize, &Variant)| {
            patched(entries[&variant.original].clone(), &json!({ "name": format!("v{index}"), "dependencies": null }))
        };
        state["resources"] = copies.map(copy).collect();
        lab.write("terraform.tfstate", &state.to_string());
        let (planned, mut refusals) = (lab.tf(&["plan", "-json", "-refresh=false"]), 0);
        for event in planned.stdout.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()) {
            let number =
                |name: &Json| name.as_str()?.strip_prefix('v')?.trim_end_matches(".tf.json").parse::<usize>().ok();
            let refused = number(&event["diagnostic"]["range"]["filename"]).filter(|_| event["@level"] == "error");
            if let Some(index) = refused.filter(|index| plans[*index] != "refused") {
                std::fs::remove_file(lab.dir().join(file(index))).unwrap();
                (plans[index], refusals) = ("refused".into(), refusals + 1);
            } else if let Some(index) =
                number(&event["change"]["resource"]["resource_name"]).filter(|index| plans[*index] != "refused")
            {
                plans[index] = event["change"]["action"].as_str().unwrap().into();
            }
        }
        if refusals == 0 {
            planned.ok();
            return plans;
        }
    }
}

#[test]
#[ignore = "long: scripts/long-tests runs it"]
fn undo_stops_for_every_spelling_that_azurerm_would_act_on() {
    let Some(lab) = Lab::with_azurerm(Cli::Terraform) else { return };
    let mut all = estate(&lab);
    for (index, type_name) in [FLEX, LINUX, WINDOWS].into_iter().enumerate() {
        let first = minimal(type_name)["network_interface"].take();
        let more = json!({ "name": "more", "subnet_id": subnet() });
        let second = patched(
            first.clone(),
            &json!({ "name": "second", "primary": false, "ip_configuration": [first["ip_configuration"], more] }),
        );
        let name = format!("twice{index}");
        all.push((
            type_name,
            name.clone(),
            patched(minimal(type_name), &json!({ "name": name, "network_interface": [first, second] })),
        ));
    }
    configure(&lab, &all, "vmss");
    lab.apply();
    let variants = variants(&lab, &all);
    configure(&lab, &all, "azurerm");
    lab.apply();

    let plans = azurerms_plans(&lab, &variants);
    let mut wrong = BTreeMap::new();
    for (variant, plan) in variants.iter().zip(&plans) {
        match (plan.as_str(), variant.is_stopped) {
            ("update" | "replace", false) => wrong.insert(format!("{} is let through", variant.label), plan.clone()),
            ("noop", true) => wrong.insert(format!("{} is stopped", variant.label), plan.clone()),
            _ => None,
        };
    }
    let count = |action: &str| plans.iter().filter(|plan| *plan == action).count();
    println!("{:?}", ["noop", "update", "replace", "refused"].map(|action| (action, count(action))));
    assert!(count("replace") > 20 && count("noop") > 100);
    assert!(!wrong.iter().any(|(label, plan)| plan == "replace" && label.ends_with("let through")), "{wrong:#?}");
    super::expect_listed(wrong, include_str!("leaving.txt"));
}
