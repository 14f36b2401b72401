//! Checks that the functions of a likelihood that cannot be evaluated come with all that they need.

use super::calls::list;
use super::functions::Definition;
use super::{Functions, Instance, Pattern, Type, has_effects, is_density, stem};
use crate::interface::simulation::Intractable;
use crate::interface::source::Diagnostic;

impl Functions {
    /// What keeps a `~` statement that calls this density or simulator from being evaluated.
    pub fn obstacle(&self, instance: &Instance) -> Option<Intractable> {
        if instance.name().ends_with("_rng") {
            Some(Intractable::Simulator)
        } else if instance.traits().is_unnormalized {
            let is_approximate = self.simulator_of(&instance.definition)?.traits.is_approximate;
            Some(Intractable::Unnormalized { is_approximate })
        } else {
            instance.traits().is_estimate.then_some(Intractable::Estimate)
        }
    }

    /// The `_rng` that takes a density's arguments and returns its variate.
    fn simulator_of(&self, density: &Definition) -> Option<&Definition> {
        self.own_overloads(&format!("{}_rng", stem(&density.name.text)))
            .find(|draw| density.patterns().eq([Pattern::Exactly(draw.returns)].into_iter().chain(draw.patterns())))
    }

    pub(super) fn intractable_error(
        &self,
        definition: &Definition,
        surrogate: Option<&Instance>,
    ) -> Option<Diagnostic> {
        let (name, traits, stem) = (&definition.name.text, &definition.traits, stem(&definition.name.text));
        let densities = ["_lpdf", "_lpmf"].map(|suffix| format!("{stem}{suffix}"));
        let mut densities = densities.iter().flat_map(|name| self.own_overloads(name));
        let error = |message: String, help: String| Some(Diagnostic::new(definition.name.span, message).help(help));
        let draws = name.ends_with("_rng");
        match surrogate {
            _ if !draws && !is_density(name) => None,
            _ if traits.is_estimate && traits.is_unnormalized => error(
                format!("`{name}` cannot be both `@estimate` and `@unnormalized`"),
                "an estimate must include every factor that depends on the parameters".into(),
            ),
            _ if traits.is_unnormalized && !draws && self.simulator_of(definition).is_none() => {
                let ((_, variate), rest) = definition.parameters.split_first()?;
                let arguments = list(rest.iter().map(|(name, pattern)| format!("{pattern} {}", name.text)));
                error(
                    format!("`{name}` is `@unnormalized`, but there is no simulator to cancel its constant with"),
                    format!("define `{variate} {stem}_rng({arguments})`, marked `@approximate` unless it is exact"),
                )
            }
            _ if traits.is_approximate && draws && !densities.clone().any(|one| one.traits.is_unnormalized) => error(
                format!("`{name}` is `@approximate`, but there is no `@unnormalized` density for it to serve"),
                format!("define `@unnormalized real {stem}_lpdf(...)` or `{stem}_lpmf`, or remove `@approximate`"),
            ),
            Some(cheap) if draws != cheap.name().ends_with("_rng") || !draws && !is_density(cheap.name()) => error(
                format!("`{}` cannot stand in for `{name}`", cheap.name()),
                format!("the surrogate's name must end in `{}` too", &name[stem.len()..]),
            ),
            Some(cheap) if cheap.traits().is_estimate || cheap.traits().is_unnormalized => error(
                format!("the surrogate `{}` is not a density that can be evaluated", cheap.name()),
                "a surrogate may be inaccurate, but not `@estimate` or `@unnormalized`".into(),
            ),
            Some(_) if draws => densities.next().and_then(|density| {
                error(
                    format!("`{name}` has no use for a surrogate, because `{}` is defined", density.name.text),
                    format!("put `@surrogate` on `{}`, naming a cheaper density", density.name.text),
                )
            }),
            _ => None,
        }
    }
}

/// Why a function cannot be a statement's `@summary`.
pub(super) fn summary_error(summary: &Instance, returns: Type) -> Option<String> {
    let name = summary.name();
    if returns == Type::VOID {
        Some(format!("a summary must return a vector, but `{name}` returns nothing"))
    } else {
        has_effects(name).then(|| format!("a summary must depend on the data alone, which `{name}` need not"))
    }
}
