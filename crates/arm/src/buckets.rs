//! What Azure's replies say is left in its token buckets, and reading at a pace that leaves some for others.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderMap;
use serde_json::Value as Json;

use crate::client::Client;
use crate::context::Context;
use crate::error::Error;
use crate::request::Route;

/// ARM's bucket for all of one login's reads of a subscription. It holds 250, and gains 25 a second.
const READS: &str = "subscription-reads";
const PER_READ: Duration = Duration::from_millis(40);
/// Left in it for other work. An onlooker leaves more, so that an apply beside it comes first.
const RESERVE: u32 = 100;
const ONLOOKERS_RESERVE: u32 = 160;
const AT_ONCE: usize = 8;
/// A reply names a handful of buckets. This bounds what a strange one can make us keep.
const MOST_BUCKETS: usize = 64;

#[derive(Default)]
pub(crate) struct Buckets {
    levels: Mutex<HashMap<String, u32>>,
    /// Held while reading in bulk, so that many sets together go no faster than one.
    turn: tokio::sync::Mutex<()>,
}

impl Buckets {
    pub fn note(&self, headers: &HeaderMap) {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let of_arm = header("x-ms-ratelimit-remaining-subscription-reads").map(|left| (READS, left));
        let of_compute = header("x-ms-ratelimit-remaining-resource").unwrap_or_default().split(',');
        // The emulator counts tokens also while it refuses nobody.
        let is_unlimited = header("x-vmss-throttle") == Some("off");
        let mut levels = self.levels.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, left) in of_compute.filter_map(|policy| policy.split_once(';')).chain(of_arm) {
            let (name, Ok(left)) = (name.trim(), left.trim().parse()) else { continue };
            let left = if is_unlimited { u32::MAX } else { left };
            if let Some(level) = levels.get_mut(name) {
                *level = left;
            } else if levels.len() < MOST_BUCKETS {
                levels.insert(name.to_owned(), left);
            }
        }
    }
}

impl Client {
    /// What the latest reply to mention it said of a bucket, such as `Microsoft.Compute/GetVMScaleSetResource`.
    /// It is `u32::MAX` on an emulator that does not throttle.
    pub fn tokens_left(&self, bucket: &str) -> Option<u32> {
        self.buckets.levels.lock().unwrap_or_else(PoisonError::into_inner).get(bucket).copied()
    }

    /// [`Client::get`] for each of many resources, as fast as ARM's bucket for reads allows without being emptied.
    pub async fn get_each(&self, ctx: &Context, routes: &[Route]) -> Result<Vec<Option<Json>>, Error> {
        let reserve = if ctx.is_onlooker() { ONLOOKERS_RESERVE } else { RESERVE };
        let mut found = Vec::with_capacity(routes.len());
        for some in routes.chunks(AT_ONCE) {
            let _turn = ctx.run(Duration::ZERO, self.buckets.turn.lock()).await?;
            // Where Azure does not say, the bucket is taken to be at the reserve, so that we read as it refills.
            let left = self.tokens_left(READS).unwrap_or(reserve);
            ctx.sleep(PER_READ * (reserve + some.len() as u32).saturating_sub(left)).await?;
            for reply in join_all(some.iter().map(|route| self.get(ctx, route))).await {
                found.push(reply?);
            }
        }
        Ok(found)
    }
}
