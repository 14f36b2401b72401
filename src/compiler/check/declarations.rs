//! Checks declarations.

use super::annotations::{self, Annotated};
use super::scope::Role;
use super::typed::*;
use super::types::too_many_dimensions;
use super::{Checker, Element, Type};
use crate::compiler::syntax::tree::{self, Form, SectionKind};
use crate::interface::source::{Diagnostic, did_you_mean};

const BOUNDS: [&str; 4] = ["lower", "upper", "offset", "multiplier"];

fn is_plain(form: Form) -> bool {
    matches!(form, Form::Int | Form::Real | Form::Vector | Form::RowVector | Form::Matrix | Form::Auto)
}

impl Checker<'_> {
    fn is_top_level(&self) -> bool {
        self.nesting == 0 && self.function.is_none()
    }

    /// One for each variable that the statement declares.
    pub fn declaration(&mut self, declaration: &tree::Declaration) -> Vec<Declaration> {
        let tree::Declaration { form, form_span, .. } = *declaration;
        let declared = Element::of(form).array(declaration.dimensions.len());
        let is_parameter = self.section == SectionKind::Parameters;
        let is_continuous = self.is_top_level() && (is_parameter || self.section == SectionKind::TransformedParameters);
        if form == Form::Auto && !self.is_in_library() {
            self.error(form_span, "there is no type `auto`");
        } else if let Some(error) = too_many_dimensions(declared.dimensions, form_span) {
            self.report(error);
        } else if declared.is_integer() && is_continuous {
            let help = match is_parameter {
                true => "sum a discrete parameter out of the density, as with `log_sum_exp`",
                false => "declare it within `{ }`, or in `generated quantities`",
            };
            self.report(Diagnostic::new(form_span, "a parameter cannot be an integer").help(help.to_owned()));
        } else if !self.is_top_level() && (!is_plain(form) || !declaration.constraint.is_empty()) {
            let plain = Element::of(form).array(0);
            let error = Diagnostic::new(form_span, "a local variable cannot have a constraint");
            self.report(error.help(format!("declare it as a plain `{plain}`")));
        }
        let place = if is_parameter { Annotated::Parameter } else { Annotated::Variable };
        let annotations = annotations::valid(&declaration.annotations, place, &mut self.errors);
        let block = annotations.iter().find_map(|(_, word)| Some((*word)?.text.clone()));
        let periodic = annotations.iter().find(|(annotation, _)| annotation.name.text == "periodic");
        let sizes = self.sizes(declaration);
        let [lower, upper, offset, multiplier] = self.bounds(declaration, declared);
        if let Some((annotation, _)) = periodic.filter(|_| lower.is_none() || upper.is_none()) {
            self.report(Diagnostic::new(
                annotation.name.span,
                "`@periodic` needs a lower and an upper bound, which are to meet",
            ));
        }
        let is_periodic = periodic.is_some();
        let common = Declaration {
            variable: 0,
            version: 0,
            form,
            sizes,
            lower,
            upper,
            offset,
            multiplier,
            value: None,
            block,
            is_periodic,
        };

        let declare = |(name, value): &(tree::Name, Option<tree::Expression>)| {
            self.sources.clear();
            let value =
                value.as_ref().map(|value| self.value_of(value, declared, &format!("the value of `{}`", name.text)));
            if let Some(value) = value.as_ref().filter(|_| is_parameter || self.section == SectionKind::Data) {
                let block = self.section.text();
                let error = Diagnostic::new(value.span, format!("a variable in `{block}` cannot be given a value"));
                self.report(error.help(format!("move it to `transformed {block}`")));
            }
            let ty = value.as_ref().filter(|_| form == Form::Auto).map_or(declared, |value| value.ty);
            let variable = self.declare(name, ty, Role::Declared);
            self.feed(variable);
            if is_parameter {
                self.locals.variables[variable].depends = argument_bit(self.parameters);
                self.parameters += 1;
            }
            Declaration { variable, version: self.usages[variable].version, value, ..common.clone() }
        };
        declaration.variables.iter().map(declare).collect()
    }

    fn sizes(&mut self, declaration: &tree::Declaration) -> Vec<Expression> {
        let tree::Declaration { form, form_span, .. } = *declaration;
        let all = declaration.dimensions.iter().chain(&declaration.sizes);
        let mut sizes: Vec<_> = all.map(|size| self.size(size)).collect();
        let is_square = matches!(form, Form::CorrMatrix | Form::CovMatrix | Form::CholeskyFactorCorr)
            || form == Form::CholeskyFactorCov && declaration.sizes.len() == 1;
        let wanted = Element::of(form).rank() - usize::from(is_square);
        if declaration.sizes.len() != wanted {
            let (count, example) = [("no size", ""), ("one size", "[N]"), ("two sizes", "[M, N]")][wanted];
            let help = match wanted {
                0 => format!("for an array, write `array[N] {} name`", form.text()),
                _ => format!("write `{}{example} name`", form.text()),
            };
            self.report(Diagnostic::new(form_span, format!("`{}` takes {count}", form.text())).help(help));
        } else if is_square {
            sizes.extend(sizes.last().cloned());
        }
        sizes
    }

    fn size(&mut self, size: &tree::Expression) -> Expression {
        self.sources.clear();
        let size = self.value_of(size, Type::INT, "a size");
        let is_late = |&&source: &&VariableId| self.usages[source].section > SectionKind::TransformedData;
        if self.is_top_level()
            && let Some(&late) = self.sources.iter().find(is_late)
        {
            let message = format!("this size depends on `{}`, which is not data", self.locals.variables[late].name);
            let help = "a saved variable's size is fixed: compute it in `transformed data`";
            self.report(Diagnostic::new(size.span, message).help(help.to_owned()));
        }
        size
    }

    /// In the order of `BOUNDS`.
    fn bounds(&mut self, declaration: &tree::Declaration, declared: Type) -> [Option<Expression>; 4] {
        let mut bounds = [None, None, None, None];
        for (name, bound) in &declaration.constraint {
            let bound = self.value(bound);
            let scalar = if declared.is_integer() { Type::INT } else { Type::REAL };
            if !bound.ty.fits(declared) && !bound.ty.fits(declared.element.array(0)) {
                let wanted = if bound.ty.is_scalar() { scalar } else { declared };
                self.expect(&bound, wanted, &format!("`{}`", name.text));
            }
            let Some(position) = BOUNDS.iter().position(|&known| known == name.text) else {
                let help =
                    did_you_mean(&name.text, BOUNDS).unwrap_or(format!("the constraints are {}", BOUNDS.join(", ")));
                self.report(Diagnostic::new(name.span, format!("there is no constraint `{}`", name.text)).help(help));
                continue;
            };
            if !is_plain(declaration.form) || position >= 2 && declared.is_integer() {
                self.error(name.span, format!("`{}` cannot have `{}`", declaration.form.text(), name.text));
            } else if bounds[position].replace(bound).is_some() {
                self.error(name.span, format!("`{}` is given twice", name.text));
            } else if bounds.chunks(2).all(|pair| pair.iter().any(Option::is_some)) {
                self.error(name.span, "a variable has either bounds, or an offset and a multiplier");
            }
        }
        bounds
    }
}
