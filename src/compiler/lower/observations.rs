//! Programs that treat the likelihood one observation at a time: its pointwise logarithm, and predictions.

use super::sampling::Distribution;
use super::terms::Term;
use super::{Goal, Lowering, Result};
use crate::compiler::check::typed::{Expression, Kind, Program, StatementKind, VariableId};
use crate::compiler::check::{Functions, Type, is_density, walk};
use crate::compiler::ir::{self, Binary, Buffer, Failure, Unary, Value};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::source::{Diagnostic, Span};

pub struct Observations {
    task: Task,
    /// For each of the user's loops that is open, whether a pass observes, and a term of it that might.
    passes: Vec<(bool, Option<Span>)>,
}

enum Task {
    /// `is_open` while further terms belong to the last observation.
    Pointwise { count: Buffer, is_open: Buffer, terms: Option<Term> },
    /// The buffer of each observed variable, with the one for its prediction.
    Predictions(Vec<(Buffer, Buffer)>),
}

/// A data variable that the `model` block gives a distribution.
pub struct Observed {
    pub variable: VariableId,
    /// The model also uses its values in some other way.
    pub is_used: bool,
}

const UNCLEAR: &str = "this term is not a density, so it is unclear whether it belongs to an observation";

pub fn observed(program: &Program, functions: &Functions) -> Vec<Observed> {
    let (mut variates, mut reads) = (vec![0; program.locals.variables.len()], vec![0; program.locals.variables.len()]);
    for kind in SectionKind::ALL {
        walk(program.section(kind), |statement, _| {
            let mut note = |variate: &Expression| {
                if let (Some(root), SectionKind::Model) = (variate.root(functions), kind) {
                    variates[root] += 1;
                }
            };
            if let StatementKind::Sample(sample) = &statement.kind {
                note(&sample.operands[0]);
            }
            for expression in statement.expressions() {
                expression.visit(&mut |part| {
                    match &part.kind {
                        Kind::Variable(variable) => reads[*variable] += 1,
                        Kind::Call(callee, operands) if is_density(functions.instance(callee.function).name()) => {
                            note(&operands[0])
                        }
                        _ => {}
                    }
                    true
                });
            }
        });
    }
    let data =
        [SectionKind::Data, SectionKind::TransformedData].into_iter().flat_map(|kind| program.declarations(kind));
    let data = data.map(|(declaration, _)| declaration.variable).filter(|&variable| variates[variable] > 0);
    data.map(|variable| Observed { variable, is_used: reads[variable] > variates[variable] }).collect()
}

impl Lowering<'_> {
    /// Writes each of `count` observations' log-likelihood or, without `count`, how many there are.
    pub fn pointwise(mut self, count: Option<usize>) -> Result<ir::Program> {
        let terms = count.map(|count| {
            let buffer = self.shared_zeros("terms", Type::REAL, count);
            self.constant_view(Type::VECTOR, buffer, &[count])
        });
        let [counter, is_open] = ["count", "is_open"].map(|name| self.shared_zeros(name, Type::INT, 1));
        self.run_observing(Task::Pointwise { count: counter, is_open, terms: terms.clone() })?;
        let found = self.ir.get(counter);
        let result = match terms {
            Some(terms) => {
                self.require_count(Binary::Equal, found, &terms);
                terms
            }
            None => self.scalar(found),
        };
        self.write_row(&[result])?;
        Ok(self.finish())
    }

    /// Writes a draw of each of the `observed` variables. What the model gives no distribution is NaN.
    pub fn predictions(mut self, observed: &[VariableId]) -> Result<ir::Program> {
        let (mut buffers, mut predictions) = (Vec::new(), Vec::new());
        for &variable in observed {
            // A constant's elements would be folded, and leave no trace of where they lie.
            let data = self.binding(variable);
            let (data, unset) = (self.stored_as("observed", &data)?, self.unset(Type::REAL));
            let prediction = self.allocate("predicted", data.ty.promoted(), data.shape.clone(), Some(unset));
            buffers.push((data.view().buffer, prediction.view().buffer));
            predictions.push(prediction);
            self.bind(variable, data);
        }
        self.run_observing(Task::Predictions(buffers))?;
        self.write_row(&predictions)?;
        Ok(self.finish())
    }

    fn run_observing(&mut self, task: Task) -> Result<()> {
        self.goal = Goal::Observations(Observations { task, passes: Vec::new() });
        self.parameters(true)?;
        self.section(SectionKind::Model)
    }

    fn observations(&mut self) -> &mut Observations {
        let Goal::Observations(observations) = &mut self.goal else { unreachable!("the goal has been matched") };
        observations
    }

    /// The terms in one pass of a user's loop make up one observation.
    pub(super) fn observing_pass<T>(&mut self, pass: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if !matches!(self.goal, Goal::Observations(_)) || self.is_in_library() {
            return pass(self);
        }
        self.close_observation();
        self.observations().passes.push((false, None));
        let result = pass(self)?;
        if let Some((true, Some(span))) = self.observations().passes.pop() {
            return Err(vec![Diagnostic::new(span, UNCLEAR)]);
        }
        self.close_observation();
        Ok(result)
    }

    fn close_observation(&mut self) {
        if let Task::Pointwise { is_open, .. } = self.observations().task {
            let no = self.int(0);
            self.ir.set(is_open, no);
        }
    }

    fn require_count(&mut self, relation: Binary, count: Value, terms: &Term) {
        let holds = self.ir.binary(relation, count, terms.shape[0]);
        self.require(holds, Failure::Fatal, |_| {
            "the number of terms in the likelihood depends on the parameters".into()
        });
    }

    /// Notes that the open loop observes, and says whether there is one.
    fn note_observation(&mut self) -> bool {
        self.observations().passes.last_mut().map(|(observes, _)| *observes = true).is_some()
    }

    /// Starts an observation, unless this term `joins` one that is open.
    fn record(&mut self, value: Value, joins: bool) {
        let Task::Pointwise { count, is_open, terms } = &self.observations().task else { return };
        let (count, is_open, terms) = (*count, *is_open, terms.clone());
        let (joins, was_open) = (self.int(joins.into()), self.ir.get(is_open));
        let is_same = self.ir.binary(Binary::And, joins, was_open);
        let (is_new, before) = (self.ir.unary(Unary::Not, is_same), self.ir.get(count));
        let after = self.ir.add(before, is_new);
        self.ir.set(count, after);
        self.ir.set(is_open, joins);
        if let Some(terms) = terms {
            self.require_count(Binary::LessEqual, after, &terms);
            let (last, value) = (self.ir.add_int(after, -1), self.promote(value));
            self.ir.accumulate(terms.view().buffer, last, value);
        }
    }

    pub(super) fn observe(&mut self, distribution: &Distribution) -> Result<()> {
        if !distribution.is_likelihood() {
            return Ok(());
        }
        let is_in_loop = self.note_observation();
        if let Task::Predictions(buffers) = &self.observations().task {
            let buffers = buffers.clone();
            return self.draw(distribution, &|this, buffer, address, value| {
                let Some(&(_, prediction)) = buffers.iter().find(|pair| pair.0 == buffer) else {
                    return this.refuse_variate();
                };
                this.ir.store(prediction, address, value);
                Ok(())
            });
        }
        let spread = self.row_operands(distribution);
        let has_rows = spread.contains(&true);
        if !is_in_loop && !has_rows && !distribution.operands[0].is_scalar() {
            return self.refuse("this gives many values one joint density, which has no term for each of them");
        }
        let name = self.functions.instance(distribution.function).name().to_owned();
        self.spread_rows(&spread, distribution.operands.clone(), |this, row, _| {
            let function = this.resolve(&name, &row, true)?.function;
            let value = this.calling(function, |this| this.log_density(distribution, function, row))?;
            this.record(value, is_in_loop && !has_rows);
            Ok(())
        })
    }

    /// A term that is anything but a plain density.
    pub(super) fn observe_expression(&mut self, expression: &Expression) -> Result<()> {
        let term = self.expression(expression)?;
        if !term.taint.is_likelihood {
            return if term.taint.varies { self.note_doubt(expression) } else { Ok(()) };
        }
        let is_in_loop = self.note_observation();
        if matches!(self.observations().task, Task::Predictions(_)) {
            return self
                .refuse("this term of the likelihood is not a plain density, so there is no `_rng` to draw with");
        }
        if !is_in_loop && term.is_scalar() {
            return self
                .refuse("this adds the likelihood as one total; add it in a loop over the observations, or with `~`");
        }
        self.each(&term, |this, at| {
            this.element(&term, at).map(|value| this.record(value, is_in_loop && term.is_scalar()))
        })
    }

    /// A hand-written term passes for a prior, unless it stands beside observations, uses real data or calls a cdf.
    fn note_doubt(&mut self, expression: &Expression) -> Result<()> {
        let (mut has_density, mut has_cdf, mut has_data) = (false, false, false);
        expression.visit(&mut |part| {
            match part.kind {
                Kind::Call(callee, _) => {
                    let function = self.functions.instance(callee.function);
                    has_density |= is_density(function.name());
                    has_cdf |= function.has_variate();
                }
                Kind::Variable(variable) if part.ty.rank() > 0 && !part.ty.is_integer() => {
                    has_data |= self.frame.locals.variables[variable].depends & self.frame.varying == 0;
                }
                _ => {}
            }
            true
        });
        let span = self.blame.span;
        match self.observations().passes.last_mut() {
            _ if has_density => {}
            _ if has_cdf || has_data => return self.refuse(UNCLEAR),
            Some((_, doubt)) => *doubt = Some(span),
            None => {}
        }
        Ok(())
    }
}
