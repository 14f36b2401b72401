//! The functions that a model defines or takes from the library, and the choice among overloads.
//!
//! A library signature is parsed when its name is first looked up, and a body when it is first needed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::annotations::{self, Traits};
use super::calls::list;
use super::suffixes::{canonical, has_variate, is_density};
use super::typed::{Body, Callee, FunctionId, Spread};
use super::types::too_many_dimensions;
use super::{Checker, Element, Pattern, Type};
use crate::compiler::syntax::library::{self, ENTRIES};
use crate::compiler::syntax::tree::{Name, Signature, Statement, StatementKind, UnsizedType};
use crate::interface::source::{Diagnostic, Span, did_you_mean};

#[derive(Clone, Default)]
pub struct Functions {
    /// The user's definitions by name.
    own: FxHashMap<String, Vec<Arc<Definition>>>,
    /// By position in the library's index.
    loaded: FxHashMap<usize, Arc<Definition>>,
    instances: Vec<Arc<Instance>>,
    /// By the position of the definition's name, and the parameters' types.
    ids: FxHashMap<(Span, Vec<Type>), FunctionId>,
    bodies: FxHashMap<FunctionId, Arc<Body>>,
    /// The bodies being checked, outermost first.
    checking: Vec<FunctionId>,
    /// Some expression calls `target()`.
    pub(super) reads_target: bool,
}

pub struct Definition {
    pub name: Name,
    pub parameters: Vec<(Name, Pattern)>,
    /// Unknown for `auto`.
    pub returns: Type,
    pub traits: Traits,
    text: Text,
}

enum Text {
    Parsed(Box<Statement>),
    Library { entry: usize, start: u32 },
}

pub struct Instance {
    pub definition: Arc<Definition>,
    pub parameters: Vec<Type>,
}

pub enum Mismatch {
    /// With the definitions that have the name, if any.
    NoFit(Vec<Arc<Definition>>),
    Ambiguous(Vec<Arc<Definition>>),
    /// The library itself has errors.
    Broken(Vec<Diagnostic>),
}

impl Mismatch {
    /// For a call that the compiler makes on the model's behalf.
    pub fn explain(self, name: &str, types: &[Type], span: Span) -> Vec<Diagnostic> {
        match self {
            Self::Broken(errors) => errors,
            _ => vec![Diagnostic::new(
                span,
                format!("this needs `{name}({})`, which is not defined", list(types.iter())),
            )],
        }
    }
}

impl Instance {
    pub fn name(&self) -> &str {
        &self.definition.name.text
    }

    pub fn is_in_library(&self) -> bool {
        self.definition.name.span.is_in_library()
    }

    pub fn traits(&self) -> &Traits {
        &self.definition.traits
    }

    pub fn has_variate(&self) -> bool {
        has_variate(self.name())
    }
}

impl Definition {
    fn new(signature: &Signature, text: Text, errors: &mut Vec<Diagnostic>) -> Self {
        let traits = annotations::on_function(signature, errors);
        let mut pattern = |ty: &UnsizedType| {
            read_pattern(ty).unwrap_or_else(|error| {
                errors.push(error);
                Pattern::Exactly(Type::UNKNOWN)
            })
        };
        let returns = match (signature.returns.element.text.as_str(), signature.returns.dimensions) {
            ("void", 0) => Type::VOID,
            ("auto", 0) if signature.name.span.is_in_library() => Type::UNKNOWN,
            _ => match pattern(&signature.returns) {
                Pattern::Exactly(ty) => ty,
                _ => Type::UNKNOWN,
            },
        };
        let parameters = signature.parameters.iter().map(|one| (one.name.clone(), pattern(&one.ty))).collect();
        Self { name: signature.name.clone(), parameters, returns, traits, text }
    }

    pub fn patterns(&self) -> impl Iterator<Item = Pattern> {
        self.parameters.iter().map(|&(_, pattern)| pattern)
    }

    /// As a user may call it.
    pub fn accepted(&self) -> impl Iterator<Item = Pattern> {
        self.patterns().map(|pattern| if self.traits.is_vectorized { pattern.vectorized() } else { pattern })
    }

    /// How badly the arguments fit, and how the function must be spread over them.
    fn fit(&self, types: &[Type]) -> Option<(u32, Spread)> {
        const SPREADING: u32 = 10_000;
        fn total(patterns: impl Iterator<Item = Pattern>, types: impl Iterator<Item = Type>) -> Option<u32> {
            patterns.zip(types).map(|(pattern, ty)| pattern.distance(ty)).sum()
        }
        if types.len() != self.parameters.len() {
            return None;
        }
        let (name, types) = (&self.name.text, types.iter().copied());
        if let Some(distance) = total(self.patterns(), types.clone()) {
            Some((distance, Spread::None))
        } else if self.traits.is_elementwise {
            Type::broadcast(types.clone(), self.returns)?;
            let scalars = types.map(|ty| if ty.is_integer() { Type::INT } else { Type::REAL });
            Some((SPREADING + total(self.patterns(), scalars)?, Spread::Elements))
        } else if self.name.span.is_in_library() && (name.ends_with("_jacobian") || name.ends_with("_unconstrain")) {
            let items = types.enumerate().map(|(position, ty)| if position == 0 { ty.element.array(0) } else { ty });
            Some((SPREADING + total(self.patterns(), items)?, Spread::Items))
        } else {
            let distance = total(self.accepted(), types.clone())?;
            let is_spread =
                |(pattern, ty): (Pattern, Type)| matches!(pattern, Pattern::Exactly(one) if ty.rank() > one.rank());
            let spread = match () {
                () if !self.patterns().zip(types).any(is_spread) => Spread::None,
                () if name.ends_with("_rng") => Spread::Draws,
                () if name.ends_with("_cdf") => Spread::Product,
                () => Spread::Sum,
            };
            Some((SPREADING + distance, spread))
        }
    }

    /// The rules that a suffix brings.
    fn suffix_error(&self) -> Option<String> {
        let name = &self.name.text;
        let first = self.patterns().next().map(|pattern| matches!(pattern, Pattern::Exactly(ty) if ty.is_integer()));
        Some(match () {
            () if name.ends_with("_lupdf") || name.ends_with("_lupmf") => {
                format!("define `{}` instead, which may then be called as `{name}`", canonical(name))
            }
            () if is_density(name) && !self.returns.fits(Type::REAL) => format!("`{name}` must return `real`"),
            () if is_density(name) && first.is_none() => format!("`{name}` needs a first argument for the variate"),
            () if name.ends_with("_lpdf") && first == Some(true) => {
                "the variate is an integer, so the name must end in `_lpmf`".into()
            }
            () if name.ends_with("_lpmf") && first == Some(false) => {
                "the variate is not an integer, so the name must end in `_lpdf`".into()
            }
            () => return None,
        })
    }
}

fn read_pattern(UnsizedType { dimensions, element }: &UnsizedType) -> Result<Pattern, Diagnostic> {
    let exact = Element::from_name(&element.text).map(|element| Pattern::Exactly(element.array(*dimensions)));
    let generic = Pattern::generic(&element.text, *dimensions).filter(|_| element.span.is_in_library());
    if let Some(error) = too_many_dimensions(*dimensions, element.span) {
        return Err(error);
    }
    exact.or(generic).ok_or_else(|| {
        crate::compiler::syntax::left_out(&element.text, element.span).unwrap_or_else(|| {
            Diagnostic::new(element.span, format!("`{}` is not a type for an argument or a result", element.text))
                .help("use int, real, vector, row_vector, matrix or an array of them, without sizes".to_owned())
        })
    })
}

impl Functions {
    /// Checks the `functions` block.
    pub(super) fn define(functions: &[(Signature, Statement)]) -> (Self, Vec<Diagnostic>) {
        let (mut this, mut errors) = (Self::default(), Vec::new());
        let (declared, defined): (Vec<_>, Vec<_>) =
            functions.iter().partition(|(_, body)| matches!(body.kind, StatementKind::Empty));
        let mut ids = Vec::new();
        for (signature, body) in defined {
            let definition = Arc::new(Definition::new(signature, Text::Parsed(Box::new(body.clone())), &mut errors));
            let Name { text: name, span } = &signature.name;
            errors.extend(definition.suffix_error().map(|message| Diagnostic::new(*span, message)));
            let overloads = this.own.entry(name.clone()).or_default();
            if overloads.iter().any(|other| other.patterns().eq(definition.patterns())) {
                errors.push(Diagnostic::new(*span, format!("`{name}` is already defined for these argument types")));
                continue;
            }
            overloads.push(definition.clone());
            ids.push(this.instantiate(&definition, &vec![Type::UNKNOWN; definition.parameters.len()]));
        }
        for (Signature { name, .. }, _) in
            declared.into_iter().filter(|(one, _)| !this.own.contains_key(&one.name.text))
        {
            errors.push(Diagnostic::new(name.span, format!("`{}` is declared but never defined", name.text)));
        }
        for id in ids {
            let surrogate = this.surrogate(id).map_err(|error| errors.push(error)).ok().flatten();
            let surrogate = surrogate.map(|cheap| this.instance(cheap));
            errors.extend(this.intractable_error(&this.instance(id).definition, surrogate.as_deref()));
            errors.extend(this.body(id).err().into_iter().flatten());
        }
        (this, errors)
    }

    /// The function that `@surrogate` names.
    pub fn surrogate(&mut self, id: FunctionId) -> Result<Option<FunctionId>, Diagnostic> {
        let instance = self.instance(id);
        let Some(Name { text: name, span }) = &instance.traits().surrogate else { return Ok(None) };
        let is_alike = |other: &&Arc<Definition>| {
            other.patterns().eq(instance.definition.patterns()) && other.returns == instance.definition.returns
        };
        match self.own.get(name).into_iter().flatten().find(is_alike).filter(|_| name != instance.name()).cloned() {
            Some(other) => Ok(Some(self.instantiate(&other, &instance.parameters))),
            None => {
                let message =
                    format!("`{name}` must be another function with the same signature as `{}`", instance.name());
                Err(Diagnostic::new(*span, message).help(did_you_mean(name, self.names())))
            }
        }
    }

    pub fn instance(&self, id: FunctionId) -> Arc<Instance> {
        self.instances[id.0].clone()
    }

    pub fn body(&mut self, id: FunctionId) -> Result<Arc<Body>, Vec<Diagnostic>> {
        if let Some(body) = self.bodies.get(&id) {
            return Ok(body.clone());
        }
        let instance = self.instance(id);
        let statement = match instance.definition.text {
            Text::Parsed(ref statement) => &**statement,
            Text::Library { entry, start } => &ENTRIES[entry].body(start)?,
        };
        self.checking.push(id);
        let body = Checker::new(self, Some(instance.clone())).function(statement);
        self.checking.pop();
        let body = Arc::new(body?);
        self.bodies.insert(id, body.clone());
        Ok(body)
    }

    /// Every name that the user may call.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let library = ENTRIES.iter().map(|entry| entry.name()).filter(|name| !name.ends_with('_'));
        self.own.keys().map(String::as_str).chain(library)
    }

    pub(super) fn own_overloads(&self, name: &str) -> impl Iterator<Item = &Definition> + Clone + use<'_> {
        self.own.get(name).into_iter().flatten().map(|definition| &**definition)
    }

    pub fn is_own(&self, name: &str) -> bool {
        self.own.contains_key(&canonical(name))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.own.contains_key(name) || !library::find(name).is_empty()
    }

    fn overloads(&mut self, name: &str, for_user: bool) -> Result<Vec<Arc<Definition>>, Vec<Diagnostic>> {
        let mut found = self.own.get(name).filter(|_| for_user).cloned().unwrap_or_default();
        for entry in library::find(name).filter(|_| !for_user || !name.ends_with('_')) {
            found.push(self.load(entry)?);
        }
        Ok(found)
    }

    pub(super) fn load(&mut self, entry: usize) -> Result<Arc<Definition>, Vec<Diagnostic>> {
        if let Some(definition) = self.loaded.get(&entry) {
            return Ok(definition.clone());
        }
        let ((signature, start), mut errors) = (ENTRIES[entry].signature()?, Vec::new());
        let definition = Arc::new(Definition::new(&signature, Text::Library { entry, start }, &mut errors));
        if !errors.is_empty() {
            return Err(errors);
        }
        self.loaded.insert(entry, definition.clone());
        Ok(definition)
    }

    /// The best overload. The user's own functions are seen only `for_user`, and win ties.
    pub fn resolve(&mut self, name: &str, types: &[Type], for_user: bool) -> Result<Callee, Mismatch> {
        let mut overloads = self.overloads(&canonical(name), for_user).map_err(Mismatch::Broken)?;
        if let Some(stem) = name.strip_suffix("_constrain") {
            overloads.extend(self.overloads(&format!("{stem}_jacobian"), false).map_err(Mismatch::Broken)?);
        }
        let fits: Vec<_> = overloads
            .iter()
            .filter_map(|definition| {
                let (distance, spread) = definition.fit(types)?;
                Some(((distance, definition.name.span.is_in_library()), spread, definition))
            })
            .collect();
        let Some(&(rank, spread, definition)) = fits.iter().min_by_key(|fit| fit.0) else {
            return Err(Mismatch::NoFit(overloads));
        };
        let tied: Vec<_> = fits.iter().filter(|fit| fit.0 == rank && !rank.1).map(|fit| fit.2.clone()).collect();
        if tied.len() > 1 {
            return Err(Mismatch::Ambiguous(tied));
        }
        let function = self.instantiate(definition, types);
        // Only its body says which types a generic function really takes, and what it then returns.
        let is_generic = definition.patterns().any(|pattern| !matches!(pattern, Pattern::Exactly(_)));
        let one = if rank.1 && (is_generic || definition.returns.is_unknown()) && !self.checking.contains(&function) {
            let refuse = |errors| {
                if for_user && is_generic { Mismatch::NoFit(overloads.clone()) } else { Mismatch::Broken(errors) }
            };
            self.body(function).map_err(refuse)?.returns
        } else {
            definition.returns
        };
        let returns = match spread {
            Spread::Elements => Type::broadcast(types.iter().copied(), one).unwrap_or(Type::UNKNOWN),
            Spread::Draws => one.array(),
            Spread::Items => one.element.array(types[0].dimensions),
            _ => one,
        };
        let drops_jacobian = name.ends_with("_constrain") && definition.name.text.ends_with("_jacobian");
        Ok(Callee { function, spread, returns, drops_jacobian })
    }

    pub(super) fn instantiate(&mut self, definition: &Arc<Definition>, types: &[Type]) -> FunctionId {
        let settle = |(pattern, &ty)| if let Pattern::Exactly(exact) = pattern { exact } else { ty };
        let parameters: Vec<_> = definition.patterns().zip(types).map(settle).collect();
        *self.ids.entry((definition.name.span, parameters.clone())).or_insert_with(|| {
            self.instances.push(Arc::new(Instance { definition: definition.clone(), parameters }));
            FunctionId(self.instances.len() - 1)
        })
    }
}
