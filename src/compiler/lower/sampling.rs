//! What adds to the log density: `~`, `target +=` and `jacobian +=`.

use super::terms::Term;
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Callee, Expression, FunctionId, Kind, Law, Sample, Spread};
use crate::compiler::ir::{self, Buffer, Failure, Statement, Storage, Unary, Value};
use crate::compiler::syntax::tree::{Operator, UnaryOperator};
use crate::shared::density::Part;

impl Lowering<'_> {
    /// The cell that `target()` reads. The first call, at the start of the program, sets it to 0.
    pub(super) fn running_total(&mut self) -> Buffer {
        *self.total.get_or_insert_with(|| {
            let buffer = self.b.declare("target", ir::Type::Real, Storage::Shared);
            let (length, fill) = (self.b.int(1), Some(self.b.real(0.0)));
            self.b.push(Statement::Allocate { buffer, length, fill });
            buffer
        })
    }

    fn is_wanted(&self, is_likelihood: bool) -> bool {
        self.part.is_some_and(|part| part != if is_likelihood { Part::Prior } else { Part::Likelihood })
    }

    /// Whether a term has to be computed at all.
    fn is_needed(&mut self, is_likelihood: bool) -> bool {
        self.has_likelihood |= is_likelihood;
        self.total.is_some() || self.is_wanted(is_likelihood)
    }

    fn contribute(&mut self, value: Value, is_likelihood: bool) {
        let (first, value) = (self.int(0), self.promote(value));
        if let Some(total) = self.total {
            self.b.accumulate(total, first, value);
        }
        if self.is_wanted(is_likelihood) {
            self.b.target(value);
        }
    }

    fn contribute_each(&mut self, term: &Term, is_likelihood: bool, is_negated: bool) -> Result<()> {
        if !self.is_needed(is_likelihood) {
            return Ok(());
        }
        self.each(term, |this, at| {
            let value = this.element(term, at)?;
            let value = if is_negated { this.signed(Unary::Negate, value) } else { value };
            this.contribute(value, is_likelihood);
            Ok(())
        })
    }

    pub(super) fn add_to_jacobian(&mut self, value: &Expression) -> Result<()> {
        let term = self.expression(value)?;
        if self.keeps_jacobian { self.contribute_each(&term, false, false) } else { Ok(()) }
    }

    /// The parts of a sum and the rows of a vectorised density are added one by one, with no total between.
    pub(super) fn add_to_target(&mut self, value: &Expression, is_negated: bool) -> Result<()> {
        self.at(value.span, |this| match &value.kind {
            Kind::Binary(operator @ (Operator::Add | Operator::Subtract), operands) if value.ty == Type::REAL => {
                this.add_to_target(&operands[0], is_negated)?;
                this.add_to_target(&operands[1], is_negated != (*operator == Operator::Subtract))
            }
            Kind::Unary(UnaryOperator::Negate, operand) => this.add_to_target(operand, !is_negated),
            &Kind::Call(Callee { function, spread: Spread::Sum, .. }, ref arguments) => {
                let arguments = this.expressions(arguments)?;
                let is_likelihood = this.observes(function, &arguments);
                this.add_rows(function, arguments, is_likelihood, |this, row| {
                    let value = this.apply(function, row)?.value();
                    Ok(if is_negated { this.signed(Unary::Negate, value) } else { value })
                })
            }
            _ => {
                let term = this.expression(value)?;
                this.contribute_each(&term, term.taint.is_likelihood, is_negated)
            }
        })
    }

    fn add_rows(
        &mut self,
        function: FunctionId,
        arguments: Vec<Term>,
        is_likelihood: bool,
        term: impl FnOnce(&mut Self, Vec<Term>) -> Result<Value>,
    ) -> Result<()> {
        if !self.is_needed(is_likelihood) {
            return Ok(());
        }
        self.calling(function, |this| {
            this.rows(function, arguments, |this, row, _| {
                term(this, row).map(|value| this.contribute(value, is_likelihood))
            })
        })
    }

    pub(super) fn sample(&mut self, sample: &Sample) -> Result<()> {
        let function = match sample.law {
            Law::Density(callee) => callee.function,
            Law::Simulator { .. } => return self.refuse(format!("`{}` has a simulator but no density", sample.name)),
        };
        let instance = self.functions.instance(function);
        if instance.traits().is_estimate || instance.traits().is_unnormalized {
            return self.refuse(format!("`{}` is not an exact density", instance.name()));
        }
        let operands = self.expressions(&sample.operands)?;
        let [lower, upper] =
            [&sample.lower, &sample.upper].map(|limit| limit.as_ref().map(|limit| self.expression(limit)).transpose());
        let (limits, is_likelihood) = ([lower?, upper?], !operands[0].taint.varies);
        self.add_rows(function, operands, is_likelihood, |this, row| {
            if limits.iter().all(Option::is_none) {
                return Ok(this.apply(function, row)?.value());
            }
            let row: Vec<_> = row.into_iter().map(|term| this.rereadable(term)).collect::<Result<_>>()?;
            let density = this.apply(function, row.clone())?.value();
            this.require_within(&row[0], limits.each_ref().map(Option::as_ref), "its truncation limit")?;
            let mass = this.log_mass(&sample.name, instance.name().ends_with("_lpmf"), &limits, &row[1..])?;
            let count = this.length(&row[0].shape);
            let masses = this.arithmetic(Operator::Multiply, count, mass)?;
            Ok(this.b.subtract(density, masses))
        })
    }

    /// The log of the probability between the limits, which are included.
    fn log_mass(
        &mut self,
        name: &str,
        is_discrete: bool,
        [lower, upper]: &[Option<Term>; 2],
        arguments: &[Term],
    ) -> Result<Value> {
        let below = lower.as_ref().map(|lower| match is_discrete {
            true => Term { source: super::terms::Source::Scalar(self.b.add_int(lower.value(), -1)), ..lower.clone() },
            false => lower.clone(),
        });
        let mut cdf = |suffix: &str, limit: &Term| {
            let arguments = [std::slice::from_ref(limit), arguments].concat();
            let callee = self.resolve(&format!("{name}{suffix}"), &arguments, true)?;
            self.call(callee, arguments)
        };
        let mass = match (&below, upper) {
            (Some(below), Some(upper)) => {
                let ends = vec![cdf("_lcdf", upper)?, cdf("_lcdf", below)?];
                self.call_library("log_diff_exp", ends)?
            }
            (Some(below), None) => cdf("_lccdf", below)?,
            (None, upper) => cdf("_lcdf", upper.as_ref().expect("a truncation has a limit"))?,
        };
        Ok(mass.value())
    }

    /// Fails unless each element is within the bounds, which are scalars or have its shape.
    pub(super) fn require_within(&mut self, term: &Term, bounds: [Option<&Term>; 2], what: &str) -> Result<()> {
        let sides = [(Operator::GreaterEqual, "at least"), (Operator::LessEqual, "at most")];
        for (bound, (operator, relation)) in
            bounds.into_iter().zip(sides).filter_map(|(bound, side)| Some((bound?, side)))
        {
            self.require_same_shape(term, bound);
            self.each(term, |this, at| {
                let (item, bound) = (this.item(term, at)?, this.element(bound, at)?);
                let is_within = this.arithmetic(operator, item.value(), bound)?;
                this.require(is_within, Failure::Domain, |this| {
                    let (name, value) = (this.name_or(&item, "the value"), this.show(item.value()));
                    format!("{name} is {value}, but must be {relation} {}, {what}", this.show(bound))
                });
                Ok(())
            })?;
        }
        Ok(())
    }
}
