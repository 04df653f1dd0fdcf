//! Runs `before_instance` and `after_instance`. What Azure says of an instance reaches a hook only in its environment.

mod process;
mod running;

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId, Secrets};
use vmss_rollout::{Direction, Hook, HookFailure, Instance};

pub(crate) use running::Running;

use crate::member::{interfaces_of, private_address};
use crate::{PROGRESS_FILE, Surroundings};

/// A batch can have 1,000 instances, and each run is a process.
const MOST_AT_ONCE: usize = 100;
/// What Terraform tells a provider for its handshake. A hook that runs Terraform itself must not inherit it.
const PLUGIN_VARIABLES: [&str; 6] = [
    "TF_PLUGIN_MAGIC_COOKIE",
    "PLUGIN_CLIENT_CERT",
    "PLUGIN_PROTOCOL_VERSIONS",
    "PLUGIN_MIN_PORT",
    "PLUGIN_MAX_PORT",
    PROGRESS_FILE,
];

#[derive(Clone, Default)]
pub struct Hooks {
    /// Each is a program and its arguments, or empty.
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub timeout: Duration,
}

/// Gives the runs that failed. When `ctx` ends or `is_abandoned` is set, so does every run.
pub(crate) async fn run(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    Surroundings { hooks, secrets, .. }: &Surroundings,
    (hook, direction): (Hook, Direction),
    instances: &[Instance],
    is_abandoned: Arc<AtomicBool>,
) -> Result<Vec<HookFailure>, Error> {
    let words = if hook == Hook::Before { &hooks.before } else { &hooks.after };
    let Some((program, arguments)) = words.split_first() else { return Ok(Vec::new()) };
    let secrets = &secrets.clone().and(Secrets::of_arguments(arguments));
    // Every address is read first, so that a refusal cannot leave half of a batch drained.
    let reads =
        stream::iter(0..instances.len()).map(|index| interfaces_of(client, ctx, (id, set), &instances[index].id));
    let interfaces: Vec<Vec<Json>> = reads.buffered(MOST_AT_ONCE).try_collect().await?;
    let run_one = async |index: usize| {
        let (instance, mut command) = (&instances[index], Command::new(program));
        PLUGIN_VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
        command.args(arguments).envs([
            ("VMSS_SET_ID", id.to_string().as_str()),
            ("VMSS_INSTANCE_ID", &instance.id),
            ("VMSS_COMPUTER_NAME", instance.computer_name.as_deref().unwrap_or_default()),
            ("VMSS_PRIVATE_IP", private_address(&interfaces[index]).unwrap_or_default()),
            ("VMSS_ZONE", instance.zone.as_deref().unwrap_or_default()),
            ("VMSS_DIRECTION", if direction == Direction::Back { "rollback" } else { "forward" }),
        ]);
        let (ctx, timeout, is_abandoned) = (ctx.clone(), hooks.timeout, is_abandoned.clone());
        let is_stopped = move || ctx.check().is_err() || is_abandoned.load(Ordering::Relaxed);
        let ended = tokio::task::spawn_blocking(move || process::run(command, timeout, is_stopped)).await;
        let process::Failure { how, output } =
            ended.unwrap_or_else(|error| Err(process::Failure::unstarted(error))).err()?;
        Some(HookFailure { instance: instance.id.clone(), how, last_lines: output.last_lines(secrets) })
    };
    let ends: Vec<_> = stream::iter(0..instances.len()).map(run_one).buffer_unordered(MOST_AT_ONCE).collect().await;
    ctx.check()?;
    let mut failures: Vec<HookFailure> = ends.into_iter().flatten().collect();
    failures.sort_by_key(|failure| (failure.instance.len(), failure.instance.clone()));
    Ok(failures)
}
