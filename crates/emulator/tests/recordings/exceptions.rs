//! Where the emulator knowingly differs from a recording, and why. An unused entry fails the test.

use jiff::Timestamp;

pub struct Exception {
    /// A leading `+` marks something that the emulator returns and Azure did not.
    pub path: &'static str,
    scope: Scope,
    pub evidence: &'static str,
}

enum Scope {
    /// The recordings whose names begin so.
    Named(&'static str),
    /// The recordings made before this month, given as `2024-08`.
    Before(&'static str),
}

impl Exception {
    pub fn covers(&self, name: &str, date: Option<Timestamp>) -> bool {
        match self.scope {
            Scope::Named(beginning) => name.starts_with(beginning),
            Scope::Before(month) => date.is_some_and(|date| date.to_string().as_str() < month),
        }
    }
}

const fn except(path: &'static str, files: &'static str, evidence: &'static str) -> Exception {
    Exception { path, scope: Scope::Named(files), evidence }
}

/// Something that Azure has returned since, and did not yet when the older recordings were made.
const fn since(month: &'static str, path: &'static str) -> Exception {
    Exception { path, scope: Scope::Before(month), evidence: "only later recordings have it" }
}

const COMES_AND_GOES: &str =
    "Azure adds it as false in some recordings, old and new, and not in those of 2022 and 2024";
const NO_WAIT_IN_2017: &str = "2017 traffic has no Retry-After; every create and delete from 2019 on has one";
const FROM_THE_GUEST: &str = "reported by the guest's own agent, and the emulator runs no guest";
const FOLLOWS_THE_ID: &str = "follows from the instance id, and which ids survive overprovisioning is chance";
const SPARES: &str = "read while overprovisioning's spare VMs still existed: four entries for a capacity of two";
const NAT_POOL_RULES: &str = "Azure adds a NAT rule for each instance of a NAT pool, which is not modelled";
const OUT_OF_ORDER: &str = "its Date is after the manualupgrade that follows it in the file";
const STILL_UPDATING: &str =
    "one VM was still installing its extension after the create had succeeded; the other recordings' were not";
const SHORTENED: &str = "Azure shortened a disk name that would have been too long";
const EARLIER_WRITES: &str = "an instance's ETag counts what was done to it before the recording began";
const UNEXPLAINED_WORK: &str = "a PUT that changed only the policy was charged for one VM, ran for 181 s and moved the \
                                ETag by five; the recording does not show what Azure did";
const WINDOWS_IN_2022: &str = "Uniform Windows sets had this in 2022, and lack it in the recordings of 2024 and later";
const PROBE: &str = "uniform-probe-vm-health";
const OS_UPGRADE: &str = "uniform-rolling-enable-os-upgrade";
const DISK_1: &str = "Azure names an OS disk `disk1` here and `OsDisk_1` in the other recording of Flex members";
const ZONAL: &str = "uniform-linux-zonal-with-network";
const POWER: &str = "uniform-linux-power-and-scale";

pub const EXCEPTIONS: &[Exception] = &[
    except("+header retry-after", "errors-async-failure-on-create", NO_WAIT_IN_2017),
    except("+header retry-after", "uniform-windows-lifecycle", NO_WAIT_IN_2017),
    except(
        "properties.upgradePolicy.automaticOSUpgrade",
        "errors-async",
        "a 2017 member, absent from the 2024-11-01 spec",
    ),
    except(
        "properties.virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].properties.enableAcceleratedNetworking",
        "",
        COMES_AND_GOES,
    ),
    except(
        "properties.networkProfileConfiguration.networkInterfaceConfigurations[].properties.enableAcceleratedNetworking",
        "uniform-linux",
        COMES_AND_GOES,
    ),
    except(
        "properties.storageProfile.imageReference.version",
        "uniform-linux",
        "the spec now keeps `latest` here and has the number in exactVersion",
    ),
    except(
        "properties.storageProfile.dataDisks",
        "uniform-linux-data-disks",
        "the answer to a detach still lists the disk; the next read agrees",
    ),
    except("osName", "uniform", FROM_THE_GUEST),
    except("osVersion", "uniform", FROM_THE_GUEST),
    except("vmAgent.vmAgentVersion", "uniform", FROM_THE_GUEST),
    except("vmAgent.statuses[].message", "uniform", FROM_THE_GUEST),
    except("platformFaultDomain", "uniform-linux-manual-upgrade", FOLLOWS_THE_ID),
    except("platformUpdateDomain", "uniform-linux-manual-upgrade", FOLLOWS_THE_ID),
    except("properties.storageProfile.osDisk.vhd.uri", "uniform-linux", FOLLOWS_THE_ID),
    except("properties.backendAddressPools[].properties.backendIPConfigurations", ZONAL, SPARES),
    except("properties.subnets[].properties.ipConfigurations", ZONAL, SPARES),
    except("properties.inboundNatRules", ZONAL, NAT_POOL_RULES),
    except("properties.frontendIPConfigurations[].properties.inboundNatRules", ZONAL, NAT_POOL_RULES),
    except("properties.ipAddress", ZONAL, "the emulator hands out addresses that route nowhere"),
    except("extensions", "uniform-windows-lifecycle", OUT_OF_ORDER),
    except("vmAgent.extensionHandlers", "uniform-windows-lifecycle", OUT_OF_ORDER),
    except("properties.provisioningState", POWER, STILL_UPDATING),
    except("resources[].properties.provisioningState", POWER, STILL_UPDATING),
    except("properties.storageProfile.osDisk.name", POWER, SHORTENED),
    except("properties.storageProfile.osDisk.managedDisk.id", POWER, SHORTENED),
    except("properties.instanceView.osName", "flex-attached", FROM_THE_GUEST),
    except("properties.instanceView.osVersion", "flex-attached", FROM_THE_GUEST),
    except("properties.instanceView.vmAgent.vmAgentVersion", "flex-attached", FROM_THE_GUEST),
    except("extensions[].statuses[].message", PROBE, FROM_THE_GUEST),
    except("+extensions[].statuses[].time", PROBE, FROM_THE_GUEST),
    except("extensions[].typeHandlerVersion", PROBE, FROM_THE_GUEST),
    except("vmAgent.extensionHandlers[].status.message", PROBE, FROM_THE_GUEST),
    except("vmAgent.extensionHandlers[].type", PROBE, FROM_THE_GUEST),
    except("vmAgent.extensionHandlers[].typeHandlerVersion", PROBE, FROM_THE_GUEST),
    except("internalData", PROBE, "absent from the spec, and from every other recorded view"),
    except("error.message", "uniform-manual-upgrade-failed", FROM_THE_GUEST),
    except("properties.storageProfile.osDisk.name", "flex-members-after-scale-out", DISK_1),
    except("properties.storageProfile.osDisk.managedDisk.id", "flex-members-after-scale-out", DISK_1),
    except("etag", "uniform-delete-instances", EARLIER_WRITES),
    except("etag", "uniform-health-extension", EARLIER_WRITES),
    except("etag", "uniform-user-data", EARLIER_WRITES),
    except("header etag", "uniform-user-data", EARLIER_WRITES),
    except("etag", OS_UPGRADE, UNEXPLAINED_WORK),
    except("header etag", OS_UPGRADE, UNEXPLAINED_WORK),
    except("header x-ms-request-charge", OS_UPGRADE, UNEXPLAINED_WORK),
    except(
        "buckets.VmssQueuedVMOperations",
        "uniform",
        "always 0 in the recordings, which show neither what it counts nor its limit",
    ),
    except(
        "properties.virtualMachineProfile.osProfile.windowsConfiguration.patchSettings",
        "uniform-windows-rolling-create",
        WINDOWS_IN_2022,
    ),
    except(
        "properties.virtualMachineProfile.osProfile.windowsConfiguration.enableVMAgentPlatformUpdates",
        "uniform-windows-rolling-create",
        WINDOWS_IN_2022,
    ),
    except(
        "+properties.instanceView",
        "uniform-linux-vm-views",
        "Azure ignored $expand on one instance in 2019; the spec has it, and a VM of 2025 honours it",
    ),
    except(
        "+properties.policy.maxSurge",
        "rolling-",
        "a rolling policy has it from December 2022 on, and no status was recorded since",
    ),
    except(
        "+properties.policy.rollbackFailedInstancesOnPolicyBreach",
        "rolling-",
        "a rolling policy has it from December 2022 on, and no status was recorded since",
    ),
    except(
        "+properties.loadBalancingRules[].properties.backendAddressPools",
        ZONAL,
        "added to Network's API after 2019, when the only load balancer was recorded",
    ),
    except(
        "+properties.probes[].properties.probeThreshold",
        ZONAL,
        "added to Network's API after 2019, when the only load balancer was recorded",
    ),
    except("+sku.tier", ZONAL, "added to Network's API after 2019, when the only load balancer was recorded"),
    except(
        "+properties.virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].properties.ipConfigurations[].properties.publicIPAddressConfiguration.properties.publicIPAddressVersion",
        "uniform-linux-network-patch",
        "the spec's default, and no set with public addresses was recorded after 2019",
    ),
    since("2019-01", "+computerName"),
    since("2019-01", "+disks"),
    since("2019-01", "+hyperVGeneration"),
    since(
        "2019-01",
        "+properties.virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].properties.enableIPForwarding",
    ),
    since("2019-12", "+properties.doNotRunExtensionsOnOverprovisionedVMs"),
    since("2019-12", "+properties.upgradePolicy.automaticOSUpgradePolicy.useRollingUpgradePolicy"),
    since("2019-12", "+properties.virtualMachineProfile.osProfile.allowExtensionOperations"),
    since("2019-12", "+properties.virtualMachineProfile.osProfile.linuxConfiguration.provisionVMAgent"),
    since("2019-12", "+properties.virtualMachineProfile.osProfile.requireGuestProvisionSignal"),
    since("2021-01", "+header azure-asyncnotification"),
    since("2021-01", "+properties.hardwareProfile.vmSize"),
    since(
        "2021-01",
        "+properties.networkProfileConfiguration.networkInterfaceConfigurations[].properties.disableTcpStateTracking",
    ),
    since("2021-01", "+properties.orchestrationMode"),
    since("2021-01", "+properties.storageProfile.dataDisks"),
    since("2021-01", "+properties.storageProfile.imageReference.exactVersion"),
    since(
        "2021-01",
        "+properties.virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].properties.disableTcpStateTracking",
    ),
    since("2021-01", "+properties.virtualMachineProfile.storageProfile.osDisk.diskSizeGB"),
    since("2021-01", "+properties.virtualMachineProfile.storageProfile.osDisk.osType"),
    since("2022-12", "+properties.constrainedMaximumCapacity"),
    since("2022-12", "+properties.timeCreated"),
    since("2024-01", "+properties.virtualMachineProfile.timeCreated"),
    since("2024-08", "+properties.resilientVMDeletionStatus"),
    since("2024-08", "+etag"),
    since("2024-08", "+header etag"),
];
