//! Stan's JSON format, read straight into flat arrays.

use std::fmt::Write;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, LinePosition, Peek};

use super::column::{Column, Problem};
use crate::app::error::{Error, Result, fail};
use crate::interface::data::{Data, Values, Variable};

const DEEPEST_NESTING: usize = 64;

/// Reads an object of named values.
pub fn read_object(text: &str, origin: &str) -> Result<Data> {
    if !text.trim_start().starts_with('{') {
        fail!(r#"{origin} must hold one object of named values, such as {{"N": 2, "y": [0.5, 1.2]}}"#);
    }
    let mut reader = Reader::new(text, origin);
    let mut data = Data::new();
    let mut key = reader.step(|parser| Ok(parser.next_object()?.map(str::to_owned)))?;
    while let Some(name) = key {
        let variable = reader.variable(&name)?;
        if data.insert(name.clone(), variable).is_some() {
            fail!("{origin} gives {name} twice; remove one");
        }
        key = reader.step(|parser| Ok(parser.next_key()?.map(str::to_owned)))?;
    }
    reader.step(Jiter::finish)?;
    Ok(data)
}

/// Reads one number or nested list.
pub fn read_value(text: &str, name: &str, origin: &str) -> Result<Variable> {
    let mut reader = Reader::new(text, origin);
    let variable = reader.variable(name)?;
    reader.step(Jiter::finish)?;
    Ok(variable)
}

struct Reader<'a> {
    text: &'a str,
    origin: &'a str,
    parser: Jiter<'a>,
    /// Where in `text` the parser's input starts.
    offset: usize,
}

/// One variable while it is being read.
#[derive(Default)]
struct Nested {
    column: Column,
    /// The length of the first list at each depth, once that list has ended.
    shape: Vec<Option<usize>>,
    has_cells: bool,
    /// The indices, from 1, of the value being read.
    position: Vec<usize>,
    /// The first thing wrong, after its position.
    problem: Option<String>,
}

impl Nested {
    #[cold]
    fn note(&mut self, problem: Problem) {
        if self.problem.is_none() {
            let indices: Vec<String> = self.position.iter().map(usize::to_string).collect();
            let position = if indices.is_empty() { String::new() } else { format!("[{}]", indices.join(", ")) };
            self.problem = Some(format!("{position} {problem}"));
        }
    }
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: &'a str) -> Self {
        Reader { text, origin, parser: Jiter::new(text.as_bytes()), offset: 0 }
    }

    #[inline]
    fn step<T>(&mut self, step: impl FnOnce(&mut Jiter<'a>) -> std::result::Result<T, JiterError>) -> Result<T> {
        step(&mut self.parser).map_err(|error| self.syntax_error(&error))
    }

    #[cold]
    fn syntax_error(&self, error: &JiterError) -> Error {
        let index = (self.offset + error.index).min(self.text.len());
        let hint = match (self.text.as_bytes().get(index), &error.error_type) {
            (Some(b'/' | b'#'), _) => "; JSON has no comments",
            (Some(b'\''), _) => "; JSON needs double quotes",
            (_, JiterErrorType::JsonError(JsonErrorType::TrailingComma)) => "; remove the comma before the bracket",
            _ => "",
        };
        let LinePosition { line, column } = LinePosition::find(self.text.as_bytes(), index);
        Error::Failed(format!("{}:{line}:{column}: invalid JSON: {}{hint}", self.origin, error.error_type))
    }

    fn variable(&mut self, name: &str) -> Result<Variable> {
        let mut nested = Nested::default();
        let peek = self.step(Jiter::peek)?;
        self.value(peek, &mut nested)?;
        let values = match nested.problem {
            Some(problem) => Err(problem),
            None => nested.column.finish().map_err(|problem| format!(" {problem}")),
        };
        Ok(Variable {
            shape: nested.shape.into_iter().flatten().collect(),
            values: values.unwrap_or_else(|problem| Values::Unusable(format!("{}: {name}{problem}", self.origin))),
            origin: self.origin.to_owned(),
        })
    }

    #[inline]
    fn value(&mut self, peek: Peek, nested: &mut Nested) -> Result<()> {
        if peek == Peek::Array {
            return self.list(nested);
        }
        if nested.position.len() != nested.shape.len() {
            nested.note("is a single value, but the values before it are lists".into());
        }
        nested.has_cells = true;
        let pushed = match peek {
            Peek::String => self.step(|parser| Ok(nested.column.push_text(parser.known_str()?.trim())))?,
            Peek::Object => {
                self.step(|parser| parser.known_skip(peek))?;
                Err("is an object, but data must be numbers or nested lists of numbers".into())
            }
            _ => match self.bare_word(peek) {
                Some(word) => nested.column.push_text(word),
                None => nested.column.push_number(self.step(|parser| parser.known_number(peek))?),
            },
        };
        pushed.unwrap_or_else(|problem| nested.note(problem));
        Ok(())
    }

    /// Steps over a word without quotes. The parser knows only some spellings of the non-finite numbers.
    #[inline]
    fn bare_word(&mut self, peek: Peek) -> Option<&'a str> {
        let start = self.offset + self.parser.current_index();
        let rest = &self.text.as_bytes()[start..];
        let sign = usize::from(peek == Peek::Minus);
        let letters = rest[sign..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        if letters == 0 {
            return None;
        }
        let word = &self.text[start..start + sign + letters];
        if !matches!(word, "true" | "false" | "null" | "NA") && word.parse::<f64>().is_err() {
            return None;
        }
        self.offset = start + word.len();
        self.parser = Jiter::new(&rest[word.len()..]);
        Some(word)
    }

    fn list(&mut self, nested: &mut Nested) -> Result<()> {
        let depth = nested.position.len();
        if depth == DEEPEST_NESTING {
            fail!("{} nests lists more than {DEEPEST_NESTING} deep", self.origin);
        }
        if depth == nested.shape.len() {
            if nested.has_cells {
                nested.note("is a list, but the values before it are not".into());
            }
            nested.shape.push(None);
        }
        nested.position.push(0);
        let mut next = self.step(Jiter::known_array)?;
        while let Some(peek) = next {
            nested.position[depth] += 1;
            self.value(peek, nested)?;
            next = self.step(Jiter::array_step)?;
        }
        let length = nested.position.pop().unwrap_or_default();
        let first = *nested.shape[depth].get_or_insert(length);
        if length != first {
            nested.note(format!("has {length} values, but the lists before it have {first}; all must be equally long"));
        }
        Ok(())
    }
}

/// A number, or Stan's quoted form of one that is not finite.
pub fn number(value: f64) -> serde_json::Value {
    match value {
        f64::INFINITY => "Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}

/// The inverse of `read_object`. Fails on a variable that is unusable.
pub fn write_object<'a>(data: impl Iterator<Item = (&'a String, &'a Variable)>) -> Result<String> {
    fn nest(text: &mut String, shape: &[usize], first: usize, cell: &dyn Fn(usize) -> serde_json::Value) {
        let [length, inner @ ..] = shape else {
            return write!(text, "{}", cell(first)).expect("a string can be written to");
        };
        text.push('[');
        for index in 0..*length {
            text.extend((index > 0).then_some(','));
            nest(text, inner, first * length + index, cell);
        }
        text.push(']');
    }
    let mut members = Vec::new();
    for (name, Variable { shape, values, .. }) in data {
        let mut text = format!("\"{name}\":");
        match values {
            Values::Ints(ints) => nest(&mut text, shape, 0, &|at| ints[at].into()),
            Values::Reals(reals) => nest(&mut text, shape, 0, &|at| number(reals[at])),
            Values::Labelled { codes, labels } => {
                nest(&mut text, shape, 0, &|at| labels[codes[at] as usize - 1].as_str().into());
            }
            Values::Unusable(message) => fail!("{message}"),
        }
        members.push(text);
    }
    Ok(format!("{{{}}}", members.join(",")))
}
