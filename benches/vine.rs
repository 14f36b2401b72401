//! Times fitting, drawing and evaluating a vine on the job that benches/vine.py writes to standard input.

use std::hint::black_box;
use std::time::Instant;

use rand::SeedableRng;
use serde::Deserialize;
use vinemc::inference::proposals::vine::{Family, Margin, TreeWeight, Truncation, Vine, VineDistribution, VineOptions};
use vinemc::interface::density::Rng;

#[derive(Deserialize)]
struct Job {
    families: Vec<Family>,
    /// Normal scores to fit, a column for each variable.
    training: Vec<Vec<f64>>,
    /// Normal scores to evaluate, point by point.
    fresh: Vec<f64>,
    repeats: usize,
}

fn best_seconds<T>(repeats: usize, mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..repeats).map(once).fold(f64::INFINITY, f64::min)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Job { families, training, fresh, repeats } = serde_json::from_reader(std::io::stdin().lock())?;
    let dimension = training.len();
    let options = VineOptions {
        families,
        weight: TreeWeight::Kendall,
        truncation: Truncation::Trees(dimension),
        ..Default::default()
    };
    let vine = VineDistribution::new(vec![Margin::normal(0.0, 1.0); dimension], Vine::fit(&training, &options)?);
    let (mut points, mut log_densities) = (fresh.clone(), vec![0.0; fresh.len() / dimension]);
    let mut rng = Rng::seed_from_u64(1);
    let report = serde_json::json!({
        "fit": best_seconds(repeats, || Vine::fit(&training, &options)),
        "draw": best_seconds(repeats, || vine.draw(&mut rng, &mut points, &mut log_densities)),
        "evaluate": best_seconds(repeats, || vine.log_densities(&fresh, &mut log_densities)),
        "log_density": log_densities.iter().sum::<f64>() / log_densities.len() as f64,
    });
    println!("{report}");
    Ok(())
}
