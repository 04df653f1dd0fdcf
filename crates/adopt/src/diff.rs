//! A change as a diff that is safe in a CI log. It has only the lines that change, under the headers of their blocks.
//! The only values among those are a provider block's, and there it shows just what is known to be harmless.

use std::fmt::Write;
use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, TraversalOperator};
use hcl_edit::structure::{Attribute, Block, Body, Structure};
use similar::{Algorithm, ChangeTag, TextDiff};

use crate::change::Change;
use crate::syntax;

const PUBLIC: [&str; 7] =
    ["alias", "subscription_id", "tenant_id", "client_id", "environment", "match", "max_disruption"];

impl Change {
    pub fn diff(&self) -> String {
        let name =
            |text: &Option<String>| text.as_ref().map_or("/dev/null".into(), |_| self.path.display().to_string());
        let mut shown = format!("--- {}\n+++ {}\n", name(&self.before), name(&self.after));
        let [before, after] = [&self.before, &self.after].map(|text| Side::of(text.as_deref().unwrap_or_default()));
        let diff = TextDiff::configure().algorithm(Algorithm::Patience).diff_lines(&before.text, &after.text);
        for hunk in diff.unified_diff().context_radius(0).iter_hunks() {
            let line = hunk.ops().first().map_or(0, |op| op.old_range().start);
            let _ = writeln!(shown, "{}{}", hunk.header(), before.headers_above(line));
            for change in hunk.iter_changes().filter(|change| change.tag() != ChangeTag::Equal) {
                let _ = writeln!(shown, "{}{}", change.tag(), change.value().trim_end());
            }
        }
        shown
    }
}

/// One version of a file, line for line, without what must not be shown.
#[derive(Default)]
struct Side {
    text: String,
    /// The lines of each block at the top, in order, and of the blocks directly inside it.
    blocks: Vec<Headed>,
}

struct Headed {
    lines: Range<usize>,
    header: String,
    inner: Vec<Headed>,
}

impl Side {
    fn of(text: &str) -> Side {
        let Ok(body) = syntax::parse(text) else { return Side::default() };
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut mask = Mask { text, shown: String::new(), done: 0 };
        for block in body.get_blocks("provider") {
            mask.keep(span(block).start);
            mask.block(block);
        }
        mask.keep(text.len());
        Side { text: mask.shown, blocks: headed(&body, &line_ends) }
    }

    /// Of the blocks that a line, or the gap before it, lies within.
    fn headers_above(&self, line: usize) -> String {
        let (mut blocks, mut headers) = (&self.blocks, String::new());
        while let Some(block) =
            blocks.get(blocks.partition_point(|it| it.lines.end < line)).filter(|it| it.lines.start < line)
        {
            headers += &format!(" {} {{", block.header);
            blocks = &block.inner;
        }
        headers
    }
}

fn headed(body: &Body, line_ends: &[usize]) -> Vec<Headed> {
    let line = |at: usize| line_ends.partition_point(|end| *end < at);
    let one = |block: &Block| Headed {
        lines: line(span(block).start)..line(span(block).end),
        header: block
            .labels
            .iter()
            .fold(block.ident.as_str().to_owned(), |head, label| format!("{head} {:?}", label.as_str())),
        inner: headed(&block.body, line_ends),
    };
    body.blocks().map(one).collect()
}

fn span(node: &impl Span) -> Range<usize> {
    node.span().unwrap_or_default()
}

struct Mask<'a> {
    text: &'a str,
    shown: String,
    done: usize,
}

impl<'a> Mask<'a> {
    fn take(&mut self, up_to: usize) -> &'a str {
        let piece = &self.text[self.done..up_to.max(self.done)];
        self.done += piece.len();
        piece
    }

    fn keep(&mut self, up_to: usize) {
        let piece = self.take(up_to);
        self.shown += piece;
    }

    /// Keeps only layout and punctuation, and so no comment.
    fn bridge(&mut self, up_to: usize) {
        let piece = self.take(up_to);
        self.shown.extend(piece.chars().filter(|it| it.is_whitespace() || "{}=".contains(*it)));
    }

    fn word(&mut self, node: &impl Span) {
        self.bridge(span(node).start);
        self.keep(span(node).end);
    }

    fn block(&mut self, block: &Block) {
        self.word(&block.ident);
        block.labels.iter().for_each(|label| self.word(label));
        for structure in block.body.iter() {
            match structure {
                Structure::Block(inner) => self.block(inner),
                Structure::Attribute(attribute) => self.attribute(attribute),
            }
        }
        self.bridge(span(block).end);
        // A comment after the closing brace is on a line that changes.
        self.bridge(self.text[self.done..].find('\n').map_or(self.text.len(), |end| self.done + end));
    }

    fn attribute(&mut self, Attribute { key, value, .. }: &Attribute) {
        self.word(key);
        let is_harmless = match value {
            Expression::Bool(_) | Expression::Null(_) => true,
            Expression::String(_) => PUBLIC.contains(&key.as_str()),
            Expression::Traversal(path) => {
                path.expr.is_variable()
                    && path.operators.iter().all(|step| matches!(step.value(), TraversalOperator::GetAttr(_)))
            }
            _ => false,
        };
        if is_harmless {
            return self.word(value);
        }
        self.bridge(span(value).start);
        let hidden = self.take(span(value).end);
        self.shown += &format!("(hidden){}", "\n".repeat(hidden.matches('\n').count()));
    }
}
