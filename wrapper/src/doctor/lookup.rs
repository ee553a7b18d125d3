//! One question to a collector from outside the daemon, asked just as the daemon would ask it.

use std::time::Duration;

use firstfault_record::Record;

use firstfault_node::endpoint::{Endpoint, Failure};
use firstfault_node::protocol::EndpointStatus;

/// Fetches record `id`, waiting up to `wait` for it. `Ok(None)` means that the collector took the
/// token and has no such record. Nothing is stored.
pub fn look_up(
    settings: &firstfault_config::Endpoint,
    id: &str,
    wait: Duration,
) -> Result<Option<Record>, EndpointStatus> {
    let unreachable = |error: anyhow::Error| EndpointStatus::Unreachable(format!("{error:#}"));
    let endpoint = Endpoint::new(settings).map_err(unreachable)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(|error| unreachable(error.into()))?.block_on(endpoint.fetch(id, wait)) {
        Ok(record) => Ok(Some(record)),
        Err(Failure::NotFound) => Ok(None),
        Err(Failure::Later(_) | Failure::Refused(_)) => Err(match endpoint.status() {
            EndpointStatus::Untried => EndpointStatus::Plain,
            status => status,
        }),
    }
}
