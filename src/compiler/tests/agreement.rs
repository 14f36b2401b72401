//! Generated programs mean the same interpreted and compiled, and their gradients match finite differences.

use super::generator::Generator;
use super::{check_against_interpreter, compile};
use crate::shared::density::Density;

#[test]
fn generated_programs_agree() {
    // `GENERATED=5000` looks further.
    let count = std::env::var("GENERATED").map_or(400, |count| count.parse().unwrap());
    let failures: Vec<_> = (0..count).filter_map(|seed| check(seed).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn check(seed: u64) -> Result<(), String> {
    let mut generator = Generator::new(seed);
    let text = generator.model();
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let model = compile(&text, generator.data());
        (0..2).try_for_each(|_| {
            let [point, direction] = [(); 2].map(|()| generator.point(model.facts().dimension));
            check_against_interpreter(&model, &point, &[direction])
        })
    }));
    checked.unwrap_or(Err("it panicked".into())).map_err(|fault| format!("seed {seed}: {fault}\n{text}"))
}
