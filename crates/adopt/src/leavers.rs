//! The resources that are to go back to azurerm, each with its instances in state.

use std::collections::{BTreeSet, HashMap};

use hcl_edit::expr::{Expression, ObjectKey, TraversalOperator};
use hcl_edit::structure::{Block, Body};
use regex_lite::Regex;
use serde_json::{Map, Value};

use crate::configuration::Configuration;
use crate::file::label;
use crate::module::Merged;

/// Stands for whatever only Terraform can evaluate.
pub const UNKNOWN: &str = "\0unknown";
/// How many references are followed in a row. It also ends a local that refers to itself.
const MAX_DEPTH: u8 = 16;

pub struct Leaver<'a> {
    pub(crate) configuration: &'a Configuration,
    pub(crate) module: usize,
    pub(crate) resource: Merged<'a>,
    pub instances: Vec<&'a Value>,
}

/// `state` is a state file's `resources`.
pub fn leavers<'a>(configuration: &'a Configuration, state: &'a [Value]) -> Vec<Leaver<'a>> {
    let (stored, mut all) = (stored(configuration, state.iter()), Vec::new());
    for (index, module) in configuration.modules.iter().enumerate() {
        for resource in module.resources().filter(|resource| resource.is_ours() && !resource.is_data()) {
            let instances = stored.get(&(index, resource.address())).cloned().unwrap_or_default();
            all.push(Leaver { configuration, module: index, resource, instances });
        }
    }
    all
}

/// The resources that state has with us, in a download that has not been adopted again. No plan can check those.
pub fn lapsed(configuration: &Configuration, state: &[Value]) -> Vec<String> {
    let is_ours = |resource: &&Value| resource["provider"].as_str().is_some_and(|name| name.contains("/vmss/vmss\""));
    let stored = stored(configuration, state.iter().filter(is_ours));
    let downloads = configuration.modules.iter().enumerate().filter(|(_, module)| module.downloaded);
    downloads
        .flat_map(|(index, module)| module.resources().map(move |resource| (index, resource)))
        .filter(|(index, resource)| !resource.is_ours() && stored.contains_key(&(*index, resource.address())))
        .map(|(_, resource)| resource.describe())
        .collect()
}

/// The instances of managed resources, by module and address.
fn stored<'a>(
    configuration: &Configuration,
    state: impl Iterator<Item = &'a Value>,
) -> HashMap<(usize, String), Vec<&'a Value>> {
    // One step of `module.a["x.y"].module.b[0]`.
    let step = Regex::new(r#"module\.([^.\[]+)(?:\["(?:[^"\\]|\\.)*"\])?"#).expect("a fixed pattern");
    let mut all = HashMap::<_, Vec<_>>::new();
    for resource in state.filter(|resource| resource["mode"] == "managed") {
        let mut modules = BTreeSet::from([0]);
        for call in step.captures_iter(resource["module"].as_str().unwrap_or_default()) {
            let called = |index: &usize| configuration.modules[*index].calls.get(&call[1]);
            modules = modules.iter().filter_map(called).flatten().copied().collect();
        }
        let [kind, name] = ["type", "name"].map(|part| resource[part].as_str().unwrap_or_default());
        for module in modules {
            all.entry((module, format!("{kind}.{name}")))
                .or_default()
                .extend(resource["instances"].as_array().into_iter().flatten());
        }
    }
    all
}

impl Leaver<'_> {
    pub fn kind(&self) -> &str {
        self.resource.kind()
    }

    pub fn describe(&self) -> String {
        self.resource.describe()
    }

    /// Its `ignore_changes`, as dotted paths without indexes.
    pub fn ignored(&self) -> Vec<String> {
        crate::hazards::ignored(&self.resource)
    }

    /// Its arguments, as far as literals, locals and module calls give them. Each kind of block is a list.
    pub fn arguments(&self) -> Value {
        Value::Object(self.resource.parts().flat_map(|(_, block)| self.members(&block.body)).collect())
    }

    fn members(&self, body: &Body) -> Map<String, Value> {
        let value = |expression| self.value(self.module, expression, 0).unwrap_or(UNKNOWN.into());
        let mut members: Map<_, _> =
            body.attributes().map(|it| (it.key.as_str().to_owned(), value(&it.value))).collect();
        for block in body.blocks() {
            if let Value::Array(items) = members.entry(block.ident.as_str()).or_insert(Value::Array(Vec::new())) {
                items.push(self.members(&block.body).into());
            }
        }
        members.extend(body.get_blocks("dynamic").map(|block: &Block| (label(block, 0).to_owned(), UNKNOWN.into())));
        members
    }

    fn value(&self, module: usize, expression: &Expression, depth: u8) -> Option<Value> {
        let inner = |expression| self.value(module, expression, depth);
        match expression {
            Expression::Null(_) => Some(Value::Null),
            Expression::Bool(flag) => Some((**flag).into()),
            Expression::Number(number) => number.as_f64().map(Value::from),
            Expression::String(text) => Some(text.as_str().into()),
            Expression::Parenthesis(within) => inner(within.inner()),
            // No argument is a list of lists, and following those could take exponential time.
            Expression::Array(items) if depth < MAX_DEPTH / 2 => {
                items.iter().map(|item| self.value(module, item, MAX_DEPTH / 2)).collect()
            }
            Expression::Object(members) => {
                let member = |(key, value): (&ObjectKey, &hcl_edit::expr::ObjectValue)| {
                    let key = key.as_ident().map(|it| it.as_str()).or(key.as_expr().and_then(Expression::as_str))?;
                    Some((key.to_owned(), value.expr().as_str()?.into()))
                };
                members.iter().map(member).collect::<Option<Map<_, _>>>().map(Value::Object)
            }
            // This is how JSON files write every string.
            Expression::StringTemplate(template) => match template.as_single_element() {
                Some(only) => {
                    only.as_literal().map(|text| text.as_str().into()).or_else(|| inner(&only.as_interpolation()?.expr))
                }
                None => None,
            },
            Expression::Traversal(path) if depth < MAX_DEPTH => {
                let [step] = &path.operators[..] else { return None };
                let TraversalOperator::GetAttr(name) = step.value() else { return None };
                match path.expr.as_variable()?.as_str() {
                    "local" => self.value(module, self.configuration.modules[module].local(name)?, depth + 1),
                    "var" => self.variable(module, name, depth + 1),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// A root variable may be given anything, and so may one of a module that is called twice.
    fn variable(&self, module: usize, name: &str, depth: u8) -> Option<Value> {
        let mut calls = self.configuration.calls_of(module);
        let (caller, call) = calls.next().filter(|_| calls.next().is_none())?;
        match call.attribute(name) {
            // Terraform may put the default in the place of a null.
            Some((_, passed)) => self.value(caller, &passed.value, depth).filter(|value| !value.is_null()),
            None => self.value(
                module,
                &self.configuration.modules[module].variable(name)?.attribute("default")?.1.value,
                depth,
            ),
        }
    }
}
