//! Sets, changes and removes every argument of every type. The tables supply the list and the values.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value as Json, json};
use vmss_model::{Block, Field, Format, Kind, Memory, Presence, Resource, Role, Value};

use crate::harness::{Action, Lab, Managed, value};
use crate::samples::{self, *};

/// A field, and the blocks that lead to it.
pub struct Argument {
    pub path: Vec<&'static str>,
    pub field: &'static Field,
}

pub fn arguments(block: &'static Block) -> Vec<Argument> {
    let mut all = Vec::new();
    for field in block.fields.iter().filter(|field| {
        field.presence != Presence::ReadOnly && field.name != "id"
            || field.wire.is_some() && field.presence == Presence::Optional
    }) {
        all.push(Argument { path: vec![field.name], field });
        let inner = field.block().map(arguments).unwrap_or_default();
        all.extend(
            inner.into_iter().map(|Argument { path, field: inner }| Argument {
                path: [vec![field.name], path].concat(),
                field: inner,
            }),
        );
    }
    all
}

/// The object that holds the argument: in each block on the way, the first item that sets it or else could.
fn holder<'a>(config: &'a mut Json, path: &[&str]) -> Option<&'a mut Json> {
    match (config, path) {
        (Json::Array(items), _) => {
            let name = path[path.len() - 1];
            let holds = |index: usize| holder(&mut items[index].clone(), path).map(|holder| !holder[name].is_null());
            let position = (0..items.len()).rev().max_by_key(|index| holds(*index))?;
            holder(&mut items[position], path)
        }
        (config @ Json::Object(_), [_]) => Some(config),
        (Json::Object(members), [name, rest @ ..]) => holder(members.get_mut(*name)?, rest),
        _ => None,
    }
}

impl Argument {
    pub fn value_in(&self, config: &Json) -> Option<Json> {
        holder(&mut config.clone(), &self.path).map(|holder| holder[self.field.name].clone())
    }

    /// The configuration with this value for it, under this name only.
    pub fn set_in(&self, resource: &Resource, config: &Json, value: &Json) -> Option<Json> {
        let parents = &self.path[..self.path.len() - 1];
        let block = parents.iter().fold(&resource.block, |block, name| block.field(name).unwrap().block().unwrap());
        let mut config = config.clone();
        let holder = holder(&mut config, &self.path)?.as_object_mut()?;
        let primary = |field: &Field| if let Role::Former { of, .. } = field.role { of } else { field.name };
        holder.retain(|name, _| primary(block.field(name).unwrap()) != primary(self.field));
        holder.extend((!value.is_null()).then(|| (self.field.name.to_owned(), value.clone())));
        Some(config)
    }

    /// Values to try, the sample's own first.
    fn candidates(&self, present: &Json) -> Vec<Json> {
        let field = self.field;
        let texts = |present: &Json| -> Vec<Json> {
            let sample = present.as_str().map(str::to_owned);
            let made: Vec<String> = match (field.format, sample.as_deref()) {
                (Format::OneOf(allowed), _) => allowed.iter().map(|name| (*name).into()).collect(),
                (Format::Minutes(low, high), _) => vec![format!("PT{low}M"), format!("PT{high}M")],
                (Format::Duration, _) => vec!["PT7M".into(), "PT9M".into()],
                (Format::JsonObject, _) => vec![r#"{"n":"first"}"#.into(), r#"{"m":"second"}"#.into()],
                (Format::Base64, _) => vec!["Zmlyc3Q=".into(), "c2Vjb25k".into()],
                (Format::Id(kind), None) => ["one", "two"].map(|name| id_of(kind, name)).into(),
                _ => others(field.name, sample.as_deref()),
            };
            sample.into_iter().chain(made).map(Json::from).collect()
        };
        let mut all = match (&field.kind, field.format) {
            (Kind::Bool, _) => vec![json!(true), json!(false)],
            (Kind::Number, Format::Range(low, _)) => {
                let first = present.as_i64().unwrap_or(if field.name.ends_with("percent") { 10 } else { low.max(1) });
                vec![json!(first), json!(first + 1)]
            }
            (Kind::Number, _) => vec![json!(0.05), json!(0.5), json!(1.5), json!(2.5)],
            (Kind::Text, _) => texts(present),
            (Kind::TextList | Kind::TextSet, _) => {
                let other = texts(&present[0]).into_iter().filter(|text| *text != present[0]).map(|text| json!([text]));
                [present.clone()].into_iter().chain(other).collect()
            }
            (Kind::TextMap, _) if !field.sensitive => vec![json!({ "a": "one", "b": "one" }), json!({ "b": "two" })],
            _ => vec![present.clone()],
        };
        let mut seen = vec![Json::Null];
        all.retain(|value| {
            !seen.contains(value) && {
                seen.push(value.clone());
                true
            }
        });
        all
    }
}

fn id_of(kind: &str, name: &str) -> String {
    let (namespace, types) = kind.trim_start_matches("Microsoft.").split_once('/').unwrap();
    let holder = if types == "virtualMachineScaleSets" { "holder-" } else { "" };
    id(&types.split('/').fold(namespace.to_owned(), |id, kind| format!("{id}/{kind}/{holder}{name}")))
}

/// Other texts for an argument whose format does not say enough.
fn others(name: &str, sample: Option<&str>) -> Vec<String> {
    let known: &[&str] = match name {
        "location" => &["northeurope"],
        "edge_zone" => &["losangeles", "perth"],
        "zone" | "zones" => &["1", "3"],
        "timezone" => &["UTC", "Tokyo Standard Time"],
        "version" => &["2.0.0"],
        "type_handler_version" => &["2.2"],
        "alert_rule_ids" => return ["one", "two"].map(alert_rule).into(),
        "before_instance" | "after_instance" => &["true", "echo"],
        "azure_metric" => &["percentage cpu"],
        "query" => &["rate(http_errors_total[2m])"],
        "resource_id" => return ["one", "two"].map(|name| id(&format!("Network/loadBalancers/{name}"))).into(),
        "after" => &["*/web", "samples/w*"],
        "dns_servers" => &["10.0.0.5"],
        "public_key" | "key_data" => &SSH_KEYS,
        "admin_password" | "admin_password_wo" => &["First-Passw0rd", "Second-Passw0rd"],
        "create" | "read" | "update" | "delete" => &["40m", "1h"],
        "configuration_blob_uri" | "certificate_url" if sample.is_none() => {
            &["https://a.example/secrets/a/1", "https://a.example/secrets/a/2"]
        }
        _ if sample == Some("Standard_D2s_v5") => &["Standard_D4s_v5"],
        _ => &[],
    };
    match (known, sample) {
        ([], Some(sample)) => {
            vec![sample.rsplit_once("one").map_or(format!("{sample}2"), |(start, end)| format!("{start}two{end}"))]
        }
        ([], None) => vec!["first".into(), "second".into()],
        _ => known.iter().map(|text| (*text).into()).collect(),
    }
}

/// Whether it could be created without an error or a warning.
pub fn is_sound(resource: &Resource, config: &Json) -> bool {
    let config = value(&resource.block, config);
    resource.validate(&config).is_empty()
        && resource.plan(&Value::Null, &config, &Memory::default()).diagnostics.is_empty()
}

/// Configurations that differ only in this argument: without it, with it, changed, and without it again.
fn steps(resource: &Resource, argument: &Argument, samples: &[(&str, Json)]) -> Vec<(Json, Json)> {
    let within = |sample: &Json| {
        let present = argument.value_in(sample)?;
        let sound = |value: Json| {
            argument
                .set_in(resource, sample, &value)
                .filter(|config| is_sound(resource, config))
                .map(|config| (value, config))
        };
        let set: Vec<_> = argument.candidates(&present).into_iter().filter_map(sound).take(2).collect();
        let unset = sound(Json::Null).filter(|_| argument.field.presence != Presence::Required && !set.is_empty());
        Some(unset.clone().into_iter().chain(set).chain(unset).collect::<Vec<_>>())
    };
    // A sample that sets it has whatever else it needs.
    let (setting, rest): (Vec<_>, Vec<_>) =
        samples.iter().partition(|(_, sample)| argument.value_in(sample).is_some_and(|value| !value.is_null()));
    let mut fallback = Vec::new();
    for found in setting.iter().chain(&rest).filter_map(|(_, sample)| within(sample)) {
        if found.len() > 1 {
            return found;
        }
        fallback = if fallback.is_empty() { found } else { fallback };
    }
    fallback
}

pub fn lab_for(type_name: &str) -> Lab {
    let lab = Lab::new();
    // These tests are about delivering each argument, so Azure takes what only some sizes and images would.
    let able = "[[size]]\nname = 'Standard_D2s_v5'\ncapabilities = { DiskControllerTypes = 'SCSI,NVMe' }";
    let roomy = "[[size]]\nname = 'Standard_D8ds_v5'\n\
        capabilities = { SupportedEphemeralOSDiskPlacements = 'CacheDisk,ResourceDisk,NvmeDisk' }";
    lab.scenario(&format!(
        "terms_accepted = true\n[timing]\ninstant = true\n[unknowns]\nimage_kind_can_change = true\n{able}\n{roomy}"
    ));
    ["one", "two"].iter().for_each(|name| _ = lab.alert_rule(name, json!({})));
    for parent in samples::parents(type_name) {
        lab.manage(FLEX, parent).apply().ok();
    }
    lab
}

/// A fresh import knows nothing of our state, so its empty plan shows that Azure itself holds the configuration.
fn expect_azure_holds(managed: &Managed) {
    let mut imported = managed.lab.manage(managed.resource.name, managed.config.clone());
    imported.import(&managed.id()).ok();
    let config = value(&managed.resource.block, &managed.config);
    let imported_memory = Memory { provenance: vmss_model::Provenance::Imported, ..Memory::default() };
    let plan = managed.resource.plan(&imported.stored.state, &config, &imported_memory);
    let missing: Vec<String> =
        plan.changes.iter().filter(|change| !change.local).map(|change| change.path.to_string()).collect();
    assert!(missing.is_empty(), "Azure does not hold {missing:?}");
}

fn walk(resource: &'static Resource, argument: &Argument, steps: &[(Json, Json)]) {
    let lab = lab_for(resource.name);
    let mut managed = lab.manage(resource.name, Json::Null);
    let mut applied = 0;
    for (value, config) in steps {
        managed.config = config.clone();
        let (plan, before) = (managed.plan(), managed.model());
        // A rule may forbid or doubt the way there, as it does shrinking a disk, but then at plan.
        if applied > 0 && (plan.failed() || plan.text().contains("probably refuses")) {
            continue;
        }
        let run = managed.apply_plan(plan);
        assert!(!run.failed(), "with {value}: {}", run.text());
        managed.expect_empty_plan();
        expect_azure_holds(&managed);
        applied += 1;
        if argument.field.secret && !value.is_null() {
            assert!(run.action == Action::Create || managed.model() != before, "{value} did not reach Azure");
        }
    }
    managed.destroy().ok();
}

/// Runs every case, and then fails with all that failed.
pub fn each<T>(cases: impl IntoIterator<Item = (String, T)>, check: impl Fn(T)) {
    let mut failures = Vec::new();
    for (name, case) in
        cases.into_iter().filter(|(name, _)| std::env::var("VMSS_CASE").map_or(true, |only| name.contains(&only)))
    {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| check(case))) {
            failures.push(format!("FAILED {name}: {}", panic.downcast_ref::<String>().map_or("", String::as_str)));
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn every_argument_converges(type_name: &str) {
    let resource = vmss_model::resource(type_name).unwrap();
    let samples = samples::all(type_name);
    each(arguments(&resource.block).into_iter().map(|argument| (argument.path.join("."), argument)), |argument| {
        let mut steps = steps(resource, &argument, &samples);
        let doubted = (type_name == FLEX && argument.field.name.ends_with("_read_write"))
            || argument.path == ["data_disk", "name"];
        assert_eq!(
            steps.is_empty(),
            doubted,
            "only what the plan warns of or refuses may lack a sample with room for it"
        );
        // A pool lives where its scale set does.
        steps.truncate(if (type_name, argument.field.name) == (STANDBY_POOL, "location") { 1 } else { usize::MAX });
        walk(resource, &argument, &steps);
    });
}

/// Changes made together: from the minimal sample to each of the others and back.
fn every_sample_converges(type_name: &str) {
    each(samples::all(type_name).into_iter().map(|(name, sample)| (name.to_owned(), sample)), |sample| {
        let lab = lab_for(type_name);
        let mut managed = lab.manage(type_name, sample.clone());
        managed.converge();
        expect_azure_holds(&managed);
        for config in [minimal(type_name), sample] {
            managed.config = config;
            if !managed.plan().failed() {
                managed.converge();
                expect_azure_holds(&managed);
            }
        }
        managed.destroy().ok();
    });
}

/// A test of each name for every type.
macro_rules! for_every_type {
    ($($test:ident),*) => { $crate::every_argument::for_every_type!($($test),*; is_long: false); };
    ($($test:ident),*; is_long: $is_long:tt) => {$(
        mod $test {
            use crate::samples::*;
            $crate::every_argument::for_every_type!(@ $test, $is_long:
                flex FLEX, linux LINUX, windows WINDOWS, legacy LEGACY,
                extension EXTENSION, standby_pool STANDBY_POOL, linux_vm LINUX_VM, windows_vm WINDOWS_VM);
        }
    )*};
    (@ $test:ident, $is_long:tt: $($name:ident $type:ident),*) => {$(
        #[test]
        #[cfg_attr($is_long, ignore = "long: scripts/long-tests runs it")]
        fn $name() {
            super::$test($type);
        }
    )*};
}
pub(crate) use for_every_type;

for_every_type!(every_argument_converges, every_sample_converges);
