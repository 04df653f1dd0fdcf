//! The reads of one set, and the findings that they lead to.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ErrorKind, ResourceId};
use vmss_compute::{SCALE_SET, checks_health, has_model, is_flexible, repairs_instances, upgrades_os};
use vmss_preflight::{Demand, Preflight};
use vmss_rollout::{
    Fleet, Focus, Instance, Label, Mode, Model, ModelStatus, Policy, Record, UpgradeStatus, Who, share_rounded_up,
};

use crate::finding::{Finding, Kind};
use crate::report::Set;
use crate::{PATIENCE, outlook, surprises};

/// Every VM of a Flexible set is read, in turn with those of other sets, at 25 a second in all.
const PATIENCE_WITH_INSTANCE: Duration = Duration::from_millis(400);

pub(crate) struct Examination<'a> {
    pub client: &'a Client,
    pub ctx: &'a Context,
    pub preflight: &'a Preflight,
    pub id: &'a ResourceId,
    pub findings: Vec<Finding>,
    pub surprises: Vec<String>,
}

impl Examination<'_> {
    /// `None` if the set is gone.
    pub async fn run(mut self) -> Option<Set> {
        let mut examined = Set::named(self.id);
        let read = vmss_fleet::read_set(self.client, &self.afresh(), self.id).await.transpose()?;
        if let Some(set) = self.noting("the set", read) {
            examined.instances = Some(vmss_compute::capacity(&set));
            let model = vmss_fleet::model_of(&set);
            self.surprises.extend(surprises::of_set(&set, &model));
            // A Flexible set without a model only holds VMs that have definitions of their own.
            let fleet = if has_model(&set) { self.look_closely(&set, &model).await } else { None };
            self.surprises.extend(fleet.iter().flat_map(|fleet| surprises::of_instances(&set, fleet)));
            examined.is_gated = model.record.block_of_set().is_some();
            examined.bad_change = Some(outlook::of_bad_change(&set, &model.record));
            examined.adopting = outlook::of_adopting(&set, fleet.as_ref()).filter(|_| !examined.is_gated);
        }
        self.findings.sort_by_key(|finding| finding.kind);
        Some(Set { findings: self.findings, surprises: self.surprises, ..examined })
    }

    async fn look_closely(&mut self, set: &Json, model: &Model) -> Option<Fleet> {
        let record = &model.record;
        self.judge_settings(set, record);
        let parts = model.parts.keys().cloned().collect();
        let focus = Focus { parts, ..Focus::on(Who::Everyone) };
        let count = u32::try_from(vmss_compute::capacity(set)).unwrap_or(u32::MAX);
        let patient = self.ctx.extended(PATIENCE + PATIENCE_WITH_INSTANCE * count);
        let fleet = vmss_fleet::observe(self.client, &patient, self.id, set, &focus).await;
        let fleet = self.noting("its instances", fleet);
        let demand = Demand::of(SCALE_SET, (self.id.resource_group(), self.id.name()), set);
        self.judge_record(record, fleet.as_ref());
        if let Some(fleet) = &fleet {
            self.judge_instances(fleet, record);
            self.follow_azures_upgrade(fleet).await;
            self.follow_latest(fleet, &demand).await;
        }
        self.check_supplies(set, record, &demand).await;
        if repairs_instances(set) && !is_flexible(set) {
            let is_suspended = vmss_fleet::are_repairs_suspended(self.client, &self.afresh(), self.id).await;
            if self.noting("the state of its repairs", is_suspended) == Some(true) {
                self.find(Kind::RepairsSuspended, "");
            }
        }
        fleet
    }

    fn judge_settings(&mut self, set: &Json, record: &Record) {
        let is_gated = record.block_of_set().is_some();
        if !checks_health(set) {
            let has_idle_extension = vmss_fleet::has_health_source(set);
            let why = "Its health extension has no settings, so it always says Healthy.";
            self.find(Kind::NoHealthSource, if has_idle_extension { why } else { "" });
        }
        if upgrades_os(set) {
            self.find(Kind::AutomaticOsUpgrade, "");
        }
        if is_flexible(set) && vmss_fleet::mode_of(set) == Mode::Manual && !is_gated {
            self.find(Kind::NobodyMoves, "");
        }
    }

    fn judge_record(&mut self, record: &Record, fleet: Option<&Fleet>) {
        let counts = fleet.map(Fleet::summary).map(|it| (it.seemingly_current(), it.total - it.protected));
        let reach =
            counts.map(|((current, caveat), all)| format!("{current} of {all} instances have the change{caveat}."));
        let mut unfinished = record.0.values().filter_map(|note| note.unfinished.as_ref()).peekable();
        if unfinished.peek().is_some() {
            // A rollout that has a hold may have halted or been killed short of it.
            let has_reached =
                |percent: usize| counts.is_none_or(|((current, _), all)| current >= share_rounded_up(all, percent));
            let is_held = unfinished.all(|it| it.surge.is_none() && it.hold_at_percent.is_some_and(has_reached));
            self.find(if is_held { Kind::HeldRollout } else { Kind::UnfinishedRollout }, reach.unwrap_or_default());
        }
        let Some(note) = record.note_of(Label::SET) else { return };
        let time = note.finished.and_then(|it| jiff::Timestamp::from_second(it.at.second()).ok());
        let finished = time.map(|time| format!("It finished a release at {time}."));
        let begun = note.begun.map(|_| "It has begun a release that it has not finished.".to_owned());
        if finished.is_some() || begun.is_some() {
            self.find(Kind::LastRelease, Vec::from_iter(finished.into_iter().chain(begun)).join(" "));
        }
    }

    fn judge_instances(&mut self, fleet: &Fleet, record: &Record) {
        // An instance that is on its way up, or that someone has deallocated, is not ill.
        let ailment = |it: &Instance| fleet.ailment(it).filter(|ailment| !ailment.is_passing() && !it.is_deallocated());
        let total = fleet.members().count();
        if let Some(which) = tally(fleet.members().filter_map(ailment).map(|it| it.to_string()), "") {
            self.find(Kind::Unhealthy, format!("{which}, of {total} in all."));
        }
        let deallocated = fleet.members().filter(|it| it.is_deallocated()).count();
        if deallocated > 0 {
            self.find(Kind::Deallocated, format!("{deallocated}, of {total} in all."));
        }
        let told = |it: &Instance| version_of(it) + if it.protected { " and protected" } else { "" };
        // The instances that a rollout has yet to reach are told with that rollout.
        let is_rolling_out = record.0.values().any(|note| note.unfinished.is_some());
        let stale = fleet.members().filter(|it| !is_rolling_out && fleet.model_status(it) == ModelStatus::Stale);
        if let Some(which) = tally(stale.map(told), "on image ") {
            self.find(Kind::OldModels, format!("{which}, of {total} in all."));
        }
    }

    /// Azure keeps the status of its last upgrade for good, so that matters only while instances are behind.
    async fn follow_azures_upgrade(&mut self, fleet: &Fleet) {
        if fleet.mode != Mode::Rolling || !self.findings.iter().any(|it| it.kind == Kind::OldModels) {
            return;
        }
        let upgrade = vmss_fleet::latest_upgrade(self.client, &self.afresh(), self.id).await;
        let Some(upgrade) = self.noting("its rolling upgrade", upgrade).flatten() else { return };
        let state = match upgrade.status {
            UpgradeStatus::Completed => return,
            UpgradeStatus::Running => "is at work",
            UpgradeStatus::Cancelled => "was cancelled",
            UpgradeStatus::Faulted => "has halted",
        };
        let detail = format!("Azure's rolling upgrade {state}. {}", upgrade.error.unwrap_or_default());
        self.find(Kind::UnfinishedRollout, detail.trim_end());
    }

    async fn follow_latest(&mut self, fleet: &Fleet, demand: &Demand) {
        if !fleet.follows_latest {
            return;
        }
        let Some(newest) = self.preflight.image_version(self.client, &self.afresh(), demand).await else { return };
        let older = fleet.members().filter(|it| it.image.is_some()).map(version_of);
        let older = older.filter(|version| !version.eq_ignore_ascii_case(&newest) && version != "latest");
        if let Some(which) = tally(older, "on ") {
            self.find(Kind::LatestMoved, format!("It is {newest} now, with {which}."));
        }
    }

    async fn check_supplies(&mut self, set: &Json, record: &Record, demand: &Demand) {
        let own = record.block_of_set().map(|block| block.surge_percent).filter(|percent| *percent > 0);
        let surge = share_rounded_up(vmss_compute::capacity(set), own.unwrap_or(Policy::default().batch_percent));
        let checkup = self.preflight.check_up(self.client, &self.afresh(), self.id, demand, surge as u64).await;
        self.findings.extend(checkup.image.map(|it| Finding::new(Kind::ImageTrouble, it.clash)));
        self.findings.extend(checkup.room.into_iter().map(|it| Finding::new(Kind::NoRoomToSurge, it.clash)));
        for gap in checkup.gaps {
            let detail = gap.failure.map(|why| format!("Could not read {}. {why}", gap.topic));
            self.findings.extend(detail.map(|detail| Finding::new(Kind::Unread, detail)));
        }
    }

    /// A read that fails costs one finding, and the examination goes on without it.
    fn noting<T>(&mut self, what: &str, read: Result<T, Error>) -> Option<T> {
        if read.as_ref().is_err_and(|error| error.kind() == ErrorKind::BadReply) {
            self.surprises.push(format!("The reply about {what} could not be decoded."));
        }
        read.map_err(|error| self.find(Kind::Unread, format!("Could not read {what}. {error}"))).ok()
    }

    /// One slow read must not use up the time of the next.
    fn afresh(&self) -> Context {
        self.ctx.extended(PATIENCE)
    }

    fn find(&mut self, kind: Kind, detail: impl Into<String>) {
        self.findings.push(Finding::new(kind, detail));
    }
}

fn version_of(instance: &Instance) -> String {
    let image = instance.image.as_deref().unwrap_or("unknown");
    image.rsplit([':', '/']).next().unwrap_or(image).to_owned()
}

/// How many there are of each word, as in "2 on 1.0.0, 1 on 1.1.0". `None` if there are none.
fn tally(words: impl Iterator<Item = String>, prefix: &str) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    let each: Vec<_> = counts.iter().map(|(word, count)| format!("{count} {prefix}{word}")).collect();
    (!each.is_empty()).then(|| each.join(", "))
}
