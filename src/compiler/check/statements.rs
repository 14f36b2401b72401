//! Checks statements.

use super::annotations::{self, Annotated};
use super::calls::stand_in;
use super::intractable::summary_error;
use super::scope::Role;
use super::typed::*;
use super::{Checker, Type, is_density, stem};
use crate::compiler::syntax::tree::{self, ExpressionKind, Name, Operator, SectionKind};
use crate::compiler::syntax::with_stack;
use crate::interface::source::{Diagnostic, Span, did_you_mean};

fn exits(kind: &StatementKind) -> Exits {
    let leaves = Exits { always: true, ..Exits::default() };
    match kind {
        StatementKind::Block(statements) => Exits::of(statements),
        StatementKind::If { then, otherwise, .. } => Exits::of(then).or(Exits::of(otherwise)),
        StatementKind::For { body, .. } => Exits { returns: Exits::of(body).returns, ..Exits::default() },
        StatementKind::While { condition, body } => {
            let (inside, is_endless) = (Exits::of(body), matches!(condition.kind, Kind::Int(1..)));
            Exits { returns: inside.returns, always: is_endless && !inside.breaks, ..Exits::default() }
        }
        StatementKind::Break => Exits { breaks: true, ..leaves },
        StatementKind::Continue => Exits { continues: true, ..leaves },
        StatementKind::Return(_) => Exits { returns: true, ..leaves },
        StatementKind::Evaluate(Expression {
            kind: Kind::Builtin(Builtin::Reject | Builtin::FatalError, _), ..
        }) => leaves,
        _ => Exits::default(),
    }
}

impl Checker<'_> {
    pub fn statements(&mut self, statements: &[tree::Statement]) -> Vec<Statement> {
        let mut typed = Vec::with_capacity(statements.len());
        for statement in statements {
            let span = statement.span;
            let mut add = |kind| typed.push(Statement { exits: exits(&kind), kind, span });
            self.sources.clear();
            match &statement.kind {
                tree::StatementKind::Empty => {}
                tree::StatementKind::Declare(declaration) => {
                    self.declaration(declaration)
                        .into_iter()
                        .for_each(|one| add(StatementKind::Declare(Box::new(one))));
                }
                _ if matches!(self.section, SectionKind::Data | SectionKind::Parameters) => {
                    let block = self.section.text();
                    let error = Diagnostic::new(span, format!("the `{block}` block holds only declarations"));
                    self.report(error.help(format!("move this to `transformed {block}` or `model`")));
                }
                _ => with_stack(|| self.statement(statement)).into_iter().for_each(add),
            }
        }
        typed
    }

    /// The body of a function, a branch or a loop.
    pub fn nested(&mut self, statement: &tree::Statement) -> Vec<Statement> {
        self.scoped(|this| match &statement.kind {
            tree::StatementKind::Block(statements) => this.statements(statements),
            _ => this.statements(std::slice::from_ref(statement)),
        })
    }

    fn statement(&mut self, statement: &tree::Statement) -> Option<StatementKind> {
        use tree::StatementKind as Tree;
        let span = statement.span;
        Some(match &statement.kind {
            Tree::Assign { place, operator, value } => return self.assignment(place, *operator, value, span),
            Tree::Sample(sample) => return self.sample(sample, span),
            Tree::Evaluate(expression) => {
                let typed = self.expression(expression);
                if !typed.ty.fits(Type::VOID) {
                    let help = "assign it to a variable or, for a density, write `target += ...;`";
                    self.report(Diagnostic::new(typed.span, "this value is not used").help(help.to_owned()));
                }
                StatementKind::Evaluate(typed)
            }
            Tree::If { condition, then, otherwise } => {
                let condition = self.condition(condition);
                // A generic function's branches need only make sense for the types that reach them.
                if let (Kind::Int(truth), true) = (&condition.kind, self.is_in_library()) {
                    return Some(StatementKind::Block(self.nested(if *truth != 0 {
                        then
                    } else {
                        otherwise.as_ref()?
                    })));
                }
                self.controlled(|this, _| StatementKind::If {
                    condition,
                    then: this.nested(then),
                    otherwise: otherwise.as_ref().map(|otherwise| this.nested(otherwise)).unwrap_or_default(),
                })
            }
            Tree::For { variable, first, last, body } => self.for_loop(variable, first, last.as_ref(), body),
            Tree::While { condition, body } => self.controlled(|this, passes| {
                this.loops.push((None, passes));
                let condition = this.condition(condition);
                this.feed(passes);
                let body = this.nested(body);
                this.loops.pop();
                StatementKind::While { condition, body }
            }),
            Tree::Break | Tree::Continue => {
                let Some(&(_, passes)) = self.loops.last() else {
                    self.error(span, "this is not inside a loop");
                    return None;
                };
                self.sources.extend(self.control);
                self.feed(passes);
                if matches!(statement.kind, Tree::Break) { StatementKind::Break } else { StatementKind::Continue }
            }
            Tree::Return(value) => self.return_statement(value.as_ref(), span),
            _ => StatementKind::Block(self.nested(statement)),
        })
    }

    fn for_loop(
        &mut self,
        name: &Name,
        first: &tree::Expression,
        last: Option<&tree::Expression>,
        body: &tree::Statement,
    ) -> StatementKind {
        let first = self.value(first);
        let last = last.map(|last| self.value_of(last, Type::INT, "a loop's limit"));
        let ty = match first.ty {
            _ if last.is_some() => {
                self.expect(&first, Type::INT, "a loop's limit");
                Type::INT
            }
            Type::INT | Type::REAL => {
                self.error(first.span, "a loop runs over a range, such as `1:N`, or a container").ty
            }
            Type::MATRIX => Type::REAL,
            container => container.indexed([false]),
        };
        self.scoped(|this| {
            let variable = this.declare(name, ty, Role::Loop);
            this.feed(variable);
            this.controlled(|this, passes| {
                this.loops.push((last.as_ref().map(|_| variable), passes));
                this.usages[variable].loops = this.loops.len();
                let body = this.nested(body);
                this.loops.pop();
                StatementKind::For { variable, first, last, body }
            })
        })
    }

    fn return_statement(&mut self, value: Option<&tree::Expression>, span: Span) -> StatementKind {
        let value = value.map(|value| self.value(value));
        let is_auto =
            self.is_in_library() && self.function.as_ref().is_some_and(|one| one.definition.returns.is_unknown());
        match &value {
            _ if self.function.is_none() => drop(self.error(span, "`return` may stand only in a function")),
            None if !self.returns.fits(Type::VOID) => {
                drop(self.error(span, format!("this must return `{}`", self.returns)))
            }
            Some(value) if self.returns == Type::VOID => {
                drop(self.error(value.span, "a `void` function returns no value"))
            }
            Some(value) if is_auto && self.returns.fits(value.ty) => self.returns = value.ty,
            Some(value) => self.expect(value, self.returns, "the result"),
            None => {}
        }
        StatementKind::Return(value)
    }

    /// `target +=` and `jacobian +=`.
    fn increment(&mut self, name: &str, operator: Option<Operator>, value: Expression, span: Span) -> StatementKind {
        if operator != Some(Operator::Add) {
            self.error(span, format!("`{name}` can only be added to, with `{name} += ...;`"));
        } else if name == "target" && !self.may_add_to_target() {
            self.error(span, "`target +=` is allowed only in `model`, and in functions whose names end in `_lp`");
        } else if name == "jacobian" && !self.may_add_to_jacobian() {
            let places = "`transformed parameters`, and in functions whose names end in `_jacobian`";
            self.error(span, format!("`jacobian +=` is allowed only in {places}"));
        }
        if name == "target" { StatementKind::Target(value) } else { StatementKind::Jacobian(value) }
    }

    fn assignment(
        &mut self,
        place: &tree::Expression,
        mut operator: Option<Operator>,
        mut value: &tree::Expression,
        span: Span,
    ) -> Option<StatementKind> {
        let (mut root, mut lists) = (place, Vec::new());
        while let ExpressionKind::Index(container, indices) = &root.kind {
            lists.push((indices, root.span));
            root = container;
        }
        let ExpressionKind::Name(name) = &root.kind else {
            self.error(place.span, "only a variable, or part of one, can be assigned");
            return None;
        };
        if lists.is_empty() && (name == "target" || name == "jacobian" && self.find(name).is_none()) {
            let value = self.value(value);
            return Some(self.increment(name, operator, value, span));
        }
        // `x = x + e` is the same sum as `x += e`.
        if let ExpressionKind::Binary(Operator::Add, operands) = &value.kind
            && matches!(&operands[0].kind, ExpressionKind::Name(first) if first == name)
            && (operator, lists.len()) == (None, 0)
        {
            (operator, value) = (Some(Operator::Add), &operands[1]);
        }
        let whole = self.variable(name, root.span, operator.map(|_| &[][..]));
        let mut ty = whole.ty;
        let mut indices = Vec::new();
        for (list, span) in lists.into_iter().rev() {
            let (list, part) = self.indices(ty, list, span);
            indices.push(list);
            ty = part;
        }
        let mut value = self.value(value);
        let Kind::Variable(variable) = whole.kind else { return None };
        self.check_assignable(variable, root.span);
        let what = format!("the value for `{name}{}`", if indices.is_empty() { "" } else { "[...]" });
        match operator {
            Some(product @ (Operator::Multiply | Operator::Divide)) if value.ty == Type::MATRIX => {
                let current = self.value(place);
                (operator, value) = (None, self.binary(product, [current, value], span));
                self.expect(&value, ty, &what);
            }
            Some(operator) => {
                let operands = [ty, value.ty].map(|ty| stand_in(ty, span));
                let result = self.binary(operator, operands, span);
                self.expect(&result, ty, &what);
            }
            None => self.expect(&value, ty, &what),
        }
        self.sources.extend(self.control);
        self.feed(variable);
        self.locals.variables[variable].is_mutable |=
            !indices.is_empty() || self.usages[variable].nesting != self.nesting;
        let version = self.new_version();
        self.usages[variable].version = version;
        Some(StatementKind::Assign(Box::new(Assignment { variable, version, indices, operator, value })))
    }

    fn check_assignable(&mut self, variable: VariableId, span: Span) {
        let (usage, name) = (&self.usages[variable], &self.locals.variables[variable].name);
        let reason = match usage.role {
            Role::Argument(_) => "it is an argument".to_owned(),
            Role::Loop => "it is a loop's variable".to_owned(),
            Role::Declared if usage.section != self.section => {
                format!("it belongs to the `{}` block", usage.section.text())
            }
            Role::Declared => return,
        };
        let error = Diagnostic::new(span, format!("`{name}` cannot be assigned here, because {reason}"));
        self.report(error.help("assign to a new variable instead".to_owned()));
    }

    fn sample(&mut self, sample: &tree::Sample, span: Span) -> Option<StatementKind> {
        if !self.may_add_to_target() {
            self.error(span, "`~` is allowed only in `model`, and in functions whose names end in `_lp`");
        }
        let mut operands = vec![self.value(&sample.variate)];
        operands.extend(self.values(&sample.arguments));
        let is_discrete =
            operands[0].ty.is_integer() && self.functions.exists(&format!("{}_lpmf", sample.distribution.text));
        let wanted = if is_discrete { Type::INT } else { Type::REAL };
        let limit = |limit: &Option<_>| Some(self.value_of(limit.as_ref()?, wanted, "a limit of this distribution"));
        let [lower, upper] = sample.truncation.each_ref().map(limit);
        let summary = annotations::valid(&sample.annotations, Annotated::Sample, &mut self.errors)
            .pop()
            .and_then(|(_, word)| word);
        let Name { text: name, span: at } = &sample.distribution;
        let suffixed = |suffix: &str| Name { text: format!("{name}{suffix}"), span: *at };
        let suffixes = if is_discrete { ["_lpmf", "_lpdf"] } else { ["_lpdf", "_lpmf"] };

        let law = if let Some(density) = suffixes.map(suffixed).iter().find(|one| self.functions.exists(&one.text)) {
            if let Some(summary) = summary {
                self.error(summary.span, format!("`@summary` is for a simulator, but `{}` is defined", density.text));
            }
            Law::Density(self.resolve(density, &operands)?)
        } else if self.functions.is_own(&suffixed("_rng").text) {
            self.simulator(&suffixed("_rng"), &operands, summary)?
        } else {
            self.no_such_distribution(&sample.distribution);
            return None;
        };
        // Lowering calls these with one row's arguments. Here they are only shown to exist.
        if let Some(limit) = upper.as_ref().or(lower.as_ref()).filter(|limit| limit.ty.fits(wanted)) {
            let cdf = suffixed(if upper.is_some() { "_lcdf" } else { "_lccdf" });
            if self.functions.exists(&cdf.text) {
                self.resolve(&cdf, &[std::slice::from_ref(limit), &operands[1..]].concat());
            } else {
                self.error(*at, format!("`{name}` cannot be truncated, because there is no `{}`", cdf.text));
            }
        }
        Some(StatementKind::Sample(Box::new(Sample { name: name.clone(), law, operands, lower, upper })))
    }

    fn simulator(&mut self, name: &Name, operands: &[Expression], summary: Option<&Name>) -> Option<Law> {
        let draw = self.resolve(name, &operands[1..])?;
        self.expect(&operands[0], draw.returns, &format!("the data that `{}` simulates", name.text));
        let Some(function @ Name { text, span }) = summary else { return Some(Law::Simulator { draw, summary: None }) };
        if Builtin::from_text(text).is_some() && !self.functions.exists(text) {
            self.error(*span, format!("`{text}` is built in; name a function of your own that calls it"));
            return None;
        }
        let callee = self.resolve(function, &[stand_in(draw.returns, *span)])?;
        let error = summary_error(&self.functions.instance(callee.function), callee.returns);
        self.errors.extend(error.map(|message| Diagnostic::new(*span, message)));
        Some(Law::Simulator { draw, summary: Some(callee) })
    }

    fn no_such_distribution(&mut self, Name { text: name, span }: &Name) {
        let help = if is_density(name) {
            Some(format!("after `~`, write `{}` without the suffix", stem(name)))
        } else if self.functions.is_own(&format!("{name}_log")) {
            Some(format!("the suffix `_log` is no longer Stan; name the function `{name}_lpdf` or `{name}_lpmf`"))
        } else {
            let known = self.functions.names().filter(|one| is_density(one)).map(stem);
            self.wants_advice().then(|| did_you_mean(name, known)).flatten()
        };
        self.report(Diagnostic::new(*span, format!("there is no distribution `{name}`")).help(help));
    }
}
