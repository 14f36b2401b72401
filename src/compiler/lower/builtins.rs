//! Lowers the functions that are built into the compiler.

use super::terms::Term;
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Builtin, Expression, Kind};
use crate::compiler::ir::{self, Binary, Channel, Failure, Fragment, Statement, Unary, Value};
use crate::math::special::Special;

impl Lowering<'_> {
    pub(super) fn builtin(&mut self, builtin: Builtin, arguments: &[Expression], ty: Type) -> Result<Term> {
        use Builtin::*;
        if ty == Type::VOID {
            // What is checked or printed has no bearing on the value of the function that does it.
            let taint = self.taint;
            self.procedure(builtin, arguments)?;
            self.taint = taint;
            return self.unreached(ty);
        }
        if builtin == Select {
            let condition = self.condition(&arguments[0])?;
            let (a, b) = (self.number(&arguments[1])?, self.number(&arguments[2])?);
            let (a, b) = self.alike(a, b);
            let value = self.ir.select(condition, a, b);
            return Ok(self.scalar(value));
        }
        let mut terms = self.expressions(arguments)?;
        if builtin.measures() || builtin == IsData {
            self.taint = Default::default();
        }
        let value = match (builtin, &terms[..]) {
            (Size, [x]) if x.ty.dimensions > 0 => x.shape[0],
            (Size | NumElements, [x]) => self.length(&x.shape),
            (Rows, [x]) if x.ty == Type::ROW_VECTOR => self.int(1),
            (Cols, [x]) if x.ty == Type::VECTOR => self.int(1),
            (Rows, [x]) => x.shape[0],
            (Cols, [x]) => x.shape[x.shape.len() - 1],
            (Dims, [x]) => return self.dims(x),
            (IsData, [x]) => self.int(usize::from(!x.taint.varies)),
            (Target, _) => {
                self.taint.varies = true;
                let total = self.running_total();
                self.ir.get(total)
            }
            (Min | Max, [a, b]) => {
                let (a, b) = self.alike(a.value(), b.value());
                self.ir.binary(if builtin == Min { Binary::Min } else { Binary::Max }, a, b)
            }
            (Times, [a, b]) => {
                let (a, b) = (self.promote(a.value()), self.promote(b.value()));
                self.ir.binary(Binary::Times, a, b)
            }
            (Derive, _) => {
                let reals: Vec<_> = terms.iter().map(|term| self.promote(term.value())).collect();
                let partials: Vec<_> = reals[1..].chunks(2).map(|pair| (pair[0], pair[1])).collect();
                self.ir.derive(reals[0], &partials)
            }
            (Repeat, [x, count]) => return self.repeated(x.clone(), count.value()),
            (Concatenate, [a, b]) => return self.concatenated(ty, [a, b]),
            (Flatten, [x]) => {
                let length = self.length(&x.shape);
                return self.reshaped(terms.remove(0), ty, vec![length]);
            }
            (Reshape, [x, rows, columns]) => {
                let shape = vec![rows.value(), columns.value()];
                self.require_valid_shape(&shape, "the result");
                let length = self.length(&shape);
                self.require_equal([length, x.shape[0]], ["size of the result", "number of elements"]);
                return self.reshaped(terms.remove(0), ty, shape);
            }
            (AsVector | AsMatrix | AsArray, _) => return self.coerced(terms.remove(0), ty),
            (Log1p, _) if !self.is_in_library() => return self.call_library("checked_log1p_", terms),
            _ => return self.zip(ty, terms, move |this, x| Ok(this.elementary(builtin, x[0].value()))),
        };
        Ok(self.scalar(value))
    }

    fn elementary(&mut self, builtin: Builtin, x: Value) -> Value {
        match builtin {
            Builtin::Abs => return self.signed(Unary::Abs, x),
            Builtin::ToInt => return self.truncated(x),
            _ => {}
        }
        let x = self.promote(x);
        match builtin {
            Builtin::Exp => self.ir.special(Special::Exp, &[x]),
            Builtin::Log => self.exact_log(x).unwrap_or_else(|| self.ir.special(Special::Log, &[x])),
            Builtin::Log1p => {
                let one = self.ir.real(1.0);
                let exact = self.exact_sum(x, one).and_then(|gap| self.exact_log(gap));
                exact.unwrap_or_else(|| self.ir.special(Special::Log1p, &[x]))
            }
            Builtin::Sqrt => self.ir.unary(Unary::Sqrt, x),
            Builtin::Floor => self.ir.unary(Unary::Floor, x),
            _ => self.ir.unary(Unary::Ceil, x),
        }
    }

    fn truncated(&mut self, x: Value) -> Value {
        if self.ir.ty(x) == ir::Type::Int {
            return x;
        }
        let (size, limit) = (self.ir.unary(Unary::Abs, x), self.ir.real(i64::MAX as f64));
        let fits = self.ir.binary(Binary::Less, size, limit);
        self.require(fits, Failure::Domain, |this| format!("{} does not fit in a 64-bit integer", this.show(x)));
        self.ir.unary(Unary::ToInt, x)
    }

    /// A vector counts as a matrix with one row or column.
    fn dims(&mut self, x: &Term) -> Result<Term> {
        let (mut sizes, one) = (x.shape.clone(), self.int(1));
        match x.ty.element.array(0) {
            Type::VECTOR => sizes.push(one),
            Type::ROW_VECTOR => sizes.insert(x.ty.dimensions, one),
            _ => {}
        }
        let count = self.int(sizes.len());
        self.lazy(Type::INTS, vec![count], super::terms::MOVED, Vec::new(), move |this, _, at| {
            let choose = |chosen, (position, &size)| {
                let position = this.ir.int(position as i64);
                let is_wanted = this.ir.binary(Binary::Equal, at[0], position);
                this.ir.select(is_wanted, size, chosen)
            };
            Ok(sizes.iter().enumerate().fold(one, choose))
        })
    }

    fn require_equal(&mut self, [m, n]: [Value; 2], [first, second]: [&str; 2]) {
        let is_equal = self.ir.binary(Binary::Equal, m, n);
        self.require(is_equal, Failure::Fatal, |this| {
            format!("the {first} ({}) and the {second} ({}) must match", this.show(m), this.show(n))
        });
    }

    fn procedure(&mut self, builtin: Builtin, arguments: &[Expression]) -> Result<()> {
        match (builtin, arguments) {
            (Builtin::Require, [condition, culprit, role, wanted]) => {
                let condition = self.condition(condition)?;
                if self.ir.is_proved(condition) {
                    return Ok(());
                }
                let culprit = self.expression(culprit)?;
                self.require(condition, Failure::Domain, |this| {
                    let name = this.name_of(&culprit).map(|name| format!(" {name}")).unwrap_or_default();
                    let value = culprit.is_scalar().then(|| format!(" is {}, but", this.show(culprit.value())));
                    format!("the {}{name}{} must be {}", role.text(), value.unwrap_or_default(), wanted.text())
                });
            }
            (Builtin::RequireSize, [m, n, first, second]) => {
                let sizes = [self.number(m)?, self.number(n)?];
                self.require_equal(sizes, [first.text(), second.text()]);
            }
            (Builtin::RequireIndex, [index, size, role]) => {
                let (index, size) = (self.expression(index)?, self.number(size)?);
                let is_inside = self.is_between(index.value(), 1, size);
                self.require(is_inside, Failure::Fatal, |this| {
                    let name = this.name_of(&index).map(|name| format!(" {name}")).unwrap_or_default();
                    let (index, size) = (this.show(index.value()), this.show(size));
                    format!("the {}{name} is {index}, but must be from 1 to {size}", role.text())
                });
            }
            (Builtin::Print, _) if self.is_probe() => {}
            (Builtin::Print, _) => {
                self.write_all(Channel::Print, arguments)?;
                self.write_text(Channel::Print, "\n");
            }
            _ => {
                self.write_all(Channel::Failure, arguments)?;
                let never = self.int(0);
                let kind = if builtin == Builtin::Reject { Failure::Reject } else { Failure::Fatal };
                let site = self.ir.site(kind, self.blame.span, "");
                self.ir.check(never, site, Vec::new());
            }
        }
        Ok(())
    }

    fn write_text(&mut self, channel: Channel, text: &str) {
        self.ir.push(Statement::Write { channel, fragment: Fragment::Text(text.into()) });
    }

    fn write_all(&mut self, channel: Channel, arguments: &[Expression]) -> Result<()> {
        // An argument may print too, so all are evaluated first.
        let terms = self.expressions(arguments)?;
        for (argument, term) in arguments.iter().zip(&terms) {
            match &argument.kind {
                Kind::Text(text) => self.write_text(channel, text),
                _ => self.write(channel, term)?,
            }
        }
        Ok(())
    }

    fn write(&mut self, channel: Channel, term: &Term) -> Result<()> {
        if term.is_scalar() {
            self.ir.push(Statement::Write { channel, fragment: Fragment::Number(term.value()) });
            return Ok(());
        }
        self.write_text(channel, "[");
        self.repeat(term.shape[0], |this, position| {
            let zero = this.int(0);
            let is_later = this.ir.binary(Binary::Less, zero, position);
            this.ir.begin_if(is_later);
            this.write_text(channel, ",");
            this.ir.end();
            this.item(term, &[position]).and_then(|item| this.write(channel, &item))
        })?;
        self.write_text(channel, "]");
        Ok(())
    }
}
