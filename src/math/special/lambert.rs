//! The real branches of Lambert's W function.

/// The `w` for which `w exp(w) = x`: at most -1 on the lower branch, and at least -1 on the other.
pub fn lambert_w(x: f64, is_lower: bool) -> f64 {
    let branch_point = -(-1f64).exp();
    if x < branch_point || is_lower && x > 0.0 {
        f64::NAN
    } else if x == branch_point {
        -1.0
    } else {
        xsf::lambertw(x.into(), -isize::from(is_lower), 1e-10).re
    }
}
