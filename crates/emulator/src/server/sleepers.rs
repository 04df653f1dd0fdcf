//! The clients that share the clock. It jumps only when all of them are asleep, and then only to the earliest wake.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use crate::clock::Time;

/// A client that is awake and has made no request for this long has ended, was killed, or runs something slow.
const SILENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Sleepers {
    /// When each client that is at work was last heard.
    awake: HashMap<String, Instant>,
    /// Whose each sleep is. The number tells apart those that end together.
    asleep: BTreeMap<Ticket, String>,
    tickets: u64,
}

pub(super) type Ticket = (Time, u64);

impl Sleepers {
    /// A client that only reads, such as a plan or `vmss watch`, never holds up the clock. One that writes is about to
    /// wait for what it has started.
    pub fn hear(&mut self, client: &str, writes: bool) {
        self.forget_the_silent();
        if writes || self.awake.contains_key(client) || self.asleep.values().any(|other| other == client) {
            self.awake.insert(client.to_owned(), Instant::now());
        }
    }

    pub fn lie_down(&mut self, client: &str, wake: Time) -> Ticket {
        self.tickets += 1;
        self.awake.remove(client);
        self.asleep.insert((wake, self.tickets), client.to_owned());
        (wake, self.tickets)
    }

    pub fn get_up(&mut self, ticket: Ticket) {
        self.awake.extend(self.asleep.remove(&ticket).map(|client| (client, Instant::now())));
    }

    /// Where the clock may jump to, if nobody is at work.
    pub fn next_wake(&mut self) -> Option<Time> {
        self.forget_the_silent();
        self.asleep.first_key_value().filter(|_| self.awake.is_empty()).map(|((wake, _), _)| *wake)
    }

    fn forget_the_silent(&mut self) {
        self.awake.retain(|_, heard| heard.elapsed() < SILENCE);
    }
}
