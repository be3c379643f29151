//! JSON, as one object on each line or as whole documents.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Error, Result, Text, at_line};

/// An object's members in order, repeats included, with their values still unparsed, so that
/// numbers keep every digit.
#[derive(Debug)]
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// Parses what [`JsonLines::next_line`] gave.
    pub fn of_line(line: u64, text: &'a str) -> Result<Self> {
        serde_json::from_str(text).map_err(|error| {
            let reason = error.to_string().replace("line 1 column", "character");
            at_line(line, format!("{reason}; write one JSON object on each line"))
        })
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}

/// A text with one JSON value on each line.
#[derive(Debug)]
pub struct JsonLines<'a>(Text<'a>);

impl JsonLines<'_> {
    /// The number and the text of the next line that is not blank.
    pub fn next_line(&mut self) -> Result<Option<(u64, &str)>> {
        // Files that were joined end to end have a byte-order mark at each seam.
        fn content(line: &str) -> &str {
            line.trim_start_matches('\u{feff}').trim()
        }
        while self.0.advance()? {
            if !content(&self.0.line).is_empty() {
                return Ok(Some((self.0.number, content(&self.0.line))));
            }
        }
        Ok(None)
    }
}

impl<'a> Text<'a> {
    /// Whether a first line is meant as JSON, even if wrongly, and is no title like `[Draft] users`.
    pub fn looks_like_json(line: &str) -> bool {
        match line.trim().split_at_checked(1).map(|(first, rest)| (first, rest.trim_start())) {
            Some(("{", rest)) => {
                rest.is_empty() || rest.starts_with(['"', '}']) || rest.contains(':')
            }
            Some(("[", rest)) => rest.is_empty() || rest.starts_with(['{', '[', ']']),
            _ => false,
        }
    }

    /// Reads the text line by line. Bytes that are not UTF-8 are an error, unless an encoding was named.
    pub fn json_lines(mut self) -> Result<JsonLines<'a>> {
        self.require_utf8().map(|()| JsonLines(self))
    }

    /// Reads the text whole, as any number of JSON values, which nest at most 128 deep.
    pub fn json_documents(mut self) -> Result<Vec<serde_json::Value>> {
        let mut all = "\n".repeat(self.number as usize);
        while self.advance()? {
            all += self.line.trim_start_matches('\u{feff}');
        }
        let documents: Result<_, _> =
            serde_json::Deserializer::from_str(&all).into_iter().collect();
        documents.map_err(|error| Error::Form(format!("the JSON is malformed: {error}")))
    }
}
