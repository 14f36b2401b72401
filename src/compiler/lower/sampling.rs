//! What adds to the log density: `~`, `target +=` and `jacobian +=`.
//!
//! Every term passes through `add_distribution` or `add_expression`, which do with it what the program's goal asks.

use super::terms::{Source, Term};
use super::{Goal, Lowering, Result};
use crate::compiler::check::typed::{Callee, Expression, FunctionId, Kind, Law, Sample, Spread};
use crate::compiler::check::{Functions, Type, is_density, stem};
use crate::compiler::ir::{Binary, Buffer, Failure, Unary, Value};
use crate::compiler::syntax::tree::{Operator, UnaryOperator};
use crate::interface::density::Part;

/// A `~` statement, or a density that is added as it stands, with its operands evaluated.
#[derive(Clone)]
pub struct Distribution {
    /// Without a suffix.
    pub name: String,
    /// The density or, where there is none, the simulator.
    pub function: FunctionId,
    /// The variate, then the arguments.
    pub operands: Vec<Term>,
    /// Of a truncation.
    pub limits: [Option<Term>; 2],
}

/// The operands of the sums and differences that make up an expression, with whether each is subtracted.
pub fn summands(sum: &Expression) -> Vec<(&Expression, bool)> {
    let (mut found, mut pending) = (Vec::new(), vec![(sum, false)]);
    while let Some((part, is_negated)) = pending.pop() {
        match &part.kind {
            Kind::Binary(operator @ (Operator::Add | Operator::Subtract), operands) if part.ty == Type::REAL => {
                pending.push((&operands[1], is_negated != (*operator == Operator::Subtract)));
                pending.push((&operands[0], is_negated));
            }
            Kind::Unary(UnaryOperator::Negate, operand) => pending.push((operand, !is_negated)),
            _ => found.push((part, is_negated)),
        }
    }
    found
}

/// The function and operands of a summand that is a density.
pub fn as_density<'e>(
    (part, is_negated): (&'e Expression, bool),
    functions: &Functions,
) -> Option<(FunctionId, &'e [Expression])> {
    let Kind::Call(callee, operands) = &part.kind else { return None };
    (!is_negated && is_density(functions.instance(callee.function).name())).then_some((callee.function, operands))
}

impl Distribution {
    pub fn is_likelihood(&self) -> bool {
        !self.operands[0].taint.varies
    }
}

impl Lowering<'_> {
    /// The cell that `target()` reads. The first call, at the start of the program, sets it to 0.
    pub(super) fn running_total(&mut self) -> Buffer {
        let total = self.total.unwrap_or_else(|| self.shared_zeros("target", Type::REAL, 1));
        *self.total.insert(total)
    }

    fn is_wanted(&self, is_likelihood: bool) -> bool {
        matches!(self.goal, Goal::Density(part) if part != if is_likelihood { Part::Prior } else { Part::Likelihood })
    }

    /// Whether a term has to be computed at all.
    fn is_needed(&mut self, is_likelihood: bool) -> bool {
        self.findings.has_likelihood |= is_likelihood;
        self.total.is_some() || self.is_wanted(is_likelihood)
    }

    fn contribute(&mut self, value: Value, is_likelihood: bool, is_negated: bool) {
        let (first, value) = (self.int(0), self.promote(value));
        let value = if is_negated { self.ir.unary(Unary::Negate, value) } else { value };
        if let Some(total) = self.total {
            self.ir.accumulate(total, first, value);
        }
        if self.is_wanted(is_likelihood) {
            self.ir.target(value);
        }
    }

    fn contribute_each(&mut self, term: &Term, is_likelihood: bool, is_negated: bool) -> Result<()> {
        if !self.is_needed(is_likelihood) {
            return Ok(());
        }
        self.each(term, |this, at| {
            this.element(term, at).map(|value| this.contribute(value, is_likelihood, is_negated))
        })
    }

    pub(super) fn add_to_jacobian(&mut self, value: &Expression) -> Result<()> {
        let term = self.expression(value)?;
        match self.goal {
            _ if !self.keeps_jacobian => Ok(()),
            Goal::Prior(_) => self.refuse_prior_term(&term),
            _ => self.contribute_each(&term, false, false),
        }
    }

    /// The parts of a sum are added one by one, unless together they make up an observation.
    pub(super) fn add_to_target(&mut self, sum: &Expression) -> Result<()> {
        let mut parts = summands(sum);
        if matches!(self.goal, Goal::Observations(_))
            && !parts.iter().all(|&part| as_density(part, self.functions).is_some())
        {
            parts = vec![(sum, false)];
        }
        parts.into_iter().try_for_each(|part| {
            self.at(part.0.span, |this| {
                let Some((function, operands)) = as_density(part, this.functions) else {
                    return this.add_expression(part);
                };
                let instance = this.functions.instance(function);
                this.add_distribution(stem(instance.name()), function, operands, [None; 2], None)
            })
        })
    }

    fn add_expression(&mut self, (part, is_negated): (&Expression, bool)) -> Result<()> {
        match (&self.goal, &part.kind) {
            (Goal::Prior(_), _) => self.add_to_prior(part),
            (Goal::Observations(_), _) => self.observe_expression(part),
            (_, Kind::Call(callee, arguments)) if callee.spread == Spread::Sum => {
                let (function, arguments) = (callee.function, self.expressions(arguments)?);
                let is_likelihood = self.observes(function, &arguments);
                self.add_rows(function, arguments, [is_likelihood, is_negated], |this, row| {
                    Ok(this.apply(function, row)?.value())
                })
            }
            _ => {
                let term = self.expression(part)?;
                self.contribute_each(&term, term.taint.is_likelihood, is_negated)
            }
        }
    }

    /// Each row is added where it is computed, with no total between.
    fn add_rows(
        &mut self,
        function: FunctionId,
        arguments: Vec<Term>,
        [is_likelihood, is_negated]: [bool; 2],
        term: impl FnOnce(&mut Self, Vec<Term>) -> Result<Value>,
    ) -> Result<()> {
        if !self.is_needed(is_likelihood) {
            return Ok(());
        }
        self.calling(function, |this| {
            this.rows(function, arguments, |this, row, _| {
                term(this, row).map(|value| this.contribute(value, is_likelihood, is_negated))
            })
        })
    }

    pub(super) fn sample(&mut self, sample: &Sample) -> Result<()> {
        let (callee, summary) = match sample.law {
            Law::Density(callee) => (callee, None),
            Law::Simulator { draw, summary } => (draw, summary),
        };
        self.add_distribution(
            &sample.name,
            callee.function,
            &sample.operands,
            [sample.lower.as_ref(), sample.upper.as_ref()],
            summary,
        )
    }

    fn add_distribution(
        &mut self,
        name: &str,
        function: FunctionId,
        operands: &[Expression],
        limits: [Option<&Expression>; 2],
        summary: Option<Callee>,
    ) -> Result<()> {
        if self.skips_distribution(&operands[0]) {
            return Ok(());
        }
        let operands = self.expressions(operands)?;
        let [lower, upper] = limits.map(|limit| limit.map(|limit| self.expression(limit)).transpose());
        let distribution = Distribution { name: name.to_owned(), function, operands, limits: [lower?, upper?] };
        match (&self.goal, self.functions.obstacle(&self.functions.instance(function))) {
            (Goal::Observations(_), _) => self.observe(&distribution),
            (Goal::Prior(_), _) => self.draw_from_prior(&distribution),
            (_, Some(kind)) => self.add_intractable(distribution, kind, summary),
            _ => {
                let (operands, is_likelihood) = (distribution.operands.clone(), distribution.is_likelihood());
                self.add_rows(function, operands, [is_likelihood, false], |this, row| {
                    this.log_density(&distribution, function, row)
                })
            }
        }
    }

    /// Of one row, with any truncation. `function` is the overload for that row's types.
    pub(super) fn log_density(
        &mut self,
        distribution: &Distribution,
        function: FunctionId,
        row: Vec<Term>,
    ) -> Result<Value> {
        let (instance, limits) = (self.functions.instance(function), &distribution.limits);
        if limits.iter().all(Option::is_none) {
            return Ok(self.apply(function, row)?.value());
        }
        let row: Vec<_> = row.into_iter().map(|term| self.rereadable(term)).collect::<Result<_>>()?;
        self.require_within(&row[0], limits.each_ref().map(Option::as_ref), "its truncation limit")?;
        let density = self.apply(function, row.clone())?.value();
        let mass = self.log_mass(&distribution.name, instance.name().ends_with("_lpmf"), limits, &row[1..])?;
        // A cdf that takes containers has already summed over them.
        let is_summed = row[1..].iter().any(|argument| !argument.is_scalar());
        let count = self.length(if is_summed { &[] } else { &row[0].shape });
        let masses = self.arithmetic(Operator::Multiply, count, mass);
        Ok(self.ir.subtract(density, masses))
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
            true => Term { source: Source::Scalar(self.ir.add_int(lower.value(), -1)), ..lower.clone() },
            false => lower.clone(),
        });
        let with = |limit: &Term| [std::slice::from_ref(limit), arguments].concat();
        let tail = |this: &mut Self, suffix: &str, limit: &Term| {
            let callee = this.resolve(&format!("{name}{suffix}"), &with(limit), true)?;
            this.call(callee, with(limit))
        };
        let (below, upper) = match (&below, upper) {
            (Some(below), Some(upper)) => (below, upper),
            (Some(below), None) => return Ok(tail(self, "_lccdf", below)?.value()),
            (None, upper) => return Ok(tail(self, "_lcdf", upper.as_ref().expect("a truncation has a limit"))?.value()),
        };
        let mass_below = tail(self, "_lcdf", below)?;
        let from_left = |this: &mut Self| {
            let ends = vec![tail(this, "_lcdf", upper)?, mass_below.clone()];
            this.call_library("log_diff_exp", ends)
        };
        if self.resolve(&format!("{name}_lccdf"), &with(below), true).is_err() {
            return Ok(from_left(self)?.value());
        }
        // Far above the median, both distribution functions round to 1.
        let log_half = self.ir.real(-std::f64::consts::LN_2);
        let is_high = self.ir.binary(Binary::Less, log_half, mass_below.value());
        let from_right = |this: &mut Self| {
            let ends = vec![tail(this, "_lccdf", below)?, tail(this, "_lccdf", upper)?];
            this.call_library("log_diff_exp", ends)
        };
        Ok(self.either(is_high, Type::REAL, from_right, from_left)?.value())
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
                let is_within = this.arithmetic(operator, item.value(), bound);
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
