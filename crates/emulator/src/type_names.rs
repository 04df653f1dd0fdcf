//! The ARM types that more than one part of the emulator names.

pub(crate) const GROUP: &str = "Microsoft.Resources/resourceGroups";
pub(crate) const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
pub(crate) const MACHINE: &str = "Microsoft.Compute/virtualMachines";
pub(crate) const DISK: &str = "Microsoft.Compute/disks";
pub(crate) const INTERFACE: &str = "Microsoft.Network/networkInterfaces";
pub(crate) const PUBLIC_ADDRESS: &str = "Microsoft.Network/publicIPAddresses";
/// As a back reference, this also lists the IP configurations of scale set instances.
pub(crate) const IP_CONFIGURATION: &str = "Microsoft.Network/networkInterfaces/ipConfigurations";
