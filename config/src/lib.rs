//! The settings file that the prefix, the agent and the collector share.
//!
//! Every key is optional and unknown keys are refused. Each section has a file of its own here,
//! with its defaults and a `check` for what its types cannot express.

mod agent;
mod alerts;
mod collector;
mod endpoint;
mod error;
mod file;
mod near_miss;
mod patterns;
pub mod period;
mod prefix;
mod quantity;
mod settings;
mod token;
mod url;
mod yaml;

pub use agent::*;
pub use alerts::*;
pub use collector::*;
pub use endpoint::*;
pub use error::{Error, Invalid};
pub use near_miss::near_miss;
pub use patterns::Patterns;
pub use prefix::*;
pub use quantity::{Size, Span, SpanOrOff};
pub use settings::*;
pub use token::{Token, TokenError, read_secret};

pub use crate::url::{is_cleartext, loopback_port};
