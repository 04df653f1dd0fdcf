//! The scale set flags in one file's provider blocks, as far as they are written out.

use std::collections::BTreeMap;
use std::path::Path;

use hcl_edit::structure::Block;

use crate::file::{File, Name, label, nested};

#[derive(Clone, Debug, Default)]
pub struct ProviderFlags {
    /// The block's label.
    pub provider: String,
    pub has_features: bool,
    /// `None` for a flag that is an expression.
    pub flags: BTreeMap<String, Option<bool>>,
}

/// Nothing for a file that is no configuration, or that cannot be parsed.
pub fn provider_flags(path: &Path, text: String) -> Vec<ProviderFlags> {
    let file = Name::of(path).and_then(|name| File::parse(path.to_owned(), name, text, true).ok());
    file.iter().flat_map(|file| file.body.get_blocks("provider")).map(of_block).collect()
}

fn of_block(provider: &Block) -> ProviderFlags {
    let features = || nested(&provider.body, "features");
    let blocks = features().flat_map(|(_, features)| nested(features, "virtual_machine_scale_set"));
    let flags = blocks.flat_map(|(_, body)| body.attributes());
    ProviderFlags {
        provider: label(provider, 0).to_owned(),
        has_features: features().next().is_some(),
        flags: flags.map(|flag| (flag.key.as_str().to_owned(), flag.value.as_bool())).collect(),
    }
}
