//! Small pieces that several pages show.

use firstfault_diagnosis::escape::clip;
use firstfault_diagnosis::{report, units};
use firstfault_record::{Cause, Owner, is_valid_id};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{Markup, Render, html};

use crate::clock::{SECOND, now_us, rfc3339};
use crate::store::{host_key, indexable};

/// A date and time on the collector's clock.
pub fn date(at_us: i64) -> Markup {
    html! { time datetime=(rfc3339(at_us)) { (units::date_time(at_us, &TimeZone::system())) } }
}

pub fn clock(at_us: i64) -> String {
    units::clock_time(at_us, &TimeZone::system())
}

/// A time for a list: to the minute, and how long ago that is.
pub fn when(at_us: i64) -> Markup {
    let seconds = (now_us().saturating_sub(at_us) / SECOND).max(0) as u64;
    let time = Timestamp::from_microsecond(at_us).unwrap_or_default().to_zoned(TimeZone::system());
    html! {
        time.when datetime=(rfc3339(at_us)) title=(units::date_time(at_us, time.time_zone())) {
            (time.strftime("%Y-%m-%d %H:%M")) " "
            small { @if seconds < 60 { "just now" } @else { (units::duration(seconds)) " ago" } }
        }
    }
}

/// An address with those of `parameters` that have a value.
pub fn url<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given: Vec<_> = parameters.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(given).unwrap_or_default();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// The address of the records that match one filter.
pub fn records_url(filter: &str, value: &str) -> String {
    url("/records", [(filter, &*indexable(value))])
}

/// `None` for a name that no node can have.
pub fn node_url(host: &str) -> Option<String> {
    Some(host_key(host)).filter(|key| is_valid_id(key)).map(|key| format!("/nodes/{key}"))
}

pub fn node(host: &str) -> Markup {
    html! { a href=[node_url(host)] { (clip(host, 60)) } }
}

pub fn user(name: &str) -> Markup {
    html! { a href=(records_url("user", name)) { (clip(name, 60)) } }
}

/// A cause, coloured by whose problem it is.
pub fn cause(cause: &Cause, owner: &Owner) -> Markup {
    html! {
        a.badge.bad[*owner == Owner::Admin] href=(records_url("cause", cause.as_str())) {
            (clip(&report::words(cause), 40))
        }
    }
}

/// One entry of a `dl.facts`, if there is a value.
pub fn fact(name: &str, value: Option<impl Render>) -> Markup {
    html! { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } }
}

/// A button that copies the text of the element called `id`.
pub fn copy_button(id: &str, label: &str) -> Markup {
    html! { button type="button" data-copy=(id) { (label) } }
}

/// Links to the variants of a page, each with its address and whether it is the one shown.
pub fn tabs<'a>(tabs: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! { nav.tabs { @for (label, address, shown) in tabs { a href=(address) aria-current=[shown.then_some("page")] { (label) } } } }
}

/// A bar that is `part` of its full width. It is SVG because the pages' policy allows no inline style.
pub fn bar(from: f64, part: f64, class: &str) -> Markup {
    let width = (part * 100.0).clamp(0.8, 100.0);
    let x = (from * 100.0).clamp(0.0, 100.0 - width);
    html! { svg.bar aria-hidden="true" { rect class=(class) x={ (format!("{x:.2}")) "%" } width={ (format!("{width:.2}")) "%" } height="100%" rx="2" {} } }
}
