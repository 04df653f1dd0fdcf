//! The gate, judged from outside: the real provider on the emulator, in a world with bystanders.
//!
//! `VMSS_SEEDS=100..5000` chooses other stories than the usual ones, and `VMSS_SEEDS=7` prints the whole of one.

// These three are shared with the provider's other tests, which use the rest of them.
#[allow(dead_code)]
#[path = "../provider/estate.rs"]
mod estate;
#[allow(dead_code)]
#[path = "../provider/harness.rs"]
mod harness;
#[allow(dead_code)]
#[path = "../provider/samples.rs"]
mod samples;

mod azure;
mod chronicle;
mod delivery;
mod mishaps;
mod play;
mod referee;
mod rehearsals;
mod releases;
mod sabotage;
mod saved_plan;
mod staging;
mod story;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use mishaps::Sequel;
use play::{Played, play};
use referee::Rule;
use sabotage::Sabotage;
use samples::{FLEX, LINUX};
use story::{Incident, Part, Sickness, Story};

/// Most of a story's time goes into building and parsing JSON, which is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(chosen) = std::env::var("VMSS_SEEDS") else { return usual };
    let ends: Vec<u64> = chosen.split("..").map(|end| end.parse().unwrap()).collect();
    ends[0]..ends.get(1).copied().unwrap_or(ends[0] + 1)
}

type Swept = (BTreeMap<&'static str, usize>, Vec<String>);

/// Plays the story of each seed. Gives how many ended in each way, and every breach.
fn sweep(seeds: Range<u64>, story_of: impl Fn(u64) -> Story + Sync) -> Swept {
    sweep_with(seeds, |seed, is_told| {
        let story = story_of(seed);
        let played = play(&story, None, is_told);
        (ending(&story, &played), played.verdict.err().map(|(rule, why)| format!("{rule:?}: {why}")))
    })
}

fn sweep_with(seeds: Range<u64>, play: impl Fn(u64, bool) -> (&'static str, Option<String>) + Sync) -> Swept {
    let is_told = seeds.end - seeds.start == 1;
    let (seeds, found) = (Mutex::new(seeds), Mutex::new((BTreeMap::new(), Vec::new())));
    let next = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next() {
            let played = catch_unwind(AssertUnwindSafe(|| play(seed, is_told)));
            let (ending, breach) = played.unwrap_or_else(|_| ("panicked", Some("it panicked".to_owned())));
            let (tally, breaches) = &mut *found.lock().unwrap();
            *tally.entry(ending).or_default() += 1;
            breaches.extend(
                breach
                    .map(|breach| format!("seed {seed}: {}", breach.replace('\n', " ")))
                    .inspect(|it| println!("{it}")),
            );
        }
    };
    // A hook's process leaves its thread idle for a moment, so there is one more thread than there are cores.
    std::thread::scope(|scope| {
        (0..=std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    found.into_inner().unwrap()
}

fn ending(story: &Story, played: &Played) -> &'static str {
    if story.mishaps.sequel == Sequel::Revert {
        return "killed, and reverted";
    }
    match (story.as_last_configured().is_bad(), played.is_green, played.text.contains("was rolled back")) {
        (false, true, _) => "good, green",
        (false, false, false) => "good, halted by a bystander",
        (false, false, true) => "good, taken back for a bystander",
        (true, true, _) => "bad, and no instance could show it",
        (true, false, false) => "bad, halted",
        (true, false, true) => "bad, rolled back",
    }
}

/// Stories beyond the usual ones that have broken a rule, each in a way of its own.
const RARE: [u64; 50] = [
    549, 679, 1005, 1074, 1381, 2211, 2385, 2413, 2442, 2744, 4453, 7415, 8067, 8193, 8813, 9257, 10_418, 12_770,
    15_519, 16_246, 16_666, 23_111, 23_998, 26_660, 27_105, 29_217, 40_284, 40_507, 42_001, 43_965, 44_126, 47_868,
    48_520, 49_058, 52_495, 52_809, 52_924, 53_323, 53_359, 53_409, 56_016, 56_208, 62_553, 66_003, 71_742, 73_955,
    77_008, 86_581, 96_149, 96_362,
];

#[test]
fn rare_stories_keep_the_rules_too() {
    let (_, breaches) = sweep(0..RARE.len() as u64, |index| Story::from_seed(RARE[index as usize]));
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn rare_stories_with_mishaps_keep_them_too() {
    const SEEDS: [u64; 7] = [200_079, 200_536, 200_549, 203_164, 203_605, 204_938, 206_741];
    let (_, breaches) = sweep(0..SEEDS.len() as u64, |index| Story::whole(SEEDS[index as usize]));
    assert!(breaches.is_empty(), "{breaches:#?}");
}

#[test]
fn every_story_keeps_the_rules() {
    let seeds = seeds(0..200);
    let count = seeds.end - seeds.start;
    let (tally, breaches) = sweep(seeds, Story::whole);
    println!("{tally:#?}");
    assert!(breaches.is_empty(), "{} of {count} stories break a rule", breaches.len());
    assert!(count < 200 || tally.len() == 7, "the stories are too tame");
}

#[test]
fn sets_that_slide_keep_the_rules() {
    let (tally, breaches) = sweep(seeds(0..30), Story::wide);
    println!("{tally:#?}");
    assert!(breaches.is_empty(), "{} stories break a rule", breaches.len());
}

#[test]
fn every_rehearsal_agrees_with_its_forecast_and_its_apply() {
    let seeds = seeds(0..40);
    let count = (seeds.end - seeds.start) as usize;
    let (tally, breaches) = sweep_with(seeds, |seed, is_told| match rehearsals::play(&Story::whole(seed), is_told) {
        Ok(kind) => (kind, None),
        Err(why) => ("wrong", Some(why)),
    });
    println!("{tally:#?}");
    assert!(breaches.is_empty(), "{} of {count} rehearsals are wrong", breaches.len());
    let share = |kind| 100 * tally.get(kind).unwrap_or(&0) / count;
    assert!(count < 40 || share("with a past") >= 15, "too few have been compared");
}

/// Each instance has a 1% chance an hour of a sickness that passes in five minutes or at its next boot.
#[test]
fn a_good_change_to_a_hundred_instances_outlasts_unrelated_sickness() {
    let story = |seed| {
        let mut dice = ChaCha8Rng::seed_from_u64(seed);
        let mut story = Story { seed, size: 100, kind: if seed % 2 == 0 { LINUX } else { FLEX }, ..Story::plain() };
        for (hour, place) in (0..3).flat_map(|hour| (0..100).map(move |place| (hour, place))) {
            let sickness = if dice.random() { Sickness::FiveMinutes } else { Sickness::UntilBoot };
            let incident = (3600 * hour + dice.random_range(1..3600), Incident::Sicken(place, sickness));
            story.bystanders.incidents.extend(dice.random_ratio(1, 100).then_some(incident));
        }
        story.bystanders.incidents.sort_by_key(|(time, _)| *time);
        story
    };
    let seeds = seeds(0..4);
    let count = (seeds.end - seeds.start) as usize;
    let (tally, breaches) = sweep(seeds, story);
    println!("{tally:#?}");
    assert!(breaches.is_empty() && tally.get("good, green").unwrap_or(&0) * 100 >= count * 99);
}

#[test]
fn the_referee_objects_when_each_rule_is_broken_on_purpose() {
    for (sabotage, rule) in [
        (Sabotage::TakesMoreCanaries, Rule::Exposure),
        (Sabotage::SkipsTheSoak, Rule::Exposure),
        (Sabotage::BlindsTheGate, Rule::Exposure),
        (Sabotage::BlindsTheGate, Rule::BadIsRed),
        (Sabotage::ExcusesEveryone, Rule::Exposure),
        (Sabotage::ForgetsTheReaped, Rule::Exposure),
        (Sabotage::HurriesTheLastSoak, Rule::Green),
        (Sabotage::Halts, Rule::ProvenModel),
        (Sabotage::IgnoresTheBudget, Rule::Budget),
        (Sabotage::SkipsTheDrain, Rule::Drain),
        (Sabotage::ExceedsTheForecast, Rule::Forecast),
        (Sabotage::BlamesTheChange, Rule::Blame),
        (Sabotage::KeepsTheSurge, Rule::Count),
    ] {
        let objects =
            |seed| play(&Story::from_seed(seed), Some(sabotage), false).verdict.is_err_and(|(it, _)| it == rule);
        assert!((0..400).any(objects), "{sabotage:?} went unnoticed");
    }
}

type Bears = fn(&Story) -> bool;

#[test]
fn the_referee_objects_when_each_rule_about_a_mishap_is_broken_on_purpose() {
    fn is_killed(story: &Story) -> bool {
        !story.mishaps.kills.is_empty()
    }
    fn is_reverted(story: &Story) -> bool {
        story.mishaps.sequel != Sequel::Same
    }
    assert_each_is_noticed(&[
        (Sabotage::TakesMoreCanaries, Rule::Exposure, |it| is_killed(it) && it.size > 3),
        (Sabotage::OverrulesTheAutoscaler, Rule::Count, |it| is_killed(it) && !it.is_count_configured()),
        (Sabotage::HidesTheRefusal, Rule::Record, |it| it.mishaps.is_tag_refused),
        (Sabotage::DropsTheRecord, Rule::Record, |it| is_killed(it) && it.subject == story::Subject::NewSet),
        (Sabotage::WritesTheRetiredPassword, Rule::Secrets, |it| it.mishaps.older_state == Some(Part::Password)),
        (Sabotage::KeepsTheKilledData, Rule::Secrets, |it| is_reverted(it) && it.parts.contains(&Part::CustomData)),
        (Sabotage::KeepsTheKilledExtension, Rule::Leftovers, |it| is_reverted(it) && it.adds_health_extension()),
        (Sabotage::LeavesOneOff, Rule::Leftovers, |it| is_killed(it) && it.size > 3),
    ]);
}

#[test]
fn the_referee_objects_when_each_rule_about_delivery_is_broken_on_purpose() {
    fn is_good(story: &Story) -> bool {
        story.size > 2 && !story.is_bad() && story.mishaps.kills.is_empty()
    }
    assert_each_is_noticed(&[
        (Sabotage::SkipsTheSoak, Rule::Exposure, |it| it.recreates() && it.size > 2),
        (Sabotage::IgnoresTheBudget, Rule::Budget, |it| it.recreates() && is_good(it)),
        (Sabotage::SurgesByHalf, Rule::BlueGreen, |it| it.delivery.is_blue_green && is_good(it)),
        (Sabotage::Reimages, Rule::Secrets, |it| it.recreates() && it.kind == FLEX && is_good(it)),
        (Sabotage::HidesWhoMayLackIt, Rule::Green, |it| it.is_unverifiable() && is_good(it)),
        (Sabotage::ForgetsThePin, Rule::ProvenModel, |it| it.delivery.has_newer_image && it.is_bad()),
        (Sabotage::HidesTheZones, Rule::Zones, |it| it.recreates() && it.has_zones && it.block.surges && is_good(it)),
    ]);
}

/// Each is tried on the stories that it bears on, and counts only in one that keeps the rules without it.
fn assert_each_is_noticed(cases: &[(Sabotage, Rule, Bears)]) {
    let unnoticed = cases.iter().filter(|&&(sabotage, rule, bears)| {
        let objects = |story: Story| {
            play(&story, Some(sabotage), false).verdict.is_err_and(|(it, _)| it == rule)
                && play(&story, None, false).verdict.is_ok()
        };
        !(0..).map(Story::whole).filter(bears).take(25).any(objects)
    });
    let unnoticed: Vec<_> = unnoticed.map(|(sabotage, ..)| sabotage).collect();
    assert!(unnoticed.is_empty(), "{unnoticed:?} went unnoticed");
}

#[test]
fn every_release_keeps_the_rules() {
    let seeds = seeds(0..24);
    let is_told = seeds.end - seeds.start == 1;
    let breach = |seed| {
        let (rule, why) = releases::Story::from_seed(seed).play(None, is_told).err()?;
        Some(format!("seed {seed}: {rule:?}: {why}"))
    };
    let breaches: Vec<String> = seeds.filter_map(breach).collect();
    assert!(breaches.is_empty(), "\n{}", breaches.join("\n"));
}

#[test]
fn the_referee_objects_when_each_rule_about_a_release_is_broken_on_purpose() {
    use releases::{Rule, Sabotage, Story};
    for (sabotage, rule) in [
        (Sabotage::NoOrder, Rule::Order),
        (Sabotage::NoBake, Rule::Order),
        (Sabotage::OwnNames, Rule::Canary),
        (Sabotage::OwnNames, Rule::Breaker),
        (Sabotage::OwnNames, Rule::Progress),
        (Sabotage::ForgetsThePast, Rule::WayBack),
    ] {
        let objects = |seed| Story::from_seed(seed).play(Some(sabotage), false).is_err_and(|(it, _)| it == rule);
        assert!((0..100).any(objects), "{sabotage:?} went unnoticed by {rule:?}");
    }
}

#[test]
fn the_referee_knows_nothing_of_the_rollout_crate() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/outside");
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(!text.contains(concat!("vmss_", "rollout")) && !text.contains(concat!(".promise", "()")), "{path:?}");
    }
}
