//! How long one task of one instance takes, drawn around the median for its kind of work.

use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;
use rand_distr::{Distribution, LogNormal};
use ring::digest::{SHA256, digest};

use super::{Fleet, Instance};
use crate::clock::seconds;
use crate::scenario::Timing;

impl Fleet {
    /// The time of the instance's next task. Each draw has a generator of its own, so that nothing else in the world
    /// can change it.
    pub(super) fn draw_duration(&self, timing: &Timing, instance: &mut Instance, median: u32) -> Duration {
        instance.timed_tasks = instance.timed_tasks.wrapping_add(1);
        let is_uneven = !timing.instant && timing.spread > 0.0 && median > 0;
        let Some(factors) = LogNormal::new(0.0, timing.spread).ok().filter(|_| is_uneven) else {
            return timing.of(|_| median);
        };
        let name = format!("{}/{}/{}/{}", timing.seed, self.id.key(), instance.id, instance.timed_tasks);
        let seed = digest(&SHA256, name.as_bytes()).as_ref().try_into().unwrap_or_default();
        let drawn = f64::from(median) * factors.sample(&mut ChaCha8Rng::from_seed(seed));
        // In whole seconds a thousand instances end at a few hundred moments, and each moment costs the fleet a step.
        seconds((drawn.round() as u32).max(1))
    }
}
