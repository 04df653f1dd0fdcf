//! A drain can take long enough for the proof that allowed its batch to go stale.

use std::collections::BTreeSet;
use std::fs;

use super::story::{MINUTE, SETS, Story, gated_with, running};
use crate::harness::{Lab, wait_until};

/// Every drain but the canary's lasts until the file `go` exists.
const HOOKS: &str = r#"
before_instance = ["sh", "-c", <<-SCRIPT
  folder=drained/$(basename $VMSS_SET_ID)
  mkdir -p $folder && touch $folder/$VMSS_INSTANCE_ID
  until [ $(ls $folder | wc -l) -eq 1 ] || [ -e go ]; do sleep 0.1; done
SCRIPT
]
after_instance = ["sh", "-c", <<-SCRIPT
  folder=returned/$(basename $VMSS_SET_ID)
  mkdir -p $folder && touch $folder/$VMSS_INSTANCE_ID
SCRIPT
]
"#;

fn noted(lab: &Lab, what: &str, set: &str) -> BTreeSet<String> {
    let files = fs::read_dir(lab.dir().join(what).join(set)).into_iter().flatten();
    files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_batch_is_given_back_unmoved_if_the_canary_dies_while_it_drains() {
    let Some(lab) = running(10, &gated_with(HOOKS)) else { return };
    lab.change("1.0.0", "2.0.0");
    let story = Story::of(&lab, || {
        let mut apply = lab.spawn(&["apply", "-auto-approve"]);
        wait_until("the second batch of each set drains", || {
            SETS.iter().all(|set| noted(&lab, "drained", set).len() == 3) || apply.has_ended()
        });
        lab.scenario("[[unhealthy]]\nmodel_contains = '2.0.0'");
        lab.emulator.with_world(|world| world.advance(MINUTE));
        lab.write("go", "");
        apply.wait()
    });
    for fate in story.fates() {
        fate.was_rolled_back().disturbed(1).never_served_with_fewer_than(9).serves(10, "1.0.0");
        let [drained, returned] = ["drained", "returned"].map(|what| noted(&lab, what, fate.name));
        fate.expect(drained.len() == 3 && returned == drained, &format!("{drained:?} returned, and not {returned:?}"));
    }
}
