//! The checker's state for one function or for the blocks: the names in scope, and how each variable is used.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::typed::*;
use super::{Functions, Instance, Pattern, Type};
use crate::compiler::syntax::tree::{self, Name, SectionKind};
use crate::interface::source::{Diagnostic, Span};

pub struct Checker<'a> {
    pub functions: &'a mut Functions,
    pub errors: Vec<Diagnostic>,
    pub function: Option<Arc<Instance>>,
    pub section: SectionKind,
    /// What the function returns, so far as is known.
    pub returns: Type,
    /// How many variables the `parameters` block has declared.
    pub parameters: usize,
    pub locals: Locals,
    pub usages: Vec<Usage>,
    names: FxHashMap<Arc<str>, VariableId>,
    /// The variables in scope, with those that they hide.
    open: Vec<(VariableId, Option<VariableId>)>,
    /// How many statements enclose this one.
    pub nesting: usize,
    /// For each enclosing loop, its variable, and what stands for the number of its passes.
    pub loops: Vec<(Option<VariableId>, VariableId)>,
    /// The variables that the current statement has read.
    pub sources: Vec<VariableId>,
    /// Stands for whether the current statement runs.
    pub control: Option<VariableId>,
}

pub struct Usage {
    pub role: Role,
    pub section: SectionKind,
    pub nesting: usize,
    pub version: Version,
    /// How many loops enclose its declaration.
    pub loops: usize,
    /// The variables that depend on this one.
    feeds: Vec<VariableId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Declared,
    Argument(Pattern),
    Loop,
}

const RESERVED: &[&str] = &[
    "for",
    "in",
    "while",
    "if",
    "else",
    "return",
    "break",
    "continue",
    "target",
    "int",
    "real",
    "vector",
    "row_vector",
    "matrix",
    "array",
    "void",
];

impl<'a> Checker<'a> {
    pub fn new(functions: &'a mut Functions, function: Option<Arc<Instance>>) -> Self {
        Self {
            functions,
            errors: Vec::new(),
            returns: function.as_ref().map_or(Type::VOID, |function| function.definition.returns),
            function,
            section: SectionKind::Functions,
            parameters: 0,
            locals: Locals::default(),
            usages: Vec::new(),
            names: FxHashMap::default(),
            open: Vec::new(),
            nesting: 0,
            loops: Vec::new(),
            sources: Vec::new(),
            control: None,
        }
    }

    pub fn function(mut self, body: &tree::Statement) -> Result<Body, Vec<Diagnostic>> {
        let instance = self.function.clone().expect("a function is being checked");
        for (position, ((name, pattern), &ty)) in
            instance.definition.parameters.iter().zip(&instance.parameters).enumerate()
        {
            let variable = self.declare(name, ty, Role::Argument(*pattern));
            self.locals.variables[variable].depends = argument_bit(position);
        }
        let mut statements = self.nested(body);
        let (returns, span) = (self.returns, instance.definition.name.span);
        // Stan trusts a closing loop to make a pass.
        if returns != Type::VOID
            && let Some(Statement {
                kind: StatementKind::For { body, .. } | StatementKind::While { body, .. },
                exits,
                ..
            }) = statements.last()
            && !exits.always
            && Exits::of(body).always
        {
            let text = Kind::Text(format!("`{}` reached its end without returning a value", instance.name()).into());
            let call = self.builtin(Builtin::FatalError, vec![Expression { kind: text, ty: Type::TEXT, span }], span);
            statements.push(Statement {
                kind: StatementKind::Evaluate(call),
                span,
                exits: Exits { always: true, ..Exits::default() },
            });
        }
        if returns != Type::VOID && !Exits::of(&statements).always {
            let message = format!("`{}` can reach its end without returning a value", instance.name());
            self.error(span, message);
        }
        let (locals, errors) = self.finish();
        if errors.is_empty() { Ok(Body { locals: Arc::new(locals), statements, returns }) } else { Err(errors) }
    }

    /// Spreads each variable's dependence to those it feeds.
    pub fn finish(mut self) -> (Locals, Vec<Diagnostic>) {
        let variables = &mut self.locals.variables;
        let mut pending: Vec<_> = (0..variables.len()).filter(|&id| variables[id].depends != 0).collect();
        while let Some(source) = pending.pop() {
            let depends = variables[source].depends;
            for &fed in &self.usages[source].feeds {
                if depends & !variables[fed].depends != 0 {
                    variables[fed].depends |= depends;
                    pending.push(fed);
                }
            }
        }
        (self.locals, self.errors)
    }

    pub fn is_in_library(&self) -> bool {
        self.function.as_ref().is_some_and(|function| function.is_in_library())
    }

    pub fn function_ends_with(&self, suffix: &str) -> bool {
        self.function.as_ref().is_some_and(|function| function.name().ends_with(suffix))
    }

    pub fn error(&mut self, span: Span, message: impl Into<String>) -> Expression {
        self.report(Diagnostic::new(span, message))
    }

    pub fn report(&mut self, error: Diagnostic) -> Expression {
        let placeholder = Expression::unknown(error.span);
        self.errors.push(error);
        placeholder
    }

    /// Advice is worked out only for the errors that will be shown.
    pub fn wants_advice(&self) -> bool {
        self.errors.len() < 30
    }

    pub fn scoped<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.open.len();
        self.nesting += 1;
        let result = inside(self);
        self.nesting -= 1;
        for (variable, hidden) in self.open.drain(outer..).rev() {
            let name = self.locals.variables[variable].name.clone();
            match hidden {
                Some(hidden) => self.names.insert(name, hidden),
                None => self.names.remove(&name),
            };
        }
        result
    }

    pub fn find(&self, name: &str) -> Option<VariableId> {
        self.names.get(name).copied()
    }

    pub fn visible_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(|name| &**name)
    }

    pub fn declare(&mut self, name: &Name, ty: Type, role: Role) -> VariableId {
        let variable = self.add_variable(&name.text, name.span, ty, role);
        let hidden = self.names.insert(self.locals.variables[variable].name.clone(), variable);
        self.open.push((variable, hidden));
        if self.is_in_library() {
            return variable;
        }
        if RESERVED.contains(&name.text.as_str()) || name.text.ends_with("__") {
            self.error(name.span, format!("`{}` is reserved, and cannot name a variable", name.text));
        } else if let Some(hidden) = hidden {
            let place = match self.usages[hidden].section {
                SectionKind::Functions => "this function".to_owned(),
                section => format!("the `{}` block", section.text()),
            };
            let error = Diagnostic::new(name.span, format!("`{}` is already declared in {place}", name.text));
            self.report(error.help("give this one another name".to_owned()));
        }
        variable
    }

    fn add_variable(&mut self, name: &str, span: Span, ty: Type, role: Role) -> VariableId {
        let version = self.new_version();
        self.locals.variables.push(Variable { name: name.into(), span, ty, is_mutable: false, depends: 0 });
        let (section, nesting, loops) = (self.section, self.nesting, self.loops.len());
        self.usages.push(Usage { role, section, nesting, version, loops, feeds: Vec::new() });
        self.usages.len() - 1
    }

    pub fn new_version(&mut self) -> Version {
        self.locals.reads.push(0);
        self.locals.reads.len() - 1
    }

    /// A nameless variable, which only carries dependence.
    pub fn marker(&mut self, depends: u64) -> VariableId {
        let marker = self.add_variable("", Span::default(), Type::VOID, Role::Loop);
        self.locals.variables[marker].depends = depends;
        marker
    }

    /// Makes `variable` depend on what the statement has read.
    pub fn feed(&mut self, variable: VariableId) {
        for &source in &self.sources {
            self.usages[source].feeds.push(variable);
        }
    }

    /// Checks statements that run only as the expressions just read decide.
    pub fn controlled<T>(&mut self, inside: impl FnOnce(&mut Self, VariableId) -> T) -> T {
        let control = self.marker(0);
        self.sources.extend(self.control);
        self.feed(control);
        let outer = self.control.replace(control);
        let result = inside(self, control);
        self.control = outer;
        result
    }

    /// Notes a read. Within loops, each element is still read once if every loop's variable is one of the `indices`.
    pub fn read(&mut self, variable: VariableId, indices: &[tree::Index]) {
        self.sources.push(variable);
        let usage = &self.usages[variable];
        if self.section == SectionKind::GeneratedQuantities && usage.section != self.section {
            return;
        }
        let is_index = |counter: VariableId| {
            indices.iter().any(|index| {
                matches!(index, tree::Index::At(tree::Expression { kind: tree::ExpressionKind::Name(name), .. })
                    if **name == *self.locals.variables[counter].name)
            })
        };
        let is_once =
            self.loops[usage.loops.min(self.loops.len())..].iter().all(|(counter, _)| counter.is_some_and(is_index));
        let reads = &mut self.locals.reads[usage.version];
        *reads = if is_once { (*reads + 1).min(2) } else { 2 };
    }
}
