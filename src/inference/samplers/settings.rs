//! Reads `NAME(key = value, ...)` and hands a sampler its settings.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::interface::facts::SamplerRequest;

/// Reads `NAME` or `NAME(key = value, ...)`.
pub fn parse_request(text: &str) -> Result<SamplerRequest, String> {
    let malformed = || format!("cannot read the sampler `{text}`: write NAME or NAME(key=value, key=value)");
    let (name, list) = match text.trim().split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')').ok_or_else(malformed)?),
        None => (text, ""),
    };
    let pair = |item: &str| {
        let (key, value) = item.split_once('=').ok_or_else(malformed)?;
        Ok((key.trim().to_owned(), value.trim().trim_matches('"').to_owned()))
    };
    let settings = list.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect::<Result<_, String>>()?;
    Ok(SamplerRequest { name: name.trim().to_owned(), settings })
}

/// The word for one of the choices that `Settings::choice` reads.
pub fn name_of<T: PartialEq>(choices: &[(&'static str, T)], value: T) -> &'static str {
    choices.iter().find(|(_, other)| *other == value).map_or("", |(name, _)| name)
}

/// A request's settings. The valid names are those that the sampler asks for, so it must always ask for all.
pub struct Settings<'a> {
    request: &'a SamplerRequest,
    valid: Vec<&'static str>,
}

impl<'a> Settings<'a> {
    pub fn new(request: &'a SamplerRequest) -> Self {
        Self { request, valid: Vec::new() }
    }

    /// A real or whole number, if it was given.
    pub fn number<T>(&mut self, key: &'static str, range: RangeInclusive<T>) -> Result<Option<T>, String>
    where
        T: FromStr + PartialOrd + Display,
    {
        let kind = if "0.5".parse::<T>().is_ok() { "a number" } else { "a whole number" };
        let expected = format!("{kind} from {} to {}", range.start(), range.end());
        self.read(key, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// One of several words, if it was given.
    pub fn choice<T: Clone>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        let find = |text: &str| choices.iter().find(|(word, _)| *word == text).map(|(_, value)| value.clone());
        self.read(key, &format!("one of {}", words.join(", ")), find)
    }

    pub fn flag(&mut self, key: &'static str) -> Result<Option<bool>, String> {
        self.choice(key, &[("true", true), ("false", false), ("1", true), ("0", false)])
    }

    /// The steps between kept draws.
    pub fn thin(&mut self) -> Result<Option<usize>, String> {
        self.number("thin", 1..=1_000_000)
    }

    /// The keys and values as they were typed.
    pub fn given(&self) -> impl Iterator<Item = (&str, &str)> {
        self.request.settings.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Refuses a setting that nobody asked for.
    pub fn finish(self) -> Result<(), String> {
        let name = &self.request.name;
        match self.request.settings.iter().find(|(key, _)| !self.valid.contains(&key.as_str())) {
            Some((key, _)) if self.valid.is_empty() => Err(format!("{name} has no settings, but was given `{key}`")),
            Some((key, _)) => Err(format!("{name} has no setting `{key}`; its settings are {}", self.valid.join(", "))),
            None => Ok(()),
        }
    }

    fn read<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        self.valid.push(key);
        let name = &self.request.name;
        let mut given = self.request.settings.iter().filter(|(other, _)| other == key);
        match (given.next(), given.next()) {
            (None, _) => Ok(None),
            (Some((_, text)), None) => {
                parse(text).map(Some).ok_or_else(|| format!("{name}: `{key}` must be {expected}, but is `{text}`"))
            }
            _ => Err(format!("{name}: `{key}` is set twice")),
        }
    }
}
