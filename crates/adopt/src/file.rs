//! One configuration file: its text, its syntax tree, and which CLIs read it.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use hcl_edit::Span;
use hcl_edit::structure::{Block, Body};

use crate::generated::HEADER;
use crate::{json, syntax};

const MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Cli {
    Terraform,
    OpenTofu,
}

pub struct File {
    pub path: PathBuf,
    /// The text that spans refer to. For a JSON file, its translation into native syntax.
    pub text: String,
    pub body: Body,
    pub name: Name,
    /// False for JSON, and in downloaded modules, whose files the next download replaces.
    pub editable: bool,
    /// OpenTofu skips `x.tf` where `x.tofu` exists.
    pub hidden_from_tofu: bool,
    line_ends: Vec<usize>,
}

/// What a file's name says about it.
#[derive(Clone, Default)]
pub struct Name {
    pub stem: String,
    pub tofu: bool,
    pub json: bool,
}

impl Name {
    /// `None` for files that neither CLI loads.
    pub fn of(path: &Path) -> Option<Name> {
        let name = path.file_name()?.to_str()?;
        if name.starts_with('.') || path.is_dir() {
            return None;
        }
        let native = name.strip_suffix(".json");
        let (stem, extension) = native.unwrap_or(name).rsplit_once('.')?;
        matches!(extension, "tf" | "tofu").then(|| Name {
            stem: stem.to_owned(),
            tofu: extension == "tofu",
            json: native.is_some(),
        })
    }

    pub fn is_override(&self) -> bool {
        self.stem == "override" || self.stem.ends_with("_override")
    }
}

impl File {
    pub fn read(path: PathBuf, name: Name, downloaded: bool) -> Result<File> {
        let path = path.strip_prefix(".").unwrap_or(&path).to_owned();
        let shown = path.display();
        let unreadable = || format!("{shown}: cannot be read as UTF-8 text");
        if fs::metadata(&path).with_context(unreadable)?.len() > MAX_BYTES {
            bail!("{shown}: larger than the 16 MiB that `vmss adopt` reads");
        }
        let text = fs::read_to_string(&path).with_context(unreadable)?;
        File::parse(path, name, text, downloaded)
    }

    pub fn parse(path: PathBuf, name: Name, mut text: String, downloaded: bool) -> Result<File> {
        let shown = path.display();
        if name.json {
            text = json::to_native(text.trim_start_matches('\u{feff}'))
                .with_context(|| format!("{shown}: not valid Terraform JSON"))?;
        }
        // The parser's own rendering quotes the line, which may hold a secret.
        let body = syntax::parse(&text).map_err(|error| {
            let at = error.location();
            anyhow!("{shown}:{}:{}: {}", at.line(), at.column(), error.message())
        })?;
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Ok(File { line_ends, editable: !downloaded && !name.json, hidden_from_tofu: false, path, text, body, name })
    }

    pub fn is_read_by(&self, cli: Cli) -> bool {
        match cli {
            Cli::Terraform => !self.name.tofu,
            Cli::OpenTofu => !self.hidden_from_tofu,
        }
    }

    pub fn is_generated(&self) -> bool {
        self.text.trim_start_matches('\u{feff}').starts_with(HEADER)
    }

    /// Where a node is, without the blanks that the parser counts as part of some.
    pub fn range(&self, node: &impl Span) -> Range<usize> {
        let span = node.span().unwrap_or_default();
        span.start..span.start + self.text[span].trim_end().len()
    }

    pub fn source(&self, node: &impl Span) -> &str {
        &self.text[self.range(node)]
    }

    /// `path:line`, for messages.
    pub fn place(&self, node: &impl Span) -> String {
        if self.name.json {
            return self.path.display().to_string();
        }
        let line = self.line_ends.partition_point(|end| *end < self.range(node).start) + 1;
        format!("{}:{line}", self.path.display())
    }

    pub fn providers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Block> {
        let all = self.body.get_blocks("provider");
        all.filter(move |block| label(block, 0) == name)
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Block> {
        let settings = self.body.get_blocks("terraform");
        settings.flat_map(|block| block.body.get_blocks("required_providers"))
    }

    /// Resources and data sources, those inside `check` blocks included.
    pub fn resources(&self) -> impl Iterator<Item = &Block> {
        let checks = self.body.get_blocks("check");
        let scoped = checks.flat_map(|check| check.body.get_blocks("data"));
        let top = self.body.blocks();
        top.filter(|block| block.has_ident("resource") || block.has_ident("data")).chain(scoped)
    }
}

pub fn label(block: &Block, index: usize) -> &str {
    block.labels.get(index).map_or("", |label| label.as_str())
}

/// A string literal's value.
pub fn literal<'a>(body: &'a Body, key: &str) -> Option<&'a str> {
    body.get_attribute(key)?.value.as_str()
}

/// The nested blocks of one type, each with its content, whether written out or `dynamic`.
pub fn nested<'a>(body: &'a Body, name: &'a str) -> impl Iterator<Item = (&'a Block, &'a Body)> {
    body.blocks().filter_map(move |block| {
        if block.has_ident("dynamic") && label(block, 0) == name {
            Some((block, &block.body.get_blocks("content").next()?.body))
        } else {
            block.has_ident(name).then_some((block, &block.body))
        }
    })
}

/// Where a body sets the argument or block at a dotted path.
pub fn settings<'a>(body: &'a Body, path: &'a str) -> Vec<Setting<'a>> {
    if let Some((first, rest)) = path.split_once('.') {
        let inner = nested(body, first);
        return inner.flat_map(|(_, body)| settings(body, rest)).collect();
    }
    let attribute =
        body.get_attribute(path).map(|attribute| Setting { span: attribute.span(), value: Some(&attribute.value) });
    let blocks = nested(body, path).map(|(block, _)| Setting { span: block.span(), value: None });
    attribute.into_iter().chain(blocks).collect()
}

pub struct Setting<'a> {
    span: Option<Range<usize>>,
    /// `None` for a block.
    pub value: Option<&'a hcl_edit::expr::Expression>,
}

impl Span for Setting<'_> {
    fn span(&self) -> Option<Range<usize>> {
        self.span.clone()
    }
}
