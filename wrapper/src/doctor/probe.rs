//! One question to a collector from outside the daemon, asked just as the daemon would ask it.

use std::time::Duration;

use firstfault_node::endpoint::{Endpoint, Failure};
use firstfault_node::protocol::EndpointStatus;

/// Asks for a record that does not exist. A collector that takes the token says so, and stores nothing.
pub fn probe(settings: &firstfault_config::Endpoint) -> EndpointStatus {
    let ask = || {
        let endpoint = Endpoint::new(settings)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        anyhow::Ok(match (runtime.block_on(endpoint.fetch("0-doctor", Duration::ZERO)), endpoint.status()) {
            (Ok(_) | Err(Failure::NotFound), _) => EndpointStatus::Collector,
            (_, EndpointStatus::Untried) => EndpointStatus::Plain,
            (_, status) => status,
        })
    };
    ask().unwrap_or_else(|error| EndpointStatus::Unreachable(format!("{error:#}")))
}
