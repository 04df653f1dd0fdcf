//! A twin's emulator as its client meets it, with a log of what befalls the instances, and the means to cut an apply
//! short.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use vmss_arm::{CancellationToken, Transport, TransportError};
use vmss_emulator::{Action, Delivery, EventKind, Request, Response, Time, World};

/// About three weeks of a rollout's polls.
const MOST_REQUESTS: usize = 200_000;

/// Somewhere to show rehearsals as they go.
pub trait Screen: Sync {
    fn viewer(&self, address: &str, scene: &str) -> Viewer;
}

/// Is shown the twin after every step, with the number of the last event that it has seen.
pub type Viewer = Box<dyn FnMut(&World, u64) + Send>;

/// An instance by its set's id and its own.
pub(crate) type Member = (String, String);

pub(crate) struct Azure(Mutex<State>);

pub(crate) struct State {
    pub world: World,
    pub log: Log,
    pub cut: Cut,
    pub client: Client,
    /// Ctrl-C, for the apply at hand.
    pub cancel: CancellationToken,
    /// They are down until they are next upgraded or restarted.
    pub ailing: BTreeSet<Member>,
    pub viewer: Option<Viewer>,
    seen: u64,
    requests: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cut {
    Never,
    /// `kill -9`, once work has begun on this many instances.
    Kill(usize),
    /// Ctrl-C, once the provider has moved this many.
    Interrupt(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Client {
    Alive,
    Killed,
    /// It has made more requests than a rehearsal waits for.
    Exhausted,
}

#[derive(Default)]
pub(crate) struct Log {
    /// How many instances of all sets serve, from each of these times on.
    pub serving: Vec<(Time, usize)>,
    pub touched: BTreeSet<Member>,
    pub deleted: BTreeSet<Member>,
    /// The provider's last event.
    pub progress: String,
    by_set: BTreeMap<String, usize>,
}

impl Azure {
    pub fn new(world: World, ailing: BTreeSet<Member>) -> Azure {
        let serving = |set: vmss_emulator::SetFacts| (set.id, set.instances.iter().filter(|it| it.serving).count());
        let by_set: BTreeMap<_, _> = world.scale_sets().into_iter().map(serving).collect();
        let log = Log { serving: vec![(world.now(), by_set.values().sum())], by_set, ..Log::default() };
        let (seen, cancel) = (world.last_event(), CancellationToken::new());
        let (cut, client) = (Cut::Never, Client::Alive);
        Azure(Mutex::new(State { world, log, cut, client, cancel, ailing, viewer: None, seen, requests: 0 }))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// `None` if the client is no more.
    pub fn handle(&mut self, request: Request) -> Option<Response> {
        self.requests += 1;
        if self.requests > MOST_REQUESTS {
            self.end_client(Client::Exhausted);
        }
        let response = (self.client == Client::Alive).then(|| self.world.handle(request))?;
        // Nobody is there to release what a scenario holds.
        if self.world.is_held() {
            self.world.release();
        }
        if let Delivery::At(wake) = response.delivery {
            self.world.advance_to(wake);
        }
        self.take_in();
        Some(response)
    }

    /// Moves the clock to the next change, or to `limit` if that comes first.
    pub fn step(&mut self, limit: Time) {
        self.world.advance_to(self.world.next_change().map_or(limit, |next| next.min(limit)));
        if self.world.is_held() {
            self.world.release();
        }
        self.take_in();
    }

    pub fn pass(&mut self, time: Duration) {
        let until = self.world.now() + time;
        while self.world.now() < until {
            self.step(until);
        }
    }

    /// Lets Azure finish whatever it has begun.
    pub fn settle(&mut self) {
        self.world.settle();
        self.take_in();
    }

    pub fn take_in(&mut self) {
        let mut cured = Vec::new();
        for event in self.world.events_since(self.seen) {
            match event.kind {
                EventKind::Serving { set, serving } => {
                    self.log.by_set.insert(set, serving);
                    self.log.serving.push((event.time, self.log.by_set.values().sum()));
                }
                EventKind::Started { set, action, instances } => {
                    let members = instances.into_iter().map(|instance| (set.clone(), instance));
                    match action {
                        Action::Delete => self.log.deleted.extend(members),
                        Action::Upgrade if !self.ailing.is_empty() => {
                            cured.extend(members.clone().filter(|member| self.ailing.remove(member)));
                            self.log.touched.extend(members);
                        }
                        _ => self.log.touched.extend(members),
                    }
                }
                EventKind::Progress { event, .. } => self.log.progress = event,
                _ => {}
            }
        }
        let since = std::mem::replace(&mut self.seen, self.world.last_event());
        self.viewer.iter_mut().for_each(|show| show(&self.world, since));
        cured.iter().for_each(|(set, instance)| _ = self.world.set_health(set, instance, None));
        match self.cut {
            Cut::Kill(count) if self.log.touched.len() >= count => self.end_client(Client::Killed),
            Cut::Interrupt(count) if self.has_moved(count) => self.cancel.cancel(),
            _ => {}
        }
    }

    fn has_moved(&self, count: usize) -> bool {
        let is_written =
            !["", "started", "awaiting_alerts", "switching_to_manual", "writing"].contains(&&*self.log.progress);
        is_written
            && self.world.scale_sets().iter().any(|set| {
                set.progress.as_ref().is_some_and(|progress| progress.moved >= count)
                    && set.instances.iter().all(|instance| instance.activity.is_none())
            })
    }

    fn end_client(&mut self, how: Client) {
        (self.client, self.cut) = (how, Cut::Never);
        self.cancel.cancel();
    }
}

#[async_trait::async_trait]
impl Transport for Azure {
    async fn send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, TransportError> {
        let (head, body) = request.into_parts();
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        let host = head.uri.authority().map_or("", |authority| authority.as_str());
        let mut handed = Request::new(head.method.as_str(), target).with_header("host", host);
        for (name, value) in &head.headers {
            handed = handed.with_header(name.as_str(), value.to_str().unwrap_or_default());
        }
        handed.body = body.into();
        let response = self.lock().handle(handed).ok_or(TransportError::Unusable("The apply was killed.".into()))?;
        match response.delivery {
            Delivery::Drop | Delivery::Hang => return Err(TransportError::Lost("The connection closed.".into())),
            Delivery::After(delay) => {
                self.lock().pass(delay);
                tokio::time::sleep(delay).await;
            }
            Delivery::Now | Delivery::Held | Delivery::At(_) => {}
        }
        let reply =
            response.headers.iter().fold(http::Response::builder(), |reply, (name, value)| reply.header(name, value));
        reply
            .status(response.status)
            .body(response.body.into())
            .map_err(|error| TransportError::Lost(error.to_string()))
    }
}
