//! CSV and TSV files, as spreadsheets, R and pandas save them.

use std::iter::successors;
use std::ops::Range;

use csv::StringRecord;
use rayon::prelude::*;

use super::column::{Column, Problem};
use super::decimals::{Decimals, Evidence};
use super::header::{Header, Wanted};
use super::records::{follows_empty_line, line_at, next_start, reader, tidy};
use crate::app::error::{Error, Result, fail};
use crate::interface::data::{Data, Values, Variable};

/// What one thread reads at a time.
const CHUNK_BYTES: usize = 1 << 19;
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale"];

/// Reads the columns named in `wanted`, and says in `notes` what it passed over.
pub fn read(text: &str, origin: &str, wanted: &[Wanted], notes: &mut Vec<String>) -> Result<Data> {
    let header = Header::find(text, origin, wanted)?;
    if header.has_preamble {
        notes
            .push(format!("{origin}: skipped the text above the header on line {}", line_at(text, header.bytes.start)));
    }
    let columns = header.columns(origin, wanted)?;
    let Rows { fields, count, blank, .. } = Source { text, origin, header: &header, columns: &columns }.read()?;
    if count == 0 {
        fail!("{origin} has a header but no rows");
    }
    if blank > 0 {
        notes.push(format!("{origin}: skipped {blank} blank row{}", if blank == 1 { "" } else { "s" }));
    }
    let evidence = Decimals::pool(fields.iter().map(|field| &field.decimals));
    let finish = |(field, (name, _)): (Field, (&str, usize))| {
        let values = field.finish(&evidence).unwrap_or_else(|(start, problem)| {
            let line = start.map_or(String::new(), |start| format!(":{}", line_at(text, start)));
            Values::Unusable(format!("{origin}{line}: {name} {problem}"))
        });
        (name.to_owned(), Variable { shape: vec![count], values, origin: origin.to_owned() })
    };
    Ok(fields.into_iter().zip(columns).map(finish).collect())
}

#[derive(Clone, Copy)]
struct Source<'a> {
    text: &'a str,
    origin: &'a str,
    header: &'a Header,
    columns: &'a [(&'a str, usize)],
}

/// What has been read from some `bytes` of the text.
struct Rows {
    bytes: Range<usize>,
    /// One for each of the wanted columns.
    fields: Vec<Field>,
    count: usize,
    blank: usize,
}

impl Source<'_> {
    /// Threads read chunks on the guess that each line break ends a row. Where one is inside quotes, or anything is
    /// amiss, the chunk is read again in its turn. So the result is that of reading the rows in order.
    fn read(self) -> Result<Rows> {
        let first = self.header.bytes.end;
        let ends: Vec<usize> = successors(self.chunk_end(first), |&start| self.chunk_end(start)).collect();
        let mut rows = self.no_rows(first);
        self.extend(&mut rows, ends.first().copied().unwrap_or(first))?;
        let chunks: Vec<&[usize]> = ends.windows(2).collect();
        let likely_count = rows.count * chunks.len();
        rows.fields.iter_mut().for_each(|field| field.column.reserve(likely_count + likely_count / 16));
        for batch in chunks.chunks(2 * rayon::current_num_threads()) {
            let guesses: Vec<_> = batch.par_iter().map(|chunk| self.guess(chunk[0], chunk[1])).collect();
            for (chunk, guess) in batch.iter().zip(guesses) {
                // In a single column, a blank row is an error if a value follows it.
                let may_follow = rows.blank == 0 || self.header.names.len() > 1;
                match guess.filter(|guess| may_follow && rows.is_continued_by(guess)) {
                    Some(guess) => rows.append(guess),
                    None => self.extend(&mut rows, chunk[1])?,
                }
            }
        }
        Ok(rows)
    }

    fn chunk_end(self, start: usize) -> Option<usize> {
        let (bytes, least) = (self.text.as_bytes(), self.text.len().min(start + CHUNK_BYTES));
        let line_end = memchr::memchr2(b'\n', b'\r', &bytes[least..]).map_or(bytes.len(), |offset| least + offset);
        (start < bytes.len()).then(|| next_start(self.text, line_end))
    }

    fn no_rows(self, start: usize) -> Rows {
        let field =
            |_| Field { column: Column::default(), decimals: Decimals::new(self.header.delimiter), problem: None };
        Rows { bytes: start..start, fields: self.columns.iter().map(field).collect(), count: 0, blank: 0 }
    }

    /// The rows from `start`, if they are in order and the last one stops at `end`.
    fn guess(self, start: usize, end: usize) -> Option<Rows> {
        // One more character shows whether the last row goes on, and no open quotation mark is followed further.
        let text = &self.text[..self.text.ceil_char_boundary(end + 1)];
        let mut rows = self.no_rows(start);
        Source { text, ..self }.extend(&mut rows, end).ok()?;
        (rows.bytes.end == end).then_some(rows)
    }

    /// Adds the rows that start before `end`.
    fn extend(self, rows: &mut Rows, end: usize) -> Result<()> {
        let offset = rows.bytes.end;
        let (mut reader, mut row) = (reader(&self.text[offset..], self.header.delimiter), StringRecord::new());
        let failed = |error| Error::Failed(format!("{}: {error}", self.origin));
        while rows.bytes.end < end && reader.read_record(&mut row).map_err(failed)? {
            let start = rows.bytes.end;
            rows.bytes.end = next_start(self.text, offset + reader.position().byte() as usize);
            let Some(first) = row.iter().map(tidy).find(|cell| !cell.is_empty()) else {
                rows.blank += 1;
                continue;
            };
            if let Some(problem) = self.problem(&row, first, start, rows) {
                fail!("{}:{}: {problem}", self.origin, line_at(self.text, start));
            }
            rows.fields.iter_mut().zip(self.columns).for_each(|(field, &(_, index))| field.push(&row[index], start));
            rows.count += 1;
        }
        Ok(())
    }

    /// What is wrong with the last of the `rows`, whose `first` cell that is not empty is given.
    fn problem(self, row: &StringRecord, first: &str, start: usize, rows: &Rows) -> Option<String> {
        let Source { text, header: Header { names, .. }, .. } = self;
        let is_short = names.iter().skip(row.len()).any(|name| !name.is_empty());
        let is_long = (names.len()..row.len()).any(|index| !tidy(&row[index]).is_empty());
        let is_total = |word: &&str| word.eq_ignore_ascii_case(first.trim_end_matches(':'));
        if names.len() == 1 && (rows.blank > 0 || follows_empty_line(text, start)) {
            Some("the line above is empty, which in a single column may be a missing value; remove it".into())
        } else if is_short || is_long {
            Some(format!("this row has {} cells, but the header has {}", row.len(), names.len()))
        } else if rows.bytes.end == text.len() && row[row.len() - 1].contains('\n') && !text.trim_end().ends_with('"') {
            Some("a quotation mark opens here and never closes".into())
        } else if first.starts_with(char::is_alphabetic) && TOTALS.iter().any(is_total) {
            Some(format!("this row ({first:?}) looks like a total, not an observation; remove or rename it"))
        } else {
            None
        }
    }
}

impl Rows {
    fn is_continued_by(&self, later: &Rows) -> bool {
        let agree = |(ours, theirs): (&Field, &Field)| {
            ours.problem.is_some() || theirs.problem.is_none() && ours.column.is_text() == theirs.column.is_text()
        };
        self.bytes.end == later.bytes.start && self.fields.iter().zip(&later.fields).all(agree)
    }

    fn append(&mut self, later: Rows) {
        self.fields.par_iter_mut().zip(later.fields).filter(|(ours, _)| ours.problem.is_none()).for_each(
            |(ours, theirs)| {
                ours.column.append(theirs.column);
                ours.decimals.append(theirs.decimals);
            },
        );
        self.bytes.end = later.bytes.end;
        self.count += later.count;
        self.blank += later.blank;
    }
}

/// A column that is being read.
struct Field {
    column: Column,
    decimals: Decimals,
    /// The first thing wrong, with the start of its record.
    problem: Option<(usize, Problem)>,
}

impl Field {
    #[inline]
    fn push(&mut self, cell: &str, start: usize) {
        if self.problem.is_some() {
            return;
        }
        if self.column.push_alike(cell) {
            self.decimals.observe(cell, start);
        } else if let Err(problem) = self.column.push_text(&self.decimals.with_point(tidy(cell), start)) {
            self.problem = Some((start, problem));
        }
    }

    fn finish(self, file: &Evidence) -> std::result::Result<Values, (Option<usize>, Problem)> {
        match self.decimals.doubt(file).or(self.problem) {
            Some((start, problem)) => Err((Some(start), problem)),
            None => self.column.finish().map_err(|problem| (None, problem)),
        }
    }
}
