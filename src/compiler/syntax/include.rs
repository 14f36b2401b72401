//! Puts included files in place.

use super::{LONGEST_TEXT, library, scan};
use crate::interface::source::{Diagnostic, Sources};

/// Given the path after `#include` and the name of the file that holds it, gives the included file's name and text.
pub type Loader<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(String, String), String>;

const DIRECTIVE: &str = "#include";
const MOST_INCLUDES: usize = 1000;
const DEEPEST_INCLUDE: usize = 32;

struct Splicer<'a> {
    sources: Sources,
    loader: Loader<'a>,
    /// The files being read, outermost first.
    open: Vec<String>,
    includes: usize,
    bytes: usize,
}

/// The error is rendered.
pub fn read(name: &str, text: &str, loader: Loader) -> Result<Sources, String> {
    let mut splicer =
        Splicer { sources: Sources::new(library::FILES), loader, open: Vec::new(), includes: 0, bytes: 0 };
    splicer.file(name, text)?;
    Ok(splicer.sources)
}

impl Splicer<'_> {
    fn file(&mut self, name: &str, text: &str) -> Result<(), String> {
        self.bytes += text.len();
        if self.bytes > LONGEST_TEXT {
            return Err(format!("error: {name} takes the model past the limit of {} MiB of text", LONGEST_TEXT >> 20));
        }
        let text = &plain(text);
        let file = self.sources.add_file(name, text);
        self.open.push(name.to_owned());
        let mut copied = 0;
        for (at, _) in scan::code(text).filter(|&(at, c)| c == '#' && text[at..].starts_with(DIRECTIVE)) {
            if at < copied {
                continue;
            }
            self.sources.append(file, copied..at);
            let (path, rest) = split_path(&text[at + DIRECTIVE.len()..]);
            copied = text.len() - rest.len();
            let (included, contents) = self.load(path, name).map_err(|why| {
                let span = self.sources.append(file, at..copied);
                self.sources.render(&[Diagnostic::new(span, format!("cannot include `{path}`: {why}"))])
            })?;
            self.file(&included, &contents)?;
            self.sources.append_line_break();
        }
        self.sources.append(file, copied..text.len());
        self.open.pop();
        Ok(())
    }

    fn load(&mut self, path: &str, from: &str) -> Result<(String, String), String> {
        self.includes += 1;
        if self.includes > MOST_INCLUDES || self.open.len() > DEEPEST_INCLUDE {
            return Err(format!("the limit is {MOST_INCLUDES} includes, nested {DEEPEST_INCLUDE} deep"));
        }
        let (name, text) = (self.loader)(path, from)?;
        if self.open.contains(&name) { Err("it includes itself".into()) } else { Ok((name, text)) }
    }
}

/// With ordinary spaces and line ends in place of those that editors and web pages leave.
fn plain(text: &str) -> String {
    let ordinary = |c| match c {
        '\u{FEFF}' | '\u{200B}'..='\u{200D}' | '\u{2060}' => None,
        '\r' | '\u{2028}' | '\u{2029}' => Some('\n'),
        _ if c.is_whitespace() && !c.is_ascii() => Some(' '),
        _ => Some(c),
    };
    text.replace("\r\n", "\n").chars().filter_map(ordinary).collect()
}

/// A path is bare, in quotes or in angle brackets.
fn split_path(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let (line, _) = text.split_once('\n').unwrap_or((text, ""));
    match line.strip_prefix(['"', '\'', '<']).and_then(|inside| inside.split_once(['"', '\'', '>'])) {
        Some((path, _)) => (path, &text[path.len() + 2..]),
        None => text.split_at(line.find(char::is_whitespace).unwrap_or(line.len())),
    }
}
