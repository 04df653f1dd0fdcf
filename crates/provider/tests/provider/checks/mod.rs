//! The plan asks Azure whether a change can work, and the apply asks again before its first write.

mod agreement;
mod images;
mod locks;
mod reads;
mod room;
mod sizes;

use serde_json::{Value as Json, json};

use crate::harness::{Lab, Managed, Run};
use crate::samples::*;

const SETS: [&str; 4] = [FLEX, LINUX, WINDOWS, LEGACY];
/// One of each family, all running Linux.
const ON_LINUX: [&str; 4] = [FLEX, LINUX, LEGACY, LINUX_VM];

fn sized(type_name: &str, size: &str) -> Json {
    if type_name == LEGACY { json!({ "sku": { "name": size } }) } else { json!({ size_argument(type_name): size }) }
}

fn counting(type_name: &str, count: u32) -> Json {
    if type_name == LEGACY { json!({ "sku": { "capacity": count } }) } else { json!({ "instances": count }) }
}

fn from_marketplace(type_name: &str, [publisher, offer, sku, version]: [&str; 4]) -> Json {
    let block = if type_name == LEGACY { "storage_profile_image_reference" } else { "source_image_reference" };
    json!({ block: { "publisher": publisher, "offer": offer, "sku": sku, "version": version } })
}

fn ubuntu(type_name: &str, sku: &str, version: &str) -> Json {
    from_marketplace(type_name, ["Canonical", "ubuntu-24_04-lts", sku, version])
}

fn from_own(type_name: &str, image: &str) -> Json {
    match type_name {
        LEGACY => {
            json!({ "storage_profile_image_reference": { "id": image, "publisher": null, "offer": null, "sku": null, "version": null } })
        }
        _ => json!({ "source_image_id": image, "source_image_reference": null }),
    }
}

/// A change that replaces a set of any type.
fn renamed() -> Json {
    json!({ "name": "next" })
}

impl Lab {
    /// The minimal sample with these laid over it, not yet applied.
    fn draft<const N: usize>(&self, type_name: &str, patches: [Json; N]) -> Managed<'_> {
        self.manage(type_name, patches.iter().fold(minimal(type_name), patched))
    }

    /// Replaces the scenario with one in which what is not there is missing.
    fn strictly(&self, toml: &str) {
        self.world().set_scenario(vmss_emulator::Scenario::from_toml(toml).unwrap());
    }

    fn managed_image(&self, name: &str, os_disk: Json) -> String {
        let image = id(&format!("Compute/images/{name}"));
        let os_disk = patched(json!({ "osType": "Linux", "osState": "Generalized", "diskSizeGB": 30 }), &os_disk);
        let properties = json!({ "hyperVGeneration": "V2", "storageProfile": { "osDisk": os_disk } });
        self.arm("PUT", &image, json!({ "location": "westeurope", "properties": properties }));
        image
    }
}

impl Managed<'_> {
    /// The plan passes with a warning, and the apply stops before it has written anything.
    #[track_caller]
    fn expect_stop_before_writing(&mut self, why: &str) -> Run {
        let plan = self.plan();
        plan.ok().says("would fail now").says(why);
        self.lab.take_requests();
        let mut run = self.apply_plan(plan);
        run.diagnostics.retain(|said| said.is_error());
        run.fails_with(why).says("Nothing was");
        assert_eq!(self.lab.take_writes().len(), 0);
        run
    }
}
