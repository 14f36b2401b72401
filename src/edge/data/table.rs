//! CSV and TSV files, as spreadsheets, R and pandas save them.

use csv::{Reader, ReaderBuilder, StringRecord};
use jiter::NumberAny;
use rayon::prelude::*;

use super::column::{Column, Problem};
use super::decimals::{Decimals, Evidence};
use crate::edge::error::{Error, Result, fail};
use crate::shared::data::{Data, Values, Variable};

const DELIMITERS: [u8; 4] = *b"\t;|,";
/// How far down the header may be.
const PREAMBLE_ROWS: usize = 50;
const BATCH_CELLS: usize = 1 << 15;
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "totale"];

/// Reads the columns named in `wanted`, and says in `notes` what it passed over.
pub fn read(text: &str, origin: &str, wanted: &[Wanted], notes: &mut Vec<String>) -> Result<Data> {
    let header = Header::find(text, origin, wanted)?;
    if header.row > 0 {
        notes.push(format!("{origin}: skipped the text above the header on line {}", line_at(text, header.start)));
    }
    let mut fields = header.fields(origin, wanted)?;
    let mut source = Rows { text, origin, header: &header, reader: reader(text, header.delimiter), blank_rows: 0 };
    source.reader.records().nth(header.row);
    // One batch of rows is split into cells while the one before is turned into numbers.
    let (mut batch, mut next, mut rows) = (Vec::new(), Vec::new(), 0);
    source.fill(&mut batch)?;
    while !batch.is_empty() {
        let convert = |field: &mut Field| batch.iter().for_each(|row| field.push(&row[field.index], start_of(row)));
        rayon::join(|| source.fill(&mut next), || fields.par_iter_mut().for_each(convert)).0?;
        rows += batch.len();
        std::mem::swap(&mut batch, &mut next);
    }
    let blank_rows = source.blank_rows;
    if rows == 0 {
        fail!("{origin} has a header but no rows");
    }
    if blank_rows > 0 {
        notes.push(format!("{origin}: skipped {blank_rows} blank row{}", if blank_rows == 1 { "" } else { "s" }));
    }
    let evidence = Decimals::pool(fields.iter().map(|field| &field.decimals));
    let finish = |field: Field| {
        let name = field.name.to_owned();
        let values = field.finish(&evidence).unwrap_or_else(|(start, problem)| {
            let line = start.map_or(String::new(), |start| format!(":{}", line_at(text, start)));
            Values::Unusable(format!("{origin}{line}: {name} {problem}"))
        });
        (name, Variable { shape: vec![rows], values, origin: origin.to_owned() })
    };
    Ok(fields.into_iter().map(finish).collect())
}

/// The rows below the header.
struct Rows<'a> {
    text: &'a str,
    origin: &'a str,
    header: &'a Header,
    reader: Reader<&'a [u8]>,
    blank_rows: usize,
}

impl Rows<'_> {
    /// Replaces the batch with the next rows, reusing its memory. It is empty at the end.
    fn fill(&mut self, batch: &mut Vec<StringRecord>) -> Result<()> {
        let mut count = 0;
        while count < BATCH_CELLS.div_ceil(self.header.names.len()) {
            if count == batch.len() {
                batch.push(StringRecord::new());
            }
            let read = self.reader.read_record(&mut batch[count]);
            if !read.map_err(|error| Error::Failed(format!("{}: {error}", self.origin)))? {
                break;
            }
            match batch[count].iter().map(tidy).find(|cell| !cell.is_empty()) {
                Some(first) => {
                    self.check(&batch[count], first)?;
                    count += 1;
                }
                None => self.blank_rows += 1,
            }
        }
        batch.truncate(count);
        Ok(())
    }

    /// `first` is the first cell that is not empty.
    fn check(&self, row: &StringRecord, first: &str) -> Result<()> {
        let Rows { text, origin, header: Header { names, .. }, .. } = self;
        let place = || format!("{origin}:{}", line_at(text, start_of(row)));
        if names.len() == 1 && (self.blank_rows > 0 || follows_empty_line(text, start_of(row))) {
            fail!("{}: the line above is empty, which in a single column may be a missing value; remove it", place());
        }
        let is_short = names.iter().skip(row.len()).any(|name| !name.is_empty());
        if is_short || (names.len()..row.len()).any(|index| !tidy(&row[index]).is_empty()) {
            fail!("{}: this row has {} cells, but the header has {}", place(), row.len(), names.len());
        }
        let is_last = self.reader.position().byte() as usize == text.len();
        if is_last && row[row.len() - 1].contains('\n') && !text.trim_end().ends_with('"') {
            fail!("{}: a quotation mark opens here and never closes", place());
        }
        if first.starts_with(char::is_alphabetic)
            && TOTALS.iter().any(|word| word.eq_ignore_ascii_case(first.trim_end_matches(':')))
        {
            fail!("{}: this row ({first:?}) looks like a total, not an observation; remove or rename it", place());
        }
        Ok(())
    }
}

fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn tidy(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\0')
}

fn start_of(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// The text up to the first cell of the record at `start`, which the reader places before any empty lines.
fn text_before(text: &str, start: usize) -> &str {
    &text[..text.len() - text[start..].trim_start_matches(['\r', '\n']).len()]
}

fn line_at(text: &str, start: usize) -> usize {
    let before = text_before(text, start);
    1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
}

fn follows_empty_line(text: &str, start: usize) -> bool {
    ["\n\n", "\r\r", "\n\r\n"].iter().any(|ending| text_before(text, start).ends_with(ending))
}

/// A name to look for in the header.
pub struct Wanted<'a> {
    pub name: &'a str,
    /// Otherwise only its exact spelling counts, so that the size `T` does not take the column `t`.
    pub is_column: bool,
}

impl Wanted<'_> {
    /// Such as `Birth Weight` for `birth_weight`.
    fn is_spelled(&self, heading: &str) -> bool {
        fn fold(text: &str) -> impl Iterator<Item = char> {
            text.chars().map(|c| if matches!(c, ' ' | '.' | '-') { '_' } else { c }).flat_map(char::to_lowercase)
        }
        heading == self.name || self.is_column && fold(heading).eq(fold(self.name))
    }
}

struct Header {
    delimiter: u8,
    row: usize,
    start: usize,
    names: Vec<String>,
}

impl Header {
    /// The row near the top, and the delimiter, that yield the most wanted names.
    fn find(text: &str, origin: &str, wanted: &[Wanted]) -> Result<Header> {
        let mut best: Option<((usize, usize), Header)> = None;
        let top = &text[..text.floor_char_boundary(1 << 20)];
        for delimiter in DELIMITERS.into_iter().filter(|&byte| byte == b',' || top.contains(byte as char)) {
            for (row, record) in
                reader(top, delimiter).records().map_while(|row| row.ok()).take(PREAMBLE_ROWS).enumerate()
            {
                let cells = || record.iter().map(tidy);
                let matches = wanted.iter().filter(|name| cells().any(|cell| name.is_spelled(cell))).count();
                // A lone match among numbers is a label or a line of export details.
                if row > 0 && (matches == 0 || matches == 1 && cells().any(|cell| cell.parse::<f64>().is_ok())) {
                    continue;
                }
                let score = (matches, cells().filter(|cell| !cell.is_empty()).count());
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    let names = cells().map(str::to_owned).collect();
                    best = Some((score, Header { delimiter, row, start: start_of(&record), names }));
                }
            }
        }
        match best {
            Some(((1.., _), header)) => Ok(header),
            Some((_, header)) => fail!(
                "no column of {origin} is named in the model's data block, which declares {}; the first row is {:?}. \
                 Rename the columns, or use --set NAME=COLUMN",
                if wanted.is_empty() {
                    "nothing".into()
                } else {
                    wanted.iter().map(|one| one.name).collect::<Vec<_>>().join(", ")
                },
                &header.names[..header.names.len().min(12)],
            ),
            None => fail!("{origin} is empty"),
        }
    }

    /// An exact heading wins over other spellings, and a heading serves the name that it spells exactly.
    fn fields<'a>(&self, origin: &str, wanted: &[Wanted<'a>]) -> Result<Vec<Field<'a>>> {
        let mut fields = Vec::new();
        for one @ &Wanted { name, .. } in wanted {
            let is_exact = self.names.iter().any(|heading| heading == name);
            let serves = |heading: &str| match is_exact {
                true => heading == name,
                false => {
                    one.is_spelled(heading) && !wanted.iter().any(|other| other.is_column && other.name == heading)
                }
            };
            let mut found = (0..self.names.len()).filter(|&index| serves(&self.names[index]));
            match (found.next(), found.next()) {
                (Some(one), Some(other)) => {
                    fail!("{origin}: columns {} and {} are both named {name}; rename one", one + 1, other + 1)
                }
                (Some(index), None) => fields.push(Field {
                    name,
                    index,
                    column: Column::default(),
                    decimals: Decimals::new(self.delimiter),
                    problem: None,
                }),
                _ => {}
            }
        }
        Ok(fields)
    }
}

/// A column that is being read.
struct Field<'a> {
    name: &'a str,
    index: usize,
    column: Column,
    decimals: Decimals,
    /// The first thing wrong, with the start of its record.
    problem: Option<(usize, Problem)>,
}

impl Field<'_> {
    #[inline]
    fn push(&mut self, cell: &str, start: usize) {
        if self.problem.is_some() {
            return;
        }
        let pushed = match NumberAny::from_bytes(cell.as_bytes(), false) {
            Ok(number) => {
                self.decimals.observe(cell, start);
                self.column.push_number(number)
            }
            Err(_) => self.column.push_text(&self.decimals.with_point(tidy(cell), start)),
        };
        if let Err(problem) = pushed {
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
