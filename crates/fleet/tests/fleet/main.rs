//! Reading a set's instances and acting on them, against the emulator's `World`. The provider's tests drive the
//! rollout loop, since they have real goals to give it.

mod actions;
mod bench;
mod canned;
mod observing;
