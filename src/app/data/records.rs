//! The cells and lines of a table's text.

use csv::{Reader, ReaderBuilder};

pub fn reader(text: &str, delimiter: u8) -> Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

pub fn tidy(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '"' || c == '\0')
}

/// Where the next record starts, given where one has ended.
#[inline]
pub fn next_start(text: &str, end: usize) -> usize {
    end + text.as_bytes()[end..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}

pub fn line_at(text: &str, start: usize) -> usize {
    let before = &text[..start];
    1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count()
}

pub fn follows_empty_line(text: &str, start: usize) -> bool {
    ["\n\n", "\r\r", "\n\r\n"].iter().any(|ending| text[..start].ends_with(ending))
}
