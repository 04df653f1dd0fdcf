//! Guest patching, on Flexible sets and VMs. Paths are from the OS's configuration object.

use crate::block::fields;
use crate::field::{Field, flag, one_of, under};
use crate::kinds::Os;
use crate::rule::{Checked, Unknown, View};

const BY_PLATFORM: &str = "AutomaticByPlatform";
const HOTPATCHING: &str = "hotpatching_enabled";

pub(crate) fn settings(os: Os) -> Vec<Field> {
    let (modes, default): (&[&str], _) = match os {
        Os::Linux => (&["ImageDefault", BY_PLATFORM], "ImageDefault"),
        Os::Windows => (&["Manual", "AutomaticByOS", BY_PLATFORM], "AutomaticByOS"),
    };
    let all = fields![
        one_of("patch_mode", "Who installs patches.", modes).default(default).at("patchMode"),
        one_of("patch_assessment_mode", "Who checks for patches.", &["ImageDefault", BY_PLATFORM])
            .default("ImageDefault")
            .at("assessmentMode"),
        (os == Os::Windows)
            .then(|| flag(HOTPATCHING, "Patches without restarting.").default(false).at("enableHotpatching")),
    ];
    under("patchSettings", all)
}

pub(crate) fn by_platform(c: &View) -> Result<bool, Unknown> {
    Ok(c.text("patch_mode")? == BY_PLATFORM)
}

pub(crate) fn needs_agent(c: &View) -> Checked {
    if c.is_given("provision_vm_agent")? && !c.flag("provision_vm_agent")? {
        for mode in ["patch_mode", "patch_assessment_mode"] {
            c.error_if(c.text(mode)? == BY_PLATFORM, mode, "AutomaticByPlatform needs provision_vm_agent = true.")?;
        }
    }
    Ok(())
}

/// Azure: "For patchMode 'AutomaticByOS', the property 'enableAutomaticUpdates' must be set to true."
pub(crate) fn needs_windows_update(c: &View) -> Checked {
    const UPDATES: &str = "automatic_updates_enabled";
    let asked = (c.changes(UPDATES)? || c.changes("patch_mode")?) && c.is_given(UPDATES)?;
    let wrong = asked && !c.flag(UPDATES)? && c.text("patch_mode")? == "AutomaticByOS";
    c.error_if(wrong, "patch_mode", "AutomaticByOS, the default, needs automatic updates. Set patch_mode = \"Manual\".")
}

/// On a scale set a hotpatch image demands hotpatching; on a VM it only allows it.
pub(crate) fn hotpatching(demanded: bool) -> impl Fn(&View) -> Checked {
    move |c| {
        if !(c.changes(HOTPATCHING)? || c.changes("patch_mode")? || c.root().changes("source_image_reference.sku")?) {
            return Ok(());
        }
        let (on, image) = (c.flag(HOTPATCHING)?, is_hotpatch_image(&c.root())?);
        c.error_if(on && !by_platform(c)?, "patch_mode", "Hotpatching needs patch_mode = \"AutomaticByPlatform\".")?;
        c.error_if(
            on && !image,
            HOTPATCHING,
            "Only the Azure editions of Windows Server from the marketplace can be hotpatched.",
        )?;
        c.error_if(
            demanded && image && !on,
            HOTPATCHING,
            "This image needs hotpatching_enabled = true and patch_mode = \"AutomaticByPlatform\".",
        )
    }
}

fn is_hotpatch_image(c: &View) -> Result<bool, Unknown> {
    const SKUS: [&str; 4] = [
        "2022-datacenter-azure-edition-core",
        "2022-datacenter-azure-edition-hotpatch",
        "2025-datacenter-azure-edition",
        "2025-datacenter-azure-edition-core",
    ];
    Ok(c.is("source_image_reference.publisher", "MicrosoftWindowsServer")?
        && c.is("source_image_reference.offer", "WindowsServer")?
        && SKUS.contains(&c.text("source_image_reference.sku")?.to_lowercase().trim_end_matches("-smalldisk")))
}
