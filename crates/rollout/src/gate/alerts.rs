//! Which alerts speak against a change: those that fire while it goes out, and not those that it may be the fix for.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::ledger::Event;
use crate::model::Stamp;
use crate::progress::Activity;
use crate::run::Run;
use crate::step::{Action, Answer, Cause, Fault, Lookback, Next};

/// While an apply is only waiting, it reads the alerts this often.
const EVERY: Duration = Duration::from_secs(30);
/// After a longer gap, the last hour's alerts might leave one out.
const LONGEST_GAP: Duration = Duration::from_secs(45 * 60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    pub id: String,
    /// The name of its rule, which is one of `alert_rule_ids`.
    pub rule: String,
    pub started: Option<Stamp>,
    pub state: AlertState,
    /// Its severity, time and description, for the error.
    pub particulars: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlertState {
    Firing,
    /// It fired in the last hour, and its rule raises a new alert at every check for as long as the cause lasts.
    Repeating,
    /// Resolved, or closed by a person.
    Over,
}

pub(crate) struct AlertWatch {
    /// The alerts that are none of the change's business.
    known: BTreeSet<String>,
    /// The rules that were firing before the change, and those of them whose new alerts therefore mean nothing.
    pub firing_before: BTreeSet<String>,
    repeating: BTreeSet<String>,
    fired: Vec<Alert>,
    read_at: Duration,
}

impl AlertWatch {
    /// `under_way_since` is when an earlier apply wrote the change that this one goes on with. `echoes` are the
    /// alerts that a change which has been rolled back caused.
    pub fn new(alerts: Vec<Alert>, under_way_since: Option<Stamp>, echoes: &BTreeSet<String>, now: Duration) -> Self {
        let echoing: BTreeSet<String> =
            alerts.iter().filter(|alert| echoes.contains(&alert.id)).map(|alert| alert.rule.clone()).collect();
        let is_its_doing = |alert: &Alert| {
            alert.state != AlertState::Over && alert.started.zip(under_way_since).is_some_and(|(at, since)| at >= since)
        };
        let (fired, earlier): (Vec<_>, Vec<_>) = alerts.into_iter().partition(is_its_doing);
        let rules = |wanted: &[AlertState]| -> BTreeSet<String> {
            earlier.iter().filter(|alert| wanted.contains(&alert.state)).map(|alert| alert.rule.clone()).collect()
        };
        let mut watch = Self {
            firing_before: rules(&[AlertState::Firing, AlertState::Repeating]),
            repeating: &rules(&[AlertState::Repeating]) - &echoing,
            known: earlier.iter().map(|alert| alert.id.clone()).collect(),
            fired: Vec::new(),
            read_at: now,
        };
        watch.take_in(fired, false, now);
        watch
    }

    /// The read to make first, if any. A decision to go on needs one that is as new as the look at `looked_at`.
    pub fn read_needed(&self, looked_at: Option<Duration>, now: Duration) -> Option<Action> {
        let age = now.saturating_sub(self.read_at);
        let is_due = age >= EVERY || looked_at.is_some_and(|looked_at| self.read_at < looked_at);
        is_due.then_some(Action::ReadAlerts(if age > LONGEST_GAP { Lookback::All } else { Lookback::Hour }))
    }

    /// One that has fired and resolved since the last read counts too. While `is_mending`, instances still run an
    /// earlier change that failed, and may set the same rules off again.
    pub fn take_in(&mut self, alerts: Vec<Alert>, is_mending: bool, now: Duration) {
        let excused = if is_mending { &self.firing_before } else { &self.repeating };
        let is_new = |alert: &Alert| self.known.insert(alert.id.clone()) && !excused.contains(&alert.rule);
        self.fired.extend(alerts.into_iter().filter(is_new));
        self.read_at = now;
    }

    pub fn fired(&self) -> BTreeSet<String> {
        self.fired.iter().map(|alert| alert.id.clone()).collect()
    }

    pub fn verdict(&self) -> Option<Cause> {
        let mut rules = BTreeSet::new();
        let firsts: Vec<&Alert> = self.fired.iter().filter(|alert| rules.insert(&alert.rule)).collect();
        let text = firsts.iter().map(|alert| format!("Alert rule {:?} fired.", alert.rule)).collect::<Vec<_>>();
        let evidence = firsts.iter().map(|alert| format!("{}: {}", alert.rule, alert.particulars)).collect();
        (!firsts.is_empty()).then(|| Cause { evidence, ..Cause::new(Fault::Alert, text.join(" ")) })
    }
}

/// The first read, which tells what was firing before the change.
///
/// An alert outlives its cause by minutes. If one still fires for a change that was rolled back, it could not fire for
/// this one, which may well be the same. So it is given `health_timeout` to resolve.
pub(crate) fn listen(run: &mut Run, since: Duration, answer: Option<Answer>) -> Next {
    let alerts = match answer {
        None => return Next::now(Action::ReadAlerts(Lookback::All)),
        Some(Answer::Alerts(alerts)) => alerts,
        Some(other) => return Next::refused("read the alerts", other),
    };
    let (ledger, goal) = (&run.ledger, &run.leg.goal);
    let is_echoing =
        alerts.iter().any(|alert| alert.state == AlertState::Firing && ledger.echoes().contains(&alert.id));
    if is_echoing && run.now.saturating_sub(since) < goal.limits().health_timeout {
        run.tell(Activity::AwaitingAlerts);
        return Next::Ask(EVERY, Action::ReadAlerts(Lookback::All));
    }
    let goes_on = !ledger.is_at_baseline() && goal.change.from_present.is_empty();
    run.alerts = Some(AlertWatch::new(alerts, ledger.revised_at().filter(|_| goes_on), ledger.echoes(), run.now));
    run.ledger.record(Event::Echoing(BTreeSet::new()));
    Next::Finished
}
