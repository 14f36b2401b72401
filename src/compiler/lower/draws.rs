//! Takes a distribution apart into rows, and draws its variate in place.

use super::sampling::Distribution;
use super::terms::Term;
use super::{Goal, Lowering, Result};
use crate::compiler::check::{Pattern, Type};
use crate::compiler::ir::{Binary, Buffer, Failure, Op, Unary, Value};
use crate::compiler::syntax::tree::{Name, Operator};

/// Tries at a draw that lies within its limits.
const MOST_TRIES: i64 = 1_000_000;

impl Lowering<'_> {
    /// Which operands have an item for each row. Unlike `rows`, this also splits what the library takes whole for speed.
    pub(super) fn row_operands(&self, distribution: &Distribution) -> Vec<bool> {
        let instance = self.functions.instance(distribution.function);
        if instance.name().ends_with("_rng") {
            return vec![false; distribution.operands.len()];
        }
        let is_regression = instance.is_in_library() && distribution.name.ends_with("_glm");
        let pairs = instance.definition.parameters.iter().zip(&distribution.operands);
        let is_spread = |((name, pattern), operand): (&(Name, Pattern), &Term)| match pattern {
            _ if is_regression && name.text == "x" => operand.ty == Type::MATRIX,
            Pattern::Exactly(ty) => operand.ty.rank() > ty.rank(),
            Pattern::Ints | Pattern::Reals => !operand.is_scalar(),
            Pattern::Vectors => operand.ty.dimensions > 0,
            _ => false,
        };
        pairs.map(is_spread).collect()
    }

    /// Draws the variate. `keep` is given each drawn number, with the buffer and address that the variate has it at.
    pub(super) fn draw(
        &mut self,
        distribution: &Distribution,
        keep: &dyn Fn(&mut Self, Buffer, Value, Value) -> Result<()>,
    ) -> Result<()> {
        let spread = self.row_operands(distribution);
        if !spread[0] && spread.contains(&true) {
            return self.refuse("one value has several distributions here");
        }
        self.spread_rows(&spread, distribution.operands.clone(), |this, row, _| {
            let (variate, drawn) = (row[0].clone(), this.draw_within(distribution, row)?);
            this.require_same_shape(&variate, &drawn);
            this.each(&variate, |this, at| {
                let (mut old, new) = (this.element(&variate, at)?, this.element(&drawn, at)?);
                if let Op::Unary(Unary::ToReal, integer) = this.ir.op(old) {
                    old = integer;
                }
                let new = this.promote(new);
                match this.ir.op(old) {
                    Op::Load(buffer, address) => keep(this, buffer, address, new),
                    _ => this.refuse_variate(),
                }
            })
        })
    }

    pub(super) fn refuse_variate<T>(&self) -> Result<T> {
        self.refuse("this variate is not a variable, or a part of one, so there is nothing to draw")
    }

    /// The library has `NAME_draw_` where `NAME_rng` is missing, or needs something from the variate.
    fn draw_once(&mut self, distribution: &Distribution, mut row: Vec<Term>) -> Result<Term> {
        let (adapter, generator) = (format!("{}_draw_", distribution.name), format!("{}_rng", distribution.name));
        if self.functions.instance(distribution.function).is_in_library() && self.functions.exists(&adapter) {
            return self.call_library(&adapter, row);
        }
        let variate = row.remove(0);
        let callee = self.resolve(&generator, &row, true)?;
        if callee.returns.rank() != variate.ty.rank() {
            return self
                .refuse(format!("`{generator}` gives `{}`, but this variate is `{}`", callee.returns, variate.ty));
        }
        self.call(callee, row)
    }

    fn draw_within(&mut self, distribution: &Distribution, row: Vec<Term>) -> Result<Term> {
        if distribution.limits.iter().all(Option::is_none) {
            return self.draw_once(distribution, row);
        }
        if !row[0].is_scalar() {
            return self.refuse("a truncated variate can be drawn only one number at a time");
        }
        let [zero, one, most] =
            [0, 1, if self.is_drawing_roughly() { MOST_TRIES / 1000 } else { MOST_TRIES }].map(|n| self.ir.int(n));
        let (mut slot, tries, goes_on) =
            (self.slot(Type::REAL), self.ir.cell("tries", zero), self.ir.cell("goes_on", one));
        self.ir.begin_while(goes_on);
        self.ir.accumulate(tries, zero, one);
        let tried = self.ir.get(tries);
        let is_hopeful = self.ir.binary(Binary::LessEqual, tried, most);
        // Starting again would favour the parameters under which the limits are easily met.
        let failure = if matches!(self.goal, Goal::Prior(_)) { Failure::Fatal } else { Failure::Reject };
        self.require(is_hopeful, failure, |_| format!("none of {MOST_TRIES} draws lay within the limits"));
        let drawn = self.draw_once(distribution, row)?;
        self.fill(&mut slot, &drawn)?;
        let sides = distribution.limits.iter().zip([Operator::GreaterEqual, Operator::LessEqual]);
        let test = |(limit, operator): (&Option<Term>, _)| {
            Some(self.arithmetic(operator, drawn.value(), limit.as_ref()?.value()))
        };
        let tests: Vec<_> = sides.filter_map(test).collect();
        let is_within = self.all(tests);
        let is_outside = self.ir.unary(Unary::Not, is_within);
        self.ir.set(goes_on, is_outside);
        self.ir.end();
        self.take(&slot)
    }
}
