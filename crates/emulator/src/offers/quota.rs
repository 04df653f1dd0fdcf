//! A subscription's cores in one location: in all, by family, and those of Spot instances.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Order, sizes};
use crate::error::{Error, Result, require};
use crate::fleet::is_spot;
use crate::id::Id;
use crate::json::Json;
use crate::scenario::Scenario;
use crate::type_names::{MACHINE, SCALE_SET};
use crate::world::World;

const REGIONAL: &str = "cores";
const SPOT: &str = "lowPriorityCores";
/// What is shown as the limit where the scenario sets none.
const AMPLE: u64 = 100_000_000;

type Cores = BTreeMap<String, u64>;

fn limit(scenario: &Scenario, counter: &str) -> Option<u64> {
    let own = scenario.quota.iter().find(|(name, _)| name.eq_ignore_ascii_case(counter)).map(|(_, limit)| *limit);
    own.or(scenario.quota_cores.filter(|_| [REGIONAL, SPOT].contains(&counter))).map(u64::from)
}

/// A mix is charged for its smallest size, and to no family.
fn charge(scenario: &Scenario, order: &Order) -> Cores {
    let each = order.sizes.iter().map(|size| sizes::cores(scenario, size)).min().unwrap_or(0);
    let family = match order.sizes[..] {
        [size] => sizes::find(scenario, size).and_then(|size| size.family.clone()),
        _ => None,
    };
    let mix = |member: &str| order.document.at("properties.priorityMixPolicy").at(member).as_u64().unwrap_or(0);
    let above_base = order.count.saturating_sub(mix("baseRegularPriorityCount"));
    let regular_above_base = above_base * mix("regularPriorityPercentageAboveBase").min(100) / 100;
    let spot = if is_spot(order.profile) { above_base - regular_above_base } else { 0 };
    let regular =
        [Some(REGIONAL.to_owned()), family].into_iter().flatten().map(|counter| (counter, order.count - spot));
    let charges = regular.chain([(SPOT.to_owned(), spot)]).filter(|(_, count)| *count > 0);
    charges.map(|(counter, count)| (counter, count * each)).collect()
}

fn usage(world: &World, subscription: &str, place: &str) -> Cores {
    let (scope, mut used) = (Id::new(&format!("/subscriptions/{subscription}")), Cores::new());
    let users = [SCALE_SET, MACHINE].into_iter().flat_map(|kind| world.store.of_type(kind, &scope));
    for user in users.filter(|user| user.body.is("location", place)) {
        for (counter, cores) in charge(&world.scenario, &Order::new(&user.id, &user.body)) {
            *used.entry(counter).or_default() += cores;
        }
    }
    used
}

/// Refuses a document that needs more cores than the scenario's quota leaves. Returns those to spare.
pub(crate) fn check(world: &World, id: &Id, document: &Value) -> Result<u64> {
    let (scenario, order) = (&world.scenario, Order::new(id, document));
    if scenario.quota_cores.is_none() && scenario.quota.is_empty() {
        return Ok(u64::MAX);
    }
    let (used, mut spare) = (usage(world, id.subscription(), order.location()), u64::MAX);
    let held = world.store.get(id).map(|prior| charge(scenario, &Order::new(id, &prior.body))).unwrap_or_default();
    for (counter, after) in charge(scenario, &order) {
        let Some(limit) = limit(scenario, &counter) else { continue };
        let [usage, before] = [&used, &held].map(|cores| cores.get(&counter).copied().unwrap_or(0));
        let needed = usage - before + after;
        require(needed <= limit || after <= before, || {
            let name = match counter.as_str() {
                REGIONAL => "Total Regional Cores".to_owned(),
                SPOT => "LowPriorityCores".to_owned(),
                family => format!("{family} Cores"),
            };
            Error::not_allowed(format!(
                "Operation could not be completed as it results in exceeding approved {name} quota. Additional details - \
                 Deployment Model: Resource Manager, Location: {}, Current Limit: {limit}, Current Usage: {usage}, \
                 Additional Required: {}, (Minimum) New Limit Required: {needed}.",
                order.location(),
                after - before,
            ))
        })?;
        spare = spare.min(limit.saturating_sub(needed));
    }
    Ok(spare)
}

/// `GET …/locations/{place}/usages`.
pub(crate) fn usages(world: &World, subscription: &str, place: &str) -> Vec<Value> {
    let (used, mut titles) = (usage(world, subscription, place), BTreeMap::new());
    titles.extend(
        [(REGIONAL, "Total Regional"), (SPOT, "Total Regional Low-priority")].map(|(a, b)| (a.into(), b.into())),
    );
    for family in sizes::all(&world.scenario).filter_map(|size| size.family.clone()) {
        let short = family.trim_start_matches("standard").trim_start_matches("Standard").trim_end_matches("Family");
        titles.insert(family.clone(), format!("Standard {} Family", short.trim()));
    }
    let describe = |(counter, title): (String, String)| {
        json!({
            "limit": limit(&world.scenario, &counter).unwrap_or(AMPLE), "unit": "Count",
            "currentValue": used.get(&counter).unwrap_or(&0),
            "name": {"value": counter, "localizedValue": format!("{title} vCPUs")},
        })
    };
    titles.into_iter().map(describe).collect()
}
