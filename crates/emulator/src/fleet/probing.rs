//! How the health extension or a load balancer turns what its probes find into what it reports.
//!
//! It knows nothing of why an application answers or not.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Health;
use crate::clock::{Time, seconds};
use crate::json::Json;
use crate::scenario::Timing;

/// The health extension's shortest probe interval, and its default.
pub(super) const PROBE_SECONDS: u32 = 5;
/// The longest `gracePeriod` that the extension takes.
const LONGEST_GRACE: u32 = 14_400;

/// The settings of what probes an instance.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Prober {
    pub source: Source,
    interval: Duration,
    /// How many equal probes in a row change the report.
    probes: u32,
    /// For how long after its start it may be without a verdict.
    grace: Duration,
    /// What it reports if it has none by then.
    expired: Health,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    LoadBalancer,
    /// Version 1 of the extension.
    Binary,
    /// Version 2. Microsoft's health extension docs: only it has `Initializing` and a grace period.
    Rich,
    /// The extension with no settings. Its source code then probes nothing, and says `Healthy`.
    Blind,
}

impl Prober {
    pub fn of_extension(extension: &Value, timing: &Timing) -> Self {
        let settings = extension.at("properties.settings");
        let interval = number(settings, "intervalInSeconds").unwrap_or(PROBE_SECONDS);
        let probes = number(settings, "numberOfProbes").unwrap_or(1);
        let binary = Self::new(Source::Binary, interval, probes, timing);
        if settings.is_null() || settings.as_object().is_some_and(|members| members.is_empty()) {
            return Self { source: Source::Blind, ..binary };
        }
        if !extension.text("properties.typeHandlerVersion").is_some_and(|version| version.starts_with('2')) {
            return binary;
        }
        let grace = number(settings, "gracePeriod").unwrap_or(interval.saturating_mul(probes));
        let expired = if settings.is("protocol", "tcp") { Health::Unhealthy } else { Health::Unknown };
        Self { source: Source::Rich, grace: seconds(grace.min(LONGEST_GRACE)), expired, ..binary }
    }

    /// `probe` is the stored probe, or null if there is none. A probe has two counts, and we assume that the larger rules.
    pub fn of_load_balancer(probe: &Value, timing: &Timing) -> Self {
        let setting = |name, default| number(probe.at("properties"), name).unwrap_or(default);
        let probes = setting("numberOfProbes", 2).max(setting("probeThreshold", 1));
        Self::new(Source::LoadBalancer, setting("intervalInSeconds", 15), probes, timing)
    }

    fn new(source: Source, interval: u32, probes: u32, timing: &Timing) -> Self {
        let (interval, probes) = (timing.of(|_| interval), probes.max(1));
        Self { source, interval, probes, grace: interval.saturating_mul(probes), expired: Health::Unhealthy }
    }
}

fn number(settings: &Value, name: &str) -> Option<u32> {
    settings.at(name).as_u64().map(|number| number.try_into().unwrap_or(u32::MAX))
}

/// What a prober has made of one instance so far. Probes are counted when the fleet next steps, so they need no timers.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Probing {
    /// Unknown until the fleet's first step after a restart.
    #[serde(skip)]
    prober: Option<Prober>,
    began: Time,
    /// When the next probe is sent.
    next: Time,
    /// What a probe would find now. `None` is an answer that does not end a grace period.
    finding: Option<Health>,
    /// What the last probe found, and how many in a row have.
    run: (Option<Health>, u32),
    verdict: Option<Health>,
}

impl Probing {
    /// Probing that began at `began`, has come to `verdict`, and sends its next probe now.
    pub(super) fn since(began: Time, verdict: Option<Health>, now: Time) -> Self {
        Self { began, next: now, finding: verdict, verdict, ..Self::default() }
    }

    /// Counts the probes up to now, and notes what they find from now on.
    pub(super) fn observe(&mut self, prober: Prober, finding: Option<Health>, booted: Time, now: Time) {
        let before = self.prober.unwrap_or(prober);
        self.probe_before(before, now);
        // The extension starts afresh with the VM or with new settings. Version 1 has no state to say so, and its last
        // report stands. A load balancer is outside the VM, and probes on through a restart.
        if before != prober || (prober.source != Source::LoadBalancer && booted > self.began) {
            *self = Self::since(now, self.verdict.filter(|_| prober.source != Source::Rich), now);
        }
        (self.prober, self.finding) = (Some(prober), finding);
        self.probe_before(prober, now + Duration::from_millis(1));
        if prober.interval.is_zero() {
            self.verdict = finding;
        }
    }

    /// The extension has stopped with its VM, so its verdict stays as it is.
    pub(super) fn pause(&mut self, prober: Prober, now: Time) {
        self.probe_before(self.prober.unwrap_or(prober), now);
        self.finding = self.verdict;
    }

    fn probe_before(&mut self, prober: Prober, limit: Time) {
        if self.next >= limit || prober.interval.is_zero() {
            return;
        }
        let sent = limit.since(self.next).as_millis().div_ceil(prober.interval.as_millis());
        let sent = u32::try_from(sent).unwrap_or(u32::MAX);
        self.next = self.next + prober.interval.saturating_mul(sent);
        self.run = (self.finding, self.equal_probes().saturating_add(sent));
        if self.run.1 >= prober.probes {
            self.verdict = self.finding;
        }
    }

    /// How many of the last probes found what a probe would find now.
    fn equal_probes(&self) -> u32 {
        if self.run.0 == self.finding { self.run.1 } else { 0 }
    }

    /// Whether it has yet to come to a verdict, and still has time to.
    pub(super) fn is_undecided(&self, prober: Prober, now: Time) -> bool {
        self.verdict.is_none() && now < self.began + prober.grace
    }

    pub(super) fn report(&self, prober: Prober, now: Time) -> Health {
        self.verdict.unwrap_or(match (self.is_undecided(prober, now), prober.source) {
            (true, Source::Rich) => Health::Initializing,
            (true, _) => Health::Unknown,
            (false, _) => prober.expired,
        })
    }

    /// When the report changes if the probes go on finding the same. With 3 probes 10 s apart, of which 1 has failed and
    /// the next is due in 4 s, that is in 14 s.
    pub(super) fn next_change(&self, prober: Prober, now: Time) -> Option<Time> {
        let after_next = prober.probes.saturating_sub(self.equal_probes()).saturating_sub(1);
        let turns = (self.finding != self.verdict).then(|| self.next + prober.interval.saturating_mul(after_next));
        turns.into_iter().chain(self.is_undecided(prober, now).then(|| self.began + prober.grace)).min()
    }
}
