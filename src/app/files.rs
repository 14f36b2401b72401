//! Reading and writing whole files, with errors that name them.

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::app::error::{Error, Result, fail};

/// For `map_err`: "cannot write runs/1/run.json: No space left on device".
pub fn cannot<'a, Cause: Display>(verb: &'a str, path: &'a Path) -> impl Fn(Cause) -> Error + 'a {
    move |cause| Error::Io(format!("cannot {verb} {}: {cause}", path.display()))
}

/// The file's text, without its byte-order mark. Bytes that are not UTF-8 become U+FFFD.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(cannot("read", path))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.as_bytes()[..text.len().min(512)].contains(&0) && text.contains(char::REPLACEMENT_CHARACTER) {
        fail!("{} is not a text file; save spreadsheets and other formats as CSV first", path.display());
    }
    if text.trim_start().starts_with("```") {
        fail!("{} starts with a Markdown code fence (```); remove its first and last lines", path.display());
    }
    Ok(match text {
        // Large files are nearly always plain UTF-8, and this spares them a copy.
        Cow::Borrowed(text) if text.len() == bytes.len() => String::from_utf8(bytes).map_err(cannot("read", path))?,
        text => text.into_owned(),
    })
}

/// Whether a write must survive a power cut, which costs milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    Cached,
    Synced,
}

/// Replaces the file in one step, so that it is never seen half written.
pub fn replace(path: &Path, contents: &[u8], durability: Durability) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(contents)?;
        if durability == Durability::Synced {
            file.sync_data()?;
        }
        std::fs::rename(&partial, path)
    };
    write().map_err(cannot("write", path)).inspect_err(|_| drop(std::fs::remove_file(&partial)))
}

/// Tells whether a file has changed.
pub fn fingerprint(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}
