//! The scenario's settings for how long work takes, and for what is not known about Azure.

use std::num::NonZeroUsize;

use serde::{Deserialize, Deserializer, Serialize};

/// At this spread one task in twenty already takes over 25 times its median.
const WIDEST_SPREAD: f64 = 2.0;

/// How many emulated seconds each kind of work takes at the median.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// Makes all work take no time, whatever the other keys say.
    pub instant: bool,
    pub create: u32,
    pub create_windows: u32,
    /// An upgrade that needs neither a restart nor a new OS disk.
    pub upgrade: u32,
    pub reimage: u32,
    /// A restart, start, stop or resize.
    pub restart: u32,
    pub delete: u32,
    /// A write that touches no instance.
    pub write: u32,
    /// Until a guest approves the notice of a new OS disk. Azure waits no longer than 900. It has no spread.
    pub image_approval: u32,
    /// From the end of a minute until Azure Monitor has its metrics. `instant` leaves it as it is.
    pub metric_delay: u32,
    /// The sigma of the log-normal distribution of each instance's times. 0 makes them equal.
    #[serde(deserialize_with = "spread")]
    pub spread: f64,
    /// Chooses which instances are quick and which are slow.
    pub seed: u64,
}

fn spread<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Some(f64::deserialize(deserializer)?).filter(|spread| (0.0..=WIDEST_SPREAD).contains(spread)).ok_or_else(|| {
        serde::de::Error::custom(format!("spread must be a number from 0, for equal times, to {WIDEST_SPREAD}"))
    })
}

impl Default for Timing {
    /// Recorded: creates of 100 s and 210 s, an extension upgrade of 31 s, two reimages in 121 s,
    /// a delete of 21 s and a policy change of 1 s. Linux creates took from 58 to 169 s.
    fn default() -> Self {
        Self {
            instant: false,
            create: 100,
            create_windows: 210,
            upgrade: 30,
            reimage: 60,
            restart: 30,
            delete: 21,
            write: 1,
            image_approval: 900,
            metric_delay: 120,
            spread: 0.47,
            seed: 0,
        }
    }
}

impl Timing {
    pub(crate) fn of(&self, work: impl Fn(&Self) -> u32) -> std::time::Duration {
        crate::clock::seconds(if self.instant { 0 } else { work(self) })
    }
}

/// Choices where Azure's behaviour is not known. A client should work under all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unknowns {
    /// A batch of 25% of 10 instances is 3, not 2.
    pub round_batches_up: bool,
    /// Batches go from the highest zone and instance id down.
    pub newest_first: bool,
    /// Seconds that a batch has to become healthy.
    pub health_wait: u32,
    /// `maxUnhealthyUpgradedInstancePercent` is a share of the whole set, not of those upgraded.
    pub judge_against_whole_set: bool,
    /// The write that starts a rolling upgrade ends only with it.
    pub operation_waits_for_rollout: bool,
    /// A faulted rolling upgrade leaves the set's `provisioningState` as `Failed`.
    pub faulted_rollout_fails_set: bool,
    /// The operation behind a cancelled rolling upgrade ends as `Succeeded`.
    pub cancelled_rollout_succeeds: bool,
    /// `rollbackFailedInstancesOnPolicyBreach` also returns the instances that succeeded.
    pub roll_back_all_upgraded: bool,
    /// A surge keeps unhealthy new instances in place of the old ones.
    pub surge_keeps_unhealthy: bool,
    /// Any write moves stale instances, even one that leaves the VM profile alone.
    pub any_write_rolls: bool,
    /// New custom data or a new password turns `latestModelApplied` false.
    pub custom_data_marks_stale: bool,
    pub user_data_marks_stale: bool,
    /// Going back to an instance's own model turns `latestModelApplied` true again.
    pub revert_marks_current: bool,
    /// A Flex set's own list of members has `latestModelApplied` and `modelDefinitionApplied`.
    pub flex_reports_latest_model: bool,
    /// A list of plain VMs shows as much of each one's instance view and extensions as its own GET.
    pub full_views_in_vm_lists: bool,
    /// Seconds for which reads of instances and of the latest rolling upgrade miss a change.
    pub read_lag: u32,
    /// Seconds after a reimage or a disruptive upgrade for which a view still shows the health from before.
    pub stale_health: u32,
    /// An upgrade sets a Flex member's `VirtualMachineProfileTimeCreated` tag to the time of the new profile.
    pub upgrade_renews_profile_tag: bool,
    /// A new OS disk gives a Flex member the custom data and password of its model.
    pub flex_reimage_brings_custom_data: bool,
    /// A standby pool replaces its VMs when the set's model changes, and hands over none that is stale.
    pub pool_replaces_stale_vms: bool,
    pub flex_upgrade_status: FlexUpgradeStatus,
    /// Automatic OS upgrade can be switched on only while every instance has the model's image.
    pub os_upgrade_needs_one_image: bool,
    pub flex_mode_can_change: bool,
    /// A set can go from a marketplace image to one of its owner's, or back.
    pub image_kind_can_change: bool,
    /// A secret is lost when the object that holds it is sent without it.
    pub wipe_omitted_secrets: bool,
    /// A PUT that carries a VM profile loses the optional parts that it leaves out.
    pub put_removes_omitted: bool,
    /// A PATCH of the VM profile is refused unless it repeats the image, and outside Manual mode the upgrade policy.
    pub partial_patch_refused: bool,
    /// Seconds for which a set that was deleted with instances in it keeps its subnets and pools in use.
    pub nics_linger: u32,
    /// A write ends the set's earlier write as `OperationPreempted`.
    pub later_write_preempts: bool,
    /// A Uniform set takes an action on some instances while an earlier action is still at work, and does not refuse it.
    pub actions_may_overlap: bool,
    /// Every action on instances moves the set's ETag, not only an upgrade on Uniform.
    pub actions_move_etag: bool,
    /// Seconds between an instance that a repair replaces leaving the list and its successor appearing. With 0 the
    /// successor is created as the delete begins.
    pub repair_gap: u32,
    /// After how many futile rounds Azure suspends automatic repairs, if it ever does.
    pub repair_rounds: Option<u32>,
    /// Work that keeps the OS disk cures neither a failed OS provisioning nor a failed extension that is unchanged.
    pub failed_provisioning_stays: bool,
    /// A write of the model takes effect, but ends with the error of an instance whose OS or extension had failed.
    pub write_fails_with_instance_error: bool,
    /// Items in one page of a list.
    pub page_size: NonZeroUsize,
}

/// How a Flex set answers a read of `rollingUpgrades/latest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FlexUpgradeStatus {
    /// As a Uniform set does: 404 if no rolling upgrade ever ran.
    Answered,
    /// With "not allowed" in place of that 404.
    RefusedUntilOneRan,
    /// Always with "not allowed".
    Refused,
}

impl Default for Unknowns {
    fn default() -> Self {
        Self {
            round_batches_up: false,
            newest_first: false,
            health_wait: 300,
            judge_against_whole_set: false,
            operation_waits_for_rollout: true,
            faulted_rollout_fails_set: true,
            cancelled_rollout_succeeds: false,
            roll_back_all_upgraded: false,
            surge_keeps_unhealthy: false,
            any_write_rolls: false,
            custom_data_marks_stale: true,
            user_data_marks_stale: true,
            revert_marks_current: true,
            flex_reports_latest_model: false,
            full_views_in_vm_lists: false,
            read_lag: 5,
            stale_health: 20,
            upgrade_renews_profile_tag: false,
            flex_reimage_brings_custom_data: false,
            pool_replaces_stale_vms: true,
            flex_upgrade_status: FlexUpgradeStatus::RefusedUntilOneRan,
            os_upgrade_needs_one_image: true,
            flex_mode_can_change: true,
            image_kind_can_change: false,
            wipe_omitted_secrets: false,
            put_removes_omitted: false,
            partial_patch_refused: false,
            nics_linger: 0,
            later_write_preempts: false,
            actions_may_overlap: true,
            actions_move_etag: false,
            repair_gap: 224,
            repair_rounds: None,
            failed_provisioning_stays: true,
            write_fails_with_instance_error: true,
            page_size: const { NonZeroUsize::new(200).unwrap() },
        }
    }
}
