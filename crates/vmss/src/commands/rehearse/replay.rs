//! Plays a rehearsal again on the dashboard, slowly enough to follow. Each row stays as a card of its own.

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Result;
use vmss_emulator::{Emulator, Options, Pace, Scenario, World};
use vmss_rehearse::{Plan, Screen, Viewer};

use crate::output;
use crate::signals::Stop;

/// Emulated seconds a real second, and the longest that one wait is shown for.
const PACE: u32 = 150;
const LONGEST_PAUSE: Duration = Duration::from_millis(300);

struct Dashboard(Weak<Emulator>);

#[tokio::main]
pub async fn serve(plan: Plan, own: Option<Scenario>) -> Result<()> {
    let mut stop = Stop::listen()?;
    let scenario = Scenario { pace: Pace::Scaled(0.0), ..Scenario::default() };
    let emulator = Arc::new(Emulator::start(Options { scenario, ..Options::default() }).await?);
    emulator.with_world(|world| world.caption_replay("The replay is about to begin."));
    output::message(format_args!(
        "Open this to start the replay. Ctrl-C ends it.\nDashboard: {}",
        emulator.dashboard_url()
    ));
    tokio::select! {
        () = emulator.wait_until(World::is_replay_watched) => {}
        _ = stop.requested() => return Ok(()),
    }
    // On a thread of its own, which Ctrl-C need not wait for. It must not keep the emulator from cleaning up.
    let weak = Arc::downgrade(&emulator);
    std::thread::spawn(move || {
        vmss_rehearse::rehearse(&plan, own.as_ref(), Some(&Dashboard(weak.clone())));
        show(&weak, |world| world.caption_replay("The replay is over. Each card shows how one row ended."));
    });
    stop.requested().await;
    Ok(())
}

impl Screen for Dashboard {
    fn viewer(&self, address: &str, scene: &str) -> Viewer {
        let (emulator, label) = (self.0.clone(), format!("if {scene}"));
        show(&emulator, |world| world.caption_replay(&format!("Replaying {address}, {label}.")));
        let label = format!("{}, {label}", shorten(address));
        let mut shown = None;
        Box::new(move |twin, since| {
            let passed = twin.now().since(shown.replace(twin.now()).unwrap_or(twin.now()));
            std::thread::sleep((passed / PACE).min(LONGEST_PAUSE));
            show(&emulator, |world| world.mirror(twin, since, &label));
        })
    }
}

fn show(emulator: &Weak<Emulator>, change: impl FnOnce(&mut World)) {
    if let Some(emulator) = emulator.upgrade() {
        emulator.with_world(change);
    }
}

/// `module.shop.azurerm_linux_virtual_machine_scale_set.web` becomes `shop.web`.
fn shorten(address: &str) -> String {
    let steps = address.split('.').filter(|step| *step != "module" && !step.starts_with("azurerm_"));
    steps.collect::<Vec<_>>().join(".")
}
