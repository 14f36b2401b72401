//! A look at text that may not parse.

/// The characters outside comments and strings, with their offsets. An unclosed comment yields its `/`, and ends the text.
pub fn code(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        loop {
            let (at, rest) = (offset, &text[offset..]);
            let first = rest.chars().next()?;
            let skipped = match first {
                '/' if rest.starts_with("//") => Some(rest.find('\n').unwrap_or(rest.len())),
                '/' if rest.starts_with("/*") => match rest[2..].find("*/") {
                    Some(inside) => Some(inside + 4),
                    None => {
                        offset = text.len();
                        return Some((at, first));
                    }
                },
                '"' => rest[1..].find(['"', '\n']).filter(|&end| rest[1 + end..].starts_with('"')).map(|end| end + 2),
                _ => None,
            };
            offset += skipped.unwrap_or(first.len_utf8());
            if skipped.is_none() {
                return Some((at, first));
            }
        }
    })
}

pub fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn leading_word(text: &str) -> &str {
    &text[..text.find(|c| !is_letter(c)).unwrap_or(text.len())]
}
