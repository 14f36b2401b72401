//! Decimal commas, and numbers such as `1,200` or `1.200` that could be read in two ways.

use std::borrow::Cow;

use super::column::Problem;

/// What one column's cells show about the decimal mark.
pub struct Decimals {
    /// Semicolons separate cells where the comma is the decimal mark; elsewhere the point is presumed.
    presumes_comma: bool,
    point: Mark,
    comma: Mark,
}

#[derive(Default)]
struct Mark {
    /// The first cell with this mark, after the start of its record.
    first: Option<(usize, String)>,
    /// Some cell has the mark where it cannot separate thousands.
    is_decimal: bool,
}

/// Which marks are certainly decimal somewhere in a file.
pub struct Evidence {
    point: bool,
    comma: bool,
}

impl Mark {
    #[inline]
    fn observe(&mut self, mark: char, cell: &str, start: usize) {
        if !self.is_decimal
            && let Some((whole, fraction)) = cell.trim_start_matches(['-', '+']).split_once(mark)
        {
            self.first.get_or_insert_with(|| (start, cell.to_owned()));
            self.is_decimal = !(1..=3).contains(&whole.len()) || whole.starts_with('0') || fraction.len() != 3;
        }
    }
}

impl Decimals {
    pub fn new(delimiter: u8) -> Self {
        Decimals { presumes_comma: delimiter == b';', point: Mark::default(), comma: Mark::default() }
    }

    /// Takes note of a number without a comma.
    #[inline]
    pub fn observe(&mut self, cell: &str, start: usize) {
        self.point.observe('.', cell, start);
    }

    /// The cell with a point in place of its decimal comma, if it is a number.
    pub fn with_point<'a>(&mut self, cell: &'a str, start: usize) -> Cow<'a, str> {
        if cell.contains(',') {
            let replaced = cell.replace(',', ".").replace('\u{2212}', "-");
            if replaced.parse::<f64>().is_ok() {
                self.comma.observe(',', cell, start);
                return replaced.into();
            }
        } else if cell.parse::<f64>().is_ok() {
            self.observe(cell, start);
        }
        cell.into()
    }

    /// Adds what later cells of the column show.
    pub fn append(&mut self, later: Decimals) {
        for (ours, theirs) in [(&mut self.point, later.point), (&mut self.comma, later.comma)] {
            ours.first = ours.first.take().or(theirs.first);
            ours.is_decimal |= theirs.is_decimal;
        }
    }

    pub fn pool<'a>(columns: impl Iterator<Item = &'a Decimals> + Clone) -> Evidence {
        Evidence {
            point: columns.clone().any(|column| column.point.is_decimal),
            comma: columns.clone().any(|column| column.comma.is_decimal),
        }
    }

    /// The first cell that might have been misread, after the start of its record.
    pub fn doubt(&self, file: &Evidence) -> Option<(usize, Problem)> {
        let comma_is_decimal = if file.point == file.comma { self.presumes_comma } else { file.comma };
        let doubtful = match (&self.point.first, &self.comma.first) {
            (Some((_, point)), Some((start, comma))) => {
                return Some((
                    *start,
                    format!("is {comma}, but the same column has {point}; use one decimal mark only"),
                ));
            }
            (Some(cell), None) if comma_is_decimal && !self.point.is_decimal => cell,
            (None, Some(cell)) if !comma_is_decimal && !self.comma.is_decimal => cell,
            _ => return None,
        };
        let (start, cell) = doubtful;
        let (large, small) = (cell.replace(['.', ','], ""), cell.replace(',', "."));
        Some((*start, format!("is {cell}, which could mean {large} or {small}0; write one of those")))
    }
}
