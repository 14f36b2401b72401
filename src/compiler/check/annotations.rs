//! What each annotation means, and where it may stand.

use super::is_density;
use crate::compiler::syntax::tree::{Annotation, Name, Signature};
use crate::interface::facts::{Facts, SamplerRequest};
use crate::interface::source::{Diagnostic, did_you_mean};

/// What a function's annotations say.
#[derive(Clone, Debug, Default)]
pub struct Traits {
    pub is_elementwise: bool,
    pub is_vectorized: bool,
    pub is_estimate: bool,
    pub is_unnormalized: bool,
    pub is_approximate: bool,
    pub surrogate: Option<Name>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Annotated {
    Block,
    Parameter,
    Variable,
    Function,
    LibraryFunction,
    Sample,
}

/// Each annotation, with an example of what it takes in parentheses.
const KNOWN: &[(&str, Annotated, &str)] = &[
    ("sampler", Annotated::Block, "(nuts)"),
    ("multimodal", Annotated::Block, ""),
    ("nonsmooth", Annotated::Block, ""),
    ("expensive", Annotated::Block, ""),
    ("log_concave", Annotated::Block, ""),
    ("block", Annotated::Parameter, "(name)"),
    ("periodic", Annotated::Parameter, ""),
    ("estimate", Annotated::Function, ""),
    ("unnormalized", Annotated::Function, ""),
    ("approximate", Annotated::Function, ""),
    ("surrogate", Annotated::Function, "(function)"),
    ("summary", Annotated::Sample, "(function)"),
    ("elementwise", Annotated::LibraryFunction, ""),
    ("vectorized", Annotated::LibraryFunction, ""),
];

impl Annotated {
    fn text(self) -> &'static str {
        match self {
            Self::Block => "a block, such as `model`",
            Self::Parameter => "a declaration in the `parameters` block",
            Self::Variable => "a declaration",
            Self::Function => "a function",
            Self::LibraryFunction => "a function of the standard library",
            Self::Sample => "a `~` statement",
        }
    }
}

/// The annotations that are well formed and in their place, each with the word in its parentheses.
pub fn valid<'a>(
    annotations: &'a [Annotation],
    place: Annotated,
    errors: &mut Vec<Diagnostic>,
) -> Vec<(&'a Annotation, Option<&'a Name>)> {
    let mut accepted: Vec<(&Annotation, _)> = Vec::new();
    for annotation in annotations {
        let name = &annotation.name;
        match problem(annotation, place) {
            Some(error) => errors.push(error),
            None if accepted.iter().any(|(earlier, _)| earlier.name.text == name.text) => {
                errors.push(Diagnostic::new(name.span, format!("`@{}` is given twice", name.text)));
            }
            None => accepted.push((annotation, annotation.settings.first().map(|(word, _)| word))),
        }
    }
    accepted
}

fn problem(Annotation { name, settings }: &Annotation, place: Annotated) -> Option<Diagnostic> {
    let error = |message: String| Some(Diagnostic::new(name.span, message));
    let text = name.text.as_str();
    let Some(&(_, home, example)) = KNOWN.iter().find(|known| known.0 == text) else {
        let public = KNOWN.iter().filter(|known| known.1 != Annotated::LibraryFunction).map(|known| known.0);
        let list = format!("the annotations are @{}", public.clone().collect::<Vec<_>>().join(", @"));
        let help = did_you_mean(text, public).map_or(list.clone(), |guess| format!("{guess}\n{list}"));
        return error(format!("there is no annotation `@{text}`")).map(|error| error.help(help));
    };
    let is_well_formed = match settings.split_first() {
        None => example.is_empty(),
        Some(((_, value), rest)) => {
            !example.is_empty() && value.is_none() && rest.iter().all(|(_, value)| text == "sampler" && value.is_some())
        }
    };
    match () {
        () if home != place => error(format!("`@{text}` goes before {}", home.text())),
        () if is_well_formed => None,
        () if text == "sampler" => error("write this as `@sampler(name)` or `@sampler(name, key = value)`".into()),
        () => error(format!("write this as `@{text}{example}`")),
    }
}

pub fn on_block(annotations: &[Annotation], facts: &mut Facts, errors: &mut Vec<Diagnostic>) {
    for (annotation, word) in valid(annotations, Annotated::Block, errors) {
        match (annotation.name.text.as_str(), word) {
            (_, Some(name)) => {
                let pairs = annotation.settings.iter();
                let settings = pairs.filter_map(|(key, value)| Some((key.text.clone(), value.clone()?.text))).collect();
                if facts.sampler.replace(SamplerRequest { name: name.text.clone(), settings }).is_some() {
                    errors.push(Diagnostic::new(annotation.name.span, "`@sampler` is given twice"));
                }
            }
            ("multimodal", _) => facts.multimodal = true,
            ("nonsmooth", _) => facts.nonsmooth = true,
            ("expensive", _) => facts.expensive = true,
            _ => facts.log_concave = true,
        }
    }
}

pub fn on_function(signature: &Signature, errors: &mut Vec<Diagnostic>) -> Traits {
    let Name { text: function, span } = &signature.name;
    let place = if span.is_in_library() { Annotated::LibraryFunction } else { Annotated::Function };
    let (density, draws) = (is_density(function), function.ends_with("_rng"));
    let mut traits = Traits::default();
    for (Annotation { name, .. }, word) in valid(&signature.annotations, place, errors) {
        let (flag, is_suited, suffixes) = match name.text.as_str() {
            "elementwise" => (&mut traits.is_elementwise, true, ""),
            "vectorized" => (&mut traits.is_vectorized, true, ""),
            "estimate" => (&mut traits.is_estimate, density, "`_lpdf` or `_lpmf`"),
            "unnormalized" => (&mut traits.is_unnormalized, density, "`_lpdf` or `_lpmf`"),
            "approximate" => (&mut traits.is_approximate, draws, "`_rng`"),
            _ => {
                traits.surrogate = word.cloned();
                (&mut true, density || draws, "`_lpdf`, `_lpmf` or `_rng`")
            }
        };
        *flag = true;
        if !is_suited {
            let message = format!("`@{}` goes on a function whose name ends in {suffixes}", name.text);
            errors.push(Diagnostic::new(name.span, message));
        }
    }
    traits
}
