//! Walks over the checked program.

use super::typed::*;
use crate::compiler::syntax::tree::UnaryOperator;
use crate::compiler::syntax::with_stack;

impl Index {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        match self {
            Self::At(position) => [Some(position), None],
            Self::Range(first, last) => [first.as_ref(), last.as_ref()],
        }
        .into_iter()
        .flatten()
    }
}

impl Expression {
    /// Visits this and, wherever `visit` returns true, what is inside. A variable that is only measured is left out.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Expression) -> bool) {
        if !visit(self) {
            return;
        }
        let mut inner = |part: &'a Expression| with_stack(|| part.visit(visit));
        match &self.kind {
            Kind::Int(_) | Kind::Real(_) | Kind::Text(_) | Kind::Variable(_) => {}
            Kind::Builtin(builtin, parts) if builtin.measures() && matches!(parts[0].kind, Kind::Variable(_)) => {}
            Kind::Call(_, parts)
            | Kind::Builtin(_, parts)
            | Kind::Special(_, parts)
            | Kind::Draw(_, parts)
            | Kind::Routine(_, parts)
            | Kind::MapRect(_, parts)
            | Kind::List(parts) => parts.iter().for_each(inner),
            Kind::Solve(solve) => solve.inputs.iter().chain(&solve.controls).chain(&solve.arguments).for_each(inner),
            Kind::Unary(_, operand) => inner(operand),
            Kind::Binary(_, parts) => parts.iter().for_each(inner),
            Kind::Choice(parts) => parts.iter().for_each(inner),
            Kind::Index(container, indices) => {
                inner(container);
                indices.iter().flat_map(Index::expressions).for_each(inner);
            }
        }
    }

    pub fn variables(&self) -> Vec<VariableId> {
        let mut found = Vec::new();
        self.visit(&mut |part| {
            found.extend(if let Kind::Variable(variable) = part.kind { Some(variable) } else { None });
            true
        });
        found
    }

    /// The variable whose elements this merely picks out or rearranges.
    pub fn root(&self, functions: &super::Functions) -> Option<VariableId> {
        let mut part = self;
        loop {
            part = match &part.kind {
                Kind::Variable(variable) => return Some(*variable),
                Kind::Index(container, _) | Kind::Unary(UnaryOperator::Transpose, container) => container,
                Kind::Call(callee, arguments) => {
                    let function = functions.instance(callee.function);
                    let name = function.name();
                    let moves = name.starts_with("to_") || matches!(name, "col" | "row" | "head" | "tail" | "segment");
                    arguments.first().filter(|_| moves && function.is_in_library())?
                }
                _ => return None,
            };
        }
    }
}

impl Statement {
    /// Its own expressions, without those of the statements inside it.
    pub fn expressions(&self) -> Vec<&Expression> {
        match &self.kind {
            StatementKind::Declare(declaration) => {
                let Declaration { sizes, lower, upper, offset, multiplier, value, .. } = &**declaration;
                sizes.iter().chain([lower, upper, offset, multiplier, value].into_iter().flatten()).collect()
            }
            StatementKind::Assign(assignment) => {
                assignment.indices.iter().flatten().flat_map(Index::expressions).chain([&assignment.value]).collect()
            }
            StatementKind::Sample(sample) => sample.operands.iter().chain(&sample.lower).chain(&sample.upper).collect(),
            StatementKind::Target(value)
            | StatementKind::Jacobian(value)
            | StatementKind::Evaluate(value)
            | StatementKind::If { condition: value, .. }
            | StatementKind::While { condition: value, .. }
            | StatementKind::Return(Some(value)) => vec![value],
            StatementKind::For { first, last, .. } => std::iter::once(first).chain(last).collect(),
            _ => Vec::new(),
        }
    }

    pub fn blocks(&self) -> [&[Statement]; 2] {
        match &self.kind {
            StatementKind::Block(body) | StatementKind::For { body, .. } | StatementKind::While { body, .. } => {
                [body, &[]]
            }
            StatementKind::If { then, otherwise, .. } => [then, otherwise],
            _ => [&[], &[]],
        }
    }
}

/// Visits each statement, with those that enclose it.
pub fn walk<'a>(statements: &'a [Statement], mut visit: impl FnMut(&'a Statement, &[&'a Statement])) {
    let (mut enclosing, mut pending) = (Vec::new(), statements.iter().rev().map(|one| (one, 0)).collect::<Vec<_>>());
    while let Some((statement, depth)) = pending.pop() {
        enclosing.truncate(depth);
        visit(statement, &enclosing);
        enclosing.push(statement);
        pending.extend(statement.blocks().into_iter().flatten().rev().map(|inner| (inner, depth + 1)));
    }
}
