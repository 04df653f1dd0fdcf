//! An image's marketplace plan, and whether the subscription has accepted its terms.

use vmss_arm::{Error, Route};

use super::{Image, ImageName, Plan};
use crate::demand::Demand;
use crate::finding::{Argument, Finding, Topic, Weight};
use crate::survey::Survey;

const API_VERSION: &str = "2015-06-01";
const PUBLISHERS: &str = "providers/Microsoft.MarketplaceOrdering/offerTypes/virtualMachine/publishers";

impl Survey<'_> {
    pub(super) async fn check_terms(&mut self, demand: &Demand, image: &Image) -> Option<Finding> {
        if !demand.knows(&[Argument::Plan]) {
            self.skip(Topic::Terms);
            return None;
        }
        let (named, is_sold) =
            (demand.build.plan.as_ref(), matches!(demand.build.image, Some(ImageName::Marketplace(_))));
        if let Some(needed) = image.plan.as_ref().filter(|needed| !named.is_some_and(|named| named.is(needed))) {
            let given = named.map_or("none is given".to_owned(), |named| format!("the one given has {named}"));
            // A gallery's plan is only a note that its owner has made.
            let weight = if is_sold { Weight::Refusal } else { Weight::Doubt };
            let clash = format!("The image needs a plan with {needed}, and {given}.");
            return Some(Finding::new(weight, Argument::Plan, clash, "Give that plan."));
        }
        let named = named?;
        if self.are_accepted(named).await? {
            return None;
        }
        let clash = format!("The subscription has not accepted the terms of the plan with {named}.");
        Some(match is_sold && image.plan.is_none() {
            true => {
                Finding::new(Weight::Doubt, Argument::Plan, clash, "Azure shows no plan on this image, so remove it.")
            }
            false => {
                let fix = "Accept them with an azurerm_marketplace_agreement that this resource depends on, or with \
                           `az vm image terms accept`.";
                Finding::new(Weight::Curable, Argument::Plan, clash, fix)
            }
        })
    }

    async fn are_accepted(&mut self, plan: &Plan) -> Option<bool> {
        let read = async {
            let offer = Route::subscription(&self.subscription, API_VERSION)?.item(PUBLISHERS, &plan.publisher)?;
            let route = offer.item("offers", &plan.product)?.item("plans", &plan.name)?.join("agreements/current");
            let terms = self.client.get(&self.patient(), &route).await?;
            Ok::<_, Error>(terms.and_then(|terms| terms["properties"]["accepted"].as_bool()))
        };
        let reading = self.preflight.memory.terms.get(&format!("{}/{plan}", self.subscription), self.since, read).await;
        let answer = *self.noting(Topic::Terms, reading)?;
        if answer.is_none() {
            self.skip(Topic::Terms);
        }
        answer
    }
}
