//! The private data that Terraform keeps beside a resource's state. azurerm demands that it be a JSON object.

mod format_1;
mod format_2;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use vmss_model::policies::Ceiling;
use vmss_model::{Autoscaler, History, Ignored, Memory, Newest, PENDING, Provenance, Resource, Value};
use vmss_preflight::Change;
use vmss_rollout::{Forecast, Ledger, Policy};

use crate::emergency::Emergency;

const FORMAT: u64 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Private {
    pub(crate) memory: Memory,
    /// Of the instances of a scale set, or of an extension's set.
    pub(crate) history: History,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) leftover: Option<Leftover>,
    /// Set by the refresh, and taken by the apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) emergency: Option<Emergency>,
    /// Set by the plan, and taken by the apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) intent: Option<Intent>,
    /// azurerm's own keys.
    #[serde(skip)]
    foreign: Map<String, Json>,
}

/// How it is stored. Reading takes several passes with different types of `Ours`, because the format decides the rest.
#[derive(Default, Serialize, Deserialize)]
struct Whole<Foreign, Ours> {
    #[serde(flatten)]
    foreign: Foreign,
    vmss: Ours,
}

#[derive(Serialize)]
struct Numbered<'a> {
    format: u64,
    #[serde(flatten)]
    private: &'a Private,
}

#[derive(Deserialize)]
struct Format {
    format: u64,
}

fn ours<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_slice::<Whole<IgnoredAny, T>>(bytes).ok().map(|whole| whole.vmss)
}

/// What a failed apply left of the resource itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Leftover {
    /// A VM that we deallocated, and could not start again.
    Stopped,
    /// An extension that its set no longer has. It stays in state while instances do.
    HalfRemoved,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Intent {
    pub purpose: Purpose,
    /// What memory should hold once the plan is applied.
    pub provenance: Provenance,
    pub ignored: Ignored,
    pub ceiling: Ceiling,
    /// The policy in force, where the plan had to show it as unknown.
    pub policy: Json,
    pub autoscaler: Autoscaler,
    pub newest: Newest,
    /// How long the block's alert rules can take to fire.
    pub alert_lag: std::time::Duration,
    /// At apply the configuration no longer has what a policy gave it.
    pub declines_surge: bool,
    /// For an extension resource, the `rollout` block that its set has once the set's own change is applied.
    pub block_of_set: Option<Policy>,
    pub emergency: Option<String>,
    pub is_known_to_return: bool,
    /// The ids of the sets that it waits for.
    pub predecessors: Vec<String>,
    /// The forecast that the plan showed.
    pub promise: Option<Forecast>,
    /// What to ask Azure about again before the first write.
    pub change: Option<Box<Change>>,
    pub resumption: Option<Box<Resumption>>,
}

/// The update that a create amounts to when it goes on with a killed one. Only a rehearsal reads it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    pub prior: Json,
    pub planned: Json,
    pub private: Private,
}

/// The delete of a replacement is handed the plan of its create, which is the only way to tell it from a destroy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Create,
    /// `max_disruption` forbids it to take another set's place.
    CreateWithoutReplacing,
    #[default]
    Update,
    Delete,
}

impl Intent {
    /// As `GROUP/NAME`.
    pub fn labels_of_predecessors(&self) -> Vec<String> {
        let ids = self.predecessors.iter().filter_map(|id| vmss_arm::ResourceId::parse(id).ok());
        ids.map(|id| vmss_fleet::release::label_of(&id)).collect()
    }
}

impl Private {
    /// `state` is the one that the bytes were stored beside.
    pub fn open(bytes: &[u8], resource: &Resource, state: &Value) -> Result<Private, String> {
        // Terraform's old SDK writes nothing, or `null`, where it has nothing to keep.
        let Whole::<Map<String, Json>, Option<IgnoredAny>> { foreign, vmss } =
            serde_json::from_slice(bytes).unwrap_or_default();
        if vmss.is_none() {
            return Ok(Private { foreign, ..Private::default() });
        }
        let opened = match ours(bytes).map(|Format { format }| format) {
            Some(1) => {
                ours(bytes).and_then(|ours| format_1::to_format_2(&ours, resource, state)).and_then(format_2::migrate)
            }
            Some(2) => ours(bytes).and_then(format_2::migrate),
            Some(FORMAT) => ours(bytes),
            Some(later) if later > FORMAT => {
                return Err(
                    "A newer vmss provider wrote this resource's state. Install that version or a later one.".into()
                );
            }
            _ => None,
        };
        let damaged =
            "This resource's private data is damaged. Remove it from state with `terraform state rm` and import it.";
        Ok(Private { foreign, ..opened.ok_or(damaged)? })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let vmss = Numbered { format: FORMAT, private: self };
        serde_json::to_vec(&Whole { foreign: &self.foreign, vmss }).unwrap_or_default()
    }

    /// What is known of the resource itself, and nothing of any instance.
    pub fn knowing(memory: Memory) -> Private {
        Private { memory, ..Private::default() }
    }

    /// A plan's private data as the refresh before it would have left it, with `ledger` in place of its own.
    pub fn before_plan(&self, ledger: Ledger) -> Private {
        let mut private = Private { intent: None, ..self.clone() };
        private.history.ledger = ledger;
        private
    }

    /// The reason in `VMSS_EMERGENCY`, if the last refresh was made with one.
    pub fn emergency(&self) -> Option<&str> {
        self.emergency.as_ref()?.reason()
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// The forecast that a plan holds its apply to.
    pub fn promise(&self) -> Option<&Forecast> {
        self.intent.as_ref()?.promise.as_ref()
    }

    pub fn resumption(&self) -> Option<&Resumption> {
        self.intent.as_ref()?.resumption.as_deref()
    }

    /// What `latest` stood for when it was planned.
    pub fn newest(&self) -> Newest {
        self.intent.as_ref().map(|intent| intent.newest.clone()).unwrap_or_default()
    }

    /// The sets that a plan has its set wait for, as `GROUP/NAME`.
    pub fn predecessors(&self) -> Vec<String> {
        self.intent.as_ref().map(Intent::labels_of_predecessors).unwrap_or_default()
    }

    /// Whether the configuration of a plan says `surge_percent = 0`, where its planned value cannot tell.
    pub fn declines_surge(&self) -> bool {
        self.intent.as_ref().is_some_and(|intent| intent.declines_surge)
    }

    /// The set's block that the plan of an extension resource went by.
    pub fn block_of_set(&self) -> Option<Policy> {
        self.intent.as_ref()?.block_of_set
    }

    /// Our key outlives a spell under azurerm, but our attributes do not: without them it describes the past.
    /// So does what Terraform hands on from a resource to the plan of its replacement.
    pub(crate) fn trusted_for(self, resource: &Resource, state: &Value) -> Private {
        let interrupted = resource.block.field(PENDING).is_some() && state.get(PENDING).is_null();
        if !state.is_null() && (!interrupted || self.memory.provenance == Provenance::Imported) {
            return Private { intent: None, ..self };
        }
        Private { foreign: self.foreign, ..Private::default() }
    }
}
