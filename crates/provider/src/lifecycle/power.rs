//! Stopping a VM for a change, and starting it again if it was running.

use std::time::Duration;

use vmss_arm::{Error, Request};
use vmss_model::{Diagnostic, Value, json};

use crate::private::Leftover;
use crate::target::Target;

const TIME_TO_START: Duration = Duration::from_secs(15 * 60);

impl Target<'_> {
    pub(super) async fn stop(&self, leftover: &mut Option<Leftover>) -> Result<(), Diagnostic> {
        if self.is_running().await.map_err(|error| self.failed("update", error))? {
            *leftover = Some(Leftover::Stopped);
        }
        let noted = |error: Diagnostic| Diagnostic {
            detail: format!("{}\nThe apply then starts what was running.", error.detail),
            ..error
        };
        self.post("deallocate").await.map_err(noted)
    }

    /// Starts what we stopped, even after Ctrl-C or a timeout.
    pub(super) async fn start_again(&self, leftover: &mut Option<Leftover>) -> Result<(), Diagnostic> {
        if leftover.is_none() {
            return Ok(());
        }
        self.with_fresh_time(TIME_TO_START).post("start").await.map(|()| *leftover = None).map_err(|error| {
            let advice = "It may still be deallocated. The next apply starts it.";
            Diagnostic { detail: format!("{advice}\n{}", error.detail), ..error }
        })
    }

    pub(super) async fn is_running(&self) -> Result<bool, Error> {
        let is_on = |state: &str| ["running", "starting"].iter().any(|word| word.eq_ignore_ascii_case(state));
        let view = self.client().get(&self.ctx, &self.route().join("instanceView")).await?.unwrap_or_default();
        let codes = json::items(&view, "statuses").iter().map(|status| json::text(status, "code"));
        Ok(codes.filter_map(|code| code.strip_prefix("PowerState/")).any(is_on))
    }

    /// A power action, which is safe to repeat.
    pub(super) async fn post(&self, action: &'static str) -> Result<(), Diagnostic> {
        let request = Request::post(self.route().join(action), None).repeatable(true);
        self.client().complete(&self.ctx, request).await.map_err(|error| self.failed(action, error))
    }
}

pub(super) fn start_warning(planned: &Value) -> Diagnostic {
    let summary = format!("{:?} was left deallocated", planned.get("name").text());
    Diagnostic::warning(summary, "An earlier apply failed with the VM off. This apply starts it.")
}
