//! What one module declares, once its override files are merged.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::{Attribute, Block};

use crate::file::{File, label, literal};
use crate::references::suffix;

pub(crate) struct Module {
    pub dir: PathBuf,
    pub real_dir: PathBuf,
    pub downloaded: bool,
    /// Primary files, then override files, each in the order that Terraform merges them.
    pub files: Vec<File>,
    /// The override files that `adopt` wrote. They are not among `files`.
    pub generated_overrides: Vec<File>,
    /// The modules that each call leads to. One local module, called twice, has two downloads of what it calls.
    pub calls: BTreeMap<String, BTreeSet<usize>>,
    /// Of the first call that leads to it, as in `modules.json`: `app.fleet`, or empty for the root.
    pub key: String,
    /// Where `files` have each kind of block, and each block by its header: the file's place, and the block's in it.
    positions: HashMap<Vec<String>, Vec<(usize, usize)>>,
    /// The headers of the blocks in `generated_overrides`.
    taken: HashSet<Vec<String>>,
}

fn header(block: &Block) -> Vec<String> {
    std::iter::once(block.ident.as_str())
        .chain(block.labels.iter().map(|label| label.as_str()))
        .map(Into::into)
        .collect()
}

/// A resource, data source or module call, with the blocks that override it.
pub(crate) struct Merged<'a> {
    pub file: &'a File,
    pub block: &'a Block,
    overrides: Vec<(&'a File, &'a Block)>,
    /// Whether one of `adopt`'s override files has it.
    pub is_taken: bool,
}

impl Module {
    pub fn new((dir, real_dir): (PathBuf, PathBuf), key: String, downloaded: bool, files: Vec<File>) -> Module {
        let (generated_overrides, files): (Vec<File>, Vec<File>) =
            files.into_iter().partition(|file| file.name.is_override() && file.is_generated());
        let mut positions = HashMap::<_, Vec<_>>::new();
        for (place, file) in files.iter().enumerate() {
            for (index, block) in file.body.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_block()?))) {
                let whole = header(block);
                for key in BTreeSet::from([whole[..1].to_vec(), whole]) {
                    positions.entry(key).or_default().push((place, index));
                }
            }
        }
        let taken = generated_overrides.iter().flat_map(|file| file.body.blocks()).map(header).collect();
        Module { dir, real_dir, downloaded, files, generated_overrides, calls: BTreeMap::new(), key, positions, taken }
    }

    /// Every file that `adopt` wrote here.
    pub fn generated(&self) -> impl Iterator<Item = &File> {
        self.generated_overrides.iter().chain(self.files.iter().filter(|file| file.is_generated()))
    }

    pub fn resources(&self) -> impl Iterator<Item = Merged<'_>> {
        let blocks = |file| File::resources(file).map(move |block| (file, block));
        // The only ones in our own files are the guards.
        self.primary_files().filter(|file| !file.is_generated()).flat_map(blocks).map(|b| self.merge(b))
    }

    pub fn module_calls(&self) -> impl Iterator<Item = Merged<'_>> {
        self.blocks("module").filter(|(file, _)| !file.name.is_override()).map(|block| self.merge(block))
    }

    pub fn variable(&self, name: &str) -> Option<Merged<'_>> {
        self.headed(&["variable".into(), name.into()]).next().map(|block| self.merge(block))
    }

    pub fn local(&self, name: &str) -> Option<&Expression> {
        self.blocks("locals").filter_map(|(_, block)| block.body.get_attribute(name)).last().map(|local| &local.value)
    }

    pub fn primary_files(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| !file.name.is_override())
    }

    pub fn blocks<'a>(&'a self, kind: &str) -> impl Iterator<Item = (&'a File, &'a Block)> + use<'a> {
        self.headed(&[kind.into()])
    }

    fn headed<'a>(&'a self, header: &[String]) -> impl Iterator<Item = (&'a File, &'a Block)> + use<'a> {
        let at =
            |&(file, index): &(usize, usize)| Some((&self.files[file], self.files[file].body.get(index)?.as_block()?));
        self.positions.get(header).into_iter().flatten().filter_map(at)
    }

    fn merge<'a>(&'a self, (file, block): (&'a File, &'a Block)) -> Merged<'a> {
        let header = header(block);
        let overrides = self.headed(&header).filter(|(file, _)| file.name.is_override()).collect();
        Merged { file, block, overrides, is_taken: self.taken.contains(&header) }
    }

    /// The `required_providers` entries, in merge order.
    pub fn required(&self) -> impl Iterator<Item = (&File, &Attribute)> {
        self.blocks("terraform").flat_map(|(file, settings)| {
            let entries = settings.body.get_blocks("required_providers").flat_map(|block| block.body.attributes());
            entries.map(move |entry| (file, entry))
        })
    }

    /// What this module calls azurerm.
    pub fn azurerm(&self) -> &str {
        let is_azurerm = |source: &str| source.to_lowercase().ends_with("hashicorp/azurerm");
        self.required()
            .find(|(_, entry)| source_of(entry).is_some_and(is_azurerm))
            .map_or("azurerm", |(_, entry)| entry.key.as_str())
    }

    /// The first configuration of a provider that has this alias.
    pub fn provider(&self, name: &str, alias: Option<&str>) -> Option<(&File, &Block)> {
        self.blocks("provider").find(|(_, block)| label(block, 0) == name && literal(&block.body, "alias") == alias)
    }
}

/// One member of a `required_providers` entry.
pub(crate) fn member<'a>(entry: &'a Attribute, name: &str) -> Option<&'a Expression> {
    let named = |key: &ObjectKey| match key {
        ObjectKey::Ident(ident) => ident.as_str() == name,
        ObjectKey::Expression(expression) => expression.as_str() == Some(name),
    };
    let (_, value) = entry.value.as_object()?.iter().find(|(k, _)| named(k))?;
    Some(value.expr())
}

pub(crate) fn source_of(entry: &Attribute) -> Option<&str> {
    member(entry, "source")?.as_str()
}

impl<'a> Merged<'a> {
    /// The block itself, then its overrides.
    pub fn parts(&self) -> impl DoubleEndedIterator<Item = (&'a File, &'a Block)> {
        std::iter::once((self.file, self.block)).chain(self.overrides.iter().copied())
    }

    /// The argument that is in force after overrides.
    pub fn attribute(&self, key: &str) -> Option<(&'a File, &'a Attribute)> {
        let in_part = |(file, block): (_, &'a Block)| Some((file, block.body.get_attribute(key)?));
        self.parts().rev().find_map(in_part)
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.attribute(key).is_some_and(|(_, a)| !a.value.is_null())
    }

    pub fn is_data(&self) -> bool {
        self.block.has_ident("data")
    }

    pub fn kind(&self) -> &'a str {
        label(self.block, 0)
    }

    pub fn address(&self) -> String {
        let mode = if self.is_data() { "data." } else { "" };
        format!("{mode}{}.{}", self.kind(), label(self.block, 1))
    }

    /// `address (path:line)`, for messages.
    pub fn describe(&self) -> String {
        format!("{} ({})", self.address(), self.file.place(self.block))
    }

    pub fn is_ours(&self) -> bool {
        match self.attribute("provider") {
            _ if self.is_taken => true,
            Some((file, provider)) => suffix(file.source(&provider.value), "vmss").is_some(),
            None => self.kind().starts_with("vmss_"),
        }
    }
}
