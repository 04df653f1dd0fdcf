//! How many cores and addresses a change needs beyond those that the resource has.

use super::Pool;
use super::claims::Amounts;
use crate::change::{Change, Work};
use crate::demand::Demand;
use crate::sizes::{Size, Sizes};

const REGIONAL: &str = "cores";
const SPOT: &str = "lowPriorityCores";

/// How many instances there are at the peak of a change.
#[derive(Clone, Copy)]
pub(super) struct Peak {
    pub instances: u64,
    /// Azure builds these too and throws them away. They take addresses, but no quota.
    pub spares: u64,
}

impl Peak {
    pub fn at_rest(demand: &Demand) -> Peak {
        Peak { instances: demand.count, spares: 0 }
    }

    /// The least that it can be, and what it is likely to be. Microsoft gives no number for the spares.
    pub fn of(change: &Change, before: Option<&Demand>, after: &Demand) -> [Peak; 2] {
        let none = Work::default();
        let (work, had) = change.work().zip(before).map_or((&none, 0), |(work, before)| (work, before.count));
        let peak = |instances: u64, spares: fn(u64) -> u64| {
            let added = instances.saturating_sub(had);
            Peak { instances, spares: if after.overprovisions && added > 0 { spares(added) } else { 0 } }
        };
        [
            peak(after.count.max(had.min(after.count) + work.surge), |added| added.min(2)),
            peak(after.count + work.surge + work.possible_surge, |added| (added / 5).max(2)),
        ]
    }
}

/// A mix is charged for its smallest size, and to no family. `None` if a size is not listed.
pub(super) fn cores(subscription: &str, demand: &Demand, sizes: &Sizes, count: u64) -> Option<Amounts> {
    let listed: Vec<&Size> = demand.build.sizes.iter().map(|name| sizes.get(name)).collect::<Option<_>>()?;
    let each = listed.iter().map(|size| size.cores()).min()??;
    let (regular, spot) = match demand.regular {
        _ if !demand.build.is_spot => (count, 0),
        (base, percent) => {
            let rest = count.saturating_sub(base);
            (count - rest + rest * percent / 100, rest * (100 - percent) / 100)
        }
    };
    let family = if let [size] = listed[..] { Some((size.family.as_str(), regular)) } else { None };
    let charges = [(REGIONAL, regular), (SPOT, spot)].into_iter().chain(family);
    let pool = |counter: &str| Pool::Cores {
        subscription: subscription.to_lowercase(),
        location: demand.location.clone(),
        counter: counter.to_owned(),
    };
    Some(charges.map(|(counter, count)| (pool(counter), count * each)).collect())
}

pub(super) fn addresses(demand: &Demand, peak: Peak) -> Amounts {
    let count = peak.instances + peak.spares;
    demand.subnets.iter().map(|(subnet, each)| (Pool::Addresses(subnet.clone()), each * count)).collect()
}

/// What `wanted` has more of.
pub(super) fn beyond(wanted: &Amounts, held: &Amounts) -> Amounts {
    let more = wanted.iter().map(|(pool, amount)| (pool.clone(), amount.saturating_sub(*held.get(pool).unwrap_or(&0))));
    more.filter(|(_, amount)| *amount > 0).collect()
}
