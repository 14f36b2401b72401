//! Reads programs, signatures and statements.

use pest::iterators::{Pair, Pairs};

use super::failure::removed;
use super::tree::*;
use super::{DEEPEST_STATEMENT, Reader, Result, Rule, failure, next, optional, scan, with_stack};
use crate::interface::source::{Diagnostic, Span};

impl Reader {
    pub(super) fn program(&mut self, pairs: Pairs<Rule>) -> Result<Program> {
        let (mut program, mut previous) = (Program::default(), None);
        for pair in pairs.filter(|pair| pair.as_rule() != Rule::EOI) {
            let (rule, start) = (pair.as_rule(), self.span(&pair));
            let mut parts = pair.into_inner();
            let (kind, span) = if rule == Rule::functions {
                while let Some(signature) = parts.next() {
                    program.functions.push((self.signature(signature), self.statement(next(&mut parts))?));
                }
                (SectionKind::Functions, Span { end: start.start + "functions".len() as u32, ..start })
            } else {
                let annotations = self.annotations(&mut parts);
                let name = next(&mut parts);
                let is_named = |kind: &SectionKind| {
                    let (first, last) = kind.text().split_once(' ').unwrap_or((kind.text(), ""));
                    name.as_str().starts_with(first) && name.as_str().ends_with(last)
                };
                let kind = SectionKind::ALL.into_iter().find(is_named).expect("the grammar lists the blocks");
                program.sections.push(Section { kind, annotations, statements: self.statements(parts)? });
                (kind, self.span(&name))
            };
            if let Some(before) = previous.replace(kind).filter(|&before| before >= kind) {
                let message = match before == kind {
                    true => format!("there is already a `{}` block", kind.text()),
                    false => format!("the `{}` block must come before `{}`", kind.text(), before.text()),
                };
                self.errors.push(Diagnostic::new(span, message).help(failure::block_order()));
            }
        }
        Ok(program)
    }

    fn annotations(&self, parts: &mut Pairs<Rule>) -> Vec<Annotation> {
        let setting = |pair: Pair<Rule>| {
            let mut words = pair.into_inner();
            (self.name(&next(&mut words)), words.next().map(|word| self.name(&word)))
        };
        std::iter::from_fn(|| optional(parts, Rule::annotation))
            .map(Pair::into_inner)
            .map(|mut parts| Annotation { name: self.name(&next(&mut parts)), settings: parts.map(setting).collect() })
            .collect()
    }

    pub(super) fn signature(&mut self, pair: Pair<Rule>) -> Signature {
        let mut parts = pair.into_inner();
        let annotations = self.annotations(&mut parts);
        let (returns, name) = (self.unsized_type(next(&mut parts)), self.name(&next(&mut parts)));
        let parameters = parts.map(Pair::into_inner).map(|mut parts| Parameter {
            is_data: optional(&mut parts, Rule::data_word).is_some(),
            ty: self.unsized_type(next(&mut parts)),
            name: self.name(&next(&mut parts)),
        });
        Signature { annotations, returns, name, parameters: parameters.collect() }
    }

    fn unsized_type(&mut self, pair: Pair<Rule>) -> UnsizedType {
        let mut parts = pair.into_inner();
        let dimensions = optional(&mut parts, Rule::commas).map_or(0, |commas| commas.as_str().split(',').count());
        let element = self.name(&next(&mut parts));
        if let Some(commas) = parts.next() {
            let current = format!("array{} {}", commas.as_str(), element.text);
            self.errors.push(removed(element.span.to(self.span(&commas)), "`[]` after a type", &current));
        }
        UnsizedType { dimensions, element }
    }

    fn statements(&mut self, pairs: Pairs<Rule>) -> Result<Vec<Statement>> {
        pairs.map(|pair| self.statement(pair)).collect()
    }

    pub(super) fn statement(&mut self, pair: Pair<Rule>) -> Result<Statement> {
        let span = self.span(&pair);
        // The braces of a branch or a loop's body do not count as a level of their own.
        let levels = if matches!(pair.as_rule(), Rule::block) { 1 } else { 4 };
        self.statement_depth += levels;
        if self.statement_depth > 5 * DEEPEST_STATEMENT {
            return Err(failure::too_deep(span));
        }
        let kind = with_stack(|| self.statement_kind(pair, Vec::new()))?;
        self.statement_depth -= levels;
        Ok(Statement { kind, span })
    }

    fn nested(&mut self, parts: &mut Pairs<Rule>) -> Result<Box<Statement>> {
        self.statement(next(parts)).map(Box::new)
    }

    fn statement_kind(&mut self, pair: Pair<Rule>, annotations: Vec<Annotation>) -> Result<StatementKind> {
        match pair.as_rule() {
            Rule::declaration => self.declaration(pair, annotations),
            Rule::simple => self.simple(pair, annotations),
            rule => self.control(rule, pair.into_inner()),
        }
    }

    fn control(&mut self, rule: Rule, mut parts: Pairs<Rule>) -> Result<StatementKind> {
        Ok(match rule {
            Rule::block => StatementKind::Block(self.statements(parts)?),
            Rule::if_statement => StatementKind::If {
                condition: self.expression(next(&mut parts))?,
                then: self.nested(&mut parts)?,
                otherwise: parts.next().map(|_| self.nested(&mut parts)).transpose()?,
            },
            Rule::for_statement => {
                let variable = self.name(&next(&mut parts));
                parts.next();
                let first = self.expression(next(&mut parts))?;
                let last = optional(&mut parts, Rule::expression).map(|last| self.expression(last)).transpose()?;
                StatementKind::For { variable, first, last, body: self.nested(&mut parts)? }
            }
            Rule::while_statement => {
                StatementKind::While { condition: self.expression(next(&mut parts))?, body: self.nested(&mut parts)? }
            }
            Rule::return_statement => {
                StatementKind::Return(parts.nth(1).map(|value| self.expression(value)).transpose()?)
            }
            Rule::break_statement => StatementKind::Break,
            Rule::continue_statement => StatementKind::Continue,
            Rule::profile_statement => {
                parts.next();
                self.statement(next(&mut parts))?.kind
            }
            Rule::annotated => {
                let annotations = self.annotations(&mut parts);
                self.statement_kind(next(&mut parts), annotations)?
            }
            _ => StatementKind::Empty,
        })
    }

    fn simple(&mut self, pair: Pair<Rule>, annotations: Vec<Annotation>) -> Result<StatementKind> {
        let (text, span, mut parts) = (pair.as_str(), self.span(&pair), pair.into_inner());
        let first = self.expression(next(&mut parts))?;
        if let Some(distribution) = optional(&mut parts, Rule::distribution) {
            return self.sample(first, distribution.into_inner(), annotations);
        }
        if let Some(annotation) = annotations.first() {
            let message = "an annotation goes before a block, a function, a declaration or a `~` statement";
            self.errors.push(Diagnostic::new(annotation.name.span, message));
        }
        let is_operation = matches!(first.kind, ExpressionKind::Binary(..) | ExpressionKind::Choice(_));
        let Some(assign) = parts.next() else {
            if is_operation && let Some((place, value)) = text.split_once("<-") {
                let current = format!("{} = {}", place.trim(), value.trim());
                self.errors.push(removed(span, "assignment with `<-`", &current));
            }
            return Ok(StatementKind::Evaluate(first));
        };
        // `rael<lower=0> x;` reads as an assignment to a comparison.
        let word = scan::leading_word(text);
        if is_operation && text[word.len()..].trim_start().starts_with('<') {
            self.errors.push(failure::unknown_type(word, span));
        }
        let operator = Operator::from_text(assign.as_str().trim_end_matches('='));
        Ok(StatementKind::Assign { place: first, operator, value: self.expression(next(&mut parts))? })
    }

    fn sample(
        &mut self,
        variate: Expression,
        mut parts: Pairs<Rule>,
        annotations: Vec<Annotation>,
    ) -> Result<StatementKind> {
        let distribution = self.name(&next(&mut parts));
        let arguments = self.expressions(next(&mut parts))?;
        let mut truncation = [None, None];
        for (limit, pair) in truncation.iter_mut().zip(parts.flat_map(Pair::into_inner)) {
            *limit = self.expressions(pair)?.pop();
        }
        Ok(StatementKind::Sample(Box::new(Sample { annotations, variate, distribution, arguments, truncation })))
    }

    fn sizes(&mut self, parts: &mut Pairs<Rule>) -> Result<Vec<Expression>> {
        optional(parts, Rule::sizes).map_or(Ok(Vec::new()), |sizes| self.expressions(sizes))
    }

    fn declaration(&mut self, pair: Pair<Rule>, annotations: Vec<Annotation>) -> Result<StatementKind> {
        let (text, start, mut parts) = (pair.as_str(), pair.as_span().start(), pair.into_inner());
        let dimensions = self.sizes(&mut parts)?;
        let word = next(&mut parts);
        let form_span = self.span(&word);
        let form = Form::from_text(word.as_str()).ok_or_else(|| failure::unknown_type(word.as_str(), form_span))?;
        let mut constraint = Vec::new();
        if let Some(mut bounds) = optional(&mut parts, Rule::constraint).map(Pair::into_inner) {
            while let Some(name) = bounds.next() {
                constraint.push((self.name(&name), self.expression(next(&mut bounds))?));
            }
        }
        let sizes = self.sizes(&mut parts)?;
        let type_text = parts.peek().map_or(text, |first| &text[..first.as_span().start() - start]);
        let mut variables = Vec::new();
        for mut parts in parts.map(Pair::into_inner) {
            let name = self.name(&next(&mut parts));
            if let Some(old) = optional(&mut parts, Rule::sizes) {
                let current = format!("array{} {} {}", old.as_str(), type_text.trim(), name.text);
                self.errors.push(removed(self.span(&old), "an array's size after its name", &current));
            }
            variables.push((name, parts.next().map(|value| self.expression(value)).transpose()?));
        }
        let declaration = Declaration { annotations, dimensions, form, form_span, constraint, sizes, variables };
        Ok(StatementKind::Declare(Box::new(declaration)))
    }
}
