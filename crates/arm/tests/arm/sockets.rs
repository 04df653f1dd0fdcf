//! The real transport against a loopback TLS server: trust, proxies, pooling and limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use vmss_arm::{CancellationToken, Client, Error, Route};

use crate::script::{SECRET_LOGIN, route, settings};

/// HTTP/1.1 only, where each request in flight needs a connection of its own.
struct Server {
    host: String,
    ca: tempfile::NamedTempFile,
    connections: Arc<AtomicUsize>,
}

impl Server {
    async fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned(), "arm.test".to_owned()]).unwrap();
        let ca = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&ca, made.cert.pem()).unwrap();
        vmss_arm::choose_cryptography();
        let crypto = tokio_rustls::rustls::crypto::CryptoProvider::get_default().unwrap().clone();
        let config = ServerConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(vec![made.cert.der().clone()], made.signing_key.into()).unwrap();
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self { host: listener.local_addr().unwrap().to_string(), ca, connections: Arc::default() };
        let connections = server.connections.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                tokio::spawn(serve(acceptor.clone(), socket));
            }
        });
        server
    }

    fn client(&self, variables: &[(&str, &str)]) -> Client {
        let own = [("ARM_METADATA_HOSTNAME", &*self.host), ("SSL_CERT_FILE", self.ca.path().to_str().unwrap())];
        Client::new(settings(&[&SECRET_LOGIN[..], &own, variables].concat())).unwrap()
    }
}

async fn head(stream: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).await.ok().filter(|read| *read > 0)?;
    }
    Some(head)
}

async fn serve(acceptor: TlsAcceptor, socket: TcpStream) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut stream = BufReader::new(acceptor.accept(socket).await.ok()?);
    loop {
        let head = head(&mut stream).await?;
        let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
        let mut body = vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body).await.ok()?;
        let origin = format!("https://{}", header("host: ")?);
        let reply = if head.contains("/redirect") {
            format!("HTTP/1.1 307 Moved\r\nlocation: {origin}/elsewhere\r\ncontent-length: 0\r\n\r\n")
        } else if head.contains("/huge") {
            "HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n".to_owned()
        } else if head.contains("/endless") {
            stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").await.ok()?;
            let spaces = vec![b' '; 1 << 20];
            loop {
                stream.write_all(&spaces).await.ok()?;
            }
        } else {
            // One document serves as metadata, token and resource.
            let body = json!({
                "resourceManager": origin, "authentication": {"loginEndpoint": origin},
                "access_token": "t", "token_type": "Bearer", "expires_in": 3600,
            })
            .to_string();
            format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        };
        stream.write_all(reply.as_bytes()).await.ok()?;
    }
}

async fn get(client: Client, route: Route) -> Result<Option<Json>, Error> {
    client.get(&client.context(Duration::from_secs(300), CancellationToken::new()), &route).await
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_through_ssl_cert_file() {
    let (server, stranger) = (Server::start().await, Server::start().await);
    get(server.client(&[]), route()).await.unwrap();
    let error =
        get(server.client(&[("SSL_CERT_FILE", stranger.ca.path().to_str().unwrap())]), route()).await.unwrap_err();
    assert!(error.message().contains("is not trusted") && error.message().contains("SSL_CERT_FILE"), "{error}");
    let error = get(server.client(&[("SSL_CERT_FILE", "missing.pem")]), route()).await.unwrap_err();
    assert!(error.message().starts_with("Cannot read SSL_CERT_FILE"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_reads_at_once_share_at_most_sixteen_connections() {
    let server = Server::start().await;
    let client = server.client(&[]);
    let reads: tokio::task::JoinSet<_> = (0..1000).map(|_| get(client.clone(), route())).collect();
    assert!(reads.join_all().await.iter().all(Result::is_ok));
    let connections = server.connections.load(SeqCst);
    assert!(connections <= 16, "{connections}");
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_huge_reply_is_not_read() {
    let server = Server::start().await;
    assert_eq!(get(server.client(&[]), route().join("redirect")).await.unwrap_err().status(), Some(307));
    for path in ["huge", "endless"] {
        let error = get(server.client(&[]), route().join(path)).await.unwrap_err();
        assert_eq!(error.message(), "The reply is larger than 64 MiB.");
    }
}

#[tokio::test]
async fn a_proxy_carries_everything_but_loopback() {
    let server = Server::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://user:pass@{}", listener.local_addr().unwrap());
    let (heard, mut tunnels) = tokio::sync::mpsc::unbounded_channel();
    let upstream = server.host.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = BufReader::new(socket);
            heard.send(head(&mut socket).await.unwrap()).unwrap();
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut upstream = TcpStream::connect(&upstream).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket, &mut upstream).await });
        }
    });
    get(server.client(&[("HTTPS_PROXY", &proxy)]), route()).await.unwrap();
    assert!(tunnels.is_empty());
    get(server.client(&[("https_proxy", &proxy), ("ARM_METADATA_HOSTNAME", "arm.test")]), route()).await.unwrap();
    let tunnel = tunnels.recv().await.unwrap();
    assert!(tunnel.starts_with("CONNECT arm.test:443 ") && tunnel.contains("Basic dXNlcjpwYXNz"), "{tunnel}");
}
