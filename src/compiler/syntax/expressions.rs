//! Reads expressions, with Stan's precedence.

use std::sync::LazyLock;

use pest::iterators::Pair;
use pest::pratt_parser::{Assoc, Op, PrattParser};

use super::tree::{Expression, ExpressionKind as Kind, Index, Operator, UnaryOperator};
use super::{DEEPEST_EXPRESSION, Reader, Result, Rule, failure, next, optional, with_stack};
use crate::interface::source::Diagnostic;

static PRECEDENCE: LazyLock<PrattParser<Rule>> = LazyLock::new(|| {
    use Rule::*;
    [or, and, equality, comparison, sum, product, quotient]
        .into_iter()
        .fold(PrattParser::new().op(Op::postfix(choice)), |table, rule| table.op(Op::infix(rule, Assoc::Left)))
        .op(Op::prefix(prefix))
        .op(Op::infix(power, Assoc::Right))
        .op(Op::postfix(indices) | Op::postfix(transpose))
});

impl Reader {
    pub(super) fn expression(&mut self, pair: Pair<Rule>) -> Result<Expression> {
        let span = self.span(&pair);
        let mut parts = pair.into_inner();
        let length = parts.len().div_ceil(2);
        self.expression_depth += length;
        if self.expression_depth > DEEPEST_EXPRESSION {
            return Err(failure::too_deep(span));
        }
        let expression = with_stack(|| {
            if parts.len() == 1 {
                return self.primary(next(&mut parts));
            }
            // The parser's callbacks each need the reader, but never at once.
            let reader = std::cell::RefCell::new(&mut *self);
            PRECEDENCE
                .map_primary(|pair| reader.borrow_mut().primary(pair))
                .map_prefix(|operator, operand| Ok(reader.borrow().prefix(&operator, operand?)))
                .map_postfix(|operand, operator| reader.borrow_mut().postfix(operand?, operator))
                .map_infix(|left, operator, right| {
                    let operands = Box::new([left?, right?]);
                    let operator = Operator::from_text(operator.as_str()).expect("the grammar lists the operators");
                    Ok(Expression {
                        span: operands[0].span.to(operands[1].span),
                        kind: Kind::Binary(operator, operands),
                    })
                })
                .parse(parts)
        });
        self.expression_depth -= length;
        expression
    }

    /// The expressions among a pair's children.
    pub(super) fn expressions(&mut self, pair: Pair<Rule>) -> Result<Vec<Expression>> {
        pair.into_inner().filter(|part| part.as_rule() == Rule::expression).map(|part| self.expression(part)).collect()
    }

    fn primary(&mut self, pair: Pair<Rule>) -> Result<Expression> {
        let mut span = self.span(&pair);
        let kind = match pair.as_rule() {
            Rule::named => {
                let mut parts = pair.into_inner();
                let name = self.name(&next(&mut parts));
                match parts.next() {
                    None => {
                        span = name.span;
                        Kind::Name(name.text)
                    }
                    Some(list) => {
                        let has_bar = self.has_bar(&list);
                        Kind::Call { function: name, arguments: self.expressions(list)?, has_bar }
                    }
                }
            }
            Rule::number => self.number(&pair),
            Rule::group => self.expression(next(&mut pair.into_inner()))?.kind,
            Rule::row => Kind::Row(self.expressions(pair)?),
            Rule::array => Kind::Array(self.expressions(pair)?),
            _ => Kind::Text(pair.as_str().trim_matches('"').to_owned()),
        };
        Ok(Expression { kind, span })
    }

    fn has_bar(&mut self, list: &Pair<Rule>) -> bool {
        let mut found = false;
        for (position, bar) in list.clone().into_inner().enumerate().filter(|(_, part)| part.as_rule() == Rule::bar) {
            found = true;
            if position != 1 {
                self.errors.push(Diagnostic::new(self.span(&bar), "`|` may follow only the first argument"));
            }
        }
        found
    }

    fn number(&mut self, pair: &Pair<Rule>) -> Kind {
        let text = pair.as_str().replace('_', "");
        if text.contains(['.', 'e', 'E']) {
            return Kind::Real(text.parse().expect("the grammar's numbers are Rust's"));
        }
        Kind::Int(text.parse().unwrap_or_else(|_| {
            let error = Diagnostic::new(self.span(pair), "this integer does not fit in 64 bits");
            self.errors.push(error.help("add `.0` to make it a real".to_owned()));
            0
        }))
    }

    fn prefix(&self, operator: &Pair<Rule>, operand: Expression) -> Expression {
        let span = self.span(operator).to(operand.span);
        let operator = UnaryOperator::from_text(operator.as_str()).expect("the grammar lists the operators");
        Expression { kind: Kind::Unary(operator, Box::new(operand)), span }
    }

    fn postfix(&mut self, operand: Expression, operator: Pair<Rule>) -> Result<Expression> {
        let mut span = operand.span.to(self.span(&operator));
        let kind = match operator.as_rule() {
            Rule::transpose => Kind::Unary(UnaryOperator::Transpose, Box::new(operand)),
            Rule::indices => {
                let indices = operator.into_inner().map(|index| self.index(index)).collect::<Result<_>>()?;
                Kind::Index(Box::new(operand), indices)
            }
            _ => {
                let mut parts = operator.into_inner();
                let (then, otherwise) = (self.expression(next(&mut parts))?, self.expression(next(&mut parts))?);
                span.end = otherwise.span.end;
                Kind::Choice(Box::new([operand, then, otherwise]))
            }
        };
        Ok(Expression { kind, span })
    }

    fn index(&mut self, pair: Pair<Rule>) -> Result<Index> {
        let mut parts = pair.into_inner();
        let first = optional(&mut parts, Rule::expression).map(|part| self.expression(part)).transpose()?;
        Ok(match (first, parts.next()) {
            (Some(position), None) => Index::At(position),
            (first, _) => Index::Range(first, parts.next().map(|part| self.expression(part)).transpose()?),
        })
    }
}
