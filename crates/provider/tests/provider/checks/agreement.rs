//! The plan and the emulator share no code. What the one passes the other accepts, and what it refuses is refused.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use vmss_model::{Memory, Update, Value};

use super::*;
use crate::harness::value;

const SCENARIO: &str = "
quota_cores = 40
quota = { standardDSv5Family = 12, lowPriorityCores = 10 }
timing.instant = true
restricted_size = [{ size_contains = 'E2s_v5' }, { size_contains = 'D4s_v5', zones = ['2'] }]
size = [{ name = 'Standard_D2ds_v5', ultra_zones = ['1'], capabilities = { UltraSSDAvailable = 'False' } }]
image = [{ urn_contains = ':2.0.0', state = 'deprecated' }, { urn_contains = ':3.0.0', state = 'missing' }, { urn_contains = ':4.0.0', disk_gb = 64 }]
";

const SIZES: [&str; 13] = [
    "D2s_v5",
    "D2s_v5",
    "D4s_v5",
    "D2ds_v5",
    "D4ds_v5",
    "D2s_v3",
    "D2ds_v6",
    "D2s_v6",
    "D2ps_v5",
    "B2s",
    "F2",
    "E2s_v5",
    "Unlisted_2",
];

/// One argument, or a few that go together, at a random value.
fn variation(type_name: &str, images: &[String], random: &mut ChaCha8Rng) -> Json {
    let (is_vm, on, number) = (type_name == LINUX_VM, random.random_bool(0.7), random.random_range(1..=10));
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let topic = pick(&[
        "size", "size", "image", "image", "count", "count", "zone", "disk", "local", "data", "network", "flag", "spot",
    ]);
    match topic {
        "size" => sized(type_name, &format!("Standard_{}", pick(&SIZES))),
        "image" if !images.is_empty() => from_own(type_name, &images[number as usize % images.len()]),
        "image" => ubuntu(
            type_name,
            pick(&["server", "server", "server-gen1", "server-arm64"]),
            pick(&["1.0.0", "latest", "latest", "2.0.0", "3.0.0", "4.0.0"]),
        ),
        "count" if !is_vm => counting(type_name, number),
        "zone" if is_vm => json!({ "zone": pick(&["1", "2"]) }),
        "zone" => json!({ "zones": [pick(&["1", "2"])] }),
        "network" if type_name == LEGACY => json!({ "network_profile": { "accelerated_networking": on } }),
        _ if type_name == LEGACY => {
            json!({ "storage_profile_os_disk": { "managed_disk_type": pick(&["Standard_LRS", "Premium_LRS"]) } })
        }
        "disk" => {
            json!({ "os_disk": { "disk_size_gb": number * 12, "storage_account_type": pick(&["Standard_LRS", "Premium_LRS"]) } })
        }
        "local" => {
            let settings = json!({ "option": "Local", "placement": pick(&["CacheDisk", "ResourceDisk", "NvmeDisk"]) });
            json!({ "os_disk": { "caching": "ReadOnly", "diff_disk_settings": settings } })
        }
        "data" if !is_vm => {
            let kind = pick(&["Standard_LRS", "Premium_LRS"]);
            let disk = |lun| json!({ "lun": lun, "caching": "None", "storage_account_type": kind, "disk_size_gb": 10 });
            json!({ "data_disk": (0..number / 2).map(disk).collect::<Vec<_>>() })
        }
        "network" if !is_vm => json!({ "network_interface": { "accelerated_networking_enabled": on } }),
        "spot" => json!({ "priority": "Spot", "eviction_policy": "Delete" }),
        _ => match pick(&["vtpm_enabled", "encryption_at_host_enabled", "ultra", "controller"]) {
            "ultra" => json!({ "additional_capabilities": { "ultra_ssd_enabled": on } }),
            "controller" => json!({ "disk_controller_type": pick(&["SCSI", "NVMe"]) }),
            flag => json!({ flag: on }),
        },
    }
}

/// Makes the change behind the provider's back. `None` if the tables' own rules forbid it.
fn is_accepted_unchecked(resource: &Managed) -> Option<bool> {
    let (kind, prior, memory) = (resource.resource, &resource.stored.state, Memory::default());
    let config = value(&kind.block, &resource.config);
    let plan = kind.plan(prior, &config, &memory);
    if !kind.validate(&config).is_empty() || plan.diagnostics.iter().any(|said| said.is_error()) {
        return None;
    }
    let mut world = resource.lab.world();
    let path = id(&format!("{}/web", kind.family.arm_type().trim_start_matches("Microsoft.")));
    let response = if prior.is_null() || plan.replacements().next().is_some() {
        world.arm("DELETE", &path, Json::Null);
        world.settle();
        world.arm(
            "PUT",
            &path,
            kind.create_body(&kind.plan(&Value::Null, &config, &memory).planned.into_known(), &config),
        )
    } else {
        let live = world.arm("GET", &path, Json::Null).document();
        let update = Update::new(kind, prior, &plan.planned.clone().into_known(), &config, &memory, &plan.provenance);
        let edit = update.request(0, &live).unwrap()?;
        world.arm(&format!("{:?}", edit.verb).to_uppercase(), &path, edit.body)
    };
    Some(response.status < 300)
}

#[test]
fn what_the_checks_pass_is_accepted_and_what_they_refuse_is_refused() {
    let (mut passed, mut refused) = (0, 0);
    let seeds = std::env::var("VMSS_SEEDS").map_or(300, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let (mut random, type_name) = (ChaCha8Rng::seed_from_u64(seed), ON_LINUX[seed as usize % 4]);
        let lab = Lab::new();
        lab.strictly(SCENARIO);
        let (mut images, mut resource) = (Vec::new(), lab.draft(type_name, []));
        if random.random_bool(0.3) {
            let kinds =
                [("a", json!({})), ("b", json!({ "diskSizeGB": 64 })), ("c", json!({ "osState": "Specialized" }))];
            images = kinds
                .map(|(name, disk)| lab.managed_image(name, disk))
                .into_iter()
                .chain([id("Compute/images/none")])
                .collect();
            resource.change(from_own(type_name, &images[0]));
        }
        if type_name != LINUX_VM {
            resource.change(super::room::small_subnet(&lab, type_name));
        }
        for _ in 0..3 {
            for _ in 0..random.random_range(1..=3) {
                resource.change(variation(type_name, &images, &mut random));
            }
            let (plan, story) = (resource.plan(), format!("seed {seed}: {}", resource.config));
            if plan.failed() || plan.text().contains("would fail now") {
                let Some(is_accepted) = is_accepted_unchecked(&resource) else { break };
                assert!(!is_accepted, "{story} is accepted, but the plan says {}", plan.text());
                refused += 1;
                break;
            }
            let is_doubted = plan.text().contains("may not work");
            let run = resource.apply_plan(plan);
            assert!(!run.failed() || is_doubted, "{story}\n{}", run.text());
            if run.failed() {
                break;
            }
            passed += 1;
        }
    }
    println!("{passed} changes passed and {refused} were refused");
    assert!(passed > seeds / 2 && refused > seeds / 3, "{passed} passed and {refused} refused");
}
