//! Run-time checks and their messages.

use super::Lowering;
use super::terms::{Label, Term};
use crate::compiler::ir::host::MOST_ELEMENTS;
use crate::compiler::ir::{Binary, Failure, Site, Value};

/// Longer expressions are left to the source line.
const LONGEST_NAME: usize = 40;

impl Lowering<'_> {
    /// The message is composed only if the check cannot be dropped. It must `show` values in the order of its text.
    pub(super) fn require(&mut self, condition: Value, kind: Failure, message: impl FnOnce(&mut Self) -> String) {
        if !self.ir.is_proved(condition) {
            let subject = self.blame.subject.clone().map(|label| format!("in {}, ", self.spell(&label)));
            let text = subject.unwrap_or_default() + &message(self);
            let site = self.site(kind, &text);
            let shown = std::mem::take(&mut self.shown);
            self.ir.check(condition, site, shown);
        }
    }

    pub(super) fn site(&mut self, kind: Failure, text: &str) -> Site {
        match &self.blame.function {
            Some(function) => self.ir.site(kind, self.blame.span, &format!("{}: {text}", function.name())),
            None => self.ir.site(kind, self.blame.span, text),
        }
    }

    pub(super) fn show(&mut self, value: Value) -> &'static str {
        self.shown.push(value);
        "{}"
    }

    fn show_list(&mut self, values: &[Value], separator: &str) -> String {
        values.iter().map(|&value| self.show(value)).collect::<Vec<_>>().join(separator)
    }

    pub(super) fn name_of(&mut self, term: &Term) -> Option<String> {
        term.label.as_ref().map(|label| self.spell(label))
    }

    /// Such as `sigma[3]`.
    fn spell(&mut self, label: &Label) -> String {
        let text = self.context.sources.excerpt(label.span);
        let text = if text.len() > LONGEST_NAME || text.contains('\n') { "..." } else { text };
        let indices: Vec<_> = label.indices.iter().map(|&index| self.ir.add_int(index, 1)).collect();
        let part = if label.is_part { "part of " } else { "" };
        match self.show_list(&indices, ", ") {
            list if list.is_empty() => format!("{part}{text}"),
            list if text.contains([' ', '+', '-', '*', '/', '.']) => format!("{part}({text})[{list}]"),
            list => format!("{part}{text}[{list}]"),
        }
    }

    pub(super) fn name_or(&mut self, term: &Term, otherwise: &str) -> String {
        self.name_of(term).unwrap_or_else(|| otherwise.to_owned())
    }

    /// Such as `y has size 3`.
    pub(super) fn size_of(&mut self, term: &Term, otherwise: &str) -> String {
        format!("{} has size {}", self.name_or(term, otherwise), self.show_list(&term.shape, " x "))
    }

    pub(super) fn all(&mut self, conditions: impl IntoIterator<Item = Value>) -> Value {
        let truth = self.int(1);
        conditions.into_iter().fold(truth, |all, condition| self.ir.binary(Binary::And, all, condition))
    }

    pub(super) fn is_between(&mut self, value: Value, low: i64, high: Value) -> Value {
        let low = self.ir.int(low);
        let ends = [self.ir.binary(Binary::LessEqual, low, value), self.ir.binary(Binary::LessEqual, value, high)];
        self.all(ends)
    }

    /// Fails unless two sizes of `a` and `b` are equal.
    pub(super) fn require_match(&mut self, a: &Term, b: &Term, (m, n): (Value, Value)) {
        let is_equal = self.ir.binary(Binary::Equal, m, n);
        self.require(is_equal, Failure::Fatal, |this| {
            format!("sizes do not match: {}, but {}", this.size_of(a, "one value"), this.size_of(b, "the other"))
        });
    }

    /// What lies within an empty array has no size to compare.
    pub(super) fn require_same_shape(&mut self, a: &Term, b: &Term) {
        for (axis, (&m, &n)) in a.shape.iter().zip(&b.shape).enumerate() {
            self.require_match(a, b, (m, n));
            if axis < a.ty.dimensions && self.ir.as_int(m) == Some(0) {
                break;
            }
        }
    }

    /// `index` counts from 1. `origin` is the element of a list of indices that it came from.
    pub(super) fn require_index(&mut self, container: &Term, axis: usize, index: Value, origin: Option<&Term>) {
        let size = container.shape[axis];
        let is_inside = self.is_between(index, 1, size);
        self.require(is_inside, Failure::Fatal, |this| {
            let index = this.show(index);
            let origin = origin.and_then(|origin| this.name_of(origin)).map(|name| format!(", from {name},"));
            let place = if container.shape.len() > 1 { format!(" in position {}", axis + 1) } else { String::new() };
            let size = this.size_of(container, "the container");
            format!(
                "index {index}{}{place} is out of range: {size}, and indices start at 1",
                origin.unwrap_or_default()
            )
        });
    }

    /// For a shape that the program has computed. Partial products are checked too, so that none can overflow.
    pub(super) fn require_valid_shape(&mut self, shape: &[Value], name: &str) {
        let (most, one) = (self.int(MOST_ELEMENTS), self.int(1));
        let mut length = one;
        for &size in shape {
            let is_size = self.is_between(size, 0, most);
            self.require(is_size, Failure::Fatal, |this| {
                format!("a size of {name} is {}, but must be from 0 to {MOST_ELEMENTS}", this.show(size))
            });
            let counted = self.ir.binary(Binary::Max, size, one);
            length = self.ir.multiply(length, counted);
            let fits = self.ir.binary(Binary::LessEqual, length, most);
            self.require(fits, Failure::Fatal, |this| {
                format!(
                    "{name} has size {}, which passes the limit of {MOST_ELEMENTS} numbers",
                    this.show_list(shape, " x ")
                )
            });
        }
    }
}
