//! The places where the user's code turns a real into something discrete, so that the density might jump.
//!
//! Whether it does is found by running a probe, which is the density that also reports each switch's state.

use super::terms::Term;
use super::{Goal, Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Builtin, Expression, Kind};
use crate::compiler::ir::{Binary, Buffer, Failure, Program, Unary};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::density::Part;
use crate::interface::source::Span;

#[derive(Default)]
pub struct Switches {
    /// In a probe: for each place the sum of its results, and the passes that open-ended loops have made.
    probe: Option<(Term, Buffer)>,
    /// Within a solver's system, whose switches are smoothed by the solution.
    pub are_ignored: bool,
}

/// A probe visits points far from any that matter, where a loop might never end.
const MOST_PASSES: i64 = 100_000;

const STEPS: &[&str] = &["step", "int_step", "round", "trunc", "rank", "sort_indices_asc", "sort_indices_desc", "fmod"];

impl Lowering<'_> {
    /// Returns the log density, and writes a number for each of `places` that changes when it switches.
    pub fn probe(mut self, places: &[Span]) -> Result<Program> {
        let sums = self.shared_zeros("switches", Type::REAL, places.len());
        let sums = self.constant_view(Type::VECTOR, sums, &[places.len()]);
        self.switches.probe = Some((sums.clone(), self.shared_zeros("passes", Type::INT, 1)));
        (self.goal, self.findings.switches) = (Goal::Density(Part::Posterior), places.into());
        self.parameters(true)?;
        self.section(SectionKind::Model)?;
        self.write_row(&[sums])?;
        Ok(self.finish())
    }

    pub(super) fn is_probe(&self) -> bool {
        self.switches.probe.is_some()
    }

    /// `result` is the value of `expression`, which is the user's.
    pub(super) fn note_switch(&mut self, expression: &Expression, result: &Term) -> Result<()> {
        let (operands, is_remainder) = match &expression.kind {
            _ if !result.taint.varies || self.switches.are_ignored => return Ok(()),
            Kind::Binary(operator, operands) if operator.is_comparison() => (&operands[..], false),
            Kind::Builtin(Builtin::Floor | Builtin::Ceil | Builtin::ToInt, operands) => (&operands[..], false),
            Kind::Call(callee, operands) => {
                let function = self.functions.instance(callee.function);
                if !STEPS.contains(&function.name()) && !function.name().starts_with("logical_") {
                    return Ok(());
                }
                (&operands[..], function.name() == "fmod")
            }
            _ => return Ok(()),
        };
        if operands.iter().all(|operand| operand.ty.is_integer()) {
            return Ok(());
        }
        let places = &mut self.findings.switches;
        let position = places.iter().position(|&place| place == expression.span).unwrap_or(places.len());
        let Some((sums, _)) = self.switches.probe.clone().filter(|_| position < places.len()) else {
            places.extend((position == places.len()).then_some(expression.span));
            return Ok(());
        };
        let state = if is_remainder { self.quotient(operands, result.ty)? } else { result.clone() };
        let position = self.int(position);
        self.each(&state, |this, at| {
            // Weighting by position tells apart the orders of a permutation.
            let (value, weight) = (this.element(&state, at)?, at.first().copied().unwrap_or(position));
            let weight = this.ir.add_int(weight, 1);
            let (value, weight) = (this.promote(value), this.promote(weight));
            let weighted = this.ir.multiply(value, weight);
            this.ir.accumulate(sums.view().buffer, position, weighted);
            Ok(())
        })
    }

    fn quotient(&mut self, operands: &[Expression], ty: Type) -> Result<Term> {
        let operands = self.expressions(operands)?;
        self.zip(ty, operands, |this, pair| {
            let (x, y) = (this.promote(pair[0].value()), this.promote(pair[1].value()));
            let ratio = this.ir.divide(x, y);
            Ok(this.ir.unary(Unary::ToInt, ratio))
        })
    }

    /// At the start of a pass of a loop whose length the parameters may decide.
    pub(super) fn count_pass(&mut self) {
        let Some((_, passes)) =
            self.switches.probe.clone().filter(|_| !self.is_in_library() && !self.switches.are_ignored)
        else {
            return;
        };
        let [first, one, most] = [0, 1, MOST_PASSES].map(|n| self.ir.int(n));
        self.ir.accumulate(passes, first, one);
        let made = self.ir.get(passes);
        let is_few = self.ir.binary(Binary::LessEqual, made, most);
        self.require(is_few, Failure::Reject, |_| String::new());
    }
}
