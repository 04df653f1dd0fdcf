//! What Azure's replies say is left in its token buckets, and asking at a pace that never empties a shared one.
//!
//! A rollout keeps within the buckets of its own set. But all the sets of an apply share the subscription's, so every
//! request takes a token here first, and waits its turn when few are left.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, Method};
use serde_json::Value as Json;

use crate::client::Client;
use crate::context::{Context, Stop};
use crate::error::Error;
use crate::request::Route;

/// ARM's buckets for all of one login's requests to a subscription, and what each gains a second.
const READS: (&str, f64) = ("subscription-reads", 25.0);
const WRITES: (&str, f64) = ("subscription-writes", 10.0);
const DELETES: (&str, f64) = ("subscription-deletes", 10.0);
/// Until a reply has said, each of those is taken to be half full.
const PRESUMED: f64 = 100.0;
/// How Compute names those of its buckets that a subscription shares. Each fills from empty in three minutes.
const SHARED: &str = "SubscriptionMaximum";
const FILLS_IN_SECONDS: f64 = 180.0;
/// The smallest of them holds this many.
const LEAST_SIZE: f64 = 360.0;

/// Left in a bucket for other work. Reads in bulk leave more, and an onlooker's most, so that an apply comes first.
const RESERVE: f64 = 20.0;
const BULK_RESERVE: f64 = 60.0;
const ONLOOKERS_RESERVE: f64 = 160.0;
/// A context this short is a last look after Ctrl-C, which is what the reserve is for.
const URGENT: Duration = Duration::from_secs(15);
const SHORTEST_WAIT: Duration = Duration::from_millis(320);
const AT_ONCE: usize = 8;
/// These bound what strange replies can make us keep.
const MOST_BUCKETS: usize = 64;
const MOST_KINDS: usize = 1024;

#[derive(Default)]
pub(crate) struct Buckets(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// By name, as last reported for any subscription or resource.
    reported: HashMap<String, u32>,
    /// By subscription and name.
    shared: HashMap<(String, String), Arc<Bucket>>,
    /// The buckets of Compute that each kind of request has been charged to.
    charged: HashMap<Kind, Vec<String>>,
}

/// A method with a path that has no names in it but the subscription's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    method: Method,
    subscription: String,
    types: String,
}

struct Bucket {
    level: Mutex<Level>,
    /// Held while waiting for a token, so that those who wait are served in order.
    turn: tokio::sync::Mutex<()>,
}

struct Level {
    /// Less those that are taken for requests still under way. Infinite where Azure sets no limit.
    tokens: f64,
    under_way: f64,
    gain_a_second: f64,
}

/// The tokens of one request, until its reply has come or it has failed.
pub(crate) struct Tokens(Vec<Arc<Bucket>>);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Kind {
    pub fn of(method: &Method, path: &str) -> Kind {
        let path = path.to_lowercase();
        let segments = || path.split('/').filter(|segment| !segment.is_empty());
        let subscription = segments().nth(1).unwrap_or_default().to_owned();
        Kind { method: method.clone(), subscription, types: segments().step_by(2).collect() }
    }

    fn of_arm(&self) -> (&'static str, f64) {
        match self.method {
            Method::GET => READS,
            Method::DELETE => DELETES,
            _ => WRITES,
        }
    }
}

impl Known {
    fn bucket(&mut self, kind: &Kind, (name, gain_a_second): (&str, f64)) -> Arc<Bucket> {
        let level = Mutex::new(Level { tokens: PRESUMED, under_way: 0.0, gain_a_second });
        let bucket = self.shared.entry((kind.subscription.clone(), name.to_owned()));
        bucket.or_insert_with(|| Arc::new(Bucket { level, turn: Default::default() })).clone()
    }
}

impl Bucket {
    /// Waits until `count` more tokens are there than `reserve`.
    async fn wait_for(&self, ctx: &Context, count: f64, reserve: f64) -> Result<(), Stop> {
        let _turn = ctx.wait_for(self.turn.lock()).await?;
        let (lacking, gain) = {
            let level = locked(&self.level);
            (reserve + count - level.tokens, level.gain_a_second)
        };
        if lacking > 0.0 {
            let wait = Duration::from_secs_f64(lacking / gain).max(SHORTEST_WAIT);
            ctx.sleep(wait).await?;
            // A reply that came meanwhile has counted part of the gain already.
            let mut level = locked(&self.level);
            level.tokens = level.tokens.max(reserve + count - lacking + wait.as_secs_f64() * gain);
        }
        Ok(())
    }
}

impl Buckets {
    pub async fn take(&self, ctx: &Context, kind: &Kind) -> Result<Tokens, Stop> {
        let buckets: Vec<Arc<Bucket>> = {
            let mut known = locked(&self.0);
            let names = known.charged.get(kind).cloned().unwrap_or_default();
            let of_compute = names.iter().map(|name| (name.as_str(), LEAST_SIZE / FILLS_IN_SECONDS));
            of_compute.chain([kind.of_arm()]).map(|bucket| known.bucket(kind, bucket)).collect()
        };
        let mut tokens = Tokens(Vec::new());
        for bucket in buckets {
            if ctx.timeout() > URGENT {
                bucket.wait_for(ctx, 1.0, RESERVE).await?;
            }
            let mut level = locked(&bucket.level);
            (level.tokens, level.under_way) = (level.tokens - 1.0, level.under_way + 1.0);
            drop(level);
            tokens.0.push(bucket);
        }
        Ok(tokens)
    }

    pub fn note(&self, kind: &Kind, tokens: Tokens, headers: &HeaderMap) {
        drop(tokens);
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        // The emulator counts tokens also while it refuses nobody.
        let is_unlimited = header("x-vmss-throttle") == Some("off");
        let count = |left: &str| left.trim().parse().ok().map(|left| if is_unlimited { u32::MAX } else { left });
        let of_compute = header("x-ms-ratelimit-remaining-resource").unwrap_or_default().split(',').take(MOST_BUCKETS);
        let of_compute = of_compute.filter_map(|policy| policy.split_once(';'));
        let of_compute: Vec<(&str, u32)> =
            of_compute.filter_map(|(name, left)| Some((name.trim(), count(left)?))).collect();
        let mut known = locked(&self.0);
        for (name, left) in &of_compute {
            if known.reported.len() < MOST_BUCKETS || known.reported.contains_key(*name) {
                known.reported.insert((*name).to_owned(), *left);
            }
        }
        let mut shared = of_compute;
        shared.retain(|(name, _)| name.ends_with(SHARED) && known.reported.contains_key(*name));
        if !shared.is_empty() && (known.charged.len() < MOST_KINDS || known.charged.contains_key(kind)) {
            known.charged.insert(kind.clone(), shared.iter().map(|(name, _)| (*name).to_owned()).collect());
        }
        let of_arm =
            header(&format!("x-ms-ratelimit-remaining-{}", kind.of_arm().0)).and_then(count).unwrap_or(u32::MAX);
        // One of Compute's holds at least as many as it was ever seen to.
        let of_compute =
            shared.into_iter().map(|(name, left)| ((name, f64::from(left).max(LEAST_SIZE) / FILLS_IN_SECONDS), left));
        for ((name, gain), left) in of_compute.chain([(kind.of_arm(), of_arm)]) {
            let bucket = known.bucket(kind, (name, gain));
            let mut level = locked(&bucket.level);
            level.tokens = if left == u32::MAX { f64::INFINITY } else { f64::from(left) - level.under_way };
            if left != u32::MAX {
                level.gain_a_second = level.gain_a_second.max(gain);
            }
        }
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        self.0.iter().for_each(|bucket| locked(&bucket.level).under_way -= 1.0);
    }
}

impl Client {
    /// What the latest reply to mention it said of a bucket, such as `Microsoft.Compute/GetVMScaleSetResource`.
    /// It is `u32::MAX` on an emulator that does not throttle.
    pub fn tokens_left(&self, bucket: &str) -> Option<u32> {
        locked(&self.buckets.0).reported.get(bucket).copied()
    }

    /// [`Client::get`] for each of many resources, as fast as ARM's bucket for reads allows without being emptied.
    pub async fn get_each(&self, ctx: &Context, routes: &[Route]) -> Result<Vec<Option<Json>>, Error> {
        let reserve = if ctx.is_onlooker() { ONLOOKERS_RESERVE } else { BULK_RESERVE };
        let mut found = Vec::with_capacity(routes.len());
        for some in routes.chunks(AT_ONCE) {
            let kind = Kind::of(&Method::GET, &some[0].to_string());
            let bucket = locked(&self.buckets.0).bucket(&kind, READS);
            bucket.wait_for(ctx, some.len() as f64, reserve).await?;
            for reply in join_all(some.iter().map(|route| self.get(ctx, route))).await {
                found.push(reply?);
            }
        }
        Ok(found)
    }
}
