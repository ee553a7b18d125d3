//! What every route needs: connections, access, bounded bodies and refusals.

pub mod access;
pub mod body;
pub mod keys;
pub mod listener;
mod no_parameters;
mod refusal;
pub mod session;
pub mod throttle;

use std::sync::Arc;

pub use no_parameters::NoParameters;
pub use refusal::{Problem, Refusal};

/// The first argument of a route.
pub type Shared = axum::extract::State<Arc<crate::App>>;
