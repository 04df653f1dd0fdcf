//! The rollout simulation's stories and referee, on the whole provider and the emulator.

#[path = "../../../rollout/tests/rollout/estate.rs"]
mod estate;
#[path = "../../../rollout/tests/rollout/play.rs"]
mod play;
#[path = "../../../rollout/tests/rollout/precautions.rs"]
mod precautions;
#[path = "../../../rollout/tests/rollout/referee.rs"]
mod referee;
#[path = "../../../rollout/tests/rollout/story.rs"]
mod story;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value as Json, json};
use vmss_arm::CancellationToken;
use vmss_emulator::{Health, InstanceFacts, Power, Scenario, World, digest};
use vmss_provider::Stored;
use vmss_rollout::{Hook, Mode};

use crate::harness::{Action, Lab, Managed, Run, Sent};
use crate::samples::{id, minimal, patched};
use estate::{Applied, Batch, Deed, Ending, Estate, Plan, Truth, Vm};
use play::{Tally, play, seeds};
use story::{
    ALERT_RULE, BAD, Build, Config, Disturbance, LATE, LIFETIME, Mishap, NOISY, OTHERS_BAD, Setup, Story, Unknowns,
    custom_data, version,
};

struct Emulated {
    lab: Lab,
    setup: Setup,
    stored: Stored,
    /// The configuration, the refreshed state and the result of the last plan.
    planned: Option<(Json, Stored, Run)>,
    backstage: Arc<Mutex<Backstage>>,
    is_told: bool,
}

/// What the test knows of Azure besides what the emulator tells.
struct Backstage {
    unknowns: Unknowns,
    is_zone_down: bool,
    sick: Vec<String>,
    /// The extension's setting in each revision of the model.
    settings: HashMap<u32, u8>,
    batches: Vec<Batch>,
    /// Where the hooks find out whether to fail, and note whom they have drained.
    folder: tempfile::TempDir,
}

const HOOK: &str =
    r#"[ "$VMSS_DIRECTION" = forward ] && [ -e "$0/fail-$1" ] && exit 1; echo "$VMSS_INSTANCE_ID" >> "$0/$1""#;

fn set_id() -> String {
    id("Compute/virtualMachineScaleSets/web")
}

fn first_digit(text: &str) -> u8 {
    text.chars().find_map(|each| each.to_digit(10)).unwrap() as u8
}

impl Backstage {
    fn set_scenario(&self, world: &mut World, fault: &str) {
        let Unknowns {
            operation_waits_for_rollout,
            custom_data_marks_stale,
            revert_marks_current,
            any_write_rolls,
            read_lag,
            ..
        } = self.unknowns;
        let status = if self.unknowns.hides_flexible_upgrades { "refused" } else { "refused_until_one_ran" };
        let bad = [version(BAD), version(OTHERS_BAD), custom_data(BAD)];
        let bad = bad.map(|text| format!("[[unhealthy]]\nmodel_contains = '{text}'\n")).concat();
        let (late, noisy) = (version(LATE), version(NOISY));
        let bad = format!(
            "{bad}[[unhealthy]]\nmodel_contains = '{late}'\nafter = {LIFETIME}\n\
             [[alert]]\nmodel_contains = '{noisy}'\nafter = {LIFETIME}\n"
        );
        let outage = if self.is_zone_down { "[[zone_outage]]\nzone = '1'" } else { "" };
        let toml = format!(
            "[timing]\ncreate = 20\nupgrade = 10\nreimage = 20\n[unknowns]\nhealth_wait = 60\n\
             flex_reimage_brings_custom_data = true\nflex_upgrade_status = '{status}'\nread_lag = {read_lag}\n\
             operation_waits_for_rollout = {operation_waits_for_rollout}\nany_write_rolls = {any_write_rolls}\n\
             custom_data_marks_stale = {custom_data_marks_stale}\nrevert_marks_current = {revert_marks_current}\n\
             {bad}{outage}\n{fault}"
        );
        world.set_scenario(Scenario::from_toml(&toml).unwrap());
    }

    fn truth(&mut self, world: &World) -> Truth {
        let (facts, stored) = (world.scale_set(&set_id()).unwrap(), world.stored(&set_id()).unwrap());
        let setting =
            first_digit(vmss_compute::extensions(stored)[0]["properties"]["settings"]["requestPath"].as_str().unwrap());
        self.settings.insert(facts.revision, setting);
        let data = |held: &Option<String>| (1..10).find(|number| *held == Some(digest(&custom_data(*number)))).unwrap();
        let vm = |each: &InstanceFacts| Vm {
            id: each.instance_id.clone(),
            zone: each.zone.as_deref().map_or(0, first_digit),
            runs: Build {
                image: first_digit(&each.image),
                data: data(&each.secrets.custom_data),
                setting: self.settings[&each.revision],
            },
            is_healthy: each.health == Some(Health::Healthy),
            is_running: each.power == Power::Running,
            is_protected: each.protected_from_actions,
            is_sick: self.sick.contains(&each.instance_id) || (self.is_zone_down && each.zone.as_deref() == Some("1")),
            upgrades: each.upgrades,
            reimages: each.reimages,
        };
        Truth {
            now: world.now().since(Default::default()).as_secs(),
            mode: Mode::named(&facts.mode),
            model: Build { image: first_digit(&facts.image), data: data(&facts.secrets.custom_data), setting },
            tag: first_digit(stored["tags"]["edition"].as_str().unwrap()),
            vms: facts.instances.iter().map(vm).collect(),
        }
    }

    fn disturb(&mut self, world: &mut World, disturbance: Disturbance) {
        let (set, vms) = (set_id(), self.truth(world).vms);
        let mut protect = |vms: &mut dyn Iterator<Item = &Vm>, on: bool| {
            for vm in vms.filter(|vm| vm.is_protected != on) {
                let body = json!({ "properties": { "protectionPolicy": { "protectFromScaleSetActions": on } } });
                assert!(world.arm("PUT", &format!("{set}/virtualMachines/{}", vm.id), body).status < 300);
            }
        };
        match disturbance {
            Disturbance::ProtectFirst => protect(&mut vms.iter().take(1), true),
            Disturbance::ProtectAll => protect(&mut vms.iter(), true),
            Disturbance::Unprotect => protect(&mut vms.iter(), false),
            Disturbance::Sicken => {
                self.sick.extend(vms.last().map(|vm| vm.id.clone()));
                self.sick.iter().for_each(|vm| _ = world.set_health(&set, vm, Some(Health::Unhealthy)));
            }
            Disturbance::Recover => self.sick.drain(..).for_each(|vm| _ = world.set_health(&set, &vm, None)),
            Disturbance::ZoneDown | Disturbance::ZoneUp => {
                self.is_zone_down = disturbance == Disturbance::ZoneDown;
                self.set_scenario(world, "");
            }
            Disturbance::Ship(image) | Disturbance::Deploy(image) => {
                let storage = json!({ "imageReference": { "publisher": "Contoso", "offer": "web", "sku": "server", "version": version(image) } });
                world.arm(
                    "PATCH",
                    &set,
                    json!({ "properties": { "virtualMachineProfile": { "storageProfile": storage } } }),
                );
                world.settle();
                let movable: Vec<_> = vms.iter().filter(|vm| !vm.is_protected).map(|vm| &vm.id).collect();
                if disturbance == Disturbance::Deploy(image) && !movable.is_empty() {
                    world.arm("POST", &format!("{set}/manualupgrade"), json!({ "instanceIds": movable }));
                }
            }
            Disturbance::Autoscale => _ = world.set_capacity(&set, vms.len() as u32 + 1),
            Disturbance::ScaleIn => _ = world.set_capacity(&set, (vms.len() as u32).saturating_sub(1)),
        }
    }

    /// Called as each request of an apply arrives. `mishap` is the one that is due.
    fn intercept(&mut self, world: &mut World, sent: &Sent, mishap: Option<Mishap>, cancel: &CancellationToken) {
        match mishap {
            Some(Mishap::Kill { .. }) => {
                self.set_scenario(world, "[[fault]]\ntimes = 1\ndrop_reply = true\n[[fault]]\nstatus = 403");
                cancel.cancel();
            }
            Some(Mishap::CtrlC { .. }) => cancel.cancel(),
            Some(Mishap::LostReply { landed, .. }) => {
                let effect = if landed { "drop_reply" } else { "drop_request" };
                self.set_scenario(world, &format!("[[fault]]\ntimes = 1\n{effect} = true"));
            }
            Some(Mishap::Disturbed { by, .. }) => self.disturb(world, by),
            Some(Mishap::ShortDeadline | Mishap::Failing(_)) | None => {}
        }
        if sent.method != "GET" {
            let truth = self.truth(world);
            let instances =
                sent.body["instanceIds"].as_array().into_iter().flatten().map(|id| id.as_str().unwrap().to_owned());
            let count = sent.body["sku"]["capacity"].as_u64().map(|count| count as usize);
            let deed = match sent.path.rsplit('/').next().unwrap() {
                "manualupgrade" => Some(Deed::Upgrade),
                "reimage" => Some(Deed::Reimage),
                "delete" => Some(Deed::Delete),
                _ => count.filter(|count| *count != world.scale_set(&set_id()).unwrap().capacity).map(Deed::Count),
            };
            let drained = std::fs::read_to_string(self.folder.path().join("before")).unwrap_or_default();
            let drained = drained.lines().map(str::to_owned).collect();
            self.batches.extend(deed.map(|deed| Batch { deed, instances: instances.collect(), truth, drained }));
        }
    }
}

impl Emulated {
    fn new(story: &Story, is_told: bool) -> Emulated {
        let backstage = Backstage {
            unknowns: story.unknowns,
            is_zone_down: false,
            sick: Vec::new(),
            settings: HashMap::new(),
            batches: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
        };
        let lab = Lab::configured(story.setup.provider_arguments());
        backstage.set_scenario(&mut lab.world(), "");
        lab.arm("PUT", &id(ALERT_RULE), json!({ "location": "global", "properties": { "enabled": true } }));
        let backstage = Arc::new(Mutex::new(backstage));
        let mut emulated =
            Emulated { lab, setup: story.setup, stored: Stored::default(), planned: None, backstage, is_told };
        let mut set = emulated.managed(emulated.arguments(&story.setup.start));
        set.apply().ok();
        emulated.stored = set.stored;
        emulated.settle();
        emulated
    }

    fn arguments(&self, config: &Config) -> Json {
        let folder = self.backstage.lock().unwrap().folder.path().display().to_string();
        let hook = ["sh".to_owned(), "-c".to_owned(), HOOK.to_owned(), folder];
        patched(minimal(self.setup.type_name()), &self.setup.arguments(config, &hook))
    }

    fn managed(&self, config: Json) -> Managed<'_> {
        let ignore_changes = self.setup.has_pipeline.then_some("source_image_reference").into_iter().collect();
        Managed { ignore_changes, stored: self.stored.clone(), ..self.lab.manage(self.setup.type_name(), config) }
    }

    fn tell(&self, what: impl FnOnce() -> String) {
        if self.is_told {
            let what = what();
            let private = String::from_utf8(self.stored.private.to_bytes()).unwrap();
            let ledger = serde_json::from_str::<Json>(&private).unwrap()["vmss"]["history"]["ledger"].take();
            println!("{what}\n{}\nledger: {ledger}\n", self.truth());
        }
    }
}

impl Estate for Emulated {
    fn truth(&self) -> Truth {
        self.backstage.lock().unwrap().truth(&self.lab.world())
    }

    fn settle(&mut self) {
        self.lab.world().settle();
        self.lab.world().advance(Duration::from_secs(90));
    }

    fn disturb(&mut self, disturbance: Disturbance) {
        self.backstage.lock().unwrap().disturb(&mut self.lab.world(), disturbance);
    }

    fn plan(&mut self, config: &Config, mishap: Option<Mishap>) -> Plan {
        let timeouts = (mishap == Some(Mishap::ShortDeadline)).then(|| json!({ "update": "2m" }));
        let mut set = self.managed(patched(self.arguments(config), &json!({ "timeouts": timeouts })));
        let run = set.plan();
        self.tell(|| format!("PLAN {config:?}: {:?}\n{}", run.action, run.text()));
        let plan = match run.action {
            _ if run.text().contains("needs more than max_disruption") => Plan::Refused,
            _ if run.ok().action == Action::Nothing => Plan::Empty,
            _ => Plan::Changes(Box::new(run.does(Action::Update).planned.private.promise().unwrap().clone())),
        };
        self.planned = Some((set.config, set.stored, run));
        plan
    }

    fn apply(&mut self, mishap: Option<Mishap>) -> Applied {
        let (config, refreshed, plan) = self.planned.take().unwrap();
        let (cancel, backstage, is_told) = (CancellationToken::new(), self.backstage.clone(), self.is_told);
        self.lab.reconfigure(self.setup.provider_arguments(), cancel.clone());
        let folder = backstage.lock().unwrap().folder.path().to_owned();
        std::fs::read_dir(&folder).unwrap().for_each(|file| std::fs::remove_file(file.unwrap().path()).unwrap());
        if let Some(Mishap::Failing(hook)) = mishap {
            std::fs::write(folder.join(if hook == Hook::Before { "fail-before" } else { "fail-after" }), "").unwrap();
        }
        let (mut waiting, mut count, struck) = (mishap, 0, cancel.clone());
        self.lab.meddle(move |world, sent| {
            let is_due = |mishap: &mut Mishap| match *mishap {
                Mishap::Kill { at, .. } | Mishap::CtrlC { at } | Mishap::Disturbed { at, .. } => count >= at,
                Mishap::LostReply { at, .. } => count >= at && sent.method != "GET",
                Mishap::ShortDeadline | Mishap::Failing(_) => false,
            };
            if is_told && sent.method != "GET" {
                println!(
                    "  {:?} {} {} {}",
                    world.now(),
                    sent.method,
                    sent.path.rsplit('/').next().unwrap(),
                    sent.body["instanceIds"]
                );
            }
            backstage.lock().unwrap().intercept(world, sent, waiting.take_if(is_due), &cancel);
            count += 1;
        });
        let mut set = Managed { stored: refreshed.clone(), ..self.managed(config) };
        let run = set.apply_plan(Run { diagnostics: Vec::new(), ..plan });
        let went_back =
            ["was rolled back", "The previous model was sent"].iter().any(|words| run.text().contains(words));
        let (ending, stored) = match mishap {
            Some(Mishap::Kill { keeps_refresh, .. }) if struck.is_cancelled() => {
                (Ending::Killed, if keeps_refresh { refreshed } else { self.stored.clone() })
            }
            _ if went_back => (Ending::WentBack, set.stored),
            _ => (if run.failed() { Ending::Red } else { Ending::Green }, set.stored),
        };
        self.stored = stored;
        self.lab.reconfigure(self.setup.provider_arguments(), CancellationToken::new());
        self.lab.meddle(|_, _| {});
        self.backstage.lock().unwrap().set_scenario(&mut self.lab.world(), "");
        self.tell(|| format!("APPLY {ending:?}\n{}", run.text()));
        Applied { ending, batches: std::mem::take(&mut self.backstage.lock().unwrap().batches) }
    }
}

#[test]
fn seeded_stories_keep_every_promise() {
    keep_every_promise(seeds(0..100).collect());
}

#[test]
fn lifting_a_flexible_vms_protection_is_not_taken_for_its_upgrade() {
    keep_every_promise(vec![257, 284]);
}

fn keep_every_promise(seeds: Vec<u64>) {
    let is_told = seeds.len() == 1;
    let mut tally = Tally::default();
    let breach = |seed| {
        let story = Story::from_seed(seed);
        if is_told {
            println!("{story:?}\n");
        }
        Some(format!("seed {seed}: {}", play(&story, &mut Emulated::new(&story, is_told), &mut tally).err()?))
    };
    let breaches: Vec<_> = seeds.into_iter().filter_map(breach).collect();
    println!("{tally:?}");
    assert!(breaches.is_empty(), "\n{}", breaches.join("\n"));
}
