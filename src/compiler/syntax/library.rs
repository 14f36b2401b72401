//! The standard library's text, with the index that build.rs makes of it.

use super::tree::{Signature, Statement};
use super::{Rule, next, read_rule};
use crate::interface::source::{Diagnostic, Span};

/// One definition.
pub struct IndexEntry {
    name: (u32, u32),
    file: u32,
    start: u32,
    end: u32,
}

include!(concat!(env!("OUT_DIR"), "/stdlib.rs"));

/// The positions in `ENTRIES` of a name's overloads.
pub fn find(name: &str) -> std::ops::Range<usize> {
    let first = ENTRIES.partition_point(|entry| entry.name() < name);
    first..first + ENTRIES[first..].iter().take_while(|entry| entry.name() == name).count()
}

impl IndexEntry {
    pub fn name(&self) -> &'static str {
        &NAMES[self.name.0 as usize..self.name.1 as usize]
    }

    /// Also gives the position of the body, for `body`.
    pub fn signature(&self) -> Result<(Signature, u32), Vec<Diagnostic>> {
        read_rule(Rule::signature, self.text(self.start), self.span(self.start), |reader, mut pairs| {
            let pair = next(&mut pairs);
            let end = reader.span(&pair).end;
            let gap = self.text(end).find('{').unwrap_or(0);
            Ok((reader.signature(pair), end + gap as u32))
        })
    }

    pub fn body(&self, start: u32) -> Result<Statement, Vec<Diagnostic>> {
        read_rule(Rule::block, self.text(start), self.span(start), |reader, mut pairs| {
            reader.statement(next(&mut pairs))
        })
    }

    fn text(&self, start: u32) -> &'static str {
        &FILES[self.file as usize].1[start as usize..self.end as usize]
    }

    fn span(&self, start: u32) -> Span {
        Span { file: self.file + 1, start, end: self.end }
    }
}
