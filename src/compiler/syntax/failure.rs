//! Says in words why text does not parse.

use pest::error::{Error, ErrorVariant, InputLocation};

use super::scan::{code, is_letter, leading_word};
use super::tree::{Form, SectionKind};
use super::{DEEPEST_EXPRESSION, DEEPEST_STATEMENT, Rule, within};
use crate::interface::source::{Diagnostic, Span, did_you_mean};

/// What to say was expected, when several things could have come next.
const EXPECTATIONS: &[(Rule, &str)] = &[
    (Rule::expect_semicolon, "`;`"),
    (Rule::expect_close_angle, "`>` to close the constraint"),
    (Rule::expect_colon, "`:` and the other value of `? :`"),
    (Rule::expect_close_paren, "`,` or `)`"),
    (Rule::expect_close_bracket, "`,` or `]`"),
    (Rule::expect_open_paren, "`(`"),
    (Rule::expect_open_brace, "`{`"),
    (Rule::in_word, "`in`"),
    (Rule::signature, "a function or `}`"),
    (Rule::simple, "a statement"),
    (Rule::expect_close_brace, "`,` or `}`"),
    (Rule::expression, "an expression"),
    (Rule::bound, "an expression"),
    (Rule::number, "an expression"),
    (Rule::declarator, "the variable's name"),
    (Rule::parameter, "an argument's type and name"),
    (Rule::name, "a name"),
    (Rule::word, "a name or a number"),
];

pub fn too_deep(span: Span) -> Diagnostic {
    let limits = format!(
        "statements may nest {DEEPEST_STATEMENT} deep, and an expression may chain or nest {DEEPEST_EXPRESSION} operations"
    );
    Diagnostic::new(Span { end: span.start + 1, ..span }, "this is nested too deeply").help(limits)
}

pub fn block_order() -> String {
    format!("the blocks are, in order: {}", SectionKind::ALL.map(SectionKind::text).join(", "))
}

/// Says that something has been removed from Stan, and what replaces it.
pub fn removed(span: Span, what: &str, current: &str) -> Diagnostic {
    Diagnostic::new(span, format!("{what} is no longer Stan")).help(format!("write `{current}`"))
}

/// The language feature that a word belongs to, if that is one that vinemc leaves out.
pub fn left_out(word: &str, span: Span) -> Option<Diagnostic> {
    let feature = match word {
        "tuple" => "tuples",
        "complex" | "complex_vector" | "complex_row_vector" | "complex_matrix" => "complex numbers",
        _ => return None,
    };
    Some(Diagnostic::new(span, format!("{feature} are not supported")))
}

/// `span` starts with `word`.
pub fn unknown_type(word: &str, span: Span) -> Diagnostic {
    let span = Span { end: span.start + word.len() as u32, ..span };
    let help = match word {
        "double" | "float" => Some("did you mean `real`?".to_owned()),
        "integer" | "bool" => Some("did you mean `int`?".to_owned()),
        _ => did_you_mean(word, Form::SPELLINGS.iter().copied().filter(|&form| form != "auto").chain(["array"])),
    };
    left_out(word, span).unwrap_or_else(|| Diagnostic::new(span, format!("there is no type `{word}`")).help(help))
}

pub fn describe(error: &Error<Rule>, text: &str, origin: Span) -> Diagnostic {
    let (InputLocation::Pos(at) | InputLocation::Span((at, _))) = error.location;
    let ErrorVariant::ParsingError { positives: expected, .. } = &error.variant else {
        return too_deep(within(origin, at, at));
    };
    let before: Vec<_> =
        code(text).take_while(|&(offset, _)| offset < at).filter(|(_, c)| !c.is_whitespace()).collect();
    let stop = Stop { text, origin, at, expected, before };
    stop.odd_character()
        .or_else(|| stop.unsupported_word())
        .or_else(|| stop.unsupported_suffix())
        .or_else(|| stop.unclosed())
        .or_else(|| stop.outside_blocks())
        .or_else(|| stop.misspelled_start())
        .unwrap_or_else(|| stop.expectation())
}

/// Where the parser could go no further.
struct Stop<'a> {
    text: &'a str,
    origin: Span,
    at: usize,
    expected: &'a [Rule],
    /// The visible code up to `at`.
    before: Vec<(usize, char)>,
}

impl Stop<'_> {
    /// The word or character at `offset`.
    fn token(&self, offset: usize) -> (&str, Span) {
        let rest = &self.text[offset..];
        let length = leading_word(rest).len().max(rest.chars().next().map_or(0, char::len_utf8));
        (&rest[..length], within(self.origin, offset, offset + length))
    }

    fn statement_start(&self) -> usize {
        let first = self.before.iter().rposition(|(_, c)| ";{}".contains(*c)).map_or(0, |end| end + 1);
        self.before.get(first).map_or(self.at, |&(offset, _)| offset)
    }

    fn odd_character(&self) -> Option<Diagnostic> {
        if let Some((at, _)) =
            code(self.text).last().filter(|&(at, _)| at <= self.at && self.text[at..].starts_with("/*"))
        {
            return Some(Diagnostic::new(within(self.origin, at, at + 2), "this comment has no closing `*/`"));
        }
        let (token, span) = self.token(self.at);
        let help = match token.chars().next()? {
            '#' => return Some(removed(span, "a comment that starts with `#`", "//")),
            '"' if !self.text[self.at + 1..].lines().next()?.contains('"') => {
                return Some(Diagnostic::new(span, "this string has no closing `\"`"));
            }
            '\u{2010}'..='\u{2015}' | '\u{2212}' => "write a plain `-`",
            '\u{2018}' | '\u{2019}' | '\u{2032}' => "write a plain `'`",
            '\u{201C}' | '\u{201D}' => "write a plain `\"`",
            '\u{223C}' | '\u{02DC}' | '\u{FF5E}' => "write a plain `~`",
            '\u{2217}' | '\u{00D7}' => "write a plain `*`",
            '\0' => "save the file as UTF-8 text",
            c if !c.is_ascii() || c.is_control() => "outside comments and strings, a model has only ASCII characters",
            _ => return None,
        };
        let point = u32::from(token.chars().next()?);
        Some(Diagnostic::new(span, format!("unexpected character `{token}` (U+{point:04X})")).help(help.to_owned()))
    }

    fn unsupported_word(&self) -> Option<Diagnostic> {
        let start = self.statement_start();
        let starts_word = |offset: usize| !self.text[..offset].ends_with(is_letter);
        let offsets = self.before.iter().map(|&(offset, _)| offset).filter(|&offset| offset >= start);
        offsets
            .filter(|&offset| starts_word(offset))
            .map(|offset| self.token(offset))
            .find_map(|(word, span)| left_out(word, span))
    }

    /// As in `2i` and `pair.1`.
    fn unsupported_suffix(&self) -> Option<Diagnostic> {
        let ((token, span), (before, rest)) = (self.token(self.at), self.text.split_at(self.at));
        let is_digit = |c: char| c.is_ascii_digit();
        match token {
            "i" if before.ends_with(|c| is_digit(c) || c == '.') => left_out("complex", span),
            "." if rest[1..].starts_with(is_digit) && before.trim_end_matches(is_digit).ends_with(is_letter) => {
                left_out("tuple", span)
            }
            _ => None,
        }
    }

    /// At the end of the text, the cause is the bracket that is still open.
    fn unclosed(&self) -> Option<Diagnostic> {
        let mut open = Vec::new();
        for &(offset, c) in &self.before {
            match c {
                '(' | '[' | '{' => open.push(offset),
                ')' | ']' | '}' => drop(open.pop()),
                _ => {}
            }
        }
        let first = leading_word(&self.text[self.statement_start()..]);
        let is_block = SectionKind::ALL.iter().any(|kind| leading_word(kind.text()) == first);
        let (token, span) = self.token(*open.last().filter(|_| self.at == self.text.len() || is_block)?);
        Some(Diagnostic::new(span, format!("this `{token}` is never closed")))
    }

    fn outside_blocks(&self) -> Option<Diagnostic> {
        let outside = [Rule::EOI, Rule::section, Rule::section_name, Rule::program];
        outside.iter().find(|rule| self.expected.contains(rule))?;
        let (token, span) = self.token(self.at);
        if token == "}" {
            return Some(Diagnostic::new(span, "this `}` closes nothing"));
        }
        let written = self.text[self.at..].split(['{', '\n']).next()?.trim();
        let help = did_you_mean(written, SectionKind::ALL.map(SectionKind::text)).unwrap_or_else(block_order);
        Some(Diagnostic::new(span, "expected the name of a block").help(help))
    }

    /// A statement that starts with an unknown word reads as an expression, and fails later.
    fn misspelled_start(&self) -> Option<Diagnostic> {
        let start = self.statement_start();
        let (word, span) = self.token(start);
        let rest = self.text.get(start + word.len()..self.at)?.trim();
        let help = match word {
            _ if self.text[self.at..].starts_with(['[', '<']) && self.expected == [Rule::name] => {
                "the types of a function's arguments and result have no sizes or constraints".to_owned()
            }
            "else" if rest.is_empty() => return Some(Diagnostic::new(span, "this `else` follows no `if`")),
            "if" | "while" if rest.is_empty() => format!("write `{word} (condition)`"),
            "for" if rest.is_empty() => "write `for (i in 1:N)`".to_owned(),
            "array" => "write `array[N] real name`".to_owned(),
            _ => {
                let is_type =
                    rest.is_empty() || rest.starts_with(['[', '<']) && !rest.replace("r=", "").contains(['=', '~']);
                let is_named = self.text[self.at..].starts_with(char::is_alphabetic) && word.starts_with(is_letter);
                let is_known = Form::from_text(word).is_some() || word == "return";
                let follows = self.expected.contains(&Rule::expect_semicolon);
                return (is_type && is_named && follows && !is_known).then(|| unknown_type(word, span));
            }
        };
        Some(self.expectation().help(help))
    }

    fn expectation(&self) -> Diagnostic {
        let (token, span) = self.token(self.at);
        let Some(&(rule, wanted)) = EXPECTATIONS.iter().find(|(rule, _)| self.expected.contains(rule)) else {
            return Diagnostic::new(span, format!("unexpected `{token}`"));
        };
        // What is missing at the end of a line is shown there, and not on the next one.
        match self.before.last() {
            Some(&(last, c)) if rule == Rule::expect_semicolon && self.text[last..self.at].contains('\n') => {
                Diagnostic::new(within(self.origin, last, last + c.len_utf8()), "expected `;` after this")
            }
            _ if token == "," && rule == Rule::expect_close_paren => {
                Diagnostic::new(span, "expected `)`, found `,`").help("tuples are not supported".to_owned())
            }
            _ => Diagnostic::new(span, format!("expected {wanted}, found `{token}`")),
        }
    }
}
