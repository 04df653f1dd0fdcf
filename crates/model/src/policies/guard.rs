//! What one plan is held to, beyond the resource's own arguments.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::matching::{Choice, EVERY_SET, Labels, Policies};
use super::{IN_FORCE, ROLLOUT, clear};
use crate::blocks::rollout::{CEILING, ceiling};
use crate::diagnostic::Diagnostic;
use crate::path::Path;
use crate::resource::Resource;
use crate::value::Value;

/// Where a plan's `max_disruption` comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ceiling {
    #[default]
    Absent,
    /// The resource or its policy gives one, be it `Replace`.
    Given,
    /// Only state has it.
    Held(String),
}

pub struct Guard {
    pub ceiling: Ceiling,
    /// Null where no policy applies, and unknown where that is open.
    pattern: Value,
    /// The arguments that the configuration leaves out and gets from elsewhere.
    lent: Vec<(&'static str, Value)>,
}

impl Ceiling {
    /// The one that a state has, if the configuration should turn out to have none.
    pub fn left_in(state: &Value) -> Ceiling {
        ceiling(state).map_or(Ceiling::Absent, |ceiling| Ceiling::Held(format!("{ceiling:?}")))
    }

    /// Gives a plan what it is held to.
    pub fn bind(&self, planned: &mut Value) {
        if let Ceiling::Held(ceiling) = self {
            planned.set(CEILING, ceiling.as_str().into());
        }
    }

    /// An apply that failed leaves it in state, so that the next is held to it too.
    pub fn release(&self, state: &mut Value, has_failed: bool) {
        match self {
            Ceiling::Held(_) if has_failed => self.bind(state),
            Ceiling::Held(_) => clear(state, CEILING),
            Ceiling::Absent | Ceiling::Given => {}
        }
    }
}

impl Policies {
    /// `earlier` holds if neither the configuration nor a policy gives a ceiling.
    pub fn guard(&self, resource: &Resource, config: &Value, labels: &Labels, earlier: Ceiling) -> Guard {
        let (pattern, mut from_policy, rollout) = match self.choose(labels) {
            Choice::Certain(None) => Default::default(),
            Choice::Certain(Some(policy)) => {
                let pattern = Some(policy.get("match").clone()).filter(|pattern| !pattern.is_blank());
                (pattern.unwrap_or(EVERY_SET.into()), policy.get(CEILING).clone(), policy.get(ROLLOUT).clone())
            }
            // A replacement's delete comes before anything more is known, so the strictest must bind it now.
            Choice::Open(candidates) => {
                let strictest = candidates.iter().filter_map(|policy| resource.ceiling_of(policy)).min();
                let may_gate = candidates.is_empty() || candidates.iter().any(|it| !it.get(ROLLOUT).is_blank());
                let rollout = if may_gate { Value::Unknown } else { Value::Null };
                (Value::Unknown, strictest.map_or(Value::Null, |it| format!("{it:?}").into()), rollout)
            }
        };
        let mut ceiling = Ceiling::Given;
        if config.get(CEILING).is_blank() && (from_policy.is_blank() || from_policy.has_unknown()) {
            if let Ceiling::Held(held) = &earlier {
                from_policy = held.as_str().into();
            }
            ceiling = earlier;
        }
        let rollout = if resource.has_instances(config) { resource.own_rollout(rollout) } else { Value::Null };
        let offered = [(CEILING, from_policy), (ROLLOUT, rollout)];
        let is_open = offered.iter().any(|(name, it)| {
            !it.is_blank() && !pattern.is_null() && (*config.get(name) == Value::Unknown || *it == Value::Unknown)
        }) || self.has_unknown_ceiling(labels);
        let lent = offered.into_iter().filter(|(name, it)| !it.is_blank() && config.get(name).is_blank()).collect();
        Guard { ceiling, pattern: if is_open { Value::Unknown } else { pattern }, lent }
    }

    fn has_unknown_ceiling(&self, labels: &Labels) -> bool {
        matches!(self.choose(labels), Choice::Certain(Some(policy)) if policy.get(CEILING).has_unknown())
    }
}

impl Resource {
    /// In any letter case.
    fn ceiling_of(&self, policy: &Value) -> Option<vmss_rollout::Disruption> {
        let spelled = self.block.field(CEILING)?.format.for_state(policy.get(CEILING).text());
        ceiling(&Value::object([(CEILING, spelled.into())]))
    }

    /// An extension resource's block has fewer arguments than a policy's.
    fn own_rollout(&self, rollout: Value) -> Value {
        match (rollout, self.block.field(ROLLOUT).and_then(|field| field.block())) {
            (Value::List(items), Some(block)) => {
                items.into_iter().filter_map(|item| block.conform(item).ok()).collect()
            }
            (other, _) => other,
        }
    }
}

impl Guard {
    pub fn laid_over<'a>(&self, config: &'a Value) -> Cow<'a, Value> {
        let mut config = Cow::Borrowed(config);
        for (name, value) in &self.lent {
            if config.get(name).is_blank() {
                config.to_mut().set(name, value.clone());
            }
        }
        config
    }

    /// Moves what was lent from the planned arguments to the computed attribute.
    pub fn take_out(&self, planned: &mut Value) {
        let is_policys =
            |name: &str| self.lends(name) && !(name == CEILING && matches!(self.ceiling, Ceiling::Held(_)));
        let mut policy = Value::object(
            [CEILING, ROLLOUT]
                .map(|name| (name, planned.get(name).clone()))
                .into_iter()
                .chain([("match", self.pattern.clone())]),
        );
        [CEILING, ROLLOUT].into_iter().filter(|name| !is_policys(name)).for_each(|name| clear(&mut policy, name));
        let in_force = match planned.get(IN_FORCE) {
            _ if self.pattern == Value::Unknown => Value::Unknown,
            _ if is_policys(CEILING) || is_policys(ROLLOUT) => Value::List(vec![policy]),
            // As azurerm left it.
            Value::Null => Value::Null,
            _ => Value::List(Vec::new()),
        };
        planned.set(IN_FORCE, in_force);
        self.lent.iter().for_each(|(name, _)| clear(planned, name));
    }

    /// Says where the arguments come from that diagnostics are about, and that a ceiling is on its way out.
    pub fn explain(&self, title: &str, diagnostics: &mut Vec<Diagnostic>) {
        let gone = |ceiling: &str| {
            format!(
                "State has {CEILING} = {ceiling:?}, and neither the configuration nor a policy has one now, so this plan is \
                 still held to it. Put it back, or write {CEILING} = \"Replace\" to lift it."
            )
        };
        for said in diagnostics.iter_mut().filter(|said| self.lends(said.path.head())) {
            let source = match (&self.ceiling, said.path.head(), &self.pattern) {
                (Ceiling::Held(ceiling), CEILING, _) => gone(ceiling),
                (_, name, Value::Text(pattern)) => {
                    format!("This {name} comes from the provider's policy for {pattern:?}.")
                }
                (_, name, _) => format!("This {name} comes from a policy that may turn out to apply."),
            };
            said.detail += &format!("\n{source}");
        }
        let is_told = diagnostics.iter().any(|said| said.path.head() == CEILING);
        if let (Ceiling::Held(ceiling), false) = (&self.ceiling, is_told || self.pattern == Value::Unknown) {
            let detail = format!("{} Otherwise the plans after this one have no ceiling.", gone(ceiling));
            diagnostics
                .push(Diagnostic::warning(format!("{title} loses its {CEILING}"), detail).at(Path::root(CEILING)));
        }
    }

    fn lends(&self, name: &str) -> bool {
        self.lent.iter().any(|(lent, _)| *lent == name)
    }
}
