//! Managed identities.

use serde_json::{Value as Json, json};

use crate::block::one;
use crate::codec::Codec;
use crate::field::{Field, one_of, text, text_set};
use crate::format::Format;
use crate::json;
use crate::value::Value;

/// Azure keeps the ids as the keys of an object.
const AS_KEYS: Codec = Codec {
    encode: |ids| ids.as_array().into_iter().flatten().filter_map(Json::as_str).map(|id| (id, json!({}))).collect(),
    decode: |wire| wire.as_object().into_iter().flatten().map(|(id, _)| canonical(id)).collect(),
};

const UNLESS_NONE: Codec = Codec {
    encode: |identity| identity,
    decode: |wire| if json::text(wire, "type").eq_ignore_ascii_case("None") { Json::Null } else { wire.clone() },
};

fn ids() -> Field {
    text_set("identity_ids", "The user-assigned identities. Removing one revokes it.")
        .format(Format::Id("Microsoft.ManagedIdentity/userAssignedIdentities"))
        .via(AS_KEYS)
        .at("userAssignedIdentities")
}

fn kind(allowed: &'static [&'static str]) -> Field {
    one_of("type", "Which kinds of identity it has.", allowed).required().at("type")
}

pub(crate) fn any_kind() -> Field {
    named(vec![
        kind(&["SystemAssigned", "UserAssigned", "SystemAssigned, UserAssigned"]),
        ids(),
        text("principal_id", "The system-assigned identity's principal.").read_only().at("principalId"),
        text("tenant_id", "The system-assigned identity's tenant.").read_only().at("tenantId"),
    ])
}

/// Flexible sets have no system-assigned identity.
pub(crate) fn user_assigned() -> Field {
    named(vec![kind(&["UserAssigned"]), ids().required()])
}

fn named(fields: Vec<Field>) -> Field {
    one(fields)
        .rule(|c| {
            let (wanted, given) = (c.text("type")?.contains("UserAssigned"), c.is_set("identity_ids")?);
            c.error_if(given && !wanted, "identity_ids", "These need a type that includes UserAssigned.")?;
            c.error_if(
                wanted && !given,
                "identity_ids",
                "A type that includes UserAssigned needs at least one identity.",
            )
        })
        .recompute(|planned, prior| {
            let system = |identity: &Value| identity.get("type").text().contains("SystemAssigned");
            let ids = match system(planned) {
                _ if planned.get("type").has_unknown() => Value::Computed,
                same if same == system(prior) && !prior.is_null() => return,
                true => Value::Computed,
                false => "".into(),
            };
            ["principal_id", "tenant_id"].into_iter().for_each(|name| planned.set(name, ids.clone()));
        })
        .named("identity", "The managed identity.")
        .via(UNLESS_NONE)
        .cleared_as(json!({ "type": "None" }))
        .at("identity")
}

/// Azure spells these ids with `resourcegroups` (recorded).
fn canonical(id: &str) -> String {
    id.replacen("/resourcegroups/", "/resourceGroups/", 1)
}
