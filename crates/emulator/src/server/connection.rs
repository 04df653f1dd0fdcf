//! One connection: TLS or plain HTTP on the same port, the proxy, and the checks on Host and Origin.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::shared::Shared;
use crate::error::{Error, Result, require};
use crate::kinds::is_data_plane_host;
use crate::message::{Delivery, MAX_BODY_BYTES, Request, Response, too_large};
use crate::{control, id};

/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

type Reply = http::Response<Full<Bytes>>;

#[derive(Clone)]
pub(super) struct Server {
    pub shared: Arc<Shared>,
    pub tls: TlsAcceptor,
}

impl Server {
    /// Errors only end the connection: they are a client that left, or a fault that drops it.
    pub async fn serve(self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut first = [0];
        stream.peek(&mut first).await?;
        if first == [HANDSHAKE] { self.serve_tls(stream).await } else { self.serve_plain(stream).await }
    }

    async fn serve_tls(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let stream = self.tls.accept(stream).await?;
        self.shared.with(|world| world.connections += 1);
        let service = service_fn(|request| self.answer(request, "https"));
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    /// Plain HTTP serves the proxy, and the control API so that a browser needs no certificate.
    async fn serve_plain(&self, stream: TcpStream) -> io::Result<()> {
        let tunnel = std::sync::OnceLock::new();
        let service = service_fn(|request: http::Request<Incoming>| async {
            let Some(target) = request.uri().host().map(String::from) else {
                return self.answer(request, "http").await;
            };
            if request.method() != http::Method::CONNECT || !(is_loopback(&target) || is_data_plane_host(&target)) {
                return refuse_proxy(&target);
            }
            tunnel.get_or_init(|| std::sync::Mutex::new(hyper::upgrade::on(request)));
            Ok(Reply::default())
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
            .map_err(io::Error::other)?;
        // The tunnel ends here: nothing is ever forwarded.
        match tunnel.into_inner().and_then(|upgrade| upgrade.into_inner().ok()) {
            Some(upgrade) => self.serve_tls(TokioIo::new(upgrade.await.map_err(io::Error::other)?)).await,
            None => Ok(()),
        }
    }

    async fn answer(&self, request: http::Request<Incoming>, scheme: &str) -> io::Result<Reply> {
        let request = match read(request, scheme).await {
            Ok(request) => request,
            Err(error) => return reply(error.into()),
        };
        let (poll, releases) = self.shared.with(|world| (control::long_poll(world, &request), world.releases));
        if let Some((since, patience)) = poll {
            tokio::time::timeout(patience, self.shared.until(|world| world.last_event() != since)).await.ok();
        }
        let (client, writes) = (control::client(&request).map(String::from), request.method != "GET");
        let response = self.shared.handle(request);
        if let Some(client) = client.as_ref().filter(|_| response.status < 400) {
            self.shared.sleepers().hear(client, writes);
        }
        match response.delivery {
            Delivery::Now | Delivery::Drop => {}
            Delivery::After(delay) => tokio::time::sleep(delay).await,
            Delivery::At(wake) => match &client {
                Some(client) => self.shared.sleep_beside_others(client, wake).await,
                None => self.shared.until(|world| world.sleep_until(wake)).await,
            },
            Delivery::Held | Delivery::Hang => self.shared.until(|world| world.releases > releases).await,
        }
        match response.delivery {
            Delivery::Drop | Delivery::Hang => Err(io::ErrorKind::ConnectionAborted.into()),
            _ => reply(response),
        }
    }
}

async fn read(request: http::Request<Incoming>, scheme: &str) -> Result<Request> {
    let (head, body) = request.into_parts();
    let headers =
        head.headers.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let mut request = Request { headers: headers.collect(), ..Request::new(head.method.as_str(), target) };
    check_caller(&request, scheme, head.headers.contains_key("origin"))?;
    require(body.size_hint().lower() <= 8 * MAX_BODY_BYTES as u64, too_large)?;
    // A body a little too large is read, so that a client which is still sending gets the refusal.
    let body = Limited::new(body, 8 * MAX_BODY_BYTES).collect().await.map_err(|error| {
        match error.is::<LengthLimitError>() {
            true => too_large(),
            false => Error::new(400, "InvalidRequestContent", format!("The request body could not be read: {error}.")),
        }
    })?;
    request.body = body.to_bytes().into();
    Ok(request)
}

/// Keeps other web pages out: one that rebinds its own name to loopback fails on Host, the rest on Origin.
fn check_caller(request: &Request, scheme: &str, has_origin: bool) -> Result {
    let forbidden = |message: &str| Error::new(403, "Forbidden", message);
    let host = request.header("host").unwrap_or_default();
    let name = host.parse::<http::uri::Authority>().ok().filter(|_| !host.contains('@'));
    require(
        name.is_some_and(|name| is_loopback(name.host()) || (scheme == "https" && is_data_plane_host(host))),
        || forbidden("The vmss emulator answers only to the host names 127.0.0.1 and localhost."),
    )?;
    require(!has_origin || request.header("origin") == Some(&format!("{scheme}://{host}")), || {
        forbidden("The vmss emulator does not answer requests from other web pages.")
    })?;
    require(scheme == "https" || id::is_within(request.path(), "/_vmss") || request.path() == "/", || {
        Error::bad_request(
            "Use https for metadata, login and ARM. Only the dashboard and control API, under /_vmss/, also take http.",
        )
    })
}

fn is_loopback(host: &str) -> bool {
    host == "127.0.0.1" || host.eq_ignore_ascii_case("localhost")
}

/// The reason is in the status line too, since that is all that Go clients show of a refused CONNECT.
fn refuse_proxy(host: &str) -> io::Result<Reply> {
    let reason = format!(
        "The vmss emulator's proxy does not reach {host} or any other outside host. \
         Run commands that download, such as terraform init, outside vmss run."
    );
    let mut reply = reply(Response::content(403, "text/plain; charset=utf-8", reason.clone()))?;
    reply.extensions_mut().insert(hyper::ext::ReasonPhrase::try_from(reason).map_err(io::Error::other)?);
    Ok(reply)
}

fn reply(response: Response) -> io::Result<Reply> {
    let mut builder = http::Response::builder()
        .status(response.status)
        .header("cache-control", "no-store")
        .header("x-content-type-options", "nosniff");
    for (name, value) in response.headers {
        builder = builder.header(name, value);
    }
    builder.body(response.body.into()).map_err(io::Error::other)
}
