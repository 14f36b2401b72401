//! The standard library as a whole.

use vinemc::compiler::check::{Element, Functions, Pattern, Type};
use vinemc::compiler::syntax::library::{ENTRIES, FILES};
use vinemc::compiler::syntax::tree::UnsizedType;
use vinemc::interface::source::Sources;

/// A type that the parameter accepts, which is `preferred` if it can be.
fn example(UnsizedType { dimensions, element }: &UnsizedType, preferred: Type) -> Type {
    let exact = || Pattern::Exactly(Element::from_name(&element.text).expect(&element.text).array(*dimensions));
    match Pattern::generic(&element.text, *dimensions).unwrap_or_else(exact) {
        Pattern::Exactly(ty) => ty,
        generic => {
            let mut candidates = [preferred, Type::VECTOR, Type::INTS].into_iter();
            candidates.find(|&ty| generic.distance(ty).is_some()).unwrap_or(Element::Real.array(*dimensions))
        }
    }
}

/// Bodies are otherwise checked only when a model uses them. A generic one must check for some types.
#[test]
fn every_definition_parses_and_checks() {
    let (mut functions, mut errors) = (Functions::default(), Vec::new());
    for entry in ENTRIES {
        let (signature, _) =
            entry.signature().unwrap_or_else(|errors| panic!("{}", Sources::new(FILES).render(&errors)));
        assert_eq!(signature.name.text, entry.name());
        let mut check = |types: Vec<Type>| {
            let callee = functions.resolve(entry.name(), &types, false);
            functions.body(callee.map_err(|why| why.explain(entry.name(), &types, signature.name.span))?.function)
        };
        let attempts = [Type::VECTOR, Type::MATRIX, Type::VECTOR.array()].map(|generic| {
            check(signature.parameters.iter().map(|parameter| example(&parameter.ty, generic)).collect()).err()
        });
        if attempts.iter().all(Option::is_some) {
            errors.extend(attempts.into_iter().flatten().take(1).flatten());
        }
    }
    assert!(errors.is_empty(), "{}", Sources::new(FILES).render(&errors));
}

#[test]
fn the_index_misses_no_definition() {
    let closers = FILES.iter().flat_map(|(_, text)| text.lines()).filter(|line| *line == "}");
    assert_eq!(closers.count(), ENTRIES.len());
}
