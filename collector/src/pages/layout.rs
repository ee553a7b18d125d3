//! The frame around every page.

use axum::response::Html;
use firstfault_diagnosis::escape;
use maud::{DOCTYPE, Markup, html};

use crate::App;

pub type Page = Html<String>;

const SECTIONS: [(&str, &str); 4] =
    [("Feed", "/"), ("Records", "/records"), ("Nodes", "/nodes"), ("Overview", "/overview")];

/// A page of the section whose path is `section`.
pub fn page(app: &App, section: &str, title: &str, content: Markup) -> Page {
    let setup = app.setup();
    let navigation = html! {
        @if let Some(cluster) = &setup.settings.cluster { span.cluster { (cluster) } }
        nav {
            @for (name, path) in SECTIONS {
                a href=(path) aria-current=[(path == section).then_some("page")] { (name) }
            }
        }
        form #find action="/find" role="search" {
            input name="id" aria-label="Job or record id" placeholder="Job or record id" autocapitalize="off" required;
        }
        span #pulse role="status" {}
        @if setup.settings.collector.trusted_proxy.header.is_none() {
            form method="post" action="/sign-out" { button.plain { "Sign out" } }
        }
    };
    frame(title, navigation, content)
}

/// A page that only says why a request was refused.
pub fn notice(why: &str) -> Page {
    let content = html! { section.card.narrow { h1 { "Cannot show that" } p.why { (why) } a href="/" { "Back to the feed" } } };
    frame("Cannot show that", html! {}, content)
}

pub fn frame(title: &str, navigation: Markup, content: Markup) -> Page {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · firstfault" }
                link rel="stylesheet" href="/assets/style.css";
                link rel="icon" href="/assets/icon.svg";
                script defer src="/assets/live.js" {}
            }
            body {
                header { a.brand href="/" { img src="/assets/icon.svg" alt=""; "firstfault" } (navigation) }
                main { (content) }
                div #toast role="status" {}
            }
        }
    };
    // Spells out the controls and right-to-left overrides in users' text, wherever on the page it stands.
    Html(document.0.split('\n').map(escape::terminal).collect::<Vec<_>>().join("\n"))
}
