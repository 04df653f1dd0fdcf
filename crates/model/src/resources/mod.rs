//! The resource types, each a list of blocks.

mod extension;
pub(crate) mod flex;
mod legacy;
mod legacy_custom_data;
pub mod machine;
mod scale_set;
mod standby_pool;
pub(crate) mod uniform;

use std::sync::LazyLock;

use crate::kinds::Os;
use crate::resource::Resource;

pub fn resources() -> &'static [Resource] {
    static ALL: LazyLock<Vec<Resource>> = LazyLock::new(|| {
        vec![
            flex::resource(),
            uniform::resource(Os::Linux),
            uniform::resource(Os::Windows),
            legacy::resource(),
            extension::resource(),
            standby_pool::resource(),
            machine::resource(Os::Linux),
            machine::resource(Os::Windows),
        ]
    });
    &ALL
}

pub fn resource(name: &str) -> Option<&'static Resource> {
    resources().iter().find(|resource| resource.name == name)
}
