//! A hook that goes on in the background, so that the rollout can keep looking at its instances meanwhile.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{BoxFuture, MaybeDone, maybe_done};
use vmss_arm::Error;
use vmss_rollout::HookFailure;

type Ending = Result<Vec<HookFailure>, Error>;

/// Long enough for the processes to be ended by force.
const LAST_MOMENTS: Duration = Duration::from_secs(5);

pub(crate) struct Running<'a> {
    runs: MaybeDone<BoxFuture<'a, Ending>>,
    is_abandoned: Arc<AtomicBool>,
}

impl<'a> Running<'a> {
    /// `start` gets the flag that tells its runs to end early.
    pub fn new(start: impl FnOnce(Arc<AtomicBool>) -> BoxFuture<'a, Ending>) -> Self {
        let is_abandoned = Arc::new(AtomicBool::new(false));
        Self { runs: maybe_done(start(is_abandoned.clone())), is_abandoned }
    }

    /// `None` if it is still running after this long.
    pub async fn wait(&mut self, time: Duration) -> Option<Ending> {
        tokio::time::timeout(time, &mut self.runs).await.ok()?;
        Pin::new(&mut self.runs).take_output()
    }

    /// Does `work`, and keeps the hook going meanwhile. It may hold a connection or the login that `work` needs.
    pub async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            result = &mut work => result,
            () = &mut self.runs => work.await,
        }
    }

    /// Ends the processes, and returns once they are gone, so that a rollback's hook does not run beside them.
    pub async fn end(mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        self.wait(LAST_MOMENTS).await;
    }
}
