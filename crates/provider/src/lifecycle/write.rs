//! An update that is one write with no rollout.

use std::time::Duration;

use vmss_arm::{Error, Method, Operation, Request};
use vmss_model::{Update, Verb};

use super::update::Written;
use crate::target::Target;

const PAUSE: Duration = Duration::from_secs(2);

/// Azure's [`Error`], or our own reason not to write.
pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Attempt<'a> {
    update: Update<'a>,
    accepted: bool,
    pub result: Result<(), Failure>,
}

pub(super) async fn attempt<'a>(target: &Target<'_>, update: Update<'a>) -> Attempt<'a> {
    let sent = send(target, &update).await;
    let accepted = sent.is_ok();
    let result = match sent {
        Ok(Some(operation)) => operation.wait(&target.ctx).await.map_err(Failure::from),
        other => other.map(drop),
    };
    Attempt { update, accepted, result }
}

impl<'a> Attempt<'a> {
    pub fn azures_error(&self) -> Option<&Error> {
        self.result.as_ref().err()?.downcast_ref()
    }

    pub fn written(self, target: &Target<'_>) -> Written<'a> {
        let diagnostics = self.result.err().map(|why| target.failed("update", why)).into_iter().collect();
        Written { accepted: (self.accepted || self.update.stages() == 0).then_some(self.update), diagnostics }
    }
}

/// Builds the write from a fresh read, and again whenever someone else's write comes between.
async fn send(target: &Target<'_>, update: &Update<'_>) -> Result<Option<Operation>, Failure> {
    let mut lost = false;
    loop {
        let live = target.fetch().await?.ok_or("It no longer exists.")?;
        let Some(edit) = update.request(0, &live)? else {
            return Ok(lost.then(|| Operation::on_resource(target.client(), target.route())));
        };
        let request = Request::new(method(edit.verb), target.route(), Some(edit.body)).if_match(live["etag"].as_str());
        match target.client().send(&target.ctx, request).await {
            Err(error) if error.status() == Some(412) && target.ctx.sleep(PAUSE).await.is_ok() => {
                lost |= error.may_have_been_accepted();
            }
            sent => return Ok(Some(sent?.operation)),
        }
    }
}

pub(super) fn method(verb: Verb) -> Method {
    match verb {
        Verb::Put => Method::PUT,
        Verb::Patch => Method::PATCH,
        Verb::Delete => Method::DELETE,
    }
}
