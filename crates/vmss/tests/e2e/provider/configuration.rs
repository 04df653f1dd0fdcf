//! Scale sets in HCL for a test to start from and edit, and what it expects of their instances.

use serde_json::Value;
use vmss_emulator::{EventKind, Health, InstanceFacts};

use crate::harness::Lab;

pub const FLEX: &str = "azurerm_orchestrated_virtual_machine_scale_set";
pub const LINUX: &str = "azurerm_linux_virtual_machine_scale_set";
pub const WINDOWS: &str = "azurerm_windows_virtual_machine_scale_set";
pub const LEGACY: &str = "azurerm_virtual_machine_scale_set";

pub const BAD_IMAGE: &str = "[[unhealthy]]\nmodel_contains = \"6.6.6\"\n";
/// Nobody knows whether Azure does this, and by default the emulator does not.
pub const FLEX_GETS_CUSTOM_DATA: &str = "[unknowns]\nflex_reimage_brings_custom_data = true\n";
/// The README's block.
pub const GATED: &str = "rollout {\ncanary_instances = 1\non_failure = \"RollBack\"\n}";
/// With nothing to soak, the instances of a Rolling set are moved by Azure's own upgrade.
pub const LEFT_TO_AZURE: &str = "rollout {\nsoak = \"PT0S\"\n}";
pub const PASSWORD: &str = "First-passw0rd";

pub const ROLLING: &str = r#"upgrade_mode = "Rolling"
  rolling_upgrade_policy {
    max_batch_instance_percent              = 30
    max_unhealthy_instance_percent          = 30
    max_unhealthy_upgraded_instance_percent = 20
    pause_time_between_batches              = "PT0S"
  }"#;

pub const HEALTH: &str = r#"extension {
    name                 = "health"
    publisher            = "Microsoft.ManagedServices"
    type                 = "ApplicationHealthLinux"
    type_handler_version = "1.0"
    settings             = jsonencode({ protocol = "tcp", port = 80 })
  }"#;

/// Flexible and Uniform, in each mode in which someone moves instances in batches.
pub const FOUR: [(&str, &str, &str); 4] = [
    (FLEX, "flex-manual", "Manual"),
    (FLEX, "flex-rolling", "Rolling"),
    (LINUX, "linux-manual", "Manual"),
    (LINUX, "linux-rolling", "Rolling"),
];

/// Five instances of image 1.0.0 with a health extension. `# more` and `# os` mark where arguments can be added.
pub fn set(kind: &str, name: &str, mode: &str) -> String {
    let mode = if mode == "Rolling" { ROLLING.to_owned() } else { format!("upgrade_mode = {mode:?}") };
    let login = format!("admin_username = \"azureuser\"\nadmin_password = {PASSWORD:?}");
    let linux = format!("{login}\ndisable_password_authentication = false");
    let own = match kind {
        FLEX => format!(
            "sku_name = \"Standard_D2s_v5\"\nplatform_fault_domain_count = 1\n\
             os_profile {{\n# os\nlinux_configuration {{\n{linux}\n# linux\n}}\n}}"
        ),
        LINUX => format!("sku = \"Standard_D2s_v5\"\noverprovision = false\n{linux}\n# os\n# linux"),
        _ => format!("sku = \"Standard_D2s_v5\"\noverprovision = false\n{login}\n# os"),
    };
    let health = if kind == WINDOWS { HEALTH.replace("Linux", "Windows") } else { HEALTH.to_owned() };
    format!(
        r#"resource "{kind}" "{name}" {{
  provider            = vmss
  name                = "{name}"
  resource_group_name = local.group
  location            = local.location
  instances           = 5
  {own}
  {mode}
  {health}
  source_image_reference {{
    publisher = "Contoso"
    offer     = "web"
    sku       = "server"
    version   = "1.0.0"
  }}
  os_disk {{
    caching              = "ReadWrite"
    storage_account_type = "Standard_LRS"
  }}
  network_interface {{
    name    = "primary"
    primary = true
    ip_configuration {{
      name      = "primary"
      primary   = true
      subnet_id = local.subnet_id
      load_balancer_backend_address_pool_ids = [local.pool_id]
    }}
  }}
  # more
}}
"#
    )
}

pub fn extension(name: &str, set: &str) -> String {
    format!(
        r#"resource "azurerm_virtual_machine_scale_set_extension" "{name}" {{
  provider                     = vmss
  name                         = "{name}"
  virtual_machine_scale_set_id = {set}.id
  publisher                    = "Contoso"
  type                         = "{name}"
  type_handler_version         = "1.0"
  # extension
}}
"#
    )
}

/// These act on `main.tf`, and on every resource in it.
impl Lab {
    pub fn declare(&self, sets: &[(&str, &str, &str)]) {
        self.write("main.tf", &sets.iter().map(|(kind, name, mode)| set(kind, name, mode)).collect::<String>());
    }

    #[track_caller]
    pub fn change(&self, from: &str, to: &str) {
        self.edit("main.tf", from, to);
    }

    #[track_caller]
    pub fn add(&self, arguments: &str) {
        self.add_at("# more", arguments);
    }

    #[track_caller]
    pub fn add_at(&self, mark: &str, arguments: &str) {
        self.change(mark, &format!("{arguments}\n{mark}"));
    }

    pub fn features(&self, flags: &str) {
        let features = format!("features {{\nvirtual_machine_scale_set {{\n{flags}\n}}\n}}");
        self.write("vmss.tf", &format!("provider \"vmss\" {{\n{features}\n}}"));
    }

    /// The set as Azure holds it, secrets included.
    #[track_caller]
    pub fn model(&self, set: &str) -> Value {
        self.emulator.with_world(|world| world.stored(&self.network.scale_set_id(set)).cloned()).unwrap()
    }

    #[track_caller]
    pub fn each<T>(&self, set: &str, fact: impl Fn(&InstanceFacts) -> T) -> Vec<T> {
        self.scale_set(set).instances.iter().map(fact).collect()
    }

    #[track_caller]
    pub fn running(&self, set: &str, version: &str) -> usize {
        self.scale_set(set).instances.iter().filter(|instance| instance.image.ends_with(version)).count()
    }

    /// How many instances have ever been upgraded, restarted or reimaged.
    #[track_caller]
    pub fn touched(&self, set: &str) -> usize {
        let work = self.each(set, |instance| instance.upgrades + instance.restarts + instance.reimages);
        work.into_iter().filter(|count| *count > 0).count()
    }

    /// The set and all five instances are on this image, at rest and healthy.
    #[track_caller]
    pub fn expect_healthy_on(&self, set: &str, version: &str) {
        let facts = self.scale_set(set);
        let good = |instance: &&InstanceFacts| {
            instance.image.ends_with(version)
                && instance.latest_model
                && instance.activity.is_none()
                && instance.health == Some(Health::Healthy)
        };
        assert!(facts.image.ends_with(version) && facts.instances.iter().filter(good).count() == 5, "{facts:#?}");
    }

    /// The most instances of `set` that were out of service at once while `work` ran.
    pub fn most_at_once<const N: usize>(&self, sets: [&str; N], work: impl FnOnce()) -> [usize; N] {
        let before = self.emulator.with_world(|world| world.last_event());
        work();
        let events = self.emulator.events_since(before);
        sets.map(|name| {
            let (id, mut busy, mut most) = (self.network.scale_set_id(name), 0, 0);
            for event in &events {
                match &event.kind {
                    EventKind::Started { set, instances, .. } if *set == id => busy += instances.len(),
                    EventKind::Finished { set, instances, .. } if *set == id => busy -= instances.len(),
                    _ => {}
                }
                most = most.max(busy);
            }
            most
        })
    }

    /// Lets everything that is under way in Azure end, in a healthy Azure.
    pub fn calm(&self) {
        self.calm_with("");
    }

    /// The same under a scenario that makes no trouble.
    pub fn calm_with(&self, scenario: &str) {
        self.scenario(scenario);
        self.emulator.with_world(|world| {
            world.release();
            world.settle();
            world.advance(std::time::Duration::from_secs(30));
        });
    }
}
