//! Terms that cannot be evaluated. A density leaves them out, and each `Task` is a program that runs them alone.

use super::sampling::Distribution;
use super::terms::{MOVED, Term};
use super::{Goal, Lowering, Result};
use crate::compiler::check::typed::{Callee, FunctionId};
use crate::compiler::check::{Type, stem};
use crate::compiler::ir::{self, Binary, Buffer, Failure, Program, Storage, Unary, Value};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::density::Part;
use crate::interface::simulation::{Intractable, Task};

/// Where a task's row of numbers lies.
#[derive(Clone, Copy)]
pub struct Row {
    task: Task,
    buffer: Buffer,
    start: usize,
    width: usize,
    /// A cell with how much of the row the terms so far have used.
    used: Buffer,
}

impl Lowering<'_> {
    /// `width` is what `Task::Measure` gives, or 1 for that task itself.
    pub fn task(mut self, task: Task, width: usize) -> Result<Program> {
        let dimension = self.dimension()?;
        let given = if task == Task::Score { width } else { 0 };
        let point = self.ir.declare("point", ir::Type::Real, Storage::Input(dimension + given));
        let (buffer, start) = match task {
            Task::Score => (point, dimension),
            _ => (self.ir.declare("row", ir::Type::Real, Storage::Output(width)), 0),
        };
        let row = Row { task, buffer, start, width, used: self.shared_zeros("used", Type::INT, 1) };
        self.goal = Goal::Task(row);
        self.parameters_at(point, true)?;
        self.section(SectionKind::Model)?;
        let used = self.ir.get(row.used);
        if task == Task::Measure {
            let (first, used) = (self.int(0), self.promote(used));
            self.ir.store(buffer, first, used);
        } else {
            self.require_width(Binary::Equal, used, row);
        }
        Ok(self.finish())
    }

    /// The function to run for a call, which is its surrogate in a program that takes those.
    pub(super) fn substitute(&mut self, function: FunctionId) -> Result<FunctionId> {
        let instance = self.functions.instance(function);
        let (traits, is_posterior) = (instance.traits(), matches!(self.goal, Goal::Density(Part::Posterior)));
        if is_posterior && (traits.is_estimate || traits.is_unnormalized) {
            let (name, stem) = (instance.name(), stem(instance.name()));
            return self.refuse(format!(
                "`{name}` is not an exact density, so it must be a term of its own: write `y ~ {stem}(...)`"
            ));
        }
        let Some(cheap) = self.surrogate(function)? else { return Ok(function) };
        let takes_surrogates =
            matches!(self.goal, Goal::Density(Part::Surrogate) | Goal::Task(Row { task: Task::Sketch, .. }));
        // A surrogate may call the function that it stands for, say on fewer data.
        Ok(if takes_surrogates && !self.inlining.contains(&cheap) { cheap } else { function })
    }

    fn surrogate(&mut self, function: FunctionId) -> Result<Option<FunctionId>> {
        let cheap = self.functions.surrogate(function).map_err(|error| vec![error])?;
        self.findings.has_surrogate |= cheap.is_some();
        Ok(cheap)
    }

    pub(super) fn add_intractable(
        &mut self,
        term: Distribution,
        kind: Intractable,
        summary: Option<Callee>,
    ) -> Result<()> {
        self.note_intractable(&term, kind)?;
        let has_surrogate = self.surrogate(term.function)?.is_some();
        match self.goal {
            Goal::Density(Part::Surrogate) if has_surrogate && kind != Intractable::Simulator => {
                let value = self.apply(term.function, term.operands)?.value();
                self.ir.target(value);
                Ok(())
            }
            Goal::Task(row) if kind == Intractable::Estimate => {
                let is_random = row.task == Task::Simulate;
                let zero = self.ir.real(0.0);
                let estimate = if is_random { self.apply(term.function, term.operands)? } else { self.scalar(zero) };
                self.extend_row(row, estimate)
            }
            Goal::Task(row) if row.task == Task::Score => self.score(row, term),
            Goal::Task(row) => {
                let is_random = matches!(row.task, Task::Simulate | Task::Sketch);
                let data = if is_random { self.simulate(term, summary.is_some())? } else { term.operands[0].clone() };
                let numbers = match summary {
                    Some(summary) => self.call(summary, vec![data])?,
                    None => data,
                };
                self.extend_row(row, numbers)
            }
            _ => Ok(()),
        }
    }

    fn note_intractable(&mut self, term: &Distribution, kind: Intractable) -> Result<()> {
        let name = &term.name;
        self.findings.has_likelihood |= term.is_likelihood();
        if term.limits.iter().any(Option::is_some) {
            return self.refuse(format!("`{name}` cannot be truncated, because it {}", kind.text()));
        }
        if kind != Intractable::Estimate && !term.is_likelihood() {
            return self.refuse(format!("`{name}` {}, so what stands before `~` must be data", kind.text()));
        }
        self.findings.intractable = Some(match (self.findings.intractable.unwrap_or(kind), kind) {
            (Intractable::Unnormalized { is_approximate: a }, Intractable::Unnormalized { is_approximate: b }) => {
                Intractable::Unnormalized { is_approximate: a || b }
            }
            (earlier, _) if earlier == kind => kind,
            (earlier, _) => {
                let (this, earlier) = (kind.text(), earlier.text());
                return self.refuse(format!("`{name}` {this}, but an earlier term {earlier}; no sampler serves both"));
            }
        });
        Ok(())
    }

    /// Data that `are_summarized` may have a random size, as a pattern of points does.
    fn simulate(
        &mut self,
        Distribution { name, function, mut operands, .. }: Distribution,
        are_summarized: bool,
    ) -> Result<Term> {
        let variate = operands.remove(0);
        let parameters = self.functions.instance(function).parameters.clone();
        let types = &parameters[parameters.len() - operands.len()..];
        let arguments = operands.into_iter().zip(types).map(|(operand, &ty)| self.coerced(operand, ty));
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let draw = self.resolve(&format!("{name}_rng"), &arguments, true)?;
        let drawn = self.call(draw, arguments)?;
        if !are_summarized || self.known(&drawn.shape).is_some() {
            self.require_same_shape(&variate, &drawn);
        }
        Ok(drawn)
    }

    fn score(&mut self, row: Row, Distribution { function, mut operands, .. }: Distribution) -> Result<()> {
        let (ty, place) = (self.functions.instance(function).parameters[0], self.claim(row, &operands[0]));
        let variate = self.lazy(ty, place.shape.clone(), MOVED, vec![place], move |this, inputs, at| {
            let number = this.element(&inputs[0], at)?;
            Ok(if ty.is_integer() { this.ir.unary(Unary::ToInt, number) } else { number })
        })?;
        operands[0] = self.copied(&variate)?;
        let value = self.apply(function, operands)?.value();
        self.ir.target(value);
        Ok(())
    }

    fn extend_row(&mut self, row: Row, numbers: Term) -> Result<()> {
        let place = self.claim(row, &numbers);
        if row.task == Task::Measure { Ok(()) } else { self.copy(&place, &numbers) }
    }

    /// The next part of the row, in the shape of `numbers`.
    fn claim(&mut self, row: Row, numbers: &Term) -> Term {
        let (before, length) = (self.ir.get(row.used), self.length(&numbers.shape));
        let after = self.ir.add(before, length);
        self.ir.set(row.used, after);
        if row.task != Task::Measure {
            self.require_width(Binary::LessEqual, after, row);
        }
        let offset = self.ir.add_int(before, row.start as i64);
        self.laid_out(numbers.ty.promoted(), numbers.shape.clone(), row.buffer, offset)
    }

    fn require_width(&mut self, relation: Binary, used: Value, row: Row) {
        let width = self.int(row.width);
        let holds = self.ir.binary(relation, used, width);
        self.require(holds, Failure::Fatal, |_| {
            format!(
                "the terms that are simulated or estimated must give the same count of numbers, {}, every time",
                row.width
            )
        });
    }
}
