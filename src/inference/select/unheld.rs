//! Finds parameters that nothing holds in place, such as one that is declared and never used.

use rand::RngExt;

use crate::inference::options::Options;
use crate::inference::target::Target;
use crate::interface::density::{Fault, Part};

/// How far along a coordinate the density must keep from falling.
const DISTANCES: [f64; 4] = [1.0, 7.0, 50.0, 300.0];

/// The names of parameters along which the log density is a straight line that never falls, in one direction or both.
pub fn find(target: &Target, options: &Options) -> Result<Vec<String>, Fault> {
    let (mut probe, mut rng, names) = (target.probe(), options.rng("unheld", 0), &target.facts().parameter_names);
    let mut sample = || {
        let point: Vec<f64> = (0..target.dimension()).map(|_| rng.random_range(-1.0..1.0)).collect();
        let mut gradient = point.clone();
        probe.gradient(&point, &mut gradient).map(|value| (point, value, gradient))
    };
    let ((point, value, slopes), (_, other_value, other_slopes)) = (sample()?, sample()?);
    if !(value.is_finite() && other_value.is_finite()) {
        return Ok(Vec::new());
    }
    let mut moved = point.clone();
    'coordinates: for (index, &slope) in slopes.iter().enumerate() {
        // No Jacobian gives another slope, and a steady one that the model gives may end further out.
        if slope != other_slopes[index] || (slope != 0.0 && slope != 1.0) {
            continue;
        }
        let reach = if slope == 0.0 { &[1.0, -1.0, 1e4, -1e4, 1e12, -1e12][..] } else { &[1.0] };
        for step in reach.iter().flat_map(|reach| DISTANCES.map(|distance| reach * distance)) {
            moved[index] = point[index] + step;
            let surprise = probe.value(&moved)? - value - slope * step;
            if surprise.abs() > 1e-9 * (1.0 + value.abs()) {
                moved[index] = point[index];
                continue 'coordinates;
            }
        }
        moved[index] = point[index] + 1.0;
    }
    if moved == point {
        return Ok(Vec::new());
    }
    let (mut before, mut after) = (vec![0.0; names.len()], vec![0.0; names.len()]);
    probe.evaluator(Part::Posterior)?.constrain(&point, &mut before)?;
    probe.evaluator(Part::Posterior)?.constrain(&moved, &mut after)?;
    Ok((0..names.len()).filter(|&index| before[index] != after[index]).map(|index| names[index].clone()).collect())
}
