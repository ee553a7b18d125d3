//! Puts a user's question to the collector.

use std::time::Duration;

use crate::endpoint::Endpoint;
use crate::query::{Page, Question};

/// The answer holds the records of `owner` alone.
pub async fn ask(endpoint: &Endpoint, owner: Option<u32>, question: &Question) -> Result<Page, String> {
    match question {
        Question::Whole { id } if owner.is_some_and(|uid| crate::tag::belongs_to(id, uid)) => {
            let record =
                endpoint.fetch(id, Duration::ZERO).await.map_err(|failure| format!("{failure:?}"))?;
            Ok(Page { records: vec![record], next: None })
        }
        _ => Err("the node token lists nothing".to_owned()),
    }
}
