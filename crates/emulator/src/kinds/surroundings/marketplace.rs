//! Marketplace terms. Every plan has some, which are not accepted until they are written or signed.

use serde_json::{Value, json};

use crate::arm::{Call, resources, write};
use crate::error::Result;
use crate::id::Id;
use crate::json::Json;
use crate::kinds::{DATA_PLANE_DOMAIN, Kind, Shape};
use crate::message::Response;
use crate::world::World;

const NAMESPACE: &str = "Microsoft.MarketplaceOrdering";

/// The route that reads and writes a plan's terms, and under which they are stored.
pub(super) struct Terms;

impl Kind for Terms {
    fn shape(&self) -> Shape {
        super::always_200("Microsoft.MarketplaceOrdering/offerTypes/publishers/offers/plans/agreements")
    }

    fn route(&self, world: &mut World, call: &Call) -> Option<Result<Response>> {
        let plan = Plan::named_by(&call.id, "publishers")?;
        (call.method == "GET").then(|| Ok(Response::ok(&plan.terms(world, call))))
    }
}

/// The older route to the same terms, which signs and cancels them.
pub(super) struct Agreement;

impl Kind for Agreement {
    fn shape(&self) -> Shape {
        Shape::named("Microsoft.MarketplaceOrdering/agreements/offers/plans")
    }

    fn route(&self, world: &mut World, call: &Call) -> Option<Result<Response>> {
        let plan = Plan::named_by(&call.id, "agreements")?;
        Some(if call.method == "GET" { Ok(Response::ok(&plan.terms(world, call))) } else { Err(call.not_modelled()) })
    }
}

/// `sign` and `cancel`, which work on a plan that the store has never seen.
pub(super) struct Signature {
    name: &'static str,
    accepts: bool,
}

impl Signature {
    pub const SIGN: Self = Self { name: "Microsoft.MarketplaceOrdering/agreements/offers/plans/sign", accepts: true };
    pub const CANCEL: Self =
        Self { name: "Microsoft.MarketplaceOrdering/agreements/offers/plans/cancel", accepts: false };
}

impl Kind for Signature {
    fn shape(&self) -> Shape {
        Shape::named(self.name)
    }

    fn route(&self, world: &mut World, call: &Call) -> Option<Result<Response>> {
        let plan = Plan::named_by(&call.id, "agreements").filter(|_| call.method == "POST")?;
        let mut terms = plan.terms(world, call);
        terms.set("properties.accepted", self.accepts);
        Some(write::put(world, &plan.0, terms).map(|_| Response::ok(&plan.terms(world, call))))
    }
}

/// `plan` is as a set or a VM names it.
pub(crate) fn has_accepted_terms(world: &World, subscription: &str, plan: &Value) -> bool {
    let id =
        Plan::new(subscription, ["publisher", "product", "name"].map(|part| plan.text(part).unwrap_or_default())).0;
    world.store.get(&id).map_or(world.scenario.terms_accepted, |terms| terms.body.is_true("properties.accepted"))
}

/// The id of a plan's terms.
struct Plan(Id);

impl Plan {
    fn named_by(id: &Id, publishers: &str) -> Option<Self> {
        let (publisher, offer, plan) = (id.name_in(publishers)?, id.name_in("offers")?, id.name_in("plans")?);
        Some(Self::new(id.subscription(), [publisher, offer, plan]))
    }

    fn new(subscription: &str, [publisher, offer, plan]: [&str; 3]) -> Self {
        Self(Id::new(&format!(
            "/subscriptions/{subscription}/providers/{NAMESPACE}/offerTypes/virtualmachine/publishers/{publisher}/offers/{offer}/plans/{plan}/agreements/current",
        )))
    }

    fn terms(&self, world: &World, call: &Call) -> Value {
        let id = &self.0;
        let stored = world.store.get(id).map(|terms| resources::render(world, call, terms));
        stored.unwrap_or_else(|| {
            json!({"id": id, "name": id.name_in("plans"), "type": format!("{NAMESPACE}/offertypes"), "properties": {
                "publisher": id.name_in("publishers"), "product": id.name_in("offers"), "plan": id.name_in("plans"),
                "licenseTextLink": format!("https://marketplace.{DATA_PLANE_DOMAIN}/license"),
                "privacyPolicyLink": format!("https://marketplace.{DATA_PLANE_DOMAIN}/privacy"),
                "retrieveDatetime": world.now.to_string(), "signature": crate::digest(&id.key()),
                "accepted": world.scenario.terms_accepted,
            }})
        })
    }
}
