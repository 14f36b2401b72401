//! Generated programs mean the same interpreted and compiled, and their gradients match finite differences.

use super::generator::Generator;
use super::{check_against_interpreter, compile};
use crate::shared::density::Density;

#[test]
fn generated_programs_agree() {
    // `GENERATED=5000` looks further.
    let count = std::env::var("GENERATED").map_or(400, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut generator = Generator::new(seed);
        let text = generator.model();
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let model = compile(&text, generator.data());
            (0..2).try_for_each(|_| {
                let [point, direction] = [(); 2].map(|()| generator.point(model.facts().dimension));
                check_against_interpreter(&model, &point, &[direction])
            })
        }));
        assert_eq!(checked.ok(), Some(Ok(())), "seed {seed}:\n{text}");
    }
}
