//! Indexes the standard library by function name, so that a model pays to parse only the definitions it uses.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "vmc") {
            files.push(path);
        }
    }
    Ok(())
}

/// The name before the first parenthesis that is not an annotation's.
fn defined_name(definition: &str) -> Option<&str> {
    definition.split('(').find_map(|before| {
        let stem = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        (!stem.ends_with('@')).then(|| &before[stem.len()..])
    })
}

/// The byte range of each definition: from code at column 0 to a line there that ends with a closing brace.
fn definitions(text: &str) -> Vec<(usize, usize)> {
    let (mut found, mut start, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        if !line.starts_with([' ', '\t', '\r', '\n', '/']) {
            let first = *start.get_or_insert(offset);
            if line.trim_end().ends_with('}') {
                found.push((first, offset + line.len()));
                start = None;
            }
        }
        offset += line.len();
    }
    found
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=stdlib");
    let mut paths = Vec::new();
    collect(Path::new("stdlib"), &mut paths)?;
    paths.sort();

    let (mut files, mut entries) = (String::new(), Vec::new());
    for (file, path) in paths.iter().enumerate() {
        let text = fs::read_to_string(path)?;
        writeln!(files, "({path:?}, {text:?}),")?;
        for (start, end) in definitions(&text) {
            let name = defined_name(&text[start..end]).unwrap_or_default();
            entries.push((name.to_owned(), file, start, end));
        }
    }
    entries.sort();

    // Offsets into one string, rather than a string each, leave the loader nothing to relocate.
    let (mut names, mut table) = (String::new(), String::new());
    for (name, file, start, end) in &entries {
        let at = names.len();
        names.push_str(name);
        writeln!(table, "IndexEntry {{ name: ({at}, {}), file: {file}, start: {start}, end: {end} }},", names.len())?;
    }
    let code = format!(
        "pub static FILES: &[(&str, &str)] = &[{files}];\n\
         static NAMES: &str = {names:?};\n\
         pub static ENTRIES: &[IndexEntry] = &[{table}];\n"
    );
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("stdlib.rs"), code)?)
}
