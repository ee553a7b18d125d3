//! Sizes and durations as people write them: `512M`, `2 GiB`, `30s`, `1h 30m`.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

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

/// Each unit's worth and its spellings, the one to print first. Largest first.
type Units = [(u64, &'static [&'static str])];

const BYTES: &Units = &[
    (1 << 40, &["TiB", "T", "TB", "Ti"]),
    (1 << 30, &["GiB", "G", "GB", "Gi"]),
    (1 << 20, &["MiB", "M", "MB", "Mi"]),
    (1 << 10, &["KiB", "K", "KB", "Ki"]),
    (1, &["B", "", "byte", "bytes"]),
];

const MILLISECONDS: &Units = &[
    (86_400_000, &["d", "day", "days"]),
    (3_600_000, &["h", "hr", "hrs", "hour", "hours"]),
    (60_000, &["m", "min", "mins", "minute", "minutes"]),
    (1000, &["s", "sec", "secs", "second", "seconds"]),
    (1, &["ms", "msec", "millisecond", "milliseconds"]),
    (604_800_000, &["w", "week", "weeks"]),
];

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
        match term(text, BYTES) {
            Some((bytes, "")) => Ok(Self(bytes)),
            _ => Err(format!("`{text}` is not a size: write it like 512M or 2 GiB")),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let sum = || {
            let (mut total, mut rest) = term(text, MILLISECONDS)?;
            while !rest.is_empty() {
                let (more, after) = term(rest, MILLISECONDS)?;
                (total, rest) = (total.checked_add(more)?, after);
            }
            Some(total)
        };
        let millis = if text.trim() == "0" { Some(0) } else { sum() };
        millis
            .map(Self::millis)
            .ok_or_else(|| format!("`{text}` is not a duration: write it like 500ms, 30s, 1h 30m or 7d"))
    }
}

/// Reads a number and its unit from the start of `text`, and returns their product and the rest.
fn term<'a>(text: &'a str, units: &Units) -> Option<(u64, &'a str)> {
    let split = |text: &'a str, belongs: fn(char) -> bool| {
        let text = text.trim_start();
        text.split_at(text.find(|letter| !belongs(letter)).unwrap_or(text.len()))
    };
    let (number, rest) = split(text, |letter| letter.is_ascii_digit() || letter == '.');
    let (unit, rest) = split(rest, |letter| letter.is_ascii_alphabetic());
    let (worth, _) =
        units.iter().find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(unit)))?;
    let product = match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(*worth)?,
        Err(_) => {
            let product = number.parse::<f64>().ok()? * *worth as f64;
            (product < u64::MAX as f64).then(|| product.round() as u64)?
        }
    };
    Some((product, rest.trim_start()))
}

/// The largest unit that measures `amount` exactly.
fn in_whole_units(amount: u64, units: &Units) -> Option<(u64, &'static str)> {
    let (worth, names) = units.iter().find(|(worth, _)| amount >= *worth && amount.is_multiple_of(*worth))?;
    Some((amount / worth, names[0]))
}

impl Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = in_whole_units(self.0, BYTES).unwrap_or((0, "B"));
        write!(out, "{count} {unit}")
    }
}

impl Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = u64::try_from(self.0.as_millis()).unwrap_or(u64::MAX);
        let (count, unit) = in_whole_units(millis, MILLISECONDS).unwrap_or((0, "s"));
        write!(out, "{count}{unit}")
    }
}

/// Parses inside the visitor, so that an error carries the value's own key and line.
struct Written<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for Written<T> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a number and its unit")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

macro_rules! as_text {
    ($($quantity:ty),*) => {$(
        impl<'de> Deserialize<'de> for $quantity {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Written(PhantomData))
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
