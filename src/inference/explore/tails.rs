//! Scans outwards along the axes, for mass that the draws have missed or that has no end.
//!
//! Along a line through a draw, the share of the density that lies past some point is an unbiased estimate of the
//! posterior's mass there.

use rand::RngExt;

use crate::inference::options::Options;
use crate::inference::target::{Probe, State, Target};
use crate::interface::density::{Fault, Part};
use crate::math::log_sums::log_add_exp;

/// Each probe goes this many times as far as the last.
const GROWTH: f64 = 4.0;
/// A stretch whose log mass is this far below the draws' own is empty, and two in a row end the scan.
const EMPTY: f64 = -14.0;
/// After this many probes the steps grow ever faster, to reach the end of floating point.
const EVEN_PROBES: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tail {
    /// The share of the line's mass that lies beyond the edge.
    Holds(f64),
    /// The model rejects points just beyond the edge, before the density has fallen.
    Wall,
    Endless,
}

/// Far from the mass a model may fail, or its solvers may labour, where it never would in a run.
fn rise(base: &State, coordinate: usize, to: f64, probe: &mut Probe) -> Result<f64, Fault> {
    let mut point = base.point.clone();
    point[coordinate] = to;
    probe.is_hurried = true;
    match probe.gradient(&point, &mut base.point.clone()) {
        Err(Fault::Model(_)) => Ok(f64::NEG_INFINITY),
        value => Ok(value? - base.log_density),
    }
}

/// Whether the density is still high where the model begins to reject the way to `rejected`.
fn is_cliff(base: &State, coordinate: usize, mut rejected: f64, probe: &mut Probe) -> Result<bool, Fault> {
    let mut accepted = base.point[coordinate];
    for _ in 0..8 {
        let middle = accepted.midpoint(rejected);
        match rise(base, coordinate, middle, probe)? {
            f64::NEG_INFINITY => rejected = middle,
            ..EMPTY => return Ok(false),
            _ => accepted = middle,
        }
    }
    Ok(true)
}

/// Goes from `base` along a coordinate, past one end of the `range` that is already known.
pub fn scan(
    base: &State,
    coordinate: usize,
    range: [f64; 2],
    is_upward: bool,
    probe: &mut Probe,
) -> Result<Tail, Fault> {
    let (edge, width) = (range[usize::from(is_upward)], range[1] - range[0]);
    let (mut distance, sign) = (0.1 * width, if is_upward { 1.0 } else { -1.0 });
    let (mut outer, mut empties) = (f64::NEG_INFINITY, 0);
    for probes in 0.. {
        let place = edge + sign * distance;
        if !place.is_finite() {
            return Ok(Tail::Endless);
        }
        let mass = rise(base, coordinate, place, probe)? + (distance * GROWTH.ln() / width).ln();
        if probes == 0 && mass == f64::NEG_INFINITY {
            return Ok(if is_cliff(base, coordinate, place, probe)? { Tail::Wall } else { Tail::Holds(0.0) });
        }
        outer = log_add_exp(outer, mass);
        empties = if mass < EMPTY.max(outer + EMPTY) { empties + 1 } else { 0 };
        if empties == 2 || distance == 0.0 {
            break;
        }
        distance *= if probes < EVEN_PROBES { GROWTH } else { GROWTH.powi(2 * (probes - EVEN_PROBES + 1)) };
    }
    if outer < 0.7 * EMPTY {
        return Ok(Tail::Holds(0.0));
    }
    // The line may be far narrower than the range, so its own mass is summed on all scales.
    let mut total = outer;
    for side in [-1.0, 1.0] {
        for distance in (0..24).map(|halvings| 0.7 * width * 0.5f64.powi(halvings)) {
            let place = base.point[coordinate] + side * distance;
            if (range[0]..=range[1]).contains(&place) {
                total = log_add_exp(total, rise(base, coordinate, place, probe)? + (distance * 2f64.ln() / width).ln());
            }
        }
    }
    Ok(Tail::Holds((outer - total).exp()))
}

/// The names of the parameters that change when these coordinates do.
pub fn moved_by(point: &[f64], coordinates: &[usize], probe: &mut Probe) -> Result<Vec<String>, Fault> {
    let (names, mut tame) = (&probe.facts().parameter_names, point.to_vec());
    let mut rows = [(); 2].map(|()| vec![0.0; names.len()]);
    for (row, place) in rows.iter_mut().zip([0.5, 1.5]) {
        coordinates.iter().for_each(|&coordinate| tame[coordinate] = place);
        probe.evaluator(Part::Tractable)?.constrain(&tame, row)?;
    }
    Ok((0..names.len()).filter(|&index| rows[0][index] != rows[1][index]).map(|index| names[index].clone()).collect())
}

/// The parameters along which the density plainly has no end, such as one that is declared and never used.
pub fn endless_parameters(near: &[f64], target: &Target, options: &Options) -> Result<Vec<String>, Fault> {
    let (mut probe, mut rng) = (target.probe(), options.rng("endless", 0));
    let mut sample = || {
        let point: Vec<f64> = near.iter().map(|x| x + rng.random_range(-0.01..0.01)).collect();
        let mut gradient = point.clone();
        probe.gradient(&point, &mut gradient).map(|log_density| (State { point, log_density }, gradient))
    };
    let ((base, slopes), (other, other_slopes)) = (sample()?, sample()?);
    let mut endless = Vec::new();
    // Only where the density is a straight line, which shows without a scan, is it worth one so early.
    for coordinate in (0..near.len())
        .filter(|&at| slopes[at] == other_slopes[at] && (base.log_density + other.log_density).is_finite())
    {
        let range = [-1.0, 1.0].map(|side| base.point[coordinate] + side);
        if scan(&base, coordinate, range, slopes[coordinate] >= 0.0, &mut probe)? == Tail::Endless {
            endless.push(coordinate);
        }
    }
    if endless.is_empty() { Ok(Vec::new()) } else { moved_by(&base.point, &endless, &mut probe) }
}
