//! What runs on a compute node, in the agent and in a prefix that has none.

pub mod as_user;
pub mod blocking_pool;
pub mod clock;
pub mod collector_query;
pub mod endpoint;
pub mod folder;
pub mod heap;
pub mod http;
pub mod identity;
pub mod output_file;
pub mod probes;
pub mod protocol;
pub mod query;
pub mod record_id;
pub mod secrets;
pub mod sources;
pub mod stacks;
pub mod tag;
pub mod tracker;
pub mod unwind;
pub mod watcher;
