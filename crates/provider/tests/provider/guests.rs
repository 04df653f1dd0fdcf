//! What applications ask of a rollout through their health extension: to be skipped, or to go in a phase.

use serde_json::{Value as Json, json};

use crate::fleets::*;

fn relaying(block: Json) -> Json {
    let mut extension = both(crate::samples::health_extension(), setting("health")["extension"].take());
    extension["type_handler_version"] = "2.0".into();
    both(block, json!({ "extension": [extension] }))
}

#[test]
fn an_instance_that_asks_to_be_skipped_is_moved_once_it_no_longer_does() {
    on(&[MANUAL, ROLLING].concat(), relaying(gated()), |lab, set| {
        let busy = set.instance(0);
        lab.story(&format!("[[guest]]\ninstances = ['{busy}']\nskip_upgrade = true"));
        let applied = set.change(image("2.0.0")).converge();
        applied.says("The SkipUpgrade of 1 instance counts as protection").says("Instances asked to be skipped");
        assert_eq!(set.running("2.0.0"), 9);
        assert_eq!(set.count(|each| each.instance_id == busy && each.upgrades + each.reimages == 0), 1);

        lab.story("");
        set.converge();
        assert_eq!(set.running("2.0.0"), 10);
    });
}

#[test]
fn a_skip_that_is_withdrawn_after_the_plan_moves_nobody_whom_the_plan_has_ruled_out() {
    on(&MANUAL, relaying(gated()), |lab, set| {
        let skipping = format!("[[guest]]\ninstances = ['{}']\nskip_upgrade = true", set.instance(0));
        for version in ["2.0.0", "3.0.0"] {
            lab.story(&skipping);
            let plan = set.change(image(version)).plan();
            let may_move = plan.says("counts as protection").text().contains("up to 1 more may be moved");
            // Only the first plan of a Flexible set learns of it after its refresh.
            assert_eq!(may_move, set.resource.name == crate::samples::FLEX && version == "2.0.0");
            if version == "3.0.0" {
                lab.story("");
            }
            set.apply_plan(plan).ok();
            assert_eq!(set.running(version), 9);
        }
    });
}

#[test]
fn phases_go_in_order_and_share_no_batch() {
    on(&MANUAL, relaying(halting()), |lab, set| {
        let ids = set.ids();
        let (first, second) = (&ids[7..8], &ids[4..6]);
        lab.story(&format!(
            "[[guest]]\ninstances = {first:?}\nphase = 2\n[[guest]]\ninstances = {second:?}\nphase = 10"
        ));
        set.change(image("2.0.0")).converge();
        let mut order: Vec<_> =
            lab.upgrades().into_iter().flat_map(|(time, ids)| ids.into_iter().map(move |id| (time, id))).collect();
        order.sort();
        let began = |id: &String| order.iter().find(|(_, it)| it == id).unwrap().0;
        assert!(second.iter().all(|id| began(&first[0]) < began(id)), "{order:?}");
        assert!(order[0].1 == first[0] && order[1..3].iter().all(|(_, id)| second.contains(id)), "{order:?}");
        assert!(order[2].0 < order[3].0 && order.len() == 10, "{order:?}");
    });
}

#[test]
fn a_bad_change_cannot_escape_its_rollback_by_asking_to_be_skipped() {
    on(&MANUAL, relaying(gated()), |lab, set| {
        lab.story(&format!("[[guest]]\nmodel_contains = '{BAD}'\nskip_upgrade = true"));
        set.change(image(BAD)).apply().fails_with("olled back");
        lab.rest();
        assert_eq!((set.touched(), set.running(BAD), set.healthy()), (1, 0, 10));
    });
}

#[test]
fn azures_own_rolling_upgrade_honours_both_and_the_apply_accepts_that() {
    on(&ROLLING, relaying(unsoaked(halting())), |lab, set| {
        let (busy, first) = (set.instance(0), set.instance(7));
        lab.story(&format!(
            "[[guest]]\ninstances = ['{busy}']\nskip_upgrade = true\n[[guest]]\ninstances = ['{first}']\nphase = 0"
        ));
        set.change(image("2.0.0")).converge();
        assert_eq!((set.running("2.0.0"), &lab.upgrades()[0].1), (9, &vec![first]));
    });
}

#[test]
fn in_automatic_mode_nobody_is_skipped() {
    on(&AUTOMATIC, relaying(gated()), |lab, set| {
        lab.story("[[guest]]\nskip_upgrade = true");
        set.change(image("2.0.0")).converge().says("by this provider");
        assert_eq!(set.running("2.0.0"), 10);
    });
}
