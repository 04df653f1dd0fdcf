//! Where Azure's replies differ from what the provider assumes, as far as reads can show.

use serde_json::Value as Json;
use vmss_compute::{has_model, is_flexible, is_record_tag};
use vmss_model::{Block, Family, Format, SetKind, Value};
use vmss_rollout::{Fleet, Instance, Model, ModelStatus, Provisioning};

pub(crate) fn of_set(set: &Json, model: &Model) -> Vec<String> {
    let has_tag = set["tags"].as_object().is_some_and(|tags| tags.keys().any(|name| is_record_tag(name)));
    let broken = [
        (!set["etag"].is_string(), "The set has no ETag, so a write cannot make sure that nobody else has changed it."),
        (has_model(set) && model.written.is_none(), "Its model has no time, by which we notice others' changes."),
        (has_tag && model.record.is_empty(), "Its record tag cannot be read, so a killed apply would be guessed at."),
    ];
    let mut found = sentences(broken);
    let is_own_type = |it: &&vmss_model::Resource| {
        matches!(it.family, Family::ScaleSet(kind) if kind != SetKind::Legacy) && it.better_type(set).is_none()
    };
    if let Some(resource) = vmss_model::resources().iter().find(is_own_type) {
        add_unfamiliar_words(&resource.block, &resource.decode(set, &Value::Null), &mut found);
    }
    found
}

pub(crate) fn of_instances(set: &Json, fleet: &Fleet) -> Vec<String> {
    let any = |is_odd: fn(&Instance) -> bool| fleet.members().filter(|it| is_at_rest(it)).any(is_odd);
    let is_flexible = is_flexible(set);
    sentences([
        (
            fleet.members().any(|it| it.provisioning == Provisioning::Unknown),
            "An instance has a provisioning state that we do not know, and would count as down.",
        ),
        (any(|it| it.power.is_none()), "An instance has no power state, and would count as down."),
        (any(|it| it.image.is_none()), "An instance does not name its image, so a rollback could not go back to it."),
        (
            any(|it| it.provisioned.is_none()),
            "An instance does not say when Azure last worked on it, so its old health could pass for new.",
        ),
        (
            !is_flexible && any(|it| it.reported == ModelStatus::Unknown),
            "A Uniform instance does not say whether it has the latest model.",
        ),
        (
            is_flexible && any(|it| it.reported != ModelStatus::Unknown),
            "A Flexible member says whether it has the latest model. We did not expect that, and would believe it.",
        ),
        (
            is_flexible && any(|it| it.profile_time.is_none()),
            "A Flexible member does not say when it was built, so its model is harder to tell.",
        ),
    ])
}

fn is_at_rest(instance: &Instance) -> bool {
    instance.provisioning == Provisioning::Succeeded
}

fn sentences<const N: usize>(claims: [(bool, &str); N]) -> Vec<String> {
    claims.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.to_owned()).collect()
}

/// A configuration could not repeat such a word, so the set could not be imported as it is.
fn add_unfamiliar_words(block: &Block, state: &Value, found: &mut Vec<String>) {
    for field in block.fields.iter() {
        let value = state.get(field.name);
        match (field.block(), &field.format) {
            (Some(inner), _) => value.items().iter().for_each(|item| add_unfamiliar_words(inner, item, found)),
            (None, Format::OneOf(_)) if !value.text().is_empty() && !field.format.accepts(value) => {
                found.push(format!("Its {} is {:?}, which the provider does not know.", field.name, value.text()));
            }
            _ => {}
        }
    }
}

#[test]
fn a_word_that_the_schema_lacks_is_a_surprise() {
    let set = |caching: &str| {
        serde_json::json!({"etag": "1", "properties": {"virtualMachineProfile": {
            "timeCreated": "2027-01-01T00:00:00Z",
            "storageProfile": {"osDisk": {"osType": "Linux", "caching": caching}},
        }}})
    };
    let surprises = |set: Json| of_set(&set, &vmss_fleet::model_of(&set));
    assert_eq!(surprises(set("readWrite")), [""; 0]);
    assert_eq!(surprises(set("Sideways")), ["Its caching is \"Sideways\", which the provider does not know."]);
}
