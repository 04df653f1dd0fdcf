//! A seeded simulation: the real goal, forecast, ledger and rollout against a small, unkind Azure.
//!
//! `vmss-provider`'s tests play the same stories before the same referee, with the whole provider on the emulator.

mod azure;
mod estate;
mod executor;
mod planner;
mod play;
mod precautions;
mod referee;
mod story;
mod terraform;
mod views;

use std::ops::Range;
use std::sync::Mutex;

use planner::Planner;
use play::{Tally, play, seeds};
use story::{SETUPS, Story};
use terraform::{Sabotage, Simulated};

/// Every breach, with its seed.
fn sweep(seeds: Range<u64>, sabotage: Option<Sabotage>) -> (Vec<String>, Tally) {
    let (firsts, found) = (Mutex::new(seeds.clone().take(SETUPS as usize)), Mutex::new((Vec::new(), Tally::default())));
    let next = || firsts.lock().unwrap().next();
    let work = || {
        while let Some(first) = next() {
            let (mut planner, mut tally) = (Planner::new(Story::from_seed(first).setup), Tally::default());
            for seed in (first..seeds.end).step_by(SETUPS as usize) {
                let (story, is_told) = (Story::from_seed(seed), seeds.end - seeds.start == 1);
                if is_told {
                    println!("{story:?}\n");
                }
                if let Err(breach) =
                    play(&story, &mut Simulated::new(&story, &mut planner, sabotage, is_told), &mut tally)
                {
                    found.lock().unwrap().0.push(format!("seed {seed}: {breach}"));
                }
            }
            found.lock().unwrap().1 += tally;
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    found.into_inner().unwrap()
}

#[test]
fn an_instance_that_a_killed_apply_excused_stays_excused() {
    assert_eq!(sweep(3021..3022, None).0, [""; 0]);
}

#[test]
fn seeded_stories_keep_every_promise() {
    let (breaches, tally) = sweep(seeds(0..2000), None);
    println!("{tally:?}");
    assert!(breaches.is_empty(), "\n{}", breaches.join("\n"));
    let Tally { empty, refused, green, red, went_back, killed, batches, .. } = tally;
    assert!(
        [empty, refused, green, red, went_back, killed, batches].iter().all(|count| *count > 100),
        "the stories are too tame"
    );
}

#[test]
fn rare_stories_keep_every_promise_too() {
    for (seed, about) in [
        (724_842, "an autoscaler adds an instance to a set that is scaled to none"),
        (191_660, "an instance is unprotected after the plan of a set that is taken over"),
        (184_112, "a change of tags wakes Azure, and no rollback was forecast"),
        (594_163, "someone ships an image after the plan of a scale-out"),
        (646_897, "a scale-out has Azure spread our own untried change"),
        (924_476, "someone else's image is on instances that are still starting"),
        (884_644, "an instance that awaits a cure is in a dead zone"),
        (330_322, "an extra instance runs another image than it was taken to"),
        (548_730, "the only extra instance of an earlier apply is sick"),
        (354_006, "instances were born with a model that came and went"),
        (223_026, "a killed apply's secrets are part of what became the baseline"),
        (849_588, "a Flexible VM has the model's image from an earlier change"),
        (144_931, "and one has it from Azure's upgrade, which left it off"),
        (499_978, "a killed apply wrote once more after its reimages"),
        (373_490, "instances are born with a killed apply's setting, which two more writes replace"),
        (853_940, "a pipeline's upgrade leaves an instance off"),
    ] {
        assert_eq!(sweep(seed..seed + 1, None).0, [""; 0], "{about}");
    }
}

#[test]
fn the_referee_objects_when_a_promise_is_broken_on_purpose() {
    for (sabotage, promise) in [
        (Sabotage::ForecastsAfresh, ": 1: "),
        (Sabotage::TrustsEveryModel, ": 2: "),
        (Sabotage::HidesEarlierSickness, ": 3: "),
        (Sabotage::OverlooksDrift, ": 4: "),
        (Sabotage::BlindsTheGate, ": Gate: "),
        (Sabotage::SkipsTheSoak, ": Soak: "),
        (Sabotage::IgnoresTheHold, ": Hold: "),
        (Sabotage::ForgetsTheSurge, ": Surge: "),
        (Sabotage::SkipsTheDrain, ": Drain: "),
    ] {
        let objects =
            |first: u64| sweep(first..first + 100, Some(sabotage)).0.iter().any(|breach| breach.contains(promise));
        assert!((0..5000).step_by(100).any(objects), "{sabotage:?} went unnoticed");
    }
}
