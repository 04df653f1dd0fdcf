//! The members of ARM's JSON that scale sets, VMs and other types have in common.

pub(crate) mod identity;
pub(crate) mod profile;
pub(crate) mod status;
