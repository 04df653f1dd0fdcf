//! Rules across fields, and the view through which they read. A rule that meets an unknown says nothing yet.

use std::cell::RefCell;
use std::sync::Arc;

use crate::block::Block;
use crate::diagnostic::Diagnostic;
use crate::field::{Field, entries};
use crate::memory::Facts;
use crate::path::Path;
use crate::value::{NULL, Value};

pub(crate) struct Unknown;

pub(crate) type Checked = Result<(), Unknown>;
pub(crate) type Rule = Arc<dyn Fn(&View) -> Checked + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) enum Moment<'a> {
    /// The resource may or may not exist, so whatever is left to Azure is unknown.
    Validate,
    Create,
    Update {
        prior: &'a Value,
        facts: &'a Facts,
    },
}

#[derive(Default)]
pub(crate) struct Verdicts {
    pub diagnostics: Vec<Diagnostic>,
    /// The unknown values that some rule is waiting for.
    pub awaited: Vec<Path>,
}

/// One item of a block, as planned.
#[derive(Clone)]
pub(crate) struct View<'a> {
    block: &'a Block,
    value: &'a Value,
    prior: Option<&'a Value>,
    path: Path,
    run: &'a Run<'a>,
}

struct Run<'a> {
    block: &'a Block,
    planned: &'a Value,
    moment: Moment<'a>,
    /// What the rule now running has said and has waited for.
    current: RefCell<Verdicts>,
}

/// Runs the rules of a block and of every item inside it.
pub(crate) fn run(block: &Block, planned: &Value, moment: Moment) -> Verdicts {
    let run = Run { block, planned, moment, current: RefCell::default() };
    let mut all = Verdicts::default();
    run.root().judge(&mut all);
    all
}

impl<'a> Run<'a> {
    fn root(&'a self) -> View<'a> {
        let prior = if let Moment::Update { prior, .. } = self.moment { Some(prior) } else { None };
        View { block: self.block, value: self.planned, prior, path: Path::default(), run: self }
    }
}

impl<'a> View<'a> {
    fn judge(&self, all: &mut Verdicts) {
        for rule in &self.block.rules {
            let finished = rule(self).is_ok();
            let said = self.run.current.take();
            // Judged by what was handed out, so that a rule that swallows an unknown cannot raise a false error.
            if finished && said.awaited.is_empty() {
                all.diagnostics.extend(said.diagnostics);
            }
            all.awaited.extend(said.awaited);
        }
        for field in self.block.primary() {
            self.children(field).iter().for_each(|item| item.judge(all));
        }
    }

    fn children(&self, field: &'a Field) -> Vec<View<'a>> {
        let Some(block) = field.block() else { return Vec::new() };
        let priors = self.prior.map_or(&[][..], |prior| prior.get(field.name).items());
        let view = |(index, value): (usize, &'a Value)| View {
            block,
            value,
            prior: block.counterpart(value, index, priors),
            path: block.item_path(&self.path.name(field.name), value, index),
            run: self.run,
        };
        self.value.get(field.name).items().iter().enumerate().map(view).collect()
    }

    /// The field at a dotted path. Shared rules ask `has` first about fields that only some resources have.
    fn field(&self, path: &str) -> Option<&'a Field> {
        let mut names = path.split('.');
        let first = self.block.field(names.next()?)?;
        names.try_fold(first, |field, name| field.block()?.field(name))
    }

    fn path_of(&self, path: &'static str) -> Path {
        let mut full = self.path.clone();
        let mut block = Some(self.block);
        for (position, name) in path.split('.').enumerate() {
            if let (Some(inner), true) = (block, position > 0) {
                full = inner.item_path(&full, &NULL, 0);
            }
            full = full.name(name);
            block = block.and_then(|block| block.field(name)?.block());
        }
        full
    }

    fn wait<T>(&self, path: &'static str) -> Result<T, Unknown> {
        self.run.current.borrow_mut().awaited.push(self.path_of(path));
        Err(Unknown)
    }

    fn read(&self, path: &'static str) -> Result<&'a Value, Unknown> {
        let field = self.field(path);
        debug_assert!(field.is_some(), "a rule reads {path}, which the table lacks");
        let undecided = |value: &Value| {
            *value == Value::Unknown || (*value == Value::Computed && matches!(self.run.moment, Moment::Validate))
        };
        let mut value = self.value;
        for name in path.split('.') {
            value = value.first().get(name);
            if undecided(value) {
                return self.wait(path);
            }
        }
        Ok(match field {
            Some(field) if field.block().is_none() && !value.is_null() => field.meaning(value),
            _ => value,
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.field(path).is_some()
    }

    pub fn text(&self, path: &'static str) -> Result<&'a str, Unknown> {
        Ok(self.read(path)?.text())
    }

    /// Whether a text is this one, in any letter case.
    pub fn is(&self, path: &'static str, expected: &str) -> Result<bool, Unknown> {
        Ok(self.text(path)?.trim().eq_ignore_ascii_case(expected))
    }

    pub fn flag(&self, path: &'static str) -> Result<bool, Unknown> {
        Ok(self.read(path)?.is_true())
    }

    pub fn number(&self, path: &'static str) -> Result<Option<f64>, Unknown> {
        Ok(self.read(path)?.number())
    }

    pub fn texts(&self, path: &'static str) -> Result<Vec<&'a str>, Unknown> {
        let value = self.read(path)?;
        if value.has_unknown() { self.wait(path) } else { Ok(value.texts().collect()) }
    }

    /// The items of a literal list, empty ones too.
    pub fn entries(&self, path: &'static str) -> Result<&'a [Value], Unknown> {
        let value = self.read(path)?;
        if value.has_unknown() { self.wait(path) } else { Ok(value.items()) }
    }

    /// Whether it says anything. A field that this resource lacks does not.
    pub fn is_set(&self, path: &'static str) -> Result<bool, Unknown> {
        if !self.has(path) {
            return Ok(false);
        }
        match self.read(path)? {
            // Unknown items may all turn out null.
            Value::List(items) if items.iter().all(|item| *item == Value::Unknown || item.is_null()) => {
                if items.contains(&Value::Unknown) { self.wait(path) } else { Ok(false) }
            }
            value => Ok(matches!(value, Value::Map(_)) || !value.is_blank()),
        }
    }

    /// Whether it has a value at all, be it false: a kept flag has none until Azure gives it one.
    pub fn is_given(&self, path: &'static str) -> Result<bool, Unknown> {
        Ok(!self.read(path)?.is_blank())
    }

    /// Whether an argument or block says more than leaving it out would.
    pub fn departs_from_default(&self, name: &'static str) -> Result<bool, Unknown> {
        let (value, Some(field)) = (self.read(name)?, self.field(name)) else { return Ok(false) };
        if value.has_unknown() {
            return self.wait(name);
        }
        Ok(match field.block() {
            Some(block) => !block.is_idle(value.items()),
            None => !field.same(value, &field.default) && !value.is_zero(),
        })
    }

    /// The keys of a map.
    pub fn keys(&self, path: &'static str) -> Result<Vec<&'a str>, Unknown> {
        Ok(entries(self.read(path)?).map(|(key, _)| key.as_str()).collect())
    }

    /// The items of a block of this item.
    pub fn items(&self, name: &'static str) -> Result<Vec<View<'a>>, Unknown> {
        self.read(name)?;
        Ok(self.block.field(name).map_or_else(Vec::new, |field| self.children(field)))
    }

    /// True as soon as one item passes, even if others are unknown.
    pub fn any(&self, name: &'static str, test: impl Fn(&View) -> Result<bool, Unknown>) -> Result<bool, Unknown> {
        let awaited = self.run.current.borrow().awaited.len();
        let answers: Vec<_> = self.items(name)?.iter().map(test).collect();
        if answers.iter().any(|answer| matches!(answer, Ok(true))) {
            self.run.current.borrow_mut().awaited.truncate(awaited);
            return Ok(true);
        }
        answers.into_iter().try_fold(false, |_, answer| answer)
    }

    pub fn root(&self) -> View<'a> {
        self.run.root()
    }

    /// Whether the resource is about to be made. Validation cannot tell.
    pub fn creating(&self) -> Result<bool, Unknown> {
        match self.run.moment {
            Moment::Validate => Err(Unknown),
            moment => Ok(matches!(moment, Moment::Create)),
        }
    }

    /// Whether this item is about to be made, with the resource or after it.
    pub fn is_new(&self) -> Result<bool, Unknown> {
        Ok(self.creating()? || self.prior.is_none())
    }

    /// The value in the prior state; null if this item is new.
    pub fn was(&self, path: &str) -> &'a Value {
        self.prior.map_or(&NULL, |prior| prior.at(path))
    }

    /// Whether an attribute is about to be set for the first time or changed.
    pub fn changes(&self, path: &'static str) -> Result<bool, Unknown> {
        let Some(field) = self.field(path) else { return Ok(false) };
        Ok(self.creating()? || !field.same(self.was(path), self.read(path)?))
    }

    pub fn facts(&self) -> Option<&'a Facts> {
        if let Moment::Update { facts, .. } = self.run.moment { Some(facts) } else { None }
    }

    pub fn error_if(&self, wrong: bool, path: &'static str, detail: impl AsRef<str>) -> Checked {
        if wrong {
            let diagnostic = Diagnostic::invalid(self.path_of(path), detail.as_ref());
            self.run.current.borrow_mut().diagnostics.push(diagnostic);
        }
        Ok(())
    }

    /// For what Azure probably refuses or ignores, where the evidence is too thin for an error.
    pub fn warn_if(&self, doubtful: bool, path: &'static str, detail: impl AsRef<str>) -> Checked {
        if doubtful {
            let path = self.path_of(path);
            let diagnostic = Diagnostic::warning(format!("Check {path}"), detail.as_ref()).at(path);
            self.run.current.borrow_mut().diagnostics.push(diagnostic);
        }
        Ok(())
    }
}

pub(crate) fn excludes(a: &'static str, b: &'static str) -> impl Fn(&View) -> Checked {
    move |c| c.error_if(c.is_set(a)? && c.is_set(b)?, a, format!("{a} and {b} exclude each other. Remove one."))
}

pub(crate) fn needs(a: &'static str, b: &'static str) -> impl Fn(&View) -> Checked {
    move |c| c.error_if(c.is_set(a)? && !c.is_set(b)?, a, format!("{a} needs {b}. Set that too, or remove {a}."))
}

/// No two items of a block share a name, in any letter case.
pub(crate) fn unique_names(block: &'static str) -> impl Fn(&View) -> Checked {
    move |c| {
        let mut seen = std::collections::BTreeSet::new();
        for item in c.items(block)? {
            let name = item.text("name")?;
            let repeated = !seen.insert(name.to_lowercase());
            item.error_if(repeated, "name", format!("Two {block} blocks are named {name:?}. Give each its own name."))?;
        }
        Ok(())
    }
}
