//! What has been read, so that a thousand resources cost one request. A failure is remembered too.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use vmss_arm::Error;

use crate::image::Lookup;
use crate::locked;
use crate::locks::Lock;
use crate::room::Meters;
use crate::sizes::Sizes;

#[derive(Default)]
pub(crate) struct Memory {
    pub sizes: Memo<Sizes>,
    pub images: Memo<Lookup>,
    /// Whether a plan's terms are accepted, and whether an interface is accelerated, where Azure says.
    pub terms: Memo<Option<bool>>,
    pub interfaces: Memo<Option<bool>>,
    pub meters: Memo<Meters>,
    pub locks: Memo<Vec<Lock>>,
}

pub(crate) type Reading<T> = Result<Arc<T>, Error>;

/// A place in the order of all reads.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) struct Turn(u64);

impl Turn {
    pub fn next() -> Turn {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Turn(LAST.fetch_add(1, Ordering::Relaxed))
    }
}

type Slot<T> = Arc<tokio::sync::Mutex<Option<(Turn, Reading<T>)>>>;

pub(crate) struct Memo<T>(Mutex<HashMap<String, Slot<T>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Memo(Mutex::default())
    }
}

impl<T> Memo<T> {
    /// Runs `read` unless one for this key has begun `since`. Callers that come meanwhile share its result.
    pub async fn get(&self, key: &str, since: Turn, read: impl Future<Output = Result<T, Error>>) -> Reading<T> {
        let slot = locked(&self.0).entry(key.to_lowercase()).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some((begun, reading)) if *begun >= since => reading.clone(),
            _ => slot.insert((Turn::next(), Box::pin(read).await.map(Arc::new))).1.clone(),
        }
    }
}
