//! One writer at a time for each scale set: Azure refuses a write while another's rollout runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OwnedMutexGuard;
use vmss_arm::{Context, ResourceId, Stop};

#[derive(Default)]
pub struct Locks(Mutex<HashMap<ResourceId, Arc<tokio::sync::Mutex<()>>>>);

impl Locks {
    pub async fn hold(&self, ctx: &Context, set: &ResourceId) -> Result<OwnedMutexGuard<()>, Stop> {
        let lock = self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(set.clone()).or_default().clone();
        ctx.wait_for(lock.lock_owned()).await
    }
}
