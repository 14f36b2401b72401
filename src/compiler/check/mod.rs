//! Resolves names and checks types. A bad expression becomes a placeholder, so one run finds many errors.

mod annotations;
mod builtins;
mod calls;
mod declarations;
mod expressions;
mod functions;
mod higher_order;
mod intractable;
mod scope;
mod statements;
mod suffixes;
pub mod typed;
mod types;
mod visit;

use std::sync::Arc;

pub use functions::{Functions, Instance};
use scope::Checker;
pub use suffixes::{has_effects, is_density, stem};
pub use types::{Element, Pattern, Type};
pub use visit::walk;

use crate::compiler::syntax::tree::{self, SectionKind};
use crate::interface::facts::Facts;
use crate::interface::source::Diagnostic;

pub fn check(tree: &tree::Program) -> Result<(typed::Program, Functions), Vec<Diagnostic>> {
    let (mut functions, mut errors) = Functions::define(&tree.functions);
    let mut checker = Checker::new(&mut functions, None);
    let (mut sections, mut facts) = <([Vec<typed::Statement>; 7], Facts)>::default();
    for section in &tree.sections {
        annotations::on_block(&section.annotations, &mut facts, &mut checker.errors);
        checker.section = section.kind;
        sections[section.kind as usize] = match section.kind {
            SectionKind::Model => checker.scoped(|checker| checker.statements(&section.statements)),
            _ => checker.statements(&section.statements),
        };
    }
    let (locals, mut more) = checker.finish();
    errors.append(&mut more);
    if !errors.is_empty() {
        errors.sort_by_key(|error| (error.span.file, error.span.start));
        errors.dedup_by(|a, b| a.span == b.span && a.message == b.message);
        return Err(errors);
    }
    let reads_target = functions.reads_target;
    Ok((typed::Program { locals: Arc::new(locals), sections, facts, reads_target }, functions))
}
