//! The gate's rules, judged by what a user could see: the forecast, the apply's colour and words, and the truth in
//! Azure. It knows nothing of how the provider decides, and every story comes before it.

use vmss_emulator::SetFacts;

use crate::chronicle::{Chronicle, Life, Removal};
use crate::story::{Flaw, Story, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// Until an instance has served on the change for a soak, only the first batch of serving instances gets it.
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
}

pub type Breach = (Rule, String);

pub struct Ending<'a> {
    pub is_green: bool,
    pub forecast: &'a str,
    pub text: &'a str,
    pub set: &'a SetFacts,
    pub hooks: &'a [String],
}

/// Experiments on what the apply left.
pub trait Aftermath {
    /// The instances of a scale-out that show the flaw.
    fn failures_of_a_scale_out(&mut self) -> Vec<String>;
    fn is_plan_empty(&mut self) -> Result<(), String>;
    fn recover(&mut self) -> Result<(), String>;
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

pub fn judge(story: &Story, chronicle: &Chronicle, ending: &Ending, later: &mut impl Aftermath) -> Result<(), Breach> {
    let case = Case { story, chronicle, ending };
    case.exposure_is_earned()?;
    case.orders_keep_their_limits()?;
    case.count_is_right()?;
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
        later.recover().map_err(|why| (Rule::WayOut, why))?;
    }
    Ok(())
}

struct Case<'a> {
    story: &'a Story,
    chronicle: &'a Chronicle,
    ending: &'a Ending<'a>,
}

impl Case<'_> {
    fn those(&self, which: impl Fn(&Life) -> bool) -> Vec<&String> {
        self.chronicle.lives.iter().filter(|(_, life)| which(life)).map(|(id, _)| id).collect()
    }

    /// A canary that is scaled in or evicted before anything is seen to be wrong with it may be replaced, twice over.
    fn exposure_is_earned(&self) -> Result<(), Breach> {
        let is_unearned = |life: &Life| life.exposure.is_some_and(|it| it.was_serving && !it.had_proof);
        let left_well =
            |life: &Life| life.removal == Some(Removal::Chance) && life.shown_flaw < life.shown_half_moved + SEEN;
        let (all, staying) = (self.those(is_unearned), self.those(|life| is_unearned(life) && !left_well(life)));
        let allowed = self.story.first_batch(self.chronicle.most_instances);
        require!(
            Exposure,
            staying.len() <= allowed && all.len() <= 3 * allowed,
            "{all:?} got it unproven, and {allowed} may"
        );
        Ok(())
    }

    fn orders_keep_their_limits(&self) -> Result<(), Breach> {
        let (story, forecast) = (self.story, self.ending.forecast);
        let budget = story.budget(self.chronicle.most_instances);
        for order in &self.chronicle.orders {
            let is_forward = self.chronicle.restored_at.is_none_or(|restored| order.time < restored);
            let is_within = match story.surge() {
                _ if order.taken == 0 || order.verb == "delete" => true,
                0 => order.taken + order.down <= budget,
                surge if is_forward => order.taken + order.down_with_change <= surge,
                surge => order.taken <= surge.max(budget),
            };
            require!(Budget, is_within, "{order:?} exceeds it");
            let word = if order.verb == "delete" { "delete" } else { "instance" };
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
        // One that is well, and that the apply has drained, must be back in service at the end.
        for (id, life) in
            self.chronicle.present().filter(|(_, life)| life.is_shown_healthy() && life.exposure.is_none())
        {
            let last = self.ending.hooks.iter().rfind(|line| line.ends_with(&format!(" {id}")));
            let is_named =
                self.ending.text.lines().any(|line| line.starts_with("Drained and not moved") && line.contains(id));
            let is_back = last.is_none_or(|line| line.starts_with("after"));
            require!(
                Drain,
                is_back || (is_named && life.sickened.is_some()) || self.chronicle.is_changed(life),
                "{id} was left drained"
            );
        }
        Ok(())
    }

    /// The count is the configured one, or the last that an autoscaler chose, less what reapers and evictions took.
    fn count_is_right(&self) -> Result<(), Breach> {
        let (story, chronicle, count) = (self.story, self.chronicle, self.ending.set.capacity);
        let chosen = chronicle.chosen_count.unwrap_or(story.size as usize);
        // A scale-in that takes an ill or a Spot instance looks just like a reaper or an eviction, which choose no count.
        let is_like_a_loss = |life: &Life| {
            life.removal == Some(Removal::Chance) && (story.bystanders.spot.is_some() || life.shown_down_before_removal)
        };
        let least = chosen.saturating_sub(chronicle.losses + self.those(is_like_a_loss).len().min(story.surge()));
        let keeps_extras = !self.ending.is_green && self.ending.text.contains("The set still has");
        let most = chosen + if keeps_extras { story.surge() } else { 0 };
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
                && (life.shown_flaw >= SEEN
                    || (is_doomed && (life.is_the_applys || life.exposure.is_some_and(|it| it.was_serving))))
        })
    }

    fn nothing_could_show_the_flaw(&self) -> Result<(), Breach> {
        let victims = self.victims();
        require!(BadIsRed, victims.is_empty(), "it is green, and {victims:?} have the flaw");
        let says_so = self.ending.text.contains("Nothing has tried") || self.story.subject == Subject::NewSet;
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

    /// Whether more serving instances had the change at some moment than may have it without proof.
    fn went_beyond_the_first_batch(&self) -> bool {
        let taken_at = |life: &Life| life.exposure.filter(|it| it.was_serving).map(|it| it.time);
        let having = |time: u64| {
            self.those(|life| taken_at(life).is_some_and(|it| it <= time) && life.removed_at.is_none_or(|it| it > time))
                .len()
        };
        let allowed = self.story.first_batch(self.chronicle.most_instances);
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
            life.sickened.is_some_and(|(_, has_elder)| has_elder) && !life.is_incurable && !has_lost_witnesses
        };
        match casualties[..] {
            [] => false,
            [lone] => !is_pardonable(lone),
            _ => true,
        }
    }

    fn green_is_whole(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let (story, chronicle, set) = (self.story, self.chronicle, self.ending.set);
        require!(Green, set.mode == story.mode, "the mode is {}", set.mode);
        // A pipeline's own change is for the next plan to show.
        if chronicle.has_foreign_model {
            return Ok(());
        }
        let behind = self.those(|life| !life.is_gone && Some(life.facts.model) != chronicle.new_model);
        require!(Green, behind.is_empty(), "{behind:?} lack the change");
        let is_young =
            |life: &Life| life.serving_since.is_some_and(|since| chronicle.now < since + u64::from(story.block.soak));
        let is_excused = |life: &Life| life.was_sick_before || life.sickened.is_some() || life.is_evicted();
        let young = self.those(|life| !life.is_gone && life.is_the_applys && !is_excused(life) && is_young(life));
        require!(Green, young.is_empty(), "{young:?} have not soaked");
        match story.is_bad() {
            true => Ok(()),
            false => later.is_plan_empty().map_err(|plan| (Rule::Green, format!("the next plan is not empty. {plan}"))),
        }
    }

    fn leaves_a_proven_model(&self, later: &mut impl Aftermath) -> Result<(), Breach> {
        let chronicle = self.chronicle;
        let has_failed = !self
            .those(|life| life.shown_flaw >= 2 * SEEN && !life.was_sick_before && life.sickened.is_none())
            .is_empty();
        if !self.story.block.rolls_back || (chronicle.proven_at.is_some() && !has_failed) {
            return Ok(());
        }
        // A set that has never had an instance has no proven model, and the error must say so.
        if self.story.was_always_empty() && self.ending.text.contains("no earlier model of this set was seen healthy") {
            return Ok(());
        }
        let is_restored =
            chronicle.new_model.is_none() || chronicle.restored_at.is_some() || chronicle.has_foreign_model;
        require!(ProvenModel, is_restored, "the set still has the change");
        let failed = if self.story.is_bad() { later.failures_of_a_scale_out() } else { Vec::new() };
        require!(ProvenModel, failed.is_empty(), "a scale-out gives {failed:?} the flaw");
        let is_left = |life: &Life| !life.is_gone && chronicle.is_changed(life) && !chronicle.has_foreign_model;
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
