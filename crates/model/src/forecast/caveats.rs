//! What else to know about instances that move: who is skipped, whether time suffices, and the way back.

use vmss_rollout::{Disruption, Mode, OsUpgrades, Policy, Resizing, WayBack};

use super::phrases::{instances, names};
use super::{Telling, blindness};
use crate::blocks::rollout;
use crate::formats::duration::spoken;
use crate::resource::{Call, Family};

impl Telling<'_> {
    pub(super) fn caveats(&mut self) {
        let (forecast, goal) = (self.forecast, &self.course.goal);
        match goal.os_upgrades {
            OsUpgrades::Suspended { resumed: true } => {
                self.say(
                    "Automatic OS upgrade is switched off for the new image, and on again once every instance has it.",
                );
            }
            OsUpgrades::SwitchedOnLast => {
                self.say("Automatic OS upgrade is switched on last, once the instances share an image.")
            }
            OsUpgrades::Suspended { resumed: false } | OsUpgrades::AsWritten => {}
        }
        if forecast.by_azure.is_none() && forecast.by_us.is_none() {
            return self.nobody_moves();
        }
        if forecast.protected > 0 {
            self.protected();
        }
        if forecast.sick > 0 {
            self.say(format!("Not healthy now: {}.", instances(forecast.sick)));
        }
        if goal.added > 0 && goal.concerns_instances() && goal.resizing == Resizing::ByWrite {
            self.say(format!("Scaling out starts {} on the new model ahead of any gate.", instances(goal.added)));
        }
        if forecast.held_back == 0 {
            self.say("Instances that are added before the apply are moved too.");
        }
        self.unverifiable_delivery();
        self.time();
        if let Some(policy) = goal.stance.strategy.policy() {
            self.gate(policy);
            self.way_back();
        }
    }

    fn nobody_moves(&mut self) {
        let (forecast, goal) = (self.forecast, &self.course.goal);
        if forecast.resumes()
            && forecast.sick > 0
            && (!goal.leaves_instances_alone() || self.impact.prior.get(crate::plan::PENDING).is_true())
        {
            let sick = instances(forecast.sick);
            self.say(format!(
                "Not healthy now: {sick}. The last change is unfinished until every instance that it reached is healthy."
            ));
        }
        if forecast.movable == 0
            && forecast.protected > 0
            && goal.concerns_instances()
            && !goal.leaves_instances_alone()
        {
            self.protected();
            if forecast.awaited == 0 {
                self.say("No instance tries this change.");
            }
        }
        if forecast.movable + forecast.protected == 0 && goal.concerns_instances() && goal.stance.strategy.is_gated() {
            self.say("Azure lists no instance now, so the first that it builds tries this change.");
            self.way_back_for_newcomers();
        }
    }

    pub(super) fn way_back_for_newcomers(&mut self) {
        if let WayBack::Open(needed) = self.forecast.way_back {
            let verb = self.rollback_verb(needed);
            self.say(format!("If instances are built meanwhile and fail, a rollback would {verb} them."));
        }
    }

    /// Without a block no refresh lists the instances, so the apply cannot know which ones the plan saw protected.
    fn protected(&mut self) {
        let ledger = &self.impact.history.ledger;
        let (asking, late) = (ledger.skipped_by_request(), ledger.skipped_since_refresh());
        if asking > 0 {
            self.say(format!("The SkipUpgrade of {} counts as protection.", instances(asking)));
        }
        if late > 0 {
            self.say(format!("If that is withdrawn before the apply, up to {late} more may be moved."));
        }
        if let Some(policy) = self.course.goal.stance.strategy.policy().filter(|_| self.forecast.awaited > 0) {
            let (wait, awaited) = (spoken(policy.wait_for_protected), instances(self.forecast.awaited));
            return self.say(format!("Protected, and moved only if that is lifted within {wait}: {awaited}."));
        }
        let unless =
            if rollout::policy(self.impact.prior).is_some() { "" } else { ", unless that is lifted before the apply" };
        self.say(format!("Protected and skipped{unless}: {}.", instances(self.forecast.protected)));
    }

    fn time(&mut self) {
        let call = match (self.impact.prior.is_null(), self.impact.planned.is_null()) {
            (true, _) => Call::Create,
            (_, true) => Call::Delete,
            _ => Call::Update,
        };
        let (forecast, given) = (self.forecast, call.given_timeout(self.impact.settings()));
        if let Some(allowed) = given.filter(|allowed| forecast.least_time >= *allowed) {
            let batches: usize = forecast.by_azure.iter().chain(&forecast.by_us).map(|movement| movement.batches).sum();
            let soaks = if forecast.soak.is_zero() && forecast.stages.is_empty() { "" } else { " and their soaks" };
            let (needed, allowed, call) = (spoken(forecast.least_time), spoken(allowed), call.name());
            self.say(format!(
                "Its {batches} batches{soaks} need {needed} even at a minute a batch, and timeouts.{call} is {allowed}: raise it, or \
                 remove it to give them the time that they need."
            ));
        }
    }

    fn gate(&mut self, policy: Policy) {
        self.sentences.extend(blindness::caveat(self.impact.health_source()));
        let batching = |policy: Policy| (policy.batch_percent, policy.max_unhealthy_percent, policy.pause);
        let is_azures = self.course.goal.mode == Mode::Rolling && self.forecast.by_us.is_none();
        if is_azures && batching(policy) != batching(Policy::default()) {
            self.say("Azure goes by rolling_upgrade_policy, and not by the rollout block's batch and pause settings.");
        }
    }

    fn way_back(&mut self) {
        match self.forecast.way_back {
            WayBack::NotWanted => {}
            // The forecast has begun by saying so.
            WayBack::NothingToUndo if self.course.goal.change.returns => {}
            WayBack::Unproven => self.say("There is no way back: no model of this set is recorded as healthy, so a failure halts."),
            WayBack::NothingToUndo => self.say("There is nothing that a rollback could take back, so a failure halts."),
            WayBack::Forbidden(needed) => self.say(format!(
                "There is no way back: a rollback would {} instances, which max_disruption forbids, so a failure halts.",
                self.rollback_verb(needed)
            )),
            WayBack::Open(needed) => {
                let recreates = self.course.goal.undo.is_some_and(|undo| undo.recreation.is_some());
                if needed > self.forecast.worst || (recreates && !self.recreates()) {
                    self.say(format!("A rollback would {} the instances that the change has reached.", self.rollback_verb(needed)));
                }
                self.one_way_changes();
            }
        }
    }

    fn one_way_changes(&mut self) {
        let (impact, changes) = (self.impact, &self.course.changes);
        let is_count = |path| matches!(impact.resource.family, Family::ScaleSet(kind) if impact.resource.argument_at(path) == kind.capacity_path());
        let what =
            names(changes.iter().filter(|change| change.one_way && !is_count(&change.path)).map(|change| &change.path));
        if !what.is_empty() {
            self.say(format!("There is no way back for {what}: a rollback leaves that as it is."));
        }
        if impact.history.ledger.backlog().baseline_secrets.are_replaced() {
            self.say("There is no way back for its secrets: those in state are retired, so a rollback keeps the configured ones.");
        }
        self.way_back_to_the_image();
    }

    fn rollback_verb(&self, disruption: Disruption) -> &'static str {
        match self.course.goal.undo.and_then(|undo| undo.recreation) {
            Some(_) => "delete and recreate",
            None if disruption >= Disruption::Reimage => "reimage",
            None => "restart",
        }
    }
}
