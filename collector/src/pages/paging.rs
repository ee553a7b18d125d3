//! The links from one page of a list to the next and back.
//!
//! A cursor leads only to older rows. So each address also holds, in `trail`, the cursors of the pages
//! that came before it.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::widgets::url;
use crate::http::Refusal;
use crate::store::Cursor;

/// The parameters of a list that has none but its cursor.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    pub cursor: Option<Cursor>,
}

/// The parameters of one page of a list.
pub struct Paged<T>(pub T, pub Pager);

pub struct Pager {
    path: String,
    filters: Vec<(String, String)>,
    /// The cursor of each page after the first, up to this one.
    cursors: Vec<String>,
}

fn parse<T: DeserializeOwned>(query: &str) -> Result<T, Refusal> {
    serde_urlencoded::from_str(query).map_err(|error| Refusal::bad(format!("a parameter is wrong: {error}")))
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Paged<T> {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let mut filters: Vec<(String, String)> = parse(request.uri.query().unwrap_or_default())?;
        let trail: Vec<_> = filters.extract_if(.., |(name, _)| name == "trail").collect();
        let parameters = parse(&serde_urlencoded::to_string(&filters).unwrap_or_default())?;
        let mut cursors: Vec<String> =
            trail.iter().flat_map(|(_, trail)| trail.split_terminator('.')).map(Into::into).collect();
        cursors.extend(filters.extract_if(.., |(name, _)| name == "cursor").map(|(_, cursor)| cursor));
        Ok(Self(parameters, Pager { path: request.uri.path().to_owned(), filters, cursors }))
    }
}

impl Pager {
    fn address(&self, cursors: &[String]) -> String {
        let mut pairs = self.filters.clone();
        if let Some((cursor, trail)) = cursors.split_last() {
            pairs.extend([("cursor".into(), cursor.clone()), ("trail".into(), trail.join("."))]);
        }
        url(&self.path, pairs.iter().map(|(name, value)| (&**name, &**value)))
    }

    /// The address of this page.
    pub fn here(&self) -> String {
        self.address(&self.cursors)
    }

    /// The line under a list: `total` says how long it is, and `next` leads on.
    pub fn links(&self, total: &str, next: Option<Cursor>) -> Markup {
        let older = next.map(|next| [&self.cursors[..], &[next.into()]].concat());
        html! {
            p.pager {
                span.total { (total) @if next.is_some() || !self.cursors.is_empty() { ", page " (self.cursors.len() + 1) } }
                @if let Some((_, earlier)) = self.cursors.split_last() { a #newer rel="prev" href=(self.address(earlier)) { "Newer" } }
                @if let Some(older) = older { a #older rel="next" href=(self.address(&older)) { "Older" } }
            }
        }
    }
}
