//! What the checks have to say.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    /// The size of the new image's OS disk, if the disk is to follow it.
    pub least_disk_gb: Option<u64>,
    /// The room that it lacks is claimed by others, which may be counted twice just now.
    pub(crate) is_contested: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub weight: Weight,
    pub argument: Argument,
    /// The two figures or capabilities that clash, as a sentence.
    pub clash: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// It may well work.
    Doubt,
    /// It would fail now, but the same apply may yet remove the cause.
    Curable,
    /// It cannot work.
    Refusal,
}

/// The part of a request that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Argument {
    Name,
    Location,
    Size,
    Zones,
    Count,
    Surge,
    Priority,
    /// A capacity reservation or a dedicated host.
    Reservation,
    EdgeZone,
    Image,
    Plan,
    Login,
    OsDiskSize,
    OsDiskType,
    Ephemeral,
    DataDisks,
    UltraDisks,
    Controller,
    Interfaces,
    Acceleration,
    Subnet,
    TrustedLaunch,
    HostEncryption,
}

/// Something that was not checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub topic: Topic,
    /// Why its read failed. `None` if there was nothing to read: it is not known yet, or Azure does not say.
    pub failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Size,
    Image,
    Terms,
    Interfaces,
    Quota,
    Addresses,
    Locks,
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Topic::Size => "the size",
            Topic::Image => "the image",
            Topic::Terms => "the marketplace terms",
            Topic::Interfaces => "the network interfaces",
            Topic::Quota => "the quota",
            Topic::Addresses => "the subnet's free addresses",
            Topic::Locks => "locks",
        })
    }
}

impl Finding {
    pub(crate) fn new(weight: Weight, argument: Argument, clash: impl Into<String>, fix: impl Into<String>) -> Self {
        Finding { weight, argument, clash: clash.into(), fix: fix.into() }
    }

    pub fn blocks(&self) -> bool {
        self.weight > Weight::Doubt
    }
}

impl Report {
    pub fn blocks(&self) -> bool {
        self.findings.iter().any(Finding::blocks)
    }

    pub(crate) fn refuses(&self) -> bool {
        self.findings.iter().any(|finding| finding.weight == Weight::Refusal)
    }
}
