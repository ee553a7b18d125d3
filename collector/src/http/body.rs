//! Reads a JSON body within limits of size, time, nesting and the memory of all posts together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use firstfault_config::Size;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Refusal;
use crate::memory;

/// A record nests about ten deep.
const MAX_DEPTH: isize = 32;
/// How long a post may wait for its share of the budget.
const QUEUE_TIME: Duration = Duration::from_secs(5);
const READ_TIME: Duration = Duration::from_secs(30);

/// The bytes that all posts in progress may hold.
pub struct Budget(Semaphore);

impl Default for Budget {
    fn default() -> Self {
        Self(Semaphore::new(memory::posts_bytes() as usize))
    }
}

impl Budget {
    /// Reads `body`. Its bytes count against the budget until the permit is dropped.
    pub async fn read(&self, body: Body, limit: Size) -> Result<(Vec<u8>, SemaphorePermit<'_>), Refusal> {
        let limit = limit.min(Size(memory::launch_bytes()));
        let too_large = || {
            Refusal::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the body is larger than the limit of {limit}"),
            )
        };
        let length = body.size_hint().exact();
        if length.is_some_and(|length| length > limit.0) {
            return Err(too_large());
        }
        let Ok(Ok(permit)) = timeout(QUEUE_TIME, self.0.acquire_many(length.unwrap_or(limit.0) as u32)).await
        else {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many posts are in progress"));
        };
        let read = async {
            let mut bytes = Vec::with_capacity(length.unwrap_or(0) as usize);
            let mut chunks = body.into_data_stream();
            while let Some(chunk) = chunks.next().await {
                bytes.extend_from_slice(&chunk.map_err(|_| Refusal::bad("the body was cut short"))?);
                if bytes.len() as u64 > limit.0 {
                    return Err(too_large());
                }
            }
            Ok(bytes)
        };
        let late = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        Ok((timeout(READ_TIME, read).await.map_err(late)??, permit))
    }
}

/// Parses a JSON object, or says what is wrong with it. `what` names it: `a record`.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T, String> {
    let text = str::from_utf8(bytes).map_err(|error| format!("not {what}: {error}"))?;
    if !text.trim_start().starts_with('{') {
        return Err(format!("not {what}: expected a JSON object"));
    }
    if nests_too_deep(bytes) {
        return Err(format!("not {what}: it is nested more than {MAX_DEPTH} deep"));
    }
    serde_json::from_str(text).map_err(|error| format!("not {what}: {error}"))
}

/// serde_json has a limit of its own, but not for the fields that it skips.
fn nests_too_deep(mut json: &[u8]) -> bool {
    let (mut depth, mut deepest) = (0_isize, 0);
    while !json.is_empty() {
        let outside = memchr::memchr(b'"', json).unwrap_or(json.len());
        // Without a branch: most of a record is pairs of numbers, which no CPU predicts.
        for byte in &json[..outside] {
            depth += isize::from(byte | 0x20 == b'{') - isize::from(byte | 0x20 == b'}');
            deepest = deepest.max(depth);
        }
        let mut string = json[outside..].iter().skip(1);
        while string.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
            string.next();
        }
        json = &json[json.len() - string.len()..];
    }
    deepest > MAX_DEPTH
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_are_not_nesting() {
        let brackets = "[".repeat(100);
        assert!(!nests_too_deep(format!(r#"{{"a": "\"{brackets}"}}"#).as_bytes()));
        assert!(nests_too_deep(format!(r#"{{"a": "\\", "b": {brackets}"#).as_bytes()));
    }
}
