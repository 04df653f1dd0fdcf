//! Following a long-running operation, whichever way Azure announced it.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::Value as Json;
use url::Url;

use crate::client::Client;
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::exchange::{Call, Reply, Target};
use crate::request::{Request, Route};
use crate::retry::retry_after;
use crate::secrets::Secrets;

/// Compute asks for up to 97 s between polls (recorded), yet allows one every 4 s. Waiting that
/// long noticed one create 92 s late.
const LONGEST_POLL_GAP: Duration = Duration::from_secs(15);
/// A new operation's URL can answer 404 for a moment.
const MISSING_POLLS: u32 = 6;

/// The work behind an accepted write. Every error from it has `may_have_been_accepted`.
pub struct Operation {
    client: Client,
    watch: Watch,
    /// What to watch if the operation's own URL is unusable. An action has nothing.
    fallback: Option<Watch>,
    retry_after: Option<Duration>,
    missing_polls: u32,
    secrets: Secrets,
}

enum Watch {
    /// `Azure-AsyncOperation`: answers 200 with a status, also on failure.
    Status(Url),
    /// `Location`: answers 202 until the work ends, and then as the request itself would have.
    Location(Url),
    Provisioning(Route),
    Deletion(Route),
    Ended(Result<(), Error>),
}

impl Operation {
    /// Polls at once, then at the pace Azure asks for.
    pub async fn wait(mut self, ctx: &Context) -> Result<(), Error> {
        let mut backoff = Duration::from_secs(1);
        while !self.poll(ctx).await? {
            let asked = self.retry_after.filter(|asked| !asked.is_zero());
            let slept = ctx.sleep(asked.unwrap_or(backoff).min(LONGEST_POLL_GAP)).await;
            slept.map_err(|stop| Error::from(stop).after_write(true))?;
            backoff = (backoff * 2).min(Duration::from_secs(8));
        }
        Ok(())
    }

    /// Asks once whether the work has succeeded. Its failure is an [`ErrorKind::Operation`].
    pub async fn poll(&mut self, ctx: &Context) -> Result<bool, Error> {
        self.look(ctx).await.map_err(|error| error.after_write(true))
    }

    /// Whatever is under way on a resource, for when the reply to a write was lost.
    pub fn on_resource(client: &Client, route: Route) -> Self {
        Self { watch: Watch::Provisioning(route), ..Self::finished(client) }
    }

    pub(crate) fn finished(client: &Client) -> Self {
        Self {
            client: client.clone(),
            watch: Watch::Ended(Ok(())),
            fallback: None,
            retry_after: None,
            missing_polls: 0,
            secrets: Secrets::default(),
        }
    }

    pub(crate) fn started(client: &Client, request: &Request, reply: &Reply, secrets: Secrets) -> Self {
        let fallback = match request.method {
            Method::POST => None,
            Method::DELETE => Some(Watch::Deletion(request.route.clone())),
            _ => Some(Watch::Provisioning(request.route.clone())),
        };
        let mut operation = Self { fallback, secrets, ..Self::finished(client) };
        let link = |name| link(client, reply, name);
        let accepted = reply.status() == StatusCode::ACCEPTED;
        let writes_model = matches!(request.method, Method::PUT | Method::PATCH);
        let body = &reply.body().json;
        let unfinished = writes_model && !(body.is_object() && matches!(provisioning(body), State::Succeeded));
        operation.watch = match (link("azure-asyncoperation"), link("location").filter(|_| accepted)) {
            (Some(Some(url)), _) => Watch::Status(url),
            (_, Some(Some(url))) => Watch::Location(url),
            (Some(None), _) | (_, Some(None)) => operation.fall_back("is not on the configured ARM host"),
            (None, None) if accepted || unfinished => operation.fall_back("is missing"),
            (None, None) => Watch::Ended(Ok(())),
        };
        operation
    }

    fn fall_back(&mut self, why: &str) -> Watch {
        tracing::debug!("The operation's URL {why}");
        self.fallback.take().unwrap_or_else(|| {
            let message = format!("Azure accepted the request, but its operation's URL {why}.");
            Watch::Ended(Err(Error::new(ErrorKind::BadReply, message)))
        })
    }

    async fn look(&mut self, ctx: &Context) -> Result<bool, Error> {
        let target = match &self.watch {
            Watch::Ended(result) => return result.clone().map(|()| true),
            Watch::Status(url) | Watch::Location(url) => Target::Link(url),
            Watch::Provisioning(route) | Watch::Deletion(route) => Target::Route(route),
        };
        let call = Call {
            expects: (!matches!(self.watch, Watch::Location(_))).then_some(Json::is_object),
            secrets: self.secrets.clone(),
            ..Call::read(target)
        };
        let reply = match (self.client.exchange(ctx, &call).await, &self.watch) {
            (Ok(reply), _) => reply,
            (Err(error), Watch::Deletion(_)) if error.is_not_found() => return Ok(true),
            (Err(error), Watch::Status(_) | Watch::Location(_)) if error.status() == Some(404) => {
                self.missing_polls += 1;
                if self.missing_polls >= MISSING_POLLS {
                    self.watch = self.fall_back("keeps answering 404");
                }
                return Ok(false);
            }
            // A role on the resource alone may start an operation and not read it (Microsoft's docs on tracking one).
            (Err(error), Watch::Status(_) | Watch::Location(_)) if error.status() == Some(403) => {
                self.watch = self.fallback.take().ok_or(error)?;
                return Ok(false);
            }
            (Err(error), Watch::Location(_)) if matches!(error.status(), Some(400 | 405..500)) => {
                return Err(error.of_operation());
            }
            (Err(error), _) => return Err(error),
        };
        self.retry_after = retry_after(reply.headers());
        let body = &reply.body().json;
        let status = body["status"].as_str().map_or(State::Running, State::named);
        let state = match &mut self.watch {
            Watch::Status(_) => status,
            Watch::Provisioning(_) => provisioning(body),
            // Each 202 says where to ask next.
            Watch::Location(url) if reply.status() == StatusCode::ACCEPTED => {
                if let Some(Some(next)) = link(&self.client, &reply, "location") {
                    *url = next;
                }
                State::Running
            }
            // Some services put a status document there (msrestazure-for-python#157).
            Watch::Location(_) if matches!(status, State::Failed) => State::Failed,
            Watch::Location(_) => State::Succeeded,
            Watch::Deletion(_) | Watch::Ended(_) => State::Running,
        };
        match state {
            State::Running => Ok(false),
            State::Succeeded => Ok(true),
            State::Failed if body["error"].is_object() => {
                Err(Error::from_reply(ErrorKind::Operation, &reply, body, &self.secrets))
            }
            State::Failed => Err(Error::new(
                ErrorKind::Operation,
                "Azure reports that the operation failed or was cancelled, and gives no reason. \
                 The resource's activity log has it.",
            )),
        }
    }
}

/// `None` without the header, and `Some(None)` if its URL is not on the ARM host.
fn link(client: &Client, reply: &Reply, header: &str) -> Option<Option<Url>> {
    Some(client.own(reply.headers().get(header)?.to_str().unwrap_or_default()))
}

enum State {
    Running,
    Succeeded,
    Failed,
}

impl State {
    /// ARM's contract names three final states; any other word means that work goes on.
    fn named(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "succeeded" => Self::Succeeded,
            "failed" | "canceled" | "cancelled" => Self::Failed,
            _ => Self::Running,
        }
    }
}

/// By ARM's contract, a resource without a provisioning state has succeeded.
fn provisioning(resource: &Json) -> State {
    resource["properties"]["provisioningState"].as_str().map_or(State::Succeeded, State::named)
}
