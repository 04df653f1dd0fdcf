//! Where the emulator knowingly differs from a recording, and why. An unused entry fails the test.

pub struct Exception {
    pub path: &'static str,
    /// How the names of the recordings that it applies to begin.
    pub files: &'static str,
    pub evidence: &'static str,
}

const fn except(path: &'static str, files: &'static str, evidence: &'static str) -> Exception {
    Exception { path, files, evidence }
}

const OLDER_TRAFFIC: &str = "only in traffic from before 2021; the recordings of 2022 and 2024 lack it";
const NO_WAIT_IN_2017: &str = "2017 traffic has no Retry-After; every create and delete from 2019 on has one";
const FROM_THE_GUEST: &str = "reported by the guest's own agent, and the emulator runs no guest";
const FOLLOWS_THE_ID: &str = "follows from the instance id, and which ids survive overprovisioning is chance";
const SPARES: &str = "read while overprovisioning's spare VMs still existed: four entries for a capacity of two";
const NAT_POOL_RULES: &str = "Azure adds a NAT rule for each instance of a NAT pool, which is not modelled";
const OUT_OF_ORDER: &str = "its Date is after the manualupgrade that follows it in the file";
const STILL_UPDATING: &str =
    "one VM was still installing its extension after the create had succeeded; the other recordings' were not";
const SHORTENED: &str = "Azure shortened a disk name that would have been too long";
const ZONAL: &str = "uniform-linux-zonal-with-network";
const POWER: &str = "uniform-linux-power-and-scale";

pub const EXCEPTIONS: &[Exception] = &[
    except("header retry-after", "errors-async-failure-on-create", NO_WAIT_IN_2017),
    except("header retry-after", "uniform-windows-lifecycle", NO_WAIT_IN_2017),
    except(
        "properties.upgradePolicy.automaticOSUpgrade",
        "errors-async",
        "a 2017 member, absent from the 2024-11-01 spec",
    ),
    except(
        "properties.virtualMachineProfile.networkProfile.networkInterfaceConfigurations[].properties.enableAcceleratedNetworking",
        "",
        OLDER_TRAFFIC,
    ),
    except(
        "properties.networkProfileConfiguration.networkInterfaceConfigurations[].properties.enableAcceleratedNetworking",
        "uniform-linux",
        OLDER_TRAFFIC,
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
    except("osName", "uniform-linux", FROM_THE_GUEST),
    except("osVersion", "uniform-linux", FROM_THE_GUEST),
    except("vmAgent.vmAgentVersion", "uniform", FROM_THE_GUEST),
    except("vmAgent.statuses[].message", "uniform-windows-lifecycle", FROM_THE_GUEST),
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
];
