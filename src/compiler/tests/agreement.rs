//! Generated programs mean the same interpreted and compiled, in either wording, and with any passes left out.

use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::generator::Generator;
use super::twins::wordings;
use super::{check_against_interpreter, compile_with, gap};
use crate::compiler::model::{Model, Pipeline};
use crate::interface::density::{Density, Part, Rng};

#[test]
fn generated_programs_agree() {
    // `GENERATED=1000..5000` looks further.
    let range = std::env::var("GENERATED").unwrap_or("0..1000".into());
    let (first, end) = range.split_once("..").unwrap();
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let failures = seeds.into_par_iter().filter_map(|seed| check(seed).err()).inspect(|why| println!("{why}"));
    assert_eq!(failures.count(), 0);
}

fn check(seed: u64) -> Result<(), String> {
    let (mut generator, mut rng, mut pipeline) = (Generator::new(seed), Rng::seed_from_u64(!seed), Pipeline::full());
    let (text, data) = (generator.model(), generator.data());
    if seed.is_multiple_of(5) {
        pipeline.0.retain(|_| rng.random_bool(0.8));
    }
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let models: Vec<_> = wordings(&text).iter().map(|text| compile_with(text, data.clone(), &pipeline)).collect();
        (0..2).try_for_each(|_| {
            let [point, direction] = generator.point(models[0].facts().dimension);
            check_against_interpreter(&models[0], &point, &[direction])?;
            models[1..].iter().try_for_each(|twin| check_twins([&models[0], twin], &point))
        })
    }));
    let passes: Vec<_> = pipeline.names().collect();
    checked.unwrap_or(Err("it panicked".into())).map_err(|fault| format!("seed {seed}: {fault}\n{passes:?}\n{text}"))
}

fn check_twins(models: [&Model; 2], point: &[f64]) -> Result<(), String> {
    let [first, second] = models.map(|model| {
        let mut numbers = vec![0.0; 1 + point.len()];
        numbers[0] = model.evaluator(Part::Posterior).unwrap().gradient(point, &mut numbers[1..]).unwrap();
        numbers.truncate(if numbers[0].is_finite() { usize::MAX } else { 1 });
        numbers
    });
    match first.iter().zip(&second).position(|(&a, &b)| !(a == b || gap(a, b) <= 1e-6)) {
        Some(at) => {
            Err(format!("number {at} of the value and gradient is {} or {}, by the wording", first[at], second[at]))
        }
        None => Ok(()),
    }
}
