//! Collects the cells of one variable, and decides whether they are integers, reals or labels.

use jiter::{NumberAny, NumberInt};
use rustc_hash::FxHashMap;

use super::labels::labelled;
use crate::interface::data::Values;

/// What a cell is, when it cannot be used.
pub type Problem = String;

const MISSING: [&str; 8] = ["", "NA", "N/A", "#N/A", "<NA>", "NULL", ".", "-"];

#[derive(Default)]
pub struct Column {
    cells: Cells,
}

enum Cells {
    Ints(Vec<i64>),
    Reals(Vec<f64>),
    /// Each cell's index, and the index of each spelling. The first cell's is 0.
    Text(Vec<i64>, FxHashMap<String, i64>),
}

impl Default for Cells {
    fn default() -> Self {
        Cells::Ints(Vec::new())
    }
}

impl Column {
    #[inline]
    fn push_int(&mut self, value: i64) -> Result<(), Problem> {
        match &mut self.cells {
            Cells::Ints(ints) => ints.push(value),
            _ => self.push_real(value as f64)?,
        }
        Ok(())
    }

    #[inline]
    fn push_real(&mut self, value: f64) -> Result<(), Problem> {
        match &mut self.cells {
            Cells::Reals(reals) => reals.push(value),
            Cells::Ints(_) => {
                self.promote();
                return self.push_real(value);
            }
            Cells::Text(_, spellings) => {
                let first = spellings.iter().find(|(_, index)| **index == 0).map_or("", |(text, _)| text);
                return Err(format!("is the number {value}, but its first value is the text {first:?}"));
            }
        }
        Ok(())
    }

    /// Turns integers into reals.
    #[cold]
    fn promote(&mut self) {
        if let Cells::Ints(ints) = &mut self.cells {
            self.cells = Cells::Reals(std::mem::take(ints).into_iter().map(|int| int as f64).collect());
        }
    }

    /// Takes the text only if it is a plain number like those before it, as nearly every cell is.
    #[inline]
    pub fn push_alike(&mut self, text: &str) -> bool {
        match &mut self.cells {
            Cells::Ints(ints) => text.parse().map(|int| ints.push(int)).is_ok(),
            Cells::Reals(reals) => text.parse().map(|real| reals.push(real)).is_ok(),
            Cells::Text(..) => false,
        }
    }

    #[inline]
    pub fn push_number(&mut self, number: NumberAny) -> Result<(), Problem> {
        match number {
            NumberAny::Int(NumberInt::Int(int)) => self.push_int(int),
            number => self.push_real(number.into()),
        }
    }

    /// Takes a number, a truth value or a label, as typed.
    pub fn push_text(&mut self, text: &str) -> Result<(), Problem> {
        if let Cells::Text(codes, spellings) = &mut self.cells
            && let Some(&code) = spellings.get(text)
        {
            codes.push(code);
            return Ok(());
        }
        if let Ok(int) = text.parse() {
            self.push_int(int)
        } else if let Ok(real) = text.parse() {
            self.push_real(real)
        } else if let Some(truth) = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)) {
            self.push_int(truth as i64)
        } else if let Some(Ok(real)) = text.strip_prefix('\u{2212}').map(str::parse::<f64>) {
            self.push_real(-real)
        } else if MISSING.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            let shown = if text.is_empty() { "empty" } else { text };
            Err(format!("is missing ({shown}); remove the row, or write NaN if the model deals with missing values"))
        } else if resembles_number(text) {
            Err(format!("is {text:?}, which is not a plain number; write numbers like -1234.5"))
        } else if text.contains(char::REPLACEMENT_CHARACTER) {
            Err(format!("is {text:?}, which has bytes that are not UTF-8; save the file as UTF-8"))
        } else {
            self.push_label(text)
        }
    }

    fn push_label(&mut self, text: &str) -> Result<(), Problem> {
        if matches!(&self.cells, Cells::Ints(ints) if ints.is_empty()) {
            self.cells = Cells::Text(Vec::new(), FxHashMap::default());
        }
        let Cells::Text(codes, spellings) = &mut self.cells else {
            return Err(format!("is the text {text:?}, but the values before it are numbers"));
        };
        codes.push(spellings.len() as i64);
        spellings.insert(text.to_owned(), spellings.len() as i64);
        Ok(())
    }

    pub fn is_text(&self) -> bool {
        matches!(self.cells, Cells::Text(..))
    }

    pub fn reserve(&mut self, more: usize) {
        match &mut self.cells {
            Cells::Ints(ints) | Cells::Text(ints, _) => ints.reserve(more),
            Cells::Reals(reals) => reals.reserve(more),
        }
    }

    /// Both must be text, or neither.
    pub fn append(&mut self, mut later: Column) {
        match (&mut self.cells, &later.cells) {
            (Cells::Ints(ours), Cells::Ints(theirs)) => ours.extend(theirs),
            (Cells::Reals(ours), Cells::Reals(theirs)) => ours.extend(theirs),
            (Cells::Text(ours, spellings), Cells::Text(theirs, their_spellings)) => {
                let mut our_codes = vec![0; their_spellings.len()];
                for (text, &code) in their_spellings {
                    let next = spellings.len() as i64;
                    our_codes[code as usize] = *spellings.entry(text.clone()).or_insert(next);
                }
                ours.extend(theirs.iter().map(|&code| our_codes[code as usize]));
            }
            (Cells::Text(..), _) | (_, Cells::Text(..)) => unreachable!("text is not joined to numbers"),
            _ => {
                self.promote();
                later.promote();
                self.append(later);
            }
        }
    }

    pub fn finish(self) -> Result<Values, Problem> {
        match self.cells {
            Cells::Ints(ints) => Ok(Values::Ints(ints)),
            Cells::Reals(reals) => Ok(Values::Reals(reals)),
            Cells::Text(codes, spellings) => labelled(codes, spellings),
        }
    }
}

/// Such as `1,200.5`, `(3)`, `3-`, `$5` or `12%`: as labels these would turn into codes unnoticed.
fn resembles_number(text: &str) -> bool {
    let digits = text.trim_matches(|c: char| "+-\u{2212}()$€£¥% ".contains(c));
    digits.contains(char::is_numeric)
        && digits.chars().all(|c| c.is_numeric() || c.is_whitespace() || ".,'’".contains(c))
}
