//! The arguments that a configuration leaves to someone else. No apply of it changes them, so no rollback may.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::memory::Facts;
use crate::path::Path;
use crate::resource::{Family, Resource};
use crate::rule::Moment;
use crate::value::Value;
use crate::walk::{changes::changes, plan::plan};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ignored(BTreeSet<String>);

impl Ignored {
    /// Terraform never mentions `ignore_changes`. But it validates the configuration `as_written`, and then plans
    /// `config`, which has the state's value for each ignored argument. So they show wherever the two differ.
    pub fn of(resource: &Resource, prior: &Value, config: &Value, as_written: &Value) -> Ignored {
        let mut arguments = BTreeSet::new();
        if as_written != config {
            let facts = &Facts::default();
            let [kept, wished] =
                [config, as_written].map(|it| plan(&resource.block, it, Moment::Update { prior, facts }));
            let differing = changes(&resource.block, &kept, &wished, facts).into_iter().map(|change| change.path);
            let differing = differing.filter(|path| kept.get(path.head()) != wished.get(path.head()));
            arguments.extend(differing.map(|path| resource.argument_at(&path).to_owned()));
        }
        if let Family::ScaleSet(kind) = resource.family
            && as_written.at(kind.capacity_path()).is_null()
        {
            arguments.insert(kind.capacity_path().to_owned());
        }
        Ignored(arguments)
    }

    pub fn contains(&self, argument: &str) -> bool {
        self.0.contains(argument)
    }
}

impl Resource {
    /// The top-level argument that a path lies in. The count stands for itself, also where it is inside a block.
    pub(crate) fn argument_at(&self, path: &Path) -> &'static str {
        match self.family {
            Family::ScaleSet(kind) if path.to_string() == kind.capacity_path() => kind.capacity_path(),
            _ => path.head(),
        }
    }
}
