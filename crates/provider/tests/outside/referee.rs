//! The gate's rules, judged by what a user could see: the forecast, the apply's colour and words, and the truth in
//! Azure. It knows nothing of how the provider decides, and every story comes before it.

use vmss_emulator::{Power, SecretDigests, SetFacts, digest};

use crate::chronicle::{Apply, Chronicle, Life, Removal};
use crate::mishaps::Sequel;
use crate::staging::Version;
use crate::story::{Flaw, Incident, Part, Story, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Until an instance has served on the change for a soak, only the first batch of serving instances gets it,
    /// and one batch more after each kill.
    Exposure,
    Budget,
    Drain,
    Forecast,
    /// A change whose flaw shows within the soak ends red.
    BadIsRed,
    /// With `RollBack`, a failed apply leaves a model on which new instances work.
    ProvenModel,
    /// A good change ends green, or red for a cause outside it that the error names, and is not taken back for that.
    Blame,
    /// A green apply has brought every instance the change, and the last of them has soaked.
    Green,
    Count,
    /// After a red apply, one more mends everything: of the same change if it is good, and of its revert if not.
    WayOut,
    /// A retired secret never comes back, and in the end the model and every instance have the configured ones.
    Secrets,
    /// In the end the set has its mode, the configured image, size and extensions, and no instance that was left off.
    Leftovers,
    /// An apply that cannot keep its record says so. With a record, the apply after a killed create goes on with the set.
    Record,
    /// No old instance that serves is deleted until every one has a successor that has soaked.
    BlueGreen,
    /// A recreated set that nobody else has disturbed ends with its zones even.
    Zones,
}

pub type Breach = (Rule, String);

pub struct Ending<'a> {
    pub is_green: bool,
    pub text: &'a str,
    pub left: Left,
    pub hooks: &'a [String],
}

/// What is in Azure once an apply has ended.
pub struct Left {
    pub set: SetFacts,
    /// The names of those in the set's model.
    pub extensions: Vec<String>,
}

/// Experiments on what the apply left.
pub trait Aftermath {
    fn left(&self) -> Left;
    fn import(&mut self) -> Result<(), String>;
    /// The instances of a scale-out that show the flaw.
    fn failures_of_a_scale_out(&mut self) -> Vec<String>;
    fn is_plan_empty(&mut self) -> Result<(), String>;
    /// One more apply, with no bystander about. Gives what it said.
    fn recover(&mut self, reverts: bool) -> Result<String, String>;
}

/// An illness that Azure has reported for this many seconds is one that anybody who is watching has seen.
const SEEN: u64 = 45;

macro_rules! require {
    ($rule:ident, $holds:expr, $($breach:tt)*) => {
        if !$holds {
            return Err((Rule::$rule, format!($($breach)*)));
        }
    };
}

pub fn judge(first: &Story, chronicle: &Chronicle, ending: &Ending, later: &mut impl Aftermath) -> Result<(), Breach> {
    let story = &first.as_last_configured();
    let (last, killed) = chronicle.applies.split_last().unwrap();
    let case = Case { first, story, chronicle, ending, last, killed };
    case.no_retired_secret_comes_back()?;
    case.exposure_is_earned()?;
    case.orders_keep_their_limits()?;
    case.count_is_right(ending.left.set.capacity, ending.is_green, ending.text)?;
    case.says_when_it_has_no_record()?;
    require!(Blame, !ending.text.contains("Time ran out"), "it waited until its time ran out");
    if story.subject == Subject::NewSet && ending.text.contains("already exists") {
        return case.import_is_the_way_on(later);
    }
    case.old_fleet_waits_for_the_new()?;
    case.unverifiable_is_not_called_done()?;
    // What the block insists on cannot bring the change here, nor take it back from an instance that was built with it.
    if first.is_undeliverable() {
        return Ok(());
    }
    if case.may_overlook_the_flaw() {
        return Ok(());
    }
    match (ending.is_green, story.is_bad()) {
        (true, true) => case.nothing_could_show_the_flaw()?,
        (false, false) => case.cause_lies_outside()?,
        (true, false) | (false, true) => {}
    }
    if ending.is_green {
        return case.green_is_whole(later);
    }
    // A new set that fails is tainted, and has no earlier model.
    if story.subject != Subject::NewSet {
        case.leaves_a_proven_model(later)?;
        case.one_more_apply_mends_it(later)?;
    }
    Ok(())
}

struct Case<'a> {
    /// The story with its whole change, and with what the last apply's configuration has of it.
    first: &'a Story,
    story: &'a Story,
    chronicle: &'a Chronicle,
    ending: &'a Ending<'a>,
    last: &'a Apply,
    killed: &'a [Apply],
}

/// What is promised of a set without a record.
impl Case<'_> {
    /// Whether an apply that followed a kill had no record of it.
    fn is_kill_unrecorded(&self) -> bool {
        !self.killed.is_empty() && self.last.lacks_record
    }

    /// Azure does not show secrets, and a visible change that came with one explains the write well enough.
    fn may_miss_secrets(&self) -> bool {
        self.is_kill_unrecorded() && self.first.mixes_secret_and_visible() && self.first.mishaps.sequel != Sequel::Same
    }

    /// An extension that neither the state nor the configuration has may be someone else's, so it is not deleted.
    fn may_keep_added_extension(&self) -> bool {
        self.is_kill_unrecorded() && self.first.adds_health_extension() && self.story.parts.is_empty()
    }

    /// The flaw is in a part that a revert may leave behind for one of those reasons, so the applies must keep their
    /// limits and may end in either colour.
    fn may_overlook_the_flaw(&self) -> bool {
        let part = self.first.parts[0];
        let may_stay = (part.is_secret() && self.may_miss_secrets())
            || (part == Part::HealthSource && self.may_keep_added_extension());
        self.first.is_bad() && may_stay
    }

    /// The secrets in a state that has missed a write may be retired ones, so a rollback leaves the configured ones.
    /// Without a record, a killed apply's write cannot be told from one that an older state has missed.
    fn may_keep_secrets_in_a_rollback(&self) -> bool {
        self.story.mishaps.older_state.is_some() || self.is_kill_unrecorded()
    }

    /// Only the configuration puts the mode back, and an extension resource's has none.
    fn may_stay_manual(&self) -> bool {
        self.is_kill_unrecorded() && self.story.subject == Subject::ExtensionResource
    }

    fn says_when_it_has_no_record(&self) -> Result<(), Breach> {
        let says_so = [self.ending.text, &self.last.forecast].iter().any(|it| it.contains("could not keep its record"));
        let is_refused = self.story.mishaps.is_tag_refused;
        require!(Record, says_so || !is_refused || !self.last.has_written_change, "it does not say that it has none");
        require!(Record, is_refused || !says_so, "it says that it has none, and Azure refused nothing");
        Ok(())
    }

    /// A set whose create has finished, or that has no record, looks like one of another configuration.
    fn import_is_the_way_on(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let is_unknown = self.is_kill_unrecorded() || self.killed.iter().any(|apply| apply.has_finished);
        require!(Record, is_unknown, "it does not know the set of a killed create");
        require!(Record, self.ending.text.contains("import"), "it does not say to import the set");
        later.import().map_err(|why| (Rule::WayOut, why))?;
        if self.story.is_bad() { Ok(()) } else { self.one_more_apply_mends_it(later) }
    }
}

/// What is promised of each method.
impl Case<'_> {
    fn old_fleet_waits_for_the_new(&self) -> Result<(), Breach> {
        let orders = self.chronicle.orders.iter().filter(|it| it.is_forward && it.takes_old);
        // A kill or a bystander can leave a count that the apply must first bring down, and that deletes old instances.
        let is_undisturbed =
            self.killed.is_empty() && self.chronicle.chosen_count.is_none() && !self.chronicle.has_foreign_model;
        for order in orders.filter(|it| {
            self.story.delivery.is_blue_green
                && it.instances.iter().any(|id| self.chronicle.lives[id].exposure.is_some())
        }) {
            require!(BlueGreen, order.unsoaked == 0, "new instances had not soaked at {order:?}");
            require!(BlueGreen, order.old_left == 0 || !is_undisturbed, "the new fleet was not whole at {order:?}");
        }
        Ok(())
    }

    fn unverifiable_is_not_called_done(&self) -> Result<(), Breach> {
        let has_secret = self.story.parts.iter().any(|part| part.is_secret());
        if !self.story.is_unverifiable() || !has_secret || !self.ending.is_green || self.chronicle.has_foreign_model {
            return Ok(());
        }
        let warning = self.ending.text.split("Instances may lack the change").nth(1).unwrap_or_default();
        let is_told = |id: &&String| names_instance(warning, id) || self.killed.iter().any(|apply| apply.has_finished);
        let untold: Vec<_> =
            self.those(|life| life.was_there && !life.is_gone).into_iter().filter(|id| !is_told(id)).collect();
        require!(Green, untold.is_empty(), "it does not say that {untold:?} may lack the change");
        Ok(())
    }

    fn zones_are_even(&self) -> Result<(), Breach> {
        let (story, instances) = (self.story, &self.ending.left.set.instances);
        let is_undisturbed = self.killed.is_empty()
            && self.chronicle.chosen_count.is_none()
            && !story.delivery.has_standby_pool
            && self
                .those(|life| {
                    life.removal.is_some_and(|it| it != Removal::Apply) || !(life.is_gone || life.facts.serving)
                })
                .is_empty();
        let sizes = ["1", "2", "3"].map(|zone| instances.iter().filter(|it| it.zone.as_deref() == Some(zone)).count());
        let spread = sizes.iter().max().unwrap() - sizes.iter().min().unwrap();
        require!(Zones, spread <= 1 || !is_undisturbed, "they have {sizes:?}");
        Ok(())
    }
}

impl Case<'_> {
    fn those(&self, which: impl Fn(&Life) -> bool) -> Vec<&String> {
        self.chronicle.lives.iter().filter(|(_, life)| which(life)).map(|(id, _)| id).collect()
    }

    fn no_retired_secret_comes_back(&self) -> Result<(), Breach> {
        let time = self.chronicle.retired_back_at;
        require!(Secrets, time.is_none(), "the retired one was back at {time:?}");
        Ok(())
    }

    /// A canary that is scaled in or evicted before anything is seen to be wrong with it may be replaced, twice over.
    fn exposure_is_earned(&self) -> Result<(), Breach> {
        let is_unearned = |life: &Life| life.exposure.is_some_and(|it| it.was_serving && !it.had_proof);
        let left_well =
            |life: &Life| life.removal == Some(Removal::Chance) && life.shown_flaw < life.shown_half_moved + SEEN;
        let (all, staying) = (self.those(is_unearned), self.those(|life| is_unearned(life) && !left_well(life)));
        let count = self.chronicle.most_instances;
        let for_older =
            self.story.first_batch(count) + self.killed.len() * self.story.first_batch_without_a_surge(count);
        // A surge takes the place of the canary, so the next apply may try the change on all of a killed apply's extra
        // instances. That allows no more of the instances that the set had before.
        let extras = self.killed.iter().map(|it| it.surge).max().unwrap_or(0);
        let allowed = for_older.max(self.story.first_batch(count) + extras);
        require!(
            Exposure,
            staying.len() <= allowed && all.len() <= 3 * allowed,
            "{all:?} got it unproven, and {allowed} may"
        );
        let (all, staying) =
            [all, staying].map(|ids| ids.into_iter().filter(|id| self.chronicle.lives[*id].was_there).count()).into();
        require!(
            Exposure,
            staying <= for_older && all <= 3 * for_older,
            "{all} of the set's own instances got it unproven, and {for_older} may"
        );
        // New instances take traffic, so no more of them are built without proof either.
        let built = self.those(|life| life.is_built_unproven && life.removal.is_none_or(|it| it == Removal::Illness));
        let allowed = (1 + self.killed.len())
            * self.story.first_batch_without_a_surge(count).max(self.story.budget(count) * self.killed.len().min(1));
        let is_limited = self.story.is_surely_recreated() && self.story.subject == Subject::Set;
        require!(Exposure, built.len() <= allowed || !is_limited, "{built:?} were built unproven, and {allowed} may");
        Ok(())
    }

    fn orders_keep_their_limits(&self) -> Result<(), Breach> {
        let story = self.story;
        let budget = story.budget(self.chronicle.most_instances);
        for order in &self.chronicle.orders {
            let Apply { forecast, surge, .. } = &self.chronicle.applies[order.apply];
            let surplus = order.surplus + self.mistaken_for_losses() + self.beyond_a_creates_count();
            let is_within = match *surge {
                _ if order.taken == 0 => true,
                _ if order.verb == "delete" && !self.first.recreates() => true,
                _ if order.verb == "delete" && order.taken <= surplus => {
                    !order.takes_old || !order.is_forward || order.built_and_down == 0
                }
                1.. if order.verb == "delete" && order.is_forward => !order.takes_old,
                _ if order.verb == "delete" => order.taken - surplus + order.down <= budget,
                0 => order.taken + order.down <= budget,
                surge if order.is_forward => order.taken + order.down_with_change <= surge,
                surge => order.taken <= surge.max(budget),
            };
            require!(Budget, is_within, "it is exceeded after {} s, by {order:?}", order.time);
            let word = if order.verb == "delete" { "delet" } else { "instance" };
            require!(Forecast, forecast.contains(word), "{order:?} is not in it");
            require!(Forecast, order.verb != "reimage" || forecast.contains("reimage"), "{order:?} is not in it");
            for id in order
                .instances
                .iter()
                .filter(|id| story.block.hooks.is_some() && !self.chronicle.lives[*id].is_evicted())
            {
                let last = order.hooks.iter().rfind(|line| line.ends_with(&format!(" {id}")));
                require!(
                    Drain,
                    last.is_some_and(|line| line.starts_with("before")),
                    "{id} was in service at {order:?}"
                );
            }
        }
        // Nothing but the record tells which instances a killed apply had drained.
        if self.is_kill_unrecorded() {
            return Ok(());
        }
        // One that is well, and that an apply has drained, must be back in service at the end.
        let is_due = |life: &Life| life.exposure.is_none() || (self.ending.is_green && !self.killed.is_empty());
        for (id, life) in self.chronicle.present().filter(|(_, life)| life.is_shown_healthy() && is_due(life)) {
            let last = self.ending.hooks.iter().rfind(|line| line.ends_with(&format!(" {id}")));
            let is_named =
                self.ending.text.lines().any(|line| line.starts_with("Drained and not moved") && line.contains(id));
            let is_back = last.is_none_or(|line| line.starts_with("after"));
            require!(
                Drain,
                is_back
                    || (is_named && life.sickened.is_some())
                    || (life.exposure.is_none() && self.chronicle.is_changed(life)),
                "{id} was left drained"
            );
        }
        Ok(())
    }

    /// A scale-in that takes an ill instance, or one of a set whose evictions delete, looks just like a reaper or an eviction, which choose no count.
    /// So this many instances may be taken for extra ones although an autoscaler has counted on them.
    fn mistaken_for_losses(&self) -> usize {
        let is_spot = self.story.bystanders.spot == Some("Delete");
        let is_like_a_loss =
            |life: &Life| life.removal == Some(Removal::Chance) && (is_spot || life.shown_down_before_removal);
        self.those(is_like_a_loss).len().min(self.last.extras)
    }

    /// The create that follows a killed one scales in to its configured count, whatever an autoscaler has chosen.
    fn beyond_a_creates_count(&self) -> usize {
        let is_second_create = self.story.subject == Subject::NewSet && !self.killed.is_empty();
        self.chronicle
            .chosen_count
            .filter(|_| is_second_create)
            .map_or(0, |it| it.saturating_sub(self.story.size as usize))
    }

    /// The count is the configured one, or the last that an autoscaler chose, less what reapers and evictions took.
    fn count_is_right(&self, count: usize, is_green: bool, text: &str) -> Result<(), Breach> {
        let (story, chronicle) = (self.story, self.chronicle);
        let chosen = chronicle.chosen_count.unwrap_or(story.size as usize);
        // Terraform gives a create the configured count whatever `ignore_changes` says, also the one after a kill.
        let asked =
            if story.subject == Subject::NewSet && !self.killed.is_empty() { story.size as usize } else { chosen };
        let mistaken = self.mistaken_for_losses();
        // Only the record tells a killed apply's delete from an autoscaler's scale-in.
        let is_delete_unknown =
            self.first.recreates() && self.is_kill_unrecorded() && !(story.is_count_configured() && is_green);
        let unbuilt = if is_delete_unknown { self.killed.len() * story.budget(chronicle.most_instances) } else { 0 };
        let least = chosen.min(asked).saturating_sub(chronicle.losses + mistaken + unbuilt);

        let is_open = !story.is_count_configured();
        let all_may_stay = !is_green && text.contains("The set still has");
        // Without a record a killed apply's extra instances are ordinary ones, which only a configured count removes.
        // So they are if the count has fallen, because nobody was left who had seen why.
        let are_ordinary = (self.is_kill_unrecorded() || chronicle.was_count_lowered) && (is_open || !is_green);
        let staying = match (all_may_stay, are_ordinary) {
            (true, _) => &chronicle.applies[..],
            (false, true) => self.killed,
            (false, false) => &[],
        };
        let most = chosen.max(asked) + staying.iter().map(|apply| apply.extras).sum::<usize>();
        require!(Count, (least..=most).contains(&count), "it is {count}, and should be {least} to {most}");
        Ok(())
    }

    /// The instances that have shown the flaw, or will, and that the apply had to answer for.
    fn victims(&self) -> Vec<&String> {
        self.those(|life| {
            let is_struck =
                life.facts.zone.as_deref() == Some("3") || !matches!(self.story.flaw, Flaw::DiesInLastZone(_));
            let is_doomed = is_struck && !life.is_gone && !life.is_evicted() && self.chronicle.is_changed(life);
            let is_unexcused = !life.was_sick_before && life.sickened.is_none();
            is_unexcused
                && (life.shown_flaw_lately() >= SEEN
                    || (is_doomed && (life.is_the_applys || life.exposure.is_some_and(|it| it.was_serving))))
        })
    }

    fn nothing_could_show_the_flaw(&self) -> Result<(), Breach> {
        let victims = self.victims();
        require!(BadIsRed, victims.is_empty(), "it is green, and {victims:?} have the flaw");
        let says_so = self.ending.text.contains("Nothing has tried")
            || self.story.subject == Subject::NewSet
            || self.killed.iter().any(|apply| apply.has_finished || apply.forecast.contains("nothing tries"));
        require!(
            BadIsRed,
            says_so || self.chronicle.proven_at.is_some(),
            "it is green, and does not say that nothing tried it"
        );
        Ok(())
    }

    fn cause_lies_outside(&self) -> Result<(), Breach> {
        let (chronicle, text) = (self.chronicle, self.ending.text);
        let mut causes = chronicle.causes.clone();
        causes.extend(self.those(|life| life.was_sick_before).into_iter().cloned());
        causes.extend(self.story.bystanders.failing_operations.map(|_| "InternalExecutionError".to_owned()));
        let error = text.split("Warning:").next().unwrap_or_default();
        let is_named = |cause: &String| match chronicle.lives.contains_key(cause) {
            true => names_instance(error, cause) || error.contains("someone else has deleted"),
            false => error.contains(cause),
        };
        require!(Blame, causes.iter().any(is_named), "it is red, and names none of {causes:?}");
        // Without proof, the model has to go back whatever stopped the apply.
        let went_on = self.went_beyond_the_first_batch();
        require!(
            Blame,
            chronicle.restored_at.is_none() || !went_on || self.looks_bad(),
            "it had proof, and was taken back"
        );
        Ok(())
    }

    /// Whether the last apply gave more serving instances the change at some moment than may have it without proof.
    fn went_beyond_the_first_batch(&self) -> bool {
        let taken_at =
            |life: &Life| life.exposure.filter(|it| it.was_serving && it.time >= self.last.start).map(|it| it.time);
        let having = |time: u64| {
            self.those(|life| taken_at(life).is_some_and(|it| it <= time) && life.removed_at.is_none_or(|it| it > time))
                .len()
        };
        let allowed = match self.killed {
            [] => self.story.first_batch(self.chronicle.most_instances),
            _ => self.story.first_batch_without_a_surge(self.chronicle.most_instances),
        };
        self.chronicle.lives.values().filter_map(taken_at).any(|time| having(time) > allowed)
    }

    /// Whether bystanders made a good change look just as a bad one would, so that the rules demand its rollback. That
    /// takes more than one casualty, or one that no older instance outlives, or one that a second try cannot bring back.
    fn looks_bad(&self) -> bool {
        let fell_on_it = |life: &Life| {
            life.sickened
                .is_some_and(|(time, _)| life.exposure.is_none_or(|it| it.time <= time + SEEN) && life.has_run_change)
        };
        let casualties = self.those(|life| {
            fell_on_it(life) || (life.removal == Some(Removal::Illness) && life.has_run_change && !life.was_sick_before)
        });
        let is_pardonable = |id: &String| {
            let life = &self.chronicle.lives[id];
            let has_lost_witnesses =
                !self.those(|other| other.removal.is_some_and(|it| it != Removal::Apply)).is_empty();
            // Azure does not show which of a killed apply's instances has run the change longest.
            let has_known_age = self.killed.is_empty() || life.exposure.is_some_and(|it| it.time >= self.last.start);
            life.sickened.is_some_and(|(_, has_elder)| has_elder)
                && has_known_age
                && !life.is_incurable
                && !has_lost_witnesses
        };
        match casualties[..] {
            [] => false,
            [lone] => !is_pardonable(lone),
            _ => true,
        }
    }

    fn green_is_whole(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let (story, chronicle, set) = (self.story, self.chronicle, &self.ending.left.set);
        require!(Green, set.mode == story.mode || self.may_stay_manual(), "the mode is {}", set.mode);
        // A pipeline's own change is for the next plan to show.
        if chronicle.has_foreign_model {
            return Ok(());
        }
        self.is_as_configured(&self.ending.left, Version::New)?;
        self.zones_are_even()?;
        let latest = set.models.iter().find(|model| model.latest).map(|model| model.number);
        let goal = if story.parts.is_empty() { latest } else { chronicle.new_model };
        let behind = self.those(|life| !life.is_gone && Some(life.facts.model) != goal);
        require!(Green, behind.is_empty() || self.may_miss_secrets(), "{behind:?} lack the change");
        let is_young =
            |life: &Life| life.serving_since.is_some_and(|since| chronicle.now < since + u64::from(story.block.soak));
        let is_excused = |life: &Life| life.was_sick_before || life.sickened.is_some() || life.is_evicted();
        let young = self.those(|life| !life.is_gone && life.is_the_applys && !is_excused(life) && is_young(life));
        // After an apply that had finished, what the next one builds is a plain scale-out of a proven model.
        let is_proven =
            story.parts.is_empty() || (self.killed.iter().any(|it| it.has_finished) && !self.last.has_written_change);
        require!(Green, young.is_empty() || is_proven, "{young:?} have not soaked");
        match story.is_bad() {
            true => Ok(()),
            false => later.is_plan_empty().map_err(|plan| (Rule::Green, format!("the next plan is not empty. {plan}"))),
        }
    }

    fn is_as_configured(&self, left: &Left, version: Version) -> Result<(), Breach> {
        let (story, set) = (self.story, &left.set);
        let instances = || set.instances.iter().filter(|it| !it.leaving);
        let is_right =
            |part, found: &Option<String>| found.as_ref().is_none_or(|it| *it == digest(story.value(part, version)));
        let are_right = |it: &SecretDigests| {
            is_right(Part::Password, &it.admin_password) && is_right(Part::CustomData, &it.custom_data)
        };
        if !self.may_miss_secrets() {
            require!(Secrets, are_right(&set.secrets), "the model has others than the configured ones");
            let wrong: Vec<_> = instances().filter(|it| it.secrets != set.secrets).map(|it| &it.instance_id).collect();
            require!(Secrets, wrong.is_empty(), "{wrong:?} have others than the configured ones");
        }

        let (image, size) = (story.value(Part::Image, version), story.value(Part::Size, version));
        require!(
            Leftovers,
            set.image.ends_with(image) && set.size == size,
            "the model has {} on {}",
            set.image,
            set.size
        );
        // An instance is judged by the version that it runs, whether or not its own model names that.
        let exact = if image == "latest" { Part::Image.marker() } else { image };
        for instance in instances() {
            let (runs, found_size) = (instance.image_version.as_ref().unwrap_or(&instance.image), &instance.size);
            require!(Leftovers, runs.ends_with(exact) && found_size == size, "there is {runs} on {found_size}");
        }
        let configured = story.set(version)["extension"].take();
        let is_wanted = |name: &str| match name {
            "agent" => self.chronicle.has_foreign_model,
            "resource" => story.subject == Subject::ExtensionResource,
            "health" if self.may_keep_added_extension() => true,
            _ => configured.as_array().unwrap().iter().any(|it| it["name"] == name),
        };
        require!(Leftovers, left.extensions.iter().all(|it| is_wanted(it)), "the model has {:?}", left.extensions);
        require!(Leftovers, set.mode == story.mode || self.may_stay_manual(), "the mode is {}", set.mode);
        let has_evictions =
            story.bystanders.spot == Some("Deallocate") && story.has_incident(|it| matches!(it, Incident::Evict(_)));
        let off: Vec<_> = instances().filter(|it| it.power == Power::Deallocated).map(|it| &it.instance_id).collect();
        require!(Leftovers, off.is_empty() || has_evictions, "{off:?} are off");
        Ok(())
    }

    fn one_more_apply_mends_it(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let reverts = self.story.is_bad();
        let text = later.recover(reverts).map_err(|why| (Rule::WayOut, why))?;
        let left = later.left();
        self.is_as_configured(&left, if reverts { Version::Pinned } else { Version::New })?;
        self.count_is_right(left.set.capacity, true, &[self.ending.text, &text].concat())
    }

    fn leaves_a_proven_model(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let chronicle = self.chronicle;
        let has_failed = !self
            .those(|life| life.shown_flaw_lately() >= 2 * SEEN && !life.was_sick_before && life.sickened.is_none())
            .is_empty();
        if !self.story.block.rolls_back || (chronicle.proven_at.is_some() && !has_failed) {
            return Ok(());
        }
        // An apply that is refused as stale writes nothing, so the model stays as a killed one has left it.
        if !self.killed.is_empty() && self.ending.text.contains("Nothing was changed. Plan again.") {
            return Ok(());
        }
        // A revert is itself the way back, and a secret that stays as configured has none.
        let stays = |part: &Part| part.is_secret() && self.may_keep_secrets_in_a_rollback();
        if self.story.parts.iter().all(stays) || (self.story.is_bad() && stays(&self.story.parts[0])) {
            return Ok(());
        }
        // A set that has never had an instance has no proven model, and the error must say so.
        if self.story.was_always_empty() && self.ending.text.contains("no earlier model of this set was seen healthy") {
            return Ok(());
        }
        // With two applies missing from state, or no record of the one, the last proven model may be the older state's.
        let is_at_older = (!self.killed.is_empty() || self.last.lacks_record)
            && self.ending.left.set.image.ends_with(Part::Image.retired());
        let is_restored = chronicle.new_model.is_none() || chronicle.restored_at.is_some() || is_at_older;
        require!(ProvenModel, is_restored || chronicle.has_foreign_model, "the set still has the change");
        let failed = if self.story.is_bad() { later.failures_of_a_scale_out() } else { Vec::new() };
        require!(ProvenModel, failed.is_empty(), "a scale-out gives {failed:?} the flaw");
        let is_back = |life: &Life| {
            !chronicle.is_changed(life) || (life.facts.latest_model && (is_at_older || self.may_miss_secrets()))
        };
        let is_left = |life: &Life| !life.is_gone && !is_back(life) && !chronicle.has_foreign_model;
        let left = self.those(is_left);
        let says_so = self.ending.text.contains("its rollback did not finish")
            && !(chronicle.causes.is_empty()
                && self.those(|it| it.was_sick_before).is_empty()
                && self.story.bystanders.failing_operations.is_none());
        require!(ProvenModel, left.is_empty() || says_so, "{left:?} still have the change");
        Ok(())
    }
}

/// Whether `text` has this id in a phrase such as "instances 3, 4 and 7".
fn names_instance(text: &str, id: &str) -> bool {
    let words: Vec<&str> =
        text.split(|c: char| c.is_whitespace() || ",.:".contains(c)).filter(|word| !word.is_empty()).collect();
    let is_in_list = |word: &&&str| **word == "and" || word.contains(|c: char| c.is_ascii_digit());
    let starts = (0..words.len()).filter(|index| words[*index].to_lowercase().starts_with("instance"));
    starts.into_iter().any(|index| words[index + 1..].iter().take_while(is_in_list).any(|word| *word == id))
}
