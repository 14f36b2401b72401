//! Exact draws from the prior.
//!
//! The blocks are run once for each level of the hierarchy, leaving out whatever depends on a parameter that has not
//! been drawn. A draw that breaks a constraint rejects the whole run, which is then repeated.

use rustc_hash::FxHashMap;

use super::sampling::{Distribution, as_density, summands};
use super::terms::{Source, Term};
use super::{Goal, Lowering, Result};
use crate::compiler::check::typed::{Declaration, Expression, ON_PARAMETERS, Statement, StatementKind, VariableId};
use crate::compiler::check::{Type, walk};
use crate::compiler::ir::{self, Binary, Failure, Op, Program, Storage};
use crate::compiler::syntax::tree::{Form, SectionKind};
use crate::interface::source::Diagnostic;

/// Sets of parameters are the bits of `Variable::depends`.
pub struct PriorPass {
    drawn: u64,
    drawing: u64,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Draws nothing, and looks for terms that rule out exact draws.
    Survey,
    Exact,
    /// For starting points: whatever stands in the way of an exact draw is passed over.
    Rough,
}

/// The location's position among the operands of distributions that are symmetric about it.
const SYMMETRIC: &[(&str, usize)] =
    &[("normal", 1), ("cauchy", 1), ("logistic", 1), ("double_exponential", 1), ("student_t", 2)];

impl<'a> Lowering<'a> {
    /// Fails unless every term of the prior is a density for a parameter.
    pub fn survey_prior(mut self) -> Result<()> {
        self.parameters(false)?;
        self.prior_pass(PriorPass { drawn: u64::MAX, drawing: 0, purpose: Purpose::Survey })
    }

    /// Writes the parameters. The point is ignored.
    pub fn prior_draws(mut self) -> Result<Program> {
        self.draw_in_order(Purpose::Exact, Self::complete)?;
        self.prior_pass(PriorPass { drawn: u64::MAX, drawing: 0, purpose: Purpose::Exact })?;
        let parameters = self.context.program.declarations(SectionKind::Parameters);
        let values: Vec<_> = parameters.map(|(declaration, _)| self.binding(declaration.variable)).collect();
        self.write_row(&values)?;
        Ok(self.finish())
    }

    /// Writes a point, in which what has no usable prior is as it is in the given one.
    pub fn rough_prior_draws(mut self) -> Result<Program> {
        let dimension = self.dimension()?;
        let [given, drawn] = [Storage::Input(dimension), Storage::Output(dimension)]
            .map(|storage| self.ir.declare("point", ir::Type::Real, storage));
        let (mut offset, mut places) = (0, FxHashMap::default());
        for (declaration, _) in self.context.program.declarations(SectionKind::Parameters) {
            let free = self.coordinates(declaration, given, &mut offset.clone());
            places.insert(declaration.variable, (free, self.coordinates(declaration, drawn, &mut offset)));
        }
        self.draw_in_order(Purpose::Rough, |this, declaration| {
            let (whole, (free, place)) = (this.binding(declaration.variable), &places[&declaration.variable]);
            let mut arguments = vec![this.variable(declaration.variable)?, this.constrain(declaration, free.clone())?];
            for (bound, none) in [(&declaration.lower, f64::NEG_INFINITY), (&declaration.upper, f64::INFINITY)] {
                let none =
                    this.ir.real(if none < 0.0 && declaration.form == Form::PositiveOrdered { 0.0 } else { none });
                arguments.push(this.bound(bound.as_ref(), &whole)?.unwrap_or(this.scalar(none)));
            }
            let mut value = this.call_library("start_within_", arguments)?;
            if matches!(declaration.form, Form::Ordered | Form::PositiveOrdered) && whole.ty.dimensions == 0 {
                value = this.call_library("sort_asc", vec![value])?;
            }
            let value = this.copied(&value)?;
            this.copy(&whole, &value)?;
            this.unconstrain(declaration, value, place)
        })?;
        Ok(self.finish())
    }

    /// Calls `complete` for each parameter once its prior has been drawn from.
    fn draw_in_order(
        &mut self,
        purpose: Purpose,
        complete: impl Fn(&mut Self, &Declaration) -> Result<()>,
    ) -> Result<()> {
        let parameters: Vec<_> = self.context.program.declarations(SectionKind::Parameters).collect();
        let mut pending = Vec::new();
        for &(declaration, variable) in &parameters {
            if variable.depends == ON_PARAMETERS {
                return Err(vec![Diagnostic::new(variable.span, "only 63 parameter variables can be drawn in order")]);
            }
            let (shape, unset) = (self.declared_shape(declaration)?, self.unset(Type::REAL));
            let values = self.allocate(&variable.name, variable.ty, shape, Some(unset));
            self.bind(declaration.variable, values);
            pending.push((declaration, variable, self.prerequisites(declaration)));
        }
        let mut drawn = 0;
        while let Some(&(_, first, _)) = pending.first() {
            let ready: Vec<_> = pending.extract_if(.., |(.., needs)| *needs & !drawn == 0).collect();
            if ready.is_empty() {
                return Err(vec![Diagnostic::new(
                    first.span,
                    format!("the prior of `{}` depends on itself", first.name),
                )]);
            }
            let drawing = ready.iter().fold(0, |set, (_, variable, _)| set | variable.depends);
            self.prior_pass(PriorPass { drawn, drawing, purpose })?;
            drawn |= drawing;
            self.goal = Goal::Values;
            ready.iter().try_for_each(|(declaration, variable, _)| {
                self.at(variable.span, |this| complete(this, declaration))
            })?;
        }
        Ok(())
    }

    pub(super) fn is_drawing_roughly(&self) -> bool {
        matches!(self.goal, Goal::Prior(PriorPass { purpose: Purpose::Rough, .. }))
    }

    fn prior_pass(&mut self, prior_pass: PriorPass) -> Result<()> {
        self.goal = Goal::Prior(prior_pass);
        self.section(SectionKind::TransformedParameters)?;
        self.section(SectionKind::Model)
    }

    /// The parameters that expressions need, other than `own` where it is named directly.
    fn needs<'e>(&self, expressions: impl IntoIterator<Item = &'e Expression>, own: Option<VariableId>) -> u64 {
        let variables =
            expressions.into_iter().flat_map(Expression::variables).filter(|&variable| Some(variable) != own);
        variables.fold(0, |set, variable| set | self.frame.locals.variables[variable].depends)
    }

    fn prerequisites(&self, declaration: &Declaration) -> u64 {
        let own = Some(declaration.variable);
        let mut needs = self.needs(declaration.lower.iter().chain(&declaration.upper), None);
        walk(self.context.program.section(SectionKind::Model), |statement, enclosing| {
            let densities: Vec<Vec<_>> = match &statement.kind {
                StatementKind::Sample(_) => vec![statement.expressions()],
                StatementKind::Target(sum) => summands(sum)
                    .into_iter()
                    .filter_map(|part| Some(as_density(part, self.functions)?.1.iter().collect()))
                    .collect(),
                _ => Vec::new(),
            };
            for operands in densities.into_iter().filter(|operands| operands[0].root(self.functions) == own) {
                needs |= self.needs(operands, own)
                    | self.needs(enclosing.iter().flat_map(|outer| outer.expressions()), None);
            }
        });
        needs
    }

    /// Whether a variable of the blocks cannot be computed yet.
    pub(super) fn is_undrawn(&self, variable: VariableId) -> bool {
        let Goal::Prior(prior_pass) = &self.goal else { return false };
        self.inlining.is_empty() && self.frame.locals.variables[variable].depends & !prior_pass.drawn != 0
    }

    pub(super) fn skips_statement(&self, statement: &Statement) -> bool {
        let Goal::Prior(prior_pass) = &self.goal else { return false };
        match &statement.kind {
            StatementKind::Declare(_) | StatementKind::Sample(_) | StatementKind::Target(_) => false,
            StatementKind::Assign(assignment) => self.is_undrawn(assignment.variable),
            _ => self.inlining.is_empty() && self.needs(statement.expressions(), None) & !prior_pass.drawn != 0,
        }
    }

    fn parameter_of(&self, variate: &Expression) -> Option<&'a Declaration> {
        let root = variate.root(self.functions).filter(|_| self.inlining.is_empty())?;
        let mut parameters = self.context.program.declarations(SectionKind::Parameters);
        parameters.find_map(|(declaration, _)| (declaration.variable == root).then_some(declaration))
    }

    pub(super) fn skips_distribution(&self, variate: &Expression) -> bool {
        let Goal::Prior(prior_pass) = &self.goal else { return false };
        match self.parameter_of(variate) {
            Some(parameter) => self.frame.locals.variables[parameter.variable].depends & prior_pass.drawing == 0,
            None => prior_pass.purpose != Purpose::Survey,
        }
    }

    pub(super) fn add_to_prior(&mut self, expression: &Expression) -> Result<()> {
        match self.goal {
            Goal::Prior(PriorPass { purpose: Purpose::Survey, .. }) => {
                self.expression(expression).and_then(|term| self.refuse_prior_term(&term))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_prior_term(&self, term: &Term) -> Result<()> {
        if term.taint.varies && !term.taint.is_likelihood && !self.is_drawing_roughly() {
            return self.refuse("this term of the prior is not a density for a parameter, so it cannot be drawn from");
        }
        Ok(())
    }

    pub(super) fn draw_from_prior(&mut self, distribution: &Distribution) -> Result<()> {
        let variate = &distribution.operands[0];
        if matches!(self.goal, Goal::Prior(PriorPass { purpose: Purpose::Survey, .. })) {
            return self.refuse_prior_term(variate);
        }
        let parameters = self.context.program.declarations(SectionKind::Parameters).map(|(declaration, _)| declaration);
        let holds_variate =
            |declaration: &&Declaration| match (self.binding(declaration.variable).source, &variate.source) {
                (Source::View(view), Source::Scalar(value)) => {
                    matches!(self.ir.op(*value), Op::Load(buffer, _) if buffer == view.buffer)
                }
                (Source::View(view), _) => variate.reads().first() == Some(&view.buffer),
                _ => false,
            };
        let Some(declaration) = parameters.into_iter().find(holds_variate) else {
            return self.refuse_prior_term(variate);
        };
        if self.is_drawing_roughly() {
            let has_generator = ["_rng", "_draw_"]
                .iter()
                .any(|suffix| self.functions.exists(&format!("{}{suffix}", distribution.name)));
            let keep = |this: &mut Self, buffer, address, value| {
                this.ir.store(buffer, address, value);
                Ok(())
            };
            return if has_generator { self.draw(distribution, &keep) } else { Ok(()) };
        }
        let (whole, bounded) = (self.binding(declaration.variable), self.with_bounds(declaration, distribution)?);
        self.draw(&bounded, &|this, buffer, address, value| {
            let old = this.ir.load(buffer, address);
            let is_first = this.ir.binary(Binary::NotEqual, old, old);
            this.require(is_first, Failure::Fatal, |this| {
                format!(
                    "{} has another prior too, and their product cannot be drawn from",
                    this.name_or(&whole, "this")
                )
            });
            this.ir.store(buffer, address, value);
            Ok(())
        })?;
        // Sorting draws that share one distribution is the same as waiting until they come in order.
        let is_ordered = matches!(declaration.form, Form::Ordered | Form::PositiveOrdered);
        let is_whole = !variate.is_scalar()
            && matches!(variate.source, Source::View(_))
            && variate.shape[..] == whole.shape[whole.ty.dimensions..];
        if is_ordered && is_whole && distribution.operands[1..].iter().all(Term::is_scalar) {
            let sorted = self.call_library("sort_asc", vec![variate.clone()])?;
            self.copied(&sorted).and_then(|sorted| self.copy(variate, &sorted))?;
        }
        Ok(())
    }

    /// A declared bound may be met by drawing again if the mass that it cuts off does not depend on other parameters.
    fn with_bounds(&mut self, declaration: &Declaration, distribution: &Distribution) -> Result<Distribution> {
        let Distribution { name, function, operands, mut limits } = distribution.clone();
        let [lower, upper] = [&declaration.lower, &declaration.upper]
            .map(|bound| bound.as_ref().map(|bound| self.expression(bound)).transpose());
        let zero = self.ir.real(0.0);
        let bounds = [lower?.or((declaration.form == Form::PositiveOrdered).then(|| self.scalar(zero))), upper?];
        let constant = |term: &Term| {
            term.is_scalar().then(|| self.ir.as_number(term.value())).flatten().map(|number| number.to_real())
        };
        let location = SYMMETRIC
            .iter()
            .find(|(known, _)| *known == name)
            .and_then(|&(_, position)| constant(operands.get(position)?));
        let is_half = matches!(&bounds, [Some(bound), None] | [None, Some(bound)] if location.is_some() && location == constant(bound));
        let is_fixed = operands[1..].iter().chain(limits.iter().flatten()).all(|term| !term.taint.varies);
        let is_univariate = self.functions.instance(function).parameters[0].is_scalar();
        let is_usable = bounds.iter().flatten().all(|bound| bound.is_scalar() && !bound.taint.varies);
        if is_univariate && is_usable && (is_fixed || is_half && limits.iter().all(Option::is_none)) {
            limits.iter_mut().zip(bounds).for_each(|(limit, bound)| *limit = limit.take().or(bound));
        }
        Ok(Distribution { name, function, operands, limits })
    }

    /// Gives what has no prior the flat one, if that is proper, and checks the constraint.
    fn complete(&mut self, declaration: &Declaration) -> Result<()> {
        let whole = self.binding(declaration.variable);
        let (lower, upper) =
            (self.bound(declaration.lower.as_ref(), &whole)?, self.bound(declaration.upper.as_ref(), &whole)?);
        let bounds = lower.zip(upper).filter(|(lower, upper)| !lower.taint.varies && !upper.taint.varies);
        let flat = match declaration.form {
            Form::Simplex | Form::CorrMatrix | Form::UnitVector => {
                Some(format!("flat_{}_draw_", declaration.form.text()))
            }
            _ => None,
        };
        let fill = |this: &mut Self, item: Term, at: &[_]| {
            let first = vec![this.int(0); item.shape.len()];
            let old = this.element(&item, &first)?;
            let is_unset = this.ir.binary(Binary::NotEqual, old, old);
            this.ir.begin_if(is_unset);
            let drawn = match (&flat, &bounds) {
                (Some(name), _) => this.call_library(name, vec![item])?,
                (_, Some((lower, upper))) => {
                    let ends = [lower, upper].map(|end| this.item(end, &at[..end.shape.len()]));
                    this.call_library("uniform_rng", ends.into_iter().collect::<Result<_>>()?)?
                }
                _ => {
                    let never = this.int(0);
                    this.require(never, Failure::Fatal, |this| {
                        format!("{} has no proper prior", this.name_or(&item, "this"))
                    });
                    item
                }
            };
            this.store_item(&whole, at, &drawn)?;
            this.ir.end();
            Ok(())
        };
        if flat.is_some() {
            self.each_element(&whole, fill)?;
        } else {
            self.each(&whole, |this, at| {
                this.item(&whole, at).and_then(|item| this.copied(&item)).and_then(|item| fill(this, item, at))
            })?;
        }
        self.validate(declaration)
    }
}
