//! What Terraform asks of a resource. Every response carries the state to save, also when it is an error.

mod checks;
mod create;
mod delete;
mod extension;
mod foresight;
mod import;
pub(crate) mod machine;
mod plan;
mod power;
mod read;
mod rollout;
mod update;
mod write;

use vmss_model::{Diagnostic, Path, Resource, Value};

use crate::private::Intent;
use crate::{Private, Provider};

/// A resource as Terraform holds it. The state is null if it does not exist.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub state: Value,
    pub private: Private,
}

#[derive(Debug, Default)]
pub struct Response {
    pub stored: Stored,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Default)]
pub struct Planned {
    pub stored: Stored,
    pub replace: Vec<Path>,
    pub diagnostics: Vec<Diagnostic>,
}

/// A create, update or delete of one resource, as its plan and its apply both see it.
#[derive(Clone)]
struct Transition<'a> {
    resource: &'a Resource,
    prior: Stored,
    planned: Value,
    /// Only write-only values come from it, because at apply Terraform has not put `ignore_changes` into it.
    config: &'a Value,
    intent: Intent,
}

impl Response {
    fn unchanged(stored: Stored, error: Diagnostic) -> Response {
        Response { stored, diagnostics: vec![error] }
    }
}

impl Provider {
    /// `planned` is what [`Provider::plan`] gave.
    pub async fn apply(&self, resource: &Resource, prior: Value, planned: Stored, config: &Value) -> Response {
        let Stored { state, mut private } = planned;
        let mut planned = state.into_known();
        resource.reveal(&mut planned, &prior, config);
        let intent = private.intent.take().unwrap_or_default();
        let transition = Transition { resource, prior: Stored { state: prior, private }, planned, config, intent };
        let applied = match (transition.prior.state.is_null(), transition.planned.is_null()) {
            (true, true) => Ok(Response::default()),
            (true, false) => self.create(&transition).await,
            (false, true) => self.delete(&transition).await,
            (false, false) => self.update(&transition).await,
        };
        applied.unwrap_or_else(|error| Response::unchanged(transition.prior, error))
    }
}
