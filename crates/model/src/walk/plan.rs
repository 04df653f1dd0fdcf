//! Turns a configuration into a planned value: defaults, what Azure keeps or computes, and the prior spelling.

use std::borrow::Cow;

use crate::block::Block;
use crate::field::{Field, Kind, Presence, Role};
use crate::rule::Moment;
use crate::value::{NULL, Value};

pub(crate) fn plan(block: &Block, config: &Value, moment: Moment) -> Value {
    let prior = if let Moment::Update { prior, .. } = moment { Some(prior) } else { None };
    plan_item(block, config, prior, moment)
}

fn plan_item(block: &Block, config: &Value, prior: Option<&Value>, moment: Moment) -> Value {
    if *config == Value::Unknown {
        return Value::Unknown;
    }
    let given = given(block, config);
    let mut planned = Value::object(block.fields.iter().map(|field| {
        let before = prior.map(|prior| prior.get(field.name));
        let value = match field.block() {
            _ if !field.is_primary() => Value::Null,
            _ if field.presence == Presence::ReadOnly => before.cloned().unwrap_or(Value::Computed),
            Some(inner) => plan_block(field, inner, &given(field), before, moment),
            None => plan_attribute(field, &given(field), before, moment),
        };
        (field.name, value)
    }));
    if let (Some(recompute), Moment::Update { .. }) = (block.recompute, moment) {
        recompute(&mut planned, prior.unwrap_or(&NULL));
    }
    mirror_former_names(block, &mut planned, prior.unwrap_or(&NULL));
    planned
}

/// Gives each field's value under whichever name the configuration uses.
pub(crate) fn given<'a>(block: &'a Block, config: &'a Value) -> impl Fn(&Field) -> Cow<'a, Value> {
    // Few fields have a former name, so those are found once, and not for each argument that is left out.
    let formers: Vec<&Field> = block.fields.iter().filter(|it| matches!(it.role, Role::Former { .. })).collect();
    move |field| {
        let own = config.get(field.name);
        let converted = |former: &&Field| match former.role {
            Role::Former { of, to_new, .. } if of == field.name && own.is_blank() => {
                Some(to_new(config.get(former.name)))
            }
            _ => None,
        };
        formers.iter().find_map(converted).map_or(Cow::Borrowed(own), Cow::Owned)
    }
}

pub(super) fn mirror_former_names(block: &Block, item: &mut Value, prior: &Value) {
    for field in &block.fields {
        if let Role::Former { of, to_old, .. } = field.role {
            let unchanged = !prior.is_null() && item.get(of) == prior.get(of);
            item.set(field.name, if unchanged { prior.get(field.name).clone() } else { to_old(item.get(of)) });
        }
    }
}

fn plan_attribute(field: &Field, given: &Value, prior: Option<&Value>, moment: Moment) -> Value {
    if given.has_unknown() {
        // It may turn out to be the prior value in another spelling, so no part of it can be promised.
        return if prior.is_some() { Value::Unknown } else { given.clone() };
    }
    if field.presence == Presence::Kept && field.meaning(given).is_null() {
        return match prior {
            Some(prior) => prior.clone(),
            None if field.default.is_null() || matches!(moment, Moment::Validate) => Value::Computed,
            None => field.default.clone(),
        };
    }
    match (prior, &field.kind) {
        (Some(prior), _) if field.same(given, prior) => prior.clone(),
        _ if given.is_blank() && !field.default.is_null() => field.default.clone(),
        (_, Kind::Text) if !given.is_blank() => field.format.for_state(given.text()).into(),
        _ => given.clone(),
    }
}

fn plan_block(field: &Field, block: &Block, given: &Value, prior: Option<&Value>, moment: Moment) -> Value {
    let priors = prior.map_or(&[][..], Value::items);
    let key_unknown = |item: &Value| block.key.iter().any(|name| item.get(name).has_unknown());
    // Until an item's key is known, nobody can say which prior item lends it its spelling.
    if *given == Value::Unknown || (!priors.is_empty() && given.items().iter().any(key_unknown)) {
        return Value::Unknown;
    }
    // Which items of a shared block stay is for `ownership` to say.
    if given.items().is_empty() && field.presence == Presence::Kept && !block.shared {
        return prior.cloned().unwrap_or(Value::Computed);
    }
    if let Some(prior) = prior
        && block.idle_is_absent
        && priors.is_empty() != given.items().is_empty()
    {
        if given.has_unknown() {
            return Value::Unknown;
        }
        let fresh: Vec<Value> = given.items().iter().map(|item| plan_item(block, item, None, moment)).collect();
        if block.is_idle(priors) && block.is_idle(&fresh) {
            return prior.clone();
        }
    }
    let planned = |(index, item)| plan_item(block, item, block.counterpart(item, index, priors), moment);
    block.holding(given.items().iter().enumerate().map(planned).collect())
}
