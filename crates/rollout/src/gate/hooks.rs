//! What follows from the answers of `before_instance` and `after_instance`.

use crate::ledger::{Condition, Event, Record};
use crate::run::Run;
use crate::step::{Action, Answer, Cause, Direction, Fault, Hook, HookFailure, Next};
use crate::wording;

/// Each failure comes with the hook's last lines, so more would bury the advice.
const MOST_QUOTED: usize = 3;

/// One run of `before_instance`, for instances that are about to be disrupted.
pub(crate) struct Drain(Vec<String>);

impl Drain {
    /// `None` if there is no hook, or none of `instances` needs it: one that is off serves nobody.
    pub fn of<'a>(run: &Run, instances: impl IntoIterator<Item = &'a str>) -> Option<Drain> {
        let is_drained = |id: &str| run.drained.contains(id) && !run.half_drained.contains(id);
        let serves = |id: &&str| !is_drained(id) && !run.ledger.get(id).is_none_or(Record::is_off);
        let wanted: Vec<String> = instances.into_iter().filter(serves).map(str::to_owned).collect();
        (run.leg.goal.strategy().checks().before_instance && !wanted.is_empty()).then_some(Drain(wanted))
    }

    pub fn ask(&self, run: &Run) -> Next {
        Next::now(Action::RunHook(Hook::Before, run.leg.direction, self.0.clone()))
    }

    /// Gives the failure, if there is one. The instances that it concerns are to be left untouched.
    pub fn conclude(&self, run: &mut Run, failures: &[HookFailure]) -> Option<Cause> {
        for id in self.0.iter().filter(|id| !has_failed(id, failures)) {
            run.ledger.record(Event::Drained(id));
            run.drained.insert(id.clone());
            run.half_drained.remove(id);
        }
        cause(Fault::Drain, Hook::Before, failures)
    }

    /// The hook was ended before it had finished, so its instances may be out of service.
    pub fn may_have_drained(&self, run: &mut Run) {
        self.conclude(run, &[]);
        run.half_drained.extend(self.0.iter().cloned());
    }

    /// For a drain that is a step of its own.
    pub fn decide(&self, run: &mut Run, answer: Option<Answer>) -> Next {
        match answer {
            None => self.ask(run),
            Some(Answer::Running) => Next::now(Action::PollHook),
            Some(Answer::HookFailures(failures)) => self.conclude(run, &failures).map_or(Next::Finished, Next::Failed),
            Some(other) => Next::refused("run before_instance", other),
        }
    }

    pub fn doing(&self) -> String {
        format!("running before_instance for {}", wording::instances(self.0.iter().map(String::as_str)))
    }
}

/// One run of `after_instance` after a halt, for the instances that were drained and do not have the change: they were
/// not moved, or have been moved back.
pub(crate) struct GiveBack(Vec<String>);

impl GiveBack {
    /// `None` if there is no hook or no such instance. One that is not healthy is better left out of service.
    pub fn of(run: &Run) -> Option<GiveBack> {
        let is_well = |id: &str| run.ledger.get(id).is_some_and(|record| record.condition == Condition::Healthy);
        let lacks_change =
            |id: &&String| is_well(id) && (!run.leg.has_worked_on(id) || run.leg.direction == Direction::Back);
        let wanted: Vec<String> = run.drained.iter().filter(lacks_change).cloned().collect();
        (run.leg.goal.strategy().checks().after_instance && !wanted.is_empty()).then_some(GiveBack(wanted))
    }

    pub fn decide(&self, run: &mut Run, answer: Option<Answer>) -> Next {
        match answer {
            None => Next::now(Action::RunHook(Hook::After, Direction::Back, self.0.clone())),
            Some(Answer::Running) => Next::now(Action::PollHook),
            Some(Answer::HookFailures(failures)) => {
                run.drained.retain(|id| !self.0.contains(id) || has_failed(id, &failures));
                cause(Fault::Verification, Hook::After, &failures).map_or(Next::Finished, Next::Failed)
            }
            Some(other) => Next::refused("run after_instance", other),
        }
    }

    pub fn doing(&self) -> String {
        format!("running after_instance for {}", wording::instances(self.0.iter().map(String::as_str)))
    }
}

/// Takes in a run of `after_instance` for `instances`.
pub(crate) fn verify(run: &mut Run, instances: &[String], failures: &[HookFailure]) -> Option<Cause> {
    for id in instances.iter().filter(|id| !has_failed(id, failures)) {
        run.ledger.record(Event::Verified(id));
        run.drained.remove(id);
    }
    cause(Fault::Verification, Hook::After, failures)
}

pub(crate) fn has_failed(instance: &str, failures: &[HookFailure]) -> bool {
    failures.iter().any(|failure| failure.instance == instance)
}

/// What happened, and then the last lines of the first few.
pub fn describe_hook_failures(hook: Hook, failures: &[HookFailure]) -> (String, Vec<String>) {
    let named = wording::instances(failures.iter().map(|failure| failure.instance.as_str()));
    let quote = |HookFailure { instance, how, last_lines }: &HookFailure| match last_lines.is_empty() {
        true => format!("For instance {instance} it {how}, and printed nothing."),
        false => format!("For instance {instance} it {how}. Its last lines:\n  {}", last_lines.replace('\n', "\n  ")),
    };
    (format!("{} failed for {named}.", hook.argument()), failures.iter().take(MOST_QUOTED).map(quote).collect())
}

fn cause(fault: Fault, hook: Hook, failures: &[HookFailure]) -> Option<Cause> {
    let (text, evidence) = describe_hook_failures(hook, failures);
    (!failures.is_empty()).then_some(Cause { fault, text, evidence })
}
