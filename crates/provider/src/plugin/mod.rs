//! Terraform's plugin protocol 6: the handshake, and gRPC over mutual TLS.

mod as_written;
mod calls;
mod convert;
#[cfg(test)]
mod fuzz;
mod lifetime;
mod listener;
mod logging;
mod messages;
mod msgpack;
mod p521;
mod routes;
mod schema;
mod tls;

pub use msgpack::decode as decode_value;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};

use calls::Plugin;
use listener::Listener;

const COOKIE_NAME: &str = "TF_PLUGIN_MAGIC_COOKIE";
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
/// Well inside the two seconds that go-plugin waits for us to exit.
const FAREWELL: Duration = Duration::from_secs(1);

/// Runs as Terraform's plugin until it says to stop.
pub fn serve() -> ExitCode {
    if std::env::var(COOKIE_NAME).as_deref() != Ok(COOKIE) {
        eprintln!(
            "This is a plugin, which Terraform or OpenTofu starts by itself. `vmss install` puts it where they find it."
        );
        return ExitCode::FAILURE;
    }
    logging::start();
    // The work is waiting for Azure, so one thread is the cheapest.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Terraform quotes what comes in place of the handshake, and shows stderr only under TF_LOG.
            _ = writeln!(std::io::stdout(), "The vmss provider could not start: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Box<dyn std::error::Error>> {
    let versions = std::env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_else(|_| "6".into());
    if !versions.split(',').any(|version| version.trim() == "6") {
        return Err("it needs plugin protocol 6, so Terraform 1.0 or later, or OpenTofu".into());
    }
    // Terraform passes no certificate when TF_DISABLE_PLUGIN_TLS is set.
    let client = std::env::var("PLUGIN_CLIENT_CERT").ok().filter(|pem| !pem.is_empty());
    let tls = client.map(|pem| tls::Server::trusting(&pem)).transpose()?;
    let listener = Listener::bind().await?;
    let plugin = Arc::new(Plugin::default());
    let orphaned = lifetime::orphaned();
    tokio::pin!(orphaned);
    lifetime::outlive_signals(plugin.cancel.clone())?;

    let certificate = tls.as_ref().map_or("", |tls| &tls.certificate);
    writeln!(std::io::stdout(), "1|6|{}|grpc|{certificate}", listener.address())?;
    let mut connections = tokio::task::JoinSet::new();
    loop {
        let stream = tokio::select! {
            Ok(stream) = listener.accept() => stream,
            () = plugin.shutdown.cancelled() => break,
            () = &mut orphaned => break,
        };
        let (plugin, acceptor) = (plugin.clone(), tls.as_ref().map(|tls| tls.acceptor.clone()));
        connections.spawn(async move {
            match acceptor {
                None => converse(stream, plugin).await,
                Some(acceptor) => match acceptor.accept(stream).await {
                    Ok(stream) => converse(stream, plugin).await,
                    Err(error) => tracing::warn!("Refused a connection: {error}"),
                },
            }
        });
    }
    // Whatever is under way still puts back what it suspended.
    plugin.cancel.cancel();
    let _idle = plugin.working.write().await;
    // The reply to Shutdown has yet to leave.
    _ = tokio::time::timeout(FAREWELL, connections.join_all()).await;
    Ok(())
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, plugin: Arc<Plugin>) {
    let shutdown = plugin.shutdown.clone();
    let service = hyper::service::service_fn(move |request| routes::route(plugin.clone(), request));
    let connection = hyper::server::conn::http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(None)
        .serve_connection(TokioIo::new(stream), service);
    tokio::pin!(connection);
    let ended = match shutdown.run_until_cancelled(connection.as_mut()).await {
        Some(ended) => ended,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!("A connection ended: {error}");
    }
}
