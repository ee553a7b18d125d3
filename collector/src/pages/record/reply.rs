//! What staff send to the user: the report as text, and a link that opens this record and nothing else.

use axum::http::{HeaderMap, header};
use firstfault_diagnosis::{escape, report, units};
use firstfault_record::Record;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::http::keys::record_key;
use crate::listing::{Listing, RecordKind};
use crate::pages::widgets::copy_button;
use crate::setup::Setup;

/// With no `public_url`, the name by which the staff reached the collector is the best that is known.
pub fn shared_link(setup: &Setup, request: &HeaderMap, id: &str) -> String {
    let collector = &setup.settings.collector;
    let base = match request.get(header::HOST).and_then(|host| host.to_str().ok()) {
        Some(host) if collector.public_url.is_none() => {
            format!("{}://{host}", if setup.tls.is_some() { "https" } else { "http" })
        }
        _ => collector.url(),
    };
    format!("{base}/shared/{id}?key={}", record_key(setup, id))
}

pub fn section(record: &Record, listing: &Listing, link: &str) -> Markup {
    html! {
        section #answer.card.answer {
            details {
                summary { "Reply to the user" }
                pre #reply { (text(record, listing, link)) }
                p.quiet { "Whoever has the link can read this record, and nothing else: " code #link { (link) } }
            }
            div.actions { (copy_button("reply", "Copy reply")) (copy_button("link", "Copy link")) }
        }
    }
}

fn text(record: &Record, listing: &Listing, link: &str) -> String {
    let options = report::Options { time_zone: TimeZone::system(), ..report::Options::default() };
    let name =
        record.job.name.as_ref().map(|name| format!(" ({})", escape::clip(name, 80))).unwrap_or_default();
    let job = format!("{}{name}", listing.job_name());
    let report = match listing.kind {
        RecordKind::Warning => format!("firstfault: {}\n", escape::terminal(&listing.summary())),
        _ => report::text(record, &options),
    };
    format!(
        "Hello,\n\nThis is what was recorded of your {} at {}:\n\n{report}\nThe whole record is here:\n{link}\n",
        escape::terminal(&job),
        units::date_time(listing.at_us, &options.time_zone),
    )
}
