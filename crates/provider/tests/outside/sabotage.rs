//! Ways to make the provider break a rule without touching it: it is given another block than the story's, or is lied to.

use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value as Json, json};

use crate::chronicle::Chronicle;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    TakesMoreCanaries,
    SkipsTheSoak,
    /// Every instance is shown as healthy.
    BlindsTheGate,
    /// Every instance is shown as ill before the first write.
    ExcusesEveryone,
    /// An ill instance is shown as starting, so that its deletion looks like a scale-in.
    ForgetsTheReaped,
    /// Once the change has proof, the provider's clock runs far ahead of Azure's.
    HurriesTheLastSoak,
    Halts,
    IgnoresTheBudget,
    SkipsTheDrain,
    /// An upgrade also wipes the disk.
    ExceedsTheForecast,
    /// Every instance is shown as ill after the first write.
    BlamesTheChange,
    /// A delete of instances does something harmless in its place.
    KeepsTheSurge,
}

impl Sabotage {
    /// What is laid over the story's block.
    pub fn block(self) -> Json {
        match self {
            Self::TakesMoreCanaries => json!({ "canary_instances": 3, "surge_percent": 0 }),
            Self::SkipsTheSoak => json!({ "soak": "PT0S" }),
            Self::Halts => json!({ "on_failure": "Halt" }),
            Self::IgnoresTheBudget => json!({ "batch_percent": 100, "max_unhealthy_percent": 100 }),
            Self::SkipsTheDrain => json!({ "before_instance": null }),
            _ => json!({}),
        }
    }

    pub fn time_in_azure(self, passed: Duration, chronicle: &Chronicle) -> Duration {
        let is_idle = chronicle.present().all(|(_, life)| life.serving_since.is_some());
        if self == Self::HurriesTheLastSoak && chronicle.proven_at.is_some() && is_idle { passed / 4 } else { passed }
    }

    pub fn bend_request(self, request: &mut http::Request<Bytes>) {
        let (from, to) = match self {
            Self::ExceedsTheForecast => ("/manualupgrade?", "/reimage?"),
            Self::KeepsTheSurge => ("/delete?", "/start?"),
            _ => return,
        };
        *request.uri_mut() = request.uri().to_string().replace(from, to).parse().unwrap();
    }

    pub fn bend_reply(self, body: &mut Bytes, chronicle: &Chronicle) {
        let is_written = chronicle.new_model.is_some();
        let (from, to) = match self {
            Self::BlindsTheGate => ("HealthState/unhealthy", "HealthState/healthy"),
            Self::ForgetsTheReaped => ("HealthState/unhealthy", "HealthState/initializing"),
            Self::ExcusesEveryone if !is_written => ("HealthState/healthy", "HealthState/unhealthy"),
            Self::BlamesTheChange if is_written => ("HealthState/healthy", "HealthState/unhealthy"),
            _ => return,
        };
        *body = String::from_utf8_lossy(body).replace(from, to).into();
    }
}
