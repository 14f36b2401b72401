//! Resolves calls, and explains those that match nothing.

use std::sync::Arc;

use super::functions::{Definition, Mismatch};
use super::suffixes::has_variate;
use super::typed::*;
use super::{Checker, Pattern, Type, higher_order};
use crate::compiler::syntax::removed;
use crate::compiler::syntax::tree::{self, Name, SectionKind};
use crate::interface::source::{Diagnostic, Span, did_you_mean};

/// Functions that Stan has removed, with what to write instead.
const REMOVED: &[(&str, &str)] = &[
    ("increment_log_prob", "target += ...;"),
    ("get_lp", "target()"),
    ("if_else", "condition ? a : b"),
    ("cov_exp_quad", "gp_exp_quad_cov"),
    ("multiply_log", "lmultiply"),
    ("binomial_coefficient_log", "lchoose"),
];

/// Stan's functions that need something that is left out, by the starts of their names.
const LEFT_OUT: &[(&str, &[&str])] = &[
    ("differential-algebraic equations", &["dae"]),
    ("embedded Laplace approximations", &["laplace_marginal", "laplace_latent"]),
    ("tuples", &["eigendecompose", "qr", "svd", "csr_extract", "generate_laplace_options"]),
    (
        "complex numbers",
        &[
            "to_complex",
            "get_real",
            "get_imag",
            "complex_schur",
            "fft",
            "inv_fft",
            "polar",
            "conj",
            "eigenvalues",
            "eigenvectors",
        ],
    ),
];

pub fn list(items: impl Iterator<Item = impl ToString>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn signatures(definitions: &[Arc<Definition>]) -> String {
    let describe = |definition: &Arc<Definition>| {
        let parameters = definition.accepted().zip(&definition.parameters);
        let parameters = list(parameters.map(|(pattern, (name, _))| format!("{pattern} {}", name.text)));
        let note = if definition.traits.is_elementwise { ", or the same on containers of one shape" } else { "" };
        format!("{}({parameters}){note}", definition.name.text)
    };
    definitions.iter().take(12).map(describe).collect::<Vec<_>>().join("\n")
}

impl Checker<'_> {
    pub fn call(&mut self, name: &Name, arguments: &[tree::Expression], has_bar: bool, span: Span) -> Expression {
        let (text, for_user) = (name.text.as_str(), !self.is_in_library());
        let is_own = for_user && self.functions.is_own(text);
        if !is_own
            && let Some(call) =
                self.primitive(name, arguments, span).or_else(|| self.higher_order(name, arguments, span))
        {
            return call;
        }
        let arguments = self.values(arguments);
        if is_own && let Some(builtin) = Builtin::from_text(text).filter(|_| !text.ends_with('_')) {
            let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
            if self.functions.resolve(text, &types, true).is_err() {
                return self.builtin(builtin, arguments, span);
            }
        }
        let Some(callee) = self.resolve(name, &arguments) else { return Expression::unknown(span) };
        if for_user && has_bar && !has_variate(text) {
            self.error(span, format!("`{text}` is not a density or a cdf, so write `,` in place of `|`"));
        } else if for_user && !has_bar && has_variate(text) && arguments.len() > 1 {
            let error = Diagnostic::new(span, format!("`{text}` takes `|` after its first argument"));
            self.report(error.help(format!("write `{text}(y | ...)`")));
        }
        self.check_context(name, callee);
        Expression { kind: Kind::Call(callee, arguments), ty: callee.returns, span }
    }

    /// A call that the user did not spell, and whose name the user's functions do not hide.
    pub fn library_call(&mut self, name: &str, arguments: Vec<Expression>, span: Span) -> Expression {
        match self.resolve_as(&Name { text: name.into(), span }, &arguments, false) {
            Some(callee) => Expression { kind: Kind::Call(callee, arguments), ty: callee.returns, span },
            None => Expression::unknown(span),
        }
    }

    pub fn resolve(&mut self, name: &Name, arguments: &[Expression]) -> Option<Callee> {
        self.resolve_as(name, arguments, !self.is_in_library())
    }

    fn resolve_as(&mut self, name: &Name, arguments: &[Expression], for_user: bool) -> Option<Callee> {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        let is_known = !types.iter().any(|ty| ty.is_unknown());
        let error = match self.functions.resolve(&name.text, if is_known { &types } else { &[] }, for_user) {
            Err(Mismatch::NoFit(definitions)) if definitions.is_empty() => self.no_such_function(name),
            _ if !is_known => return None,
            Ok(callee) => return Some(callee),
            Err(Mismatch::NoFit(definitions)) => no_fit(name, arguments, &definitions),
            Err(Mismatch::Ambiguous(definitions)) => {
                let message = format!("several versions of `{}` fit ({}) equally well", name.text, list(types.iter()));
                Diagnostic::new(name.span, message).help(signatures(&definitions))
            }
            Err(Mismatch::Broken(errors)) => {
                self.errors.extend(errors);
                return None;
            }
        };
        self.report(error);
        None
    }

    fn no_such_function(&self, Name { text, span }: &Name) -> Diagnostic {
        let renamed = [("_ccdf_log", "_lccdf"), ("_cdf_log", "_lcdf"), ("_log", "_lpdf"), ("_log", "_lpmf")]
            .into_iter()
            .filter_map(|(old, new)| Some(format!("{}{new}", text.strip_suffix(old)?)))
            .find(|current| self.functions.exists(current))
            .map(|current| format!("{current}(y | ...)"));
        if let Some(current) = REMOVED.iter().find(|(old, _)| old == text).map(|&(_, new)| new.to_owned()).or(renamed) {
            return removed(*span, &format!("`{text}`"), &current);
        }
        let starts =
            |start: &&str| text.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '2']));
        let builtins = Builtin::SPELLINGS.iter().copied().filter(|name| !name.ends_with('_'));
        let mut names = self.functions.names().chain(builtins).chain(higher_order::names().map(|name| name as &str));
        let guess = self.wants_advice().then(|| did_you_mean(text, &mut names)).flatten();
        if let Some((feature, _)) = LEFT_OUT.iter().find(|(_, names)| names.iter().any(starts)) {
            return Diagnostic::new(*span, format!("`{text}` needs {feature}, which are not supported")).help(guess);
        }
        let density = ["_lpdf", "_lpmf"].map(|suffix| format!("{text}{suffix}"));
        let density = density.iter().find(|name| self.functions.exists(name));
        let help = density.map(|name| format!("write `y ~ {text}(...)` or `{name}(y | ...)`")).or(guess);
        Diagnostic::new(*span, format!("there is no function `{text}`")).help(help)
    }

    pub fn may_draw(&self) -> bool {
        matches!(self.section, SectionKind::TransformedData | SectionKind::GeneratedQuantities)
            || self.function_ends_with("_rng")
            || self.function.as_ref().is_some_and(|function| function.traits().is_estimate)
    }

    pub fn may_add_to_target(&self) -> bool {
        self.section == SectionKind::Model || self.function_ends_with("_lp")
    }

    pub fn may_add_to_jacobian(&self) -> bool {
        self.section == SectionKind::TransformedParameters
            || self.function_ends_with("_jacobian")
            || self.is_in_library()
    }

    /// Functions with side effects may be called only where those make sense.
    pub fn check_context(&mut self, Name { text, span }: &Name, callee: Callee) {
        let is_jacobian = text.ends_with("_jacobian") && self.functions.instance(callee.function).is_in_library();
        let in_transform = self.section == SectionKind::TransformedParameters;
        let places = match () {
            () if self.is_in_library() => return,
            () if text.ends_with("_rng") && !self.may_draw() => {
                "`transformed data`, `generated quantities`, and functions whose names end in `_rng`"
            }
            () if text.ends_with("_lp") && !self.may_add_to_target() && !in_transform => {
                "`model`, `transformed parameters`, and functions whose names end in `_lp`"
            }
            () if is_jacobian && !self.may_add_to_jacobian() => {
                "`transformed parameters`, and functions whose names end in `_jacobian`"
            }
            () => return,
        };
        self.report(
            Diagnostic::new(*span, format!("`{text}` cannot be called here"))
                .help(format!("it is allowed in {places}")),
        );
    }
}

fn no_fit(name: &Name, arguments: &[Expression], definitions: &[Arc<Definition>]) -> Diagnostic {
    let alike: Vec<_> = definitions.iter().filter(|one| one.parameters.len() == arguments.len()).collect();
    let culprit = |definition: &Arc<Definition>| {
        let mut pairs = definition.accepted().zip(&definition.parameters).zip(arguments);
        let ((pattern, (parameter, _)), found) =
            pairs.find(|((pattern, _), found)| pattern.distance(found.ty).is_none())?;
        let wanted = match pattern {
            Pattern::Ints => "`int` or `array[] int`".to_owned(),
            Pattern::Reals => "a number, a vector or a one-dimensional array".to_owned(),
            Pattern::Sequence => "a vector or a one-dimensional array".to_owned(),
            Pattern::Vectors => "a vector or an array of vectors".to_owned(),
            Pattern::Dense => "a vector or a matrix".to_owned(),
            _ => format!("`{pattern}`"),
        };
        let (parameter, name) = (&parameter.text, &name.text);
        Some(Diagnostic::new(
            found.span,
            format!("the argument `{parameter}` of `{name}` must be {wanted}, but this is `{}`", found.ty),
        ))
    };
    let precise = if let [only] = alike[..] { culprit(only).filter(|_| !only.traits.is_elementwise) } else { None };
    let types = arguments.iter().map(|argument| argument.ty);
    precise
        .unwrap_or_else(|| Diagnostic::new(name.span, format!("`{}` does not take ({})", name.text, list(types))))
        .help(signatures(definitions))
}

/// An argument of the given type, for resolving a call that the compiler will make.
pub fn stand_in(ty: Type, span: Span) -> Expression {
    Expression { ty, ..Expression::unknown(span) }
}
