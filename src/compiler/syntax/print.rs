//! The tree as text: a statement a line, and expressions in prefix form.

use std::fmt::{Display, Formatter, Result};

use super::tree::*;
use super::with_stack;

/// Each item after a space.
struct Spaced<'a, T>(&'a [T]);

impl<T: Display> Display for Spaced<'_, T> {
    fn fmt(&self, out: &mut Formatter) -> Result {
        self.0.iter().try_for_each(|item| write!(out, " {item}"))
    }
}

/// `_` where there is none.
struct Optional<'a>(&'a Option<Expression>);

impl Display for Optional<'_> {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self.0 {
            Some(expression) => expression.fmt(out),
            None => out.write_str("_"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, out: &mut Formatter) -> Result {
        for (Signature { annotations, returns, name, parameters }, body) in &self.functions {
            writeln!(out, "function {} {returns}{}{}", name.text, Spaced(parameters), Spaced(annotations))?;
            body.print(out, 1)?;
        }
        for section in &self.sections {
            writeln!(out, "{}{}", section.kind.text(), Spaced(&section.annotations))?;
            section.statements.iter().try_for_each(|statement| statement.print(out, 1))?;
        }
        Ok(())
    }
}

impl Display for Annotation {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "(@{}", self.name.text)?;
        for (key, value) in &self.settings {
            write!(out, " {}", key.text)?;
            value.iter().try_for_each(|value| write!(out, "={}", value.text))?;
        }
        out.write_str(")")
    }
}

impl Display for UnsizedType {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}{}", self.element.text, "[]".repeat(self.dimensions))
    }
}

impl Display for Parameter {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "({}{} {})", if self.is_data { "data " } else { "" }, self.ty, self.name.text)
    }
}

impl Display for Declaration {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if !self.dimensions.is_empty() {
            write!(out, "(array{}) ", Spaced(&self.dimensions))?;
        }
        write!(out, "({}{}", self.form.text(), Spaced(&self.sizes))?;
        self.constraint.iter().try_for_each(|(name, value)| write!(out, " {}={value}", name.text))?;
        out.write_str(")")?;
        for (name, value) in &self.variables {
            write!(out, " {}", name.text)?;
            value.iter().try_for_each(|value| write!(out, "={value}"))?;
        }
        Spaced(&self.annotations).fmt(out)
    }
}

impl Display for Sample {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} ({}{})", self.variate, self.distribution.text, Spaced(&self.arguments))?;
        if let [lower, upper] = &self.truncation
            && (lower.is_some() || upper.is_some())
        {
            write!(out, " (truncate {} {})", Optional(lower), Optional(upper))?;
        }
        Spaced(&self.annotations).fmt(out)
    }
}

impl Statement {
    fn print(&self, out: &mut Formatter, depth: usize) -> Result {
        let indent = "  ".repeat(depth);
        let inner = |statement: &Statement, out: &mut Formatter| with_stack(|| statement.print(out, depth + 1));
        match &self.kind {
            StatementKind::Empty => Ok(()),
            StatementKind::Block(statements) => {
                writeln!(out, "{indent}block")?;
                statements.iter().try_for_each(|statement| inner(statement, out))
            }
            StatementKind::Declare(declaration) => writeln!(out, "{indent}declare {declaration}"),
            StatementKind::Assign { place, operator, value } => {
                writeln!(out, "{indent}{}= {place} {value}", operator.map_or("", Operator::text))
            }
            StatementKind::Sample(sample) => writeln!(out, "{indent}~ {sample}"),
            StatementKind::Evaluate(expression) => writeln!(out, "{indent}{expression}"),
            StatementKind::If { condition, then, otherwise } => {
                writeln!(out, "{indent}if {condition}")?;
                inner(then, out)?;
                otherwise.iter().try_for_each(|otherwise| {
                    writeln!(out, "{indent}else")?;
                    inner(otherwise, out)
                })
            }
            StatementKind::For { variable, first, last, body } => {
                writeln!(out, "{indent}for {} {first}{}", variable.text, Spaced(last.as_slice()))?;
                inner(body, out)
            }
            StatementKind::While { condition, body } => {
                writeln!(out, "{indent}while {condition}")?;
                inner(body, out)
            }
            StatementKind::Break => writeln!(out, "{indent}break"),
            StatementKind::Continue => writeln!(out, "{indent}continue"),
            StatementKind::Return(value) => writeln!(out, "{indent}return{}", Spaced(value.as_slice())),
        }
    }
}

impl Display for Index {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::At(position) => position.fmt(out),
            Self::Range(first, last) => write!(out, "(: {} {})", Optional(first), Optional(last)),
        }
    }
}

impl Display for Expression {
    fn fmt(&self, out: &mut Formatter) -> Result {
        with_stack(|| match &self.kind {
            ExpressionKind::Int(n) => write!(out, "{n}"),
            ExpressionKind::Real(x) => write!(out, "{x:?}"),
            ExpressionKind::Text(text) => write!(out, "\"{text}\""),
            ExpressionKind::Name(name) => out.write_str(name),
            ExpressionKind::Call { function, arguments, .. } => write!(out, "({}{})", function.text, Spaced(arguments)),
            ExpressionKind::Unary(operator, operand) => write!(out, "({} {operand})", operator.text()),
            ExpressionKind::Binary(operator, operands) => write!(out, "({}{})", operator.text(), Spaced(&operands[..])),
            ExpressionKind::Choice(parts) => write!(out, "(?{})", Spaced(&parts[..])),
            ExpressionKind::Index(container, indices) => write!(out, "(index {container}{})", Spaced(indices)),
            ExpressionKind::Array(items) => write!(out, "(array{})", Spaced(items)),
            ExpressionKind::Row(items) => write!(out, "(row{})", Spaced(items)),
        })
    }
}
