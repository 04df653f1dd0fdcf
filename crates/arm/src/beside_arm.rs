//! Requests that do not go to Resource Manager: a blob behind a signed link, and the emulator's dashboard.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, header};
use serde_json::Value as Json;

use crate::client::Client;
use crate::context::Context;
use crate::error::{Error, ErrorKind};
use crate::secrets::Secrets;

const DASHBOARD_PATIENCE: Duration = Duration::from_secs(2);

impl Client {
    /// The last `most` bytes of the blob at a signed link. The link is a secret and may name any host, so it gets no
    /// token and no error repeats it.
    pub async fn tail_of_blob(&self, ctx: &Context, link: &str, most: u64) -> Result<Bytes, Error> {
        // Azure Storage takes no range that counts from the end, so the first byte is read for the length.
        let first = self.read_range(ctx, link, "bytes=0-0".to_owned()).await?;
        let range = first.headers().get(header::CONTENT_RANGE).and_then(|range| range.to_str().ok());
        let length = range.and_then(|range| range.rsplit_once('/')?.1.parse::<u64>().ok());
        let length =
            length.ok_or_else(|| Error::new(ErrorKind::BadReply, "The blob's host did not say how long it is."))?;
        let range = format!("bytes={}-{}", length.saturating_sub(most), length.saturating_sub(1));
        Ok(self.read_range(ctx, link, range).await?.into_body())
    }

    /// Shows an event on the dashboard, if the other end is the emulator. A failure must not disturb the caller.
    pub async fn show_on_dashboard(&self, event: &Json) {
        self.ask_emulator(Method::POST, "progress", event.to_string().into()).await;
    }

    /// The scenario in force, if the other end is the emulator.
    pub async fn emulators_scenario(&self) -> Option<Json> {
        let reply = self.ask_emulator(Method::GET, "scenario", Bytes::new()).await?;
        serde_json::from_slice(reply.body()).ok().filter(|_| reply.status().is_success())
    }

    /// `route` is one of the emulator's control routes, which lie beside the one that its metadata names.
    async fn ask_emulator(&self, method: Method, route: &str, body: Bytes) -> Option<http::Response<Bytes>> {
        let url = self.session.cloud()?.progress.as_ref()?.join(route).ok()?;
        let send = async {
            let (_, pass) = self.session.pass(None).await.ok()?;
            let request = self.session.request(&pass, method, &url, body).ok()?;
            self.session.transport().ok()?.send(request).await.ok()
        };
        tokio::time::timeout(DASHBOARD_PATIENCE, send).await.ok()?
    }

    /// What this client logs in with.
    pub fn secrets(&self) -> Secrets {
        let settings = &self.session.settings;
        let given = [
            &settings.client_secret,
            &settings.client_certificate,
            &settings.client_certificate_password,
            &settings.oidc_token,
            &settings.oidc_request_token,
            &settings.prometheus_token,
        ];
        let telling = given.into_iter().flatten().filter(|secret| secret.len() >= Secrets::MIN_BYTES);
        telling.fold(Secrets::default(), |all, secret| all.and(Secrets::only(Some(secret))))
    }

    async fn read_range(&self, ctx: &Context, link: &str, range: String) -> Result<http::Response<Bytes>, Error> {
        let bad = |why: String| Error::new(ErrorKind::BadReply, why);
        let request = http::Request::get(link).header(header::RANGE, range).body(Bytes::new()).ok();
        let request = request.filter(|request| request.uri().scheme_str() == Some("https"));
        let request = request.ok_or_else(|| bad("The blob's link is not an https URL.".to_owned()))?;
        let reply = ctx.run(Duration::ZERO, self.session.transport()?.send(request)).await?;
        match reply.map_err(|error| bad(error.to_string()))? {
            reply if reply.status().is_success() => Ok(reply),
            reply => Err(bad(format!("The blob's host answered {}.", reply.status()))),
        }
    }
}
