//! Whether a lower tolerance would give another posterior, as the particles nearest to the data foretell.

use super::particle::Particle;
use crate::inference::likelihood_free::mean;
use crate::math::special::normal_quantile;

/// The change that matters: of a centre in standard deviations, and of a spread relative to itself.
const LARGEST_CHANGE: f64 = 0.15;
/// One particle in so many counts as near. The small groups show a mode that has only begun to appear.
const RARITIES: [usize; 4] = [2, 8, 32, 128];
/// The mean absolute value of a standard normal variable.
const MEAN_SIZE: f64 = 0.797_884_560_8;

/// Whether some coordinate's centre or spread differs among the nearest particles by more than chance, and by enough
/// to matter when extrapolated to a distance of zero.
pub fn is_drifting<'a>(particles: impl Iterator<Item = &'a Particle>, false_alarms: f64) -> bool {
    let mut particles: Vec<&Particle> = particles.filter(|particle| particle.distance.is_finite()).collect();
    particles.sort_by(|a, b| a.distance.total_cmp(&b.distance).then(a.state.point[0].total_cmp(&b.state.point[0])));
    // Without copies, each distance comes from a simulation of its own.
    particles.dedup_by(|a, b| a.state.point == b.state.point);
    let Some(farthest) = particles.last() else { return false };
    let (count, dimension) = (particles.len(), farthest.state.point.len());
    // The bias of a tolerance grows as its square.
    let reach = |nearest: usize| mean(particles[..nearest].iter().map(|particle| particle.distance.powi(2)));
    let groups = RARITIES.map(|rarity| {
        // A group takes all the particles that are tied with its last, unless that leaves no others.
        let edge = particles[count / rarity].distance;
        let near = particles.partition_point(|one| one.distance <= edge && one.distance < farthest.distance);
        (near, reach(count) / (reach(count) - reach(near)))
    });
    // Chance passes this many standard errors in some comparison at most as often as `false_alarms`.
    let limit = -normal_quantile(0.5 * false_alarms / (2 * RARITIES.len() * dimension) as f64);
    let differs = |values: &[f64]| {
        let centre = mean(values.iter().copied());
        let variance = mean(values.iter().map(|value| (value - centre).powi(2)));
        groups.iter().filter(|(near, _)| *near > 0).any(|&(near, extrapolation)| {
            let change = (mean(values[..near].iter().copied()) - centre).abs();
            let error = (variance * (1.0 / near as f64 - 1.0 / count as f64)).sqrt();
            change > limit * error && change * extrapolation > LARGEST_CHANGE
        })
    };
    // Normal scores of the ranks are the same on any scale, and have no heavy tails.
    let ranked_scores: Vec<f64> = (0..count).map(|rank| normal_quantile((rank as f64 + 0.5) / count as f64)).collect();
    (0..dimension).any(|index| {
        let (mut order, mut scores) = ((0..count).collect::<Vec<_>>(), vec![0.0; count]);
        order.sort_by(|&a, &b| particles[a].state.point[index].total_cmp(&particles[b].state.point[index]));
        order.iter().zip(&ranked_scores).for_each(|(&place, &score)| scores[place] = score);
        differs(&scores) || differs(&scores.iter().map(|score| score.abs() / MEAN_SIZE).collect::<Vec<_>>())
    })
}
