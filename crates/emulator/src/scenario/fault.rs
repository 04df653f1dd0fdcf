//! A scenario's `[[fault]]`: which ARM requests it strikes, and its one effect on them.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::matches;

/// One `[[fault]]` of a scenario. Make one with [`Scenario::from_toml`](crate::Scenario::from_toml).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Keys", into = "Keys")]
pub struct Fault {
    keys: Box<Keys>,
    pub(crate) effect: Effect,
    /// How many requests have matched so far.
    seen: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Refuse { status: u16, code: Option<String>, message: Option<String>, retry_after: Option<u32> },
    FailOperation { code: String, message: Option<String> },
    DropRequest,
    DropReply,
    Hang,
    HoldReply,
    TruncateReply,
    GarbleReply,
    StopClock,
    Delay { milliseconds: u32 },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    method: Option<String>,
    path_contains: Option<String>,
    body_contains: Option<String>,
    skip: u32,
    times: Option<NonZeroU32>,
    status: Option<u16>,
    code: Option<String>,
    message: Option<String>,
    retry_after: Option<u32>,
    fail_operation: Option<String>,
    drop_request: bool,
    drop_reply: bool,
    hang: bool,
    hold_reply: bool,
    truncate_reply: bool,
    garble_reply: bool,
    stop_clock: bool,
    delay_ms: Option<u32>,
}

impl Fault {
    /// How many requests it has struck.
    pub(crate) fn struck(&self) -> u32 {
        self.seen.saturating_sub(self.keys.skip).min(self.keys.times.map_or(u32::MAX, NonZeroU32::get))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.keys.times.is_some_and(|times| self.struck() == times.get())
    }

    /// Counts a request if it matches, and says whether this fault strikes it.
    pub(crate) fn strikes(&mut self, method: &str, target: &str, body: &[u8]) -> bool {
        let keys = &self.keys;
        let has_operation = method != "GET" || !matches!(self.effect, Effect::FailOperation { .. });
        let matched = has_operation
            && matches(&keys.method, method)
            && matches(&keys.path_contains, target)
            && matches(&keys.body_contains, &String::from_utf8_lossy(body));
        if !matched {
            return false;
        }
        self.seen = self.seen.saturating_add(1);
        self.seen > keys.skip && keys.times.is_none_or(|times| self.seen - keys.skip <= times.get())
    }
}

impl TryFrom<Keys> for Fault {
    type Error = &'static str;

    fn try_from(keys: Keys) -> Result<Self, Self::Error> {
        let (code, message, retry_after) = (keys.code.clone(), keys.message.clone(), keys.retry_after);
        if keys.status.is_none() && (code.is_some() || retry_after.is_some()) {
            return Err("code and retry_after need a status");
        }
        if keys.status.is_none() && keys.fail_operation.is_none() && message.is_some() {
            return Err("message needs a status or fail_operation");
        }
        if keys.status.is_some_and(|status| !(400..600).contains(&status)) {
            return Err("status must be from 400 to 599");
        }
        if !["GET", "PUT", "PATCH", "POST", "DELETE", "HEAD"].iter().any(|method| matches(&keys.method, method)) {
            return Err("method must be GET, PUT, PATCH, POST, DELETE or HEAD");
        }
        let effects = [
            keys.status.map(|status| Effect::Refuse { status, code, message: message.clone(), retry_after }),
            keys.fail_operation.clone().map(|code| Effect::FailOperation { code, message }),
            keys.drop_request.then_some(Effect::DropRequest),
            keys.drop_reply.then_some(Effect::DropReply),
            keys.hang.then_some(Effect::Hang),
            keys.hold_reply.then_some(Effect::HoldReply),
            keys.truncate_reply.then_some(Effect::TruncateReply),
            keys.garble_reply.then_some(Effect::GarbleReply),
            keys.stop_clock.then_some(Effect::StopClock),
            keys.delay_ms.map(|milliseconds| Effect::Delay { milliseconds }),
        ];
        let mut effects = effects.into_iter().flatten();
        match (effects.next(), effects.next()) {
            (Some(effect), None) => Ok(Self { keys: Box::new(keys), effect, seen: 0 }),
            _ => Err("a fault needs exactly one of status, fail_operation, drop_request, drop_reply, hang, \
                      hold_reply, truncate_reply, garble_reply, stop_clock and delay_ms"),
        }
    }
}

impl From<Fault> for Keys {
    fn from(fault: Fault) -> Self {
        *fault.keys
    }
}
