//! Imports point one way, and what is dangerous stays in its place.

use std::path::Path;

/// Each source file's path below `src`, and its code without comments or unit tests.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
            if path.is_dir() {
                folders.push(path);
            } else if name.ends_with(".rs") && !name.contains("tests") {
                let text = std::fs::read_to_string(path).unwrap();
                let lines = text.lines().take_while(|line| *line != "mod tests {");
                sources.push((name, lines.filter(|line| !line.trim_start().starts_with("//")).collect()));
            }
        }
    }
    assert!(sources.len() > 50);
    sources
}

#[track_caller]
fn assert_only_in(word: &str, allowed: &[&str]) {
    let strays: Vec<_> = (sources().into_iter())
        .filter(|(name, code)| code.contains(word) && !allowed.iter().any(|place| name.starts_with(place)))
        .map(|(name, _)| name)
        .collect();
    assert!(strays.is_empty(), "`{word}` belongs in {allowed:?}, but is in {strays:?}");
}

#[test]
fn layers_import_downward() {
    assert_only_in("crate::app", &["app", "api.rs"]);
    assert_only_in("crate::compiler", &["compiler", "app", "api.rs"]);
    assert_only_in("crate::inference", &["inference", "app", "api.rs"]);
}

#[test]
fn compiler_stages_import_only_earlier_ones() {
    let stages = ["syntax", "check", "ir", "passes", "autodiff", "jit", "executable", "lower", "model"];
    for (name, code) in sources() {
        let Some(own) = stages.iter().position(|stage| name.starts_with(&format!("compiler/{stage}/"))) else {
            continue;
        };
        for later in &stages[own + 1..] {
            assert!(!code.contains(&format!("compiler::{later}")), "{name} imports {later}");
        }
    }
}

#[test]
fn only_the_jit_names_cranelift() {
    assert_only_in("cranelift", &["compiler/jit"]);
}

#[test]
fn only_the_app_touches_files() {
    assert_only_in("std::fs", &["app"]);
}

#[test]
fn unsafe_code_is_in_the_jit_and_the_kernels() {
    assert_only_in("unsafe ", &["compiler/jit", "math/simd"]);
}
