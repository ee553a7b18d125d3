//! For a route that takes no query.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;

use super::Refusal;

/// Refuses any parameter, so that a mistyped filter is not taken for one that found everything.
pub struct NoParameters;

impl<S: Sync> FromRequestParts<S> for NoParameters {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        match Query::<Vec<(String, String)>>::try_from_uri(&request.uri)?.first() {
            Some((name, _)) => Err(Refusal::bad(format!("`{name}` is not known: this takes no parameters"))),
            None => Ok(Self),
        }
    }
}

impl aide::OperationInput for NoParameters {}
