//! The look before the first write. It tells the ledger how each instance stood before the change, and refuses a
//! plan that Azure has moved on from.

use std::time::Duration;

use crate::fleet::{Fleet, Mode, Who};
use crate::forecast::{Disruption, WayBack};
use crate::foresight::{Fate, reassess};
use crate::ledger::Duty;
use crate::run::Run;
use crate::step::{Answer, Cause, Fault, Next};
use crate::wording;

#[derive(Default)]
pub(crate) enum FirstLook {
    #[default]
    Due,
    /// The first came so soon after a write or after work that it may have lagged.
    Repeated,
}

impl FirstLook {
    pub fn decide(&mut self, run: &mut Run, answer: Option<Answer>) -> Next {
        let fleet = match answer {
            None => return run.look(Duration::ZERO, whose_health(run)),
            Some(Answer::Fleet(fleet)) => fleet,
            Some(other) => return Next::refused("read the scale set's instances", other),
        };
        if matches!(self, Self::Due) && run.ledger.could_be_misled_by(&fleet) {
            *self = Self::Repeated;
            return run.look(fleet.delays.lag, whose_health(run));
        }
        let is_overtaken = run.ledger.is_overtaken_by(&fleet.model, &run.leg.goal.extensions);
        take_in(run, *fleet);
        match excess(run, is_overtaken) {
            Some(text) => Next::Failed(Cause::new(Fault::Stale, text)),
            None => Next::Finished,
        }
    }
}

/// Who was sick before matters only where this apply may move someone.
fn whose_health(run: &Run) -> Who {
    let goal = &run.leg.goal;
    let is_left_alone = goal.leaves_instances_alone();
    let may_be_blamed = goal.stance.duty == Duty::OwnChange || goal.writes.while_stopped > 0;
    let may_move = run.leg.promise.tends_instances() && (!is_left_alone || may_be_blamed);
    if may_move || run.may_release_own_change() { Who::Everyone } else { Who::Nobody }
}

fn take_in(run: &mut Run, fleet: Fleet) {
    run.see(fleet);
    let those = |is_sick: bool| {
        run.ledger.movable().filter(|(_, record)| record.is_sick() == is_sick).map(|(id, _)| id.to_owned()).collect()
    };
    (run.down_before, run.well_before) = (those(true), those(false));
}

/// What the program would now do beyond its forecast. Our own batches can leave an instance out, and do so with one
/// that the plan did not mean to move. Azure's cannot, and it moves such a one when it gets the set back.
fn excess(run: &Run, is_overtaken: bool) -> Option<String> {
    let (goal, promise) = (&run.leg.goal, &run.leg.promise);
    let may_deliver = !goal.leaves_instances_alone() && (promise.tends_instances() || promise.worst > Disruption::None);
    // New instances would get that model, and so would their rollback.
    let may_go_back = matches!(promise.way_back, WayBack::Open(_));
    if is_overtaken && (may_deliver || may_go_back) && goal.may_cost_disks() {
        return Some("Someone else changed the set's model since the plan was made.".to_owned());
    }
    let is_handed_back = goal.staying > 0 && goal.takeover.is_some_and(|takeover| takeover.last != Mode::Manual);
    let suffers_more = |(id, fate): &&(String, Fate)| {
        let allowed = promise.allows(id);
        fate.by_azure > allowed || ((allowed > Disruption::None || is_handed_back) && fate.by_us > allowed)
    };
    let fates = reassess(goal, &run.ledger, promise.scope);
    let affected: Vec<&str> = fates.iter().filter(suffers_more).map(|(id, _)| id.as_str()).collect();
    (!affected.is_empty()).then(|| {
        let instances = wording::instances(affected);
        format!(
            "The set has changed since the plan was made, and this apply would do more than it said to {instances}."
        )
    })
}
