//! The `identity` member of scale sets and VMs.

use serde_json::{Value, json};

use crate::TENANT_ID;
use crate::id::{Id, guid};
use crate::json::Json;
use crate::world::World;

const ASSIGNED: &str = "identity.userAssignedIdentities";

fn includes(document: &Value, kind: &str) -> bool {
    document.text("identity.type").is_some_and(|kinds| kinds.to_lowercase().contains(kind))
}

pub(crate) fn is_system_assigned(document: &Value) -> bool {
    includes(document, "systemassigned")
}

/// Keeps only what the identity's type calls for, and none of what Azure computes.
pub(crate) fn settle(document: &mut Value) {
    let mut assigned = serde_json::Map::new();
    if let Some(Value::Object(sent)) = document.unset(ASSIGNED).filter(|_| includes(document, "userassigned")) {
        assigned.extend(sent.into_iter().filter(|(_, entry)| !entry.is_null()).map(|(id, _)| (id, json!({}))));
    }
    let identity = match (is_system_assigned(document), assigned.is_empty()) {
        (false, true) => None,
        (true, true) => Some(json!({"type": "SystemAssigned"})),
        (false, false) => Some(json!({"type": "UserAssigned", "userAssignedIdentities": assigned})),
        (true, false) => Some(json!({"type": "SystemAssigned, UserAssigned", "userAssignedIdentities": assigned})),
    };
    document.unset("identity");
    if let Some(identity) = identity {
        document.set("identity", identity);
    }
}

/// Respells the identities of a PATCH as the model has them, since ids ignore case.
pub(crate) fn respell(sent: &mut Value, prior: &Value) {
    let (Some(Value::Object(entries)), Some(known)) = (sent.at_mut(ASSIGNED), prior.at(ASSIGNED).as_object()) else {
        return;
    };
    let spelling = |id: String| known.keys().find(|known| known.eq_ignore_ascii_case(&id)).cloned().unwrap_or(id);
    *entries = std::mem::take(entries).into_iter().map(|(id, entry)| (spelling(id), entry)).collect();
}

/// Recorded: a set's identities come back with `resourcegroups` in lower case.
pub(crate) fn misspell(document: &mut Value) {
    if let Some(Value::Object(entries)) = document.at_mut(ASSIGNED) {
        let sent = std::mem::take(entries).into_iter();
        *entries = sent.map(|(id, entry)| (id.replace("/resourceGroups/", "/resourcegroups/"), entry)).collect();
    }
}

/// Adds the principals, those of user-assigned identities only if `filled`.
pub(crate) fn render(world: &World, id: &Id, document: &mut Value, filled: bool) {
    if is_system_assigned(document) {
        document.set("identity.principalId", guid(format_args!("principal {}", id.key())));
        document.set("identity.tenantId", TENANT_ID);
    }
    for (identity, entry) in
        document.at_mut(ASSIGNED).and_then(Value::as_object_mut).filter(|_| filled).into_iter().flatten()
    {
        let identity = Id::new(identity);
        for member in ["principalId", "clientId"] {
            let stored = world.store.get(&identity).and_then(|identity| identity.body.at("properties").text(member));
            entry.set(member, stored.map_or_else(|| guid(format_args!("{member} {}", identity.key())), String::from));
        }
    }
}
