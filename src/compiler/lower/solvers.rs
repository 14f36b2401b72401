//! Lowers the calls that take a function.

use super::slots::Slot;
use super::terms::Term;
use super::{Lowering, Result, Taint};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{self, Expression, FunctionId};
use crate::compiler::ir::{self, Binary, Buffer, Failure, Solve, Statement, Unary, Value};
use crate::math::solvers::Solver;

/// A value on its way into a solver's system, which sees only constants and shared buffers.
enum Carried {
    Constant(Term),
    Slot(Slot),
    /// The next part of the solver's argument, with its type and sizes.
    Argument(Type, Vec<Carried>),
}

impl Lowering<'_> {
    fn carry(&mut self, term: &Term) -> Result<Carried> {
        let is_constant = if term.is_scalar() {
            self.ir.as_number(term.value()).is_some()
        } else {
            self.whole_constant(term).is_some()
        };
        if is_constant {
            return Ok(Carried::Constant(Term { label: None, ..term.clone() }));
        }
        let mut slot = self.shared_slot(term.ty);
        self.fill(&mut slot, term)?;
        Ok(Carried::Slot(slot))
    }

    fn carry_in_argument(&mut self, ty: Type, shape: &[Value]) -> Result<Carried> {
        Ok(Carried::Argument(ty, shape.iter().map(|&size| self.carry(&self.scalar(size))).collect::<Result<_>>()?))
    }

    /// Moves `offset` past what is read from `argument`.
    fn receive(&mut self, carried: &Carried, argument: Buffer, offset: &mut Value) -> Result<Term> {
        match carried {
            Carried::Constant(term) => Ok(term.clone()),
            Carried::Slot(slot) => Ok(Term { taint: Taint::default(), ..self.peek(slot)? }),
            Carried::Argument(ty, sizes) => {
                let size = |size| Ok(self.receive(size, argument, offset)?.value());
                let shape: Vec<_> = sizes.iter().map(size).collect::<Result<_>>()?;
                let term = self.next_part(*ty, shape, argument, offset);
                if term.is_scalar() { self.copied(&term) } else { Ok(term) }
            }
        }
    }

    /// The part of a buffer that starts at `offset`, which is moved past it.
    pub(super) fn next_part(&mut self, ty: Type, shape: Vec<Value>, buffer: Buffer, offset: &mut Value) -> Term {
        let (start, length) = (*offset, self.length(&shape));
        *offset = self.ir.add(start, length);
        self.laid_out(ty, shape, buffer, start)
    }

    fn total_length<'t>(&mut self, shapes: impl IntoIterator<Item = &'t Vec<Value>>) -> Value {
        let zero = self.int(0);
        shapes.into_iter().fold(zero, |total, shape| {
            let length = self.length(shape);
            self.ir.add(total, length)
        })
    }

    pub(super) fn solve(&mut self, solve: &typed::Solve, ty: Type) -> Result<Term> {
        let (own, arguments) = (self.expressions(&solve.inputs)?, self.expressions(&solve.arguments)?);
        let [relative_tolerance, absolute_tolerance, steps] =
            solve.controls.each_ref().map(|control| self.real(control));
        let most_steps = self.ir.unary(Unary::ToInt, steps?);
        let (zero, one) = (self.int(0), self.int(1));
        let size = |position: usize, otherwise| {
            own.get(position).and_then(|term| term.shape.first().copied()).unwrap_or(otherwise)
        };
        let (states, times, delays) = (size(0, one), size(2, zero), size(3, zero));
        let (mut shapes, result_shape) = match solve.solver {
            Solver::Explicit | Solver::Stiff => (vec![vec![], vec![states]], vec![times, states]),
            Solver::Delay => (vec![vec![], vec![states], vec![delays, states]], vec![times, states]),
            Solver::Integral => (vec![vec![], vec![]], vec![]),
            Solver::Root => (vec![vec![states]], vec![states]),
        };

        // Only what has a derivative goes through the solver.
        let system = self.functions.instance(solve.system);
        let pairs = system.parameters.iter().zip(&shapes);
        let mut carried: Vec<_> = pairs.map(|(&ty, shape)| self.carry_in_argument(ty, shape)).collect::<Result<_>>()?;
        let mut packed = own.clone();
        for term in arguments {
            if term.taint.varies && !term.ty.is_integer() {
                carried.push(self.carry_in_argument(term.ty, &term.shape)?);
                shapes.push(term.shape.clone());
                packed.push(term);
            } else {
                carried.push(self.carry(&term)?);
            }
        }
        let input_length = self.total_length(packed.iter().map(|term| &term.shape));
        let (inputs, mut offset) = (self.ir.local("inputs", ir::Type::Real, input_length, None), zero);
        for term in &packed {
            let place = self.next_part(term.ty.promoted(), term.shape.clone(), inputs, &mut offset);
            self.copy(&place, term)?;
        }

        let argument_length = self.total_length(&shapes);
        let (argument, result) =
            (self.shared("argument", Type::REAL, argument_length), self.shared("result", Type::REAL, states));
        let were_ignored = std::mem::replace(&mut self.switches.are_ignored, true);
        let system = self.system(solve.system, &carried, states, [argument, result])?;
        self.switches.are_ignored = were_ignored;
        let output_length = self.length(&result_shape);
        let outputs = self.allocate("solution", ty, result_shape, None);
        let site = self.site(Failure::Reject, "");
        self.ir.push(Statement::Solve(Box::new(Solve {
            solver: solve.solver,
            system,
            argument,
            argument_length,
            result,
            states,
            times,
            delays,
            relative_tolerance: relative_tolerance?,
            absolute_tolerance: absolute_tolerance?,
            most_steps,
            inputs,
            input_length,
            outputs: outputs.view().buffer,
            output_length,
            start_varies: own[0].taint.varies,
            site,
            sensitivity: None,
        })));
        if outputs.is_scalar() { self.copied(&outputs) } else { Ok(outputs) }
    }

    fn system(
        &mut self,
        id: FunctionId,
        carried: &[Carried],
        states: Value,
        [argument, result]: [Buffer; 2],
    ) -> Result<ir::Function> {
        let (states, function) = (self.carry(&self.scalar(states))?, self.ir.declare_function());
        self.ir.begin_function(function);
        let mut offset = self.int(0);
        let arguments = carried.iter().map(|one| self.receive(one, argument, &mut offset)).collect::<Result<_>>()?;
        let (states, value) = (self.receive(&states, argument, &mut offset)?.value(), self.apply(id, arguments)?);
        let length = self.length(&value.shape);
        let is_complete = self.ir.binary(Binary::Equal, length, states);
        self.require(is_complete, Failure::Fatal, |this| {
            let name = this.functions.instance(id).name().to_owned();
            format!("`{name}` returns {} values, but the state has {}", this.show(length), this.show(states))
        });
        let place = self.whole(value.ty.promoted(), value.shape.clone(), result);
        self.copy(&place, &value)?;
        self.ir.end();
        Ok(function)
    }

    /// Runs the jobs in turn, and joins their results.
    pub(super) fn map_rect(&mut self, function: FunctionId, arguments: &[Expression]) -> Result<Term> {
        let mut jobs = self.expressions(arguments)?;
        let (common, count, joined) = (self.rereadable(jobs.remove(0))?, jobs[0].shape[0], self.joined());
        jobs.iter().for_each(|other| self.require_match(&jobs[0], other, (count, other.shape[0])));
        self.repeat(count, |this, job| {
            let own = jobs.iter().map(|all| this.item(all, &[job]));
            let arguments = [Ok(common)].into_iter().chain(own).collect::<Result<_>>()?;
            this.apply(function, arguments).and_then(|result| this.append(&joined, &result))
        })?;
        let length = self.ir.get(joined.length);
        let all = self.whole(Type::VECTOR, vec![length], joined.buffer);
        self.copied(&all)
    }
}
