//! Every write of one apply to a scale set or to an extension of one, and those of its rollback.

use serde_json::Value as Json;
use vmss_compute::extensions;
use vmss_rollout::Direction;

use super::{Edit, Update, Verb};
use crate::json;
use crate::path::Path;
use crate::value::Value;

pub struct Requests<'a> {
    /// The extension that the resource is, if it is one.
    pub(crate) extension: Option<String>,
    pub(crate) planned: &'a Value,
    /// What Azure takes only while the instances are deallocated. It goes first.
    pub(crate) while_stopped: Option<Update<'a>>,
    pub(crate) forward: Writing<'a>,
    pub(crate) back: Option<Writing<'a>>,
    /// From Manual mode to the configured one.
    pub(crate) handing_back: Option<Update<'a>>,
}

pub(crate) enum Writing<'a> {
    Update(Box<Update<'a>>),
    /// Only an extension resource is created or deleted by a rollout.
    Create {
        body: Json,
        state: Value,
    },
    Delete,
}

impl Requests<'_> {
    /// The write for one stage, given the set as it is now; `None` if Azure has it already.
    pub fn request(&self, direction: Direction, stage: usize, set: &Json) -> Result<Option<Edit>, String> {
        let (writing, stage) = match (direction, &self.while_stopped, &self.back) {
            (Direction::Forward, Some(first), _) if stage < first.stages() => return first.request(stage, set),
            (Direction::Forward, ..) => (&self.forward, stage - self.stopped_stages()),
            (Direction::Back, _, Some(back)) => (back, stage),
            (Direction::Back, _, None) => return Ok(None),
        };
        let Some(name) = &self.extension else { return writing.request(stage, set) };
        let own = extensions(set).iter().find(|each| json::text(each, "name").eq_ignore_ascii_case(name));
        let edit = writing.request(stage, own.unwrap_or(&Json::Null))?;
        Ok(edit.map(|edit| Edit { extension: Some(name.clone()), ..edit }))
    }

    /// The write that takes the set from Manual mode to the configured one, if the resource configures another.
    pub fn hand_back(&self, set: &Json) -> Result<Option<Edit>, String> {
        let Some(update) = &self.handing_back else { return Ok(None) };
        (0..update.stages()).find_map(|stage| update.request(stage, set).transpose()).transpose()
    }

    /// What state should take its secrets from once Azure has the first `accepted` writes, and whether those are
    /// all of them. `None` if state must stay as it was.
    pub fn accepted_state(&self, accepted: usize, set: &Json) -> Option<(Value, bool)> {
        let (accepted, all) = (accepted.checked_sub(self.stopped_stages())?, self.forward.stages());
        match accepted {
            _ if accepted >= all => Some((self.planned.clone(), true)),
            0 => None,
            _ => Some((self.forward.state_after(accepted, set), false)),
        }
    }

    /// The same, once Azure has taken the rollback.
    pub fn restored_state(&self) -> Option<Value> {
        self.back.as_ref().map(|back| back.state_after(back.stages(), &Json::Null))
    }

    /// The changes that the resource's JSON does not show.
    pub fn unapplied(&self, live: &Json) -> Vec<Path> {
        let forward = if let Writing::Update(update) = &self.forward { Some(&**update) } else { None };
        self.while_stopped.iter().chain(forward).flat_map(|update| update.unapplied(live)).collect()
    }

    pub(crate) fn stopped_stages(&self) -> usize {
        self.while_stopped.as_ref().map_or(0, Update::stages)
    }
}

impl Writing<'_> {
    pub fn stages(&self) -> usize {
        match self {
            Self::Update(update) => update.stages(),
            Self::Create { .. } | Self::Delete => 1,
        }
    }

    /// `live` is the JSON of the resource itself.
    fn request(&self, stage: usize, live: &Json) -> Result<Option<Edit>, String> {
        let edit = |verb, body| Edit { verb, extension: None, body };
        match self {
            Self::Update(_) if live.is_null() => Err("The extension no longer exists. Plan again.".to_owned()),
            Self::Update(update) => update.request(stage, live),
            Self::Create { body, .. } => Ok(Some(edit(Verb::Put, body.clone()))),
            Self::Delete => Ok((!live.is_null()).then(|| edit(Verb::Delete, Json::Null))),
        }
    }

    fn state_after(&self, accepted: usize, set: &Json) -> Value {
        match self {
            Self::Update(update) => update.accepted_state(accepted, set),
            Self::Create { state, .. } => state.clone(),
            Self::Delete => Value::Null,
        }
    }
}
