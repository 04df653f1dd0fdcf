//! The provider in process, on the emulator's `World`, with a stand-in for Terraform's part.

mod fleets;
mod harness;
mod samples;

mod alerts;
mod azures_choices;
mod batches;
mod blame;
mod checks;
mod contract;
mod delivery;
mod estate;
mod every_argument;
mod evidence;
mod extension_resource;
mod faults;
mod flexible;
mod forecast;
mod going_back;
mod guests;
mod holds;
mod hooks;
mod image_notice;
mod in_place;
mod latest;
mod live_sets;
mod metrics;
mod newer_azurerm;
mod odd_replies;
mod os_upgrades;
mod ownership;
mod policies;
mod power;
mod private_data;
mod record;
mod recreating;
mod reference;
mod rehearsing;
mod releases;
mod reports;
mod require_health;
mod resuming;
mod returning;
mod rules;
mod scaling_out;
mod secrets;
mod service_fabric;
mod shared_gate;
mod sliding;
mod soaks;
mod spelling;
mod starting_repairs;
mod stories;
mod surges;
mod suspended_repairs;
mod takeover;
mod unknowns;
mod without_block;

/// Most of these tests' time goes into building and parsing JSON, which is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
