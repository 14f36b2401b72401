//! The programs that are made from a model's blocks.

use super::terms::{Label, Source, Term, View};
use super::{Evaluation, Goal, Lowering, Result, constraints};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Declaration, Variable, VariableId};
use crate::compiler::ir::{self, Buffer, Program, Storage};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::density::Part;
use crate::interface::simulation::Intractable;
use crate::interface::source::{Diagnostic, Span};

/// The blocks whose variables a run saves.
pub const SAVED: [SectionKind; 3] =
    [SectionKind::Parameters, SectionKind::TransformedParameters, SectionKind::GeneratedQuantities];

pub struct DensityProgram {
    pub program: Program,
    pub findings: Findings,
}

/// What lowering learns about a density on the way.
#[derive(Default)]
pub struct Findings {
    pub has_likelihood: bool,
    pub intractable: Option<Intractable>,
    pub has_surrogate: bool,
    /// Where the density might jump.
    pub switches: Vec<Span>,
}

impl Lowering<'_> {
    /// Computes the sizes of a data variable, from the data before it.
    pub fn data_sizes(mut self, declaration: &Declaration) -> Result<Evaluation> {
        let sizes = self.size_terms(declaration)?;
        self.export(&sizes)
    }

    fn size_terms(&mut self, declaration: &Declaration) -> Result<Vec<Term>> {
        let span = self.frame.locals.variables[declaration.variable].span;
        let shape = self.at(span, |this| this.declared_shape(declaration))?;
        Ok(shape.into_iter().map(|size| self.scalar(size)).collect())
    }

    /// Checks the data, except the `unchecked`. Computes the transformed data, then each size of each saved variable.
    pub fn preparation(mut self, unchecked: &[VariableId]) -> Result<Evaluation> {
        let program = &self.context.program;
        for (declaration, _) in program.declarations(SectionKind::Data) {
            if !unchecked.contains(&declaration.variable) {
                self.validate(declaration)?;
            }
        }
        self.section(SectionKind::TransformedData)?;
        let transformed = program.declarations(SectionKind::TransformedData);
        let mut results: Vec<_> = transformed.map(|(one, _)| self.variable(one.variable)).collect::<Result<_>>()?;
        for (declaration, variable) in SAVED.into_iter().flat_map(|kind| program.declarations(kind)) {
            let (sizes, unset) = (self.size_terms(declaration)?, self.unset(variable.ty));
            // A later size may measure this variable.
            let unknown = self.filled(variable.ty, sizes.iter().map(Term::value).collect(), unset)?;
            self.bind(declaration.variable, unknown);
            results.extend(sizes);
        }
        self.export(&results)
    }

    /// Runs a block, and checks the constraints on its variables.
    pub(super) fn section(&mut self, kind: SectionKind) -> Result<()> {
        let program = &self.context.program;
        self.statements(program.section(kind), Default::default())?;
        program.declarations(kind).try_for_each(|(declaration, _)| self.validate(declaration))
    }

    /// For each parameter, how many unconstrained coordinates it has.
    pub fn free_sizes(&self) -> Result<Vec<usize>> {
        let parameters = self.context.program.declarations(SectionKind::Parameters);
        let size = |(declaration, variable): (&Declaration, &Variable)| {
            let shape = &self.context.shapes[&declaration.variable];
            constraints::free_size(declaration, variable.ty, shape).ok_or_else(|| {
                let (form, sizes) = (declaration.form.text(), &shape[variable.ty.dimensions..]);
                vec![Diagnostic::new(
                    variable.span,
                    format!("there is no `{form}{sizes:?}`, so `{}` has no values", variable.name),
                )]
            })
        };
        parameters.map(size).collect()
    }

    pub(super) fn dimension(&self) -> Result<usize> {
        Ok(self.free_sizes()?.into_iter().sum())
    }

    /// Binds the parameters to the point that the program is given, and runs the block that transforms them.
    pub(super) fn parameters(&mut self, with_transformed: bool) -> Result<()> {
        let dimension = self.dimension()?;
        let point = self.ir.declare("point", ir::Type::Real, Storage::Input(dimension));
        self.parameters_at(point, with_transformed)
    }

    pub(super) fn parameters_at(&mut self, point: Buffer, with_transformed: bool) -> Result<()> {
        let mut offset = 0;
        if self.context.program.reads_target {
            self.running_total();
        }
        for (declaration, variable) in self.context.program.declarations(SectionKind::Parameters) {
            let free = self.coordinates(declaration, point, &mut offset);
            self.at(variable.span, |this| this.parameter(declaration, free))?;
        }
        if with_transformed { self.section(SectionKind::TransformedParameters) } else { Ok(()) }
    }

    fn parameter(&mut self, declaration: &Declaration, free: Term) -> Result<()> {
        let term = self.constrain(declaration, free)?;
        self.bind(declaration.variable, term);
        Ok(())
    }

    pub fn density(mut self, part: Part) -> Result<DensityProgram> {
        (self.goal, self.keeps_jacobian) = (Goal::Density(part), part != Part::WithoutJacobian);
        self.parameters(true)?;
        self.section(SectionKind::Model)?;
        Ok(DensityProgram { findings: std::mem::take(&mut self.findings), program: self.finish() })
    }

    /// The next variable in a row of output, whose first index is the fastest. Moves `offset` past it.
    fn columns(&mut self, ty: Type, shape: &[usize], buffer: Buffer, offset: &mut usize) -> Term {
        let (start, sizes) = (self.int(*offset), self.ints(shape));
        *offset += shape.iter().product::<usize>();
        let strides = self.strides(&sizes, &(0..shape.len()).rev().collect::<Vec<_>>());
        Term::new(ty.promoted(), sizes, Source::View(View { buffer, offset: start, strides }))
    }

    /// Makes terms of known shapes the program's output.
    pub(super) fn write_row(&mut self, terms: &[Term]) -> Result<()> {
        let shapes: Vec<_> =
            terms.iter().map(|term| self.known(&term.shape).expect("an output's shape is fixed")).collect();
        let width = shapes.iter().map(|shape| shape.iter().product::<usize>()).sum();
        let (row, mut offset) = (self.ir.declare("row", ir::Type::Real, Storage::Output(width)), 0);
        terms.iter().zip(&shapes).try_for_each(|(term, shape)| {
            let place = self.columns(term.ty, shape, row, &mut offset);
            self.copy(&place, term)
        })
    }

    fn width<'v>(&self, variables: impl IntoIterator<Item = &'v VariableId>) -> usize {
        variables.into_iter().map(|variable| self.context.shapes[variable].iter().product::<usize>()).sum()
    }

    /// Writes the `wanted` variables, in the order of their declarations, each block's as soon as it has run.
    pub fn outputs(mut self, wanted: &[VariableId]) -> Result<Program> {
        let context = self.context;
        let (row, mut offset) = (self.ir.declare("row", ir::Type::Real, Storage::Output(self.width(wanted))), 0);
        let is_wanted = |variable: VariableId| wanted.binary_search(&variable).is_ok();
        let is_needed =
            |kind: &SectionKind| context.program.declarations(*kind).any(|(one, _)| is_wanted(one.variable));
        // With all its variables wanted, a block of generated quantities runs even if it only prints.
        let blocks = if wanted.len() == context.shapes.len() {
            3
        } else {
            SAVED.iter().rposition(is_needed).map_or(0, |last| last + 1)
        };
        for kind in SAVED.into_iter().take(blocks) {
            if kind == SectionKind::Parameters {
                self.parameters(false)?
            } else {
                self.section(kind)?
            }
            for (declaration, variable) in context.program.declarations(kind) {
                let term = self.variable(declaration.variable)?;
                let term = self.rereadable(term)?;
                if is_wanted(declaration.variable) {
                    let place = self.columns(variable.ty, &context.shapes[&declaration.variable], row, &mut offset);
                    self.copy(&place, &term)?;
                }
                if !variable.is_mutable {
                    self.bind(declaration.variable, term);
                }
            }
        }
        Ok(self.finish())
    }

    /// Reads a point and then the values of the `given` parameters. Writes the point with those in place.
    pub fn unconstraining(mut self, given: &[VariableId]) -> Result<Program> {
        let (context, dimension) = (self.context, self.dimension()?);
        let input = self.ir.declare("given", ir::Type::Real, Storage::Input(dimension + self.width(given)));
        let output = self.ir.declare("point", ir::Type::Real, Storage::Output(dimension));
        let (mut offset, mut next_given) = (0, dimension);
        for (declaration, variable) in context.program.declarations(SectionKind::Parameters) {
            let old = self.coordinates(declaration, input, &mut offset.clone());
            let new = self.coordinates(declaration, output, &mut offset);
            self.at(variable.span, |this| {
                if !given.contains(&declaration.variable) {
                    this.copy(&new, &old)?;
                    return this.parameter(declaration, old);
                }
                let (shape, start) = (this.ints(&context.shapes[&declaration.variable]), this.int(next_given));
                next_given += this.width([&declaration.variable]);
                let value = Term { label: Label::of(variable.span), ..this.laid_out(variable.ty, shape, input, start) };
                this.bind(declaration.variable, value);
                let value = this.variable(declaration.variable)?;
                this.unconstrain(declaration, value, &new)
            })?;
        }
        Ok(self.finish())
    }
}
