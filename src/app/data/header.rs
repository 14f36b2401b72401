//! Finds a table's header, its delimiter and the columns that a model wants.

use std::ops::Range;

use csv::StringRecord;

use super::records::{next_start, reader, tidy};
use crate::app::error::{Result, fail};

const DELIMITERS: [u8; 4] = *b"\t;|,";
/// How far down the header may be.
const PREAMBLE_ROWS: usize = 50;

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

pub struct Header {
    pub delimiter: u8,
    /// Some text is above it.
    pub has_preamble: bool,
    /// From its first byte to that of the next record.
    pub bytes: Range<usize>,
    pub names: Vec<String>,
}

impl Header {
    /// The row near the top, and the delimiter, that yield the most wanted names.
    pub fn find(text: &str, origin: &str, wanted: &[Wanted]) -> Result<Header> {
        let mut best: Option<((usize, usize), Header)> = None;
        let top = &text[..text.floor_char_boundary(1 << 20)];
        for delimiter in DELIMITERS.into_iter().filter(|&byte| byte == b',' || top.contains(byte as char)) {
            let (mut reader, mut record, mut end) = (reader(top, delimiter), StringRecord::new(), next_start(text, 0));
            for row in 0..PREAMBLE_ROWS {
                if !reader.read_record(&mut record).unwrap_or(false) {
                    break;
                }
                let bytes = end..next_start(text, reader.position().byte() as usize);
                end = bytes.end;
                let cells = || record.iter().map(tidy);
                let matches = wanted.iter().filter(|name| cells().any(|cell| name.is_spelled(cell))).count();
                // A lone match among numbers is a label or a line of export details.
                if row > 0 && (matches == 0 || matches == 1 && cells().any(|cell| cell.parse::<f64>().is_ok())) {
                    continue;
                }
                let score = (matches, cells().filter(|cell| !cell.is_empty()).count());
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    let names = cells().map(str::to_owned).collect();
                    best = Some((score, Header { delimiter, has_preamble: row > 0, bytes, names }));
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

    /// The position of each name that is there. An exact heading wins over other spellings, and a heading serves the
    /// name that it spells exactly.
    pub fn columns<'a>(&self, origin: &str, wanted: &[Wanted<'a>]) -> Result<Vec<(&'a str, usize)>> {
        let mut columns = Vec::new();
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
                (Some(index), None) => columns.push((name, index)),
                _ => {}
            }
        }
        Ok(columns)
    }
}
