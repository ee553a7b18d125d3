//! Times and periods as people write them. One with no offset is in the local zone.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::{Timestamp, ToSpan, Zoned};

use crate::Span;

/// From the start of `since` to the end of `until`, in microseconds since 1970. An empty one sets no bound.
pub fn between(since: &str, until: &str, now: &Zoned) -> Result<(Option<i64>, Option<i64>), String> {
    let read = |name: &str, text: &str| {
        let hint = "give a time such as 2026-03-01T08:00:00Z, a date, a month, now, today, yesterday, or an age such as 24h";
        let given = Some(text.trim()).filter(|text| !text.is_empty());
        given.map(|text| parse(text, now).ok_or_else(|| format!("{name}: {hint}"))).transpose()
    };
    match (read("since", since)?.map(|since| since.start), read("until", until)?.map(|until| until.end)) {
        (Some(since_us), Some(until_us)) if since_us > until_us => {
            Err("since: it is later than until".into())
        }
        bounds => Ok(bounds),
    }
}

/// The first day of a month that is written as `2026-03`.
pub fn month(text: &str) -> Option<Date> {
    Date::strptime("%Y-%m-%d", format!("{text}-01")).ok()
}

/// All the time that `text` stands for: a month, a day, or an instant.
fn parse(text: &str, now: &Zoned) -> Option<Range<i64>> {
    let local = |time: DateTime| Some(time.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    let days = |first: Date, length: jiff::Span| {
        let [start, end] = [first, first.checked_add(length).ok()?].map(|day| local(day.into()));
        Some(start?.as_microsecond()..end?.as_microsecond())
    };
    let now_us = now.timestamp().as_microsecond();
    let at_us = match text.to_ascii_lowercase().as_str() {
        "now" => now_us,
        "today" => return days(now.date(), 1.day()),
        "yesterday" => return days(now.date().yesterday().ok()?, 1.day()),
        _ if let Ok(day) = Date::strptime("%Y-%m-%d", text) => return days(day, 1.day()),
        _ if let Some(first) = month(text) => return days(first, 1.month()),
        _ if let Ok(age) = text.parse::<Span>() => now_us.saturating_sub(age.0.as_micros().try_into().ok()?),
        _ => {
            let as_shown = || Timestamp::strptime("%Y-%m-%d %H:%M:%S %:z", text).ok();
            text.parse().ok().or_else(as_shown).or_else(|| local(text.parse().ok()?))?.as_microsecond()
        }
    };
    Some(at_us..at_us)
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn days_and_months_are_whole_in_the_local_zone_even_when_the_clocks_change() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2026-03-30T10:00:00Z".parse::<Timestamp>().unwrap().to_zoned(zone);
        for (text, start, end) in [
            ("now", "03-30T10:00", "03-30T10:00"),
            ("Today", "03-29T22:00", "03-30T22:00"),
            ("yesterday", "03-28T23:00", "03-29T22:00"),
            ("2026-02-28", "02-27T23:00", "02-28T23:00"),
            ("2026-03", "02-28T23:00", "03-31T22:00"),
            ("36h", "03-28T22:00", "03-28T22:00"),
            ("2026-03-01 08:30", "03-01T07:30", "03-01T07:30"),
            ("2026-03-01T08:30:00Z", "03-01T08:30", "03-01T08:30"),
            ("2026-03-01 08:30:00 +03:00", "03-01T05:30", "03-01T05:30"),
        ] {
            let period = parse(text, &now).unwrap_or_else(|| panic!("{text}"));
            let expected = [start, end].map(|time| format!("2026-{time}:00Z"));
            assert_eq!(
                [period.start, period.end]
                    .map(|at_us| Timestamp::from_microsecond(at_us).unwrap().to_string()),
                expected,
                "{text}"
            );
        }
        for text in ["2026-13", "2026-02-30", "03/01/2026", "soon"] {
            assert_eq!(parse(text, &now), None, "{text}");
        }
    }
}
