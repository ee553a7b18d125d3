//! A browser's session: a cookie of the form `EXPIRY.ID.SIGNATURE`.
//!
//! Signing in writes nothing, so that it works on the day that the disk is full. Signing out notes the
//! session's id in the database, where every collector looks it up.

use anyhow::Result;
use axum::http::HeaderMap;
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};

use super::keys::{same_secret, sign};
use crate::clock::{DAY, now_us};
use crate::database::Database;
use crate::setup::Setup;
use crate::tokens;

const COOKIE: &str = "firstfault_session";
const LIFE_US: i64 = 7 * DAY;

#[derive(Clone)]
pub struct Session {
    id: String,
    expires_us: i64,
}

impl Session {
    pub fn new() -> Result<Self> {
        Ok(Self { id: tokens::random()?.reveal().to_owned(), expires_us: now_us() + LIFE_US })
    }

    /// The session of a request, if its cookie is genuine and has not expired.
    pub fn presented(headers: &HeaderMap, setup: &Setup) -> Option<Self> {
        let jar = CookieJar::from_headers(headers);
        let value = jar.get(COOKIE)?.value();
        let mut parts = value.split('.');
        let session = Self { expires_us: parts.next()?.parse().ok()?, id: parts.next()?.to_owned() };
        (session.expires_us > now_us() && same_secret(&session.signed(setup), value)).then_some(session)
    }

    fn signed(&self, setup: &Setup) -> String {
        let claim = format!("{}.{}", self.expires_us, self.id);
        format!("{claim}.{}", sign(setup, &format!("session {claim}")))
    }

    /// `SameSite=Lax` lets a link in an alert open its page. Posts from other sites carry no cookie.
    pub fn cookie(&self, setup: &Setup) -> Cookie<'static> {
        Cookie::build((COOKIE, self.signed(setup)))
            .max_age(time::Duration::microseconds(LIFE_US))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(setup.tls.is_some())
            .build()
    }

    /// Names the cookie that a browser is to forget.
    pub fn any_cookie() -> Cookie<'static> {
        Cookie::build(COOKIE).path("/").build()
    }

    pub async fn has_ended(self, database: &Database) -> Result<bool> {
        database
            .read(move |sql| sql.one("SELECT COUNT(*) FROM ended_sessions WHERE id = ?1", &[&self.id]))
            .await
    }

    pub async fn end(self, database: &Database) -> Result<()> {
        let note = "INSERT INTO ended_sessions VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        database.write(move |sql| sql.execute(note, &[&self.id, &self.expires_us]).map(drop)).await
    }
}
