//! Declared constraints: the transforms of parameters, and the checks on everything else.

use super::terms::{Source, Term, View, layout};
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::check::typed::{Declaration, Expression};
use crate::compiler::ir::{Buffer, Value};
use crate::compiler::syntax::tree::Form;

/// The library's name for a constrained type.
fn stem(form: Form) -> Option<&'static str> {
    Some(match form {
        Form::Int | Form::Real | Form::Vector | Form::RowVector | Form::Matrix | Form::Auto => return None,
        Form::SumToZeroVector | Form::SumToZeroMatrix => "sum_to_zero",
        Form::RowStochastic => "stochastic_row",
        Form::ColumnStochastic => "stochastic_column",
        _ => form.text(),
    })
}

/// The type and shape of a parameter's unconstrained coordinates, unless its sizes are too small for its type.
fn free_form(
    &Declaration { form, is_periodic, .. }: &Declaration,
    ty: Type,
    shape: &[usize],
) -> Option<(Type, Vec<usize>)> {
    if is_periodic {
        // A point of the plane for each element.
        return Some((Type::MATRIX, vec![2, shape.iter().product()]));
    }
    let (outer, inner) = shape.split_at(ty.dimensions);
    let sizes = match (form, inner) {
        (Form::Simplex, &[n]) => vec![n.checked_sub(1)?],
        (Form::UnitVector, [0]) => return None,
        (Form::SumToZeroVector, &[n]) => vec![n.checked_sub(1)?],
        (Form::SumToZeroMatrix, &[m, n]) => vec![m.checked_sub(1)?, n.checked_sub(1)?],
        (Form::RowStochastic, &[m, n]) => vec![m, n.checked_sub(1)?],
        (Form::ColumnStochastic, &[m, n]) => vec![m.checked_sub(1)?, n],
        (Form::CorrMatrix | Form::CholeskyFactorCorr, &[n, _]) => vec![n * n.saturating_sub(1) / 2],
        (Form::CovMatrix | Form::CholeskyFactorCov, &[m, n]) => vec![n * (n + 1) / 2 + m.checked_sub(n)? * n],
        _ => inner.to_vec(),
    };
    let element = if sizes.len() < inner.len() { Type::VECTOR } else { ty }.element;
    Some((element.array(ty.dimensions), [outer, &sizes].concat()))
}

/// How many unconstrained coordinates a parameter has, unless its sizes are too small for its type.
pub fn free_size(declaration: &Declaration, ty: Type, shape: &[usize]) -> Option<usize> {
    free_form(declaration, ty, shape).map(|(_, shape)| shape.iter().product())
}

impl Lowering<'_> {
    /// A parameter's coordinates, which start at `offset`. Moves `offset` past them.
    pub(super) fn coordinates(&mut self, declaration: &Declaration, buffer: Buffer, offset: &mut usize) -> Term {
        let (ty, shape) =
            (self.frame.locals.variables[declaration.variable].ty, &self.context.shapes[&declaration.variable]);
        let (ty, shape) = free_form(declaration, ty, shape).expect("the model has checked its parameters' sizes");
        let (start, sizes) = (self.int(*offset), self.ints(&shape));
        *offset += shape.iter().product::<usize>();
        self.laid_out(ty, sizes, buffer, start)
    }

    /// A bound for all of `like`, where it may have been given for one element of an array.
    pub(super) fn bound(&mut self, bound: Option<&Expression>, like: &Term) -> Result<Option<Term>> {
        let Some(bound) = bound else { return Ok(None) };
        let mut term = self.expression(bound)?;
        if !term.is_scalar() {
            for &count in like.shape[..like.shape.len() - term.shape.len()].iter().rev() {
                term = self.repeated(term, count)?;
            }
        }
        Ok(Some(term))
    }

    /// Applies the library's `NAME_jacobian` or `NAME_unconstrain` for the declaration's bounds, if it has any.
    fn apply_bounds(&mut self, declaration: &Declaration, term: Term, suffix: &str) -> Result<Term> {
        let Declaration { lower, upper, offset, multiplier, .. } = declaration;
        let [lower, upper, offset, multiplier] =
            [lower, upper, offset, multiplier].map(|bound| self.bound(bound.as_ref(), &term));
        let (name, bounds) = match (lower?, upper?, offset?, multiplier?) {
            (Some(lower), Some(upper), ..) => ("lower_upper_bound", vec![lower, upper]),
            (Some(lower), ..) => ("lower_bound", vec![lower]),
            (_, Some(upper), ..) => ("upper_bound", vec![upper]),
            (.., None, None) => return Ok(term),
            (.., offset, multiplier) => {
                let [zero, one] = [0.0, 1.0].map(|x| self.ir.real(x));
                ("offset_multiplier", vec![offset.unwrap_or(self.scalar(zero)), multiplier.unwrap_or(self.scalar(one))])
            }
        };
        self.call_library(&format!("{name}_{suffix}"), [vec![term], bounds].concat())
    }

    /// Calls `body` with each element of an array of any depth, and its position.
    pub(super) fn each_element(
        &mut self,
        array: &Term,
        mut body: impl FnMut(&mut Self, Term, &[Value]) -> Result<()>,
    ) -> Result<()> {
        let outer = &array.shape[..array.ty.dimensions];
        let axes: Vec<_> = (0..outer.len()).collect();
        self.nest(outer, &axes, &mut outer.to_vec(), &mut |this, at| {
            this.item(array, at).and_then(|item| body(this, item, at))
        })
    }

    /// The parameter that `free` stands for. Adds the Jacobian.
    pub(super) fn constrain(&mut self, declaration: &Declaration, free: Term) -> Result<Term> {
        if declaration.is_periodic {
            let [across, up] = self.planar(declaration, &free)?;
            let bounds = self.both_bounds(declaration, &across)?;
            let arguments = [vec![self.copied(&across)?, self.copied(&up)?], bounds].concat();
            return self.call_library("periodic_constrain_", arguments);
        }
        let free = if free.is_scalar() { self.copied(&free)? } else { free };
        let Some(stem) = stem(declaration.form) else {
            let parameter = self.apply_bounds(declaration, free.clone(), "jacobian")?;
            let [lower, upper] = [&declaration.lower, &declaration.upper].map(|end| self.bound(end.as_ref(), &free));
            self.record_gaps(&parameter, &free, [lower?, upper?])?;
            return Ok(parameter);
        };
        let (locals, shape) = (self.frame.locals.clone(), self.declared_shape(declaration)?);
        let declared = &locals.variables[declaration.variable];
        let sizes = match declaration.form {
            Form::CorrMatrix | Form::CovMatrix | Form::CholeskyFactorCorr => &shape[shape.len() - 1..],
            Form::CholeskyFactorCov => &shape[shape.len() - 2..],
            _ => &[],
        };
        let (name, sizes): (_, Vec<_>) =
            (format!("{stem}_jacobian"), sizes.iter().map(|&size| self.scalar(size)).collect());
        let transform = |this: &mut Self, free: Term| this.call_library(&name, [vec![free], sizes.clone()].concat());
        if declared.ty.dimensions == 0 {
            return transform(self, free).and_then(|term| self.rereadable(term));
        }
        let array = self.allocate(&declared.name, declared.ty, shape.clone(), None);
        self.each_element(&free, |this, free, at| {
            transform(this, free).and_then(|item| this.store_item(&array, at, &item))
        })?;
        Ok(array)
    }

    /// Stores the coordinates of the parameter `value` in `free`.
    pub(super) fn unconstrain(&mut self, declaration: &Declaration, value: Term, free: &Term) -> Result<()> {
        self.validate_bounds(declaration, &value)?;
        if declaration.is_periodic {
            let bounds = self.both_bounds(declaration, &value)?;
            return self.planar(declaration, free)?.iter().enumerate().try_for_each(|(which, place)| {
                let which = self.int(which);
                let arguments = [vec![value.clone()], bounds.clone(), vec![self.scalar(which)]].concat();
                self.call_library("periodic_unconstrain_", arguments).and_then(|term| self.copy(place, &term))
            });
        }
        let Some(stem) = stem(declaration.form) else {
            return self.apply_bounds(declaration, value, "unconstrain").and_then(|term| self.copy(free, &term));
        };
        self.each_element(&value, |this, item, at| {
            this.call_on(&format!("{stem}_unconstrain"), item).and_then(|item| this.store_item(free, at, &item))
        })
    }

    /// Each of the two coordinates of a periodic parameter's elements, in the parameter's own shape.
    fn planar(&mut self, declaration: &Declaration, free: &Term) -> Result<[Term; 2]> {
        let (ty, shape) = (self.frame.locals.variables[declaration.variable].ty, self.declared_shape(declaration)?);
        let (strides, two) = (self.strides(&shape, &layout(ty)), self.int(2));
        let strides: Vec<_> = strides.into_iter().map(|stride| self.ir.multiply(stride, two)).collect();
        let offsets = [0, 1].map(|which| self.ir.add_int(free.view().offset, which));
        Ok(offsets.map(|offset| {
            Term::new(
                ty,
                shape.clone(),
                Source::View(View { buffer: free.view().buffer, offset, strides: strides.clone() }),
            )
        }))
    }

    fn both_bounds(&mut self, declaration: &Declaration, like: &Term) -> Result<Vec<Term>> {
        [&declaration.lower, &declaration.upper]
            .into_iter()
            .filter_map(|bound| self.bound(bound.as_ref(), like).transpose())
            .collect()
    }

    /// Calls a library function whose failures are about `subject`.
    fn call_on(&mut self, name: &str, subject: Term) -> Result<Term> {
        self.blame.subject = subject.label.clone();
        let result = self.call_library(name, vec![subject]);
        self.blame.subject = None;
        result
    }

    fn validate_bounds(&mut self, declaration: &Declaration, term: &Term) -> Result<()> {
        let (lower, upper) =
            (self.bound(declaration.lower.as_ref(), term)?, self.bound(declaration.upper.as_ref(), term)?);
        self.require_within(term, [lower.as_ref(), upper.as_ref()], "its declared bound")
    }

    /// Checks that a variable meets its constraint.
    pub(super) fn validate(&mut self, declaration: &Declaration) -> Result<()> {
        let stem = stem(declaration.form);
        if stem.is_none() && declaration.lower.is_none() && declaration.upper.is_none()
            || self.is_undrawn(declaration.variable)
        {
            return Ok(());
        }
        self.at(self.frame.locals.variables[declaration.variable].span, |this| {
            let term = this.variable(declaration.variable)?;
            let term = this.rereadable(term)?;
            if !term.is_scalar() {
                this.bind(declaration.variable, term.clone());
            }
            this.validate_bounds(declaration, &term)?;
            let Some(stem) = stem else { return Ok(()) };
            this.each_element(&term, |this, item, _| this.call_on(&format!("check_{stem}_"), item).map(drop))
        })
    }
}
