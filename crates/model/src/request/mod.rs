//! The requests that create and change a resource. Nobody writes an update by hand: it is the difference
//! between two encodings, laid over what Azure holds.

mod merge;
mod patch;
mod requests;
mod stages;
mod update;

use serde_json::Value as Json;

pub use requests::Requests;
pub(crate) use requests::Writing;
pub use update::Update;

use crate::resource::Resource;
use crate::value::Value;
use crate::walk::secrets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Put,
    Patch,
    Delete,
}

/// One write of an update.
#[derive(Clone, Debug)]
pub struct Edit {
    pub verb: Verb,
    /// Addressed to this extension of the scale set, not to the resource itself.
    pub extension: Option<String>,
    pub body: Json,
}

impl Resource {
    /// The body of the PUT that creates it. Only write-only values come from `config`.
    pub fn create_body(&self, planned: &Value, config: &Value) -> Json {
        let (_, complete) = secrets::with_write_only(&self.block, &Value::Null, planned, config);
        self.encode(&complete, &Value::Null)
    }
}
