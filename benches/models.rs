//! The time to compile each example to a callable gradient, and the time of one gradient.

use std::hint::black_box;
use std::path::Path;

use criterion::{Criterion, criterion_group, criterion_main};
use vinemc::Model;

const EXAMPLES: [&str; 6] =
    ["eight_schools", "logistic_regression", "poisson_regression", "robust_regression", "time_series", "compartment"];

fn models(criterion: &mut Criterion) {
    for name in EXAMPLES {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name);
        let [text, data] = ["model.vmc", "data.json"].map(|file| std::fs::read_to_string(folder.join(file)).unwrap());
        let model = Model::compile(&text, &data).unwrap();
        let (point, mut gradient) = (vec![0.1; model.dimension()], vec![0.0; model.dimension()]);

        criterion.bench_function(&format!("compile/{name}"), |bencher| {
            bencher.iter(|| {
                // Machine code is made at the first call.
                let model = Model::compile(&text, &data).unwrap();
                model.evaluator().unwrap().log_density_gradient(&point, &mut gradient).unwrap()
            });
        });
        let mut evaluator = model.evaluator().unwrap();
        criterion.bench_function(&format!("gradient/{name}"), |bencher| {
            bencher.iter(|| evaluator.log_density_gradient(black_box(&point), &mut gradient).unwrap());
        });
    }
}

criterion_group!(benches, models);
criterion_main!(benches);
