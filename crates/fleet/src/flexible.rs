//! The members of a Flexible set, pieced together from three kinds of read.
//!
//! The set's own list has only names and protection. The list of plain VMs has each one's power and most of its
//! definition. Health, extension settings and standby are only in a VM's own view, which takes a request for each.

use std::collections::BTreeMap;

use jiff::fmt::strtime;
use serde_json::Value as Json;
use vmss_arm::{Client, Context, Error, ResourceId, Route};
use vmss_compute::{MACHINE, json};
use vmss_rollout::{Fleet, Focus, Health, Instance, Role, Stamp};

use crate::likeness::{self, Depth, USER_DATA};
use crate::parse::{self, is, last_name, text};
use crate::{API_VERSION, health_source};

const PROFILE_TAG: &str = "VirtualMachineProfileTimeCreated";
const SECOND: i64 = 1_000_000;

/// One VM, from each read that has it.
struct Sources<'a> {
    name: String,
    member: &'a Json,
    vm: Json,
    depth: Depth,
}

/// VMs' own documents by name, read shortly before a look.
pub type Early = BTreeMap<String, Json>;

pub async fn read_early(client: &Client, ctx: &Context, id: &ResourceId, focus: &Focus) -> Result<Early, Error> {
    let routed = focus.early.iter().filter_map(|name| Some((name.clone(), route_of(id, name, "instanceView")?)));
    let (names, routes): (Vec<_>, Vec<_>) = routed.unzip();
    let read = names.into_iter().zip(client.get_each(ctx, &routes).await?);
    Ok(read.filter_map(|(name, vm)| Some((name, vm?))).collect())
}

pub fn route_of(set: &ResourceId, name: &str, expand: &str) -> Option<Route> {
    let id = ResourceId::new(set.subscription(), set.resource_group(), MACHINE, name).ok()?;
    Some(id.at(API_VERSION).query("$expand", expand))
}

/// `members` is the set's own list.
pub async fn observe(
    client: &Client,
    ctx: &Context,
    (id, set): (&ResourceId, &Json),
    members: &[Json],
    (focus, mut early): (&Focus, Early),
) -> Result<Fleet, Error> {
    let listed = client.list(ctx, &list_of_vms(id).query("$expand", "instanceView")).await?;
    let mut all = paired(members, listed);

    for each in &mut all {
        // The list is newer. If it shows that anything has been done to the VM since, the VM is read again.
        let is_unchanged = |own: &Json| own["properties"]["instanceView"]["statuses"] == each.view()["statuses"];
        if let Some(own) = early.remove(&each.name).filter(is_unchanged) {
            (each.vm, each.depth) = (own, Depth::View);
        }
    }

    let needs_parts = focus.parts.iter().any(|part| part != USER_DATA);
    let needs_view = |each: &Sources| {
        let may_be_on_standby = each.origin(id.name(), set) == Origin::Pool && !focus.members.contains(&each.name);
        may_be_on_standby || (focus.includes(&each.name) && (each.lacks_health(set) || needs_parts))
    };
    let route = |each: &Sources, expand| route_of(id, &each.name, expand);
    let wanted = all.iter_mut().filter(|each| each.depth == Depth::Listed && needs_view(each));
    let (wanted, routes): (Vec<_>, Vec<_>) =
        wanted.filter_map(|each| route(each, "instanceView").map(|route| (each, route))).unzip();
    for (each, own) in wanted.into_iter().zip(client.get_each(ctx, &routes).await?) {
        // One that has been deleted since the list keeps what the list said, and no health.
        (each.vm, each.depth) = own.map_or((each.vm.take(), Depth::Gone), |own| (own, Depth::View));
    }

    let wanted = all.iter_mut().filter(|each| focus.parts.contains(USER_DATA) && focus.includes(&each.name));
    let (wanted, routes): (Vec<_>, Vec<_>) =
        wanted.filter_map(|each| route(each, "userData").map(|route| (each, route))).unzip();
    for (each, own) in wanted.into_iter().zip(client.get_each(ctx, &routes).await?) {
        let Some(own) = own else { continue };
        // An empty text stands for none, since null is what a read that did not ask has.
        json::set(&mut each.vm, "properties.userData", json::text(&own, "properties.userData"));
    }

    let mut fleet = parse::fleet(
        set,
        all.iter().map(|each| each.instance(id.name(), set)).collect(),
        all.iter().map(|each| &each.vm),
    );
    let by_name: BTreeMap<&str, &Sources> = all.iter().map(|each| (each.name.as_str(), each)).collect();
    for instance in &mut fleet.instances {
        let keys = fleet.model.parts.keys().chain(&focus.parts);
        instance.parts = by_name
            .get(instance.id.as_str())
            .map(|each| likeness::parts_of(&each.vm, each.depth, keys))
            .unwrap_or_default();
    }
    Ok(fleet)
}

/// A VM in only one of the two lists is kept, with what the other would have told left unknown.
fn paired(members: &[Json], vms: Vec<Json>) -> Vec<Sources<'_>> {
    let name = |vm: &Json| text(&vm["name"]).or_else(|| last_name(&vm["id"])).unwrap_or_default();
    let mut all = BTreeMap::new();
    for member in members {
        let sources = Sources { name: name(member), member, vm: member.clone(), depth: Depth::Listed };
        all.insert(sources.name.to_lowercase(), sources);
    }
    for vm in vms {
        let member = all.get(&name(&vm).to_lowercase()).map_or(&Json::Null, |known| known.member);
        all.insert(name(&vm).to_lowercase(), Sources { name: name(&vm), member, vm, depth: Depth::Listed });
    }
    all.into_values().collect()
}

#[derive(PartialEq)]
enum Origin {
    Set,
    Pool,
    Elsewhere,
}

impl Sources<'_> {
    fn view(&self) -> &Json {
        &self.vm["properties"]["instanceView"]
    }

    /// Whether its own view may have a health report that has not been read. A VM keeps a health extension that the model
    /// has dropped until it is upgraded, and the list does not say of what kind an extension is.
    fn lacks_health(&self, set: &Json) -> bool {
        let has_more_extensions = json::items(&self.vm, "resources").len() > vmss_compute::extensions(set).len();
        self.view()["vmHealth"].is_null() && (health_source::exists(set) || has_more_extensions)
    }

    /// A set names its VMs `{set}_{8 hex digits}`, and a standby pool `{pool}_{8 hex digits}` (Microsoft's docs). A VM
    /// that came from another set has such a name too, but not this set's prefix and six characters as its host name.
    fn origin(&self, set_name: &str, set: &Json) -> Origin {
        let is_serial = |suffix: &str| suffix.len() == 8 && suffix.chars().all(|c| c.is_ascii_hexdigit());
        let maker = self.name.rsplit_once('_').filter(|(_, suffix)| is_serial(suffix)).map(|(maker, _)| maker);
        let prefix = json::text(parse::profile(set), "osProfile.computerNamePrefix").to_lowercase();
        let host = json::text(&self.vm, "properties.osProfile.computerName").to_lowercase();
        // With a specialised image, neither the set nor the VM has a name for the host.
        let has_our_host_name = host.strip_prefix(&prefix).is_some_and(|rest| rest.len() == 6 || host.is_empty());
        match maker {
            // A pool may have the name of its set, and then only the set's tag tells their VMs apart.
            Some(maker) if maker.eq_ignore_ascii_case(set_name) => match self.vm["tags"][PROFILE_TAG].is_null() {
                true => Origin::Pool,
                false => Origin::Set,
            },
            Some(_) if has_our_host_name && parse::profile(set).is_object() => Origin::Pool,
            _ if is(&self.member["properties"]["modelDefinitionApplied"], "VirtualMachineScaleSet") => Origin::Set,
            _ => Origin::Elsewhere,
        }
    }

    fn instance(&self, set_name: &str, set: &Json) -> Instance {
        let mut instance = parse::instance(set, self.name.clone(), self.member, &self.vm);
        instance.role = match self.origin(set_name, set) {
            _ if self.view()["isVMInStandbyPool"] == true => Role::Standby,
            Origin::Pool if self.depth == Depth::Gone => Role::Standby,
            Origin::Set | Origin::Pool => Role::Member,
            Origin::Elsewhere => Role::Attached,
        };
        if self.depth == Depth::Listed && self.lacks_health(set) {
            instance.health = Health::Unread;
        }
        if self.depth == Depth::Gone && instance.health == Health::NoSource {
            instance.health = Health::Unknown;
        }
        instance.profile_time = profile_time(&self.vm["tags"][PROFILE_TAG], instance.born);
        instance
    }
}

/// The tag is the time of the profile that the VM was built from, cut to seconds (recorded), so that profile was
/// written before the next second began. If the tag is later than the VM's birth, an upgrade has renewed it.
fn profile_time(tag: &Json, born: Option<Stamp>) -> Option<Stamp> {
    let parsed = tag.as_str().and_then(|tag| strtime::parse("%m/%d/%Y %I:%M:%S %p %:z", tag).ok()?.to_timestamp().ok());
    let Some(tagged) = parsed.map(|time| time.as_microsecond()) else { return born };
    let latest = Stamp(tagged + SECOND - 1);
    Some(born.filter(|born| born.0 >= tagged).map_or(latest, |born| born.min(latest)))
}

/// The route that lists a set's members as plain VMs.
pub(crate) fn list_of_vms(set: &ResourceId) -> Route {
    let filter = format!("'virtualMachineScaleSet/id' eq '{}'", set.to_string().replace('\'', "''"));
    set.group_at(API_VERSION).join("providers").join(MACHINE).query("$filter", &filter)
}
