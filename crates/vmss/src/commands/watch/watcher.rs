//! Reads a set again and again, slowly enough to leave an apply its share of Azure's limits.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::Value as Json;
use vmss_arm::{CancellationToken, Client, Context, Error, ResourceId, Settings};
use vmss_fleet::SCALE_SET;
use vmss_rollout::{Fleet, PlatformUpgrade};

use super::rounds::Rounds;
use super::snapshot::Snapshot;

/// The first look at a Flexible set reads every VM, at 25 a second.
const READ_TIMEOUT: Duration = Duration::from_secs(180);
// Azure allows 12 reads a minute of a set and its upgrade, and an apply needs nine of them.
const SET_EVERY: Duration = Duration::from_secs(60);
const UPGRADE_EVERY: Duration = Duration::from_secs(30);
/// Each page of a set's instances takes a token from this bucket. It holds 30, and gains one every six seconds.
const LIST_BUCKET: &str = "Microsoft.Compute/HighCostGetVMScaleSetResource";
const LIST_TOKENS: u32 = 30;
const PER_TOKEN: Duration = Duration::from_secs(6);
/// An apply takes three of every four.
const PER_TOKEN_BESIDE_AN_APPLY: Duration = Duration::from_secs(24);
const UNTHROTTLED_EVERY: Duration = Duration::from_millis(500);

pub struct Watcher {
    client: Client,
    pub id: ResourceId,
    set: Option<(Instant, Json)>,
    upgrade: Option<(Instant, Option<PlatformUpgrade>)>,
    rounds: Rounds,
}

impl Watcher {
    /// `target` is `GROUP/NAME` or a resource id.
    pub async fn new(target: &str, subscription: Option<String>) -> Result<Self> {
        let target = target.trim();
        let whole = target.starts_with('/').then(|| ResourceId::parse(target)).transpose()?;
        let subscription_id = whole.as_ref().map(|id| id.subscription().to_owned()).or(subscription);
        let settings = Settings { subscription_id, ..Settings::default() };
        let client = Client::new(settings.or_environment(|name| std::env::var(name).ok())?)?;
        let id = match (whole, target.split_once('/')) {
            (Some(id), _) if id.is_a(SCALE_SET) => id,
            (None, Some((group, name))) => {
                ResourceId::new(&client.subscription(&context(&client)).await?, group, SCALE_SET, name)?
            }
            _ => bail!("{target:?} does not name a scale set. Give RESOURCE_GROUP/NAME, such as production/web"),
        };
        Ok(Self { client, id, set: None, upgrade: None, rounds: Rounds::default() })
    }

    /// `None` if the set does not exist.
    pub async fn look(&mut self) -> Result<Option<Snapshot>, Error> {
        let (client, ctx, id) = (&self.client, &context(&self.client), &self.id);
        let is_throttled = self.is_throttled();
        let is_recent = |read: Instant, every| is_throttled && read.elapsed() < every;
        let set = match self.set.take() {
            Some((read, set)) if is_recent(read, SET_EVERY) => (read, Some(set)),
            _ => (Instant::now(), vmss_fleet::read_set(client, ctx, id).await?),
        };
        let (read, Some(set)) = set else { return Ok(None) };
        let focus = self.rounds.focus(vmss_fleet::model_of(&set).parts.into_keys().collect());
        let mut fleet = match vmss_fleet::observe(client, ctx, id, &set, &focus).await {
            Err(error) if error.is_not_found() => return Ok(None),
            other => other?,
        };
        self.rounds.fill_in(&mut fleet, &focus);
        self.set = Some((read, set));
        let upgrade = match self.upgrade.take() {
            Some((read, upgrade)) if is_recent(read, UPGRADE_EVERY) => (read, upgrade),
            _ => (Instant::now(), vmss_fleet::latest_upgrade(client, ctx, id).await?),
        };
        Ok(Some(Snapshot { fleet, upgrade: self.upgrade.insert(upgrade).1.clone() }))
    }

    pub fn pause(&self, fleet: &Fleet) -> Duration {
        let pages = u32::try_from(fleet.list_pages).unwrap_or(LIST_TOKENS).clamp(1, LIST_TOKENS);
        match self.client.tokens_left(LIST_BUCKET) {
            _ if !self.is_throttled() => UNTHROTTLED_EVERY,
            // The bucket was full, so nobody else is drawing on it. The next look waits until it is full again.
            Some(left) if left + pages + 1 >= LIST_TOKENS => PER_TOKEN * LIST_TOKENS.saturating_sub(left).max(pages),
            // Together we would only just keep level, so whatever is missing from half a bucket is ours to make up.
            left => PER_TOKEN_BESIDE_AN_APPLY * (pages + (LIST_TOKENS / 2).saturating_sub(left.unwrap_or(LIST_TOKENS))),
        }
    }

    /// The emulator throttles only if its scenario says so.
    fn is_throttled(&self) -> bool {
        self.client.tokens_left(LIST_BUCKET) != Some(u32::MAX)
    }
}

fn context(client: &Client) -> Context {
    client.context(READ_TIMEOUT, CancellationToken::new()).in_real_time()
}
