//! What the end of a function's name says about it.

fn ends_with_any(name: &str, suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| name.ends_with(suffix))
}

pub fn is_density(name: &str) -> bool {
    ends_with_any(name, &["_lpdf", "_lpmf", "_lupdf", "_lupmf"])
}

/// Whether `|` follows the first argument.
pub fn has_variate(name: &str) -> bool {
    is_density(name) || ends_with_any(name, &["_cdf", "_lcdf", "_lccdf"])
}

/// Whether it may draw random numbers or add to the log density.
pub fn has_effects(name: &str) -> bool {
    ends_with_any(name, &["_rng", "_lp", "_jacobian"])
}

/// Without its suffix.
pub fn stem(name: &str) -> &str {
    name.rsplit_once('_').map_or(name, |(stem, _)| stem)
}

/// Densities keep their constants, so the unnormalised names mean the same functions.
pub fn canonical(name: &str) -> String {
    match name.rsplit_once('_') {
        Some((stem, "lupdf")) => format!("{stem}_lpdf"),
        Some((stem, "lupmf")) => format!("{stem}_lpmf"),
        _ => name.to_owned(),
    }
}
