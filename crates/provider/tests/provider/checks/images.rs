use super::*;
use crate::fleets::{BAD, both, gated};
use crate::harness::{Action, UNKNOWN};

const SELLER: [&str; 4] = ["resf", "rockylinux-x86_64", "9-base", "latest"];

fn sellers_plan() -> Json {
    json!({ "plan": { "publisher": SELLER[0], "product": SELLER[1], "name": SELLER[2] } })
}

/// Makes a definition with the version 1.0.0 in these regions, and gives the definition's id.
fn gallery_image(lab: &Lab, properties: Json, regions: &[&str]) -> String {
    let image = id("Compute/galleries/main/images/web");
    let made = |properties: Json| json!({ "location": regions[0], "properties": properties });
    let usual = json!({ "osType": "Linux", "osState": "Generalized", "hyperVGeneration": "V2" });
    let targets: Vec<_> = regions.iter().map(|name| json!({ "name": name })).collect();
    lab.arm("PUT", &id("Compute/galleries/main"), made(json!({})));
    lab.arm("PUT", &image, made(patched(usual, &properties)));
    lab.arm(
        "PUT",
        &format!("{image}/versions/1.0.0"),
        made(json!({ "publishingProfile": { "targetRegions": targets } })),
    );
    image
}

fn disk_size(set: &Managed) -> Json {
    set.model()["properties"]["virtualMachineProfile"]["storageProfile"]["osDisk"]["diskSizeGB"].take()
}

#[test]
fn a_missing_image_stops_the_apply_unless_that_makes_it() {
    for type_name in ON_LINUX {
        let lab = Lab::new();
        lab.strictly("[[image]]\nurn_contains = ':9.9.9'\nstate = 'missing'");
        lab.draft(type_name, [ubuntu(type_name, "server", "9.9.9")])
            .expect_stop_before_writing("does not exist in westeurope");
        let mut resource = lab.draft(type_name, [from_own(type_name, &id("Compute/images/later"))]);
        resource.expect_stop_before_writing("does not exist");
        let plan = resource.plan();
        lab.managed_image("later", json!({}));
        resource.apply_plan(plan).ok();
    }
}

#[test]
fn an_image_must_have_the_right_system() {
    let lab = Lab::new();
    lab.draft(WINDOWS, [ubuntu(WINDOWS, "server", "latest")])
        .plan()
        .fails_with("is for Linux, and this is for Windows");
    let image = lab.managed_image("windows", json!({ "osType": "Windows" }));
    for type_name in [FLEX, LINUX, LINUX_VM] {
        lab.draft(type_name, [from_own(type_name, &image)])
            .plan()
            .fails_with("source_image_id of")
            .says("is for Windows");
    }
}

#[test]
fn a_gallery_image_must_be_in_the_region() {
    for version in ["", "/versions/1.0.0"] {
        let lab = Lab::new();
        let image = gallery_image(&lab, json!({}), &["northeurope", "East US"]) + version;
        let mut set = lab.draft(FLEX, [from_own(FLEX, &image)]);
        set.expect_stop_before_writing("is in eastus, northeurope, and not in westeurope");
        gallery_image(&lab, json!({}), &["northeurope", "West Europe"]);
        set.converge().is_silent();
    }
}

#[test]
fn a_gallery_images_features_bind() {
    let lab = Lab::new();
    let trusted = json!({ "features": [{ "name": "SecurityType", "value": "TrustedLaunch" }] });
    let image = gallery_image(&lab, trusted, &["westeurope"]);
    let mut set = lab.draft(LINUX, [from_own(LINUX, &image)]);
    set.plan().fails_with("SecurityType = TrustedLaunch");
    set.change(json!({ "vtpm_enabled": true, "sku": "Standard_D2s_v6" }))
        .plan()
        .fails_with("NVMe, and the image supports SCSI");
    set.change(json!({ "sku": "Standard_D2s_v5" })).converge();
}

#[test]
fn a_deprecated_image_is_refused_and_one_that_a_rollback_or_a_scale_out_needs_is_warned_of() {
    let lab = Lab::new();
    let mut set = lab.create(LINUX, both(gated(), json!({ "extension": [health_extension()] })));
    lab.scenario("[[image]]\nurn_contains = ':1.0.'\nstate = 'deprecated'\n[[image]]\nurn_contains = ':2.0.'\nstate = 'retiring'");
    set.expect_empty_plan().is_silent();
    set.change(json!({ "instances": 3 })).plan().ok().says("may not work").says("is deprecated");
    set.change(ubuntu(LINUX, "server", "1.0.1")).plan().fails_with("server:1.0.1\" is deprecated");
    let plan = set.change(ubuntu(LINUX, "server", "2.0.0")).plan();
    plan.ok()
        .says("A rollback would fail. The image \"Canonical:ubuntu-24_04-lts:server:1.0.0\"")
        .says("scheduled for deprecation");
}

#[test]
fn latest_is_resolved_to_a_version() {
    let lab = Lab::new();
    lab.scenario("latest_image_version = '3.1.0'\n[[image]]\nurn_contains = ':3.1.0'\ngeneration = 'V1'");
    lab.draft(LINUX, [ubuntu(LINUX, "server", "Latest"), json!({ "vtpm_enabled": true })])
        .plan()
        .fails_with("generation V1");
}

#[test]
fn an_omitted_disk_size_follows_a_larger_image_and_a_given_one_is_refused() {
    for type_name in [FLEX, LINUX, LEGACY] {
        let lab = Lab::new();
        let [small, large] =
            [("small", 30), ("large", 255)].map(|(name, gb)| lab.managed_image(name, json!({ "diskSizeGB": gb })));
        let mut set = lab.create(type_name, from_own(type_name, &small));
        set.change(from_own(type_name, &large));
        if type_name != LEGACY {
            set.change(json!({ "os_disk": { "disk_size_gb": 100 } }))
                .plan()
                .fails_with("os_disk.disk_size_gb of")
                .says("255 GiB, and 100");
            set.change(json!({ "os_disk": { "disk_size_gb": null } })).plan().ok().says("from 30 to 255 GiB");
        }
        set.converge().does(Action::Update);
        assert_eq!(disk_size(&set), 255);
        set.change(from_own(type_name, &small)).converge();
        assert_eq!(disk_size(&set), 255);
    }
}

#[test]
fn the_rollback_of_a_larger_image_touches_only_the_canary() {
    crate::fleets::on(&crate::fleets::EVERY_KIND, gated(), |lab, set| {
        lab.story(&format!("[[image]]\nurn_contains = '{BAD}'\ndisk_gb = 64"));
        set.change(crate::fleets::image(BAD)).apply().fails_with("olled back");
        lab.rest();
        assert_eq!((set.touched(), set.healthy(), disk_size(set)), (1, 10, json!(64)));
        set.change(crate::fleets::image("1.0.0")).converge();
        assert_eq!(set.touched(), 1);
    });
}

#[test]
fn a_replacement_waits_for_the_terms_before_it_deletes() {
    for type_name in ON_LINUX {
        let lab = Lab::new();
        let mut resource = lab.create(type_name, json!({}));
        resource
            .change(from_marketplace(type_name, SELLER))
            .plan()
            .fails_with("plan of")
            .says("product = \"rockylinux-x86_64\"");
        resource
            .change(sellers_plan())
            .expect_stop_before_writing("has not accepted the terms")
            .says("Nothing was deleted");

        let (plan, mut looks) = (resource.plan(), 0);
        lab.meddle(move |world, sent| {
            looks += usize::from(sent.path.ends_with("/agreements/current"));
            if looks == 3 {
                world.set_scenario(vmss_emulator::Scenario::from_toml("terms_accepted = true").unwrap());
            }
        });
        resource.apply_plan(plan).does(Action::Replace);
    }
}

#[test]
fn a_specialized_image_takes_no_login_and_any_other_needs_one() {
    let no_login = json!({ "admin_username": null, "admin_password": null, "admin_ssh_key": null, "os_profile": null });
    for (type_name, os) in
        [(LINUX, "Linux"), (WINDOWS, "Windows"), (FLEX, "Linux"), (LINUX_VM, "Linux"), (WINDOWS_VM, "Windows")]
    {
        let lab = Lab::new();
        let special = gallery_image(&lab, json!({ "osType": os, "osState": "Specialized" }), &["westeurope"]);
        let general = lab.managed_image("general", json!({ "osType": os }));
        lab.draft(type_name, [from_own(type_name, &special)]).plan().fails_with("is specialized");
        lab.draft(type_name, [no_login.clone()]).plan().fails_with(if type_name == FLEX {
            "os_profile"
        } else {
            "admin_username"
        });
        lab.draft(type_name, [from_own(type_name, &general), no_login.clone()]).plan().fails_with("is generalized");

        let mut resource = lab.draft(type_name, [from_own(type_name, &special), no_login.clone()]);
        resource.converge().is_silent();
        resource.change(sized(type_name, "Standard_D4s_v5")).converge().does(Action::Update);
        assert!(!resource.model().to_string().contains("osProfile"));
        let mut imported = lab.manage(type_name, resource.config.clone());
        imported.import(&resource.id()).ok();
        imported.expect_empty_plan();
        if type_name != FLEX {
            resource.change(json!({ "custom_data": "b25l" })).plan().fails_with("custom_data needs admin_username");
        }
    }
}

#[test]
fn changing_the_kind_of_image_is_warned_of_and_changes_nothing_if_refused() {
    for type_name in [FLEX, LINUX, LEGACY] {
        let lab = Lab::new();
        let (mut set, own) = (lab.create(type_name, json!({})), lab.managed_image("own", json!({})));
        set.change(from_own(type_name, UNKNOWN)).plan().ok().says("-replace");
        set.change(from_own(type_name, &own))
            .apply()
            .fails_with("Image type")
            .says("between a marketplace image and one of your own");
        assert_eq!(set.touched(), 0);
    }
}

#[test]
fn a_resize_leaves_automatic_os_upgrade_on() {
    let lab = Lab::new();
    let policy = json!({ "enable_automatic_os_upgrade": true, "disable_automatic_rollback": false });
    let automatic = json!({ "upgrade_mode": "Automatic", "automatic_os_upgrade_policy": policy, "extension": [health_extension()] });
    let mut set = lab.create(LINUX, both(automatic, ubuntu(LINUX, "server", "latest")));
    lab.scenario("[[fault]]\nbody_contains = '\"enableAutomaticOSUpgrade\":false'\nstatus = 403\ncode = 'RequestDisallowedByPolicy'");
    set.change(sized(LINUX, "Standard_D4s_v5")).converge();
}
