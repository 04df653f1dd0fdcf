//! The kinds of fault, and how one is made to strike a provider's nth request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use vmss_arm::CancellationToken;
use vmss_emulator::Scenario;

use crate::harness::Lab;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Throttled,
    ServerError,
    Unavailable,
    DroppedBefore,
    DroppedAfter,
    /// Left unanswered until the client gives up, while Azure goes on for two minutes.
    HungBefore,
    HungAfter,
    Truncated,
    NotJson,
    ExpiredToken,
    PreconditionFailed,
    FailedOperation,
    /// Ctrl-C as the request leaves.
    Cancelled,
    /// A 404 that is about something else than the resource.
    ForeignNotFound,
    /// Carried out but unanswered, and everything after it is refused.
    LockedOut,
    /// Carried out. Nothing after it reaches Azure, and the apply's answer never reaches Terraform.
    Killed,
}

pub const FAULTS: [Fault; 16] = {
    use Fault::*;
    [
        Throttled,
        ServerError,
        Unavailable,
        DroppedBefore,
        DroppedAfter,
        HungBefore,
        HungAfter,
        Truncated,
        NotJson,
        ExpiredToken,
        PreconditionFailed,
        FailedOperation,
        Cancelled,
        ForeignNotFound,
        LockedOut,
        Killed,
    ]
};

impl Fault {
    /// Asking again is enough to get past it.
    pub fn is_passing(self) -> bool {
        use Fault::*;
        !matches!(self, PreconditionFailed | FailedOperation | Cancelled | ForeignNotFound | LockedOut | Killed)
    }

    fn scenario(self) -> String {
        let effect = match self {
            Fault::Throttled => "status = 429\nretry_after = 17",
            Fault::ServerError => "status = 500",
            Fault::Unavailable => "status = 503",
            Fault::DroppedBefore | Fault::HungBefore => "drop_request = true",
            Fault::DroppedAfter | Fault::HungAfter => "drop_reply = true",
            Fault::Truncated => "truncate_reply = true",
            Fault::NotJson => "garble_reply = true",
            Fault::ExpiredToken => "status = 401",
            Fault::PreconditionFailed => "status = 412",
            Fault::FailedOperation => "fail_operation = \"InternalExecutionError\"",
            Fault::Cancelled => return String::new(),
            Fault::ForeignNotFound => "status = 404\ncode = \"SubscriptionNotFound\"",
            Fault::LockedOut | Fault::Killed => "drop_reply = true\n[[fault]]\nstatus = 403",
        };
        format!("[[fault]]\ntimes = 1\n{effect}")
    }
}

/// Gives the lab a new provider, as each Terraform command has, with the fault waiting for its request `at`.
/// The flag is raised when it strikes.
pub fn arm(lab: &mut Lab, scenario: &str, strike: Option<(usize, Fault)>) -> Arc<AtomicBool> {
    let (cancel, struck) = (CancellationToken::new(), Arc::new(AtomicBool::new(false)));
    lab.reconfigure(json!({ "features": {} }), cancel.clone());
    lab.scenario(scenario);
    lab.take_requests();
    let hangs = matches!(strike, Some((_, Fault::HungBefore | Fault::HungAfter)));
    lab.wire.hangs.store(hangs, Ordering::Relaxed);
    let (scenario, flag, mut count) = (scenario.to_owned(), struck.clone(), 0);
    lab.meddle(move |world, _| {
        match strike {
            Some((at, fault)) if count == at => {
                let toml = format!("allow_dangling_references = true\n{scenario}\n{}", fault.scenario());
                world.set_scenario(Scenario::from_toml(&toml).unwrap());
                flag.store(true, Ordering::Relaxed);
                if matches!(fault, Fault::Cancelled | Fault::Killed) {
                    cancel.cancel();
                }
            }
            Some((at, _)) if hangs && count == at + 1 => world.advance(Duration::from_secs(120)),
            _ => {}
        }
        count += 1;
    });
    struck
}
