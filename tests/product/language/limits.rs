//! No input crashes the front end, and none past a limit takes long to refuse.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::*;

/// Runs on a stack much smaller than any thread's default.
fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(512 << 10).spawn(test).unwrap().join().unwrap();
}

/// Ways to go `n` deep.
fn nestings(n: usize) -> Vec<String> {
    let expressions = [
        ("(", "x", ")"),
        ("-", "x", ""),
        ("x + ", "x", ""),
        ("1 ^ ", "x", ""),
        ("abs(", "x", ")"),
        ("0 ? x : ", "x", ""),
    ];
    let statements = [("{", "", "}"), ("if (x > 0) ", ";", ""), ("if (x > 0) ; else ", ";", "")];
    let nest = |(before, inside, after): (&str, &str, &str)| format!("{}{inside}{}", before.repeat(n), after.repeat(n));
    let codes = expressions.map(|parts| format!("target += {};", nest(parts))).into_iter().chain(statements.map(nest));
    codes.map(|code| format!("parameters {{ real x; }} model {{ {code} }}")).collect()
}

#[test]
fn deep_nesting_compiles_or_is_refused() {
    on_small_stack(|| {
        for text in nestings(190) {
            assert!(!define(&text).unwrap().syntax_tree().is_empty());
            assert!(density(&model(&text, "{}"), Part::Posterior, &[1.0]).is_finite());
        }
        for text in nestings(50_000) {
            assert!(failure(&text, "{}").contains("nested too deeply"));
        }
        let long_sum = format!("parameters {{ vector[2] x; }} model {{ target += {}x; }}", "x + ".repeat(1900));
        assert_eq!(density(&model(&long_sum, "{}"), Part::Posterior, &[1.0, 1.0]), 3802.0);
    });
}

#[test]
fn sizes_past_a_limit_are_refused() {
    let chain = |count: usize, calls: &str| {
        let link = |k: usize| format!("real f{k}(real x) {{ return {}; }}", calls.replace('#', &format!("f{}", k - 1)));
        let links: String = (1..=count).map(link).collect();
        format!("functions {{ real f0(real x) {{ return x; }} {links} }} model {{ target += f{count}(1); }}")
    };
    for (text, complaint) in [
        (" ".repeat(5 << 20), "limit of 4 MiB"),
        (chain(1000, "#(x)"), "nest past the limit"),
        (chain(40, "#(#(x))"), "operations"),
        ("model { matrix[1000000, 1000000] m; }".into(), "passes the limit"),
        ("model { target += rep_vector(0, 1000000000000); }".into(), "must be from 0 to"),
        ("parameters { vector[100000000] x; }".into(), "a draw passes the limit"),
        ("functions { int f(int n) { return f(n + 1); } } model { target += f(0); }".into(), "deep"),
    ] {
        let message = failure(&text, "{}");
        assert!(message.contains(complaint), "{message}");
    }
}

#[test]
fn mutated_models_never_panic() {
    let folders = ["examples", "tests/exact/cases"].into_iter().flat_map(|root| std::fs::read_dir(root).unwrap());
    let mut folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    let read = |folder: &std::path::PathBuf| {
        let text =
            ["model.vmc", "model.stan"].iter().find_map(|name| std::fs::read_to_string(folder.join(name)).ok())?;
        Some((text, json(&std::fs::read_to_string(folder.join("data.json")).ok()?)))
    };
    let models: Vec<_> = folders.iter().filter_map(read).collect();
    let split = |text: &str| {
        text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect::<Vec<_>>()
    };
    let odd = ["é", "\"", "/*", "'", "[]", "{}", "[:]", "0", "-", "@", "#include ", "\0"].map(String::from);
    let (mut rng, mut accepted) = (Rng::seed_from_u64(1), 0);
    for _ in 0..1500 {
        let (text, data) = models.choose(&mut rng).unwrap();
        let mut tokens = split(text);
        for _ in 0..rng.random_range(1..3) {
            let (at, other) = (rng.random_range(0..tokens.len()), tokens.choose(&mut rng).unwrap().clone());
            match rng.random_range(0..4) {
                0 => drop(tokens.remove(at)),
                1 => tokens.insert(at, other),
                2 => tokens[at] = other,
                _ => tokens.insert(at, odd.choose(&mut rng).unwrap().clone()),
            }
        }
        match define(&tokens.concat()).and_then(|definition| Model::new(definition, data.clone(), 1)) {
            Ok(_) => accepted += 1,
            Err(error) => assert!(error.to_string().starts_with("error: ")),
        }
    }
    assert!(accepted > 50, "only {accepted} mutations reached lowering");
}
