//! Model text, positions in it, and messages that point at them.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// A byte range in the model's text, which is file 0, or in a file of the standard library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub message: String,
    pub span: Span,
    pub help: Option<String>,
}

/// A model's text with its includes in place, and where each segment came from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    text: String,
    /// Names and texts.
    files: Vec<(String, String)>,
    segments: Vec<Segment>,
    library: &'static [(&'static str, &'static str)],
}

/// The text from `start` on is that of `file` from `offset` on.
#[derive(Clone, Copy, Debug)]
struct Segment {
    start: usize,
    file: usize,
    offset: usize,
}

/// Later errors are often echoes of the first ones.
const MOST_SHOWN: usize = 20;

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }

    pub fn is_in_library(self) -> bool {
        self.file != 0
    }
}

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span, help: None }
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }
}

/// "did you mean ...?", if a candidate is close to `name`.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let (lowered, allowed) = (name.to_lowercase(), (name.len() + 1) / 3);
    let (_, nearest) = candidates
        .into_iter()
        .filter(|&candidate| candidate != name && candidate.len().abs_diff(name.len()) <= allowed && name.len() < 100)
        .map(|candidate| (strsim::osa_distance(&lowered, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= allowed)
        .min()?;
    Some(format!("did you mean `{nearest}`?"))
}

impl Sources {
    pub fn new(library: &'static [(&'static str, &'static str)]) -> Self {
        Self { library, ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn add_file(&mut self, name: &str, text: &str) -> usize {
        self.files.push((name.to_owned(), text.to_owned()));
        self.files.len() - 1
    }

    /// Appends part of a file to the model's text.
    pub fn append(&mut self, file: usize, range: std::ops::Range<usize>) -> Span {
        let start = self.text.len();
        self.segments.push(Segment { start, file, offset: range.start });
        self.text.push_str(&self.files[file].1[range]);
        Span { file: 0, start: start as u32, end: self.text.len() as u32 }
    }

    /// Stands for text that is left out, and keeps the words on either side apart.
    pub fn append_line_break(&mut self) {
        self.text.push('\n');
    }

    pub fn excerpt(&self, span: Span) -> &str {
        let (_, text, range) = self.resolve(span);
        &text[range]
    }

    /// Such as `model.vmc:12`.
    pub fn line_of(&self, span: Span) -> String {
        let (name, text, range) = self.resolve(span);
        format!("{name}:{}", text[..range.start].matches('\n').count() + 1)
    }

    fn resolve(&self, span: Span) -> (&str, &str, std::ops::Range<usize>) {
        let (start, length) = (span.start as usize, span.end.saturating_sub(span.start) as usize);
        let (name, text, start) = if span.is_in_library() {
            let (name, text) = self.library[span.file as usize - 1];
            (name, text, start)
        } else {
            let segment = self.segments[self.segments.partition_point(|segment| segment.start <= start) - 1];
            let (name, text) = &self.files[segment.file];
            (name.as_str(), text.as_str(), start - segment.start + segment.offset)
        };
        (name, text, text.floor_char_boundary(start)..text.floor_char_boundary(start + length))
    }

    pub fn render(&self, diagnostics: &[Diagnostic]) -> String {
        let mut parts: Vec<_> = diagnostics.iter().take(MOST_SHOWN).map(|one| self.render_one(one)).collect();
        if diagnostics.len() > MOST_SHOWN {
            parts.push(format!("Only the first {MOST_SHOWN} errors are shown."));
        }
        parts.join("\n\n")
    }

    fn render_one(&self, diagnostic: &Diagnostic) -> String {
        let (name, text, range) = self.resolve(diagnostic.span);
        let snippet = Snippet::source(text).path(name).annotation(AnnotationKind::Primary.span(range));
        let group = Group::with_title(Level::ERROR.primary_title(&diagnostic.message))
            .element(snippet)
            .elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[group])
    }
}
