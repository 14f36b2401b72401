//! Finds the statistics of the data that a fit's parameters rest on, such as the mean in `x - mean(x)`.
//!
//! Predictions for new rows need these as they were in the fit. Lowering computes them from the fitted data.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::check::typed::*;
use crate::compiler::check::{Functions, Type, walk};
use crate::compiler::lower::{Context, observed};
use crate::compiler::syntax::tree::SectionKind;
use crate::interface::source::{Diagnostic, Span};

/// These mean the same for any number of rows.
const STATISTICS: &[&str] = &["mean", "sd", "variance", "min", "max", "quantile"];
/// These pool the rows too, but their fitted values would not suit new rows.
const POOLINGS: &[&str] =
    &["sum", "norm1", "norm2", "dot_self", "columns_dot_self", "rank", "qr_Q", "qr_thin_Q", "svd_U"];
const SLICINGS: &[&str] = &["row", "segment", "head", "tail", "block", "sub_col", "sub_row"];

type Variables = FxHashSet<VariableId>;

/// The calls to compute from the fitted data, now that the `changed` data differ from those.
pub fn statistics(
    context: &Context,
    functions: &mut Functions,
    changed: Variables,
) -> Result<Vec<Span>, Vec<Diagnostic>> {
    let program = &*context.program;
    let observed: Variables = observed(program, functions).iter().map(|observed| observed.variable).collect();
    let steps = SectionKind::ALL.map(|kind| steps(program.section(kind)));
    let all = || steps.iter().flatten();
    let scope = Scope::new(&program.locals, all(), changed, u64::MAX, &observed, functions);
    let fitted = SectionKind::Parameters as usize..=SectionKind::Model as usize;
    let read_by_fit = steps[fitted.clone()].iter().flatten().flat_map(Step::sources).collect();
    let read_by_fit = spread(read_by_fit, flows(all()).map(|(source, target)| (target, source)));
    // These must follow the new data: what is observed, and sizes other than the parameters'.
    let mut following: Variables = all().flat_map(Step::extents).chain(observed).collect();
    for size in steps[SectionKind::Parameters as usize].iter().flat_map(Step::extents) {
        following.remove(&size);
    }
    let settled = last_assignments(program, &steps[SectionKind::TransformedData as usize]);
    let (mut held, mut others) = (Vec::new(), Vec::new());
    let sections = steps.iter().enumerate().skip(SectionKind::TransformedData as usize);
    for (section, step) in sections.flat_map(|(section, steps)| steps.iter().map(move |step| (section, step))) {
        let target = step.target();
        let is_fitted = fitted.contains(&section) || target.is_some_and(|target| read_by_fit.contains(&target));
        if target.is_some_and(|target| following.contains(&target) && program.locals.variables[target].ty.rank() == 0) {
            continue;
        }
        if is_fitted && section == SectionKind::TransformedData as usize && scope.accumulates(step) {
            return Err(refusal(program, target, step.statement.span));
        }
        for (call, is_statistic) in scope.poolings(step, functions, &mut FxHashSet::default()) {
            let is_known = |variable: &VariableId| match settled.get(variable) {
                Some(&end) => end <= call.span.start,
                None => scope.counters.contains(variable) || !scope.changed.contains(variable),
            };
            match (is_statistic && call.variables().iter().all(is_known), is_fitted) {
                (true, true) => held.push(call.span),
                (true, false) => others.push(call.span),
                (false, true) => return Err(refusal(program, target, call.span)),
                (false, false) => {}
            }
        }
    }
    // Generated quantities repeat a statistic to undo a standardisation. Any other of theirs is about the new rows.
    let texts: FxHashSet<_> = held.iter().map(|&span| context.sources.excerpt(span)).collect();
    held.extend(others.into_iter().filter(|&span| texts.contains(context.sources.excerpt(span))));
    Ok(held)
}

/// For each variable of the data and transformed data, the end of the last outermost statement that sets it.
fn last_assignments(program: &Program, transformed_data: &[Step]) -> FxHashMap<VariableId, u32> {
    let mut settled: FxHashMap<_, _> = [SectionKind::Data, SectionKind::TransformedData]
        .into_iter()
        .flat_map(|kind| program.declarations(kind).map(|(declaration, _)| (declaration.variable, 0)))
        .collect();
    for step in transformed_data {
        if let Some(end) = step.target().and_then(|target| settled.get_mut(&target)) {
            *end = step.enclosing.first().unwrap_or(&step.statement).span.end;
        }
    }
    settled
}

fn refusal(program: &Program, target: Option<VariableId>, span: Span) -> Vec<Diagnostic> {
    let what = target.map_or("this".into(), |target| format!("`{}`", program.locals.variables[target].name));
    let message =
        format!("{what} depends on all the rows together, so on new data it would not mean what it did in the fit");
    let help = "pass it as data, or call `mean`, `sd` and the like on the data, outside any function, and fit again";
    vec![Diagnostic::new(span, message).help(help.to_owned())]
}

struct Step<'a> {
    statement: &'a Statement,
    enclosing: Vec<&'a Statement>,
}

fn steps(statements: &[Statement]) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    walk(statements, |statement, enclosing| steps.push(Step { statement, enclosing: enclosing.to_vec() }));
    steps
}

impl Step<'_> {
    fn target(&self) -> Option<VariableId> {
        match &self.statement.kind {
            StatementKind::Declare(declaration) => Some(declaration.variable),
            StatementKind::Assign(assignment) => Some(assignment.variable),
            StatementKind::For { variable, .. } => Some(*variable),
            _ => None,
        }
    }

    /// What it reads, and what decides whether it runs.
    fn sources(&self) -> Vec<VariableId> {
        let statements = self.enclosing.iter().chain([&self.statement]);
        statements.flat_map(|statement| statement.expressions()).flat_map(Expression::variables).collect()
    }

    /// What it reads for a size or the end of a loop.
    fn extents(&self) -> Vec<VariableId> {
        match &self.statement.kind {
            StatementKind::Declare(declaration) => declaration.sizes.iter().flat_map(Expression::variables).collect(),
            StatementKind::For { last: Some(last), .. } => last.variables(),
            _ => Vec::new(),
        }
    }
}

/// Each variable, with one that it feeds.
fn flows<'a>(steps: impl Iterator<Item = &'a Step<'a>>) -> impl Iterator<Item = (VariableId, VariableId)> {
    let assignments = steps.filter_map(|step| Some((step.sources(), step.target()?)));
    assignments.flat_map(|(sources, target)| sources.into_iter().map(move |source| (source, target)))
}

/// Adds all that the `edges` lead to.
fn spread(mut reached: Variables, edges: impl Iterator<Item = (VariableId, VariableId)>) -> Variables {
    let mut next: FxHashMap<_, Vec<_>> = FxHashMap::default();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let mut pending: Vec<_> = reached.iter().copied().collect();
    while let Some(from) = pending.pop() {
        pending.extend(next.remove(&from).into_iter().flatten().filter(|&to| reached.insert(to)));
    }
    reached
}

/// The variables of the blocks, or of one function.
struct Scope<'a> {
    locals: &'a Locals,
    changed: Variables,
    /// The bits of `Variable::depends` that mean a dependence on parameters.
    varying: u64,
    counters: Variables,
    declarations: FxHashMap<VariableId, &'a Declaration>,
    /// The sizes that count the observations.
    row_counts: Variables,
    /// Variables that are made anew for each row, or part, of a container.
    pieces: Variables,
}

impl<'a> Scope<'a> {
    fn new(
        locals: &'a Locals,
        steps: impl Iterator<Item = &'a Step<'a>> + Clone,
        changed: Variables,
        varying: u64,
        observed: &Variables,
        functions: &Functions,
    ) -> Self {
        let changed = spread(changed, flows(steps.clone()));
        let (counters, declarations, row_counts, pieces) = Default::default();
        let mut scope = Self { locals, changed, varying, counters, declarations, row_counts, pieces };
        for step in steps {
            match &step.statement.kind {
                StatementKind::For { variable, .. } => {
                    scope.counters.insert(*variable);
                    scope.pieces.insert(*variable);
                }
                StatementKind::Declare(declaration) => {
                    scope.declarations.insert(declaration.variable, declaration);
                    if observed.contains(&declaration.variable) {
                        scope.row_counts.extend(declaration.sizes.iter().take(1).flat_map(Expression::variables));
                    }
                    let is_in_loop = step
                        .enclosing
                        .iter()
                        .any(|outer| matches!(outer.kind, StatementKind::For { .. } | StatementKind::While { .. }));
                    let has_rows = declaration.sizes.iter().any(|size| scope.counts_rows(size))
                        || declaration.value.as_ref().is_some_and(|value| scope.spans_rows(value, functions));
                    if is_in_loop && !has_rows {
                        scope.pieces.insert(declaration.variable);
                    }
                }
                _ => {}
            }
        }
        scope
    }

    fn is_data(&self, expression: &Expression) -> bool {
        expression.variables().iter().all(|&variable| self.locals.variables[variable].depends & self.varying == 0)
    }

    fn counts_rows(&self, size: &Expression) -> bool {
        size.variables().iter().any(|variable| self.row_counts.contains(variable))
    }

    fn sizes(&self, variable: VariableId) -> &[Expression] {
        self.declarations.get(&variable).map_or(&[], |declaration| &declaration.sizes)
    }

    /// Whether it holds something of every new row, as `X[:, k]` does and `X[n]` does not.
    fn spans_rows(&self, expression: &Expression, functions: &Functions) -> bool {
        let moves = |part: &Expression| part.variables().iter().any(|variable| self.pieces.contains(variable));
        let is_whole = |index: &Index| match index {
            Index::At(positions) => index.keeps_axis() && !moves(positions),
            Index::Range(first, last) => !first.iter().chain(last).any(moves),
        };
        let mut spans = false;
        expression.visit(&mut |part| match &part.kind {
            _ if part.ty.rank() == 0 => false,
            Kind::Variable(variable) => {
                spans |= self.changed.contains(variable) && !self.pieces.contains(variable);
                false
            }
            Kind::Index(container, indices) => {
                let sizes = if let Kind::Variable(variable) = container.kind { self.sizes(variable) } else { &[] };
                let mut row_axes = (0..sizes.len()).filter(|&axis| self.counts_rows(&sizes[axis]));
                indices.get(row_axes.next().unwrap_or(0)).is_none_or(is_whole)
            }
            Kind::Call(callee, arguments) if SLICINGS.contains(&functions.instance(callee.function).name()) => {
                !arguments.iter().skip(1).any(moves)
            }
            _ => true,
        });
        spans
    }

    /// Whether it adds up the rows by hand, as `total += x[n]` does.
    fn accumulates(&self, step: &Step) -> bool {
        let StatementKind::Assign(assignment) = &step.statement.kind else { return false };
        let (target, read) = (assignment.variable, step.sources());
        let is_over_rows = |outer: &&Statement| matches!(&outer.kind, StatementKind::For { last: Some(last), .. } if self.counts_rows(last));
        (assignment.operator.is_some() || read.contains(&target))
            && read.iter().any(|variable| *variable != target && self.changed.contains(variable))
            && step.enclosing.iter().any(is_over_rows)
            && !self.locals.variables[target].ty.is_integer()
            && !self.pieces.contains(&target)
            && !self.sizes(target).iter().any(|size| self.counts_rows(size))
    }

    /// The outermost calls that pool the new rows, and whether each is a statistic.
    fn poolings<'s>(
        &self,
        step: &Step<'s>,
        functions: &mut Functions,
        entered: &mut FxHashSet<FunctionId>,
    ) -> Vec<(&'s Expression, bool)> {
        let mut found = Vec::new();
        let target = step.target().map(|target| &self.locals.variables[target]);
        let real = target.filter(|target| target.ty == Type::REAL);
        // In a term of the density, a total over the rows is meant as one.
        let is_term = matches!(step.statement.kind, StatementKind::Target(_) | StatementKind::Return(_))
            || real.is_some_and(|real| real.depends & self.varying != 0);
        let mut visit = |call: &'s Expression| {
            let Kind::Call(callee, arguments) = &call.kind else { return true };
            let with_rows = self.with_rows(arguments, functions);
            let function = functions.instance(callee.function);
            let (name, is_in_library) = (function.name(), function.is_in_library());
            let is_statistic = is_in_library && STATISTICS.contains(&name) && self.is_data(call);
            let pools = match name {
                _ if with_rows.is_empty() => false,
                _ if !is_in_library => self.pools_inside(callee.function, arguments, with_rows, functions, entered),
                "sum" => !is_term && (real.is_some() || !call.ty.is_integer()),
                _ => is_statistic || POOLINGS.contains(&name),
            };
            found.extend(pools.then_some((call, is_statistic)));
            !pools
        };
        step.statement.expressions().into_iter().for_each(|expression| expression.visit(&mut visit));
        if let StatementKind::Sample(sample) = &step.statement.kind
            && let Law::Density(callee) = sample.law
            && !functions.instance(callee.function).is_in_library()
        {
            // The variate is what is predicted, so a density may pool that.
            let mut with_rows = self.with_rows(&sample.operands, functions);
            with_rows.remove(&0);
            let pools = self.pools_inside(callee.function, &sample.operands, with_rows, functions, entered);
            found.extend(pools.then_some((&sample.operands[0], false)));
        }
        found
    }

    /// The positions of the arguments that are data of every new row.
    fn with_rows(&self, arguments: &[Expression], functions: &Functions) -> Variables {
        (0..arguments.len())
            .filter(|&at| self.is_data(&arguments[at]) && self.spans_rows(&arguments[at], functions))
            .collect()
    }

    /// Whether one of the user's functions pools its arguments `with_rows`. Each is `entered` only once.
    fn pools_inside(
        &self,
        function: FunctionId,
        arguments: &[Expression],
        with_rows: Variables,
        functions: &mut Functions,
        entered: &mut FxHashSet<FunctionId>,
    ) -> bool {
        let (true, Ok(body)) = (entered.insert(function), functions.body(function)) else { return false };
        let varying = (0..arguments.len()).filter(|&at| !self.is_data(&arguments[at])).map(argument_bit);
        let varying = varying.fold(ON_PARAMETERS, |bits, bit| bits | bit);
        let steps = steps(&body.statements);
        let inner = Scope::new(&body.locals, steps.iter(), with_rows, varying, &Variables::default(), functions);
        steps.iter().any(|step| !inner.poolings(step, functions, entered).is_empty())
    }
}
