//! The syntax tree and the lowered IR, as text.

use std::sync::Arc;

use vinemc::compiler::check::check;
use vinemc::compiler::ir::verify::verify;
use vinemc::compiler::lower::{Context, Lowering};
use vinemc::compiler::syntax::tree::SectionKind;
use vinemc::compiler::syntax::{parse, read};

use super::*;

/// The density, before any pass, of a model without data whose variables all have three elements.
fn lowered(text: &str) -> String {
    let sources = read("model.vmc", text, &mut |_, _| Err(String::new())).unwrap();
    let (program, mut functions) = check(&parse(text).unwrap()).unwrap();
    let parameters = program.declarations(SectionKind::Parameters);
    let shapes =
        parameters.map(|(declaration, variable)| (declaration.variable, vec![3; variable.ty.rank()])).collect();
    let context = Context {
        sources: Arc::new(sources),
        program: Arc::new(program),
        constants: Default::default(),
        shapes,
        fitted: Default::default(),
    };
    let program = Lowering::new(&context, &mut functions).density(Part::Posterior).unwrap().program;
    verify(&program).unwrap();
    program.to_string()
}

#[test]
fn syntax_tree() {
    let text = r#"functions {
          @estimate real f_lpdf(real y, data array[,] int n) { while (1) { if (y > 0) break; else continue; } return -y ^ 2; }
        }
        parameters { @block(a) array[2] vector<lower=-1, upper=1 + 2>[3] v, w; }
        @sampler(cimh, prerun = 5000) model {
          real x = 1 + 2 * 3 %/% 4 < 5 || !6 ? [1, 2.5] * v[1][:2] : {7}[1];
          for (i in 1:2) v[i, 2:]' ~ normal(0, 1) T[, 3];
          for (u in w) profile("p") { target += normal_lpdf(u | 0, 1); print("u", u); }
        }"#;
    insta::assert_snapshot!(define(text).unwrap().syntax_tree());
}

#[test]
fn lowered_ir() {
    let sources = [
        "parameters { real a; vector[3] x; }\nmodel { vector[3] mu = a + 2 * x[{3, 1, 1}]; target += -mu .* x; }",
        "parameters { matrix[3, 3] m; vector[3] x; }\nmodel { vector[3] y = m * x; y[2:3] = y[1:2]; target += y' * x; }",
        "functions { real f(real x) { if (x < 0) return 3 * x; return x; } }\nparameters { real x; } model { target += f(x); }",
        "parameters { vector[3] x; }\nmodel { for (i in 1:3) { if (x[i] > 0) break; target += x[i]; } }",
    ];
    let text = transcript(sources.map(|source| (source, lowered(source))));
    insta::assert_snapshot!(text);
}
