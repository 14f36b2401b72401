//! From text to a syntax tree. Nothing here knows what a name means.

mod expressions;
mod failure;
mod include;
pub mod library;
mod print;
mod scan;
mod statements;
pub mod tree;

use pest::Parser as _;
use pest::iterators::{Pair, Pairs};

pub use failure::{left_out, removed};
pub use include::{Loader, read};
use tree::{Name, Program};

use crate::interface::source::{Diagnostic, Span};

/// Bytes of text, includes and all.
pub const LONGEST_TEXT: usize = 4 << 20;
/// Statements within statements. Each `else if` is one deeper.
pub const DEEPEST_STATEMENT: usize = 200;
/// The operators and brackets around any one operand, with the chains that they are part of.
pub const DEEPEST_EXPRESSION: usize = 2000;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/vinemc.pest"]
struct Grammar;

/// Turns pest's pairs into the tree.
struct Reader {
    /// The span of the whole text being read.
    origin: Span,
    statement_depth: usize,
    expression_depth: usize,
    /// Mistakes that leave the rest readable. Others are returned.
    errors: Vec<Diagnostic>,
}

type Result<T> = std::result::Result<T, Diagnostic>;

/// Runs a step of a recursion over the program, on a new stack if this one is nearly used up.
pub fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(256 << 10, 4 << 20, step)
}

pub fn parse(text: &str) -> std::result::Result<Program, Vec<Diagnostic>> {
    read_rule(Rule::program, text, Span::default(), Reader::program)
}

/// Reads a prefix of `text`, which starts where `origin` does.
fn read_rule<T>(
    rule: Rule,
    text: &str,
    origin: Span,
    build: impl FnOnce(&mut Reader, Pairs<Rule>) -> Result<T>,
) -> std::result::Result<T, Vec<Diagnostic>> {
    // pest gives up when the stack runs low, which should happen only past our own limits.
    let room = if origin.is_in_library() { 256 << 10 } else { 6 << 20 };
    stacker::maybe_grow(room, 2 * room, || {
        let pairs = Grammar::parse(rule, text).map_err(|error| vec![failure::describe(&error, text, origin)])?;
        let mut reader = Reader { origin, statement_depth: 0, expression_depth: 0, errors: Vec::new() };
        match build(&mut reader, pairs) {
            Ok(tree) if reader.errors.is_empty() => return Ok(tree),
            Ok(_) => {}
            Err(error) => reader.errors.push(error),
        }
        Err(reader.errors)
    })
}

impl Reader {
    fn span(&self, pair: &Pair<Rule>) -> Span {
        let range = pair.as_span();
        within(self.origin, range.start(), range.end())
    }

    fn name(&self, pair: &Pair<Rule>) -> Name {
        Name { text: pair.as_str().to_owned(), span: self.span(pair) }
    }
}

fn within(origin: Span, start: usize, end: usize) -> Span {
    Span { file: origin.file, start: origin.start + start as u32, end: origin.start + end as u32 }
}

/// The next child, which the grammar promises.
fn next<'a>(pairs: &mut Pairs<'a, Rule>) -> Pair<'a, Rule> {
    pairs.next().expect("the grammar requires this part")
}

/// The next child, if it is a `rule`.
fn optional<'a>(pairs: &mut Pairs<'a, Rule>, rule: Rule) -> Option<Pair<'a, Rule>> {
    pairs.peek().filter(|pair| pair.as_rule() == rule).and_then(|_| pairs.next())
}
