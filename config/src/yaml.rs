//! Everything that knows the YAML library, which is no longer maintained and may need replacing.

use std::fmt;
use std::path::Path;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_yaml::Value;

use crate::{Error, near_miss};

/// The parser takes quadratic time in the depth of `[` and `{`, and checks its own limit afterwards.
const MAX_NESTING: usize = 64;
/// How much of a key or a message an error repeats.
const MAX_QUOTED: usize = 400;

pub fn parse<T: DeserializeOwned + Default + Serialize>(text: &str, file: &Path) -> Result<T, Error> {
    if let Some(line) = too_deep(text) {
        let problem = format!("brackets nest deeper than the limit of {MAX_NESTING}");
        return Err(Error { line: Some(line), ..Error::new(file, problem) });
    }
    serde_path_to_error::deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        // A syntax error cuts the document short, and would otherwise show as a value's wrong type.
        match serde_yaml::from_str::<IgnoredAny>(text) {
            Err(syntax) => syntax_error(&syntax, text, file),
            Ok(_) => value_error(&error, text, file, &keys(&T::default())),
        }
    })
}

/// The dotted paths of all values in `settings`. A list counts as one value.
pub fn keys(settings: &impl Serialize) -> Vec<String> {
    fn below(path: &str, value: &Value) -> Vec<String> {
        match value.as_mapping().filter(|mapping| !mapping.is_empty()) {
            Some(mapping) => mapping
                .iter()
                .flat_map(|(key, value)| below(&join(path, key.as_str().unwrap_or_default()), value))
                .collect(),
            None => vec![path.to_owned()],
        }
    }
    serde_yaml::to_value(settings).map(|value| below("", &value)).unwrap_or_default()
}

/// The line of the value at `key`, such as `agent.socket` or `patterns[2].regex`.
pub fn line_of(text: &str, key: &str) -> Option<usize> {
    let path: Vec<&str> = key.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    let error = Seek(&path).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
    error.location().map(|location| location.line())
}

fn join(section: &str, key: &str) -> String {
    if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") }
}

fn too_deep(text: &str) -> Option<usize> {
    let mut depth = 0_usize;
    let is_too_deep = |line: &str| {
        line.bytes().any(|byte| {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth > MAX_NESTING
        })
    };
    text.lines().position(is_too_deep).map(|index| index + 1)
}

fn has_no_break_space(line: &str) -> bool {
    line.split('#').next().is_some_and(|before_comment| before_comment.contains('\u{a0}'))
}

fn syntax_error(error: &serde_yaml::Error, text: &str, file: &Path) -> Error {
    let line = error.location().map(|location| location.line());
    let source = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    let indentation = &source[..source.len() - source.trim_start().len()];
    let message = without_position(error);
    let problem = if indentation.contains('\t') {
        "is indented with a tab: YAML takes only spaces".to_owned()
    } else if source.starts_with("```") {
        "is a Markdown fence: remove the lines of backticks".to_owned()
    } else if let Some(index) = text.lines().take(line.unwrap_or(0)).position(has_no_break_space) {
        let problem = "holds a no-break space, as text from a web page may: type a plain one";
        return Error { line: Some(index + 1), ..Error::new(file, problem) };
    } else if message.contains("more than one document") {
        "holds more than one YAML document: remove the second `---`".to_owned()
    } else {
        format!("is not valid YAML: {}", shorten(&message))
    };
    Error { line, ..Error::new(file, problem) }
}

/// The library offers the kind of an error only as text: `[PATH: ]MESSAGE at line ...`.
fn value_error(
    error: &serde_path_to_error::Error<serde_yaml::Error>,
    text: &str,
    file: &Path,
    known: &[String],
) -> Error {
    let (path, error) = (error.path().to_string(), error.inner());
    let (path, whole) = (if path == "." { "" } else { &path }, without_position(error));
    let message =
        whole.split_once(": ").filter(|(head, _)| path.starts_with(head)).map_or(&*whole, |(_, rest)| rest);
    let mut line = error.location().map(|location| location.line());
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let (key, problem) = match quoted.split_first() {
        Some((word, choices)) if message.starts_with("unknown field") => {
            (path.to_owned(), format!("unknown key; {}", suggest_key(word, choices, known)))
        }
        Some((word, choices)) if message.starts_with("unknown variant") => {
            (path.to_owned(), format!("unknown value `{word}`; {}", suggest(word, choices)))
        }
        Some((word, _)) if message.starts_with("duplicate field") => {
            line = line_of(text, &join(path, word)).or(line);
            (join(path, word), "is given twice".to_owned())
        }
        _ => {
            let plain = message.replace("a boolean", "true or false").replace("a sequence", "a list");
            (path.to_owned(), plain.replace("invalid type:", "found"))
        }
    };
    Error { line, key: (!key.is_empty()).then(|| shorten(&key)), ..Error::new(file, shorten(&problem)) }
}

fn suggest(word: &str, choices: &[&str]) -> String {
    match near_miss(word, choices.iter().copied()) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => format!("expected one of: {}", choices.join(", ")),
    }
}

/// A key that is spelt right but stands in the wrong section, or is not indented, is a near miss too.
fn suggest_key(word: &str, siblings: &[&str], known: &[String]) -> String {
    let elsewhere = known.iter().find(|key| *key == word || key.rsplit('.').next() == Some(word));
    match elsewhere.map(|key| key.rsplit_once('.')) {
        Some(Some((section, key))) => format!("did you mean `{key}`, indented under `{section}:`?"),
        Some(None) => format!("did you mean `{word}`, not indented?"),
        None => suggest(word, siblings),
    }
}

fn without_position(error: &serde_yaml::Error) -> String {
    let message = error.to_string();
    match error.location() {
        Some(at) => message.replacen(&format!(" at line {} column {}", at.line(), at.column()), "", 1),
        None => message,
    }
}

fn shorten(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Walks down a path and fails at its end, because only errors carry a position.
struct Seek<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a section or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *step {
                map.next_value_seed(Seek(rest))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("found"))?;
        let index: usize = step.parse().map_err(de::Error::custom)?;
        for _ in 0..index {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Seek(rest)).map(drop)
    }
}
