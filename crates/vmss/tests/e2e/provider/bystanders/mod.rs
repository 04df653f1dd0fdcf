//! The gate holds while others act on the set too, and while Azure is slow, uneven or stubborn.
//!
//! Each story is played on a Flexible and a Uniform set in one apply, and is judged by what the emulator knows and by
//! what the apply prints.

mod autoscalers;
mod failed_operations;
mod health_sources;
#[cfg(unix)]
mod hooks;
mod late_failures;
mod repairs;
mod slow_instances;
mod story;
