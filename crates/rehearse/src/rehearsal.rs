//! The rehearsal of one change, from its twin to its part of the report.

use vmss_model::{Family, Value, alert_rule_ids, hook, policy};
use vmss_rollout::{Hook, Policy};

use crate::job::{Job, as_own_arguments};
use crate::outcome::{Ending, LATE_DEATH, Outcome, Scene};
use crate::plan::{Action, Order, Owner};
use crate::release::Seat;
use crate::report::{Kind, Rehearsed, StandIn, Verdict};
use crate::subject::Subject;
use crate::trial::{Setup, Trial};
use crate::twin::{Health, Twin};
use crate::{Options, advice, agreement, horizon, shipment};

const NO_HEALTH_SOURCE: &str =
    "The set has no health probe or health extension with settings, so nothing would notice a change that dies.";
const NOBODY_GETS_IT: &str = "No instance gets anything new from this apply, so there is no row for a bad change.";
const GOES_BACK: &str = "The instances go back to a model that has run healthy, so there is no row for a bad change.";
const NO_ZONES: &str = "The set has no zones, so there is no row for a dead one.";
const HOOKS: &str = "Hooks are not run. Each is taken to pass at once.";
const ALERTS: &str = "Alerts are taken to stay silent, unless your scenario has an [[alert]].";
const METRICS: &str =
    "The instances' CPU plays each metric. It triples if the change errs, and does not notice a death.";
const NO_METRIC: &str = "Only a metric block would stop a change that is healthy but erring.";
const SOAKED: &str = "Instances have already passed a soak with this change, so the two rows in which it fails early \
    do not count against the budget.";
const UNSURE: &str = "A reimage may not bring this change to a Flexible VM. The good row supposes that it does not, and \
    the bad rows that it does.";
const ONLY_JSON: &str = "This file says nothing of the instances, so the twin's are all healthy and up to date.";
const KILLED_CREATE: &str = "The set exists already, because an apply was killed while it created it.";
const EMERGENCY: &str = "The plan was made with VMSS_EMERGENCY, so it has no soak in which a late death could show.";
const NO_MEND: &str = "Neither a canary, a soak nor a rollback would do better.";

pub(crate) fn rehearse(subject: &Subject, options: Options) -> Rehearsed {
    let change = subject.change;
    let mut rehearsed = Rehearsed::new(&change.address, change.owner, kind(change.shown_action));
    rehearsed.set_id = change.set_id();
    if let Err(why) = fill(&mut rehearsed, subject, options) {
        (rehearsed.verdict, rehearsed.error) = (Verdict::NotRehearsed, Some(why));
        rehearsed.outcomes.clear();
    }
    if !options.keeps_films {
        rehearsed.rows_mut().for_each(|row| row.film = Default::default());
    }
    let others = subject.set.iter().chain(&subject.extensions);
    let secrecy = others.fold(change.secrecy.clone(), |all, other| all.and(&other.secrecy));
    let has_stand_ins = !rehearsed.stand_ins.is_empty();
    rehearsed.rewrite_quotations(|text| match secrecy.hide(text) {
        text if has_stand_ins => vmss_model::without_stand_ins(&text),
        text => text,
    });
    rehearsed
}

fn fill(rehearsed: &mut Rehearsed, subject: &Subject, options: Options) -> Result<(), String> {
    let change = subject.change;
    if let (Family::ScaleSet(kind), Action::Delete) = (change.resource.family, change.action) {
        rehearsed.instances = change.before.at(kind.capacity_path()).count();
        rehearsed.forecast = Some("The set is destroyed, with every instance and its disks.".to_owned());
        return Ok(());
    }
    let (twin, job, stand_ins) = Twin::build(subject, Health::AsPlanned)?;
    rehearsed.stand_ins =
        stand_ins.into_iter().map(|it| StandIn { argument: it.argument, changes: it.is_change }).collect();
    rehearsed.ships = shipment::of_instances(subject, &job);
    rehearsed.changed_arguments = shipment::changed_arguments(subject);
    let notes = twin.notes.clone();
    let trial = Trial::new(Setup::new(twin, job.clone())?)?;
    agreement::check(subject, &trial, !rehearsed.stand_ins.is_empty())?;
    let (setup, good) = (&trial.setup, &trial.good);
    (rehearsed.notes, rehearsed.forecast) = (notes, setup.plan.forecast.clone());
    rehearsed.instances = setup.start.iter().chain(&good.end).map(|set| set.status.count).next().unwrap_or(0);
    rehearsed.instances_after = good.end.iter().map(|set| set.status.count).max().unwrap_or(0);
    (rehearsed.moved, rehearsed.seat) = (good.moved, Seat::of(subject, setup));
    rehearsed.budget = (setup.staying() * budget_percent(subject, &job) / 100).max(1);
    // If the twin of a healthy set refuses a good change, no row about a bad one would mean anything.
    let is_whole = setup.start.iter().flat_map(|set| &set.instances).all(|instance| instance.serving);
    if let (Some(error), true, 0) = (&good.outcome.error, is_whole, good.outcome.disks_lost) {
        return Err(format!("On the twin, even a good change fails. {error}"));
    }

    rehearsed.outcomes.push(good.outcome.clone());
    for scene in [Scene::NeverHealthy, Scene::DiesLate] {
        rehearsed.outcomes.extend(trial.play(scene, None)?);
    }
    if let Some(horizon) = horizon::find(&trial, rehearsed.budget, &rehearsed.outcomes)? {
        rehearsed.catches_within_seconds = Some(horizon.catches_within_seconds);
        rehearsed.outcomes.extend(horizon.beyond);
        rehearsed.outcomes[1..].sort_by_key(|row| row.dies_after_seconds);
    }
    for scene in [Scene::Errs, Scene::ZoneDown, Scene::Killed, Scene::Own] {
        rehearsed.outcomes.extend(trial.play(scene, options.scenario)?);
    }
    judge(rehearsed, subject, &trial, &job);
    Ok(())
}

/// Gives the rows their verdict, their advice and their notes.
fn judge(rehearsed: &mut Rehearsed, subject: &Subject, trial: &Trial, job: &Job) {
    let (rows, budget, settings) = (&rehearsed.outcomes, rehearsed.budget, settings(subject, job));
    let (can_be_bad, promise, good) = (trial.has_change(), trial.setup.plan.promise(), &trial.good);
    let has_no_soak_ahead = promise.is_some_and(|promise| promise.tends_instances() && promise.soak.is_zero());
    let soaks_long_enough = policy(&settings).is_some_and(|policy| policy.soak.as_secs() >= LATE_DEATH);
    let is_soaked = can_be_bad && has_no_soak_ahead && soaks_long_enough && job.emergency.is_none();
    let counted = || rows.iter().filter(|row| !(is_soaked && row.scene.is_bad_change()));
    let is_over = !subject.is_on_new_set() && counted().any(|row| row.exceeds(budget));
    let is_poor = can_be_bad && (is_over || counted().any(Outcome::leaves_harm));
    let advice = is_poor.then(|| advice::for_early_death(subject, trial, budget, rows)).flatten();
    let later = rows.iter().find(|row| row.scene == Scene::DiesLater).filter(|_| !is_poor && !is_soaked);
    let later_advice = later.and_then(|row| advice::for_later_death(subject, trial, budget, row));
    let goes_back = !can_be_bad && good.moved > 0;
    let is_blind =
        subject.knowledge().is_none() && rehearsed.provider == Owner::Vmss && rehearsed.action == Kind::Update;
    let notes = [
        (is_blind, ONLY_JSON),
        (subject.change.action != subject.change.shown_action, KILLED_CREATE),
        (can_be_bad && !good.has_health_source, NO_HEALTH_SOURCE),
        (goes_back, GOES_BACK),
        (!can_be_bad && !goes_back && good.outcome.ends != Ending::Halted, NOBODY_GETS_IT),
        (is_soaked, SOAKED),
        (trial.is_unsure_to_arrive, UNSURE),
        (can_be_bad && !rows.iter().any(|row| row.scene == Scene::ZoneDown), NO_ZONES),
        (can_be_bad && [Hook::Before, Hook::After].iter().any(|it| !hook(&settings, *it).is_empty()), HOOKS),
        (can_be_bad && !alert_rule_ids(&settings).is_empty(), ALERTS),
        (can_be_bad && job.reads_metrics(), METRICS),
        (can_be_bad && !job.reads_metrics() && policy(&settings).is_some() && job.emergency.is_none(), NO_METRIC),
        (can_be_bad && job.emergency.is_some(), EMERGENCY),
        (is_over && can_be_bad && advice.is_none() && job.emergency.is_none(), NO_MEND),
    ];
    rehearsed.notes.extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()));
    rehearsed.has_health_source = can_be_bad.then_some(good.has_health_source);
    rehearsed.verdict = if is_over { Verdict::OverBudget } else { Verdict::WithinBudget };
    (rehearsed.advice, rehearsed.later_advice, rehearsed.is_soaked) = (advice, later_advice, is_soaked);
}

fn settings(subject: &Subject, job: &Job) -> Value {
    if job.config.is_null() { as_own_arguments(&subject.change.before) } else { job.config.clone() }
}

/// The block's, or else that of the set's rolling upgrades.
fn budget_percent(subject: &Subject, job: &Job) -> usize {
    let of_azure = || {
        let set = subject.set?;
        let Family::ScaleSet(kind) = set.resource.family else { return None };
        let percent = set.after.at("rolling_upgrade_policy.max_unhealthy_instance_percent").number();
        percent.filter(|_| set.after.get(kind.mode_path()).text() == "Rolling").map(|percent| percent as usize)
    };
    let own = policy(&settings(subject, job)).map(|policy| policy.max_unhealthy_percent);
    own.or_else(of_azure).unwrap_or(Policy::default().max_unhealthy_percent).min(100)
}

fn kind(action: Action) -> Kind {
    match action {
        Action::Create => Kind::Create,
        Action::Nothing | Action::Update => Kind::Update,
        Action::Delete => Kind::Delete,
        Action::Replace(Order::DeleteFirst, _) => Kind::Replace,
        Action::Replace(Order::CreateFirst, _) => Kind::CreateThenDelete,
    }
}
