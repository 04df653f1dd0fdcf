//! Observes a scale set's instances and carries out rollout steps. It knows no Terraform, and holds no policy:
//! `vmss_rollout` decides.
//!
//! - Refresh, plan and data sources: [`model_of`] reduces a set's JSON, [`observe`] looks at its instances, and
//!   [`take_census`] shows such a look to the ledger.
//! - Update: [`update`] drives the [`Writer`]'s requests and the rollout that follows. It also judges a new set.
//! - Before an update that is part of a release: [`release::take_turn`].
//! - Delete, and writes made elsewhere: [`cancel_upgrade`], [`wait_until_idle`], [`latest_upgrade`].
//! - Terraform actions: [`act`].

mod actions;
mod autoscale;
mod checks;
mod evidence;
mod execute;
mod flexible;
mod health_source;
mod hooks;
mod last_look;
mod likeness;
pub mod markup;
mod member;
mod observe;
mod orders;
mod parse;
mod progress;
mod quoting;
mod recording;
pub mod release;
mod repairs;
mod report;
pub mod tag;
mod waits;
mod wishes;

pub use actions::{InstanceAction, act};
pub use autoscale::AutoscaleSettings;
pub use checks::{AlertLists, Names, Unreadable, alert_lag, read_metric, span_of_query};
pub use execute::update;
pub use health_source::{delays as health_delays, exists as has_health_source};
pub use hooks::Hooks;
pub use likeness::model_of;
pub use member::{NETWORK_API, SET_NETWORK_API, interfaces, interfaces_of};
pub use observe::{complete_census, latest_upgrade, observe, read_set, take_census};
pub use orders::{NoWrites, Write, Writer};
pub use parse::{has_failed, mode as mode_of};
pub use progress::{PROGRESS_FILE, Report, Wave};
pub use repairs::are_repairs_suspended;
pub use report::{REPORT_DIR, Reporter};
pub use vmss_compute::{API_VERSION, SCALE_SET};
pub use waits::{cancel_upgrade, drain_all, is_preempted, is_upgrade_in_progress, wait_until_idle};

/// What a rollout needs besides Azure's scale set and the machine's decisions.
#[derive(Default)]
pub struct Surroundings {
    pub hooks: Hooks,
    /// Hidden wherever others' words are quoted.
    pub secrets: vmss_arm::Secrets,
    pub progress_file: Option<std::path::PathBuf>,
    pub saves_serial_logs: bool,
    pub alert_lists: AlertLists,
    pub report: Option<Reporter>,
    /// The set's place among the others of its release.
    pub seat: Option<release::Seat>,
    pub wave: Wave,
}

/// How messages name the set with this id.
pub fn name_of(set: &vmss_arm::ResourceId) -> vmss_rollout::SetName {
    vmss_rollout::SetName::new(set.name(), set.resource_group())
}
