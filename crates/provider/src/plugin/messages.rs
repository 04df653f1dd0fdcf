//! The messages of `tfplugin6.Provider`, with only the fields that we use.

use std::collections::HashMap;

/// Declares messages as `field: Type = tag, prost's attributes;`.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = $tag:literal, [$($kind:tt)*];)* })*) => {
        $(#[derive(Clone, PartialEq, prost::Message)]
        pub struct $name { $(#[prost($($kind)*, tag = $tag)] pub $field: $type,)* })*

        /// Message, field, tag and type, for the test that holds them to Terraform's own definition.
        #[cfg(test)]
        #[allow(dead_code, reason = "that test is in another crate")]
        pub const FIELDS: &[[&str; 4]] = &[$($([stringify!($name), stringify!($field), $tag, stringify!($type)],)*)*];
    };
}

messages! {
    Empty {}
    Dynamic {
        msgpack: Vec<u8> = "1", [bytes = "vec"];
        json: Vec<u8> = "2", [bytes = "vec"];
    }
    RawState { json: Vec<u8> = "1", [bytes = "vec"]; }
    Identity { value: Option<Dynamic> = "1", [message, optional]; }
    Diagnostic {
        severity: i32 = "1", [int32];
        summary: String = "2", [string];
        detail: String = "3", [string];
        path: Option<Path> = "4", [message, optional];
    }
    Path { steps: Vec<Step> = "1", [message, repeated]; }
    Step {
        name: Option<String> = "1", [string, optional];
        index: Option<i64> = "3", [int64, optional];
    }
    Diagnostics { diagnostics: Vec<Diagnostic> = "1", [message, repeated]; }

    Schema {
        version: i64 = "1", [int64];
        block: Option<Block> = "2", [message, optional];
    }
    Block {
        attributes: Vec<Attribute> = "2", [message, repeated];
        blocks: Vec<NestedBlock> = "3", [message, repeated];
        description: String = "4", [string];
        description_kind: i32 = "5", [int32];
    }
    Attribute {
        name: String = "1", [string];
        type_json: Vec<u8> = "2", [bytes = "vec"];
        description: String = "3", [string];
        required: bool = "4", [bool];
        optional: bool = "5", [bool];
        computed: bool = "6", [bool];
        sensitive: bool = "7", [bool];
        description_kind: i32 = "8", [int32];
        write_only: bool = "11", [bool];
    }
    NestedBlock {
        name: String = "1", [string];
        block: Option<Block> = "2", [message, optional];
        nesting: i32 = "3", [int32];
        min_items: i64 = "4", [int64];
        max_items: i64 = "5", [int64];
    }
    ActionSchema { schema: Option<Schema> = "1", [message, optional]; }
    Capabilities {
        plan_destroy: bool = "1", [bool];
        schema_optional: bool = "2", [bool];
        move_state: bool = "3", [bool];
    }
    Schemas {
        provider: Option<Schema> = "1", [message, optional];
        resources: HashMap<String, Schema> = "2", [map = "string, message"];
        data_sources: HashMap<String, Schema> = "3", [map = "string, message"];
        capabilities: Option<Capabilities> = "6", [message, optional];
        lists: HashMap<String, Schema> = "9", [map = "string, message"];
        actions: HashMap<String, ActionSchema> = "11", [map = "string, message"];
    }
    IdentityAttribute {
        name: String = "1", [string];
        type_json: Vec<u8> = "2", [bytes = "vec"];
        required: bool = "3", [bool];
        optional: bool = "4", [bool];
    }
    IdentitySchema { attributes: Vec<IdentityAttribute> = "2", [message, repeated]; }
    IdentitySchemas { schemas: HashMap<String, IdentitySchema> = "1", [map = "string, message"]; }

    ValidateProvider { config: Option<Dynamic> = "1", [message, optional]; }
    ProviderValidated { diagnostics: Vec<Diagnostic> = "2", [message, repeated]; }
    Configure { config: Option<Dynamic> = "2", [message, optional]; }
    Typed {
        type_name: String = "1", [string];
        config: Option<Dynamic> = "2", [message, optional];
    }
    Upgrade {
        type_name: String = "1", [string];
        version: i64 = "2", [int64];
        raw: Option<RawState> = "3", [message, optional];
    }
    StateOnly {
        state: Option<Dynamic> = "1", [message, optional];
        diagnostics: Vec<Diagnostic> = "2", [message, repeated];
    }
    IdentityUpgraded {
        identity: Option<Identity> = "1", [message, optional];
        diagnostics: Vec<Diagnostic> = "2", [message, repeated];
    }
    Read {
        type_name: String = "1", [string];
        state: Option<Dynamic> = "2", [message, optional];
        private: Vec<u8> = "3", [bytes = "vec"];
    }
    Refreshed {
        state: Option<Dynamic> = "1", [message, optional];
        diagnostics: Vec<Diagnostic> = "2", [message, repeated];
        private: Vec<u8> = "3", [bytes = "vec"];
        identity: Option<Identity> = "5", [message, optional];
    }
    Plan {
        type_name: String = "1", [string];
        prior: Option<Dynamic> = "2", [message, optional];
        config: Option<Dynamic> = "4", [message, optional];
        private: Vec<u8> = "5", [bytes = "vec"];
        identity: Option<Identity> = "8", [message, optional];
    }
    Planned {
        state: Option<Dynamic> = "1", [message, optional];
        replace: Vec<Path> = "2", [message, repeated];
        private: Vec<u8> = "3", [bytes = "vec"];
        diagnostics: Vec<Diagnostic> = "4", [message, repeated];
        legacy_type_system: bool = "5", [bool];
        identity: Option<Identity> = "7", [message, optional];
    }
    Apply {
        type_name: String = "1", [string];
        prior: Option<Dynamic> = "2", [message, optional];
        planned: Option<Dynamic> = "3", [message, optional];
        config: Option<Dynamic> = "4", [message, optional];
        private: Vec<u8> = "5", [bytes = "vec"];
    }
    Applied {
        state: Option<Dynamic> = "1", [message, optional];
        private: Vec<u8> = "2", [bytes = "vec"];
        diagnostics: Vec<Diagnostic> = "3", [message, repeated];
        legacy_type_system: bool = "4", [bool];
        identity: Option<Identity> = "5", [message, optional];
    }
    Import {
        type_name: String = "1", [string];
        id: String = "2", [string];
        identity: Option<Identity> = "4", [message, optional];
    }
    ImportedResource {
        type_name: String = "1", [string];
        state: Option<Dynamic> = "2", [message, optional];
        private: Vec<u8> = "3", [bytes = "vec"];
        identity: Option<Identity> = "4", [message, optional];
    }
    Imported {
        resources: Vec<ImportedResource> = "1", [message, repeated];
        diagnostics: Vec<Diagnostic> = "2", [message, repeated];
    }
    Move {
        source_type: String = "2", [string];
        version: i64 = "3", [int64];
        raw: Option<RawState> = "4", [message, optional];
        target_type: String = "5", [string];
        private: Vec<u8> = "6", [bytes = "vec"];
    }
    Moved {
        state: Option<Dynamic> = "1", [message, optional];
        diagnostics: Vec<Diagnostic> = "2", [message, repeated];
        private: Vec<u8> = "3", [bytes = "vec"];
        identity: Option<Identity> = "4", [message, optional];
    }
    Progress { text: String = "1", [string]; }
    ActionEvent {
        progress: Option<Progress> = "1", [message, optional];
        completed: Option<Diagnostics> = "2", [message, optional];
    }
    List {
        type_name: String = "1", [string];
        config: Option<Dynamic> = "2", [message, optional];
        include_object: bool = "3", [bool];
        limit: i64 = "4", [int64];
    }
    ListEvent {
        identity: Option<Identity> = "1", [message, optional];
        name: String = "2", [string];
        object: Option<Dynamic> = "3", [message, optional];
        diagnostics: Vec<Diagnostic> = "4", [message, repeated];
    }
}
