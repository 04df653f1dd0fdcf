//! Bringing instances where the goal wants them.
//!
//! `admission` and `queue` choose who is next, and `roll` takes each batch through the gate. Once a change has proof,
//! `slide` fills each place in a batch as it comes free. Where new instances replace the old, `succession` chooses and
//! `recreation` acts. Every instance has a `Move`, and every order to Azure goes through `request`.

mod admission;
mod azures_upgrade;
mod deletion;
mod hooks;
mod idle;
mod one;
mod queue;
mod recreation;
mod request;
mod roll;
mod set_write;
mod slide;
mod succession;
mod surge;
mod survey;
mod window;
mod work;

pub(crate) use deletion::delete;
pub use hooks::describe_hook_failures;
pub(crate) use hooks::{drain, give_back};
pub(crate) use idle::{Covers, OnUpgrade, await_idle};
pub(crate) use one::{Moves, Trouble, Way};
pub(crate) use queue::Queue;
pub(crate) use recreation::{Progress as Recreating, refill};
pub(crate) use roll::roll;
pub(crate) use set_write::{write_set, write_set_with};
pub(crate) use succession::{Succession, Turn};
pub(crate) use surge::{build_extras, grow};
pub(crate) use survey::Survey;
