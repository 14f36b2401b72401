//! Maximising a smooth function of one variable in few evaluations.

/// The best point found between the bounds, with its value. Walks uphill from `start` in growing steps until the
/// peak is bracketed, then fits parabolas until they promise less than `tolerance`.
pub fn maximize(
    mut function: impl FnMut(f64) -> f64,
    start: f64,
    step: f64,
    [low, high]: [f64; 2],
    tolerance: f64,
) -> (f64, f64) {
    let mut probe = |x: f64| {
        let x = x.clamp(low, high);
        (x, function(x).max(f64::MIN))
    };
    let start = start.clamp(low + step, high - step);
    let (mut behind, mut best) = (probe(start), probe(start + step));
    if behind.1 > best.1 {
        (behind, best) = (best, behind);
    }
    let mut ahead = probe(2.0 * best.0 - behind.0);
    while ahead.1 >= best.1 {
        if ahead.0 == best.0 {
            return best;
        }
        (behind, best) = (best, ahead);
        ahead = probe(best.0 + 2.0 * (best.0 - behind.0));
    }
    for _ in 0..12 {
        let slopes = [behind, ahead].map(|side| (side.1 - best.1) / (side.0 - best.0));
        let curvature = (slopes[1] - slopes[0]) / (ahead.0 - behind.0);
        let shift = 0.5 * (behind.0 - best.0 - slopes[0] / curvature);
        if !shift.is_finite() || -curvature * shift * shift < tolerance {
            break;
        }
        let trial = probe(best.0 + shift);
        let (same_side, other_side) =
            if shift * (ahead.0 - best.0) > 0.0 { (&mut ahead, &mut behind) } else { (&mut behind, &mut ahead) };
        if trial.1 > best.1 {
            (*other_side, best) = (best, trial);
        } else {
            *same_side = trial;
        }
    }
    best
}
