//! One story: a set, a change to it, what is wrong with the change, and who else is about. Each is drawn by itself.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::delivery::Delivery;
use crate::mishaps::Mishaps;
use crate::samples::{FLEX, LEGACY, LINUX, WINDOWS};

#[derive(Clone, Debug)]
pub struct Story {
    pub seed: u64,
    pub kind: &'static str,
    pub mode: &'static str,
    pub size: u32,
    pub has_zones: bool,
    pub scale_in: &'static str,
    pub source: Source,
    pub block: Block,
    pub subject: Subject,
    /// What changes. The first is the part that the flaw is in.
    pub parts: Vec<Part>,
    pub flaw: Flaw,
    pub bystanders: Bystanders,
    pub mishaps: Mishaps,
    pub delivery: Delivery,
    /// Azure's work takes a third of its usual time.
    pub is_brisk: bool,
    pub spread: f64,
    /// Lines of the scenario's `[unknowns]`.
    pub unknowns: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// The change brings the first one.
    None,
    Extension {
        interval: u32,
        probes: u32,
        grace: Option<u32>,
    },
    Probe,
}

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub canaries: u32,
    pub surges: bool,
    pub rolls_back: bool,
    pub soak: u32,
    pub health_timeout: u32,
    pub budget_percent: u32,
    /// How many seconds each hook takes, if there are any.
    pub hooks: Option<u32>,
}

/// The resource whose apply is judged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    Set,
    NewSet,
    ExtensionResource,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Image,
    Size,
    CustomData,
    Password,
    Extension,
    HealthSource,
}

/// Times are seconds after a boot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    /// It is good, and takes this long to come up.
    SlowBoot(u32),
    Dies(u32),
    DiesInLastZone(u32),
    Flaps {
        up: u32,
        down: u32,
    },
    FailsProvisioning,
    FailsExtension,
}

#[derive(Clone, Debug, Default)]
pub struct Bystanders {
    /// The action of Azure's automatic repair.
    pub repair: Option<&'static str>,
    /// Whether the reaper replaces what it deletes.
    pub reaper: Option<bool>,
    /// The eviction policy of a Spot set.
    pub spot: Option<&'static str>,
    pub sick_before: Option<Sickness>,
    /// How many operations on instances fail for no reason of theirs, after so many that do not.
    pub failing_operations: Option<(u32, u32)>,
    /// Each with its time, in seconds after the apply begins.
    pub incidents: Vec<(u32, Incident)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Incident {
    Autoscale(u32),
    Evict(u32),
    /// Strikes the instance at this place in the list.
    Sicken(usize, Sickness),
    PipelineTags,
    PipelineAddsExtension,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sickness {
    FiveMinutes,
    UntilBoot,
    ForGood,
}

/// Each is the answer that the emulator does not give by default.
const OTHER_ANSWERS: [&str; 14] = [
    "repair_gap = 0",
    "repair_rounds = 3",
    "failed_provisioning_stays = false",
    "write_fails_with_instance_error = false",
    "custom_data_marks_stale = false",
    "revert_marks_current = false",
    "any_write_rolls = true",
    "flex_reports_latest_model = true",
    "full_views_in_vm_lists = true",
    "upgrade_renews_profile_tag = true",
    "actions_move_etag = true",
    "later_write_preempts = true",
    "read_lag = 10",
    "stale_health = 0",
];

pub const USUAL_SOURCE: Source = Source::Extension { interval: 5, probes: 1, grace: None };

pub struct Dice(pub ChaCha8Rng);

impl Dice {
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.0).unwrap()
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.random_ratio(chance, 100)
    }

    pub fn maybe<T: Copy>(&mut self, chance: u32, choices: &[T]) -> Option<T> {
        let choice = self.pick(choices);
        self.percent(chance).then_some(choice)
    }
}

impl Story {
    /// A good image for a healthy Linux set of ten, under the README's block, with nobody else about.
    pub fn plain() -> Story {
        Story {
            seed: 0,
            kind: LINUX,
            mode: "Manual",
            size: 10,
            has_zones: false,
            scale_in: "Default",
            source: USUAL_SOURCE,
            block: Block {
                canaries: 1,
                surges: false,
                rolls_back: true,
                soak: 300,
                health_timeout: 600,
                budget_percent: 20,
                hooks: None,
            },
            subject: Subject::Set,
            parts: vec![Part::Image],
            flaw: Flaw::None,
            bystanders: Bystanders::default(),
            mishaps: Mishaps::default(),
            delivery: Delivery::default(),
            is_brisk: false,
            spread: 0.47,
            unknowns: Vec::new(),
        }
    }

    pub fn whole(seed: u64) -> Story {
        Story::from_seed(seed).with_mishaps().with_delivery()
    }

    /// Whatever is left out of a draw here is something that Azure or the resource's schema does not have.
    pub fn from_seed(seed: u64) -> Story {
        Story::drawn(seed, None)
    }

    /// The same on a set that is large enough for its instances to slide, whether or not Azure lets actions overlap.
    pub fn wide(seed: u64) -> Story {
        let mut story = Story::drawn(seed, Some(10 + (seed % 7) as u32)).with_mishaps().with_delivery();
        story.unknowns.extend(seed.is_multiple_of(3).then_some("actions_may_overlap = false"));
        story
    }

    fn drawn(seed: u64, size: Option<u32>) -> Story {
        let dice = &mut Dice(ChaCha8Rng::seed_from_u64(seed));
        let kind = dice.pick(&[LINUX, LINUX, LINUX, FLEX, FLEX, FLEX, WINDOWS, LEGACY]);
        let subject =
            dice.pick(&[[Subject::Set; 8].as_slice(), &[Subject::NewSet, Subject::ExtensionResource]].concat());
        let slow =
            Source::Extension { interval: dice.pick(&[10, 10, 10, 60]), probes: dice.pick(&[2, 4]), grace: None };
        let graceful = Source::Extension { interval: 5, probes: 1, grace: Some(1200) };
        let source = match dice.pick(&[
            USUAL_SOURCE,
            USUAL_SOURCE,
            USUAL_SOURCE,
            USUAL_SOURCE,
            slow,
            graceful,
            Source::Probe,
            Source::None,
        ]) {
            Source::Probe if kind == FLEX => USUAL_SOURCE,
            Source::None if subject != Subject::Set => USUAL_SOURCE,
            source => source,
        };
        let mode = match dice.pick(&["Manual", "Manual", "Rolling", "Automatic"]) {
            "Rolling" if source == Source::None => "Manual",
            mode => mode,
        };
        // Most stories have shorter times throughout, because a story costs as much as it has looks.
        let is_brisk = dice.percent(92);
        let block = Block {
            canaries: dice.pick(&[1, 1, 1, 1, 0, 2]),
            surges: dice.percent(25),
            rolls_back: dice.percent(85),
            soak: if is_brisk { 120 } else { 300 },
            health_timeout: if is_brisk { 180 } else { 600 },
            budget_percent: dice.pick(&[20, 20, 50]),
            hooks: dice.maybe(8, &[0, 100, 250]),
        };
        let mut story = Story {
            seed,
            kind,
            mode,
            size: dice.maybe(4, &[10, 12]).unwrap_or(dice.pick(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6])),
            has_zones: dice.percent(35),
            scale_in: dice.pick(&["Default", "OldestVM", "NewestVM"]),
            source,
            block,
            subject,
            is_brisk,
            spread: dice.pick(&[0.47, 0.47, 0.47, 0.0]),
            unknowns: OTHER_ANSWERS.into_iter().filter(|_| dice.percent(20)).collect(),
            ..Story::plain()
        };
        story.size = size.unwrap_or(story.size);
        story.parts = story.draw_parts(dice);
        story.flaw = story.draw_flaw(dice);
        story.bystanders = story.draw_bystanders(dice);
        story
    }

    fn draw_parts(&self, dice: &mut Dice) -> Vec<Part> {
        use Part::*;
        if self.subject == Subject::ExtensionResource {
            return vec![Extension];
        }
        let mut parts: Vec<Part> = Vec::new();
        for _ in 0..dice.pick(&[1, 1, 1, 2, 3]) {
            let part = match dice.pick(&[Image, Image, Image, Size, CustomData, Password, Extension, HealthSource]) {
                // A Flexible set gets these by the draw of its delivery.
                CustomData | Password if self.kind == FLEX => Image,
                HealthSource if self.source == Source::Probe => Extension,
                part => part,
            };
            parts.extend(Some(part).filter(|part| !parts.contains(part)));
        }
        parts.extend((self.source == Source::None && !parts.contains(&HealthSource)).then_some(HealthSource));
        parts
    }

    /// Every flaw here shows within the soak, and for long enough that the set's health source reports it.
    fn draw_flaw(&self, dice: &mut Dice) -> Flaw {
        let (soak, delay) = (self.block.soak, self.report_delay());
        let death = dice.pick(&[0, 0, 40, soak / 2, soak - 20]);
        let has_long_grace = matches!(self.source, Source::Extension { grace: Some(_), .. });
        let is_extension = |part: &Part| matches!(part, Part::Extension | Part::HealthSource);
        let flaws = [
            Flaw::None,
            Flaw::None,
            Flaw::None,
            Flaw::None,
            Flaw::SlowBoot(dice.pick(&[
                45,
                100,
                self.block.health_timeout + if has_long_grace { 240 } else { 0 } - 60,
            ])),
            Flaw::Dies(death),
            Flaw::Dies(death),
            Flaw::Dies(death),
            Flaw::DiesInLastZone(death),
            Flaw::Flaps { up: dice.pick(&[60, soak - 40]), down: delay + dice.pick(&[60, 400]) },
            Flaw::FailsProvisioning,
        ];
        match dice.pick(&flaws) {
            Flaw::DiesInLastZone(death) if !self.has_zones => Flaw::Dies(death),
            // Flaps count from the boot. Without a new one, the first spell may be too short for slow probes to report.
            Flaw::Flaps { .. } if delay >= 120 && self.parts.iter().all(is_extension) => Flaw::Dies(death),
            Flaw::FailsProvisioning => match self.parts[0] {
                Part::Image | Part::CustomData | Part::Password => Flaw::FailsProvisioning,
                Part::Extension | Part::HealthSource => Flaw::FailsExtension,
                Part::Size => Flaw::Dies(0),
            },
            flaw => flaw,
        }
    }

    fn draw_bystanders(&self, dice: &mut Dice) -> Bystanders {
        use Sickness::*;
        let has_source = self.source != Source::None;
        let is_modern = self.kind != LEGACY;
        let spot = dice.maybe(12, &["Deallocate", "Delete"]).filter(|_| is_modern);
        let sickness = dice.pick(&[FiveMinutes, UntilBoot, ForGood]);
        let incidents = [
            (
                25,
                Incident::Autoscale(dice.pick(&[
                    0,
                    1,
                    self.size / 2,
                    self.size.max(1) - 1,
                    self.size + 1,
                    self.size + 3,
                ])),
            ),
            (5, Incident::Autoscale(self.size)),
            (if spot.is_some() { 80 } else { 0 }, Incident::Evict(dice.pick(&[1, 2, 12]))),
            (20, Incident::Sicken(dice.0.random_range(0..12), sickness)),
            (4, Incident::Sicken(dice.0.random_range(0..12), FiveMinutes)),
            (5, Incident::PipelineTags),
            (4, Incident::PipelineAddsExtension),
        ];
        let mut incidents: Vec<_> = incidents
            .into_iter()
            .filter_map(|(chance, incident)| {
                let latest = dice.pick(&[150, 600, 1500]) / if self.is_brisk { 2 } else { 1 };
                Some((dice.0.random_range(1..latest), incident)).filter(|_| dice.percent(chance))
            })
            .collect();
        incidents.sort_by_key(|(time, _)| *time);
        Bystanders {
            repair: dice.maybe(25, &["Replace", "Replace", "Restart", "Reimage"]).filter(|_| has_source && is_modern),
            reaper: dice.maybe(20, &[false, true]),
            spot,
            sick_before: dice
                .maybe(12, &[UntilBoot, ForGood])
                .filter(|_| has_source && self.subject != Subject::NewSet),
            failing_operations: dice.maybe(6, &[(0, 1), (1, 1), (2, 2), (3, 99)]),
            incidents,
        }
    }

    /// For how many seconds the health source can go on reporting a state that has ended.
    pub fn report_delay(&self) -> u32 {
        match self.source {
            Source::Extension { interval, probes, .. } => interval * probes,
            Source::Probe => 30,
            Source::None => 5,
        }
    }

    /// Other empty sets have been scaled to zero.
    pub fn was_always_empty(&self) -> bool {
        self.size == 0 && (self.subject != Subject::Set || self.seed.is_multiple_of(3))
    }

    pub fn is_bad(&self) -> bool {
        !matches!(self.flaw, Flaw::None | Flaw::SlowBoot(_))
    }

    /// How many instances may be down at once in a set of `count`, as the manual defines it.
    pub fn budget(&self, count: usize) -> usize {
        (count * self.block.budget_percent as usize / 100).max(1)
    }

    /// How many extra instances an apply may build for a set of `count`.
    pub fn surge(&self, count: usize) -> usize {
        match self.block.surges && count > 0 {
            true if self.delivery.is_blue_green => count,
            true => (count / 5).max(1),
            false => 0,
        }
    }

    /// How many serving instances may get the change before it has proof, in a set of `count`.
    pub fn first_batch(&self, count: usize) -> usize {
        let is_built_first =
            self.surge(self.size as usize) > 0 || (self.is_surely_recreated() && !self.delivery.is_quota_full);
        if is_built_first { 0 } else { self.first_batch_without_a_surge(count) }
    }

    pub fn first_batch_without_a_surge(&self, count: usize) -> usize {
        match self.block.canaries {
            0 => (count / 5).clamp(1, self.budget(count)),
            canaries => canaries as usize,
        }
    }

    pub fn has_incident(&self, which: impl Fn(Incident) -> bool) -> bool {
        self.bystanders.incidents.iter().any(|(_, incident)| which(*incident))
    }

    /// Whether the resource that is applied says what the count is. With an autoscaler it is in `ignore_changes`.
    pub fn is_count_configured(&self) -> bool {
        self.subject != Subject::ExtensionResource && !self.has_incident(|it| matches!(it, Incident::Autoscale(_)))
    }
}
