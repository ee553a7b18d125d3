//! Sizes and durations as people write them: `512M`, `2 GiB`, `30s`, `1h 30m`.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A number of bytes. `K`, `KB` and `KiB` all mean 1024, as they do to a scheduler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A length of time. It needs a unit, since schedulers disagree on what a bare number means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A length of time, or `off`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpanOrOff(pub Option<Span>);

impl FromStr for SpanOrOff {
    type Err = String;

    /// Tools that write YAML 1.1, such as Ansible, turn `off` into `false`.
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "off" | "false" => Ok(Self(None)),
            _ => text.parse().map(|span| Self(Some(span))).map_err(|why| format!("{why}, or `off`")),
        }
    }
}

impl Display for SpanOrOff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(span) => span.fmt(out),
            None => out.write_str("off"),
        }
    }
}

impl Span {
    pub const fn millis(count: u64) -> Self {
        Self(Duration::from_millis(count))
    }

    pub const fn seconds(count: u64) -> Self {
        Self(Duration::from_secs(count))
    }

    pub const fn days(count: u64) -> Self {
        Self::seconds(count * 86_400)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = parse_size::Config::new().with_binary().parse_size(text.trim());
        bytes.map(Self).map_err(|_| format!("`{text}` is not a size: write it like 512M or 2 GiB"))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "0" {
            return Ok(Self::default());
        }
        let unclear = || format!("`{text}` is not a duration: write it like 500ms, 30s, 1h 30m or 7d");
        let span = SpanParser::new().parse_span(text.trim().to_lowercase()).map_err(|_| unclear())?;
        if span.get_years() != 0 || span.get_months() != 0 {
            return Err(format!("`{text}` has no fixed length: write it in days, such as 180d"));
        }
        let length = span.to_duration(SpanRelativeTo::days_are_24_hours());
        length.and_then(Duration::try_from).map(Self).map_err(|_| unclear())
    }
}

/// `amount` in the first of `units` that measures it exactly, so that what is printed reads back.
fn exactly(amount: u128, units: &[(u128, &str)]) -> Option<String> {
    let (worth, name) = units.iter().find(|(worth, _)| amount >= *worth && amount.is_multiple_of(*worth))?;
    Some(format!("{}{name}", amount / worth))
}

impl Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(1 << 40, " TiB"), (1 << 30, " GiB"), (1 << 20, " MiB"), (1 << 10, " KiB"), (1, " B")];
        out.write_str(exactly(self.0.into(), &units).as_deref().unwrap_or("0 B"))
    }
}

impl Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        out.write_str(exactly(self.0.as_millis(), &units).as_deref().unwrap_or("0s"))
    }
}

/// Reads how long data is kept. Someone who writes `6m` there may well mean months.
pub(crate) fn retention<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
    deserializer.deserialize_str(Written(|text| {
        let count = text.trim().strip_suffix(['m', 'M']).and_then(|count| count.trim().parse::<f64>().ok());
        let Some(count) = count else { return text.parse() };
        let days = (count * 30.5).ceil();
        Err(format!("`{text}` could be minutes or months: write {count}min, or {days}d for {count} months"))
    }))
}

/// Reads how much data is kept. Schedulers take a bare `256` as MiB, and nobody keeps so few bytes.
pub(crate) fn capacity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    deserializer.deserialize_str(Written(|text| match text.trim().parse::<u16>() {
        Ok(count) => Err(format!("`{text}` could be bytes or MiB: write {count} B or {count} MiB")),
        Err(_) => text.parse(),
    }))
}

/// Parses inside the visitor, so that an error carries the value's own key and line.
struct Written<T>(fn(&str) -> Result<T, String>);

impl<T> de::Visitor<'_> for Written<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a number and its unit")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        // Text from a web page has a no-break space before the unit.
        self.0(&text.replace(char::is_whitespace, " ")).map_err(E::custom)
    }
}

macro_rules! as_text {
    ($($quantity:ty),*) => {$(
        impl<'de> Deserialize<'de> for $quantity {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Written(str::parse))
            }
        }

        impl Serialize for $quantity {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )*};
}

as_text!(Size, Span, SpanOrOff);
