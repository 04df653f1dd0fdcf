//! The provider in process, on the emulator's `World`, with a stand-in for Terraform's part.

mod fleets;
mod harness;
mod samples;

mod azures_choices;
mod batches;
mod blame;
mod contract;
mod delivery;
mod every_argument;
mod extension_resource;
mod faults;
mod flexible;
mod forecast;
mod going_back;
mod in_place;
mod odd_replies;
mod os_upgrades;
mod ownership;
mod power;
mod private_data;
mod reference;
mod resuming;
mod rules;
mod scaling_out;
mod secrets;
mod spelling;
mod stories;
mod unknowns;
mod without_block;
