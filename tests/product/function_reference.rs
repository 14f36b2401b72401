//! Keeps `docs/functions.md` in step with the standard library's comments.

use std::fs;
use std::path::{Path, PathBuf};

const MARKER: &str = "<!-- The rest is generated from stdlib/. -->\n";

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn title(path: &Path) -> String {
    let words = path.file_stem().unwrap().to_str().unwrap().replace('_', " ");
    words[..1].to_uppercase() + &words[1..]
}

/// A line of a table for each public function in one file.
fn rows(source: &str) -> String {
    let (mut rows, mut comment, mut mark) = (String::new(), String::new(), "");
    let mut previous = String::new();
    let mut lines = source.lines();
    while let Some(line) = lines.next() {
        if let Some(text) = line.strip_prefix("///") {
            comment += text;
        } else if line.starts_with('@') {
            mark = if line.starts_with("@elementwise") { " E" } else { " V" };
        } else if line.starts_with(char::is_alphabetic) {
            let mut header = line.to_owned();
            while !header.contains('{') {
                header = format!("{header} {}", lines.next().unwrap().trim());
            }
            let signature = header.split('{').next().unwrap().trim().replace("( ", "(");
            let name = signature.split('(').next().unwrap().rsplit(' ').next().unwrap();
            if !name.ends_with('_') {
                assert!(!comment.is_empty() || name == previous, "{name} needs a /// comment");
                let is_conditional = ["_lpdf", "_lpmf", "cdf"].iter().any(|suffix| name.ends_with(suffix));
                let shown = signature.replacen(", ", " | ", usize::from(is_conditional));
                let [shown, meaning] = [&shown, &comment].map(|text| text.replace('|', "\\|"));
                rows += &format!("| `{shown}`{mark} |{meaning} |\n");
            }
            (comment, mark, previous) = (String::new(), "", name.to_owned());
        }
    }
    rows
}

#[test]
fn the_function_reference_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = root.join("docs/functions.md");
    let written = fs::read_to_string(&path).unwrap();
    let mut current = written.split_inclusive(MARKER).next().unwrap().to_owned();
    for folder in entries(&root.join("stdlib")).iter().filter(|path| path.is_dir()) {
        let tables = entries(folder).into_iter().map(|file| (title(&file), rows(&fs::read_to_string(file).unwrap())));
        let sections: String = tables
            .filter(|(_, rows)| !rows.is_empty())
            .map(|(title, rows)| format!("\n### {title}\n\n| Function | Meaning |\n|---|---|\n{rows}"))
            .collect();
        if !sections.is_empty() {
            current += &format!("\n## {}\n{sections}", title(folder));
        }
    }
    if std::env::var_os("UPDATE_FUNCTION_REFERENCE").is_some() {
        fs::write(path, current).unwrap();
    } else {
        assert!(written == current, "docs/functions.md is stale: run this test with UPDATE_FUNCTION_REFERENCE=1");
    }
}
