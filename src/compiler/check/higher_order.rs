//! Calls that take a function: solvers, `reduce_sum` and `map_rect`.

use super::calls::{list, stand_in};
use super::typed::*;
use super::{Checker, Element, Pattern, Type, has_effects};
use crate::compiler::syntax::tree::{self, ExpressionKind, Name};
use crate::interface::source::{Diagnostic, Span};
use crate::math::solvers::Solver;

/// How one of Stan's solver functions lays out its arguments.
struct Layout {
    names: &'static [(&'static str, Solver)],
    style: Style,
    defaults: Controls,
}

#[derive(Clone, Copy)]
struct Controls {
    relative: f64,
    absolute: f64,
    steps: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// The controls, in a `_tol` form, then any arguments for the system.
    Variadic,
    /// `theta`, `x_r` and `x_i`, then perhaps the controls.
    Packed,
}

const LAYOUTS: &[Layout] = &[
    Layout {
        names: &[("ode_rk45", Solver::Explicit), ("ode_ckrk", Solver::Explicit), ("dde_rk45", Solver::Delay)],
        style: Style::Variadic,
        defaults: EXPLICIT_DEFAULTS,
    },
    Layout {
        names: &[("ode_bdf", Solver::Stiff), ("ode_adams", Solver::Stiff), (ADJOINT, Solver::Stiff)],
        style: Style::Variadic,
        defaults: STIFF_DEFAULTS,
    },
    Layout {
        names: &[("solve_newton", Solver::Root), ("solve_powell", Solver::Root)],
        style: Style::Variadic,
        defaults: ROOT_DEFAULTS,
    },
    Layout {
        names: &[("integrate_ode_rk45", Solver::Explicit), ("integrate_ode", Solver::Explicit)],
        style: Style::Packed,
        defaults: EXPLICIT_DEFAULTS,
    },
    Layout {
        names: &[("integrate_ode_bdf", Solver::Stiff), ("integrate_ode_adams", Solver::Stiff)],
        style: Style::Packed,
        defaults: STIFF_DEFAULTS,
    },
    Layout {
        names: &[("algebra_solver", Solver::Root), ("algebra_solver_newton", Solver::Root)],
        style: Style::Packed,
        defaults: ROOT_DEFAULTS,
    },
    Layout { names: &[("integrate_1d", Solver::Integral)], style: Style::Packed, defaults: INTEGRAL_DEFAULTS },
    Layout {
        names: &[
            ("integrate_1d_gauss_kronrod", Solver::Integral),
            ("integrate_1d_double_exponential", Solver::Integral),
        ],
        style: Style::Variadic,
        defaults: INTEGRAL_DEFAULTS,
    },
];

const EXPLICIT_DEFAULTS: Controls = Controls { relative: 1e-6, absolute: 1e-6, steps: 1_000_000 };
const STIFF_DEFAULTS: Controls = Controls { relative: 1e-10, absolute: 1e-10, steps: 100_000_000 };
const ROOT_DEFAULTS: Controls = Controls { relative: 1e-10, absolute: 1e-6, steps: 1000 };
/// The tolerance is the square root of the machine's precision.
const INTEGRAL_DEFAULTS: Controls = Controls { relative: 1.0 / (1 << 26) as f64, absolute: 0.0, steps: 1_000_000 };
const ADJOINT: &str = "ode_adjoint_tol_ctl";

pub fn names() -> impl Iterator<Item = &'static str> {
    LAYOUTS.iter().flat_map(|layout| layout.names).map(|&(name, _)| name).chain(["reduce_sum", "map_rect"])
}

/// The solver's own inputs, what it passes to the system, what that returns, and what the call returns.
struct Contract {
    inputs: Vec<(&'static str, Type)>,
    passes: Vec<Type>,
    expects: Type,
    returns: Type,
}

impl Contract {
    fn new(solver: Solver, style: Style) -> Self {
        let state = if style == Style::Packed { Type::REALS } else { Type::VECTOR };
        let mut inputs = vec![("initial state", state), ("initial time", Type::REAL), ("times", Type::REALS)];
        let mut passes = vec![Type::REAL, state];
        match solver {
            Solver::Integral => {
                let inputs = vec![("lower limit", Type::REAL), ("upper limit", Type::REAL)];
                return Self { inputs, passes: vec![Type::REAL; 2], expects: Type::REAL, returns: Type::REAL };
            }
            Solver::Root => {
                let (inputs, passes) = (vec![("guess", Type::VECTOR)], vec![Type::VECTOR]);
                return Self { inputs, passes, expects: Type::VECTOR, returns: Type::VECTOR };
            }
            Solver::Delay => {
                inputs.push(("delays", Type::REALS));
                passes.push(state.array());
            }
            _ => {}
        }
        Self { inputs, passes, expects: state, returns: state.array() }
    }
}

impl Checker<'_> {
    pub fn higher_order(&mut self, name: &Name, arguments: &[tree::Expression], span: Span) -> Option<Expression> {
        let text = name.text.as_str();
        let stem = text.strip_suffix("_tol");
        let solver = LAYOUTS.iter().find_map(|layout| {
            let wanted = stem.filter(|_| layout.style == Style::Variadic).unwrap_or(text);
            layout.names.iter().find(|(name, _)| *name == wanted).map(|&(_, solver)| (layout, solver))
        });
        if solver.is_none() && !matches!(text, "reduce_sum" | "reduce_sum_static" | "map_rect") {
            return None;
        }
        let Some((tree::Expression { kind: ExpressionKind::Name(function), span: at }, rest)) = arguments.split_first()
        else {
            return Some(self.error(span, format!("the first argument of `{text}` must be the name of a function")));
        };
        let (function, arguments) = (Name { text: function.clone(), span: *at }, self.values(rest));
        let call = match solver {
            Some((layout, solver)) => self.solve(name, layout, solver, &function, arguments),
            None if text == "map_rect" => self.map_rect(name, &function, arguments),
            None => self.reduce_sum(name, &function, arguments),
        };
        Some(call.map_or(Expression::unknown(span), |(kind, ty)| Expression { kind, ty, span }))
    }

    /// Takes the first arguments, which must be as `wanted`.
    fn take(
        &mut self,
        name: &Name,
        arguments: &mut Vec<Expression>,
        wanted: &[(&str, Type)],
    ) -> Option<Vec<Expression>> {
        if let Some((what, _)) = wanted.get(arguments.len()) {
            self.error(name.span, format!("`{}` needs more arguments, starting with the {what}", name.text));
            return None;
        }
        let taken: Vec<_> = arguments.drain(..wanted.len()).collect();
        for (argument, &(what, ty)) in taken.iter().zip(wanted) {
            if ty != Type::REALS || argument.ty.rank() != 1 {
                self.expect(argument, ty, &format!("the {what} of `{}`", name.text));
            }
        }
        Some(taken)
    }

    /// Resolves a function that `name` will call.
    fn callback(&mut self, name: &Name, function: &Name, arguments: &[Expression], returns: Type) -> Option<Callee> {
        let errors = self.errors.len();
        let callee = self.resolve(function, arguments);
        if callee.is_some_and(|callee| !callee.returns.fits(returns) || callee.spread != Spread::None) {
            self.error(function.span, format!("`{}` must return `{returns}`", function.text));
        } else if has_effects(&function.text) {
            self.error(function.span, format!("`{}` cannot be passed, because it has side effects", function.text));
        }
        if let Some(error) = self.errors.get_mut(errors).filter(|_| self.functions.exists(&function.text)) {
            let types = list(arguments.iter().map(|argument| argument.ty));
            let help = format!("here `{}` calls `{returns} {}({types})`", name.text, function.text);
            *error = Diagnostic { span: function.span, ..error.clone().help(help) };
        }
        callee
    }

    fn solve(
        &mut self,
        name: &Name,
        layout: &Layout,
        solver: Solver,
        function: &Name,
        mut arguments: Vec<Expression>,
    ) -> Option<(Kind, Type)> {
        let (span, contract) = (name.span, Contract::new(solver, layout.style));
        let inputs = self.take(name, &mut arguments, &contract.inputs)?;
        let Controls { relative, absolute, steps } = layout.defaults;
        let mut controls =
            [Expression::real(relative, span), Expression::real(absolute, span), Expression::int(steps, span)];
        let wanted =
            [("relative tolerance", Type::REAL), ("absolute tolerance", Type::REAL), ("most steps", Type::REAL)];
        let given = if layout.style == Style::Packed {
            let theta = if solver == Solver::Root { Type::VECTOR } else { Type::REALS };
            let packed = [("parameters", theta), ("real data", Type::REALS), ("integer data", Type::INTS)];
            let packed = self.take(name, &mut arguments, &packed)?;
            let count = if solver == Solver::Integral { 1 } else { 3 } * usize::from(!arguments.is_empty());
            let given = self.take(name, &mut arguments, &wanted[..count])?;
            if let Some(extra) = std::mem::replace(&mut arguments, packed).first() {
                self.error(extra.span, format!("`{}` takes no more arguments", name.text));
            }
            given
        } else if name.text == ADJOINT {
            self.adjoint_controls(name, &mut arguments)?
        } else {
            self.take(name, &mut arguments, &wanted[..3 * usize::from(name.text.ends_with("_tol"))])?
        };
        // A root's first control is a step size in some of Stan's solvers, and is too loose as a tolerance.
        let skipped = usize::from(solver == Solver::Root);
        controls.iter_mut().zip(given).skip(skipped).for_each(|(control, given)| *control = given);

        let passed: Vec<_> = contract.passes.iter().map(|&ty| stand_in(ty, span)).chain(arguments.clone()).collect();
        let system = self.callback(name, function, &passed, contract.expects)?.function;
        Some((Kind::Solve(Box::new(Solve { solver, system, inputs, controls, arguments })), contract.returns))
    }

    /// Sensitivities are always solved forward, so only the forward solver's controls matter.
    fn adjoint_controls(&mut self, name: &Name, arguments: &mut Vec<Expression>) -> Option<Vec<Expression>> {
        let (scalar, vector) = (("tolerances", Type::REAL), ("tolerances", Type::VECTOR));
        let wanted =
            [[scalar, vector, scalar, vector, scalar, scalar].as_slice(), &[("settings", Type::INT); 5]].concat();
        let given = self.take(name, arguments, &wanted)?;
        let absolute = self.library_call("min", vec![given[1].clone()], name.span);
        Some(vec![given[0].clone(), absolute, given[6].clone()])
    }

    /// Runs as one slice.
    fn reduce_sum(&mut self, name: &Name, function: &Name, mut arguments: Vec<Expression>) -> Option<(Kind, Type)> {
        let span = name.span;
        let sliced = self.take(name, &mut arguments, &[("array", Type::UNKNOWN), ("grain size", Type::INT)])?.remove(0);
        if Pattern::Any(1).distance(sliced.ty).is_none() && !sliced.ty.is_unknown() {
            self.error(sliced.span, format!("`{}` slices an array, but this is `{}`", name.text, sliced.ty));
        }
        let size = self.builtin(Builtin::Size, vec![sliced.clone()], span);
        arguments.splice(..0, [sliced, Expression::int(1, span), size.clone()]);
        let callee = self.callback(name, function, &arguments, Type::REAL)?;
        let call = Expression { kind: Kind::Call(callee, arguments), ty: callee.returns, span };
        Some((Kind::Choice(Box::new([size, call, Expression::real(0.0, span)])), Type::REAL))
    }

    fn map_rect(&mut self, name: &Name, function: &Name, mut arguments: Vec<Expression>) -> Option<(Kind, Type)> {
        let wanted = [
            ("shared parameters", Type::VECTOR),
            ("jobs' parameters", Type::VECTOR.array()),
            ("real data", Element::Real.array(2)),
            ("integer data", Element::Int.array(2)),
        ];
        let taken = self.take(name, &mut arguments, &wanted)?;
        if let Some(extra) = arguments.first() {
            self.error(extra.span, "`map_rect` takes no more arguments");
        }
        let passed = [Type::VECTOR, Type::VECTOR, Type::REALS, Type::INTS].map(|ty| stand_in(ty, name.span));
        Some((Kind::MapRect(self.callback(name, function, &passed, Type::VECTOR)?.function, taken), Type::VECTOR))
    }
}
