//! Visits each item of a value beside the item that it stands for in another value.

use crate::block::Block;
use crate::path::Path;
use crate::value::{NULL, Value};

/// Gives an item's path. Few visitors need it, and it is most of a walk's cost.
pub(crate) type Place<'a> = &'a dyn Fn() -> Path;

/// Outer items come first. An item that `other` lacks is paired with null.
pub(crate) fn each_pair(
    block: &Block,
    value: &mut Value,
    other: &Value,
    mut visit: impl FnMut(&Block, Place, &mut Value, &Value),
) {
    descend(block, &Path::default, value, other, &mut visit);
}

fn descend(
    block: &Block,
    path: Place,
    item: &mut Value,
    other: &Value,
    visit: &mut dyn FnMut(&Block, Place, &mut Value, &Value),
) {
    visit(block, path, item, other);
    for field in block.primary() {
        let Some(inner) = field.block() else { continue };
        let others = other.get(field.name).items();
        for (index, child) in item.items_of(field.name).iter_mut().enumerate() {
            let key = inner.key_of(child).cloned();
            let path = || inner.path_by_key(&path().name(field.name), key.as_ref(), index);
            descend(inner, &path, child, inner.counterpart(child, index, others).unwrap_or(&NULL), visit);
        }
    }
}
