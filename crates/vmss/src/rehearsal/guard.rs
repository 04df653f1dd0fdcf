//! Keeps the emulator away from real state.
//!
//! A refresh that gets 404 drops the resource from state. For a foreign subscription the emulator answers 403, which is
//! safe. `--subscription` gives that up, so each run of Terraform is checked before its providers get an answer.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use vmss_emulator::Emulator;

use super::invocation::{Identity, Invocation};
use crate::{output, state};

const ADVICE: &str = "With --subscription, a refresh would find nothing in the emulator and drop real resources from state. \
Rehearse in a copy of the configuration that has no backend block, no .terraform folder and no state. To carry a \
rehearsal over several runs, give each the same --state DIR.";

#[derive(Clone, Default)]
pub struct Guard(Arc<Mutex<Verdict>>);

enum Verdict {
    /// These have been checked, before they wrote any state.
    Passed(HashSet<Identity>),
    Refused,
}

impl Default for Verdict {
    fn default() -> Self {
        Verdict::Passed(HashSet::new())
    }
}

impl Guard {
    pub fn post(&self, emulator: &Emulator) {
        let (guard, host) = (self.clone(), emulator.url().replace("https://", ""));
        emulator.guard_subscriptions(move |has_held| guard.admits(&host, has_held));
    }

    pub fn has_refused(&self) -> bool {
        matches!(*self.0.lock().unwrap_or_else(PoisonError::into_inner), Verdict::Refused)
    }

    fn admits(&self, host: &str, has_held: &dyn Fn(&str) -> bool) -> bool {
        let mut verdict = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Verdict::Passed(passed) = &mut *verdict else { return false };
        let checked = Invocation::running_against(host).and_then(|running| {
            let mut new = running.into_iter().filter(|(identity, _)| passed.insert(*identity));
            new.try_for_each(|(_, seen)| check(&seen.context("its working directory cannot be seen")?, has_held))
        });
        if let Err(reason) = &checked {
            output::error(format_args!(
                "refusing to serve Terraform: {}\nFrom now on that subscription gets only 403.",
                explained(reason)
            ));
            *verdict = Verdict::Refused;
        }
        checked.is_ok()
    }
}

pub fn explained(reason: &anyhow::Error) -> String {
    format!("{reason:#}.\n{ADVICE}")
}

/// Fails unless the emulator has held all that any state of this run holds.
pub fn check(invocation: &Invocation, has_held: &dyn Fn(&str) -> bool) -> Result<()> {
    let mut files = BTreeSet::from_iter(state::local_files(&invocation.dir, &invocation.data_dir)?);
    files.extend(
        state::children(&invocation.dir).into_iter().filter(|file| file.extension().is_some_and(|it| it == "tfstate")),
    );
    files.extend(invocation.named_states());
    let states = files.into_iter().filter(|file| file.is_file()).map(|file| Ok((state::read(&file)?, file)));
    let plans = invocation.named_files().filter_map(|file| Some(anyhow::Ok((state::read_from_plan(&file)?, file))));
    for found in states.chain(plans) {
        let (resources, file) = found?;
        let lacking: Vec<_> = azure_ids(&resources).filter(|id| !has_held(id)).collect();
        if let Some(first) = lacking.first() {
            bail!(
                "{} holds resources that the emulator lacks ({} in all), such as {first}",
                file.display(),
                lacking.len()
            );
        }
    }
    Ok(())
}

fn azure_ids(resources: &[Value]) -> impl Iterator<Item = &str> {
    let managed = resources.iter().filter(|resource| resource["mode"] == "managed");
    let instances = managed.filter_map(|resource| resource["instances"].as_array()).flatten();
    let ids = instances.filter_map(|instance| instance["attributes"]["id"].as_str());
    // An association's id is two ids joined by a bar.
    ids.flat_map(|id| id.split('|')).filter(|id| id.to_lowercase().starts_with("/subscriptions/"))
}
