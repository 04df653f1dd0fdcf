//! The two sets that every story starts from, and the record of one apply to them.

use std::time::Duration;

use vmss_emulator::{Event, EventKind, InstanceFacts, SetFacts, Time};

use crate::harness::{Cli, Lab, Output};
use crate::provider::configuration::{FLEX, LINUX};

pub const SETS: [&str; 2] = ["flex", "linux"];
pub const MINUTE: Duration = Duration::from_secs(60);

/// Both sets in Manual mode with this many instances, declared and not yet applied.
pub fn declared(instances: usize, arguments: &str) -> Option<Lab> {
    let lab = Lab::new(Cli::Terraform)?;
    lab.declare(&[(FLEX, SETS[0], "Manual"), (LINUX, SETS[1], "Manual")]);
    lab.change("instances           = 5", &format!("instances = {instances}"));
    lab.add(arguments);
    Some(lab)
}

/// The same, running image 1.0.0.
pub fn running(instances: usize, arguments: &str) -> Option<Lab> {
    declared(instances, arguments).inspect(Lab::apply)
}

/// The README's block with further arguments.
pub fn gated_with(arguments: &str) -> String {
    format!("rollout {{\ncanary_instances = 1\non_failure = \"RollBack\"\n{arguments}\n}}")
}

/// An extension that runs a script, whose release a scenario can match.
pub fn agent(release: &str) -> String {
    format!(
        r#"extension {{
  name                 = "agent"
  publisher            = "Contoso"
  type                 = "Agent"
  type_handler_version = "1.0"
  settings             = jsonencode({{ release = "{release}" }})
}}"#
    )
}

/// An autoscaler gives both sets this count, and Azure carries that out.
pub fn autoscale(lab: &Lab, capacity: u32) {
    lab.emulator.with_world(|world| SETS.iter().for_each(|set| world.set_capacity(set, capacity).unwrap()));
    let_time_pass(lab);
}

/// Long enough for work that is under way to end, and for a late death to show.
pub fn let_time_pass(lab: &Lab) {
    lab.emulator.with_world(|world| world.advance(15 * MINUTE));
}

/// The errors and warnings of a command that name this set.
pub fn said_of(output: &Output, set: &str) -> Output {
    let about_set = |text: &str| {
        let marked = text.replace("\nError: ", "\0Error: ").replace("\nWarning: ", "\0Warning: ");
        let names_set = |message: &&str| message.lines().next().is_some_and(|it| it.contains(&format!("{set:?}")));
        marked.split('\0').skip(1).filter(names_set).collect::<Vec<_>>().join("\n")
    };
    Output {
        code: output.code,
        stdout: about_set(&output.stdout),
        stderr: about_set(&output.stderr),
        log: String::new(),
    }
}

/// One apply, with what Azure held before it and a while after it.
pub struct Story {
    pub output: Output,
    before: [SetFacts; 2],
    after: [SetFacts; 2],
    events: Vec<Event>,
}

/// What a [`Story`] did to one of the sets.
pub struct Fate<'a> {
    pub name: &'static str,
    pub said: Output,
    pub after: &'a SetFacts,
    before: &'a SetFacts,
    story: &'a Story,
}

impl Story {
    #[track_caller]
    pub fn of_apply(lab: &Lab) -> Story {
        Story::of(lab, || lab.try_apply())
    }

    pub fn of(lab: &Lab, apply: impl FnOnce() -> Output) -> Story {
        let before = SETS.map(|set| lab.scale_set(set));
        let first_event = lab.emulator.with_world(|world| world.last_event());
        let output = apply();
        let_time_pass(lab);
        let after = SETS.map(|set| lab.scale_set(set));
        Story { output, before, after, events: lab.emulator.events_since(first_event) }
    }

    pub fn fates(&self) -> [Fate<'_>; 2] {
        std::array::from_fn(|index| Fate {
            name: SETS[index],
            said: said_of(&self.output, SETS[index]),
            after: &self.after[index],
            before: &self.before[index],
            story: self,
        })
    }
}

impl Fate<'_> {
    /// The apply is red, and the set has image 1.0.0 again.
    #[track_caller]
    pub fn was_rolled_back(&self) -> &Self {
        self.expect(self.said.contains("and was rolled back") && self.said.code == Some(1), "a rollback");
        self.expect(self.after.image.ends_with("1.0.0"), "the previous image in the model")
    }

    #[track_caller]
    pub fn is_green(&self) -> &Self {
        self.expect(self.said.code == Some(0), "a green apply")
    }

    /// This many of the instances that the set had before were worked on, or are gone.
    #[track_caller]
    pub fn disturbed(&self, count: usize) -> &Self {
        let work = |instance: &InstanceFacts| (instance.upgrades, instance.restarts, instance.reimages);
        let is_spared = |old: &InstanceFacts| {
            self.after.instances.iter().any(|now| now.instance_id == old.instance_id && work(now) == work(old))
        };
        let disturbed = self.before.instances.iter().filter(|old| !is_spared(old)).count();
        self.expect(disturbed == count, &format!("{count} disturbed, and not {disturbed}"))
    }

    /// The set has exactly this many instances, and each serves on the set's model with this image.
    #[track_caller]
    pub fn serves(&self, count: usize, version: &str) -> &Self {
        let instances = &self.after.instances;
        let is_good = |it: &InstanceFacts| it.serving && it.latest_model && it.image.ends_with(version);
        let has_count = self.after.capacity == count && instances.len() == count;
        self.expect(has_count && instances.iter().all(is_good), &format!("{count} instances serving {version}"))
    }

    #[track_caller]
    pub fn never_served_with_fewer_than(&self, count: usize) -> &Self {
        let counts = self.story.events.iter().filter_map(|event| match &event.kind {
            EventKind::Serving { set, serving } if *set == self.after.id => Some(*serving),
            _ => None,
        });
        let fewest = counts.min().unwrap_or(self.before.instances.len());
        self.expect(fewest >= count, &format!("at least {count} serving throughout, and not {fewest}"))
    }

    /// The emulated time between the first progress events of these two kinds.
    #[track_caller]
    pub fn time_between(&self, first: &str, second: &str) -> Duration {
        let [from, to] = [first, second].map(|wanted| self.progress().find(|(_, event, _)| *event == wanted));
        self.expect(from.is_some() && to.is_some(), &format!("the events {first} and {second}"));
        to.unwrap().0.since(from.unwrap().0)
    }

    /// A failure tells the whole story, since an assertion alone would not show what went wrong.
    #[track_caller]
    pub fn expect(&self, holds: bool, what: &str) -> &Self {
        assert!(holds, "expected of {}: {what}\n{}", self.name, self.account());
        self
    }

    fn progress(&self) -> impl Iterator<Item = (Time, &str, &str)> {
        self.story.events.iter().filter_map(|it| match &it.kind {
            EventKind::Progress { set, event, message } if *set == self.after.id => {
                Some((it.time, event.as_str(), message.as_str()))
            }
            _ => None,
        })
    }

    fn account(&self) -> String {
        let start = self.progress().next().map(|(time, ..)| time);
        let progress = self
            .progress()
            .map(|(time, _, message)| format!("{:>6} s  {message}\n", time.since(start.unwrap_or(time)).as_secs()));
        let instances = self.after.instances.iter().map(|it| {
            let InstanceFacts { instance_id, image, serving, upgrades, reimages, .. } = it;
            format!("{instance_id}: {image}, serving: {serving}, {upgrades} upgrades, {reimages} reimages\n")
        });
        progress.chain(instances).chain([self.said.stdout.clone(), self.story.output.stderr.clone()]).collect()
    }
}
