//! Refresh: one GET, and a look at the instances only where the ledger needs one.

use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Error, ResourceId};
use vmss_fleet::{has_failed, mode_of, model_of, take_census};
use vmss_model::{Call, Diagnostic, Facts, Family, Ignored, PENDING, Resource, Value, policies};
use vmss_rollout::{Event, Fleet, Focus, Stance, Standing};

use super::{Response, Stored};
use crate::Provider;
use crate::private::Leftover;
use crate::target::Target;

const LOOK_PATIENCE: Duration = Duration::from_secs(30 * 60);

impl Provider {
    pub async fn read(&self, resource: &Resource, stored: Stored) -> Response {
        let mut stored = Stored { private: stored.private.trusted_for(resource, &stored.state), ..stored };
        policies::unfold(&mut stored.state);
        let mut response = match self.refreshed(resource, &stored).await {
            Ok(stored) => Response { stored, diagnostics: Vec::new() },
            Err(error) => Response::unchanged(stored, error),
        };
        policies::fold(&mut response.stored.state);
        response
    }

    /// One look at a set's instances, for a rehearsal to compare its twin with the real set.
    pub async fn look_at(&self, set: &str, focus: &Focus) -> Result<Fleet, String> {
        let (id, ctx) = (ResourceId::parse(set).map_err(|error| error.to_string())?, self.context(LOOK_PATIENCE));
        let look = async {
            let set = vmss_fleet::read_set(&self.client, &ctx, &id).await?.unwrap_or_default();
            vmss_fleet::observe(&self.client, &ctx, &id, &set, focus).await
        };
        look.await.map_err(|error| error.to_string())
    }

    async fn refreshed(&self, resource: &Resource, stored: &Stored) -> Result<Stored, Diagnostic> {
        let target = self.target(resource, stored.state.get("id").text(), &stored.state, Call::Read)?;
        let failed = |error| target.failed("read", error);
        let Some(whole) = target.fetch_whole().await.map_err(failed)? else { return Ok(Stored::default()) };
        let mut fresh = target.stored_of(&whole, stored).await.map_err(failed)?;
        let is_unfinished = target.review(&whole, &mut fresh).await.map_err(failed)?;
        target.set_owners_count(&whole, &mut fresh);
        let is_over = match fresh.private.leftover {
            Some(Leftover::HalfRemoved) if !fresh.private.history.ledger.was_cut_short(target.stance(&fresh)) => {
                return Ok(Stored::default());
            }
            Some(Leftover::Stopped) => target.is_running().await.map_err(failed)?,
            _ => false,
        };
        fresh.private.leftover.take_if(|_| is_over);
        fresh.private.emergency = self.emergency.clone().filter(|_| resource.has_instances(&fresh.state));
        let is_pending = is_unfinished || fresh.owes_removal_of_record(resource) || fresh.private.leftover.is_some();
        fresh.state.set(PENDING, is_pending.into());
        Ok(fresh)
    }
}

impl Target<'_> {
    /// `basis` brought up to date with what [`Target::fetch_whole`] gave, but for what only instances can tell.
    pub async fn stored_of(&self, whole: &Json, basis: &Stored) -> Result<Stored, Error> {
        let mut private = basis.private.clone();
        private.leftover.take_if(|leftover| *leftover == Leftover::HalfRemoved);
        let model = self.resource.has_instances(&basis.state).then(|| model_of(whole));
        let state = match self.within(whole) {
            Some(live) => {
                let mut state = self.state_of(live, &basis.state).await?;
                if let (Family::ScaleSet(_), Some(model)) = (self.resource.family, &model) {
                    self.resource.claim_extensions(&mut state, &mut private.memory, live, &model.record);
                }
                private.memory.facts = Facts::observe(live, &state);
                private.memory.azures_spelling.renew(self.resource, live, &state);
                if self.resource.family == Family::Extension {
                    private.memory.facts.tags_of_set = whole["tags"].clone();
                }
                state
            }
            None => {
                private.leftover = Some(Leftover::HalfRemoved);
                basis.state.clone()
            }
        };
        if self.resource.has_instances(&state) {
            let (saved, model) = ((&basis.state, &basis.private.memory), model.unwrap_or_else(|| model_of(whole)));
            let fresh = if self.within(whole).is_some() { &state } else { &Value::Null };
            private.history.take_in(self.resource, saved, fresh, &model, has_failed(whole));
            private.history.ledger.enter(Event::Closed);
        }
        let mut stored = Stored { state, private };
        self.set_owners_count(whole, &mut stored);
        Ok(stored)
    }

    /// State has the count that the set's owner wants, whatever a rollout has added or deleted for the time being.
    /// Otherwise a plan would write a count of its own to put that right.
    fn set_owners_count(&self, set: &Json, stored: &mut Stored) {
        if let (Family::ScaleSet(kind), true) = (self.resource.family, self.resource.has_instances(&stored.state)) {
            let ledger = &stored.private.history.ledger;
            let count = vmss_compute::capacity(set).saturating_sub(ledger.surplus()) + ledger.shortfall();
            stored.state.set(kind.capacity_path(), Value::Number(count as f64));
        }
    }

    /// Outside a plan nothing says which arguments are ignored, so the resource answers for any drift.
    pub fn stance(&self, stored: &Stored) -> Stance {
        let backlog = stored.private.history.ledger.backlog();
        self.resource.stance(&stored.state, &self.provider.features, &backlog, &Ignored::default())
    }

    /// Says whether a rollout is unfinished.
    async fn review(&self, set: &Json, stored: &mut Stored) -> Result<bool, Error> {
        let (stance, ours) = (self.stance(stored), self.resource.ownership(&stored.state));
        // Only a look tells whether the write that removes the tag could set Azure going.
        let for_record =
            stored.has_stray_record(self.resource).then(|| stored.private.history.ledger.look_for_standing());
        let Stored { state, private } = stored;
        let ledger = &mut private.history.ledger;
        let focus = ledger.look_needed(stance, mode_of(set)).or(for_record);
        let Some(focus) = focus.filter(|_| self.resource.has_instances(state)) else { return Ok(false) };
        take_census(self.client(), &self.ctx, (&self.set(), set), (ledger, &ours), &focus).await?;
        let standing = ledger.review(stance);
        private.history.keep_baseline(self.resource, state, &private.memory.provenance);
        Ok(standing.is_unfinished() || stored.owes_record_of_release(standing))
    }
}

impl Stored {
    /// The apply that added a block was rolled back or killed. If the block has gone since, its tag must go too.
    fn has_stray_record(&self, resource: &Resource) -> bool {
        matches!(resource.family, Family::ScaleSet(_))
            && vmss_model::policy(&self.state).is_none()
            && self.private.history.ledger.backlog().block_of_set.is_some()
    }

    /// An apply was cut short with nothing left to do but to say that the release is finished.
    pub(super) fn owes_record_of_release(&self, standing: Standing) -> bool {
        let release = vmss_model::release(&self.state, &self.state);
        matches!(standing, Standing::Settled { .. })
            && release.is_some_and(|release| self.private.history.ledger.has_release_to_record(&release))
    }

    pub(super) fn owes_removal_of_record(&self, resource: &Resource) -> bool {
        self.has_stray_record(resource) && self.private.history.ledger.may_write_record()
    }
}
