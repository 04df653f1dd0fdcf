//! Keeps an emulator's database as a fixture.

use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableHandle};

pub const DATABASE: &str = "world.redb";

/// Into a new file, since removing the private key would leave it in a free page.
pub fn copy_without_identity(from: &Path, to: &Path) {
    let (source, mut target) = (Database::open(from).unwrap(), Database::create(to).unwrap());
    let (reading, writing) = (source.begin_read().unwrap(), target.begin_write().unwrap());
    for table in reading.list_tables().unwrap() {
        let definition = TableDefinition::<&str, &[u8]>::new(table.name());
        let mut copy = writing.open_table(definition).unwrap();
        for (key, value) in reading.open_table(definition).unwrap().iter().unwrap().map(Result::unwrap) {
            if key.value() != "identity" {
                copy.insert(key.value(), value.value()).unwrap();
            }
        }
    }
    writing.commit().unwrap();
    target.compact().unwrap();
}
