//! Types expressions.

use super::typed::*;
use super::types::too_many_dimensions;
use super::{Checker, Type};
use crate::compiler::syntax::tree::{self, ExpressionKind, Operator, UnaryOperator};
use crate::compiler::syntax::with_stack;
use crate::interface::source::{Diagnostic, Span, did_you_mean};

impl Checker<'_> {
    /// An expression that must have a number or a container as its value.
    pub fn value(&mut self, expression: &tree::Expression) -> Expression {
        let typed = self.expression(expression);
        match typed.ty {
            Type::VOID => self.error(typed.span, "this function returns nothing, so it has no value to use"),
            Type::TEXT => self.error(typed.span, "a string may stand only in `print`, `reject` and `fatal_error`"),
            _ => typed,
        }
    }

    pub fn values(&mut self, expressions: &[tree::Expression]) -> Vec<Expression> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    /// `what` is its part in the statement, for the message.
    pub fn value_of(&mut self, expression: &tree::Expression, wanted: Type, what: &str) -> Expression {
        let typed = self.value(expression);
        self.expect(&typed, wanted, what);
        typed
    }

    pub fn expect(&mut self, found: &Expression, wanted: Type, what: &str) {
        if found.ty.fits(wanted) {
            return;
        }
        let help = match (found.ty, wanted) {
            (Type::REAL, Type::INT) => Some("convert it with `to_int`"),
            (Type::VECTOR, Type::ROW_VECTOR) | (Type::ROW_VECTOR, Type::VECTOR) => Some("transpose it with `'`"),
            (Type::REALS | Type::INTS, Type::VECTOR) => Some("convert it with `to_vector`"),
            (Type::VECTOR | Type::ROW_VECTOR, Type::REALS) => Some("convert it with `to_array_1d`"),
            (Type::INT | Type::REAL, Type::VECTOR) => Some("repeat it with `rep_vector`"),
            _ => None,
        };
        let error = Diagnostic::new(found.span, format!("{what} must be `{wanted}`, but this is `{}`", found.ty));
        self.report(error.help(help.map(str::to_owned)));
    }

    pub fn condition(&mut self, expression: &tree::Expression) -> Expression {
        let typed = self.value(expression);
        if typed.ty != Type::REAL {
            self.expect(&typed, Type::INT, "a condition");
        }
        typed
    }

    pub fn expression(&mut self, expression: &tree::Expression) -> Expression {
        let span = expression.span;
        with_stack(|| match &expression.kind {
            &ExpressionKind::Int(n) => Expression::int(n, span),
            &ExpressionKind::Real(x) => Expression::real(x, span),
            ExpressionKind::Text(text) => Expression { kind: Kind::Text(text.as_str().into()), ty: Type::TEXT, span },
            ExpressionKind::Name(name) => self.variable(name, span, Some(&[])),
            ExpressionKind::Call { function, arguments, has_bar } => self.call(function, arguments, *has_bar, span),
            ExpressionKind::Unary(operator, operand) => self.unary(*operator, operand, span),
            ExpressionKind::Binary(operator, operands) => {
                let operands = [self.value(&operands[0]), self.value(&operands[1])];
                self.binary(*operator, operands, span)
            }
            ExpressionKind::Choice(parts) => {
                let parts = [self.condition(&parts[0]), self.value(&parts[1]), self.value(&parts[2])];
                let ty = self.common_type(&parts[1..], "the two values of `? :`");
                Expression { kind: Kind::Choice(Box::new(parts)), ty, span }
            }
            ExpressionKind::Index(container, indices) => {
                let container = match &container.kind {
                    ExpressionKind::Name(name) => self.variable(name, container.span, Some(indices)),
                    _ => self.value(container),
                };
                let (indices, ty) = self.indices(container.ty, indices, span);
                Expression { kind: Kind::Index(Box::new(container), indices), ty, span }
            }
            ExpressionKind::Array(items) => {
                let items = self.values(items);
                let ty = self.common_type(&items, "an array's elements").array();
                match too_many_dimensions(ty.dimensions, span) {
                    Some(error) => self.report(error),
                    None => Expression { kind: Kind::List(items), ty, span },
                }
            }
            ExpressionKind::Row(items) => self.row(items, span),
        })
    }

    /// Without `indices`, its numbers are not read: it is only measured, named in a message or assigned.
    pub fn variable(&mut self, name: &str, span: Span, indices: Option<&[tree::Index]>) -> Expression {
        let Some(variable) = self.find(name) else {
            let help = match () {
                () if !self.wants_advice() => None,
                () if name == "target" || name == "lp__" => Some("`target()` is the log density so far".to_owned()),
                () => did_you_mean(name, self.visible_names()).or_else(|| match self.functions.exists(name) {
                    true => Some(format!("to call the function, write `{name}(...)`")),
                    false => self.function.as_ref().map(|_| "a function sees only its arguments".to_owned()),
                }),
            };
            return self.report(Diagnostic::new(span, format!("`{name}` is not declared here")).help(help));
        };
        if let Some(indices) = indices {
            self.read(variable, indices);
        }
        Expression { kind: Kind::Variable(variable), ty: self.locals.variables[variable].ty, span }
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &tree::Expression, span: Span) -> Expression {
        let operand = self.value(operand);
        let ty = match (operator, &operand.kind) {
            _ if operand.ty.is_unknown() => Type::UNKNOWN,
            (UnaryOperator::Negate, &Kind::Int(n)) => return Expression::int(-n, span),
            (UnaryOperator::Negate, &Kind::Real(x)) => return Expression::real(-x, span),
            (UnaryOperator::Not, &Kind::Int(n)) => return Expression::int((n == 0).into(), span),
            (UnaryOperator::Negate | UnaryOperator::Plus, _) => operand.ty,
            (UnaryOperator::Not, _) if operand.ty.is_scalar() => Type::INT,
            (UnaryOperator::Transpose, _) if operand.ty.is_dense() => operand.ty.transposed(),
            _ => return self.error(span, format!("`{}` does not apply to `{}`", operator.text(), operand.ty)),
        };
        Expression { kind: Kind::Unary(operator, Box::new(operand)), ty, span }
    }

    pub fn binary(&mut self, operator: Operator, operands: [Expression; 2], span: Span) -> Expression {
        let (a, b) = (operands[0].ty, operands[1].ty);
        if a.is_unknown() || b.is_unknown() {
            return Expression::unknown(span);
        }
        let Some(ty) = Type::of_operation(operator, a, b) else {
            let help = match operator {
                _ if a.dimensions + b.dimensions > 0 => Some("arrays have no arithmetic; convert with `to_vector`"),
                Operator::Multiply if a == b => Some("use `.*` to multiply element by element, or `dot_product`"),
                Operator::Divide if a == b => Some("use `./` to divide element by element"),
                Operator::Remainder if a.is_scalar() && b.is_scalar() => Some("use `fmod` for reals"),
                _ if a.is_vector() && a == b.transposed() || b == Type::ROW_VECTOR => Some("transpose one with `'`"),
                _ => None,
            };
            let message = format!("`{}` does not apply to `{a}` and `{b}`", operator.text());
            return self.report(Diagnostic::new(span, message).help(help.map(str::to_owned)));
        };
        match operator {
            Operator::LeftDivide => self.library_call("mdivide_left", operands.into(), span),
            Operator::Divide if b == Type::MATRIX && !a.is_scalar() => {
                self.library_call("mdivide_right", operands.into(), span)
            }
            _ => Expression { kind: Kind::Binary(operator, Box::new(operands)), ty, span },
        }
    }

    fn common_type(&mut self, items: &[Expression], what: &str) -> Type {
        let mut common = items.first().map_or(Type::REAL, |first| first.ty);
        for item in items {
            let Some(joined) = common.join(item.ty) else {
                let message = format!("{what} must have one type, but this is `{}` after `{common}`", item.ty);
                return self.error(item.span, message).ty;
            };
            common = joined;
        }
        common
    }

    fn row(&mut self, items: &[tree::Expression], span: Span) -> Expression {
        let items = self.values(items);
        let ty = match self.common_type(&items, "the items between `[` and `]`") {
            Type::INT | Type::REAL => Type::ROW_VECTOR,
            Type::ROW_VECTOR => Type::MATRIX,
            ty if ty.is_unknown() => Type::UNKNOWN,
            ty => return self.error(span, format!("`[...]` holds numbers or row vectors, but these are `{ty}`")),
        };
        Expression { kind: Kind::List(items), ty, span }
    }

    /// Also gives the type of the result.
    pub fn indices(&mut self, container: Type, indices: &[tree::Index], span: Span) -> (Vec<Index>, Type) {
        let errors = self.errors.len();
        let mut is_known = !container.is_unknown();
        let typed: Vec<_> = indices
            .iter()
            .map(|index| match index {
                tree::Index::At(position) => {
                    let position = self.value(position);
                    is_known &= !position.ty.is_unknown();
                    self.expect(&position, if position.ty.rank() > 0 { Type::INTS } else { Type::INT }, "an index");
                    Index::At(position)
                }
                tree::Index::Range(first, last) => {
                    let [first, last] =
                        [first, last].map(|end| Some(self.value_of(end.as_ref()?, Type::INT, "an index")));
                    Index::Range(first, last)
                }
            })
            .collect();
        if is_known && indices.len() > container.rank() {
            let message = match container.rank() {
                0 => format!("this is `{container}`, which cannot be indexed"),
                1 => format!("`{container}` takes one index, but this has {}", indices.len()),
                most => format!("`{container}` takes at most {most} indices, but this has {}", indices.len()),
            };
            self.error(span, message);
        }
        let ty = container.indexed(typed.iter().map(Index::keeps_axis));
        (typed, if is_known && errors == self.errors.len() { ty } else { Type::UNKNOWN })
    }
}
