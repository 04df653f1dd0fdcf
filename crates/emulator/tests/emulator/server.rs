//! The emulator on its port: who may talk to it, the proxy, held replies and the control API.

use std::time::Duration;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use vmss_emulator::{Emulator, Health, Options, StartError};

use crate::azure::{furnish, scenario, uniform, web};

struct Served {
    emulator: Emulator,
    client: Client,
}

pub fn client() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "the workspace's Cargo.toml says why it is ring")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
}

pub fn trusting(emulator: &Emulator) -> reqwest::ClientBuilder {
    let authority = reqwest::Certificate::from_pem(&std::fs::read(emulator.ca_file()).unwrap()).unwrap();
    client().tls_certs_only([authority]).no_proxy()
}

impl Served {
    async fn start(toml: &str) -> Self {
        let emulator = Emulator::start(Options::default()).await.unwrap();
        emulator.with_world(|world| {
            furnish(world);
            world.arm("PUT", &web(""), uniform(2));
            world.settle();
        });
        emulator.set_scenario(scenario(toml));
        Self { client: trusting(&emulator).build().unwrap(), emulator }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.emulator.url())).bearer_auth(self.emulator.token())
    }

    fn read_set(&self) -> RequestBuilder {
        self.request(Method::GET, &web("?api-version=2024-11-01"))
    }

    async fn control(&self, method: Method, route: &str, body: Value) -> Value {
        let response = self.request(method, &format!("/_vmss/{route}")).json(&body).send().await.unwrap();
        assert_eq!(response.status(), 200, "{route}");
        response.json().await.unwrap()
    }

    /// The first line of the answer to plain HTTP.
    async fn plain(&self, request: &str) -> String {
        let mut stream = TcpStream::connect(self.emulator.url().replace("https://", "")).await.unwrap();
        stream.write_all(format!("{request}\r\nConnection: close\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer.lines().next().unwrap().to_owned()
    }
}

#[tokio::test]
async fn other_pages_and_callers_without_the_key_are_kept_out() {
    let served = Served::start("").await;
    let status = async |request: RequestBuilder| request.send().await.unwrap().status().as_u16();
    assert_eq!(status(served.read_set().header("origin", served.emulator.url())).await, 200);
    assert_eq!(status(served.read_set().header("origin", "https://page.example")).await, 403);
    assert_eq!(status(served.read_set().header("origin", "null")).await, 403);
    assert_eq!(status(served.read_set().header("host", "rebound.example")).await, 403);
    let login = served.request(Method::POST, "/tenant/oauth2/v2.0/token").body("client_id=a&client_secret=b");
    assert_eq!(status(login.header("origin", "http://127.0.0.1:1")).await, 403);
    let dashboard = served.emulator.dashboard_url();
    let (address, key) = dashboard.split_once("#key=").unwrap();
    assert_eq!(status(served.client.get(format!("{address}state"))).await, 401);
    assert_eq!(status(served.client.get(format!("{address}state")).bearer_auth(key)).await, 200);
    assert!(served.plain("GET /metadata/endpoints HTTP/1.1\r\nHost: localhost").await.contains("400"));
}

#[tokio::test]
async fn the_proxy_reaches_only_the_emulator_itself() {
    let served = Served::start("").await;
    for request in [
        "CONNECT outside.example:443 HTTP/1.1",
        "CONNECT notvmss.test:443 HTTP/1.1",
        "GET http://outside.example/ HTTP/1.1",
    ] {
        let answer = served.plain(request).await;
        assert!(answer.contains("403") && answer.contains("outside vmss run"), "{answer}");
    }
    let proxy = reqwest::Proxy::all(served.emulator.url().replace("https", "http")).unwrap();
    let client = trusting(&served.emulator).proxy(proxy).build().unwrap();
    let connections = served.emulator.with_world(|world| world.connections());
    client.get("https://account.blob.vmss.test/").send().await.unwrap();
    assert_eq!(served.emulator.with_world(|world| world.connections()), connections + 1);
}

#[tokio::test]
async fn an_oversized_body_is_refused_whether_sent_or_only_announced() {
    let served = Served::start("").await;
    let sent = served.request(Method::PUT, &web("?api-version=1")).body(vec![b' '; 5 << 20]).send().await.unwrap();
    assert_eq!(sent.status(), 413);
    assert!(
        served
            .plain("PUT /_vmss/scenario HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999")
            .await
            .contains("413")
    );
}

#[tokio::test]
async fn a_reply_is_dropped_or_held_as_the_scenario_says() {
    let served = Served::start(
        "[[fault]]\ntimes = 1\ndrop_reply = true\n[[fault]]\ntimes = 1\nhold_reply = true\n[[fault]]\nhang = true",
    )
    .await;
    assert!(served.read_set().send().await.is_err());
    for answered in [true, false] {
        let held = tokio::spawn(served.read_set().send());
        served.emulator.wait_until(|world| world.is_held()).await;
        assert!(!held.is_finished());
        served.control(Method::POST, "release", Value::Null).await;
        assert_eq!(held.await.unwrap().is_ok(), answered);
    }
}

#[tokio::test]
async fn a_sleep_jumps_at_once_or_waits_for_the_clock() {
    let served = Served::start("").await;
    let now = || served.emulator.with_world(|world| world.now());
    let began = now();
    served.control(Method::POST, "clock/sleep", json!({"ms": 3_600_000})).await;
    assert!(now().since(began) >= Duration::from_secs(3600));
    served.control(Method::PUT, "pace", json!({"pace": 0})).await;
    let frozen = now();
    let sleeper =
        tokio::spawn(served.request(Method::POST, "/_vmss/clock/sleep").json(&json!({"ms": 7_200_000})).send());
    assert_eq!(served.control(Method::GET, "clock", Value::Null).await["now"], frozen.0);
    served.control(Method::PUT, "pace", json!({"pace": 100_000})).await;
    assert_eq!(sleeper.await.unwrap().unwrap().status(), 200);
    assert!(now().since(frozen) >= Duration::from_secs(7200));
}

impl Served {
    fn sleep_as(&self, client: &str, body: Value) -> tokio::task::JoinHandle<Value> {
        let request = self.request(Method::POST, "/_vmss/clock/sleep").header("x-vmss-client", client).json(&body);
        tokio::spawn(async { request.send().await.unwrap().json().await.unwrap() })
    }

    fn minutes_since(&self, time: vmss_emulator::Time) -> u64 {
        self.emulator.with_world(|world| world.now().since(time).as_secs() / 60)
    }
}

#[tokio::test]
async fn clients_that_share_the_clock_take_the_time_of_the_longest_and_each_wakes_when_it_asked_to() {
    let served = Served::start("").await;
    let began = served.emulator.with_world(|world| world.now());
    let nap = async |client: &str, minutes: u64| {
        for round in 1..=60 / minutes {
            served.sleep_as(client, json!({"ms": minutes * 60_000})).await.unwrap();
            assert_eq!(served.minutes_since(began), round * minutes, "{client}");
        }
    };
    // Having slept, each is known, so none can run ahead of one that is slower to start.
    for client in ["one", "two", "three"] {
        served.sleep_as(client, json!({"ms": 0})).await.unwrap();
    }
    tokio::join!(nap("one", 4), nap("two", 15), nap("three", 60));
    assert_eq!(served.minutes_since(began), 60);
}

#[tokio::test]
async fn the_clock_goes_on_without_a_client_that_falls_silent_or_leaves_in_its_sleep() {
    let served = Served::start("").await;
    let began = served.emulator.with_world(|world| world.now());
    served.sleep_as("silent", json!({"ms": 0})).await.unwrap();
    served.control(Method::PUT, "pace", json!({"pace": 0})).await;
    let killed = served.sleep_as("killed", json!({"ms": 600_000}));
    served.sleep_as("silent", json!({"ms": 0})).await.unwrap();
    killed.abort();
    served.control(Method::PUT, "pace", json!({"pace": "jump"})).await;
    let patience = Duration::from_secs(30);
    tokio::time::timeout(patience, served.sleep_as("left", json!({"ms": 3_600_000}))).await.unwrap().unwrap();
    assert!((60..=70).contains(&served.minutes_since(began)));
}

#[tokio::test]
async fn a_sleep_ends_at_until_if_that_comes_first_and_says_when_it_began() {
    let served = Served::start("").await;
    let until = served.emulator.with_world(|world| world.now()).0 + 600_000;
    let early = served.sleep_as("one", json!({"ms": 3_600_000, "until": until})).await.unwrap();
    assert!(early["now"] == until && early["began"].as_u64() < Some(until), "{early}");
    let past = served.sleep_as("one", json!({"ms": 3_600_000, "until": 0})).await.unwrap();
    assert_eq!(past["now"], past["began"]);
}

#[tokio::test]
async fn a_client_follows_events_from_a_snapshot_and_disturbs_the_fleet() {
    let served = Served::start("").await;
    let state = served.control(Method::GET, "state?set=web", Value::Null).await;
    assert_eq!(state["scale_sets"][0]["instances"][1]["health"], "healthy");
    let poll = tokio::spawn(
        served.request(Method::GET, &format!("/_vmss/events?since={}&wait=60", state["last_event"])).send(),
    );
    served.control(Method::POST, "health", json!({"set": "web", "instance": "1", "health": "unhealthy"})).await;
    let events: Value = poll.await.unwrap().unwrap().json().await.unwrap();
    assert_eq!(events["events"][0]["kind"], "control");
    assert_eq!((&events["events"][1]["kind"], &events["events"][1]["instances"]), (&json!("health"), &json!(["1"])));

    served.control(Method::POST, "capacity", json!({"set": "web", "capacity": 3})).await;
    served.control(Method::POST, "faults", json!({"status": 500})).await;
    assert_eq!(served.read_set().send().await.unwrap().status(), 500);
    let log = served.control(Method::GET, &format!("requests?since={}", events["next"]), Value::Null).await;
    assert_eq!((&log["events"][0]["status"], &log["events"][0]["path"]), (&json!(500), &json!(web(""))));

    let replace = |text: &'static str| served.request(Method::PUT, "/_vmss/scenario").body(text).send();
    assert!(replace("\nunhealty = 1").await.unwrap().text().await.unwrap().contains("line 2"));
    replace("[[unhealthy]]").await.unwrap();
    served.control(Method::POST, "clock/advance", json!({"ms": 200_000})).await;
    let facts = served.emulator.with_world(|world| world.scale_set("web")).unwrap();
    assert_eq!(
        facts.instances.iter().map(|instance| instance.health).collect::<Vec<_>>(),
        [Some(Health::Unhealthy); 3]
    );
    assert_eq!(served.read_set().send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_taken_port_or_a_malformed_subscription_is_refused() {
    let first = Emulator::start(Options::default()).await.unwrap();
    let port = first.url().rsplit(':').next().unwrap().parse().unwrap();
    assert!(matches!(Emulator::start(Options { port, ..Options::default() }).await, Err(StartError::Listen { .. })));
    let subscriptions = vec!["production".into()];
    assert!(matches!(
        Emulator::start(Options { subscriptions, ..Options::default() }).await,
        Err(StartError::Subscription(_))
    ));
}
