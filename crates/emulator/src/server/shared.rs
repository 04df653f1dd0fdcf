//! The world behind a lock, with real time fed into its clock and its changes saved to disk.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::sleepers::{Sleepers, Ticket};
use crate::clock::Time;
use crate::error::Error;
use crate::message::{Request, Response};
use crate::persist::Disk;
use crate::world::World;

/// How often real time is fed to the clock while no request comes.
pub(super) const TICK: Duration = Duration::from_millis(25);

pub(super) struct Shared {
    state: Mutex<State>,
    changed: Notify,
    /// Where both are locked, this one is second.
    sleepers: Mutex<Sleepers>,
}

/// Ends a client's sleep also if its connection closes first.
struct Asleep<'a>(&'a Shared, Ticket);

impl Drop for Asleep<'_> {
    fn drop(&mut self) {
        self.0.sleepers().get_up(self.1);
    }
}

struct State {
    world: World,
    disk: Option<Disk>,
    /// Why the disk failed. After that, memory is ahead of it and nothing more is acknowledged.
    broken: Option<String>,
    ticked: Instant,
    /// Emulated time that is owed, but is less than the clock's millisecond.
    owed: Duration,
}

impl Shared {
    pub fn new(world: World, disk: Option<Disk>) -> Self {
        let state = State { world, disk, broken: None, ticked: Instant::now(), owed: Duration::ZERO };
        Self { state: Mutex::new(state), changed: Notify::new(), sleepers: Mutex::default() }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        self.run(work).0
    }

    pub fn handle(&self, request: Request) -> Response {
        match self.run(|world| world.handle(request)) {
            (response, None) => response,
            (_, Some(cause)) => {
                let message =
                    format!("The vmss emulator cannot write its state directory: {cause}. Fix that and restart it.");
                Error::new(500, "InternalServerError", message).into()
            }
        }
    }

    /// Waits until `condition` holds. It is tried after every event and every tick.
    pub async fn until(&self, mut condition: impl FnMut(&mut World) -> bool) {
        loop {
            let changed = self.changed.notified();
            if self.with(&mut condition) {
                return;
            }
            tokio::time::timeout(TICK, changed).await.ok();
        }
    }

    pub fn sleepers(&self) -> MutexGuard<'_, Sleepers> {
        self.sleepers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until the clock is at `wake`. Whichever sleeper finds all asleep makes the jump, be it to another's wake.
    pub async fn sleep_beside_others(&self, client: &str, wake: Time) {
        let _asleep = Asleep(self, self.sleepers().lie_down(client, wake));
        self.until(|world| {
            let next = self.sleepers().next_wake();
            if let Some(next) = next.filter(|next| world.jumps() && *next > world.now) {
                world.advance_to(next);
                self.changed.notify_waiters();
            }
            world.now >= wake && !world.stopped
        })
        .await;
    }

    /// Lets go of the state directory.
    pub fn close(&self) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).disk = None;
    }

    fn run<T>(&self, work: impl FnOnce(&mut World) -> T) -> (T, Option<String>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let last_event = state.world.last_event();
        state.tick();
        let result = work(&mut state.world);
        let State { world, disk, broken, .. } = &mut *state;
        if let Some(Err(error)) = disk.as_ref().filter(|_| broken.is_none()).map(|disk| disk.save(world)) {
            *broken = Some(error.to_string());
        }
        if world.last_event() != last_event {
            self.changed.notify_waiters();
        }
        (result, broken.clone())
    }
}

impl State {
    fn tick(&mut self) {
        // Bounded, so that waking from a suspend does not have days of timers to work through.
        let elapsed = self.ticked.elapsed().min(Duration::from_secs(5));
        self.ticked = Instant::now();
        let passed = self.owed + elapsed.mul_f64(self.world.scenario.pace.rate());
        self.owed = Duration::from_nanos((passed.subsec_nanos() % 1_000_000).into());
        self.world.advance(passed);
    }
}
