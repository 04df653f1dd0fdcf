//! The kinds of scale set, and the systems that they run.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetKind {
    Flex,
    Uniform(Os),
    Legacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Os {
    Linux,
    Windows,
}

impl SetKind {
    pub(crate) fn os_upgrades_path(self) -> &'static str {
        if self == SetKind::Legacy { "automatic_os_upgrade" } else { crate::blocks::upgrade_policy::OS_UPGRADES }
    }

    pub fn mode_path(self) -> &'static str {
        if self == SetKind::Legacy { "upgrade_policy_mode" } else { "upgrade_mode" }
    }

    pub fn capacity_path(self) -> &'static str {
        if self == SetKind::Legacy { "sku.capacity" } else { "instances" }
    }
}
